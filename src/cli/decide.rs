//! `fbatch accept` and `fbatch reject`.

use super::{Context, ExitStatus};
use crate::base::error::{Error, Result};
use crate::model::history::Job;
use crate::ops;
use crate::project::snapshot::Snapshot;

#[derive(clap::Args)]
pub struct Args {
    /// An item, or one of its branches
    id: String,
}

pub fn run(context: &Context, args: &Args, accept: bool) -> Result<ExitStatus> {
    let snapshot = Snapshot::take(context.active_project()?)?;
    let by_branch = |job: &&Job| job.branches().iter().any(|branch| branch.name == args.id);
    let named = snapshot
        .history
        .jobs()
        .rfind(by_branch)
        .map(|job| job.item.key.clone());
    let key = named
        .clone()
        .map_or_else(|| snapshot.resolve(&args.id), Ok)?;
    let (id, receipt, done) = context.steer(snapshot.project, |records| {
        let jobs = records
            .ledger
            .history()
            .jobs()
            .filter(|job| job.item.key == key);
        let waiting = jobs.flat_map(|job| {
            job.undecided_branches()
                .into_iter()
                .map(move |branch| (job, branch))
        });
        let waiting: Vec<_> = waiting
            .filter(|(_, branch)| named.is_none() || branch.name == args.id)
            .collect();
        let (id, round, branch) = match waiting[..] {
            [(job, branch)] => (job.item.id().to_owned(), job.number, branch.clone()),
            [] => {
                return Err(Error::Refused(format!(
                    "no branch of `{0}` waits for a decision; see `fbatch show {key}`",
                    args.id
                )));
            }
            _ => {
                let names: Vec<_> = waiting
                    .iter()
                    .map(|(_, branch)| branch.name.as_str())
                    .collect();
                return Err(Error::Usage(format!(
                    "`{}` has several branches; name one: {}",
                    args.id,
                    names.join(", ")
                )));
            }
        };
        ops::decide(records, &key, round, &branch, accept)
            .map(|(receipt, done)| (id, receipt, done))
    })?;
    if !done {
        return Err(Error::Refused(receipt));
    }
    context.output.receipt(Some(&id), &receipt);
    Ok(ExitStatus::Success)
}
