//! One attempt, in order: workspace, worker, branch, check, artifacts. Whatever goes wrong becomes an [`Ending`].

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::MARK;
use super::artifact_globs::{self, Harvest};
use super::edits::{self, Before};
use super::output_dir::Folder;
use super::supervisor::Post;
use crate::base::error::{Doing, Error, Result};
use crate::base::text;
use crate::fs::lock;
use crate::git::{Repo, Worktree, WorktreeSpec};
use crate::model::assignment::{Assignment, Demands, Duty, Site, Summons};
use crate::model::layout::OUTPUT;
use crate::model::stored::{Artifact, Check, Ending, Ends, Event, Outage, Session, Verdict};
use crate::process::capture::{self, Log, Spool, Tail};
use crate::process::child::{self, Cut, Exit, Limits, Listener, Stream};
use crate::process::program;
use crate::recipe::{prompt, schema};

/// Hears what must be known before the attempt is over.
pub trait Witness {
    fn session(&mut self, session: Session);
    fn activity(&mut self, activity: &str);
    /// An event to record together with the attempt's end.
    fn remember(&mut self, event: Event);
    /// Called about once a second while a process runs.
    fn tick(&mut self);
    /// The result cannot be written until the disk takes it.
    fn stalled(&mut self, _cause: &Error) {}
}

/// An attempt under way.
pub struct Underway<'a> {
    pub post: &'a Post,
    pub assignment: &'a Assignment,
    pub witness: &'a mut dyn Witness,
    pub log: Log,
    pub out: PathBuf,
    /// Files that its processes are told of, beside the assignment's variables.
    pub variables: Vec<(&'static str, PathBuf)>,
    pub ending: Ending,
}

pub fn attempt(post: &Post, assignment: &Assignment, witness: &mut dyn Witness) -> Ending {
    let began = Instant::now();
    let log = Log::new(
        &post.state,
        post.root.join(&assignment.log),
        megabytes(assignment.disk.max_log_mb),
    );
    let out = post.root.join(&assignment.out);
    let mut attempt = Underway {
        post,
        assignment,
        witness,
        log,
        out,
        variables: Vec::new(),
        ending: Verdict::Succeeded.into(),
    };
    let done = match &assignment.duty {
        Duty::Call(summons) => attempt.work(summons),
        Duty::Merge(branch) => attempt.merge(branch),
        Duty::Gather(parts) => attempt.gather(parts),
        Duty::Provide(packages) => attempt.provide(packages),
        Duty::Execute(execution) => attempt.execute(execution),
        Duty::Refuse(cause) => Err(Verdict::Hopeless {
            cause: cause.clone(),
        }),
    };
    if let Err(verdict) = done {
        attempt.ending.verdict = verdict;
    }
    attempt.ending.elapsed_ms = began.elapsed().as_millis() as u64;
    post.secrets.mask_within(attempt.ending)
}

pub fn megabytes(count: u64) -> u64 {
    count.saturating_mul(1 << 20)
}

/// The worker cannot work until a person mends this.
pub fn unfit(cause: String) -> Verdict {
    Verdict::Unavailable(Outage {
        cause,
        ends: Ends::ByPerson,
    })
}

/// Trouble before the worker ran. A full disk is nobody's fault, and passes.
impl From<Error> for Verdict {
    fn from(error: Error) -> Self {
        let cause = error.to_string();
        if error.is_disk() {
            Self::Unavailable(Outage {
                cause,
                ends: Ends::Sometime,
            })
        } else {
            Self::Failed { cause }
        }
    }
}

impl<'a> Underway<'a> {
    fn work(&mut self, summons: &Summons) -> Result<(), Verdict> {
        let (post, assignment, out) = (self.post, self.assignment, self.out.clone());
        let (check, demands) = (&assignment.worker.check, &summons.demands);
        // Better found out before the worker is paid.
        let missing = |check: &[String]| {
            check
                .first()
                .filter(|name| !name.contains('/') && program::find(name, &[]).is_none())
                .cloned()
        };
        if let Some(name) = missing(check) {
            return Err(unfit(format!(
                "its check cannot start: `{name}` is not on PATH; mend `check` in fbatch.toml"
            )));
        }
        if let Some(name) = missing(&demands.check) {
            return Err(Verdict::Hopeless {
                cause: format!("its recipe's check cannot start: `{name}` is not on PATH"),
            });
        }
        let folder = self.folder(&out);
        folder.prepare()?;
        folder.clear_output();
        let worktree = self.open_worktree()?;
        let workspace = match (&worktree, &assignment.site) {
            (Some(worktree), _) => &worktree.dir,
            (None, Site::Out) => &out,
            (None, _) => &post.root,
        };
        let in_place = matches!(assignment.site, Site::Root);
        let files = demands.files.as_ref().filter(|_| in_place);
        let before = files.and_then(|files| {
            Some(Before::take(
                &post.root,
                self.repo().ok()?,
                files,
                &summons.own,
            ))
        });
        let harvest = Harvest::begin(workspace, &demands.artifacts);
        let called = self.call(summons, workspace)?;
        // From here on the worker has been paid, so nothing may cause another attempt but its own failure.
        let saved = worktree
            .as_ref()
            .map(|worktree| self.persist(|| worktree.save(&commit_message(assignment))));
        let saved = saved.transpose().map(Option::flatten);
        let reaped = self.persist(|| harvest.reap(&folder)).and_then(|()| {
            let Some(worktree) = worktree.as_ref().filter(|_| saved.is_ok()) else {
                return Ok(());
            };
            self.persist(|| edits::set_aside(worktree, &folder))
                .map(|names| self.ending.left_out = names)
        });
        // An agent's events do not show what it changed through a shell.
        let edited = || {
            assignment.worker.kind.is_agent()
                && artifact_globs::changed_since(&post.root, &summons.own, &self.input_path())
        };
        let produced = folder.has_files()
            || saved.as_ref().is_ok_and(Option::is_some)
            || (in_place && edited());
        let mut answer = self.judge(called, produced);
        if demands.files.is_some() {
            edits::respell(&mut self.ending.report, workspace);
        }
        if let Err(error) = reaped {
            self.ending.verdict = Verdict::Hopeless {
                cause: error.to_string(),
            };
        }
        match saved {
            Ok(branch) => self.ending.branch = branch,
            Err(error) => {
                self.ending.verdict = Verdict::Hopeless {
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
        collected.map_err(|error| Verdict::Hopeless {
            cause: error.to_string(),
        })
    }

    /// Holds finished work to what the recipe asks, and then to the checks.
    fn verify(&mut self, demands: &Demands, workspace: &Path) -> Result<(), Verdict> {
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
            unmet.extend(schema::misfits(
                wanted,
                &serde_json::json!(self.ending.report),
                "result",
            ));
        }
        if !unmet.is_empty() {
            return Err(Verdict::failed(format!(
                "{}: {}",
                prompt::UNMET,
                text::some_of(unmet.into_iter(), 8)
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
        folder: &Folder,
        answer: &mut Spool,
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
        self.ending.blank = answer.is_empty()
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
            let (lane, answer) = (self.post.root.join(lane), folder.path.join(OUTPUT));
            let home = self.folder(&lane);
            let kept = self.persist(|| {
                std::fs::File::open(&answer)
                    .and_then(|file| home.add(name, file))
                    .doing("copy", &answer)
            })?;
            self.ending.artifacts.push(self.placed(&lane, kept));
        }
        Ok(())
    }

    pub fn folder<'p>(&self, path: &'p Path) -> Folder<'p>
    where
        'a: 'p,
    {
        Folder {
            path,
            secrets: &self.post.secrets,
            max_bytes: megabytes(self.assignment.disk.max_artifact_mb),
        }
    }

    /// An artifact of `folder`, by its path from the job's folder.
    pub fn placed(&self, folder: &Path, artifact: Artifact) -> Artifact {
        let within = folder
            .strip_prefix(self.post.root.join(&self.assignment.folder))
            .unwrap_or(Path::new(""));
        Artifact {
            path: within.join(&artifact.path).to_string_lossy().into_owned(),
            ..artifact
        }
    }

    /// Tries `step` until the disk has room for it, and no other worker's `git clean` gets in its way.
    fn persist<T>(&mut self, mut step: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            match lock::despite_deletion(&mut step) {
                Err(error) if error.is_disk() && !self.post.signals.must_stop() => {
                    self.witness.activity("waiting for room on the disk");
                    self.witness.stalled(&error);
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
        let Site::Worktree {
            branch,
            after,
            inputs,
        } = &self.assignment.site
        else {
            return Ok(None);
        };
        self.witness.activity("making its worktree");
        let repo = self.repo()?;
        let opened = repo.open_worktree(&WorktreeSpec {
            path: Site::worktree_path(&self.post.state, branch),
            branch: branch.clone(),
            after: after.clone(),
            inputs: inputs.clone(),
            copy: self.assignment.worker.copy.clone(),
        });
        // With nothing of the item's involved yet, the next item would meet the same fault.
        let general =
            |error: &Error| !error.is_disk() && after.is_empty() && !repo.branch_exists(branch);
        let worktree = opened.map_err(|error| match general(&error) {
            true => unfit(format!("the branch {branch} cannot be made: {error}")),
            false => error.into(),
        })?;
        if worktree.needs_setup {
            self.set_up(&worktree.dir)?;
            worktree.mark_set_up()?;
        }
        self.witness.activity("");
        Ok(Some(worktree))
    }

    pub fn set_up(&mut self, workspace: &Path) -> Result<(), Verdict> {
        let setup = &self.assignment.worker.setup;
        if setup.is_empty() {
            return Ok(());
        }
        let shown = text::command(setup);
        let (exit, output) = self
            .run_own(setup, workspace)
            .map_err(|error| unfit(format!("its setup `{shown}` cannot start: {error}")))?;
        match exit.code() {
            Some(0) => Ok(()),
            _ if exit.cut == Some(Cut::Stopped) => Err(Verdict::Stopped),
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
            Ok((exit, _)) if exit.cut == Some(Cut::Stopped) => return Err(Verdict::Stopped),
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
            .map(|line| format!(": {}", text::cut(&text::line(line), 200)));
        Err(Verdict::failed(format!(
            "the check `{}` failed ({ended}){}",
            text::command(command),
            said.unwrap_or_default()
        )))
    }

    /// Runs one of the configuration's other commands, and returns the end of its output.
    pub fn run_own(
        &mut self,
        argv: &[String],
        workspace: &Path,
    ) -> std::io::Result<(Exit, String)> {
        struct Ear<'a> {
            log: &'a mut Log,
            witness: &'a mut dyn Witness,
            tail: Tail,
        }
        impl Listener for Ear<'_> {
            fn hear(&mut self, _: Stream, bytes: &[u8]) {
                self.log.write(bytes);
                self.tail.push(bytes);
            }

            fn is_finished(&self) -> bool {
                false
            }

            fn tick(&mut self) {
                self.witness.tick();
            }
        }
        let doing = format!("running {}", text::command(argv));
        self.log.note(&doing);
        self.witness.activity(&doing);
        let mut command = program::command(argv, &[workspace, &self.post.root]);
        super::kinds::withhold(&self.assignment.worker, &mut command);
        self.situate(command.stdin(Stdio::null()), workspace);
        let limits = Limits {
            idle: None,
            interrupt: false,
            ..self.limits()
        };
        let mut ear = Ear {
            log: &mut self.log,
            witness: self.witness,
            tail: Tail::new(16 * 1024),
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
            .envs(self.assignment.variables.iter().cloned())
            .env(MARK, super::mark(&self.post.identity));
    }

    pub fn limits(&self) -> Limits {
        let Assignment {
            worker,
            timeout,
            kill_grace,
            ..
        } = self.assignment;
        Limits {
            timeout: *timeout,
            idle: worker.idle_timeout(),
            exit_grace: worker.exit_grace(),
            kill_grace: *kill_grace,
            interrupt: worker.kind.is_agent(),
        }
    }

    pub fn account(&mut self, exit: &Exit) {
        self.ending.cpu_ms += exit.cpu_ms;
        self.ending.peak_memory_kib = self.ending.peak_memory_kib.max(exit.peak_memory_kib);
    }
}

fn commit_message(assignment: &Assignment) -> String {
    let subject = text::cut(&text::line(&assignment.title), 72);
    format!(
        "{subject}\n\nMade by the fbatch worker {} for item {}.\n",
        assignment.worker_name, assignment.key
    )
}
