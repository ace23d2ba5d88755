//! Answers to workers' questions.

use super::{receipt, refused};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::model::stored::{Event, Question};
use crate::project::snapshot::Snapshot;
use crate::publish::Publisher;
use crate::report;
use crate::report::detail::{AskedQuestion, Questions};

/// The open questions that `name` means: the one with that id, or those of the item with that id.
pub fn questions_named(snapshot: &Snapshot, name: &str) -> Result<Vec<AskedQuestion>> {
    let mut open = Questions::of(&snapshot.history).questions;
    if open.iter().any(|asked| asked.id == name) {
        open.retain(|asked| asked.id == name);
    } else {
        let job = snapshot.history.job(&snapshot.resolve(name)?);
        open.retain(|asked| {
            job.is_some_and(|job| job.open_questions().any(|own| own.id() == asked.id))
        });
    }
    Ok(open)
}

pub fn one_question(mut named: Vec<AskedQuestion>, name: &str) -> Result<AskedQuestion> {
    let ids: Vec<_> = named.iter().map(|asked| asked.id.as_str()).collect();
    if ids.len() > 1 {
        return Err(Error::Usage(format!(
            "`{name}` has several open questions; name one: {}",
            ids.join(", ")
        )));
    }
    named
        .pop()
        .ok_or_else(|| Error::Usage(format!("`{name}` has no open question")))
}

/// An answer from an option, given by its words or its number, and typed text.
pub fn compose_answer(question: &Question, option: Option<&str>, typed: &str) -> Result<String> {
    let find = |given: &str| {
        let options = &question.options;
        let by_words = options
            .iter()
            .find(|option| option.trim().to_lowercase() == given.trim().to_lowercase());
        let found = by_words.or_else(|| options.get(given.parse::<usize>().ok()?.checked_sub(1)?));
        found.ok_or_else(|| {
            Error::Usage(format!(
                "`{given}` is none of the options: {}",
                options.join("; ")
            ))
        })
    };
    Ok(joined(option.map(find).transpose()?, typed))
}

pub(super) fn joined(option: Option<&String>, typed: &str) -> String {
    let parts = option
        .map(String::as_str)
        .into_iter()
        .chain(Some(typed.trim()).filter(|typed| !typed.is_empty()));
    parts.collect::<Vec<_>>().join(": ")
}

/// `question` is the id of an open question.
pub fn answer(records: &mut Publisher, question: &str, answer: &str) -> Result<String> {
    let open = report::open_questions(records.ledger.history());
    let Some((asked, _)) = open.iter().find(|(asked, _)| asked.id() == question) else {
        return refused(format!(
            "no open question has the id `{question}`; `fbatch answer --list` shows them"
        ));
    };
    if answer.trim().is_empty() {
        return Err(Error::Usage("the answer is empty".to_owned()));
    }
    let words = format!(
        "Answered “{}” with: {answer}",
        text::truncate(&asked.question, 200)
    );
    receipt(
        records,
        vec![Event::Answered {
            question: question.to_owned(),
            answer: answer.to_owned(),
        }],
        words,
    )
}
