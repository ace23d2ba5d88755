//! What a slip means for the ledger: each take is an attempt. Pure, and it never yields an event twice.

use super::remote_claim::Ticket;
use crate::base::text;
use crate::cluster::protocol::messages::{End, Receipt, Slip, Take, machine_name};
use crate::model::assignment::Assignment;
use crate::model::history::{Attempt, History, Job};
use crate::model::stored::{Ending, Ends, Event, Identity, Outage, Remote, Start, Verdict};

fn job<'a>(history: &'a History, ticket: &Ticket) -> Option<&'a Job> {
    history
        .unfinished(&ticket.head.key)
        .filter(|job| job.round == ticket.assignment.round)
}

fn attempts<'a>(
    history: &'a History,
    ticket: &'a Ticket,
) -> impl Iterator<Item = (&'a Attempt, &'a Remote)> {
    let all = job(history, ticket)
        .and_then(|job| job.tasks.get(&ticket.head.task))
        .into_iter();
    all.flat_map(|task| &task.attempts)
        .filter_map(|attempt| Some((attempt, attempt.start.remote.as_ref()?)))
        .filter(|(_, remote)| remote.ticket == ticket.head.id)
}

/// The takes that the ledger knows of.
pub fn takes(history: &History, ticket: &Ticket) -> Vec<Take> {
    attempts(history, ticket)
        .map(|(_, at)| Take {
            id: at.take.clone(),
            machine: at.machine.clone(),
        })
        .collect()
}

/// Whether the ledger has no more use for the ticket.
pub fn is_settled(history: &History, ticket: &Ticket) -> bool {
    job(history, ticket).is_none()
        || attempts(history, ticket)
            .last()
            .is_some_and(|(last, _)| last.end.is_some())
}

/// `receipt` is what came in the parcel, if the slip's end names one and it was there.
pub fn events(
    history: &History,
    ticket: &Ticket,
    slip: &Slip,
    receipt: Option<Receipt>,
) -> Vec<Event> {
    if is_settled(history, ticket) {
        return Vec::new();
    }
    let (known, assignment) = (takes(history, ticket), &ticket.assignment);
    let (mut events, mut open) = (Vec::new(), known.last());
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
                ends: Ends::Sometime,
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
    let (key, task) = (assignment.key.clone(), assignment.task.clone());
    events.extend(session.map(|session| Event::Session { key, task, session }));
    events.extend(outage(&ending).map(|Outage { cause, ends }| {
        let (worker, machine, cause) = (
            &assignment.worker_name,
            machine_name(&take.machine),
            text::cut(&text::line(cause), 300),
        );
        let mend = if *ends == Ends::ByPerson {
            "; after mending that, run `fbatch resume`"
        } else {
            ""
        };
        Event::Notice {
            text: format!("The worker {worker} is unavailable on {machine}: {cause}{mend}"),
        }
    }));
    events.push(ended(assignment, ending));
    events
}

/// The attempt of a ticket that could not be packed, and so reached no machine.
pub fn unsent(history: &History, ticket: &Ticket, verdict: Verdict) -> Vec<Event> {
    let (assignment, Assignment { key, task, .. }) =
        (&ticket.assignment, ticket.assignment.clone());
    let start = Start {
        reserved_usd: None,
        ..assignment.start(Identity::NOBODY)
    };
    let events = [
        Event::Started { key, task, start },
        ended(assignment, verdict.into()),
    ];
    job(history, ticket).map_or_else(Vec::new, |_| events.into())
}

/// Why the worker must pause on the machine where this happened.
pub fn outage(ending: &Ending) -> Option<&Outage> {
    if let Verdict::Unavailable(outage) = &ending.verdict {
        Some(outage)
    } else {
        ending.pause.as_ref()
    }
}

fn started(ticket: &Ticket, take: &Take) -> Event {
    let remote = Remote {
        machine: machine_name(&take.machine),
        ticket: ticket.head.id.clone(),
        take: take.id.clone(),
    };
    let start = Start {
        remote: Some(remote),
        runner: std::process::id(),
        ..ticket.assignment.start(Identity::NOBODY)
    };
    Event::Started {
        key: ticket.head.key.clone(),
        task: ticket.head.task.clone(),
        start,
    }
}

fn ended(assignment: &Assignment, ending: Ending) -> Event {
    Event::Ended {
        key: assignment.key.clone(),
        task: assignment.task.clone(),
        ending: Box::new(ending),
    }
}
