//! The first line of an entry. Whatever is written here reads back as the same title.

use std::borrow::Cow;

/// Words that only name a list. A heading made of nothing else, with one of these in it, is a section.
const LIST_WORDS: &str =
    "pending inbox ideas tasks todo todos to-do to-dos backlog queue in-progress doing";
/// Words that may stand beside those.
const FILLERS: &str = "my our the and for up new open current batch fbatch overnight nightly idea task job jobs work items list";

/// What the way a title is marked says about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TitleState {
    Open,
    /// Struck through at its start, but with more words after that.
    PartlyStruck,
    /// Ticked, cancelled, struck through or commented out.
    Closed,
    /// A box such as `[?]`, whose meaning is the person's own.
    Custom,
}

pub struct Title<'a> {
    pub text: Cow<'a, str>,
    pub state: TitleState,
    pub has_checkbox: bool,
}

/// The level of a `#` heading, and what follows its marks.
pub fn heading(line: &str) -> Option<(usize, &str)> {
    let line = line.trim_start();
    let rest = line.trim_start_matches('#');
    let level = line.len() - rest.len();
    ((1..=6).contains(&level) && ends_marker(rest)).then_some((level, rest))
}

/// The bullet or number of a list item, and what follows it.
pub fn bullet(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_start();
    let digits = line.bytes().take_while(u8::is_ascii_digit).count();
    let marks: &[char] = if digits == 0 {
        &['-', '*', '+']
    } else {
        &['.', ')']
    };
    let rest = line[digits..]
        .strip_prefix(marks)
        .filter(|rest| digits < 10 && ends_marker(rest))?;
    Some((&line[..=digits], rest))
}

fn ends_marker(rest: &str) -> bool {
    rest.chars().next().is_none_or(char::is_whitespace)
}

impl<'a> Title<'a> {
    pub fn of_heading(line: &'a str) -> Self {
        let text = heading(line).map_or(line, |(_, rest)| rest).trim();
        let mut title = match closing_hashes(text) {
            Some(at) if text[at..].starts_with('#') => return Self::of(&text[..at]),
            _ => Self::of(text),
        };
        if let Some(at) =
            closing_hashes(&title.text).filter(|at| title.text[*at..].starts_with('\\'))
        {
            title.text.to_mut().remove(at);
        }
        title
    }

    pub fn of_list_item(line: &'a str) -> Self {
        Self::of(bullet(line).map_or(line, |(_, rest)| rest))
    }

    fn of(text: &'a str) -> Self {
        let checkbox = checkbox(text.trim());
        let (mark, text) = checkbox.map_or((TitleState::Open, text.trim()), |(mark, rest)| {
            (mark, rest.trim())
        });
        let mark = match text
            .strip_prefix("~~")
            .and_then(|rest| rest.rsplit_once("~~"))
        {
            _ if mark != TitleState::Open => mark,
            Some((_, after)) if after.contains(char::is_alphanumeric) => TitleState::PartlyStruck,
            Some(_) => TitleState::Closed,
            None if text.starts_with("<!--") && text.ends_with("-->") => TitleState::Closed,
            None => TitleState::Open,
        };
        let text = text
            .strip_prefix('\\')
            .filter(|rest| opens_with_syntax(rest))
            .unwrap_or(text);
        Self {
            text: text.into(),
            state: mark,
            has_checkbox: checkbox.is_some(),
        }
    }

    fn is_plainly(&self, title: &str) -> bool {
        self.state == TitleState::Open && self.text == title
    }
}

fn checkbox(text: &str) -> Option<(TitleState, &str)> {
    let (inside, rest) = text.strip_prefix(['[', '［'])?.split_once([']', '］'])?;
    let mark = match inside.trim() {
        // A link, such as `[x](url)`.
        _ if rest.starts_with(['(', '[', ':']) => return None,
        "" => TitleState::Open,
        "x" | "X" | "ｘ" | "Ｘ" | "×" | "✓" | "✔" | "-" => TitleState::Closed,
        other
            if other.len() == 1
                && !other.starts_with(|c: char| c.is_ascii_digit())
                && ends_marker(rest) =>
        {
            TitleState::Custom
        }
        _ => return None,
    };
    Some((mark, rest))
}

fn opens_with_syntax(text: &str) -> bool {
    text.trim_start_matches('\\')
        .starts_with(['~', '[', '［', '<'])
}

/// Where a last word of `#` signs starts, with any backslashes before them.
fn closing_hashes(text: &str) -> Option<usize> {
    let before = text
        .strip_suffix('#')?
        .trim_end_matches('#')
        .trim_end_matches('\\');
    before
        .chars()
        .next_back()
        .is_none_or(char::is_whitespace)
        .then_some(before.len())
}

/// `title` as it must stand after a bullet or a box.
pub fn escape_for_list_item(title: &str) -> String {
    format!(
        "{}{title}",
        if Title::of(title).is_plainly(title) {
            ""
        } else {
            "\\"
        }
    )
}

/// `title` as it must stand after a heading's marks.
pub fn escape_for_heading(title: &str) -> String {
    let mut written = escape_for_list_item(title);
    if let Some(at) = closing_hashes(&written) {
        written.insert(at, '\\');
    }
    written
}

/// The words of a heading in lower case, without emoji or punctuation, joined by `-`.
pub fn slug(heading: &str) -> String {
    let words = heading
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase()
}

/// Whether these [`words`] only name a list.
pub fn names_a_list(mut words: &str) -> bool {
    let strip = |words: &'_ str, known: &str| {
        let whole = |word: &&str| {
            words
                .strip_prefix(word)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
        };
        known
            .split(' ')
            .find(whole)
            .map(|word| (word.len() + 1).min(words.len()))
    };
    let mut named = false;
    while !words.is_empty() {
        let list_word = strip(words, LIST_WORDS);
        let Some(length) = list_word.or_else(|| strip(words, FILLERS)) else {
            return false;
        };
        (named, words) = (named || list_word.is_some(), &words[length..]);
    }
    named
}
