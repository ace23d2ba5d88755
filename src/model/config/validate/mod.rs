//! Checks a parsed configuration, so that a mistake shows at the start and not at night.

mod cluster;
mod notify;
mod worker;

use super::{Config, FILE_NAME, glob};
use crate::base::diagnostic::ErrorWithHelp;
use crate::base::time::Period;
use crate::base::{limits, paths, text};
use crate::model::layout;

/// A key whose value cannot work.
pub struct InvalidKey {
    /// The tables that lead to the key, and then the key.
    pub path: Vec<String>,
    pub error: ErrorWithHelp,
}

type Result = std::result::Result<(), InvalidKey>;

/// Says whether the file sets the key at a path. Parsing cannot tell that from a default.
type IsSet<'a> = dyn Fn(&[&str]) -> bool + 'a;

/// Returns the first mistake in `config`.
pub fn validate(config: &Config, is_set: &IsSet<'_>) -> Result {
    validate_numbers(config)?;
    not_blank(&["recipe"], config.recipe.as_deref())?;
    not_blank(&["git", "branch"], config.git.branch.as_deref())?;
    validate_worktrees(config.git.worktrees.as_deref())?;
    validate_inbox(&config.inbox)?;
    valid_globs(&["designs"], &config.designs)?;
    known_worker(&["worker"], config.worker.as_deref(), config)?;

    for (name, table) in &config.notify {
        notify::validate(name, table)?;
    }
    for (name, table) in &config.workers {
        worker::validate(name, table, config, is_set)?;
    }
    if let Some(table) = &config.cluster {
        cluster::validate(table)?;
    }
    Ok(())
}

fn validate_numbers(config: &Config) -> Result {
    valid_count(
        &["concurrency"],
        config.concurrency as u64,
        limits::MAX_CONCURRENCY as u64,
    )?;
    if let Some(attempts) = config.attempts {
        valid_count(&["attempts"], attempts.into(), limits::MAX_ATTEMPTS.into())?;
    }

    above_zero(&["timeout"], Some(config.timeout))?;
    above_zero(&["poll"], config.poll)?;
    above_zero(&["git", "timeout"], Some(config.git.timeout))?;

    valid_budget(&["budget_usd"], Some(config.budget_usd))?;
    valid_budget(&["item_budget_usd"], config.item_budget_usd)?;

    if config.disk.max_log_mb == 0 {
        return invalid(
            &["disk", "max_log_mb"],
            "must be above zero",
            "write 1 or more",
        );
    }
    Ok(())
}

fn validate_worktrees(path: Option<&str>) -> Result {
    let key = &["git", "worktrees"];
    not_blank(key, path)?;

    let first = path.and_then(|path| path.split('/').next());
    let names_user = first.is_some_and(|first| first.starts_with('~') && first != "~");
    if names_user || path.is_some_and(|path| path.contains('$')) {
        let help = "write a plain path, or one that starts with \"~/\"";
        return invalid(key, "is not expanded by a shell", help);
    }
    Ok(())
}

fn validate_inbox(path: &str) -> Result {
    inside_project(&["inbox"], path)?;

    let help = "name a file of its own, like \"ideas/pending.md\"";
    let name = path.rsplit('/').next().unwrap_or(path);
    if matches!(name, "" | ".") {
        return invalid(&["inbox"], "names a folder", help);
    }

    // fbatch itself never writes the web page beside the inbox.
    let is_sibling = layout::INBOX_SIBLINGS.contains(&name) && name != layout::SUMMARY_HTML_FILE;
    let is_own_file = is_sibling || name == FILE_NAME;
    let is_private = path
        .split('/')
        .any(|part| part == ".git" || part == layout::STATE_DIR);
    if is_own_file || is_private {
        let problem = "names a file that fbatch or git uses for something else";
        return invalid(&["inbox"], problem, help);
    }
    Ok(())
}

/// An error for the key at `path`. `problem` finishes a sentence that begins with the key.
fn invalid(path: &[&str], problem: &str, help: &str) -> Result {
    let key = path.last().unwrap_or(&"");
    Err(InvalidKey {
        path: path.iter().map(|part| (*part).to_owned()).collect(),
        error: ErrorWithHelp::new(format!("`{key}` {problem}"), help),
    })
}

fn valid_count(key: &[&str], count: u64, max: u64) -> Result {
    if !(1..=max).contains(&count) {
        let problem = format!("must be from 1 to the limit of {max}");
        return invalid(key, &problem, "write a number in that range");
    }
    Ok(())
}

fn valid_budget(key: &[&str], usd: Option<f64>) -> Result {
    if usd.is_some_and(|usd| !usd.is_finite() || usd < 0.0) {
        let problem = "must be a finite amount, zero or more";
        return invalid(key, problem, "write dollars, like 25 or 2.5");
    }
    Ok(())
}

fn above_zero(key: &[&str], period: Option<Period>) -> Result {
    if period.is_some_and(|period| period.0.is_zero()) {
        let help = "write a duration like 90s or 4h, or leave the key out";
        return invalid(key, "must be above zero", help);
    }
    Ok(())
}

fn not_blank(key: &[&str], value: Option<&str>) -> Result {
    if value.is_some_and(|value| value.trim().is_empty()) {
        return invalid(key, "is empty", "give it a value, or leave it out");
    }
    Ok(())
}

fn inside_project(key: &[&str], path: &str) -> Result {
    if !paths::is_inside(path) || path.starts_with("~/") {
        let problem = format!("must stay inside the project, which \"{path}\" does not");
        return invalid(
            key,
            &problem,
            "write a path relative to this file, without `..`",
        );
    }
    Ok(())
}

fn valid_globs(key: &[&str], patterns: &[String]) -> Result {
    for pattern in patterns {
        inside_project(key, pattern)?;
        if let Err(error) = glob(pattern) {
            let problem = format!("has the bad glob \"{pattern}\": {}", error.kind());
            return invalid(key, &problem, "write one like \"designs/**/*.md\"");
        }
    }
    Ok(())
}

fn variable_name(key: &[&str], name: Option<&str>, help: &str) -> Result {
    if name.is_some_and(|name| !super::is_word(name, "_")) {
        return invalid(key, "must name an environment variable", help);
    }
    Ok(())
}

fn known_worker(key: &[&str], name: Option<&str>, config: &Config) -> Result {
    not_blank(key, name)?;
    let Some(name) = name.filter(|name| !config.workers.contains_key(*name)) else {
        return Ok(());
    };

    let known = config.workers.keys().map(String::as_str);
    let help = match text::closest_match(&name.to_lowercase(), known) {
        Some(closest) => format!("did you mean \"{closest}\"?"),
        None => format!("add a [workers.{name}] table"),
    };
    invalid(
        key,
        &format!("names \"{name}\", which is not a worker"),
        &help,
    )
}
