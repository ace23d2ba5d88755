//! Starts a runner that outlives its terminal and the program that asked for it.

use std::ffi::OsString;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::base::error::{Error, IoContext, Result};
use crate::fs::lock;
use crate::ledger::runner_lock;
use crate::model::layout::STATE_DIR;
use crate::model::project::Project;
use crate::sys::process;

/// Set for a runner that must leave its terminal.
pub const DETACHED: &str = "--detached";
const LOG: &str = "runner.log";
const LOG_BYTES: u64 = 16 << 20;
const PATIENCE: Duration = Duration::from_secs(10);

/// Where a detached runner's lines go, from the project root.
pub fn log_path() -> String {
    format!("{STATE_DIR}/{LOG}")
}

/// Starts `fbatch VERB --detached ARGUMENTS…`, and returns its process id once it is up.
pub fn start(project: &Project, verb: &str, arguments: &[OsString]) -> Result<u32> {
    let state = project.state_dir();
    let path = project.path(&log_path());
    if path.metadata().is_ok_and(|log| log.len() > LOG_BYTES) {
        let _ = std::fs::rename(&path, path.with_extension("old.log"));
    }
    let mut reader = lock::open_in_state(&state, Path::new(LOG))?;
    reader.seek(SeekFrom::End(0)).context("read", &path)?;
    let log = std::fs::OpenOptions::new()
        .append(true)
        .open(&path)
        .context("open", &path)?;
    let spawn = |mut command: Command| {
        command
            .arg(DETACHED)
            .args(arguments)
            .current_dir(&project.root);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log)
            .spawn()
    };
    let mut child = process::own_command(verb)
        .and_then(spawn)
        .context("start a runner in", &project.root)?;
    let pid = child.id();
    let began = Instant::now();
    while began.elapsed() < PATIENCE
        && runner_lock::live_runners(&state)
            .iter()
            .all(|runner| runner.pid != pid)
    {
        match child
            .try_wait()
            .context("start a runner in", &project.root)?
            .map(|status| status.code())
        {
            // It was quick.
            Some(Some(0 | 1 | 3)) => return Ok(pid),
            Some(_) => {
                let mut said = String::new();
                let _ = reader.read_to_string(&mut said);
                return Err(Error::Usage(format!(
                    "the runner did not start: {}",
                    said.trim()
                )));
            }
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    }
    // A caller that lives on must not gather zombies.
    std::thread::spawn(move || child.wait());
    Ok(pid)
}

/// Starts a runner that drains the queue, unless one is alive that will. Returns its process id.
///
/// `id` has just been queued. An error says so, lest the caller queue it again.
pub fn ensure_for(project: &Project, id: &str) -> Result<Option<u32>> {
    ensure(project).map_err(|error| {
        Error::Refused(format!(
            "`{id}` is queued and waits for `fbatch run`: {error}"
        ))
    })
}

fn ensure(project: &Project) -> Result<Option<u32>> {
    let _turn = lock::FileLock::wait(&project.state_dir(), "start.lock")?;
    if runner_lock::live_runners(&project.state_dir())
        .iter()
        .any(|runner| runner.takes_work)
    {
        return Ok(None);
    }
    start(project, "run", &["--keep-pauses".into()]).map(Some)
}
