//! The items that the sources hold at one moment, checked and put in starting order.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use petgraph::graphmap::DiGraphMap;

use super::names::NameIndex;
use crate::base::diagnostic::Diagnostic;
use crate::model::history::{ArchiveState, History, Job};
use crate::model::project::Project;
use crate::model::stored::{Item, Key, Origin, Plan, State};
use crate::recipe::OptionError;

/// How long a file may be empty or missing while an editor saves it.
pub const SAVE_GRACE: Duration = Duration::from_secs(2);

/// What the inbox and the designs hold at one moment.
#[derive(Clone, Debug, Default)]
pub struct Queue {
    /// The items that can run, by priority and then in file order.
    pub items: Vec<Arc<Item>>,
    /// The items that cannot run, because an option is malformed or cannot be followed.
    pub invalid: Vec<Arc<Item>>,
    pub diagnostics: Vec<Diagnostic>,
    /// The plan that each unopened item with a recipe or `each` would get now.
    pub plans: HashMap<Key, Plan>,
    pub reviews: Vec<ReviewRequest>,
    /// Every item in the sources, whether or not it can run.
    pub present: HashMap<Key, Debounce>,
    /// The items that pass for completed ones, but must stay in the inbox for the user to decide.
    pub uncertain: HashSet<Key>,
    /// The items that have moved or have twins, of which the ledger does not know yet.
    pub unrecorded: Vec<Arc<Item>>,
    /// Files that could not be read whole, so that an item's absence from them proves nothing.
    pub unreadable: HashSet<String>,
    /// The ledger's position before the sources were read. An item that was archived later may
    /// still be in this queue.
    pub ledger_position: u64,
    /// For each item with `after`: the names in it, and the items that they refer to.
    after: HashMap<Key, Vec<(String, Key)>>,
    dependants: Vec<Key>,
}

/// How long new text must stay unchanged before it starts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Debounce {
    /// When the wait is over. `None` if the text need not wait.
    pub settles_at: Option<Timestamp>,
}

/// A design that asks the user to review it.
#[derive(Clone, Debug)]
pub struct ReviewRequest {
    pub title: String,
    pub path: String,
}

/// What checking the items' options found.
#[derive(Debug, Default)]
pub struct OptionIssues {
    /// Options that cannot be followed, so that their items do not run.
    pub errors: Vec<OptionIssue>,
    /// Options that can be followed, but may be mistakes.
    pub warnings: Vec<OptionIssue>,
}

/// Something wrong with a well-formed option of an item.
#[derive(Clone, Debug)]
pub struct OptionIssue {
    pub item: Arc<Item>,
    pub option: &'static str,
    pub message: String,
    pub help: String,
}

impl OptionIssue {
    fn new(item: &Arc<Item>, error: OptionError) -> Self {
        Self {
            item: Arc::clone(item),
            option: error.option,
            message: error.message,
            help: error.help,
        }
    }
}

impl Queue {
    /// Checks `items`, which are in file order, and sorts them into [`Self::items`] and
    /// [`Self::invalid`].
    ///
    /// `preview_plan` gives the plan that an item would get now, and adds any warnings to the list.
    /// The caller supplies it because planning reads the disk.
    pub fn set_items(
        &mut self,
        mut items: Vec<Arc<Item>>,
        project: &Project,
        history: &History,
        preview_plan: impl Fn(&Item, &mut Vec<OptionError>) -> Result<Plan, OptionError>,
    ) -> OptionIssues {
        // `after` may name an invalid item.
        let with_invalid = (!self.invalid.is_empty()).then(|| [&items[..], &self.invalid].concat());
        let names = NameIndex::new(with_invalid.as_ref().unwrap_or(&items), history);

        let mut id_owners = HashMap::new();
        let mut issues = OptionIssues::default();
        for item in &items {
            let mut errors = Vec::new();
            errors.extend(check_worker(item, project).err());

            // A completed entry that reappears does not run, so it needs no id and no plan.
            if item.repeats() || history.archived_state(&item.key) != Some(State::Completed) {
                errors.extend(claim_id(item, &mut id_owners).err());
                if self.needs_plan(item, history) {
                    match self.add_plan(item, &preview_plan) {
                        Ok(warnings) => issues.warnings.extend(warnings),
                        Err(error) => errors.push(error),
                    }
                }
            }
            errors.extend(self.resolve_after(item, &names));

            for error in errors {
                issues.errors.push(OptionIssue::new(item, error));
            }
        }
        issues.errors.extend(self.order_dependants(&items));
        for job in history.reopened() {
            // It has started once, so a name that has since become unknown does not hold it up.
            self.after.remove(&job.item.key);
            self.resolve_after(&job.item, &names);
        }

        let invalid: HashSet<_> = issues.errors.iter().map(|issue| &issue.item.key).collect();
        self.invalid
            .extend(items.extract_if(.., |item| invalid.contains(&item.key)));
        let mut items = self.with_reopened(items, history);
        items.sort_by_key(|item| (item.options.priority.is_none(), item.options.priority));
        self.items = items;

        issues
    }

    /// Puts the items of reopened jobs, which only the ledger has, ahead of `items`. The same text
    /// in a source is left for when its job has finished again.
    fn with_reopened(&mut self, mut items: Vec<Arc<Item>>, history: &History) -> Vec<Arc<Item>> {
        let reopened: Vec<_> = history
            .reopened()
            .map(|job| Arc::clone(&job.item))
            .collect();
        if reopened.is_empty() {
            return items;
        }

        let keys: HashSet<_> = reopened.iter().map(|item| &item.key).collect();
        items.retain(|item| !keys.contains(&item.key));
        self.invalid.retain(|item| !keys.contains(&item.key));
        [reopened, items].concat()
    }

    fn needs_plan(&self, item: &Item, history: &History) -> bool {
        if matches!(
            item.origin,
            Origin::Design {
                closed: Some(_),
                ..
            }
        ) {
            return false;
        }

        // An opened job has its plan, and its own work may have moved the files that it matched.
        !history.job(&item.key).is_some_and(|job| {
            job.setup.is_some() && (job.end.is_none() || self.is_being_archived(job))
        })
    }

    /// Plans `item`, and returns the warnings.
    fn add_plan(
        &mut self,
        item: &Arc<Item>,
        preview_plan: impl Fn(&Item, &mut Vec<OptionError>) -> Result<Plan, OptionError>,
    ) -> Result<Vec<OptionIssue>, OptionError> {
        let mut warnings = Vec::new();
        let plan = preview_plan(item, &mut warnings)?;
        if plan.recipe.is_some() || plan.each.is_some() {
            self.plans.insert(item.key.clone(), plan);
        }

        Ok(warnings
            .into_iter()
            .map(|warning| OptionIssue::new(item, warning))
            .collect())
    }

    /// Looks up the names in the item's `after`, and returns an error for each bad one.
    fn resolve_after(&mut self, item: &Item, names: &NameIndex) -> Vec<OptionError> {
        let mut errors = Vec::new();
        for name in &item.options.after {
            match names.resolve(name) {
                Ok(key) => {
                    let after = self.after.entry(item.key.clone()).or_default();
                    after.push((name.clone(), key));
                }
                Err(error) => errors.push(OptionError::new("after", error.message(), error.help())),
            }
        }
        errors
    }

    /// Sorts the items that have `after`, and returns an error for each one on a cycle.
    fn order_dependants(&mut self, items: &[Arc<Item>]) -> Vec<OptionIssue> {
        let mut graph = DiGraphMap::<&Key, ()>::new();
        for item in items {
            for (_, earlier) in self.after(&item.key) {
                graph.add_edge(&item.key, earlier, ());
            }
        }

        let components = petgraph::algo::kosaraju_scc(&graph);
        let on_cycle: HashSet<&Key> = components
            .iter()
            .filter(|keys| keys.len() > 1 || graph.contains_edge(keys[0], keys[0]))
            .flatten()
            .copied()
            .collect();
        let errors = items
            .iter()
            .filter(|item| on_cycle.contains(&item.key))
            .map(|item| OptionIssue::new(item, cycle_error(item)))
            .collect();

        self.dependants = components
            .into_iter()
            .flatten()
            .filter(|key| self.after.contains_key(key))
            .cloned()
            .collect();
        errors
    }

    /// The names in an item's `after`, each with the item that it refers to.
    pub fn after(&self, key: &Key) -> &[(String, Key)] {
        self.after.get(key).map_or(&[], Vec::as_slice)
    }

    /// The items that have `after`, each later than those that it follows.
    pub fn dependants(&self) -> &[Key] {
        &self.dependants
    }

    /// Every item, valid or not.
    pub fn all_items(&self) -> Vec<Arc<Item>> {
        self.items.iter().chain(&self.invalid).cloned().collect()
    }

    /// When the item's text will have settled, if that is later than `now`.
    pub fn settles_after(&self, key: &Key, now: Timestamp) -> Option<Timestamp> {
        let settles_at = self.present.get(key)?.settles_at?;
        (now < settles_at).then_some(settles_at)
    }

    /// Whether a finished job is not yet archived, or was archived after this queue was read.
    /// Its text in this queue is then left over, and is not new work.
    pub fn is_being_archived(&self, job: &Job) -> bool {
        job.archive_state != ArchiveState::Done || job.moved_at > self.ledger_position
    }

    /// Sorts the diagnostics: the inbox first, and then by path and line.
    pub fn sort_diagnostics(&mut self, project: &Project) {
        self.diagnostics.sort_by(|a, b| {
            sort_key(project, &a.path, a.line).cmp(&sort_key(project, &b.path, b.line))
        });
    }

    /// The first error of an invalid item. The diagnostics must be sorted.
    pub fn error_of(&self, item: &Item, project: &Project) -> Option<&Diagnostic> {
        let item_start = sort_key(project, &item.source, item.line);
        let first = self
            .diagnostics
            .partition_point(|found| sort_key(project, &found.path, found.line) < item_start);

        self.diagnostics[first..]
            .iter()
            .find(|found| found.is_error())
    }

    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(Diagnostic::is_error)
    }
}

fn sort_key<'a>(project: &Project, path: &'a str, line: usize) -> (bool, &'a str, usize) {
    (path != project.config.inbox, path, line)
}

fn check_worker(item: &Item, project: &Project) -> Result<(), OptionError> {
    let workers = &project.config.workers;
    // With no worker at all, nothing runs and `list` has nothing to check against.
    if workers.is_empty() {
        return Ok(());
    }

    match project.worker_of(item) {
        Some(name) if workers.contains_key(name) => Ok(()),
        Some(name) => Err(OptionError::new(
            "worker",
            format!("there is no worker `{name}`"),
            project.help_for_unknown_worker(name),
        )),
        None => Err(OptionError::new(
            "worker",
            "this item names no worker, and there is no default",
            "add `worker: NAME` to it, or `worker = \"NAME\"` at the top of fbatch.toml",
        )),
    }
}

/// Records `item` as the owner of its id, unless an earlier item owns it.
fn claim_id<'a>(
    item: &'a Item,
    owners: &mut HashMap<&'a str, &'a Item>,
) -> Result<(), OptionError> {
    let Some(id) = item.options.id.as_deref() else {
        return Ok(());
    };
    let owner = *owners.entry(id).or_insert(item);
    if owner.key == item.key {
        return Ok(());
    }

    Err(OptionError::new(
        "id",
        format!(
            "the id `{id}` is taken by the item at {}:{}",
            owner.source, owner.line
        ),
        "give one of them another id",
    ))
}

fn cycle_error(item: &Item) -> OptionError {
    OptionError::new(
        "after",
        format!(
            "`after` makes a cycle: `{}` ends up waiting for itself",
            item.id()
        ),
        "remove one `after` from the cycle",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::fixture::*;

    fn titles(items: &[Arc<Item>]) -> Vec<&str> {
        items.iter().map(|item| item.title.as_str()).collect()
    }

    #[test]
    fn an_option_that_cannot_be_followed_sets_only_its_item_aside() {
        let mut fixture = Fixture::new("", Vec::new());
        let issues = fixture.read_sources(vec![
            entry("Fine"),
            entry_with("Twin", |options| options.id = Some("fine".to_owned())),
            entry_with("Typo", |options| options.worker = Some("tset".to_owned())),
            entry_after("Lost", "Nothing"),
            entry_after("Hen", "Egg"),
            entry_after("Egg", "Hen"),
        ]);

        let options: Vec<_> = issues.errors.iter().map(|issue| issue.option).collect();
        assert_eq!(options, ["id", "worker", "after", "after", "after"]);
        assert_eq!(titles(&fixture.queue.items), ["Fine"]);
        assert_eq!(
            titles(&fixture.queue.invalid),
            ["Twin", "Typo", "Lost", "Hen", "Egg"]
        );
    }

    #[test]
    fn dependants_come_after_those_that_they_follow() {
        let fixture = Fixture::new(
            "",
            vec![entry_after("C", "B"), entry_after("B", "A"), entry("A")],
        );
        assert_eq!(fixture.queue.dependants(), [key("B"), key("C")]);
    }
}
