//! `fbatch list`.

use super::{Context, ExitStatus, output};
use crate::base::error::Result;
use crate::base::text;
use crate::project::snapshot::Snapshot;
use crate::report::status::{ListedItem, Listing};
use crate::terminal;

/// Show what is queued, in order, and every problem; writes nothing
#[derive(clap::Args)]
pub struct Args {}

pub fn run(context: &Context) -> Result<ExitStatus> {
    let snapshot = Snapshot::take(context.project()?)?;
    let view = snapshot.view();
    let listing = Listing::of(&view);
    listing.problems.iter().for_each(terminal::print_diagnostic);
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
            let count = text::pluralize(each.files.len(), "file");
            let names = text::list_up_to(each.files.iter().cloned(), 3);
            text::one_line(&format!("[{} matches {count}: {names}]", each.pattern))
        });
        [
            item.id.to_owned(),
            item.state.to_string(),
            format!("{}:{}", item.source, item.line),
            text::one_line(item.title)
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
        ExitStatus::Failed
    } else {
        ExitStatus::Success
    })
}
