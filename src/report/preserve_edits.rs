//! Carries the user's edits over to the next version of the summary: ticks, text typed beside
//! checkboxes, and added lines.
//!
//! A line is the user's if fbatch never wrote it. To know that, fbatch stores a fingerprint of
//! each line and paragraph that it writes; the functions here take that set as `written`. The
//! page's last line is a checksum of fbatch's own lines, which shows at once when nothing was added.
//!
//! Fingerprints and checksums are stored, so the way that they are made must not change.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use super::checkboxes::{self, OpenCheckboxes};
use super::ticks::{PagePart, ParsedCheckbox, parse_page};
use crate::base::text;
use crate::model::history::History;

const NOTES_HEADING: &str = "## Your notes";
const CHECKSUM_START: &str = "<!-- fbatch:page ";
const COMMENT_END: &str = "-->";
/// How the last part of the id starts, for checkboxes that do nothing with typed text.
const CHOICES_WITHOUT_TEXT: [&str; 7] = [
    "accept", "all", "reject", "update", "dismiss", "promote", "resume",
];
const MAX_LABEL_BYTES: usize = 2000;
/// A paragraph that a formatter wraps into more lines than this is not recognized.
const MAX_WRAPPED_LINES: usize = 64;

/// The fingerprints to store before `fresh`, a newly rendered summary, is written.
pub fn fingerprints(fresh: &str) -> Vec<u64> {
    let mut fingerprints: Vec<_> = fresh.lines().map(line_fingerprint).collect();
    let page = SavedPage::parse(fresh);
    // A formatter may move words between the lines of a paragraph.
    for paragraph in page.body.split(|line| !has_letters(line)) {
        if paragraph.len() > 1 {
            fingerprints.push(line_fingerprint(&paragraph.concat()));
        }
    }
    fingerprints.push(text_fingerprint(&page.expected_checksum()));
    fingerprints
}

/// Whether `old` was written elsewhere and then edited, so that the user's lines cannot be told
/// from fbatch's.
pub fn has_unknown_edits(old: &str, written: &HashSet<u64>) -> bool {
    let page = SavedPage::parse(old);
    if page.was_written_here(written) {
        return false;
    }

    // Without fingerprints most labels look like typed text, so they count only when ticked.
    page.has_edited_lines()
        || page.checkboxes.iter().any(|checkbox| {
            let may_hold_text =
                checkbox.is_ticked() || checkboxes::label_from_id(checkbox.id).is_some();
            may_hold_text && typed_beside(checkbox, written).is_some()
        })
}

/// Returns `fresh` with the edits that the user made to `old`, and with a checksum.
pub fn merge(old: &str, fresh: &str, written: &HashSet<u64>, history: &History) -> String {
    let old = SavedPage::parse(old);
    let was_written_here = old.was_written_here(written);

    let mut notes = Notes::new(&old.notes);
    if was_written_here && old.has_edited_lines() {
        notes.add_user_lines(&old.body, written);
    }

    let mut edited = old.checkbox_lines_by_id();
    let mut page = with_checkbox_lines(fresh, &mut edited);

    // What is left in `edited` are the checkboxes that `fresh` does not have.
    let open = LazyCell::new(|| OpenCheckboxes::new(history));
    let mut pending_ticks = Vec::new();
    for checkbox in old
        .checkboxes
        .iter()
        .filter(|checkbox| edited.contains_key(checkbox.id))
    {
        if checkbox.is_ticked() && open.get(checkbox.id).is_some() {
            pending_ticks.extend_from_slice(&checkbox.lines);
        } else if was_written_here
            && let Some(typed) = typed_beside(checkbox, written)
            && !is_shown(&typed, checkbox, fresh)
        {
            if let Some(title) = checkbox.item_title {
                notes.add_title(title);
            }
            notes.add(&typed);
        }
    }

    let mut kept = vec![notes.text, pending_ticks.join("\n")];
    kept.retain(|block| !block.trim().is_empty());
    if !kept.is_empty() {
        page += &format!("\n{NOTES_HEADING}\n\n{}\n", kept.join("\n\n"));
    }

    page + "\n" + &SavedPage::parse(fresh).expected_checksum() + "\n"
}

/// Whether `typed` was submitted as an answer or a note, which `fresh` now shows.
fn is_shown(typed: &str, checkbox: &ParsedCheckbox, fresh: &str) -> bool {
    // A few words, such as "no", may be on the page by chance.
    let choice = checkbox.id.rsplit('.').next().unwrap_or_default();
    let takes_text = !CHOICES_WITHOUT_TEXT
        .iter()
        .any(|name| choice.starts_with(name));
    takes_text && checkbox.is_ticked() && fresh.contains(&text::escape_markdown_keeping_code(typed))
}

/// Returns `fresh` with each checkbox as the user left it, and takes those out of `edited`.
fn with_checkbox_lines(fresh: &str, edited: &mut HashMap<&str, Vec<&str>>) -> String {
    let mut page = String::with_capacity(fresh.len());
    for part in parse_page(fresh) {
        match part {
            PagePart::Checkbox(checkbox) => {
                page += &edited
                    .remove(checkbox.id)
                    .unwrap_or(checkbox.lines)
                    .join("\n");
            }
            PagePart::Line(line) => page += line,
        }
        page.push('\n');
    }
    page
}

/// The text of the "Your notes" section.
struct Notes {
    text: String,
}

impl Notes {
    fn new(lines: &[&str]) -> Self {
        Self {
            text: lines.join("\n").trim_matches('\n').to_owned(),
        }
    }

    fn add(&mut self, line: &str) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        self.text.push_str(line);
    }

    /// Names the item of the next line. Moved away from it, "this is wrong" would say nothing.
    fn add_title(&mut self, title: &str) {
        self.add(&format!("Under “{title}”:"));
    }

    /// Adds the lines of `body` that fbatch did not write.
    fn add_user_lines(&mut self, body: &[&str], written: &HashSet<u64>) {
        let mut item_title = None;
        let mut wrapped_end = 0;
        for (index, line) in body.iter().enumerate() {
            if text_fingerprint(line) == NO_TEXT {
                continue;
            }

            wrapped_end = wrapped_end.max(index + written_line_count(&body[index..], written));
            if index >= wrapped_end && !written.contains(&line_fingerprint(line)) {
                if let Some(title) = item_title.take() {
                    self.add_title(title);
                }
                self.add(line);
            } else if line.starts_with('#') {
                item_title = line.strip_prefix("### ").map(str::trim_end);
            }
        }
    }
}

/// How many of the first `lines` are together one text that fbatch wrote, however it is wrapped.
fn written_line_count(lines: &[&str], written: &HashSet<u64>) -> usize {
    let mark = lines.first().map_or(0, |line| block_mark(line));
    let paragraph = lines.iter().take_while(|line| has_letters(line));

    let mut hash = FNV_OFFSET_BASIS;
    let mut count = 0;
    for (index, line) in paragraph.take(MAX_WRAPPED_LINES).enumerate() {
        hash = letters(line).fold(hash, fnv1a_step);
        if written.contains(&(hash ^ mark)) {
            count = index + 1;
        }
    }
    count
}

/// A summary's lines, sorted by their role.
#[derive(Default)]
struct SavedPage<'a> {
    checkboxes: Vec<ParsedCheckbox<'a>>,
    body: Vec<&'a str>,
    notes: Vec<&'a str>,
    /// The comment that holds the checksum.
    checksum: Option<&'a str>,
}

impl<'a> SavedPage<'a> {
    fn parse(text: &'a str) -> Self {
        let mut page = Self::default();
        let mut in_notes = false;

        for part in parse_page(text) {
            let line = match part {
                PagePart::Line(line) => line,
                PagePart::Checkbox(checkbox) => {
                    page.checkboxes.push(checkbox);
                    continue;
                }
            };

            if line.trim_end() == NOTES_HEADING {
                in_notes = true;
            } else if let Some((checksum, typed)) = split_checksum(line) {
                page.checksum = Some(checksum);
                in_notes = false;
                if !typed.is_empty() {
                    page.notes.push(typed);
                }
            } else if in_notes {
                page.notes.push(line);
            } else {
                page.body.push(line);
            }
        }
        page
    }

    /// The checksum comment for the body as it is.
    fn expected_checksum(&self) -> String {
        let fingerprints: Vec<_> = self
            .body
            .iter()
            .map(|line| text_fingerprint(line))
            .filter(|fingerprint| *fingerprint != NO_TEXT)
            .collect();
        let digest = text::digest(&[&format!("{fingerprints:x?}")]);
        format!("{CHECKSUM_START}{digest} {COMMENT_END}")
    }

    fn has_edited_lines(&self) -> bool {
        self.checksum != Some(&self.expected_checksum())
    }

    /// Whether `written` covers this page. It does not in a fresh clone, for example.
    fn was_written_here(&self, written: &HashSet<u64>) -> bool {
        self.checksum
            .is_none_or(|checksum| written.contains(&text_fingerprint(checksum)))
    }

    fn checkbox_lines_by_id(&self) -> HashMap<&'a str, Vec<&'a str>> {
        let mut by_id: HashMap<_, Vec<_>> = HashMap::new();
        // A git conflict has each checkbox on both of its sides.
        let mut seen = HashSet::new();
        for checkbox in &self.checkboxes {
            if seen.insert(&checkbox.lines) {
                by_id
                    .entry(checkbox.id)
                    .or_default()
                    .extend(&checkbox.lines);
            }
        }
        by_id
    }
}

/// Splits the checksum's line into the comment and whatever the user typed after it.
fn split_checksum(line: &str) -> Option<(&str, &str)> {
    if !line.starts_with(CHECKSUM_START) {
        return None;
    }
    let (checksum, typed) = line.split_at(line.find(COMMENT_END)? + COMMENT_END.len());
    Some((checksum, typed.trim()))
}

/// What the user typed beside a checkbox, worked out without the help of the ledger.
fn typed_beside(checkbox: &ParsedCheckbox, written: &HashSet<u64>) -> Option<String> {
    let typed = match checkboxes::label_from_id(checkbox.id) {
        Some(label) => checkbox.typed_text(&label),
        None => checkbox.typed_text(written_label(checkbox, written)),
    };
    (!typed.is_empty()).then_some(typed)
}

/// The longest start of a checkbox's text that fbatch once wrote with its marker.
fn written_label<'a>(checkbox: &'a ParsedCheckbox, written: &HashSet<u64>) -> &'a str {
    let text = &checkbox.text_before_marker;
    let marker = checkboxes::marker(checkbox.id);

    (0..=text.len().min(MAX_LABEL_BYTES))
        .rev()
        .filter_map(|end| text.get(..end))
        .find(|label| written.contains(&text_fingerprint(&format!("{label}{marker}"))))
        .map_or("", str::trim_end)
}

/// The fingerprint of a line that says nothing.
const NO_TEXT: u64 = 0;

/// A hash of a line that ignores what an editor's formatter does to its punctuation.
fn text_fingerprint(line: &str) -> u64 {
    // `???` says something, and no formatter writes it.
    let signs = line.chars().filter(|c| matches!(c, '?' | '!' | '+'));
    fnv1a(letters(line))
        .or_else(|| fnv1a(signs))
        .unwrap_or(NO_TEXT)
}

fn letters(line: &str) -> impl Iterator<Item = char> {
    line.chars()
        .filter(|c| c.is_alphanumeric() || !c.is_ascii())
}

fn has_letters(line: &str) -> bool {
    letters(line).next().is_some()
}

/// As [`text_fingerprint`], but a typed `yes` or `Failed` does not pass for a quotation or a
/// heading with the same text.
fn line_fingerprint(line: &str) -> u64 {
    text_fingerprint(line) ^ block_mark(line)
}

/// The character that makes `line` a quotation or a heading, or else 0.
fn block_mark(line: &str) -> u64 {
    match line.trim_start_matches(['\u{feff}', ' ']).chars().next() {
        Some(mark @ ('>' | '#')) => u64::from(mark),
        _ => 0,
    }
}

const FNV_OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
const FNV_PRIME: u64 = 0x100_0000_01b3;

/// FNV-1a over characters, or `None` if there are none. The standard hasher may change.
fn fnv1a(chars: impl Iterator<Item = char>) -> Option<u64> {
    chars.fold(None, |hash, c| {
        Some(fnv1a_step(hash.unwrap_or(FNV_OFFSET_BASIS), c))
    })
}

fn fnv1a_step(hash: u64, c: char) -> u64 {
    (hash ^ u64::from(c)).wrapping_mul(FNV_PRIME)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A page in the first release's wording, without its checksum.
    const RELEASED_PAGE: &str = "\
# 1 failed

- pending.md:3, error: It is wrong. Mend: write it again

- [ ] Resume: it is mended <!-- fbatch:box 0a1b2c3d.resume -->
";
    const RELEASED_CHECKSUM: &str = "<!-- fbatch:page 994a16302996 -->";
    const RELEASED_FINGERPRINTS: [u64; 6] = [
        0x9997bda078128552,
        0,
        0x7b6c4905b9cd76e4,
        0,
        0x7440e1836b86772,
        0xfae2ea7bf234960f,
    ];

    const FRESH_PAGE: &str =
        "# 1 failed\n\n- pending.md:3, error: It is wrong. Fix: write it again\n";

    fn saved_page() -> String {
        format!("{RELEASED_PAGE}\n{RELEASED_CHECKSUM}\n")
    }

    /// The notes that a rewrite of `old` keeps.
    fn notes_after_rewrite(old: &str, written: &HashSet<u64>) -> String {
        let merged = merge(old, FRESH_PAGE, written, &History::default());
        assert!(merged.starts_with(FRESH_PAGE), "{merged}");
        SavedPage::parse(&merged).notes.concat()
    }

    #[test]
    fn fingerprints_and_checksums_are_those_of_the_first_release() {
        assert_eq!(fingerprints(RELEASED_PAGE), RELEASED_FINGERPRINTS);
        assert_eq!(
            SavedPage::parse(RELEASED_PAGE).expected_checksum(),
            RELEASED_CHECKSUM
        );
    }

    #[test]
    fn lines_in_an_older_wording_are_not_taken_for_the_users() {
        let written = HashSet::from(RELEASED_FINGERPRINTS);
        let edited = saved_page()
            .replace("[ ]", "[x]")
            .replace("failed\n", "failed\n\nAsk Sam\n");

        assert!(!has_unknown_edits(&edited, &written));
        assert_eq!(notes_after_rewrite(&edited, &written), "Ask Sam");
    }

    #[test]
    fn wrapped_text_is_not_taken_for_the_users() {
        let page = "Tick a box and save.\n\n> One line.\n> And another.\n\n\
                    - [ ] Resume: it is fixed <!-- fbatch:box a.resume -->\n";
        let wrapped = "Tick a\nbox and\nsave.\n???\n\n> One line. And\n> another.\nAsk Sam\n\n\
                       - [ ] Resume: it\n      is fixed\n      <!-- fbatch:box a.resume -->\n";
        let written = HashSet::from_iter(fingerprints(page));

        assert_eq!(notes_after_rewrite(wrapped, &written), "???Ask Sam");
    }

    #[test]
    fn text_beside_a_box_that_is_gone_keeps_its_item() {
        let page = "### Review: Map\n\n- **Revision 1**, “more”\n\
                    - [ ] Reject: drop `fbatch/map` <!-- fbatch:box a.0.reject -->\n\n\
                    ## Completed\n\n- **Kiln** · 2s\n  - [ ] Revise. Note: <!-- fbatch:box b.revise -->\n";
        let written = HashSet::from_iter(fingerprints(page));
        let edited = page.replace("-->\n", "--> wrong\n");

        assert_eq!(
            notes_after_rewrite(&edited, &written),
            "Under “Review: Map”:wrongUnder “Kiln”:wrong"
        );
    }

    #[test]
    fn a_page_from_elsewhere_is_set_aside_only_if_it_was_edited() {
        let written = HashSet::new();
        assert!(!has_unknown_edits(&saved_page(), &written));
        assert_eq!(notes_after_rewrite(&saved_page(), &written), "");

        let edited = format!("Ask Sam\n{}", saved_page());
        assert!(has_unknown_edits(&edited, &written));
    }
}
