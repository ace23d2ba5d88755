//! Links the project's own Node packages to the worktree, where they would be found in the user's
//! checkout: through a parent's `node_modules`, `NODE_PATH`, a copied link or `npm link`.

use std::fs;
use std::path::{Path, PathBuf};

use super::checkouts::resolve_links;
use super::{Checkouts, variables};
use crate::base::error::{IoContext, Result};
use crate::fs::dir;
use crate::git::queries;
use crate::sys;

pub(super) const MODULES_DIR: &str = "node_modules";

/// A package or a program that Node would take from the user's checkout.
pub(super) struct LinkedPackage {
    /// From a `node_modules`, such as `@scope/name` or `.bin/name`.
    name: PathBuf,
    pub link: PathBuf,
    /// From the top of the checkout.
    pub source: PathBuf,
}

/// Gives the worktree a link of its own for each such package, where git ignores it.
pub fn link_packages(checkouts: &Checkouts) -> Result<()> {
    let packages = linked_packages(checkouts)?;
    let Some(first) = packages.first() else {
        return Ok(());
    };

    let own_dir = checkouts.working_dir.join(MODULES_DIR);
    if own_dir.is_symlink()
        || !queries::is_ignored(&checkouts.worktree_top, &own_dir.join(&first.name))?
    {
        return Ok(());
    }

    for package in packages {
        let link = own_dir.join(&package.name);
        let parent = dir::parent(&link);
        // A write behind a link would change the user's files.
        if resolve_links(parent) != parent {
            continue;
        }

        // A relative link stays right if the directory is moved to another worktree.
        let depth = parent.iter().count() - checkouts.worktree_top.iter().count();
        let target = Path::new(&"../".repeat(depth)).join(&package.source);

        dir::create_all(parent).context("create", parent)?;
        dir::remove_file(&link)?;
        sys::files::symlink(&target, &link).context("create", &link)?;
    }
    Ok(())
}

pub(super) fn linked_packages(checkouts: &Checkouts) -> Result<Vec<LinkedPackage>> {
    let parents = checkouts.working_dir.ancestors();
    let mut search_dirs: Vec<PathBuf> = parents.map(|dir| dir.join(MODULES_DIR)).collect();
    search_dirs.extend(variables::search_path(checkouts, "NODE_PATH")?);
    search_dirs.retain(|dir| dir.is_absolute() && dir.is_dir());

    let mut packages = Vec::new();
    for (index, search_dir) in search_dirs.iter().enumerate() {
        for name in link_names(search_dir)? {
            let link = search_dir.join(&name);
            let Some(source) = checkouts.user_path(&resolve_links(&link)) else {
                continue;
            };

            let is_hidden = search_dirs[..index]
                .iter()
                .any(|nearer| nearer.join(&name).exists());
            if !is_hidden && checkouts.is_project_code(&source)? {
                packages.push(LinkedPackage { name, link, source });
            }
        }
    }
    Ok(packages)
}

/// The names of the symbolic links among the packages and programs in `modules_dir`.
fn link_names(modules_dir: &Path) -> Result<Vec<PathBuf>> {
    let mut names = Vec::new();

    for entry in dir::list(modules_dir)? {
        let name = PathBuf::from(entry.file_name());
        let is_group = name == Path::new(".bin") || name.to_string_lossy().starts_with('@');

        if is_group && entry.path().is_dir() {
            let members = dir::list(&entry.path())?.into_iter().filter(is_link);
            names.extend(members.map(|member| name.join(member.file_name())));
        } else if is_link(&entry) {
            names.push(name);
        }
    }
    Ok(names)
}

fn is_link(entry: &fs::DirEntry) -> bool {
    entry.file_type().is_ok_and(|kind| kind.is_symlink())
}
