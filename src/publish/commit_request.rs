//! Chooses the files and the message of a commit.

use std::collections::BTreeSet;

use super::rollover::rolled_archives;
use crate::base::error::Result;
use crate::base::text;
use crate::fs::{dir, fingerprint};
use crate::git::CommitRequest;
use crate::model::history::{History, Job};
use crate::model::project::Project;
use crate::model::stored::State;

const MAX_JOBS_IN_BODY: usize = 50;
const MAX_SUBJECT_TITLE_CHARS: usize = 52;
const MAX_BODY_TITLE_CHARS: usize = 100;

/// Describes a commit of fbatch's own files and of every archived job that has none yet.
pub(super) fn build(project: &Project, history: &History) -> Result<CommitRequest> {
    let jobs: Vec<&Job> = history.jobs().filter(|job| job.awaits_commit()).collect();

    let mut paths = vec![
        project.config.inbox.clone(),
        project.completed_file(),
        project.failed_file(),
        project.summary_file(),
        project.rules_file(),
    ];
    paths.extend(rolled_archives(project)?);

    let mut runs: BTreeSet<_> = history
        .run
        .iter()
        .chain(history.previous.iter().filter(|run| !run.is_committed()))
        .map(|run| &run.id)
        .collect();
    runs.extend(
        jobs.iter()
            .filter_map(|job| job.end.as_ref())
            .map(|end| &end.run),
    );
    for run in runs {
        paths.extend(run_pages(project, run)?);
    }
    paths.extend(
        jobs.iter()
            .filter_map(|job| job.setup.as_ref())
            .map(|setup| setup.folder.clone()),
    );

    let edited = files_edited_only_by_fbatch(project, history);
    let message = if jobs.is_empty() && !edited.is_empty() {
        let files = text::pluralize(edited.len(), "file");
        format!("fbatch: keep the changes so far to {files}\n")
    } else {
        let jobs: Vec<_> = jobs.into_iter().filter_map(EndedJob::new).collect();
        message(&jobs)
    };
    paths.extend(edited);

    Ok(CommitRequest {
        paths,
        max_file_bytes: project.config.disk.max_artifact_bytes(),
        message,
    })
}

/// The files directly in a run's directory. Its subdirectories may belong to unfinished jobs.
fn run_pages(project: &Project, run: &str) -> Result<Vec<String>> {
    let run_dir = project.run_dir(run);
    let pages = dir::list(&project.path(&run_dir))?
        .into_iter()
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| !name.starts_with('.'))
        .map(|name| format!("{run_dir}/{name}"))
        .collect();
    Ok(pages)
}

/// The user's files that fbatch has edited, and that nobody has changed since.
fn files_edited_only_by_fbatch(project: &Project, history: &History) -> BTreeSet<String> {
    history
        .commits
        .edits
        .iter()
        .map(|(_, edit)| edit)
        .filter(|edit| {
            fingerprint::of_file(&project.path(&edit.path)).as_ref() == Some(&edit.digest)
        })
        .map(|edit| edit.path.clone())
        .collect()
}

/// What a commit message says of one job.
struct EndedJob<'a> {
    state: State,
    title: &'a str,
}

impl<'a> EndedJob<'a> {
    fn new(job: &'a Job) -> Option<Self> {
        Some(Self {
            state: job.outcome()?.state,
            title: &job.item.title,
        })
    }

    fn describe(&self, max_title_chars: usize) -> String {
        let title = text::truncate(&text::one_line(self.title), max_title_chars);
        format!("{} \"{title}\"", self.state)
    }
}

fn message(jobs: &[EndedJob]) -> String {
    match jobs {
        [] => "fbatch: update the summary\n".to_owned(),
        [job] => format!("fbatch: {}\n", job.describe(MAX_SUBJECT_TITLE_CHARS)),
        _ => format!("fbatch: {}\n\n{}", count_by_state(jobs), list_jobs(jobs)),
    }
}

fn count_by_state(jobs: &[EndedJob]) -> String {
    let mut counts = Vec::new();
    for state in [
        State::Completed,
        State::Failed,
        State::Cancelled,
        State::Skipped,
    ] {
        let count = jobs.iter().filter(|job| job.state == state).count();
        if count > 0 {
            counts.push(format!("{count} {state}"));
        }
    }
    counts.join(", ")
}

fn list_jobs(jobs: &[EndedJob]) -> String {
    let mut list = String::new();
    for job in jobs.iter().take(MAX_JOBS_IN_BODY) {
        list += &format!("- {}\n", job.describe(MAX_BODY_TITLE_CHARS));
    }
    if jobs.len() > MAX_JOBS_IN_BODY {
        list += &format!("- and {} more\n", jobs.len() - MAX_JOBS_IN_BODY);
    }
    list
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(state: State, title: &str) -> EndedJob<'_> {
        EndedJob { state, title }
    }

    #[test]
    fn one_job_is_named_in_the_subject() {
        assert_eq!(
            message(&[job(State::Failed, "Fix\nit")]),
            "fbatch: failed \"Fix it\"\n"
        );
    }

    #[test]
    fn several_jobs_are_counted_in_the_subject_and_listed_in_the_body() {
        let jobs = [job(State::Failed, "A"), job(State::Completed, "B")];

        assert_eq!(
            message(&jobs),
            "fbatch: 1 completed, 1 failed\n\n- failed \"A\"\n- completed \"B\"\n"
        );
    }

    #[test]
    fn a_long_list_is_cut() {
        let jobs: Vec<_> = (0..MAX_JOBS_IN_BODY + 3)
            .map(|_| job(State::Completed, "A"))
            .collect();

        assert!(message(&jobs).ends_with("- completed \"A\"\n- and 3 more\n"));
    }
}
