//! One pass through a recipe's steps. The walk starts from the top each time, so a crash resumes where it stopped.

use std::sync::Arc;
use std::time::Duration;

use super::format::ONLY_STEP;
use super::{Part, Plan, Progress, Step, Task, joined};
use crate::base::text;
use crate::model::history::{Attempt, Job, TaskState};
use crate::model::layout::OUTPUT;
use crate::model::stored::{Ending, Finding, Outcome, State, Verdict};

pub struct Lane<'a> {
    pub progress: Progress,
    /// The steps that are done, in order.
    pub trail: Vec<Done<'a>>,
    /// Of all its tasks.
    pub attempts: Vec<&'a Attempt>,
}

pub struct Done<'a> {
    pub step: Option<&'a Step>,
    /// From the job's folder.
    pub folder: String,
    pub ending: &'a Ending,
    pub objection: Option<String>,
}

enum Flow {
    Go,
    Wait(Vec<Task>),
    /// The work is not good enough yet.
    Object(String),
    /// An optional step was left out, and with it the rest of its loop.
    Skip,
    Fail(Box<Outcome>),
}

struct Walk<'a> {
    job: &'a Job,
    iteration: u32,
    /// The lane's folder, which also starts the names of its tasks and ends the name of its branch.
    name: String,
    is_single: bool,
    trail: Vec<Done<'a>>,
    attempts: Vec<&'a Attempt>,
    /// Why the person should look, though nothing failed.
    flags: Vec<String>,
    facts: Vec<String>,
}

/// The folder of a lane, from the job's.
pub fn folder(iteration: u32) -> String {
    if iteration == 0 {
        String::new()
    } else {
        format!("iteration-{iteration}")
    }
}

/// `iteration` is 0 for a job's only lane.
pub fn walk<'a>(job: &'a Job, plan: &'a Plan, iteration: u32) -> Lane<'a> {
    let is_single = plan.recipe.as_ref().is_none_or(|recipe| recipe.is_single());
    let (trail, attempts, flags, facts) = Default::default();
    let mut walk = Walk {
        job,
        iteration,
        name: folder(iteration),
        is_single,
        trail,
        attempts,
        flags,
        facts,
    };
    let flow = match &plan.recipe {
        None => walk.leaf(None, 0, false),
        Some(recipe) => {
            let mut flows = recipe.steps.iter().map(|step| walk.step(step, 0));
            flows
                .find(|flow| !matches!(flow, Flow::Go | Flow::Skip))
                .unwrap_or(Flow::Go)
        }
    };
    let progress = match flow {
        Flow::Wait(tasks) => Progress::Tasks(tasks),
        Flow::Go | Flow::Skip => Progress::Done(walk.completed(plan)),
        Flow::Object(objection) => Progress::Done(walk.rejected(objection)),
        Flow::Fail(outcome) => Progress::Done(*outcome),
    };
    Lane {
        progress,
        trail: walk.trail,
        attempts: walk.attempts,
    }
}

impl<'a> Lane<'a> {
    pub fn outcome(&self) -> Option<&Outcome> {
        match &self.progress {
            Progress::Done(outcome) => Some(outcome),
            Progress::Tasks(_) => None,
        }
    }

    pub fn is_completed(&self) -> bool {
        self.outcome()
            .is_some_and(|outcome| outcome.state == State::Completed)
    }

    pub fn elapsed(&self) -> Duration {
        elapsed(&self.attempts)
    }
}

/// What the newest chore that reached a result found.
pub fn result<'a>(trail: &[Done<'a>]) -> Option<&'a Finding> {
    trail
        .iter()
        .rev()
        .filter_map(|done| done.ending.finding.as_deref())
        .find(|finding| finding.page.is_some())
}

/// What a worker said of its work.
pub fn words(ending: &Ending) -> &str {
    if ending.report.summary.trim().is_empty() {
        &ending.excerpt
    } else {
        &ending.report.summary
    }
}

fn elapsed(attempts: &[&Attempt]) -> Duration {
    Duration::from_millis(
        attempts
            .iter()
            .filter_map(|attempt| attempt.ending())
            .map(|end| end.elapsed_ms)
            .sum(),
    )
}

impl<'a> Walk<'a> {
    fn step(&mut self, step: &'a Arc<Step>, round: u32) -> Flow {
        if !step.body.is_empty() {
            return self.repeat(step);
        }
        if step.together.is_empty() {
            return self.leaf(Some(step), round, false);
        }
        let (before, mut waiting, mut objections, mut failure) =
            (self.trail.len(), Vec::new(), Vec::new(), None);
        for step in &step.together {
            match self.leaf(Some(step), round, true) {
                Flow::Wait(tasks) => waiting.extend(tasks),
                Flow::Object(objection) => objections.push(objection),
                Flow::Fail(outcome) => failure = failure.or(Some(outcome)),
                Flow::Go | Flow::Skip => {}
            }
        }
        match failure {
            _ if !waiting.is_empty() => {
                // What a step is told must not depend on which of its fellows was quicker.
                self.trail.truncate(before);
                Flow::Wait(waiting)
            }
            Some(outcome) => Flow::Fail(outcome),
            None if objections.is_empty() => Flow::Go,
            None => Flow::Object(objections.join(", and ")),
        }
    }

    fn repeat(&mut self, step: &'a Step) -> Flow {
        let mut last = String::new();
        for round in 1..=step.rounds {
            let mut flows = step.body.iter().map(|step| self.step(step, round));
            match flows.find(|flow| !matches!(flow, Flow::Go)) {
                Some(Flow::Object(objection)) => last = objection,
                Some(Flow::Skip) => return Flow::Go,
                Some(flow) => return flow,
                None => {
                    let first = step.body.first().map_or("", |first| &first.name);
                    self.facts.extend(
                        (round > 1)
                            .then(|| joined(&[first, &format!("passed in round {round}")], " ")),
                    );
                    return Flow::Go;
                }
            }
        }
        let cause = format!(
            "after {}, {last}",
            text::count(step.rounds as usize, "round")
        );
        if !step.optional {
            return Flow::Fail(Box::new(self.rejected(cause)));
        }
        self.flags.push(cause);
        Flow::Go
    }

    /// `apart`: it runs beside others, and so needs a worktree of its own.
    fn leaf(&mut self, step: Option<&'a Arc<Step>>, round: u32, apart: bool) -> Flow {
        let name = step
            .filter(|_| !self.is_single)
            .map_or("", |step| &step.name);
        let (number, round_folder) = if round == 0 {
            Default::default()
        } else {
            (round.to_string(), format!("round-{round}"))
        };
        let id = Some(joined(&[&self.name, name, &number], "-")).filter(|id| !id.is_empty());
        let (id, folder) = (
            id.unwrap_or_else(|| ONLY_STEP.to_owned()),
            joined(&[&self.name, &round_folder, name], "/"),
        );
        self.attempts.extend(
            self.job
                .tasks
                .get(&id)
                .into_iter()
                .flat_map(|task| &task.attempts),
        );
        let within = step.and_then(|step| step.within);
        let time_left = within.map(|within| within.0.saturating_sub(elapsed(&self.attempts)));
        match (self.job.task_state(&id), within) {
            (TaskState::Done(ending), _) => {
                let field = step.and_then(|step| step.approval.as_ref());
                let refused = field.filter(|field| {
                    ending
                        .report
                        .extra
                        .get(*field)
                        .is_none_or(|value| value != true)
                });
                let objection = refused.map(|_| format!("`{name}` does not approve"));
                let objection = objection.or_else(|| ending.finding.as_ref()?.objection.clone());
                self.trail.push(Done {
                    step: step.map(|step| &**step),
                    folder,
                    ending,
                    objection: objection.clone(),
                });
                objection.map_or(Flow::Go, Flow::Object)
            }
            (TaskState::Due(_) | TaskState::Failed { .. }, Some(within))
                if time_left == Some(Duration::ZERO) =>
            {
                self.flags.push(format!(
                    "the time of {within} ran out before `{name}` was done"
                ));
                Flow::Skip
            }
            (TaskState::Failed { cause, last }, _) => {
                let cause = if name.is_empty() {
                    cause
                } else {
                    format!("`{name}` failed: {cause}")
                };
                if !self.is_single && step.is_some_and(|step| step.optional) {
                    self.flags.push(cause);
                    return Flow::Skip;
                }
                let lost = last.verdict == Verdict::Lost;
                let answered = !lost && step.is_none_or(|step| step.chore.is_none());
                Flow::Fail(Box::new(Outcome {
                    words: last.excerpt.clone(),
                    page: answered.then(|| joined(&[&folder, OUTPUT], "/")),
                    attention: lost.then(|| cause.clone()),
                    ..Outcome::new(State::Failed, cause)
                }))
            }
            _ => {
                let branch = if apart { id.clone() } else { self.name.clone() };
                let (step, iteration) = (step.cloned(), self.iteration);
                Flow::Wait(vec![Task::of(
                    id,
                    Part {
                        step,
                        iteration,
                        round,
                        folder,
                        branch,
                        time_left,
                        ..Part::default()
                    },
                )])
            }
        }
    }

    fn rejected(&self, cause: String) -> Outcome {
        let page = self
            .trail
            .last()
            .map(|done| joined(&[&done.folder, OUTPUT], "/"));
        Outcome {
            page,
            attention: Some(cause.clone()),
            ..Outcome::new(State::Failed, cause)
        }
    }

    fn completed(&mut self, plan: &Plan) -> Outcome {
        let mut outcome = Outcome::new(State::Completed, "");
        let kept = self
            .trail
            .iter()
            .rev()
            .find_map(|done| Some((done, done.step?.keep.as_ref()?)));
        let is_work = |done: &&Done| {
            done.step
                .is_none_or(|step| step.approval.is_none() && step.chore.is_none())
        };
        if let Some(finding) = result(&self.trail) {
            outcome.words.clone_from(&finding.words);
            outcome.page = finding
                .page
                .as_ref()
                .map(|page| joined(&[&self.name, page], "/"));
            outcome.facts.clone_from(&finding.facts);
            self.flags.splice(..0, finding.attention.clone());
        } else if let Some((done, name)) = kept {
            (outcome.words, outcome.page) = (
                words(done.ending).to_owned(),
                Some(joined(&[&self.name, name], "/")),
            );
        } else if let Some(done) = self.trail.iter().rfind(is_work).or(self.trail.last()) {
            outcome.words = words(done.ending).to_owned();
            outcome.page = Some(joined(&[&done.folder, OUTPUT], "/"));
        }
        outcome.facts.append(&mut self.facts);
        outcome
            .facts
            .extend(plan.study.iter().filter_map(|study| study.refusal()));
        outcome.attention = Some(self.flags.join("; ")).filter(|flags| !flags.is_empty());
        outcome
    }
}
