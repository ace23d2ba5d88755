//! A result's evidence in the summary: a few phrases among its facts, and a line for each warning.

use super::writer::escape;
use crate::base::text;
use crate::evidence::job;
use crate::model::stored::EvidenceKind;
use crate::report::summary::ItemResult;

const MAX_WARNINGS_LISTED: usize = 12;

/// The phrases that end a result's line of facts: its check, what else is in order, and the number
/// of its warnings.
pub fn phrases(result: &ItemResult) -> Vec<String> {
    let evidence = result.evidence();
    let is_completed = result.outcome.cause.is_empty();
    let mut phrases = Vec::new();

    // A failure's cause speaks of its check.
    if is_completed {
        let check = evidence.iter().find(|one| one.kind == EvidenceKind::Check);
        phrases.push(check.map_or("not checked".to_owned(), |check| escape(&check.message)));
    }

    let mut warnings = 0;
    for one in evidence
        .iter()
        .filter(|one| one.kind != EvidenceKind::Check)
    {
        if one.is_warning() {
            warnings += 1;
        } else {
            phrases.push(escape(&one.message));
        }
    }
    if warnings > 0 {
        phrases.push(format!("**{}**", text::pluralize(warnings, "warning")));
    }
    phrases
}

/// A line of a list for each of a result's warnings. Those that bear on merging come first.
pub fn warning_lines(result: &ItemResult) -> Vec<String> {
    let mut warnings = job::warnings(result.job);
    warnings.sort_by_key(|warning| !warning.holds_merge());

    let mut lines: Vec<_> = warnings
        .iter()
        .take(MAX_WARNINGS_LISTED)
        .map(|warning| format!("- **Warning:** {}", escape(&warning.message)))
        .collect();
    if warnings.len() > lines.len() {
        let omitted = warnings.len() - lines.len();
        let id = &result.job.item.key;
        lines.push(format!(
            "- {omitted} more: `fbatch show {id}` lists them all."
        ));
    }
    lines
}
