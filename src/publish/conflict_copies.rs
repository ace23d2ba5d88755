//! Finds the conflict copies of the user's files, whether fbatch or a sync tool made them.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::base::error::LogErr;
use crate::base::{limits, text};
use crate::fs::{dir, document};
use crate::model::fingerprint::Fingerprint;
use crate::model::history::History;
use crate::model::layout;
use crate::model::project::Project;
use crate::model::stored::{Item, Key};
use crate::project::sources;
use crate::report::summary::ConflictCopy;
use crate::report::ticks;
use crate::source::design::{self, Design};
use crate::source::{copy_names, inbox, size_guard};

/// How a file compares with the one of which it may be a copy.
struct Comparison {
    shares_content: bool,
    only_here: Vec<String>,
}

/// Lists the copies of the inbox, the files beside it and the designs.
pub fn conflict_copies(project: &Project, history: &History) -> Vec<ConflictCopy> {
    let own_files = BTreeSet::from([
        project.config.inbox.clone(),
        project.summary_file(),
        project.rules_file(),
        project.completed_file(),
        project.failed_file(),
    ]);
    let mut designs = source_files(project);
    designs.retain(|path| !own_files.contains(path));

    let mut listings = BTreeMap::new();
    let mut copies = Vec::new();
    for original in own_files.iter().chain(&designs) {
        let (dir, name) = split_path(original);
        let names = listings
            .entry(dir)
            .or_insert_with(|| file_names(project, dir));

        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
        let start = names.partition_point(|other| other.as_str() < stem);
        let similar = names[start..]
            .iter()
            .take_while(|other| other.starts_with(stem));
        for copy in similar.filter(|other| copy_names::is_copy_of(name, other)) {
            // A design named `plan 2.md` may be a design of its own.
            let is_certain = copy_names::has_conflict_mark(copy);
            if !is_certain && !own_files.contains(original) {
                continue;
            }

            let path = format!("{dir}{copy}");
            let comparison = compare(project, history, original, &path);
            if is_certain || comparison.shares_content {
                let only_here = comparison.only_here;
                copies.push(ConflictCopy { path, only_here });
            }
        }
    }
    copies
}

/// The paths of the inbox and of every design, with or without work.
fn source_files(project: &Project) -> BTreeSet<String> {
    sources::ALL
        .iter()
        .filter_map(|source| source.finder(project).log_debug())
        .flat_map(|finder| finder.find().paths)
        .collect()
}

/// The folder, with its closing slash, and the name.
fn split_path(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

fn file_names(project: &Project, dir: &str) -> Vec<String> {
    dir::names(&project.path(dir)).log_err().unwrap_or_default()
}

fn compare(project: &Project, history: &History, original: &str, copy: &str) -> Comparison {
    if original == project.config.inbox {
        return compare_inboxes(project, history, copy);
    }
    if original == project.completed_file() || original == project.failed_file() {
        return compare_archives(project, original, copy);
    }

    let original_text = read_text(project, original);
    let copy_text = read_text(project, copy);
    let only_here = if original == project.summary_file() {
        ticks_only_in(&copy_text, history)
    } else if original == project.rules_file() {
        Vec::new()
    } else {
        Vec::from_iter(action_only_in(
            &copy_text,
            original,
            &original_text,
            history,
        ))
    };
    Comparison {
        shares_content: !only_here.is_empty() || share_a_line(&original_text, &copy_text),
        only_here,
    }
}

/// An entry is shared if it is in the inbox or has been worked on. So is a file's first line.
fn compare_inboxes(project: &Project, history: &History, copy: &str) -> Comparison {
    let inbox_text = read_text(project, &project.config.inbox);
    let copy_text = read_text(project, copy);
    let entries = |text: &str| {
        let parsed = inbox::read(&project.config.inbox, text, &project.config);
        [parsed.items, parsed.invalid].concat()
    };

    let queued: HashSet<_> = entries(&inbox_text).iter().map(Fingerprint::of).collect();
    let has_job = |key: &Key| history.job_count(key) > 0;
    let (shared, mut unshared): (Vec<Item>, Vec<Item>) =
        entries(&copy_text).into_iter().partition(|item| {
            let fingerprint = Fingerprint::of(item);
            queued.contains(&fingerprint)
                || has_job(&item.key)
                || history
                    .sightings(fingerprint)
                    .iter()
                    .any(|seen| has_job(&seen.key))
        });
    let mut listed = HashSet::new();
    unshared.retain(|item| listed.insert(Fingerprint::of(item)));

    let first_line = inbox_text.lines().next().filter(|line| has_words(line));
    let starts_alike = first_line.is_some() && first_line == copy_text.lines().next();
    Comparison {
        shares_content: starts_alike || !shared.is_empty(),
        only_here: unshared.into_iter().map(|item| item.title).collect(),
    }
}

/// An entry is shared if `archive` or one of the full archives before it holds it.
fn compare_archives(project: &Project, archive: &str, copy: &str) -> Comparison {
    let mut unshared = inbox::archived_items(&read_archive(project, copy), |_| true);
    let count = unshared.len();

    let (dir, name) = split_path(archive);
    let mut names = file_names(project, dir);
    names.retain(|other| other == name || layout::is_rolled_archive(name, other));
    // The newest comes first, and usually has them all.
    for name in names.iter().rev() {
        if unshared.is_empty() {
            break;
        }
        let text = read_archive(project, &format!("{dir}{name}"));
        let wanted: HashSet<&Key> = unshared.iter().map(|item| &item.key).collect();
        let found = inbox::archived_items(&text, |key| wanted.contains(key));
        let found: HashSet<Key> = found.into_iter().map(|item| item.key).collect();
        unshared.retain(|item| !found.contains(&item.key));
    }

    Comparison {
        shares_content: unshared.len() < count,
        only_here: unshared.into_iter().map(|item| item.title).collect(),
    }
}

/// The `next_action` of a copy of the design at `path`, unless the design has it or has run it.
fn action_only_in(copy: &str, path: &str, original: &str, history: &History) -> Option<String> {
    let item_in = |text: &str| match design::read(path, text).0 {
        Design::Queued(item) | Design::Invalid(item) => Some(item),
        Design::Idle | Design::Review { .. } => None,
    };

    let item = item_in(copy)?;
    let is_queued = item_in(original).is_some_and(|queued| queued.key == item.key);
    (!is_queued && history.job_count(&item.key) == 0).then(|| format!("next_action: {}", item.text))
}

/// Headings do not count, since unrelated files have the same ones.
fn share_a_line(one: &str, other: &str) -> bool {
    let lines: HashSet<&str> = one.lines().collect();
    other
        .lines()
        .any(|line| has_words(line) && !line.starts_with('#') && lines.contains(line))
}

fn has_words(line: &str) -> bool {
    line.contains(char::is_alphanumeric)
}

/// The ticked lines of a copy of the summary, if it has any that are still to be carried out.
fn ticks_only_in(page: &str, history: &History) -> Vec<String> {
    if ticks::read_ticks(page, history).actions.is_empty() {
        return Vec::new();
    }

    page.lines()
        .filter_map(|line| {
            let line = line.trim_start().trim_start_matches(['-', '*', '+', ' ']);
            let label = line.strip_prefix("[x]").or(line.strip_prefix("[X]"))?;
            let label = label.split_once("<!--").map_or(label, |(label, _)| label);
            Some(format!("a tick on {}", text::one_line(label.trim())))
        })
        .collect()
}

/// A copy that cannot be read is still named, so an error here needs no report.
fn read_text(project: &Project, path: &str) -> String {
    document::read(&project.root, path, limits::MAX_INBOX_BYTES)
        .log_debug()
        .flatten()
        .filter(|text| size_guard::check(path, text).is_ok())
        .unwrap_or_default()
}

/// Like [`read_text`]. An archive is only searched for markers, so its shape needs no guard.
fn read_archive(project: &Project, path: &str) -> String {
    document::read(&project.root, path, limits::MAX_INBOX_BYTES)
        .log_debug()
        .flatten()
        .unwrap_or_default()
}
