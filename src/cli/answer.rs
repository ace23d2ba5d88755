//! `fbatch answer`.

use std::io::{BufRead, IsTerminal, Write};

use super::{Context, ExitStatus, output};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::model::project::Project;
use crate::ops;
use crate::project::snapshot::Snapshot;
use crate::report::detail::{AskedQuestion, Questions};

/// Questions shown together.
const BATCH: usize = 4;

/// Answer workers' questions: at a prompt, four at a time, or by arguments
#[derive(clap::Args)]
pub struct Args {
    /// A question's id, or the id of an item that has one open question
    id: Option<String>,
    /// Choose this option, by its number or its words
    #[arg(long, requires = "id", value_name = "OPTION")]
    option: Option<String>,
    /// Answer in your own words, or add them to the option
    #[arg(long, requires = "id", value_name = "TEXT", allow_hyphen_values = true)]
    text: Option<String>,
    /// Only list the open questions
    #[arg(long, conflicts_with = "id")]
    list: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let snapshot = Snapshot::take(context.active_project()?)?;
    let mut open = Questions::of(&snapshot.history);
    if let Some(name) = &args.id {
        open.questions = ops::questions_named(&snapshot, name)?;
    }
    if let (Some(name), true) = (&args.id, args.option.is_some() || args.text.is_some()) {
        let asked = ops::one_question(open.questions, name)?;
        let words = ops::compose_answer(
            &asked.question,
            args.option.as_deref(),
            args.text.as_deref().unwrap_or_default(),
        )?;
        let receipt = context.steer(snapshot.project, |records| {
            ops::answer(records, &asked.id, &words)
        })?;
        context.output.receipt(Some(&asked.id), &receipt);
    } else if args.list
        || context.output.json
        || open.questions.is_empty()
        || !std::io::stdin().is_terminal()
    {
        context
            .output
            .report(&open, || match open.questions.as_slice() {
                [] => "No question is open.".to_owned(),
                all => all
                    .iter()
                    .map(|asked| shown(&format!("[{}]", asked.id), asked))
                    .collect::<Vec<_>>()
                    .join("\n"),
            });
    } else {
        converse(context, &snapshot.project, &open.questions)?;
        if !snapshot.has_live_runner {
            tracing::info!("no runner is alive; `fbatch run` goes on with what is answered");
        }
    }
    Ok(ExitStatus::Success)
}

fn shown(label: &str, asked: &AskedQuestion) -> String {
    let askers = text::list_up_to(
        asked.items.iter().map(|item| text::one_line(&item.title)),
        3,
    );
    let options = asked.question.options.iter().enumerate();
    let options: String = options
        .map(|(place, option)| format!("    {}) {}\n", place + 1, text::one_line(option)))
        .collect();
    format!(
        "{label} {}\n    asked by: {askers}\n{options}",
        text::one_line(&asked.question.question)
    )
}

fn converse(context: &Context, project: &Project, questions: &[AskedQuestion]) -> Result<()> {
    output::print("Type a number, a number and some words, or your own answer. Enter alone skips.");
    let numbered: Vec<_> = questions
        .iter()
        .enumerate()
        .map(|(place, asked)| (format!("Q{}", place + 1), asked))
        .collect();
    for batch in numbered.chunks(BATCH) {
        output::print(
            &batch
                .iter()
                .map(|(label, asked)| {
                    format!(
                        "\n{}",
                        shown(&format!("{label} of {}:", questions.len()), asked)
                    )
                })
                .collect::<String>(),
        );
        let _ = writeln!(std::io::stdout());
        for (label, asked) in batch {
            let _ = write!(std::io::stdout(), "{label}> ").and_then(|()| std::io::stdout().flush());
            let Some(typed) = std::io::stdin().lock().lines().next() else {
                return Ok(());
            };
            let typed = typed
                .map_err(|error| Error::Refused(format!("cannot read the answer: {error}")))?;
            let (first, rest) = typed.trim().split_once(' ').unwrap_or((typed.trim(), ""));
            let chosen = first
                .parse()
                .is_ok_and(|number| (1..=asked.question.options.len()).contains(&number));
            let words = match chosen {
                true => ops::compose_answer(&asked.question, Some(first), rest)?,
                false => typed.trim().to_owned(),
            };
            if !words.is_empty() {
                match context.steer(project.clone(), |records| {
                    ops::answer(records, &asked.id, &words)
                }) {
                    Ok(receipt) => output::print(&receipt),
                    // A tick may have answered it meanwhile, which is no reason to drop the other questions.
                    Err(Error::Refused(why)) => tracing::warn!("{why}"),
                    Err(error) => return Err(error),
                }
            }
        }
    }
    Ok(())
}
