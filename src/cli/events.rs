//! `fbatch events`.

use std::io::{self, Write};

use super::{Context, ExitStatus, output};
use crate::base::error::Result;
use crate::base::text;
use crate::model::project::Project;
use crate::ops::event_feed::{EventFeed, Position};
use crate::ops::wait::{self, Waiter};
use crate::project::snapshot::Snapshot;
use crate::report::events::Event;

/// Print what has happened, one event a line
#[derive(clap::Args)]
pub struct Args {
    /// Only this item, since it was last queued
    id: Option<String>,
    /// Go on printing; with an id, until `wait` would return
    #[arg(short, long)]
    follow: bool,
    /// Begin after the event that has this position
    #[arg(long, value_name = "POSITION")]
    after: Option<Position>,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let project = context.active_project()?;
    let mut feed = EventFeed::new(project.state_dir(), args.after.clone());
    let mut waiter = None;
    if let Some(name) = &args.id {
        let snapshot = Snapshot::take(project.clone())?;
        let key = snapshot.resolve(name)?;
        feed = feed.of_item(&snapshot, key.clone())?;
        waiter = Some(Waiter::new(project.clone(), key));
    }
    loop {
        // Asked before the read, so that the events that brought it to rest are printed.
        let last = !args.follow
            || waiter
                .as_mut()
                .map(Waiter::look)
                .transpose()?
                .flatten()
                .is_some();
        let mut out = io::BufWriter::new(io::stdout().lock());
        let mut written = Ok(());
        feed.read(|event| {
            if written.is_ok() {
                written = write(&mut out, &event, context.output.json, &project);
            }
        })?;
        if written.and_then(|()| out.flush()).is_err()
            || last
            || output::reader_leaves_within(wait::POLL)
        {
            return Ok(ExitStatus::Success);
        }
    }
}

fn write(out: &mut impl Write, event: &Event, json: bool, project: &Project) -> io::Result<()> {
    if json {
        serde_json::to_writer(&mut *out, event)?;
        return writeln!(out);
    }
    let time = project
        .zone
        .to_datetime(event.time)
        .strftime("%Y-%m-%d %H:%M:%S");
    let item = event
        .id
        .iter()
        .zip(&event.title)
        .map(|(id, title)| format!("{id} “{}” ", text::truncate(title, 60)));
    writeln!(
        out,
        "{time}  {}",
        text::one_line(&(item.collect::<String>() + &event.message))
    )
}
