//! Keeps the machine from sleeping, through the system's own program for that.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use super::pipe::NonBlockingReader;
use crate::base::text;

/// A program that keeps the machine awake for as long as the command after it runs.
#[cfg(target_os = "macos")]
const INHIBITOR: &[&str] = &["caffeinate", "-i"];
#[cfg(not(target_os = "macos"))]
const INHIBITOR: &[&str] = &[
    "systemd-inhibit",
    "--what=idle:sleep",
    "--who=fbatch",
    "--why=The queue has work",
];
const PROGRAM: &str = INHIBITOR[0];

/// Why the machine cannot be kept awake.
#[derive(Debug, thiserror::Error)]
pub enum WakeLockError {
    #[error("{PROGRAM} is not on PATH")]
    NotInstalled,
    #[error("{PROGRAM} cannot start: {0}")]
    Start(io::Error),
    /// With what it printed, or else its exit status.
    #[error("{PROGRAM} ended: {0}")]
    Exited(String),
}

/// The command that keeps the machine awake.
///
/// It wraps `cat`, which exits when its input closes, so it cannot outlive this process.
pub fn inhibitor_argv() -> Vec<String> {
    let argv = INHIBITOR.iter().chain(&["cat"]);
    argv.map(|&argument| argument.to_owned()).collect()
}

/// Keeps the machine awake until it is dropped.
pub struct WakeLock {
    inhibitor: Child,
}

impl WakeLock {
    pub fn acquire() -> Result<Self, WakeLockError> {
        let spawned = Command::new(PROGRAM)
            .args(&inhibitor_argv()[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            // The first Ctrl-C lets work finish, so it must not reach the inhibitor.
            .process_group(0)
            .spawn();

        match spawned {
            Ok(inhibitor) => Ok(Self { inhibitor }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(WakeLockError::NotInstalled)
            }
            Err(error) => Err(WakeLockError::Start(error)),
        }
    }

    /// Why the lock does not hold, if the inhibitor has exited.
    pub fn failure(&mut self) -> Option<WakeLockError> {
        let Ok(Some(status)) = self.inhibitor.try_wait() else {
            return None;
        };
        let message = self.read_stderr().unwrap_or_else(|| status.to_string());
        Some(WakeLockError::Exited(message))
    }

    fn read_stderr(&mut self) -> Option<String> {
        let stderr = NonBlockingReader::new(self.inhibitor.stderr.take()?);
        let mut buffer = [0; 512];
        let length = (&stderr).read(&mut buffer).ok()?;

        let message = text::one_line(&String::from_utf8_lossy(&buffer[..length]));
        (!message.is_empty()).then_some(message)
    }
}

impl Drop for WakeLock {
    fn drop(&mut self) {
        // It may be waiting for the system's answer, and so not be reading its input. If it has
        // exited already, these calls have nothing to do.
        let _ = self.inhibitor.kill();
        let _ = self.inhibitor.wait();
    }
}
