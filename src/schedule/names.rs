//! Finds the item that a name refers to.
//!
//! A name is tried as an `id`, then as a slug, then as the start of a key or id. At each step a
//! queued item wins over a finished one.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::base::text;
use crate::model::history::History;
use crate::model::stored::{Item, Key};

/// How many keys the error for an ambiguous name suggests.
const MAX_SUGGESTED_KEYS: usize = 4;

/// A name that does not refer to exactly one item.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{}; {}", self.message(), self.help())]
pub enum NameError {
    Unknown {
        name: String,
        closest: Option<String>,
    },
    Ambiguous {
        name: String,
        matches: Vec<Key>,
    },
}

impl NameError {
    /// What is wrong with the name.
    pub fn message(&self) -> String {
        match self {
            Self::Unknown { name, .. } => format!("no item has the id `{name}`"),
            Self::Ambiguous { name, matches } => format!("`{name}` fits {} items", matches.len()),
        }
    }

    /// How to fix it.
    pub fn help(&self) -> String {
        match self {
            Self::Unknown { closest, .. } => match closest {
                Some(closest) => format!("did you mean `{closest}`?"),
                None => "`fbatch list` and `fbatch status` show the ids".to_owned(),
            },
            Self::Ambiguous { matches, .. } => {
                let keys = matches.iter().take(MAX_SUGGESTED_KEYS).map(Key::as_str);
                format!("use one id: {}", keys.collect::<Vec<_>>().join(", "))
            }
        }
    }
}

/// Looks up names among queued items and the jobs of a history.
pub struct NameIndex<'a> {
    items: &'a [Arc<Item>],
    history: &'a History,
    queued_ids: HashMap<&'a str, &'a Key>,
    // These two are built on first use, since most names are the ids of queued items.
    queued_slugs: OnceCell<HashMap<String, Vec<&'a Key>>>,
    job_names: OnceCell<JobNames>,
}

/// The newest job with each id, and with each slug among the jobs that are kept in full. The slugs
/// of old jobs are too many to index.
#[derive(Default)]
struct JobNames {
    ids: HashMap<String, JobRef>,
    slugs: HashMap<String, JobRef>,
}

/// A job, ordered from oldest to newest.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct JobRef {
    offset: u64,
    key: Key,
}

impl<'a> NameIndex<'a> {
    pub fn new(items: &'a [Arc<Item>], history: &'a History) -> Self {
        // Reversed, so that the first of two items with one id keeps it.
        let queued_ids = items
            .iter()
            .rev()
            .filter_map(|item| Some((item.options.id.as_deref()?, &item.key)))
            .collect();

        Self {
            items,
            history,
            queued_ids,
            queued_slugs: OnceCell::new(),
            job_names: OnceCell::new(),
        }
    }

    /// Returns the key of the one item that `name` refers to.
    pub fn resolve(&self, name: &str) -> Result<Key, NameError> {
        let mut matches = self.matches(name);
        match matches.len() {
            0 => Err(NameError::Unknown {
                name: name.to_owned(),
                closest: self.closest_name(name),
            }),
            1 => Ok(matches.remove(0)),
            _ => Err(NameError::Ambiguous {
                name: name.to_owned(),
                matches,
            }),
        }
    }

    fn matches(&self, name: &str) -> Vec<Key> {
        if let Some(&key) = self.queued_ids.get(name) {
            return vec![key.clone()];
        }
        if let Some(job) = self.job_names().ids.get(name) {
            return vec![job.key.clone()];
        }
        if let Some(keys) = self.queued_slugs().get(name) {
            return sorted_unique(keys.iter().copied());
        }
        if let Some(job) = self.newest_with_slug(name) {
            return vec![job.key];
        }
        self.prefix_matches(name)
    }

    fn newest_with_slug(&self, slug: &str) -> Option<JobRef> {
        let recent = self.job_names().slugs.get(slug);
        // A job of this run is newer than any old one, which spares the search.
        let is_of_this_run = |job: &&JobRef| {
            let setup = self
                .history
                .job(&job.key)
                .and_then(|job| job.setup.as_ref());
            setup.map(|setup| &setup.run) == self.history.run.as_ref().map(|run| &run.id)
        };
        if let Some(job) = recent.filter(is_of_this_run) {
            return Some(job.clone());
        }

        let old = self.history.old_jobs_with_slug(slug);
        old.map(|(key, job)| JobRef {
            offset: job.offset,
            key,
        })
        .chain(recent.cloned())
        .max()
    }

    fn prefix_matches(&self, prefix: &str) -> Vec<Key> {
        if prefix.is_empty() {
            return Vec::new();
        }

        let recent = self.history.jobs().map(|job| &job.item).chain(self.items);
        let recent = recent.filter(|item| {
            let id = item.options.id.as_deref().unwrap_or_default();
            item.key.as_str().starts_with(prefix) || id.starts_with(prefix)
        });

        let old: Vec<Key> = self
            .history
            .old_jobs_with_id()
            .filter(|(_, job)| job.id.as_deref().is_some_and(|id| id.starts_with(prefix)))
            .chain(self.history.old_jobs_with_key_prefix(prefix))
            .map(|(key, _)| key)
            .collect();
        sorted_unique(recent.map(|item| &item.key).chain(&old))
    }

    fn closest_name(&self, name: &str) -> Option<String> {
        let mut names: BTreeSet<&str> = self.queued_ids.keys().copied().collect();
        names.extend(self.job_names().ids.keys().map(String::as_str));
        names.extend(self.queued_slugs().keys().map(String::as_str));

        text::closest_match(name, names).map(str::to_owned)
    }

    fn queued_slugs(&self) -> &HashMap<String, Vec<&'a Key>> {
        self.queued_slugs.get_or_init(|| {
            let mut slugs = HashMap::<_, Vec<_>>::new();
            for item in self.items {
                slugs.entry(item.slug()).or_default().push(&item.key);
            }
            slugs
        })
    }

    fn job_names(&self) -> &JobNames {
        self.job_names.get_or_init(|| JobNames::new(self.history))
    }
}

impl JobNames {
    fn new(history: &History) -> Self {
        let mut names = Self::default();
        for (key, job) in history.old_jobs_with_id() {
            let offset = job.offset;
            let id = job.id.unwrap_or_default().into();
            keep_newest(&mut names.ids, id, JobRef { offset, key });
        }

        for job in history.jobs() {
            let job_ref = JobRef {
                offset: job.offset,
                key: job.item.key.clone(),
            };
            if let Some(id) = &job.item.options.id {
                keep_newest(&mut names.ids, id.clone(), job_ref.clone());
            }
            keep_newest(&mut names.slugs, job.item.slug(), job_ref);
        }
        names
    }
}

fn keep_newest(jobs: &mut HashMap<String, JobRef>, name: String, job: JobRef) {
    if jobs.get(&name).is_none_or(|known| *known < job) {
        jobs.insert(name, job);
    }
}

fn sorted_unique<'a>(keys: impl Iterator<Item = &'a Key>) -> Vec<Key> {
    keys.collect::<BTreeSet<_>>().into_iter().cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::stored::Verdict;
    use crate::schedule::fixture::*;

    fn lookup(fixture: &Fixture, name: &str) -> Result<Key, NameError> {
        NameIndex::new(&fixture.queue.items, &fixture.history).resolve(name)
    }

    fn with_id(title: &str, id: &str) -> Item {
        entry_with(title, |options| options.id = Some(id.to_owned()))
    }

    #[test]
    fn an_id_wins_over_a_slug_and_a_slug_over_a_prefix() {
        let items = vec![with_id("Tides", "maps"), with_id("Maps", "tides-two")];
        let fixture = Fixture::new("", items);

        assert_eq!(lookup(&fixture, "maps"), Ok(key("Tides")));
        assert_eq!(lookup(&fixture, "tides"), Ok(key("Tides")));
        assert_eq!(lookup(&fixture, "tid"), Ok(key("Maps")));
    }

    #[test]
    fn a_queued_item_wins_over_a_finished_one() {
        let mut fixture = Fixture::new("", vec![with_id("Old", "same")]);
        fixture.attempt("Old", Verdict::Succeeded);

        fixture.read_sources(Vec::new());
        assert_eq!(lookup(&fixture, "same"), Ok(key("Old")));

        fixture.read_sources(vec![with_id("New", "same")]);
        assert_eq!(lookup(&fixture, "same"), Ok(key("New")));
    }

    #[test]
    fn a_bad_name_says_what_to_use() {
        let fixture = Fixture::new("", entries(&["Tides", "Timber"]));

        let unknown = lookup(&fixture, "tidse").unwrap_err();
        assert_eq!(
            unknown.to_string(),
            "no item has the id `tidse`; did you mean `tides`?"
        );
        assert_eq!(
            lookup(&fixture, "ti").unwrap_err().message(),
            "`ti` fits 2 items"
        );
    }
}
