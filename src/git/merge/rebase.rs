//! Copies a branch's commits onto a stack, as `git rebase` would, without a checkout.

use super::stack::{CommitStack, NewCommits};
use crate::git::error::Result;
use crate::git::identity::Identity;
use crate::git::objects::{Author, TreeMerge};
use crate::git::repo::Repo;

/// A commit with one parent.
struct Original {
    id: String,
    parent: String,
    author: Author,
    message: String,
}

/// Copies those of `commits` that are no merges and still change something, and returns the last
/// copy. Returns `None` if one conflicts.
///
/// The last commit that has the subject of `message` gets all of it.
pub(super) fn copy_commits(
    stack: &CommitStack,
    commits: &NewCommits,
    message: &str,
) -> Result<Option<String>> {
    let objects = stack.repo.objects();
    let mut originals = read_originals(stack.repo, &commits.ids)?;
    let has_subject =
        |original: &&mut Original| original.message.lines().next() == message.lines().next();
    if let Some(original) = originals.iter_mut().rfind(has_subject) {
        message.clone_into(&mut original.message);
    }

    let mut tip = stack.tip().to_owned();
    for original in originals {
        let TreeMerge::Clean { tree } = objects.merge_from(&original.parent, &tip, &original.id)?
        else {
            return Ok(None);
        };
        if tree != objects.tree_of(&tip)? {
            let author = Some(&original.author);
            tip = objects.create_commit_by(
                author,
                &tree,
                &[&tip],
                &original.message,
                stack.signing,
            )?;
        }
    }
    Ok(Some(tip))
}

fn read_originals(repo: &Repo, ids: &[String]) -> Result<Vec<Original>> {
    let listing = repo
        .git(["rev-list", "--no-walk=unsorted", "--no-commit-header"])
        .args(["--min-parents=1", "--max-parents=1", "--encoding=UTF-8"])
        .args(["--date=raw", "--format=%H%n%P%n%an%n%ae%n%ad%n%B%x00"])
        .arg("--stdin")
        .stdin(ids.join("\n"))
        .run_text()?;
    Ok(listing.split('\0').filter_map(parse_original).collect())
}

fn parse_original(record: &str) -> Option<Original> {
    let mut fields = record.trim_start().splitn(6, '\n').map(str::to_owned);
    Some(Original {
        id: fields.next()?,
        parent: fields.next()?,
        author: Author {
            identity: Identity {
                name: fields.next()?,
                email: fields.next()?,
            },
            date: fields.next()?,
        },
        message: fields.next()?,
    })
}
