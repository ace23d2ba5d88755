//! Errors and warnings about the user's files, each with a location and a suggested fix.
//!
//! A diagnostic concerns one place in one file. Unlike an error, it does not end the command.

use std::fmt;

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text;

const MAX_SOURCE_LINE_CHARS: usize = 200;

/// What is wrong and how to fix it, from code that does not know the location.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}; {help}")]
pub struct ErrorWithHelp {
    pub message: String,
    pub help: String,
}

impl ErrorWithHelp {
    pub fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            help: help.into(),
        }
    }

    /// Adds the location.
    pub fn at(self, path: &str, line: usize) -> Diagnostic {
        Diagnostic::error(path, line, self.message, self.help)
    }
}

// Doc comments on the next two types appear in the published JSON schemas.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

/// An error or warning about one line of a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Problem")]
pub struct Diagnostic {
    /// Relative to the project root.
    pub path: String,
    /// Counted from 1. A problem with the whole file is on line 1.
    pub line: usize,
    pub severity: Severity,
    pub message: String,
    /// How to fix it.
    pub help: String,
    /// The text of that line, if the file could be read.
    pub source_line: Option<String>,
}

impl Diagnostic {
    pub fn error(
        path: &str,
        line: usize,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Self {
        Self {
            path: path.to_owned(),
            line,
            severity: Severity::Error,
            message: message.into(),
            help: help.into(),
            source_line: None,
        }
    }

    pub fn warning(
        path: &str,
        line: usize,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Self {
        Self {
            severity: Severity::Warning,
            ..Self::error(path, line, message, help)
        }
    }

    /// Attaches `line` as the offending text.
    #[must_use]
    pub fn with_source_line(self, line: &str) -> Self {
        let line = text::strip_control(line.trim_end());
        Self {
            source_line: Some(text::truncate(&line, MAX_SOURCE_LINE_CHARS)),
            ..self
        }
    }

    /// Attaches the offending line from the file's whole text, which it scans from the start.
    #[must_use]
    pub fn with_source(self, source: &str) -> Self {
        match source.lines().nth(self.line.saturating_sub(1)) {
            Some(line) => self.with_source_line(line),
            None => self,
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// Renders the diagnostic as a compiler would print it.
    pub fn render(&self, colour: bool) -> String {
        let message = text::strip_control(&self.message);
        let help = text::strip_control(&self.help);
        let path = text::one_line(&self.path);
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };

        let title = level.primary_title(message.as_str());
        let group = match self.source_line.as_deref() {
            Some(line) if !line.trim().is_empty() => {
                let indent = line.len() - line.trim_start().len();
                let snippet = Snippet::source(line)
                    .line_start(self.line)
                    .path(path.as_str())
                    .annotation(AnnotationKind::Primary.span(indent..line.len()));
                title.element(snippet)
            }
            _ => title.element(Origin::path(path.as_str()).line(self.line)),
        };

        let renderer = if colour {
            Renderer::styled()
        } else {
            Renderer::plain()
        };
        renderer.render(&[group.element(Level::HELP.message(help.as_str()))])
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}:{}: {}; {}",
            self.path, self.line, self.message, self.help
        )
    }
}

impl std::error::Error for Diagnostic {}
