//! Tunes the system's memory allocator.

/// Makes all threads allocate from one heap. Call it before any thread is started.
///
/// glibc otherwise gives each thread a heap of its own, so that memory which one thread has freed
/// cannot serve another. Other allocators are left as they are.
pub fn use_one_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` takes two plain integers, and locks the allocator itself.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}
