//! `fbatch init`.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;

use serde_json::json;

use super::{Context, ExitStatus};
use crate::base::error::{IoContext, Result};
use crate::git::Repo;
use crate::model::config;
use crate::model::project::Project;
use crate::model::stored::Kind;
use crate::process::program;

const INBOX: &str = "# Pending

<!--
Write one piece of work under this heading, as a list item or as a heading with text:

- [ ] Compare the three hosting offers
  priority: high

`fbatch list` shows what is queued, and `fbatch watch` runs it.
-->
";

const SKILL: &str = include_str!("skill.md");
/// Where Claude Code, and where Codex, looks for a project's skills.
const SKILL_FILES: [&str; 2] = [
    ".claude/skills/fbatch/SKILL.md",
    ".agents/skills/fbatch/SKILL.md",
];

const SETTINGS: &str = r#"concurrency = 3    # attempts at once
timeout = "4h"     # for one attempt
settle = "30s"     # new text starts once it has stood unchanged this long
budget_usd = 25    # metered spending for one run
# hours = "22:00-07:00"
"#;

const NO_WORKER: &str = r#"
# Name a worker: any command that reads an item on standard input, or kind "claude", "codex", "openai" or "shell".
# [workers.mine]
# command = ["./do-it"]
"#;

/// Write fbatch.toml and an empty inbox; overwrites nothing
#[derive(clap::Args)]
pub struct Args {
    /// Also install a skill that teaches Claude Code and Codex to delegate to fbatch
    #[arg(long)]
    skill: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let project = context.project()?;
    // An agent is only looked for. It is not started.
    let agents: Vec<_> = [Kind::Claude, Kind::Codex]
        .into_iter()
        .filter(|kind| program::find(kind.name(), &[]).is_some())
        .collect();
    let files = [
        (
            config::FILE_NAME.to_owned(),
            configuration(&project, &agents),
        ),
        (project.config.inbox.clone(), INBOX.to_owned()),
    ];
    let skills = SKILL_FILES
        .iter()
        .filter(|_| args.skill)
        .map(|path| (path.to_string(), SKILL.to_owned()));
    let mut written = Vec::new();
    let mut kept = Vec::new();
    for (path, text) in files.into_iter().chain(skills) {
        if create(&project.path(&path), &text)? {
            &mut written
        } else {
            &mut kept
        }
        .push(path);
    }
    let project = Project::at(project.root)?;
    if context
        .directory
        .canonicalize()
        .is_ok_and(|here| here != project.root)
    {
        let root = project.root.display();
        let name = config::FILE_NAME;
        tracing::info!(
            "this folder is part of the project in {root}; an empty {name} here would make it its own"
        );
    }
    let worker = project.config.default_worker();
    context.output.report(&json!({"written": written, "kept": kept, "worker": worker}), || {
        let lines = written.iter().map(|path| format!("Wrote {path}\n")).chain(kept.iter().map(|path| format!("Kept {path} as it was\n")));
        let inbox = &project.config.inbox;
        lines.collect::<String>() + &match worker {
            Some(worker) => format!("The worker is {worker}. Write an entry into {inbox}, then run `fbatch watch`."),
            None => format!(
                "Neither claude nor codex is set up as a worker. Name one in {}:\n\n    [workers.mine]\n    command = [\"./do-it\"]\n\n\
                 `fbatch list` and `fbatch add` work meanwhile, and so does `fbatch run -- COMMAND`.",
                config::FILE_NAME
            ),
        }
    });
    Ok(ExitStatus::Success)
}

fn configuration(project: &Project, agents: &[Kind]) -> String {
    let mut text = agents
        .first()
        .map(|kind| format!("worker = \"{}\"\n", kind.name()))
        .unwrap_or_default()
        + SETTINGS;
    for name in agents.iter().map(|kind| kind.name()) {
        text += &format!(
            "\n[workers.{name}]\nkind = \"{name}\"\n# check = [\"cargo\", \"test\"]    # must pass before an item counts as done\n"
        );
    }
    if agents.is_empty() {
        text += NO_WORKER;
    }
    if let Some(branch) = Repo::discover(&project.root, &project.config.git)
        .ok()
        .flatten()
        .and_then(|repo| repo.current_branch())
    {
        text += &format!(
            "\n[git]\nbranch = {}    # on any other branch, commits wait\n",
            toml::Value::String(branch)
        );
    }
    text
}

/// Returns whether the file is new.
pub fn create(path: &Path, text: &str) -> Result<bool> {
    path.parent()
        .map(fs::create_dir_all)
        .transpose()
        .context("create the folder of", path)?;
    match fs::File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        file => file
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .map(|()| true)
            .context("write", path),
    }
}
