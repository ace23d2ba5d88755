//! The summary as one web page that loads nothing and runs nothing.
//!
//! Three guards overlap: HTML in markdown is shown as text, what is rendered is sanitised, and the page's policy
//! forbids scripts and requests.

use std::collections::HashMap;
use std::fmt::Write as _;

use ammonia::{Builder, UrlRelative};
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use super::timeline;
use crate::base::text;
use crate::model::project::{self, Project};

const STYLE: &str = include_str!("page.css");

/// One item's work, to show below the summary.
pub struct Attachment {
    pub title: String,
    pub output: Option<AttachedOutput>,
    /// Each branch's name, and its patch or why there is none.
    pub diffs: Vec<(String, String)>,
}

pub struct AttachedOutput {
    /// From the project root.
    pub path: String,
    pub text: String,
    pub is_markdown: bool,
}

/// Text for an HTML or XML element or attribute.
pub fn escape(words: &str) -> String {
    // XML has no way to write the last two.
    let words = text::strip_control(words).replace(['\u{fffe}', '\u{ffff}'], "");
    words
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

/// `summary` is markdown without fbatch's markers. `left_out` items have work that is not among `exhibits`.
pub fn render(
    project: &Project,
    summary: &str,
    picture: Option<&str>,
    exhibits: &[Attachment],
    left_out: usize,
) -> String {
    let headline = summary
        .lines()
        .next()
        .unwrap_or_default()
        .trim_start_matches("# ");
    let mut page = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'; \
         base-uri 'none'; form-action 'none'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{}</title>\n<style>\n{STYLE}</style>\n<main>\n",
        escape(headline)
    );
    let folder = project.inbox_sibling("");
    let anchor = |(place, exhibit): (usize, &Attachment)| {
        Some((
            text::link_target(&project::relative_link(
                &folder,
                &exhibit.output.as_ref()?.path,
            )),
            format!("#work-{place}"),
        ))
    };
    let anchors: HashMap<_, _> = exhibits.iter().enumerate().filter_map(anchor).collect();
    let base = text::link_target(&project.path(&folder).to_string_lossy());
    // The page may be saved anywhere, so a link leads into the page itself or names its file in full.
    let target = |link: &str| match anchors.get(link) {
        Some(anchor) => anchor.clone(),
        None if link.contains([':', '#']) => link.to_owned(),
        None => format!("file://{}/{link}", base.trim_end_matches('/')),
    };
    let own = |markdown: &str| {
        let mut cleaner = Builder::default();
        cleaner
            .rm_tags(["img"])
            .add_url_schemes(["file"])
            .add_tag_attributes("td", ["style"]);
        cleaner
            .add_tag_attributes("th", ["style"])
            .filter_style_properties(["text-align"].into());
        let html = cleaner
            .clean(&rendered(markdown, &target, false))
            .to_string();
        html.replace("<li>☐ ", "<li class=\"box\">")
            .replace("<h2>Failed<", "<h2 id=\"failed\">Failed<")
    };
    let image = summary
        .lines()
        .rfind(|line| line.starts_with("![") && line.contains(timeline::FILE_NAME));
    match picture.zip(image.and_then(|image| summary.rsplit_once(image))) {
        Some((picture, (before, after))) => {
            let _ = write!(
                page,
                "{}<figure>{picture}</figure>\n{}",
                own(before),
                own(after)
            );
        }
        None => page += &own(summary),
    }
    if !exhibits.is_empty() {
        page += "<h2>Outputs and diffs</h2>\n";
    }
    exhibits
        .iter()
        .enumerate()
        .for_each(|(place, exhibit)| show(&mut page, place, exhibit));
    if left_out > 0 {
        let _ = writeln!(
            page,
            "<p>This page has no room for {left_out} more. They are in the run's folder.</p>"
        );
    }
    page + "</main>\n</html>\n"
}

fn show(page: &mut String, place: usize, exhibit: &Attachment) {
    let _ = writeln!(
        page,
        "<h3 id=\"work-{place}\">{}</h3>",
        escape(&exhibit.title)
    );
    let mut fold = |label: &str, lines: usize, body: String| {
        let open = if lines <= 60 { " open" } else { "" };
        let label = escape(label);
        let lines = text::pluralize(lines, "line");
        let _ = writeln!(
            page,
            "<details{open}><summary>{label} <small>{lines}</small></summary>{body}</details>"
        );
    };
    if let Some(AttachedOutput {
        path,
        text,
        is_markdown,
    }) = &exhibit.output
    {
        let body = if *is_markdown {
            let mut cleaner = Builder::default();
            cleaner
                .rm_tags(["img"])
                .url_relative(UrlRelative::Deny)
                .url_schemes(["http", "https"].into());
            format!(
                "<div>{}</div>",
                cleaner.clean(&rendered(text, &str::to_owned, true))
            )
        } else {
            format!("<pre>{}</pre>", escape(text))
        };
        fold(
            path.rsplit('/').next().unwrap_or(path),
            text.lines().count(),
            body,
        );
    }
    for (branch, patch) in &exhibit.diffs {
        fold(branch, patch.lines().count(), diff(patch));
    }
}

/// Markdown as HTML that has yet to be sanitised. A worker's keeps its line breaks, and has only small headings.
fn rendered(markdown: &str, target: &dyn Fn(&str) -> String, from_worker: bool) -> String {
    let markdown = text::strip_control(markdown);
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS | Options::ENABLE_STRIKETHROUGH;
    let sized = |level: HeadingLevel| {
        if from_worker {
            level.max(HeadingLevel::H4)
        } else {
            level
        }
    };
    let events = Parser::new_ext(&markdown, options).map(|event| match event {
        Event::Html(html) | Event::InlineHtml(html) => Event::Text(html),
        Event::Start(Tag::HtmlBlock) => {
            Event::Start(Tag::CodeBlock(pulldown_cmark::CodeBlockKind::Indented))
        }
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Start(
            Tag::Link {
                link_type,
                dest_url,
                title,
                id,
            }
            | Tag::Image {
                link_type,
                dest_url,
                title,
                id,
            },
        ) => Event::Start(Tag::Link {
            link_type,
            dest_url: target(&dest_url).into(),
            title,
            id,
        }),
        Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
        Event::Start(Tag::Heading {
            level,
            id,
            classes,
            attrs,
        }) => Event::Start(Tag::Heading {
            level: sized(level),
            id,
            classes,
            attrs,
        }),
        Event::End(TagEnd::Heading(level)) => Event::End(TagEnd::Heading(sized(level))),
        Event::TaskListMarker(ticked) => Event::Text(if ticked { "☑ " } else { "☐ " }.into()),
        Event::SoftBreak if from_worker => Event::HardBreak,
        event => event,
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}

fn diff(patch: &str) -> String {
    let mut html = "<pre class=\"diff\"><code>".to_owned();
    let mut in_hunk = false;
    for line in patch.lines() {
        in_hunk = line.starts_with("@@") || (in_hunk && !line.starts_with("diff "));
        let class = match line.bytes().next() {
            Some(b'+') if in_hunk => "added",
            Some(b'-') if in_hunk => "removed",
            Some(b' ') if in_hunk => "same",
            Some(b'd') if line.starts_with("diff ") => "file",
            _ => "note",
        };
        let _ = write!(html, "<span class=\"{class}\">{}\n</span>", escape(line));
    }
    html + "</code></pre>"
}
