//! Undoes the harm of a `pip install -e .` that ran in a worktree with the user's own environment.
//!
//! The install then names the worktree, which will go or be used for another item. It can name the
//! user's checkout instead, because processes in a worktree have their imports redirected anyway.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use super::Checkouts;
use super::site_packages::{self, SitePackages};
use crate::base::error::{IoContext, Result};
use crate::fs::atomic::AtomicWrite;

/// Points the user's editable installs of the worktree at their checkout. An install is left as it
/// is if it names something that the checkout lacks.
pub fn restore_installs(checkouts: &Checkouts) -> Result<()> {
    for site in user_sites(checkouts)? {
        let sources = site.editable_sources(checkouts)?;
        let mut moved = sources
            .iter()
            .filter_map(|source| source.strip_prefix(&checkouts.worktree_top).ok())
            .peekable();

        if moved.peek().is_some() && moved.all(|path| checkouts.user_top.join(path).exists()) {
            for file in site.editable_files()? {
                restore_file(checkouts, &file)?;
            }
        }
    }
    Ok(())
}

fn restore_file(checkouts: &Checkouts, file: &Path) -> Result<()> {
    let text = site_packages::read_text(file)?;

    let mut restored = text.clone();
    for range in checkouts.path_ranges(&text).into_iter().rev() {
        if let Ok(relative) = Path::new(&text[range.clone()]).strip_prefix(&checkouts.worktree_top)
        {
            let path: PathBuf = checkouts.user_top.iter().chain(relative).collect();
            restored.replace_range(range, &path.to_string_lossy());
        }
    }
    if restored == text {
        return Ok(());
    }

    let permissions = fs::metadata(file).context("read", file)?.permissions();
    AtomicWrite::new(file)
        .permissions(permissions)
        .write(restored.as_bytes())
        .context("write", file)
}

/// The directories outside the worktree in which an installer that runs there may put packages.
pub(super) fn user_sites(checkouts: &Checkouts) -> Result<Vec<SitePackages>> {
    let named = ["VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT"];
    let mut prefixes: Vec<PathBuf> = named
        .iter()
        .filter_map(env::var_os)
        .map(PathBuf::from)
        .collect();
    prefixes.extend([".venv", "venv"].map(|name| checkouts.project_root.join(name)));
    for program in ["python3", "pip"].iter().flat_map(which::which) {
        prefixes.extend(site_packages::prefixes_of(&program)?);
    }

    let mut sites = SitePackages::in_prefixes(prefixes)?;
    sites.retain(|site| !site.prefix.starts_with(&checkouts.worktree_top));
    Ok(sites)
}
