//! Questions about the files of a checkout, for callers that know only its top directory.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::error::Result;
pub use super::subprocess::CALLER_VARIABLES;
use super::subprocess::GitCommand;

const TIMEOUT: Duration = Duration::from_secs(120);

/// Whether the commit that is checked out at `top_dir` has the file or directory `path`.
pub fn is_committed(top_dir: &Path, path: &Path) -> Result<bool> {
    let listed = GitCommand::new(top_dir, TIMEOUT)
        .args(["ls-tree", "-z", "--name-only", "HEAD", "--"])
        .arg(Path::new(".").join(path))
        .run()?;
    Ok(!listed.is_empty())
}

/// Whether git ignores `path`, which need not exist.
pub fn is_ignored(top_dir: &Path, path: &Path) -> Result<bool> {
    // This subcommand refuses any setting for pathspecs.
    let answer = GitCommand::new(top_dir, TIMEOUT)
        .env("GIT_LITERAL_PATHSPECS", "0")
        .args(["check-ignore", "--quiet", "--"])
        .arg(path)
        .query()?;
    Ok(answer.is_some())
}

/// The attributes that git gives `path`, which need not exist: each name, and then its value.
pub fn attributes(top_dir: &Path, path: &Path) -> Result<Vec<Vec<u8>>> {
    let listed = GitCommand::new(top_dir, TIMEOUT)
        .args(["check-attr", "-z", "--all", "--"])
        .arg(path)
        .run()?;
    // Each answer is the path, an attribute and its value.
    let fields: Vec<&[u8]> = listed.split(|byte| *byte == 0).collect();
    let answers = fields.chunks_exact(3).flat_map(|answer| &answer[1..]);
    Ok(answers.map(|field| field.to_vec()).collect())
}

/// The files at `top_dir` that differ from the commit that is checked out at `other_top_dir`.
pub fn differing_files(top_dir: &Path, other_top_dir: &Path) -> Result<Vec<PathBuf>> {
    let commit = GitCommand::new(other_top_dir, TIMEOUT)
        .args(["rev-parse", "--verify", "HEAD"])
        .run_text()?;
    let staged = GitCommand::new(top_dir, TIMEOUT)
        .args(["diff-index", "--cached", "-z", "--name-only", &commit, "--"])
        .run_paths()?;
    // This compares the content of a file whose time has changed, and writes no index.
    let edited = GitCommand::new(top_dir, TIMEOUT)
        .args(["ls-files", "--modified", "-z"])
        .run_paths()?;

    let paths = staged.iter().chain(&edited);
    Ok(paths.map(|path| path.as_path().to_owned()).collect())
}
