//! Converts markdown to sanitised HTML.

use ammonia::{Builder, UrlRelative};
use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use super::Links;
use crate::base::text;

/// A worker's headings are no larger than this, so that none passes for one of the page's own.
const LARGEST_WORKER_HEADING: HeadingLevel = HeadingLevel::H4;

/// Converts markdown that fbatch wrote, which may link to the project's files.
pub fn own_markdown(markdown: &str, links: &Links) -> String {
    let markdown = text::strip_control(markdown);
    let mut events = Vec::new();

    for mut event in parse(&markdown) {
        match &mut event {
            Event::Start(Tag::Link { dest_url, .. }) => *dest_url = links.resolve(dest_url).into(),
            // The style sheet draws an empty checkbox in place of the bullet.
            Event::TaskListMarker(false) => {
                if let Some(item @ Event::Start(Tag::Item)) = events.last_mut() {
                    *item = Event::Html("<li class=\"box\">".into());
                    continue;
                }
            }
            _ => {}
        }
        events.push(event);
    }

    Builder::default()
        .rm_tags(["img"])
        .add_url_schemes(["file"])
        .add_allowed_classes("li", ["box"])
        .add_tag_attributes("td", ["style"])
        .add_tag_attributes("th", ["style"])
        .filter_style_properties(["text-align"].into())
        .clean(&to_html(events))
        .to_string()
}

/// Converts markdown that a worker wrote. It keeps its line breaks, and may link only to the web.
pub fn worker_markdown(markdown: &str) -> String {
    let markdown = text::strip_control(markdown);
    let events = parse(&markdown).map(|mut event| {
        match &mut event {
            Event::Start(Tag::Heading { level, .. }) | Event::End(TagEnd::Heading(level)) => {
                *level = LARGEST_WORKER_HEADING.max(*level);
            }
            Event::SoftBreak => event = Event::HardBreak,
            _ => {}
        }
        event
    });

    Builder::default()
        .rm_tags(["img"])
        .url_relative(UrlRelative::Deny)
        .url_schemes(["http", "https"].into())
        .clean(&to_html(events))
        .to_string()
}

fn parse(markdown: &str) -> impl Iterator<Item = Event<'_>> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS | Options::ENABLE_STRIKETHROUGH;
    Parser::new_ext(markdown, options).map(make_inert)
}

/// Turns HTML into text and images into links, so that nothing is run or loaded.
fn make_inert(event: Event<'_>) -> Event<'_> {
    match event {
        Event::Html(html) | Event::InlineHtml(html) => Event::Text(html),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Start(Tag::Image {
            link_type,
            dest_url,
            title,
            id,
        }) => Event::Start(Tag::Link {
            link_type,
            dest_url,
            title,
            id,
        }),
        Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
        other => other,
    }
}

/// Writes events as HTML, with a character for each checkbox, since the page allows no input.
fn to_html<'a>(events: impl IntoIterator<Item = Event<'a>>) -> String {
    let events = events.into_iter().map(|event| match event {
        Event::TaskListMarker(true) => Event::Text("☑ ".into()),
        Event::TaskListMarker(false) => Event::Text("☐ ".into()),
        other => other,
    });

    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}
