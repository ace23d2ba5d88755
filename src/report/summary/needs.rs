//! "Needs you": everything that waits for the user, from any run, until it is dealt with.

use super::ConflictCopy;
use super::{ItemResult, SummaryContext};
use crate::base::diagnostic::Diagnostic;
use crate::base::text;
use crate::model::history::{Job, Pause};
use crate::model::stored::{Decision, Item};
use crate::report::checkboxes::{self, Checkbox};
use crate::report::{RowStatus, SharedQuestion, View, shared_questions};
use crate::schedule::WaitReason;

/// One thing that waits for the user.
pub enum Need<'a> {
    /// A worker is paused, and the user probably has to act.
    WorkerPaused {
        worker: &'a str,
        pause: &'a Pause,
        /// What is being tried, or will be and when.
        next_try: Option<String>,
        waiting_items: usize,
    },
    /// Items wait for the next run's budget.
    BudgetSpent {
        run_id: &'a str,
        waiting_items: usize,
    },
    /// A worker asked a question.
    Question {
        shared: SharedQuestion<'a>,
        /// How often the same question has been answered before.
        times_answered: u32,
    },
    /// A finished job needs a decision or a look.
    Review(Review<'a>),
    /// An item that completed in an earlier run is in the inbox again, and has not run again.
    Reappeared { item: &'a Item, job_number: u32 },
    /// A design's `next_action` asks for a human review.
    DesignReview { title: &'a str, path: &'a str },
    /// The user's files have errors or warnings. Together they count as one need.
    Diagnostics {
        /// The first error, or else the first warning.
        most_serious: &'a Diagnostic,
        all: &'a [Diagnostic],
    },
    /// An edit could not be merged, and is kept in a copy.
    ConflictCopy { copy: ConflictCopy },
    /// An error keeps fbatch itself from working.
    Error { run_id: &'a str, message: String },
    /// Results are on the disk, and could not be committed.
    NotCommitted { run_id: &'a str, reason: &'a str },
}

/// A finished job that needs the user.
pub struct Review<'a> {
    pub result: ItemResult<'a>,
    pub reason: ReviewReason<'a>,
    /// It was in the inbox again in the run in which it completed, and was taken out.
    pub came_back: bool,
}

/// The main reason why a finished job needs the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReviewReason<'a> {
    /// It ended with a warning, as when only a part completed.
    Attention(&'a str),
    /// It completed, and has branches to accept or reject.
    Branches,
    /// It did not complete, and has branches to accept or reject.
    PartialWork,
    /// There is no other reason than [`Review::came_back`].
    CameBack,
}

impl Need<'_> {
    /// An id that lasts as long as the need does, and differs if the same thing happens again.
    ///
    /// Notifications store it, so that each need is sent once.
    pub fn id(&self) -> String {
        let occurrence = match self {
            Self::WorkerPaused { pause, .. } => pause.since.to_string(),
            Self::BudgetSpent { run_id, .. }
            | Self::Error { run_id, .. }
            | Self::NotCommitted { run_id, .. } => (*run_id).to_owned(),
            Self::Question {
                shared,
                times_answered,
            } => checkboxes::answer_group(shared.question, *times_answered),
            Self::Review(review) => review.occurrence(),
            Self::Reappeared { item, job_number } => format!("{}.{job_number}", item.key),
            Self::DesignReview { path, .. } => (*path).to_owned(),
            Self::Diagnostics { .. } | Self::ConflictCopy { .. } => String::new(),
        };
        text::digest(&[&occurrence, &self.text()])
    }

    /// The need in one sentence of plain text. It is part of [`Self::id`].
    pub fn text(&self) -> String {
        match self {
            Self::WorkerPaused { worker, pause, .. } => {
                format!("Worker {worker} is paused: {}", pause.cause)
            }
            Self::BudgetSpent { .. } => "The budget is spent".to_owned(),
            Self::Question { shared, .. } => format!("Question: {}", shared.question.question),
            Self::Review(review) => format!(
                "{}: {}",
                review.reason.label(),
                review.result.job.item.title
            ),
            Self::Reappeared { item, .. } => format!("Came back: {}", item.title),
            Self::DesignReview { title, .. } => format!("Design to review: {title}"),
            Self::Diagnostics { most_serious, .. } => {
                format!("Problem in {}: {}", most_serious.path, most_serious.message)
            }
            Self::ConflictCopy { copy } => {
                let path = &copy.path;
                format!("An edit could not be merged, and is kept in {path}")
            }
            Self::Error { message, .. } => format!("fbatch is held up: {message}"),
            Self::NotCommitted { .. } => "The results are not committed yet".to_owned(),
        }
    }

    /// The actions that deal with the need as a whole. Each branch of a [`Review`] has two more,
    /// which [`checkboxes::accept_or_reject`] gives.
    pub fn checkboxes(&self) -> Vec<Checkbox> {
        match self {
            Self::WorkerPaused { worker, pause, .. } => vec![checkboxes::resume(worker, pause)],
            Self::Question {
                shared,
                times_answered,
            } => checkboxes::answers(shared.question, *times_answered),
            Self::Review(review) => review.checkboxes(),
            Self::Reappeared { item, job_number } => {
                vec![checkboxes::retry(&item.key, *job_number)]
            }
            Self::BudgetSpent { .. }
            | Self::DesignReview { .. }
            | Self::Diagnostics { .. }
            | Self::ConflictCopy { .. }
            | Self::Error { .. }
            | Self::NotCommitted { .. } => Vec::new(),
        }
    }
}

impl<'a> Review<'a> {
    fn of(job: &'a Job, run_id: &str) -> Option<Self> {
        let end = job.end.as_ref()?;
        let came_back = job.reappeared && job.attention().is_none() && end.run == run_id;

        let reason = if let Some(attention) = job.attention() {
            ReviewReason::Attention(attention)
        } else if job.undecided_branches().is_empty() {
            came_back.then_some(ReviewReason::CameBack)?
        } else if end.outcome.cause.is_empty() {
            ReviewReason::Branches
        } else {
            ReviewReason::PartialWork
        };

        Some(Self {
            result: ItemResult {
                job,
                outcome: &end.outcome,
            },
            reason,
            came_back,
        })
    }

    /// Retry and Dismiss, where they apply.
    pub fn checkboxes(&self) -> Vec<Checkbox> {
        let job = self.result.job;
        let retry = checkboxes::retry(&job.item.key, job.number);
        match self.reason {
            ReviewReason::Attention(_) => vec![retry, checkboxes::dismiss(job)],
            _ if self.came_back => vec![retry],
            _ => Vec::new(),
        }
    }

    /// Changes each time that a merge is stopped, so that the user is notified again.
    fn occurrence(&self) -> String {
        let job = self.result.job;
        let decisions = job.decisions.values().flatten();
        let stopped_merges = decisions
            .filter(|decision| matches!(decision, Decision::Stopped { .. }))
            .count();
        format!("{}.{}.{stopped_merges}", job.item.key, job.number)
    }
}

impl ReviewReason<'_> {
    /// What comes before the item's title.
    pub fn label(self) -> &'static str {
        match self {
            Self::Attention(_) => "Look at",
            Self::Branches => "Review",
            Self::PartialWork => "Partial work",
            Self::CameBack => "Came back",
        }
    }
}

/// Lists what waits for the user, with what holds up work first.
pub fn needs_of<'a>(view: &View<'a>, context: &SummaryContext) -> Vec<Need<'a>> {
    let history = view.context.history;
    let run_id = view.run.map_or("", |run| &run.id);
    let mut needs = paused_workers(view);

    let waiting_items = count_waiting(view, |reason| matches!(reason, WaitReason::BudgetSpent(_)));
    if waiting_items > 0 {
        needs.push(Need::BudgetSpent {
            run_id,
            waiting_items,
        });
    }

    for shared in shared_questions(history) {
        let times_answered = checkboxes::times_answered(shared.question, history);
        needs.push(Need::Question {
            shared,
            times_answered,
        });
    }

    needs.extend(
        history
            .jobs()
            .filter_map(|job| Review::of(job, run_id))
            .map(Need::Review),
    );
    needs.extend(needs_in_files(view));

    for copy in &context.conflict_copies {
        needs.push(Need::ConflictCopy { copy: copy.clone() });
    }
    for message in &context.errors {
        needs.push(Need::Error {
            run_id,
            message: message.clone(),
        });
    }
    if let Some(reason) = &history.commits.error {
        needs.push(Need::NotCommitted { run_id, reason });
    }
    needs
}

fn paused_workers<'a>(view: &View<'a>) -> Vec<Need<'a>> {
    let mut needs = Vec::new();
    for (worker, state) in &view.context.history.workers {
        if let Some(pause) = state.pause_for_user() {
            let waiting_items = count_waiting(
                view,
                |reason| matches!(reason, WaitReason::WorkerPaused(name, _) if name == worker),
            );
            needs.push(Need::WorkerPaused {
                worker,
                pause,
                next_try: view.describe_probe(worker),
                waiting_items,
            });
        }
    }
    needs
}

fn count_waiting(view: &View, is_counted: impl Fn(&WaitReason) -> bool) -> usize {
    view.rows
        .iter()
        .filter(|row| matches!(&row.status, RowStatus::Waiting(reason) if is_counted(reason)))
        .count()
}

/// The needs that come from the inbox and the designs.
fn needs_in_files<'a>(view: &View<'a>) -> Vec<Need<'a>> {
    let queue = view.context.queue;
    let mut needs = Vec::new();

    for row in &view.rows {
        if matches!(row.status, RowStatus::Reappeared) {
            let job_number = view.context.history.job_count(&row.item.key);
            needs.push(Need::Reappeared {
                item: row.item,
                job_number,
            });
        }
    }

    for review in &queue.reviews {
        needs.push(Need::DesignReview {
            title: &review.title,
            path: &review.path,
        });
    }

    let all = &queue.diagnostics;
    if let Some(most_serious) = all.iter().find(|one| one.is_error()).or(all.first()) {
        needs.push(Need::Diagnostics { most_serious, all });
    }
    needs
}
