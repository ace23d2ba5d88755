//! What a well-formed configuration must also satisfy, so that a mistake shows at the start and not at night.

use std::path::{Component, Path};

use globset::{Glob, GlobBuilder};

use super::{Config, Merge, Worker, Workspace};
use crate::base::time::Period;
use crate::base::{limits, text};
use crate::model::stored::Kind;

/// The keys that only some kinds of worker read.
const ONLY_FOR: [(&str, &[Kind]); 10] = [
    (
        "command",
        &[Kind::Command, Kind::Shell, Kind::Claude, Kind::Codex],
    ),
    ("model", &[Kind::Claude, Kind::Codex, Kind::Openai]),
    ("permissions", &[Kind::Claude, Kind::Codex]),
    ("allowed_tools", &[Kind::Claude]),
    ("args", &[Kind::Claude, Kind::Codex]),
    ("billing", &[Kind::Claude, Kind::Codex]),
    ("allow_overage", &[Kind::Claude]),
    ("url", &[Kind::Openai]),
    ("api_key_env", &[Kind::Openai]),
    ("max_tokens", &[Kind::Openai]),
];

pub struct InvalidKey {
    /// The path to the key at fault.
    pub keys: Vec<String>,
    pub message: String,
    pub help: String,
}

pub(super) type Checked = Result<(), InvalidKey>;
type IsSet<'a> = dyn Fn(&[&str]) -> bool + 'a;

/// A glob as the configuration means it: `*` stays within one folder.
pub fn glob(pattern: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(pattern).literal_separator(true).build()
}

/// `fault` finishes a sentence that begins with the key.
pub(super) fn require(holds: bool, keys: &[&str], fault: &str, help: &str) -> Checked {
    if holds {
        return Ok(());
    }
    let message = format!("`{}` {fault}", keys.last().unwrap_or(&""));
    Err(InvalidKey {
        keys: keys.iter().map(|key| (*key).to_owned()).collect(),
        message,
        help: help.to_owned(),
    })
}

pub fn all(config: &Config, is_set: &IsSet<'_>) -> Checked {
    count(
        config.concurrency as u64,
        limits::MAX_CONCURRENCY as u64,
        &["concurrency"],
    )?;
    count(
        config.attempts.unwrap_or(1).into(),
        limits::MAX_ATTEMPTS.into(),
        &["attempts"],
    )?;
    above_zero(Some(config.timeout), &["timeout"])?;
    above_zero(config.poll, &["poll"])?;
    above_zero(Some(config.git.timeout), &["git", "timeout"])?;
    for (key, budget) in [
        ("budget_usd", Some(config.budget_usd)),
        ("item_budget_usd", config.item_budget_usd),
    ] {
        let sound = budget.is_none_or(|budget| budget.is_finite() && budget >= 0.0);
        require(
            sound,
            &[key],
            "must be a finite amount, zero or more",
            "write dollars, like 25 or 2.5",
        )?;
    }
    require(
        config.disk.max_log_mb > 0,
        &["disk", "max_log_mb"],
        "must be above zero",
        "write 1 or more",
    )?;
    filled(config.recipe.as_deref(), &["recipe"])?;
    filled(config.git.branch.as_deref(), &["git", "branch"])?;
    inbox(&config.inbox)?;
    globs(&config.designs, &["designs"])?;
    known(config, config.worker.as_deref(), &["worker"])?;
    config
        .notify
        .iter()
        .try_for_each(|(name, table)| table.check(name))?;
    for (name, worker) in &config.workers {
        let sound =
            !name.trim().is_empty() && name.trim() == name && !name.contains(char::is_control);
        require(
            sound,
            &["workers", name],
            "cannot be a worker's name",
            "use a plain word, like [workers.mine]",
        )?;
        self::worker(name, worker, is_set)?;
        fallback(config, name, worker)?;
    }
    config.cluster.iter().try_for_each(super::Cluster::check)
}

fn count(number: u64, limit: u64, keys: &[&str]) -> Checked {
    let fault = format!("must be from 1 to the limit of {limit}");
    require(
        (1..=limit).contains(&number),
        keys,
        &fault,
        "write a number in that range",
    )
}

pub(super) fn above_zero(period: Option<Period>, keys: &[&str]) -> Checked {
    let sound = period.is_none_or(|period| !period.0.is_zero());
    require(
        sound,
        keys,
        "must be above zero",
        "write a duration like 90s or 4h, or leave the key out",
    )
}

fn filled(value: Option<&str>, keys: &[&str]) -> Checked {
    require(
        value.is_none_or(|value| !value.trim().is_empty()),
        keys,
        "is empty",
        "give it a value, or leave it out",
    )
}

fn inside(path: &str, keys: &[&str]) -> Checked {
    let mut parts = Path::new(path)
        .components()
        .filter(|part| *part != Component::CurDir)
        .peekable();
    let sound = parts.peek().is_some() && parts.all(|part| matches!(part, Component::Normal(_)));
    let fault = format!("must stay inside the project, which \"{path}\" does not");
    let help = "write a path relative to this file, without `..`";
    require(
        sound && !path.starts_with("~/") && !path.contains('\0'),
        keys,
        &fault,
        help,
    )
}

fn inbox(path: &str) -> Checked {
    inside(path, &["inbox"])?;
    let example = "name a file of its own, like \"ideas/pending.md\"";
    let name = path.rsplit('/').next().unwrap_or(path);
    require(
        !matches!(name, "" | "."),
        &["inbox"],
        "names a folder",
        example,
    )?;
    let taken = [
        "completed.md",
        "failed.md",
        "summary.md",
        "rules.md",
        "runs",
        super::FILE_NAME,
    ]
    .contains(&name);
    let private = path
        .split('/')
        .any(|part| matches!(part, ".git" | ".fbatch"));
    require(
        !taken && !private,
        &["inbox"],
        "names a file that fbatch or git uses for something else",
        example,
    )
}

fn globs(patterns: &[String], keys: &[&str]) -> Checked {
    for pattern in patterns {
        inside(pattern, keys)?;
        if let Err(error) = glob(pattern) {
            let fault = format!("has the bad glob \"{pattern}\": {}", error.kind());
            require(false, keys, &fault, "write one like \"designs/**/*.md\"")?;
        }
    }
    Ok(())
}

fn known(config: &Config, name: Option<&str>, keys: &[&str]) -> Checked {
    filled(name, keys)?;
    let Some(name) = name else { return Ok(()) };
    let help = match text::closest_match(
        &name.to_lowercase(),
        config.workers.keys().map(String::as_str),
    ) {
        Some(near) => format!("did you mean \"{near}\"?"),
        None => format!("add a [workers.{name}] table"),
    };
    require(
        config.workers.contains_key(name),
        keys,
        &format!("names \"{name}\", which is not a worker"),
        &help,
    )
}

fn fallback(config: &Config, name: &str, worker: &Worker) -> Checked {
    let keys = ["workers", name, "fallback"];
    known(config, worker.fallback.as_deref(), &keys)?;
    let next = |name: &&str| config.workers.get(*name)?.fallback.as_deref();
    let chain: Vec<&str> = std::iter::successors(worker.fallback.as_deref(), next)
        .take(config.workers.len())
        .collect();
    let Some(end) = chain.iter().position(|other| *other == name) else {
        return Ok(());
    };
    require(
        false,
        &keys,
        &format!("makes a cycle: {name} -> {}", chain[..=end].join(" -> ")),
        "remove one of these fallbacks",
    )
}

fn worker(name: &str, worker: &Worker, is_set: &IsSet<'_>) -> Checked {
    let at = |key| ["workers", name, key];
    let kind = worker.kind;
    for (key, kinds) in ONLY_FOR {
        let names: Vec<String> = kinds
            .iter()
            .map(|kind| format!("\"{}\"", kind.name()))
            .collect();
        let fault = format!("means nothing to a worker of kind \"{}\"", kind.name());
        let help = format!("remove it, or set kind = {}", names.join(" or "));
        require(
            kinds.contains(&kind) || !is_set(&at(key)),
            &at(key),
            &fault,
            &help,
        )?;
    }
    let needed = format!("is needed for the worker \"{name}\"");
    let help = "add command = [\"program\", \"argument\"], or set `kind`";
    require(
        kind != Kind::Command || !worker.command.is_empty(),
        &at("command"),
        &needed,
        help,
    )?;
    if kind == Kind::Openai {
        let help = "write the endpoint's base, like url = \"http://localhost:11434/v1\"";
        require(worker.url.is_some(), &at("url"), &needed, help)?;
        let rest = worker
            .url
            .as_deref()
            .and_then(|url| url.strip_prefix("http://").or(url.strip_prefix("https://")));
        let sound =
            rest.is_some_and(|rest| !rest.is_empty() && !rest.contains(char::is_whitespace));
        require(
            sound,
            &at("url"),
            "must be an http:// or https:// address",
            help,
        )?;
        require(
            worker.model.is_some(),
            &at("model"),
            &needed,
            "add model = \"NAME\", as the endpoint calls it",
        )?;
    }
    for (key, argv) in [
        ("command", &worker.command),
        ("check", &worker.check),
        ("setup", &worker.setup),
    ] {
        let named = argv
            .first()
            .is_none_or(|program| !program.trim().is_empty());
        require(
            named,
            &at(key),
            "names no program",
            "put the program first in the list",
        )?;
        require(
            !argv.iter().any(|word| word.contains('\0')),
            &at(key),
            "holds a NUL character",
            "remove it",
        )?;
    }
    filled(worker.model.as_deref(), &at("model"))?;
    filled(worker.permissions.as_deref(), &at("permissions"))?;
    let is_name = |name: &str| {
        !name.is_empty()
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let help = "write its name, like \"OPENAI_API_KEY\", and keep the key itself out of this file";
    let sound = worker.api_key_env.as_deref().is_none_or(is_name);
    require(
        sound,
        &at("api_key_env"),
        "must name an environment variable",
        help,
    )?;
    require(
        worker.max_tokens != Some(0),
        &at("max_tokens"),
        "must be above zero",
        "raise it, or leave it out",
    )?;
    above_zero(worker.idle_timeout, &at("idle_timeout"))?;
    globs(&worker.copy, &at("copy"))?;
    if worker.merge == Merge::Auto {
        let help = "add one, like check = [\"cargo\", \"test\"]";
        require(
            !worker.check.is_empty(),
            &at("merge"),
            "is \"auto\", which needs a `check`",
            help,
        )?;
        let apart = worker.workspace() == Workspace::Worktree;
        require(
            apart,
            &at("merge"),
            "is \"auto\", which needs a worktree",
            "set workspace = \"worktree\"",
        )?;
    }
    Ok(())
}
