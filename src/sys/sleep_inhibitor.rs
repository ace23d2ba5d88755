//! Keeps the machine from sleeping, through the system's own program. The hold cannot outlive this process.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use crate::base::text;

/// It holds the machine awake for as long as the command after it runs.
#[cfg(target_os = "macos")]
const INHIBITOR: &[&str] = &["caffeinate", "-i"];
#[cfg(not(target_os = "macos"))]
const INHIBITOR: &[&str] = &[
    "systemd-inhibit",
    "--what=idle:sleep",
    "--who=fbatch",
    "--why=The queue has work",
];

/// The inhibitor around `cat`, which ends when its input closes: also when this process is killed.
pub fn inhibitor_argv() -> Vec<String> {
    INHIBITOR
        .iter()
        .chain(&["cat"])
        .map(|&word| word.to_owned())
        .collect()
}

/// The machine stays awake until this is dropped.
pub struct WakeLock(Child);

impl WakeLock {
    pub fn acquire() -> Result<Self, String> {
        let argv = inhibitor_argv();
        let mut command = Command::new(&argv[0]);
        command
            .args(&argv[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        // The first Ctrl-C lets work finish, so it must not reach the inhibitor.
        command
            .process_group(0)
            .spawn()
            .map(Self)
            .map_err(|error| cannot_start(&error))
    }

    /// Why it does not hold, if the inhibitor has ended.
    pub fn failure(&mut self) -> Option<String> {
        let status = self.0.try_wait().ok()??;
        let mut said = [0; 512];
        let pipe = self
            .0
            .stderr
            .as_mut()
            .filter(|pipe| rustix::io::ioctl_fionbio(pipe, true).is_ok());
        let length = pipe.and_then(|pipe| pipe.read(&mut said).ok()).unwrap_or(0);
        let said = text::one_line(&String::from_utf8_lossy(&said[..length]));
        Some(format!(
            "{} ended: {}",
            INHIBITOR[0],
            if said.is_empty() {
                status.to_string()
            } else {
                said
            }
        ))
    }
}

fn cannot_start(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => format!("{} is not on PATH", INHIBITOR[0]),
        _ => format!("{} cannot start: {error}", INHIBITOR[0]),
    }
}

impl Drop for WakeLock {
    fn drop(&mut self) {
        // It may be waiting for the system's answer, and so not be reading its input.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
