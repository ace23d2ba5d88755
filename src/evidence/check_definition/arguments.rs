//! Reads the arguments of a command, and the paths among them.

use relative_path::RelativePath;

/// The arguments that are neither options nor the values of `options_with_values`.
pub fn operands<'w>(args: &[&'w str], options_with_values: &[&str]) -> Vec<&'w str> {
    let is_value = |index: usize| index > 0 && options_with_values.contains(&args[index - 1]);
    (0..args.len())
        .filter(|&index| !args[index].starts_with('-') && !is_value(index))
        .map(|index| args[index])
        .collect()
}

pub fn option_value<'w>(args: &[&'w str], is_option: impl Fn(&str) -> bool) -> Option<&'w str> {
    args.iter()
        .enumerate()
        .find_map(|(index, word)| match word.split_once('=') {
            Some((option, value)) => is_option(option).then_some(value),
            None => args.get(index + 1).copied().filter(|_| is_option(word)),
        })
}

pub fn is_short_flag(word: &str, letter: char) -> bool {
    word.strip_prefix('-')
        .is_some_and(|letters| letters.contains(letter) && letters.chars().all(char::is_alphabetic))
}

/// The paths that `word` may stand for. A variable at its start is taken for any of `dirs`.
pub fn resolve(dirs: &[String], word: &str) -> Vec<String> {
    let relative = match word.rsplit_once('$') {
        Some((_, after)) => after
            .rsplit_once("}/")
            .or(after.split_once('/'))
            .map(|parts| parts.1),
        None => Some(word),
    };
    let Some(relative) = relative.filter(|path| !path.starts_with('/') && !path.contains('*'))
    else {
        return Vec::new();
    };
    dirs.iter().map(|dir| join(dir, relative)).collect()
}

pub fn join(dir: &str, path: &str) -> String {
    RelativePath::new(dir).join_normalized(path).into_string()
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |parts| parts.0)
}
