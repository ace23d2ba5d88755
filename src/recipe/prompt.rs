//! The text that a worker is given.

use std::fmt::Write as _;

use crate::base::text;
use crate::model::history::{Attempt, Job};
use crate::model::stored::{Item, Verdict};

/// Starts the cause of a failure that the next attempt is told of: a file is missing, or a result does not fit.
pub const UNMET: &str = "it did not deliver what the recipe asks";

/// The item as the worker protocol has it. `design` is the content of a design's file.
pub fn item_text(item: &Item, design: Option<&str>) -> String {
    let (head, rest) = match design {
        Some(file) => (
            if item.body.is_empty() {
                &item.title
            } else {
                &item.body
            },
            file,
        ),
        None => (&item.title, item.body.as_str()),
    };
    match rest {
        "" => format!("{head}\n"),
        rest if rest.ends_with('\n') => format!("{head}\n\n{rest}"),
        rest => format!("{head}\n\n{rest}\n"),
    }
}

/// What follows the item: the person's note, then all that this item's earlier `attempts` at the task brought.
/// `inherited` are those of a task whose files this one took over.
pub fn retry_context(job: &Job, inherited: &[Attempt], attempts: &[Attempt]) -> String {
    let mut out = String::new();
    if !job.note.is_empty() {
        let _ = write!(
            out,
            "\nA note from the person who asked for this:\n{}\n",
            job.note
        );
    }
    out.extend(inherited.iter().chain(attempts).map(answers));
    let reported = attempts
        .iter()
        .filter_map(Attempt::result)
        .flat_map(|ending| &ending.report.lessons);
    let mut lessons: Vec<&String> = Vec::new();
    for lesson in job.inherited_lessons.iter().chain(reported) {
        if !lessons.contains(&lesson) {
            lessons.push(lesson);
        }
    }
    if !lessons.is_empty() {
        out += "\nLessons from earlier attempts at this item:\n";
        out.extend(
            lessons
                .iter()
                .map(|lesson| format!("- {}\n", text::one_line(lesson))),
        );
    }
    let newest = attempts
        .iter()
        .rev()
        .find_map(|attempt| attempt.result()?.verdict.failure());
    out.extend(
        newest
            .filter(|cause| cause.starts_with(UNMET))
            .map(|cause| format!("\nThe last attempt failed, as {cause}\n")),
    );
    out + &failed_check(attempts)
}

fn answers(attempt: &Attempt) -> String {
    let questions = attempt
        .result()
        .into_iter()
        .flat_map(|ending| &ending.report.questions);
    let answered = questions.filter_map(|question| {
        let about = if question.file.is_empty() {
            String::new()
        } else {
            format!(" (about {})", question.file)
        };
        let answer = attempt.answers.get(&question.id())?;
        Some(format!(
            "\nQuestion{about}: {}\nAnswer: {answer}\n",
            question.question
        ))
    });
    answered.collect()
}

/// The output of the newest check, if it failed.
fn failed_check(attempts: &[Attempt]) -> String {
    let newest = attempts
        .iter()
        .rev()
        .find_map(|attempt| attempt.result()?.check.as_ref());
    newest
        .filter(|check| !check.passed())
        .map_or_else(String::new, |check| {
            format!(
                "\nAfter the last attempt, the check {} failed. Fix the cause. Its output:\n{}",
                text::code_span(&text::display_command(&check.command)),
                text::code_block(&check.output, 0)
            )
        })
}

/// What an agent is told about its situation.
pub struct AgentContext<'a> {
    pub rules: &'a str,
    pub output_dir: &'a str,
    pub check: &'a [String],
    pub in_worktree: bool,
    /// It can use tools, unlike a plain chat model.
    pub has_tools: bool,
}

/// The whole prompt for an agent: `task`, with what it needs to work unattended.
pub fn agent_prompt(item: &Item, task: &str, sequel: &str, setting: &AgentContext) -> String {
    let mut out =
        "You are doing one item from a work queue. Nobody is watching, and nobody can reply while you work.\n"
            .to_owned();
    if setting.has_tools {
        if setting.in_worktree {
            out += "Your working folder is a git worktree on a branch of its own. Make your changes there; they are \
                    committed for you, and the person reviews them later. Do not push or switch branches.\n";
        }
        let _ = writeln!(
            out,
            "Put reports and other files that are not changes to the project in {}.",
            setting.output_dir
        );
        if !setting.check.is_empty() {
            let _ = writeln!(
                out,
                "The work counts as done only if `{}` passes afterwards.",
                text::display_command(setting.check)
            );
        }
    }
    if !setting.rules.trim().is_empty() {
        let _ = write!(
            out,
            "\nThe person's standing rules:\n{}",
            text::code_block(setting.rules, 0)
        );
    }
    let section = match item.section.as_str() {
        "" => String::new(),
        section => format!(", under the heading {}", text::code_span(section)),
    };
    let _ = write!(
        out,
        "\nThe item, from {}{section}:\n\n{task}{sequel}",
        item.source
    );
    out
}

/// What an agent is told when its session goes on after `attempts`.
pub fn resume_prompt(attempts: &[Attempt]) -> String {
    // An attempt that was cut short may never have read what it was told.
    let heard = attempts.iter().rposition(|attempt| {
        attempt
            .result()
            .is_some_and(|ending| ending.verdict == Verdict::Succeeded || ending.check.is_some())
    });
    let unheard = &attempts[heard.unwrap_or(0)..];
    let news = unheard.iter().map(answers).collect::<String>() + &failed_check(unheard);
    if news.is_empty() {
        "You were interrupted. Look at what is already done, then finish the item.\n".to_owned()
    } else {
        format!("Go on with the item.\n{news}")
    }
}
