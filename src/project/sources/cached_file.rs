//! One file of a source, as it was last read.

use std::collections::HashMap;

use super::{FileContents, Source};
use crate::base::diagnostic::Diagnostic;
use crate::fs::document;
use crate::fs::stamp::FileStamp;
use crate::model::project::Project;
use crate::model::stored::Key;
use crate::schedule::Debounce;
use crate::source::size_guard;

/// The text of a file and what it holds. The default value stands for a missing file.
#[derive(Default)]
pub struct CachedFile {
    /// `None` if the file is missing, or so new that another write could leave the stamp the same.
    pub stamp: Option<FileStamp>,
    /// `None` if the file is missing or unreadable, or is an idle design: there may be thousands.
    pub text: Option<String>,
    pub contents: FileContents,
    /// Says so if the file's encoding had to be guessed.
    pub encoding_warning: Option<Diagnostic>,
    /// When each of the file's items will have settled.
    pub debounces: HashMap<Key, Debounce>,
}

/// The result of reading a file again.
pub struct Reread {
    pub stamp: Option<FileStamp>,
    /// `None` if the text is the same as before.
    pub changed: Option<CachedFile>,
}

impl CachedFile {
    /// Whether the file at `path` is certain to be as it was read.
    pub fn is_current(&self, project: &Project, path: &str) -> bool {
        self.stamp.is_some() && self.stamp == FileStamp::of(&project.path(path))
    }

    /// Whether a queue built from `other` in place of this file could differ.
    pub fn differs_from(&self, other: &Self) -> bool {
        self.text != other.text
            || self.contents.diagnostics != other.contents.diagnostics
            || self.encoding_warning != other.encoding_warning
    }

    /// Reads the file at `path`, and parses it unless `cached` already has the same text.
    pub fn reread(
        source: &dyn Source,
        project: &Project,
        path: &str,
        cached: Option<&Self>,
    ) -> Reread {
        tracing::debug!(path, "reading");

        // The stamp is taken first, so that a write after the read cannot pass for what was read.
        let stamp = FileStamp::of(&project.path(path)).filter(|stamp| !stamp.is_racy());

        let changed = match document::read_decoded(&project.root, path, source.max_bytes()) {
            Ok(Some(decoded)) => {
                let warning = decoded.encoding.warning(path);
                let is_same = cached.is_some_and(|cached| {
                    cached.text.as_ref() == Some(&decoded.text)
                        && cached.encoding_warning == warning
                });
                (!is_same).then(|| Self::parse(source, project, path, decoded.text, warning))
            }
            Ok(None) => Some(Self::default()),
            Err(diagnostic) => Some(Self::unreadable(diagnostic)),
        };
        Reread { stamp, changed }
    }

    fn parse(
        source: &dyn Source,
        project: &Project,
        path: &str,
        text: String,
        encoding_warning: Option<Diagnostic>,
    ) -> Self {
        if let Err(diagnostic) = size_guard::check(path, &text) {
            return Self::unreadable(diagnostic);
        }
        let contents = source.read(project, path, &text);

        let items = contents.all_items();
        let keys = items.map(|item| &item.key).chain(&contents.malformed);
        let debounces: HashMap<Key, Debounce> =
            keys.map(|key| (key.clone(), Debounce::default())).collect();

        let is_idle =
            debounces.is_empty() && contents.review.is_none() && contents.diagnostics.is_empty();
        if is_idle && source.item_is_whole_file() {
            return Self::default();
        }

        Self {
            stamp: None,
            text: Some(text),
            contents,
            encoding_warning,
            debounces,
        }
    }

    fn unreadable(diagnostic: Diagnostic) -> Self {
        let contents = FileContents {
            diagnostics: vec![diagnostic],
            is_incomplete: true,
            ..FileContents::default()
        };
        Self {
            contents,
            ..Self::default()
        }
    }
}
