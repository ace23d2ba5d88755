//! Builds markdown block by block.
//!
//! Only [`Writer::checkboxes`] can write a checkbox's marker, so no other text can forge one.

use crate::base::{paths, text};
use crate::model::stored::Item;
use crate::report::checkboxes::{self, Checkbox};

const MAX_QUOTE_CHARS: usize = 1200;
const MAX_TITLE_CHARS: usize = 160;

/// How a page shows checkboxes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckboxStyle {
    /// With the markers by which fbatch finds ticks.
    WithMarkers,
    WithoutMarkers,
    Omitted,
}

/// A markdown page, or a part of one, that is being written.
pub struct Writer {
    /// The page's directory, from the project root. Links are relative to it.
    dir: String,
    checkbox_style: CheckboxStyle,
    has_checkboxes: bool,
    keeps_comments: bool,
    text: String,
}

impl Writer {
    pub fn new(dir: String, checkbox_style: CheckboxStyle) -> Self {
        Self {
            dir,
            checkbox_style,
            has_checkboxes: false,
            keeps_comments: false,
            text: String::new(),
        }
    }

    /// A writer for a page in which fbatch never looks for markers, so comments can stay whole.
    pub fn keeping_comments() -> Self {
        Self {
            keeps_comments: true,
            ..Self::new(String::new(), CheckboxStyle::Omitted)
        }
    }

    /// Takes out what has been written. It is empty, or ends with one newline.
    pub fn take(&mut self) -> String {
        let mut text = std::mem::take(&mut self.text);
        text.truncate(text.trim_end().len());
        if !text.is_empty() {
            text.push('\n');
        }
        text
    }

    /// Whether a checkbox has been written, even if it was taken out since.
    pub fn has_checkboxes(&self) -> bool {
        self.has_checkboxes
    }

    /// Writes one or more lines directly under the previous one.
    pub fn line(&mut self, markdown: &str) {
        let markdown = markdown.trim_end();
        if self.keeps_comments {
            self.text += markdown;
        } else {
            self.text += &break_comments(markdown);
        }
        self.text.push('\n');
    }

    /// Writes one item of a list.
    pub fn bullet(&mut self, markdown: &str) {
        self.line(&format!("- {markdown}"));
    }

    pub fn bullets(&mut self, items: impl IntoIterator<Item = String>) {
        for item in items {
            self.bullet(&item);
        }
    }

    /// Ends a list or a run of lines with a blank line.
    pub fn end_block(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// Writes a block between blank lines, unless it is empty.
    pub fn block(&mut self, markdown: &str) {
        if !markdown.trim().is_empty() {
            self.end_block();
            self.line(markdown);
            self.end_block();
        }
    }

    /// Writes a paragraph that a list may follow directly, unless it is empty.
    pub fn lead_in(&mut self, markdown: &str) {
        self.end_block();
        if !markdown.trim().is_empty() {
            self.line(markdown);
        }
    }

    /// Writes the heading of one item within a section.
    pub fn heading(&mut self, markdown: &str) {
        self.block(&format!("### {markdown}"));
    }

    /// Writes the start of a worker's text as a quotation.
    pub fn quote(&mut self, worker_text: &str, max_lines: usize) {
        let plain = strip_markup(&text::truncate(worker_text.trim(), MAX_QUOTE_CHARS));
        let lines: Vec<_> = plain
            .lines()
            .take(max_lines)
            .map(|line| format!("> {}", escape(line)))
            .collect();

        let mut quotation = lines.join("  \n");
        if plain.lines().nth(max_lines).is_some() {
            quotation += " …";
        }
        self.block(&quotation);
    }

    /// Writes a line for each checkbox.
    ///
    /// Only more checkboxes or a new block may follow, because a line directly under a checkbox is
    /// read as text that the user typed.
    pub fn checkboxes(&mut self, checkboxes: &[Checkbox]) {
        self.indented_checkboxes("", checkboxes);
    }

    /// As [`Self::checkboxes`], but as a part of the list item above.
    pub fn nested_checkboxes(&mut self, checkboxes: &[Checkbox]) {
        self.indented_checkboxes("  ", checkboxes);
    }

    fn indented_checkboxes(&mut self, indent: &str, checkboxes: &[Checkbox]) {
        for Checkbox { id, label, .. } in checkboxes {
            let marker = match self.checkbox_style {
                CheckboxStyle::WithMarkers => checkboxes::marker(id),
                CheckboxStyle::WithoutMarkers => String::new(),
                CheckboxStyle::Omitted => return,
            };
            self.text += format!("{indent}- [ ] {label} {marker}").trim_end();
            self.text.push('\n');
            self.has_checkboxes = true;
        }
    }

    /// Returns a link from this page to `path`, which is from the project root.
    pub fn link(&self, label: &str, path: &str) -> String {
        link(label, &paths::relative(&self.dir, path))
    }
}

/// Returns a link with a plain-text label to a relative path.
pub fn link(label: &str, path: &str) -> String {
    format!(
        "[{}]({})",
        text::escape_markdown(label),
        text::link_target(path)
    )
}

/// Escapes a message for one line of a page. What is between backticks stays code.
pub fn escape(message: &str) -> String {
    text::escape_markdown_keeping_code(message)
}

/// Escapes a message, and ends it with exactly one full stop.
pub fn sentence(message: &str) -> String {
    escape(message.trim_end().trim_end_matches('.')) + "."
}

/// The start of a title or a note, in quotation marks.
pub fn quoted(text: &str, max_chars: usize) -> String {
    format!("“{}”", escape(&text::truncate(text, max_chars)))
}

/// An item's title for a heading or a list.
pub fn title(item: &Item) -> String {
    escape(&text::truncate(&item.title, MAX_TITLE_CHARS))
}

/// The start of a worker's text, on one line.
pub fn excerpt(worker_text: &str, max_chars: usize) -> String {
    let line = text::one_line(&strip_markup(worker_text));
    escape(&text::truncate(&line, max_chars))
}

/// Breaks up the start of every comment, even in code, since markers are found line by line.
pub fn break_comments(markdown: &str) -> String {
    markdown.replace("<!--", "<! --")
}

/// Removes blank lines, fences, heading marks and bold, which agents favour and escaping would
/// show.
fn strip_markup(worker_text: &str) -> String {
    let mut plain = String::new();
    for line in text::strip_control(worker_text).lines().map(str::trim) {
        let is_fence = line.starts_with("```") && !line.contains(' ');
        if line.is_empty() || is_fence {
            continue;
        }

        let heading_text = line.trim_start_matches('#').strip_prefix(' ');
        plain += &strip_bold(heading_text.unwrap_or(line));
        plain.push('\n');
    }
    plain
}

/// Removes the stars from a line if all of them mark bold text, as those in `a**2` do not.
fn strip_bold(line: &str) -> String {
    let parts: Vec<_> = line.split("**").collect();
    let (pairs, after_last) = parts.as_chunks();

    if after_last.len() == 1 && pairs.iter().all(|[before, inside]| is_bold(before, inside)) {
        parts.concat()
    } else {
        line.to_owned()
    }
}

fn is_bold(before: &str, inside: &str) -> bool {
    inside.starts_with(is_word_char)
        && !before.ends_with(is_word_char)
        && !inside.ends_with([' ', '('])
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '`'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agents_markup_is_removed() {
        let text = "## Summary\n\n- **Changed** `a.rs`, **twice**\n```sh\nmake\n```\n";
        assert_eq!(
            strip_markup(text),
            "Summary\n- Changed `a.rs`, twice\nmake\n"
        );
    }

    #[test]
    fn signs_that_are_not_markup_stay() {
        let text =
            "a**2 + b**2\nsrc/**/*.rs docs/**\n#12 is fixed\nf(**a) g(**b)\n`**a` or `**b`\n";
        assert_eq!(strip_markup(text), text);
    }
}
