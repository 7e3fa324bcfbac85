//! Ends every buffer of these tests at a page that cannot be touched, so that a kernel that strays past one crashes.

#![allow(unsafe_code, reason = "only an allocator can place the kernels' own buffers")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::os::fd::AsRawFd;

use libc::{MAP_ANON, MAP_FAILED, MAP_PRIVATE, PROT_NONE, PROT_READ, PROT_WRITE};
use tensor::{Buffer, Tensor};

#[global_allocator]
static ALLOCATOR: Guarded = Guarded;

struct Guarded;

/// For the layout of a [`Buffer`], the bytes of the pages that hold it, and those of one page.
fn pages(layout: Layout) -> Option<[usize; 2]> {
    // SAFETY: it only reads a setting.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let is_buffer = layout.align() == Buffer::ALIGNMENT && layout.size().is_multiple_of(Buffer::ALIGNMENT);
    is_buffer.then(|| [layout.size().next_multiple_of(page), page])
}

// SAFETY: a buffer is the aligned end of the open pages of its own mapping, which is unmapped only with it. Anything
// else is the system's.
unsafe impl GlobalAlloc for Guarded {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some([open, page]) = pages(layout) else { return unsafe { System.alloc(layout) } };
        unsafe {
            let mapping = libc::mmap(std::ptr::null_mut(), open + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
            if mapping == MAP_FAILED || libc::mprotect(mapping.add(page), open, PROT_READ | PROT_WRITE) != 0 {
                return std::ptr::null_mut();
            }
            mapping.add(page + open - layout.size()).cast()
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match pages(layout) {
            Some([open, page]) => {
                _ = unsafe { libc::munmap(block.sub(page + open - layout.size()).cast(), open + 2 * page) }
            }
            None => unsafe { System.dealloc(block, layout) },
        }
    }
}

#[test]
fn the_byte_after_a_tensor_cannot_be_read() {
    let (_reader, writer) = std::io::pipe().unwrap();
    // SAFETY: the system call checks the address, and fails if it cannot read it.
    let can_read = |at: *const u8| unsafe { libc::write(writer.as_raw_fd(), at.cast(), 1) } == 1;
    let tensor = super::at_end_of_buffer(&Tensor::new([3], &[1i8, 2, 3]));
    assert_eq!([2, 3].map(|offset| can_read(tensor.bytes().as_ptr().wrapping_add(offset))), [true, false]);
}
