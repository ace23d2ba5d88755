//! Finds the symbolic links that lead from a worktree to the code in the user's checkout.

use walkdir::{DirEntry, WalkDir};

use super::Search;
use crate::base::error::{LogErr, Result};
use crate::evidence::check_target::{Leak, paths};
use crate::worker::environment::Checkouts;
use crate::worker::environment::checkouts::resolve_links;
use crate::worker::environment::node::{self, MODULES_DIR};

pub(super) fn find(search: &Search) -> Result<Vec<Leak>> {
    let checkouts = search.checkouts;
    let top = &checkouts.worktree_top;

    let packages = node::linked_packages(checkouts)?;
    let mut links: Vec<_> = packages.into_iter().map(|package| package.link).collect();

    // What fbatch cannot list, the check cannot either.
    let entries = WalkDir::new(top).min_depth(1).into_iter();
    let entries = entries
        .filter_entry(|entry| is_searched(checkouts, entry))
        .flatten();
    links.extend(
        entries
            .filter(DirEntry::path_is_symlink)
            .map(DirEntry::into_path),
    );

    for link in links {
        if let Some(target) = checkouts.user_path(&resolve_links(&link))
            && search.matters(&target)?
        {
            let link = link.strip_prefix(top).unwrap_or(&link).to_owned();
            return Ok(vec![Leak::Link { link, target }]);
        }
    }
    Ok(Vec::new())
}

/// Leaves out the insides of installed packages and of build output, which can be very many files.
fn is_searched(checkouts: &Checkouts, entry: &DirEntry) -> bool {
    if !entry.file_type().is_dir() {
        return true;
    }

    let name = entry.file_name().to_string_lossy();
    let top = &checkouts.worktree_top;
    let path = entry.path().strip_prefix(top).unwrap_or(entry.path());
    let holds_packages = name == MODULES_DIR || name.starts_with('@');
    let is_installed = || checkouts.is_in_installed_dir(path).log_err() == Some(true);
    holds_packages || !(name == ".git" || paths::is_build_output(path) || is_installed())
}
