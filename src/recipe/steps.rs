//! Walks a recipe's steps against the ledger, to find which have finished and which come next.
//!
//! The walk keeps no state and starts from the first step each time, so after a crash a job resumes
//! where it stopped.

use std::sync::Arc;
use std::time::Duration;

use super::{JobProgress, MAIN_TASK, StepTask, Task, attempts_of, join_non_empty};
use crate::base::text;
use crate::model::history::{Attempt, Job, TaskState};
use crate::model::layout::OUTPUT;
use crate::model::stored::{AttemptResult, Outcome, Plan, State, Step, StepFinding, Verdict};

/// One pass through a job's steps: the whole job, or one iteration of it.
pub struct StepSequence<'a> {
    pub progress: JobProgress,
    /// In the order of the recipe. A step in a loop appears once for each round.
    pub finished_steps: Vec<FinishedStep<'a>>,
    /// The attempts at all of its tasks.
    pub attempts: Vec<&'a Attempt>,
}

impl StepSequence<'_> {
    /// The outcome, once the sequence has ended.
    pub fn outcome(&self) -> Option<&Outcome> {
        match &self.progress {
            JobProgress::Done(outcome) => Some(outcome),
            JobProgress::Pending(_) => None,
        }
    }

    /// Whether the sequence has ended in success.
    pub fn is_completed(&self) -> bool {
        let outcome = self.outcome();
        outcome.is_some_and(|outcome| outcome.state == State::Completed)
    }

    /// The total running time of the attempts that have ended.
    pub fn elapsed(&self) -> Duration {
        total_elapsed(&self.attempts)
    }
}

/// A step whose task has succeeded.
pub struct FinishedStep<'a> {
    /// `None` if the job has no recipe.
    pub step: Option<&'a Step>,
    /// The task's directory, relative to the job's.
    pub dir: String,
    pub result: &'a AttemptResult,
    /// Why the step found the work so far not good enough, if it did.
    pub objection: Option<String>,
}

impl FinishedStep<'_> {
    /// Whether the step did the job's work, as opposed to reviewing or checking it.
    fn is_work(&self) -> bool {
        self.step
            .is_none_or(|step| step.approval.is_none() && step.builtin.is_none())
    }

    fn answer_file(&self) -> String {
        join_non_empty(&[&self.dir, OUTPUT], "/")
    }
}

/// Walks the steps of one iteration. `iteration` is 0 for a job without iterations.
pub fn walk<'a>(job: &'a Job, plan: &'a Plan, iteration: u32) -> StepSequence<'a> {
    let recipe = plan.recipe.as_ref();
    let mut walker = Walker {
        job,
        iteration,
        iteration_dir: iteration_dir(iteration),
        is_single_call: recipe.is_none_or(|recipe| recipe.is_single_call()),
        finished_steps: Vec::new(),
        attempts: Vec::new(),
        warnings: Vec::new(),
        facts: Vec::new(),
    };

    let flow = match recipe {
        Some(recipe) => walker.walk_recipe(&recipe.steps),
        None => walker.walk_task(None, 0, Branching::Shared),
    };
    let progress = match flow {
        Flow::Wait(tasks) => JobProgress::Pending(tasks),
        Flow::Continue | Flow::Skip => JobProgress::Done(walker.completed(plan)),
        Flow::Object(objection) => JobProgress::Done(walker.rejected(objection)),
        Flow::Fail(outcome) => JobProgress::Done(*outcome),
    };

    StepSequence {
        progress,
        finished_steps: walker.finished_steps,
        attempts: walker.attempts,
    }
}

/// The directory of an iteration, relative to the job's. It is empty for iteration 0.
pub fn iteration_dir(iteration: u32) -> String {
    match iteration {
        0 => String::new(),
        _ => format!("iteration-{iteration}"),
    }
}

/// The finding of the newest built-in step that produced a page of results.
pub fn latest_finding<'a>(finished_steps: &[FinishedStep<'a>]) -> Option<&'a StepFinding> {
    finished_steps
        .iter()
        .rev()
        .filter_map(|finished| finished.result.finding.as_deref())
        .find(|finding| finding.page.is_some())
}

/// The worker's summary of its work, or else an excerpt of its output.
pub fn summary_text(result: &AttemptResult) -> &str {
    if result.report.summary.trim().is_empty() {
        &result.excerpt
    } else {
        &result.report.summary
    }
}

fn total_elapsed(attempts: &[&Attempt]) -> Duration {
    let results = attempts.iter().filter_map(|attempt| attempt.result());
    Duration::from_millis(results.map(|result| result.elapsed_ms).sum())
}

/// What a step means for the rest of the walk.
enum Flow {
    /// The step is done.
    Continue,
    /// These tasks must end first.
    Wait(Vec<Task>),
    /// The work is not good enough yet, so a loop runs another round.
    Object(String),
    /// An optional step was skipped, and with it the rest of its loop.
    Skip,
    Fail(Box<Outcome>),
}

/// Which branch a task works on.
#[derive(Clone, Copy)]
enum Branching {
    /// That of its iteration.
    Shared,
    /// One of its own, because it runs in parallel with others.
    Own,
}

/// The names that one run of a step goes by.
struct TaskNames<'a> {
    /// Empty if the job has only one step, which then needs no name.
    step: &'a str,
    id: String,
    dir: String,
}

struct Walker<'a> {
    job: &'a Job,
    iteration: u32,
    /// Also the prefix of the iteration's task ids, and the suffix of its branch.
    iteration_dir: String,
    is_single_call: bool,
    finished_steps: Vec<FinishedStep<'a>>,
    attempts: Vec<&'a Attempt>,
    /// Reasons for the user to check the result, although nothing failed.
    warnings: Vec<String>,
    facts: Vec<String>,
}

impl<'a> Walker<'a> {
    fn walk_recipe(&mut self, steps: &'a [Arc<Step>]) -> Flow {
        for step in steps {
            match self.walk_step(step, 0) {
                Flow::Continue | Flow::Skip => {}
                flow => return flow,
            }
        }
        Flow::Continue
    }

    /// `round` is 0 outside a loop.
    fn walk_step(&mut self, step: &'a Arc<Step>, round: u32) -> Flow {
        if !step.body.is_empty() {
            self.walk_loop(step)
        } else if !step.together.is_empty() {
            self.walk_together(&step.together, round)
        } else {
            self.walk_task(Some(step), round, Branching::Shared)
        }
    }

    fn walk_loop(&mut self, step: &'a Step) -> Flow {
        let mut last_objection = String::new();
        for round in 1..=step.rounds {
            match self.walk_round(step, round) {
                Flow::Object(objection) => last_objection = objection,
                Flow::Skip => return Flow::Continue,
                flow => return flow,
            }
        }

        let rounds = text::pluralize(step.rounds as usize, "round");
        let cause = format!("after {rounds}, {last_objection}");
        if step.optional {
            self.warnings.push(cause);
            return Flow::Continue;
        }
        Flow::Fail(Box::new(self.rejected(cause)))
    }

    fn walk_round(&mut self, loop_step: &'a Step, round: u32) -> Flow {
        for step in &loop_step.body {
            match self.walk_step(step, round) {
                Flow::Continue => {}
                flow => return flow,
            }
        }

        if round > 1 {
            let name = loop_step.body.first().map_or("", |first| &first.name);
            let passed = format!("passed in round {round}");
            self.facts.push(join_non_empty(&[name, &passed], " "));
        }
        Flow::Continue
    }

    fn walk_together(&mut self, steps: &'a [Arc<Step>], round: u32) -> Flow {
        let finished_before = self.finished_steps.len();
        let mut waiting = Vec::new();
        let mut objections = Vec::new();
        let mut first_failure = None;

        for step in steps {
            match self.walk_task(Some(step), round, Branching::Own) {
                Flow::Wait(tasks) => waiting.extend(tasks),
                Flow::Object(objection) => objections.push(objection),
                Flow::Fail(outcome) => first_failure = first_failure.or(Some(outcome)),
                Flow::Continue | Flow::Skip => {}
            }
        }

        if !waiting.is_empty() {
            // A step's prompt must not depend on which of the others in its group was quicker.
            self.finished_steps.truncate(finished_before);
            return Flow::Wait(waiting);
        }
        if let Some(outcome) = first_failure {
            return Flow::Fail(outcome);
        }
        if objections.is_empty() {
            return Flow::Continue;
        }
        Flow::Object(objections.join(", and "))
    }

    /// `step` is `None` for the only task of a job without a recipe.
    fn walk_task(&mut self, step: Option<&'a Arc<Step>>, round: u32, branching: Branching) -> Flow {
        let plain_step = step.map(Arc::as_ref);
        let names = self.task_names(plain_step, round);
        self.attempts.extend(attempts_of(self.job, &names.id));

        let state = self.job.task_state(&names.id);
        let within = step.and_then(|step| step.within);
        let time_left = within.map(|within| within.0.saturating_sub(total_elapsed(&self.attempts)));

        if let Some(within) = within
            && time_left == Some(Duration::ZERO)
            && matches!(state, TaskState::Due(_) | TaskState::Failed { .. })
        {
            let name = names.step;
            let warning = format!("the time of {within} ran out before `{name}` was done");
            self.warnings.push(warning);
            return Flow::Skip;
        }

        match state {
            TaskState::Done(result) => self.task_succeeded(plain_step, names, result),
            TaskState::Failed { cause, last } => self.task_failed(plain_step, &names, cause, last),
            TaskState::Due(_) | TaskState::Running | TaskState::AwaitingAnswer => {
                let branch_suffix = match branching {
                    Branching::Shared => self.iteration_dir.clone(),
                    Branching::Own => names.id.clone(),
                };
                let task = StepTask {
                    step: step.cloned(),
                    iteration: self.iteration,
                    round,
                    dir: names.dir,
                    branch_suffix,
                    time_left,
                    ..StepTask::default()
                };
                Flow::Wait(vec![Task::step(names.id, task)])
            }
        }
    }

    fn task_names(&self, step: Option<&'a Step>, round: u32) -> TaskNames<'a> {
        let step = match step {
            Some(step) if !self.is_single_call => step.name.as_str(),
            _ => "",
        };

        let mut round_number = String::new();
        let mut round_dir = String::new();
        if round > 0 {
            round_number = round.to_string();
            round_dir = format!("round-{round}");
        }

        let mut id = join_non_empty(&[&self.iteration_dir, step, &round_number], "-");
        if id.is_empty() {
            id = MAIN_TASK.to_owned();
        }
        let dir = join_non_empty(&[&self.iteration_dir, &round_dir, step], "/");
        TaskNames { step, id, dir }
    }

    fn task_succeeded(
        &mut self,
        step: Option<&'a Step>,
        names: TaskNames,
        result: &'a AttemptResult,
    ) -> Flow {
        let objection = if withholds_approval(step, result) {
            Some(format!("`{}` does not approve", names.step))
        } else {
            let finding = result.finding.as_ref();
            finding.and_then(|finding| finding.objection.clone())
        };

        self.finished_steps.push(FinishedStep {
            step,
            dir: names.dir,
            result,
            objection: objection.clone(),
        });
        objection.map_or(Flow::Continue, Flow::Object)
    }

    fn task_failed(
        &mut self,
        step: Option<&Step>,
        names: &TaskNames,
        cause: String,
        last: &AttemptResult,
    ) -> Flow {
        let cause = match names.step {
            "" => cause,
            name => format!("`{name}` failed: {cause}"),
        };
        if !self.is_single_call && step.is_some_and(|step| step.optional) {
            self.warnings.push(cause);
            return Flow::Skip;
        }

        let mut outcome = Outcome::new(State::Failed, cause);
        outcome.summary.clone_from(&last.excerpt);
        if last.verdict == Verdict::Lost {
            outcome.attention = Some(outcome.cause.clone());
        } else if step.is_none_or(|step| step.builtin.is_none()) {
            outcome.page = Some(join_non_empty(&[&names.dir, OUTPUT], "/"));
        }
        Flow::Fail(Box::new(outcome))
    }

    /// The outcome when an objection stands.
    fn rejected(&self, cause: String) -> Outcome {
        Outcome {
            page: self.finished_steps.last().map(FinishedStep::answer_file),
            attention: Some(cause.clone()),
            ..Outcome::new(State::Failed, cause)
        }
    }

    /// The outcome when every step is done or skipped.
    fn completed(&self, plan: &Plan) -> Outcome {
        let mut outcome = self.main_result();

        outcome.facts.extend_from_slice(&self.facts);
        if let Some(spec) = &plan.analysis {
            outcome.facts.extend(spec.disallowed_packages_warning());
        }

        let mut warnings = Vec::from_iter(outcome.attention.take());
        warnings.extend_from_slice(&self.warnings);
        if !warnings.is_empty() {
            outcome.attention = Some(warnings.join("; "));
        }
        outcome
    }

    /// A success that presents an analysis's finding, or else a kept answer, or else the last work.
    fn main_result(&self) -> Outcome {
        let mut outcome = Outcome::new(State::Completed, "");

        if let Some(finding) = latest_finding(&self.finished_steps) {
            outcome.summary.clone_from(&finding.conclusion);
            outcome.page = finding
                .page
                .as_ref()
                .map(|page| self.in_iteration_dir(page));
            outcome.facts.clone_from(&finding.facts);
            outcome.attention.clone_from(&finding.attention);
            return outcome;
        }

        for finished in self.finished_steps.iter().rev() {
            if let Some(kept_as) = finished.step.and_then(|step| step.keep.as_ref()) {
                outcome.summary = summary_text(finished.result).to_owned();
                outcome.page = Some(self.in_iteration_dir(kept_as));
                return outcome;
            }
        }

        let last_work = self
            .finished_steps
            .iter()
            .rfind(|finished| finished.is_work());
        if let Some(finished) = last_work.or(self.finished_steps.last()) {
            outcome.summary = summary_text(finished.result).to_owned();
            outcome.page = Some(finished.answer_file());
        }
        outcome
    }

    fn in_iteration_dir(&self, name: &str) -> String {
        join_non_empty(&[&self.iteration_dir, name], "/")
    }
}

/// Whether `step` is a review whose approval field in `result` is anything but true.
fn withholds_approval(step: Option<&Step>, result: &AttemptResult) -> bool {
    let Some(field) = step.and_then(|step| step.approval.as_ref()) else {
        return false;
    };
    let approval = result.report.extra.get(field);
    approval.is_none_or(|value| value != true)
}
