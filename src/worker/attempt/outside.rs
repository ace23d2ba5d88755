//! Finds out what an attempt did outside its worktree: to the user's checkout, branches or stash.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use globset::GlobSet;
use serde::{Deserialize, Serialize};

use super::child::ChildEnv;
use super::context::AttemptContext;
use crate::base::error::{IfFound, IoContext, LogErr, Result};
use crate::base::{paths, text};
use crate::evidence::git_trace::{self, GitCall};
use crate::evidence::outside::{self, RefState};
use crate::fs::atomic::AtomicWrite;
use crate::fs::dir;
use crate::git::Repo;
use crate::git::user_state::{self, UncommittedFiles};
use crate::model::assignment::{WorkDir, WorkerRequest};
use crate::model::config;
use crate::model::stored::Evidence;
use crate::project::sources::is_scratch;
use crate::worker::supervisor::SupervisorContext;

/// The user's repository at one moment.
#[derive(Serialize, Deserialize)]
pub struct UserState {
    files: UncommittedFiles,
    refs: RefState,
    settings: BTreeMap<String, String>,
}

impl UserState {
    fn read(repo: &Repo) -> Result<Self> {
        Ok(Self {
            files: UncommittedFiles::read(repo)?,
            refs: user_state::read_refs(repo)?,
            settings: user_state::read_settings(repo)?,
        })
    }
}

/// The state at the end of a supervisor's last attempt. If the next one follows at once, it is that
/// one's baseline, which saves looking at every file again.
#[derive(Default)]
pub struct RecentState(Cell<Option<(Instant, UserState)>>);

impl RecentState {
    const MAX_AGE: Duration = Duration::from_millis(300);

    /// Takes the state out, so that it never serves after another attempt has run.
    pub(super) fn take(&self) -> Option<UserState> {
        let (ended, state) = self.0.take()?;
        (ended.elapsed() < Self::MAX_AGE).then_some(state)
    }
}

/// Calls `stage`, and reads the user's repository meanwhile, since both look at every file. There is
/// no state if the attempt has no worktree, or if it cannot be read; the tracker then reads it.
///
/// It reads nothing if `runs_command`: a setup or a check may itself change the repository, and
/// every other child process is killed when it ends.
pub fn read_during<T>(
    context: &AttemptContext,
    runs_command: bool,
    stage: impl FnOnce() -> T,
) -> (T, Option<UserState>) {
    if runs_command || !matches!(context.assignment.work_dir, WorkDir::Worktree { .. }) {
        return (stage(), None);
    }
    let Some(repo) = context.open_repo().log_debug() else {
        return (stage(), None);
    };

    thread::scope(|scope| {
        let reader =
            thread::Builder::new().spawn_scoped(scope, || UserState::read(&repo).log_debug());
        let output = stage();
        let state = reader.ok().and_then(|reader| reader.join().ok()?);
        (output, state)
    })
}

/// Compares the user's repository before and after an attempt in a worktree.
///
/// Its two files lie beside the task's logs until it has finished. So after a power cut, the next
/// attempt also reports what the lost one did.
pub struct OutsideTracker {
    repo: Repo,
    baseline: UserState,
    baseline_file: PathBuf,
    follows_lost_attempt: bool,
    /// Git lists there the commands that the worker runs.
    trace_file: PathBuf,
    own_branch: String,
}

impl OutsideTracker {
    /// Starts to track, if the attempt has a worktree. `state` has just been read, if it is given.
    pub fn start(context: &AttemptContext, state: Option<UserState>) -> Result<Option<Self>> {
        let assignment = context.assignment;
        let WorkDir::Worktree { branch, .. } = &assignment.work_dir else {
            return Ok(None);
        };

        let logs_dir = context
            .project_root()
            .join(paths::parent(&assignment.log_file));
        let name = text::digest(&[&assignment.job_dir, &assignment.task]);
        let baseline_file = logs_dir.join(format!("{name}.baseline.json"));

        let repo = context.open_repo()?;
        let earlier = read_baseline(&baseline_file)?;
        let follows_lost_attempt = earlier.is_some();
        let baseline = match earlier {
            Some(of_lost_attempt) => of_lost_attempt,
            None => {
                let state = state.map_or_else(|| UserState::read(&repo), Ok)?;
                write_baseline(&state, &baseline_file)?;
                state
            }
        };
        Ok(Some(Self {
            repo,
            baseline,
            baseline_file,
            follows_lost_attempt,
            trace_file: logs_dir.join(format!("{name}.git-trace.jsonl")),
            own_branch: format!("refs/heads/{branch}"),
        }))
    }

    /// Ends the tracking of a worker that never started. What a lost attempt did is still to be
    /// reported, so its baseline stays.
    pub fn cancel(self) {
        if !self.follows_lost_attempt {
            dir::remove_file(&self.baseline_file).log_err();
        }
    }

    /// Has every git command that runs with `env` list itself.
    pub fn trace<'a>(&self, env: ChildEnv<'a>) -> ChildEnv<'a> {
        env.with_variable("GIT_TRACE2_EVENT", &self.trace_file)
            .with_variable("GIT_TRACE2_EVENT_BRIEF", "1")
    }

    /// Compares the repository with what it was. `workspace` is where the worker ran.
    pub fn finish(
        self,
        request: &WorkerRequest,
        workspace: &Path,
        supervisor: &SupervisorContext,
        state: Option<UserState>,
    ) -> Result<Vec<Evidence>> {
        let before = &self.baseline;
        let after = state.map_or_else(|| UserState::read(&self.repo), Ok)?;

        let queue = queue_files(request);
        let mut changed = before.files.changes_to(&after.files, &self.repo);
        changed.retain(|path| {
            let is_in_queue = Path::new(path).ancestors().any(|dir| queue.is_match(dir));
            !is_in_queue && !is_scratch(paths::file_name(path))
        });
        let mut evidence = Vec::from_iter(outside::changed_files(&changed));
        evidence.extend(outside::changed_settings(&before.settings, &after.settings));

        let mut calls = self.read_trace(workspace)?;
        // A message cuts long commands short, and part of a secret could not be masked then.
        for arg in calls.iter_mut().flat_map(|call| &mut call.args) {
            *arg = supervisor.secrets.mask(arg);
        }
        evidence.extend(outside::git_effects(
            &calls,
            &before.refs,
            &after.refs,
            &self.own_branch,
        ));

        dir::remove_file(&self.baseline_file).log_err();
        dir::remove_file(&self.trace_file).log_err();
        supervisor.recent_state.0.set(Some((Instant::now(), after)));
        Ok(evidence)
    }

    fn read_trace(&self, workspace: &Path) -> Result<Vec<GitCall>> {
        let path = &self.trace_file;
        let Some(file) = File::open(path).if_found().context("read", path)? else {
            return Ok(Vec::new());
        };

        let lines = BufReader::new(file).split(b'\n').map_while(LogErr::log_err);
        let (user_checkout, worktree) = user_state::top_dirs(&self.repo, workspace);
        Ok(git_trace::read_calls(lines, user_checkout, worktree))
    }
}

fn read_baseline(path: &Path) -> Result<Option<UserState>> {
    let Some(json) = fs::read(path).if_found().context("read", path)? else {
        return Ok(None);
    };
    serde_json::from_slice(&json).context("read", path)
}

fn write_baseline(baseline: &UserState, path: &Path) -> Result<()> {
    let parent = dir::parent(path);
    dir::create_all(parent).context("create", parent)?;
    let json = serde_json::to_vec(baseline).context("write", path)?;
    AtomicWrite::new(path).write(&json).context("write", path)?;
    Ok(())
}

/// The files that fbatch and the user change all night, in the course of using the queue.
fn queue_files(request: &WorkerRequest) -> GlobSet {
    // The configuration's globs were checked when it was loaded.
    let globs = request
        .queue_globs
        .iter()
        .filter_map(|glob| config::glob(glob).log_err());
    GlobSet::new(globs).log_err().unwrap_or_default()
}
