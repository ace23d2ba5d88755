//! The file that claims a task while it is on the cluster.
//!
//! While the file exists, nobody else starts the task and the attempt does not count as lost,
//! whichever process dies. The runner that holds the file's lock follows the attempt.
//!
//! The file has three lines of JSON: the header, the assignment, and the base of the branch. The
//! last is written just before the job is sent, so a claim without it has reached no machine.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, IfFound, IoContext, LogErr, Result};
use crate::base::text;
use crate::cluster::protocol::messages::CheckSelection;
use crate::cluster::unique_id;
use crate::fs::lock::{self, FileLock};
use crate::fs::{dir, project_dir};
use crate::git::BranchBase;
use crate::ledger::LockedLedger;
use crate::ledger::claim::{REMOTE_CLAIMS_DIR, remote_claim_name};
use crate::model::assignment::Assignment;
use crate::model::history::Job;
use crate::model::stored::{Key, TaskId};
use crate::recipe::{Task, TaskKind};
use crate::sys;

/// The first line of a claim: what scheduling and sending need to know beyond the assignment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClaimHeader {
    /// Names the job on the server.
    pub id: String,
    pub key: Key,
    pub task: TaskId,
    pub worker: String,
    pub cap_usd: Option<f64>,
    /// How many machines may start the job before the scheduler must decide again.
    #[serde(rename = "most_takes")]
    pub max_executions: usize,
    /// The part of the job's directory that is sent with the task. Empty for all of it.
    #[serde(rename = "share")]
    pub sent_dir: String,
    pub checks: CheckSelection,
    /// Whether the prompt gives the path of the project.
    #[serde(rename = "names_root")]
    pub prompt_has_root: bool,
    /// Tells the project's folder from a copy of it, which must leave the job alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project_dir_id: Option<u64>,
}

impl ClaimHeader {
    /// `None` for a task that does not call a worker.
    pub fn new(root: &Path, job: &Job, task: &Task, assignment: &Assignment) -> Option<Self> {
        let setup = job.setup.as_ref()?;
        let TaskKind::Step(part) = &task.kind else {
            return None;
        };

        // Only the scheduler can reserve more money for another attempt.
        let can_repeat =
            assignment.worker.kind.capabilities().safe_to_repeat && assignment.cap_usd.is_none();
        let max_executions = if can_repeat {
            let lost = job
                .tasks
                .get(&task.id)
                .map_or(0, |task| task.lost_attempts());
            setup.max_lost_attempts().saturating_sub(lost).max(1) as usize
        } else {
            1
        };

        let is_independent = part.iteration > 0 || part.files.is_some() || part.is_synthesis;
        let sent_dir = match part.dir.split('/').next() {
            Some(top_dir) if is_independent => top_dir.to_owned(),
            _ => String::new(),
        };

        let step_check = match (&setup.plan.recipe, &part.step) {
            (Some(recipe), Some(step)) if !step.check.is_empty() => {
                Some(CheckSelection::step_name(&recipe.name, &step.name))
            }
            _ => None,
        };

        Some(Self {
            id: format!("{}-{}", id_prefix(root), unique_id()),
            key: assignment.key.clone(),
            task: task.id.clone(),
            worker: assignment.worker_name.clone(),
            cap_usd: assignment.cap_usd,
            max_executions,
            sent_dir,
            checks: CheckSelection {
                worker: part.is_checked(),
                step: step_check,
            },
            prompt_has_root: setup.plan.analysis.is_some(),
            project_dir_id: project_dir::id(root),
        })
    }
}

/// The names of every runner's remote claims, each as [`remote_claim_name`] gives it.
pub fn names(state_dir: &Path) -> Result<Vec<String>> {
    let entries = dir::list(&state_dir.join(REMOTE_CLAIMS_DIR))?;
    let names = entries
        .iter()
        .map(|entry| format!("{REMOTE_CLAIMS_DIR}/{}", entry.file_name().display()));
    Ok(names.collect())
}

/// Reads the header of the claim `name`. `None` if the claim is gone, or is still being written.
pub fn read_header(state_dir: &Path, name: &str) -> Option<ClaimHeader> {
    let path = state_dir.join(name);
    let line = read_first_line(&path).context("read", &path);
    serde_json::from_str(&line.if_found().log_err()??).log_debug()
}

fn read_first_line(path: &Path) -> io::Result<String> {
    let mut line = String::new();
    BufReader::new(File::open(path)?).read_line(&mut line)?;
    Ok(line)
}

/// How the id of every claim of this copy of the project starts.
pub(super) fn id_prefix(root: &Path) -> String {
    // After a move, another project may have the same path.
    let dir_id = project_dir::id(root).unwrap_or_default().to_string();
    text::digest(&[&sys::host::name(), &root.to_string_lossy(), &dir_id])
}

/// A claim whose lock this process holds. Dropping it leaves the file for another runner to adopt.
pub(super) struct RemoteClaim {
    header: ClaimHeader,
    assignment: Assignment,
    branch_base: Option<BranchBase>,
    lock: FileLock,
    path: PathBuf,
}

impl RemoteClaim {
    /// Claims a task, or returns `None` if it is claimed already.
    ///
    /// The ledger must be locked, since supervisors check for claims under that lock.
    pub fn create(
        ledger: &LockedLedger<'_>,
        header: ClaimHeader,
        assignment: Assignment,
    ) -> Result<Option<Self>> {
        let state_dir = ledger.state_dir();
        let name = remote_claim_name(&header.key, &header.task);
        let path = state_dir.join(&name);
        if path.exists() {
            return Ok(None);
        }
        let Some(lock) = FileLock::try_take(state_dir, &name)? else {
            return Ok(None);
        };

        let claim = Self {
            header,
            assignment,
            branch_base: None,
            lock,
            path,
        };
        let written = claim
            .append_line(&claim.header)
            .and_then(|()| claim.append_line(&claim.assignment));
        if let Err(error) = written {
            claim.remove();
            return Err(error);
        }
        Ok(Some(claim))
    }

    /// Takes over the claim `name` if its runner has gone. An incomplete claim is removed.
    ///
    /// Fails if a newer fbatch wrote the claim, since removing it would run its attempt again.
    pub fn adopt(state_dir: &Path, name: &str) -> Result<Option<Self>> {
        let path = state_dir.join(name);
        let Some((lock, content)) = lock_and_read(state_dir, name) else {
            return Ok(None);
        };

        match parse(&content) {
            Some((header, ..))
                if project_dir::is_copy(dir::parent(state_dir), header.project_dir_id) =>
            {
                dir::remove_file(&path)?;
                Ok(None)
            }
            Some((header, assignment, branch_base)) => Ok(Some(Self {
                header,
                assignment,
                branch_base,
                lock,
                path,
            })),
            None if is_complete(&content) => Err(Error::usage(format!(
                "{}: a newer fbatch wrote this claim, and this one cannot read it; upgrade fbatch",
                path.display()
            ))),
            None => {
                dir::remove_file(&path).log_err();
                Ok(None)
            }
        }
    }

    pub fn header(&self) -> &ClaimHeader {
        &self.header
    }

    pub fn assignment(&self) -> &Assignment {
        &self.assignment
    }

    /// Where the job's branch was when it was sent. `None` outside a repository.
    pub fn branch_base(&self) -> Option<&BranchBase> {
        self.branch_base.as_ref()
    }

    /// Writes the last line, and makes the file durable.
    pub fn complete(&mut self, branch_base: Option<BranchBase>) -> Result<()> {
        self.branch_base = branch_base;
        self.append_line(&self.branch_base)?;

        self.lock.file().sync_data().context("sync", &self.path)?;
        sys::files::sync_dir(dir::parent(&self.path)).context("sync", &self.path)
    }

    /// False once somebody has deleted the file, after which the attempt counts as lost.
    pub fn exists(&self) -> bool {
        lock::is_linked(self.lock.file(), &self.path)
    }

    /// Removes the file, which frees the task.
    pub fn remove(self) {
        if self.exists() {
            dir::remove_file(&self.path).log_err();
        }
    }

    fn append_line(&self, value: &impl Serialize) -> Result<()> {
        let mut line = serde_json::to_vec(value).context("write", &self.path)?;
        line.push(b'\n');
        self.lock
            .file()
            .write_all(&line)
            .context("write", &self.path)
    }
}

/// Locks a claim that nobody holds, and reads it. The runner tries again at intervals, so a failure
/// is only logged.
fn lock_and_read(state_dir: &Path, name: &str) -> Option<(FileLock, String)> {
    let path = state_dir.join(name);
    let lock = FileLock::try_take(state_dir, name).log_debug()??;
    let content = io::read_to_string(lock.file())
        .context("read", &path)
        .log_debug()?;

    lock::is_linked(lock.file(), &path).then_some((lock, content))
}

/// Whether `content` has all three lines of a claim, whatever they hold.
fn is_complete(content: &str) -> bool {
    let is_json = |line| serde_json::from_str::<serde::de::IgnoredAny>(line).is_ok();
    content.ends_with('\n') && content.lines().count() >= 3 && content.lines().all(is_json)
}

fn parse(content: &str) -> Option<(ClaimHeader, Assignment, Option<BranchBase>)> {
    let mut lines = content.lines();
    let header = serde_json::from_str(lines.next()?).log_debug()?;
    let assignment = serde_json::from_str(lines.next()?).log_debug()?;
    let branch_base = serde_json::from_str(lines.next()?).log_debug()?;
    Some((header, assignment, branch_base))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_half_written_claim_is_removed_and_a_newer_one_is_kept() {
        let state_dir = tempfile::tempdir().unwrap();
        let path = state_dir.path().join("claim");

        std::fs::write(&path, "{}\n{}\n").unwrap();
        assert!(
            RemoteClaim::adopt(state_dir.path(), "claim")
                .unwrap()
                .is_none()
        );
        assert!(!path.exists());

        std::fs::write(&path, "{}\n{\"kind\":\"acp\"}\nnull\n").unwrap();
        let error = RemoteClaim::adopt(state_dir.path(), "claim").err().unwrap();
        assert!(error.to_string().ends_with("upgrade fbatch"), "{error}");
        assert!(path.exists());
    }
}
