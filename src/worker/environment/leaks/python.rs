//! Finds the Python installs whose imports could not be redirected, and those that were harmed.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use super::scripts::CheckText;
use super::{Search, Tested};
use crate::base::error::{IfFound, IoContext, Result};
use crate::evidence::check_target::python::{PythonBypass, PythonRun, runs};
use crate::evidence::check_target::{Leak, paths};
use crate::fs::dir;
use crate::worker::environment::checkouts::resolve_links;
use crate::worker::environment::site_packages::{SitePackages, prefixes_of};
use crate::worker::environment::{Checkouts, installs, python};

/// Finds the user's environments in which the worktree is still installed.
pub(super) fn repointed_installs(checkouts: &Checkouts) -> Result<Vec<Leak>> {
    let mut leaks = Vec::new();

    for site in installs::user_sites(checkouts)? {
        let mut sources = site.editable_sources(checkouts)?;
        sources.extend(
            site.copied_installs()?
                .into_iter()
                .map(|install| install.source),
        );

        if sources
            .iter()
            .any(|source| source.starts_with(&checkouts.worktree_top))
        {
            let environment = site.prefix;
            leaks.push(Leak::RepointedInstall { environment });
        }
    }
    Ok(leaks)
}

pub(super) fn find(search: &Search, text: &CheckText) -> Result<Vec<Leak>> {
    let checkouts = search.checkouts;
    let mut leaks = logged_imports(search)?;

    let runs = runs(&text.commands);
    if !runs.is_empty() && python::hook_dir(checkouts).is_none() {
        let cause = "`PYTHONPATH` cannot name a folder with `:` in its path, so move the project";
        leaks.push(Leak::Unknown(cause.to_owned()));
    }

    for run in &runs {
        let start_dir = run.start_dir.as_ref();
        let start_dir = start_dir.map(|dir| resolve_links(&checkouts.working_dir.join(dir)));

        for site in SitePackages::in_prefixes(prefixes(checkouts, text, run)?)? {
            leaks.extend(stale_copy(checkouts, &site, start_dir.as_deref())?);
            for bypass in &run.bypasses {
                leaks.extend(editable_install(
                    search,
                    &site,
                    bypass,
                    start_dir.as_deref(),
                )?);
            }
        }
    }
    Ok(leaks)
}

/// The environments whose packages `run` may use.
fn prefixes(checkouts: &Checkouts, text: &CheckText, run: &PythonRun) -> Result<Vec<PathBuf>> {
    let locate = |word: &str| text.locate(checkouts, word);
    if let Some(program) = run.program.as_deref().and_then(locate) {
        return prefixes_of(&program);
    }

    // A variable or another tool names the program, so it is probably the usual one.
    let own = checkouts.working_dir.join(".venv");
    let is_from_variable = run.program.as_ref().is_some_and(|word| word.contains('$'));
    if own.is_dir() && !is_from_variable {
        return Ok(vec![own]);
    }

    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].iter().find_map(env::var_os);
    match (active, locate("python3")) {
        (Some(prefix), _) => Ok(vec![prefix.into()]),
        (None, Some(program)) => prefixes_of(&program),
        (None, None) => Ok(Vec::new()),
    }
}

/// Judges what the import hook had to load from the user's checkout.
fn logged_imports(search: &Search) -> Result<Vec<Leak>> {
    let path = python::import_log(search.checkouts);
    let Some(log) = fs::read(&path).if_found().context("read", &path)? else {
        return Ok(Vec::new());
    };
    dir::remove_file(&path)?;

    let mut leaks = Vec::new();
    for line in String::from_utf8_lossy(&log).lines() {
        match line.split_once(' ') {
            Some(("built", file)) if search.any_differs(paths::is_native_source)? => {
                leaks.push(Leak::BuiltExtension(file.into()));
            }
            Some(("uncommitted", file)) => leaks.push(Leak::UncommittedModule(file.into())),
            _ => {}
        }
    }
    Ok(leaks)
}

/// Finds an editable install of the user's checkout that Python uses because of `bypass`.
fn editable_install(
    search: &Search,
    site: &SitePackages,
    bypass: &PythonBypass,
    start_dir: Option<&Path>,
) -> Result<Option<Leak>> {
    let checkouts = search.checkouts;

    let first_dirs: Vec<PathBuf> = bypass
        .search_dirs
        .iter()
        .map(|dir| resolve_links(&checkouts.working_dir.join(dir)))
        .chain(start_dir.map(Path::to_owned))
        .collect();

    for source in site.editable_sources(checkouts)? {
        let Some(relative) = checkouts.user_path(&source) else {
            continue;
        };

        // An install names a package, a module, or a directory to search for them.
        let own = checkouts.in_worktree(&relative);
        let is_importable = source.is_file() || source.join("__init__.py").exists();
        let search_dir = if is_importable {
            dir::parent(&own)
        } else {
            &own
        };

        let is_leak = if first_dirs.iter().any(|dir| dir == search_dir) {
            // Only a module that the branch has deleted is then found in the checkout.
            search.tested == Tested::Branch
                && search.any_differs(|file| {
                    let is_module = file.extension().is_some_and(|extension| extension == "py");
                    is_module
                        && file.starts_with(&relative)
                        && !checkouts.in_worktree(file).exists()
                })?
        } else {
            search.matters(&relative)?
        };
        if is_leak {
            return Ok(Some(Leak::EditableInstall {
                option: bypass.option.clone(),
                source: relative,
            }));
        }
    }
    Ok(None)
}

/// Finds a module that was installed as a copy, and that the branch has changed or deleted since.
fn stale_copy(
    checkouts: &Checkouts,
    site: &SitePackages,
    start_dir: Option<&Path>,
) -> Result<Option<Leak>> {
    for install in site.copied_installs()? {
        let project = match checkouts.user_path(&install.source) {
            Some(relative) => relative,
            None => match install.source.strip_prefix(&checkouts.worktree_top) {
                Ok(relative) => relative.to_owned(),
                Err(_) => continue,
            },
        };

        // The copy is not used for what Python finds in the directory that it starts in.
        let mut source_dirs = vec![project.join("src"), project.join("lib"), project];
        source_dirs.retain(|dir| Some(checkouts.in_worktree(dir).as_path()) != start_dir);

        for module in &install.modules {
            for file in source_dirs.iter().map(|dir| dir.join(module)) {
                let own = checkouts.in_worktree(&file);
                let is_stale = match fs::read(&own).if_found().context("read", &own)? {
                    Some(own) => fs::read(site.dir.join(module)).is_ok_and(|copy| copy != own),
                    None => {
                        checkouts.user_top.join(&file).exists()
                            && checkouts.is_project_code(&file)?
                    }
                };
                if is_stale {
                    let environment = site.prefix.clone();
                    return Ok(Some(Leak::InstalledCopy { environment, file }));
                }
            }
        }
    }
    Ok(None)
}
