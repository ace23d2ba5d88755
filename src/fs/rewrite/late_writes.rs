//! From a displaced file to the live one. An intent's base moves on only after the words are live or in a conflict copy.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::intent_log::SwapRecord;
use super::swap::{POLL_INTERVAL, QUIET_PERIOD, Replaced, SAVE_TIMEOUT, Swap, Target};
use super::{Change, IfMissing, conflict, merge, system};
use crate::base::encoding::{self, Decoded};
use crate::base::error::{Error, IoContext, Result};
use crate::fs::document::{self, ReadError};
use crate::sys::files::{self, Writers};

/// A save whose writer may still be there is taken as whole once it has stood this long.
const ABANDONED: Duration = Duration::from_secs(2);
/// Swaps keep appended lines in order, but each can be raced again. After this many, lines go to the end instead.
const ORDERLY_ROUNDS: usize = 4;
/// What is left after this many swaps waits for the later look.
const ROUNDS: usize = 16;

/// The time since a file was last written.
pub fn idle(path: &Path) -> Duration {
    let modified = fs::metadata(path).and_then(|metadata| metadata.modified());
    modified.map_or(Duration::MAX, |time| {
        time.elapsed().unwrap_or_else(|ahead| ahead.duration())
    })
}

/// What a displaced file holds beyond its base.
enum Found {
    Nothing(Writers),
    /// Part of a save or of a line.
    Unfinished,
    Text(Decoded),
    /// Something that cannot be merged as text.
    Unreadable(PathBuf),
}

fn inspect(entry: &SwapRecord, patience: Duration) -> Result<Found> {
    let Some(path) = entry.displaced() else {
        return Ok(Found::Nothing(Writers::None));
    };
    let deadline = Instant::now() + patience;
    loop {
        let late = Instant::now() >= deadline;
        // Ask before reading: what is read once the writers have left is final.
        let writers =
            files::open_nonblocking(&path).map_or(Writers::Unknown, |file| system::writers(&file));
        if late || writers != Writers::Some {
            match compare(entry, &path, writers)? {
                Found::Unfinished if !late => {}
                found => return Ok(found),
            }
        }
        sleep(POLL_INTERVAL);
    }
}

fn compare(entry: &SwapRecord, path: &Path, writers: Writers) -> Result<Found> {
    let decoded = match document::open(path, entry.intent.limit) {
        Ok(None) => return Ok(Found::Nothing(Writers::None)),
        Ok(Some(opened)) => encoding::decode(&opened.bytes).ok(),
        Err(ReadError::Io(error)) => return Err(error).context("read", path),
        Err(_) => None,
    };
    let idle = idle(path);
    let Some(mut theirs) = decoded else {
        let done = writers == Writers::None || writers == Writers::Unknown && idle >= ABANDONED;
        return Ok(if done {
            Found::Unreadable(path.to_owned())
        } else {
            Found::Unfinished
        });
    };
    if theirs.text == entry.base {
        return Ok(Found::Nothing(writers));
    }
    // Some programs truncate, close, and open again to write, by then the live file. Emptiness is never carried.
    if theirs.text.is_empty() {
        let saving = writers == Writers::Unknown && idle < ABANDONED;
        return Ok(if saving {
            Found::Unfinished
        } else {
            Found::Nothing(writers)
        });
    }
    let grew = theirs.text.starts_with(&entry.base);
    let whole = match writers {
        Writers::None => true,
        Writers::Some => !grew && idle >= ABANDONED,
        Writers::Unknown => {
            idle >= if theirs.text.ends_with('\n') {
                QUIET_PERIOD
            } else {
                ABANDONED
            }
        }
    };
    if !whole {
        theirs
            .text
            .truncate(theirs.text.rfind('\n').map_or(0, |at| at + 1));
        if !grew || theirs.text.len() <= entry.base.len() {
            return Ok(Found::Unfinished);
        }
    }
    Ok(Found::Text(theirs))
}

pub struct LateWriteMerger<'a> {
    target: &'a Target<'a>,
    pub conflicts: Vec<String>,
}

impl<'a> LateWriteMerger<'a> {
    pub fn new(target: &'a Target<'a>) -> Self {
        Self {
            target,
            conflicts: Vec::new(),
        }
    }

    /// Follows a swap just made, and those that it leads to. `change` is what made it.
    pub fn follow(&mut self, mut swap: Swap, mut change: Option<&mut Change<'_>>) -> Result<()> {
        let mut first = None;
        let mut outcome = Ok(());
        for round in 0..ROUNDS {
            let Swap { mut entry, ours } = swap;
            let theirs = match inspect(&entry, SAVE_TIMEOUT)? {
                Found::Nothing(_) | Found::Unfinished => break,
                Found::Unreadable(path) => return self.give_up(&entry, &path).and(outcome),
                Found::Text(theirs) => theirs,
            };
            if round >= ORDERLY_ROUNDS && merge::tail(&entry.base, &theirs.text).is_some() {
                return self.append(&mut entry, theirs, false).and(outcome);
            }
            // A second save from the same editor repeats the first one's words; a second append only seems to.
            let first: &String = first.get_or_insert_with(|| theirs.text.clone());
            let combine = |base: &str, earlier: &str, later: &str| {
                let appended = merge::tail(base, later).is_some() && !later.starts_with(first);
                let repeats = !appended && merge::holds(base, earlier, later);
                if repeats {
                    Some(later.to_owned())
                } else {
                    merge::three_way(base, earlier, later)
                }
            };
            // What would have gone live, had we read their version.
            let goal = match change.take().map(|change| change(&theirs.text)) {
                Some(Ok(Some(changed))) => Some(changed),
                Some(unchanged) => {
                    outcome = unchanged.map(drop);
                    Some(theirs.text.clone())
                }
                None => combine(&entry.base, &ours, &theirs.text),
            };
            match self.merge(&mut entry, theirs, |live| {
                combine(&ours, goal.as_deref()?, live)
            })? {
                Some(next) => swap = next,
                None => break,
            }
        }
        outcome
    }

    /// Looks at an earlier swap. If it holds nothing new, says whether that may still change.
    pub fn revisit(&mut self, entry: &mut SwapRecord) -> Result<Option<Writers>> {
        match inspect(entry, Duration::ZERO)? {
            Found::Nothing(writers) => return Ok(Some(writers)),
            Found::Unfinished => {}
            Found::Unreadable(path) => self.give_up(entry, &path)?,
            Found::Text(theirs) if merge::tail(&entry.base, &theirs.text).is_some() => {
                self.append(entry, theirs, true)?
            }
            Found::Text(theirs) => {
                let base = entry.base.clone();
                let text = theirs.text.clone();
                let combine = |live: &str| {
                    if merge::holds(&base, &text, live) {
                        Some(live.to_owned())
                    } else {
                        merge::three_way(&base, &text, live)
                    }
                };
                if let Some(swap) = self.merge(entry, theirs, combine)? {
                    self.follow(swap, None)?;
                }
            }
        }
        Ok(None)
    }

    /// With `again`, a process that crashed may have carried some of the lines already.
    fn append(&mut self, entry: &mut SwapRecord, theirs: Decoded, again: bool) -> Result<()> {
        let tail = &theirs.text[entry.base.len()..];
        let lines = |live: &str| {
            if again {
                merge::unseen(&entry.base, tail, live)
            } else {
                tail
            }
            .to_owned()
        };
        let carried = match self.target.append(lines) {
            Err(Error::Refused(_)) => false,
            carried => carried?,
        };
        self.account(entry, theirs, carried)
    }

    fn merge(
        &mut self,
        entry: &mut SwapRecord,
        theirs: Decoded,
        combine: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Swap>> {
        let encoding = Some(theirs.encoding).filter(|encoding| *encoding != entry.intent.encoding);
        let mut change = |live: &str| {
            combine(live)
                .map(Some)
                .ok_or_else(|| Error::Refused("a conflict".to_owned()))
        };
        let (carried, next) = match self.target.replace(IfMissing::Skip, encoding, &mut change) {
            Ok(Replaced::Swapped(swap)) => (true, Some(*swap)),
            Ok(Replaced::Unchanged | Replaced::Created) => (true, None),
            Ok(Replaced::Missing) | Err(Error::Refused(_)) => (false, None),
            Err(error) => return Err(error),
        };
        self.account(entry, theirs, carried)?;
        Ok(next)
    }

    fn account(&mut self, entry: &mut SwapRecord, theirs: Decoded, carried: bool) -> Result<()> {
        if let Some(path) = entry.displaced().filter(|_| !carried) {
            self.conflicts.push(conflict::keep(
                &self.target.journal.root,
                &self.target.path,
                &path,
            )?);
        }
        (entry.base, entry.intent.encoding) = (theirs.text, theirs.encoding);
        entry.save()
    }

    fn give_up(&mut self, entry: &SwapRecord, displaced: &Path) -> Result<()> {
        self.conflicts.push(conflict::keep(
            &self.target.journal.root,
            &self.target.path,
            displaced,
        )?);
        entry.discard()
    }
}
