//! A map from an item's key to the summary of its newest job, for jobs that are not kept in full.
//!
//! It is serialized as one sorted string, which is searched without being parsed. Every command
//! loads it, and building an ordinary map of a year's items would take longer than `status` does.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::stored::{Key, State};

const FINAL_STATES: [State; 4] = [
    State::Completed,
    State::Failed,
    State::Cancelled,
    State::Skipped,
];

/// What is remembered of an item's newest job.
#[derive(Clone, Debug, PartialEq)]
pub struct JobSummary {
    pub state: State,
    pub number: u32,
    /// Its [`super::Job::offset`]; 0 if it is known only from the archive.
    pub offset: u64,
    pub id: Option<Box<str>>,
    pub slug: Box<str>,
}

#[derive(Clone, Debug, Default)]
pub struct OldJobs {
    /// `key,state,number,offset,slug,id;` for each, by key.
    packed: Arc<str>,
    /// What has changed since. `None` is a removal.
    changes: BTreeMap<Key, Option<JobSummary>>,
}

fn pack(key: &Key, summary: &JobSummary) -> String {
    let JobSummary {
        number,
        offset,
        slug,
        ..
    } = summary;
    let state = FINAL_STATES
        .iter()
        .position(|known| *known == summary.state)
        .unwrap_or(1);
    // A hand-edited archive can hold any id, and one with a separator could never be named.
    let id = summary
        .id
        .as_deref()
        .filter(|id| !id.contains([',', ';']))
        .unwrap_or_default();
    format!("{key},{state},{number},{offset},{slug},{id};")
}

fn unpack(entry: &str) -> Option<(Key, JobSummary)> {
    let mut fields = entry.split(',');
    let key = Key::parse(fields.next()?)?;
    let summary = JobSummary {
        state: *FINAL_STATES.get(fields.next()?.parse::<usize>().ok()?)?,
        number: fields.next()?.parse().ok()?,
        offset: fields.next()?.parse().ok()?,
        slug: fields.next()?.into(),
        id: fields.next().filter(|id| !id.is_empty()).map(Box::from),
    };
    Some((key, summary))
}

impl OldJobs {
    pub fn get(&self, key: &Key) -> Option<JobSummary> {
        if let Some(change) = self.changes.get(key) {
            return change.clone();
        }

        // A binary search: `start` is where the entry in the middle begins.
        let mut rest = &*self.packed;
        while !rest.is_empty() {
            let start = rest.as_bytes()[..rest.len() / 2]
                .iter()
                .rposition(|byte| *byte == b';')
                .map_or(0, |end| end + 1);
            let (entry, after) = rest[start..].split_once(';')?;
            rest = match entry.split_once(',')?.0.cmp(key.as_str()) {
                Ordering::Equal => return Some(unpack(entry)?.1),
                Ordering::Less => after,
                Ordering::Greater => &rest[..start],
            };
        }
        None
    }

    pub fn insert(&mut self, key: Key, summary: JobSummary) {
        self.changes.insert(key, Some(summary));
    }

    pub fn remove(&mut self, key: &Key) {
        if self.get(key).is_some() {
            self.changes.insert(key.clone(), None);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, JobSummary)> {
        self.with_changes(self.packed.split_terminator(';'))
    }

    /// Those that have an `id`.
    pub fn with_id(&self) -> impl Iterator<Item = (Key, JobSummary)> {
        let entries = self.packed.split_terminator(';');
        self.with_changes(entries.filter(|entry| !entry.ends_with(',')))
            .filter(|(_, summary)| summary.id.is_some())
    }

    pub fn with_slug(&self, slug: &str) -> impl Iterator<Item = (Key, JobSummary)> {
        let entries = self.packed.split_terminator(';');
        self.with_changes(entries.filter(move |entry| entry.rsplit(',').nth(1) == Some(slug)))
            .filter(move |(_, summary)| *summary.slug == *slug)
    }

    pub fn with_key_prefix(&self, prefix: &str) -> impl Iterator<Item = (Key, JobSummary)> {
        let entries = self.packed.split_terminator(';');
        self.with_changes(entries.filter(move |entry| entry.starts_with(prefix)))
            .filter(move |(key, _)| key.as_str().starts_with(prefix))
    }

    /// Unpacks those of the packed `entries` that are current, and adds all that have changed.
    fn with_changes<'a>(
        &'a self,
        entries: impl Iterator<Item = &'a str>,
    ) -> impl Iterator<Item = (Key, JobSummary)> {
        let changed = self
            .changes
            .iter()
            .filter_map(|(key, summary)| Some((key.clone(), summary.clone()?)));
        entries
            .filter_map(unpack)
            .filter(|(key, _)| !self.changes.contains_key(key))
            .chain(changed)
    }
}

impl Serialize for OldJobs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut merged = String::with_capacity(self.packed.len());
        let mut entries = self.packed.split_inclusive(';').peekable();

        for (key, change) in &self.changes {
            while let Some(entry) = entries.next_if(|entry| *entry < key.as_str()) {
                merged.push_str(entry);
            }
            // The change replaces the key's old entry.
            entries.next_if(|entry| entry.starts_with(key.as_str()));
            if let Some(summary) = change {
                merged.push_str(&pack(key, summary));
            }
        }
        merged.extend(entries);

        serializer.serialize_str(&merged)
    }
}

impl<'de> Deserialize<'de> for OldJobs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self {
            packed: Arc::deserialize(deserializer)?,
            ..Self::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn it_acts_as_a_map_however_often_it_is_packed(steps in prop::collection::vec((0..30_u32, 0..4_usize), 0..80)) {
            let key = |number: u32| Key::of_design(&number.to_string(), "");
            let mut jobs = OldJobs::default();
            let mut model = HashMap::new();
            for (index, (number, step)) in (0..).zip(steps) {
                let id = (step == 1).then(|| "an-id".into());
                let summary = JobSummary { state: FINAL_STATES[index as usize % 4], number, offset: 7, id, slug: "地図-é".into() };
                match step {
                    0 | 1 => {
                        jobs.insert(key(number), summary.clone());
                        model.insert(key(number), summary);
                    }
                    2 => {
                        jobs.remove(&key(number));
                        model.remove(&key(number));
                    }
                    _ => jobs = serde_json::from_str(&serde_json::to_string(&jobs).unwrap()).unwrap(),
                }
            }
            for number in 0..30 {
                prop_assert_eq!(jobs.get(&key(number)), model.get(&key(number)).cloned());
            }
            prop_assert_eq!(jobs.with_id().count(), model.values().filter(|job| job.id.is_some()).count());
            prop_assert_eq!(jobs.with_slug("地図-é").count(), model.len());
            prop_assert_eq!(jobs.with_slug("地図").count(), 0);
            prop_assert_eq!(jobs.with_key_prefix("a").count(), model.keys().filter(|key| key.as_str().starts_with('a')).count());
            prop_assert_eq!(jobs.iter().collect::<HashMap<_, _>>(), model);
        }
    }
}
