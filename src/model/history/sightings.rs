//! Where each item has stood, found by its [`Fingerprint`].
//!
//! Like [`super::old_jobs`], it is serialized as one sorted string, which is searched without being
//! parsed. Its rows have a fixed width.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::fingerprint::Fingerprint;
use crate::model::stored::{Item, Key};

/// The hex digits of a fingerprint's words, a key, a section, its parents, and two hashes of labels.
const ROW_BYTES: usize = 12 + 12 + 6 + 4 + 4 + 4;

/// A hash of the title of a section, or of the path of a design.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SectionId(u32);

impl SectionId {
    /// An archive does not say which section an entry was in.
    pub const UNKNOWN: Self = Self(0);

    pub fn of(title: &str) -> Self {
        let fingerprint = Fingerprint::of_markdown(&format!("Section {title}"));
        let hash = fingerprint.words ^ u64::from(fingerprint.labels);
        Self((hash as u32 & 0xff_ffff).max(1))
    }
}

/// Where an item stands. Short hashes suffice, since only items with the same words are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub section: SectionId,
    /// A hash of the titles of the sections around that one.
    parents: u16,
}

impl Location {
    pub const UNKNOWN: Self = Self {
        section: SectionId::UNKNOWN,
        parents: 0,
    };

    /// `parents` is as in [`crate::model::stored::IdentityHints`].
    pub fn new(section: &str, parents: &str) -> Self {
        Self {
            section: SectionId::of(section),
            parents: SectionId::of(parents).0 as u16,
        }
    }

    pub fn of(item: &Item) -> Self {
        let (section, parents) = item.whereabouts();
        Self::new(section, parents)
    }

    /// Whether `other` is a section of the same title under other headings. An earlier release
    /// stored no headings, so a section without any is under none that could differ.
    pub fn has_other_parents(self, other: Self) -> bool {
        let none = SectionId::of("").0 as u16;
        self.section == other.section && self.parents != other.parents && self.parents != none
    }
}

/// An item was seen at this location.
#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    pub key: Key,
    pub location: Location,
}

#[derive(Clone, Debug, Default)]
pub struct Sightings {
    /// Rows by the words of the fingerprint, and then oldest first.
    packed: Arc<str>,
    /// Those that were added since.
    added: BTreeMap<u64, Vec<(Fingerprint, Sighting)>>,
}

impl Sightings {
    /// The sightings of the items that match this fingerprint, oldest first.
    pub fn get(&self, fingerprint: Fingerprint) -> Vec<Sighting> {
        let start = self.rows_before(fingerprint.words);
        let rows = (start..).map_while(|index| self.row(index));
        let packed = rows
            .take_while(|row| words_of(row) == fingerprint.words)
            .filter_map(unpack);
        let added = self.added.get(&fingerprint.words).into_iter().flatten();
        packed
            .chain(added.cloned())
            .filter(|(seen, _)| seen.matches(fingerprint))
            .map(|(_, sighting)| sighting)
            .collect()
    }

    pub fn insert(&mut self, fingerprint: Fingerprint, sighting: Sighting) {
        // A job is queued and then opened, and an item that repeats has many jobs.
        let added = self.added.entry(fingerprint.words).or_default();
        let row = (fingerprint, sighting);
        if added.last() != Some(&row) {
            added.push(row);
        }
    }

    fn row(&self, index: usize) -> Option<&str> {
        self.packed.get(index * ROW_BYTES..(index + 1) * ROW_BYTES)
    }

    /// How many packed rows have a lower hash of their words.
    fn rows_before(&self, words: u64) -> usize {
        let (rows, _) = self.packed.as_bytes().as_chunks::<ROW_BYTES>();
        let digits = format!("{words:012x}");
        rows.partition_point(|row| &row[..] < digits.as_bytes())
    }
}

fn words_of(row: &str) -> u64 {
    u64::from_str_radix(&row[..12], 16).unwrap_or_default()
}

fn pack((fingerprint, sighting): &(Fingerprint, Sighting)) -> String {
    let Fingerprint {
        words,
        labels,
        inline_labels,
    } = fingerprint;
    let Location { section, parents } = sighting.location;
    format!(
        "{words:012x}{}{:06x}{parents:04x}{labels:04x}{inline_labels:04x}",
        sighting.key, section.0
    )
}

fn unpack(row: &str) -> Option<(Fingerprint, Sighting)> {
    let fingerprint = Fingerprint {
        words: words_of(row),
        labels: u16::from_str_radix(&row[34..38], 16).ok()?,
        inline_labels: u16::from_str_radix(&row[38..], 16).ok()?,
    };
    let sighting = Sighting {
        key: Key::parse(&row[12..24])?,
        location: Location {
            section: SectionId(u32::from_str_radix(&row[24..30], 16).ok()?),
            parents: u16::from_str_radix(&row[30..34], 16).ok()?,
        },
    };
    Some((fingerprint, sighting))
}

impl Serialize for Sightings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut merged = String::with_capacity(self.packed.len() + self.added.len() * ROW_BYTES);
        let mut copied = 0;

        for (words, sightings) in &self.added {
            let end = self.rows_before(words + 1) * ROW_BYTES;
            merged += &self.packed[copied..end];
            copied = end;
            merged.extend(sightings.iter().map(pack));
        }
        merged += &self.packed[copied..];

        serializer.serialize_str(&merged)
    }
}

impl<'de> Deserialize<'de> for Sightings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self {
            packed: Arc::deserialize(deserializer)?,
            added: BTreeMap::new(),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn it_keeps_every_sighting_in_order_however_often_it_is_packed(steps in prop::collection::vec((0..8_usize, any::<bool>()), 0..40)) {
            let fingerprint = |number: usize| Fingerprint::of_markdown(&format!("Item {} ^{number}", number / 2));
            let mut sightings = Sightings::default();
            let mut model = vec![Vec::new(); 8];
            for (index, (number, is_packed)) in steps.into_iter().enumerate() {
                let name = index.to_string();
                let sighting = Sighting { key: Key::of_design(&name, ""), location: Location::new(&name, "Top") };
                sightings.insert(fingerprint(number), sighting.clone());
                model[number].push(sighting);
                if is_packed {
                    sightings = serde_json::from_str(&serde_json::to_string(&sightings).unwrap()).unwrap();
                }
            }
            for (number, expected) in model.into_iter().enumerate() {
                prop_assert_eq!(sightings.get(fingerprint(number)), expected);
            }
        }
    }
}
