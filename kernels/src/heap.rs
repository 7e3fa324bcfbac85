/// Lets the process's heap use huge pages after its first few megabytes. With small ones, page faults take half the time of a
/// short command on a large model; and a small model should not pay for a huge page. It does nothing without glibc.
///
/// It suits a program that has the process to itself, since freed memory stays with it.
pub fn prefer_huge_pages() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        const HUGE_PAGE: usize = 2 << 20;
        const RESERVE: usize = 128 << 20;
        /// The most that glibc takes for the size from which a block is mapped on its own.
        const OWN_MAPPING: i32 = 32 << 20;
        // SAFETY: these calls only tune the allocator and advise the kernel. The block is never accessed.
        unsafe {
            // Planning frees many small blocks, which these lists would only have to merge later.
            libc::mallopt(libc::M_MXFAST, 0);
            libc::mallopt(libc::M_MMAP_THRESHOLD, OWN_MAPPING);
            libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * RESERVE as i32);
            // One large step makes the heap grow by the whole reserve. Later steps are ordinary again.
            libc::mallopt(libc::M_TOP_PAD, RESERVE as i32);
            let block = std::hint::black_box(libc::malloc(HUGE_PAGE));
            libc::mallopt(libc::M_TOP_PAD, HUGE_PAGE as i32);
            if !block.is_null() {
                let start = block.map_addr(|address| (address + HUGE_PAGE).next_multiple_of(HUGE_PAGE));
                libc::madvise(start, RESERVE - 2 * HUGE_PAGE, libc::MADV_HUGEPAGE);
            }
            libc::free(block);
        }
    }
}
