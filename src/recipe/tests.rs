//! Plans jobs and follows their progress, with an in-memory history and no worker.

use serde_json::json;

use super::*;
use crate::model::stored::{AttemptResult, Event, ItemOptions, Matched, Verdict};
use crate::schedule::fixture::{self, Fixture};
use crate::schedule::start_events;

const TITLE: &str = "Tea";

/// One opened job, whose tasks get one attempt each.
struct OpenJob(Fixture);

impl OpenJob {
    /// `files` are what the item's `each` matches.
    fn new(files: &[&str], set_options: impl FnOnce(&mut ItemOptions)) -> Self {
        let mut fixture = Fixture::new("attempts = 1\nconcurrency = 2", Vec::new());
        let item = fixture::entry_with(TITLE, set_options);

        let mut plan = plan::from_options(&fixture.project, &item, None).unwrap();
        if !files.is_empty() {
            let matched = Matched {
                pattern: "*".to_owned(),
                files: files.iter().map(|&file| file.to_owned()).collect(),
            };
            plan::split_files(&mut plan, &fixture.project, matched);
        }

        let context = fixture.context();
        let events = start_events::job_opened(context, &item.into(), plan, |_| false, None);
        fixture.record_all(events);
        Self(fixture)
    }

    fn end(&mut self, task: &str, result: impl Into<AttemptResult>) {
        self.0.record(Event::Started {
            key: fixture::key(TITLE),
            task: task.to_owned(),
            start: self.0.local_start("test", None),
        });
        self.0.record(Event::Ended {
            key: fixture::key(TITLE),
            task: task.to_owned(),
            result: Box::new(result.into()),
        });
    }

    fn pending(&self) -> Vec<String> {
        match progress(self.0.job(TITLE)) {
            JobProgress::Pending(tasks) => tasks.into_iter().map(|task| task.id).collect(),
            JobProgress::Done(outcome) => panic!("the job has ended: {outcome:?}"),
        }
    }

    fn outcome(&self) -> Outcome {
        match progress(self.0.job(TITLE)) {
            JobProgress::Done(outcome) => outcome,
            JobProgress::Pending(tasks) => panic!("the job has tasks: {tasks:?}"),
        }
    }
}

fn success_with(report: serde_json::Value) -> AttemptResult {
    let mut result = AttemptResult::from(Verdict::Succeeded);
    for (field, value) in report.as_object().unwrap() {
        result.report.extra.insert(field.clone(), value.clone());
    }
    result
}

#[test]
fn a_loop_runs_again_until_every_reviewer_approves() {
    let mut job = OpenJob::new(&[], |options| options.recipe = Some("assess".to_owned()));
    assert_eq!(job.pending(), ["analyst-1"]);

    job.end("analyst-1", Verdict::Succeeded);
    assert_eq!(job.pending(), ["reviewer-1", "fact_checker-1"]);

    job.end("reviewer-1", success_with(json!({"approved": false})));
    assert_eq!(job.pending(), ["fact_checker-1"]);

    job.end("fact_checker-1", success_with(json!({"approved": true})));
    assert_eq!(job.pending(), ["analyst-2"]);

    job.end("analyst-2", Verdict::Succeeded);
    job.end("reviewer-2", success_with(json!({"approved": true})));
    job.end("fact_checker-2", success_with(json!({"approved": true})));

    let outcome = job.outcome();
    assert_eq!(outcome.state, State::Completed);
    assert_eq!(outcome.page.unwrap(), "analysis.md");
    assert_eq!(outcome.facts, ["analyst passed in round 2"]);
}

#[test]
fn one_completed_iteration_completes_the_job_and_needs_no_synthesis() {
    let mut job = OpenJob::new(&[], |options| {
        options.iterations = Some(2);
        options.synthesis = Some(true);
    });
    assert_eq!(job.pending(), ["iteration-1", "iteration-2"]);

    job.end("iteration-1", fixture::failure("it broke"));
    job.end("iteration-2", Verdict::Succeeded);

    let outcome = job.outcome();
    assert_eq!(outcome.state, State::Completed);
    assert_eq!(outcome.facts, ["partial: 1 of 2 iterations completed"]);
    assert!(outcome.attention.unwrap().contains("iteration 1: it broke"));
}

#[test]
fn the_files_of_a_failed_part_each_get_a_task_of_their_own() {
    let mut job = OpenJob::new(&["a", "b", "c", "d"], |_| {});
    assert_eq!(job.pending(), ["part-1", "part-2"]);

    job.end("part-2", fixture::failure("it broke"));

    assert_eq!(job.pending(), ["part-1", "file-3", "file-4"]);
}
