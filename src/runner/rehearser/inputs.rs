//! Gathers all that a pass depends on, and tells whether any of it has changed.

use jiff::Timestamp;

use crate::base::error::Result;
use crate::base::text;
use crate::git::Repo;
use crate::landing::Candidate;
use crate::model::history::Job;
use crate::model::project::Project;
use crate::model::stored::BranchId;
use crate::runner::project_state::ProjectState;
use crate::schedule::rehearsal::{self, Participant, Status};

const MAX_TITLE_CHARS: usize = 60;

/// What a pass starts from.
pub struct Inputs {
    pub target: String,
    pub entries: Vec<Entry>,
    /// Changes with the target's work, with any branch, and with the settings that matter.
    pub digest: String,
    /// Changes too when a worker can or cannot start.
    pub digest_with_waits: String,
    /// No branch is being merged, or is about to change by itself.
    pub is_settled: bool,
}

/// One branch of a pass.
pub struct Entry {
    pub participant: Participant,
    /// At the tip that the ledger has.
    pub id: BranchId,
    /// At the tip that git has, with any commits of the user's.
    pub candidate: Candidate,
    /// How often its job has been reopened.
    pub follow_ups: usize,
}

/// Reads the inputs. While the target stays where it is, that starts no process.
#[derive(Default)]
pub struct InputReader {
    /// The target's last known tip, and its work digest.
    target: Option<(String, String)>,
}

impl InputReader {
    /// Returns `None` if no branch waits to be rehearsed.
    pub fn read(&mut self, state: &ProjectState, now: Timestamp) -> Result<Option<Inputs>> {
        let project = state.project();
        let Some(repo) = state.repo() else {
            return Ok(None);
        };
        let Some(target) = repo.current_branch() else {
            return Ok(None);
        };

        let context = state.context(now);
        let mut entries = Vec::new();
        let mut facts = Vec::new();
        let mut waits = String::new();
        let mut is_settled = state.history().merge_intent().is_none();
        for (job, branch, status) in rehearsal::participants(context, &target) {
            let Some(candidate) = Candidate::new(job, branch).at_current_tip(repo)? else {
                continue;
            };
            is_settled &= rehearsal::is_settled(context, job);
            facts.push(facts_of(job, &candidate, &status, project));
            if let Status::CannotUpdateNow(reason) = &status {
                waits += reason;
            }
            entries.push(Entry::new(job, job.branch_id(branch), candidate, status));
        }
        if entries.is_empty() {
            return Ok(None);
        }

        let Some(work) = self.work_digest(repo, &target, project)? else {
            return Ok(None);
        };
        let method = format!("{:?}", project.config.git.merge_method);
        let digest = text::digest(&[&target, &work, &method, &facts.concat()]);
        Ok(Some(Inputs {
            target,
            entries,
            digest_with_waits: text::digest(&[&digest, &waits]),
            digest,
            is_settled,
        }))
    }

    fn work_digest(
        &mut self,
        repo: &Repo,
        target: &str,
        project: &Project,
    ) -> Result<Option<String>> {
        let Some(tip) = repo.branch_tip(target)? else {
            return Ok(None);
        };
        if self.target.as_ref().is_none_or(|(known, _)| *known != tip) {
            let digest = repo.work_digest(&tip, &project.inbox_and_siblings())?;
            self.target = Some((tip, digest));
        }
        Ok(self.target.as_ref().map(|(_, digest)| digest.clone()))
    }
}

impl Entry {
    fn new(job: &Job, id: BranchId, candidate: Candidate, status: Status) -> Self {
        let resolution = candidate.resolution.as_ref();
        Self {
            participant: Participant {
                name: id.name.clone(),
                title: text::truncate(&text::one_line(&job.item.title), MAX_TITLE_CHARS),
                status,
                fitted_to: resolution.map_or(Vec::new(), |found| found.depends_on.clone()),
            },
            id,
            candidate,
            follow_ups: job.follow_ups().len(),
        }
    }
}

/// All about one branch that can change the result, apart from whether its worker can start.
fn facts_of(job: &Job, candidate: &Candidate, status: &Status, project: &Project) -> String {
    let id = &candidate.id;
    let status = match status {
        Status::CannotUpdateNow(_) => &Status::CanUpdate,
        lasting => lasting,
    };
    let worker = job.branch_worker();
    let worker = worker.and_then(|name| project.config.workers.get(name));
    let commands = worker.map(|worker| (&worker.setup, &worker.check));
    let decisions = job.decisions.get(&id.name).map_or(0, Vec::len);
    let follow_ups = job.follow_ups().len();

    format!("{id:?} {status:?} {commands:?} {decisions} {follow_ups}\n")
}
