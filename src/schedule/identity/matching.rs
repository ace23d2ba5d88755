//! Pairs the entries that have the same words with the items that were seen with those words.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{comments, is_in_source};
use crate::model::history::{History, Location, SectionId, Sighting};
use crate::model::stored::{Item, Key, State};
use crate::source::Section;

/// What was found for one entry or design.
#[derive(Clone)]
pub struct Match {
    pub key: Key,
    pub duplicate_of: Option<usize>,
    /// It is taken for a completed item only because that item's section, or a parent, is gone.
    pub is_guess: bool,
    /// It was last seen elsewhere, or never.
    pub has_moved: bool,
    /// Another item has or had the same words.
    pub has_twin: bool,
}

/// Why an item that is not where it was last seen may be an entry that stands elsewhere. When there
/// are too few entries, the first reasons win: to take new work for other work would lose it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    /// It has not started, and its section is gone.
    RenamedBeforeStart,
    /// It has a job that is not archived.
    InProgress,
    /// It has not started, and has left its section.
    MovedBeforeStart,
    /// It has completed, and its section is gone.
    RenamedAfterCompletion,
}

/// Hands out keys, each at most once.
pub struct Matcher<'a> {
    items: &'a [Arc<Item>],
    sections: &'a [Section],
    has_file: &'a dyn Fn(&str) -> bool,
    history: &'a History,
    taken: HashSet<Key>,
    locations: OnceCell<(HashSet<Location>, HashSet<SectionId>)>,
}

/// An entry or a design of a group.
struct Member<'a> {
    index: usize,
    item: &'a Item,
    location: Location,
    key: Option<Key>,
    is_guess: bool,
}

/// The sightings of one fingerprint.
struct Seen<'a> {
    /// In the order in which they were first seen.
    keys: Vec<&'a Key>,
    last_location: HashMap<&'a Key, Location>,
    by_location: HashMap<Location, Vec<&'a Key>>,
}

impl<'a> Seen<'a> {
    fn new(sightings: &'a [Sighting]) -> Self {
        let mut seen = Self {
            keys: Vec::new(),
            last_location: HashMap::new(),
            by_location: HashMap::new(),
        };
        for Sighting { key, location } in sightings {
            if seen.last_location.insert(key, *location).is_none() {
                seen.keys.push(key);
            }
            seen.by_location.entry(*location).or_default().push(key);
        }
        seen
    }

    /// The keys that were ever seen at `location`, newest first.
    fn at(&self, location: Location) -> impl Iterator<Item = &'a Key> {
        let keys = self.by_location.get(&location).into_iter().flatten();
        keys.rev().copied()
    }
}

impl<'a> Matcher<'a> {
    pub fn new(
        items: &'a [Arc<Item>],
        sections: &'a [Section],
        has_file: &'a dyn Fn(&str) -> bool,
        history: &'a History,
    ) -> Self {
        Self {
            items,
            sections,
            has_file,
            history,
            taken: HashSet::with_capacity(items.len()),
            locations: OnceCell::new(),
        }
    }

    /// Gives `key` to an item that is where its job has it.
    pub fn assign(&mut self, key: &Key) -> Match {
        self.taken.insert(key.clone());
        Match {
            key: key.clone(),
            duplicate_of: None,
            is_guess: false,
            has_moved: false,
            has_twin: false,
        }
    }

    /// Matches the items at `indices`, which have one fingerprint, with its `sightings`.
    pub fn match_group(
        &mut self,
        indices: &[usize],
        sightings: &[Sighting],
    ) -> Vec<(usize, Match)> {
        if let [index] = *indices
            && sightings.is_empty()
            && !self.taken.contains(&self.items[index].key)
        {
            let found = Match {
                has_moved: true,
                ..self.assign(&self.items[index].key)
            };
            return vec![(index, found)];
        }

        let seen = Seen::new(sightings);
        let (mut members, duplicates) = self.split_duplicates(indices);
        self.match_each(&mut members, |_, member| {
            seen.at(member.location)
                .find(|key| **key == member.item.key)
        });
        self.match_each(&mut members, |this, member| {
            seen.at(member.location)
                .find(|key| !this.taken.contains(key))
        });
        self.match_each(&mut members, |this, member| {
            this.own_key_if_known(member, &seen)
        });
        self.match_each(&mut members, |this, member| {
            this.key_under_renamed_parent(member, &seen)
        });
        self.match_moved(&mut members, &seen);

        let has_twin = members.len() > 1 || !sightings.is_empty();
        let mut matches = Vec::with_capacity(indices.len());
        for member in members {
            let key = member
                .key
                .unwrap_or_else(|| self.unused_key(member.item, &seen));
            let found = Match {
                is_guess: member.is_guess
                    || self.completed_under_other_parents(&key, member.location, &seen),
                has_moved: seen.last_location.get(&key) != Some(&member.location),
                has_twin,
                ..self.assign(&key)
            };
            matches.push((member.index, found));
        }

        for (index, original) in duplicates {
            let (original_index, found) = matches[original].clone();
            let duplicate_of = Some(self.items[original_index].line);
            matches.push((
                index,
                Match {
                    duplicate_of,
                    ..found
                },
            ));
        }
        matches
    }

    /// Returns the members, and each index that only repeats one, with that member's position.
    fn split_duplicates(&self, indices: &[usize]) -> (Vec<Member<'a>>, Vec<(usize, usize)>) {
        let mut members = Vec::new();
        let mut duplicates = Vec::new();
        let mut positions = HashMap::new();

        for &index in indices {
            let item = &*self.items[index];
            let location = Location::of(item);
            let position = *positions
                .entry((location, comments(item)))
                .or_insert(members.len());

            if position < members.len() {
                duplicates.push((index, position));
            } else {
                members.push(Member {
                    index,
                    item,
                    location,
                    key: None,
                    is_guess: false,
                });
            }
        }
        (members, duplicates)
    }

    /// Gives each member that has no key the one that `find` returns, if that is free.
    fn match_each<'k>(
        &mut self,
        members: &mut [Member<'a>],
        find: impl Fn(&Self, &Member<'a>) -> Option<&'k Key>,
    ) {
        for member in members.iter_mut().filter(|member| member.key.is_none()) {
            if let Some(key) = find(self, member)
                && self.taken.insert(key.clone())
            {
                member.key = Some(key.clone());
            }
        }
    }

    /// The member's own key, unless that is new or belongs to another section of the same title.
    fn own_key_if_known(&self, member: &Member<'a>, seen: &Seen) -> Option<&'a Key> {
        let key = &member.item.key;
        let is_in_namesake = seen.last_location.get(key).is_some_and(|last| {
            last.section == member.location.section && self.locations().0.contains(last)
        });
        (self.is_known(key, seen) && !is_in_namesake).then_some(key)
    }

    fn key_under_renamed_parent<'k>(&self, member: &Member, seen: &Seen<'k>) -> Option<&'k Key> {
        let keys = seen.keys.iter().rev().copied();
        keys.filter(|key| !self.taken.contains(key)).find(|key| {
            let last = seen.last_location[key];
            last.section == member.location.section && !self.locations().0.contains(&last)
        })
    }

    /// Whether the item with `key` has completed in a namesake of the section at `location`.
    fn completed_under_other_parents(&self, key: &Key, location: Location, seen: &Seen) -> bool {
        let last = seen.last_location.get(key);
        last.is_some_and(|last| last.has_other_parents(location))
            && seen.at(location).all(|other| other != key)
            && self.history.archived_state(key) == Some(State::Completed)
    }

    /// Pairs the members that are left with the items that may have moved, in order.
    fn match_moved(&mut self, members: &mut [Member<'a>], seen: &Seen) {
        let unmatched: Vec<_> = members
            .iter_mut()
            .filter(|member| member.key.is_none())
            .collect();
        let Some(wording) = unmatched.first().map(|member| member.item) else {
            return;
        };

        let mut claims = Vec::new();
        for (order, key) in seen.keys.iter().enumerate() {
            if !self.taken.contains(key)
                && let Some(claim) = self.claim(key, seen.last_location[key], wording)
            {
                claims.push((claim, order));
            }
        }
        claims.sort_unstable();
        claims.truncate(unmatched.len());
        claims.sort_unstable_by_key(|(_, order)| *order);

        for (member, (claim, order)) in unmatched.into_iter().zip(claims) {
            let key = seen.keys[order];
            self.taken.insert(key.clone());
            member.key = Some(key.clone());
            member.is_guess = claim == Claim::RenamedAfterCompletion;
        }
    }

    fn claim(&self, key: &Key, last: Location, wording: &Item) -> Option<Claim> {
        let job = self.history.job(key);
        if wording.is_design() && job.is_some_and(|job| (self.has_file)(&job.item.source)) {
            // That design has not been renamed, so this one is a copy.
            return None;
        }
        if job.is_some_and(is_in_source) {
            return Some(Claim::InProgress);
        }

        let is_gone = wording.is_design() || !self.has_section_of(key, last, wording);
        let is_being_removed = job.is_some_and(|job| !job.archive_state.has_left_source());
        match self.history.archived_state(key) {
            None if is_gone => Some(Claim::RenamedBeforeStart),
            None => Some(Claim::MovedBeforeStart),
            Some(_) if !is_gone => None,
            Some(_) if is_being_removed => Some(Claim::InProgress),
            Some(State::Completed) if !wording.repeats() => Some(Claim::RenamedAfterCompletion),
            Some(_) => None,
        }
    }

    /// Whether the inbox still has the section in which the item with `key` was last seen.
    fn has_section_of(&self, key: &Key, last: Location, wording: &Item) -> bool {
        if last != Location::UNKNOWN {
            return self.locations().1.contains(&last.section);
        }

        // Only an archive knows the item, and its key was made from its section.
        self.sections
            .iter()
            .any(|section| Key::of_entry(&section.title, &wording.title, &wording.text) == *key)
    }

    /// The key of new work. Its own may belong to an item that has moved, or to a namesake section.
    fn unused_key(&self, item: &Item, seen: &Seen) -> Key {
        let (section, parents) = item.whereabouts();
        let mut path = section.to_owned();
        let mut key = item.key.clone();

        while self.taken.contains(&key) || self.is_known(&key, seen) {
            path = format!("{path}\n{parents}");
            key = Key::of_entry(&path, &item.title, &item.text);
        }
        key
    }

    fn is_known(&self, key: &Key, seen: &Seen) -> bool {
        seen.last_location.contains_key(key) || self.history.job_count(key) > 0
    }

    /// The inbox's sections, with their parents and without.
    fn locations(&self) -> &(HashSet<Location>, HashSet<SectionId>) {
        self.locations.get_or_init(|| {
            let sections = self.sections.iter();
            sections
                .map(|section| Location::new(&section.title, &section.parents))
                .map(|location| (location, location.section))
                .unzip()
        })
    }
}
