//! The places that items come from: the [`inbox`] and the design files.
//!
//! Each is a [`Source`], which finds and parses its files, removes finished items from them, and
//! restores an item for a retry. [`Sources`] keeps all their files in memory and builds the queue.
//!
//! To add a source, implement [`Source`] in a new file here, give its items an [`Origin`], and list
//! it in [`ALL`] and [`source_of`].

mod abridge;
mod cache;
mod cached_file;
mod design_copies;
mod design_finder;
mod designs;
pub mod inbox;
mod scratch_names;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

pub use self::cache::{Sources, StalePaths};
use self::designs::Designs;
use self::inbox::Inbox;
pub use self::scratch_names::is_scratch;
use crate::base::diagnostic::Diagnostic;
use crate::base::error::{Error, Result};
use crate::fs::rewrite::{IfMissing, Rewriter};
use crate::model::history::{History, Job};
use crate::model::project::Project;
use crate::model::stored::{FileEdit, Item, Key, Origin};
use crate::source::Section;

/// Every source, in the order in which their items are queued.
pub const ALL: [&dyn Source; 2] = [&Inbox, &Designs];

/// The source that `item` came from.
pub fn source_of(item: &Item) -> &'static dyn Source {
    match item.origin {
        Origin::Entry => &Inbox,
        Origin::Design { .. } => &Designs,
    }
}

/// A kind of file in which the user queues items. All paths are relative to the project root.
pub trait Source: Sync {
    /// The size above which a file is refused.
    fn max_bytes(&self) -> u64;

    /// Whether a file is one item. The worker then gets the whole file, so any edit to it must
    /// settle before the item starts.
    fn item_is_whole_file(&self) -> bool;

    /// Makes the finder of this source's files under the project's configuration.
    fn finder(&self, project: &Project) -> Result<Box<dyn FileFinder>>;

    /// Parses the `text` of the file at `path`.
    fn read(&self, project: &Project, path: &str, text: &str) -> FileContents;

    /// Takes the finished `jobs` out of their files, ignoring those from other sources.
    ///
    /// It is safe to repeat after a crash. A file that cannot be edited holds up only its own jobs.
    fn remove(
        &self,
        project: &Project,
        jobs: &[Arc<Job>],
        editor: &mut dyn SourceEditor,
    ) -> Removal;

    /// Puts the finished item `old` back, and returns it as its file now has it.
    ///
    /// Returns `None`, and changes nothing, if `must_wait` is true of the item's key.
    fn restore(
        &self,
        project: &Project,
        history: &History,
        rewriter: &Rewriter,
        old: &Item,
        must_wait: &dyn Fn(&Key) -> bool,
    ) -> Result<Option<Arc<Item>>>;
}

/// Knows which files belong to a source.
pub trait FileFinder: Send + Sync {
    /// Lists the files to read.
    fn find(&self) -> FoundFiles;

    /// Whether a file at `path` would belong to the source. It does not touch the disk.
    fn matches(&self, path: &str) -> bool;

    /// The absolute paths of the directories under which new files can appear.
    fn dirs(&self) -> Vec<PathBuf>;
}

/// The result of [`FileFinder::find`].
#[derive(Debug, Default)]
pub struct FoundFiles {
    pub paths: BTreeSet<String>,
    /// One diagnostic, with the directory as its path, for each directory that cannot be listed.
    pub unreadable_dirs: Vec<Diagnostic>,
}

/// What one file of a source holds.
#[derive(Default)]
pub struct FileContents {
    /// The items that can run, in file order.
    pub items: Vec<Arc<Item>>,
    /// The items with a malformed option.
    pub invalid: Vec<Arc<Item>>,
    /// The keys of items that are there, but can neither run nor be moved.
    pub malformed: Vec<Key>,
    /// The sections of an inbox.
    pub sections: Vec<Section>,
    /// The title of a review that the file asks the user for.
    pub review: Option<String>,
    pub diagnostics: Vec<Diagnostic>,
    /// The file was not fully understood, so an item's absence from it proves nothing.
    pub is_incomplete: bool,
}

impl FileContents {
    /// Every item, valid or not.
    fn all_items(&self) -> impl Iterator<Item = &Arc<Item>> {
        self.items.iter().chain(&self.invalid)
    }
}

/// The means to edit the user's files while their finished items are removed.
pub trait SourceEditor {
    /// Tells which item each entry is.
    fn history(&self) -> &History;

    /// For a file that fbatch commits as a matter of course.
    fn rewriter(&self) -> &Rewriter;

    /// Edits a file that fbatch commits only if the user had not modified it, and returns the edit
    /// in that case. `change` returns `None` to leave the text as it is.
    fn edit_tracked(
        &mut self,
        path: &str,
        if_missing: IfMissing,
        change: &dyn Fn(&str) -> Result<Option<String>>,
    ) -> Result<Option<FileEdit>>;
}

/// The result of [`Source::remove`].
#[derive(Debug, Default)]
pub struct Removal {
    /// The items that are no longer queued in their files.
    pub keys: Vec<Key>,
    /// The edits that may be committed.
    pub edits: Vec<FileEdit>,
    /// Why the other items are still there.
    pub errors: Vec<Error>,
}

/// Whether `job` ended without an archive entry: its text was deleted, or it never was work.
fn is_unarchived(job: &Job) -> bool {
    job.outcome().is_some_and(|outcome| outcome.unarchived)
}
