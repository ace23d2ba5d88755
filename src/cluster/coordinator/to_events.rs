//! What a slip means for the ledger: each take is an attempt. Pure, and it never yields an event twice.

use super::remote_claim::RemoteClaim;
use crate::base::text;
use crate::cluster::protocol::messages::{End, Receipt, Slip, Take, machine_name};
use crate::model::assignment::Assignment;
use crate::model::history::{Attempt, History, Job};
use crate::model::stored::{
    AttemptResult, AttemptStart, Event, Outage, PausedUntil, ProcessId, RemoteExecution, Verdict,
};

fn job<'a>(history: &'a History, ticket: &RemoteClaim) -> Option<&'a Job> {
    history
        .unfinished(&ticket.head.key)
        .filter(|job| job.number == ticket.assignment.job_number)
}

fn attempts<'a>(
    history: &'a History,
    ticket: &'a RemoteClaim,
) -> impl Iterator<Item = (&'a Attempt, &'a RemoteExecution)> {
    let all = job(history, ticket)
        .and_then(|job| job.tasks.get(&ticket.head.task))
        .into_iter();
    all.flat_map(|task| &task.attempts)
        .filter_map(|attempt| Some((attempt, attempt.start.remote.as_ref()?)))
        .filter(|(_, remote)| remote.claim_id == ticket.head.id)
}

/// The takes that the ledger knows of.
pub fn takes(history: &History, ticket: &RemoteClaim) -> Vec<Take> {
    attempts(history, ticket)
        .map(|(_, at)| Take {
            id: at.execution_id.clone(),
            machine: at.machine.clone(),
        })
        .collect()
}

/// Whether the ledger has no more use for the ticket.
pub fn is_settled(history: &History, ticket: &RemoteClaim) -> bool {
    job(history, ticket).is_none()
        || attempts(history, ticket)
            .last()
            .is_some_and(|(last, _)| last.end.is_some())
}

/// `receipt` is what came in the parcel, if the slip's end names one and it was there.
pub fn events(
    history: &History,
    ticket: &RemoteClaim,
    slip: &Slip,
    receipt: Option<Receipt>,
) -> Vec<Event> {
    if is_settled(history, ticket) {
        return Vec::new();
    }
    let known = takes(history, ticket);
    let assignment = &ticket.assignment;
    let mut events = Vec::new();
    let mut open = known.last();
    let mut begin = |take, events: &mut Vec<Event>, superseded: Verdict| {
        events.extend(
            open.replace(take)
                .map(|_| ended(assignment, superseded.into())),
        );
        events.push(started(ticket, take));
    };
    slip.takes
        .iter()
        .filter(|take| known.iter().all(|known| known.id != take.id))
        .for_each(|take| begin(take, &mut events, Verdict::Lost));
    let (Some(end), Some(mut take)) = (&slip.end, slip.takes.last()) else {
        return events;
    };
    if let End::Stored(id) = end
        && let Some(winner) = slip
            .takes
            .iter()
            .find(|earlier| earlier.id == *id && *earlier != take)
    {
        // A machine that was given up for lost has finished first after all.
        begin(winner, &mut events, Verdict::Stopped);
        take = winner;
    }
    let (ending, session) = match (receipt, end) {
        (Some(Receipt { ending, session }), _) => (ending, session),
        (None, End::Declined(cause)) => (
            Verdict::Unavailable(Outage {
                cause: cause.clone(),
                until: PausedUntil::Unknown,
            })
            .into(),
            None,
        ),
        (None, _) => (
            if slip.stop {
                Verdict::Stopped
            } else {
                Verdict::Lost
            }
            .into(),
            None,
        ),
    };
    let key = assignment.key.clone();
    let task = assignment.task.clone();
    events.extend(session.map(|session| Event::Session { key, task, session }));
    events.extend(outage(&ending).map(|Outage { cause, until: ends }| {
        let worker = &assignment.worker_name;
        let machine = machine_name(&take.machine);
        let cause = text::truncate(&text::one_line(cause), 300);
        let fix = if *ends == PausedUntil::UserResumes {
            "; after fixing that, run `fbatch resume`"
        } else {
            ""
        };
        Event::Notice {
            text: format!("The worker {worker} is unavailable on {machine}: {cause}{fix}"),
        }
    }));
    events.push(ended(assignment, ending));
    events
}

/// The attempt of a ticket that could not be packed, and so reached no machine.
pub fn unsent(history: &History, ticket: &RemoteClaim, verdict: Verdict) -> Vec<Event> {
    let (assignment, Assignment { key, task, .. }) =
        (&ticket.assignment, ticket.assignment.clone());
    let start = AttemptStart {
        reserved_usd: None,
        ..assignment.to_start(ProcessId::NONE)
    };
    let events = [
        Event::Started { key, task, start },
        ended(assignment, verdict.into()),
    ];
    job(history, ticket).map_or_else(Vec::new, |_| events.into())
}

/// Why the worker must pause on the machine where this happened.
pub fn outage(ending: &AttemptResult) -> Option<&Outage> {
    if let Verdict::Unavailable(outage) = &ending.verdict {
        Some(outage)
    } else {
        ending.pause.as_ref()
    }
}

fn started(ticket: &RemoteClaim, take: &Take) -> Event {
    let remote = RemoteExecution {
        machine: machine_name(&take.machine),
        claim_id: ticket.head.id.clone(),
        execution_id: take.id.clone(),
    };
    let start = AttemptStart {
        remote: Some(remote),
        runner: std::process::id(),
        ..ticket.assignment.to_start(ProcessId::NONE)
    };
    Event::Started {
        key: ticket.head.key.clone(),
        task: ticket.head.task.clone(),
        start,
    }
}

fn ended(assignment: &Assignment, ending: AttemptResult) -> Event {
    Event::Ended {
        key: assignment.key.clone(),
        task: assignment.task.clone(),
        result: Box::new(ending),
    }
}
