//! `fbatch run` and `fbatch watch`.

use std::collections::HashSet;
use std::ffi::OsString;

use serde_json::json;

use super::{Context, ExitStatus};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::time::TimeOfDay;
use crate::model::project::{Overrides, Project};
use crate::model::stored::Key;
use crate::ops::detach;
use crate::process::program;
use crate::project::snapshot::Snapshot;
use crate::report::status::Status;
use crate::runner::{self, RunOptions};
use crate::sys::process;
use crate::terminal;

#[derive(clap::Args)]
pub struct RunArgs {
    /// Run only these
    #[arg(value_name = "ID")]
    ids: Vec<String>,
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
    #[arg(long, hide = true)]
    detached: bool,
    /// A command to use as the default worker
    #[arg(last = true)]
    command: Vec<String>,
}

impl Args {
    fn prepare(&self, context: &Context) -> Result<(Project, RunOptions)> {
        if self.jobs.is_some_and(|jobs| jobs > limits::MAX_CONCURRENCY) {
            return Err(Error::Usage(format!(
                "-j takes a number from 1 to the limit of {}",
                limits::MAX_CONCURRENCY
            )));
        }
        let mut command = self.command.clone();
        let project = context.project()?;
        // A path on the command line is from where it was typed, while workers start from the root.
        if let Some(here) = context
            .directory
            .canonicalize()
            .ok()
            .filter(|here| *here != project.root)
        {
            command
                .iter_mut()
                .take(1)
                .for_each(|name| *name = program::resolve(name, &[&here]));
        }
        let overrides = Overrides {
            concurrency: self.jobs,
            worker: self.worker.clone(),
            command,
        };
        Ok((
            project.for_running(&overrides)?,
            RunOptions {
                until: self.until,
                overrides,
                ..RunOptions::default()
            },
        ))
    }

    /// The same arguments, for the detached runner.
    fn again(&self, ids: &[String], command: &[String]) -> Vec<OsString> {
        let flags = [
            self.jobs.map(|jobs| format!("--jobs={jobs}")),
            self.worker
                .as_ref()
                .map(|worker| format!("--worker={worker}")),
            self.until.map(|until| format!("--until={until}")),
        ];
        let command = std::iter::once("--".to_owned()).chain(command.iter().cloned());
        flags
            .into_iter()
            .flatten()
            .chain(ids.iter().cloned())
            .chain(command)
            .map(OsString::from)
            .collect()
    }
}

pub fn run(context: &Context, args: &RunArgs) -> Result<ExitStatus> {
    let (project, options) = args.shared.prepare(context)?;
    let only = if args.ids.is_empty() {
        None
    } else {
        Some(chosen(&project, &args.ids)?)
    };
    launch(
        context,
        project,
        &args.shared,
        &args.ids,
        RunOptions {
            only,
            resume: !args.keep_pauses,
            ..options
        },
    )
}

pub fn watch(context: &Context, args: &Args) -> Result<ExitStatus> {
    let (project, options) = args.prepare(context)?;
    launch(
        context,
        project,
        args,
        &[],
        RunOptions {
            watch: true,
            ..options
        },
    )
}

fn chosen(project: &Project, names: &[String]) -> Result<HashSet<Key>> {
    let snapshot = Snapshot::take(project.clone())?;
    let choose = |name: &String| {
        let key = snapshot.resolve(name)?;
        if snapshot.queue.invalid.iter().any(|item| item.key == key) {
            snapshot
                .queue
                .diagnostics
                .iter()
                .for_each(terminal::print_diagnostic);
            return Err(Error::Refused(format!(
                "`{name}` cannot run until its error is fixed"
            )));
        }
        match snapshot
            .history
            .final_state(&key)
            .filter(|_| snapshot.item_in_source(&key).is_none())
        {
            Some(state) => Err(Error::Usage(format!(
                "`{name}` is not queued: it is {state}; `fbatch retry {name}` queues it again"
            ))),
            None => Ok(key),
        }
    };
    names.iter().map(choose).collect()
}

fn launch(
    context: &Context,
    project: Project,
    args: &Args,
    ids: &[String],
    options: RunOptions,
) -> Result<ExitStatus> {
    if args.jobs == Some(0) && project.config.cluster.is_none() {
        let range = format!(
            "-j takes a number from 1 to the limit of {}",
            limits::MAX_CONCURRENCY
        );
        return Err(Error::Usage(format!(
            "{range}; 0 needs a [cluster] table in fbatch.toml"
        )));
    }
    if args.detach {
        let pid = detach::start(
            &project,
            if options.watch { "watch" } else { "run" },
            &args.again(ids, &options.overrides.command),
        )?;
        let words = || {
            format!(
                "Running as process {pid}, writing to {}. `fbatch stop` ends it.",
                detach::log_path()
            )
        };
        context
            .output
            .report(&json!({"pid": pid, "log": detach::log_path()}), words);
        return Ok(ExitStatus::Success);
    }
    if args.detached {
        process::detach_from_terminal();
    }
    let tally = runner::run(project.clone(), options)?;
    if context.output.json {
        context
            .output
            .report(&Status::of(&Snapshot::take(project)?.view()), String::new);
    }
    Ok(match (tally.failed, tally.work_remains) {
        (true, _) => ExitStatus::Failed,
        (false, true) => ExitStatus::WorkRemains,
        (false, false) => ExitStatus::Success,
    })
}
