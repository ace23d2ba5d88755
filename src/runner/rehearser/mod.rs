//! Starts a pass of the rehearsal when one is due, on a thread of its own, and stops it when it is
//! out of date.

mod inputs;
mod pass;
mod trial;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use jiff::Timestamp;

use self::inputs::{InputReader, Inputs};
use self::pass::PassEnd;
use self::trial::Failures;
use super::project_state::ProjectState;
use super::wake::{Waker, Wakeup};
use crate::base::error::{Error, IoContext, LogErr, Result};
use crate::fs::lock::FileLock;
use crate::landing;
use crate::publish::Publisher;
use crate::schedule::rehearsal;

/// Held during a pass, so that one of several runners makes it.
const LOCK_FILE: &str = "rehearsal.lock";

/// What the rest of the runner is doing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    /// Work is running, and may bring more branches.
    Busy,
    Quiet,
    /// Nothing may start.
    Halted,
}

/// A runner's part in rehearsals.
pub struct Rehearser {
    waker: Waker,
    reader: InputReader,
    thread: Option<PassThread>,
    is_waiting_for_lock: bool,
    /// The inputs of this runner's last pass, if that failed or its result was provisional.
    tried: Option<Tried>,
    /// The checks that have failed in the passes of this rehearsal.
    failures: Failures,
    logged_error: Option<String>,
}

struct Tried {
    digest: String,
    has_failed: bool,
}

impl Rehearser {
    pub fn new(waker: Waker) -> Self {
        Self {
            waker,
            reader: InputReader::default(),
            thread: None,
            is_waiting_for_lock: false,
            tried: None,
            failures: Failures::default(),
            logged_error: None,
        }
    }

    /// Starts or stops a pass as needed. Returns whether a rehearsal may be still to come.
    pub fn step(&mut self, state: &mut ProjectState, activity: Activity, now: Timestamp) -> bool {
        self.is_waiting_for_lock = false;
        if activity == Activity::Halted || !rehearsal::is_configured(&state.project().config) {
            self.stop();
            return false;
        }

        self.try_step(state, activity, now).unwrap_or_else(|error| {
            self.log_new_error(&error);
            self.thread.is_some()
        })
    }

    /// Whether it is making a pass, or waits to make one.
    pub fn is_busy(&self) -> bool {
        self.thread.is_some() || self.is_waiting_for_lock
    }

    /// Whether it must be asked again soon, since a lock sends no event when it is released.
    pub fn is_waiting_for_lock(&self) -> bool {
        self.is_waiting_for_lock
    }

    /// Lets a pass that ended in an error be made again.
    pub fn allow_retry(&mut self) {
        self.tried.take_if(|tried| tried.has_failed);
    }

    /// Ends any pass, and waits for that. It costs nothing to make again.
    pub fn stop(&mut self) {
        self.thread = None;
    }

    fn try_step(
        &mut self,
        state: &mut ProjectState,
        activity: Activity,
        now: Timestamp,
    ) -> Result<bool> {
        if self.collect()? {
            // The history may not have the pass's events yet.
            state.ledger_mut().catch_up()?;
        }
        if let Some(thread) = &self.thread {
            let inputs = self.reader.read(state, now)?;
            if inputs.is_none_or(|inputs| inputs.digest != thread.digest) {
                thread.request_stop();
            }
            return Ok(true);
        }
        if activity == Activity::Busy || state.ledger().has_new_records() {
            return Ok(true);
        }

        let Some(inputs) = self.reader.read(state, now)? else {
            return Ok(false);
        };
        if !inputs.is_settled {
            return Ok(true);
        }
        if !self.is_due(&inputs, state) {
            return Ok(false);
        }
        self.start(inputs, state)?;
        Ok(true)
    }

    fn is_due(&self, inputs: &Inputs, state: &ProjectState) -> bool {
        let recorded = state.history().rehearsal.as_ref();
        let tried = self.tried.as_ref();
        recorded.is_none_or(|recorded| recorded.inputs != inputs.digest)
            && tried.is_none_or(|tried| tried.digest != inputs.digest_with_waits)
    }

    fn start(&mut self, inputs: Inputs, state: &mut ProjectState) -> Result<()> {
        let project = Arc::clone(state.project());
        let state_dir = project.state_dir();
        // An Accept is about to change the inputs.
        let lock = FileLock::try_take(&state_dir, LOCK_FILE)?;
        let Some(lock) = lock.filter(|_| !landing::is_under_way(&state_dir)) else {
            self.is_waiting_for_lock = true;
            return Ok(());
        };

        // Another runner may have ended a pass a moment ago. New records bring another step.
        state.ledger_mut().catch_up()?;
        if state.ledger().has_new_records() {
            return Ok(());
        }

        let ledger = state.ledger().reopen(&project)?;
        let publisher = Publisher::new(project, ledger);
        let failures = self.failures.clone();
        let waker = self.waker.clone();
        self.thread = Some(PassThread::spawn(publisher, inputs, failures, lock, waker)?);
        Ok(())
    }

    /// Takes in the result of a pass that has ended. Returns whether there was one.
    fn collect(&mut self) -> Result<bool> {
        let Some(thread) = &self.thread else {
            return Ok(false);
        };
        let result = match thread.result.try_recv() {
            Ok(result) => result,
            Err(mpsc::TryRecvError::Empty) => return Ok(false),
            Err(mpsc::TryRecvError::Disconnected) => Err(Error::refused("this is a bug in fbatch")),
        };

        let tried = Tried {
            digest: thread.digest_with_waits.clone(),
            has_failed: result.is_err(),
        };
        let is_inconclusive = matches!(result, Ok(PassEnd::Provisional) | Err(_));
        self.tried = is_inconclusive.then_some(tried);
        self.thread = None;

        if matches!(result?, PassEnd::Recorded | PassEnd::Provisional) {
            self.failures = Failures::default();
            self.logged_error = None;
        }
        Ok(true)
    }

    fn log_new_error(&mut self, error: &Error) {
        let message = format!("the waiting branches cannot be rehearsed: {error}");
        if self.logged_error.as_ref() != Some(&message) {
            tracing::warn!("{message}");
            self.logged_error = Some(message);
        }
    }
}

/// One pass. Dropping this stops it, and waits for its end.
struct PassThread {
    digest: String,
    digest_with_waits: String,
    stop: Arc<AtomicBool>,
    result: mpsc::Receiver<Result<PassEnd>>,
    handle: Option<JoinHandle<()>>,
}

impl PassThread {
    fn spawn(
        publisher: Publisher,
        inputs: Inputs,
        failures: Failures,
        lock: FileLock,
        waker: Waker,
    ) -> Result<Self> {
        let root = publisher.project().root.clone();
        let (sender, result) = mpsc::channel();
        let mut thread = Self {
            digest: inputs.digest.clone(),
            digest_with_waits: inputs.digest_with_waits.clone(),
            stop: Arc::default(),
            result,
            handle: None,
        };

        let stop = Arc::clone(&thread.stop);
        let work = move || {
            let should_stop = || stop.load(Ordering::Relaxed);
            let end = pass::run(&publisher, inputs, failures, &should_stop);
            drop(lock);
            sender.send(end).log_debug();
            waker.send(Wakeup::Changed);
        };
        let builder = thread::Builder::new().name("rehearsal".to_owned());
        thread.handle = Some(builder.spawn(work).context("start a thread for", &root)?);
        Ok(thread)
    }

    fn request_stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}

impl Drop for PassThread {
    fn drop(&mut self) {
        self.request_stop();
        if let Some(handle) = self.handle.take() {
            // A panic in the thread has been reported already.
            let _ = handle.join();
        }
    }
}
