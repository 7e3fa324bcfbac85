//! Huge pages for the command's heap, with glibc. With small ones, page faults take half the time of a short command on a
//! large model, and a large graph outgrows the TLB. A small model should not pay for a huge page.

#![allow(unsafe_code, reason = "only the C library can tune its allocator")]

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

const HUGE_PAGE: usize = 2 << 20;
/// What the heap grows by, and the most that glibc takes for the size from which a block is mapped on its own.
const STEP: i32 = 32 << 20;
const NEVER: usize = usize::MAX;

/// Where the part of the heap starts that has not been advised yet.
static UNADVISED: AtomicUsize = AtomicUsize::new(NEVER);

/// It suits a program that has the process to itself, since freed memory stays with it.
pub fn prefer_huge() {
    // SAFETY: these calls only tune the allocator.
    unsafe {
        // Planning frees many small blocks, which these lists would only have to merge later.
        libc::mallopt(libc::M_MXFAST, 0);
        libc::mallopt(libc::M_MMAP_THRESHOLD, STEP);
        libc::mallopt(libc::M_TOP_PAD, STEP);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 8 * STEP);
    }
    UNADVISED.store(heap_end() + 2 * HUGE_PAGE, Relaxed);
}

/// To be told of each block before it is used.
#[inline]
pub fn allocated(block: *mut u8, bytes: usize) {
    let (start, unadvised) = (block.addr(), UNADVISED.load(Relaxed));
    if bytes >= HUGE_PAGE && unadvised != NEVER {
        advise(start, start + bytes);
    }
    if start + bytes > unadvised && start < heap_end() {
        let end = heap_end();
        advise(unadvised, end);
        UNADVISED.store(end, Relaxed);
    }
}

fn heap_end() -> usize {
    // SAFETY: a step of zero changes nothing.
    unsafe { libc::sbrk(0) }.addr()
}

fn advise(start: usize, end: usize) {
    let start = start.next_multiple_of(HUGE_PAGE);
    // SAFETY: this advice changes no contents, whatever the addresses.
    unsafe { libc::madvise(std::ptr::without_provenance_mut(start), end.saturating_sub(start), libc::MADV_HUGEPAGE) };
}
