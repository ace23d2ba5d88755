//! The globs of the `copy` and `cache` settings, which are relative to the project.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::git::error::Result;
use crate::model::layout::STATE_DIR;

/// Matches paths that are relative to the top of a checkout.
pub(in crate::git) struct ProjectGlobs {
    /// The project's directory.
    prefix: PathBuf,
    set: GlobSet,
    reaches: Vec<Reach>,
}

/// Where the matches of one glob can be.
struct Reach {
    root: PathBuf,
    max_depth: usize,
}

impl ProjectGlobs {
    pub fn new(prefix: &Path, globs: &[String]) -> Result<Self> {
        let mut builder = GlobSetBuilder::new();
        let mut reaches = Vec::new();
        for glob in globs {
            let glob = glob.trim_start_matches("./").trim_matches('/');
            builder.add(GlobBuilder::new(glob).literal_separator(true).build()?);

            let max_depth = if glob.contains("**") {
                usize::MAX
            } else {
                prefix.join(glob).iter().count()
            };
            reaches.push(Reach {
                root: prefix.join(literal_prefix(glob)),
                max_depth,
            });
        }

        Ok(Self {
            prefix: prefix.to_owned(),
            set: builder.build()?,
            reaches,
        })
    }

    /// Whether `path` matches, or lies in a directory that does.
    pub fn covers(&self, path: &Path) -> bool {
        path.strip_prefix(&self.prefix).is_ok_and(|path| {
            !path.starts_with(STATE_DIR)
                && path.ancestors().any(|ancestor| self.set.is_match(ancestor))
        })
    }

    /// Whether a match could lie below the directory `dir`.
    pub fn may_match_below(&self, dir: &Path) -> bool {
        let depth = dir.iter().count();
        !dir.starts_with(self.prefix.join(STATE_DIR))
            && self.reaches.iter().any(|reach| {
                depth < reach.max_depth
                    && (dir.starts_with(&reach.root) || reach.root.starts_with(dir))
            })
    }

    /// Paths at or below which every match lies.
    pub fn roots(&self) -> Vec<PathBuf> {
        let roots = self.reaches.iter().map(|reach| reach.root.clone());
        roots.collect()
    }
}

/// The leading components of `glob` that hold no wildcard and stay inside the project.
fn literal_prefix(glob: &str) -> PathBuf {
    glob.split('/')
        .take_while(|part| !part.contains(['*', '?', '[', '{', '\\']) && *part != "..")
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_starts_before_the_first_wildcard() {
        assert_eq!(
            literal_prefix("config/local/*.toml"),
            Path::new("config/local")
        );
        assert_eq!(
            literal_prefix("data/input.csv"),
            Path::new("data/input.csv")
        );
        assert_eq!(literal_prefix(".env*"), Path::new(""));
        assert_eq!(literal_prefix("../secret"), Path::new(""));
    }

    #[test]
    fn only_directories_that_can_hold_a_match_are_searched() {
        let globs = [".env*".to_owned(), "data/*/raw".to_owned()];
        let globs = ProjectGlobs::new(Path::new("app"), &globs).unwrap();

        assert!(globs.covers(Path::new("app/data/2026/raw/a.csv")));
        assert!(!globs.covers(Path::new(".env")));
        assert!(globs.may_match_below(Path::new("app/data/2026")));
        assert!(!globs.may_match_below(Path::new("app/node_modules")));
    }
}
