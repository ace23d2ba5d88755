//! The checkboxes that the summary offers, and what ticking each one does.
//!
//! A checkbox's id names one decision at one moment, so a tick that is saved again does nothing.
//! Ids are stored in the user's summary, so the way that they are made must not change.

use std::collections::HashMap;

use jiff::Timestamp;

use super::lessons::{self, Lesson};
use super::markdown::break_comments;
use super::shared_questions;
use crate::base::text;
use crate::model::history::{CurrentRehearsal, History, Job, Pause};
use crate::model::stored::{Branch, BranchId, Decision, Key, Question};

/// Starts the comment that holds a checkbox's id.
pub(super) const MARKER_START: &str = "<!-- fbatch:box ";

const OTHER_LABEL: &str = "Other:";
const REVISE_LABEL: &str = "Revise. Note:";
const MAX_OPTION_CHARS: usize = 300;

/// One action that the user can ask for by ticking a line of the summary.
#[derive(Clone, Debug)]
pub struct Checkbox {
    pub id: String,
    /// Markdown that stays the same for as long as the id does.
    pub label: String,
    /// Checkboxes of one group rule each other out.
    pub group: String,
    pub action: CheckboxAction,
}

/// What a tick asks fbatch to do.
#[derive(Clone, Debug, PartialEq)]
pub enum CheckboxAction {
    /// Answer the question with this id. `option` is `None` for "Other".
    Answer {
        question: String,
        option: Option<String>,
    },
    /// Merge or drop a branch.
    Decide {
        key: Key,
        job_number: u32,
        branch: Branch,
        accept: bool,
    },
    /// Merge these branches, which have passed a rehearsal together, in this order.
    AcceptAll(Vec<BranchId>),
    /// Have the worker fit a branch to other work. Its job first finished at `finished`.
    Update {
        branch: BranchId,
        finished: Option<Timestamp>,
    },
    /// Queue an item again, and have its worker merge the work that it comes after.
    UpdateDependencies(Key),
    /// Queue a finished item again.
    Retry(Key),
    /// Go on with a finished item, on the branch with this name if it has one.
    Revise { key: Key, branch: Option<String> },
    /// Take a finished job out of "Needs you".
    Dismiss { key: Key, job_number: u32 },
    /// Copy the lesson with this id to the rules.
    Promote(String),
    /// Resume the worker with this name.
    Resume(String),
}

impl Checkbox {
    fn new(group: &str, choice: &str, label: &str, action: CheckboxAction) -> Self {
        Self {
            id: format!("{group}.{choice}"),
            label: break_comments(label),
            group: group.to_owned(),
            action,
        }
    }
}

/// The comment that ties a line of the summary to the checkbox `id`.
pub(super) fn marker(id: &str) -> String {
    format!("{MARKER_START}{id} -->")
}

/// The label of a checkbox that takes typed text, for which the id alone determines the label.
pub(super) fn label_from_id(id: &str) -> Option<String> {
    match id.split('.').collect::<Vec<_>>()[..] {
        [key, _, "retry"] => Some(retry_label(&Key::parse(key)?)),
        [.., "revise"] => Some(REVISE_LABEL.to_owned()),
        [.., "other"] => Some(OTHER_LABEL.to_owned()),
        _ => None,
    }
}

pub(super) fn times_answered(question: &Question, history: &History) -> u32 {
    history.answered.get(&question.id()).copied().unwrap_or(0)
}

pub(super) fn answer_group(question: &Question, times_answered: u32) -> String {
    format!("{}.{times_answered}", question.id())
}

/// A checkbox for each distinct option of a question, and one for "Other".
pub fn answers(question: &Question, times_answered: u32) -> Vec<Checkbox> {
    let group = answer_group(question, times_answered);
    let action = |option| CheckboxAction::Answer {
        question: question.id(),
        option,
    };

    let mut checkboxes: Vec<Checkbox> = Vec::new();
    for option in &question.options {
        let choice = text::digest(&[&text::one_line(option).to_lowercase()]);
        let label = text::escape_markdown_keeping_code(&text::truncate(option, MAX_OPTION_CHARS));
        let checkbox = Checkbox::new(&group, &choice[..6], &label, action(Some(option.clone())));
        if checkboxes.iter().all(|other| other.id != checkbox.id) {
            checkboxes.push(checkbox);
        }
    }

    checkboxes.push(Checkbox::new(&group, "other", OTHER_LABEL, action(None)));
    checkboxes
}

/// The group of the checkboxes that decide what becomes of a branch as it is now.
fn branch_group(job: &Job, branch: &Branch) -> String {
    let digest = text::digest(&[job.item.key.as_str(), &branch.name, &branch.tip]);
    let earlier_decisions = job.decisions.get(&branch.name).map_or(0, Vec::len);
    format!("{digest:.8}.{earlier_decisions}")
}

/// The checkbox that asks for a job's next revision, on `branch` if one waits.
///
/// Its id does not depend on the branch's tip, so that a note outlasts an update.
pub fn revise(job: &Job, branch: Option<&Branch>) -> Checkbox {
    let key = &job.item.key;
    let name = branch.map(|branch| branch.name.clone());
    let digest = text::digest(&[
        key.as_str(),
        &job.number.to_string(),
        &job.rounds().len().to_string(),
        name.as_deref().unwrap_or_default(),
    ]);

    let action = CheckboxAction::Revise {
        key: key.clone(),
        branch: name,
    };
    Checkbox {
        group: match branch {
            Some(branch) => branch_group(job, branch),
            None => format!("{key}.{}", job.number),
        },
        ..Checkbox::new(&digest[..8], "revise", REVISE_LABEL, action)
    }
}

/// The checkboxes that merge and drop one of a job's branches.
pub fn accept_or_reject(job: &Job, branch: &Branch) -> [Checkbox; 2] {
    let group = branch_group(job, branch);

    let name = text::code_span(&branch.name);
    let target = match &branch.target {
        Some(target) => text::code_span(target),
        None => "the current branch".to_owned(),
    };
    let accept_label = format!("Accept: merge {name} into {target}");

    let action = |accept| CheckboxAction::Decide {
        key: job.item.key.clone(),
        job_number: job.number,
        branch: branch.clone(),
        accept,
    };
    [
        Checkbox::new(&group, "accept", &accept_label, action(true)),
        Checkbox::new(&group, "reject", "Reject: drop the branch", action(false)),
    ]
}

/// The checkbox that merges the branches that passed a rehearsal together, if any still waits.
///
/// Its id outlasts the rejection of one of them, so that both ticks can be saved at once.
pub fn accept_all(rehearsal: &CurrentRehearsal, history: &History) -> Option<Checkbox> {
    if rehearsal.passing.is_empty() {
        return None;
    }

    let recorded = rehearsal.recorded;
    let mut parts = vec![recorded.target.as_str()];
    for branch in &recorded.passing {
        parts.extend([branch.name.as_str(), branch.tip.as_str()]);
    }
    let stopped_merges = history
        .decisions_about(recorded)
        .filter(|decision| matches!(decision, Decision::Stopped { .. }))
        .count();
    let group = format!("{:.8}.{stopped_merges}", text::digest(&parts));

    let target = text::code_span(&recorded.target);
    let label = format!("Accept all: merge those that pass together into {target}");
    let action = CheckboxAction::AcceptAll(rehearsal.passing_ids());
    Some(Checkbox::new(&group, "all", &label, action))
}

/// The checkbox that sends one of a job's branches back to its worker, to resolve a conflict.
pub fn update(job: &Job, branch: &Branch) -> Checkbox {
    let [accept, _] = accept_or_reject(job, branch);
    let choice = format!("update{}", job.follow_ups().len());
    let action = CheckboxAction::Update {
        branch: BranchId {
            key: job.item.key.clone(),
            job_number: job.number,
            name: branch.name.clone(),
            tip: branch.tip.clone(),
        },
        finished: job.first_finished(),
    };
    let label = match job.check_to_repair(branch) {
        Some(_) => "Update: have its worker make the merged result pass the check",
        None => "Update: have its worker resolve the conflict",
    };
    Checkbox::new(&accept.group, &choice, label, action)
}

/// The checkbox for a job that could not begin, because the work that it comes after conflicts.
pub fn update_dependencies(job: &Job) -> Option<Checkbox> {
    let key = &job.item.key;
    let group = format!("{key}.{}", job.number);
    let label = "Update: have its worker resolve the conflict, and then do the item";
    let action = CheckboxAction::UpdateDependencies(key.clone());
    job.is_stopped_by_dependencies()
        .then(|| Checkbox::new(&group, "update", label, action))
}

/// The checkbox that queues an item again after its job `job_number`.
pub fn retry(key: &Key, job_number: u32) -> Checkbox {
    let group = format!("{key}.{job_number}");
    Checkbox::new(
        &group,
        "retry",
        &retry_label(key),
        CheckboxAction::Retry(key.clone()),
    )
}

fn retry_label(key: &Key) -> String {
    format!("Retry (or `fbatch retry {key}`). Note:")
}

/// The checkbox that takes a job out of "Needs you".
pub fn dismiss(job: &Job) -> Checkbox {
    let group = format!("{}.{}", job.item.key, job.number);
    let action = CheckboxAction::Dismiss {
        key: job.item.key.clone(),
        job_number: job.number,
    };
    Checkbox::new(&group, "dismiss", "Dismiss", action)
}

/// The checkbox that makes a lesson a rule.
pub fn promote(lesson: &Lesson) -> Checkbox {
    let action = CheckboxAction::Promote(lesson.id.clone());
    Checkbox::new(&lesson.id, "promote", "Promote to the rules", action)
}

/// The checkbox that ends a worker's pause.
pub fn resume(worker: &str, pause: &Pause) -> Checkbox {
    let digest = text::digest(&[worker, &pause.since.to_string()]);
    let action = CheckboxAction::Resume(worker.to_owned());
    Checkbox::new(&digest[..8], "resume", "Resume: it is fixed", action)
}

/// The checkboxes whose actions can still be carried out, whether the summary shows them or not.
pub(super) struct OpenCheckboxes<'a> {
    history: &'a History,
    /// All but those for a retry, which [`Self::get`] works out from the id.
    by_id: HashMap<String, Checkbox>,
}

impl<'a> OpenCheckboxes<'a> {
    pub fn new(history: &'a History) -> Self {
        let mut all = Vec::new();
        for shared in shared_questions(history) {
            all.extend(answers(
                shared.question,
                times_answered(shared.question, history),
            ));
        }

        for job in history.jobs() {
            for branch in job.undecided_branches() {
                all.extend(accept_or_reject(job, branch));
                all.push(update(job, branch));
            }
            if job.number == history.job_count(&job.item.key) {
                all.extend(update_dependencies(job));
            }
            if history.can_revise(job) {
                let branches = job.revisable_branches();
                all.extend(branches.is_empty().then(|| revise(job, None)));
                all.extend(branches.into_iter().map(|branch| revise(job, Some(branch))));
            }
            if job.attention().is_some() {
                all.push(dismiss(job));
            }
        }

        // The page may have been opened before the latest rehearsal.
        let rehearsals = history
            .recent_rehearsals()
            .chain(history.current_rehearsal());
        all.extend(rehearsals.filter_map(|rehearsal| accept_all(&rehearsal, history)));

        for lesson in lessons::of_jobs(history.jobs()) {
            if !history.promoted.contains(&lesson.id) {
                all.push(promote(&lesson));
            }
        }

        for (worker, state) in &history.workers {
            if let Some(pause) = state.pause_for_user().or(state.pause.as_ref()) {
                all.push(resume(worker, pause));
            }
        }

        let by_id = all
            .into_iter()
            .map(|checkbox| (checkbox.id.clone(), checkbox))
            .collect();
        Self { history, by_id }
    }

    /// The checkbox with this id, unless it is stale or unknown.
    pub fn get(&self, id: &str) -> Option<Checkbox> {
        if let Some(checkbox) = self.by_id.get(id) {
            return Some(checkbox.clone());
        }

        let key = Key::parse(id.split('.').next()?)?;
        let checkbox = retry(&key, self.history.job_count(&key));
        (checkbox.id == id && self.history.can_retry(&key)).then_some(checkbox)
    }
}
