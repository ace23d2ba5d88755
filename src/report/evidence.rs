//! Evidence: facts about a result that fbatch established itself, unlike a worker's claims.
//!
//! To add a kind of evidence, add a variant to [`Evidence`], collect it in [`of_job`] and describe
//! it in [`Evidence::to_markdown`]. The summary shows it beside each result.

use crate::base::text;
use crate::model::history::Job;

/// One fact that supports or undermines a job's result.
#[derive(Debug, PartialEq)]
pub enum Evidence<'a> {
    /// fbatch ran the check after the last call of `total` tasks, and `passed` of them passed.
    Check {
        command: &'a [String],
        passed: usize,
        total: usize,
    },
    /// fbatch executed the notebook that the worker wrote.
    NotebookExecuted,
}

impl Evidence<'_> {
    /// A short phrase, such as "checked by `cargo test`".
    pub fn to_markdown(&self) -> String {
        match *self {
            Self::Check {
                command,
                passed,
                total,
            } => {
                let command = text::code_span(&text::display_command(command));
                if passed == total {
                    format!("checked by {command}")
                } else if passed == 0 {
                    format!("failed {command}")
                } else {
                    format!("{passed} of {total} passed {command}")
                }
            }
            Self::NotebookExecuted => "executed by fbatch".to_owned(),
        }
    }
}

/// Collects the evidence about a job. It is empty if fbatch checked nothing.
pub fn of_job(job: &Job) -> Vec<Evidence<'_>> {
    let mut evidence = Vec::new();
    // A check says more than an execution, so it takes its place.
    evidence.extend(check(job).or_else(|| notebook_execution(job)));
    evidence
}

fn check(job: &Job) -> Option<Evidence<'_>> {
    let checks: Vec<_> = job
        .last_attempts()
        .filter(|(_, attempt)| !attempt.start.builtin_step)
        .filter_map(|(_, attempt)| attempt.result()?.check.as_ref())
        .collect();

    Some(Evidence::Check {
        command: &checks.first()?.command,
        passed: checks.iter().filter(|check| check.passed()).count(),
        total: checks.len(),
    })
}

fn notebook_execution(job: &Job) -> Option<Evidence<'_>> {
    job.results()
        .filter_map(|result| result.finding.as_ref())
        .any(|finding| finding.page.is_some())
        .then_some(Evidence::NotebookExecuted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_vouches_for_a_job_only_if_every_task_passed() {
        let command = &["make".to_owned(), "test".to_owned()];
        let describe = |passed| {
            Evidence::Check {
                command,
                passed,
                total: 3,
            }
            .to_markdown()
        };

        assert_eq!(describe(3), "checked by `make test`");
        assert_eq!(describe(2), "2 of 3 passed `make test`");
        assert_eq!(describe(0), "failed `make test`");
    }
}
