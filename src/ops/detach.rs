//! Starts a runner that outlives its terminal and the program that asked for it.

use std::fs::{self, File, OpenOptions};
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Child, ExitStatus};
use std::time::Duration;
use std::{io, thread};

use super::{OpsError, OpsResult};
use crate::base::error::{Error, IoContext, LogErr, Result};
use crate::base::poll;
use crate::fs::lock::FileLock;
use crate::fs::state_dir;
use crate::ledger::runner_lock;
use crate::model::layout::STATE_DIR;
use crate::model::project::Project;
use crate::process::{self, ProcessSpec};

const LOG_FILE: &str = "runner.log";
const MAX_LOG_BYTES: u64 = 16 << 20;
/// Held from the check that no runner is alive until the new one is.
const START_LOCK_FILE: &str = "start.lock";
const START_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// The path of a detached runner's log, from the project root.
pub fn log_path() -> String {
    format!("{STATE_DIR}/{LOG_FILE}")
}

/// Starts `fbatch VERB --detached ARGUMENTS…`, and returns its process id once it is alive.
pub fn start_runner(project: &Project, verb: &str, arguments: &[String]) -> Result<u32> {
    let log_path = project.path(&log_path());
    rotate_log(&log_path);
    let mut new_output = state_dir::open_file(&project.state_dir(), LOG_FILE)?;
    new_output
        .seek(SeekFrom::End(0))
        .context("read", &log_path)?;
    let log = OpenOptions::new()
        .append(true)
        .open(&log_path)
        .context("open", &log_path)?;

    let mut child =
        spawn(project, verb, arguments, log).context("start a runner in", &project.root)?;
    let pid = child.id();

    match wait_for_start(project, &mut child).context("start a runner in", &project.root)? {
        None => {
            // A caller that lives on, such as the MCP server, must not collect zombies.
            thread::spawn(move || child.wait());
            Ok(pid)
        }
        // These are the statuses of a runner that has done its work.
        Some(status) if matches!(status.code(), Some(0 | 1 | 3)) => Ok(pid),
        Some(_) => {
            let mut output = String::new();
            new_output
                .read_to_string(&mut output)
                .context("read", &log_path)
                .log_err();
            Err(Error::Usage(format!(
                "the runner did not start: {}",
                output.trim()
            )))
        }
    }
}

/// Starts a runner that drains the queue, unless one is alive that will. Returns its process id.
///
/// `queued_id` is the item that has just been queued, for the error to name.
pub fn ensure_runner(project: &Project, queued_id: &str) -> OpsResult<Option<u32>> {
    start_unless_alive(project).map_err(|source| OpsError::RunnerNotStarted {
        id: queued_id.to_owned(),
        source,
    })
}

/// Whether a runner is alive that takes new work.
pub fn has_runner(project: &Project) -> bool {
    runner_lock::live_runners(&project.state_dir())
        .iter()
        .any(|runner| runner.takes_work)
}

fn start_unless_alive(project: &Project) -> Result<Option<u32>> {
    let _lock = FileLock::wait(&project.state_dir(), START_LOCK_FILE)?;
    if has_runner(project) {
        return Ok(None);
    }
    start_runner(project, "run", &["--keep-pauses".to_owned()]).map(Some)
}

fn rotate_log(path: &Path) {
    if path.metadata().is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
        fs::rename(path, path.with_extension("old.log"))
            .context("rename", path)
            .log_debug();
    }
}

fn spawn(project: &Project, verb: &str, arguments: &[String], log: File) -> io::Result<Child> {
    let mut spec = ProcessSpec::fbatch(verb)?;
    spec.arg("--detached")
        .args(arguments)
        .current_dir(&project.root)
        .discard_stdout();
    Ok(process::spawn_helper(&spec, log.into())?)
}

/// Waits until the child is a live runner. Returns its status if it exits first.
fn wait_for_start(project: &Project, child: &mut Child) -> io::Result<Option<ExitStatus>> {
    let state_dir = project.state_dir();
    let mut status = None;
    poll::try_until_some(START_TIMEOUT, POLL_INTERVAL, || -> io::Result<_> {
        if runner_lock::live_runners(&state_dir)
            .iter()
            .any(|runner| runner.pid == child.id())
        {
            return Ok(Some(()));
        }
        status = child.try_wait()?;
        Ok(status.map(drop))
    })?;
    Ok(status)
}
