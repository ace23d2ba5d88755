//! Every command and query that fbatch offers, with typed arguments and results.
//!
//! The command line, the MCP server and the summary's checkboxes all go through this module, and
//! none of them writes to the ledger itself. A command takes the locks that it needs, and returns a
//! receipt whose `Display` is a sentence for the user. A query writes nothing.
//!
//! An argument called `name` is an item's id, a unique start of one, or a slug.

mod accept;
mod accept_reject;
mod answer;
mod cancel;
pub mod detach;
mod diff;
mod dismiss;
mod enqueue;
mod error;
pub mod finalize;
pub mod follow;
mod init;
mod merge_checker;
mod pause;
mod promote;
mod query;
mod reject;
mod reopen;
mod revise;
pub mod sandbox;
mod shell_guard;
mod stop;
mod summary;
mod takeover;
#[cfg(test)]
mod tests;
mod tick;
mod update;

pub use self::accept::{AcceptOptions, accept_branches, finish_interrupted_merge};
pub use self::accept_reject::{Decided, accept, accept_all, reject};
pub use self::answer::{Answer, answer, answer_question, open_questions, option_by_number};
pub use self::cancel::cancel;
pub use self::diff::{Change, DiffScope, diff, find_change};
pub use self::enqueue::{Added, RetryOutcome, add, new_entry, retry, retry_each};
pub use self::error::{OpsError, OpsResult};
pub use self::init::{InitOptions, Initialized, create_demo, init};
pub use self::merge_checker::MergeChecker;
pub use self::pause::{PauseTarget, pause, resume};
pub use self::promote::{PromotableLesson, promotable_lessons, promote};
pub use self::query::{
    LiveStatus, has_live_runner, list, live_status, read_report, select_runnable, show, status,
};
pub use self::reject::reject_branch;
pub use self::reopen::reopen;
pub use self::revise::revise;
pub use self::shell_guard::{Requester, worker_for_client};
pub use self::stop::{StopMode, stop, stop_attempts};
pub use self::summary::{save_summary_html, summary_html, summary_markdown};
pub use self::takeover::take_over;
pub use self::tick::{TickOutcome, apply_tick};
pub use self::update::update;

use std::fmt::Display;

use crate::model::history::{History, Job};
use crate::model::project::Project;
use crate::model::stored::{Event, Key};
use crate::publish::{LockedRecords, Publisher};

/// Makes a change under the records lock, and then brings the user's files up to date.
fn change_and_publish<T>(
    project: &Project,
    change: impl FnOnce(&mut LockedRecords) -> OpsResult<T>,
) -> OpsResult<T> {
    let publisher = Publisher::open(project)?;
    let mut records = publisher.lock()?;
    let receipt = change(&mut records)?;
    records.publish();
    Ok(receipt)
}

/// The event that shows a receipt in the summary.
fn action_log(receipt: &impl Display) -> Event {
    Event::ActionLog {
        text: receipt.to_string(),
    }
}

/// Finds one of an item's jobs by its number.
fn find_job<'a>(history: &'a History, key: &Key, job_number: u32) -> OpsResult<&'a Job> {
    history
        .jobs()
        .find(|job| job.item.key == *key && job.number == job_number)
        .ok_or_else(|| OpsError::NothingToDecide(key.clone()))
}
