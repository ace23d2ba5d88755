//! The sections and entries of an inbox. [`builder`] has the rules that tell them apart.

mod builder;
mod conflicts;

use std::collections::HashMap;
use std::ops::Range;

use self::builder::OutlineBuilder;
use super::blocks::BlockKind;
use super::document::Document;
use crate::model::config::Config;

/// The level of a list item, which is below every heading.
pub const LIST_ITEM_LEVEL: usize = 7;

/// The index of the section that is the whole file.
pub const ROOT_SECTION: usize = 0;

/// The sections and entries of an inbox.
#[derive(Default)]
pub struct Outline {
    pub sections: Vec<Section>,
    /// In file order.
    pub entries: Vec<Entry>,
    /// The indices of the blocks that are neither skipped nor part of an entry.
    pub loose_blocks: Vec<usize>,
    /// Each with its line.
    pub ambiguities: Vec<(usize, Ambiguity)>,
    /// The line and the role of each heading that the rules were applied to.
    pub roles: Vec<(usize, HeadingRole)>,
    /// Those of `roles` that were forced against the rules, and so need a marker.
    pub needs_marker: Vec<(usize, HeadingRole)>,
}

/// A heading that groups entries, or the file itself.
pub struct Section {
    pub title: String,
    /// 0 for the file itself.
    pub level: usize,
    /// The index of the section that holds this one.
    pub parent: usize,
    /// From its heading to the next of its level or higher.
    pub lines: Range<usize>,
    /// Nothing in it runs.
    pub is_skipped: bool,
    /// It has a list item, directly or in a subsection.
    pub has_list: bool,
}

/// A heading or a list item that is one piece of work, with all that is under it.
pub struct Entry {
    pub title: String,
    /// The index of its section.
    pub section: usize,
    /// The level of its heading, or [`LIST_ITEM_LEVEL`].
    pub level: usize,
    pub blocks: Range<usize>,
    /// Without trailing blank lines.
    pub lines: Range<usize>,
}

impl Entry {
    pub fn is_list_item(&self) -> bool {
        self.level == LIST_ITEM_LEVEL
    }
}

/// What a heading is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeadingRole {
    Entry,
    Section,
}

/// A reading that the user may not have meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ambiguity {
    /// A heading directly above bullets is read as one entry.
    BulletsAsText,
    /// A heading directly above bullets is read as a section.
    BulletsAsEntries,
    /// The only level-1 heading has text and then a list, and is read as one entry.
    LoneEntryWithList,
    /// A heading that names a list has only prose under it, which does not run.
    ListNameOverProse,
    NoTitle,
    CustomCheckbox,
    PartlyStruck,
}

impl Outline {
    /// Outlines a document. `forced_roles` overrides the rules for the headings on some lines.
    pub fn new(
        document: &Document<'_>,
        config: &Config,
        forced_roles: &HashMap<usize, HeadingRole>,
    ) -> Self {
        let mut builder = OutlineBuilder::new(document, config, forced_roles);
        let mut index = 0;
        while let Some(block) = document.blocks.get(index) {
            if let BlockKind::Heading(level) = block.kind {
                index = builder.add_heading(index, level);
            } else {
                builder.add_block(index);
                index += 1;
            }
        }
        builder.finish()
    }
}
