//! Finds the files whose git attributes ask for a conversion that libgit2 cannot make.
//!
//! git2's `get_attr` gives the answer, but it checks every attributes file again for each path. So
//! it is only asked about paths for which some attributes file mentions a conversion. On 10,000 new
//! directories, that takes a tenth of the time.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use git2::{AttrCheckFlags, Index};

use super::NativeRepo;
use crate::git::subprocess::env_var;

const CONVERSIONS: [&str; 2] = ["filter", "working-tree-encoding"];

/// A repository's attributes files, each read at most once.
pub(super) struct Attributes<'a> {
    native: &'a NativeRepo<'a>,
    index: &'a Index,
    /// Whether a file that applies to the whole repository mentions a conversion.
    mentioned_globally: bool,
    /// For each directory seen so far, whether its `.gitattributes` may mention one.
    mentioned_in_dir: HashMap<&'a Path, bool>,
}

impl<'a> Attributes<'a> {
    pub fn load(native: &'a NativeRepo, index: &'a Index) -> Self {
        let mut files = vec![native.repo.common_dir.join("info/attributes")];
        files.extend(native.user_file("core.attributesFile", "attributes"));
        if env_var("GIT_ATTR_NOSYSTEM").is_none() {
            files.push(PathBuf::from("/etc/gitattributes"));
        }

        // Git, too, passes over a file that it cannot read.
        let mentioned_globally = files.iter().any(|file| {
            fs::read(native.repo.top_dir.join(file)).is_ok_and(|text| mentions_conversion(&text))
        });
        Self {
            native,
            index,
            mentioned_globally,
            mentioned_in_dir: HashMap::new(),
        }
    }

    /// Whether `path` has a conversion attribute. To be safe, it is `true` if libgit2 cannot say.
    pub fn needs_conversion(&mut self, path: &'a Path) -> bool {
        let is_mentioned = self.mentioned_globally
            || path
                .ancestors()
                .skip(1)
                .any(|dir| self.is_mentioned_in(dir));
        if !is_mentioned {
            return false;
        }

        let repository = &self.native.repository;
        CONVERSIONS.iter().any(|attribute| {
            let value = repository.get_attr_bytes(path, attribute, AttrCheckFlags::FILE_THEN_INDEX);
            !matches!(value, Ok(None))
        })
    }

    fn is_mentioned_in(&mut self, dir: &'a Path) -> bool {
        *self.mentioned_in_dir.entry(dir).or_insert_with(|| {
            let file = dir.join(".gitattributes");
            match fs::read(self.native.repo.top_dir.join(&file)) {
                Ok(text) => mentions_conversion(&text),
                // If the file is not checked out, git reads it from the index.
                Err(_) => self.index.get_path(&file, 0).is_some(),
            }
        })
    }
}

fn mentions_conversion(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text);
    CONVERSIONS.iter().any(|attribute| text.contains(attribute))
}
