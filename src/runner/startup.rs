//! What a runner does differently when it starts.

use std::time::Duration;

use jiff::Timestamp;

use super::RunOptions;
use super::peers::Peers;
use super::project_state::notice;
use crate::model::history::History;
use crate::model::stored::Event;
use crate::schedule::SAVE_GRACE;

/// Returns the event that ends the pauses which wait for the user, if the options ask for that.
pub fn resume_event(history: &History, options: &RunOptions) -> Option<Event> {
    let mut workers = history.workers.values();
    let waits_for_user = history.paused || workers.any(|state| state.pause_for_user().is_some());

    (options.resume && waits_for_user).then_some(Event::Resumed {
        worker: None,
        timed: false,
    })
}

/// Returns the event that says in the summary that an earlier runner died, if a run is open.
pub fn restart_notice(history: &History, now: Timestamp) -> Option<Event> {
    notice(history, "fbatch was restarted after a runner had died", now)
}

/// The longest that text which is there when the runner starts must settle.
pub fn max_first_settle(options: &RunOptions, peers: &Peers) -> Duration {
    if !peers.is_empty() {
        // Another runner has been waiting for this text to settle.
        Duration::MAX
    } else if options.watch {
        // An editor may be saving at this very moment.
        SAVE_GRACE
    } else {
        Duration::ZERO
    }
}
