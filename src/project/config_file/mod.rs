//! Reading `fbatch.toml`. Every refusal names the line and the fix.

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use serde::Serialize;
use toml::de::DeTable;

use crate::base::diagnostic::Diagnostic;
use crate::base::encoding::BOM;
use crate::base::error::{Error, Result};
use crate::base::{limits, text};
use crate::fs::document;
use crate::model::config::{Config, Disk, FILE_NAME, Git, Worker, check};

/// The nearest folder, from `start` upward, that has a configuration; else `start`.
pub fn find_root(start: &Path) -> PathBuf {
    // A broken link counts: better its error than a parent project's commands.
    let found = start
        .ancestors()
        .find(|folder| folder.join(FILE_NAME).symlink_metadata().is_ok());
    found.unwrap_or(start).to_owned()
}

impl Config {
    /// The project's configuration, or the defaults if it has none.
    pub fn load(root: &Path) -> Result<Self> {
        let read = document::read(root, FILE_NAME, limits::MAX_CONFIG_BYTES).map_err(Box::new);
        let parsed = read.and_then(|text| match text {
            Some(text) => Self::parse(&text),
            None if root.join(FILE_NAME).is_symlink() => Err(Box::new(Diagnostic::error(
                FILE_NAME,
                1,
                "this is a link to nothing",
                "fix or remove the link",
            ))),
            None => Ok(Self::default()),
        });
        parsed.map_err(Error::Config)
    }

    pub fn parse(text: &str) -> Result<Self, Box<Diagnostic>> {
        let text = text.trim_start_matches(BOM);
        let problem = |at: usize, (message, help): (String, String)| {
            let mut problem =
                Diagnostic::error(FILE_NAME, line_of(text, at), message, help).with_source(text);
            problem.source_line.take_if(|line| {
                text.contains("cluster") && crate::model::config::cluster::may_leak(line)
            });
            Box::new(problem)
        };
        let start = |error: &toml::de::Error| error.span().map_or(0, |span| span.start);
        let table = DeTable::parse(text).map_err(|error| {
            // What is left open is reported at the end of the file, where there is no line to show.
            let at = start(&error).min(text.trim_end().len());
            problem(
                at,
                syntax(
                    error.message(),
                    text.lines().nth(line_of(text, at) - 1).unwrap_or_default(),
                ),
            )
        })?;
        let table = table.get_ref();
        if let Some((at, explanation)) = not_a_table(table) {
            return Err(problem(at, explanation));
        }
        let config: Self = toml::from_str(text).map_err(|error| {
            problem(
                start(&error),
                meaning(error.message(), &keys_at(table, start(&error))),
            )
        })?;
        let is_set = |keys: &[&str]| locate(table, keys).1;
        check::all(&config, &is_set).map_err(|flaw| {
            let keys: Vec<&str> = flaw.keys.iter().map(String::as_str).collect();
            problem(locate(table, &keys).0, (flaw.message, flaw.help))
        })?;
        Ok(config)
    }
}

fn line_of(text: &str, at: usize) -> usize {
    1 + text.bytes().take(at).filter(|byte| *byte == b'\n').count()
}

/// Where the last of `keys` that is written stands, and whether all are.
fn locate(table: &DeTable<'_>, keys: &[&str]) -> (usize, bool) {
    let mut table = Some(table);
    let mut at = 0;
    for wanted in keys {
        let Some((key, value)) =
            table.and_then(|table| table.iter().find(|(key, _)| key.get_ref() == wanted))
        else {
            return (at, false);
        };
        (table, at) = (value.get_ref().as_table(), key.span().start);
    }
    (at, true)
}

/// The keys that lead to the key or value at a byte.
fn keys_at<'a>(table: &'a DeTable<'_>, at: usize) -> Vec<&'a str> {
    for (key, value) in table {
        let mut keys = value
            .get_ref()
            .as_table()
            .map(|inner| keys_at(inner, at))
            .unwrap_or_default();
        if !keys.is_empty() || key.span().contains(&at) || value.span().contains(&at) {
            keys.insert(0, key.get_ref());
            return keys;
        }
    }
    Vec::new()
}

/// Finds a value where a table belongs. serde would take a list there for the table's fields, in order.
fn not_a_table(top: &DeTable<'_>) -> Option<(usize, (String, String))> {
    top.iter().find_map(
        |(key, value)| match (key.get_ref().as_ref(), value.get_ref().as_table()) {
            (name @ ("git" | "disk" | "cluster" | "mcp"), None) => Some((
                key.span().start,
                (
                    format!("`{name}` is a table"),
                    format!("write [{name}], with its keys under it"),
                ),
            )),
            ("notify", tables)
                if tables
                    .is_none_or(|tables| tables.values().any(|one| !one.get_ref().is_table())) =>
            {
                Some((
                    key.span().start,
                    (
                        "each notification needs a table with its name".into(),
                        "write [notify.NAME], with its keys under it".into(),
                    ),
                ))
            }
            ("worker", Some(_)) | ("workers", None) => Some((key.span().start, workers_table())),
            ("workers", Some(workers)) => {
                let (name, _) = workers
                    .iter()
                    .find(|(_, worker)| !worker.get_ref().is_table())?;
                Some((name.span().start, workers_table()))
            }
            _ => None,
        },
    )
}

/// Explains text that is not TOML.
fn syntax(message: &str, line: &str) -> (String, String) {
    let bare = unquoted(line);
    if let Some(quote) = bare.chars().find(|c| "“”„‘’«»".contains(*c)) {
        return (
            format!("`{quote}` is a curly quote"),
            "use straight quotes (\"), and turn off smart quotes".into(),
        );
    }
    if let Some(space) = bare
        .chars()
        .find(|c| !c.is_ascii() && c.is_whitespace() || matches!(*c, '\u{200b}' | BOM))
    {
        let kind = if matches!(space, '\u{a0}' | '\u{202f}') {
            "a non-breaking space"
        } else {
            "an invisible character"
        };
        return (
            format!("this line holds {kind} (U+{:04X})", u32::from(space)),
            "retype it with plain spaces".into(),
        );
    }
    if ["<<<<<<<", "=======", ">>>>>>>"]
        .iter()
        .any(|marker| line.starts_with(marker))
    {
        return (
            "this is a git conflict marker".into(),
            "keep one side and delete the markers".into(),
        );
    }
    if line.starts_with("```") {
        return (
            "this is a markdown fence".into(),
            "delete it, and the one that closes it".into(),
        );
    }
    let help = match bare.split_once('=') {
        _ if line.contains('\r') => "save the file with LF or CRLF line endings".into(),
        _ if message.contains("duplicate") => "keep only one of the two".into(),
        _ if line.contains('\\') && (message.contains("escape") || message.contains("unicode")) => {
            "double each backslash, or use 'single quotes'".into()
        }
        _ if line.matches('"').count() % 2 == 1 => "close the quotes".into(),
        Some((_, value)) if ["true", "false", "yes", "no"].contains(&value.trim().to_lowercase().as_str()) => {
            "write true or false".into()
        }
        Some((_, value)) if value.contains('$') => "write the amount as a plain number, like 25".into(),
        Some((key, value)) if !line.contains(['"', '\'', '[', '{']) && !value.trim().is_empty() => {
            format!("put text in quotes: {} = \"{}\"", key.trim(), value.trim())
        }
        _ => "write each setting as key = \"text\", key = 3 or key = [\"a\", \"b\"], and each table as [name]".into(),
    };
    (message.to_owned(), help)
}

/// A line without its closed strings and its comment, where any character is in order.
fn unquoted(line: &str) -> String {
    let mut bare = String::new();
    let mut rest = line;
    while let Some(at) = rest.find(['"', '\'', '#']) {
        bare.push_str(&rest[..at]);
        let (mark, after) = rest[at..].split_at(1);
        rest = if mark == "#" {
            ""
        } else {
            after.split_once(mark).map_or(after, |(_, after)| after)
        };
    }
    bare + rest
}

fn has_key(table: impl Serialize, key: &str) -> bool {
    serde_json::to_value(table).is_ok_and(|table| table.get(key).is_some())
}

/// Explains TOML that is not a configuration. serde lists what it expected between backticks.
fn meaning(message: &str, keys: &[&str]) -> (String, String) {
    let (key, tables) = keys
        .split_last()
        .map_or(("", keys), |(key, tables)| (*key, tables));
    let (found, expected) = message.rsplit_once(", expected ").unwrap_or((message, ""));
    let choices: Vec<&str> = expected.split('`').skip(1).step_by(2).collect();
    let nearest = |word: &str| {
        text::closest_match(
            &word.to_lowercase().replace('-', "_"),
            choices.iter().copied(),
        )
    };
    if message.starts_with("unknown field") {
        let place = if tables.is_empty() {
            String::new()
        } else {
            format!(" in [{}]", tables.join("."))
        };
        let homes = [
            (has_key(Worker::default(), key), "[workers.NAME]"),
            (has_key(crate::model::config::Mcp::default(), key), "[mcp]"),
            (has_key(Git::default(), key), "[git]"),
            (has_key(Disk::default(), key), "[disk]"),
            (
                has_key(crate::model::config::Cluster::default(), key),
                "[cluster]",
            ),
        ];
        let help = if tables.first() == Some(&"notify") && key == "url" {
            "an address is a secret; put it in a variable, and write url_env = \"MY_WEBHOOK\""
                .to_owned()
        } else if has_key(Config::default(), key) {
            format!("`{key}` is a top-level key; move it above the first [table]")
        } else if let Some((_, home)) = homes.into_iter().find(|(has, _)| *has) {
            format!("move it under {home}")
        } else {
            nearest(key).map_or_else(
                || format!("the keys here are {}", choices.join(", ")),
                |near| format!("did you mean `{near}`?"),
            )
        };
        return (format!("unknown key `{key}`{place}"), help);
    }
    if let Some(value) = found
        .strip_prefix("unknown variant `")
        .and_then(|rest| rest.strip_suffix('`'))
    {
        let guess = nearest(value)
            .map(|near| format!("did you mean \"{near}\"? "))
            .unwrap_or_default();
        let key = if key == value {
            tables.last().unwrap_or(&key)
        } else {
            key
        };
        return (
            format!("`{key}` cannot be \"{value}\""),
            format!("{guess}The choices are {}", choices.join(", ")),
        );
    }
    let Some(found) = found
        .strip_prefix("invalid type: ")
        .or(found.strip_prefix("invalid value: "))
    else {
        return match message.rsplit_once("; ") {
            Some((message, help)) => (message.to_owned(), help.to_owned()),
            None => (
                format!("`{key}` has the wrong kind of value ({message})"),
                "write one of its choices in quotes".into(),
            ),
        };
    };
    let string = found
        .strip_prefix("string ")
        .map(|text| serde_json::from_str(text).unwrap_or_else(|_| text.to_owned()));
    let (wanted, help) = match expected {
        "a sequence" => {
            let is_argv = matches!(key, "command" | "check" | "setup" | "args");
            let words = string
                .map(|text: String| is_argv.then(|| argv(&text)).flatten().unwrap_or(vec![text]));
            let words = words
                .unwrap_or_else(|| vec!["...".to_owned()])
                .into_iter()
                .map(serde_json::Value::from);
            (
                "a list",
                format!(
                    "write {key} = [{}]",
                    words
                        .map(|word| word.to_string())
                        .collect::<Vec<_>>()
                        .join(", ")
                ),
            )
        }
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
    let found = found
        .replace("sequence", "a list")
        .replace(" as i128", " (too large)");
    // serde also sees a bare time or date as a map.
    let found = found.replace("map", "a table or a bare time");
    (
        format!(
            "`{key}` takes {wanted}, not {}",
            if message.contains(": string ") {
                "text in quotes"
            } else {
                &found
            }
        ),
        help,
    )
}

fn workers_table() -> (String, String) {
    (
        "each worker needs a table with its name".into(),
        "write [workers.NAME], with its keys under it".into(),
    )
}

/// The list that does what a shell would do with `line`.
fn argv(line: &str) -> Option<Vec<String>> {
    if line.contains(['|', '&', ';', '<', '>', '$', '*', '`']) {
        return Some(["sh", "-c", line].map(String::from).into());
    }
    shlex::split(line)
}
