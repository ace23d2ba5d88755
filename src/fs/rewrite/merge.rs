//! Three-way merging by lines. The result has every line that either side added.
//!
//! Unlike in git's merge, changes that only touch do not conflict: removing a finished entry while
//! the user adds the next one is the usual case.

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

use crate::base::encoding::BOM;

/// After this long the diff gets coarser, and so more likely to conflict.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

/// Applies both sides' changes to `base`, or returns `None` if they changed the same lines.
///
/// Where both add lines at one place, those of `earlier` come first.
pub fn three_way(base: &str, earlier: &str, later: &str) -> Option<String> {
    if earlier == base {
        return Some(later.to_owned());
    }
    if let Some(tail) = appended_text(base, later) {
        return Some([earlier, separator(earlier, tail), tail].concat());
    }

    let base_lines = split_lines(base);
    let earlier_lines = split_lines(earlier);
    let later_lines = split_lines(later);
    let mut hunks = diff(&base_lines, &earlier_lines);
    hunks.extend(diff(&base_lines, &later_lines));
    let hunks = combine_hunks(hunks)?;

    let mut merged = String::new();
    if earlier.starts_with(BOM) || later.starts_with(BOM) {
        merged.push(BOM);
    }
    let mut position = 0;
    for hunk in hunks {
        push_lines(&mut merged, &base_lines[position..hunk.range.start]);
        push_lines(&mut merged, hunk.lines);
        position = hunk.range.end;
    }
    push_lines(&mut merged, &base_lines[position..]);
    Some(merged)
}

/// The text that `grown` adds after `base`, if it leaves every line of `base` as it was.
pub fn appended_text<'a>(base: &str, grown: &'a str) -> Option<&'a str> {
    let tail = grown.strip_prefix(base)?;
    let extends_last_line = !separator(base, tail).is_empty();
    (!extends_last_line && !tail.starts_with(BOM)).then_some(tail)
}

/// The line break, if one is needed, that keeps `after` off the last line of `before`.
pub fn separator(before: &str, after: &str) -> &'static str {
    if after.is_empty() || after.starts_with('\n') || after.starts_with("\r\n") {
        ""
    } else {
        missing_line_break(before)
    }
}

/// Whether `other` has all the lines that `side` added to `base`, and none that it removed.
pub fn includes_changes(base: &str, side: &str, other: &str) -> bool {
    let wanted = line_count_changes(base, side);
    let found = line_count_changes(base, other);

    !wanted.is_empty()
        && wanted.iter().all(|(line, wanted)| {
            found.get(line).is_some_and(|found| {
                found.signum() == wanted.signum() && found.abs() >= wanted.abs()
            })
        })
}

/// Skips the first lines of `tail`, as far as `live` has already gained them since `base`.
pub fn skip_merged_lines<'a>(base: &str, tail: &'a str, live: &str) -> &'a str {
    let mut gained = line_count_changes(base, live);
    let mut position = 0;
    let mut merged_length = 0;
    for line in tail.split_inclusive('\n') {
        position += line.len();
        let content = line_content(line);
        if content.is_empty() {
            continue;
        }

        match gained.get_mut(content) {
            Some(count) if *count > 0 => *count -= 1,
            _ => break,
        }
        merged_length = position;
    }
    &tail[merged_length..]
}

/// How many more times each non-blank line occurs in `new` than in `old`. Zeros are left out.
fn line_count_changes<'a>(old: &'a str, new: &'a str) -> HashMap<&'a str, isize> {
    let mut changes = HashMap::new();
    for line in old.lines() {
        *changes.entry(line_content(line)).or_default() -= 1;
    }
    for line in new.lines() {
        *changes.entry(line_content(line)).or_default() += 1;
    }

    changes.retain(|line, change| !line.is_empty() && *change != 0);
    changes
}

/// A line without what editors change unasked.
pub fn line_content(line: &str) -> &str {
    line.trim_start_matches(BOM).trim_end()
}

fn split_lines(text: &str) -> Vec<&str> {
    text.trim_start_matches(BOM).split_inclusive('\n').collect()
}

/// The line break that the last line of `text` lacks, if it lacks one.
fn missing_line_break(text: &str) -> &'static str {
    if text.ends_with('\n') || text.trim_start_matches(BOM).is_empty() {
        ""
    } else if text.contains("\r\n") {
        "\r\n"
    } else {
        "\n"
    }
}

fn push_lines(text: &mut String, lines: &[&str]) {
    for line in lines {
        text.push_str(missing_line_break(text));
        text.push_str(line);
    }
}

/// One change: `lines` take the place of a range of the base's lines.
#[derive(PartialEq)]
struct Hunk<'a> {
    range: Range<usize>,
    lines: &'a [&'a str],
}

impl Hunk<'_> {
    /// Whether this does all that `other` does, to the same lines. No edit includes a removal.
    fn includes(&self, other: &Self) -> bool {
        if self == other {
            return true;
        }
        if self.range != other.range || other.is_removal() {
            return false;
        }

        let mut own_lines = self.lines.iter().map(|line| line_content(line));
        other
            .lines
            .iter()
            .all(|line| own_lines.any(|own| own == line_content(line)))
    }

    fn is_removal(&self) -> bool {
        self.lines.is_empty()
    }
}

/// The hunks that turn `base` into `side`.
fn diff<'a>(base: &[&str], side: &'a [&'a str]) -> Vec<Hunk<'a>> {
    // A last line that only gained its line break has not changed.
    let operations = similar::capture_diff_slices_deadline(
        Algorithm::Patience,
        &without_line_breaks(base),
        &without_line_breaks(side),
        Some(Instant::now() + DIFF_TIMEOUT),
    );
    let equal_ranges = operations
        .iter()
        .filter(|operation| operation.tag() == DiffTag::Equal)
        .map(|operation| (operation.old_range(), operation.new_range()));
    let end = (base.len()..base.len(), side.len()..side.len());

    // A hunk is whatever lies between two equal ranges.
    let mut hunks = Vec::new();
    let mut base_position = 0;
    let mut side_position = 0;
    for (in_base, in_side) in equal_ranges.chain([end]) {
        if base_position < in_base.start || side_position < in_side.start {
            hunks.push(Hunk {
                range: base_position..in_base.start,
                lines: &side[side_position..in_side.start],
            });
        }
        base_position = in_base.end;
        side_position = in_side.end;
    }
    hunks
}

fn without_line_breaks<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    lines
        .iter()
        .map(|line| line.trim_end_matches(['\r', '\n']))
        .collect()
}

/// Puts the hunks of both sides in order, without repeats. Returns `None` if two conflict.
fn combine_hunks(mut hunks: Vec<Hunk<'_>>) -> Option<Vec<Hunk<'_>>> {
    // An insertion goes before a change that starts at the same line.
    hunks.sort_by_key(|hunk| (hunk.range.start, !hunk.range.is_empty()));

    let mut combined: Vec<Hunk<'_>> = Vec::new();
    for hunk in hunks {
        match combined.last_mut() {
            Some(last) if last.includes(&hunk) => {}
            Some(last) if hunk.includes(last) => *last = hunk,
            Some(last) if hunk.range.start < last.range.end => {
                if !last.is_removal() || !hunk.is_removal() {
                    return None;
                }
                last.range.end = last.range.end.max(hunk.range.end);
            }
            _ => combined.push(hunk),
        }
    }
    Some(combined)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn changes_that_do_not_overlap_are_merged() {
        for (base, earlier, later, merged) in [
            ("a\nb\n", "a\nb\nc\n", "a\n", Some("a\nc\n")),
            ("a\nb\n", "A\nb\n", "a\n", Some("A\n")),
            ("a\nb\nc\n", "c\n", "a\n", Some("")),
            ("a\n", "a\nb", "a\nc\n", Some("a\nb\nc\n")),
            ("a\r\n", "a\r\nb", "a\r\nc\r\n", Some("a\r\nb\r\nc\r\n")),
            ("a\nb", "a\nb\nc\n", "b", Some("b\nc\n")),
            ("a\nHal", "a\nHalf\n", "Hal", Some("Half\n")),
            ("a\nz\n", "a\nb\nz\n", "a\nb\nc\nz\n", Some("a\nb\nc\nz\n")),
            ("", "a\n", "\u{feff}b\n", Some("\u{feff}a\nb\n")),
            ("a\nb\n", "a\nB\n", "a\n", None),
            ("a\nb\nc\n", "a\nb\nnew\nc\n", "a\n", None),
        ] {
            assert_eq!(
                three_way(base, earlier, later).as_deref(),
                merged,
                "{base:?} {earlier:?} {later:?}"
            );
        }
    }

    #[test]
    fn only_lines_gained_since_the_base_count_as_merged() {
        assert_eq!(skip_merged_lines("a\n", "b\n\nc\n", "x\nb\n"), "\nc\n");
        assert_eq!(skip_merged_lines("a\n", "a\n", "a\n"), "a\n");
    }

    /// One side's version: each line of the base is removed, followed by a new one, replaced or
    /// kept.
    fn edited(edits: &[[u8; 2]], side: usize) -> String {
        edits
            .iter()
            .enumerate()
            .map(|(number, edit)| match edit[side] {
                0 => String::new(),
                1 => format!("base {number}\nside {side} {number}\n"),
                2 => format!("side {side} {number}\n"),
                _ => format!("base {number}\n"),
            })
            .collect()
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn a_merge_has_each_surviving_line_once(
            edits in prop::collection::vec([0..8_u8, 0..8_u8], 0..10),
            lacks_last_newline: bool,
        ) {
            let base: String = (0..edits.len()).map(|number| format!("base {number}\n")).collect();
            let mut earlier = edited(&edits, 0);
            let later = edited(&edits, 1);
            if lacks_last_newline {
                earlier.pop();
            }

            if let Some(merged) = three_way(&base, &earlier, &later) {
                let added = earlier.lines().chain(later.lines()).filter(|line| line.starts_with("side"));
                let kept = earlier.lines().filter(|line| later.lines().any(|other| other == *line));
                let mut expected: Vec<_> = added.chain(kept).collect();
                let mut found: Vec<_> = merged.lines().collect();
                expected.sort_unstable();
                found.sort_unstable();
                prop_assert_eq!(found, expected);
            }
        }
    }
}
