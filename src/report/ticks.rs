//! Reads the checkboxes of a summary that the user has edited, and turns ticks into actions.

use std::cell::LazyCell;
use std::collections::HashMap;

use super::checkboxes::{Checkbox, CheckboxAction, MARKER_START, OpenCheckboxes};
use super::markdown::break_comments;
use crate::base::text;
use crate::model::history::History;

/// What counts as a tick. Cyrillic and full-width keyboards have an x of their own.
const TICK_CHARS: &str = "xX✓✔✅☑хХｘＸ";

/// What the ticks in a summary ask for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ticks {
    /// Each action with the text that the user typed beside its checkbox.
    pub actions: Vec<(CheckboxAction, String)>,
    /// Why some ticks cannot be carried out, as markdown.
    pub warnings: Vec<String>,
}

/// A ticked checkbox, and the text that the user typed beside it.
struct Tick {
    checkbox: Checkbox,
    typed: String,
    /// See [`ParsedCheckbox::place`].
    place: String,
}

/// Finds the ticks in `page` that have not been carried out yet.
pub fn read_ticks(page: &str, history: &History) -> Ticks {
    // Listing the open checkboxes reads every job, and most pages have no tick.
    let open = LazyCell::new(|| OpenCheckboxes::new(history));
    let mut ticks = Ticks::default();
    let mut found = Vec::new();

    for part in parse_page(page) {
        if let PagePart::Checkbox(parsed) = part
            && parsed.state != CheckboxState::Empty
            && let Some(checkbox) = open.get(parsed.id)
        {
            if let CheckboxState::Unclear(content) = parsed.state {
                ticks
                    .warnings
                    .push(unclear_box_warning(&checkbox, content, &parsed.place()));
            } else {
                let typed = parsed.typed_text(&checkbox.label);
                found.push(Tick {
                    checkbox,
                    typed,
                    place: parsed.place(),
                });
            }
        }
    }

    join_retries_to_revisions(&mut found);
    for group in by_group(found) {
        ticks.add_group(&group);
    }

    // A retry may start at once, and what it does depends on the decisions about earlier work.
    ticks
        .actions
        .sort_by_key(|(action, _)| matches!(action, CheckboxAction::Retry(_)));
    ticks
}

impl Ticks {
    /// Adds the action that one group's ticks ask for, or a warning if that is unclear.
    fn add_group(&mut self, group: &[Tick]) {
        let [
            Tick {
                checkbox, typed, ..
            },
        ] = group
        else {
            let labels: Vec<_> = group
                .iter()
                .map(|tick| format!("“{}”", tick.checkbox.label))
                .collect();
            let labels = labels.join(" and ");
            let place = group.first().map_or("", |tick| &tick.place);
            self.warnings.push(format!(
                "More than one box is ticked: {labels}{place}. Nothing was done; leave one."
            ));
            return;
        };

        let is_other = matches!(checkbox.action, CheckboxAction::Answer { option: None, .. });
        if is_other && typed.is_empty() {
            let warning = "“Other” is ticked with no answer. Type the answer on that line.";
            self.warnings.push(warning.to_owned());
        } else {
            self.actions.push((checkbox.action.clone(), typed.clone()));
        }
    }
}

/// Makes Retry and Revise of one item rule each other out. Retry goes with Accept and Reject, so it
/// has another group than they and Revise have.
fn join_retries_to_revisions(ticks: &mut [Tick]) {
    let mut groups = HashMap::new();
    for Tick { checkbox, .. } in ticks.iter() {
        if let CheckboxAction::Revise { key, .. } = &checkbox.action {
            groups.insert(key.clone(), checkbox.group.clone());
        }
    }

    for Tick { checkbox, .. } in ticks {
        if let CheckboxAction::Retry(key) = &checkbox.action
            && let Some(group) = groups.get(key)
        {
            checkbox.group.clone_from(group);
        }
    }
}

/// Groups ticks in the order of the page. A checkbox that appears twice counts once.
fn by_group(ticks: Vec<Tick>) -> Vec<Vec<Tick>> {
    let mut groups: Vec<Vec<Tick>> = Vec::new();
    let mut index_by_group = HashMap::new();

    for tick in ticks {
        let index = *index_by_group
            .entry(tick.checkbox.group.clone())
            .or_insert(groups.len());
        if index == groups.len() {
            groups.push(Vec::new());
        }

        let group = &mut groups[index];
        if group
            .iter()
            .all(|other| other.checkbox.id != tick.checkbox.id)
        {
            group.push(tick);
        }
    }
    groups
}

fn unclear_box_warning(checkbox: &Checkbox, content: &str, place: &str) -> String {
    let label = &checkbox.label;
    let content = break_comments(&text::code_span(&text::truncate(content, 40)));
    format!("The box of “{label}” holds {content}{place}. Nothing was done; only `x` ticks it.")
}

/// A checkbox of a saved summary, or one of its other lines.
pub(super) enum PagePart<'a> {
    Checkbox(ParsedCheckbox<'a>),
    Line(&'a str),
}

/// Splits a summary into checkboxes and other lines.
pub(super) fn parse_page(page: &str) -> Vec<PagePart<'_>> {
    let mut parts = Vec::new();
    let lines: Vec<&str> = page.trim_start_matches('\u{feff}').lines().collect();
    let mut rest = &lines[..];
    let mut item_title = None;
    while let Some(&line) = rest.first() {
        let checkbox = ParsedCheckbox::parse(rest);
        rest = &rest[checkbox.as_ref().map_or(1, |checkbox| checkbox.lines.len())..];

        if let Some(checkbox) = checkbox {
            parts.push(PagePart::Checkbox(ParsedCheckbox {
                item_title,
                ..checkbox
            }));
        } else if let Some(PagePart::Checkbox(checkbox)) = parts.last_mut()
            && !line.trim().is_empty()
            && !line.starts_with(['#', '<'])
        {
            checkbox.continue_with(line);
        } else {
            if line.starts_with('#') {
                item_title = line.strip_prefix("### ").map(str::trim_end);
            } else if let Some(title) = listed_title(line) {
                item_title = Some(title);
            }
            parts.push(PagePart::Line(line));
        }
    }
    parts
}

/// The title in the line of an item that has no heading: `- **Title** · facts`.
fn listed_title(line: &str) -> Option<&str> {
    let (title, rest) = line
        .strip_prefix(['-', '*', '+'])?
        .trim_start()
        .strip_prefix("**")?
        .split_once("**")?;
    // A Review's remarks start in bold too.
    rest.starts_with(" · ").then_some(title)
}

/// What is between a checkbox's brackets.
#[derive(Clone, Copy, Debug, PartialEq)]
enum CheckboxState<'a> {
    /// Nothing, or a dash.
    Empty,
    Ticked,
    Unclear(&'a str),
}

impl<'a> CheckboxState<'a> {
    fn parse(content: &'a str) -> Self {
        // An emoji keyboard adds a variation selector.
        let content = content.trim().trim_end_matches('\u{fe0f}');
        match content.parse::<char>() {
            Ok(c) if TICK_CHARS.contains(c) => Self::Ticked,
            _ if matches!(content, "" | "-") => Self::Empty,
            _ => Self::Unclear(content),
        }
    }
}

/// A checkbox as the user left it.
#[derive(Debug)]
pub(super) struct ParsedCheckbox<'a> {
    pub id: &'a str,
    /// The checkbox's lines, and any lines typed directly under them.
    pub lines: Vec<&'a str>,
    /// The text between the brackets and the marker: the label, and what was typed into it.
    pub text_before_marker: String,
    /// The heading or the title of the item that it is under, as markdown.
    pub item_title: Option<&'a str>,
    state: CheckboxState<'a>,
    /// All of its lines as one, without the brackets and the marker.
    text: String,
}

impl<'a> ParsedCheckbox<'a> {
    /// Reads the checkbox with which `lines` start. A formatter may have wrapped its label, so that
    /// the marker is on a later line.
    fn parse(lines: &[&'a str]) -> Option<Self> {
        let (content, first) = split_box(lines.first()?)?;
        let wrapped = lines[1..]
            .iter()
            .copied()
            .take_while(|line| !line.trim().is_empty() && split_box(line).is_none());

        let mut label = String::new();
        for (index, line) in std::iter::once(first).chain(wrapped).enumerate() {
            let Some((before_marker, rest)) = line.split_once(MARKER_START) else {
                label += line.trim();
                label.push(' ');
                continue;
            };

            let (id, after_marker) = rest.split_once("-->")?;
            label += before_marker.trim();
            return Some(Self {
                id: id.trim(),
                lines: lines[..=index].to_vec(),
                item_title: None,
                state: CheckboxState::parse(content),
                text: format!("{label} {after_marker}"),
                text_before_marker: label.trim().to_owned(),
            });
        }
        None
    }

    fn continue_with(&mut self, line: &'a str) {
        self.lines.push(line);
        self.text.push(' ');
        self.text.push_str(line);
    }

    /// The end of a warning's sentence that names the item, since many labels are alike.
    fn place(&self) -> String {
        self.item_title.map_or(String::new(), |title| {
            format!(", under “{}”", break_comments(title))
        })
    }

    pub fn is_ticked(&self) -> bool {
        self.state == CheckboxState::Ticked
    }

    /// What the user added to `label`, whether before it, inside it or after it.
    pub fn typed_text(&self, label: &str) -> String {
        // A comparison by words would miss text typed right against the label's last word.
        let typed = match self.text.trim_start().strip_prefix(label) {
            Some(rest) => text::one_line(rest),
            None => added_words(label, &self.text),
        };
        strip_done_date(&typed).trim().to_owned()
    }
}

/// Splits a list item that starts with a box into what is between the brackets, and the rest.
fn split_box(line: &str) -> Option<(&str, &str)> {
    let after_bullet = line.trim_start().strip_prefix(['-', '*', '+'])?;
    after_bullet.trim_start().strip_prefix('[')?.split_once(']')
}

/// The words of `edited` that are not in `original`.
fn added_words(original: &str, edited: &str) -> String {
    let original: Vec<_> = original.split_whitespace().collect();
    let edited: Vec<_> = edited.split_whitespace().collect();

    let mut added = Vec::new();
    for change in similar::capture_diff_slices(similar::Algorithm::Myers, &original, &edited) {
        if change.tag() != similar::DiffTag::Equal {
            added.extend_from_slice(&edited[change.new_range()]);
        }
    }
    added.join(" ")
}

/// Removes the `✅ 2026-12-25` that Obsidian's Tasks plug-in adds to a line that is ticked.
fn strip_done_date(typed: &str) -> &str {
    match typed.rsplit_once('✅') {
        Some((before, date)) if date.trim().parse::<jiff::civil::Date>().is_ok() => before,
        _ => typed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_checkbox(page: &str) -> ParsedCheckbox<'_> {
        match parse_page(page).remove(0) {
            PagePart::Checkbox(checkbox) => checkbox,
            PagePart::Line(line) => panic!("{line} is not a checkbox"),
        }
    }

    #[test]
    fn typed_text_is_found_wherever_it_is_put() {
        let pages = [
            "- [x] Retry it. Note: <!-- fbatch:box a --> use v2",
            "* [X] Retry it. Note:use v2 <!-- fbatch:box a -->\r\n",
            "- [x ] Retry use v2 it. Note: <!-- fbatch:box a --> ✅ 2026-12-25",
            "- [x] Retry it.\n      Note: use\n      <!-- fbatch:box a --> v2",
            "- [x] Retry it. Note:\n      <!-- fbatch:box a --> use\n      v2",
            "- [x] Retry it. Note: <!-- fbatch:box a -->\n  use\n  v2\n\nother",
        ];
        for page in pages {
            let checkbox = first_checkbox(page);
            assert!(checkbox.is_ticked(), "{page}");
            assert_eq!(checkbox.typed_text("Retry it. Note:"), "use v2", "{page}");
        }
    }

    #[test]
    fn an_untouched_checkbox_has_no_tick_and_no_text() {
        let checkbox = first_checkbox("- [ ] Retry it. Note: <!-- fbatch:box a -->");
        assert!(!checkbox.is_ticked());
        assert_eq!(checkbox.typed_text("Retry it. Note:"), "");
    }

    #[test]
    fn the_users_own_tick_does_not_take_the_next_boxs_marker() {
        let parts = parse_page("- [x] Mine\n- [ ] Accept\n      <!-- fbatch:box a -->");
        let [PagePart::Line("- [x] Mine"), PagePart::Checkbox(checkbox)] = &parts[..] else {
            panic!("expected a line and a checkbox");
        };
        assert!(!checkbox.is_ticked());
    }

    #[test]
    fn only_a_tick_a_dash_or_nothing_is_clear() {
        assert_eq!(CheckboxState::parse("✔\u{fe0f}"), CheckboxState::Ticked);
        assert_eq!(CheckboxState::parse(" - "), CheckboxState::Empty);
        assert_eq!(CheckboxState::parse("xx"), CheckboxState::Unclear("xx"));
    }
}
