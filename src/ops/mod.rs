//! What a person can ask for, by a command, a tick or a tool. Each is carried out once, and returns its receipt.
//!
//! Those that are given [`Records`] need its turn.

mod answer;
mod cancel;
mod decide;
pub mod detach;
mod enqueue;
pub mod event_feed;
pub mod finalize;
pub mod shell_guard;
pub mod wait;

pub use self::answer::{answer, compose_answer, one_question, questions_named};
pub use self::cancel::{cancel, signal_attempts};
pub use self::decide::{decide, dismiss, promote};
pub use self::enqueue::{add, retry};
use crate::base::error::{Error, Result};
use crate::model::stored::Event;
use crate::publish::Publisher;
use crate::report::checkboxes::CheckboxAction;

/// Carries out a ticked box. `typed` is the text beside it.
pub fn carry_out(records: &mut Publisher, action: &CheckboxAction, typed: &str) -> Result<String> {
    match action {
        CheckboxAction::Answer { question, option } => {
            answer(records, question, &answer::joined(option.as_ref(), typed))
        }
        CheckboxAction::Decide {
            key,
            job_number: round,
            branch,
            accept,
        } => decide(records, key, *round, branch, *accept).map(|(receipt, _)| receipt),
        CheckboxAction::Retry(key) => retry(records, key, typed).map(|(receipt, _)| receipt),
        CheckboxAction::Dismiss {
            key,
            job_number: round,
        } => dismiss(records, key, *round),
        CheckboxAction::Promote(lesson) => promote(records, lesson),
        CheckboxAction::Resume(worker) => {
            let resumed = Event::Resumed {
                worker: Some(worker.clone()),
                timed: true,
            };
            receipt(
                records,
                vec![resumed],
                format!("Resumed the worker {worker}"),
            )
        }
    }
}

/// Records `events` with the words that tell of them.
fn receipt(records: &mut Publisher, mut events: Vec<Event>, text: String) -> Result<String> {
    events.push(Event::ActionLog { text: text.clone() });
    records.ledger.record(events)?;
    Ok(text)
}

fn refused<T>(words: String) -> Result<T> {
    Err(Error::Refused(words))
}
