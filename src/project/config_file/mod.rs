//! Reads `fbatch.toml`. Every error names the line and the fix.

mod spans;
mod syntax_errors;
#[cfg(test)]
mod tests;
mod value_errors;

use std::path::{Path, PathBuf};

use toml::de::DeTable;

use crate::base::diagnostic::{Diagnostic, ErrorWithHelp};
use crate::base::encoding::BOM;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::fs::document;
use crate::model::config::{self, Config, FILE_NAME};

/// The nearest folder, from `start` upward, that has a configuration; else `start`.
pub fn find_root(start: &Path) -> PathBuf {
    // A broken link counts: its error is better than running a parent project's commands.
    let found = start
        .ancestors()
        .find(|dir| dir.join(FILE_NAME).symlink_metadata().is_ok());
    found.unwrap_or(start).to_owned()
}

/// The configuration of the project at `root`, or the defaults if it has none.
pub fn load(root: &Path) -> Result<Config> {
    let text = document::read(root, FILE_NAME, limits::MAX_CONFIG_BYTES)
        .map_err(|diagnostic| Error::Config(Box::new(diagnostic)))?;

    match text {
        Some(text) => parse(&text).map_err(Error::Config),
        None if root.join(FILE_NAME).is_symlink() => {
            let error = ErrorWithHelp::new("this is a link to nothing", "fix or remove the link");
            Err(Error::Config(Box::new(error.at(FILE_NAME, 1))))
        }
        None => Ok(Config::default()),
    }
}

/// Parses and validates the text of a configuration.
pub fn parse(text: &str) -> Result<Config, Box<Diagnostic>> {
    let text = text.trim_start_matches(BOM);

    let table = DeTable::parse(text).map_err(|error| {
        // What is left open is reported at the end of the file, where there is no line to show.
        let offset = offset_of(&error).min(text.trim_end().len());
        let line = text
            .lines()
            .nth(line_number(text, offset) - 1)
            .unwrap_or_default();
        diagnostic(text, offset, syntax_errors::explain(error.message(), line))
    })?;
    let table = table.get_ref();
    if let Some((offset, error)) = value_errors::find_missing_table(table) {
        return Err(diagnostic(text, offset, error));
    }

    let config: Config = toml::from_str(text).map_err(|error| {
        let offset = offset_of(&error);
        let path = spans::path_at(table, offset);
        diagnostic(text, offset, value_errors::explain(error.message(), &path))
    })?;

    config::validate(&config, &|path| spans::is_set(table, path)).map_err(|invalid| {
        diagnostic(text, spans::offset_of(table, &invalid.path), invalid.error)
    })?;
    Ok(config)
}

fn offset_of(error: &toml::de::Error) -> usize {
    error.span().map_or(0, |span| span.start)
}

fn line_number(text: &str, offset: usize) -> usize {
    1 + text
        .bytes()
        .take(offset)
        .filter(|byte| *byte == b'\n')
        .count()
}

fn diagnostic(text: &str, offset: usize, error: ErrorWithHelp) -> Box<Diagnostic> {
    let mut diagnostic = error
        .at(FILE_NAME, line_number(text, offset))
        .with_source(text);
    if text.contains("cluster")
        && diagnostic
            .source_line
            .as_deref()
            .is_some_and(may_hold_secret)
    {
        diagnostic.source_line = None;
    }
    Box::new(diagnostic)
}

/// Whether a line may hold a secret by mistake, and so must not be quoted in an error.
fn may_hold_secret(line: &str) -> bool {
    let (key, value) = line.split_once('=').unwrap_or_default();
    let is_secret_key = ["pass", "token", "secret"]
        .iter()
        .any(|part| key.contains(part));
    is_secret_key || (value.contains("://") && value.contains('@'))
}
