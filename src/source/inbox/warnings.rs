//! Diagnostics for what looks like work but does not run, or may run otherwise than it was meant.
//!
//! Each one names its line and its fix.

use std::ops::Range;

use super::OutlinedInbox;
use super::blocks::{self, Block, BlockKind, Defect};
use super::markers::{self, ArchiveMarker};
use super::outline::{Ambiguity, Entry};
use super::title::{self, Title, TitleState};
use crate::base::diagnostic::Diagnostic;
use crate::base::limits::MAX_NESTING;
use crate::source::lines::Lines;
use crate::source::options::{self, OptionsBuilder};

/// The diagnostics about a file's structure, and about what lies between its entries.
pub(super) fn of_file(inbox: &OutlinedInbox, path: &str) -> Vec<Diagnostic> {
    let mut checker = FileChecker {
        inbox,
        path,
        diagnostics: Vec::new(),
    };
    checker.check_conflicts();
    checker.check_ambiguities();
    checker.check_unclosed_block();
    checker.check_frontmatter();
    checker.check_blocks();
    for entry in &inbox.outline.entries {
        checker.check_list_after_archived_entry(entry);
    }
    checker.check_nesting_outside_entries();
    checker.check_only_prose();
    checker.diagnostics
}

/// Whether a block is part of an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Placement {
    InEntry,
    Loose,
}

struct FileChecker<'a> {
    inbox: &'a OutlinedInbox<'a>,
    path: &'a str,
    diagnostics: Vec<Diagnostic>,
}

impl<'a> FileChecker<'a> {
    fn warn(&mut self, line: usize, message: impl Into<String>, help: impl Into<String>) {
        let lines = &self.inbox.document.lines;
        self.diagnostics
            .push(lines.warning(self.path, line, message, help));
    }

    fn loose_blocks(&self) -> impl Iterator<Item = &'a Block> + use<'a> {
        let OutlinedInbox { document, outline } = self.inbox;
        outline
            .loose_blocks
            .iter()
            .map(|index| &document.blocks[*index])
    }

    fn check_conflicts(&mut self) {
        let document = &self.inbox.document;
        for conflict in &document.conflicts {
            self.diagnostics
                .push(document.lines.conflict_error(self.path, conflict.start));
        }
    }

    fn check_ambiguities(&mut self) {
        for (line, ambiguity) in &self.inbox.outline.ambiguities {
            self.warn(
                *line,
                ambiguity_message(*ambiguity),
                ambiguity_help(*ambiguity),
            );
        }
    }

    fn check_unclosed_block(&mut self) {
        let document = &self.inbox.document;
        let Some(line) = document.unclosed else {
            return;
        };

        let is_fence = blocks::opening_fence(document.lines.all[line].trim_start()).is_some();
        let what = if is_fence { "fence" } else { "comment or tag" };
        let message = format!("unclosed {what}: its entry and all that follows will not run");
        self.warn(line, message, "close it");
    }

    /// Warns about entries between two rules at the top of the file, with no YAML among them.
    fn check_frontmatter(&mut self) {
        let document = &self.inbox.document;
        let frontmatter = &document.lines.all[..document.body_start];
        let has_yaml = frontmatter
            .iter()
            .any(|line| line.contains(':') && !looks_like_entry(line));

        if !has_yaml && let Some(line) = frontmatter.iter().position(|line| looks_like_entry(line))
        {
            let message = "this is read as frontmatter, and will not run";
            self.warn(line, message, "delete the `---` on the first line");
        }
    }

    fn check_blocks(&mut self) {
        let inbox = self.inbox;
        for entry in &inbox.outline.entries {
            for block in &inbox.document.blocks[entry.blocks.clone()] {
                self.check_block(block, Placement::InEntry);
            }
        }
        for block in self.loose_blocks() {
            self.check_block(block, Placement::Loose);
        }
    }

    fn check_block(&mut self, block: &Block, position: Placement) {
        for line in block.lines.clone() {
            self.check_line(block, line, position);
        }
    }

    fn check_line(&mut self, block: &Block, line: usize, position: Placement) {
        let document = &self.inbox.document;
        let text = document.lines.all[line];
        let opener = document.first_line(block);
        let is_first = line == block.lines.start;
        let is_loose = position == Placement::Loose;

        match block.kind {
            BlockKind::Html
                if title::split_heading(text).is_some() || (is_loose && looks_like_entry(text)) =>
            {
                let message = "this is read as part of the HTML above it, not as an entry";
                self.warn(line, message, "put a blank line above it");
            }
            BlockKind::Quote
                if is_loose && is_open_task(text.trim_start_matches(['>', ' ', '\t'])) =>
            {
                let message = "a task in a quote or callout does not run";
                self.warn(line, message, "move it out of the quote");
            }
            BlockKind::Code if !is_first && reopens_fence(opener, text) => {
                let message =
                    "a fence opens inside the one above, which may be unclosed and hide entries";
                let help = "close the fence above, or make it longer than this one";
                self.warn(line, message, help);
            }
            BlockKind::Code
                if is_loose
                    && blocks::opening_fence(opener.trim_start()).is_none()
                    && is_open_task(text) =>
            {
                let message = "this task is indented so far that it is read as code";
                self.warn(line, message, "move it to the margin");
            }
            BlockKind::Comment if markers::is_unknown_marker(text) => {
                let help = format!("write `{}` or `{}`", markers::ENTRY, markers::SECTION);
                self.warn(line, "unknown marker, read as a comment", help);
            }
            // Under an entry's heading a list is text anyway, so a false bullet changes nothing.
            BlockKind::Prose if !is_loose => self.warn_of_false_start(line, false_heading(text)),
            BlockKind::ListItem if is_first => {}
            BlockKind::Prose | BlockKind::ListItem => {
                self.warn_of_false_start(line, false_heading(text).or_else(|| false_bullet(text)));
            }
            _ => {}
        }
    }

    fn warn_of_false_start(&mut self, line: usize, name: Option<&str>) {
        if let Some(name) = name {
            let message = format!("{name} starts no entry, so this is read as text");
            self.warn(line, message, "type `- ` or `# `");
        }
    }

    fn check_list_after_archived_entry(&mut self, entry: &Entry) {
        let document = &self.inbox.document;
        let mut from_marker = document.blocks[entry.blocks.clone()]
            .iter()
            .skip_while(|block| {
                block.kind != BlockKind::Comment
                    || ArchiveMarker::parse(document.first_line(block)).is_none()
            });

        if let Some(item) = from_marker.find(|block| block.kind == BlockKind::ListItem) {
            let message =
                "this list is read as new text of the archived entry above it, which so runs again";
            self.warn(item.lines.start, message, "move that entry below the list");
        }
    }

    fn check_nesting_outside_entries(&mut self) {
        for block in self.loose_blocks() {
            if let Some(too_deep @ Defect::TooDeep { .. }) = block.defect {
                self.diagnostics
                    .push(defect(&self.inbox.document.lines, self.path, too_deep));
            }
        }
    }

    /// Warns about a file that has text but no entries, unless something else explains that.
    fn check_only_prose(&mut self) {
        if !self.inbox.outline.entries.is_empty() || !self.diagnostics.is_empty() {
            return;
        }

        if let Some(prose) = self
            .loose_blocks()
            .find(|block| block.kind == BlockKind::Prose)
        {
            let message = "this is read as a note: the file has no entries";
            self.warn(prose.lines.start, message, "start work with `- ` or `# `");
        }
    }
}

fn ambiguity_message(ambiguity: Ambiguity) -> &'static str {
    match ambiguity {
        Ambiguity::BulletsAsText => {
            "this heading is read as one entry, with the bullets as its text"
        }
        Ambiguity::BulletsAsEntries => {
            "this heading is read as a section, with each bullet an entry"
        }
        Ambiguity::LoneEntryWithList => {
            "this heading is read as one entry, with the list as its text"
        }
        Ambiguity::ListNameOverProse => {
            "this heading names a list, so it is read as a section and its text does not run"
        }
        Ambiguity::NoTitle => "this has no title, so it does not run",
        Ambiguity::CustomCheckbox => "this box is neither open nor ticked, so it does not run",
        Ambiguity::PartlyStruck => "only part of this title is struck through, so it runs",
    }
}

fn ambiguity_help(ambiguity: Ambiguity) -> String {
    match ambiguity {
        Ambiguity::BulletsAsText => marker_help("to run each bullet"),
        Ambiguity::LoneEntryWithList => marker_help("to run each item"),
        Ambiguity::BulletsAsEntries | Ambiguity::ListNameOverProse => {
            marker_help("to keep this reading")
        }
        Ambiguity::NoTitle => "write one on this line".to_owned(),
        Ambiguity::CustomCheckbox => "write `[ ]` to run it, or `[-]`".to_owned(),
        Ambiguity::PartlyStruck => "strike all of it to keep it from running".to_owned(),
    }
}

fn marker_help(effect_of_section: &str) -> String {
    format!(
        "put `{}` under it for one entry, or `{}` {effect_of_section}",
        markers::ENTRY,
        markers::SECTION
    )
}

/// The diagnostic for a defect in a block.
pub(super) fn defect(lines: &Lines, path: &str, defect: Defect) -> Diagnostic {
    match defect {
        Defect::TooDeep { line } => {
            let message =
                format!("lists and quotes are nested beyond the limit of {MAX_NESTING} levels");
            lines.error(path, line, message, "flatten them, or put them in a fence")
        }
        Defect::OpenFence { line } => {
            let help = "close it, and indent all its lines under the list item";
            lines.warning(path, line, "unclosed fence: its entry will not run", help)
        }
    }
}

/// The warning for an entry on `line` that repeats an earlier one. `original` counts from 1.
pub(super) fn duplicate(lines: &Lines, path: &str, line: usize, original: usize) -> Diagnostic {
    let message = format!("this is the same as the entry on line {original}, so the two run once");
    lines.warning(
        path,
        line,
        message,
        "reword it, or set `iterations` on the first",
    )
}

/// A warning if the first of the lines below an entry's options is nearly an option.
pub(super) fn misspelt_option(
    lines: &Lines,
    path: &str,
    mut below_options: Range<usize>,
) -> Option<Diagnostic> {
    let line = below_options.next()?;
    let (key, _) = options::split_key_value(lines.all[line])?;
    if options::known_key(key).is_some() {
        return None;
    }

    let help = format!("write `{}:`", options::suggest_key(key)?);
    let message = format!("`{key}` is no option; it is read as text");
    Some(lines.warning(path, line, message, help))
}

/// A warning for the first of the lines below an entry's options that would be a valid option if
/// it were among them.
pub(super) fn stray_option(
    lines: &Lines,
    path: &str,
    below_options: Range<usize>,
) -> Option<Diagnostic> {
    let mut open_fence = None;
    for line in below_options {
        let text = lines.all[line].trim();
        if let Some(fence) = open_fence {
            if text.starts_with(fence) {
                open_fence = None;
            }
        } else if looks_like_option(text) {
            let help = "move it up to the title, with no blank line between options; in a fence it \
                        is plainly text";
            return Some(lines.warning(path, line, "this is read as text, not as an option", help));
        } else {
            open_fence = blocks::opening_fence(text);
        }
    }
    None
}

/// Whether `line` is a valid option and not prose, which has capitals and spaces as in
/// `After: the build, rest`.
fn looks_like_option(line: &str) -> bool {
    let Some((key, value)) = options::parse_line(line) else {
        return false;
    };
    let is_prose = !line.contains(key) || value.replace(", ", ",").contains(' ');
    !is_prose && OptionsBuilder::default().set(key, value).is_ok()
}

/// Whether `line` is a heading or a list item with something after its marks.
fn looks_like_entry(line: &str) -> bool {
    let after_heading = title::split_heading(line).map(|(_, rest)| rest);
    let after_bullet = title::split_bullet(line).map(|(_, rest)| rest);
    after_heading
        .or(after_bullet)
        .is_some_and(|rest| !rest.is_empty())
}

/// Whether `line` is a list item with a checkbox, and is not closed.
fn is_open_task(line: &str) -> bool {
    let title = Title::of_list_item(line);
    title::split_bullet(line).is_some() && title.has_checkbox && title.state != TitleState::Closed
}

/// Whether `line`, inside the fence that `opener` began, would itself open one just like it.
fn reopens_fence(opener: &str, line: &str) -> bool {
    let Some(fence) = blocks::opening_fence(opener) else {
        return false;
    };
    let has_language = line.trim_end().len() > fence.len();
    blocks::opening_fence(line) == Some(fence) && has_language
}

/// Names what `line` starts with, if that may have been meant to start a heading.
fn false_heading(line: &str) -> Option<&'static str> {
    if line.starts_with('＃') {
        return Some("a full-width number sign");
    }
    let visible = line.strip_prefix(['\u{feff}', '\u{200b}'])?;
    looks_like_entry(visible).then_some("an invisible character before the marker")
}

/// Names what `line` starts with, if that looks like a bullet but is none.
fn false_bullet(line: &str) -> Option<&'static str> {
    match line.chars().next()? {
        '－' | '＊' | '＋' => Some("a full-width bullet"),
        '０'..='９' if line.contains(['．', '.']) => Some("a full-width number"),
        '•' | '・' | '–' | '—' | '−' | '☐' => Some("a typographic bullet"),
        '[' | '［' if Title::of_list_item(line).has_checkbox => Some("a box with no bullet"),
        '-' | '*'
            if title::split_bullet(line).is_none()
                && Title::of_list_item(&line[1..]).has_checkbox =>
        {
            Some("a bullet with no space after it")
        }
        _ => None,
    }
}
