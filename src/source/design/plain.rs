//! Knows the usual idle design without parsing it. It vouches only for YAML so simple that it cannot be broken;
//! everything else goes to the parser.

/// Whether `yaml` is surely valid, with a `next_action` that asks for nothing.
pub fn is_idle(yaml: &str) -> bool {
    // The open collections, outermost first: the column, and the keys so far (none in a list).
    let mut open: Vec<(usize, Option<Vec<&str>>)> = vec![(0, Some(Vec::new()))];
    // Whether the line above left its value to the lines below, and whether that is `next_action`'s.
    let (mut awaited, mut in_action) = (false, false);
    for line in yaml.lines() {
        let mut rest = line.trim_start_matches(' ');
        if !line.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && !line.chars().all(is_ordinary) {
            return false;
        }
        if rest.is_empty() || rest.starts_with('#') {
            continue;
        }
        let mut column = line.len() - rest.len();
        if let Some(item) = rest.strip_prefix("- ") {
            if in_action || !enter(&mut open, column, true, awaited) {
                return false;
            }
            if is_scalar(item) {
                awaited = false;
                continue;
            }
            (rest, column, awaited) = (item, column + 2, true);
        }
        let Some((key, value)) = rest.split_once(": ").or_else(|| Some((rest.strip_suffix(':')?, ""))) else {
            return false;
        };
        if in_action && column > 0 || !enter(&mut open, column, false, awaited) {
            return false;
        }
        let Some((_, Some(keys))) = open.last_mut() else { return false };
        let value = value.trim_matches(' ');
        in_action = key == super::ACTION;
        let fits =
            if in_action { matches!(value, "" | "{}" | "null" | "~" | "none" | "done") } else { is_scalar(value) };
        if !is_key(key) || keys.len() > 100 || keys.contains(&key) || !(fits || value.is_empty()) {
            return false;
        }
        keys.push(key);
        awaited = value.is_empty();
    }
    true
}

/// Makes the list or mapping at `column` the innermost, if one can be there.
fn enter(open: &mut Vec<(usize, Option<Vec<&str>>)>, column: usize, list: bool, awaited: bool) -> bool {
    // A list may stand in the column of its key.
    if awaited && open.last().is_some_and(|(outer, _)| column > *outer || list && column == *outer) {
        open.push((column, (!list).then(Vec::new)));
        return open.len() < 16;
    }
    while open.pop_if(|(inner, keys)| *inner > column || *inner == column && !list && keys.is_none()).is_some() {}
    open.last().is_some_and(|(inner, keys)| *inner == column && keys.is_none() == list)
}

fn is_ordinary(c: char) -> bool {
    c == ' ' || !(c.is_control() || c.is_whitespace() || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}'))
}

fn is_key(key: &str) -> bool {
    let lower = key.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"_-".contains(&byte));
    lower && key.len() < 100 && key.starts_with(char::is_alphabetic)
}

fn is_scalar(value: &str) -> bool {
    let between = |open: char, close: char| value.strip_prefix(open)?.strip_suffix(close);
    let is_word =
        |word: &str| word.starts_with(char::is_alphanumeric) && !word.contains([':', '#', '?', '[', ']', '{', '}']);
    matches!(value, "{}" | "[]" | "~")
        || value.starts_with(char::is_alphanumeric) && !value.contains(": ") && !value.ends_with(':')
        || between('\'', '\'').is_some_and(|inside| !inside.contains('\''))
        || between('"', '"').is_some_and(|inside| !inside.contains(['"', '\\']))
        || between('[', ']').is_some_and(|inside| inside.split(',').all(|word| is_word(word.trim_start())))
}
