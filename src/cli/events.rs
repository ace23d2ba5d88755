//! `fbatch events`.

use super::{Context, ExitStatus, output};
use crate::base::error::Result;
use crate::base::text;
use crate::model::project::Project;
use crate::ops::follow::{EventFollower, FeedPosition, FollowState};
use crate::report::json::events::Event;

const MAX_TITLE_CHARS: usize = 60;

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
    after: Option<FeedPosition>,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let project = context.active_project()?;
    let mut follower = EventFollower::new(&project, args.id.as_deref(), args.after.clone())?;

    output::stream(|out| {
        let print = |event: Event| {
            if context.output.json {
                out.json(&event);
            } else {
                out.line(&format_event(&event, &project));
            }
        };
        if args.follow {
            follower.poll(print)
        } else {
            follower.read(print).map(|()| FollowState::Finished)
        }
    })?;
    Ok(ExitStatus::Success)
}

fn format_event(event: &Event, project: &Project) -> String {
    let time = project
        .zone
        .to_datetime(event.time)
        .strftime("%Y-%m-%d %H:%M:%S");
    let message = match (&event.id, &event.title) {
        (Some(id), Some(title)) => format!(
            "{id} “{}” {}",
            text::truncate(title, MAX_TITLE_CHARS),
            event.message
        ),
        _ => event.message.clone(),
    };
    format!("{time}  {}", text::one_line(&message))
}
