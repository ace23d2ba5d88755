//! `fbatch list`.

use super::{Context, Exit, output};
use crate::base::error::Result;
use crate::base::text;
use crate::project::snapshot::Snapshot;
use crate::report::status::{ListedItem, Listing};
use crate::terminal;

/// Show what is queued, in order, and every problem; writes nothing
#[derive(clap::Args)]
pub struct Args {}

pub fn run(context: &Context) -> Result<Exit> {
    let snapshot = Snapshot::take(context.project()?)?;
    let view = snapshot.view();
    let listing = Listing::of(&view);
    listing.problems.iter().for_each(terminal::problem);
    let row = |item: &ListedItem| {
        let reason = item
            .reason
            .as_ref()
            .map(|reason| format!(" ({reason})"))
            .unwrap_or_default();
        let recipe = item
            .recipe
            .map(|name| format!(" [{name}]"))
            .unwrap_or_default();
        let each = item.each.map(|each| {
            let (count, names) = (
                text::count(each.files.len(), "file"),
                text::some_of(each.files.iter().cloned(), 3),
            );
            text::line(&format!("[{} matches {count}: {names}]", each.pattern))
        });
        [
            item.id.to_owned(),
            item.state.to_string(),
            format!("{}:{}", item.source, item.line),
            text::line(item.title)
                + &recipe
                + &each.map(|each| format!(" {each}")).unwrap_or_default()
                + &reason,
        ]
    };
    context.output.report(&listing, || {
        output::table(&listing.items.iter().map(row).collect::<Vec<_>>())
    });
    if listing.items.is_empty() && !context.output.json {
        tracing::info!(
            "nothing is queued; write an entry into {}, or use `fbatch add`",
            snapshot.project.config.inbox
        );
    }
    Ok(if snapshot.queue.has_errors() {
        Exit::Failed
    } else {
        Exit::Well
    })
}
