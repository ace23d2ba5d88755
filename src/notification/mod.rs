//! Notifications. Each `[notify]` table has a thread of its own, so a slow one holds up no work, page or other table.
//!
//! A notification is recorded, under a lock, before it is sent. So no restart and no second runner repeats it; only
//! one that surely did not arrive is taken off the record again.

mod command;
mod message;
mod sent_state;
mod webhook;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use self::message::Message;
pub use self::message::RunStatus;
use self::sent_state::Told;
use crate::base::error::{IoContext, Result};
use crate::base::secrets::Secrets;
use crate::base::{text, time};
use crate::fs::lock::FileLock;
use crate::fs::replace;
use crate::model::config::{Channel, Notify};
use crate::model::project::Project;

/// The first wait after a notification did not arrive. It doubles each time.
const RETRY: Duration = Duration::from_secs(30);
const LONGEST_RETRY: Duration = Duration::from_secs(3600);
/// How often to look whether another runner has finished sending.
const TURN: Duration = Duration::from_millis(100);

/// Why a notification failed, in words that hold no address.
enum Failure {
    /// It surely did not arrive, and may later: not before this long.
    Passing(String, Duration),
    /// It was refused, or may have arrived.
    Final(String),
}

type Post = (Arc<Project>, Arc<RunStatus>);

/// Dropping it sends what is still due, and waits for that within each table's `timeout`.
#[derive(Default)]
pub struct Notifier {
    couriers: HashMap<String, (Sender<Post>, JoinHandle<()>)>,
}

impl Notifier {
    /// Hands over how things stand. Returns at once.
    pub fn update(&mut self, project: &Arc<Project>, tidings: RunStatus) {
        for (name, table) in &project.config.notify {
            if self.couriers.contains_key(name) {
                continue;
            }
            if let Some(Err(why)) = table.url_env.as_deref().map(webhook::address) {
                tracing::warn!("[notify.{name}] cannot be sent: {why}");
            }
            let ((sender, posts), courier) = (mpsc::channel(), Courier::new(name));
            match std::thread::Builder::new()
                .name("notify".to_owned())
                .spawn(move || courier.serve(&posts))
            {
                Ok(thread) => drop(self.couriers.insert(name.clone(), (sender, thread))),
                Err(error) => tracing::warn!("[notify.{name}] cannot be sent: {error}"),
            }
        }
        let tidings = Arc::new(tidings);
        for (sender, _) in self.couriers.values() {
            let _ = sender.send((Arc::clone(project), Arc::clone(&tidings)));
        }
    }

    pub fn is_active(&self) -> bool {
        !self.couriers.is_empty()
    }
}

impl Drop for Notifier {
    fn drop(&mut self) {
        // All must hear of the end before any is waited for.
        let threads: Vec<_> = self
            .couriers
            .drain()
            .map(|(_, (_, thread))| thread)
            .collect();
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}

struct Courier {
    name: String,
    /// Since when each need has stood. One that comes and goes while the person types is no news.
    seen: HashMap<String, Instant>,
    not_before: Instant,
    retry: Duration,
}

impl Courier {
    fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            seen: HashMap::new(),
            not_before: Instant::now(),
            retry: RETRY,
        }
    }

    fn serve(mut self, posts: &Receiver<Post>) {
        let Ok(mut post) = posts.recv() else { return };
        let mut last = false;
        loop {
            post = posts.try_iter().last().unwrap_or(post);
            let alarm = self.round(&post.0, &post.1, last).unwrap_or_else(|error| {
                tracing::warn!("[notify.{}] was not sent: {error}", self.name);
                self.back_off(Duration::ZERO)
            });
            if last {
                return;
            }
            match posts.recv_timeout(alarm) {
                Ok(newer) => post = newer,
                Err(error) => last = error == RecvTimeoutError::Disconnected,
            }
        }
    }

    fn back_off(&mut self, at_least: Duration) -> Duration {
        let wait = self.retry.max(at_least).min(LONGEST_RETRY);
        (self.not_before, self.retry) =
            (Instant::now() + wait, (self.retry * 2).min(LONGEST_RETRY));
        wait
    }

    /// Sends what is due. Returns how soon something may become due by itself.
    fn round(&mut self, project: &Project, tidings: &RunStatus, last: bool) -> Result<Duration> {
        let Some(table) = project.config.notify.get(&self.name) else {
            return Ok(Duration::MAX);
        };
        if table
            .url_env
            .as_deref()
            .is_some_and(|variable| webhook::address(variable).is_err())
        {
            // A runner that has the variable will send it.
            return Ok(Duration::MAX);
        }
        let began = Instant::now();
        let state = project.state_dir();
        let since = |id: &String| (id.clone(), self.seen.get(id).copied().unwrap_or(began));
        self.seen = tidings.needs.iter().map(|need| since(&need.id)).collect();
        if began < self.not_before {
            return Ok(self.not_before - began);
        }
        let name = format!("notify/{}", text::digest(&[&self.name]));
        let _turn = loop {
            match FileLock::try_take(&state, &format!("{name}.lock"))? {
                Some(turn) => break turn,
                None if last && began.elapsed() < table.timeout.0 => std::thread::sleep(TURN),
                None => return Ok(TURN),
            }
        };
        let path = state.join(format!("{name}.json"));
        let save = |told: &Told| {
            replace::write(
                &state,
                &path,
                &serde_json::to_vec(told).context("write", &path)?,
            )
        };
        let mut told: Told = std::fs::read(&path)
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default();
        let settle = if last {
            Duration::ZERO
        } else {
            project.config.settle.0
        };
        let unsettled = |told: &Told| {
            let new = self.seen.iter().filter(|(id, _)| !told.knows(id));
            new.map(|(_, since)| settle.saturating_sub(began - *since))
                .min()
        };
        while let Some((occasion, after)) = told.next(
            table,
            tidings,
            unsettled(&told) == Some(Duration::ZERO),
            Timestamp::now(),
            &project.zone,
        ) {
            save(&after)?;
            match deliver(
                project,
                table,
                &Message::new(project, tidings, occasion, &told),
            ) {
                Ok(()) => self.retry = RETRY,
                Err(Failure::Final(why)) => tracing::warn!("[notify.{}] failed: {why}", self.name),
                Err(Failure::Passing(why, wait)) => {
                    tracing::warn!(
                        "[notify.{}] was not sent, and will be tried again: {why}",
                        self.name
                    );
                    save(&told)?;
                    return Ok(self.back_off(wait));
                }
            }
            told = after;
        }
        let now = Timestamp::now();
        let morning = table
            .at
            .map(|at| time::between(now, at.next_after(now, &project.zone)));
        Ok(morning
            .into_iter()
            .chain(unsettled(&told).filter(|wait| !wait.is_zero()))
            .min()
            .unwrap_or(Duration::MAX))
    }
}

fn deliver(project: &Project, table: &Notify, message: &Message) -> Result<(), Failure> {
    let body = message.body(table.kind).to_string();
    match table
        .url_env
        .as_deref()
        .filter(|_| table.kind != Channel::Command)
    {
        Some(variable) => webhook::send(variable, table, &body),
        None => command::run(&project.root, table, &body, &Secrets::from_environment())
            .map_err(Failure::Final),
    }
}
