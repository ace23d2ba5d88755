//! No word from a client reaches a `shell` worker, unless `mcp.allow_shell` is set.

use crate::base::error::{Error, Result};
use crate::model::config::{self, Config};
use crate::model::history::History;
use crate::model::project::Project;
use crate::model::stored::Kind;
use crate::source::inbox::{self, NewEntry};

/// The worker that a client's entry is for. It is written into the entry, so that a later change of the default, or a
/// runner with a default of its own, cannot send the entry elsewhere.
pub fn worker(project: &Project, named: Option<String>) -> Result<String> {
    let unnamed = || {
        Error::Usage(format!(
            "there is no default worker; name one: {}",
            project.help_for_unknown_worker("")
        ))
    };
    named
        .or(project.config.default_worker().map(str::to_owned))
        .ok_or_else(unnamed)
}

/// Judges the entry as a runner will read it, not as the client described it.
pub fn entry(project: &Project, draft: &NewEntry) -> Result<()> {
    let (_, item) = inbox::append("", draft, &project.config).map_err(Error::Usage)?;
    let name = item.options.worker.as_deref().unwrap_or_default();
    if !project.config.workers.contains_key(name) {
        return Err(Error::Usage(format!(
            "there is no worker `{name}`; {}",
            project.help_for_unknown_worker(name)
        )));
    }
    reach(&project.config, name)
}

/// An answer goes to every item that has asked the question, so all of them must be open to the client.
pub fn answer(project: &Project, history: &History, question: &str) -> Result<()> {
    for job in history
        .active()
        .filter(|job| job.open_questions().any(|open| open.id() == question))
    {
        // A runner may have had another default than the file's.
        if let Some(attempt) = job
            .attempts()
            .find(|attempt| attempt.start.kind == Kind::Shell)
        {
            shell(&project.config, &attempt.start.worker)?;
        }
        let ran = job.attempts().map(|attempt| attempt.start.worker.as_str());
        ran.chain(project.worker_of(&job.item))
            .try_for_each(|name| reach(&project.config, name))?;
    }
    Ok(())
}

/// Refuses a worker that is a shell, or falls back to one.
fn reach(config: &Config, name: &str) -> Result<()> {
    let fallback = |(_, worker): &(_, &config::Worker)| {
        config.workers.get_key_value(worker.fallback.as_ref()?)
    };
    let mut chain = std::iter::successors(config.workers.get_key_value(name), fallback)
        .take(config.workers.len());
    chain
        .find(|(_, worker)| worker.kind == Kind::Shell)
        .map_or(Ok(()), |(name, _)| shell(config, name))
}

fn shell(config: &Config, name: &str) -> Result<()> {
    if config.mcp.allow_shell {
        return Ok(());
    }
    Err(Error::Refused(format!(
        "this could reach the shell worker `{name}`, which is closed to MCP clients; use another worker, or ask the \
         user, who can set `allow_shell = true` under [mcp] in {}",
        config::FILE_NAME
    )))
}
