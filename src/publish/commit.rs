//! Commits fbatch's own files. A commit that cannot be made fails nothing: it stays owed, and the summary says why.

use std::collections::BTreeSet;

use super::{COMMIT_LOCK, Publisher};
use crate::base::error::Result;
use crate::base::text;
use crate::fs::fingerprint;
use crate::fs::lock::FileLock;
use crate::git::{CommitOutcome, CommitRequest};
use crate::model::history::{ArchiveState, History, Job};
use crate::model::project::Project;
use crate::model::stored::{Event, FileEdit, State};
use crate::schedule::Queue;
use crate::sys::crash;

const NAMED_IN_BODY: usize = 50;

/// How much a commit is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urge {
    /// If work has finished or a decision was made, and no other process is committing.
    Owed,
    /// A runner is leaving: changed pages are reason enough, and it waits its turn.
    Last,
}

impl Publisher {
    /// Commits, and keeps the summary true about that. Returns whether a commit is still owed.
    pub fn commit_with_pages(
        &mut self,
        queue: &Queue,
        live: bool,
        troubles: &[String],
        urge: Urge,
    ) -> Result<bool> {
        // The page that says "not committed" gets committed too, so the page that follows it needs a second commit.
        let told = |history: &History| {
            (
                history.commits.error.clone(),
                history.run.as_ref().map_or(0, |run| run.notices.len()),
            )
        };
        for again in [false, true] {
            let before = told(self.ledger.history());
            self.commit(urge, again)?;
            let after = told(self.ledger.history());
            if after == before {
                break;
            }
            let _turn = self.lock()?;
            self.write_pages(queue, live, troubles)?;
            if after.0.is_some() {
                break;
            }
        }
        let commits = &self.ledger.history().commits;
        Ok(commits.pending.is_some() || commits.error.is_some())
    }

    /// Lets git pack what the commits have left. Call it when no attempt runs, since git locks their branches to pack them.
    pub fn maintain(&mut self) -> Result<()> {
        if !self.unmaintained {
            return Ok(());
        }
        let Some(_turn) = FileLock::try_take(&self.project.state_dir(), COMMIT_LOCK)? else {
            return Ok(());
        };
        self.unmaintained = false;
        self.repo()?.map_or(Ok(()), |repo| repo.maintain())
    }

    fn commit(&mut self, urge: Urge, again: bool) -> Result<()> {
        let commits = &self.ledger.history().commits;
        let for_pages = self.pages_changed && (again || urge == Urge::Last);
        if commits.pending.is_none() && commits.error.is_none() && !for_pages {
            return Ok(());
        }
        let state = self.project.state_dir();
        let turn = if urge == Urge::Last {
            Some(FileLock::wait(&state, COMMIT_LOCK)?)
        } else {
            FileLock::try_take(&state, COMMIT_LOCK)?
        };
        let Some(_turn) = turn else { return Ok(()) };
        let history = self.ledger.history();
        let mut events = Vec::new();
        let through = history.position;
        let committed = match self.repo() {
            _ if !self.project.config.git.commit => CommitOutcome::Unchanged {
                ignored: Vec::new(),
            },
            Ok(Some(repo)) => repo.commit(&request(&self.project, history)),
            Ok(None) => CommitOutcome::Unchanged {
                ignored: Vec::new(),
            },
            Err(error) => CommitOutcome::Failed(error.to_string()),
        };
        crash::point("committed");
        self.unmaintained |= matches!(committed, CommitOutcome::Done { .. });
        match committed {
            CommitOutcome::Done { ignored, .. } | CommitOutcome::Unchanged { ignored } => {
                let notice = ignored_notice(&self.project, &ignored);
                let told = |text: &String| {
                    history
                        .run
                        .iter()
                        .flat_map(|run| &run.notices)
                        .any(|(_, known)| known == text)
                };
                events.extend(
                    notice
                        .filter(|text| history.run.is_some() && !told(text))
                        .map(|text| Event::Notice { text }),
                );
                events.push(Event::Committed { through });
                self.pages_changed = false;
            }
            CommitOutcome::Deferred(reason) | CommitOutcome::Failed(reason) => {
                let reason = text::truncate(
                    &crate::base::secrets::Secrets::from_environment().mask(&reason),
                    2000,
                );
                // A hook's output may differ each time, and is still the same news.
                let first_line = |reason: &str| reason.lines().next().map(str::to_owned);
                if history.commits.error.as_deref().and_then(first_line) != first_line(&reason) {
                    events.push(Event::Uncommitted { reason });
                }
            }
        }
        self.ledger.transact(|_| Ok(events))
    }
}

fn ignored_notice(project: &Project, ignored: &[String]) -> Option<String> {
    let runs = project.inbox_sibling("runs/");
    let names: BTreeSet<_> = ignored
        .iter()
        .map(|path| {
            if path.starts_with(&runs) {
                runs.clone()
            } else {
                path.clone()
            }
        })
        .collect();
    (!names.is_empty()).then(|| {
        format!(
            "Not committed, because git ignores them: {}",
            text::list_up_to(names.into_iter(), 6)
        )
    })
}

fn request(project: &Project, history: &History) -> CommitRequest {
    let jobs: Vec<&Job> = history
        .jobs()
        .filter(|job| job.archive_state == ArchiveState::Done && !job.committed)
        .collect();
    let mut paths = vec![
        project.config.inbox.clone(),
        project.completed_file(),
        project.failed_file(),
        project.summary_file(),
        project.rules_file(),
    ];
    let finished_in = jobs
        .iter()
        .filter_map(|job| job.end.as_ref())
        .map(|finish| &finish.run);
    let runs: BTreeSet<_> = history
        .run
        .iter()
        .chain(&history.previous)
        .map(|run| &run.id)
        .chain(finished_in)
        .collect();
    for folder in runs.into_iter().map(|run| project.run_dir(run)) {
        // Its pages, but not the folders of items that are still at work.
        let entries = std::fs::read_dir(project.path(&folder))
            .into_iter()
            .flatten()
            .flatten();
        let files = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
        let names = files
            .filter_map(|entry| entry.file_name().into_string().ok())
            .filter(|name| !name.starts_with('.'));
        paths.extend(names.map(|name| format!("{folder}/{name}")));
    }
    paths.extend(
        jobs.iter()
            .filter_map(|job| job.setup.as_ref())
            .map(|place| place.folder.clone()),
    );
    let is_unchanged = |edit: &&FileEdit| {
        fingerprint::of_file(&project.path(&edit.path)).as_ref() == Some(&edit.digest)
    };
    let edits = history
        .commits
        .edits
        .iter()
        .map(|(_, edit)| edit)
        .filter(is_unchanged);
    let edited: BTreeSet<_> = edits.map(|edit| edit.path.clone()).collect();
    let message = match edited.len() {
        count @ 1.. if jobs.is_empty() => {
            format!(
                "fbatch: keep the changes so far to {}\n",
                text::pluralize(count, "file")
            )
        }
        _ => message(&jobs),
    };
    paths.extend(edited);
    let max_file_bytes = project.config.disk.max_artifact_mb.saturating_mul(1 << 20);
    CommitRequest {
        paths,
        max_file_bytes,
        message,
    }
}

fn message(jobs: &[&Job]) -> String {
    let ended: Vec<_> = jobs
        .iter()
        .filter_map(|job| Some((job.outcome()?.state, text::one_line(&job.item.title))))
        .collect();
    let line = |(state, title): &(State, String), most| {
        format!("{state} \"{}\"", text::truncate(title, most))
    };
    match ended.as_slice() {
        [] => "fbatch: update the summary\n".to_owned(),
        [only] => format!("fbatch: {}\n", line(only, 52)),
        several => {
            let counts = [
                State::Completed,
                State::Failed,
                State::Cancelled,
                State::Skipped,
            ]
            .map(|state| {
                (
                    several.iter().filter(|(ended, _)| *ended == state).count(),
                    state,
                )
            });
            let counts: Vec<_> = counts
                .iter()
                .filter(|(n, _)| *n > 0)
                .map(|(n, state)| format!("{n} {state}"))
                .collect();
            let named: String = several
                .iter()
                .take(NAMED_IN_BODY)
                .map(|one| format!("- {}\n", line(one, 100)))
                .collect();
            let more = (several.len() > NAMED_IN_BODY)
                .then(|| format!("- and {} more\n", several.len() - NAMED_IN_BODY));
            format!(
                "fbatch: {}\n\n{named}{}",
                counts.join(", "),
                more.unwrap_or_default()
            )
        }
    }
}
