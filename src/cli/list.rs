//! `fbatch list`.

use super::{Context, ExitStatus, output};
use crate::base::error::Result;
use crate::base::text;
use crate::project::snapshot::Snapshot;
use crate::report::json::status::ListedItem;
use crate::{ops, terminal};

const MAX_FILES_NAMED: usize = 3;

/// Show what is queued, in order, and every problem; writes nothing
#[derive(clap::Args)]
pub struct Args {}

pub fn run(context: &Context) -> Result<ExitStatus> {
    let snapshot = Snapshot::take(context.project()?)?;
    let listing = ops::list(&snapshot);

    for diagnostic in listing.problems {
        terminal::print_diagnostic(diagnostic);
    }
    context.output.report(&listing, || {
        let rows: Vec<_> = listing.items.iter().map(format_row).collect();
        output::table(&rows)
    });
    if listing.items.is_empty() && !snapshot.queue.has_errors() && !context.output.json {
        let inbox = &snapshot.project.config.inbox;
        if listing.problems.is_empty() {
            tracing::info!("nothing is queued; write an entry into {inbox}, or use `fbatch add`");
        } else {
            tracing::info!("nothing is ready to run; see the warnings above");
        }
    }

    if snapshot.queue.has_errors() {
        Ok(ExitStatus::Failed)
    } else {
        Ok(ExitStatus::Success)
    }
}

fn format_row(item: &ListedItem) -> [String; 4] {
    let mut description = text::one_line(item.title);
    if let Some(recipe) = item.recipe {
        description += &format!(" [{recipe}]");
    }
    if let Some(each) = item.each {
        let count = text::pluralize(each.files.len(), "file");
        let names = text::list_up_to(each.files.iter().cloned(), MAX_FILES_NAMED);
        description.push(' ');
        description += &text::one_line(&format!("[{} matches {count}: {names}]", each.pattern));
    }
    if let Some(reason) = &item.reason {
        description += &format!(" ({reason})");
    }
    if let Some(review) = item.review {
        description += &format!(" (previous run: {review})");
    }

    [
        item.id.to_owned(),
        item.state.to_string(),
        format!("{}:{}", item.source, item.line),
        description,
    ]
}
