//! Keeps a check from passing because of files that the branch does not hold: an earlier build, or
//! work in an ignored folder.

use std::fs::File;
use std::path::Path;
use std::time::SystemTime;

use super::child::ChildEnv;
use super::context::AttemptContext;
use super::extra_runs::ExtraRuns;
use super::progress::AttemptProgress;
use crate::base::error::{IoContext, LogErr, Result};
use crate::base::text;
use crate::evidence::testing::findings::Outcome;
use crate::fs::dir;
use crate::git::Worktree;
use crate::git::branch_diff::BranchDiff;
use crate::model::config;
use crate::model::stored::{Branch, Evidence, EvidenceKind};

/// The usual names of folders whose files a program loads as they are, without building them again.
const LOADED_DIRS: [&str; 4] = ["build", "dist", "lib", "out"];

/// What a worktree holds beside the branch's files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leftovers {
    Harmless,
    MayAffectCheck,
}

/// Prepares the worktree for its check. If that fails, the check is repeated in a clean checkout.
pub fn before_check(context: &AttemptContext, worktree: &Worktree, branch: &Branch) -> Leftovers {
    touch_changed_files(context, worktree, branch)
        .and_then(|()| find_leftovers(context, worktree))
        .log_err()
        .unwrap_or(Leftovers::MayAffectCheck)
}

/// A file that was moved into place keeps its old time, and make and Cargo would not build it.
fn touch_changed_files(
    context: &AttemptContext,
    worktree: &Worktree,
    branch: &Branch,
) -> Result<()> {
    let repo = context.open_repo()?;
    let now = SystemTime::now();

    for name in BranchDiff::new(&repo, &branch.base, &branch.tip)?.paths() {
        let path = worktree.project_dir().join(name);
        if path.is_file() && !path.is_symlink() {
            File::open(&path)
                .and_then(|file| file.set_modified(now))
                .context("set the time of", &path)?;
        }
    }
    Ok(())
}

fn find_leftovers(context: &AttemptContext, worktree: &Worktree) -> Result<Leftovers> {
    let worker = &context.assignment.worker;
    let is_declared =
        |path: &Path| {
            let path = path.strip_prefix(worktree.project_dir()).unwrap_or(path);
            // Every checkout gets these, so a clean one would show nothing new.
            worker.cache.iter().chain(&worker.copy).any(|glob| {
                config::glob(glob).is_ok_and(|glob| glob.compile_matcher().is_match(path))
            })
        };

    let has_kept_files = !worktree.kept_work()?.files.is_empty();
    let is_loaded =
        |dir: &Path| LOADED_DIRS.iter().any(|name| dir.ends_with(name)) && !is_declared(dir);
    // Git lists the files of a folder that holds a tracked one, such as `dist/.gitkeep`. A `lib` with
    // tracked files holds source.
    let has_built_dir = worktree.ignored_paths()?.iter().any(|path| {
        let parent = dir::parent(path);
        is_loaded(path) || (is_loaded(parent) && !parent.ends_with("lib") && !is_declared(path))
    });

    Ok(if has_kept_files || has_built_dir {
        Leftovers::MayAffectCheck
    } else {
        Leftovers::Harmless
    })
}

/// Runs the `checks`, which have passed in the worktree, in a clean checkout of `branch`.
pub fn check_without(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    branch: &Branch,
    checks: &[&[String]],
    env: &ChildEnv,
) -> Option<Evidence> {
    let mut checks = checks.to_vec();
    checks.retain(|check| !check.is_empty());
    let runs = ExtraRuns {
        context,
        env,
        checks: &checks,
    };

    let message = match runs.run_on(progress, &branch.tip, "only the branch's files") {
        Outcome::Passed => return None,
        Outcome::Failed { headline, .. } if headline.is_empty() => {
            "the check fails in a clean checkout of the branch".to_owned()
        }
        Outcome::Failed { headline, .. } => format!(
            "the check fails in a clean checkout of the branch: {}",
            text::code_span(&headline)
        ),
        Outcome::Unknown(reason) => {
            format!("the check could not be repeated in a clean checkout of the branch: {reason}")
        }
    };
    Some(Evidence::warning(EvidenceKind::CheckTarget, message))
}
