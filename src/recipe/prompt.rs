//! The fixed parts of what a worker is given: the item, the preamble and what a retry adds.

use std::path::Path;

use crate::base::text;
use crate::model::history::{Attempt, Job};
use crate::model::stored::{Check, FailureKind, Item, Session, Verdict};

const UNATTENDED: &str = "You are doing one item from a work queue. Nobody is watching, and nobody \
    can reply while you work.\n";

const IN_WORKTREE: &str = "Your working folder is a git worktree on a branch of its own. Make your \
    changes there; they are committed for you, and the person reviews them later. Do not push or \
    switch branches.\n";

const MOVED: &str = "Your working folder may not be the one that you had before, so use no \
    absolute path that you remember.\n";

const INTERRUPTED: &str =
    "You were interrupted. Look at what is already done, then finish the item.\n";

/// What a model is told about its situation.
pub struct AgentContext<'a> {
    /// The absolute path of the task's directory.
    pub output_dir: &'a str,
    /// The command that must pass afterwards, if any.
    pub check: &'a [String],
    pub in_worktree: bool,
    /// It can use tools, unlike a plain chat model.
    pub has_tools: bool,
}

impl AgentContext<'_> {
    /// Tells a model with tools where its work goes, and what it must pass.
    pub fn working_instructions(&self) -> String {
        let mut instructions = String::new();
        if !self.has_tools {
            return instructions;
        }

        if self.in_worktree {
            instructions += IN_WORKTREE;
        }
        instructions += &format!(
            "Put reports and other files that are not changes to the project in {}.\n",
            self.output_dir
        );
        if !self.check.is_empty() {
            let check = text::display_command(self.check);
            instructions +=
                &format!("The work counts as done only if `{check}` passes afterwards.\n");
        }
        instructions
    }

    /// The same, in a session that began with another task. Its earlier checkout may now be another
    /// item's.
    pub fn follow_up_instructions(&self) -> String {
        MOVED.to_owned() + &self.working_instructions()
    }
}

/// The item as the worker protocol has it. `design` is the content of a design's file.
pub fn item_text(item: &Item, design: Option<&str>) -> String {
    let heading = match design {
        Some(_) if !item.body.is_empty() => &item.body,
        _ => &item.title,
    };
    let body = design.unwrap_or(&item.body);

    if body.is_empty() {
        format!("{heading}\n")
    } else if body.ends_with('\n') {
        format!("{heading}\n\n{body}")
    } else {
        format!("{heading}\n\n{body}\n")
    }
}

/// The whole prompt for a model: `instructions`, with the user's `rules` and what it needs to work
/// unattended.
pub fn agent_prompt(
    item: &Item,
    rules: &str,
    instructions: &str,
    retry_context: &str,
    agent: &AgentContext,
) -> String {
    let mut prompt = UNATTENDED.to_owned() + &agent.working_instructions();

    if !rules.trim().is_empty() {
        prompt += "\nThe person's standing rules:\n";
        prompt += &text::code_block(rules, 0);
    }

    prompt += &format!("\nThe item, from {}", item.source);
    if !item.section.is_empty() {
        prompt += &format!(", under the heading {}", text::code_span(&item.section));
    }
    prompt + ":\n\n" + instructions + retry_context
}

/// The text that follows the item: the user's note, and what the task's earlier `attempts` brought.
///
/// `inherited` are the attempts at the tasks that this one was split from or revises, and `revision`
/// is what a revision asks.
pub fn retry_context(
    job: &Job,
    inherited: &[&[Attempt]],
    revision: &str,
    attempts: &[Attempt],
) -> String {
    let mut context = note_section(&job.note);
    for attempts in inherited {
        context += &answers_section(attempts);
    }

    context += revision;
    context += &answers_section(attempts);
    context += &lessons_section(job, attempts);
    context += &unmet_requirement_section(attempts);
    context + &failed_check_section(attempts)
}

/// The answers to the questions of `attempts`, and the output of their last check if it failed.
pub fn attempts_context(attempts: &[Attempt]) -> String {
    answers_section(attempts) + &failed_check_section(attempts)
}

/// Presents a note of the user's, unless it is empty.
pub(super) fn note_section(note: &str) -> String {
    match note {
        "" => String::new(),
        _ => format!("\nA note from the person who asked for this:\n{note}\n"),
    }
}

/// The session of `worker` to continue after `attempts`, if any. `first` is the one that the task
/// starts in.
///
/// After a failure of its own an agent starts afresh, since the session may be the cause.
pub fn session_to_resume<'a>(
    worker: &str,
    attempts: &'a [Attempt],
    first: Option<&'a Session>,
) -> Option<&'a Session> {
    for attempt in attempts.iter().rev() {
        let result = attempt.result()?;

        if attempt.start.worker != worker {
            // A fallback that was unavailable too has changed nothing.
            if matches!(result.verdict, Verdict::Unavailable(_)) {
                continue;
            }
            return None;
        }

        let failed_by_itself = result.verdict.failure().is_some() && result.check.is_none();
        if failed_by_itself {
            return None;
        }
        if let Some(session) = &attempt.session {
            return Some(session);
        }
    }
    first
}

/// What an agent is told when its session continues after `attempts`.
pub fn resume_prompt(attempts: &[Attempt]) -> String {
    // An attempt that was cut short may never have read its prompt, so that is repeated.
    let last_complete = attempts.iter().rposition(ran_to_completion);
    let unread = &attempts[last_complete.unwrap_or(0)..];

    let updates = attempts_context(unread);
    if updates.is_empty() {
        return INTERRUPTED.to_owned();
    }
    format!("Go on with the item.\n{updates}")
}

pub(super) fn ran_to_completion(attempt: &Attempt) -> bool {
    let result = attempt.result();
    result.is_some_and(|result| result.verdict == Verdict::Succeeded || result.check.is_some())
}

/// The questions of `attempts` that the user has answered, with the answers.
fn answers_section(attempts: &[Attempt]) -> String {
    let mut section = String::new();
    for attempt in attempts {
        let Some(result) = attempt.result() else {
            continue;
        };

        for question in &result.report.questions {
            let Some(answer) = attempt.answers.get(&question.id()) else {
                continue;
            };
            section += "\nQuestion";
            if !question.file.is_empty() {
                section += &format!(" (about {})", question.file);
            }
            section += &format!(": {}\nAnswer: {answer}\n", question.question);
        }
    }
    section
}

fn lessons_section(job: &Job, attempts: &[Attempt]) -> String {
    let reported = attempts
        .iter()
        .filter_map(Attempt::result)
        .flat_map(|result| &result.report.lessons);

    let mut lessons = Vec::new();
    for lesson in job.inherited_lessons.iter().chain(reported) {
        if !lessons.contains(&lesson) {
            lessons.push(lesson);
        }
    }
    if lessons.is_empty() {
        return String::new();
    }

    let mut section = "\nLessons from earlier attempts at this item:\n".to_owned();
    for lesson in lessons {
        section += &format!("- {}\n", text::one_line(lesson));
    }
    section
}

/// The cause of the newest failure, if the work lacked something that the recipe requires.
fn unmet_requirement_section(attempts: &[Attempt]) -> String {
    for result in attempts.iter().rev().filter_map(Attempt::result) {
        let Some(cause) = result.verdict.failure() else {
            continue;
        };
        if result.verdict.failure_kind() == Some(FailureKind::UnmetRequirement) {
            return format!("\nThe last attempt failed, as {cause}\n");
        }
        break;
    }
    String::new()
}

/// The newest check and its attempt, if it failed.
fn failed_check(attempts: &[Attempt]) -> Option<(&Attempt, &Check)> {
    attempts
        .iter()
        .rev()
        .find_map(|attempt| Some((attempt, attempt.result()?.check.as_ref()?)))
        .filter(|(_, check)| !check.passed())
}

/// The failing lines of the newest check, if it failed.
fn failed_check_section(attempts: &[Attempt]) -> String {
    let Some((_, check)) = failed_check(attempts) else {
        return String::new();
    };
    format!(
        "\nAfter the last attempt, the check {} failed. Fix the cause. Its output:\n{}",
        text::code_span(&text::display_command(&check.command)),
        text::code_block(&check.output, 0)
    )
}

/// The log that holds the output of the newest check, if that failed. It is relative to the
/// project root.
pub fn failed_check_log(attempts: &[Attempt]) -> Option<&str> {
    failed_check(attempts).map(|(attempt, _)| attempt.start.log.as_str())
}

/// Tells a worker where the [`failed_check_log`] is on its machine.
pub fn failed_log_note(log: &Path) -> String {
    format!(
        "\nThe whole output of the failed check is at the end of {}\n",
        log.display()
    )
}
