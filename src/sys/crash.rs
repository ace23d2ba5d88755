//! Crash points, for tests that end the process at each durable step. Release builds have none.
//!
//! `FBATCH_CRASH_AT=n` kills every process at its own n-th point, and `runner:n` or `supervisor:n` only that kind.
//! A point's name in place of `n` kills at that point.
//! With `FBATCH_CRASH_NOTE=file`, only the first to get there dies, and it writes the point's name into the file.

#[cfg(debug_assertions)]
pub fn point(name: &str) {
    use std::io::Write;
    use std::sync::LazyLock;
    use std::sync::atomic::{AtomicU64, Ordering};

    static TARGET: LazyLock<Option<String>> = LazyLock::new(|| {
        let supervises = std::env::args_os().any(|word| word == crate::worker::supervisor::VERB);
        let target = std::env::var("FBATCH_CRASH_AT").ok()?;
        Some(
            target
                .trim_start_matches(if supervises { "supervisor:" } else { "runner:" })
                .to_owned(),
        )
    });
    static PASSED: AtomicU64 = AtomicU64::new(0);
    let number = PASSED.fetch_add(1, Ordering::SeqCst) + 1;
    if TARGET
        .as_ref()
        .is_none_or(|target| target != name && target.parse() != Ok(number))
    {
        return;
    }
    if let Some(note) = std::env::var_os("FBATCH_CRASH_NOTE") {
        let Ok(mut note) = std::fs::File::create_new(note) else {
            return;
        };
        let _ = note.write_all(name.as_bytes());
    }
    eprintln!("crash point: {name}");
    // Not a panic: no destructor may tidy up. Not an abort either, which may leave a core file.
    let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    std::process::abort();
}

#[cfg(not(debug_assertions))]
pub fn point(_name: &str) {}
