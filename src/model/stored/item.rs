//! An item: a piece of work as the user wrote it. Text that says something else is another item.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::is_default;
use crate::base::text;
use crate::base::time::Period;

/// An item's identity: a hash of its text as it was first seen. It is stored, so how it is computed
/// must never change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(Arc<str>);

impl Key {
    /// The key of an inbox entry. `text` is [`Item::text`].
    pub fn of_entry(section: &str, title: &str, text: &str) -> Self {
        let [section, title, text] = [section, title, text].map(normalize);
        Self(text::digest(&["entry", &section, &title, &text]).into())
    }

    /// The key of a design. `action` is the value of `next_action` as compact JSON with sorted
    /// keys.
    pub fn of_design(path: &str, action: &str) -> Self {
        Self(text::digest(&["design", path, action]).into())
    }

    /// Reads a key back from its own digits.
    pub fn parse(digits: &str) -> Option<Self> {
        (digits.len() == 12 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
            .then(|| Self(digits.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Removes the differences that editors make unasked: trailing spaces, and how accents are
/// composed.
fn normalize(text: &str) -> String {
    let lines: Vec<_> = text.split('\n').map(str::trim_end).collect();
    let trimmed = lines.join("\n");
    if trimmed.is_ascii() {
        trimmed
    } else {
        trimmed.nfc().collect()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// An inbox entry, or a design with a `next_action`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub key: Key,
    /// One line, without its marker.
    pub title: String,
    /// The nearest section heading above an entry. Empty if there is none, and for a design.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub section: String,
    /// All that is under an entry's title, options included: dedented, with `\n` line endings, and
    /// without markers, archive lines, outer blank lines or a closing `---`. For a design, its
    /// instruction.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// What the worker gets: `text` without the options. For a design, its instruction.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub body: String,
    #[serde(default, skip_serializing_if = "ItemOptions::is_empty")]
    pub options: ItemOptions,
    /// The file it came from, relative to the project root.
    pub source: String,
    /// The line of the title, or of `next_action`, counted from 1.
    pub line: usize,
    pub origin: Origin,
    #[serde(default, skip_serializing_if = "is_default")]
    pub hints: IdentityHints,
}

/// What helps to recognise an item once it has been reformatted or moved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct IdentityHints {
    /// The titles of the sections around an entry's section, innermost first and one to a line.
    #[serde(skip_serializing_if = "is_default")]
    pub parents: String,
    /// The indented first line of an entry's text is code, and not the rest of its title.
    #[serde(skip_serializing_if = "is_default")]
    pub starts_with_code: bool,
    /// A digest of a design's whole file.
    #[serde(skip_serializing_if = "is_default")]
    pub file_digest: Option<String>,
}

/// The kind of source that an item came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Entry,
    Design {
        /// The value of `next_action`, as [`Key::of_design`] takes it. A retry writes it back.
        action: String,
        /// The `status` that has closed this design, so that it is reset without running.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        closed: Option<String>,
    },
}

impl Item {
    /// The name that commands and JSON use: the `id` option, else the key.
    pub fn id(&self) -> &str {
        self.options.id.as_deref().unwrap_or(self.key.as_str())
    }

    /// The title in a form that is safe in the names of files and branches.
    pub fn slug(&self) -> String {
        text::slug(&self.title)
    }

    pub fn is_design(&self) -> bool {
        matches!(self.origin, Origin::Design { .. })
    }

    /// The key that its text and its place give it, which [`Self::key`] is until either changes.
    pub fn written_key(&self) -> Key {
        match &self.origin {
            Origin::Entry => Key::of_entry(&self.section, &self.title, &self.text),
            Origin::Design { action, .. } => Key::of_design(&self.source, action),
        }
    }

    /// An entry's section and that section's parents, or a design's path.
    pub fn whereabouts(&self) -> (&str, &str) {
        if self.is_design() {
            (&self.source, "")
        } else {
            (&self.section, &self.hints.parents)
        }
    }

    /// This item in the file and the section of `other`, and on its line.
    #[must_use]
    pub fn moved_to(&self, other: &Self) -> Self {
        let mut moved = self.clone();
        moved.source.clone_from(&other.source);
        moved.section.clone_from(&other.section);
        moved.hints.parents.clone_from(&other.hints.parents);
        moved.line = other.line;
        moved
    }

    /// Whether the same text is new work when it returns after completing.
    pub fn repeats(&self) -> bool {
        self.options.repeat || self.is_design()
    }
}

/// The options that an item sets for itself. `docs/inbox.md` describes them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ItemOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub repeat: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recipe: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Period>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iterations: Option<u32>,
    /// The worker sums up the iterations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub synthesis: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub each: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget_usd: Option<f64>,
    /// How many of this item's tasks may run at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<u32>,
}

impl ItemOptions {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The state of an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Queued,
    Blocked,
    Running,
    Waiting,
    Completed,
    Failed,
    Cancelled,
    Skipped,
}

impl State {
    /// Whether the item has ended.
    pub fn is_final(self) -> bool {
        matches!(
            self,
            Self::Completed | Self::Failed | Self::Cancelled | Self::Skipped
        )
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Queued => "queued",
            Self::Blocked => "blocked",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Skipped => "skipped",
        })
    }
}
