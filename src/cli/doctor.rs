//! `fbatch doctor`.

use serde_json::json;

use super::{Context, ExitStatus, output};
use crate::base::error::Result;
use crate::base::text;
use crate::doctor::{self, Finding, Level, Topic};
use crate::model::project::Overrides;
use crate::project::snapshot::Snapshot;

/// Look for what would spoil the night; spends nothing
#[derive(clap::Args)]
pub struct Args {
    /// The default worker, as for `run`
    #[arg(long, value_name = "NAME")]
    worker: Option<String>,
    /// Do not run the workers' `setup` and `check`
    #[arg(long)]
    no_check: bool,
}

pub fn run(context: &Context, args: Args) -> Result<ExitStatus> {
    let mut project = context.project()?;
    if args.worker.is_some() {
        project = project.for_running(&Overrides {
            worker: args.worker,
            ..Overrides::default()
        })?;
    }
    let mut findings = Vec::new();
    doctor::examine(&Snapshot::take(project)?, !args.no_check, &mut |finding| {
        if !context.output.json {
            output::print(&line(&finding));
        }
        findings.push(finding);
    })?;
    let errors: Vec<_> = findings
        .iter()
        .filter(|one| one.level == Level::Error)
        .map(|one| one.topic)
        .collect();
    context.output.report(
        &json!({"ready": errors.is_empty(), "findings": findings}),
        || match errors.len() {
            0 => "Ready.".to_owned(),
            errors => format!("Not ready: {}.", text::pluralize(errors, "error")),
        },
    );
    Ok(match errors {
        _ if errors.is_empty() => ExitStatus::Success,
        _ if errors.contains(&Topic::Configuration) => ExitStatus::Usage,
        _ if errors.iter().all(|topic| *topic == Topic::Pauses) => ExitStatus::WorkRemains,
        _ => ExitStatus::Failed,
    })
}

fn line(finding: &Finding) -> String {
    let level = json!(finding.level);
    let topic = json!(finding.topic);
    let head = format!(
        "{:<8} {:<14} ",
        level.as_str().unwrap_or_default(),
        topic.as_str().unwrap_or_default()
    );
    let worker = finding
        .worker
        .as_ref()
        .map(|name| format!("{name}: "))
        .unwrap_or_default();
    format!(
        "{head}{worker}{}",
        finding
            .message
            .replace('\n', &format!("\n{:1$}", "", head.len()))
    )
}
