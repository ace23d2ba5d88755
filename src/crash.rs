//! Crash points, for tests that end the process at each durable step. Release builds have none.

/// Kills the process if this is the `FBATCH_CRASH_AT`-th point it has passed.
#[cfg(debug_assertions)]
pub fn point(name: &str) {
    use std::sync::LazyLock;
    use std::sync::atomic::{AtomicU64, Ordering};

    static TARGET: LazyLock<Option<u64>> = LazyLock::new(|| std::env::var("FBATCH_CRASH_AT").ok()?.parse().ok());
    static PASSED: AtomicU64 = AtomicU64::new(0);
    if *TARGET == Some(PASSED.fetch_add(1, Ordering::SeqCst) + 1) {
        eprintln!("crash point: {name}");
        // Not a panic: no destructor may tidy up. Not an abort either, which may leave a core file.
        let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
        std::process::abort();
    }
}

#[cfg(not(debug_assertions))]
pub fn point(_name: &str) {}
