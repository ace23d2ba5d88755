//! An attempt that is with the cluster. While its file exists nobody else starts the task, and the attempt is not
//! lost, whatever process dies. The runner that holds the file's lock looks after it.
//!
//! The file has a JSON line each for the head, the assignment and, before anything is sent, the footing.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::error::{IoContext, Result};
use crate::cluster::protocol::messages::Checks;
use crate::fs::lock::{self, FileLock};
use crate::git::BranchBase;
use crate::ledger::claim;
use crate::model::assignment::Assignment;
use crate::model::history::Job;
use crate::model::stored::{Key, Kind, TaskId};
use crate::recipe::{Task, TaskKind};

/// What scheduling needs to know of a ticket.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClaimHeader {
    pub id: String,
    pub key: Key,
    pub task: TaskId,
    pub worker: String,
    pub cap_usd: Option<f64>,
    /// How many machines may start on it before the scheduler must decide again.
    pub most_takes: usize,
    /// The folder within the job's that the task may need; empty for all of it.
    pub share: String,
    pub checks: Checks,
    /// Its prompt gives the path of the project.
    pub names_root: bool,
}

impl ClaimHeader {
    pub fn new(root: &Path, job: &Job, task: &Task, assignment: &Assignment) -> Option<Self> {
        let (place, TaskKind::Step(part)) = (job.setup.as_ref()?, &task.kind) else {
            return None;
        };
        // A script is not repeated unasked, and only the scheduler can set more money aside.
        let once = assignment.worker.kind == Kind::Shell || assignment.cap_usd.is_some();
        let losses = job
            .tasks
            .get(&task.id)
            .map_or(0, |task| task.lost_attempts());
        let stands_alone = part.iteration > 0 || part.files.is_some() || part.is_synthesis;
        let step = part
            .step
            .as_ref()
            .filter(|step| !step.check.is_empty())
            .zip(place.plan.recipe.as_ref());
        Some(Self {
            id: format!("{}-{}", origin(root), crate::cluster::fresh_id()),
            key: assignment.key.clone(),
            task: task.id.clone(),
            worker: assignment.worker_name.clone(),
            cap_usd: assignment.cap_usd,
            most_takes: if once {
                1
            } else {
                place.max_lost_attempts().saturating_sub(losses).max(1) as usize
            },
            share: part
                .dir
                .split('/')
                .next()
                .filter(|_| stands_alone)
                .unwrap_or_default()
                .to_owned(),
            names_root: place.plan.analysis.is_some(),
            checks: Checks {
                worker: part.is_checked(),
                step: step.map(|(step, recipe)| Checks::name(&recipe.name, &step.name)),
            },
        })
    }
}

pub struct RemoteClaim {
    pub head: ClaimHeader,
    pub assignment: Assignment,
    pub footing: Option<BranchBase>,
    lock: FileLock,
    path: PathBuf,
}

/// The names of all tickets, each as [`claim::ticket`] gives it.
pub fn list(state: &Path) -> Vec<String> {
    let files = fs::read_dir(state.join(claim::REMOTE_CLAIMS_DIR))
        .into_iter()
        .flatten()
        .flatten();
    files
        .map(|file| {
            format!(
                "{}/{}",
                claim::REMOTE_CLAIMS_DIR,
                file.file_name().to_string_lossy()
            )
        })
        .collect()
}

pub fn read_header(state: &Path, name: &str) -> Option<ClaimHeader> {
    serde_json::from_str(
        &BufReader::new(File::open(state.join(name)).ok()?)
            .lines()
            .next()?
            .ok()?,
    )
    .ok()
}

/// Begins the id of each ticket of this copy of the project.
pub fn origin(root: &Path) -> String {
    crate::base::text::digest(&[&crate::cluster::host_name(), &root.to_string_lossy()])
}

impl RemoteClaim {
    /// `None` if the task has one. Needs the ledger's lock, under which supervisors look for tickets.
    pub fn write(state: &Path, head: ClaimHeader, assignment: Assignment) -> Result<Option<Self>> {
        let name = claim::remote_claim_name(&head.key, &head.task);
        let path = state.join(&name);
        let Some(lock) = (if path.exists() {
            None
        } else {
            FileLock::try_take(state, &name)?
        }) else {
            return Ok(None);
        };
        let ticket = Self {
            head,
            assignment,
            footing: None,
            lock,
            path,
        };
        match ticket
            .append(&ticket.head)
            .and_then(|()| ticket.append(&ticket.assignment))
        {
            Ok(()) => Ok(Some(ticket)),
            Err(error) => {
                ticket.remove();
                Err(error)
            }
        }
    }

    /// Takes over a ticket whose runner has gone. One that was never finished was never sent, and is removed.
    pub fn adopt(state: &Path, name: &str) -> Option<Self> {
        let lock = FileLock::try_take(state, name).ok()??;
        let path = state.join(name);
        let text = std::io::read_to_string(lock.file())
            .ok()
            .filter(|_| lock::is_linked(lock.file(), &path))?;
        let mut lines = text.lines();
        let mut line = || lines.next().unwrap_or_default();
        match (
            serde_json::from_str(line()),
            serde_json::from_str(line()),
            serde_json::from_str(line()),
        ) {
            (Ok(head), Ok(assignment), Ok(footing)) => Some(Self {
                head,
                assignment,
                footing,
                lock,
                path,
            }),
            _ => fs::remove_file(path).ok().and(None),
        }
    }

    /// Finishes the file, and makes it survive a power cut.
    pub fn seal(&mut self, footing: Option<BranchBase>) -> Result<()> {
        self.footing = footing;
        self.append(&self.footing)?;
        let folder = self.path.parent().unwrap_or(&self.path);
        self.lock
            .file()
            .sync_data()
            .and_then(|()| File::open(folder)?.sync_all())
            .context("sync", &self.path)
    }

    fn append(&self, value: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(value).context("write", &self.path)? + "\n";
        self.lock
            .file()
            .write_all(line.as_bytes())
            .context("write", &self.path)
    }

    /// False once somebody has deleted it, after which the attempt counts as lost.
    pub fn exists(&self) -> bool {
        lock::is_linked(self.lock.file(), &self.path)
    }

    pub fn remove(self) {
        if self.exists() {
            let _ = fs::remove_file(&self.path);
        }
    }
}
