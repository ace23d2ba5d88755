//! The one channel through which everything wakes the runner.

use std::io;
use std::path::Path;
use std::process::ChildStdout;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::mpsc;

use crate::base::error::{IoContext, LogErr, Result};
use crate::executor::ReplyListener;
use crate::model::assignment::SupervisorReply;
use crate::sys;
use crate::sys::signal::StopRequest;

/// A reply is one short line.
const REPLY_BUFFER_BYTES: usize = 256;

/// A reason for the runner to take a step.
#[derive(Debug)]
pub enum Wakeup {
    /// A file, the ledger or the cluster may have changed.
    Changed,
    /// The user pressed Ctrl-C.
    Interrupt,
    /// The runner must stop its attempts and exit.
    Terminate,
    /// The user pressed Ctrl-Z.
    Suspend,
    SupervisorReplied {
        pid: u32,
        reply: SupervisorReply,
    },
    SupervisorExited {
        pid: u32,
    },
}

/// Wakes the runner from any thread.
#[derive(Clone)]
pub struct Waker(mpsc::UnboundedSender<Wakeup>);

impl Waker {
    pub fn send(&self, wakeup: Wakeup) {
        // This fails only once the runner has exited.
        let _ = self.0.send(wakeup);
    }
}

/// The receiving end. It also reads signals and supervisors' replies, without a thread for each.
pub struct WakeupChannel {
    runtime: Runtime,
    waker: Waker,
    receiver: mpsc::UnboundedReceiver<Wakeup>,
}

impl WakeupChannel {
    /// Makes the channel. From then on, SIGINT, SIGTERM and SIGTSTP arrive through it.
    pub fn new() -> Result<Self> {
        let here = Path::new(".");
        let runtime = Builder::new_current_thread()
            .enable_all()
            .build()
            .context("start a runner in", here)?;
        let (sender, receiver) = mpsc::unbounded_channel();
        let waker = Waker(sender);

        let signal_waker = waker.clone();
        sys::signal::on_stop_request(runtime.handle(), move |request| {
            signal_waker.send(match request {
                StopRequest::Interrupt => Wakeup::Interrupt,
                StopRequest::Terminate => Wakeup::Terminate,
                StopRequest::Suspend => Wakeup::Suspend,
            });
        })
        .context("watch for signals in", here)?;

        Ok(Self {
            runtime,
            waker,
            receiver,
        })
    }

    pub fn waker(&self) -> Waker {
        self.waker.clone()
    }

    /// Returns a listener that sends each supervisor's replies, and then its exit, to this channel.
    pub fn reply_listener(&self) -> ReplyListener {
        let runtime = self.runtime.handle().clone();
        let waker = self.waker();
        Box::new(move |pid, replies| forward_replies(&runtime, waker.clone(), pid, replies))
    }

    /// Returns every wake-up that has arrived, after waiting at most `timeout` for the first.
    pub fn wait(&mut self, timeout: Duration) -> Vec<Wakeup> {
        let mut wakeups = Vec::new();
        self.runtime.block_on(async {
            // Pipes and signals are read only while this task yields.
            tokio::task::yield_now().await;

            if !timeout.is_zero() || !self.receiver.is_empty() {
                let receive = self.receiver.recv_many(&mut wakeups, usize::MAX);
                // A timeout leaves the list empty.
                let _ = tokio::time::timeout(timeout, receive).await;
            }
        });
        wakeups
    }
}

fn forward_replies(
    runtime: &Handle,
    waker: Waker,
    pid: u32,
    replies: ChildStdout,
) -> io::Result<()> {
    let replies = sys::pipe::async_reader(runtime, replies)?;
    let mut lines = BufReader::with_capacity(REPLY_BUFFER_BYTES, replies).lines();

    runtime.spawn(async move {
        while let Some(line) = lines.next_line().await.log_debug().flatten() {
            if let Some(reply) = serde_json::from_str(&line).log_debug() {
                waker.send(Wakeup::SupervisorReplied { pid, reply });
            }
        }
        waker.send(Wakeup::SupervisorExited { pid });
    });
    Ok(())
}
