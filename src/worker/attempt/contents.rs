//! Searches a branch for secrets, conflict markers and very large files.

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::context::AttemptContext;
use crate::base::error::{IoContext, LogErr, Result};
use crate::base::text;
use crate::evidence::contents::{self, ContentsScan, KnownSecret, Place};
use crate::git::Repo;
use crate::git::added_content::{self, FileVersion};
use crate::model::stored::{Branch, Evidence, EvidenceKind};

/// A larger file is not searched.
const MAX_FILE_BYTES: u64 = 32 << 20;
/// How much is searched in all, with the files as they were before the branch.
const MAX_TOTAL_BYTES: u64 = 512 << 20;
/// About how much is read at once.
const BATCH_BYTES: u64 = 8 << 20;
/// A copied file that is larger holds no settings.
const MAX_SETTINGS_BYTES: u64 = 64 << 10;
/// How many of the copied files are read for secrets, those nearest the top first.
const MAX_SETTINGS_FILES: usize = 200;
const MAX_SETTINGS_DEPTH: usize = 2;

/// Returns a warning for each kind of thing that the branch should not add.
pub fn inspect(context: &AttemptContext, branch: &Branch) -> Vec<Evidence> {
    let max_bytes = context.assignment.disk.max_artifact_bytes();
    let mut evidence = Vec::new();

    let known = known_secrets(context).unwrap_or_else(|error| {
        evidence.push(cannot(
            "read the files that `copy` names for secrets",
            &error,
        ));
        contents::from_environment(&context.supervisor.secrets)
    });

    let mut scan = ContentsScan::new(known, max_bytes);
    if let Err(error) = context
        .open_repo()
        .and_then(|repo| search(&repo, branch, &mut scan))
    {
        evidence.push(cannot("search the branch for secrets", &error));
    }

    evidence.extend(scan.finish());
    evidence
}

fn cannot(action: &str, error: &impl ToString) -> Evidence {
    let error = text::truncate(&text::one_line(&error.to_string()), 200);
    Evidence::warning(
        EvidenceKind::Secret,
        format!("fbatch could not {action}: {error}"),
    )
}

/// The secrets in the environment, and in the files that the worker's `copy` setting names.
fn known_secrets(context: &AttemptContext) -> Result<Vec<KnownSecret>> {
    let mut known = contents::from_environment(&context.supervisor.secrets);
    let globs = &context.assignment.worker.copy;
    if !globs.is_empty() {
        let repo = context.open_repo()?;
        known.extend(copied_secrets(&repo, context.project_root(), globs)?);
    }
    Ok(known)
}

/// The secrets in the files that `globs` name, in the project at `root`.
pub fn copied_secrets(repo: &Repo, root: &Path, globs: &[String]) -> Result<Vec<KnownSecret>> {
    let mut known = Vec::new();
    if globs.is_empty() {
        return Ok(known);
    }

    let mut names = added_content::copied_paths(repo, globs)?;
    names.sort_by_key(|name| Path::new(name).components().count());

    for path in names
        .iter()
        .flat_map(|name| settings_files(root, name))
        .take(MAX_SETTINGS_FILES)
    {
        let content = fs::read(&path).context("read", &path)?;
        let name = path.strip_prefix(root).unwrap_or(&path).to_string_lossy();
        known.extend(contents::from_settings(
            &name,
            &String::from_utf8_lossy(&content),
        ));
    }
    Ok(known)
}

/// The small files at or just below the copied path `name`.
fn settings_files(root: &Path, name: &str) -> impl Iterator<Item = PathBuf> {
    WalkDir::new(root.join(name))
        .max_depth(MAX_SETTINGS_DEPTH)
        .into_iter()
        .filter_entry(|entry| contents::may_hold_settings(&entry.file_name().to_string_lossy()))
        .filter_map(|entry| entry.log_debug())
        .map(DirEntry::into_path)
        .filter(|path| {
            path.metadata()
                .is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_SETTINGS_BYTES)
        })
}

fn search(repo: &Repo, branch: &Branch, scan: &mut ContentsScan) -> Result<()> {
    let added = added_content::list(repo, branch)?;
    if added.is_cut_short {
        scan.note_unlisted_changes();
    }

    let mut versions: Vec<_> = added.versions.iter().collect();
    for version in &versions {
        let original_bytes = version.original.as_ref().map_or(0, |blob| blob.bytes);
        scan.check_size(&place(version), version.blob.bytes, original_bytes);
    }

    // The files at the tip come first, and a few huge ones must not crowd out the rest.
    versions.sort_by_key(|version| (version.only_in_commit.is_some(), version.blob.bytes));

    let mut total_bytes = 0;
    let mut batch_end = BATCH_BYTES;
    let mut batch = Vec::new();
    for version in versions {
        let bytes = version.blob.bytes;
        if bytes > MAX_FILE_BYTES || total_bytes + bytes > MAX_TOTAL_BYTES {
            scan.note_unread(&place(version));
            continue;
        }

        total_bytes += bytes + readable_original(version).map_or(0, |blob| blob.bytes);
        batch.push(version);
        if total_bytes >= batch_end {
            search_batch(repo, &batch, scan)?;
            batch.clear();
            batch_end = total_bytes + BATCH_BYTES;
        }
    }
    search_batch(repo, &batch, scan)?;

    let messages = Place {
        path: "git log".to_owned(),
        only_in_commit: None,
    };
    scan.search(
        &messages,
        &added_content::commit_messages(repo, branch)?,
        None,
    );

    // What the base has in another file was only moved or copied.
    let suspects = scan.suspected_texts();
    if !suspects.is_empty() {
        let in_base = added_content::found_in_commit(repo, &branch.base, &suspects)?;
        scan.dismiss(&in_base);
    }
    Ok(())
}

fn search_batch(repo: &Repo, versions: &[&FileVersion], scan: &mut ContentsScan) -> Result<()> {
    if versions.is_empty() {
        return Ok(());
    }

    let mut blobs = Vec::new();
    for version in versions {
        blobs.push(&version.blob);
        blobs.extend(readable_original(version));
    }

    let mut contents = added_content::read(repo, &blobs)?.into_iter();
    for version in versions {
        let content = contents.next().unwrap_or_default();
        let original = readable_original(version).and_then(|_| contents.next());
        scan.search(&place(version), &content, original.as_deref());
    }
    Ok(())
}

fn readable_original(version: &FileVersion) -> Option<&added_content::Blob> {
    version
        .original
        .as_ref()
        .filter(|blob| blob.bytes <= MAX_FILE_BYTES)
}

fn place(version: &FileVersion) -> Place {
    Place {
        path: version.path.clone(),
        only_in_commit: version.only_in_commit.clone(),
    }
}
