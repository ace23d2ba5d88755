//! The items whose jobs are no longer held whole. In the index they are one sorted string, which is searched as it
//! is, so that a year of them loads in a moment.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write as _;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::stored::{Key, State};

const STATES: [State; 4] = [
    State::Completed,
    State::Failed,
    State::Cancelled,
    State::Skipped,
];

/// An item's newest job.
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
    /// `key,state,round,offset,slug,id;` for each, by key.
    packed: Arc<str>,
    /// What has changed since. `None` is a removal.
    changes: BTreeMap<Key, Option<JobSummary>>,
    /// Made only for a search by name.
    unpacked: OnceLock<HashMap<Key, JobSummary>>,
}

fn unpack(line: &str) -> Option<(Key, JobSummary)> {
    let mut fields = line.split(',');
    let key = Key::parse(fields.next()?)?;
    let state = *STATES.get(fields.next()?.parse::<usize>().ok()?)?;
    let round = fields.next()?.parse().ok()?;
    let offset = fields.next()?.parse().ok()?;
    let slug = fields.next()?.into();
    Some((
        key,
        JobSummary {
            state,
            number: round,
            offset,
            slug,
            id: fields.next().filter(|id| !id.is_empty()).map(Box::from),
        },
    ))
}

impl OldJobs {
    pub fn get(&self, key: &Key) -> Option<JobSummary> {
        if let Some(change) = self.changes.get(key) {
            return change.clone();
        }
        let mut rest = &*self.packed;
        while !rest.is_empty() {
            let start = rest.as_bytes()[..rest.len() / 2]
                .iter()
                .rposition(|byte| *byte == b';')
                .map_or(0, |end| end + 1);
            let (line, after) = rest[start..].split_once(';')?;
            rest = match line.split_once(',')?.0.cmp(key.as_str()) {
                std::cmp::Ordering::Equal => return Some(unpack(line)?.1),
                std::cmp::Ordering::Less => after,
                std::cmp::Ordering::Greater => &rest[..start],
            };
        }
        None
    }

    pub fn insert(&mut self, key: Key, past: JobSummary) {
        self.changes.insert(key, Some(past));
    }

    pub fn remove(&mut self, key: &Key) {
        if self.get(key).is_some() {
            self.changes.insert(key.clone(), None);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, &JobSummary)> {
        let packed = self
            .unpacked
            .get_or_init(|| self.packed.split(';').filter_map(unpack).collect());
        let changed = self
            .changes
            .iter()
            .filter_map(|(key, past)| Some((key, past.as_ref()?)));
        packed
            .iter()
            .filter(|(key, _)| !self.changes.contains_key(key))
            .chain(changed)
    }
}

impl Serialize for OldJobs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut out = String::with_capacity(self.packed.len());
        let mut old = self.packed.split_inclusive(';').peekable();
        for (key, change) in &self.changes {
            out.extend(std::iter::from_fn(|| {
                old.next_if(|line| *line < key.as_str())
            }));
            old.next_if(|line| line.starts_with(key.as_str()));
            if let Some(JobSummary {
                state,
                number: round,
                offset,
                id,
                slug,
            }) = change
            {
                let state = STATES.iter().position(|known| known == state).unwrap_or(1);
                // A hand-edited archive can hold any id, and one with these signs could never be named.
                let id = id
                    .as_deref()
                    .filter(|id| !id.contains([',', ';']))
                    .unwrap_or_default();
                let _ = write!(out, "{key},{state},{round},{offset},{slug},{id};");
            }
        }
        out.extend(old);
        serializer.serialize_str(&out)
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
    use proptest::prelude::*;

    use super::*;

    proptest! {
            #![proptest_config(crate::seeded(200))]

            #[test]
            fn it_acts_as_a_map_however_often_it_is_packed(steps in prop::collection::vec((0..30_u32, 0..4_usize), 0..80)) {
                let key = |number: u32| Key::of_design(&number.to_string(), "");
    let mut pasts = OldJobs::default();
    let mut model = HashMap::new();
                for (round, (number, step)) in (0..).zip(steps) {
                    let id = (step == 1).then(|| "an-id".into());
                    let past = JobSummary { state: STATES[round as usize % 4], number, offset: 7, id, slug: "地図-é".into() };
                    match step {
                        0 | 1 => {
                            pasts.insert(key(number), past.clone());
                            model.insert(key(number), past);
                        }
                        2 => {
                            pasts.remove(&key(number));
                            model.remove(&key(number));
                        }
                        _ => pasts = serde_json::from_str(&serde_json::to_string(&pasts).unwrap()).unwrap(),
                    }
                }
                for number in 0..30 {
                    prop_assert_eq!(pasts.get(&key(number)), model.get(&key(number)).cloned());
                }
                prop_assert_eq!(pasts.iter().map(|(key, past)| (key.clone(), past.clone())).collect::<HashMap<_, _>>(), model);
            }
        }
}
