//! Command-line overrides of a project's configuration.

use crate::base::error::{Error, Result};
use crate::base::text;
use crate::model::config::{Config, Worker};
use crate::model::project::Project;
use crate::model::stored::Kind;

/// What the command line changes in the configuration, for one runner.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub concurrency: Option<usize>,
    /// The default worker: a configured name, or an agent that needs no configuration.
    pub worker: Option<String>,
    /// A command to use as the default worker. It takes precedence over `worker`.
    pub command: Vec<String>,
}

/// Applies `overrides` to `project`, and checks that it then has a worker.
pub fn for_running(mut project: Project, overrides: &Overrides) -> Result<Project> {
    if let Some(concurrency) = overrides.concurrency {
        project.config.concurrency = concurrency;
    }

    if !overrides.command.is_empty() {
        use_command(&mut project.config, &overrides.command);
    } else if let Some(name) = &overrides.worker {
        use_worker(&mut project, name)?;
    }

    if project.config.workers.is_empty() {
        return Err(Error::usage(
            "no worker is configured; run `fbatch init`, pass `--worker claude` or \
             `--worker codex`, or give a command: `fbatch run -- ./my-script`",
        ));
    }
    Ok(project)
}

/// Makes `command` the default worker, named after its program.
fn use_command(config: &mut Config, command: &[String]) {
    let mut name = text::display_command(&command[..1]);
    if config.workers.contains_key(&name) {
        name = format!("-- {name}");
    }

    let worker = Worker {
        command: command.to_vec(),
        ..Worker::default()
    };
    config.workers.insert(name.clone(), worker);
    config.worker = Some(name);
}

/// Makes the worker or agent `name` the default worker.
fn use_worker(project: &mut Project, name: &str) -> Result<()> {
    if !project.config.workers.contains_key(name) {
        let Some(kind) = Kind::agents().find(|kind| kind.name() == name) else {
            let help = project.help_for_unknown_worker(name);
            return Err(Error::usage(format!("there is no worker `{name}`; {help}")));
        };
        let worker = Worker {
            kind,
            ..Worker::default()
        };
        project.config.workers.insert(name.to_owned(), worker);
    }

    project.config.worker = Some(name.to_owned());
    Ok(())
}
