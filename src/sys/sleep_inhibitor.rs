//! Keeps the machine from sleeping, through the system's own program for that.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use super::pipe::NonBlockingReader;
use crate::base::text;

/// Commands that keep the machine awake for as long as the command after them runs, best first.
#[cfg(target_os = "macos")]
const INHIBITORS: &[&[&str]] = &[&["caffeinate", "-i"]];
/// Polkit lets only a local session block sleep, but also lets SSH or a service block idleness.
#[cfg(not(target_os = "macos"))]
const INHIBITORS: &[&[&str]] = &[
    &[
        "systemd-inhibit",
        "--what=idle:sleep",
        "--who=fbatch",
        "--why=The queue has work",
    ],
    &[
        "systemd-inhibit",
        "--what=idle",
        "--who=fbatch",
        "--why=The queue has work",
    ],
];
pub const PROGRAM: &str = INHIBITORS[0][0];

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

/// The commands that keep the machine awake, best first.
///
/// Each wraps `cat`, which exits when its input closes, so it cannot outlive this process.
pub fn inhibitor_commands() -> impl Iterator<Item = Vec<String>> {
    INHIBITORS.iter().map(|inhibitor| {
        let argv = inhibitor.iter().chain(&["cat"]);
        argv.map(|&argument| argument.to_owned()).collect()
    })
}

/// Keeps the machine awake until it is dropped.
pub struct WakeLock {
    inhibitor: Child,
    /// The place of its command in [`INHIBITORS`].
    rank: usize,
}

impl WakeLock {
    pub fn acquire() -> Result<Self, WakeLockError> {
        Self::start(0)
    }

    /// Takes the next best lock, in place of this one that has failed. `None` if there is none.
    pub fn fall_back(&self) -> Option<Result<Self, WakeLockError>> {
        let rank = self.rank + 1;
        (rank < INHIBITORS.len()).then(|| Self::start(rank))
    }

    fn start(rank: usize) -> Result<Self, WakeLockError> {
        let spawned = Command::new(PROGRAM)
            .args(&INHIBITORS[rank][1..])
            .arg("cat")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            // The first Ctrl-C lets work finish, so it must not reach the inhibitor.
            .process_group(0)
            .spawn();

        match spawned {
            Ok(inhibitor) => Ok(Self { inhibitor, rank }),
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
