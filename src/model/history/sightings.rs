//! Where each item has stood, found by its [`Fingerprint`].
//!
//! Like [`super::old_jobs`], it is serialized as one sorted string, which is searched without being
//! parsed. Its rows have a fixed width.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::fingerprint::Fingerprint;
use crate::model::stored::{Item, Key};

/// The hex digits of a fingerprint, a key, a section and its parents.
const ROW_BYTES: usize = 12 + 12 + 6 + 4;

/// A hash of the title of a section, or of the path of a design.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SectionId(u32);

impl SectionId {
    /// An archive does not say which section an entry was in.
    pub const UNKNOWN: Self = Self(0);

    pub fn of(title: &str) -> Self {
        let hash = Fingerprint::of_markdown(&format!("Section {title}")).0;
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
}

/// An item was seen at this location.
#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    pub key: Key,
    pub location: Location,
}

#[derive(Clone, Debug, Default)]
pub struct Sightings {
    /// Rows by fingerprint, and then oldest first.
    packed: Arc<str>,
    /// Those that were added since.
    added: BTreeMap<Fingerprint, Vec<Sighting>>,
}

impl Sightings {
    /// The sightings of the items with this fingerprint, oldest first.
    pub fn get(&self, fingerprint: Fingerprint) -> Vec<Sighting> {
        let start = self.rows_before(fingerprint.0);
        let rows = (start..).map_while(|index| self.row(index));
        let packed = rows
            .take_while(|row| fingerprint_of(row) == fingerprint.0)
            .filter_map(unpack);
        let added = self.added.get(&fingerprint).into_iter().flatten();
        packed.chain(added.cloned()).collect()
    }

    pub fn insert(&mut self, fingerprint: Fingerprint, sighting: Sighting) {
        // A job is queued and then opened, and an item that repeats has many jobs.
        let added = self.added.entry(fingerprint).or_default();
        if added.last() != Some(&sighting) {
            added.push(sighting);
        }
    }

    fn row(&self, index: usize) -> Option<&str> {
        self.packed.get(index * ROW_BYTES..(index + 1) * ROW_BYTES)
    }

    /// How many packed rows have a lower fingerprint.
    fn rows_before(&self, fingerprint: u64) -> usize {
        let (rows, _) = self.packed.as_bytes().as_chunks::<ROW_BYTES>();
        let digits = format!("{fingerprint:012x}");
        rows.partition_point(|row| &row[..] < digits.as_bytes())
    }
}

fn fingerprint_of(row: &str) -> u64 {
    u64::from_str_radix(&row[..12], 16).unwrap_or_default()
}

fn pack(fingerprint: Fingerprint, sighting: &Sighting) -> String {
    let Location { section, parents } = sighting.location;
    format!(
        "{:012x}{}{:06x}{parents:04x}",
        fingerprint.0, sighting.key, section.0
    )
}

fn unpack(row: &str) -> Option<Sighting> {
    Some(Sighting {
        key: Key::parse(&row[12..24])?,
        location: Location {
            section: SectionId(u32::from_str_radix(&row[24..30], 16).ok()?),
            parents: u16::from_str_radix(&row[30..], 16).ok()?,
        },
    })
}

impl Serialize for Sightings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut merged = String::with_capacity(self.packed.len() + self.added.len() * ROW_BYTES);
        let mut copied = 0;

        for (fingerprint, sightings) in &self.added {
            let end = self.rows_before(fingerprint.0 + 1) * ROW_BYTES;
            merged += &self.packed[copied..end];
            copied = end;
            merged.extend(sightings.iter().map(|one| pack(*fingerprint, one)));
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
            let fingerprint = |number: usize| Fingerprint::of_markdown(&format!("Item {number}"));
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
