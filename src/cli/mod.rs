//! The command line: one file a verb, and no rules of its own.
//!
//! Results go to standard output; progress and problems go to standard error.

mod add;
mod answer;
mod cancel;
mod completions;
mod decide;
mod demo;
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
mod run;
mod service;
mod show;
mod status;
mod stop;
mod summary;
mod wait;
mod work;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Parser, Subcommand};

use self::output::Output;
use crate::base::error::{Error, Result};
use crate::model::project::Project;
use crate::publish::Publisher;
use crate::terminal;
use crate::worker::{kinds, supervisor};

/// Write work into ideas/pending.md at night. Read ideas/summary.md in the morning.
#[derive(Parser)]
#[command(name = "fbatch", version, after_help = EXIT_STATUS)]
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

const EXIT_STATUS: &str = "Exit status: 0 all well; 1 an item failed or a file has an error; 2 usage or configuration; \
                           3 work is left that cannot run now.";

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
    Answer(answer::Args),
    /// Merge an item's branch
    Accept(decide::Args),
    /// Drop an item's branch; it can be brought back for `disk.keep`
    Reject(decide::Args),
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
    /// Of `wait` alone; the number is the one that `timeout` uses.
    TimedOut = 124,
}

/// What every verb is given.
struct Context {
    directory: PathBuf,
    output: Output,
}

impl Context {
    fn project(&self) -> Result<Project> {
        Project::find(&self.directory)
    }

    /// For a verb that looks or steers.
    fn active_project(&self) -> Result<Project> {
        Project::find_with_active_config(&self.directory)
    }

    /// Runs `change` with the records' turn, and then brings the pages up to date.
    fn steer<T>(
        &self,
        project: Project,
        change: impl FnOnce(&mut Publisher) -> Result<T>,
    ) -> Result<T> {
        Publisher::open(Arc::new(project))?.steer(change)
    }
}

pub fn main() -> ExitCode {
    // These two are started by fbatch itself, thousands of times a night, so they skip the parser.
    match std::env::args_os()
        .nth(1)
        .as_ref()
        .and_then(|verb| verb.to_str())
    {
        Some(supervisor::VERB) => return supervisor::main(),
        #[cfg(feature = "cluster")]
        Some(crate::cluster::node::remote_supervisor::VERB) => {
            return crate::cluster::node::remote_supervisor::main();
        }
        Some(kinds::CHAT_VERB) => return kinds::chat_main(),
        _ => {}
    }
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return refuse(&error),
    };
    terminal::install_logger(matches!(
        cli.verb,
        Verb::Run(_) | Verb::Watch(_) | Verb::Work(_)
    ));
    let output = Output { json: cli.json };
    let exit = execute(cli).unwrap_or_else(|error| {
        let exit = if matches!(error, Error::Config(_) | Error::Usage(_)) {
            ExitStatus::Usage
        } else {
            ExitStatus::Failed
        };
        match &error {
            Error::Config(problem) => terminal::print_diagnostic(problem),
            error => tracing::error!("{error}"),
        }
        output.error(&error, exit);
        exit
    });
    ExitCode::from(exit as u8)
}

/// Prints help, the version, or what is wrong with the arguments.
fn refuse(error: &clap::Error) -> ExitCode {
    let _ = error.print();
    if !error.use_stderr() {
        return ExitCode::SUCCESS;
    }
    let json = std::env::args_os()
        .take_while(|word| word != "--")
        .any(|word| word == "--json");
    let words = error.to_string();
    let first = words
        .trim_start_matches("error: ")
        .split("\n\n")
        .next()
        .unwrap_or_default();
    Output { json }.error(
        &Error::Usage(crate::base::text::one_line(first)),
        ExitStatus::Usage,
    );
    ExitCode::from(ExitStatus::Usage as u8)
}

fn execute(cli: Cli) -> Result<ExitStatus> {
    let directory = cli.directory.unwrap_or_else(|| Path::new(".").to_owned());
    if !directory.is_dir() {
        return Err(Error::Usage(format!(
            "{} is not a folder; give -C one that exists",
            directory.display()
        )));
    }
    let context = &Context {
        directory,
        output: Output { json: cli.json },
    };
    match cli.verb {
        Verb::Init(args) => init::run(context, &args),
        Verb::Demo(args) => demo::run(context, args),
        Verb::Add(args) => add::run(context, &args),
        Verb::List(_) => list::run(context),
        Verb::Run(args) => run::run(context, &args),
        Verb::Watch(args) => run::watch(context, &args),
        Verb::Work(args) => work::run(context, args),
        Verb::Status(_) => status::run(context),
        Verb::Show(args) => show::run(context, &args),
        Verb::Logs(args) => logs::run(context, &args),
        Verb::Events(args) => events::run(context, &args),
        Verb::Wait(args) => wait::run(context, &args),
        Verb::Summary(args) => summary::run(context, &args),
        Verb::Stop(args) => stop::run(context, &args),
        Verb::Pause(args) => pause::pause(context, args),
        Verb::Resume(args) => pause::resume(context, args),
        Verb::Cancel(args) => cancel::run(context, &args),
        Verb::Recipes(args) => recipes::run(context, &args),
        Verb::Retry(args) => retry::run(context, &args),
        Verb::Answer(args) => answer::run(context, &args),
        Verb::Accept(args) => decide::run(context, &args, true),
        Verb::Reject(args) => decide::run(context, &args, false),
        Verb::Doctor(args) => doctor::run(context, args),
        Verb::Promote(args) => promote::run(context, &args),
        Verb::Mcp(_) => mcp::run(context),
        Verb::Service(args) => service::run(context, &args),
        Verb::Completions(args) => Ok(completions::run(&args)),
    }
}
