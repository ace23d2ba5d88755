//! Acts on a process by its stored id, and never on a later process that got the same pid.

use crate::model::stored::ProcessId;
use crate::sys::process::{send_signal, start_time};
use crate::sys::signal::Signal;

/// The id of this process.
pub fn own_id() -> ProcessId {
    let pid = std::process::id();
    ProcessId {
        pid,
        start_time: start_time(pid).unwrap_or_default(),
    }
}

/// Whether the process is still running.
pub fn is_alive(process: &ProcessId) -> bool {
    start_time(process.pid).is_some_and(|time| time == process.start_time)
}

/// Asks the process to stop, if it is still running.
pub fn terminate(process: &ProcessId) {
    if is_alive(process) {
        send_signal(process.pid, Signal::Terminate);
    }
}
