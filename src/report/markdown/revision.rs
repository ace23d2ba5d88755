//! The part of a result's page that leads on to a revision.

use super::writer::{self, escape};
use crate::base::{paths, text};
use crate::model::answer_page;
use crate::model::stored::{Round, State};

/// The text to append to `page` for the revision `number`. Pages are named from the job's folder.
pub fn revision_section(page: &str, number: usize, revision: &Round) -> String {
    let mut section = answer_page::revision_marker(number);
    section += &format!("\n## Revision {number}\n\n");
    if !revision.note.is_empty() {
        section += &format!("> {}\n\n", escape(&text::one_line(&revision.note)));
    }

    let outcome = &revision.outcome;
    let mut parts = Vec::new();
    if outcome.state != State::Completed {
        parts.push(escape(&outcome.cause));
    }
    if let Some(answer) = &outcome.page {
        let dir = page.rsplit_once('/').map_or("", |(dir, _)| dir);
        parts.push(writer::link(answer, &paths::relative(dir, answer)));
    }
    section + &parts.join(" · ") + "\n"
}
