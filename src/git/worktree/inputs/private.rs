//! Finds the private files in the user's checkout: those that a worktree gets, and never commits.

use std::ffi::OsStr;
use std::path::PathBuf;

use super::ProjectGlobs;
use crate::fs::dir;
use crate::git::error::Result;
use crate::git::path::{RepoPath, metadata_if_exists};
use crate::git::repo::Repo;
use crate::git::worktree::rescue::FileStatus;

/// Where agents look for a project's instructions, settings and skills.
const AGENT_FILES: [&str; 6] = [
    ".agents",
    ".mcp.json",
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
];

/// Directories that hold an agent's settings beside its state.
const AGENT_DIRS: [&str; 2] = [".claude", ".codex"];

/// What an agent writes there for itself, above all if the directory is also its home.
const AGENT_STATE: [&str; 17] = [
    ".credentials.json",
    "archived_sessions",
    "auth.json",
    "cache",
    "debug",
    "file-history",
    "history.jsonl",
    "ide",
    "log",
    "logs",
    "projects",
    "scheduled_tasks.json",
    "scheduled_tasks.lock",
    "sessions",
    "shell-snapshots",
    "todos",
    "worktrees",
];

/// The project's untracked paths that match one of `globs`, or lie in a directory that does. An
/// ignored directory or a nested repository counts as one path.
pub(in crate::git) fn untracked_matching(repo: &Repo, globs: &[String]) -> Result<Vec<RepoPath>> {
    if globs.is_empty() {
        return Ok(Vec::new());
    }
    let globs = ProjectGlobs::new(&repo.prefix, globs)?;

    let mut found = Vec::new();
    let mut pending = untracked_around(repo, &globs.roots())?;
    while let Some(path) = pending.pop() {
        if globs.covers(path.as_path()) {
            found.push(path);
        } else if globs.may_match_below(path.as_path()) && is_real_dir(repo, &path)? {
            for entry in dir::list(&repo.top_dir.join(&path))? {
                if entry.file_name() != ".git" {
                    pending.push(RepoPath::from_path(&path.as_path().join(entry.file_name())));
                }
            }
        }
    }
    Ok(found)
}

/// The untracked settings of agents, in the project and the directories above it.
pub(super) fn agent_settings(repo: &Repo) -> Result<Vec<RepoPath>> {
    let candidates = agent_paths(repo)?;
    if candidates.is_empty() {
        return Ok(Vec::new());
    }

    let mut found = Vec::new();
    for path in untracked_around(repo, &candidates)? {
        for candidate in &candidates {
            if path.as_path().starts_with(candidate) {
                found.push(path.clone());
            } else if candidate.starts_with(&path) {
                found.push(RepoPath::from_path(candidate));
            }
        }
    }

    Ok(found)
}

/// The places of agents' settings that exist in the user's checkout, tracked or not.
fn agent_paths(repo: &Repo) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for parent in repo.prefix.ancestors() {
        paths.extend(AGENT_FILES.map(|name| parent.join(name)));

        for agent_dir in AGENT_DIRS.map(|name| parent.join(name)) {
            let full_path = repo.top_dir.join(&agent_dir);
            if full_path.is_symlink() || !full_path.is_dir() {
                paths.push(agent_dir);
                continue;
            }
            for entry in dir::list(&full_path)? {
                if !AGENT_STATE.map(OsStr::new).contains(&&*entry.file_name()) {
                    paths.push(agent_dir.join(entry.file_name()));
                }
            }
        }
    }

    paths.retain(|path| repo.top_dir.join(path).symlink_metadata().is_ok());
    Ok(paths)
}

/// The untracked paths that lie in one of `roots`, or are an ignored directory that holds one.
fn untracked_around(repo: &Repo, roots: &[PathBuf]) -> Result<Vec<RepoPath>> {
    let status = FileStatus::of_paths(repo, roots)?;
    Ok([status.untracked, status.repositories, status.ignored].concat())
}

fn is_real_dir(repo: &Repo, path: &RepoPath) -> Result<bool> {
    let metadata = metadata_if_exists(&repo.top_dir.join(path))?;
    Ok(metadata.is_some_and(|metadata| metadata.is_dir()))
}
