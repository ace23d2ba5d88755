//! Sees one ticket through, on a thread of its own. The ledger has an attempt's end before the server forgets it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::remote_claim::RemoteClaim;
use super::{Office, to_events, transfer};
use crate::base::error::Result;
use crate::base::text;
use crate::cluster::locked;
use crate::cluster::protocol::messages::{self, End, Receipt, Slip};
use crate::cluster::protocol::nats_client::RETRY;
use crate::cluster::protocol::wakeup::Bell;
use crate::ledger::claim::Claim;
use crate::model::stored::{Key, Verdict};
use crate::sys::crash;

const LONGEST_LOOK: Duration = Duration::from_secs(3);

/// What the runner and an escort share.
pub struct JobHandle {
    pub key: Key,
    pub submitted_at: Instant,
    pub bell: Arc<Bell>,
    /// Take it back, unless a machine has started on it.
    pub recall: AtomicBool,
    pub stop: AtomicBool,
}

impl JobHandle {
    /// Raises one of its flags.
    pub fn ask(&self, flag: &AtomicBool) {
        if !flag.swap(true, SeqCst) {
            self.bell.ring();
        }
    }
}

pub struct Escort<'a> {
    office: &'a Office,
    errand: &'a JobHandle,
    ticket: RemoteClaim,
    /// The slip's last revision with the connection that read it, and since when it has stood.
    heard: ((u64, u64), Instant),
    /// Only to show what the worker is doing.
    claim: Option<Claim>,
}

impl<'a> Escort<'a> {
    pub fn new(office: &'a Office, errand: &'a JobHandle, ticket: RemoteClaim) -> Self {
        Self {
            office,
            errand,
            ticket,
            heard: ((0, 0), Instant::now()),
            claim: None,
        }
    }

    /// `fresh`: nothing of it has been sent.
    pub fn run(mut self, fresh: bool) {
        let mut over = fresh
            && !self
                .send()
                .inspect_err(|error| self.office.set_back(error))
                .unwrap_or(false);
        while !over {
            let followed = self.follow();
            if self.office.is_closed() && !matches!(followed, Ok(true)) {
                return;
            }
            match followed {
                Ok(true) => over = true,
                Ok(false) => drop(
                    self.errand
                        .bell
                        .wait((self.office.cluster.lease.0 / 3).min(LONGEST_LOOK)),
                ),
                Err(error) => {
                    tracing::debug!(ticket = self.ticket.head.id, "{error}");
                    self.claim
                        .iter()
                        .for_each(|claim| claim.set_activity(&text::one_line(&error.to_string())));
                    self.heard.1 = Instant::now();
                    self.office.doubt_server();
                    self.errand.bell.wait(RETRY);
                }
            }
        }
        self.claim.into_iter().for_each(Claim::release);
        self.ticket.remove();
    }

    fn slip(&self) -> Slip {
        let assignment = &self.ticket.assignment;
        Slip {
            lane: messages::lane(&assignment.worker_name, assignment.worker.kind),
            berth: text::digest(&[&assignment.job_dir, &assignment.task]),
            lease: self.office.cluster.lease,
            most_takes: self.ticket.head.most_takes,
            takes: Vec::new(),
            activity: String::new(),
            stop: false,
            end: None,
        }
    }

    /// Whether the server may now have a slip for it.
    fn send(&mut self) -> Result<bool> {
        let office = self.office;
        let scratch = self.office.scratch()?;
        let parcel = scratch.path().join("parcel");
        match transfer::pack(
            &office.project,
            &mut self.ticket,
            &office.machines(),
            &parcel,
        ) {
            Err(error) if !error.is_disk_unwritable() => {
                let verdict =
                    Verdict::failed(format!("it cannot be sent to another machine: {error}"));
                locked(&office.ledger)
                    .transact(|history| Ok(to_events::unsent(history, &self.ticket, verdict)))?;
                return Ok(false);
            }
            packed => packed?,
        }
        if self.errand.recall.load(SeqCst) || self.errand.stop.load(SeqCst) {
            return Ok(false);
        }
        crash::point("ticket sealed");
        office.server.upload(&self.ticket.head.id, &parcel)?;
        // A call that fails may still have been carried out.
        let _ = office
            .server
            .create(&self.ticket.head.id, &self.slip())
            .inspect_err(|error| office.set_back(error));
        crash::point("slip created");
        Ok(true)
    }

    /// Brings the server and the ledger into line. True when the ticket has served.
    fn follow(&mut self) -> Result<bool> {
        let office = self.office;
        let server = &self.office.server;
        let id = self.ticket.head.id.clone();
        let (settled, known) = {
            let mut ledger = locked(&office.ledger);
            ledger.catch_up()?;
            (
                to_events::is_settled(ledger.history(), &self.ticket),
                to_events::takes(ledger.history(), &self.ticket),
            )
        };
        let settled = settled || !self.ticket.exists();
        let Some((mut slip, revision)) = server.slip(&id)? else {
            if settled || known.is_empty() {
                // The task is free again, and will be sent afresh.
                return server.discard(&id).map(|()| true);
            }
            // The server has lost its data, but the machine may still bring its result.
            server.create(
                &id,
                &Slip {
                    takes: known,
                    ..self.slip()
                },
            )?;
            self.errand.bell.ring();
            return Ok(false);
        };
        if self.heard.0 != (revision, server.epoch()) {
            self.heard = ((revision, server.epoch()), Instant::now());
        }
        // By now JetStream has offered it again, and no machine was free. It may as well run here.
        let silent = !slip.takes.is_empty() && self.heard.1.elapsed() > slip.lease.0 * 2;
        let stop = self.errand.stop.load(SeqCst);
        let recall = self.errand.recall.load(SeqCst);
        let seen = slip.takes.len();
        let change = |slip: &mut Slip| {
            let closes = settled
                || (slip.takes.is_empty() && (stop || recall))
                || (silent && slip.takes.len() == seen);
            let changes = slip.end.is_none() && (closes || (stop && !slip.stop));
            if changes {
                (slip.stop, slip.end) = (slip.stop || stop, closes.then_some(End::Closed));
            }
            changes
        };
        if change(&mut slip.clone()) {
            let Some(changed) = server.amend(&id, change)? else {
                return Ok(false);
            };
            slip = changed;
            server.hint(&id);
        }
        if slip.end.is_none() && slip.takes.is_empty() {
            return server.offer(&id, &slip).map(|()| false);
        }
        if !settled && (slip.end.is_some() || slip.takes.len() > known.len()) {
            self.record(&slip)?;
        }
        if slip.end.is_none() {
            self.show(&slip.activity);
            return Ok(false);
        }
        // What is left behind is swept up on the next connection.
        let _ = server.erase(&id, &slip);
        Ok(true)
    }

    fn record(&self, slip: &Slip) -> Result<()> {
        let receipt = if let Some(End::Stored(name)) = &slip.end {
            self.collect(name)?
        } else {
            None
        };
        let mut ledger = locked(&self.office.ledger);
        ledger.transact(|history| Ok(to_events::events(history, &self.ticket, slip, receipt)))?;
        ledger.sync()?;
        drop(ledger);
        crash::point("remote attempt recorded");
        (self.office.wake)();
        Ok(())
    }

    fn collect(&self, name: &str) -> Result<Option<Receipt>> {
        let scratch = self.office.scratch()?;
        let parcel = scratch.path().join("parcel");
        let found = self.office.server.download(name, &parcel)?;
        found
            .then(|| transfer::unpack(&self.office.project, &self.ticket, &parcel))
            .transpose()
    }

    fn show(&mut self, activity: &str) {
        let state = self.office.project.state_dir();
        let head = &self.ticket.head;
        self.claim = self
            .claim
            .take()
            .or_else(|| Claim::try_take(&state, &head.key, &head.task).ok()?);
        self.claim
            .iter()
            .for_each(|claim| claim.set_activity(&text::one_line(activity)));
    }
}
