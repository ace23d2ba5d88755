//! Reads the ledger as public events, each once, from any position. The file may be missing, put back or replaced
//! between two reads. Writes nothing and takes no lock.

use std::collections::HashMap;
use std::path::PathBuf;
use std::str::FromStr;

use crate::base::error::Result;
use crate::base::text;
use crate::ledger::file::LedgerFile;
use crate::model::history::History;
use crate::model::stored::{Key, Record};
use crate::project::snapshot::Snapshot;
use crate::report::events::Event;

/// The end of a record in one ledger.
#[derive(Clone, Debug)]
pub struct Position {
    ledger: String,
    offset: u64,
}

impl FromStr for Position {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text
            .split_once('-')
            .filter(|(ledger, _)| Key::parse(ledger).is_some());
        let position = parts.and_then(|(ledger, at)| {
            Some(Self {
                ledger: ledger.to_owned(),
                offset: at.parse().ok()?,
            })
        });
        position.ok_or("give the `position` of an event that `fbatch events --json` printed")
    }
}

pub struct EventFeed {
    state: PathBuf,
    only: Option<Key>,
    /// The ledger that `history` comes from.
    ledger: String,
    history: History,
    /// For each ledger, how much of it has been told.
    told: HashMap<String, u64>,
    /// Where this ledger holds a copy of one that has been told.
    copies: Vec<std::ops::Range<u64>>,
}

impl EventFeed {
    /// Every event after `after`.
    pub fn new(state: PathBuf, after: Option<Position>) -> Self {
        let told = after
            .map(|after| (after.ledger, after.offset))
            .into_iter()
            .collect();
        Self {
            state,
            only: None,
            ledger: String::new(),
            history: History::default(),
            told,
            copies: Vec::new(),
        }
    }

    /// Only those of the item's newest job, so that what lies before it need not be read.
    pub fn of_item(mut self, snapshot: &Snapshot, key: Key) -> Result<Self> {
        let history = &snapshot.history;
        let offset = history
            .job(&key)
            .map(|job| job.offset)
            .or(history.old_job(&key).map(|past| past.offset));
        if let Some(journal) = LedgerFile::open_read_only(&self.state)? {
            self.ledger = name(journal.header());
            self.history.position = offset.unwrap_or(history.position);
        }
        Ok(Self {
            only: Some(key),
            ..self
        })
    }

    /// Calls `each` with the events that have come since the last call.
    pub fn read(&mut self, mut each: impl FnMut(Event)) -> Result<()> {
        let Some(journal) = LedgerFile::open_read_only(&self.state)? else {
            return Ok(());
        };
        let ledger = name(journal.header());
        let length = journal.len()?;
        if ledger != self.ledger || length < self.history.position {
            (self.ledger, self.history, self.copies) =
                (ledger.clone(), History::default(), Vec::new());
        }
        // An older copy has been put back: what follows it is new, even at an offset that was told before.
        let told = self.told.get(&ledger).map_or(0, |told| length.min(*told));
        let end = journal.for_each_line(self.history.position, |line, end| {
            let start = end - line.len() as u64;
            self.history.position = start;
            let Ok(record) = serde_json::from_slice::<Record>(line) else {
                // A deleted ledger is put back behind a new one, first line and all.
                let copied = str::from_utf8(line)
                    .ok()
                    .filter(|_| start > 0)
                    .and_then(|line| self.told.get(&name(line)));
                self.copies
                    .extend(copied.map(|told| start..start.saturating_add(*told)));
                return;
            };
            let event = Event::fold(&mut self.history, &record, end, self.only.as_ref());
            if let Some(event) = event
                .filter(|_| end > told && !self.copies.iter().any(|copy| copy.contains(&start)))
            {
                each(Event {
                    position: format!("{ledger}-{end}"),
                    ..event
                });
            }
        })?;
        self.history.position = end;
        self.told.insert(ledger, end);
        Ok(())
    }
}

/// Names a ledger by its first line.
fn name(header: &str) -> String {
    text::digest(&[header])
}
