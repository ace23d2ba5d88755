//! Relative paths as fbatch stores and shows them: UTF-8, with `/` between the parts.
//!
//! Nothing here touches the disk. `fs::dir::resolves_inside` also follows symbolic links.

use relative_path::{Component, RelativePath};

/// Whether `path` names something below the directory that it is joined to.
///
/// It must be relative, have at least one name, and hold no `..` and no NUL.
pub fn is_inside(path: &str) -> bool {
    if path.starts_with('/') || path.contains('\0') {
        return false;
    }

    let mut has_name = false;
    for component in RelativePath::new(path).components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => return false,
            Component::Normal(_) => has_name = true,
        }
    }
    has_name
}

/// Like [`is_inside`], but also rejects a leading `./`, for a path that is compared as text.
pub fn is_strictly_inside(path: &str) -> bool {
    is_inside(path) && !path.starts_with("./")
}

/// Removes the empty and `.` parts of `path`. A `..` stays, so that [`is_inside`] still sees it.
pub fn normalize(path: &str) -> String {
    RelativePath::new(path)
        .iter()
        .filter(|part| *part != ".")
        .collect::<Vec<_>>()
        .join("/")
}

/// Joins `path` to `dir`, which may be empty.
pub fn join(dir: &str, path: &str) -> String {
    RelativePath::new(dir).join(path).into_string()
}

/// The directory that holds `path`. It is empty for a file in the root.
pub fn parent(path: &str) -> &str {
    RelativePath::new(path)
        .parent()
        .map_or("", RelativePath::as_str)
}

/// The last name in `path`, or `path` itself if it does not end in a name.
pub fn file_name(path: &str) -> &str {
    RelativePath::new(path).file_name().unwrap_or(path)
}

/// The path that leads from the directory `from` to `to`. Both are relative to the same root.
pub fn relative(from: &str, to: &str) -> String {
    RelativePath::new(from).relative(to).into_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_that_leads_downwards_is_inside() {
        for path in ["a", "a/b/", "a/./b", "a//b", "..a", "./a"] {
            assert!(is_inside(path), "{path}");
            assert_eq!(is_strictly_inside(path), path != "./a", "{path}");
        }
        for path in ["", ".", "./", "/a", "..", "../a", "a/../b", "a\0"] {
            assert!(!is_inside(path), "{path}");
        }
    }

    #[test]
    fn normalizing_keeps_parent_components() {
        assert_eq!(normalize("./a//b/./../c/"), "a/b/../c");
    }

    #[test]
    fn the_root_is_the_empty_directory() {
        assert_eq!(join("", "a.md"), "a.md");
        assert_eq!(join("ideas", "a.md"), "ideas/a.md");
        assert_eq!(parent("a.md"), "");
        assert_eq!(parent("ideas/a.md"), "ideas");
        assert_eq!(file_name("ideas/a.md"), "a.md");
    }

    #[test]
    fn a_relative_path_leads_from_the_given_directory() {
        assert_eq!(relative("ideas/", "ideas/runs/1/a.md"), "runs/1/a.md");
        assert_eq!(relative("ideas/runs/2", "ideas/runs/1/a"), "../1/a");
        assert_eq!(relative("", "designs/a.md"), "designs/a.md");
        assert_eq!(relative("./ideas", "designs/a.md"), "../designs/a.md");
    }
}
