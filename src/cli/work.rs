//! `fbatch work`.

use super::{Context, ExitStatus};
use crate::base::error::{Error, Result};
use crate::base::limits;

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
    if args
        .jobs
        .is_some_and(|jobs| !(1..=limits::MAX_CONCURRENCY).contains(&jobs))
    {
        return Err(Error::Usage(format!(
            "-j takes a number from 1 to the limit of {}",
            limits::MAX_CONCURRENCY
        )));
    }
    work(context.project()?, args).map(|()| ExitStatus::Success)
}

#[cfg(feature = "cluster")]
fn work(project: crate::model::project::Project, args: Args) -> Result<()> {
    use crate::cluster::node;
    let slots = args.jobs.unwrap_or(project.config.concurrency);
    node::work(
        project,
        &node::NodeOptions {
            slots,
            name: args.name,
            allow_shell: args.allow_shell,
        },
    )
}

#[cfg(not(feature = "cluster"))]
fn work(_: crate::model::project::Project, _: Args) -> Result<()> {
    Err(Error::Usage(
        "`work` is not part of this build of fbatch; install one with the default features"
            .to_owned(),
    ))
}
