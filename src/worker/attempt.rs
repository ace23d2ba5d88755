//! One attempt, in order: workspace, worker, branch, check, artifacts. Whatever goes wrong becomes an [`Ending`].

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::CLAIM_VARIABLE;
use super::artifact_globs::{self, ArtifactScan};
use super::edits::{self, Before};
use super::output_dir::OutputDir;
use super::supervisor::SupervisorContext;
use crate::base::error::{Error, IoContext, Result};
use crate::base::text;
use crate::fs::lock;
use crate::git::{Repo, Worktree, WorktreeSpec};
use crate::model::assignment::{Assignment, Requirements, TaskAction, WorkDir, WorkerRequest};
use crate::model::layout::OUTPUT;
use crate::model::stored::{
    Artifact, AttemptResult, Check, Event, Outage, PausedUntil, Session, Verdict,
};
use crate::process::capture::{self, AttemptLog, OutputSpool, TailBuffer};
use crate::process::child::{
    self, KillReason, OutputListener, OutputStream, ProcessExit, ProcessLimits,
};
use crate::process::program;
use crate::recipe::{prompt, schema};

/// Hears what must be known before the attempt is over.
pub trait AttemptObserver {
    fn on_session(&mut self, session: Session);
    fn on_activity(&mut self, activity: &str);
    /// An event to record together with the attempt's end.
    fn record_at_end(&mut self, event: Event);
    /// Called about once a second while a process runs.
    fn on_tick(&mut self);
    /// The result cannot be written until the disk takes it.
    fn on_disk_full(&mut self, _cause: &Error) {}
}

/// An attempt under way.
pub struct AttemptRun<'a> {
    pub post: &'a SupervisorContext,
    pub assignment: &'a Assignment,
    pub witness: &'a mut dyn AttemptObserver,
    pub log: AttemptLog,
    pub out: PathBuf,
    /// Files that its processes are told of, beside the assignment's variables.
    pub variables: Vec<(&'static str, PathBuf)>,
    pub ending: AttemptResult,
}

pub fn run_attempt(
    post: &SupervisorContext,
    assignment: &Assignment,
    witness: &mut dyn AttemptObserver,
) -> AttemptResult {
    let began = Instant::now();
    let log = AttemptLog::new(
        &post.state_dir,
        post.root.join(&assignment.log_file),
        megabytes(assignment.disk.max_log_mb),
    );
    let out = post.root.join(&assignment.output_dir);
    let mut attempt = AttemptRun {
        post,
        assignment,
        witness,
        log,
        out,
        variables: Vec::new(),
        ending: Verdict::Succeeded.into(),
    };
    let done = match &assignment.action {
        TaskAction::CallWorker(summons) => attempt.work(summons),
        TaskAction::Merge(branch) => attempt.merge(branch),
        TaskAction::CombineBranches(parts) => attempt.gather(parts),
        TaskAction::InstallPackages(packages) => attempt.provide(packages),
        TaskAction::RunNotebook(execution) => attempt.execute(execution),
        TaskAction::Fail(cause) => Err(Verdict::Fatal {
            cause: cause.clone(),
        }),
    };
    if let Err(verdict) = done {
        attempt.ending.verdict = verdict;
    }
    attempt.ending.elapsed_ms = began.elapsed().as_millis() as u64;
    post.secrets.mask_value(attempt.ending)
}

pub fn megabytes(count: u64) -> u64 {
    count.saturating_mul(1 << 20)
}

pub use super::verdict::worker_unavailable;

impl<'a> AttemptRun<'a> {
    fn work(&mut self, summons: &WorkerRequest) -> Result<(), Verdict> {
        let post = self.post;
        let assignment = self.assignment;
        let out = self.out.clone();
        let check = &assignment.worker.check;
        let demands = &summons.requirements;
        // Better found out before the worker is paid.
        let missing = |check: &[String]| {
            check
                .first()
                .filter(|name| !name.contains('/') && program::find(name, &[]).is_none())
                .cloned()
        };
        if let Some(name) = missing(check) {
            return Err(worker_unavailable(format!(
                "its check cannot start: `{name}` is not on PATH; fix `check` in fbatch.toml"
            )));
        }
        if let Some(name) = missing(&demands.check) {
            return Err(Verdict::Fatal {
                cause: format!("its recipe's check cannot start: `{name}` is not on PATH"),
            });
        }
        let folder = self.folder(&out);
        folder.prepare()?;
        folder.clear_output();
        let worktree = self.open_worktree()?;
        let workspace = match (&worktree, &assignment.work_dir) {
            (Some(worktree), _) => &worktree.dir,
            (None, WorkDir::OutputDir) => &out,
            (None, _) => &post.root,
        };
        let in_place = matches!(assignment.work_dir, WorkDir::ProjectRoot);
        let files = demands.files.as_ref().filter(|_| in_place);
        let before = files.and_then(|files| {
            Some(Before::take(
                &post.root,
                self.repo().ok()?,
                files,
                &summons.own_paths,
            ))
        });
        let harvest = ArtifactScan::begin(workspace, &demands.artifacts);
        let called = self.call(summons, workspace)?;
        // From here on the worker has been paid, so nothing may cause another attempt but its own failure.
        let saved = worktree
            .as_ref()
            .map(|worktree| self.persist(|| worktree.save(&commit_message(assignment))));
        let saved = saved.transpose().map(Option::flatten);
        let reaped = self
            .persist(|| harvest.copy_changed(&folder))
            .and_then(|()| {
                let Some(worktree) = worktree.as_ref().filter(|_| saved.is_ok()) else {
                    return Ok(());
                };
                self.persist(|| edits::set_aside(worktree, &folder))
                    .map(|names| self.ending.left_out = names)
            });
        // An agent's events do not show what it changed through a shell.
        let edited = || {
            assignment.worker.kind.is_agent()
                && artifact_globs::changed_since(&post.root, &summons.own_paths, &self.input_path())
        };
        let produced = folder.has_files()
            || saved.as_ref().is_ok_and(Option::is_some)
            || (in_place && edited());
        let mut answer = self.judge(called, produced);
        if demands.files.is_some() {
            edits::respell(&mut self.ending.report, workspace);
        }
        if let Err(error) = reaped {
            self.ending.verdict = Verdict::Fatal {
                cause: error.to_string(),
            };
        }
        match saved {
            Ok(branch) => self.ending.branch = branch,
            Err(error) => {
                self.ending.verdict = Verdict::Fatal {
                    cause: format!("its work cannot be committed: {error}"),
                }
            }
        }
        if self.ending.verdict == Verdict::Succeeded && self.ending.report.questions.is_empty() {
            self.ending.verdict = self
                .verify(demands, workspace)
                .err()
                .unwrap_or(Verdict::Succeeded);
            // What a check wrote is no part of the work.
            let checked = !check.is_empty() || !demands.check.is_empty();
            let _ = worktree
                .as_ref()
                .filter(|_| checked)
                .map(Worktree::mark_set_up);
        }
        before
            .iter()
            .for_each(|before| before.account(&mut self.ending));
        let collected = self.collect(&folder, &mut answer, workspace, demands.keep.as_deref());
        collected.map_err(|error| Verdict::Fatal {
            cause: error.to_string(),
        })
    }

    /// Holds finished work to what the recipe asks, and then to the checks.
    fn verify(&mut self, demands: &Requirements, workspace: &Path) -> Result<(), Verdict> {
        let is_there = |name: &&String| {
            self.out
                .join(name)
                .metadata()
                .is_ok_and(|found| found.len() > 0)
        };
        let absent = demands.expects.iter().filter(|name| !is_there(name));
        let mut unmet: Vec<_> = absent
            .map(|name| format!("`{name}` is not in its folder"))
            .collect();
        if let Some(wanted) = &demands.schema {
            unmet.extend(schema::validation_errors(
                wanted,
                &serde_json::json!(self.ending.report),
                "result",
            ));
        }
        if !unmet.is_empty() {
            return Err(Verdict::failed(format!(
                "{}: {}",
                prompt::UNMET,
                text::list_up_to(unmet.into_iter(), 8)
            )));
        }
        let checks = [&self.assignment.worker.check, &demands.check];
        checks
            .into_iter()
            .filter(|check| !check.is_empty())
            .try_for_each(|check| self.check_with(check, workspace))
    }

    fn collect(
        &mut self,
        folder: &OutputDir,
        answer: &mut OutputSpool,
        workspace: &Path,
        keep: Option<&str>,
    ) -> Result<()> {
        let mut notes = Vec::new();
        let collected = self
            .persist(|| folder.collect(answer, workspace, &mut |note| notes.push(note.to_owned())));
        notes.iter().for_each(|note| self.log.note(note));
        self.ending.artifacts = collected?
            .into_iter()
            .map(|artifact| self.placed(folder.path, artifact))
            .collect();
        self.ending.output_is_empty = answer.is_empty()
            && folder
                .path
                .join(OUTPUT)
                .metadata()
                .is_ok_and(|file| file.len() == 0);
        let is_done =
            self.ending.verdict == Verdict::Succeeded && self.ending.report.questions.is_empty();
        if let Some((lane, name)) = keep
            .filter(|_| is_done)
            .and_then(|path| path.rsplit_once('/'))
        {
            let lane = self.post.root.join(lane);
            let answer = folder.path.join(OUTPUT);
            let home = self.folder(&lane);
            let kept = self.persist(|| {
                std::fs::File::open(&answer)
                    .and_then(|file| home.add(name, file))
                    .context("copy", &answer)
            })?;
            self.ending.artifacts.push(self.placed(&lane, kept));
        }
        Ok(())
    }

    pub fn folder<'p>(&self, path: &'p Path) -> OutputDir<'p>
    where
        'a: 'p,
    {
        OutputDir {
            path,
            secrets: &self.post.secrets,
            max_bytes: megabytes(self.assignment.disk.max_artifact_mb),
        }
    }

    /// An artifact of `folder`, by its path from the job's folder.
    pub fn placed(&self, folder: &Path, artifact: Artifact) -> Artifact {
        let within = folder
            .strip_prefix(self.post.root.join(&self.assignment.job_dir))
            .unwrap_or(Path::new(""));
        Artifact {
            path: within.join(&artifact.path).to_string_lossy().into_owned(),
            ..artifact
        }
    }

    /// Tries `step` until the disk has room for it, and no other worker's `git clean` gets in its way.
    fn persist<T>(&mut self, mut step: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            match lock::retry_if_deleted(&mut step) {
                Err(error) if error.is_disk_unwritable() && !self.post.signals.stop_requested() => {
                    self.witness.on_activity("waiting for room on the disk");
                    self.witness.on_disk_full(&error);
                    std::thread::sleep(Duration::from_secs(1));
                }
                done => return done,
            }
        }
    }

    pub fn repo(&self) -> Result<Repo> {
        let gone = || Error::Refused("the project is no longer in a git repository".to_owned());
        Repo::discover(&self.post.root, &self.assignment.git)?.ok_or_else(gone)
    }

    fn open_worktree(&mut self) -> Result<Option<Worktree>, Verdict> {
        let WorkDir::Worktree {
            branch,
            after,
            inputs,
        } = &self.assignment.work_dir
        else {
            return Ok(None);
        };
        self.witness.on_activity("making its worktree");
        let repo = self.repo()?;
        let opened = repo.open_worktree(&WorktreeSpec {
            path: WorkDir::worktree_path(&self.post.state_dir, branch),
            branch: branch.clone(),
            after: after.clone(),
            inputs: inputs.clone(),
            copy: self.assignment.worker.copy.clone(),
        });
        // With nothing of the item's involved yet, the next item would meet the same fault.
        let general = |error: &Error| {
            !error.is_disk_unwritable() && after.is_empty() && !repo.branch_exists(branch)
        };
        let worktree = opened.map_err(|error| match general(&error) {
            true => worker_unavailable(format!("the branch {branch} cannot be made: {error}")),
            false => error.into(),
        })?;
        if worktree.needs_setup {
            self.set_up(&worktree.dir)?;
            worktree.mark_set_up()?;
        }
        self.witness.on_activity("");
        Ok(Some(worktree))
    }

    pub fn set_up(&mut self, workspace: &Path) -> Result<(), Verdict> {
        let setup = &self.assignment.worker.setup;
        if setup.is_empty() {
            return Ok(());
        }
        let shown = text::display_command(setup);
        let (exit, output) = self.run_own(setup, workspace).map_err(|error| {
            worker_unavailable(format!("its setup `{shown}` cannot start: {error}"))
        })?;
        match exit.code() {
            Some(0) => Ok(()),
            _ if exit.kill_reason == Some(KillReason::StopSignal) => Err(Verdict::Stopped),
            _ => {
                self.ending.excerpt = capture::last_lines(&output, 12);
                Err(Verdict::failed(format!(
                    "the setup `{shown}` failed: {}",
                    exit.describe()
                )))
            }
        }
    }

    /// Runs the worker's check in `workspace`, and keeps the record of it.
    pub fn check(&mut self, workspace: &Path) -> Result<(), Verdict> {
        self.check_with(&self.assignment.worker.check, workspace)
    }

    fn check_with(&mut self, command: &[String], workspace: &Path) -> Result<(), Verdict> {
        let (exit, ended, output) = match self.run_own(command, workspace) {
            Ok((exit, _)) if exit.kill_reason == Some(KillReason::StopSignal) => {
                return Err(Verdict::Stopped);
            }
            Ok((exit, output)) => (exit.code(), exit.describe(), output),
            Err(error) => (None, format!("it cannot start: {error}"), String::new()),
        };
        let output = if exit == Some(0) {
            String::new()
        } else {
            capture::last_lines(&output, 80)
        };
        let check = self.ending.check.insert(Check {
            command: command.to_vec(),
            exit_status: exit,
            output,
        });
        if check.passed() {
            return Ok(());
        }
        self.ending.excerpt = capture::last_lines(&check.output, 12);
        let said = check
            .output
            .lines()
            .next_back()
            .map(|line| format!(": {}", text::truncate(&text::one_line(line), 200)));
        Err(Verdict::failed(format!(
            "the check `{}` failed ({ended}){}",
            text::display_command(command),
            said.unwrap_or_default()
        )))
    }

    /// Runs one of the configuration's other commands, and returns the end of its output.
    pub fn run_own(
        &mut self,
        argv: &[String],
        workspace: &Path,
    ) -> std::io::Result<(ProcessExit, String)> {
        struct Ear<'a> {
            log: &'a mut AttemptLog,
            witness: &'a mut dyn AttemptObserver,
            tail: TailBuffer,
        }
        impl OutputListener for Ear<'_> {
            fn on_output(&mut self, _: OutputStream, bytes: &[u8]) {
                self.log.write(bytes);
                self.tail.push(bytes);
            }

            fn is_finished(&self) -> bool {
                false
            }

            fn tick(&mut self) {
                self.witness.on_tick();
            }
        }
        let doing = format!("running {}", text::display_command(argv));
        self.log.note(&doing);
        self.witness.on_activity(&doing);
        let mut command = program::command(argv, &[workspace, &self.post.root]);
        for name in super::kinds::withheld_variables(&self.assignment.worker) {
            command.env_remove(name);
        }
        self.situate(command.stdin(Stdio::null()), workspace);
        let limits = ProcessLimits {
            idle_timeout: None,
            interrupt_first: false,
            ..self.limits()
        };
        let mut ear = Ear {
            log: &mut self.log,
            witness: self.witness,
            tail: TailBuffer::new(16 * 1024),
        };
        let exit = child::run(command, limits, &self.post.signals, &mut ear)?;
        let output = self.post.secrets.mask(&ear.tail.text());
        self.account(&exit);
        Ok((exit, output))
    }

    /// Gives a command its folder and the protocol's variables.
    pub fn situate(&self, command: &mut Command, workspace: &Path) {
        command
            .current_dir(workspace)
            .env("PWD", workspace)
            .env_remove("FBATCH_FILES")
            .env("FBATCH_OUT", &self.out);
        command.envs(self.variables.iter().cloned());
        command
            .envs(self.assignment.env.iter().cloned())
            .env(CLAIM_VARIABLE, super::claim_marker(&self.post.identity));
    }

    pub fn limits(&self) -> ProcessLimits {
        let Assignment {
            worker,
            timeout,
            kill_grace,
            ..
        } = self.assignment;
        ProcessLimits {
            timeout: *timeout,
            idle_timeout: worker.idle_timeout(),
            exit_grace: worker.exit_grace(),
            kill_grace: *kill_grace,
            interrupt_first: worker.kind.is_agent(),
        }
    }

    pub fn account(&mut self, exit: &ProcessExit) {
        self.ending.cpu_ms += exit.cpu_ms;
        self.ending.peak_memory_kib = self.ending.peak_memory_kib.max(exit.peak_memory_kib);
    }
}

fn commit_message(assignment: &Assignment) -> String {
    let subject = text::truncate(&text::one_line(&assignment.title), 72);
    format!(
        "{subject}\n\nMade by the fbatch worker {} for item {}.\n",
        assignment.worker_name, assignment.key
    )
}
