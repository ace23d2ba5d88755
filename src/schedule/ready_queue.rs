//! The items that may yet start, in the queue's order. One that is held stands aside until something happens that
//! could end its hold, so that a step costs no more for the thousands that wait.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use crate::model::stored::{Event, Key};

/// Items are known by their places in the queue.
#[derive(Default)]
pub struct ReadyQueue {
    waiting: BTreeSet<usize>,
    /// Each with the time at which its hold ends by itself.
    aside: HashMap<usize, Option<Timestamp>>,
    by_time: BTreeSet<(Timestamp, usize)>,
    by_key: HashMap<Key, BTreeSet<usize>>,
}

impl ReadyQueue {
    pub fn new(places: impl Iterator<Item = usize>) -> Self {
        Self {
            waiting: places.collect(),
            ..Self::default()
        }
    }

    pub fn first_from(&self, place: usize) -> Option<usize> {
        self.waiting.range(place..).next().copied()
    }

    pub fn remove(&mut self, place: usize) {
        self.waiting.remove(&place);
    }

    /// Until that time, or news of one of `keys`.
    pub fn set_aside<'a>(
        &mut self,
        place: usize,
        until: Option<Timestamp>,
        keys: impl Iterator<Item = &'a Key>,
    ) {
        self.waiting.remove(&place);
        self.aside.insert(place, until);
        self.by_time.extend(until.map(|until| (until, place)));
        keys.for_each(|key| _ = self.by_key.entry(key.clone()).or_default().insert(place));
    }

    fn call(&mut self, place: usize) {
        if let Some(until) = self.aside.remove(&place) {
            until
                .into_iter()
                .for_each(|until| _ = self.by_time.remove(&(until, place)));
            self.waiting.insert(place);
        }
    }

    pub fn notice(&mut self, event: &Event) {
        if event.affects_only_its_item() {
            event.keys().iter().for_each(|key| self.call_for(key))
        } else {
            self.call_all()
        }
    }

    fn call_for(&mut self, key: &Key) {
        self.by_key
            .remove(key)
            .into_iter()
            .flatten()
            .for_each(|place| self.call(place));
    }

    /// Returns when the next one is due.
    pub fn call_due(&mut self, now: Timestamp) -> Option<Timestamp> {
        loop {
            match *self.by_time.first()? {
                (until, place) if until <= now => self.call(place),
                (until, _) => return Some(until),
            }
        }
    }

    pub fn call_all(&mut self) {
        self.waiting
            .extend(self.aside.drain().map(|(place, _)| place));
        self.by_time.clear();
        self.by_key.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_comes_back_to_its_own_place_and_leaves_no_timer() {
        let mut lineup = ReadyQueue::new(0..4);
        let key = Key::of_design("a", "");
        let at = |second| Timestamp::from_second(second).unwrap();
        lineup.set_aside(0, None, [].into_iter());
        lineup.set_aside(1, Some(at(9)), [&key].into_iter());
        lineup.set_aside(2, Some(at(5)), [].into_iter());
        assert_eq!(
            (lineup.call_due(at(4)), lineup.first_from(0)),
            (Some(at(5)), Some(3))
        );
        assert_eq!(
            (lineup.call_due(at(5)), lineup.first_from(0)),
            (Some(at(9)), Some(2))
        );
        lineup.call_for(&key);
        assert_eq!(
            (lineup.call_due(at(5)), lineup.first_from(0)),
            (None, Some(1))
        );
        lineup.call_all();
        assert_eq!(lineup.first_from(0), Some(0));
    }
}
