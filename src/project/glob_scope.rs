//! Limits a directory walk to where a glob can match.

/// The characters that mean something in a glob.
const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];

/// The part of a directory tree in which a glob can match.
#[derive(Debug, PartialEq, Eq)]
pub struct GlobScope {
    /// The directories before the first wildcard.
    pub dir: String,
    /// How many levels below `dir` a match can be.
    pub depth: usize,
}

impl GlobScope {
    /// The scope of a normalized glob.
    pub fn of(pattern: &str) -> Self {
        let parts: Vec<&str> = pattern.split('/').collect();
        let dirs = &parts[..parts.len() - 1];
        let literal = dirs.iter().take_while(|dir| !dir.contains(SPECIAL)).count();

        let depth = if pattern.contains("**") {
            usize::MAX
        } else {
            parts.len() - literal
        };
        let dir = parts[..literal].join("/");
        Self { dir, depth }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_is_searched_from_its_last_literal_directory() {
        for (pattern, dir, depth) in [
            ("*.md", "", 1),
            ("a/b/*/c.md", "a/b", 2),
            ("a/**/*.md", "a", usize::MAX),
        ] {
            let dir = dir.to_owned();
            assert_eq!(GlobScope::of(pattern), GlobScope { dir, depth });
        }
    }
}
