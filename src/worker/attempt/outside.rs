//! Finds out what an attempt did outside its worktree: to the user's checkout, branches or stash.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use globset::GlobSet;
use serde::{Deserialize, Serialize};

use super::child::ChildEnv;
use super::context::AttemptContext;
use crate::base::error::{IfFound, IoContext, LogErr, Result};
use crate::base::secrets::Secrets;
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

/// The user's repository as it was just before a worker started.
#[derive(Serialize, Deserialize)]
struct Baseline {
    files: UncommittedFiles,
    refs: RefState,
    settings: BTreeMap<String, String>,
}

/// Compares the user's repository before and after an attempt in a worktree.
///
/// Its two files lie beside the task's logs until it has finished. So after a power cut, the next
/// attempt also reports what the lost one did.
pub struct OutsideTracker {
    repo: Repo,
    baseline: Baseline,
    baseline_file: PathBuf,
    /// Git lists there the commands that the worker runs.
    trace_file: PathBuf,
    own_branch: String,
}

impl OutsideTracker {
    /// Starts to track, if the attempt has a worktree.
    pub fn start(context: &AttemptContext) -> Result<Option<Self>> {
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
        let baseline = match read_baseline(&baseline_file)? {
            Some(of_lost_attempt) => of_lost_attempt,
            None => take_baseline(&repo, &baseline_file)?,
        };
        Ok(Some(Self {
            repo,
            baseline,
            baseline_file,
            trace_file: logs_dir.join(format!("{name}.git-trace.jsonl")),
            own_branch: format!("refs/heads/{branch}"),
        }))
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
        secrets: &Secrets,
    ) -> Result<Vec<Evidence>> {
        let queue = queue_files(request);
        let mut changed = self.baseline.files.changed_since(&self.repo)?;
        changed.retain(|path| {
            let is_in_queue = Path::new(path).ancestors().any(|dir| queue.is_match(dir));
            !is_in_queue && !is_scratch(paths::file_name(path))
        });
        let mut evidence = Vec::from_iter(outside::changed_files(&changed));

        let settings = user_state::read_settings(&self.repo)?;
        evidence.extend(outside::changed_settings(
            &self.baseline.settings,
            &settings,
        ));

        let mut calls = self.read_trace(workspace)?;
        // A message cuts long commands short, and part of a secret could not be masked then.
        for arg in calls.iter_mut().flat_map(|call| &mut call.args) {
            *arg = secrets.mask(arg);
        }
        if !calls.is_empty() {
            let refs = user_state::read_refs(&self.repo)?;
            evidence.extend(outside::git_effects(
                &calls,
                &self.baseline.refs,
                &refs,
                &self.own_branch,
            ));
        }

        dir::remove_file(&self.baseline_file).log_err();
        dir::remove_file(&self.trace_file).log_err();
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

fn read_baseline(path: &Path) -> Result<Option<Baseline>> {
    let Some(json) = fs::read(path).if_found().context("read", path)? else {
        return Ok(None);
    };
    serde_json::from_slice(&json).context("read", path)
}

fn take_baseline(repo: &Repo, path: &Path) -> Result<Baseline> {
    let baseline = Baseline {
        files: UncommittedFiles::read(repo)?,
        refs: user_state::read_refs(repo)?,
        settings: user_state::read_settings(repo)?,
    };

    let parent = dir::parent(path);
    fs::create_dir_all(parent).context("create", parent)?;
    let json = serde_json::to_vec(&baseline).context("write", path)?;
    AtomicWrite::new(path).write(&json).context("write", path)?;
    Ok(baseline)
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
