//! Holds an attempt back while the user has its item open in `fbatch takeover`.

use std::time::Duration;

use super::context::AttemptContext;
use super::progress::AttemptProgress;
use super::result::Abort;
use crate::ledger::takeover_lock;
use crate::model::stored::Verdict;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Waits until the user has left the item's session and its worktree.
pub fn wait_for_end(context: &AttemptContext, progress: &mut AttemptProgress) -> Result<(), Abort> {
    let supervisor = context.supervisor;

    while takeover_lock::is_held(&supervisor.state_dir, &context.assignment.key) {
        if supervisor.signals.stop_requested() {
            return Err(Verdict::Stopped.into());
        }
        progress.set_activity("waiting for you to leave `fbatch takeover`");
        progress.observer.on_tick();
        supervisor.signals.wait([], POLL_INTERVAL);
    }
    Ok(())
}
