//! Hands an item's session and worktree to the user, and saves what they do there.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;

use super::{OpsError, OpsResult, action_log, change_and_publish};
use crate::base::error::{Error, IoContext, LogErr, Result};
use crate::base::text;
use crate::fs::dir;
use crate::git::{CheckoutSpec, Worktree, WorktreeSpec, Worktrees};
use crate::ledger::takeover_lock;
use crate::model::config::{self, Worker, Workspace};
use crate::model::history::{Attempt, Job};
use crate::model::layout::LEFT_OUT;
use crate::model::project::Project;
use crate::model::stored::{Branch, Decision, Item, Key, Session};
use crate::project::snapshot::Snapshot;
use crate::publish::{self, Publisher};
use crate::sys::signal::StopSignals;
use crate::worker::interactive;
use crate::worker::kinds::InteractiveRequest;
use crate::worker::probe::{CommandProbe, ProbeError, Purpose};

/// The receipt for a takeover.
pub struct TakenOver {
    pub item: Arc<Item>,
    pub agent_status: ExitStatus,
    changes: Changes,
}

/// Where the user's changes are.
enum Changes {
    /// The worker has no worktree.
    InPlace,
    None,
    OnItemBranch(String),
    /// No branch of the item waited, so this one has no Review.
    OnNewBranch(String),
}

impl fmt::Display for TakenOver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "“{}” was taken over by hand", self.item.title)?;
        match &self.changes {
            Changes::InPlace => Ok(()),
            Changes::None => write!(f, "; nothing was changed"),
            Changes::OnItemBranch(branch) => write!(f, "; the changes are saved on {branch}"),
            Changes::OnNewBranch(branch) => write!(
                f,
                "; it has no waiting branch, so the changes are saved on {branch}, which \
                 `git merge {branch}` merges"
            ),
        }
    }
}

/// Opens the newest session of the item `name`, or of the branch `name`, on this terminal. It
/// returns when the user has left the agent and their changes are committed.
pub fn take_over(project: &Project, name: &str) -> OpsResult<TakenOver> {
    let key = resolve(project, name)?;
    let lock = takeover_lock::try_take(&project.state_dir(), &key)?
        .ok_or_else(|| Error::refused(format!("`{name}` is open in another `fbatch takeover`")))?;

    let job = newest_job(project, &key)?;
    let takeover = Takeover::plan(project, &job, name)?;
    let (agent_status, changes) = match &takeover.branch {
        Some(branch) => takeover.run_in_worktree(branch)?,
        None => (takeover.run_in(takeover.plain_dir())?, Changes::InPlace),
    };
    drop(lock);

    let receipt = TakenOver {
        item: Arc::clone(&job.item),
        agent_status,
        changes,
    };
    if matches!(receipt.changes, Changes::InPlace | Changes::None) {
        return Ok(receipt);
    }
    change_and_publish(project, |records| {
        records.ledger().record(vec![action_log(&receipt)])?;
        Ok(receipt)
    })
}

fn resolve(project: &Project, name: &str) -> Result<Key> {
    let snapshot = Snapshot::take(project.clone())?;
    match snapshot.history.owner_of_branch(name) {
        Some(job) => Ok(job.item.key.clone()),
        None => snapshot.resolve(name),
    }
}

fn newest_job(project: &Project, key: &Key) -> Result<Job> {
    let job = Snapshot::take(project.clone())?.job(key)?;
    job.ok_or_else(|| has_no_session_yet(key))
}

fn has_finished_once(job: &Job) -> bool {
    job.end.is_some() || job.is_reopened()
}

fn has_no_session_yet(key: &Key) -> Error {
    Error::refused(format!(
        "{key} has no session, since no agent has worked on it here; see `fbatch show {key}`"
    ))
}

/// What to open, and where.
struct Takeover<'a> {
    project: &'a Project,
    job: &'a Job,
    worker: &'a Worker,
    session: &'a Session,
    output_dir: PathBuf,
    branch: Option<WorkBranch>,
    /// Ctrl-C is meant for the agent, and the work must be saved even if the terminal closes.
    signals: StopSignals,
}

/// The branch on which the user works.
struct WorkBranch {
    name: String,
    /// Whether the item's Review, or its next attempt, has this branch.
    is_items_own: bool,
}

impl<'a> Takeover<'a> {
    fn plan(project: &'a Project, job: &'a Job, name: &str) -> OpsResult<Self> {
        let key = &job.item.key;
        if job.is_running() {
            let help = format!("wait for it with `fbatch wait {key}`, or `fbatch cancel {key}`");
            return Err(Error::refused(format!("`{name}` is running; {help}")).into());
        }

        let waiting = waiting_branch(job, name)?;
        let (attempt, session) = newest_session(job, waiting)?;
        let setup = job.setup.as_ref().ok_or_else(|| has_no_session_yet(key))?;
        let branch = match (waiting, &attempt.start.worktree) {
            (Some(branch), _) => Some((branch.name.clone(), true)),
            (None, Some(name)) if !has_finished_once(job) => Some((name.clone(), true)),
            (None, Some(name)) => Some((format!("{name}-by-hand"), false)),
            (None, None) => None,
        };

        Ok(Self {
            project,
            job,
            worker: worker_of(project, attempt)?,
            session,
            output_dir: project.path(&setup.folder),
            branch: branch.map(|(name, is_items_own)| WorkBranch { name, is_items_own }),
            signals: StopSignals::install().context("watch for signals in", &project.root)?,
        })
    }

    /// Where a worker without a worktree runs.
    fn plain_dir(&self) -> &Path {
        match self.worker.workspace() {
            Workspace::InPlace => &self.project.root,
            Workspace::Worktree => &self.output_dir,
        }
    }

    fn run_in(&self, workspace: &Path) -> Result<ExitStatus> {
        dir::create_all(&self.output_dir).log_debug();
        tracing::info!("opening its session in {}", workspace.display());

        let request = InteractiveRequest {
            worker: self.worker,
            session: self.session,
            project_root: &self.project.root,
            workspace,
            output_dir: &self.output_dir,
        };
        let status = interactive::resume(&request, &self.signals)?;
        if !status.success() {
            tracing::error!("{} ended with {status}", self.worker.kind.name());
        }
        Ok(status)
    }

    fn run_in_worktree(&self, branch: &WorkBranch) -> OpsResult<(ExitStatus, Changes)> {
        let publisher = Publisher::open(self.project)?;
        publish::close_finished_worktrees(&publisher)?;
        let repo = publisher.repo()?.ok_or(OpsError::NotInRepository)?;
        let worktrees = Worktrees::new(&repo);
        let key = &self.job.item.key;

        let worktree = worktrees.open(&WorktreeSpec {
            copy: self.worker.copy.clone(),
            checkout: CheckoutSpec::of(self.worker),
            keep_dir: Some(self.output_dir.join(LEFT_OUT)),
            ..WorktreeSpec::new(&branch.name)
        })?;
        let lock_file = takeover_lock::path(&self.project.state_dir(), key);
        worktrees.set_takeover_lock(&branch.name, Some(&lock_file))?;

        let result = self.run_and_save(&worktree, branch);

        worktrees.set_takeover_lock(&branch.name, None)?;
        // An unfinished job's next attempt goes on in the same worktree.
        if has_finished_once(self.job) || has_finished_once(&newest_job(self.project, key)?) {
            worktrees.close(&branch.name)?;
            publish::remove_unwanted_checkouts(&publisher);
        }
        result
    }

    fn run_and_save(
        &self,
        worktree: &Worktree,
        branch: &WorkBranch,
    ) -> OpsResult<(ExitStatus, Changes)> {
        if worktree.needs_setup() {
            self.set_up(worktree)?;
        }
        let old_tip = worktree.saved_branch()?.map(|branch| branch.tip);

        let status = self.run_in(worktree.project_dir())?;

        let title = text::one_line(&self.job.item.title);
        let saved = worktree.commit_changes(&format!("Work by hand on: {title}"))?;
        let changes = if saved.map(|branch| branch.tip) == old_tip {
            Changes::None
        } else if branch.is_items_own {
            Changes::OnItemBranch(branch.name.clone())
        } else {
            Changes::OnNewBranch(branch.name.clone())
        };
        Ok((status, changes))
    }

    /// Runs the worker's `setup`. A failure is only a warning, since the user is there to fix it.
    fn set_up(&self, worktree: &Worktree) -> OpsResult<()> {
        let setup = &self.worker.setup;
        if setup.is_empty() {
            return Ok(worktree.skip_setup()?);
        }

        let command = text::display_command(setup);
        tracing::info!("running {command}");
        let probe = CommandProbe::new(self.project)?;
        let dir = worktree.project_dir();
        let timeout = self.project.config.timeout;
        let result = probe.run(setup, Purpose::Setup, self.worker, dir, timeout);
        worktree.record_setup()?;

        match result {
            Ok(_) => {}
            Err(error @ ProbeError::Interrupted) => return Err(Error::refused(error).into()),
            Err(error) => tracing::warn!("the setup `{command}` failed: {error}"),
        }
        Ok(())
    }
}

/// The undecided branch that `name` is, or else the job's only one.
fn waiting_branch<'a>(job: &'a Job, name: &str) -> OpsResult<Option<&'a Branch>> {
    let mut branches = job.branches();
    branches.retain(|branch| matches!(job.decision(branch), None | Some(Decision::Stopped { .. })));
    if let Some(named) = branches.iter().find(|branch| branch.name == name) {
        return Ok(Some(named));
    }

    if branches.len() > 1 {
        return Err(OpsError::SeveralBranches {
            name: name.to_owned(),
            branches: branches.iter().map(|branch| branch.name.clone()).collect(),
        });
    }
    Ok(branches.first().copied())
}

/// The newest session, from the attempts on `branch` if any of those has one.
fn newest_session<'a>(job: &'a Job, branch: Option<&Branch>) -> Result<(&'a Attempt, &'a Session)> {
    let branch_name = branch.map(|branch| &branch.name);
    let newest = job
        .attempts()
        .filter_map(|attempt| Some((attempt, attempt.session.as_ref()?)))
        .max_by_key(|(attempt, _)| {
            let is_on_branch = branch.is_some() && attempt.start.worktree.as_ref() == branch_name;
            (is_on_branch, attempt.started)
        });

    let by_hand = branch_name.map_or(String::new(), |name| {
        format!("; to go on by hand, commit to its branch {name}")
    });
    let last = job.attempts().max_by_key(|attempt| attempt.started);
    match (newest, last.map(|attempt| &attempt.start)) {
        (Some((attempt, session)), _) => match &attempt.start.remote {
            Some(remote) => Err(Error::refused(format!(
                "its session {} is on the machine {}{by_hand}",
                session.id, remote.machine
            ))),
            None => Ok((attempt, session)),
        },
        (None, Some(start)) if !start.kind.capabilities().is_agent => Err(Error::refused(format!(
            "its worker `{}` is of the kind `{}`, which has no session to open{by_hand}",
            start.worker,
            start.kind.name()
        ))),
        (None, _) => Err(has_no_session_yet(&job.item.key)),
    }
}

fn worker_of<'a>(project: &'a Project, attempt: &Attempt) -> Result<&'a Worker> {
    let start = &attempt.start;
    let worker = project.config.workers.get(&start.worker);

    worker
        .filter(|worker| worker.kind == start.kind)
        .ok_or_else(|| {
            Error::refused(format!(
                "its session needs the worker `{}` of the kind `{}`; put that back into {}",
                start.worker,
                start.kind.name(),
                config::FILE_NAME
            ))
        })
}
