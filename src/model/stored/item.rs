//! A piece of work as a person wrote it. An item never changes: other text is another item.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::base::text;
use crate::base::time::Period;

/// An item's identity, made from its text. Stored in the ledger, so the recipe for it must never change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(Arc<str>);

impl Key {
    /// `text` is [`Item::text`]. Editors trim line ends and recompose accents unasked, so neither counts.
    pub fn of_entry(section: &str, title: &str, text: &str) -> Self {
        let [section, title, text] = [section, title, text].map(|part| {
            let trimmed = part
                .split('\n')
                .map(str::trim_end)
                .collect::<Vec<_>>()
                .join("\n");
            if trimmed.is_ascii() {
                trimmed
            } else {
                trimmed.nfc().collect()
            }
        });
        Self(text::digest(&["entry", &section, &title, &text]).into())
    }

    /// `action` is the value of `next_action` as compact JSON with sorted keys.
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

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub key: Key,
    /// One line, without its marker.
    pub title: String,
    /// The nearest section heading above an entry. Empty if there is none, and for a design.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub section: String,
    /// All that stands under an entry's title, options included: dedented, with `\n` line endings, and without
    /// markers, archive lines, outer blank lines or a closing `---`. For a design, its instruction.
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
}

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

    pub fn slug(&self) -> String {
        text::slug(&self.title)
    }

    pub fn is_design(&self) -> bool {
        matches!(self.origin, Origin::Design { .. })
    }

    /// Whether the same text is new work when it returns after completing.
    pub fn repeats(&self) -> bool {
        self.options.repeat || self.is_design()
    }
}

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

/// Where an item stands.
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
