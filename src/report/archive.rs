//! A finished job's entry in `completed.md` or `failed.md`.

use super::page::{Page, gist, without_comments};
use crate::base::text;
use crate::model::history::{Filing, Job};
use crate::model::layout::METADATA;
use crate::model::project::Project;
use crate::model::stored::State;
use crate::publish::archive_file::Entry;
use crate::source::inbox;

/// `None` for a job that is not archived.
pub fn entry(job: &Job, project: &Project) -> Option<Entry> {
    let finish = job
        .finish
        .as_ref()
        .filter(|finish| !finish.outcome.unarchived)?;
    let (item, outcome, folder) = (&job.item, &finish.outcome, &job.place.as_ref()?.folder);
    let page = Page::new(project, project.beside(""), false);
    let name = outcome.page.as_deref().unwrap_or(METADATA);
    let link = page.link(name, &format!("{folder}/{name}"));
    let design = item
        .is_design()
        .then(|| format!(" · from {}", page.link(&item.source, &item.source)));
    let design = design.unwrap_or_default();
    let ending = if outcome.state == State::Completed {
        let words = gist(&outcome.words, 300);
        let facts: String = outcome
            .facts
            .iter()
            .map(|fact| format!(" · {}", text::prose(fact)))
            .collect();
        format!(
            "**Result:** {link}{design}{facts}{}{words}\n",
            if words.is_empty() { "" } else { " · " }
        )
    } else {
        let told = outcome.cause.contains(outcome.words.trim());
        let output = if told {
            String::new()
        } else {
            format!("\n{}", text::fenced(&outcome.words, 2))
        };
        format!(
            "**Error:** {} · {link}{design}\n{output}",
            text::prose(&outcome.cause)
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
        inbox::archive_seal(item)
    );
    Some(Entry {
        text,
        signature: link,
        doubtful: job.filing != Filing::Due,
    })
}
