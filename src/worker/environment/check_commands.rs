//! Tells which of the project's files a check runs, once it has been redirected to a worktree.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use relative_path::RelativePath;

use super::{Checkouts, variables};
use crate::base::error::{IoContext, Result};
use crate::evidence::check_definition::{self, ReachedCommand};

/// How much of a script is read.
const MAX_SCRIPT_BYTES: u64 = 256 << 10;

/// Returns `checks` as they are run, with each path in the worktree written from the working
/// directory. Each of the worktree's programs that they find on `PATH` follows as a command.
pub fn as_run(checkouts: &Checkouts, checks: &[&[String]]) -> Result<Vec<Vec<String>>> {
    let mut commands: Vec<Vec<String>> = Vec::new();
    for check in checks {
        let argv = checkouts.redirect_check(check)?;
        commands.push(
            argv.iter()
                .map(|word| with_relative_paths(checkouts, word))
                .collect(),
        );
    }

    let program_dirs = program_dirs(checkouts)?;
    let is_own = |dir: &PathBuf| dir.starts_with(&checkouts.worktree_top);
    if !program_dirs.iter().any(is_own) {
        return Ok(commands);
    }

    let reached = reached(checkouts, &commands)?;
    let configured = reached.iter().filter(|command| command.file.is_none());
    for word in configured.flat_map(|command| &command.words) {
        if let Some(program) = find_program(&program_dirs, word)
            && let Ok(relative) = program.strip_prefix(&checkouts.worktree_top)
            && !checkouts.is_dependency(relative)?
        {
            commands.push(vec![from_project(checkouts, relative)]);
        }
    }
    Ok(commands)
}

/// The commands that `commands` run, in the worktree's version of their scripts and recipes.
pub(super) fn reached(
    checkouts: &Checkouts,
    commands: &[Vec<String>],
) -> Result<Vec<ReachedCommand>> {
    let commands: Vec<&[String]> = commands.iter().map(Vec::as_slice).collect();
    check_definition::reached_commands(&commands, &|path| read_project_file(checkouts, path))
}

/// The directories of `PATH`, as a check gets them.
pub(super) fn program_dirs(checkouts: &Checkouts) -> Result<Vec<PathBuf>> {
    let dirs = variables::search_path(checkouts, "PATH")?;
    Ok(dirs
        .iter()
        .map(|dir| checkouts.working_dir.join(dir))
        .collect())
}

/// The program that the bare `name` stands for.
pub(super) fn find_program(program_dirs: &[PathBuf], name: &str) -> Option<PathBuf> {
    if name.contains('/') {
        return None;
    }
    program_dirs
        .iter()
        .find_map(|dir| which::which(dir.join(name)).ok())
}

/// Writes a path that starts at the top of a checkout as a command in the project would.
pub(super) fn from_project(checkouts: &Checkouts, relative: &Path) -> String {
    let path = project_prefix(checkouts);
    let path = RelativePath::new(&path).relative(&*relative.to_string_lossy());
    format!("./{path}")
}

/// The text of the file at `path`, or `None` for a compiled program.
pub(super) fn read_script(path: &Path) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_SCRIPT_BYTES).read_to_end(&mut bytes))
        .context("read", path)?;

    let is_text = !bytes.contains(&0);
    Ok(is_text.then(|| String::from_utf8_lossy(&bytes).into_owned()))
}

fn project_prefix(checkouts: &Checkouts) -> String {
    let prefix = checkouts.working_dir.strip_prefix(&checkouts.worktree_top);
    prefix
        .unwrap_or(Path::new(""))
        .to_string_lossy()
        .into_owned()
}

fn with_relative_paths(checkouts: &Checkouts, text: &str) -> String {
    let mut rewritten = text.to_owned();

    for range in checkouts.path_ranges(text).into_iter().rev() {
        let path = Path::new(&text[range.clone()]);
        if let Ok(relative) = path.strip_prefix(&checkouts.worktree_top) {
            rewritten.replace_range(range, &from_project(checkouts, relative));
        }
    }
    rewritten
}

/// Reads the worktree's file, or else a script that only the user has. Installed tools are not read.
fn read_project_file(checkouts: &Checkouts, path: &str) -> Result<Option<String>> {
    let relative = RelativePath::new(&project_prefix(checkouts)).join_normalized(path);
    let relative = Path::new(relative.as_str());
    let own = checkouts.in_worktree(relative);
    let users = checkouts.user_top.join(relative);

    if relative.starts_with("..")
        || !(own.is_file() || users.is_file())
        || checkouts.is_dependency(relative)?
    {
        return Ok(None);
    }
    if own.is_file() {
        return read_script(&own);
    }
    if checkouts.is_project_code(relative)? {
        return Ok(None);
    }
    read_script(&users)
}
