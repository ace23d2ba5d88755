//! Tells the user, by a command or a webhook, when the queue is drained or something needs them.
//!
//! Each `[notify]` table has a thread of its own, so a slow one holds up no work, page or other
//! table. A notification is recorded, under a lock, before it is sent, so that no restart and no
//! second runner repeats it. The record is undone only if the notification surely did not arrive.

mod command;
mod message;
mod queue_status;
mod sender;
mod sent_state;
mod webhook;

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

pub use self::queue_status::QueueStatus;
use self::sender::{Sender, Update};
use crate::model::config::Notify;
use crate::model::project::Project;

/// Sends the notifications of a runner.
///
/// Dropping it sends what is still due, and waits for that within each table's `timeout`.
#[derive(Default)]
pub struct Notifier {
    /// By the name of their table.
    senders: HashMap<String, SenderThread>,
}

struct SenderThread {
    updates: mpsc::Sender<Update>,
    thread: JoinHandle<()>,
}

impl Notifier {
    /// Gives every table's thread the latest status. Returns at once.
    pub fn update(&mut self, project: &Arc<Project>, status: QueueStatus) {
        for (name, table) in &project.config.notify {
            if !self.senders.contains_key(name) {
                self.add_sender(name, table);
            }
        }

        let update = Update {
            project: Arc::clone(project),
            status: Arc::new(status),
        };
        for sender in self.senders.values() {
            // This fails only if the thread has panicked, which the panic itself has reported.
            let _ = sender.updates.send(update.clone());
        }
    }

    /// Whether any table has been seen, even one that has since left the configuration.
    pub fn is_active(&self) -> bool {
        !self.senders.is_empty()
    }

    fn add_sender(&mut self, name: &str, table: &Notify) {
        if let Some(variable) = &table.url_env
            && let Err(error) = webhook::address(variable)
        {
            tracing::warn!("[notify.{name}] cannot be sent: {error}");
        }

        match SenderThread::spawn(name) {
            Ok(sender) => {
                self.senders.insert(name.to_owned(), sender);
            }
            Err(error) => tracing::warn!("[notify.{name}] cannot be sent: {error}"),
        }
    }
}

impl Drop for Notifier {
    fn drop(&mut self) {
        // Close every channel first, so that the threads finish side by side.
        let senders = self.senders.drain();
        let threads: Vec<_> = senders.map(|(_, sender)| sender.thread).collect();

        for thread in threads {
            // A panic in the thread has been reported already.
            let _ = thread.join();
        }
    }
}

impl SenderThread {
    fn spawn(name: &str) -> io::Result<Self> {
        let (updates, receiver) = mpsc::channel();
        let sender = Sender::new(name);
        let thread = std::thread::Builder::new()
            .name("notify".to_owned())
            .spawn(move || sender.run(&receiver))?;
        Ok(Self { updates, thread })
    }
}
