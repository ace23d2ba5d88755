//! What a name means: an `id` first, then a slug, then the start of a key. A queued item outranks a finished one.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::base::text;
use crate::model::history::History;
use crate::model::stored::{Item, Key};

pub struct NameIndex<'a> {
    items: &'a [Arc<Item>],
    history: &'a History,
    queued_ids: HashMap<&'a str, &'a Key>,
    /// Built on first use, since most names are the ids of queued items.
    queued_slugs: OnceCell<HashMap<String, Vec<&'a Key>>>,
    known: OnceCell<Known<'a>>,
}

/// The newest job of each name.
#[derive(Default)]
struct Known<'a> {
    ids: HashMap<&'a str, (u64, &'a Key)>,
    slugs: HashMap<String, (u64, &'a Key)>,
}

/// The item that `name` means, or what is wrong with the name and how to fix it.
pub fn resolve(
    name: &str,
    items: &[Arc<Item>],
    history: &History,
) -> Result<Key, (String, String)> {
    NameIndex::new(items, history).resolve(name)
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
            known: OnceCell::new(),
        }
    }

    pub fn resolve(&self, name: &str) -> Result<Key, (String, String)> {
        let known = || self.known.get_or_init(|| self.index_history());
        if let Some(key) = self
            .queued_ids
            .get(name)
            .or_else(|| known().ids.get(name).map(|(_, key)| key))
        {
            return Ok((*key).clone());
        }
        let slugs = self.queued_slugs.get_or_init(|| {
            let mut slugs = HashMap::<_, Vec<_>>::new();
            self.items
                .iter()
                .for_each(|item| slugs.entry(item.slug()).or_default().push(&item.key));
            slugs
        });
        let candidates: BTreeSet<&Key> = match (slugs.get(name), known().slugs.get(name)) {
            (Some(keys), _) => keys.iter().copied().collect(),
            (None, Some((_, key))) => [*key].into(),
            (None, None) => self.by_prefix(name),
        };
        match candidates
            .iter()
            .copied()
            .take(4)
            .collect::<Vec<_>>()
            .as_slice()
        {
            [] => {
                let all = self
                    .queued_ids
                    .keys()
                    .chain(known().ids.keys())
                    .copied()
                    .chain(slugs.keys().map(String::as_str));
                let help = text::closest_match(name, all.collect::<BTreeSet<_>>()).map_or_else(
                    || "`fbatch list` and `fbatch status` show the ids".to_owned(),
                    |nearest| format!("did you mean `{nearest}`?"),
                );
                Err((format!("no item has the id `{name}`"), help))
            }
            [only] => Ok((*only).clone()),
            some => {
                let some: Vec<_> = some.iter().map(|key| key.as_str()).collect();
                Err((
                    format!("`{name}` fits {} items", candidates.len()),
                    format!("use one id: {}", some.join(", ")),
                ))
            }
        }
    }

    fn by_prefix(&self, prefix: &str) -> BTreeSet<&'a Key> {
        let held = self.history.jobs().map(|job| &job.item).chain(self.items);
        let held = held.map(|item| (&item.key, item.options.id.as_deref()));
        let all = held.chain(
            self.history
                .old_jobs()
                .map(|(key, past)| (key, past.id.as_deref())),
        );
        let fits = |(key, id): &(&Key, Option<&str>)| {
            key.as_str().starts_with(prefix) || id.is_some_and(|id| id.starts_with(prefix))
        };
        all.filter(|named| !prefix.is_empty() && fits(named))
            .map(|(key, _)| key)
            .collect()
    }

    fn index_history(&self) -> Known<'a> {
        let past = self
            .history
            .old_jobs()
            .map(|(key, past)| (past.offset, key, past.id.as_deref(), past.slug.to_string()));
        let held = self.history.jobs().map(|job| {
            (
                job.offset,
                &job.item.key,
                job.item.options.id.as_deref(),
                job.item.slug(),
            )
        });
        let mut known = Known::default();
        for (offset, key, id, slug) in past.chain(held) {
            let keep_newer = |slot: &mut (u64, &'a Key)| *slot = (*slot).max((offset, key));
            id.into_iter()
                .for_each(|id| keep_newer(known.ids.entry(id).or_insert((offset, key))));
            keep_newer(known.slugs.entry(slug).or_insert((offset, key)));
        }
        known
    }
}
