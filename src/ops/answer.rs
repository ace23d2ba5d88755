//! Lists and answers workers' questions.

use std::fmt;

use super::{OpsError, OpsResult, Requester, action_log, change_and_publish, shell_guard};
use crate::base::text;
use crate::model::project::Project;
use crate::model::stored::{Event, Question};
use crate::project::snapshot::Snapshot;
use crate::publish::LockedRecords;
use crate::report;
use crate::report::json::detail::{AskedQuestion, Questions};

const MAX_QUESTION_CHARS: usize = 200;

/// An answer as the user gives it: one of the options, free text, or both.
#[derive(Clone, Copy, Debug, Default)]
pub struct Answer<'a> {
    /// The option's text, or its number from 1.
    pub option: Option<&'a str>,
    pub text: &'a str,
}

/// The receipt for an answer.
#[derive(Debug)]
pub struct Answered {
    pub question_id: String,
    pub question: String,
    /// The text that the worker will get.
    pub answer: String,
}

impl fmt::Display for Answered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let question = text::truncate(&self.question, MAX_QUESTION_CHARS);
        write!(f, "Answered “{question}” with: {}", self.answer)
    }
}

/// Lists the open questions: all of them, the one whose id is `name`, or those of the item `name`.
pub fn open_questions(project: &Project, name: Option<&str>) -> OpsResult<Questions> {
    let snapshot = Snapshot::take(project.clone())?;
    let mut open = Questions::of(&snapshot.history);
    let Some(name) = name else {
        return Ok(open);
    };

    if open.questions.iter().any(|asked| asked.id == name) {
        open.questions.retain(|asked| asked.id == name);
    } else {
        let job = snapshot.history.job(&snapshot.resolve(name)?);
        let ids: Vec<_> = job
            .iter()
            .flat_map(|job| job.open_questions())
            .map(Question::id)
            .collect();
        open.questions.retain(|asked| ids.contains(&asked.id));
    }
    Ok(open)
}

/// Answers the question whose id is `name`, or the only open question of the item `name`.
pub fn answer(
    project: &Project,
    name: &str,
    answer: Answer,
    requester: Requester,
) -> OpsResult<Answered> {
    let name = name.to_owned();
    match open_questions(project, Some(&name))?.questions.as_slice() {
        [asked] => answer_question(project, asked, answer, requester),
        [] => Err(OpsError::NoQuestion { name }),
        several => {
            let ids = several.iter().map(|asked| asked.id.clone()).collect();
            Err(OpsError::SeveralQuestions { name, ids })
        }
    }
}

/// Answers a question that [`open_questions`] has listed.
pub fn answer_question(
    project: &Project,
    asked: &AskedQuestion,
    answer: Answer,
    requester: Requester,
) -> OpsResult<Answered> {
    let option = answer
        .option
        .map(|given| find_option(&asked.question, given))
        .transpose()?;

    change_and_publish(project, |records| {
        shell_guard::check_answer(project, records.history(), &asked.id, requester)?;
        record_answer(records, &asked.id, option, answer.text)
    })
}

/// The option that `number` stands for, counting from 1.
pub fn option_by_number<'a>(question: &'a Question, number: &str) -> Option<&'a str> {
    let index = number.parse::<usize>().ok()?.checked_sub(1)?;
    question.options.get(index).map(String::as_str)
}

/// Finds an option by its text, and failing that by its number.
fn find_option<'a>(question: &'a Question, given: &str) -> OpsResult<&'a str> {
    let wanted = given.trim().to_lowercase();
    question
        .options
        .iter()
        .map(String::as_str)
        .find(|option| option.trim().to_lowercase() == wanted)
        .or_else(|| option_by_number(question, given))
        .ok_or_else(|| OpsError::UnknownOption {
            given: given.to_owned(),
            options: question.options.clone(),
        })
}

pub(super) fn record_answer(
    records: &mut LockedRecords,
    question_id: &str,
    option: Option<&str>,
    text: &str,
) -> OpsResult<Answered> {
    let open = report::shared_questions(records.history());
    let Some(shared) = open
        .iter()
        .find(|shared| shared.question.id() == question_id)
    else {
        return Err(OpsError::QuestionNotOpen {
            id: question_id.to_owned(),
        });
    };

    let answer = join_answer(option, text);
    if answer.trim().is_empty() {
        return Err(OpsError::EmptyAnswer);
    }

    let receipt = Answered {
        question_id: question_id.to_owned(),
        question: shared.question.question.clone(),
        answer,
    };
    let event = Event::Answered {
        question: receipt.question_id.clone(),
        answer: receipt.answer.clone(),
    };
    records.ledger().record(vec![event, action_log(&receipt)])?;
    Ok(receipt)
}

fn join_answer(option: Option<&str>, text: &str) -> String {
    match (option, text.trim()) {
        (Some(option), "") => option.to_owned(),
        (Some(option), text) => format!("{option}: {text}"),
        (None, text) => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn question(options: &[&str]) -> Question {
        serde_json::from_value(serde_json::json!({"question": "Which?", "options": options}))
            .unwrap()
    }

    #[test]
    fn an_option_is_found_by_its_text_before_its_number() {
        let question = question(&["2", "Postgres"]);

        assert_eq!(find_option(&question, " postgres").unwrap(), "Postgres");
        assert_eq!(find_option(&question, "1").unwrap(), "2");
        assert_eq!(find_option(&question, "2").unwrap(), "2");
    }

    #[test]
    fn a_number_out_of_range_is_no_option() {
        for given in ["0", "2"] {
            let error = find_option(&question(&["SQLite"]), given).unwrap_err();
            assert!(matches!(error, OpsError::UnknownOption { .. }), "{error}");
        }
    }

    #[test]
    fn text_follows_the_option() {
        assert_eq!(join_answer(Some("SQLite"), " "), "SQLite");
        assert_eq!(
            join_answer(Some("SQLite"), " with WAL "),
            "SQLite: with WAL"
        );
        assert_eq!(join_answer(None, "neither"), "neither");
    }
}
