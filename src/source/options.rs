//! The options that inbox entries and designs share, such as `priority: high`.
//!
//! A value is either understood in full, or refused with a hint on how to write it.

use std::path::{Component, Path};

use crate::base::diagnostic::ErrorWithHelp;
use crate::base::time::Period;
use crate::base::{limits, paths, text};
use crate::model::fingerprint;
use crate::model::stored::ItemOptions;

/// The name of every option.
pub const KEYS: [&str; 14] = [
    "id",
    "priority",
    "after",
    "repeat",
    "worker",
    "recipe",
    "timeout",
    "attempts",
    "iterations",
    "synthesis",
    "each",
    "skills",
    "budget_usd",
    "concurrency",
];

/// Longer text before a colon is prose, not a misspelt option.
const MAX_MISSPELT_KEY_BYTES: usize = 20;
const MAX_QUOTED_VALUE_CHARS: usize = 60;

/// The option that `key` names, in any case.
pub fn known_key(key: &str) -> Option<&'static str> {
    KEYS.into_iter()
        .find(|known| known.eq_ignore_ascii_case(key))
}

/// The option that an unknown `key` is probably a misspelling of.
pub fn suggest_key(key: &str) -> Option<&'static str> {
    if key.len() > MAX_MISSPELT_KEY_BYTES {
        return None;
    }

    let key = key
        .trim_matches(|c: char| !c.is_alphanumeric())
        .to_lowercase();
    if key == "budget" {
        return Some("budget_usd");
    }
    KEYS.into_iter()
        .find(|known| is_misspelling_of(&key, known))
}

fn is_misspelling_of(key: &str, known: &str) -> bool {
    let max_typos = match known.len() {
        ..=2 => 0,
        3..=7 => 1,
        _ => 2,
    };
    key.starts_with(&known[..1]) && strsim::osa_distance(key, known) <= max_typos
}

/// Splits a `key: value` line, which may be indented or a bullet.
pub fn split_key_value(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_start();
    let after_bullet = line
        .strip_prefix(['-', '*', '+'])
        .filter(|rest| rest.starts_with(char::is_whitespace));
    let (key, value) = after_bullet.unwrap_or(line).split_once([':', '：'])?;
    Some((key.trim(), value.trim()))
}

/// The key and the value of a line that sets an option.
pub fn parse_line(line: &str) -> Option<(&'static str, &str)> {
    let (key, value) = split_key_value(line).filter(|_| !is_editor_property(line))?;
    let key = known_key(key)?;

    // Obsidian puts a block id at the end of a paragraph, which may be an option's line.
    match value.rsplit_once(' ') {
        Some((before, last)) if fingerprint::is_block_id(last) => Some((key, before.trim_end())),
        _ => Some((key, value)),
    }
}

/// Whether `line` is one of the properties that Logseq writes under a title by itself.
pub fn is_editor_property(line: &str) -> bool {
    let line = line.trim_start();
    line.starts_with("id:: ") || line.starts_with("collapsed:: ")
}

/// Collects an item's options, each at most once.
#[derive(Default)]
pub struct OptionsBuilder {
    options: ItemOptions,
    seen: Vec<&'static str>,
}

impl OptionsBuilder {
    /// Parses and sets an option. `key` is one of [`KEYS`].
    pub fn set(&mut self, key: &'static str, value: &str) -> Result<(), ErrorWithHelp> {
        if self.seen.contains(&key) {
            let message = format!("`{key}` is set twice");
            return Err(ErrorWithHelp::new(message, "keep one of the two"));
        }
        self.seen.push(key);

        let value = unquote(value.trim());
        self.assign(key, value).map_err(|expected| {
            let message = if value.is_empty() {
                format!("`{key}` has no value")
            } else {
                let value = text::truncate(value, MAX_QUOTED_VALUE_CHARS);
                format!("`{key}` cannot be `{value}`")
            };
            ErrorWithHelp::new(message, format!("write {expected}"))
        })
    }

    /// The options that were valid.
    pub fn build(self) -> ItemOptions {
        self.options
    }

    fn assign(&mut self, key: &str, value: &str) -> Result<(), Expected> {
        let options = &mut self.options;
        match key {
            "id" => options.id = Some(parse_id(value)?),
            "priority" => options.priority = Some(parse_priority(value)?),
            "after" => options.after = parse_names(value).ok_or(Expected::ItemIds)?,
            "repeat" => options.repeat = parse_bool(value)?,
            "worker" => options.worker = Some(parse_name(value)?),
            "recipe" => options.recipe = Some(parse_name(value)?),
            "timeout" => options.timeout = Some(parse_timeout(value)?),
            "attempts" => options.attempts = Some(parse_count(value, limits::MAX_ATTEMPTS)?),
            "iterations" => options.iterations = Some(parse_count(value, limits::MAX_ITERATIONS)?),
            "synthesis" => options.synthesis = Some(parse_bool(value)?),
            "each" => options.each = Some(parse_file_pattern(value)?),
            "skills" => options.skills = parse_names(value).ok_or(Expected::SkillNames)?,
            "budget_usd" => options.budget_usd = Some(parse_dollars(value)?),
            "concurrency" => {
                options.concurrency = Some(parse_count(value, limits::MAX_CONCURRENCY as u32)?)
            }
            _ => unreachable!("`{key}` is not in KEYS"),
        }
        Ok(())
    }
}

/// What a malformed value should have been.
#[derive(Debug, thiserror::Error)]
enum Expected {
    #[error("one word of letters, digits, `-`, `_` and `.`")]
    Id,
    #[error("a whole number, or high, medium or low")]
    Priority,
    #[error("the ids of other items, with commas between them")]
    ItemIds,
    #[error("the names of skills, with commas between them")]
    SkillNames,
    #[error("yes or no")]
    Bool,
    #[error("a name from fbatch.toml")]
    Name,
    #[error("a duration above zero, like 90s, 30m or 4h")]
    Duration,
    #[error("a whole number from 1 to the limit of {max}")]
    Count { max: u32 },
    #[error("a glob or a folder inside the project, like docs/**/*.md")]
    FilePattern,
    #[error("a number of dollars, like 2.50")]
    Dollars,
}

/// Removes one pair of quotes or backticks around a value.
fn unquote(value: &str) -> &str {
    for quote in ['"', '\'', '`'] {
        if let Some(inside) = value
            .strip_prefix(quote)
            .and_then(|rest| rest.strip_suffix(quote))
            && !inside.contains(quote)
        {
            return inside;
        }
    }
    value
}

fn parse_id(value: &str) -> Result<String, Expected> {
    let is_one_word = value
        .chars()
        .all(|c| c.is_alphanumeric() || "-_.".contains(c));
    if !is_one_word || !value.contains(char::is_alphanumeric) {
        return Err(Expected::Id);
    }
    Ok(value.to_owned())
}

fn parse_priority(value: &str) -> Result<i64, Expected> {
    match value.to_lowercase().as_str() {
        "high" => Ok(1),
        "medium" => Ok(2),
        "low" => Ok(3),
        number => number.parse().map_err(|_| Expected::Priority),
    }
}

fn parse_bool(value: &str) -> Result<bool, Expected> {
    match value.to_lowercase().as_str() {
        "yes" | "true" => Ok(true),
        "no" | "false" => Ok(false),
        _ => Err(Expected::Bool),
    }
}

fn parse_name(value: &str) -> Result<String, Expected> {
    if value.is_empty() {
        return Err(Expected::Name);
    }
    Ok(value.to_owned())
}

/// Parses one or more names with commas or spaces between them, perhaps in brackets.
fn parse_names(value: &str) -> Option<Vec<String>> {
    let in_brackets = value
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    let names: Vec<_> = in_brackets
        .unwrap_or(value)
        .split(|c: char| c == ',' || c.is_whitespace())
        .map(unquote)
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
        .collect();
    (!names.is_empty()).then_some(names)
}

fn parse_timeout(value: &str) -> Result<Period, Expected> {
    match value.parse::<Period>() {
        Ok(period) if !period.0.is_zero() => Ok(period),
        _ => Err(Expected::Duration),
    }
}

fn parse_count(value: &str, max: u32) -> Result<u32, Expected> {
    match value.parse() {
        Ok(count) if (1..=max).contains(&count) => Ok(count),
        _ => Err(Expected::Count { max }),
    }
}

/// Accepts a path or a glob inside the project, or `.` for the whole project.
fn parse_file_pattern(value: &str) -> Result<String, Expected> {
    let is_root = !value.is_empty()
        && Path::new(value)
            .components()
            .all(|part| part == Component::CurDir);
    if !is_root && !paths::is_inside(value) {
        return Err(Expected::FilePattern);
    }
    Ok(value.to_owned())
}

fn parse_dollars(value: &str) -> Result<f64, Expected> {
    match value.trim_start_matches('$').parse::<f64>() {
        Ok(usd) if usd.is_finite() && usd >= 0.0 => Ok(usd),
        _ => Err(Expected::Dollars),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_refuses_an_empty_value() {
        for key in KEYS {
            let error = OptionsBuilder::default().set(key, "").unwrap_err();
            assert_eq!(error.message, format!("`{key}` has no value"));
        }
    }

    #[test]
    fn each_takes_the_project_or_something_inside_it() {
        for pattern in [".", "./", "./src", "docs/**/*.md"] {
            assert_eq!(parse_file_pattern(pattern).unwrap(), pattern);
        }
        for pattern in ["/", "..", "src/../.."] {
            assert!(parse_file_pattern(pattern).is_err(), "{pattern}");
        }
    }
}
