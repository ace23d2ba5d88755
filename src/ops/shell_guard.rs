//! Keeps a client's text from reaching a `shell` worker, unless `mcp.allow_shell` is set.

use super::{OpsError, OpsResult};
use crate::model::config::Config;
use crate::model::history::History;
use crate::model::project::Project;
use crate::model::stored::Item;

/// Who supplies the text of an entry or an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requester {
    /// The user, who could run any command anyway.
    User,
    /// An MCP client, whose text must not be run as a script.
    Client,
}

/// The worker to write into a client's entry: the one that it named, or else the default.
///
/// Naming it keeps a later change of the default, or a runner with a default of its own, from
/// sending the entry elsewhere.
pub fn worker_for_client(project: &Project, named: Option<String>) -> OpsResult<String> {
    named
        .or_else(|| project.config.default_worker().map(str::to_owned))
        .ok_or_else(|| OpsError::NoDefaultWorker {
            help: project.help_for_unknown_worker(""),
        })
}

/// Checks an entry as a runner will read it, which may differ from how the client described it.
pub(super) fn check_entry(project: &Project, item: &Item, requester: Requester) -> OpsResult<()> {
    if requester == Requester::User {
        return Ok(());
    }

    let name = item.options.worker.as_deref().unwrap_or_default();
    if !project.config.workers.contains_key(name) {
        return Err(OpsError::UnknownWorker {
            name: name.to_owned(),
            help: project.help_for_unknown_worker(name),
        });
    }
    check_worker_and_fallbacks(&project.config, name)
}

/// Checks the worker that a note is for.
pub(super) fn check_worker(project: &Project, name: &str, requester: Requester) -> OpsResult<()> {
    match requester {
        Requester::User => Ok(()),
        Requester::Client => check_worker_and_fallbacks(&project.config, name),
    }
}

/// Checks every job that has asked the question, since the answer goes to all of them.
pub(super) fn check_answer(
    project: &Project,
    history: &History,
    question_id: &str,
    requester: Requester,
) -> OpsResult<()> {
    if requester == Requester::User {
        return Ok(());
    }

    let config = &project.config;
    for job in history.active() {
        if job
            .open_questions()
            .all(|question| question.id() != question_id)
        {
            continue;
        }

        // The runner may have had other workers than the file has now.
        for attempt in job.attempts() {
            if attempt.start.kind.capabilities().runs_item_text() {
                check_shell_is_allowed(config, &attempt.start.worker)?;
            }
            check_worker_and_fallbacks(config, &attempt.start.worker)?;
        }
        if let Some(name) = project.worker_of(&job.item) {
            check_worker_and_fallbacks(config, name)?;
        }
    }
    Ok(())
}

fn check_worker_and_fallbacks(config: &Config, first: &str) -> OpsResult<()> {
    let mut next = config.workers.get_key_value(first);

    // The bound ends a cycle of fallbacks.
    for _ in 0..config.workers.len() {
        let Some((name, worker)) = next else { break };
        if worker.kind.capabilities().runs_item_text() {
            return check_shell_is_allowed(config, name);
        }
        next = worker
            .fallback
            .as_ref()
            .and_then(|fallback| config.workers.get_key_value(fallback));
    }
    Ok(())
}

fn check_shell_is_allowed(config: &Config, worker: &str) -> OpsResult<()> {
    if config.mcp.allow_shell {
        Ok(())
    } else {
        Err(OpsError::ShellNotAllowed {
            worker: worker.to_owned(),
        })
    }
}
