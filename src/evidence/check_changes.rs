//! Doubts a check that passed after it had changed the files that it was to judge.

use std::path::Path;

use crate::base::text;
use crate::model::stored::{Evidence, EvidenceKind};

const MAX_LISTED: usize = 3;

const LOCK_EXTENSIONS: [&str; 3] = ["lock", "lockb", "lockfile"];
const LOCK_NAMES: [&str; 10] = [
    ".terraform.lock.hcl",
    "Manifest.toml",
    "Package.resolved",
    "go.sum",
    "go.work.sum",
    "npm-shrinkwrap.json",
    "package-lock.json",
    "packages.lock.json",
    "pnpm-lock.yaml",
    "pylock.toml",
];

/// Warns of the tracked files that a passed check has `changed`. Package managers update their lock
/// files on any run, so those do not count.
pub fn warning(changed: &[String]) -> Option<Evidence> {
    let names: Vec<String> = changed
        .iter()
        .filter(|path| !is_lock_file(Path::new(path)))
        .map(|path| text::code_span(path))
        .collect();
    if names.is_empty() {
        return None;
    }

    let names = text::list_up_to(names.into_iter(), MAX_LISTED);
    let message = format!("the check passed with its own changes, which the branch lacks: {names}");
    Some(Evidence::warning(EvidenceKind::CheckTarget, message))
}

fn is_lock_file(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    LOCK_NAMES.iter().any(|name| path.ends_with(name))
        || LOCK_EXTENSIONS.iter().any(|known| extension == *known)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_files_other_than_lock_files_are_named() {
        let mut changed = vec!["Cargo.lock".to_owned(), "web/package-lock.json".to_owned()];
        assert!(warning(&changed).is_none());

        changed.push("src/lock.rs".to_owned());
        assert!(
            warning(&changed)
                .unwrap()
                .message
                .ends_with(": `src/lock.rs`")
        );
    }
}
