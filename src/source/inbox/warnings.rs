//! Nothing that looks like work is passed over in silence: each doubtful reading names its line and its fix.

use std::ops::Range;

use super::Inbox;
use super::blocks::{self, Block, BlockKind, Defect};
use super::content::{self, ArchiveMarker, ENTRY_MARKER, SECTION_MARKER};
use super::outline::{Ambiguity, LIST_ITEM_LEVEL};
use super::title::{self, Title, TitleState};
use crate::base::diagnostic::Diagnostic;
use crate::base::limits;
use crate::source::options;

impl Inbox<'_> {
    /// The problems of the file as a whole, and of what lies between its entries.
    pub(super) fn doubts(&self, path: &str) -> Vec<Diagnostic> {
        let document = &self.document;
        let lines = &self.document.lines;
        let mut problems: Vec<_> = document
            .conflicts
            .iter()
            .map(|at| lines.conflict_error(path, at.start))
            .collect();
        let mut warn = |line: usize, message: &str, help: &str| {
            problems.push(lines.warning(path, line, message, help))
        };
        for (line, doubt) in &self.outline.ambiguities {
            let (message, help) = explain(*doubt);
            warn(*line, message, &help);
        }
        if let Some(line) = document.unclosed {
            let what = if blocks::opening_fence(lines.all[line].trim_start()).is_some() {
                "fence"
            } else {
                "comment or tag"
            };
            warn(
                line,
                &format!("unclosed {what}: its entry and all that follows will not run"),
                "close it",
            );
        }
        let frontmatter = &lines.all[..document.body_start];
        if frontmatter
            .iter()
            .all(|line| !line.contains(':') || is_work(line))
            && let Some(line) = frontmatter.iter().position(|line| is_work(line))
        {
            warn(
                line,
                "this is read as frontmatter, and will not run",
                "delete the `---` on the first line",
            );
        }
        let in_entries = self
            .outline
            .entries
            .iter()
            .flat_map(|entry| entry.blocks.clone())
            .map(|at| (at, true));
        for (at, in_entry) in
            in_entries.chain(self.outline.loose_blocks.iter().map(|at| (*at, false)))
        {
            self.look_into(&document.blocks[at], in_entry, &mut warn);
        }
        for entry in &self.outline.entries {
            let is_sealed = |block: &&Block| {
                block.kind == BlockKind::Comment
                    && ArchiveMarker::parse(document.first_line(block)).is_some()
            };
            let mut below = document.blocks[entry.blocks.clone()]
                .iter()
                .skip_while(|block| !is_sealed(block));
            if let Some(item) = below.find(|block| block.kind == BlockKind::ListItem) {
                let message = "this list is read as new text of the archived entry above it, which so runs again";
                warn(item.lines.start, message, "move that entry below the list");
            }
        }
        for block in self
            .outline
            .loose_blocks
            .iter()
            .map(|at| &document.blocks[*at])
        {
            problems.extend(self.flaw(path, block).filter(Diagnostic::is_error));
        }
        let mut loose = self
            .outline
            .loose_blocks
            .iter()
            .map(|at| &document.blocks[*at]);
        if self.outline.entries.is_empty()
            && problems.is_empty()
            && let Some(prose) = loose.find(|block| block.kind == BlockKind::Prose)
        {
            let message = "this is read as a note: the file has no entries";
            let help = "start work with `- ` or `# `";
            problems.push(lines.warning(path, prose.lines.start, message, help));
        }
        problems
    }

    pub(super) fn flaw(&self, path: &str, block: &Block) -> Option<Diagnostic> {
        let lines = &self.document.lines;
        block.defect.map(|(flaw, line)| match flaw {
            Defect::TooDeep => {
                let message = format!(
                    "lists and quotes are nested beyond the limit of {} levels",
                    limits::MAX_NESTING
                );
                lines.error(path, line, message, "flatten them, or put them in a fence")
            }
            Defect::OpenFence => {
                let help = "close it, and indent all its lines under the list item";
                lines.warning(path, line, "unclosed fence: its entry will not run", help)
            }
        })
    }

    fn look_into(&self, block: &Block, in_entry: bool, warn: &mut dyn FnMut(usize, &str, &str)) {
        let first = self.document.first_line(block);
        for (at, line) in block
            .lines
            .clone()
            .map(|at| (at, self.document.lines.all[at]))
        {
            match block.kind {
                BlockKind::Html if title::heading(line).is_some() || !in_entry && is_work(line) => {
                    warn(
                        at,
                        "this is read as part of the HTML above it, not as an entry",
                        "put a blank line above it",
                    );
                }
                BlockKind::Quote
                    if !in_entry && is_task(line.trim_start_matches(['>', ' ', '\t'])) =>
                {
                    warn(
                        at,
                        "a task in a quote or callout does not run",
                        "move it out of the quote",
                    );
                }
                BlockKind::Code if at > block.lines.start && reopens(first, line) => {
                    let message = "a fence opens inside the one above, which may be unclosed and hide entries";
                    warn(
                        at,
                        message,
                        "close the fence above, or make it longer than this one",
                    );
                }
                BlockKind::Code
                    if !in_entry
                        && blocks::opening_fence(first.trim_start()).is_none()
                        && is_task(line) =>
                {
                    warn(
                        at,
                        "this task is indented so far that it is read as code",
                        "move it to the margin",
                    );
                }
                BlockKind::Comment
                    if content::marker(line).is_some_and(|words| !is_known_marker(words)) =>
                {
                    warn(
                        at,
                        "unknown marker, read as a comment",
                        &format!("write `{ENTRY_MARKER}` or `{SECTION_MARKER}`"),
                    );
                }
                BlockKind::Prose | BlockKind::ListItem
                    if at > block.lines.start || block.kind == BlockKind::Prose =>
                {
                    if let Some(name) =
                        false_marker(line, in_entry && block.kind == BlockKind::Prose)
                    {
                        warn(
                            at,
                            &format!("{name} starts no entry, so this is read as text"),
                            "type `- ` or `# `",
                        );
                    }
                }
                _ => {}
            }
        }
    }

    /// A warning for the first line after an entry's options, if it nearly is one.
    pub(super) fn near_miss(&self, path: &str, line: usize) -> Option<Diagnostic> {
        let (key, _) = options::split_key_value(self.document.lines.all.get(line)?)?;
        let help = format!(
            "write `{}:`",
            options::suggest_key(key).filter(|_| options::known_key(key).is_none())?
        );
        Some(self.document.lines.warning(
            path,
            line,
            format!("`{key}` is no option; it is read as text"),
            help,
        ))
    }

    /// A warning for the first line of an entry's text that would be a sound option if it stood under the title.
    pub(super) fn stray_option(&self, path: &str, text: Range<usize>) -> Option<Diagnostic> {
        let lines = &self.document.lines;
        let mut open = None;
        let is_option = |at: &usize| {
            let line = lines.all[*at].trim();
            let outside = open.is_none();
            open = match open {
                Some(fence) => Some(fence).filter(|fence| !line.starts_with(*fence)),
                None => blocks::opening_fence(line),
            };
            // Prose has capitals and spaces: `After: the build, rest` sets nothing.
            let option = options::parse_line(line).filter(|(key, _)| outside && line.contains(key));
            option.is_some_and(|(key, value)| {
                !value.replace(", ", ",").contains(' ')
                    && options::OptionsBuilder::default().set(key, value).is_ok()
            })
        };
        let at = text.into_iter().find(is_option)?;
        let help = "move it up to the title, with no blank line between options; in a fence it is plainly text";
        Some(lines.warning(path, at, "this is read as text, not as an option", help))
    }
}

fn explain(doubt: Ambiguity) -> (&'static str, String) {
    let choose = |other: &str| {
        format!("put `{ENTRY_MARKER}` under it for one entry, or `{SECTION_MARKER}` {other}")
    };
    match doubt {
        Ambiguity::BulletsAsText => (
            "this heading is read as one entry, with the bullets as its text",
            choose("to run each bullet"),
        ),
        Ambiguity::BulletsAsEntries => (
            "this heading is read as a section, with each bullet an entry",
            choose("to keep this reading"),
        ),
        Ambiguity::LoneEntryWithList => (
            "this heading is read as one entry, with the list as its text",
            choose("to run each item"),
        ),
        Ambiguity::NameOverProse => (
            "this heading names a list, so it is read as a section and its text does not run",
            choose("to keep this reading"),
        ),
        Ambiguity::NoTitle => (
            "this has no title, so it does not run",
            "write one on this line".into(),
        ),
        Ambiguity::CustomBox => (
            "this box is neither open nor ticked, so it does not run",
            "write `[ ]` to run it, or `[-]`".into(),
        ),
        Ambiguity::PartlyStruck => (
            "only part of this title is struck through, so it runs",
            "strike all of it to keep it from running".into(),
        ),
    }
}

fn is_known_marker(words: &str) -> bool {
    let word = words.split(' ').next().unwrap_or(words);
    ["entry", "section", "verbatim", "filed"]
        .iter()
        .any(|known| known.eq_ignore_ascii_case(word))
}

fn is_work(line: &str) -> bool {
    title::heading(line)
        .or(title::bullet(line).map(|(_, rest)| (LIST_ITEM_LEVEL, rest)))
        .is_some_and(|(_, rest)| !rest.is_empty())
}

fn is_task(line: &str) -> bool {
    let title = Title::of_list_item(line);
    title::bullet(line).is_some() && title.has_checkbox && title.state != TitleState::Closed
}

/// Whether `line`, inside the fence that `opener` began, would itself open one just like it.
fn reopens(opener: &str, line: &str) -> bool {
    blocks::opening_fence(opener).is_some_and(|fence| {
        blocks::opening_fence(line) == Some(fence) && line.trim_end().len() > fence.len()
    })
}

/// What `line` starts with, if that looks like the marker of an entry but is none.
fn false_marker(line: &str, under_heading: bool) -> Option<&'static str> {
    let tight_box = line
        .strip_prefix(['-', '*'])
        .is_some_and(|rest| Title::of_list_item(rest).has_checkbox);
    match line.chars().next()? {
        '＃' => Some("a full-width number sign"),
        '\u{feff}' | '\u{200b}' if is_work(&line[3..]) => {
            Some("an invisible character before the marker")
        }
        // Under a heading, a list is text anyway.
        _ if under_heading => None,
        '－' | '＊' | '＋' => Some("a full-width bullet"),
        '０'..='９' if line.contains(['．', '.']) => Some("a full-width number"),
        '•' | '・' | '–' | '—' | '−' | '☐' => Some("a typographic bullet"),
        '[' | '［' if Title::of_list_item(line).has_checkbox => Some("a box with no bullet"),
        '-' | '*' if tight_box && title::bullet(line).is_none() => {
            Some("a bullet with no space after it")
        }
        _ => None,
    }
}
