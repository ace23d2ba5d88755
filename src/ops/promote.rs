//! Copies lessons to the rules that every agent is given.

use std::fmt;

use super::{OpsError, OpsResult, action_log, change_and_publish};
use crate::base::{encoding, limits, text};
use crate::ledger::Ledger;
use crate::model::project::Project;
use crate::model::stored::Event;
use crate::publish::LockedRecords;
use crate::report::lessons;

const MAX_LESSON_CHARS: usize = 200;

/// A lesson that is not among the rules yet.
#[derive(Debug)]
pub struct PromotableLesson {
    pub id: String,
    pub text: String,
}

/// The receipt for a promoted lesson.
#[derive(Debug)]
pub struct Promoted {
    rules_file: String,
    lesson: String,
}

impl fmt::Display for Promoted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lesson = text::truncate(&self.lesson, MAX_LESSON_CHARS);
        write!(f, "Promoted to {}: {lesson}", self.rules_file)
    }
}

/// Lists the lessons that have not been promoted.
pub fn promotable_lessons(project: &Project) -> OpsResult<Vec<PromotableLesson>> {
    let history = Ledger::read_only(project)?;
    Ok(lessons::of_jobs(history.jobs())
        .into_iter()
        .filter(|lesson| !history.promoted.contains(&lesson.id))
        .map(|lesson| PromotableLesson {
            id: lesson.id,
            text: lesson.text,
        })
        .collect())
}

/// Copies a lesson to the rules. `id` may be a unique start of its id.
pub fn promote(project: &Project, id: &str) -> OpsResult<Promoted> {
    change_and_publish(project, |records| {
        records.require_checkout()?;
        promote_locked(records, id)
    })
}

pub(super) fn promote_locked(records: &mut LockedRecords, id: &str) -> OpsResult<Promoted> {
    let mut matches = lessons::of_jobs(records.history().jobs());
    matches.retain(|lesson| lesson.id.starts_with(id));
    let [lesson] = matches.as_slice() else {
        return Err(OpsError::UnknownLesson { id: id.to_owned() });
    };

    let rules_file = records.project().rules_file();
    let rule = format!("- {}", text::escape_markdown_keeping_code(&lesson.text));
    records
        .rewriter()
        .edit_generated(&rules_file, limits::MAX_DESIGN_BYTES, &mut |rules| {
            Ok(with_rule(rules, &rule))
        })?;

    let receipt = Promoted {
        rules_file,
        lesson: lesson.text.clone(),
    };
    let event = Event::Promoted {
        lesson: lesson.id.clone(),
    };
    records.ledger().record(vec![event, action_log(&receipt)])?;
    Ok(receipt)
}

/// `rules` with the line `rule` at its end, or `None` if it has that line already.
fn with_rule(rules: &str, rule: &str) -> Option<String> {
    if rules.lines().any(|line| line.trim() == rule) {
        return None;
    }

    let newline = if rules.contains("\r\n") { "\r\n" } else { "\n" };
    let separator = match rules.trim_start_matches(encoding::BOM) {
        "" => "# Rules\n\n",
        text if text.ends_with('\n') => "",
        _ => newline,
    };
    Some(format!("{rules}{separator}{rule}{newline}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_rule_gets_a_heading() {
        assert_eq!(with_rule("", "- A").unwrap(), "# Rules\n\n- A\n");
    }

    #[test]
    fn a_rule_takes_a_line_of_its_own_with_the_files_line_ending() {
        assert_eq!(
            with_rule("- A\r\n- B", "- C").unwrap(),
            "- A\r\n- B\r\n- C\r\n"
        );
    }

    #[test]
    fn a_rule_is_not_added_twice() {
        assert_eq!(with_rule("  - A\n", "- A"), None);
    }
}
