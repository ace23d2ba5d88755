//! Recognizes the files that editors, merge tools, sync tools and fbatch make for their own use.

use crate::fs::rewrite::is_conflict_copy;
use crate::model::layout::{STATE_DIR, is_any_rolled_archive};
use crate::source::copy_names::{has_conflict_mark, has_number_after};

/// Directories of state, old versions and deleted files.
const PRIVATE_DIRS: [&str; 9] = [
    ".git",
    STATE_DIR,
    ".jj",
    ".stversions",
    ".dropbox.cache",
    ".sync",
    ".trash",
    ".Trash",
    ".history",
];

const PREFIXES: [&str; 8] = [
    ".#",
    "._",
    ".~",
    "~$",
    ".syncthing.",
    "~syncthing~",
    ".goutputstream-",
    ".fbatch-",
];

const SUFFIXES: [&str; 13] = [
    "~",
    ".swp",
    ".swo",
    ".swx",
    ".kate-swp",
    ".crswap",
    ".tmp",
    ".bak",
    ".orig",
    ".rej",
    ".icloud",
    "___jb_tmp___",
    "___jb_old___",
];

/// `git mergetool` puts its process id after these.
const MERGE_TOOL_MARKS: [&str; 4] = ["_BACKUP_", "_BASE_", "_LOCAL_", "_REMOTE_"];
const MIN_PID_DIGITS: usize = 3;

/// Whether a tool made the file or directory `name` for its own use.
pub fn is_scratch(name: &str) -> bool {
    let is_emacs_autosave = name.starts_with('#') && name.ends_with('#');

    PRIVATE_DIRS.contains(&name)
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
        || is_emacs_autosave
        || has_conflict_mark(name)
        || has_merge_tool_mark(name)
        || is_conflict_copy(name)
        || is_any_rolled_archive(name)
}

fn has_merge_tool_mark(name: &str) -> bool {
    MERGE_TOOL_MARKS
        .iter()
        .any(|mark| has_number_after(name, mark, MIN_PID_DIGITS))
}
