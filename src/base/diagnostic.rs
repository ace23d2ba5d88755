//! Something wrong or doubtful in a person's file. It concerns that one place; the rest goes on.

use std::fmt;

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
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
        let message = message.into();
        let help = help.into();
        Self {
            path: path.to_owned(),
            line,
            severity: Severity::Error,
            message,
            help,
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

    /// Shows `line` as the offending text.
    #[must_use]
    pub fn with_source_line(self, line: &str) -> Self {
        Self {
            source_line: Some(text::truncate(&text::strip_control(line.trim_end()), 200)),
            ..self
        }
    }

    /// Shows this problem's line of `file`, the whole text. Takes time in proportion to the file.
    #[must_use]
    pub fn with_source(self, file: &str) -> Self {
        match file.lines().nth(self.line.saturating_sub(1)) {
            Some(line) => self.with_source_line(line),
            None => self,
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// The problem as a compiler would print it.
    pub fn render(&self, colour: bool) -> String {
        let level = if self.is_error() {
            Level::ERROR
        } else {
            Level::WARNING
        };
        let message = text::strip_control(&self.message);
        let help = text::strip_control(&self.help);
        let path = text::one_line(&self.path);
        let title = level.primary_title(message.as_str());
        let group = match self
            .source_line
            .as_deref()
            .filter(|line| !line.trim().is_empty())
        {
            Some(line) => {
                let span =
                    AnnotationKind::Primary.span(line.len() - line.trim_start().len()..line.len());
                title.element(
                    Snippet::source(line)
                        .line_start(self.line)
                        .path(path.as_str())
                        .annotation(span),
                )
            }
            None => title.element(Origin::path(path.as_str()).line(self.line)),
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
