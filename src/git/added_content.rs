//! Reads the versions of files that a branch's commits add.
//!
//! It reads blobs and not patches, so no attribute or diff driver can hide any content.

use std::collections::{HashMap, HashSet};

use super::error::Result;
use super::repo::Repo;
use super::subprocess::split_nul;
use super::worktree::untracked_matching;
use crate::model::stored::Branch;

/// How much of the list of a branch's changes is read. It holds about 100,000 of them.
const MAX_LOG_BYTES: usize = 16 << 20;
const MAX_GREP_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub struct Blob {
    id: String,
    pub bytes: u64,
}

/// A file as one of the branch's commits left it.
pub struct FileVersion {
    /// Relative to the top of the repository.
    pub path: String,
    pub blob: Blob,
    /// The file before the branch changed or renamed it. `None` if the branch added it.
    pub original: Option<Blob>,
    /// The commit that has it, if a later one changed or removed it.
    pub only_in_commit: Option<String>,
}

/// All that a merge of a branch would bring, newest first.
pub struct AddedContent {
    pub versions: Vec<FileVersion>,
    /// The branch has more changes than were read.
    pub is_cut_short: bool,
}

/// Lists the versions that the branch adds. Commits that it took from its target add nothing.
pub fn list(repo: &Repo, branch: &Branch) -> Result<AddedContent> {
    let log = repo
        .git([
            "log",
            "--format=%H",
            "--raw",
            "-z",
            "-c",
            "--root",
            "--topo-order",
        ])
        .args([
            "--no-abbrev",
            "--no-relative",
            "--no-show-signature",
            "--no-color",
        ])
        .args(["--find-renames", "-l200", "--no-textconv", "--no-ext-diff"])
        .args(added_commits(branch))
        .env("GIT_NO_REPLACE_OBJECTS", "1")
        .max_stdout_bytes(MAX_LOG_BYTES)
        .run()?;

    let mut versions = to_versions(&parse_log(&log));
    fill_in_sizes(repo, &mut versions)?;
    Ok(AddedContent {
        versions,
        is_cut_short: log.len() >= MAX_LOG_BYTES,
    })
}

/// The messages of the commits that the branch adds, as one text.
pub fn commit_messages(repo: &Repo, branch: &Branch) -> Result<Vec<u8>> {
    repo.git(["log", "--format=%B", "--no-show-signature", "--no-notes"])
        .args(added_commits(branch))
        .max_stdout_bytes(MAX_LOG_BYTES)
        .run()
}

/// The arguments that select the branch's own commits.
fn added_commits(branch: &Branch) -> Vec<String> {
    let mut args = vec![branch.tip.clone(), format!("^{}", branch.base)];
    args.push("--ignore-missing".to_owned());
    args.extend(
        branch
            .target
            .iter()
            .map(|target| format!("^refs/heads/{target}")),
    );
    args.push("--".to_owned());
    args
}

/// One commit's change to one file. A side that is no file has no blob.
struct Change {
    commit: String,
    path: String,
    old_path: String,
    old_blob: Option<String>,
    new_blob: Option<String>,
}

fn parse_log(log: &[u8]) -> Vec<Change> {
    let mut records = split_nul(log).map(String::from_utf8_lossy);
    let mut changes = Vec::new();
    let mut commit = String::new();

    while let Some(record) = records.next() {
        let record = record.trim();
        let Some(header) = record.strip_prefix(':') else {
            commit = record.to_owned();
            continue;
        };

        // A mode for each parent and for the result, as many ids, and a status.
        let fields: Vec<_> = header.trim_start_matches(':').split(' ').collect();
        let sides = fields.len() / 2;
        let is_rename = sides == 2 && fields[fields.len() - 1].starts_with('R');
        let old_path = if is_rename { records.next() } else { None };
        let Some(path) = records.next() else {
            break;
        };

        let blob = |side: usize| {
            let is_file = fields[side].starts_with("100");
            is_file.then(|| fields[sides + side].to_owned())
        };
        changes.push(Change {
            commit: commit.clone(),
            old_path: old_path.as_ref().unwrap_or(&path).to_string(),
            path: path.into_owned(),
            old_blob: blob(0),
            new_blob: blob(sides - 1),
        });
    }
    changes
}

/// Turns `changes`, which are newest first, into versions that have no sizes yet.
fn to_versions(changes: &[Change]) -> Vec<FileVersion> {
    let to_blob = |id: &String| Blob {
        id: id.clone(),
        bytes: 0,
    };

    let mut originals = HashMap::new();
    for change in changes.iter().rev() {
        let original = *originals
            .entry(&change.old_path)
            .or_insert(&change.old_blob);
        originals.entry(&change.path).or_insert(original);
    }

    let mut changed_later = HashSet::new();
    let mut listed = HashSet::new();
    let mut versions = Vec::new();
    for change in changes {
        let is_newest = changed_later.insert(&change.path);
        changed_later.insert(&change.old_path);

        let original = originals[&change.path];
        if let Some(id) = &change.new_blob
            && original.as_ref() != Some(id)
            && listed.insert((&change.path, id))
        {
            versions.push(FileVersion {
                path: change.path.clone(),
                blob: to_blob(id),
                original: original.as_ref().map(to_blob),
                only_in_commit: (!is_newest).then(|| change.commit.clone()),
            });
        }
    }
    versions
}

fn fill_in_sizes(repo: &Repo, versions: &mut [FileVersion]) -> Result<()> {
    let blobs: Vec<_> = versions
        .iter_mut()
        .flat_map(|version| [&mut version.blob].into_iter().chain(&mut version.original))
        .collect();
    if blobs.is_empty() {
        return Ok(());
    }

    let ids = blobs.iter().map(|blob| &**blob);
    let sizes = cat_file(repo, "--batch-check=%(objectsize)", ids)?;
    for (blob, size) in blobs
        .into_iter()
        .zip(String::from_utf8_lossy(&sizes).lines())
    {
        // A blob that is missing counts as too large to read, so the user hears of it.
        blob.bytes = size.parse().unwrap_or(u64::MAX);
    }
    Ok(())
}

/// Returns the content of each of `blobs`. The caller bounds their total size.
pub fn read(repo: &Repo, blobs: &[&Blob]) -> Result<Vec<Vec<u8>>> {
    // With an empty format, each content stands between two newlines.
    let output = cat_file(repo, "--batch=", blobs.iter().copied())?;

    let mut start = 1;
    let mut contents = Vec::new();
    for blob in blobs {
        let end = start + blob.bytes as usize;
        contents.push(output.get(start..end).unwrap_or_default().to_vec());
        start = end + 2;
    }
    Ok(contents)
}

fn cat_file<'a>(repo: &Repo, mode: &str, blobs: impl Iterator<Item = &'a Blob>) -> Result<Vec<u8>> {
    let ids: String = blobs.map(|blob| format!("{}\n", blob.id)).collect();
    repo.git(["cat-file", mode])
        .env("GIT_NO_REPLACE_OBJECTS", "1")
        .stdin(ids)
        .run()
}

/// Returns those of `texts` that some file of `commit` holds. Each is at most one line.
pub fn found_in_commit(repo: &Repo, commit: &str, texts: &[&str]) -> Result<HashSet<String>> {
    // They go on standard input, since other users can read a command line.
    let found = repo
        .git(["grep", "--text", "--fixed-strings", "--only-matching", "-h"])
        .args([
            "--no-line-number",
            "--no-column",
            "--no-color",
            "-f",
            "-",
            commit,
        ])
        .stdin(texts.join("\n"))
        .max_stdout_bytes(MAX_GREP_BYTES)
        .query()?;
    Ok(found
        .unwrap_or_default()
        .lines()
        .map(str::to_owned)
        .collect())
}

/// The project's untracked files and directories that match a worker's `copy` globs.
pub fn copied_paths(repo: &Repo, globs: &[String]) -> Result<Vec<String>> {
    let paths = untracked_matching(repo, globs)?;
    Ok(paths
        .iter()
        .filter_map(|path| repo.to_project_path(path))
        .collect())
}
