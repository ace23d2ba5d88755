//! Runs a worker's `setup` and `check` where an attempt would, but without the worker.

use std::path::Path;
use std::time::Duration;

use super::{Finding, Topic, WorkerChecks};
use crate::base::error::Result;
use crate::base::text;
use crate::git::{Repo, Worktrees};
use crate::model::config::{Worker, Workspace};
use crate::model::project::Project;
use crate::worker::probe::{CommandProbe, Purpose};

/// Finds out whether the worker's `setup` and `check` pass before any change.
pub fn check(
    project: &Project,
    repo: Option<&Repo>,
    probe: &CommandProbe,
    worker: &Worker,
    mode: WorkerChecks,
) -> Option<Finding> {
    if worker.check.is_empty() && worker.setup.is_empty() {
        let warning = "it has no `check`, so only the agent's word says that work is done";
        return worker
            .kind
            .capabilities()
            .is_agent
            .then(|| Topic::Check.warning(warning));
    }
    if mode == WorkerChecks::Skip {
        return Some(Topic::Check.warning("not run, as asked"));
    }

    let dry_run = DryRun {
        project,
        probe,
        worker,
    };
    Some(match (worker.workspace(), repo) {
        (Workspace::InPlace, _) => dry_run.check(&project.root, "in the project's folder"),
        (Workspace::Worktree, None) => dry_run.check(probe.out_dir(), "in an empty folder"),
        (Workspace::Worktree, Some(repo)) => {
            dry_run.check_in_worktree(repo).unwrap_or_else(|error| {
                Topic::Check.error(format!("its worktree cannot be made: {error}"))
            })
        }
    })
}

/// An attempt in which the worker does nothing.
struct DryRun<'a> {
    project: &'a Project,
    probe: &'a CommandProbe<'a>,
    worker: &'a Worker,
}

impl DryRun<'_> {
    fn check_in_worktree(&self, repo: &Repo) -> Result<Finding> {
        let location = "in a new worktree";
        let worktrees = Worktrees::new(repo);

        let finding = worktrees.with_checkout("HEAD", self.worker, |dir| {
            match self.run(Purpose::Setup, dir, location) {
                Ok(()) => self.check(dir, location),
                Err(failure) => failure,
            }
        })?;
        worktrees.remove_idle(Duration::ZERO)?;
        Ok(finding)
    }

    /// Runs the check in `dir`, which messages describe as `location`.
    fn check(&self, dir: &Path, location: &str) -> Finding {
        let argv = &self.worker.check;
        if argv.is_empty() {
            return Topic::Check.warning("its setup passes, but it has no `check`");
        }

        if let Err(failure) = self.run(Purpose::Check, dir, location) {
            return failure;
        }

        let passes = format!("`{}` passes {location}", text::display_command(argv));
        let evidence = self.probe.check_target(argv, dir);
        let doubts: Vec<&str> = evidence.iter().map(|entry| &*entry.message).collect();
        if doubts.is_empty() {
            Topic::Check.ok(passes)
        } else {
            Topic::Check.warning(format!("{passes}, but {}", doubts.join("; ")))
        }
    }

    /// Runs the command of the worker's setting for `purpose`, if it has one.
    fn run(&self, purpose: Purpose, dir: &Path, location: &str) -> Result<(), Finding> {
        let (name, argv) = match purpose {
            Purpose::Setup => ("setup", &self.worker.setup),
            Purpose::Check => ("check", &self.worker.check),
        };
        if argv.is_empty() {
            return Ok(());
        }

        let command = text::display_command(argv);
        tracing::info!("running {command}");
        match self
            .probe
            .run(argv, purpose, self.worker, dir, self.project.config.timeout)
        {
            Ok(_) => Ok(()),
            Err(error) => Err(Topic::Check.error(format!(
                "{location}, before any change, the {name} `{command}` fails: {error}"
            ))),
        }
    }
}
