//! `fbatch add`.

use std::io::Read;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Context, ExitStatus};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::ops::{self, detach};
use crate::source::inbox::NewEntry;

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

#[derive(clap::Args)]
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
    /// A chore that may return with the same words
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

impl Options {
    fn lines(&self) -> Vec<(&'static str, String)> {
        let list = |names: &[String]| (!names.is_empty()).then(|| names.join(", "));
        let all = [
            ("id", self.id.clone()),
            ("priority", self.priority.clone()),
            ("after", list(&self.after)),
            ("repeat", self.repeat.clone()),
            ("worker", self.worker.clone()),
            ("recipe", self.recipe.clone()),
            ("timeout", self.timeout.clone()),
            ("attempts", self.attempts.clone()),
            ("iterations", self.iterations.clone()),
            ("synthesis", self.synthesis.clone()),
            ("each", self.each.clone()),
            ("skills", list(&self.skills)),
            ("budget_usd", self.budget_usd.clone()),
            ("concurrency", self.concurrency.clone()),
        ];
        all.into_iter()
            .filter_map(|(key, value)| Some((key, value?)))
            .collect()
    }
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let project = context.active_project()?;
    if args.start {
        project.clone().for_running(&Default::default())?;
    }
    let mut body = args.body.clone().unwrap_or_default();
    if body == "-" {
        body.clear();
        let read = std::io::stdin()
            .take(limits::MAX_ENTRY_BYTES as u64 + 1)
            .read_to_string(&mut body);
        read.map_err(|error| {
            Error::Usage(format!("cannot read the body from standard input: {error}"))
        })?;
    }
    let draft = NewEntry::new(&args.title, &args.options.lines(), &body).map_err(Error::Usage)?;
    let (item, is_new) = context.steer(project.clone(), |records| ops::add(records, &draft))?;
    if !is_new {
        tracing::info!("the same entry is queued already, and twins run once");
    }
    if args.start
        && let Some(pid) = detach::ensure_for(&project, item.id())?
    {
        tracing::info!(
            "started a runner (process {pid}); it writes to {}",
            detach::log_path()
        );
    }
    context
        .output
        .report(&Added { id: item.id() }, || item.id().to_owned());
    Ok(ExitStatus::Success)
}
