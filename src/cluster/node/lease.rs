//! One delivery on a machine: take it, hold it with heartbeats, store its result, and only then acknowledge it.
//!
//! The attempt's process runs only for as long as it is told that the lease is confirmed. So it stops by itself if
//! the server, the network or this process fails, and it does so before JetStream gives the job to another.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_nats::jetstream::AckKind;
use serde::Serialize;
use tracing::{info, warn};

use super::Machine;
use super::outbox::Address;
use super::remote_supervisor::{self, Brief, Note, Word};
use super::workspace::Berth;
use crate::base::error::{Error, IoContext, Result};
use crate::base::text;
use crate::cluster::protocol::messages::{End, Slip, Take};
use crate::cluster::protocol::nats_client::{Delivery, RETRY};
use crate::cluster::protocol::wakeup::Bell;
use crate::cluster::{fresh_id, locked};
use crate::model::stored::{Outage, PausedUntil};
use crate::sys::process;
use crate::worker;

struct Lease<'a> {
    machine: &'a Machine,
    delivery: &'a Delivery,
    slip: Slip,
    take: Take,
    bell: Arc<Bell>,
    held: Mutex<Held>,
    over: AtomicBool,
}

struct Held {
    /// Until when nobody else can have been given the job.
    until: Instant,
    stop: bool,
    activity: String,
    child: Option<ChildStdin>,
}

/// How the attempt's process came back.
struct Outcome {
    end: End,
    /// As in [`super::outbox::Label`].
    whole: bool,
}

pub fn attend(machine: &Machine, delivery: &Delivery) {
    match Lease::take(machine, delivery) {
        Ok(Some(lease)) => lease.hold(),
        Ok(None) => {}
        // It will be delivered again.
        Err(error) => warn!("a job could not be taken: {error}"),
    }
}

impl<'a> Lease<'a> {
    fn take(machine: &'a Machine, delivery: &'a Delivery) -> Result<Option<Self>> {
        let server = &machine.server;
        let ticket = &delivery.ticket;
        let bell = server.listen(ticket);
        let first = server.slip(ticket)?;
        let holder = first.as_ref().and_then(|(slip, _)| slip.takes.last());
        if let Some((slip, revision)) = first
            .as_ref()
            .filter(|(slip, _)| holder.is_some() && slip.end.is_none())
        {
            // After an outage of the server its holder may be alive and only a moment behind.
            std::thread::sleep(slip.heartbeat() + RETRY * 2);
            if server
                .slip(ticket)?
                .is_some_and(|(slip, now)| now != *revision && slip.end.is_none())
            {
                return Ok(None);
            }
        }
        let take = Take {
            id: fresh_id(),
            machine: machine.name.clone(),
        };
        let asked = Instant::now();
        server.answer(delivery, AckKind::Progress);
        let slip = server.amend(ticket, |slip| {
            let free = slip.end.is_none() && slip.takes.last() == holder;
            match free {
                true if slip.stop || slip.takes.len() >= slip.most_takes => {
                    slip.end = Some(End::Closed)
                }
                true => slip.takes.push(take.clone()),
                false => {}
            }
            free
        })?;
        server.hint(ticket);
        if slip.as_ref().is_none_or(|slip| slip.end.is_some()) {
            server.answer(delivery, AckKind::Ack);
        }
        Ok(slip.filter(|slip| slip.is_held_by(&take)).map(|slip| {
            let held = Held {
                until: asked + term(&slip),
                stop: false,
                activity: String::new(),
                child: None,
            };
            Self {
                machine,
                delivery,
                slip,
                take,
                bell,
                held: Mutex::new(held),
                over: AtomicBool::new(false),
            }
        }))
    }

    fn hold(&self) {
        let Machine {
            project,
            repo,
            workers,
            ..
        } = self.machine;
        let berth = Berth::take(&project.state_dir(), &self.slip.berth, repo.as_ref());
        std::thread::scope(|scope| {
            // Without heartbeats the lease runs out, and that is handled.
            let _ = std::thread::Builder::new().spawn_scoped(scope, || {
                while !self.over.load(SeqCst) {
                    let pace = if self.beat().is_ok() {
                        self.slip.heartbeat()
                    } else {
                        self.slip.heartbeat().min(RETRY)
                    };
                    self.bell.wait(pace);
                }
            });
            let berth = berth
                .as_ref()
                .map_err(|error| Error::Refused(error.to_string()));
            let outcome = berth.and_then(|berth| Ok((self.run(berth)?, Some(berth))));
            let (outcome, berth) = outcome.unwrap_or_else(|error| {
                let outage = Outage {
                    cause: error.to_string(),
                    until: PausedUntil::Unknown,
                };
                workers
                    .get(&self.slip.lane)
                    .iter()
                    .for_each(|(name, _)| self.machine.learn(name, Some(&outage)));
                (
                    Outcome {
                        end: End::Declined(outage.cause),
                        whole: false,
                    },
                    None,
                )
            });
            self.store(outcome, berth);
            self.over.store(true, SeqCst);
            self.bell.ring();
        });
    }

    fn beat(&self) -> Result<()> {
        let server = &self.machine.server;
        let asked = Instant::now();
        let activity = locked(&self.held).activity.clone();
        if self.machine.is_stopping() {
            self.tell(|held| held.stop = true);
        }
        server.answer(self.delivery, AckKind::Progress);
        // The answer to this also shows that the server has had the line before it.
        let slip = server.amend(&self.delivery.ticket, |slip| {
            slip.activity.clone_from(&activity);
            slip.is_held_by(&self.take)
        })?;
        match slip {
            Some(slip) if slip.is_held_by(&self.take) => {
                self.tell(|held| {
                    (held.until, held.stop) = (asked + term(&slip), held.stop || slip.stop)
                });
            }
            Some(slip) => {
                self.tell(|held| (held.until, held.stop) = (asked, held.stop || slip.stop))
            }
            // If the server has lost its data, the coordinator may yet put the slip back.
            None => {}
        }
        Ok(())
    }

    /// Changes what is held, and passes it on to the attempt's process.
    fn tell(&self, change: impl FnOnce(&mut Held)) {
        let mut held = locked(&self.held);
        change(&mut held);
        let word = if held.stop {
            Word::Stop
        } else {
            Word::GoOn(held.until.saturating_duration_since(Instant::now()))
        };
        held.child.iter_mut().for_each(|child| say(child, &word));
    }

    /// An error means that the worker was never started.
    fn run(&self, berth: &Berth) -> Result<Outcome> {
        let machine = self.machine;
        let root = &self.machine.project.root;
        let unknown = || Error::Refused("this machine has no such worker".to_owned());
        let (name, worker) = machine.workers.get(&self.slip.lane).ok_or_else(unknown)?;
        let declined = |cause: String| {
            Ok(Outcome {
                end: End::Declined(cause),
                whole: false,
            })
        };
        match machine
            .server
            .download(&self.delivery.ticket, &berth.inbound())
        {
            Ok(true) => {}
            Ok(false) => return declined("the server has lost the job's files".to_owned()),
            Err(Error::Refused(cause)) => return declined(cause),
            Err(error) => return Err(error),
        }
        let mut command =
            process::own_command(remote_supervisor::VERB).context("start a process in", root)?;
        machine
            .cluster
            .secret_variables()
            .for_each(|name| _ = command.env_remove(name));
        command
            .current_dir(root)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = command.spawn().context("start a process in", root)?;
        let brief = Brief::new(self.address(Some(berth)), (name, worker), &machine.project);
        child.stdin.iter_mut().for_each(|stdin| say(stdin, &brief));
        self.tell(|held| held.child = child.stdin.take());
        let mut mark = None;
        let mut title = String::new();
        let mut outcome = Outcome {
            end: End::Closed,
            whole: false,
        };
        let mut refusal = None;
        let lines = child
            .stdout
            .take()
            .into_iter()
            .flat_map(|notes| BufReader::new(notes).lines().map_while(Result::ok));
        for note in lines.filter_map(|line| serde_json::from_str(&line).ok()) {
            match note {
                Note::Begun {
                    mark: its,
                    title: named,
                } => {
                    (mark, title) = (Some(its), text::truncate(&text::one_line(&named), 80));
                    info!("started    {title} with {name}");
                }
                Note::Activity(activity) => locked(&self.held).activity = activity,
                Note::Packed {
                    words,
                    whole,
                    outage,
                } => {
                    info!("ended      {title}: {words}");
                    machine.learn(name, outage.as_ref());
                    outcome = Outcome {
                        end: End::Stored(self.take.id.clone()),
                        whole,
                    };
                }
                Note::Refused(cause) => refusal = Some(cause),
                Note::Lapsed => {
                    outcome.end = End::Declined("its lease could not be confirmed".to_owned())
                }
            }
        }
        let _ = child.wait();
        locked(&self.held).child = None;
        let died = || "its process died before the work began".to_owned();
        match (&outcome.end, mark) {
            (End::Closed, Some(mark)) => process::kill_by_env(worker::CLAIM_VARIABLE, &mark),
            (End::Closed, None) => return Err(Error::Refused(refusal.unwrap_or_else(died))),
            _ => {}
        }
        Ok(outcome)
    }

    fn address(&self, berth: Option<&Berth>) -> Address {
        let berth = berth.map(|berth| berth.name.clone()).unwrap_or_default();
        Address {
            ticket: self.delivery.ticket.clone(),
            take: self.take.clone(),
            berth,
        }
    }

    /// Waits for an absent server, unless the machine is stopping. What is not stored stays in the outbox.
    fn store(&self, outcome: Outcome, berth: Option<&Berth>) {
        let server = &self.machine.server;
        let state = self.machine.project.state_dir();
        let address = self.address(berth);
        locked(&self.held).activity = "sending its results".to_owned();
        let end = loop {
            match address.submit(server, &state, &outcome.end, outcome.whole) {
                Ok(slip) => break slip.and_then(|slip| slip.end),
                Err(error @ Error::Refused(_)) if !self.machine.is_stopping() => {
                    locked(&self.held).activity = format!("waiting to send its results: {error}");
                }
                Err(error) if address.parcel(&state).exists() => {
                    return warn!("a result is kept here, and `fbatch work` will send it: {error}");
                }
                Err(error) => {
                    return warn!(
                        "the end of a job cannot be reported, so it will run again: {error}"
                    );
                }
            }
            std::thread::sleep(RETRY);
        };
        if address.parcel(&state).exists() {
            info!("a result is kept here, in case its job is asked for again");
        } else if end.as_ref() != Some(&outcome.end) {
            info!("dropped a job that was withdrawn, or has gone to another machine");
        }
        // An acknowledgement removes the job also for a machine that has it now.
        if end.is_some() {
            server.answer(self.delivery, AckKind::Ack);
        }
    }
}

/// The part of a lease that an attempt may use. The rest is for it to stop in.
fn term(slip: &Slip) -> Duration {
    slip.lease.0 / 4 * 3
}

/// If the process has died, its end is noticed elsewhere.
fn say(child: &mut ChildStdin, words: &impl Serialize) {
    let _ = serde_json::to_string(words).map(|line| child.write_all((line + "\n").as_bytes()));
}
