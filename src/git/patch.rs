//! The difference between two commits, as a list of files, as a patch, or in the user's own pager.

use std::process::Command;

use serde::{Deserialize, Serialize};

use super::error::Result;
use super::repo::Repo;
use super::subprocess::{CALLER_VARIABLES, GitCommand, split_nul};
use crate::model::survey::ChangedFile;

/// Two commits to compare, by their ids.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiffRange {
    pub from: String,
    pub to: String,
}

impl DiffRange {
    pub fn new(from: &str, to: &str) -> Self {
        Self {
            from: from.to_owned(),
            to: to.to_owned(),
        }
    }

    fn args(&self) -> [&str; 3] {
        [&self.from, &self.to, "--"]
    }
}

/// How much of a difference is shown.
#[derive(Clone, Copy)]
pub enum DiffFormat {
    Patch,
    /// A line for each file.
    Stat,
}

impl Repo {
    /// The files that differ. A renamed file counts as one.
    pub fn changed_files(&self, range: &DiffRange) -> Result<Vec<ChangedFile>> {
        let listing = self.diff_tree(&["--numstat", "-z"], range).run()?;
        Ok(parse_numstat(&listing))
    }

    /// The first `max_bytes` of the difference, whatever the user's settings for `git diff` are.
    pub fn plain_diff(
        &self,
        range: &DiffRange,
        format: DiffFormat,
        max_bytes: usize,
    ) -> Result<Vec<u8>> {
        let options: &[&str] = match format {
            // With whole ids, `git apply` finds a binary file's content in the repository.
            DiffFormat::Patch => &["--patch", "--full-index"],
            DiffFormat::Stat => &["--stat"],
        };
        self.diff_tree(options, range)
            .config("core.quotePath=false")
            .max_stdout_bytes(max_bytes)
            .run()
    }

    /// `git diff` as the user would run it, with their pager, colours and settings.
    pub fn diff_command(&self, range: &DiffRange, format: DiffFormat) -> Command {
        let mut command = Command::new("git");
        for name in CALLER_VARIABLES {
            command.env_remove(name);
        }

        // A setting must not hide a part of what would be merged.
        command
            .current_dir(&self.top_dir)
            .args(["diff", "--ignore-submodules=none"]);
        if let DiffFormat::Stat = format {
            command.arg("--stat");
        }
        command.args(range.args());
        command
    }

    fn diff_tree(&self, options: &[&str], range: &DiffRange) -> GitCommand {
        self.git(["diff-tree", "-r", "-M", "--ignore-submodules=none"])
            .args(options)
            .args(range.args())
    }
}

/// Parses records of `<insertions> TAB <deletions> TAB <path>`. That of a renamed file has no path,
/// and the next two records are its old and its new name.
fn parse_numstat(listing: &[u8]) -> Vec<ChangedFile> {
    let mut records = split_nul(listing).map(|record| String::from_utf8_lossy(record).into_owned());

    let mut files = Vec::new();
    while let Some(record) = records.next() {
        let fields: Vec<&str> = record.splitn(3, '\t').collect();
        let [insertions, deletions, path] = fields[..] else {
            continue;
        };
        let (old_path, path) = match path {
            "" => (records.next(), records.next().unwrap_or_default()),
            path => (None, path.to_owned()),
        };
        files.push(ChangedFile {
            path,
            old_path,
            insertions: insertions.parse().unwrap_or(0),
            deletions: deletions.parse().unwrap_or(0),
            binary: insertions == "-",
        });
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_names_renames_and_binary_files_are_listed() {
        let files =
            parse_numstat(b"3\t1\ta\tb\nc\0-\t-\tcaf\xe9.png\x002\t0\t\0old\x001\t1\tnew\0");

        let paths: Vec<_> = files.iter().map(|file| file.path.as_str()).collect();
        assert_eq!(paths, ["a\tb\nc", "caf\u{fffd}.png", "1\t1\tnew"]);
        assert_eq!((files[0].insertions, files[0].deletions), (3, 1));
        assert!(files[1].binary && !files[0].binary);
        assert_eq!(files[2].old_path.as_deref(), Some("old"));
    }
}
