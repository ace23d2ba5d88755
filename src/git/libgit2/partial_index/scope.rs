//! The paths of an index that a commit reads or changes.

use crate::git::path::RepoPath;

/// Patterns in index order. One that is empty or ends in a slash matches all that starts with it,
/// and any other matches only itself.
pub struct Scope {
    patterns: Vec<Vec<u8>>,
}

impl Scope {
    /// Covers `paths` and all within them, a file that one of their parents would replace, and
    /// their parents' attributes files.
    pub fn around(paths: &[RepoPath]) -> Self {
        let mut patterns = Vec::new();
        for path in paths {
            let bytes = path.as_bytes();
            patterns.push(bytes.to_vec());
            patterns.push([bytes, b"/"].concat());

            for parent in path.as_path().ancestors().skip(1) {
                let attributes = RepoPath::from_path(&parent.join(".gitattributes"));
                patterns.push(attributes.as_bytes().to_vec());
                if parent.parent().is_some() {
                    patterns.push(RepoPath::from_path(parent).as_bytes().to_vec());
                }
            }
        }

        patterns.sort_unstable();
        patterns.dedup();
        // What a directory's pattern covers follows it directly.
        patterns.dedup_by(|later, earlier| matches(earlier, later));
        Self { patterns }
    }

    /// A cursor for paths that come in index order.
    pub fn cursor(&self) -> Cursor<'_> {
        Cursor {
            patterns: &self.patterns,
        }
    }

    /// Whether any path in the directory `dir`, which ends in a slash, is in scope.
    pub fn overlaps(&self, dir: &[u8]) -> bool {
        let next = self.patterns.partition_point(|pattern| **pattern < *dir);
        let (before, after) = self.patterns.split_at(next);

        before.last().is_some_and(|pattern| matches(pattern, dir))
            || after
                .first()
                .is_some_and(|pattern| pattern.starts_with(dir))
    }
}

/// Where a path lies in relation to a [`Scope`].
#[derive(PartialEq)]
pub enum Place {
    Inside,
    /// Outside, and a path in scope could come between the previous path and this one.
    AfterGap,
    Outside,
}

/// The patterns that later paths may still match.
pub struct Cursor<'a> {
    patterns: &'a [Vec<u8>],
}

impl Cursor<'_> {
    pub fn advance_to(&mut self, path: &[u8]) -> Place {
        let mut place = Place::Outside;
        while let Some((pattern, later)) = self.patterns.split_first()
            && **pattern <= *path
        {
            if matches(pattern, path) {
                return Place::Inside;
            }
            self.patterns = later;
            place = Place::AfterGap;
        }
        place
    }
}

fn matches(pattern: &[u8], path: &[u8]) -> bool {
    match pattern.last() {
        None | Some(b'/') => path.starts_with(pattern),
        Some(_) => path == pattern,
    }
}
