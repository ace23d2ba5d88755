//! Reads the ledger as public events, each once, from any position.
//!
//! Between two reads the file may go missing, be put back, or be replaced by another ledger.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::str::FromStr;

use crate::base::error::Result;
use crate::base::text;
use crate::ledger::file::LedgerFile;
use crate::ledger::format::Line;
use crate::model::history::History;
use crate::model::stored::Key;
use crate::report::json::events::Event;

/// The end of a record in one ledger, written as `LEDGER-OFFSET`.
#[derive(Clone, Debug)]
pub struct FeedPosition {
    ledger_id: String,
    offset: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("give the `position` of an event that `fbatch events --json` printed")]
pub struct InvalidPosition;

impl FromStr for FeedPosition {
    type Err = InvalidPosition;

    fn from_str(text: &str) -> Result<Self, InvalidPosition> {
        let (ledger_id, offset) = text.split_once('-').ok_or(InvalidPosition)?;
        // A ledger's id is a digest, of the same form as a key.
        Key::parse(ledger_id).ok_or(InvalidPosition)?;

        Ok(Self {
            ledger_id: ledger_id.to_owned(),
            offset: offset.parse().map_err(|_| InvalidPosition)?,
        })
    }
}

/// A reader that remembers which events it has given.
pub(super) struct EventFeed {
    state_dir: PathBuf,
    only: Option<Key>,
    /// The ledger that `history` comes from.
    ledger_id: String,
    history: History,
    /// For each ledger, the offset up to which its events have been given.
    delivered: HashMap<String, u64>,
    /// Where this ledger holds a copy of events that were given from another.
    copies: Vec<Range<u64>>,
}

impl EventFeed {
    /// A feed of every event after `after`.
    pub fn new(state_dir: PathBuf, after: Option<FeedPosition>) -> Self {
        Self {
            state_dir,
            only: None,
            ledger_id: String::new(),
            history: History::default(),
            delivered: after
                .into_iter()
                .map(|after| (after.ledger_id, after.offset))
                .collect(),
            copies: Vec::new(),
        }
    }

    /// Limits the feed to an item's newest job, so that what lies before it need not be read.
    pub fn limit_to_item(&mut self, history: &History, key: Key) -> Result<()> {
        if let Some(file) = LedgerFile::open_read_only(&self.state_dir)? {
            self.ledger_id = ledger_id(file.header());
            self.history.position = history
                .job(&key)
                .map(|job| job.offset)
                .or_else(|| history.old_job(&key).map(|job| job.offset))
                .unwrap_or(history.position);
        }
        self.only = Some(key);
        Ok(())
    }

    /// Calls `visit` with the events that have come since the last call.
    pub fn read(&mut self, mut visit: impl FnMut(Event)) -> Result<()> {
        let Some(file) = LedgerFile::open_read_only(&self.state_dir)? else {
            return Ok(());
        };
        let id = ledger_id(file.header());
        let length = file.len()?;
        if id != self.ledger_id || length < self.history.position {
            self.ledger_id.clone_from(&id);
            self.history = History::default();
            self.copies.clear();
        }

        // If an older copy was put back, what follows it is new, even at an offset seen before.
        let delivered = self
            .delivered
            .get(&id)
            .map_or(0, |offset| length.min(*offset));

        let end = file.for_each_line(self.history.position, |line, end| {
            let start = end - line.len() as u64;
            if let Some(event) = self.apply_line(&file, line, start..end)
                && end > delivered
                && !self.copies.iter().any(|copy| copy.contains(&start))
            {
                visit(Event {
                    position: format!("{id}-{end}"),
                    ..event
                });
            }
        })?;

        self.history.position = end;
        self.delivered.insert(id, end);
        Ok(())
    }

    /// Applies one line of the file, and returns its public event if it has one.
    fn apply_line(&mut self, file: &LedgerFile, line: &[u8], span: Range<u64>) -> Option<Event> {
        self.history.position = span.start;
        match Line::parse(line) {
            Line::Record(record) => {
                return Event::fold(&mut self.history, &record, span.end, self.only.as_ref());
            }
            // A deleted ledger is put back behind a new one, header and all.
            Line::Header if span.start > 0 => {
                let copied_id = ledger_id(&String::from_utf8_lossy(line));
                if let Some(length) = self.delivered.get(&copied_id) {
                    self.copies
                        .push(span.start..span.start.saturating_add(*length));
                }
            }
            Line::Newer => file.warn_of_newer_record(span.start),
            Line::Header | Line::Damaged(_) => {}
        }
        None
    }
}

/// Identifies a ledger by its first line.
fn ledger_id(header: &str) -> String {
    text::digest(&[header])
}
