//! The names that sync tools give to the losing side of a conflict.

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

/// Marks that count only before a date or rclone's counter, each with the number's minimum length.
const NUMBERED_MARKS: [(&str, usize); 3] = [("_conflict-", 8), (".conflict-", 8), (".conflict", 1)];

/// Whether `name` is marked as a conflict copy in a way that no user would choose.
pub fn has_conflict_mark(name: &str) -> bool {
    // Every mark has this word, so one search rules out most names.
    let lowercase = name.to_ascii_lowercase();
    if !lowercase.contains("conflict") {
        return false;
    }

    let is_numbered =
        |&(mark, min_digits): &(&str, usize)| has_number_after(name, mark, min_digits);
    SYNC_CONFLICT_MARKS
        .iter()
        .any(|mark| lowercase.contains(mark))
        || NUMBERED_MARKS.iter().any(is_numbered)
}

/// Whether at least `min_digits` digits follow `mark` in `name`.
pub fn has_number_after(name: &str, mark: &str, min_digits: usize) -> bool {
    let rest = name.split_once(mark).map_or("", |(_, rest)| rest);
    rest.bytes().take_while(u8::is_ascii_digit).count() >= min_digits
}

/// Whether its name alone shows that `name` is a conflict copy of `original`.
pub fn is_certain_copy_of(original: &str, name: &str) -> bool {
    has_conflict_mark(name) && is_copy_of(original, name)
}

/// Whether `name` may be a conflict copy of the file `original` in the same folder.
pub fn is_copy_of(original: &str, name: &str) -> bool {
    let (stem, _) = split_extension(original);
    // Most tools say so, after the stem or after the whole name.
    let says_conflict = name.strip_prefix(stem).is_some_and(|added| {
        added.starts_with(['.', ' ', '_', '-', '(']) && added.to_lowercase().contains("conflict")
    });
    says_conflict
        || possible_originals(name)
            .iter()
            .any(|found| found == original)
}

/// The files of which `path` would be a copy, if its ending is a counter or a computer's name.
///
/// iCloud makes `plan 2.md`, Google Drive `plan (1).md` and OneDrive `plan-DESKTOP-4F2A.md`. A user
/// may choose such a name too, so it proves nothing alone.
pub fn possible_originals(path: &str) -> Vec<String> {
    let name_start = path.rfind('/').map_or(0, |slash| slash + 1);
    let (dir, name) = path.split_at(name_start);
    let (stem, extension) = split_extension(name);

    stem.match_indices([' ', '-', '('])
        .map(|(at, _)| stem.split_at(at))
        .filter(|(before, added)| {
            !before.is_empty() && !before.ends_with(' ') && is_copy_mark(added)
        })
        .map(|(before, _)| format!("{dir}{before}{extension}"))
        .collect()
}

fn is_copy_mark(added: &str) -> bool {
    if let Some(computer) = added.strip_prefix('-') {
        return computer.contains(char::is_uppercase);
    }

    let counter = added.trim_matches([' ', '(', ')']);
    (1..=2).contains(&counter.len()) && counter.bytes().all(|byte| byte.is_ascii_digit())
}

fn split_extension(name: &str) -> (&str, &str) {
    name.split_at(name.rfind('.').filter(|dot| *dot > 0).unwrap_or(name.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tools_copy_is_known() {
        for name in [
            "pending.sync-conflict-20260101-010101-ABCDEFG.md",
            "pending (Ann's conflicted copy 2026-01-01).md",
            "pending (conflicted copy 2026-01-01 010101).md",
            "pending (Conflicted copy iPhone 202601010101).md",
            "pending_conflict-20260101-010101.md",
            "pending (SFConflict ann 2026-01-01-01-01-01).md",
            "pending.md.conflict1",
            "pending.Conflict.md",
            "pending.conflict-20260101-031500.md",
            "pending 2.md",
            "pending (1).md",
            "pending(1).md",
            "pending-DESKTOP-4F2A.md",
            "pending-Anns-MacBook-Pro-2.md",
        ] {
            assert!(is_copy_of("pending.md", name), "{name}");
        }
    }

    #[test]
    fn other_files_are_no_copies() {
        for name in [
            "pending.md",
            "pending-later.md",
            "pending 2026.md",
            "pending 2.txt",
            "pendings-conflict.md",
            "other 2.md",
        ] {
            assert!(!is_copy_of("pending.md", name), "{name}");
        }
    }
}
