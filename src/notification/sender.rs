//! The thread that sends the notifications of one `[notify]` table.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::QueueStatus;
use super::command::{self, CommandError};
use super::message::Message;
use super::sent_state::{NewNeeds, SentState};
use super::webhook::{self, WebhookError};
use crate::base::error::{IfFound, IoContext, LogErr, Result};
use crate::base::{text, time};
use crate::fs::lock::FileLock;
use crate::fs::replace;
use crate::model::config::{Channel, Notify};
use crate::model::project::Project;

/// The wait after a notification did not arrive. It doubles each time.
const MIN_BACKOFF: Duration = Duration::from_secs(30);
const MAX_BACKOFF: Duration = Duration::from_secs(3600);
/// How often to check whether another runner has finished sending.
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// The wait when only an update can make a notification due.
const UNTIL_NEXT_UPDATE: Duration = Duration::MAX;

/// The latest configuration and status.
#[derive(Clone)]
pub struct Update {
    pub project: Arc<Project>,
    pub status: Arc<QueueStatus>,
}

/// Whether a check for due notifications will be followed by another.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CheckMode {
    Regular,
    /// The runner is exiting, so nothing can be put off.
    Last,
}

/// Why a notification was not delivered. No message holds a webhook's address.
#[derive(Debug, thiserror::Error)]
enum DeliveryError {
    #[error(transparent)]
    Command(#[from] CommandError),
    #[error(transparent)]
    Webhook(#[from] WebhookError),
}

impl DeliveryError {
    /// How soon to try again. `None` if the notification was refused, or may have arrived.
    fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Command(_) => None,
            Self::Webhook(error) => error.retry_after(),
        }
    }
}

pub struct Sender {
    table_name: String,
    /// When each current need was first seen, by its id.
    needs_since: HashMap<String, Instant>,
    /// Nothing is sent before this.
    retry_at: Instant,
    backoff: Duration,
}

impl Sender {
    pub fn new(table_name: &str) -> Self {
        Self {
            table_name: table_name.to_owned(),
            needs_since: HashMap::new(),
            retry_at: Instant::now(),
            backoff: MIN_BACKOFF,
        }
    }

    /// Sends notifications as they become due, until the channel closes.
    pub fn run(mut self, updates: &Receiver<Update>) {
        let Ok(mut update) = updates.recv() else {
            return;
        };

        loop {
            update = updates.try_iter().last().unwrap_or(update);
            let wait = self.check(&update, CheckMode::Regular);

            match updates.recv_timeout(wait) {
                Ok(newer) => update = newer,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        self.check(&update, CheckMode::Last);
    }

    /// Sends what is due. Returns how soon something may become due without an update.
    fn check(&mut self, update: &Update, check: CheckMode) -> Duration {
        let Some(table) = update.project.config.notify.get(&self.table_name) else {
            return UNTIL_NEXT_UPDATE;
        };
        if let Some(variable) = &table.url_env
            && webhook::address(variable).is_err()
        {
            // A runner that has the variable will send it.
            return UNTIL_NEXT_UPDATE;
        }

        let now = Instant::now();
        self.track_needs(&update.status, now);
        if now < self.retry_at {
            return self.retry_at - now;
        }

        self.send_due(update, table, check).unwrap_or_else(|error| {
            tracing::warn!("[notify.{}] was not sent: {error}", self.table_name);
            self.back_off(Duration::ZERO)
        })
    }

    fn send_due(&mut self, update: &Update, table: &Notify, check: CheckMode) -> Result<Duration> {
        let Update { project, status } = update;
        let (lock_timeout, settle) = match check {
            CheckMode::Regular => (Duration::ZERO, project.config.settle.0),
            CheckMode::Last => (table.timeout.0, Duration::ZERO),
        };

        let Some(file) = SentStateFile::lock(project, &self.table_name, lock_timeout)? else {
            return Ok(LOCK_RETRY_INTERVAL);
        };
        let mut sent = file.load();
        let checked_at = Instant::now();

        loop {
            let new_needs = match self.time_until_settled(&sent, settle, checked_at) {
                Some(Duration::ZERO) => NewNeeds::Settled,
                _ => NewNeeds::NoneSettled,
            };
            let Some(due) =
                sent.next_due(table, status, new_needs, Timestamp::now(), &project.zone)
            else {
                break;
            };

            file.save(&due.state_after)?;
            let message = Message::new(project, status, due.reason, &sent);
            if let Some(wait) = self.send(project, table, &message) {
                file.save(&sent)?;
                return Ok(self.back_off(wait));
            }
            sent = due.state_after;
        }

        // A settled need that is still unsent is one that this table does not ask for.
        let until_settled = self
            .time_until_settled(&sent, settle, checked_at)
            .filter(|wait| !wait.is_zero())
            .unwrap_or(UNTIL_NEXT_UPDATE);
        Ok(until_settled.min(time_until_morning(project, table)))
    }

    /// Delivers a message and logs any failure. Returns a wait if it is to be tried again.
    fn send(&mut self, project: &Project, table: &Notify, message: &Message) -> Option<Duration> {
        let Err(error) = deliver(project, table, message) else {
            self.backoff = MIN_BACKOFF;
            return None;
        };

        let name = &self.table_name;
        let retry_after = error.retry_after();
        if retry_after.is_some() {
            tracing::warn!("[notify.{name}] was not sent, and will be tried again: {error}");
        } else {
            tracing::warn!("[notify.{name}] failed: {error}");
        }
        retry_after
    }

    fn track_needs(&mut self, status: &QueueStatus, now: Instant) {
        let previous = std::mem::take(&mut self.needs_since);
        for need in &status.needs {
            let since = previous.get(&need.id).copied().unwrap_or(now);
            self.needs_since.insert(need.id.clone(), since);
        }
    }

    /// How long until a need that was never sent has lasted for `settle`, if there is one.
    ///
    /// The wait keeps out a need that comes and goes while the user types.
    fn time_until_settled(
        &self,
        sent: &SentState,
        settle: Duration,
        now: Instant,
    ) -> Option<Duration> {
        self.needs_since
            .iter()
            .filter(|(id, _)| !sent.has_listed(id))
            .map(|(_, since)| settle.saturating_sub(now - *since))
            .min()
    }

    /// Puts off the next try by at least `min_wait`, and returns by how long.
    fn back_off(&mut self, min_wait: Duration) -> Duration {
        let wait = self.backoff.max(min_wait).min(MAX_BACKOFF);
        self.retry_at = Instant::now() + wait;
        self.backoff = (self.backoff * 2).min(MAX_BACKOFF);
        wait
    }
}

fn time_until_morning(project: &Project, table: &Notify) -> Duration {
    let Some(morning) = table.at else {
        return UNTIL_NEXT_UPDATE;
    };
    let now = Timestamp::now();
    time::between(now, morning.next_after(now, &project.zone))
}

fn deliver(project: &Project, table: &Notify, message: &Message) -> Result<(), DeliveryError> {
    let body = message.body(table.kind).to_string();
    match &table.url_env {
        Some(variable) if table.kind != Channel::Command => webhook::send(variable, table, &body)?,
        _ => command::run(&project.root, table, &body)?,
    }
    Ok(())
}

/// The file that holds a table's [`SentState`], locked against other runners.
struct SentStateFile {
    state_dir: PathBuf,
    path: PathBuf,
    _lock: FileLock,
}

impl SentStateFile {
    /// `None` if another runner still holds the lock after `timeout`.
    fn lock(project: &Project, table_name: &str, timeout: Duration) -> Result<Option<Self>> {
        let state_dir = project.state_dir();
        let stem = format!("notify/{}", text::digest(&[table_name]));

        let lock = FileLock::wait_timeout(&state_dir, &format!("{stem}.lock"), timeout)?;
        Ok(lock.map(|lock| Self {
            path: state_dir.join(format!("{stem}.json")),
            state_dir,
            _lock: lock,
        }))
    }

    /// A file that cannot be read counts as empty, which at worst repeats a notification.
    fn load(&self) -> SentState {
        let state = read_sent_state(&self.path).if_found().log_err();
        state.flatten().unwrap_or_default()
    }

    fn save(&self, state: &SentState) -> Result<()> {
        let json = serde_json::to_vec(state).context("write", &self.path)?;
        replace::write(&self.state_dir, &self.path, &json)?;
        Ok(())
    }
}

fn read_sent_state(path: &Path) -> Result<SentState> {
    let json = std::fs::read(path).context("read", path)?;
    serde_json::from_slice(&json).context("read", path)
}
