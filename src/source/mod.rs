//! Text to items and problems, and an item to a byte splice. Pure: nothing here touches a file.

pub mod design;
pub mod inbox;
#[cfg(any(test, fuzzing))]
pub mod invariants;
mod lines;
pub mod options;

use crate::base::diagnostic::Diagnostic;
use crate::model::stored::{Item, Key};

/// What a file asks for.
#[derive(Clone, Debug, Default)]
pub struct ParsedInbox {
    /// What can run, in file order. Twins appear once.
    pub items: Vec<Item>,
    pub problems: Vec<Diagnostic>,
    /// Those with a malformed option, and so with only the others. They cannot run, but can be named.
    pub invalid: Vec<Item>,
    /// Entries that can neither run nor be moved safely. `problems` says why.
    pub unreadable: Vec<Key>,
}

/// The line of `text`, the item's file, on which the option `key` stands; else the item's own line.
pub fn option_line(text: &str, item: &Item, key: &str) -> usize {
    let from_item = lines::from_line(text, item.line.saturating_sub(1));
    let below = if item.is_design() {
        design::option_line(from_item, key)
    } else {
        inbox::option_line(from_item, key)
    };
    item.line + below.unwrap_or(0)
}
