//! The summary's boxes. A box's id names one decision at one moment, so a tick that is saved again does nothing.

use std::collections::{BTreeMap, HashMap};

use super::page::without_comments;
use super::{lessons, view};
use crate::base::text;
use crate::model::history::{History, Job, Pause};
use crate::model::stored::{Branch, Key, Question};

const MARKER: &str = "<!-- fbatch:box ";
const OTHER: &str = "Other:";

#[derive(Clone, Debug)]
pub struct Checkbox {
    pub id: String,
    /// Markdown, the same for as long as the id stands.
    pub label: String,
    /// Boxes of one group rule each other out.
    pub group: String,
    pub action: CheckboxAction,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CheckboxAction {
    /// `option` is `None` for "Other".
    Answer {
        question: String,
        option: Option<String>,
    },
    Decide {
        key: Key,
        job_number: u32,
        branch: Branch,
        accept: bool,
    },
    Retry(Key),
    Dismiss {
        key: Key,
        job_number: u32,
    },
    Promote(String),
    Resume(String),
}

pub fn marker(id: &str) -> String {
    format!("{MARKER}{id} -->")
}

fn offer(group: &str, choice: &str, label: &str, action: CheckboxAction) -> Checkbox {
    Checkbox {
        id: format!("{group}.{choice}"),
        label: without_comments(label),
        group: group.to_owned(),
        action,
    }
}

pub fn answers(question: &Question, history: &History) -> Vec<Checkbox> {
    let id = question.id();
    let group = format!("{id}.{}", history.answered.get(&id).unwrap_or(&0));
    let answer = |option: Option<&String>| CheckboxAction::Answer {
        question: id.clone(),
        option: option.cloned(),
    };
    let mut offers: Vec<Checkbox> = Vec::new();
    for option in &question.options {
        let choice = text::digest(&[&text::one_line(option).to_lowercase()]);
        let new = offer(
            &group,
            &choice[..6],
            &text::escape_markdown_keeping_code(&text::truncate(option, 300)),
            answer(Some(option)),
        );
        if offers.iter().all(|known| known.id != new.id) {
            offers.push(new);
        }
    }
    offers.push(offer(&group, "other", OTHER, answer(None)));
    offers
}

pub fn verdicts(job: &Job, branch: &Branch) -> [Checkbox; 2] {
    let tries = job.decisions.get(&branch.name).map_or(0, Vec::len);
    let group = format!(
        "{:.8}.{tries}",
        text::digest(&[job.item.key.as_str(), &branch.name, &branch.tip])
    );
    let decide = |accept| CheckboxAction::Decide {
        key: job.item.key.clone(),
        job_number: job.number,
        branch: branch.clone(),
        accept,
    };
    let name = text::code_span(&branch.name);
    let target = branch
        .target
        .as_deref()
        .map_or_else(|| "the current branch".to_owned(), text::code_span);
    [
        offer(
            &group,
            "accept",
            &format!("Accept: merge {name} into {target}"),
            decide(true),
        ),
        offer(
            &group,
            "reject",
            &format!("Reject: drop {name}"),
            decide(false),
        ),
    ]
}

pub fn retry(key: &Key, round: u32) -> Checkbox {
    let label = format!("Retry (or `fbatch retry {key}`). Note:");
    offer(
        &format!("{key}.{round}"),
        "retry",
        &label,
        CheckboxAction::Retry(key.clone()),
    )
}

pub fn dismiss(job: &Job) -> Checkbox {
    let key = job.item.key.clone();
    let round = job.number;
    offer(
        &format!("{key}.{round}"),
        "dismiss",
        "Dismiss",
        CheckboxAction::Dismiss {
            key,
            job_number: round,
        },
    )
}

pub fn promote(lesson: &lessons::Lesson) -> Checkbox {
    offer(
        &lesson.id,
        "promote",
        "Promote to the rules",
        CheckboxAction::Promote(lesson.id.clone()),
    )
}

pub fn resume(worker: &str, pause: &Pause) -> Checkbox {
    let group = text::digest(&[worker, &pause.since.to_string()]);
    offer(
        &group[..8],
        "resume",
        "Resume: it is fixed",
        CheckboxAction::Resume(worker.to_owned()),
    )
}

/// A box as the person left it.
#[derive(Debug, PartialEq)]
pub struct ParsedCheckbox<'a> {
    pub id: &'a str,
    pub ticked: bool,
    /// What stands in the box, if that is neither a tick, a blank nor a dash.
    odd: Option<&'a str>,
    /// The box's line, and any lines typed directly under it.
    pub lines: Vec<&'a str>,
    /// Its words without the box and the marker.
    words: String,
}

pub enum Piece<'a> {
    Mark(ParsedCheckbox<'a>),
    Line(&'a str),
}

/// Splits a page into boxes and other lines.
pub fn pieces(page: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    for line in page.trim_start_matches('\u{feff}').lines() {
        match (ParsedCheckbox::parse(line), pieces.last_mut()) {
            (Some(mark), _) => pieces.push(Piece::Mark(mark)),
            (None, Some(Piece::Mark(mark)))
                if !line.trim().is_empty() && !line.starts_with(['#', '<']) =>
            {
                mark.lines.push(line);
                mark.words = format!("{} {line}", mark.words);
            }
            (None, _) => pieces.push(Piece::Line(line)),
        }
    }
    pieces
}

impl<'a> ParsedCheckbox<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (before, rest) = line.split_once(MARKER)?;
        let (id, after) = rest.split_once("-->")?;
        let item = before
            .trim_start()
            .strip_prefix(['-', '*', '+'])?
            .trim_start();
        let (state, label) = item.strip_prefix('[')?.split_once(']')?;
        // An emoji keyboard adds a variation selector, and a Cyrillic or a full-width one has its own x.
        let state = state.trim().trim_end_matches('\u{fe0f}');
        let ticked = state
            .parse()
            .is_ok_and(|sign: char| "xX✓✔✅☑хХｘＸ".contains(sign));
        let odd = Some(state).filter(|state| !ticked && !matches!(*state, "" | "-"));
        Some(Self {
            id: id.trim(),
            ticked,
            odd,
            lines: vec![line],
            words: format!("{label} {after}"),
        })
    }

    /// What the person added to `label`, before it, in it or after it.
    pub fn typed(&self, label: &str) -> String {
        // Text typed right against the label's last word is the person's too.
        if let Some(rest) = self.words.trim_start().strip_prefix(label) {
            return without_stamp(&text::one_line(rest));
        }
        let [words, label] =
            [self.words.as_str(), label].map(|text| text.split_whitespace().collect::<Vec<_>>());
        let changes = similar::capture_diff_slices(similar::Algorithm::Myers, &label, &words);
        let added = changes
            .iter()
            .filter(|change| change.tag() != similar::DiffTag::Equal);
        without_stamp(
            &added
                .flat_map(|change| &words[change.new_range()])
                .copied()
                .collect::<Vec<_>>()
                .join(" "),
        )
    }

    /// Its words between the box and the marker.
    pub fn before_marker(&self) -> &'a str {
        let before = self.lines[0]
            .split_once(MARKER)
            .map_or("", |(before, _)| before);
        before.split_once(']').map_or("", |(_, words)| words.trim())
    }

    /// The label, where the id alone tells it.
    pub fn fixed_label(&self) -> Option<String> {
        match self.id.split('.').collect::<Vec<_>>()[..] {
            [key, _, "retry"] => Some(retry(&Key::parse(key)?, 0).label),
            [.., "other"] => Some(OTHER.to_owned()),
            _ => None,
        }
    }
}

/// Obsidian's Tasks plug-in adds `✅ 2026-12-25` to a line that is ticked.
fn without_stamp(typed: &str) -> String {
    let stamped = typed
        .rsplit_once('✅')
        .filter(|(_, date)| date.trim().parse::<jiff::civil::Date>().is_ok());
    stamped.map_or(typed, |(words, _)| words).trim().to_owned()
}

/// The boxes that can still be carried out, shown on the page or not.
pub struct OpenCheckboxes<'a> {
    history: &'a History,
    by_id: HashMap<String, Checkbox>,
}

impl<'a> OpenCheckboxes<'a> {
    pub fn new(history: &'a History) -> Self {
        let mut all: Vec<_> = view::open_questions(history)
            .iter()
            .flat_map(|(asked, _)| answers(asked, history))
            .collect();
        for job in history.jobs() {
            all.extend(
                job.undecided_branches()
                    .into_iter()
                    .flat_map(|branch| verdicts(job, branch)),
            );
            all.extend(job.attention().map(|_| dismiss(job)));
        }
        let lessons = lessons::of_jobs(history.jobs());
        all.extend(
            lessons
                .iter()
                .filter(|lesson| !history.promoted.contains(&lesson.id))
                .map(promote),
        );
        all.extend(
            history
                .workers
                .iter()
                .filter_map(|(name, worker)| Some(resume(name, worker.pause.as_ref()?))),
        );
        Self {
            history,
            by_id: all
                .into_iter()
                .map(|offer| (offer.id.clone(), offer))
                .collect(),
        }
    }

    pub fn get(&self, id: &str) -> Option<Checkbox> {
        let finished = || {
            let key = Key::parse(id.split('.').next()?)?;
            self.history
                .can_retry(&key)
                .then(|| retry(&key, self.history.job_count(&key)))
                .filter(|offer| offer.id == id)
        };
        self.by_id.get(id).cloned().or_else(finished)
    }
}

/// What the ticks on a page ask for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ticks {
    /// Each with the text typed beside it.
    pub actions: Vec<(CheckboxAction, String)>,
    /// Ticks that cannot be carried out as they stand. Markdown.
    pub warnings: Vec<String>,
}

pub fn read_ticks(page: &str, history: &History) -> Ticks {
    let offers = std::cell::LazyCell::new(|| OpenCheckboxes::new(history));
    let (mut groups, mut order) = (
        BTreeMap::<usize, Vec<(Checkbox, String)>>::new(),
        HashMap::new(),
    );
    let mut ticks = Ticks::default();
    for piece in pieces(page) {
        let Piece::Mark(
            mark @ (ParsedCheckbox { ticked: true, .. } | ParsedCheckbox { odd: Some(_), .. }),
        ) = piece
        else {
            continue;
        };
        let Some(offer) = offers.get(mark.id) else {
            continue;
        };
        if let Some(odd) = mark.odd {
            let odd = without_comments(&text::code_span(&text::truncate(odd, 40)));
            ticks.warnings.push(format!(
                "The box of “{}” holds {odd}. Nothing was done; only `x` ticks it.",
                offer.label
            ));
            continue;
        }
        let next = order.len();
        let group = groups
            .entry(*order.entry(offer.group.clone()).or_insert(next))
            .or_default();
        if group.iter().all(|(known, _)| known.id != offer.id) {
            let typed = mark.typed(&offer.label);
            group.push((offer, typed));
        }
    }
    for group in groups.into_values() {
        match &group[..] {
            [
                (
                    Checkbox {
                        action: CheckboxAction::Answer { option: None, .. },
                        ..
                    },
                    typed,
                ),
            ] if typed.is_empty() => {
                ticks.warnings.push(
                    "“Other” is ticked with no answer. Type the answer on that line.".to_owned(),
                );
            }
            [(offer, typed)] => ticks.actions.push((offer.action.clone(), typed.clone())),
            several => {
                let labels = several
                    .iter()
                    .map(|(offer, _)| format!("“{}”", offer.label))
                    .collect::<Vec<_>>();
                let labels = labels.join(" and ");
                ticks.warnings.push(format!(
                    "More than one box is ticked: {labels}. Nothing was done; leave one."
                ));
            }
        }
    }
    // A retry may start at once, and what it does depends on the decisions about earlier work.
    ticks
        .actions
        .sort_by_key(|(action, _)| matches!(action, CheckboxAction::Retry(_)));
    ticks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_text_is_found_wherever_it_is_put() {
        let typed = |page: &str| match &pieces(page)[0] {
            Piece::Mark(mark) => (mark.ticked, mark.typed("Retry it. Note:")),
            Piece::Line(line) => panic!("{line} is no box"),
        };
        let wanted = (true, "use v2".to_owned());
        assert_eq!(
            typed("- [x] Retry it. Note: <!-- fbatch:box a --> use v2"),
            wanted
        );
        assert_eq!(
            typed("* [X] Retry it. Note:use v2 <!-- fbatch:box a -->\r\n"),
            wanted
        );
        assert_eq!(
            typed("- [x ] Retry use v2 it. Note: <!-- fbatch:box a --> ✅ 2026-12-25"),
            wanted
        );
        assert_eq!(
            typed("- [x] Retry it. Note: <!-- fbatch:box a -->\n  use\n  v2\n\nother"),
            wanted
        );
        assert_eq!(
            typed("- [ ] Retry it. Note: <!-- fbatch:box a -->"),
            (false, String::new())
        );
    }
}
