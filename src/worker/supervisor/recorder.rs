//! Records a running attempt in the ledger, up to its end.

use super::restore::ProtectedFiles;
use super::{SupervisorContext, send_reply};
use crate::base::error::{Error, IfFound, LogErr, Result};
use crate::fs::{dir, project_dir};
use crate::ledger::claim::{self, Claim};
use crate::ledger::file::LedgerFile;
use crate::model::assignment::{Assignment, SupervisorReply};
use crate::model::stored::{AttemptResult, Event, Session};
use crate::process;
use crate::worker::FULL_DISK_RETRY_INTERVAL;
use crate::worker::attempt::AttemptObserver;

/// The observer of a local attempt. It holds the claim until the end is in the ledger.
pub struct LedgerRecorder<'a> {
    context: &'a SupervisorContext,
    ledger: &'a mut LedgerFile,
    claim: Claim,
    assignment: &'a Assignment,
    protected_files: ProtectedFiles<'a>,
    session: Option<Session>,
    /// Events to record together with the end.
    pending_events: Vec<Event>,
    full_disk: FullDiskNotice,
}

impl<'a> LedgerRecorder<'a> {
    pub fn new(
        context: &'a SupervisorContext,
        ledger: &'a mut LedgerFile,
        claim: Claim,
        assignment: &'a Assignment,
        protected_files: ProtectedFiles<'a>,
    ) -> Self {
        Self {
            context,
            ledger,
            claim,
            assignment,
            protected_files,
            session: None,
            pending_events: Vec::new(),
            full_disk: FullDiskNotice::default(),
        }
    }

    /// Turns to the ledger and the files in the project's new place, if it has been moved.
    fn follow_project(&mut self) {
        let state_dir = project_dir::relocate(&self.context.state_dir);
        if state_dir != self.ledger.state_dir()
            && let Some(ledger) = LedgerFile::open_if_exists(&state_dir).log_err().flatten()
        {
            *self.ledger = ledger;
            self.protected_files
                .move_to(dir::parent(&state_dir).to_owned());
        }
    }

    /// Restores the ledger and the user's files, if the worker has deleted them.
    pub fn restore_deleted_files(&mut self) {
        self.follow_project();
        if self.ledger.is_current() && !self.protected_files.were_deleted() {
            return;
        }

        // Taking the lock restores a deleted ledger. After an error, the next tick tries again.
        let Some(mut ledger) = self.ledger.lock().log_err() else {
            return;
        };
        let restored = self.protected_files.restore(&ledger);
        if ledger.append(&restored).log_err().is_none() {
            self.pending_events.extend(restored);
        }
    }

    /// Records the end, and releases the claim before any other process can read of it.
    ///
    /// The result exists nowhere else, so a full disk is waited out.
    pub fn record_end(mut self, result: AttemptResult) -> Result<()> {
        let mut events = std::mem::take(&mut self.pending_events);
        events.extend(self.protected_files.deletion_event());
        if let Some(session) = self.session.take() {
            events.push(session_event(self.assignment, session));
        }
        events.push(Event::Ended {
            key: self.assignment.key.clone(),
            task: self.assignment.task.clone(),
            result: Box::new(result),
        });

        loop {
            self.follow_project();
            let appended = self.ledger.lock().and_then(|mut ledger| {
                ledger.append(&events)?;
                Ok(ledger)
            });
            match appended {
                Ok(ledger) => {
                    claim::release(&ledger, self.claim);
                    return Ok(());
                }
                Err(error) if error.is_disk_unwritable() => {
                    self.full_disk.send_once(&error);
                    std::thread::sleep(FULL_DISK_RETRY_INTERVAL);
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn record_session(&mut self, session: Session) -> Result<()> {
        self.follow_project();
        self.ledger
            .lock()?
            .append(&[session_event(self.assignment, session)])?;
        self.ledger.sync()
    }
}

impl AttemptObserver for LedgerRecorder<'_> {
    fn on_session(&mut self, session: Session) {
        let is_new = self
            .session
            .as_ref()
            .is_none_or(|known| known.id != session.id);
        if is_new {
            // If this fails, the session is still recorded with the end.
            self.record_session(session.clone()).log_err();
        }
        self.session = Some(session);
    }

    fn on_activity(&mut self, activity: &str) {
        self.claim.set_activity(activity);
    }

    fn record_at_end(&mut self, event: Event) {
        self.pending_events.push(event);
    }

    fn on_tick(&mut self) {
        // The working directory is the project. Nobody could collect a deleted project's result.
        if matches!(std::env::current_dir().if_found(), Ok(None)) {
            process::terminate(&self.context.identity);
            return;
        }
        self.restore_deleted_files();

        // An earlier position than the true one is safe: at worst, more is archived again.
        let ledger_position = self.ledger.len().log_debug().unwrap_or(0);
        self.protected_files.reopen(ledger_position);
    }

    fn on_disk_full(&mut self, cause: &Error) {
        self.full_disk.send_once(cause);
    }
}

fn session_event(assignment: &Assignment, session: Session) -> Event {
    Event::Session {
        key: assignment.key.clone(),
        task: assignment.task.clone(),
        session,
    }
}

/// Lets the runner know, once for each attempt, that the result waits for the disk.
#[derive(Default)]
struct FullDiskNotice {
    is_sent: bool,
}

impl FullDiskNotice {
    fn send_once(&mut self, cause: &Error) {
        if !self.is_sent {
            self.is_sent = true;
            send_reply(&SupervisorReply::WaitingForDisk(cause.to_string()));
        }
    }
}
