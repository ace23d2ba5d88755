//! Three-way merging by lines. A result has every line that either side added, each on a line of its own.
//!
//! Unlike git's merge, changes that only touch do not conflict: taking out a finished entry while the person adds
//! the next one is the usual case.

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

use crate::source::encoding::BOM;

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
    grown.strip_prefix(base).filter(|tail| tail.is_empty() || ends_a_line(base) || starts_with_break(tail))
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
    let (wanted, found) = (surplus(base, side), surplus(base, other));
    let met = |(line, count): (&&str, &isize)| found.get(line).is_some_and(|has| has * count.signum() >= count.abs());
    !wanted.is_empty() && wanted.iter().all(met)
}

/// `tail`, less its first lines if `live` has gained those since `base`.
pub fn unseen<'a>(base: &str, tail: &'a str, live: &str) -> &'a str {
    let mut gained = surplus(base, live);
    let (mut at, mut seen) = (0, 0);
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
    let bare =
        |lines: &[&str]| lines.iter().map(|line| line.trim_end_matches(['\r', '\n']).to_owned()).collect::<Vec<_>>();
    let deadline = Some(Instant::now() + EFFORT);
    let steps = similar::capture_diff_slices_deadline(Algorithm::Patience, &bare(base), &bare(side), deadline);
    let (mut old, mut new, mut hunks) = (0, 0, Vec::new());
    let equal =
        steps.iter().filter(|step| step.tag() == DiffTag::Equal).map(|step| (step.old_range(), step.new_range()));
    for (in_base, in_side) in equal.chain([(base.len()..base.len(), side.len()..side.len())]) {
        if old < in_base.start || new < in_side.start {
            hunks.push(Hunk { range: old..in_base.start, lines: &side[new..in_side.start] });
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
    let mark = if [earlier, later].iter().any(|side| side.starts_with(BOM)) { "\u{feff}" } else { "" };
    let [base, earlier, later] =
        [base, earlier, later].map(|text| text.trim_start_matches(BOM).split_inclusive('\n').collect::<Vec<_>>());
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
    let (mut text, mut at) = (mark.to_owned(), 0);
    for hunk in merged.into_iter().chain([Hunk { range: base.len()..base.len(), lines: &[] }]) {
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
        || !inner.lines.is_empty() && inner.lines.iter().all(|line| rest.any(|other| words(other) == words(line)))
}
