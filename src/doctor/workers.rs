//! A worker's program, bill and check. Of its programs only an agent is started, and only to give its version.

use std::path::Path;

use super::{Doctor, Level, PROMPT, Topic};
use crate::base::error::Result;
use crate::base::text;
use crate::fs::lock::FileLock;
use crate::model::config::{Worker, Workspace};
use crate::model::layout::STATE_DIR;
use crate::model::stored::Kind;
use crate::process::program;
use crate::runner::progress_log;
use crate::schedule::budget::dollars;
use crate::worker::kinds;

/// The versions that `scripts/real-agents` pins. An older one may lack a flag that fbatch passes.
const TRIED: [(Kind, &str); 2] = [(Kind::Claude, "2.1.358"), (Kind::Codex, "0.177.3")];

/// The first dotted number in `words`.
fn version(words: &str) -> Option<Vec<u32>> {
    let parts = |word: &str| {
        word.split(['.', '-'])
            .map_while(|part| part.parse().ok())
            .collect::<Vec<_>>()
    };
    words
        .split_whitespace()
        .map(parts)
        .find(|parts| parts.len() > 1)
}

impl Doctor<'_> {
    pub(super) fn program(&mut self, name: &str, worker: &Worker) {
        let (level, words) = self.find(worker).unwrap_or_else(|why| (Level::Error, why));
        let described = progress_log::describe_worker(name, worker);
        let described = described
            .strip_prefix(&format!("worker {name}: "))
            .unwrap_or(&described);
        self.say_of(name, Topic::Worker, level, format!("{words}\n{described}"));
    }

    fn find(&self, worker: &Worker) -> Result<(Level, String), String> {
        let root = &self.snapshot.project.root;
        let mut argv = kinds::program(worker);
        let Some(name) = argv.first() else {
            return kinds::readiness(worker).map(|words| (Level::Ok, words));
        };
        let missing =
            || format!("`{name}` is not found; install it, or fix the worker's `command`");
        let path = program::find(name, &[root])
            .ok_or_else(missing)?
            .display()
            .to_string();
        let Some((_, tried)) = TRIED.iter().find(|(kind, _)| *kind == worker.kind) else {
            return Ok((Level::Ok, path));
        };
        argv.push("--version".to_owned());
        let said = self.trials.run(&argv, worker, root, PROMPT);
        let said =
            said.map_err(|why| format!("`{}` failed: {why}", text::display_command(&argv)))?;
        let said = said.lines().next_back().unwrap_or_default();
        Ok(match version(said) {
            None => (Level::Warning, format!("{path} gives no version")),
            found if found < version(tried) => (
                Level::Warning,
                format!("{path}, {said}, is older than {tried}, which fbatch was tried with"),
            ),
            _ => (Level::Ok, format!("{path}, {said}")),
        })
    }

    pub(super) fn billing(&mut self, name: &str, worker: &Worker) {
        let config = &self.snapshot.project.config;
        let run = self.snapshot.history.open_run(self.now);
        let left = (config.budget_usd - run.map_or(0.0, |run| run.charged_usd)).max(0.0);
        let used = run
            .and_then(|run| run.tokens.get(name))
            .copied()
            .unwrap_or(0);
        let has_key = worker.kind == Kind::Codex || worker.api_key_env.is_some();
        let (level, bound) = match (worker.kind, worker.budget_tokens) {
            (Kind::Command | Kind::Shell, _) => return,
            (_, Some(budget)) => (
                Level::Ok,
                format!("; {} of {budget} tokens left", budget.saturating_sub(used)),
            ),
            _ if !worker.is_metered() && worker.allow_overage => (
                Level::Warning,
                "; no budget bounds overage, so cap it in your account".to_owned(),
            ),
            _ if !worker.is_metered() => (Level::Ok, String::new()),
            (Kind::Claude, _) => (Level::Ok, format!("; {} of the budget left", dollars(left))),
            _ if has_key => (
                Level::Warning,
                "; if it reports no dollars, only `budget_tokens` bounds it".to_owned(),
            ),
            _ => (Level::Ok, String::new()),
        };
        self.say_of(
            name,
            Topic::Billing,
            level,
            kinds::describe_billing(worker) + &bound,
        );
    }

    pub(super) fn check(&mut self, name: &str, worker: &Worker, run: bool) {
        let shown = text::display_command(&worker.check);
        let (level, words) = match (worker.check.is_empty(), worker.setup.is_empty()) {
            (true, true) if worker.kind.is_agent() => (
                Level::Warning,
                "it has no `check`, so only the agent's word says that work is done".to_owned(),
            ),
            (true, true) => return,
            _ if !run => (Level::Warning, "not run, as asked".to_owned()),
            (unchecked, _) => match self.try_workspace(worker) {
                Ok((_, Ok(()))) if unchecked => (
                    Level::Warning,
                    "its setup passes, but it has no `check`".to_owned(),
                ),
                Ok((place, Ok(()))) => (Level::Ok, format!("`{shown}` passes {place}")),
                Ok((place, Err(why))) => {
                    (Level::Error, format!("{place}, before any change, {why}"))
                }
                Err(error) => (
                    Level::Error,
                    format!("its worktree cannot be made: {error}"),
                ),
            },
        };
        self.say_of(name, Topic::Check, level, words);
    }

    /// Runs what an attempt would, but for the worker itself. Returns where, and how it went.
    fn try_workspace(&self, worker: &Worker) -> Result<(&'static str, Result<(), String>)> {
        let project = &self.snapshot.project;
        let run = |what: &str, argv: &[String], folder: &Path| {
            if argv.is_empty() {
                return Ok(());
            }
            tracing::info!("running {}", text::display_command(argv));
            let ran = self
                .trials
                .run(argv, worker, folder, project.config.timeout);
            ran.map(drop)
                .map_err(|why| format!("the {what} `{}` fails: {why}", text::display_command(argv)))
        };
        let check = |folder: &Path| run("check", &worker.check, folder);
        Ok(match (worker.workspace(), &self.repo) {
            (Workspace::InPlace, _) => ("in the project's folder", check(&project.root)),
            (Workspace::Worktree, None) => ("in an empty folder", check(self.trials.out_dir())),
            (Workspace::Worktree, Some(repo)) => {
                let _turn = FileLock::wait(&project.state_dir(), "doctor.lock")?;
                let visit = |folder: &Path| {
                    run("setup", &worker.setup, folder).and_then(|()| check(folder))
                };
                let folder = Path::new(STATE_DIR).join("fbatch-doctor");
                (
                    "in a new worktree",
                    repo.visit_head(&folder, &worker.copy, visit)?,
                )
            }
        })
    }
}
