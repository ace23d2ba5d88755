//! `fbatch doctor`.

use serde_json::json;

use super::{Context, ExitStatus, output};
use crate::base::error::Result;
use crate::base::text;
use crate::doctor::{self, Finding, Level, Topic, WorkerChecks};
use crate::project::snapshot::Snapshot;
use crate::project::{self, Overrides};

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
        project = project::for_running(
            project,
            &Overrides {
                worker: args.worker,
                ..Overrides::default()
            },
        )?;
    }
    let worker_checks = if args.no_check {
        WorkerChecks::Skip
    } else {
        WorkerChecks::Run
    };

    let mut findings = Vec::new();
    doctor::examine(&Snapshot::take(project)?, worker_checks, |finding| {
        if !context.output.json {
            output::print(&format_finding(&finding));
        }
        findings.push(finding);
    })?;

    let errors: Vec<Topic> = findings
        .iter()
        .filter(|finding| finding.level == Level::Error)
        .map(|finding| finding.topic)
        .collect();
    let report = json!({"ready": errors.is_empty(), "findings": findings});
    context.output.report(&report, || match errors.len() {
        0 => "Ready.".to_owned(),
        count => format!("Not ready: {}.", text::pluralize(count, "error")),
    });
    Ok(exit_status(&errors))
}

fn exit_status(errors: &[Topic]) -> ExitStatus {
    if errors.is_empty() {
        ExitStatus::Success
    } else if errors.contains(&Topic::Configuration) {
        ExitStatus::Usage
    } else if errors.iter().all(|topic| *topic == Topic::Pauses) {
        ExitStatus::WorkRemains
    } else {
        ExitStatus::Failed
    }
}

fn format_finding(finding: &Finding) -> String {
    // The columns show the same names as the JSON.
    let level = json!(finding.level);
    let topic = json!(finding.topic);
    let mut line = format!(
        "{:<8} {:<14} ",
        level.as_str().unwrap_or_default(),
        topic.as_str().unwrap_or_default()
    );
    let continuation = format!("\n{}", " ".repeat(line.len()));

    if let Some(worker) = &finding.worker {
        line += &format!("{worker}: ");
    }
    line + &finding.message.replace('\n', &continuation)
}
