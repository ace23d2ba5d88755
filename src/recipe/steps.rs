//! One pass through a recipe's steps. The walk starts from the top each time, so a crash resumes where it stopped.

use std::sync::Arc;
use std::time::Duration;

use super::MAIN_TASK;
use super::{JobProgress, Plan, StepTask, Task, join_non_empty};
use crate::base::text;
use crate::model::history::{Attempt, Job, TaskState};
use crate::model::layout::OUTPUT;
use crate::model::stored::Step;
use crate::model::stored::{AttemptResult, Finding, Outcome, State, Verdict};

pub struct StepSequence<'a> {
    pub progress: JobProgress,
    /// The steps that are done, in order.
    pub finished_steps: Vec<FinishedStep<'a>>,
    /// Of all its tasks.
    pub attempts: Vec<&'a Attempt>,
}

pub struct FinishedStep<'a> {
    pub step: Option<&'a Step>,
    /// From the job's folder.
    pub dir: String,
    pub result: &'a AttemptResult,
    pub objection: Option<String>,
}

enum Flow {
    Continue,
    Wait(Vec<Task>),
    /// The work is not good enough yet.
    Object(String),
    /// An optional step was left out, and with it the rest of its loop.
    Skip,
    Fail(Box<Outcome>),
}

struct Walker<'a> {
    job: &'a Job,
    iteration: u32,
    /// The lane's folder, which also starts the names of its tasks and ends the name of its branch.
    name: String,
    is_single: bool,
    finished_steps: Vec<FinishedStep<'a>>,
    attempts: Vec<&'a Attempt>,
    /// Why the person should look, though nothing failed.
    warnings: Vec<String>,
    facts: Vec<String>,
}

/// The folder of a lane, from the job's.
pub fn iteration_dir(iteration: u32) -> String {
    if iteration == 0 {
        String::new()
    } else {
        format!("iteration-{iteration}")
    }
}

/// `iteration` is 0 for a job's only lane.
pub fn walk<'a>(job: &'a Job, plan: &'a Plan, iteration: u32) -> StepSequence<'a> {
    let is_single = plan
        .recipe
        .as_ref()
        .is_none_or(|recipe| recipe.is_single_call());
    let (trail, attempts, flags, facts) = Default::default();
    let mut walk = Walker {
        job,
        iteration,
        name: iteration_dir(iteration),
        is_single,
        finished_steps: trail,
        attempts,
        warnings: flags,
        facts,
    };
    let flow = match &plan.recipe {
        None => walk.walk_task(None, 0, false),
        Some(recipe) => {
            let mut flows = recipe.steps.iter().map(|step| walk.walk_step(step, 0));
            flows
                .find(|flow| !matches!(flow, Flow::Continue | Flow::Skip))
                .unwrap_or(Flow::Continue)
        }
    };
    let progress = match flow {
        Flow::Wait(tasks) => JobProgress::Pending(tasks),
        Flow::Continue | Flow::Skip => JobProgress::Done(walk.completed(plan)),
        Flow::Object(objection) => JobProgress::Done(walk.rejected(objection)),
        Flow::Fail(outcome) => JobProgress::Done(*outcome),
    };
    StepSequence {
        progress,
        finished_steps: walk.finished_steps,
        attempts: walk.attempts,
    }
}

impl<'a> StepSequence<'a> {
    pub fn outcome(&self) -> Option<&Outcome> {
        match &self.progress {
            JobProgress::Done(outcome) => Some(outcome),
            JobProgress::Pending(_) => None,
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
pub fn latest_finding<'a>(trail: &[FinishedStep<'a>]) -> Option<&'a Finding> {
    trail
        .iter()
        .rev()
        .filter_map(|done| done.result.finding.as_deref())
        .find(|finding| finding.page.is_some())
}

/// What a worker said of its work.
pub fn summary_text(ending: &AttemptResult) -> &str {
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
            .filter_map(|attempt| attempt.result())
            .map(|end| end.elapsed_ms)
            .sum(),
    )
}

impl<'a> Walker<'a> {
    fn walk_step(&mut self, step: &'a Arc<Step>, round: u32) -> Flow {
        if !step.body.is_empty() {
            return self.walk_loop(step);
        }
        if step.together.is_empty() {
            return self.walk_task(Some(step), round, false);
        }
        let before = self.finished_steps.len();
        let mut waiting = Vec::new();
        let mut objections = Vec::new();
        let mut failure = None;
        for step in &step.together {
            match self.walk_task(Some(step), round, true) {
                Flow::Wait(tasks) => waiting.extend(tasks),
                Flow::Object(objection) => objections.push(objection),
                Flow::Fail(outcome) => failure = failure.or(Some(outcome)),
                Flow::Continue | Flow::Skip => {}
            }
        }
        match failure {
            _ if !waiting.is_empty() => {
                // What a step is told must not depend on which of its fellows was quicker.
                self.finished_steps.truncate(before);
                Flow::Wait(waiting)
            }
            Some(outcome) => Flow::Fail(outcome),
            None if objections.is_empty() => Flow::Continue,
            None => Flow::Object(objections.join(", and ")),
        }
    }

    fn walk_loop(&mut self, step: &'a Step) -> Flow {
        let mut last = String::new();
        for round in 1..=step.rounds {
            let mut flows = step.body.iter().map(|step| self.walk_step(step, round));
            match flows.find(|flow| !matches!(flow, Flow::Continue)) {
                Some(Flow::Object(objection)) => last = objection,
                Some(Flow::Skip) => return Flow::Continue,
                Some(flow) => return flow,
                None => {
                    let first = step.body.first().map_or("", |first| &first.name);
                    self.facts.extend((round > 1).then(|| {
                        join_non_empty(&[first, &format!("passed in round {round}")], " ")
                    }));
                    return Flow::Continue;
                }
            }
        }
        let cause = format!(
            "after {}, {last}",
            text::pluralize(step.rounds as usize, "round")
        );
        if !step.optional {
            return Flow::Fail(Box::new(self.rejected(cause)));
        }
        self.warnings.push(cause);
        Flow::Continue
    }

    /// `apart`: it runs beside others, and so needs a worktree of its own.
    fn walk_task(&mut self, step: Option<&'a Arc<Step>>, round: u32, apart: bool) -> Flow {
        let name = step
            .filter(|_| !self.is_single)
            .map_or("", |step| &step.name);
        let (number, round_folder) = if round == 0 {
            Default::default()
        } else {
            (round.to_string(), format!("round-{round}"))
        };
        let id =
            Some(join_non_empty(&[&self.name, name, &number], "-")).filter(|id| !id.is_empty());
        let id = id.unwrap_or_else(|| MAIN_TASK.to_owned());
        let folder = join_non_empty(&[&self.name, &round_folder, name], "/");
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
                self.finished_steps.push(FinishedStep {
                    step: step.map(|step| &**step),
                    dir: folder,
                    result: ending,
                    objection: objection.clone(),
                });
                objection.map_or(Flow::Continue, Flow::Object)
            }
            (TaskState::Due(_) | TaskState::Failed { .. }, Some(within))
                if time_left == Some(Duration::ZERO) =>
            {
                self.warnings.push(format!(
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
                    self.warnings.push(cause);
                    return Flow::Skip;
                }
                let lost = last.verdict == Verdict::Lost;
                let answered = !lost && step.is_none_or(|step| step.builtin.is_none());
                Flow::Fail(Box::new(Outcome {
                    summary: last.excerpt.clone(),
                    page: answered.then(|| join_non_empty(&[&folder, OUTPUT], "/")),
                    attention: lost.then(|| cause.clone()),
                    ..Outcome::new(State::Failed, cause)
                }))
            }
            _ => {
                let branch = if apart { id.clone() } else { self.name.clone() };
                let step = step.cloned();
                let iteration = self.iteration;
                Flow::Wait(vec![Task::step(
                    id,
                    StepTask {
                        step,
                        iteration,
                        round,
                        dir: folder,
                        branch_suffix: branch,
                        time_left,
                        ..StepTask::default()
                    },
                )])
            }
        }
    }

    fn rejected(&self, cause: String) -> Outcome {
        let page = self
            .finished_steps
            .last()
            .map(|done| join_non_empty(&[&done.dir, OUTPUT], "/"));
        Outcome {
            page,
            attention: Some(cause.clone()),
            ..Outcome::new(State::Failed, cause)
        }
    }

    fn completed(&mut self, plan: &Plan) -> Outcome {
        let mut outcome = Outcome::new(State::Completed, "");
        let kept = self
            .finished_steps
            .iter()
            .rev()
            .find_map(|done| Some((done, done.step?.keep.as_ref()?)));
        let is_work = |done: &&FinishedStep| {
            done.step
                .is_none_or(|step| step.approval.is_none() && step.builtin.is_none())
        };
        if let Some(finding) = latest_finding(&self.finished_steps) {
            outcome.summary.clone_from(&finding.conclusion);
            outcome.page = finding
                .page
                .as_ref()
                .map(|page| join_non_empty(&[&self.name, page], "/"));
            outcome.facts.clone_from(&finding.facts);
            self.warnings.splice(..0, finding.attention.clone());
        } else if let Some((done, name)) = kept {
            (outcome.summary, outcome.page) = (
                summary_text(done.result).to_owned(),
                Some(join_non_empty(&[&self.name, name], "/")),
            );
        } else if let Some(done) = self
            .finished_steps
            .iter()
            .rfind(is_work)
            .or(self.finished_steps.last())
        {
            outcome.summary = summary_text(done.result).to_owned();
            outcome.page = Some(join_non_empty(&[&done.dir, OUTPUT], "/"));
        }
        outcome.facts.append(&mut self.facts);
        outcome.facts.extend(
            plan.analysis
                .iter()
                .filter_map(|study| study.disallowed_packages_warning()),
        );
        outcome.attention = Some(self.warnings.join("; ")).filter(|flags| !flags.is_empty());
        outcome
    }
}
