//! The runner's second thread, which writes the user's files and carries out their ticks.
//!
//! The runner leaves requests in a [`Mailbox`], and a [`Service`] on the thread answers them. The
//! service hands commits and git maintenance to a further thread, so that a slow hook or a held
//! commit lock never delays archiving or the pages. Accept ticks get another, for their check.

mod accept_thread;
mod branch_watcher;
mod git_thread;
mod mailbox;
mod service;
mod tick_queue;

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use self::mailbox::Mailbox;
use self::service::Service;
use super::wake::{Waker, Wakeup};
use crate::base::error::{Error, IoContext, Result};
use crate::ledger::Ledger;
use crate::model::history::Job;
use crate::model::project::Project;
use crate::notification::Notifier;
use crate::publish::Publisher;
use crate::schedule::Queue;

/// Whether other runners were alive when this one started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Startup {
    /// Nobody has been watching the summary, so its ticks are carried out before any work starts.
    Alone,
    BesidePeers,
}

/// The runner's handle on the publisher thread.
pub struct PublisherThread {
    mailbox: Arc<Mailbox>,
    thread: Option<JoinHandle<(Result<()>, Notifier)>>,
    /// Dropping this waits for the last notifications, which the runner does only when it is done.
    notifier: Option<Notifier>,
}

impl PublisherThread {
    /// Starts the thread, which takes `ledger` for its own. It is idle until [`Self::set_queue`].
    pub fn spawn(
        project: Arc<Project>,
        ledger: Ledger,
        waker: Waker,
        startup: Startup,
    ) -> Result<Self> {
        let mailbox = Arc::new(Mailbox::new(Arc::clone(&project)));
        let publisher = Publisher::new(Arc::clone(&project), ledger);
        let mut service = Service::new(publisher, Arc::clone(&mailbox), waker.clone());
        service.prepare(startup);

        let exit_guard = ExitGuard {
            mailbox: Arc::clone(&mailbox),
            waker,
        };
        let thread = thread::Builder::new()
            .name("publisher".to_owned())
            .spawn(move || {
                let _exit_guard = exit_guard;
                (service.serve(), service.into_notifier())
            })
            .context("start a thread for", &project.root)?;

        Ok(Self {
            mailbox,
            thread: Some(thread),
            notifier: None,
        })
    }

    /// Asks for the files to be brought up to date soon.
    pub fn request_publish(&self) {
        self.mailbox.request_publish();
    }

    /// Hands over new settings and a new queue, and asks for them to be published.
    ///
    /// `finished_jobs` are the runner's copies, so that a large run is in memory only once.
    pub fn set_queue(
        &self,
        project: Arc<Project>,
        queue: Arc<Queue>,
        finished_jobs: Vec<Arc<Job>>,
    ) {
        self.mailbox.set_queue(project, queue, finished_jobs);
        self.request_publish();
    }

    /// Sets or clears the reason, shown in the summary, why the runner can start no work.
    pub fn set_blocking_error(&self, error: Option<String>) {
        self.mailbox.set_blocking_error(error);
        self.request_publish();
    }

    /// Says whether a rehearsal may be still to come, so that the end of the work is not announced
    /// before it.
    pub fn set_awaits_rehearsal(&self, awaits: bool) {
        if self.mailbox.replace_awaits_rehearsal(awaits) && !awaits {
            self.request_publish();
        }
    }

    /// Whether an Accept tick is being carried out. Its end wakes the runner.
    pub fn is_accepting(&self) -> bool {
        self.mailbox.is_accepting()
    }

    /// Ends the check of any Accept tick, and begins no other. The tick stays on the page.
    pub fn stop_accepting(&self) {
        self.mailbox.request_stop();
    }

    /// Waits until finished jobs are archived and ticks are carried out, except for an Accept that
    /// needs a check.
    ///
    /// Returns whether all of that succeeded.
    pub fn flush(&self, queue: Arc<Queue>) -> bool {
        self.mailbox.flush(queue)
    }

    /// Writes the last pages, commits, and ends the thread.
    pub fn finish(&mut self, queue: Arc<Queue>) -> Result<()> {
        self.mailbox.request_exit(queue);
        let Some(thread) = self.thread.take() else {
            return Ok(());
        };

        let (result, notifier) = thread.join().map_err(|_| {
            Error::refused("the summary could not be written; this is a bug in fbatch")
        })?;
        self.notifier = Some(notifier);
        result
    }
}

/// Lets a waiting runner go on and exit when the thread ends, even by a panic.
struct ExitGuard {
    mailbox: Arc<Mailbox>,
    waker: Waker,
}

impl Drop for ExitGuard {
    fn drop(&mut self) {
        self.mailbox.close();
        // Otherwise the runner asked for this, and the next one would get the wake-up.
        if thread::panicking() {
            self.waker.send(Wakeup::Terminate);
        }
    }
}
