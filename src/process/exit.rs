//! How a process ended.

use std::process::ExitStatus;

use crate::base::time::Period;
use crate::sys::signal::fatal_signal_name;

/// Why fbatch ended a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KillReason {
    Timeout(Period),
    /// It printed nothing for this long.
    IdleTimeout(Period),
    /// It had printed its result, and then did not exit.
    NoExitAfterResult,
    /// Its listener asked for it.
    ListenerRequest,
    /// This process was asked to stop.
    StopSignal,
}

/// How a process ended, and what it used.
#[derive(Debug, Default)]
pub struct ProcessExit {
    /// `None` if even SIGKILL did not end it.
    pub status: Option<ExitStatus>,
    /// `None` if it ended by itself.
    pub kill_reason: Option<KillReason>,
    /// Of the process and its descendants. Like the memory, this is measured only for
    /// [`ProcessScope::Descendants`](super::ProcessScope::Descendants).
    pub cpu_ms: u64,
    pub peak_memory_kib: u64,
}

impl ProcessExit {
    /// Its exit code, if it exited by itself.
    pub fn code(&self) -> Option<i32> {
        if self.kill_reason.is_some() {
            return None;
        }
        self.status?.code()
    }

    /// Whether it exited by itself with code 0.
    pub fn is_success(&self) -> bool {
        self.code() == Some(0)
    }

    /// Whether it was killed for running too long, or for printing nothing for too long.
    pub fn timed_out(&self) -> bool {
        matches!(
            self.kill_reason,
            Some(KillReason::Timeout(_) | KillReason::IdleTimeout(_))
        )
    }

    /// How it ended, as a phrase for a message.
    pub fn describe(&self) -> String {
        match self.kill_reason {
            Some(KillReason::Timeout(limit)) => format!("timed out after {limit}"),
            Some(KillReason::IdleTimeout(limit)) => {
                format!("timed out: it printed nothing for {limit}")
            }
            Some(_) => "stopped".to_owned(),
            None => match (self.code(), self.status.and_then(fatal_signal_name)) {
                (Some(code), _) => format!("exit status {code}"),
                (None, Some(signal)) => format!("killed by {signal}"),
                (None, None) => "stopped".to_owned(),
            },
        }
    }
}
