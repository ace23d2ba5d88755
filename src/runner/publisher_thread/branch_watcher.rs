//! Has the pages brought up to date when the user merges, deletes or commits to a waiting branch.

use std::sync::Arc;

use super::mailbox::Mailbox;
use crate::base::error::LogErr;
use crate::git::Previewer;
use crate::publish::Publisher;
use crate::watch::{WatchTargets, Watcher};

/// Watches git's branches, only while some wait for the user.
#[derive(Default)]
pub struct BranchWatcher {
    watcher: Option<Watcher>,
    /// There are no file events here. Polling would write the pages every second, so changes are
    /// left to the runner's rescan.
    is_unavailable: bool,
}

impl BranchWatcher {
    /// Starts, renews or ends the watch. Call it before the branches are read.
    pub fn update(&mut self, publisher: &Publisher, mailbox: &Arc<Mailbox>) {
        let is_wanted = publisher
            .ledger()
            .history()
            .waiting_branches()
            .next()
            .is_some();
        if !is_wanted || self.is_unavailable {
            self.watcher = None;
            return;
        }

        self.watcher = self.watcher.take().or_else(|| start(publisher, mailbox));
        if let Some(watcher) = &self.watcher {
            watcher.take_changes();
            self.is_unavailable = watcher.polling_reason().is_some();
        }
    }
}

fn start(publisher: &Publisher, mailbox: &Arc<Mailbox>) -> Option<Watcher> {
    let repo = publisher.repo().log_debug()??;
    let (files, tree) = Previewer::new(&repo).ref_storage();
    let targets = WatchTargets {
        root: publisher.project().root.clone(),
        files,
        trees: vec![tree],
    };

    let mailbox = Arc::clone(mailbox);
    Some(Watcher::start(targets, None, move || {
        mailbox.request_publish()
    }))
}
