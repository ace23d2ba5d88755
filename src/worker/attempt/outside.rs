//! Finds out what an attempt did outside its worktree: to the user's checkout, branches or stash.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use globset::GlobSet;

use super::child::ChildEnv;
use super::context::AttemptContext;
use crate::base::error::{IfFound, IoContext, LogErr, Result};
use crate::base::paths;
use crate::evidence::git_trace::{self, GitCall};
use crate::evidence::outside::{self, RefState};
use crate::git::Repo;
use crate::git::user_state::{self, UncommittedFiles};
use crate::model::assignment::{WorkDir, WorkerRequest};
use crate::model::config;
use crate::model::stored::Evidence;
use crate::project::sources::is_scratch;

/// The file in the scratch directory in which git lists the commands that the worker runs.
const TRACE_FILE: &str = "git-trace.jsonl";

/// The user's repository as it was just before a worker started in a worktree.
pub struct OutsideTracker {
    repo: Repo,
    files: UncommittedFiles,
    refs: RefState,
    trace_file: PathBuf,
    own_branch: String,
}

impl OutsideTracker {
    /// Starts to track, if the attempt has a worktree.
    pub fn start(context: &AttemptContext) -> Result<Option<Self>> {
        let WorkDir::Worktree { branch, .. } = &context.assignment.work_dir else {
            return Ok(None);
        };

        let scratch = &context.supervisor.scratch;
        scratch.remove(TRACE_FILE);

        let repo = context.open_repo()?;
        Ok(Some(Self {
            files: UncommittedFiles::read(&repo)?,
            refs: user_state::read_refs(&repo)?,
            repo,
            trace_file: scratch.file(TRACE_FILE),
            own_branch: format!("refs/heads/{branch}"),
        }))
    }

    /// Has every git command that runs with `env` list itself.
    pub fn trace<'a>(&self, env: ChildEnv<'a>) -> ChildEnv<'a> {
        env.with_variable("GIT_TRACE2_EVENT", &self.trace_file)
            .with_variable("GIT_TRACE2_EVENT_BRIEF", "1")
    }

    /// Compares the repository with what it was. `workspace` is where the worker ran.
    pub fn finish(self, request: &WorkerRequest, workspace: &Path) -> Result<Vec<Evidence>> {
        let queue = queue_files(request);
        let mut changed = self.files.changed_since(&self.repo)?;
        changed.retain(|path| {
            let is_in_queue = Path::new(path).ancestors().any(|dir| queue.is_match(dir));
            !is_in_queue && !is_scratch(paths::file_name(path))
        });
        let mut evidence = Vec::from_iter(outside::changed_files(&changed));

        let calls = self.read_trace(workspace)?;
        if !calls.is_empty() {
            let refs = user_state::read_refs(&self.repo)?;
            evidence.extend(outside::git_effects(
                &calls,
                &self.refs,
                &refs,
                &self.own_branch,
            ));
        }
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

/// The files that fbatch and the user change all night, in the course of using the queue.
fn queue_files(request: &WorkerRequest) -> GlobSet {
    // The configuration's globs were checked when it was loaded.
    let globs = request
        .queue_globs
        .iter()
        .filter_map(|glob| config::glob(glob).log_err());
    GlobSet::new(globs).log_err().unwrap_or_default()
}
