//! The command's allocator. Memory that the system refuses is an error like any other, where Rust would abort.

#![allow(unsafe_code, reason = "stable Rust has no other hook for a failed allocation")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, Write};

use crate::cli::Status;

/// The system's allocator, which ends the process with a message and the status of bad input if it gets no memory.
pub struct Allocator;

// SAFETY: each method hands its arguments, and so its caller's promises, to the system's allocator, and none unwinds.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        granted(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        granted(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        granted(unsafe { System.realloc(block, layout, bytes) }, bytes)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

fn granted(block: *mut u8, bytes: usize) -> *mut u8 {
    if block.is_null() {
        give_up(bytes)
    }
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    super::pages::allocated(block, bytes);
    block
}

/// Allocates nothing.
#[cold]
fn give_up(bytes: usize) -> ! {
    _ = writeln!(io::stderr(), "error: out of memory: the system refused {bytes} more bytes");
    std::process::exit(Status::BadInput as i32)
}
