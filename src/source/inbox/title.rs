//! The first line of an entry: how it is read, and how to write a title so that it reads back.

use std::borrow::Cow;

/// Words that only name a list, in the form of a [`slug`].
const LIST_WORDS: [&str; 12] = [
    "pending",
    "inbox",
    "ideas",
    "tasks",
    "todo",
    "todos",
    "to-do",
    "to-dos",
    "backlog",
    "queue",
    "in-progress",
    "doing",
];

/// Words that may come beside [`LIST_WORDS`] in the name of a list.
const FILLER_WORDS: [&str; 20] = [
    "my",
    "our",
    "the",
    "and",
    "for",
    "up",
    "new",
    "open",
    "current",
    "batch",
    "fbatch",
    "overnight",
    "nightly",
    "idea",
    "task",
    "job",
    "jobs",
    "work",
    "items",
    "list",
];

/// Markdown takes no longer number for the number of a list item.
const MAX_LIST_NUMBER_DIGITS: usize = 9;

/// The title of a heading or a list item, without its markup.
pub struct Title<'a> {
    pub text: Cow<'a, str>,
    pub state: TitleState,
    pub has_checkbox: bool,
}

/// What a title's markup says about whether it should run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TitleState {
    Open,
    /// Struck through at its start, but with more text after that.
    PartlyStruck,
    /// Ticked, cancelled, struck through or commented out.
    Closed,
    /// It has a checkbox such as `[?]`, whose meaning is the user's own.
    Custom,
}

impl<'a> Title<'a> {
    pub fn of_heading(line: &'a str) -> Self {
        let text = split_heading(line).map_or(line, |(_, rest)| rest).trim();
        if let Some(start) = closing_hashes(text)
            && text[start..].starts_with('#')
        {
            return Self::parse(&text[..start]);
        }

        // Closing hashes that are part of the title are escaped.
        let mut title = Self::parse(text);
        if let Some(start) = closing_hashes(&title.text)
            && title.text[start..].starts_with('\\')
        {
            title.text.to_mut().remove(start);
        }
        title
    }

    pub fn of_list_item(line: &'a str) -> Self {
        Self::parse(split_bullet(line).map_or(line, |(_, rest)| rest))
    }

    fn parse(text: &'a str) -> Self {
        let checkbox = split_checkbox(text.trim());
        let (checkbox_state, text) = checkbox.unwrap_or((TitleState::Open, text));
        let text = text.trim();

        let state = match checkbox_state {
            TitleState::Open => state_of_text(text),
            other => other,
        };
        let text = match text.strip_prefix('\\') {
            Some(escaped) if starts_with_markup(escaped) => escaped,
            _ => text,
        };
        Self {
            text: text.into(),
            state,
            has_checkbox: checkbox.is_some(),
        }
    }
}

/// Splits a `#` heading into its level and what follows its marks.
pub fn split_heading(line: &str) -> Option<(usize, &str)> {
    let line = line.trim_start();
    let rest = line.trim_start_matches('#');
    let level = line.len() - rest.len();
    ((1..=6).contains(&level) && starts_with_space_or_is_empty(rest)).then_some((level, rest))
}

/// Splits a list item into its bullet or number and what follows that.
pub fn split_bullet(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_start();
    let digits = line.bytes().take_while(u8::is_ascii_digit).count();
    let rest = match digits {
        0 => line.strip_prefix(['-', '*', '+'])?,
        1..=MAX_LIST_NUMBER_DIGITS => line[digits..].strip_prefix(['.', ')'])?,
        _ => return None,
    };
    starts_with_space_or_is_empty(rest).then_some((&line[..=digits], rest))
}

/// Splits a text that starts with a checkbox into the checkbox's state and what follows it.
fn split_checkbox(text: &str) -> Option<(TitleState, &str)> {
    let (inside, rest) = text.strip_prefix(['[', '［'])?.split_once([']', '］'])?;
    let is_link = rest.starts_with(['(', '[', ':']);
    if is_link {
        return None;
    }

    let state = match inside.trim() {
        "" => TitleState::Open,
        "x" | "X" | "ｘ" | "Ｘ" | "×" | "✓" | "✔" | "-" => TitleState::Closed,
        other if is_custom_sign(other) && starts_with_space_or_is_empty(rest) => TitleState::Custom,
        _ => return None,
    };
    Some((state, rest))
}

/// Whether `text` is one ASCII character, other than a digit as in the footnote `[1]`.
fn is_custom_sign(text: &str) -> bool {
    matches!(text.as_bytes(), [sign] if !sign.is_ascii_digit())
}

/// The state that a title has by being struck through or commented out.
fn state_of_text(text: &str) -> TitleState {
    match text
        .strip_prefix("~~")
        .and_then(|rest| rest.rsplit_once("~~"))
    {
        Some((_, after)) if after.contains(char::is_alphanumeric) => TitleState::PartlyStruck,
        Some(_) => TitleState::Closed,
        None if text.starts_with("<!--") && text.ends_with("-->") => TitleState::Closed,
        None => TitleState::Open,
    }
}

fn starts_with_space_or_is_empty(text: &str) -> bool {
    text.chars().next().is_none_or(char::is_whitespace)
}

fn starts_with_markup(text: &str) -> bool {
    text.trim_start_matches('\\')
        .starts_with(['~', '[', '［', '<'])
}

/// Where a last word of `#` signs starts, with any backslashes before them.
fn closing_hashes(text: &str) -> Option<usize> {
    let before = text
        .strip_suffix('#')?
        .trim_end_matches('#')
        .trim_end_matches('\\');
    let is_whole_word = before.is_empty() || before.ends_with(char::is_whitespace);
    is_whole_word.then_some(before.len())
}

/// Escapes `title` so that it reads back after a bullet or a checkbox.
pub fn escape_for_list_item(title: &str) -> String {
    let read_back = Title::parse(title);
    if read_back.state == TitleState::Open && read_back.text == title {
        title.to_owned()
    } else {
        format!("\\{title}")
    }
}

/// Escapes `title` so that it reads back after a heading's marks.
pub fn escape_for_heading(title: &str) -> String {
    let mut escaped = escape_for_list_item(title);
    if let Some(start) = closing_hashes(&escaped) {
        escaped.insert(start, '\\');
    }
    escaped
}

/// The words of a heading in lower case, without emoji or punctuation, joined by `-`.
pub fn slug(heading: &str) -> String {
    let words: Vec<_> = heading
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    words.join("-").to_lowercase()
}

/// Whether a heading with this [`slug`] only names a list, as "My to-do list" does.
pub fn names_a_list(slug: &str) -> bool {
    let mut rest = slug;
    let mut has_list_word = false;

    while !rest.is_empty() {
        if let Some(after) = strip_first_word(rest, &LIST_WORDS) {
            has_list_word = true;
            rest = after;
        } else if let Some(after) = strip_first_word(rest, &FILLER_WORDS) {
            rest = after;
        } else {
            return false;
        }
    }
    has_list_word
}

/// What follows the first word of `slug`, if that is one of `words`.
fn strip_first_word<'a>(slug: &'a str, words: &[&str]) -> Option<&'a str> {
    words
        .iter()
        .find_map(|word| match slug.strip_prefix(word)? {
            "" => Some(""),
            rest => rest.strip_prefix('-'),
        })
}
