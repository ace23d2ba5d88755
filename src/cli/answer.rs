//! `fbatch answer`.

use std::io::{self, IsTerminal};

use super::{Context, ExitStatus, output};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::model::project::Project;
use crate::model::stored::Question;
use crate::ops::{self, Answer, OpsError, Requester};
use crate::report::json::detail::AskedQuestion;

/// How many questions are shown together at the prompt.
const BATCH_SIZE: usize = 4;
const MAX_ASKERS_NAMED: usize = 3;

/// Answer workers' questions: at a prompt, four at a time, or by arguments
#[derive(clap::Args)]
pub struct Args {
    /// A question's id, or the id of an item that has one open question
    id: Option<String>,
    /// Choose this option, by its number or its text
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
    let project = context.active_project()?;

    if let Some(name) = &args.id
        && (args.option.is_some() || args.text.is_some())
    {
        let answer = Answer {
            option: args.option.as_deref(),
            text: args.text.as_deref().unwrap_or_default(),
        };
        let receipt = ops::answer(&project, name, answer, Requester::User)?;
        context.output.receipt(Some(&receipt.question_id), &receipt);
        return Ok(ExitStatus::Success);
    }

    let open = ops::open_questions(&project, args.id.as_deref())?;
    let can_prompt = !args.list && !context.output.json && io::stdin().is_terminal();
    if can_prompt && !open.questions.is_empty() {
        prompt_for_answers(&project, &open.questions)?;
        if !ops::has_live_runner(&project) {
            tracing::info!("no runner is alive; `fbatch run` goes on with what is answered");
        }
    } else {
        context
            .output
            .report(&open, || format_list(&open.questions));
    }
    Ok(ExitStatus::Success)
}

fn format_list(questions: &[AskedQuestion]) -> String {
    if questions.is_empty() {
        return "No question is open.".to_owned();
    }

    let blocks: Vec<_> = questions
        .iter()
        .map(|asked| format_question(&format!("[{}]", asked.id), asked))
        .collect();
    blocks.join("\n")
}

fn format_question(label: &str, asked: &AskedQuestion) -> String {
    let question = text::one_line(&asked.question.question);
    let titles = asked.items.iter().map(|item| text::one_line(&item.title));
    let askers = text::list_up_to(titles, MAX_ASKERS_NAMED);

    let mut block = format!("{label} {question}\n    asked by: {askers}\n");
    for (number, option) in (1..).zip(&asked.question.options) {
        block += &format!("    {number}) {}\n", text::one_line(option));
    }
    block
}

/// Asks at the terminal, until the questions or the input end.
fn prompt_for_answers(project: &Project, questions: &[AskedQuestion]) -> Result<()> {
    output::print("Type a number, a number and some words, or your own answer. Enter alone skips.");

    let numbered: Vec<(usize, _)> = (1..).zip(questions).collect();
    for batch in numbered.chunks(BATCH_SIZE) {
        let mut blocks = String::new();
        for (number, asked) in batch {
            blocks.push('\n');
            blocks += &format_question(&format!("Q{number} of {}:", questions.len()), asked);
        }
        output::print(&blocks);
        output::print_raw(b"\n");

        for (number, asked) in batch {
            output::print_raw(format!("Q{number}> ").as_bytes());
            let Some(line) = io::stdin().lines().next() else {
                return Ok(());
            };
            let line =
                line.map_err(|error| Error::Refused(format!("cannot read the answer: {error}")))?;
            submit(project, asked, line.trim())?;
        }
    }
    Ok(())
}

fn submit(project: &Project, asked: &AskedQuestion, line: &str) -> Result<()> {
    if line.is_empty() {
        return Ok(());
    }

    let answer = parse_answer(&asked.question, line);
    match ops::answer_question(project, asked, answer, Requester::User) {
        Ok(receipt) => output::print(&receipt.to_string()),
        // A tick may have answered it meanwhile, which is no reason to drop the other questions.
        Err(error @ OpsError::QuestionNotOpen { .. }) => tracing::warn!("{error}"),
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

/// Reads a typed line, whose first word may be an option's number.
fn parse_answer<'a>(question: &Question, line: &'a str) -> Answer<'a> {
    let (first, rest) = line.split_once(' ').unwrap_or((line, ""));
    match ops::option_by_number(question, first) {
        Some(_) => Answer {
            option: Some(first),
            text: rest,
        },
        None => Answer {
            option: None,
            text: line,
        },
    }
}
