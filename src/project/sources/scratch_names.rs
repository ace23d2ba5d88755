//! Recognizes the files that editors, merge tools, sync tools and fbatch make for their own use.

use crate::fs::rewrite::is_conflict_copy;
use crate::model::layout::{STATE_DIR, is_any_rolled_archive};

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

/// What sync tools put in the name of a conflicting copy, in lowercase.
const SYNC_CONFLICT_MARKS: [&str; 8] = [
    ".sync-conflict-",
    ".conflict.",
    "conflicted copy",
    "(case conflict",
    "sync conflict)",
    "(sfconflict ",
    "[conflict",
    "(conflict ",
];

/// Marks that count only before a number, each with the number's minimum length.
const NUMBERED_MARKS: [(&str, usize); 6] = [
    // A date.
    ("_conflict-", 8),
    // The process id of `git mergetool`.
    ("_BACKUP_", 3),
    ("_BASE_", 3),
    ("_LOCAL_", 3),
    ("_REMOTE_", 3),
    // rclone's counter.
    (".conflict", 1),
];

/// Whether a tool made the file or directory `name` for its own use.
pub fn is_scratch(name: &str) -> bool {
    let is_emacs_autosave = name.starts_with('#') && name.ends_with('#');

    PRIVATE_DIRS.contains(&name)
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
        || is_emacs_autosave
        || has_sync_conflict_mark(name)
        || has_numbered_mark(name)
        || is_conflict_copy(name)
        || is_any_rolled_archive(name)
}

fn has_sync_conflict_mark(name: &str) -> bool {
    // Every mark has this word, so one search rules out most names.
    let name = name.to_ascii_lowercase();
    name.contains("conflict") && SYNC_CONFLICT_MARKS.iter().any(|mark| name.contains(mark))
}

fn has_numbered_mark(name: &str) -> bool {
    NUMBERED_MARKS.iter().any(|&(mark, min_digits)| {
        let rest = name.split_once(mark).map_or("", |(_, rest)| rest);
        rest.bytes().take_while(u8::is_ascii_digit).count() >= min_digits
    })
}
