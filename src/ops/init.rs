//! Sets up a new project, or the demo.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use super::{OpsError, OpsResult};
use crate::base::error::{IoContext, LogErr, Result};
use crate::fs::dir;
use crate::git::{self, Repo};
use crate::model::config;
use crate::model::project::Project;
use crate::model::stored::Kind;
use crate::project;
use crate::worker::kinds;

const INBOX: &str = "# Pending

<!--
Write one piece of work under this heading, as a list item or as a heading with text:

- [ ] Compare the three hosting offers
  priority: high

`fbatch list` shows what is queued, and `fbatch watch` runs it.
-->
";

const SKILL: &str = include_str!("skill.md");

const SETTINGS: &str = r#"concurrency = 3    # attempts at once
timeout = "4h"     # for one attempt
settle = "30s"     # new text starts once it has stood unchanged this long
budget_usd = 25    # metered spending for one run
# hours = "22:00-07:00"
"#;

const AGENT_SETTINGS: &str = r#"rehearse = true                 # fit the night's branches together, for one Accept all
# check = ["npm", "test"]       # must pass before an item counts as done
# setup = ["npm", "install"]    # runs in each item's worktree, before the agent
# cache = ["node_modules"]      # ignored folders that stay from one item to the next
"#;

/// Not a cache folder, which cleaners empty, and the same text for every user of the project.
const WORKTREES: &str = r#"worktrees = "~/.local/share/fbatch/worktrees"    # out of the way of your editor and tests
"#;

const NO_WORKER: &str = r#"
# Name a worker: any command that reads an item on standard input, or kind "claude", "codex", "openai" or "shell".
# [workers.mine]
# command = ["./do-it"]
"#;

/// The repository's own sample, as a project.
const DEMO_FILES: [(&str, &str); 4] = [
    ("fbatch.toml", include_str!("../../ideas/demo/fbatch.toml")),
    ("ideas/pending.md", include_str!("../../ideas/pending.md")),
    (
        "designs/tide-chart.md",
        include_str!("../../ideas/demo/tide-chart.md"),
    ),
    ("data/tides.csv", include_str!("../../ideas/demo/tides.csv")),
];

/// What [`init`] writes beyond the configuration and the inbox.
#[derive(Clone, Copy, Debug)]
pub struct InitOptions {
    /// The skill that teaches agents to delegate to fbatch.
    pub skill: bool,
}

/// The receipt for [`init`]. Paths are from the project root.
#[derive(Debug)]
pub struct Initialized {
    /// The project with the configuration that it has now.
    pub project: Project,
    pub written: Vec<String>,
    /// The files that existed already.
    pub kept: Vec<String>,
}

/// Writes a configuration for the agents on `PATH`, and an empty inbox. Overwrites nothing.
pub fn init(project: Project, options: InitOptions) -> OpsResult<Initialized> {
    let config_text = config_text(&kinds::agents_on_path(), current_branch(&project));
    let mut files = vec![
        (config::FILE_NAME, config_text.as_str()),
        (&project.config.inbox, INBOX),
    ];
    if options.skill {
        files.extend(kinds::skill_files().into_iter().map(|path| (path, SKILL)));
    }

    let mut written = Vec::new();
    let mut kept = Vec::new();
    for (path, text) in files {
        if create_file(&project.path(path), text)? {
            written.push(path.to_owned());
        } else {
            kept.push(path.to_owned());
        }
    }

    Ok(Initialized {
        project: project::load(project.root)?,
        written,
        kept,
    })
}

/// Creates the sample project, as a git repository, in a new or empty directory.
pub fn create_demo(root: &Path) -> OpsResult<Project> {
    if !dir::list(root)?.is_empty() {
        return Err(OpsError::DemoDirNotEmpty(root.to_owned()));
    }

    for (path, text) in DEMO_FILES {
        create_file(&root.join(path), text)?;
    }
    git::init_demo_repo(root)?;
    Ok(project::find(root)?)
}

fn current_branch(project: &Project) -> Option<String> {
    // The branch is only a suggestion, and `fbatch doctor` reports an unreadable repository.
    Repo::discover(&project.root, &project.config.git)
        .log_debug()??
        .current_branch()
}

fn config_text(agents: &[Kind], branch: Option<String>) -> String {
    let mut text = String::new();
    if let Some(first) = agents.first() {
        text += &format!("worker = \"{}\"\n", first.name());
    }
    text += SETTINGS;

    for agent in agents {
        let name = agent.name();
        text += &format!("\n[workers.{name}]\nkind = \"{name}\"\n{AGENT_SETTINGS}");
    }
    if agents.is_empty() {
        text += NO_WORKER;
    }

    text += &format!("\n[git]\n{WORKTREES}");
    if let Some(branch) = branch {
        let branch = toml::Value::String(branch);
        text += &format!("branch = {branch}    # on any other branch, all work waits\n");
    }
    text
}

/// Creates a file unless it exists. Returns whether it did.
fn create_file(path: &Path, text: &str) -> Result<bool> {
    fs::create_dir_all(dir::parent(path)).context("create the folder of", path)?;
    let mut file = match File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(false),
        file => file.context("write", path)?,
    };

    file.write_all(text.as_bytes()).context("write", path)?;
    Ok(true)
}
