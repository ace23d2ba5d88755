//! The open questions. Items that ask the same question share it, and one answer serves them all.

use std::collections::HashMap;

use crate::model::history::{History, Job};
use crate::model::stored::Question;

/// An open question and the jobs that wait for its answer.
pub struct SharedQuestion<'a> {
    pub question: &'a Question,
    /// Each job with its own copy of the question, which may name another file.
    pub askers: Vec<(&'a Job, &'a Question)>,
}

/// Lists each open question once, in the order of the jobs that ask them.
pub fn shared_questions(history: &History) -> Vec<SharedQuestion<'_>> {
    let mut shared = Vec::new();
    let mut index_by_id = HashMap::new();

    for job in history.active() {
        for question in job.open_questions() {
            let index = *index_by_id.entry(question.id()).or_insert(shared.len());
            if index == shared.len() {
                shared.push(SharedQuestion {
                    question,
                    askers: Vec::new(),
                });
            }
            shared[index].askers.push((job, question));
        }
    }
    shared
}
