//! The sources of work: the inbox and design files.
//!
//! This module turns a file's text into items and diagnostics, and an edit into new text. It
//! never touches a file.

pub mod copy_names;
pub mod design;
pub mod inbox;
#[cfg(any(test, fuzzing))]
pub mod invariants;
mod lines;
pub mod options;
pub mod size_guard;

use crate::base::diagnostic::Diagnostic;
use crate::model::stored::{Item, Key};

/// What an inbox asks for.
#[derive(Clone, Debug, Default)]
pub struct ParsedInbox {
    /// The items that can run, in file order. Duplicates appear once.
    pub items: Vec<Item>,
    pub problems: Vec<Diagnostic>,
    /// Items with a malformed option, which is left out. They cannot run, but can be named.
    pub invalid: Vec<Item>,
    /// Entries that can neither run nor be moved safely. `problems` says why.
    pub unreadable: Vec<Key>,
    /// The file is past a limit, so none of its entries is listed.
    pub is_refused: bool,
    /// It has git's conflict markers, which may hide any entry.
    pub has_conflict: bool,
    /// Every section, with or without entries. The file itself is one, unless it has a title.
    pub sections: Vec<Section>,
}

/// A section of the inbox.
#[derive(Clone, Debug)]
pub struct Section {
    pub title: String,
    /// As in [`crate::model::stored::IdentityHints`].
    pub parents: String,
}

/// The line on which `item` sets the option `key`, or else the item's own line.
///
/// `text` is the whole of the item's file.
pub fn option_line(text: &str, item: &Item, key: &str) -> usize {
    let from_item = lines::from_line(text, item.line.saturating_sub(1));
    let lines_below = if item.is_design() {
        design::option_line(from_item, key)
    } else {
        inbox::option_line(from_item, key)
    };
    item.line + lines_below.unwrap_or(0)
}
