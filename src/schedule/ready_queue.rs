//! The items that may yet start, in the queue's order.
//!
//! An item that must wait is parked until something happens that could end its wait. A dispatch
//! pass therefore costs nothing for the thousands of items that may be waiting.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use super::{Queue, Scope};
use crate::model::stored::{Event, Key};

/// The candidates for a free slot, as indexes into [`Queue::items`].
#[derive(Default)]
pub struct ReadyQueue {
    ready: BTreeSet<usize>,
    /// Each parked item, with the time at which its wait ends by itself.
    parked: HashMap<usize, Option<Timestamp>>,
    parked_by_time: BTreeSet<(Timestamp, usize)>,
    /// For each key, the parked items that an event about it could unblock.
    parked_by_key: HashMap<Key, BTreeSet<usize>>,
}

impl ReadyQueue {
    /// Starts with every item of `queue` that is in `scope`.
    pub fn new(queue: &Queue, scope: &Scope) -> Self {
        let indexes = 0..queue.items.len();
        Self {
            ready: indexes
                .filter(|&index| scope.contains(&queue.items[index].key))
                .collect(),
            ..Self::default()
        }
    }

    /// The first item at or after `index` that is not parked.
    pub fn first_from(&self, index: usize) -> Option<usize> {
        self.ready.range(index..).next().copied()
    }

    /// Drops an item that will not need a slot again.
    pub fn remove(&mut self, index: usize) {
        self.ready.remove(&index);
    }

    /// Sets an item aside until the given time, or until an event about one of `keys`.
    pub fn park<'a>(
        &mut self,
        index: usize,
        until: Option<Timestamp>,
        keys: impl IntoIterator<Item = &'a Key>,
    ) {
        self.ready.remove(&index);
        self.parked.insert(index, until);

        if let Some(until) = until {
            self.parked_by_time.insert((until, index));
        }
        for key in keys {
            self.parked_by_key
                .entry(key.clone())
                .or_default()
                .insert(index);
        }
    }

    /// When the first parked item is due.
    pub fn next_due(&self) -> Option<Timestamp> {
        self.parked_by_time.first().map(|(until, _)| *until)
    }

    /// Brings back the items that `event` could unblock.
    pub fn on_event(&mut self, event: &Event) {
        if !event.affects_only_its_item() {
            self.unpark_all();
            return;
        }
        for key in event.keys() {
            self.unpark_waiting_for(key);
        }
    }

    /// Brings back the items whose time has come.
    pub fn unpark_due(&mut self, now: Timestamp) {
        while let Some(&(until, index)) = self.parked_by_time.first()
            && until <= now
        {
            self.unpark(index);
        }
    }

    pub fn unpark_all(&mut self) {
        self.ready
            .extend(self.parked.drain().map(|(index, _)| index));
        self.parked_by_time.clear();
        self.parked_by_key.clear();
    }

    fn unpark_waiting_for(&mut self, key: &Key) {
        for index in self.parked_by_key.remove(key).unwrap_or_default() {
            self.unpark(index);
        }
    }

    fn unpark(&mut self, index: usize) {
        let Some(until) = self.parked.remove(&index) else {
            return;
        };
        if let Some(until) = until {
            self.parked_by_time.remove(&(until, index));
        }
        self.ready.insert(index);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::fixture::{Fixture, entries, key};

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn an_item_comes_back_to_its_own_place_and_leaves_no_timer() {
        let fixture = Fixture::new("", entries(&["A", "B", "C", "D"]));
        let mut ready = ReadyQueue::new(&fixture.queue, &Scope::All);
        ready.park(0, None, []);
        ready.park(1, Some(at(9)), [&key("A")]);
        ready.park(2, Some(at(5)), []);

        ready.unpark_due(at(4));
        assert_eq!(ready.next_due(), Some(at(5)));
        assert_eq!(ready.first_from(0), Some(3));

        ready.unpark_due(at(5));
        assert_eq!(ready.next_due(), Some(at(9)));
        assert_eq!(ready.first_from(0), Some(2));

        ready.unpark_waiting_for(&key("A"));
        assert_eq!(ready.next_due(), None);
        assert_eq!(ready.first_from(0), Some(1));

        ready.unpark_all();
        assert_eq!(ready.first_from(0), Some(0));
    }

    #[test]
    fn items_outside_the_scope_are_left_out() {
        let fixture = Fixture::new("", entries(&["A", "B", "C"]));
        let ready = ReadyQueue::new(&fixture.queue, &Scope::Only([key("B")].into()));

        assert_eq!(ready.first_from(0), Some(1));
        assert_eq!(ready.first_from(2), None);
    }
}
