//! A design file: where its YAML is, what that holds, and how to change one key in it.

use std::cell::OnceCell;
use std::ops::Range;
use std::path::Path;

use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use serde_json::{Map, Value};

use super::flow_style::{self, Quoting};
use super::value_span::ValueSpan;
use super::yaml::{self, YamlError, YamlErrorKind};
use super::{NEXT_ACTION, TITLE};
use crate::base::diagnostic::Diagnostic;
use crate::base::text;
use crate::source::lines::{self, Lines};

const MAX_YAML_MESSAGE_CHARS: usize = 300;

/// A YAML file, or a markdown file with frontmatter.
pub struct DesignFile<'a> {
    pub path: &'a str,
    pub lines: Lines<'a>,
    /// The top-level keys and values. Empty until the YAML has been read.
    pub data: Map<String, Value>,
    yaml_lines: Range<usize>,
    /// The line of `next_action`, if the fast path read the YAML.
    fast_path_action_line: Option<usize>,
    /// Where `next_action` is. It is cached, because finding it takes a parse of its own.
    action_span: OnceCell<Option<ValueSpan>>,
}

impl<'a> DesignFile<'a> {
    /// Finds a file's YAML and parses it.
    pub fn parse(path: &'a str, text: &'a str) -> Result<Self, Diagnostic> {
        let mut file = Self::find_yaml(path, text)?;
        file.parse_yaml()?;
        Ok(file)
    }

    /// Finds a file's YAML, without parsing it yet.
    pub fn find_yaml(path: &'a str, text: &'a str) -> Result<Self, Diagnostic> {
        let lines = Lines::new(text);
        if let Some(conflict) = lines.conflicts().first() {
            return Err(lines.conflict_error(path, conflict.start));
        }

        let yaml_lines = if is_yaml_file(path) {
            0..lines.len()
        } else if let Some(end) = lines.frontmatter_end() {
            1..end
        } else if lines.opens_frontmatter() {
            let message = "the frontmatter is not closed";
            return Err(lines.error(path, 0, message, "end it with a line of `---`"));
        } else {
            0..0
        };

        Ok(Self {
            path,
            lines,
            data: Map::new(),
            yaml_lines,
            fast_path_action_line: None,
            action_span: OnceCell::new(),
        })
    }

    /// Fills in `data` with the YAML parser.
    pub fn parse_yaml(&mut self) -> Result<(), Diagnostic> {
        let parsed = if is_yaml_file(self.path) {
            yaml::parse(self.yaml())
        } else {
            yaml::parse_frontmatter(self.yaml())
        };
        self.data = parsed
            .and_then(yaml::into_mapping)
            .map_err(|error| self.explain(&error))?;

        // With a lookalike character, YAML is often still valid but says something else.
        let action = self.data.get(NEXT_ACTION).and_then(Value::as_object);
        let mut keys = self
            .data
            .keys()
            .chain(action.into_iter().flat_map(Map::keys));
        if keys.any(|key| find_lookalike(key).is_some())
            && let Some(error) = self.lookalike_error()
        {
            return Err(error);
        }
        Ok(())
    }

    /// Fills in `data` with what the fast path read. `action_line` is counted within the YAML.
    pub fn set_fast_path_data(&mut self, data: Map<String, Value>, action_line: usize) {
        self.data = data;
        self.fast_path_action_line = Some(self.yaml_lines.start + action_line);
    }

    pub fn is_from_fast_path(&self) -> bool {
        self.fast_path_action_line.is_some()
    }

    /// The part of the file that is YAML.
    pub fn yaml(&self) -> &'a str {
        self.lines.slice(self.yaml_lines.clone())
    }

    /// The design's `title`, or else its first heading, or else its file name.
    pub fn title(&self) -> String {
        let title = self.data.get(TITLE).and_then(yaml::scalar_text);
        let mut title = text::one_line(&title.unwrap_or_default());
        if title.is_empty() {
            title = text::one_line(&self.first_heading());
        }
        if title.is_empty() {
            let name = Path::new(self.path).file_stem().unwrap_or_default();
            title = text::one_line(&name.to_string_lossy());
        }
        title
    }

    /// The text of the first heading below the frontmatter. Empty if there is none.
    fn first_heading(&self) -> String {
        let body_start = self.lines.len().min(self.yaml_lines.end + 1);
        let body = self.lines.slice(body_start..self.lines.len());
        let from_heading = Parser::new(body)
            .skip_while(|event| !matches!(event, Event::Start(Tag::Heading { .. })));

        let mut heading = String::new();
        for event in from_heading {
            match event {
                Event::Text(text) | Event::Code(text) => heading += &text,
                Event::SoftBreak => heading.push(' '),
                Event::End(TagEnd::Heading(_)) => break,
                _ => {}
            }
        }
        heading
    }

    /// Finds a top-level key and its value in the YAML.
    pub fn locate(&self, key: &str) -> Option<ValueSpan> {
        if key == NEXT_ACTION {
            self.action_span
                .get_or_init(|| ValueSpan::find(self.yaml(), key))
                .clone()
        } else {
            ValueSpan::find(self.yaml(), key)
        }
    }

    /// The line of a top-level key, or else the first line of the YAML.
    pub fn line_of(&self, key: &str) -> usize {
        if key == NEXT_ACTION
            && let Some(line) = self.fast_path_action_line
        {
            return line;
        }

        let offset = match self.locate(key) {
            Some(span) => span.key_start,
            None => self.yaml().find(key).unwrap_or(0),
        };
        self.yaml_lines.start + self.yaml()[..offset].matches('\n').count()
    }

    /// Returns the whole text with the top-level `key` set to `value`.
    ///
    /// It is an error if the result would parse to other data than that.
    pub fn with_value(&self, key: &str, value: &Value) -> Result<String, Diagnostic> {
        let span = self.locate(key);
        let mut expected = self.data.clone();
        expected.insert(key.to_owned(), value.clone());

        for quoting in [Quoting::WhereNeeded, Quoting::Always] {
            let value = flow_style::write(value, quoting);
            let edited = match &span {
                Some(span) => self.with_yaml(&span.replace(self.yaml(), &value)),
                None => self.with_yaml(&self.yaml_with_line(&format!("{key}: {value}"))),
            };
            if DesignFile::parse(self.path, &edited).is_ok_and(|file| file.data == expected) {
                return Ok(edited);
            }
        }

        let message = format!("`{key}` cannot be changed on its own");
        let help =
            format!("write `{key}` on one line of the YAML, with no anchor that another key uses");
        Err(self.error(self.line_of(key), message, help))
    }

    /// The YAML with one more line. It ends with a line ending only if it did before.
    fn yaml_with_line(&self, line: &str) -> String {
        let yaml = self.yaml();
        let ending = self.lines.ending();
        if yaml.is_empty() || yaml.ends_with('\n') {
            [yaml, line, ending].concat()
        } else {
            [yaml, ending, line].concat()
        }
    }

    /// The whole text with other YAML.
    fn with_yaml(&self, yaml: &str) -> String {
        let above = &self.lines.text[..self.lines.offset(self.yaml_lines.start)];
        let below = &self.lines.text[self.lines.offset(self.yaml_lines.end)..];
        [above, yaml, below].concat()
    }

    pub fn error(
        &self,
        line: usize,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Diagnostic {
        self.lines.error(self.path, line, message, help)
    }

    pub fn warning(
        &self,
        line: usize,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Diagnostic {
        self.lines.warning(self.path, line, message, help)
    }

    /// Turns the parser's error into a diagnostic with the most likely fix.
    fn explain(&self, error: &YamlError) -> Diagnostic {
        let last_line = self.yaml_lines.end.saturating_sub(1);
        let line = last_line.min(self.yaml_lines.start + error.line);
        let is_indented_by_tab = self
            .lines
            .get(line)
            .trim_start_matches(' ')
            .starts_with('\t');

        let help = if error.kind == YamlErrorKind::TooLarge {
            "make it smaller"
        } else if let Some(lookalike) = self.lookalike_error() {
            return lookalike;
        } else if is_indented_by_tab {
            "indent with spaces: YAML allows no tab here"
        } else {
            "fix it here or just above; text with `: ` in it, or that starts with a sign, needs \
             quotes"
        };

        let reason = text::truncate(&error.message, MAX_YAML_MESSAGE_CHARS);
        self.error(line, format!("the YAML cannot be read: {reason}"), help)
    }

    /// The error for the first line of the YAML that has a lookalike character.
    fn lookalike_error(&self) -> Option<Diagnostic> {
        self.yaml_lines.clone().find_map(|line| {
            let name = find_lookalike(self.lines.all[line])?;
            let message = format!("{name} means nothing to YAML");
            Some(self.error(line, message, "type the ordinary character"))
        })
    }
}

fn is_yaml_file(path: &str) -> bool {
    let extension = Path::new(path).extension().unwrap_or_default();
    extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml")
}

/// Names a character that `line` has where YAML needs an ordinary space or colon.
fn find_lookalike(line: &str) -> Option<&'static str> {
    let line = line.trim_start_matches([' ', '-']);
    let space = line
        .split(':')
        .find_map(|part| lines::space_lookalike(part.chars().next()?));
    let has_wide_colon = line.starts_with("next_action：") || line.starts_with("type：");
    space.or(has_wide_colon.then_some("a full-width colon"))
}
