//! Carries what the person did to the summary over to its next version: ticks, text beside boxes, and other lines.
//!
//! A line is the person's if fbatch never wrote it. The page's last line is a seal over fbatch's own lines, which
//! tells at once when there are no others.

use std::collections::{HashMap, HashSet};

use super::checkboxes::{self, OpenCheckboxes, ParsedCheckbox, Piece};
use crate::base::text;
use crate::model::history::History;

const NOTES: &str = "## Your notes";
/// In bytes.
const LONGEST_LABEL: usize = 2000;
const SEAL: &str = "<!-- fbatch:page ";

/// Stands for a line, whatever an editor's formatter does to its punctuation. 0 for a line without words.
fn fingerprint(line: &str) -> u64 {
    // FNV-1a, since these are stored and the standard hasher may change.
    let step = |hash: Option<u64>, c| {
        Some((hash.unwrap_or(0xcbf2_9ce4_8422_2325) ^ u64::from(c)).wrapping_mul(0x100_0000_01b3))
    };
    let words = line
        .chars()
        .filter(|c| c.is_alphanumeric() || !c.is_ascii())
        .fold(None, step);
    // `???` says something, and no formatter writes it.
    words
        .or_else(|| line.chars().filter(|c| "?!+".contains(*c)).fold(None, step))
        .unwrap_or(0)
}

/// As [`fingerprint`], but a typed `yes` or `Failed` does not pass for a quotation or a heading with those words.
fn remembered(line: &str) -> u64 {
    let kind = line
        .trim_start_matches(['\u{feff}', ' '])
        .chars()
        .next()
        .filter(|c| matches!(c, '>' | '#'));
    fingerprint(line) ^ kind.map_or(0, u64::from)
}

/// A page in its parts.
#[derive(Default)]
struct Parts<'a> {
    marks: Vec<ParsedCheckbox<'a>>,
    body: Vec<&'a str>,
    notes: Vec<&'a str>,
    seal: Option<&'a str>,
}

impl<'a> Parts<'a> {
    fn of(page: &'a str) -> Self {
        let mut parts = Self::default();
        let mut in_notes = false;
        for piece in checkboxes::pieces(page) {
            match piece {
                Piece::Mark(mark) => parts.marks.push(mark),
                Piece::Line(line) if line.trim_end() == NOTES => in_notes = true,
                Piece::Line(line) if line.starts_with(SEAL) && line.contains("-->") => {
                    let (seal, typed) = line.split_at(line.find("-->").map_or(0, |at| at + 3));
                    parts
                        .notes
                        .extend(Some(typed.trim()).filter(|typed| !typed.is_empty()));
                    (parts.seal, in_notes) = (Some(seal), false);
                }
                Piece::Line(line) if in_notes => parts.notes.push(line),
                Piece::Line(line) => parts.body.push(line),
            }
        }
        parts
    }

    fn true_seal(&self) -> String {
        let prints = self
            .body
            .iter()
            .map(|line| fingerprint(line))
            .filter(|print| *print != 0);
        format!(
            "{SEAL}{} -->",
            text::digest(&[&format!("{:x?}", prints.collect::<Vec<_>>())])
        )
    }

    fn is_intact(&self) -> bool {
        self.seal == Some(&self.true_seal())
    }

    fn is_known(&self, written: &HashSet<u64>) -> bool {
        self.seal
            .is_none_or(|seal| written.contains(&fingerprint(seal)))
    }
}

/// The lines to remember as fbatch's own before `fresh` is written.
pub fn fingerprints(fresh: &str) -> Vec<u64> {
    fresh
        .lines()
        .map(remembered)
        .chain([fingerprint(&Parts::of(fresh).true_seal())])
        .collect()
}

/// Whether `old` has been edited and comes from elsewhere, so that the person's lines cannot be told from fbatch's.
pub fn has_unknown_edits(old: &str, written: &HashSet<u64>) -> bool {
    let parts = Parts::of(old);
    let unknown = |mark: &ParsedCheckbox| {
        typed_on(mark, written).is_some() && (mark.ticked || mark.fixed_label().is_some())
    };
    !parts.is_known(written) && (!parts.is_intact() || parts.marks.iter().any(unknown))
}

/// `fresh`, with all that the person did to `old`.
pub fn merge(old: &str, fresh: &str, written: &HashSet<u64>, history: &History) -> String {
    let parts = Parts::of(old);
    let mut notes = parts.notes.join("\n").trim_matches('\n').to_owned();
    let mut note =
        |line: &str| notes += &format!("{}{line}", if notes.is_empty() { "" } else { "\n" });
    let known = parts.is_known(written);
    if known && !parts.is_intact() {
        let mut item = None;
        for line in parts.body.iter().filter(|line| fingerprint(line) != 0) {
            if !written.contains(&remembered(line)) {
                // Moved away from its item, "this is wrong" would say nothing.
                item.take()
                    .into_iter()
                    .for_each(|title| note(&format!("Under “{title}”:")));
                note(line);
            } else if line.starts_with('#') {
                item = line.strip_prefix("### ").map(str::trim_end);
            }
        }
    }
    let mut marks: HashMap<&str, Vec<&str>> = HashMap::new();
    // A git conflict has each box on both of its sides.
    let mut seen = HashSet::new();
    for mark in parts.marks.iter().filter(|mark| seen.insert(&mark.lines)) {
        marks.entry(mark.id).or_default().extend(&mark.lines);
    }
    let mut page = String::with_capacity(fresh.len());
    for piece in checkboxes::pieces(fresh) {
        match piece {
            Piece::Mark(mark) => page += &marks.remove(mark.id).unwrap_or(mark.lines).join("\n"),
            Piece::Line(line) => page += line,
        }
        page.push('\n');
    }
    let offers = std::cell::LazyCell::new(|| OpenCheckboxes::new(history));
    let mut waiting = Vec::<&str>::new();
    for mark in parts
        .marks
        .iter()
        .filter(|mark| marks.contains_key(mark.id))
    {
        if mark.ticked && offers.get(mark.id).is_some() {
            // Its part of the page is gone, but the tick has yet to be carried out.
            waiting.extend(&mark.lines);
        } else if let Some(typed) = typed_on(mark, written)
            .filter(|typed| known && !fresh.contains(&text::escape_markdown_keeping_code(typed)))
        {
            note(&typed);
        }
    }
    let kept = [notes, waiting.join("\n")]
        .into_iter()
        .filter(|part| !part.trim().is_empty())
        .collect::<Vec<_>>();
    if !kept.is_empty() {
        page += &format!("\n{NOTES}\n\n{}\n", kept.join("\n\n"));
    }
    page + "\n" + &Parts::of(fresh).true_seal() + "\n"
}

/// What the person typed at a box that is no longer offered.
fn typed_on(mark: &ParsedCheckbox, written: &HashSet<u64>) -> Option<String> {
    let label = mark.fixed_label().unwrap_or_else(|| {
        // Its label is the longest start of its words that fbatch once wrote with this marker.
        let words = mark.before_marker();
        let marker = checkboxes::marker(mark.id);
        let mut ends = (0..=words.len().min(LONGEST_LABEL))
            .rev()
            .filter(|end| words.is_char_boundary(*end));
        let end =
            ends.find(|end| written.contains(&fingerprint(&format!("{}{marker}", &words[..*end]))));
        words[..end.unwrap_or(0)].trim_end().to_owned()
    });
    Some(mark.typed(&label)).filter(|typed| !typed.is_empty())
}
