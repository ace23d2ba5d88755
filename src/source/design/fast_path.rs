//! A fast path that reads the usual design without the YAML parser.
//!
//! It exists for speed alone. For 10,000 idle designs the parser takes 105 ms of processor time,
//! or 168 ms as frontmatter, and this takes 29 ms. On two cores that would slow `fbatch list`
//! (184 ms) by 20 to 40%.
//!
//! It accepts only YAML so simple that it cannot be malformed, and leaves all else to the parser.
//! A property test checks that the two agree.

use serde_json::{Map, Value, json};

use super::{NEXT_ACTION, STATUS, TITLE};

/// The only mapping that the fast path accepts as a `next_action`.
const BATCH_EXECUTE: &str = "{type: batch_execute}";

const MAX_DEPTH: usize = 15;
/// The search for a duplicate key takes time in proportion to the square of their number.
const MAX_KEYS: usize = 100;
const MAX_KEY_BYTES: usize = 99;

/// A design that the fast path could read.
pub enum SimpleDesign {
    Idle,
    /// Its `next_action` may ask for something, and is one line that can be reset on its own.
    Active {
        /// Its `next_action`, `title` and `status`.
        data: Map<String, Value>,
        action_line: usize,
    },
}

/// Reads `yaml`, or returns `None` unless it is certainly valid and its meaning is certain.
pub fn read(yaml: &str) -> Option<SimpleDesign> {
    let mut scanner = Scanner::new();
    for (index, line) in yaml.lines().enumerate() {
        scanner.scan_line(index, line)?;
    }

    let action = match scanner.action {
        "" | "{}" | "null" | "~" | "none" | "done" => return Some(SimpleDesign::Idle),
        BATCH_EXECUTE => json!({"type": "batch_execute"}),
        other => as_text(other)?.into(),
    };

    let mut data = Map::new();
    data.insert(NEXT_ACTION.to_owned(), action);
    if let Some(title) = scanner.title {
        data.insert(TITLE.to_owned(), as_text(title)?.into());
    }
    if let Some(status) = scanner.status {
        data.insert(STATUS.to_owned(), as_text(status)?.into());
    }
    Some(SimpleDesign::Active {
        data,
        action_line: scanner.action_line,
    })
}

/// Checks YAML line by line, and notes the raw top-level values that a design needs.
///
/// Its methods return `None` at the first thing that only the parser can judge.
#[derive(Default)]
struct Scanner<'a> {
    /// The collections that are open, the outermost first.
    open: Vec<Collection<'a>>,
    /// The line above left its value to the lines below.
    awaits_value: bool,
    /// The latest key was `next_action`.
    in_action: bool,
    /// Empty if there is none.
    action: &'a str,
    action_line: usize,
    title: Option<&'a str>,
    status: Option<&'a str>,
}

/// A block mapping or a block list.
struct Collection<'a> {
    kind: CollectionKind,
    column: usize,
    /// A mapping's keys so far.
    keys: Vec<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum CollectionKind {
    Mapping,
    List,
}

impl<'a> Scanner<'a> {
    fn new() -> Self {
        let root = Collection {
            kind: CollectionKind::Mapping,
            column: 0,
            keys: Vec::new(),
        };
        Self {
            open: vec![root],
            ..Self::default()
        }
    }

    fn scan_line(&mut self, index: usize, line: &'a str) -> Option<()> {
        if !has_only_ordinary_chars(line) {
            return None;
        }

        let content = line.trim_start_matches(' ');
        let column = line.len() - content.len();
        if content.is_empty() || content.starts_with('#') {
            return Some(());
        }

        match content.strip_prefix("- ") {
            Some(item) => self.scan_list_item(index, column, item),
            None => self.scan_pair(index, column, content),
        }
    }

    fn scan_list_item(&mut self, index: usize, column: usize, item: &'a str) -> Option<()> {
        if self.in_action {
            return None;
        }
        self.enter(CollectionKind::List, column)?;

        if is_simple_value(item) {
            self.awaits_value = false;
            return Some(());
        }
        // The item is a mapping that starts on this line.
        self.awaits_value = true;
        self.scan_pair(index, column + "- ".len(), item)
    }

    fn scan_pair(&mut self, index: usize, column: usize, pair: &'a str) -> Option<()> {
        let (key, value) = match pair.split_once(": ") {
            Some((key, value)) => (key, value.trim_matches(' ')),
            None => (pair.strip_suffix(':')?, ""),
        };
        let is_accepted_value = value.is_empty()
            || is_simple_value(value)
            || (key == NEXT_ACTION && value == BATCH_EXECUTE);
        if !is_simple_key(key) || !is_accepted_value || (self.in_action && column > 0) {
            return None;
        }

        let keys = &mut self.enter(CollectionKind::Mapping, column)?.keys;
        if keys.len() > MAX_KEYS || keys.contains(&key) {
            return None;
        }
        keys.push(key);

        self.in_action = key == NEXT_ACTION;
        self.awaits_value = value.is_empty();
        match key {
            _ if column > 0 => {}
            NEXT_ACTION => {
                self.action = value;
                self.action_line = index;
            }
            TITLE => self.title = Some(value),
            STATUS => self.status = Some(value),
            _ => {}
        }
        Some(())
    }

    /// Opens or returns to the collection at `column`, if one of this kind can be there.
    fn enter(&mut self, kind: CollectionKind, column: usize) -> Option<&mut Collection<'a>> {
        // A list may be in the same column as its key.
        let parent_column = self.open.last()?.column;
        let is_nested =
            column > parent_column || (column == parent_column && kind == CollectionKind::List);

        if self.awaits_value && is_nested {
            if self.open.len() >= MAX_DEPTH {
                return None;
            }
            self.open.push(Collection {
                kind,
                column,
                keys: Vec::new(),
            });
        }

        while self.open.last()?.is_closed_by(kind, column) {
            self.open.pop();
        }
        self.open
            .last_mut()
            .filter(|innermost| innermost.column == column && innermost.kind == kind)
    }
}

impl Collection<'_> {
    /// Whether an entry of a collection of `kind`, at `column`, ends this one.
    fn is_closed_by(&self, kind: CollectionKind, column: usize) -> bool {
        let is_key_after_list =
            self.kind == CollectionKind::List && kind == CollectionKind::Mapping;
        column < self.column || (column == self.column && is_key_after_list)
    }
}

/// The text of a value that YAML cannot take for anything but text.
fn as_text(value: &str) -> Option<&str> {
    if let Some(text) = between(value, '\'', '\'').or_else(|| between(value, '"', '"')) {
        return Some(text);
    }

    let is_keyword = ["true", "false", "null"]
        .iter()
        .any(|keyword| value.eq_ignore_ascii_case(keyword));
    (value.starts_with(char::is_alphabetic) && !value.contains('#') && !is_keyword).then_some(value)
}

fn has_only_ordinary_chars(line: &str) -> bool {
    // Most lines are ASCII, which is much faster to check.
    line.bytes().all(|byte| (b' '..=b'~').contains(&byte)) || line.chars().all(is_ordinary_char)
}

fn is_ordinary_char(c: char) -> bool {
    let is_special =
        c.is_control() || c.is_whitespace() || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    c == ' ' || !is_special
}

fn is_simple_key(key: &str) -> bool {
    key.len() <= MAX_KEY_BYTES
        && key.starts_with(char::is_alphabetic)
        && key
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'))
}

/// Whether `value` is complete on its line, and certainly valid.
fn is_simple_value(value: &str) -> bool {
    if value.starts_with(char::is_alphanumeric) {
        !value.contains(": ") && !value.ends_with(':')
    } else if matches!(value, "{}" | "[]" | "~") {
        true
    } else if let Some(text) = between(value, '\'', '\'') {
        !text.contains('\'')
    } else if let Some(text) = between(value, '"', '"') {
        !text.contains(['"', '\\'])
    } else if let Some(items) = between(value, '[', ']') {
        items
            .split(',')
            .all(|item| is_simple_flow_item(item.trim_start()))
    } else {
        false
    }
}

fn is_simple_flow_item(item: &str) -> bool {
    item.starts_with(char::is_alphanumeric) && !item.contains([':', '#', '?', '[', ']', '{', '}'])
}

fn between(text: &str, open: char, close: char) -> Option<&str> {
    text.strip_prefix(open)?.strip_suffix(close)
}
