//! `fbatch add`.

use std::io::{self, Read};

use schemars::JsonSchema;
use serde::Serialize;

use super::{Context, ExitStatus};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::model::project::Project;
use crate::ops::{self, OpsError, Requester, detach, sandbox};
use crate::project::{self, Overrides};

/// Append an entry to the inbox, and print its id
#[derive(clap::Args)]
pub struct Args {
    /// One line
    title: String,
    /// The text under the title, which reaches the worker unchanged; `-` reads standard input
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    body: Option<String>,
    /// Start a runner in the background, unless one is alive
    #[arg(long)]
    start: bool,
    #[command(flatten)]
    options: Options,
}

// `ops::new_entry` finds these fields by name, and checks their values.
#[derive(Default, Serialize, clap::Args)]
#[command(next_help_heading = "Entry options")]
struct Options {
    /// A name for `after` and for commands
    #[arg(long)]
    id: Option<String>,
    /// A number, lower first, or high, medium or low
    #[arg(long, allow_negative_numbers = true)]
    priority: Option<String>,
    /// An item that must complete first; may be repeated
    #[arg(long, value_name = "ID")]
    after: Vec<String>,
    /// Recurring work, which may return with the same text
    #[arg(long, value_name = "yes|no", num_args = 0..=1, default_missing_value = "yes")]
    repeat: Option<String>,
    /// A worker from the configuration
    #[arg(long, value_name = "NAME")]
    worker: Option<String>,
    /// A recipe
    #[arg(long, value_name = "NAME")]
    recipe: Option<String>,
    /// For one attempt, such as 30m
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,
    /// Attempts in all
    #[arg(long, value_name = "N")]
    attempts: Option<String>,
    /// Run it this many times, and compare
    #[arg(long, value_name = "N")]
    iterations: Option<String>,
    /// Have the worker sum up the iterations
    #[arg(long, value_name = "yes|no", num_args = 0..=1, default_missing_value = "yes")]
    synthesis: Option<String>,
    /// A glob or folder whose files are split among workers
    #[arg(long, value_name = "GLOB")]
    each: Option<String>,
    /// A skill that the agent must use; may be repeated
    #[arg(long, value_name = "NAME")]
    skills: Vec<String>,
    /// The most that it may cost
    #[arg(long, value_name = "DOLLARS")]
    budget_usd: Option<String>,
    /// How many of its iterations or parts may run at once
    #[arg(long, value_name = "N")]
    concurrency: Option<String>,
}

/// An entry that is now queued.
#[derive(Serialize, JsonSchema)]
pub struct Added<'a> {
    /// What the other commands take.
    id: &'a str,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let project = context.active_project()?;
    if args.start {
        // A project that cannot run is refused before anything is queued.
        project::for_running(project.clone(), &Overrides::default())?;
    }

    let body = match args.body.as_deref() {
        Some("-") => read_body_from_stdin()?,
        body => body.unwrap_or_default().to_owned(),
    };
    let entry = ops::new_entry(&args.title, &args.options, &body)?;
    let added = ops::add(&project, &entry, Requester::User)?;
    if added.was_already_queued {
        tracing::info!("the same entry is queued already, and identical entries run once");
    }

    let id = added.item.id();
    if args.start && !detach::has_runner(&project) {
        start_runner(&project, id)?;
    }

    context.output.report(&Added { id }, || id.to_owned());
    Ok(ExitStatus::Success)
}

fn start_runner(project: &Project, queued_id: &str) -> Result<()> {
    let warning = sandbox::check_runner_can_outlive_command().map_err(|source| {
        let id = queued_id.to_owned();
        OpsError::RunnerNotStarted { id, source }
    })?;
    let Some(pid) = detach::ensure_runner(project, queued_id)? else {
        return Ok(());
    };

    let log = detach::log_path();
    match warning {
        Some(warning) => tracing::warn!("{warning}"),
        None => tracing::info!("started a runner (process {pid}); it writes to {log}"),
    }
    Ok(())
}

fn read_body_from_stdin() -> Result<String> {
    // One byte over the limit is enough for the entry to be refused.
    let mut body = String::new();
    io::stdin()
        .take(limits::MAX_ENTRY_BYTES as u64 + 1)
        .read_to_string(&mut body)
        .map_err(|error| {
            Error::Usage(format!("cannot read the body from standard input: {error}"))
        })?;
    Ok(body)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::options::KEYS;

    #[test]
    fn there_is_a_flag_for_every_option_of_an_entry() {
        let fields = serde_json::json!(Options::default());
        for key in KEYS {
            assert!(fields.get(key).is_some(), "add `{key}` to `Options`");
        }
    }
}
