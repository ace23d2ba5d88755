//! What a waiting branch changes, and how it stands with the others, in a few words.

use std::collections::BTreeSet;

use super::writer::{Writer, quoted};
use crate::base::text;
use crate::model::history::Job;
use crate::model::stored::{Branch, Resolution};
use crate::model::survey::{BranchSurvey, ChangedFile};
use crate::report::describe;
use crate::report::summary::Summary;

const MAX_FILES_NAMED: usize = 8;
const MAX_SHARED_FILES_NAMED: usize = 3;
const MAX_ITEMS_NAMED: usize = 3;
const MAX_TITLE_CHARS: usize = 60;
const MAX_NOTE_CHARS: usize = 300;

/// The size of a job's work, for the table.
pub fn size_cell(job: &Job, summary: &Summary) -> String {
    let waiting = job.undecided_branches();
    match (&waiting[..], &job.branches()[..]) {
        ([branch], _) => size(branch, summary.survey.get(&branch.name)),
        ([], []) => String::new(),
        ([], [branch]) => describe::diffstat(branch),
        ([], branches) | (branches, _) => format!("{} branches", branches.len()),
    }
}

/// The size of all that Accept would merge.
pub fn size(branch: &Branch, survey: Option<&BranchSurvey>) -> String {
    match survey {
        Some(survey) => {
            let files = text::pluralize(survey.files.len(), "file");
            format!("{files}, {}", line_counts(&survey.files))
        }
        None => describe::diffstat(branch),
    }
}

fn line_counts(files: &[ChangedFile]) -> String {
    let insertions: usize = files.iter().map(|file| file.insertions).sum();
    let deletions: usize = files.iter().map(|file| file.deletions).sum();
    format!("+{insertions} −{deletions}")
}

/// The phrases that name a branch's files and link to its patch.
pub fn phrases(out: &Writer, survey: &BranchSurvey) -> Vec<String> {
    let mut phrases = Vec::new();
    if !survey.files.is_empty() {
        phrases.push(format!("Changes {}", file_names(&survey.files)));
    }
    phrases.extend(survey.patch.iter().map(|path| out.link("patch", path)));
    phrases
}

fn file_names(files: &[ChangedFile]) -> String {
    paths(files.iter().map(|file| &file.path), MAX_FILES_NAMED)
}

fn paths<'a>(paths: impl ExactSizeIterator<Item = &'a String>, max: usize) -> String {
    text::list_up_to(paths.map(|path| text::code_span(path)), max)
}

fn titles<'a>(titles: impl ExactSizeIterator<Item = &'a String>) -> String {
    let titles = titles.map(|title| quoted(title, MAX_TITLE_CHARS));
    text::list_up_to(titles, MAX_ITEMS_NAMED)
}

/// Says what the user last asked for, and what that changed on a branch.
pub fn last_revision(job: &Job, survey: Option<&BranchSurvey>) -> Option<String> {
    let notes: Vec<_> = job
        .follow_ups()
        .iter()
        .filter_map(|one| one.note())
        .collect();
    let mut line = format!("**Revision {}**", notes.len());

    let note = notes.last()?;
    if !note.trim().is_empty() {
        line += &format!(", {}", quoted(note, MAX_NOTE_CHARS));
    }
    match survey.and_then(|survey| survey.last_revision.as_deref()) {
        Some([]) => line += ": changed nothing",
        Some(files) => line += &format!(": changed {} ({})", file_names(files), line_counts(files)),
        None => {}
    }
    Some(line)
}

pub fn builds_on(survey: &BranchSurvey) -> Option<String> {
    (!survey.builds_on.is_empty()).then(|| {
        let earlier = titles(survey.builds_on.iter());
        format!("It builds on {earlier}. Accept merges that work too.")
    })
}

/// Says that a branch cannot be merged, if it builds on rejected work, and what to do instead.
pub fn builds_on_rejected(survey: &BranchSurvey) -> Option<String> {
    let rejected = quoted(survey.builds_on_rejected.as_ref()?, MAX_TITLE_CHARS);
    Some(format!(
        "**Cannot be merged:** it builds on {rejected}, which was rejected. Reject it too, and \
         Retry does the item without that work."
    ))
}

/// Says that an update has fitted a branch to other work, which has to be merged first.
pub fn resolution(resolution: &Resolution) -> String {
    let earlier = match &resolution.depends_on[..] {
        [] => return "Its worker has updated it.".to_owned(),
        [only] => text::code_span(only),
        several => format!("{} other branches", several.len()),
    };
    format!("Its worker has updated it to be merged after {earlier}.")
}

/// One sentence for each way in which a branch meets other work. A conflict that an update has
/// dealt with counts as a plain overlap.
pub fn overlaps(job: &Job, branch: &Branch, summary: &Summary) -> Vec<String> {
    let mut sentences = Vec::new();
    let Some(survey) = summary.survey.get(&branch.name) else {
        return sentences;
    };

    let mut unresolved = BTreeSet::new();
    if summary.has_conflict(job, branch) {
        unresolved = summary.conflicting(job, branch);
        if !survey.conflicts_with_target.is_empty() {
            let target = text::code_span(branch.target.as_deref().unwrap_or("HEAD"));
            let files = paths(survey.conflicts_with_target.iter(), MAX_SHARED_FILES_NAMED);
            sentences.push(format!("**Conflicts** with {target} in {files}."));
        }
    }

    let mut conflicting = SharedFiles::default();
    let mut clean = SharedFiles::default();
    for overlap in &survey.overlaps {
        for title in &overlap.others {
            let mut conflicts = overlap.conflicts.iter();
            if conflicts.any(|(name, other)| other == title && unresolved.contains(name)) {
                conflicting.add(&overlap.path, title);
            } else {
                clean.add(&overlap.path, title);
            }
        }
    }

    if let Some((files, others)) = conflicting.describe() {
        sentences.push(format!("**Conflicts** with {others} in {files}."));
    }
    if let Some((files, others)) = clean.describe() {
        sentences.push(format!("Overlaps in {files}, also changed by {others}."));
    }
    sentences
}

/// Some files, and the titles of the other items that change them.
#[derive(Default)]
struct SharedFiles<'a> {
    files: BTreeSet<&'a String>,
    others: BTreeSet<&'a String>,
}

impl<'a> SharedFiles<'a> {
    fn add(&mut self, path: &'a String, title: &'a String) {
        self.files.insert(path);
        self.others.insert(title);
    }

    /// Names the files and the items. Many items are only counted, since each of them would name
    /// all the rest.
    fn describe(self) -> Option<(String, String)> {
        let others = match self.others.len() {
            0 => return None,
            1..=MAX_ITEMS_NAMED => titles(self.others.into_iter()),
            count => format!("{count} other items"),
        };
        Some((
            paths(self.files.into_iter(), MAX_SHARED_FILES_NAMED),
            others,
        ))
    }
}
