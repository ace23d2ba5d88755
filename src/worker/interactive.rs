//! Runs an agent on the user's terminal, with the environment that an attempt would give it.

use std::path::Path;
use std::process::ExitStatus;

use super::child_spec::ChildSpec;
use super::kinds::{self, InteractiveRequest};
use crate::base::error::{Error, IoContext, Result};
use crate::process;
use crate::sys::signal::StopSignals;

/// Resumes a session in its agent, and waits until the user leaves it.
pub fn resume(request: &InteractiveRequest, signals: &StopSignals) -> Result<ExitStatus> {
    let kind = request.worker.kind;
    let process = kinds::interactive_process(request)
        .ok_or_else(|| Error::refused(format!("a {} worker has no sessions", kind.name())))?;

    let spec = ChildSpec {
        worker: request.worker,
        project_root: request.project_root,
        working_dir: request.workspace,
        output_dir: request.output_dir,
    };
    let process = spec.worker_process(process)?;
    let status = process::run_on_terminal(&process, signals).map_err(std::io::Error::from);
    spec.clean_up();

    status.context("run", Path::new(process.get_program()))
}
