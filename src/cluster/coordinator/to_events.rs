//! Turns a job's record on the server into ledger events, and never gives the same event twice.
//!
//! Each time that a machine starts the job counts as one attempt.

use super::remote_claim::RemoteClaim;
use crate::base::text;
use crate::cluster::protocol::messages::{
    Execution, JobRecord, JobResult, RemoteEnd, sanitize_machine_name,
};
use crate::model::assignment::Assignment;
use crate::model::history::{Attempt, History, Job};
use crate::model::stored::{
    AttemptResult, AttemptStart, Event, Outage, PausedUntil, ProcessId, RemoteExecution, Verdict,
};
use crate::worker;

const MAX_CAUSE_CHARS: usize = 300;

/// The supervisor of an attempt that no process on this machine runs.
const NO_SUPERVISOR: ProcessId = ProcessId {
    pid: 0,
    start_time: String::new(),
};

/// The claim's executions that the ledger has.
pub fn recorded_executions(history: &History, claim: &RemoteClaim) -> Vec<Execution> {
    attempts(history, claim)
        .map(|(_, remote)| Execution {
            id: remote.execution_id.clone(),
            machine: remote.machine.clone(),
        })
        .collect()
}

/// Whether the ledger has no more use for the claim: its job is over, or its last attempt is.
pub fn is_settled(history: &History, claim: &RemoteClaim) -> bool {
    let last = attempts(history, claim).last();
    open_job(history, claim).is_none() || last.is_some_and(|(attempt, _)| attempt.end.is_some())
}

/// The events that bring the ledger up to date with `record`.
///
/// `result` is the one that the record's end names, if there is one and it could be downloaded.
pub fn new_events(
    history: &History,
    claim: &RemoteClaim,
    record: &JobRecord,
    result: Option<JobResult>,
) -> Vec<Event> {
    if is_settled(history, claim) {
        return Vec::new();
    }

    let assignment = claim.assignment();
    let recorded = recorded_executions(history, claim);
    let mut events = Vec::new();

    // Each new execution means that the one before it was lost.
    let mut has_open_attempt = !recorded.is_empty();
    for execution in &record.executions {
        if recorded.iter().any(|known| known.id == execution.id) {
            continue;
        }
        if has_open_attempt {
            events.push(ended(assignment, Verdict::Lost.into()));
        }
        events.push(started(claim, execution));
        has_open_attempt = true;
    }

    let (Some(end), Some(latest)) = (&record.end, record.executions.last()) else {
        return events;
    };

    let winner = winning_execution(record).unwrap_or(latest);
    if winner != latest {
        // A machine that was given up as lost has finished first after all.
        events.push(ended(assignment, Verdict::Stopped.into()));
        events.push(started(claim, winner));
    }

    let result = result.unwrap_or_else(|| verdict_without_result(record, end).into());
    events.extend(result_events(assignment, winner, result));
    events
}

/// The events of an attempt that could not be packed, and so reached no machine.
pub fn unsent(history: &History, claim: &RemoteClaim, verdict: Verdict) -> Vec<Event> {
    if open_job(history, claim).is_none() {
        return Vec::new();
    }

    let assignment = claim.assignment();
    let started = Event::Started {
        key: assignment.key.clone(),
        task: assignment.task.clone(),
        start: AttemptStart {
            reserved_usd: None,
            ..worker::attempt_start(assignment, NO_SUPERVISOR)
        },
    };
    vec![started, ended(assignment, verdict.into())]
}

/// The job that the claim was made for, unless it is over.
fn open_job<'a>(history: &'a History, claim: &RemoteClaim) -> Option<&'a Job> {
    let job = history.unfinished(&claim.header().key)?;
    (job.number == claim.assignment().job_number).then_some(job)
}

fn attempts<'a>(
    history: &'a History,
    claim: &'a RemoteClaim,
) -> impl Iterator<Item = (&'a Attempt, &'a RemoteExecution)> {
    let header = claim.header();
    let task = open_job(history, claim).and_then(|job| job.tasks.get(&header.task));

    task.into_iter()
        .flat_map(|task| &task.attempts)
        .filter_map(|attempt| Some((attempt, attempt.start.remote.as_ref()?)))
        .filter(|(_, remote)| remote.claim_id == header.id)
}

/// The execution whose result is on the server.
fn winning_execution(record: &JobRecord) -> Option<&Execution> {
    let Some(RemoteEnd::Stored(id)) = &record.end else {
        return None;
    };
    record
        .executions
        .iter()
        .find(|execution| execution.id == *id)
}

fn verdict_without_result(record: &JobRecord, end: &RemoteEnd) -> Verdict {
    match end {
        RemoteEnd::Declined(cause) => {
            Verdict::Unavailable(Outage::new(cause.clone(), PausedUntil::Unknown))
        }
        _ if record.stop => Verdict::Stopped,
        _ => Verdict::Lost,
    }
}

fn result_events(assignment: &Assignment, execution: &Execution, result: JobResult) -> Vec<Event> {
    let mut events = Vec::new();
    if let Some(session) = &result.session {
        events.push(Event::Session {
            key: assignment.key.clone(),
            task: assignment.task.clone(),
            session: session.clone(),
        });
    }
    if let Some(outage) = result.outage() {
        events.push(outage_notice(&assignment.worker_name, execution, outage));
    }

    events.push(ended(assignment, result.attempt));
    events
}

fn outage_notice(worker: &str, execution: &Execution, outage: &Outage) -> Event {
    let machine = sanitize_machine_name(&execution.machine);
    let cause = text::truncate(&text::one_line(&outage.cause), MAX_CAUSE_CHARS);

    let mut text = format!("The worker {worker} is unavailable on {machine}: {cause}");
    if outage.until == PausedUntil::UserResumes {
        text.push_str("; after fixing that, run `fbatch resume`");
    }
    Event::Notice { text }
}

fn started(claim: &RemoteClaim, execution: &Execution) -> Event {
    let header = claim.header();
    let remote = RemoteExecution {
        machine: sanitize_machine_name(&execution.machine),
        claim_id: header.id.clone(),
        execution_id: execution.id.clone(),
    };

    Event::Started {
        key: header.key.clone(),
        task: header.task.clone(),
        start: AttemptStart {
            remote: Some(remote),
            runner: std::process::id(),
            project_dir_id: header.project_dir_id,
            ..worker::attempt_start(claim.assignment(), NO_SUPERVISOR)
        },
    }
}

fn ended(assignment: &Assignment, result: AttemptResult) -> Event {
    Event::Ended {
        key: assignment.key.clone(),
        task: assignment.task.clone(),
        result: Box::new(result),
    }
}
