//! Knows the usual design without parsing it. It vouches only for YAML so simple that it cannot be broken;
//! everything else goes to the parser.

use serde_json::{Map, Value, json};

use super::NEXT_ACTION;

const BATCH: &str = "{type: batch_execute}";

pub enum Plain {
    Idle,
    /// With the keys that a queued design needs, and the line of `next_action`, which can be reset alone.
    Queued(Map<String, Value>, usize),
}

/// `None` unless `yaml` is surely valid, and surely means this.
pub fn read(yaml: &str) -> Option<Plain> {
    let [action, title, status] = wanted_values(yaml)?;
    let (line, action) = match action {
        None | Some((_, "" | "{}" | "null" | "~" | "none" | "done")) => return Some(Plain::Idle),
        Some((line, BATCH)) => (line, json!({"type": "batch_execute"})),
        Some((line, value)) => (line, words(value)?.into()),
    };
    let mut data = Map::from_iter([(NEXT_ACTION.to_owned(), action)]);
    for (key, (_, value)) in [("title", title), ("status", status)]
        .into_iter()
        .filter_map(|(k, found)| Some((k, found?)))
    {
        data.insert(key.to_owned(), words(value)?.into());
    }
    Some(Plain::Queued(data, line))
}

/// The text of a scalar that YAML cannot take for anything but text.
fn words(value: &str) -> Option<&str> {
    let quoted = ['\'', '"']
        .into_iter()
        .find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
    let special = ["true", "false", "null"]
        .iter()
        .any(|word| value.eq_ignore_ascii_case(word));
    quoted.or(
        (value.starts_with(char::is_alphabetic) && !value.contains('#') && !special)
            .then_some(value),
    )
}

/// The line and the raw value of the top-level `next_action`, `title` and `status`.
fn wanted_values(yaml: &str) -> Option<[Option<(usize, &str)>; 3]> {
    let mut found = [None; 3];
    // The open collections, outermost first: the column, and the keys so far (none in a list).
    let mut open: Vec<(usize, Option<Vec<&str>>)> = vec![(0, Some(Vec::new()))];
    // Whether the line above left its value to the lines below, and whether that is `next_action`'s.
    let mut awaited = false;
    let mut in_action = false;
    for (number, line) in yaml.lines().enumerate() {
        let mut rest = line.trim_start_matches(' ');
        if !line.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && !line.chars().all(is_ordinary)
        {
            return None;
        }
        if rest.is_empty() || rest.starts_with('#') {
            continue;
        }
        let mut column = line.len() - rest.len();
        if let Some(item) = rest.strip_prefix("- ") {
            if in_action || !enter(&mut open, column, true, awaited) {
                return None;
            }
            if is_scalar(item) {
                awaited = false;
                continue;
            }
            (rest, column, awaited) = (item, column + 2, true);
        }
        let (key, value) = rest
            .split_once(": ")
            .or_else(|| Some((rest.strip_suffix(':')?, "")))?;
        if in_action && column > 0 || !enter(&mut open, column, false, awaited) {
            return None;
        }
        let Some((_, Some(keys))) = open.last_mut() else {
            return None;
        };
        let value = value.trim_matches(' ');
        in_action = key == NEXT_ACTION;
        let fits = is_scalar(value) || (in_action && value == BATCH);
        if !is_key(key) || keys.len() > 100 || keys.contains(&key) || !(fits || value.is_empty()) {
            return None;
        }
        keys.push(key);
        if let Some(place) = [NEXT_ACTION, "title", "status"]
            .iter()
            .position(|wanted| column == 0 && *wanted == key)
        {
            found[place] = Some((number, value));
        }
        awaited = value.is_empty();
    }
    Some(found)
}

/// Makes the list or mapping at `column` the innermost, if one can be there.
fn enter(
    open: &mut Vec<(usize, Option<Vec<&str>>)>,
    column: usize,
    list: bool,
    awaited: bool,
) -> bool {
    // A list may stand in the column of its key.
    if awaited
        && open
            .last()
            .is_some_and(|(outer, _)| column > *outer || list && column == *outer)
    {
        open.push((column, (!list).then(Vec::new)));
        return open.len() < 16;
    }
    while open
        .pop_if(|(inner, keys)| *inner > column || *inner == column && !list && keys.is_none())
        .is_some()
    {}
    open.last()
        .is_some_and(|(inner, keys)| *inner == column && keys.is_none() == list)
}

fn is_ordinary(c: char) -> bool {
    c == ' '
        || !(c.is_control()
            || c.is_whitespace()
            || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}'))
}

fn is_key(key: &str) -> bool {
    let lower = key
        .bytes()
        .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"_-".contains(&byte));
    lower && key.len() < 100 && key.starts_with(char::is_alphabetic)
}

fn is_scalar(value: &str) -> bool {
    let between = |open: char, close: char| value.strip_prefix(open)?.strip_suffix(close);
    let is_word = |word: &str| {
        word.starts_with(char::is_alphanumeric)
            && !word.contains([':', '#', '?', '[', ']', '{', '}'])
    };
    matches!(value, "{}" | "[]" | "~")
        || value.starts_with(char::is_alphanumeric)
            && !value.contains(": ")
            && !value.ends_with(':')
        || between('\'', '\'').is_some_and(|inside| !inside.contains('\''))
        || between('"', '"').is_some_and(|inside| !inside.contains(['"', '\\']))
        || between('[', ']')
            .is_some_and(|inside| inside.split(',').all(|word| is_word(word.trim_start())))
}
