//! The options that entries and designs share. A value is either understood in full or refused with its fix.

use std::path::{Component, Path};

use crate::base::time::Period;
use crate::base::{limits, text};
use crate::model::stored::ItemOptions;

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

pub fn known_key(key: &str) -> Option<&'static str> {
    KEYS.into_iter()
        .find(|known| known.eq_ignore_ascii_case(key))
}

/// The known key for which `key`, which is not one, is probably a slip.
pub fn suggest_key(key: &str) -> Option<&'static str> {
    if key.len() > 20 {
        return None;
    }
    let key = key
        .trim_matches(|c: char| !c.is_alphanumeric())
        .to_lowercase();
    let slips = |known: &str| {
        if known.len() < 8 {
            usize::from(known.len() > 2)
        } else {
            2
        }
    };
    let near = |known: &&str| {
        key.starts_with(&known[..1]) && strsim::osa_distance(&key, known) <= slips(known)
    };
    KEYS.into_iter()
        .find(near)
        .or((key == "budget").then_some("budget_usd"))
}

/// The two halves of a `key: value` line, which may be indented or a bullet.
pub fn split_key_value(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_start();
    let bullet = line
        .strip_prefix(['-', '*', '+'])
        .filter(|rest| rest.starts_with(char::is_whitespace));
    let (key, value) = bullet.unwrap_or(line).split_once([':', '：'])?;
    Some((key.trim(), value.trim()))
}

/// The key and value of a line that sets an option.
pub fn parse_line(line: &str) -> Option<(&'static str, &str)> {
    split_key_value(line).and_then(|(key, value)| Some((known_key(key)?, value)))
}

/// Why a value was refused.
#[derive(Debug)]
pub struct Refusal {
    pub message: String,
    pub help: String,
}

/// Collects options, each at most once.
#[derive(Default)]
pub struct OptionsBuilder {
    pub options: ItemOptions,
    seen: Vec<&'static str>,
}

impl OptionsBuilder {
    /// `key` is one of [`KEYS`].
    pub fn set(&mut self, key: &'static str, value: &str) -> Result<(), Refusal> {
        if self.seen.contains(&key) {
            return Err(Refusal {
                message: format!("`{key}` is set twice"),
                help: "keep one of the two".into(),
            });
        }
        self.seen.push(key);
        let value = unquoted(value.trim());
        assign(&mut self.options, key, value).map_err(|wanted| Refusal {
            message: match value {
                "" => format!("`{key}` has no value"),
                _ => format!("`{key}` cannot be `{}`", text::truncate(value, 60)),
            },
            help: format!("write {wanted}"),
        })
    }
}

fn unquoted(value: &str) -> &str {
    let inside = |quote: char| {
        value
            .strip_prefix(quote)?
            .strip_suffix(quote)
            .filter(|rest| !rest.contains(quote))
    };
    ['"', '\'', '`']
        .into_iter()
        .find_map(inside)
        .unwrap_or(value)
}

/// The error describes the values that `key` takes.
fn assign(options: &mut ItemOptions, key: &str, value: &str) -> Result<(), String> {
    let name = || {
        Some(value.to_owned())
            .filter(|name| !name.is_empty())
            .ok_or("a name from fbatch.toml")
    };
    match key {
        "id" => {
            let fits = value
                .chars()
                .all(|c| c.is_alphanumeric() || "-_.".contains(c));
            let id = (fits && value.contains(char::is_alphanumeric)).then(|| value.to_owned());
            options.id = Some(id.ok_or("one word of letters, digits, `-`, `_` and `.`")?);
        }
        "priority" => {
            options.priority = Some(match value.to_lowercase().as_str() {
                "high" => 1,
                "medium" => 2,
                "low" => 3,
                number => number
                    .parse()
                    .map_err(|_| "a whole number, or high, medium or low")?,
            });
        }
        "after" => {
            options.after =
                names(value).ok_or("the ids of other items, with commas between them")?
        }
        "skills" => {
            options.skills = names(value).ok_or("the names of skills, with commas between them")?
        }
        "repeat" => options.repeat = yes_or_no(value)?,
        "synthesis" => options.synthesis = Some(yes_or_no(value)?),
        "worker" => options.worker = Some(name()?),
        "recipe" => options.recipe = Some(name()?),
        "timeout" => {
            let period = value
                .parse::<Period>()
                .ok()
                .filter(|period| !period.0.is_zero());
            options.timeout = Some(period.ok_or("a duration above zero, like 90s, 30m or 4h")?);
        }
        "attempts" => options.attempts = Some(count(value, limits::MAX_ATTEMPTS)?),
        "iterations" => options.iterations = Some(count(value, limits::MAX_ITERATIONS)?),
        "concurrency" => options.concurrency = Some(count(value, limits::MAX_CONCURRENCY as u32)?),
        "each" => {
            let inside = Path::new(value)
                .components()
                .all(|c| matches!(c, Component::Normal(_) | Component::CurDir));
            let each = (inside && !value.is_empty()).then(|| value.to_owned());
            options.each =
                Some(each.ok_or("a glob or a folder inside the project, like docs/**/*.md")?);
        }
        _ => {
            let dollars = value
                .trim_start_matches('$')
                .parse::<f64>()
                .ok()
                .filter(|n| n.is_finite() && *n >= 0.0);
            options.budget_usd = Some(dollars.ok_or("a number of dollars, like 2.50")?);
        }
    }
    Ok(())
}

fn yes_or_no(value: &str) -> Result<bool, String> {
    match value.to_lowercase().as_str() {
        "yes" | "true" => Ok(true),
        "no" | "false" => Ok(false),
        _ => Err("yes or no".into()),
    }
}

fn count(value: &str, most: u32) -> Result<u32, String> {
    let number = value
        .parse()
        .ok()
        .filter(|number| (1..=most).contains(number));
    number.ok_or_else(|| format!("a whole number from 1 to the limit of {most}"))
}

fn names(value: &str) -> Option<Vec<String>> {
    let list = value
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
        .unwrap_or(value);
    let words = list
        .split(|c: char| c == ',' || c.is_whitespace())
        .map(unquoted)
        .filter(|word| !word.is_empty());
    Some(words.map(String::from).collect::<Vec<_>>()).filter(|names| !names.is_empty())
}
