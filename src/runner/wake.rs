//! Everything that can wake the runner, through one channel.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::base::error::{IoContext, Result};
use crate::model::assignment::SupervisorReply;

#[derive(Debug)]
pub enum Wakeup {
    /// Something may have changed.
    Changed,
    Interrupt,
    Terminate,
    /// A supervisor's reply, or `None` when it has gone.
    Supervisor(u32, Option<SupervisorReply>),
}

#[derive(Clone)]
pub struct Waker(mpsc::UnboundedSender<Wakeup>);

impl Waker {
    pub fn send(&self, wake: Wakeup) {
        // It fails only once the runner has left.
        let _ = self.0.send(wake);
    }
}

pub struct Wakes {
    runtime: Runtime,
    sender: Waker,
    receiver: mpsc::UnboundedReceiver<Wakeup>,
}

impl Wakes {
    pub fn new() -> Result<Self> {
        let here = Path::new(".");
        let runtime = Builder::new_current_thread()
            .enable_all()
            .build()
            .context("start a runner in", here)?;
        let (sender, receiver) = mpsc::unbounded_channel();
        let sender = Waker(sender);
        for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
            let _inside = runtime.enter();
            let mut signals = signal(kind).context("watch for signals in", here)?;
            let sender = sender.clone();
            runtime.spawn(async move {
                while signals.recv().await.is_some() {
                    sender.send(if kind == SignalKind::interrupt() {
                        Wakeup::Interrupt
                    } else {
                        Wakeup::Terminate
                    });
                }
            });
        }
        Ok(Self {
            runtime,
            sender,
            receiver,
        })
    }

    pub fn sender(&self) -> Waker {
        self.sender.clone()
    }

    /// Passes on the replies of the supervisor `pid`, and then its end.
    pub fn listen(&self, pid: u32, replies: OwnedFd) -> std::io::Result<()> {
        let _inside = self.runtime.enter();
        let mut lines =
            BufReader::with_capacity(256, pipe::Receiver::from_owned_fd(replies)?).lines();
        let sender = self.sender();
        self.runtime.spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                serde_json::from_str(&line)
                    .into_iter()
                    .for_each(|reply| sender.send(Wakeup::Supervisor(pid, Some(reply))));
            }
            sender.send(Wakeup::Supervisor(pid, None));
        });
        Ok(())
    }

    /// All that has come, after waiting at most `longest` for the first.
    pub fn wait(&mut self, longest: Duration) -> Vec<Wakeup> {
        let mut wakes = Vec::new();
        self.runtime.block_on(async {
            // Pipes and signals are read only while this task stands aside.
            tokio::task::yield_now().await;
            if !longest.is_zero() || !self.receiver.is_empty() {
                let _ =
                    tokio::time::timeout(longest, self.receiver.recv_many(&mut wakes, usize::MAX))
                        .await;
            }
        });
        wakes
    }
}
