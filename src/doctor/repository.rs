//! Checks that fbatch can commit, and that worktrees will have what the user sees.

use super::{Finding, Topic};
use crate::base::error::Result;
use crate::base::text;
use crate::git::Repo;
use crate::model::config::{Config, Workspace};
use crate::project::snapshot::Snapshot;

const MAX_FILES_NAMED: usize = 5;

/// Checks the project's repository, and returns it if there is one.
pub fn check(snapshot: &Snapshot, report: &mut impl FnMut(Finding)) -> Option<Repo> {
    let project = &snapshot.project;
    let repo = match Repo::discover(&project.root, &project.config.git) {
        Ok(Some(repo)) => repo,
        Ok(None) => {
            report(Topic::Git.warning(
                "this is not a git repository, so nothing is committed and no worktree is made",
            ));
            return None;
        }
        Err(error) => {
            report(Topic::Git.error(error));
            return None;
        }
    };

    report(check_commits(&project.config, &repo));

    if project
        .config
        .workers
        .values()
        .any(|worker| worker.workspace() == Workspace::Worktree)
    {
        match check_worktree_base(snapshot, &repo) {
            Ok(Some(finding)) => report(finding),
            Ok(None) => {}
            Err(error) => report(Topic::Git.error(error)),
        }
    }
    Some(repo)
}

fn check_commits(config: &Config, repo: &Repo) -> Finding {
    if config.git.commit
        && let Some(blocker) = repo.commit_blocker()
    {
        return Topic::Git.warning(format!("commits will wait: {blocker}"));
    }

    match repo.current_branch() {
        Some(branch) => Topic::Git.ok(format!("on branch {branch}")),
        None => Topic::Git.ok("HEAD is detached"),
    }
}

fn check_worktree_base(snapshot: &Snapshot, repo: &Repo) -> Result<Option<Finding>> {
    if !repo.has_head()? {
        return Ok(Some(Topic::Git.error(
            "a worktree needs a commit to start from; make a first commit",
        )));
    }

    // fbatch reads its own files and the items' sources itself, or copies them in.
    let own_files = snapshot.project.irreplaceable_files();
    let runs_dir = snapshot.project.run_dir("");
    let mut left_out = repo.uncommitted()?;
    left_out.retain(|path| {
        let is_source = snapshot.queue.items.iter().any(|item| item.source == *path);
        !is_source && !own_files.contains(path) && !path.starts_with(&runs_dir)
    });
    if left_out.is_empty() {
        return Ok(None);
    }

    let names = text::list_up_to(
        left_out.iter().map(|path| text::one_line(path)),
        MAX_FILES_NAMED,
    );
    Ok(Some(Topic::Git.warning(format!(
        "a worktree starts without what is uncommitted: {names}"
    ))))
}
