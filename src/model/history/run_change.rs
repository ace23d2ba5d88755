//! The change from one run to the next, at which older jobs are reduced to their summaries.

use super::{History, Job, JobSummary, Reopening, Run};

/// How many of the previous run's closed jobs stay in full once that run is committed.
const PREVIOUS_JOBS_KEPT: usize = 200;

impl History {
    /// Makes `run` the current one, and summarizes the closed jobs of all but the run before it.
    pub(super) fn start_run(&mut self, mut run: Run) {
        if let Some(earlier) = &mut self.run {
            run.continue_budget(earlier);
            // Only the current run is given new folders.
            earlier.folders = Default::default();
        }

        let previous_id = self.run_id();
        self.previous = self.run.replace(run);

        let offsets = self
            .closed_jobs()
            .filter(|job| !has_ended_in(job, &previous_id))
            .map(|job| job.offset)
            .collect();
        self.summarize(offsets);
    }

    pub(super) fn close_previous_run(&mut self) {
        if let Some(run) = &mut self.previous {
            run.closed = true;
            run.uncommitted_since = Some(self.position);
        }
    }

    /// If a commit up to the position `through` has taken the previous run's last pages, summarizes
    /// all but the latest of its jobs.
    pub(super) fn mark_previous_run_committed(&mut self, through: u64) {
        let Some(run) = &mut self.previous else {
            return;
        };
        let committed = run.uncommitted_since.take_if(|since| *since <= through);
        if committed.is_none() {
            return;
        }

        let id = run.id.clone();
        let offsets = self
            .closed_jobs()
            .filter(|job| has_ended_in(job, &id))
            .rev()
            .skip(PREVIOUS_JOBS_KEPT)
            .map(|job| job.offset)
            .collect();
        self.summarize(offsets);
    }

    fn closed_jobs(&self) -> impl DoubleEndedIterator<Item = &Job> {
        let may_be_held = self.may_be_held_by_open_branch();
        self.jobs()
            .filter(move |job| job.is_closed() && !may_be_held(job))
    }

    /// Reduces the finished jobs at `offsets` to their summaries.
    fn summarize(&mut self, offsets: Vec<u64>) {
        for offset in offsets {
            let Some(job) = self.jobs.remove(&offset) else {
                continue;
            };
            let Some(state) = job.archived_state().filter(|_| self.is_newest(&job)) else {
                continue;
            };

            let key = &job.item.key;
            let summary = JobSummary {
                state,
                number: job.number,
                offset,
                id: job.item.options.id.as_deref().map(Box::from),
                slug: job.item.slug().into(),
            };
            self.newest.remove(key);
            self.old_jobs.insert(key.clone(), summary);
        }

        self.newest.shrink_to_fit();
        self.branches = self
            .jobs()
            .flat_map(|job| {
                let first = job.setup.as_ref().and_then(|setup| setup.branch.as_deref());
                let later = job.follow_ups().iter().filter_map(Reopening::branch_name);
                first.into_iter().chain(later).map(str::to_owned)
            })
            .collect();
    }
}

fn has_ended_in(job: &Job, run: &str) -> bool {
    job.end.as_ref().is_some_and(|end| end.run == run)
}
