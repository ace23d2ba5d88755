//! Lays out `summary.md`: its headline, its opening and the order of its sections.

use std::collections::HashSet;

use super::writer::{CheckboxStyle, Writer, escape};
use super::{accept_all, cost_and_time, lessons, needs, overview, results};
use crate::base::text;
use crate::model::layout::SUMMARY_FILE;
use crate::report::summary::Summary;
use crate::report::{View, describe, timeline};

const MAX_ACTIONS_LISTED: usize = 10;
pub(super) const FAILED_ANCHOR: &str = "failed";

/// Which copy of the summary to render.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edition {
    /// The file beside the inbox, in which the user ticks checkboxes.
    Editable,
    /// The same page for a terminal, an MCP client or a browser, where ticks have no effect.
    Printed,
    /// The copy in the run's directory. It lists every item, and has no needs and no checkboxes.
    RunRecord,
}

impl Edition {
    /// How many of `total` entries to list, where the user's page has room for `max`.
    pub(super) fn listed(self, total: usize, max: usize) -> usize {
        match self {
            Self::Editable | Self::Printed => total.min(max),
            Self::RunRecord => total,
        }
    }

    fn writer(self, view: &View) -> Writer {
        let project = view.context.project;
        let dir = match view.run {
            Some(run) if self == Self::RunRecord => project.run_dir(&run.id),
            _ => project.inbox_sibling(""),
        };
        let checkbox_style = match self {
            Self::Editable => CheckboxStyle::WithMarkers,
            Self::Printed => CheckboxStyle::WithoutMarkers,
            Self::RunRecord => CheckboxStyle::Omitted,
        };
        Writer::new(dir, checkbox_style)
    }
}

/// Renders a summary as a markdown page.
pub fn summary(summary: &Summary, edition: Edition) -> String {
    let page = SummaryPage::new(summary, edition);
    let mut markdown = page.opening;

    for section in page.sections {
        markdown += &format!("\n## {}\n", section.kind.title());
        if section.kind == SectionKind::CostAndTime
            && let Some(image) = timeline_image(summary, edition)
        {
            markdown += &format!("\n{image}\n");
        }
        if !section.body.is_empty() {
            markdown.push('\n');
            markdown += &section.body;
        }
    }
    markdown
}

/// Removes fbatch's markers from a saved summary, so that it can be printed.
pub fn strip_markers(saved: &str) -> String {
    let mut stripped = String::with_capacity(saved.len());
    for line in saved.lines() {
        match line.split_once("<!-- fbatch:") {
            Some((before, _)) => stripped += before.trim_end(),
            None => stripped += line,
        }
        stripped.push('\n');
    }
    stripped
}

/// The sections of the summary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SectionKind {
    NeedsYou,
    Failed,
    Running,
    Completed,
    NotStarted,
    Lessons,
    CostAndTime,
    Earlier,
}

impl SectionKind {
    const IN_ORDER: [Self; 8] = [
        Self::NeedsYou,
        Self::Failed,
        Self::Running,
        Self::Completed,
        Self::NotStarted,
        Self::Lessons,
        Self::CostAndTime,
        Self::Earlier,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Self::NeedsYou => "Needs you",
            Self::Running => "Running",
            Self::Completed => "Completed",
            Self::Failed => "Failed",
            Self::NotStarted => "Not started",
            Self::Lessons => "Lessons",
            Self::CostAndTime => "Cost and time",
            Self::Earlier => "Earlier",
        }
    }

    /// The name by which the page links to this section, if it does.
    pub fn anchor(self) -> Option<&'static str> {
        (self == Self::Failed).then_some(FAILED_ANCHOR)
    }

    fn from_heading(line: &str) -> Option<Self> {
        let title = line.strip_prefix("## ")?.trim_end();
        Self::IN_ORDER
            .into_iter()
            .find(|kind| kind.title() == title)
    }

    fn write(self, out: &mut Writer, summary: &Summary, edition: Edition) {
        match self {
            Self::NeedsYou | Self::Earlier if edition == Edition::RunRecord => {}
            Self::NeedsYou => needs::write(out, summary),
            Self::Running => results::write_running(out, summary),
            Self::Completed => results::write_completed(out, summary, edition),
            Self::Failed => results::write_failed(out, summary, edition),
            Self::NotStarted => results::write_not_started(out, summary, edition),
            Self::Lessons => lessons::write_section(out, summary),
            Self::CostAndTime => cost_and_time::write(out, summary, edition),
            Self::Earlier => write_earlier_runs(out, summary),
        }
    }
}

/// One section's markdown, without its heading.
pub struct SummarySection {
    pub kind: SectionKind,
    pub body: String,
}

/// A summary as markdown in parts. The markdown page and the web page each put them together
/// with their own form of the section headings and the timeline.
pub struct SummaryPage {
    pub headline: String,
    /// The headline as a heading, and all else that comes before the first section.
    pub opening: String,
    /// The sections that have something to show.
    pub sections: Vec<SummarySection>,
}

impl SummaryPage {
    pub fn new(summary: &Summary, edition: Edition) -> Self {
        let mut out = edition.writer(summary.view);

        let mut sections = Vec::new();
        for kind in SectionKind::IN_ORDER {
            kind.write(&mut out, summary, edition);
            let body = out.take();
            if !body.is_empty() || (kind == SectionKind::CostAndTime && has_timeline(summary)) {
                sections.push(SummarySection { kind, body });
            }
        }

        if edition != Edition::RunRecord {
            overview::write_other_needs(&mut out, summary);
            overview::write_table(&mut out, summary);
            accept_all::write(&mut out, summary);
        }
        write_actions(&mut out, summary, edition);
        let overview = out.take();

        // The introduction is written last, because it explains checkboxes only if there are any.
        let headline = match edition {
            Edition::Editable | Edition::Printed => summary.headline.to_string(),
            Edition::RunRecord => summary.headline.with_needs(0).to_string(),
        };
        out.block(&format!("# {headline}"));
        write_introduction(&mut out, summary.view, edition);

        let mut opening = out.take();
        if !overview.is_empty() {
            opening += &format!("\n{overview}");
        }
        Self {
            headline,
            opening,
            sections,
        }
    }

    /// Splits a saved summary at the headings of its sections.
    pub fn parse(saved: &str) -> Self {
        let saved = strip_markers(saved);
        let first_line = saved.lines().next().unwrap_or_default();
        let mut page = Self {
            headline: first_line.trim_start_matches("# ").to_owned(),
            opening: String::new(),
            sections: Vec::new(),
        };

        for line in saved.split_inclusive('\n') {
            if let Some(kind) = SectionKind::from_heading(line) {
                page.sections.push(SummarySection {
                    kind,
                    body: String::new(),
                });
            } else if let Some(section) = page.sections.last_mut() {
                section.body += line;
            } else {
                page.opening += line;
            }
        }
        page
    }
}

fn has_timeline(summary: &Summary) -> bool {
    summary
        .cost_and_time
        .as_ref()
        .is_some_and(|usage| usage.has_timeline)
}

fn timeline_image(summary: &Summary, edition: Edition) -> Option<String> {
    let view = summary.view;
    let run = view.run.filter(|_| has_timeline(summary))?;
    let path = format!(
        "{}/{}",
        view.context.project.run_dir(&run.id),
        timeline::FILE_NAME
    );
    let link = edition.writer(view).link("Timeline of the run", &path);
    Some(format!("!{link}"))
}

/// Says which run this is, and how to act on it.
fn write_introduction(out: &mut Writer, view: &View, edition: Edition) {
    let project = view.context.project;
    let mut text = match view.run {
        Some(run) => {
            let name = describe::run_name(&run.id);
            let end = view.local_time(run.last_work);
            if view.is_busy() {
                format!("The run of {name}, as it stood at {end}.")
            } else if end == view.local_time(run.started) {
                format!("The run of {name}.")
            } else {
                format!("The run of {name} to {end}.")
            }
        }
        None => {
            let inbox = out.link(&project.config.inbox, &project.config.inbox);
            format!("Write work into {inbox}, and leave `fbatch watch` running.")
        }
    };

    if out.has_checkboxes() {
        text += " Tick a box";
        if edition == Edition::Printed {
            let file = project.summary_file();
            text += &format!(" in {}", out.link(&file, &file));
        }
        text += " and save: a running `fbatch watch`, or the next `fbatch run`, carries it out.";
    }
    out.block(&text);
}

/// Lists the latest things that fbatch did at the user's request.
fn write_actions(out: &mut Writer, summary: &Summary, edition: Edition) {
    let mut actions = Vec::new();
    if edition != Edition::RunRecord {
        actions.extend(summary.actions_before_run());
    }
    actions.extend(summary.actions());
    if edition != Edition::RunRecord {
        // A request that was refused again and again is listed once, at its last time.
        let mut seen = HashSet::new();
        actions.reverse();
        actions.retain(|(_, action)| seen.insert(action.to_owned()));
        actions.reverse();
    }
    if actions.is_empty() {
        return;
    }

    out.block("At your request:");
    let first_listed = actions.len() - edition.listed(actions.len(), MAX_ACTIONS_LISTED);
    for (at, action) in &actions[first_listed..] {
        let time = summary.view.local_time(*at);
        out.bullet(&format!("{time}: {}", escape(action)));
    }
}

fn write_earlier_runs(out: &mut Writer, summary: &Summary) {
    let project = summary.view.context.project;
    for (run_id, headline) in &summary.earlier_runs {
        let path = format!("{}/{SUMMARY_FILE}", project.run_dir(run_id));
        let link = out.link(&describe::run_name(run_id), &path);
        out.bullet(&format!("{link}: {}", text::escape_markdown(headline)));
    }
}
