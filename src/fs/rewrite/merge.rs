//! Three-way merging by lines. A result has every line that either side added, each on a line of its own.
//!
//! Unlike git's merge, changes that only touch do not conflict: taking out a finished entry while the person adds
//! the next one is the usual case.

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

use crate::base::encoding::BOM;

/// Past this, the comparison gets coarser, and so likelier to conflict.
const EFFORT: Duration = Duration::from_secs(1);

fn ends_a_line(text: &str) -> bool {
    text.ends_with('\n') || text.trim_start_matches(BOM).is_empty()
}

fn starts_with_break(text: &str) -> bool {
    text.starts_with('\n') || text.starts_with("\r\n")
}

/// What `grown` adds after `base`, if it leaves every line of `base` as it was.
pub fn tail<'a>(base: &str, grown: &'a str) -> Option<&'a str> {
    let tail = grown
        .strip_prefix(base)
        .filter(|tail| !tail.starts_with(BOM))?;
    (tail.is_empty() || ends_a_line(base) || starts_with_break(tail)).then_some(tail)
}

/// The line break, if one is needed, that keeps `after` off the last line of `before`.
pub fn joint(before: &str, after: &str) -> &'static str {
    if after.is_empty() || ends_a_line(before) || starts_with_break(after) {
        ""
    } else if before.contains("\r\n") {
        "\r\n"
    } else {
        "\n"
    }
}

fn words(line: &str) -> &str {
    line.trim_start_matches(BOM).trim_end()
}

/// How many more times each line with words stands in `new` than in `old`.
fn surplus<'a>(old: &'a str, new: &'a str) -> HashMap<&'a str, isize> {
    let mut counts = HashMap::new();
    for (text, step) in [(old, -1), (new, 1)] {
        for line in text.lines().map(words).filter(|line| !line.is_empty()) {
            *counts.entry(line).or_default() += step;
        }
    }
    counts.retain(|_, count| *count != 0);
    counts
}

/// Whether `other` already has all the lines that `side` added to `base`, and none that it took out.
pub fn holds(base: &str, side: &str, other: &str) -> bool {
    let wanted = surplus(base, side);
    let found = surplus(base, other);
    let met = |(line, count): (&&str, &isize)| {
        found
            .get(line)
            .is_some_and(|has| has * count.signum() >= count.abs())
    };
    !wanted.is_empty() && wanted.iter().all(met)
}

/// `tail`, less its first lines if `live` has gained those since `base`.
pub fn unseen<'a>(base: &str, tail: &'a str, live: &str) -> &'a str {
    let mut gained = surplus(base, live);
    let mut at = 0;
    let mut seen = 0;
    for line in tail.split_inclusive('\n') {
        at += line.len();
        match gained.get_mut(words(line)) {
            Some(count) if *count > 0 => (*count, seen) = (*count - 1, at),
            _ if words(line).is_empty() => {}
            _ => break,
        }
    }
    &tail[seen..]
}

/// `lines` in place of a range of the base's lines.
#[derive(PartialEq)]
struct Hunk<'a> {
    range: Range<usize>,
    lines: &'a [&'a str],
}

fn hunks<'a>(base: &[&str], side: &'a [&'a str]) -> Vec<Hunk<'a>> {
    // A last line that only gained its line break has not changed.
    let bare = |lines: &[&str]| {
        lines
            .iter()
            .map(|line| line.trim_end_matches(['\r', '\n']).to_owned())
            .collect::<Vec<_>>()
    };
    let deadline = Some(Instant::now() + EFFORT);
    let steps = similar::capture_diff_slices_deadline(
        Algorithm::Patience,
        &bare(base),
        &bare(side),
        deadline,
    );
    let (mut old, mut new, mut hunks) = (0, 0, Vec::new());
    let equal = steps
        .iter()
        .filter(|step| step.tag() == DiffTag::Equal)
        .map(|step| (step.old_range(), step.new_range()));
    for (in_base, in_side) in equal.chain([(base.len()..base.len(), side.len()..side.len())]) {
        if old < in_base.start || new < in_side.start {
            hunks.push(Hunk {
                range: old..in_base.start,
                lines: &side[new..in_side.start],
            });
        }
        (old, new) = (in_base.end, in_side.end);
    }
    hunks
}

/// Both sides' changes to `base`, or `None` if they changed the same lines. At one place, `earlier` comes first.
pub fn three_way(base: &str, earlier: &str, later: &str) -> Option<String> {
    if earlier == base {
        return Some(later.to_owned());
    }
    if let Some(tail) = tail(base, later) {
        return Some([earlier, joint(earlier, tail), tail].concat());
    }
    let mark = if [earlier, later].iter().any(|side| side.starts_with(BOM)) {
        "\u{feff}"
    } else {
        ""
    };
    let [base, earlier, later] = [base, earlier, later].map(|text| {
        text.trim_start_matches(BOM)
            .split_inclusive('\n')
            .collect::<Vec<_>>()
    });
    let mut all = hunks(&base, &earlier);
    all.extend(hunks(&base, &later));
    all.sort_by_key(|hunk| (hunk.range.start, !hunk.range.is_empty()));

    let mut merged: Vec<Hunk<'_>> = Vec::new();
    for hunk in all {
        match merged.last_mut() {
            Some(last) if last.range == hunk.range && contains(last, &hunk) => {}
            Some(last) if last.range == hunk.range && contains(&hunk, last) => *last = hunk,
            Some(last) if hunk.range.start < last.range.end => {
                if !(last.lines.is_empty() && hunk.lines.is_empty()) {
                    return None;
                }
                last.range.end = last.range.end.max(hunk.range.end);
            }
            _ => merged.push(hunk),
        }
    }
    let mut text = mark.to_owned();
    let mut at = 0;
    for hunk in merged.into_iter().chain([Hunk {
        range: base.len()..base.len(),
        lines: &[],
    }]) {
        for line in base[at..hunk.range.start].iter().chain(hunk.lines) {
            text.push_str(joint(&text, "a line"));
            text.push_str(line);
        }
        at = hunk.range.end;
    }
    Some(text)
}

/// Whether `outer` does all that `inner` does, to the same lines. An edit does not contain a removal.
fn contains(outer: &Hunk<'_>, inner: &Hunk<'_>) -> bool {
    let mut rest = outer.lines.iter();
    outer == inner
        || !inner.lines.is_empty()
            && inner
                .lines
                .iter()
                .all(|line| rest.any(|other| words(other) == words(line)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn merges_what_does_not_overlap() {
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
    fn only_lines_gained_since_the_base_count_as_carried() {
        assert_eq!(unseen("a\n", "b\n\nc\n", "x\nb\n"), "\nc\n");
        assert_eq!(unseen("a\n", "a\n", "a\n"), "a\n");
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn a_merge_has_each_surviving_line_once(edits in prop::collection::vec([0..8_u8, 0..8_u8], 0..10), cut: bool) {
            let base: String = (0..edits.len()).map(|at| format!("base {at}\n")).collect();
            let [mut earlier, later] = [0, 1].map(|side| -> String {
                let line = |(at, edit): (usize, &[u8; 2])| match edit[side] {
                    0 => String::new(),
                    1 => format!("base {at}\nside {side} {at}\n"),
                    2 => format!("side {side} {at}\n"),
                    _ => format!("base {at}\n"),
                };
                edits.iter().enumerate().map(line).collect()
            });
            if cut {
                earlier.pop();
            }
            if let Some(merged) = three_way(&base, &earlier, &later) {
                let added = earlier.lines().chain(later.lines()).filter(|line| line.starts_with("side"));
                let kept = earlier.lines().filter(|line| later.lines().any(|other| other == *line));
                let (mut wanted, mut found): (Vec<_>, Vec<_>) = (added.chain(kept).collect(), merged.lines().collect());
                wanted.sort_unstable();
                found.sort_unstable();
                prop_assert_eq!(found, wanted);
            }
        }
    }
}
