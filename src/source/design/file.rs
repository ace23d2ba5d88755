//! A design file, parsed. An edit is returned only if the result parses to the same data but for one key.

use std::cell::OnceCell;
use std::ops::Range;
use std::path::Path;

use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use serde_json::{Map, Value};

use super::splice::{self, ValueSpan};
use super::yaml::{self, YamlError};
use crate::base::diagnostic::Diagnostic;
use crate::base::text;
use crate::source::lines::{self, Lines};

pub struct DesignFile<'a> {
    pub path: &'a str,
    pub lines: Lines<'a>,
    /// The lines that are YAML.
    yaml: Range<usize>,
    pub data: Map<String, Value>,
    /// The line of `next_action`, if the YAML was too simple to need the parser.
    pub plain_line: Option<usize>,
    /// Where `next_action` stands. Finding it takes a parse of its own.
    action: OnceCell<Option<ValueSpan>>,
}

pub fn is_yaml(path: &str) -> bool {
    let extension = Path::new(path).extension();
    extension.is_some_and(|extension| {
        extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml")
    })
}

impl<'a> DesignFile<'a> {
    /// Finds the YAML, without parsing it yet.
    pub fn split(path: &'a str, text: &'a str) -> Result<Self, Diagnostic> {
        let lines = Lines::new(text);
        if let Some(conflict) = lines.conflicts().first() {
            return Err(lines.conflict_error(path, conflict.start));
        }
        let yaml = match lines.frontmatter_end() {
            _ if is_yaml(path) => 0..lines.len(),
            Some(end) => 1..end,
            None if lines.opens_frontmatter() => {
                return Err(lines.error(
                    path,
                    0,
                    "the frontmatter is not closed",
                    "end it with a line of `---`",
                ));
            }
            None => 0..0,
        };
        Ok(Self {
            path,
            lines,
            yaml,
            data: Map::new(),
            plain_line: None,
            action: OnceCell::new(),
        })
    }

    pub fn parse(mut self) -> Result<Self, Diagnostic> {
        let parse = if is_yaml(self.path) {
            yaml::parse
        } else {
            yaml::parse_frontmatter
        };
        match parse(self.yaml()).map_err(|fault| self.explain(&fault))? {
            Value::Object(data) => self.data = data,
            Value::Null => {}
            _ => {
                return Err(self.explain(&YamlError {
                    line: 0,
                    message: "it is not a mapping of keys to values".into(),
                }));
            }
        }
        // With such a character YAML is often still valid, but says something else.
        let action = self.data.get(super::NEXT_ACTION).and_then(Value::as_object);
        let mut keys = self
            .data
            .keys()
            .chain(action.into_iter().flat_map(Map::keys));
        match keys
            .any(|key| lookalike(key).is_some())
            .then(|| self.lookalike())
            .flatten()
        {
            Some(problem) => Err(problem),
            None => Ok(self),
        }
    }

    /// With what [`super::plain`] has read. `line` is counted within the YAML.
    pub fn vouched_for(self, data: Map<String, Value>, line: usize) -> Self {
        Self {
            data,
            plain_line: Some(self.yaml.start + line),
            ..self
        }
    }

    pub fn locate(&self, key: &str) -> Option<ValueSpan> {
        let find = || ValueSpan::find(self.yaml(), key);
        if key == super::NEXT_ACTION {
            self.action.get_or_init(find).clone()
        } else {
            find()
        }
    }

    pub fn yaml(&self) -> &'a str {
        self.lines.slice(self.yaml.clone())
    }

    fn explain(&self, fault: &YamlError) -> Diagnostic {
        let at = (self.yaml.start + fault.line).min(self.yaml.end.saturating_sub(1));
        let line = self.lines.all.get(at).unwrap_or(&"");
        let help = if fault.message.contains("limit") {
            "make it smaller"
        } else if let Some(problem) = self.lookalike() {
            return problem;
        } else if line.trim_start_matches(' ').starts_with('\t') {
            "indent with spaces: YAML allows no tab here"
        } else {
            "fix it here or just above; text with `: ` in it, or that starts with a sign, needs quotes"
        };
        self.lines.error(
            self.path,
            at,
            format!(
                "the YAML cannot be read: {}",
                text::truncate(&fault.message, 300)
            ),
            help,
        )
    }

    fn lookalike(&self) -> Option<Diagnostic> {
        let (at, name) = self
            .yaml
            .clone()
            .find_map(|at| Some((at, lookalike(self.lines.all[at])?)))?;
        Some(self.lines.error(
            self.path,
            at,
            format!("{name} means nothing to YAML"),
            "type the ordinary character",
        ))
    }

    pub fn title(&self) -> String {
        let title = self
            .data
            .get("title")
            .and_then(super::scalar)
            .map(|title| text::one_line(&title));
        let name = || {
            text::one_line(
                &Path::new(self.path)
                    .file_stem()
                    .unwrap_or_default()
                    .to_string_lossy(),
            )
        };
        title
            .filter(|title| !title.is_empty())
            .or_else(|| self.heading())
            .unwrap_or_else(name)
    }

    fn heading(&self) -> Option<String> {
        let body = self
            .lines
            .slice((self.yaml.end + 1).min(self.lines.len())..self.lines.len());
        let events = Parser::new(body)
            .skip_while(|event| !matches!(event, Event::Start(Tag::Heading { .. })));
        let words = events.take_while(|event| !matches!(event, Event::End(TagEnd::Heading(_))));
        let title: String = words
            .filter_map(|event| match event {
                Event::Text(text) | Event::Code(text) => Some(text.into_string()),
                Event::SoftBreak => Some(" ".into()),
                _ => None,
            })
            .collect();
        Some(text::one_line(&title)).filter(|title| !title.is_empty())
    }

    /// The line on which `key` stands.
    pub fn line_of(&self, key: &str) -> usize {
        if let Some(line) = self.plain_line.filter(|_| key == super::NEXT_ACTION) {
            return line;
        }
        let offset = self
            .locate(key)
            .map(|site| site.key)
            .or_else(|| self.yaml().find(key));
        self.yaml.start + self.yaml()[..offset.unwrap_or(0)].matches('\n').count()
    }

    /// The whole text with `key` set to `value`.
    pub fn with_value(&self, key: &str, value: &Value) -> Result<String, Diagnostic> {
        let text = self.lines.text;
        let yaml = self.yaml();
        let ending = self.lines.ending();
        let start = self.lines.offset(self.yaml.start);
        let site = self.locate(key);
        let mut expected = self.data.clone();
        expected.insert(key.to_owned(), value.clone());
        let edited = [false, true].into_iter().find_map(|quoted| {
            let value = splice::to_flow_style(value, quoted);
            let new = match &site {
                Some(site) => site.replace(yaml, &value),
                None if yaml.is_empty() || yaml.ends_with('\n') => {
                    format!("{yaml}{key}: {value}{ending}")
                }
                None => format!("{yaml}{ending}{key}: {value}"),
            };
            let new = [&text[..start], &new, &text[start + yaml.len()..]].concat();
            DesignFile::split(self.path, &new)
                .and_then(DesignFile::parse)
                .is_ok_and(|file| file.data == expected)
                .then_some(new)
        });
        edited.ok_or_else(|| {
            let help = format!(
                "write `{key}` on one line of the YAML, with no anchor that another key uses"
            );
            self.lines.error(
                self.path,
                self.line_of(key),
                format!("`{key}` cannot be changed on its own"),
                help,
            )
        })
    }
}

/// The name of a character that stands in `line` where YAML needs a space or a colon.
fn lookalike(line: &str) -> Option<&'static str> {
    let line = line.trim_start_matches([' ', '-']);
    let after_colons = line.split(':').skip(1);
    let space = [line]
        .into_iter()
        .chain(after_colons)
        .find_map(|part| lines::space_lookalike(part.chars().next()?));
    space.or(
        (line.starts_with("next_action：") || line.starts_with("type："))
            .then_some("a full-width colon"),
    )
}
