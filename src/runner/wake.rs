//! Everything that can wake the runner, through one channel.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::base::error::{Doing, Result};
use crate::model::assignment::Reply;

#[derive(Debug)]
pub enum Wake {
    /// Something may have changed.
    Look,
    Interrupt,
    Terminate,
    /// A supervisor's reply, or `None` when it has gone.
    Supervisor(u32, Option<Reply>),
}

#[derive(Clone)]
pub struct Sender(mpsc::UnboundedSender<Wake>);

impl Sender {
    pub fn send(&self, wake: Wake) {
        // It fails only once the runner has left.
        let _ = self.0.send(wake);
    }
}

pub struct Wakes {
    runtime: Runtime,
    sender: Sender,
    receiver: mpsc::UnboundedReceiver<Wake>,
}

impl Wakes {
    pub fn new() -> Result<Self> {
        let here = Path::new(".");
        let runtime = Builder::new_current_thread()
            .enable_all()
            .build()
            .doing("start a runner in", here)?;
        let (sender, receiver) = mpsc::unbounded_channel();
        let sender = Sender(sender);
        for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
            let _inside = runtime.enter();
            let (mut signals, sender) = (
                signal(kind).doing("watch for signals in", here)?,
                sender.clone(),
            );
            runtime.spawn(async move {
                while signals.recv().await.is_some() {
                    sender.send(if kind == SignalKind::interrupt() {
                        Wake::Interrupt
                    } else {
                        Wake::Terminate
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

    pub fn sender(&self) -> Sender {
        self.sender.clone()
    }

    /// Passes on the replies of the supervisor `pid`, and then its end.
    pub fn listen(&self, pid: u32, replies: OwnedFd) -> std::io::Result<()> {
        let _inside = self.runtime.enter();
        let (mut lines, sender) = (
            BufReader::with_capacity(256, pipe::Receiver::from_owned_fd(replies)?).lines(),
            self.sender(),
        );
        self.runtime.spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                serde_json::from_str(&line)
                    .into_iter()
                    .for_each(|reply| sender.send(Wake::Supervisor(pid, Some(reply))));
            }
            sender.send(Wake::Supervisor(pid, None));
        });
        Ok(())
    }

    /// All that has come, after waiting at most `longest` for the first.
    pub fn wait(&mut self, longest: Duration) -> Vec<Wake> {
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
