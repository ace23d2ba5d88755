//! Decides whether a git conflict that follows an entry is part of that entry.

use std::ops::Range;

use super::Entry;
use crate::source::inbox::document::Document;
use crate::source::inbox::title;
use crate::source::lines::{ConflictMarker, is_blank};

/// Makes a git conflict at the end of `entry` part of it if, and only if, one side of the conflict
/// would continue it.
pub fn adjust_end_at_conflict(document: &Document<'_>, entry: &mut Entry) {
    let next = document
        .conflicts
        .partition_point(|conflict| conflict.start < entry.lines.start);
    let Some(conflict) = document.conflicts.get(next) else {
        return;
    };
    if conflict.start > document.lines.skip_blanks(entry.lines.end) {
        return;
    }

    if conflict_continues_entry(document, conflict, entry) {
        entry.lines.end = entry.lines.end.max(conflict.start + 1);
    } else if entry.lines.end == conflict.start + 1 {
        entry.lines.end = document.lines.trim_blanks(conflict.start);
    }
}

/// Whether the first line of some side of `conflict` belongs to `entry`. For an empty last side,
/// that is the first line after the conflict.
fn conflict_continues_entry(
    document: &Document<'_>,
    conflict: &Range<usize>,
    entry: &Entry,
) -> bool {
    let lines = &document.lines;
    let mut at_side_start = false;

    for line in lines.all[conflict.clone()]
        .iter()
        .filter(|line| !is_blank(line))
    {
        match ConflictMarker::parse(line) {
            Some(ConflictMarker::Start | ConflictMarker::Separator) => at_side_start = true,
            Some(ConflictMarker::End) => {}
            None if at_side_start && !starts_next_entry(line, entry) => return true,
            None => at_side_start = false,
        }
    }

    let after = lines.all.get(lines.skip_blanks(conflict.end));
    at_side_start && after.is_some_and(|line| !starts_next_entry(line, entry))
}

fn starts_next_entry(line: &str, entry: &Entry) -> bool {
    if let Some((level, _)) = title::split_heading(line) {
        return level <= entry.level;
    }
    let is_at_margin = !line.starts_with(char::is_whitespace);
    entry.is_list_item() && is_at_margin && title::split_bullet(line).is_some()
}
