//! Keeps a sync tool's copy of a design from running that design's action a second time.
//!
//! A copy whose name says "conflict" is never read as a design. This is for the others.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use crate::base::diagnostic::Diagnostic;
use crate::model::history::History;
use crate::model::stored::{Item, Key, Origin};
use crate::source::copy_names;

/// Takes the items of such copies out of `items`, and returns a warning for each.
pub(super) fn hold_back(items: &mut Vec<Arc<Item>>, history: &History) -> Vec<Diagnostic> {
    let designs: HashMap<Key, Arc<Item>> = items
        .iter()
        .filter(|item| item.is_design())
        .map(|item| (item.key.clone(), Arc::clone(item)))
        .collect();

    let mut warnings = Vec::new();
    items.retain(|item| {
        let Some(original) = original_of(item, &designs, history) else {
            return true;
        };
        warnings.push(Diagnostic::warning(
            &item.source,
            item.line,
            format!("this looks like a sync tool's copy of {original}, so it does not run"),
            "take what you need and delete it, or give it a name of its own",
        ));
        false
    });
    warnings
}

/// The design of which `item` has the name, the title and the action.
fn original_of(
    item: &Item,
    designs: &HashMap<Key, Arc<Item>>,
    history: &History,
) -> Option<String> {
    let Origin::Design { action, .. } = &item.origin else {
        return None;
    };
    if history.job_count(&item.key) > 0 {
        return None;
    }
    // A design with no title of its own is called after its file.
    let is_untitled = Path::new(&item.source).file_stem() == Some(item.title.as_ref());

    copy_names::possible_originals(&item.source)
        .into_iter()
        .find(|path| {
            let key = Key::of_design(path, action);
            let known = designs.get(&key).or(history.job(&key).map(|job| &job.item));
            let slug = match known {
                Some(original) => Some(original.slug()),
                None => history.old_job(&key).map(|old| old.slug.into()),
            };
            slug.is_some_and(|slug| is_untitled || slug == item.slug())
        })
}
