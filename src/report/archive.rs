//! A finished job's entry in `completed.md` or `failed.md`.

use super::page::{Page, gist, without_comments};
use crate::base::text;
use crate::model::history::{ArchiveState, Job};
use crate::model::layout::METADATA;
use crate::model::project::Project;
use crate::model::stored::State;
use crate::publish::archive_file::ArchiveEntry;
use crate::source::inbox;

/// `None` for a job that is not archived.
pub fn entry(job: &Job, project: &Project) -> Option<ArchiveEntry> {
    let finish = job
        .end
        .as_ref()
        .filter(|finish| !finish.outcome.unarchived)?;
    let item = &job.item;
    let outcome = &finish.outcome;
    let folder = &job.setup.as_ref()?.folder;
    let page = Page::new(project, project.inbox_sibling(""), false);
    let name = outcome.page.as_deref().unwrap_or(METADATA);
    let link = page.link(name, &format!("{folder}/{name}"));
    let design = item
        .is_design()
        .then(|| format!(" · from {}", page.link(&item.source, &item.source)));
    let design = design.unwrap_or_default();
    let ending = if outcome.state == State::Completed {
        let words = gist(&outcome.summary, 300);
        let facts: String = outcome
            .facts
            .iter()
            .map(|fact| format!(" · {}", text::escape_markdown_keeping_code(fact)))
            .collect();
        format!(
            "**Result:** {link}{design}{facts}{}{words}\n",
            if words.is_empty() { "" } else { " · " }
        )
    } else {
        let told = outcome.cause.contains(outcome.summary.trim());
        let output = if told {
            String::new()
        } else {
            format!("\n{}", text::code_block(&outcome.summary, 2))
        };
        format!(
            "**Error:** {} · {link}{design}\n{output}",
            text::escape_markdown_keeping_code(&outcome.cause)
        )
    };
    let body = Some(inbox::archive_text(item))
        .filter(|body| !body.is_empty())
        .map(|body| body + "\n\n");
    let text = format!(
        "\n{}\n\n*Processed: {}*\n\n{}{}{}",
        inbox::archive_title(item),
        project
            .zone
            .to_datetime(finish.at)
            .strftime("%Y-%m-%d %H:%M:%S"),
        body.unwrap_or_default(),
        without_comments(&ending),
        inbox::archive_marker(item)
    );
    Some(ArchiveEntry {
        text,
        signature: link,
        may_be_written: job.archive_state != ArchiveState::Pending,
    })
}
