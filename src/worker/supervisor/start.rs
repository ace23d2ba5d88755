//! Takes a task's claim and records the start of its attempt.

use super::SupervisorContext;
use crate::base::error::Result;
use crate::fs::project_dir;
use crate::ledger::claim::{self, Claim};
use crate::ledger::file::{LedgerFile, LockedLedgerFile};
use crate::model::assignment::Assignment;
use crate::model::stored::{AttemptStart, Event, Verdict};
use crate::worker::attempt_start;

/// Takes the claim and durably records the start. Returns `None` if the assignment is stale, or if
/// another process holds the claim.
pub fn claim_and_record(
    context: &SupervisorContext,
    ledger: &mut LedgerFile,
    assignment: &Assignment,
) -> Result<Option<Claim>> {
    let claim = try_start(context, ledger.lock()?, assignment);
    ledger.sync()?;
    claim
}

fn try_start(
    context: &SupervisorContext,
    mut ledger: LockedLedgerFile,
    assignment: &Assignment,
) -> Result<Option<Claim>> {
    let Assignment { key, task, .. } = assignment;
    let remote_claim = context.state_dir.join(claim::remote_claim_name(key, task));
    if is_stale(&ledger, assignment)? || remote_claim.exists() {
        return Ok(None);
    }
    let Some(claim) = claim::try_take(&ledger, key, task)? else {
        return Ok(None);
    };

    ledger.append(&[Event::Started {
        key: key.clone(),
        task: task.clone(),
        start: AttemptStart {
            project_dir_id: project_dir::id(&context.root),
            ..attempt_start(assignment, context.identity.clone())
        },
    }])?;
    Ok(Some(claim))
}

/// Whether the ledger has changed, in a way that matters, since the runner made the assignment.
fn is_stale(ledger: &LedgerFile, assignment: &Assignment) -> Result<bool> {
    let mut is_stale = ledger.len()? < assignment.ledger_position;
    ledger.for_each_record(assignment.ledger_position, |record, _| {
        is_stale |= invalidates(&record.event, assignment);
    })?;
    Ok(is_stale)
}

/// Whether the runner might have decided otherwise, had it known of `event`.
fn invalidates(event: &Event, assignment: &Assignment) -> bool {
    match event {
        Event::Started { key, task, start } => {
            let is_same_task = *key == assignment.key && *task == assignment.task;
            let shares_budget = start.reserved_usd.is_some() && assignment.cap_usd.is_some();
            is_same_task || (shares_budget && start.runner != assignment.runner_pid)
        }
        Event::Ended { result, .. } => {
            let was_billed = !result.cost.estimate && result.cost.usd.is_some_and(|usd| usd > 0.0);
            let pauses_worker =
                result.pause.is_some() || matches!(result.verdict, Verdict::Unavailable(_));
            was_billed || pauses_worker
        }
        Event::Stopping { key, .. } | Event::Finished { key, .. } => *key == assignment.key,
        Event::Imported { keys, .. } => keys.contains(&assignment.key),
        Event::Paused { .. } | Event::CircuitOpened { .. } | Event::Stop { .. } => true,
        _ => false,
    }
}
