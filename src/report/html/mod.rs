//! Renders the summary as one web page that loads nothing and runs nothing.
//!
//! Three guards overlap: HTML in markdown is shown as text, what is rendered is sanitised, and the
//! page's policy forbids scripts and requests.

mod attachments;
mod convert;

use std::collections::HashMap;

pub use self::attachments::{AttachedDiff, AttachedOutput, Attachment, Attachments};
use super::markdown::{Edition, SectionKind, SummaryPage};
use super::summary::Summary;
use super::timeline;
use crate::base::{paths, text};
use crate::model::project::Project;

const STYLE: &str = include_str!("page.css");
const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";

/// Renders a summary with its timeline, followed by the outputs and diffs of its items.
pub fn summary(summary: &Summary, attachments: &Attachments) -> String {
    let page = SummaryPage::new(summary, Edition::Printed);
    let timeline = timeline::render(summary.view);
    render_page(
        summary.view.context.project,
        &page,
        timeline.as_deref(),
        attachments,
    )
}

/// Renders a saved `summary.md`, for a fresh clone in which that file is all there is.
pub fn saved_summary(project: &Project, saved: &str) -> String {
    render_page(
        project,
        &SummaryPage::parse(saved),
        None,
        &Attachments::default(),
    )
}

/// Escapes text for an HTML or XML element or attribute.
pub(super) fn escape(text: &str) -> String {
    text::strip_control(text)
        // XML has no way to write these two.
        .replace(['\u{fffe}', '\u{ffff}'], "")
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

fn render_page(
    project: &Project,
    page: &SummaryPage,
    timeline: Option<&str>,
    attachments: &Attachments,
) -> String {
    let links = Links::new(project, attachments);
    let mut html = head(&page.headline);
    html += "<main>\n";
    html += &convert::own_markdown(&page.opening, &links);

    for section in &page.sections {
        html += &section_heading(section.kind);
        if section.kind == SectionKind::CostAndTime
            && let Some(svg) = timeline
        {
            html += &format!("<figure>{svg}</figure>\n");
        }
        html += &convert::own_markdown(&section.body, &links);
    }

    html += &attachments::render(attachments);
    html + "</main>\n</html>\n"
}

fn head(title: &str) -> String {
    let title = escape(title);
    format!(
        "<!doctype html>\n\
         <html lang=\"en\">\n\
         <meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{CONTENT_SECURITY_POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title}</title>\n\
         <style>\n{STYLE}</style>\n"
    )
}

fn section_heading(kind: SectionKind) -> String {
    let title = kind.title();
    match kind.anchor() {
        Some(anchor) => format!("<h2 id=\"{anchor}\">{title}</h2>\n"),
        None => format!("<h2>{title}</h2>\n"),
    }
}

/// Rewrites the summary's relative links. The page may be saved anywhere, so a link must lead into
/// the page itself or name its file in full.
struct Links {
    /// The anchor of each attached output, by the summary's link to that file.
    anchors: HashMap<String, String>,
    /// The absolute path of the summary's directory, escaped for a URL.
    base: String,
}

impl Links {
    fn new(project: &Project, attachments: &Attachments) -> Self {
        let dir = project.inbox_sibling("");

        let mut anchors = HashMap::new();
        for (index, attachment) in attachments.items.iter().enumerate() {
            if let Some(output) = &attachment.output {
                let link = text::link_target(&paths::relative(&dir, &output.path));
                anchors.insert(link, attachments::anchor(index));
            }
        }

        let base = text::link_target(&project.path(&dir).to_string_lossy());
        Self { anchors, base }
    }

    fn resolve(&self, link: &str) -> String {
        if let Some(anchor) = self.anchors.get(link) {
            format!("#{anchor}")
        } else if link.contains([':', '#']) {
            link.to_owned()
        } else {
            format!("file://{}/{link}", self.base.trim_end_matches('/'))
        }
    }
}
