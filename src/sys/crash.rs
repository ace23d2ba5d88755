//! Crash points, which let a test kill the process at each durable step. Release builds have none.
//!
//! `FBATCH_CRASH_AT=n` kills every process at its own n-th point, and `runner:n` or `supervisor:n`
//! only a process in that role. A point's name in place of `n` kills at that point. With
//! `FBATCH_CRASH_NOTE=file`, only the first process to get there dies, and it writes the point's
//! name into the file.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, OnceLock};

use super::process::send_signal;
use super::signal::Signal;

/// What a process is, as `FBATCH_CRASH_AT` names it.
#[derive(Clone, Copy)]
pub enum ProcessRole {
    /// Any process that is not a supervisor.
    Runner,
    Supervisor,
}

static ROLE: OnceLock<ProcessRole> = OnceLock::new();

/// The name or number of the point at which this process is to crash.
static TARGET: LazyLock<Option<String>> = LazyLock::new(|| {
    let prefix = match ROLE.get().unwrap_or(&ProcessRole::Runner) {
        ProcessRole::Runner => "runner:",
        ProcessRole::Supervisor => "supervisor:",
    };
    let target = std::env::var("FBATCH_CRASH_AT").ok()?;
    Some(target.trim_start_matches(prefix).to_owned())
});

static POINTS_PASSED: AtomicU64 = AtomicU64::new(0);

/// Sets the role of this process, which is otherwise a runner. Call it before the first [`point`].
pub fn set_role(role: ProcessRole) {
    ROLE.get_or_init(|| role);
}

/// Kills this process if a test has chosen this point.
#[inline]
pub fn point(name: &str) {
    if cfg!(debug_assertions) && is_target(name) && claim_crash(name) {
        eprintln!("crash point: {name}");
        // A panic would let destructors clean up, and an abort may leave a core file.
        send_signal(std::process::id(), Signal::Kill);
        std::process::abort();
    }
}

fn is_target(name: &str) -> bool {
    let number = POINTS_PASSED.fetch_add(1, Ordering::SeqCst) + 1;
    TARGET
        .as_ref()
        .is_some_and(|target| target == name || target.parse() == Ok(number))
}

/// Returns `false` if only one process is to crash, and another already has.
fn claim_crash(name: &str) -> bool {
    let Some(path) = std::env::var_os("FBATCH_CRASH_NOTE") else {
        return true;
    };
    let Ok(mut note) = std::fs::File::create_new(path) else {
        return false;
    };

    // The name only helps to explain a failed test.
    let _ = note.write_all(name.as_bytes());
    true
}
