//! `fbatch work`.

use super::{Context, ExitStatus, run};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::model::project::Project;

/// Take attempts from the cluster in [cluster], in a clone of the project
#[derive(clap::Args)]
pub struct Args {
    /// Attempts at once; `concurrency` by default
    #[arg(short = 'j', long, value_name = "N")]
    jobs: Option<usize>,
    /// What reports call this machine; its host name by default
    #[arg(long)]
    name: Option<String>,
    /// Also take jobs for `shell` workers, and so run any script that is put in the inbox
    #[arg(long)]
    allow_shell: bool,
}

pub fn run(context: &Context, args: Args) -> Result<ExitStatus> {
    if let Some(jobs) = args.jobs
        && !(1..=limits::MAX_CONCURRENCY).contains(&jobs)
    {
        return Err(Error::Usage(run::jobs_range_message()));
    }

    work(context.project()?, args)?;
    Ok(ExitStatus::Success)
}

#[cfg(feature = "cluster")]
fn work(project: Project, args: Args) -> Result<()> {
    use crate::cluster::node::{self, NodeOptions};

    let options = NodeOptions {
        slots: args.jobs.unwrap_or(project.config.concurrency),
        name: args.name,
        allow_shell: args.allow_shell,
    };
    node::work(project, &options)
}

#[cfg(not(feature = "cluster"))]
fn work(_: Project, _: Args) -> Result<()> {
    Err(Error::usage(
        "`work` is not part of this build of fbatch; install one with the default features",
    ))
}
