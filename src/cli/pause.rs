//! `fbatch pause` and `fbatch resume`.

use super::{Context, ExitStatus};
use crate::base::error::{Error, Result};
use crate::ledger::Ledger;
use crate::model::project::Project;
use crate::model::stored::Event;

#[derive(clap::Args)]
pub struct Args {
    /// Only this worker
    worker: Option<String>,
}

fn subject(project: &Project, args: &Args) -> Result<String> {
    let Some(name) = &args.worker else {
        return Ok("the queue".to_owned());
    };
    if !project.config.workers.contains_key(name)
        && !Ledger::read_only(project)?.workers.contains_key(name)
    {
        return Err(Error::Usage(format!(
            "there is no worker `{name}`; {}",
            project.help_for_unknown_worker(name)
        )));
    }
    Ok(format!("the worker {name}"))
}

pub fn pause(context: &Context, args: Args) -> Result<ExitStatus> {
    let project = context.active_project()?;
    let subject = subject(&project, &args)?;
    context.steer(project, |records| {
        records.ledger.record(vec![Event::Paused {
            worker: args.worker,
        }])
    })?;
    context.output.receipt(
        None,
        &format!("Paused {subject}. `fbatch resume`, or the next `fbatch run`, goes on."),
    );
    Ok(ExitStatus::Success)
}

pub fn resume(context: &Context, args: Args) -> Result<ExitStatus> {
    let project = context.project()?;
    let subject = subject(&project, &args)?;
    // The new settings come first, so that nothing starts under the old ones.
    let events = vec![
        Event::Reload,
        Event::Resumed {
            worker: args.worker,
            timed: true,
        },
    ];
    context.steer(project, |records| records.ledger.record(events))?;
    context.output.receipt(None, &format!("Resumed {subject}."));
    Ok(ExitStatus::Success)
}
