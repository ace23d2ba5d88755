//! Explains valid TOML that is not a configuration: an unknown key, or a value of the wrong type.
//!
//! serde reports these only as text, so its messages are taken apart here. The tests fail if their
//! wording changes.

use serde::Serialize;
use serde_json::Value;
use toml::de::DeTable;

use crate::base::diagnostic::ErrorWithHelp;
use crate::base::text;
use crate::model::config::{Cluster, Config, Disk, Git, Mcp, Worker};

/// Finds a value where a table belongs, and returns its offset. serde would accept a list there,
/// and take it for the table's fields in order.
pub fn find_missing_table(top: &DeTable<'_>) -> Option<(usize, ErrorWithHelp)> {
    for (key, value) in top {
        let offset = key.span().start;
        match (key.get_ref().as_ref(), value.get_ref().as_table()) {
            (name @ ("git" | "disk" | "cluster" | "mcp"), None) => {
                let help = format!("write [{name}], with its keys under it");
                return Some((
                    offset,
                    ErrorWithHelp::new(format!("`{name}` is a table"), help),
                ));
            }
            ("notify", tables) if tables.is_none_or(|tables| first_non_table(tables).is_some()) => {
                return Some((offset, needs_named_table("notification", "notify")));
            }
            ("worker", Some(_)) | ("workers", None) => {
                return Some((offset, needs_named_table("worker", "workers")));
            }
            ("workers", Some(workers)) => {
                if let Some(offset) = first_non_table(workers) {
                    return Some((offset, needs_named_table("worker", "workers")));
                }
            }
            _ => {}
        }
    }
    None
}

fn first_non_table(table: &DeTable<'_>) -> Option<usize> {
    let (key, _) = table
        .iter()
        .find(|(_, value)| !value.get_ref().is_table())?;
    Some(key.span().start)
}

fn needs_named_table(noun: &str, parent: &str) -> ErrorWithHelp {
    ErrorWithHelp::new(
        format!("each {noun} needs a table with its name"),
        format!("write [{parent}.NAME], with its keys under it"),
    )
}

/// Explains serde's `message` about the key at `path`.
pub fn explain(message: &str, path: &[&str]) -> ErrorWithHelp {
    let (key, tables) = path
        .split_last()
        .map_or(("", path), |(key, tables)| (*key, tables));
    let (found, expected) = message.rsplit_once(", expected ").unwrap_or((message, ""));
    // serde lists what it expected between backticks.
    let choices: Vec<&str> = expected.split('`').skip(1).step_by(2).collect();

    if found.starts_with("unknown field") {
        return unknown_key(key, tables, &choices);
    }
    if let Some(quoted) = found.strip_prefix("unknown variant `")
        && let Some(value) = quoted.strip_suffix('`')
    {
        // A variant can also be written as a table's only key.
        let key = if key == value {
            tables.last().unwrap_or(&key)
        } else {
            key
        };
        return unknown_choice(key, value, &choices);
    }
    if let Some(found) = found
        .strip_prefix("invalid type: ")
        .or(found.strip_prefix("invalid value: "))
    {
        return wrong_type(key, found, expected);
    }

    // fbatch's own types, such as durations, put their advice after a semicolon.
    match message.rsplit_once("; ") {
        Some((message, help)) => ErrorWithHelp::new(message, help),
        None => ErrorWithHelp::new(
            format!("`{key}` has the wrong kind of value ({message})"),
            "write one of its choices in quotes",
        ),
    }
}

fn unknown_key(key: &str, tables: &[&str], choices: &[&str]) -> ErrorWithHelp {
    let message = if tables.is_empty() {
        format!("unknown key `{key}`")
    } else {
        format!("unknown key `{key}` in [{}]", tables.join("."))
    };

    let help = if tables.first() == Some(&"notify") && key == "url" {
        "an address is a secret; put it in a variable, and write url_env = \"MY_WEBHOOK\""
            .to_owned()
    } else if has_key::<Config>(key) {
        format!("`{key}` is a top-level key; move it above the first [table]")
    } else if let Some(table) = table_with_key(key) {
        format!("move it under {table}")
    } else if let Some(closest) = closest_choice(key, choices) {
        format!("did you mean `{closest}`?")
    } else {
        format!("the keys here are {}", choices.join(", "))
    };
    ErrorWithHelp::new(message, help)
}

fn table_with_key(key: &str) -> Option<&'static str> {
    let tables = [
        ("[workers.NAME]", has_key::<Worker>(key)),
        ("[mcp]", has_key::<Mcp>(key)),
        ("[git]", has_key::<Git>(key)),
        ("[disk]", has_key::<Disk>(key)),
        ("[cluster]", has_key::<Cluster>(key)),
    ];
    let (table, _) = tables.into_iter().find(|(_, has_key)| *has_key)?;
    Some(table)
}

fn has_key<Table: Default + Serialize>(key: &str) -> bool {
    serde_json::to_value(Table::default()).is_ok_and(|table| table.get(key).is_some())
}

fn unknown_choice(key: &str, value: &str, choices: &[&str]) -> ErrorWithHelp {
    let list = format!("The choices are {}", choices.join(", "));
    let help = match closest_choice(value, choices) {
        Some(closest) => format!("did you mean \"{closest}\"? {list}"),
        None => list,
    };
    ErrorWithHelp::new(format!("`{key}` cannot be \"{value}\""), help)
}

fn closest_choice<'a>(typed: &str, choices: &[&'a str]) -> Option<&'a str> {
    text::closest_match(
        &typed.to_lowercase().replace('-', "_"),
        choices.iter().copied(),
    )
}

/// `found` and `expected` are serde's descriptions, such as `string "3"` and `u32`.
fn wrong_type(key: &str, found: &str, expected: &str) -> ErrorWithHelp {
    let string = found
        .strip_prefix("string ")
        .map(|quoted| serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned()));

    let (wanted, help) = match expected {
        "a sequence" => ("a list", list_help(key, string.as_deref())),
        "a boolean" => (
            "true or false",
            format!("write {key} = true or {key} = false, without quotes"),
        ),
        "a string" => ("text", "put it in quotes".to_owned()),
        "f64" => (
            "a number",
            format!("write it without quotes or a unit, like {key} = 25"),
        ),
        "usize" | "u32" | "u64" => (
            "a whole number",
            format!("write it without quotes or a sign, like {key} = 3"),
        ),
        _ if expected == "a map" || expected.starts_with("struct") => {
            ("a table", format!("write [{key}], with its keys under it"))
        }
        _ => ("text", format!("write {expected}")),
    };

    let found = if string.is_some() {
        "text in quotes".to_owned()
    } else {
        // serde also sees a bare time or date as a map.
        found
            .replace("sequence", "a list")
            .replace(" as i128", " (too large)")
            .replace("map", "a table or a bare time")
    };
    ErrorWithHelp::new(format!("`{key}` takes {wanted}, not {found}"), help)
}

/// Shows the list that the user probably meant by `string`.
fn list_help(key: &str, string: Option<&str>) -> String {
    let elements = match string {
        Some(line) if matches!(key, "command" | "check" | "setup" | "args") => to_argv(line),
        Some(text) => vec![text.to_owned()],
        None => vec!["...".to_owned()],
    };

    let quoted: Vec<String> = elements
        .into_iter()
        .map(|element| Value::from(element).to_string())
        .collect();
    format!("write {key} = [{}]", quoted.join(", "))
}

/// The program and arguments that do what a shell would do with `line`.
fn to_argv(line: &str) -> Vec<String> {
    if line.contains(['|', '&', ';', '<', '>', '$', '*', '`']) {
        return ["sh", "-c", line].map(String::from).into();
    }
    shlex::split(line).unwrap_or_else(|| vec![line.to_owned()])
}
