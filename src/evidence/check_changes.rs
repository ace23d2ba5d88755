//! Doubts a check that passed without judging the work: it changed the files first, or ran nothing.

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

/// Warns if the `output` of a passed check is only make's word that its tests need not run. That
/// happens when a file or a folder has the name of the target.
pub fn ran_nothing(output: &str) -> Option<Evidence> {
    let is_about_tests = |line: &str| {
        let words = line.split(['\'', '`']).nth(1);
        words.is_some_and(|target| ["check", "test", "tests"].contains(&target))
    };
    let line = output.trim();
    let is_skipped = line.starts_with("make")
        && line.ends_with("is up to date.")
        && !line.contains('\n')
        && is_about_tests(line);

    is_skipped.then(|| {
        let message =
            "make ran nothing, since a file has the name of its target; add that to `.PHONY`";
        Evidence::warning(EvidenceKind::CheckTarget, message)
    })
}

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
