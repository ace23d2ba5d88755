//! The process that holds a task's claim. It records the start, runs the attempt, records the end,
//! and only then releases the claim.
//!
//! It needs nothing from its runner after the assignment, so an attempt is recorded correctly even
//! if the runner is killed. It takes one assignment after another until its standard input closes.

mod context;
mod log;
mod recorder;
mod restore;
mod slot;
mod start;

use std::io::{self, BufRead, Write};
use std::process::ExitCode;
use std::time::Duration;

pub use self::context::SupervisorContext;
use self::recorder::LedgerRecorder;
use self::restore::ProtectedFiles;
pub use self::slot::Slot;
use super::attempt::run_attempt;
use crate::base::error::{LogErr, Result};
use crate::ledger::file::LedgerFile;
use crate::model::assignment::{Assignment, SupervisorReply};
use crate::sys::{crash, pipe, process};

/// The hidden command that starts a supervisor, in the project root.
pub const VERB: &str = "__supervise";

/// How long the sync of an attempt's end waits for the next start, so that one sync serves both.
const SYNC_DELAY: Duration = Duration::from_millis(5);

/// Runs the hidden `__supervise` command.
pub fn main() -> ExitCode {
    crash::set_role(crash::ProcessRole::Supervisor);
    process::detach_from_terminal();
    process::adopt_orphans();

    match serve() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // The runner may be gone, and then only the log has the reason.
            tracing::error!("{error}");
            send_reply(&SupervisorReply::NotStarted(error.to_string()));
            ExitCode::FAILURE
        }
    }
}

fn serve() -> Result<()> {
    let context = SupervisorContext::for_current_dir()?;
    // A ledger that was deleted a moment ago is the runner's to restore, and then it asks again.
    let Some(mut ledger) = LedgerFile::open_if_exists(&context.state_dir)? else {
        return Ok(());
    };

    // If the ledger was deleted since the last end, this process may hold the only record of that
    // end. Taking the lock restores the file.
    let served = run_assignments(&context, &mut ledger).and_then(|()| {
        if !context.has_lost_project() {
            drop(ledger.lock()?);
        }
        Ok(())
    });
    let synced = ledger.sync();
    served.and(synced)
}

fn run_assignments(context: &SupervisorContext, ledger: &mut LedgerFile) -> Result<()> {
    for line in io::stdin().lock().lines() {
        let Some(assignment) = parse_assignment(line) else {
            break;
        };
        if context.signals.stop_requested() || context.has_lost_project() {
            break;
        }

        let reply = run_assignment(context, ledger, &assignment)?;
        // A request to stop was meant for that attempt, so it must not reach the next.
        if context.signals.stop_requested() {
            break;
        }

        send_reply(&reply);
        if !pipe::stdin_is_ready_within(SYNC_DELAY) {
            ledger.sync()?;
        }
    }
    Ok(())
}

/// Parses one line from the runner. Half a line means that the runner died while it wrote.
fn parse_assignment(line: io::Result<String>) -> Option<Assignment> {
    line.and_then(|line| Ok(serde_json::from_str(&line)?))
        .inspect_err(|error| tracing::warn!("cannot read an assignment: {error}"))
        .ok()
}

/// Claims the task, runs the attempt and records it. The end is left for the caller to sync.
fn run_assignment(
    context: &SupervisorContext,
    ledger: &mut LedgerFile,
    assignment: &Assignment,
) -> Result<SupervisorReply> {
    let Some(claim) = start::claim_and_record(context, ledger, assignment)? else {
        return Ok(SupervisorReply::Stale);
    };
    crash::point("attempt started");

    // The directory must exist for its deletion to be noticed. If this fails, the attempt says why.
    let output_dir = context.output_dir(assignment, context.root.join(&assignment.output_dir));
    output_dir.create().log_debug();
    let protected_files = ProtectedFiles::open(&context.root, assignment);

    let mut recorder = LedgerRecorder::new(context, ledger, claim, assignment, protected_files);
    let result = run_attempt(context, assignment, &mut recorder);
    recorder.restore_deleted_files();
    crash::point("attempt over");

    recorder.record_end(result)?;
    Ok(SupervisorReply::Ended)
}

fn send_reply(reply: &SupervisorReply) {
    // The runner may be gone. It learns all that matters from the ledger.
    if let Some(line) = serde_json::to_string(reply).log_err() {
        writeln!(io::stdout(), "{line}").log_debug();
    }
}
