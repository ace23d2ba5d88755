//! The command line, with one file for each verb.
//!
//! A verb parses its arguments, calls [`crate::ops`] or the runner, and prints. Results go to
//! standard output, and progress and problems to standard error.

mod accept_reject;
mod add;
mod answer;
mod cancel;
mod completions;
mod demo;
mod diff;
mod doctor;
mod events;
#[cfg(test)]
mod generated;
mod init;
mod list;
mod logs;
mod mcp;
mod output;
mod pause;
mod promote;
mod recipes;
mod retry;
mod revise;
mod run;
mod service;
mod show;
mod status;
mod stop;
mod summary;
mod takeover;
mod wait;
mod work;

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::output::Output;
use crate::base::error::{Error, Result};
use crate::base::text;
#[cfg(feature = "cluster")]
use crate::cluster::node::remote_supervisor;
use crate::fs::lock;
use crate::model::project::Project;
use crate::project;
use crate::terminal;
use crate::worker::{checker, kinds, supervisor};

/// Write work into ideas/pending.md at night. Read ideas/summary.md in the morning.
#[derive(Parser)]
#[command(name = "fbatch", version, after_help = EXIT_STATUS_HELP)]
struct Cli {
    /// Work as if started in this folder
    #[arg(
        short = 'C',
        global = true,
        value_name = "DIR",
        help_heading = "Global options"
    )]
    directory: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    #[command(subcommand)]
    verb: Verb,
}

const EXIT_STATUS_HELP: &str = "Exit status: 0 all well; 1 an item failed or a file has an error; \
    2 usage or configuration; 3 work is left that cannot run now.";

#[derive(Subcommand)]
enum Verb {
    Init(init::Args),
    Demo(demo::Args),
    Add(Box<add::Args>),
    List(list::Args),
    /// Run what is queued, or just the named items, and exit
    Run(run::RunArgs),
    /// Run what is queued, and whatever is written later
    Watch(run::Args),
    Work(work::Args),
    Status(status::Args),
    Show(show::Args),
    Diff(diff::Args),
    Logs(logs::Args),
    Events(events::Args),
    Wait(wait::Args),
    Summary(summary::Args),
    Stop(stop::Args),
    /// Start nothing new until `resume`; running work goes on
    Pause(pause::Args),
    /// End pauses, and have runners take up a changed configuration
    Resume(pause::Args),
    Cancel(cancel::Args),
    Retry(retry::Args),
    Revise(revise::Args),
    Takeover(takeover::Args),
    Answer(answer::Args),
    /// Merge items' branches, if the check passes on the result
    Accept(accept_reject::AcceptArgs),
    /// Drop items' branches; they can be brought back for `disk.keep`
    Reject(accept_reject::RejectArgs),
    Promote(promote::Args),
    Doctor(doctor::Args),
    Recipes(recipes::Args),
    Mcp(mcp::Args),
    Service(service::Args),
    Completions(completions::Args),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ExitStatus {
    Success = 0,
    Failed = 1,
    Usage = 2,
    WorkRemains = 3,
    /// Only for `wait`. The number is the one that `timeout` uses.
    TimedOut = 124,
}

impl ExitStatus {
    fn for_error(error: &Error) -> Self {
        match error {
            Error::Config(_) | Error::Usage(_) => Self::Usage,
            Error::Io { .. } | Error::Refused(_) => Self::Failed,
        }
    }
}

/// What every verb is given.
struct Context {
    /// The directory to work in, which may be anywhere inside the project.
    directory: PathBuf,
    output: Output,
}

impl Context {
    /// Loads the project from its configuration file.
    fn project(&self) -> Result<Project> {
        project::find(&self.directory)
    }

    /// Like [`Self::project`], but falls back to a live runner's settings if that file is broken.
    fn active_project(&self) -> Result<Project> {
        project::find_with_active_config(&self.directory)
    }

    /// The canonical working directory, unless it is the project's root.
    fn subdirectory_of(&self, project: &Project) -> Option<PathBuf> {
        // Loading the project has resolved the same path, and reported any error.
        self.directory
            .canonicalize()
            .ok()
            .filter(|dir| *dir != project.root)
    }
}

/// Runs the command line, and returns its exit status.
pub fn main() -> ExitCode {
    if let Some(code) = run_internal_verb() {
        return code;
    }

    let status = match Cli::try_parse() {
        Ok(cli) => run_and_report(cli),
        Err(error) => report_parse_error(&error),
    };
    ExitCode::from(status as u8)
}

/// Runs a verb that only fbatch itself uses. Thousands start in a night, so they skip the parser.
fn run_internal_verb() -> Option<ExitCode> {
    match env::args_os().nth(1)?.to_str()? {
        supervisor::VERB => Some(supervisor::main()),
        #[cfg(feature = "cluster")]
        remote_supervisor::VERB => Some(remote_supervisor::main()),
        checker::VERB => Some(checker::main()),
        kinds::CHAT_VERB => Some(kinds::chat_main()),
        _ => None,
    }
}

/// Prints the help, the version, or what is wrong with the arguments.
fn report_parse_error(error: &clap::Error) -> ExitStatus {
    // If this fails, there is nowhere left to say so.
    let _ = error.print();
    if !error.use_stderr() {
        return ExitStatus::Success;
    }

    let json = env::args_os()
        .take_while(|argument| argument != "--")
        .any(|argument| argument == "--json");
    let message = error.to_string();
    let first_paragraph = message
        .trim_start_matches("error: ")
        .split("\n\n")
        .next()
        .unwrap_or_default();
    Output { json }.error(&Error::Usage(text::one_line(first_paragraph)));
    ExitStatus::Usage
}

fn run_and_report(cli: Cli) -> ExitStatus {
    let is_runner = matches!(cli.verb, Verb::Run(_) | Verb::Watch(_) | Verb::Work(_));
    terminal::install_logger(is_runner);
    if !is_runner {
        lock::report_long_waits();
    }

    let context = Context {
        directory: cli.directory.unwrap_or_else(|| PathBuf::from(".")),
        output: Output { json: cli.json },
    };

    run_verb(&context, cli.verb).unwrap_or_else(|error| {
        match &error {
            Error::Config(diagnostic) => terminal::print_diagnostic(diagnostic),
            error => tracing::error!("{error}"),
        }
        context.output.error(&error);
        ExitStatus::for_error(&error)
    })
}

fn run_verb(context: &Context, verb: Verb) -> Result<ExitStatus> {
    if !context.directory.is_dir() {
        let directory = context.directory.display();
        return Err(Error::Usage(format!(
            "{directory} is not a folder; give -C one that exists"
        )));
    }

    match verb {
        Verb::Init(args) => init::run(context, &args),
        Verb::Demo(args) => demo::run(context, args),
        Verb::Add(args) => add::run(context, &args),
        Verb::List(_) => list::run(context),
        Verb::Run(args) => run::run(context, &args),
        Verb::Watch(args) => run::watch(context, &args),
        Verb::Work(args) => work::run(context, args),
        Verb::Status(_) => status::run(context),
        Verb::Show(args) => show::run(context, &args),
        Verb::Diff(args) => diff::run(context, &args),
        Verb::Logs(args) => logs::run(context, &args),
        Verb::Events(args) => events::run(context, &args),
        Verb::Wait(args) => wait::run(context, &args),
        Verb::Summary(args) => summary::run(context, &args),
        Verb::Stop(args) => stop::run(context, &args),
        Verb::Pause(args) => pause::pause(context, args),
        Verb::Resume(args) => pause::resume(context, args),
        Verb::Cancel(args) => cancel::run(context, &args),
        Verb::Recipes(args) => recipes::run(context, &args),
        Verb::Revise(args) => revise::run(context, &args),
        Verb::Retry(args) => retry::run(context, &args),
        Verb::Takeover(args) => takeover::run(context, &args),
        Verb::Answer(args) => answer::run(context, &args),
        Verb::Accept(args) => accept_reject::accept(context, &args),
        Verb::Reject(args) => accept_reject::reject(context, &args),
        Verb::Doctor(args) => doctor::run(context, args),
        Verb::Promote(args) => promote::run(context, &args),
        Verb::Mcp(_) => mcp::run(context),
        Verb::Service(args) => service::run(context, &args),
        Verb::Completions(args) => Ok(completions::run(&args)),
    }
}
