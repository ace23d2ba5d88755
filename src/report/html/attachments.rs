//! The outputs and diffs that the web page shows below the summary.

use super::{convert, escape};
use crate::base::text;

/// A longer output or diff is collapsed until the user opens it.
const MAX_EXPANDED_LINES: usize = 60;

/// The work that a web page shows.
#[derive(Default)]
pub struct Attachments {
    pub items: Vec<Attachment>,
    /// How many more items there are, for which the page has no room.
    pub omitted: usize,
}

/// One item's work.
pub struct Attachment {
    pub title: String,
    pub output: Option<AttachedOutput>,
    pub diffs: Vec<AttachedDiff>,
}

/// The main file that a job produced.
pub struct AttachedOutput {
    /// From the project root.
    pub path: String,
    pub text: String,
    pub is_markdown: bool,
}

/// The changes on one of a job's branches.
pub struct AttachedDiff {
    pub branch: String,
    /// The patch, or a message that says why there is none.
    pub patch: String,
}

/// The id of the heading of the attachment at `index`.
pub(super) fn anchor(index: usize) -> String {
    format!("work-{index}")
}

pub(super) fn render(attachments: &Attachments) -> String {
    let mut html = String::new();
    if !attachments.items.is_empty() {
        html += "<h2>Outputs and diffs</h2>\n";
    }

    for (index, attachment) in attachments.items.iter().enumerate() {
        let title = escape(&attachment.title);
        html += &format!("<h3 id=\"{}\">{title}</h3>\n", anchor(index));
        if let Some(output) = &attachment.output {
            html += &render_output(output);
        }
        for AttachedDiff { branch, patch } in &attachment.diffs {
            html += &collapsible(branch, patch.lines().count(), &render_patch(patch));
        }
    }

    let omitted = attachments.omitted;
    if omitted > 0 {
        html += &format!(
            "<p>This page has no room for {omitted} more. They are in the run's folder.</p>\n"
        );
    }
    html
}

fn render_output(output: &AttachedOutput) -> String {
    let body = if output.is_markdown {
        format!("<div>{}</div>", convert::worker_markdown(&output.text))
    } else {
        format!("<pre>{}</pre>", escape(&output.text))
    };
    let file_name = output.path.rsplit('/').next().unwrap_or(&output.path);
    collapsible(file_name, output.text.lines().count(), &body)
}

fn collapsible(label: &str, line_count: usize, body: &str) -> String {
    let open = if line_count <= MAX_EXPANDED_LINES {
        " open"
    } else {
        ""
    };
    let label = escape(label);
    let size = text::pluralize(line_count, "line");
    format!("<details{open}><summary>{label} <small>{size}</small></summary>{body}</details>\n")
}

fn render_patch(patch: &str) -> String {
    let mut html = "<pre class=\"diff\"><code>".to_owned();
    let mut in_hunk = false;

    for line in patch.lines() {
        let starts_file = line.starts_with("diff ");
        if starts_file {
            in_hunk = false;
        } else if line.starts_with("@@") {
            in_hunk = true;
        }

        let class = match line.chars().next() {
            _ if starts_file => "file",
            Some('+') if in_hunk => "added",
            Some('-') if in_hunk => "removed",
            Some(' ') if in_hunk => "same",
            _ => "note",
        };
        html += &format!("<span class=\"{class}\">{}\n</span>", escape(line));
    }
    html + "</code></pre>"
}
