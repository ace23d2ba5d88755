//! `fbatch init`.

use serde_json::json;

use super::{Context, ExitStatus};
use crate::base::error::Result;
use crate::model::config;
use crate::ops::{self, InitOptions, Initialized};

/// Write fbatch.toml and an empty inbox; overwrites nothing
#[derive(clap::Args)]
pub struct Args {
    /// Also install a skill that teaches Claude Code and Codex to delegate to fbatch
    #[arg(long)]
    skill: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let receipt = ops::init(context.project()?, InitOptions { skill: args.skill })?;
    let project = &receipt.project;

    if context.subdirectory_of(project).is_some() {
        tracing::info!(
            "this folder is part of the project in {}; an empty {} here would make it its own",
            project.root.display(),
            config::FILE_NAME
        );
    }

    let report = json!({
        "written": receipt.written,
        "kept": receipt.kept,
        "worker": project.config.default_worker(),
    });
    context.output.report(&report, || format_receipt(&receipt));
    Ok(ExitStatus::Success)
}

fn format_receipt(receipt: &Initialized) -> String {
    let mut lines = String::new();
    for path in &receipt.written {
        lines += &format!("Wrote {path}\n");
    }
    for path in &receipt.kept {
        lines += &format!("Kept {path} as it was\n");
    }

    let config = &receipt.project.config;
    let next_step = match config.default_worker() {
        Some(worker) => format!(
            "The worker is {worker}. Write an entry into {}, then run `fbatch watch`.",
            config.inbox
        ),
        None => format!(
            r#"Neither claude nor codex is set up as a worker. Name one in {}:

    [workers.mine]
    command = ["./do-it"]

`fbatch list` and `fbatch add` work meanwhile, and so does `fbatch run -- COMMAND`."#,
            config::FILE_NAME
        ),
    };
    lines + &next_step
}
