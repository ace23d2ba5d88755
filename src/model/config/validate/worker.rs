//! Checks a `[workers.NAME]` table.

use super::{
    IsSet, Result, above_zero, invalid, known_worker, not_blank, valid_globs, variable_name,
};
use crate::model::config::{Config, Merge, Worker, Workspace};
use crate::model::stored::Kind;

const URL_HELP: &str = "write the endpoint's base, like url = \"http://localhost:11434/v1\"";

pub fn validate(name: &str, worker: &Worker, config: &Config, is_set: &IsSet<'_>) -> Result {
    if name.is_empty() || name.trim() != name || name.contains(char::is_control) {
        let help = "use a plain word, like [workers.mine]";
        return invalid(&["workers", name], "cannot be a worker's name", help);
    }

    no_keys_of_other_kinds(name, worker.kind, is_set)?;
    required_keys(name, worker)?;
    valid_argv(&key(name, "command"), &worker.command)?;
    valid_argv(&key(name, "check"), &worker.check)?;
    valid_argv(&key(name, "setup"), &worker.setup)?;
    model_settings(name, worker)?;
    above_zero(&key(name, "idle_timeout"), worker.idle_timeout)?;
    valid_globs(&key(name, "copy"), &worker.copy)?;
    valid_globs(&key(name, "cache"), &worker.cache)?;
    valid_globs(&key(name, "tests"), &worker.tests)?;
    automatic_merge(name, worker)?;
    rehearsal(name, worker)?;
    fallback_chain(name, worker, config)
}

fn key<'a>(worker: &'a str, key: &'a str) -> [&'a str; 3] {
    ["workers", worker, key]
}

fn no_keys_of_other_kinds(name: &str, kind: Kind, is_set: &IsSet<'_>) -> Result {
    let own = kind.capabilities().settings;
    let Some(setting) = Kind::ALL
        .into_iter()
        .flat_map(|other| other.capabilities().settings)
        .find(|setting| !own.contains(setting) && is_set(&key(name, setting)))
    else {
        return Ok(());
    };

    let kinds: Vec<String> = Kind::ALL
        .into_iter()
        .filter(|other| other.capabilities().settings.contains(setting))
        .map(|other| format!("\"{}\"", other.name()))
        .collect();
    let problem = format!("means nothing to a worker of kind \"{}\"", kind.name());
    let help = format!("remove it, or set kind = {}", kinds.join(" or "));
    invalid(&key(name, setting), &problem, &help)
}

fn required_keys(name: &str, worker: &Worker) -> Result {
    let command_help = "add command = [\"program\", \"argument\"], or set `kind`";
    let model_help = "add model = \"NAME\", as the endpoint calls it";
    let required = worker.kind.capabilities().required_settings;

    for (setting, is_missing, help) in [
        ("command", worker.command.is_empty(), command_help),
        ("url", worker.url.is_none(), URL_HELP),
        ("model", worker.model.is_none(), model_help),
    ] {
        if is_missing && required.contains(&setting) {
            let problem = format!("is needed for the worker \"{name}\"");
            return invalid(&key(name, setting), &problem, help);
        }
    }
    Ok(())
}

fn valid_argv(key: &[&str], argv: &[String]) -> Result {
    if argv
        .first()
        .is_some_and(|program| program.trim().is_empty())
    {
        return invalid(key, "names no program", "put the program first in the list");
    }
    if argv.iter().any(|argument| argument.contains('\0')) {
        return invalid(key, "holds a NUL character", "remove it");
    }
    Ok(())
}

fn model_settings(name: &str, worker: &Worker) -> Result {
    if worker.url.as_deref().is_some_and(|url| !is_http_url(url)) {
        return invalid(
            &key(name, "url"),
            "must be an http:// or https:// address",
            URL_HELP,
        );
    }
    not_blank(&key(name, "model"), worker.model.as_deref())?;
    not_blank(&key(name, "permissions"), worker.permissions.as_deref())?;

    let help = "write its name, like \"OPENAI_API_KEY\", and keep the key itself out of this file";
    variable_name(
        &key(name, "api_key_env"),
        worker.api_key_env.as_deref(),
        help,
    )?;

    if worker.max_tokens == Some(0) {
        return invalid(
            &key(name, "max_tokens"),
            "must be above zero",
            "raise it, or leave it out",
        );
    }
    Ok(())
}

fn is_http_url(url: &str) -> bool {
    let rest = url.strip_prefix("http://").or(url.strip_prefix("https://"));
    rest.is_some_and(|rest| !rest.is_empty() && !rest.contains(char::is_whitespace))
}

fn automatic_merge(name: &str, worker: &Worker) -> Result {
    if worker.merge != Merge::Auto {
        return Ok(());
    }

    let key = key(name, "merge");
    if worker.check.is_empty() {
        let help = "add one, like check = [\"cargo\", \"test\"]";
        return invalid(&key, "is \"auto\", which needs a `check`", help);
    }
    if worker.workspace() != Workspace::Worktree {
        let help = "set workspace = \"worktree\"";
        return invalid(&key, "is \"auto\", which needs a worktree", help);
    }
    Ok(())
}

fn rehearsal(name: &str, worker: &Worker) -> Result {
    if worker.rehearse && worker.workspace() != Workspace::Worktree {
        let help = "set workspace = \"worktree\", or remove it";
        return invalid(&key(name, "rehearse"), "needs a worktree", help);
    }
    Ok(())
}

fn fallback_chain(name: &str, worker: &Worker, config: &Config) -> Result {
    let key = key(name, "fallback");
    known_worker(&key, worker.fallback.as_deref(), config)?;

    let mut chain = vec![name];
    let mut next = worker.fallback.as_deref();
    // The bound ends a walk that enters a cycle which this worker is not part of.
    while let Some(fallback) = next
        && chain.len() <= config.workers.len()
    {
        chain.push(fallback);
        if fallback == name {
            let problem = format!("makes a cycle: {}", chain.join(" -> "));
            return invalid(&key, &problem, "remove one of these fallbacks");
        }
        next = config
            .workers
            .get(fallback)
            .and_then(|other| other.fallback.as_deref());
    }
    Ok(())
}
