//! Finds what a lost file or case may have become, without comparing it with every new one.

use std::collections::{BTreeSet, HashMap};

/// How many entries are worth a close look.
const MAX_CANDIDATES: usize = 32;

/// Numbered entries, by their keys, such as their words or lines.
#[derive(Default)]
pub struct Candidates<'a> {
    all: BTreeSet<usize>,
    by_key: HashMap<&'a str, BTreeSet<usize>>,
}

impl<'a> Candidates<'a> {
    pub fn insert(&mut self, entry: usize, keys: impl Iterator<Item = &'a str>) {
        self.all.insert(entry);
        for key in keys {
            self.by_key.entry(key).or_default().insert(entry);
        }
    }

    pub fn remove(&mut self, entry: usize, keys: impl Iterator<Item = &'a str>) {
        self.all.remove(&entry);
        for key in keys {
            self.by_key.entry(key).or_default().remove(&entry);
        }
    }

    /// The entries that share the rarest of `keys`, or all entries if they are few.
    pub fn like(&self, keys: impl Iterator<Item = &'a str>) -> BTreeSet<usize> {
        if self.all.len() <= MAX_CANDIDATES {
            return self.all.clone();
        }

        let mut sharers: Vec<&BTreeSet<usize>> =
            keys.filter_map(|key| self.by_key.get(key)).collect();
        sharers.sort_by_key(|entries| entries.len());

        let mut found = BTreeSet::new();
        for &entry in sharers.into_iter().flatten() {
            found.insert(entry);
            if found.len() == MAX_CANDIDATES {
                break;
            }
        }
        found
    }
}
