//! Finds the conflict copies of the user's files, whether fbatch or a sync tool made them.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::base::error::LogErr;
use crate::base::{limits, text};
use crate::fs::{dir, document};
use crate::model::history::History;
use crate::model::project::Project;
use crate::model::stored::{Item, Key};
use crate::project::sources::is_scratch;
use crate::report::summary::ConflictCopy;
use crate::report::ticks;
use crate::source::{copy_names, inbox, size_guard};

/// Lists the copies of the inbox, the files beside it and the designs that have had work.
pub fn conflict_copies(project: &Project, history: &History) -> Vec<ConflictCopy> {
    let inbox = &project.config.inbox;
    let summary = project.summary_file();
    let own_files = BTreeSet::from([
        inbox.clone(),
        summary.clone(),
        project.rules_file(),
        project.completed_file(),
        project.failed_file(),
    ]);
    let designs: BTreeSet<&String> = history
        .jobs()
        .filter(|job| job.item.is_design())
        .map(|job| &job.item.source)
        .collect();

    let mut listings = BTreeMap::new();
    let mut copies = Vec::new();
    for original in own_files.iter().chain(designs) {
        let (dir, name) = original.split_at(original.rfind('/').map_or(0, |slash| slash + 1));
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
            let is_certain = is_scratch(copy);
            if !is_certain && !own_files.contains(original) {
                continue;
            }

            let path = format!("{dir}{copy}");
            let only_here = if original == inbox {
                entries_only_in(project, history, &path)
            } else if *original == summary {
                ticks_only_in(project, history, &path)
            } else {
                Vec::new()
            };
            copies.push(ConflictCopy { path, only_here });
        }
    }
    copies
}

fn file_names(project: &Project, dir: &str) -> Vec<String> {
    let entries = dir::list(&project.path(dir)).log_err().unwrap_or_default();
    let mut names: Vec<String> = entries
        .iter()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort_unstable();
    names
}

/// The titles of the copy's entries that are not in the inbox and have never been worked on.
fn entries_only_in(project: &Project, history: &History, copy: &str) -> Vec<String> {
    let content_key = |item: &Item| Key::of_entry("", &item.title, &item.text);
    let mut known: HashSet<Key> = entries(project, &project.config.inbox)
        .iter()
        .map(content_key)
        .collect();
    known.extend(history.jobs().map(|job| content_key(&job.item)));

    entries(project, copy)
        .into_iter()
        .filter(|item| history.job_count(&item.key) == 0 && known.insert(content_key(item)))
        .map(|item| item.title)
        .collect()
}

fn entries(project: &Project, path: &str) -> Vec<Item> {
    let parsed = inbox::read(path, &read_text(project, path), &project.config);
    [parsed.items, parsed.invalid].concat()
}

/// The ticked lines of a copy of the summary, if it has any that are still to be carried out.
fn ticks_only_in(project: &Project, history: &History, copy: &str) -> Vec<String> {
    let page = read_text(project, copy);
    if ticks::read_ticks(&page, history).actions.is_empty() {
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
