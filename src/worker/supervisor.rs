//! The process that holds a claim. It records the start, runs the attempt, records the end, and only then lets go.
//!
//! It needs nothing from its runner after the assignment, so an attempt ends truly even if the runner is killed.
//! It takes one assignment after another until its standard input closes.

use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};

use super::attempt::{self, AttemptObserver};
use super::output_dir::OutputDir;
use super::restore::ProtectedFiles;
use crate::base::error::{Error, IoContext, Result};
use crate::base::secrets::Secrets;
use crate::ledger::claim::{self, Claim};
use crate::ledger::file::LedgerFile;
use crate::model::assignment::{Assignment, SupervisorReply, TaskAction, WorkDir};
use crate::model::layout::STATE_DIR;
use crate::model::stored::{AttemptStart, Event, ProcessId, Session, Verdict};
use crate::process::child::StopSignals;
use crate::sys::{crash, process};

/// The hidden verb that starts a supervisor, in the project's root.
pub const VERB: &str = "__supervise";
/// An end waits this long for the next start, so that one sync serves both.
const SHARED_SYNC: Duration = Duration::from_millis(5);

/// What a supervisor has for all its attempts.
pub struct SupervisorContext {
    pub root: PathBuf,
    pub state_dir: PathBuf,
    pub identity: ProcessId,
    pub signals: StopSignals,
    pub secrets: Secrets,
    /// Outside the project, where a worker's `git clean` cannot reach it.
    pub(super) scratch: super::scratch::ScratchDir,
}

pub fn main() -> ExitCode {
    process::detach_from_terminal();
    process::adopt_orphans();
    match serve() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            reply(&SupervisorReply::NotStarted(error.to_string()));
            ExitCode::FAILURE
        }
    }
}

fn serve() -> Result<()> {
    let post = SupervisorContext::for_current_dir()?;
    // A ledger that was deleted just now is the runner's to put back, and then it asks again.
    let Some(mut journal) = LedgerFile::open_if_exists(&post.state_dir)? else {
        return Ok(());
    };
    // If the ledger was deleted since the last end, this process may hold the only record of it.
    let served =
        take_assignments(&post, &mut journal).and_then(|()| append(&mut journal, &[], || ()));
    served.and(journal.sync())
}

fn take_assignments(post: &SupervisorContext, journal: &mut LedgerFile) -> Result<()> {
    for line in io::stdin().lock().lines() {
        // Half a line means that the runner died while it wrote.
        let Some(assignment) = line.ok().and_then(|line| serde_json::from_str(&line).ok()) else {
            break;
        };
        if post.signals.stop_requested() {
            break;
        }
        let answer = run_assignment(post, journal, &assignment)?;
        // A request to stop was meant for that attempt, so it must not meet the next.
        if post.signals.stop_requested() {
            break;
        }
        reply(&answer);
        if !more_comes_within(SHARED_SYNC) {
            journal.sync()?;
        }
    }
    Ok(())
}

fn more_comes_within(patience: Duration) -> bool {
    let stdin = io::stdin();
    rustix::event::poll(
        &mut [PollFd::new(&stdin, PollFlags::IN)],
        patience.try_into().ok().as_ref(),
    ) == Ok(1)
}

impl SupervisorContext {
    pub fn for_current_dir() -> Result<Self> {
        let root = std::env::current_dir().context("find", Path::new("."))?;
        let state = root.join(STATE_DIR);
        Ok(Self {
            scratch: super::scratch::ScratchDir::new(&state)?,
            signals: StopSignals::install().context("watch for signals in", &root)?,
            identity: ProcessId::own(),
            secrets: Secrets::from_environment(),
            root,
            state_dir: state,
        })
    }
}

fn reply(reply: &SupervisorReply) {
    // The runner may be gone, and that is no matter.
    let _ = serde_json::to_string(reply).map(|line| writeln!(io::stdout(), "{line}"));
}

fn tell_once(told: &mut bool, cause: &Error) {
    if !std::mem::replace(told, true) {
        reply(&SupervisorReply::WaitingForDisk(cause.to_string()));
    }
}

/// The end that this records is not yet synced.
fn run_assignment(
    post: &SupervisorContext,
    journal: &mut LedgerFile,
    assignment: &Assignment,
) -> Result<SupervisorReply> {
    journal.lock()?;
    let claimed = claim(post, journal, assignment);
    journal.unlock();
    journal.sync()?;
    let Some(claim) = claimed? else {
        return Ok(SupervisorReply::Stale);
    };
    crash::point("attempt started");
    let out = post.root.join(&assignment.output_dir);
    // If this fails, the attempt says why.
    let _ = OutputDir {
        path: &out,
        secrets: &post.secrets,
        max_bytes: 0,
    }
    .prepare();
    let keepsakes = ProtectedFiles::new(
        &post.root,
        &assignment.protected_files,
        out,
        assignment.ledger_position,
    );
    let mut held = LedgerObserver {
        journal,
        claim,
        assignment,
        keepsakes,
        session: None,
        unrecorded: Vec::new(),
        stalled: false,
    };
    let ending = attempt::run_attempt(post, assignment, &mut held);
    held.repair();
    crash::point("attempt over");
    let LedgerObserver {
        journal,
        claim,
        session,
        keepsakes,
        unrecorded: mut events,
        mut stalled,
        ..
    } = held;
    events.extend(keepsakes.report());
    let key = &assignment.key;
    let task = &assignment.task;
    events.extend(session.map(|session| Event::Session {
        key: key.clone(),
        task: task.clone(),
        session,
    }));
    events.push(Event::Ended {
        key: key.clone(),
        task: task.clone(),
        result: Box::new(ending),
    });
    let mut claim = Some(claim);
    // The outcome exists nowhere else, so a full disk is waited out.
    while let Err(error) = append(journal, &events, || {
        claim.take().into_iter().for_each(Claim::release)
    }) {
        if !error.is_disk_unwritable() {
            return Err(error);
        }
        tell_once(&mut stalled, &error);
        std::thread::sleep(Duration::from_secs(1));
    }
    Ok(SupervisorReply::Ended)
}

/// Appends `events`, and calls `then` before any other process can read them.
fn append(journal: &mut LedgerFile, events: &[Event], then: impl FnOnce()) -> Result<()> {
    journal.lock()?;
    let appended = journal.append(events).map(|()| then());
    journal.unlock();
    appended
}

/// Takes the claim and records the start, unless the ledger has overtaken the assignment.
fn claim(
    post: &SupervisorContext,
    journal: &mut LedgerFile,
    assignment: &Assignment,
) -> Result<Option<Claim>> {
    let mut void = journal.len()? < assignment.ledger_position;
    journal.for_each_record(assignment.ledger_position, |record, _| {
        void |= invalidates(&record.event, assignment)
    })?;
    let Assignment { key, task, .. } = assignment;
    void |= post
        .state_dir
        .join(claim::remote_claim_name(key, task))
        .exists();
    let Some(claim) = (if void {
        None
    } else {
        Claim::try_take(&post.state_dir, key, task)?
    }) else {
        return Ok(None);
    };
    let start = assignment.to_start(post.identity.clone());
    journal.append(&[Event::Started {
        key: key.clone(),
        task: task.clone(),
        start,
    }])?;
    Ok(Some(claim))
}

impl Assignment {
    /// What the ledger records of its beginning.
    pub fn to_start(&self, holder: ProcessId) -> AttemptStart {
        AttemptStart {
            worker: self.worker_name.clone(),
            kind: self.worker.kind,
            builtin_step: !matches!(self.action, TaskAction::CallWorker(_)),
            supervisor: holder,
            runner: self.runner_pid,
            log: self.log_file.clone(),
            reserved_usd: self.cap_usd,
            worktree: match &self.work_dir {
                WorkDir::Worktree { branch, .. } => Some(branch.clone()),
                WorkDir::ProjectRoot | WorkDir::OutputDir => None,
            },
            remote: None,
        }
    }
}

/// Whether the runner might have decided otherwise, had it known of `event`.
fn invalidates(event: &Event, assignment: &Assignment) -> bool {
    match event {
        Event::Started { key, task, start } => {
            let shares_budget = start.reserved_usd.is_some() && assignment.cap_usd.is_some();
            (*key == assignment.key && *task == assignment.task)
                || (shares_budget && start.runner != assignment.runner_pid)
        }
        Event::Ended { result: ending, .. } => {
            let billed = !ending.cost.estimate && ending.cost.usd.is_some_and(|usd| usd > 0.0);
            billed || ending.pause.is_some() || matches!(ending.verdict, Verdict::Unavailable(_))
        }
        Event::Stopping { key, .. } | Event::Finished { key, .. } => *key == assignment.key,
        Event::Paused { .. } | Event::CircuitOpened { .. } | Event::Stop { .. } => true,
        _ => false,
    }
}

/// A running attempt's tie to the ledger.
struct LedgerObserver<'a> {
    journal: &'a mut LedgerFile,
    claim: Claim,
    assignment: &'a Assignment,
    keepsakes: ProtectedFiles<'a>,
    session: Option<Session>,
    unrecorded: Vec<Event>,
    stalled: bool,
}

impl LedgerObserver<'_> {
    /// Puts back the ledger and the person's files, if the worker has deleted them.
    fn repair(&mut self) {
        // Taking the lock puts a deleted ledger back.
        if (!self.journal.is_current() || self.keepsakes.were_deleted())
            && self.journal.lock().is_ok()
        {
            let restored = self.keepsakes.restore();
            if self.journal.append(&restored).is_err() {
                self.unrecorded.extend(restored);
            }
            self.journal.unlock();
        }
    }
}

impl AttemptObserver for LedgerObserver<'_> {
    fn on_session(&mut self, session: Session) {
        if self
            .session
            .as_ref()
            .is_none_or(|known| known.id != session.id)
        {
            let key = self.assignment.key.clone();
            let task = self.assignment.task.clone();
            // If this fails, the end brings it along.
            let event = Event::Session {
                key,
                task,
                session: session.clone(),
            };
            let _ = append(self.journal, &[event], || ()).and_then(|()| self.journal.sync());
        }
        self.session = Some(session);
    }

    fn on_activity(&mut self, activity: &str) {
        self.claim.set_activity(activity);
    }

    fn record_at_end(&mut self, event: Event) {
        self.unrecorded.push(event);
    }

    fn on_disk_full(&mut self, cause: &Error) {
        tell_once(&mut self.stalled, cause);
    }

    fn on_tick(&mut self) {
        self.repair();
        self.keepsakes.follow(self.journal.len().unwrap_or(0));
    }
}
