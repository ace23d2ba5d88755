//! Carries out one pass of a rehearsal: sends branches back, or records the result.

use tracing::info;

use super::inputs::{Entry, Inputs};
use super::trial::{Failures, GitTrial};
use crate::base::error::{Error, Result};
use crate::landing::{self, KnownBranches};
use crate::model::history::History;
use crate::model::stored::{Event, LeftOutBranch, Rehearsal, Update};
use crate::ops;
use crate::publish::Publisher;
use crate::schedule::rehearsal::{self, Participant, PassPlan, SendBack, Status, Verdicts};
use crate::sys::crash;

/// How a pass ended.
pub enum PassEnd {
    SentBack,
    Recorded,
    /// The result is recorded, but the next runner may do better with the same branches.
    Provisional,
    /// It was told to stop, or a branch has changed.
    Abandoned,
}

/// Makes one pass over the branches of `inputs`. It moves no branch.
pub fn run(
    publisher: &Publisher,
    inputs: Inputs,
    failures: Failures,
    should_stop: &dyn Fn() -> bool,
) -> Result<PassEnd> {
    let pass = Pass {
        publisher,
        inputs,
        should_stop,
    };
    match pass.run(failures) {
        Err(_) if should_stop() => Ok(PassEnd::Abandoned),
        result => result,
    }
}

struct Pass<'a> {
    publisher: &'a Publisher,
    inputs: Inputs,
    should_stop: &'a dyn Fn() -> bool,
}

impl Pass<'_> {
    fn run(&self, failures: Failures) -> Result<PassEnd> {
        let Inputs {
            target, entries, ..
        } = &self.inputs;
        let repo = self.publisher.repo()?;
        let repo = repo.ok_or_else(|| Error::refused("the project is no longer in git"))?;
        let known = KnownBranches::of(self.publisher.ledger().history());
        let mut trial = GitTrial::new(
            self.publisher,
            &repo,
            &known,
            &self.inputs,
            failures,
            self.should_stop,
        )?;

        info!("rehearsing {} on {target}", count_branches(entries.len()));
        let participants = entries.iter().map(|entry| entry.participant.clone());
        let mut participants: Vec<Participant> = participants.collect();
        loop {
            let plan = rehearsal::plan_pass(target, &participants, &mut trial)?;
            crash::point("rehearsal planned");
            if self.is_out_of_date()? {
                return Ok(PassEnd::Abandoned);
            }

            let misfits = match plan {
                PassPlan::Done(verdicts) => return self.record(verdicts, &trial),
                PassPlan::SendBack(misfits) => misfits,
            };
            let mut has_sent = false;
            for misfit in misfits {
                let branch = misfit.branch;
                match self.send_back(misfit, &mut trial) {
                    Ok(()) => has_sent = true,
                    Err(error) => {
                        participants[branch].status = Status::CannotUpdateNow(error.to_string());
                    }
                }
            }
            if has_sent {
                return Ok(PassEnd::SentBack);
            }
        }
    }

    fn is_out_of_date(&self) -> Result<bool> {
        // A branch that the user is accepting must not be sent back under them.
        if landing::is_under_way(&self.publisher.project().state_dir()) {
            return Ok(true);
        }

        let mut ledger = self.publisher.ledger();
        ledger.catch_up()?;
        let mut entries = self.inputs.entries.iter();
        Ok((self.should_stop)() || entries.any(|entry| has_changed(entry, ledger.history())))
    }

    fn send_back(&self, misfit: SendBack, trial: &mut GitTrial) -> Result<()> {
        let entries = &self.inputs.entries;
        let entry = &entries[misfit.branch];
        let depends_on = misfit.depends_on.iter();
        let update = Update {
            onto: trial.stack(&misfit.onto)?.tip().to_owned(),
            depends_on: depends_on
                .map(|&other| entries[other].id.name.clone())
                .collect(),
            obstacle: misfit.obstacle,
            is_automatic: true,
        };

        ops::update(self.publisher, &entry.candidate.id, update)?;
        crash::point("rehearsal sent back");
        let title = &entry.participant.title;
        info!("“{title}” goes back to its worker: {}", misfit.reason);
        Ok(())
    }

    fn record(&self, verdicts: Verdicts, trial: &GitTrial) -> Result<PassEnd> {
        let entries = &self.inputs.entries;
        for (&branch, reason) in &verdicts.left_out {
            let title = &entries[branch].participant.title;
            info!("“{title}” is left out: {reason}");
        }
        info!(
            "rehearsed: {} of {} can be accepted together",
            verdicts.passing.len(),
            count_branches(entries.len())
        );

        let (inputs, end) = if verdicts.is_provisional {
            (String::new(), PassEnd::Provisional)
        } else {
            (self.inputs.digest.clone(), PassEnd::Recorded)
        };
        let id = |branch: usize| entries[branch].id.clone();
        let checks = trial.checks_of(&verdicts.passing);
        let left_out = verdicts.left_out.into_iter();
        let rehearsal = Rehearsal {
            target: self.inputs.target.clone(),
            inputs,
            passing: verdicts.passing.into_iter().map(id).collect(),
            left_out: left_out
                .map(|(branch, reason)| LeftOutBranch {
                    branch: id(branch),
                    reason,
                })
                .collect(),
            checks: checks
                .iter()
                .map(|check| check.command().to_vec())
                .collect(),
        };

        self.publisher.ledger().transact(|history| {
            let is_new = history.rehearsal.as_ref() != Some(&rehearsal);
            Ok(Vec::from_iter(
                is_new.then_some(Event::Rehearsed(rehearsal)),
            ))
        })?;
        crash::point("rehearsal recorded");
        Ok(end)
    }
}

/// Whether the branch has been decided, revised or updated since the pass began.
fn has_changed(entry: &Entry, history: &History) -> bool {
    match history.waiting_branch(&entry.id) {
        Some((job, _)) => job.follow_ups().len() != entry.follow_ups,
        None => entry.participant.status != Status::BeingUpdated,
    }
}

fn count_branches(count: usize) -> String {
    match count {
        1 => "1 branch".to_owned(),
        _ => format!("{count} branches"),
    }
}
