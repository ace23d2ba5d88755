//! `fbatch run` and `fbatch watch`.

use std::collections::HashSet;

use serde_json::json;

use super::{Context, ExitStatus, output};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::time::TimeOfDay;
use crate::model::project::Project;
use crate::model::stored::Key;
use crate::ops::{self, OpsError, detach};
use crate::process::program;
use crate::project::snapshot::Snapshot;
use crate::project::{self, Overrides};
use crate::runner::{self, RunOptions};
use crate::{sys, terminal};

#[derive(clap::Args)]
pub struct RunArgs {
    /// Run only these
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    // Set by `add --start`, which must not end the user's pauses.
    #[arg(long, hide = true)]
    keep_pauses: bool,
    #[command(flatten)]
    shared: Args,
}

#[derive(clap::Args)]
pub struct Args {
    /// Attempts at once on this machine; 0 leaves all to a [cluster]
    #[arg(short = 'j', long, value_name = "N")]
    jobs: Option<usize>,
    /// The default worker; `claude` and `codex` need no configuration
    #[arg(long, value_name = "NAME", conflicts_with = "command")]
    worker: Option<String>,
    /// Start nothing after this time of day, such as 07:00, and then exit
    #[arg(long, value_name = "TIME")]
    until: Option<TimeOfDay>,
    /// Go on in the background, writing to .fbatch/runner.log
    #[arg(long)]
    detach: bool,
    // Set for the process that `--detach` starts.
    #[arg(long, hide = true)]
    detached: bool,
    /// A command to use as the default worker
    #[arg(last = true)]
    command: Vec<String>,
}

pub fn run(context: &Context, args: &RunArgs) -> Result<ExitStatus> {
    let (project, mut options) = prepare(context, &args.shared)?;
    options.resume = !args.keep_pauses;
    if !args.ids.is_empty() {
        options.only = Some(select_items(&project, &args.ids)?);
    }
    launch(context, &args.shared, &args.ids, project, options)
}

pub fn watch(context: &Context, args: &Args) -> Result<ExitStatus> {
    let (project, mut options) = prepare(context, args)?;
    options.watch = true;
    launch(context, args, &[], project, options)
}

/// The message for a value of `-j` that is out of range.
pub fn jobs_range_message() -> String {
    format!(
        "-j takes a number from 1 to the limit of {}",
        limits::MAX_CONCURRENCY
    )
}

/// Loads the project, and applies the arguments that `run` and `watch` share.
fn prepare(context: &Context, args: &Args) -> Result<(Project, RunOptions)> {
    if args.jobs.is_some_and(|jobs| jobs > limits::MAX_CONCURRENCY) {
        return Err(Error::Usage(jobs_range_message()));
    }
    let project = context.project()?;

    // A path on the command line is from where it was typed, while workers start from the root.
    let mut command = args.command.clone();
    if let Some(program) = command.first_mut()
        && let Some(here) = context.subdirectory_of(&project)
    {
        *program = program::resolve(program, &[&here]);
    }

    let overrides = Overrides {
        concurrency: args.jobs,
        worker: args.worker.clone(),
        command,
    };
    let project = project::for_running(project, &overrides)?;
    Ok((
        project,
        RunOptions {
            until: args.until,
            overrides,
            ..RunOptions::default()
        },
    ))
}

fn select_items(project: &Project, names: &[String]) -> Result<HashSet<Key>> {
    let keys = ops::select_runnable(project, names);
    if let Err(OpsError::InvalidItem { diagnostics, .. }) = &keys {
        for diagnostic in diagnostics {
            terminal::print_diagnostic(diagnostic);
        }
    }
    Ok(keys?)
}

fn launch(
    context: &Context,
    args: &Args,
    ids: &[String],
    mut project: Project,
    options: RunOptions,
) -> Result<ExitStatus> {
    if args.jobs == Some(0) && project.config.cluster.is_none() {
        let range = jobs_range_message();
        return Err(Error::Usage(format!(
            "{range}; 0 needs a [cluster] table in fbatch.toml"
        )));
    }
    if args.detach {
        return launch_detached(context, ids, &project, &options);
    }
    if args.detached {
        sys::process::detach_from_terminal();
    }

    let summary = runner::run(&mut project, options)?;
    if context.output.json {
        output::print_json(&ops::status(&Snapshot::take(project)?));
    }

    if summary.failed {
        Ok(ExitStatus::Failed)
    } else if summary.work_remains {
        Ok(ExitStatus::WorkRemains)
    } else {
        Ok(ExitStatus::Success)
    }
}

/// Starts the same command again, in the background.
fn launch_detached(
    context: &Context,
    ids: &[String],
    project: &Project,
    options: &RunOptions,
) -> Result<ExitStatus> {
    let mut arguments = Vec::new();
    if let Some(jobs) = options.overrides.concurrency {
        arguments.push(format!("--jobs={jobs}"));
    }
    if let Some(worker) = &options.overrides.worker {
        arguments.push(format!("--worker={worker}"));
    }
    if let Some(until) = options.until {
        arguments.push(format!("--until={until}"));
    }
    arguments.extend_from_slice(ids);
    arguments.push("--".to_owned());
    arguments.extend_from_slice(&options.overrides.command);

    if let Some(warning) = crate::ops::sandbox::check_runner_can_outlive_command()? {
        tracing::warn!("{warning}");
    }

    let verb = if options.watch { "watch" } else { "run" };
    let pid = detach::start_runner(project, verb, &arguments)?;
    let log = detach::log_path();
    context.output.report(&json!({"pid": pid, "log": log}), || {
        format!("Running as process {pid}, writing to {log}. `fbatch stop` ends it.")
    });
    Ok(ExitStatus::Success)
}
