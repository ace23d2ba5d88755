//! An entry that has yet to be written to the inbox, and why it may be refused.

use super::entry_text::{EntryText, trim_lines};
use crate::base::diagnostic::ErrorWithHelp;
use crate::base::limits::{MAX_ENTRIES, MAX_ENTRY_BYTES};
use crate::model::stored::Item;
use crate::source::options::{self, OptionsBuilder};

/// An entry to add to the inbox.
#[derive(Clone, Debug, PartialEq)]
pub struct NewEntry {
    pub title: String,
    /// The section to put it in, if the inbox has one with this title.
    pub section: String,
    /// Its options and its body, as in [`Item::text`].
    pub text: String,
}

/// Why an entry cannot be added to the inbox.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum EntryError {
    #[error("a title must be one line, and not empty")]
    InvalidTitle,
    #[error("`{key}` is not an option")]
    UnknownOption { key: String },
    #[error("the value of `{key}` must be one line")]
    MultilineValue { key: &'static str },
    #[error("{0}")]
    InvalidOption(ErrorWithHelp),
    #[error("the entry is larger than the limit of {MAX_ENTRY_BYTES} bytes")]
    TooLarge,
    #[error("the inbox has reached its limit of {MAX_ENTRIES} entries")]
    InboxFull,
    #[error(
        "the inbox has no place where a new entry would run; fix the problems that `fbatch list` \
         shows"
    )]
    NoInsertionPoint,
}

impl NewEntry {
    /// Builds and validates an entry.
    ///
    /// The body loses only its outer blank lines and the carriage returns that end its lines.
    pub fn new(title: &str, options: &[(&str, String)], body: &str) -> Result<Self, EntryError> {
        let mut option_lines = String::new();
        for (key, value) in options {
            option_lines += &option_line(key, value.trim())?;
        }
        if !option_lines.is_empty() {
            option_lines.push('\n');
        }

        let text = EntryText {
            options: &option_lines,
            body: trim_lines(body).into(),
        };
        let entry = Self {
            title: title.to_owned(),
            section: String::new(),
            text: text.canonical(),
        };
        entry.validated()
    }

    /// The entry that queues `item` again.
    pub fn from_item(item: &Item) -> Self {
        Self {
            title: item.title.clone(),
            section: item.section.clone(),
            text: item.text.clone(),
        }
    }

    /// Returns the entry as it would be read back, or the reason why it could not run.
    pub fn validated(&self) -> Result<Self, EntryError> {
        let title = self.title.trim();
        if title.is_empty() || title.contains('\n') {
            return Err(EntryError::InvalidTitle);
        }

        let text = trim_lines(&self.text);
        let parts = EntryText::split(&text);
        let mut builder = OptionsBuilder::default();
        for (key, value) in parts.options.lines().filter_map(options::parse_line) {
            builder.set(key, value).map_err(EntryError::InvalidOption)?;
        }

        let text = parts.canonical();
        if title.len() + text.len() > MAX_ENTRY_BYTES {
            return Err(EntryError::TooLarge);
        }
        Ok(Self {
            title: title.to_owned(),
            section: self.section.clone(),
            text,
        })
    }
}

fn option_line(key: &str, value: &str) -> Result<String, EntryError> {
    let Some(key) = options::known_key(key) else {
        return Err(EntryError::UnknownOption {
            key: key.to_owned(),
        });
    };
    if value.contains(['\n', '\r']) {
        return Err(EntryError::MultilineValue { key });
    }
    Ok(format!("{key}: {value}\n"))
}
