//! Old paths.

pub use super::{KillReason, OutputListener, OutputStream, ProcessExit, ProcessLimits}; // MOVED
pub use crate::sys::signal::StopSignals; // MOVED

impl crate::model::stored::ProcessId {
    #[cfg(feature = "cluster")]
    pub const NONE: Self = Self {
        pid: 0,
        start_time: String::new(),
    };
    #[deprecated(note = "use process::own_id")]
    pub fn own() -> Self {
        super::own_id()
    }
    #[deprecated(note = "use process::is_alive")]
    pub fn is_alive(&self) -> bool {
        super::is_alive(self)
    }
    #[deprecated(note = "use process::terminate")]
    pub fn signal(&self, _: crate::sys::signal::Signal) {
        super::terminate(self)
    }
}

#[deprecated(note = "use process::run(&spec, Scope::Descendants(signals), listener)")]
pub fn run(
    mut command: std::process::Command,
    limits: ProcessLimits,
    signals: &StopSignals,
    listener: &mut dyn OutputListener,
) -> std::io::Result<ProcessExit> {
    command.stdout(std::process::Stdio::piped());
    let mut tree = super::tree::ProcessTree::spawn(command, signals)?;
    super::run::supervise(&mut tree, limits, listener).map_err(std::io::Error::other)
}
