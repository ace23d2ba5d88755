//! Carries out Accept ticks beside the publisher and git threads, since their check may take long.

use std::panic;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::mailbox::Mailbox;
use super::tick_queue::{AcceptTicks, DecisionResult, Tick};
use crate::base::error::{IoContext, Result};
use crate::ops::{self, AcceptOptions, OpsResult};
use crate::publish::Publisher;

/// One landing in progress.
pub struct AcceptThread {
    ticks: Vec<Tick>,
    handle: JoinHandle<OpsResult<()>>,
    state: Arc<State>,
    /// Gets a message when a check is about to run, and is closed when the work is done.
    progress: Receiver<()>,
}

#[derive(Default)]
struct State {
    is_cancelled: AtomicBool,
    is_done: AtomicBool,
}

impl AcceptThread {
    /// Starts to merge what `accepted` asks for. Its end brings a pass of the publisher.
    pub fn spawn(
        accepted: AcceptTicks,
        publisher: &Publisher,
        mailbox: &Arc<Mailbox>,
    ) -> Result<Self> {
        let (sender, progress) = mpsc::channel();
        let state = Arc::new(State::default());
        let link = Link {
            state: Arc::clone(&state),
            mailbox: Arc::clone(mailbox),
            progress: sender,
        };
        let thread_publisher = publisher.clone();

        let handle = thread::Builder::new()
            .name("accept".to_owned())
            .spawn(move || {
                let options = AcceptOptions {
                    skips_check: false,
                    on_check: &|| link.report_check(),
                    should_stop: &|| link.should_stop(),
                };
                for receipt in ops::accept_branches(&thread_publisher, &accepted.requests, options)?
                {
                    tracing::info!("{receipt}");
                }
                Ok(())
            })
            .context("start a thread for", &publisher.project().root)?;

        Ok(Self {
            ticks: accepted.ticks,
            handle,
            state,
            progress,
        })
    }

    pub fn ticks(&self) -> &[Tick] {
        &self.ticks
    }

    /// Waits up to `timeout` for it to end, unless it needs a check.
    pub fn wait_unless_checking(&self, timeout: Duration) {
        // A message, a closed channel and the timeout all end the wait.
        let _ = self.progress.recv_timeout(timeout);
    }

    /// Ends any check, so that nothing more is merged.
    pub fn cancel(&self) {
        self.state.is_cancelled.store(true, Ordering::SeqCst);
    }

    pub fn is_done(&self) -> bool {
        self.state.is_done.load(Ordering::SeqCst)
    }

    /// Waits for the result, which is `None` if it was cancelled. A panic on the thread goes on in
    /// the caller.
    pub fn join(self) -> Option<DecisionResult> {
        let result = self
            .handle
            .join()
            .unwrap_or_else(|payload| panic::resume_unwind(payload));
        let is_cancelled = self.state.is_cancelled.load(Ordering::SeqCst);
        (!is_cancelled).then_some(DecisionResult {
            ticks: self.ticks,
            result,
        })
    }
}

/// The thread's side of an [`AcceptThread`]. Dropping it reports the end, even by a panic.
struct Link {
    state: Arc<State>,
    mailbox: Arc<Mailbox>,
    progress: Sender<()>,
}

impl Link {
    fn report_check(&self) {
        tracing::info!("checking the merged result of what you accepted");
        // This fails only if the publisher thread has ended.
        let _ = self.progress.send(());
    }

    fn should_stop(&self) -> bool {
        self.state.is_cancelled.load(Ordering::SeqCst) || self.mailbox.is_stopping()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.state.is_done.store(true, Ordering::SeqCst);
        self.mailbox.request_publish();
    }
}
