//! The items that the sources hold at one moment: checked against each other, and in the order in which they start.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::names::NameIndex;
use crate::base::diagnostic::Diagnostic;
use crate::model::history::{ArchiveState, History, Job};
use crate::model::project::Project;
use crate::model::stored::{Item, Key, Origin, State};
use crate::recipe::{self, OptionError, Plan};

#[derive(Clone, Debug, Default)]
pub struct Queue {
    /// Those that can run, by priority and then in file order.
    pub items: Vec<Arc<Item>>,
    /// Those with a malformed option or a [`Flaw`].
    pub invalid: Vec<Arc<Item>>,
    pub diagnostics: Vec<Diagnostic>,
    /// Options that can be followed, and yet may not be what was meant.
    pub warnings: Vec<OptionIssue>,
    /// What an unopened item with a recipe or `each` would get now.
    pub plans: HashMap<Key, Plan>,
    pub reviews: Vec<ReviewRequest>,
    /// All that the sources hold, runnable or not.
    pub present: HashMap<Key, Debounce>,
    /// Files that could not be read whole, so that an item's absence from them proves nothing.
    pub unreadable: HashSet<String>,
    /// The ledger's position before the sources were read. What was filed later may still be in here.
    pub ledger_position: u64,
    /// For an item with `after`: each name, and the item that it means.
    after: HashMap<Key, Vec<(String, Key)>>,
    /// Items with `after`, each later than those that it follows.
    dependants: Vec<Key>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Debounce {
    /// When it will have stood unchanged for long enough. `None` if it was there from the start.
    pub settles_at: Option<Timestamp>,
}

/// A design that asks for a person.
#[derive(Clone, Debug)]
pub struct ReviewRequest {
    pub title: String,
    pub path: String,
}

/// An option that is well formed and yet cannot be followed.
#[derive(Clone, Debug)]
pub struct OptionIssue {
    pub item: Arc<Item>,
    pub option: &'static str,
    pub message: String,
    pub help: String,
}

impl Queue {
    /// Orders `items`, which are in file order, and sets aside those with flaws.
    pub fn arrange(
        &mut self,
        mut items: Vec<Arc<Item>>,
        project: &Project,
        history: &History,
    ) -> Vec<OptionIssue> {
        let mut flaws = Vec::new();
        let all = (!self.invalid.is_empty()).then(|| [&items[..], &self.invalid].concat());
        let names = NameIndex::new(all.as_ref().unwrap_or(&items), history);
        let mut ids = HashMap::new();
        for item in &items {
            let mut flaw = |option, (message, help)| {
                flaws.push(OptionIssue {
                    item: Arc::clone(item),
                    option,
                    message,
                    help,
                })
            };
            if let Some(fault) = worker_fault(item, project) {
                flaw("worker", fault);
            }
            // A completed entry that has come back does not hold on to its id.
            let done =
                || !item.repeats() && history.final_state(&item.key) == Some(State::Completed);
            if let Some(id) = item.options.id.as_deref().filter(|_| !done())
                && let first = *ids.entry(id).or_insert(item)
                && first.key != item.key
            {
                let message = format!(
                    "the id `{id}` is taken by the item at {}:{}",
                    first.source, first.line
                );
                flaw("id", (message, "give one of them another id".to_owned()));
            }
            if !done()
                && let Err(OptionError {
                    option,
                    message,
                    help,
                }) = self.examine(item, project, history)
            {
                flaw(option, (message, help));
            }
            for name in &item.options.after {
                match names.resolve(name) {
                    Ok(key) => self
                        .after
                        .entry(item.key.clone())
                        .or_default()
                        .push((name.clone(), key)),
                    Err(fault) => flaw("after", fault),
                }
            }
        }
        flaws.extend(self.order_dependants(&items));
        let flawed: HashSet<_> = flaws.iter().map(|flaw| &flaw.item.key).collect();
        self.invalid
            .extend(items.extract_if(.., |item| flawed.contains(&item.key)));
        items.sort_by_key(|item| (item.options.priority.is_none(), item.options.priority));
        self.items = items;
        flaws
    }

    fn examine(
        &mut self,
        item: &Arc<Item>,
        project: &Project,
        history: &History,
    ) -> Result<(), OptionError> {
        // A job has its plan, and its own work may have moved the files that it matched.
        let is_spoken_for = |job: &Job| {
            job.setup.is_some()
                && (job.end.is_none()
                    || job.archive_state != ArchiveState::Done
                    || job.moved_at > self.ledger_position)
        };
        if history.job(&item.key).is_some_and(is_spoken_for)
            || matches!(
                item.origin,
                Origin::Design {
                    closed: Some(_),
                    ..
                }
            )
        {
            return Ok(());
        }
        let mut warnings = Vec::new();
        let plan = recipe::preview_plan(project, item, &mut warnings)?;
        let caution = |OptionError {
                           option,
                           message,
                           help,
                       }| OptionIssue {
            item: Arc::clone(item),
            option,
            message,
            help,
        };
        self.warnings.extend(warnings.into_iter().map(caution));
        if plan.recipe.is_some() || plan.each.is_some() {
            self.plans.insert(item.key.clone(), plan);
        }
        Ok(())
    }

    /// Sorts the items that have `after`, and returns a flaw for each one on a cycle.
    fn order_dependants(&mut self, items: &[Arc<Item>]) -> Vec<OptionIssue> {
        let mut graph = petgraph::graphmap::DiGraphMap::<&Key, ()>::new();
        for (key, after) in items
            .iter()
            .filter_map(|item| self.after.get_key_value(&item.key))
        {
            graph.extend(after.iter().map(|(_, earlier)| (key, earlier)));
        }
        let groups = petgraph::algo::kosaraju_scc(&graph);
        let circular =
            |group: &&Vec<&Key>| group.len() > 1 || graph.contains_edge(group[0], group[0]);
        let cyclic: HashSet<&Key> = groups.iter().filter(circular).flatten().copied().collect();
        let flaws = items
            .iter()
            .filter(|item| cyclic.contains(&item.key))
            .map(|item| OptionIssue {
                item: Arc::clone(item),
                option: "after",
                message: format!(
                    "`after` makes a cycle: `{}` ends up waiting for itself",
                    item.id()
                ),
                help: "remove one `after` from the cycle".to_owned(),
            });
        let flaws = flaws.collect();
        self.dependants = groups
            .into_iter()
            .flatten()
            .filter(|key| self.after.contains_key(key))
            .cloned()
            .collect();
        flaws
    }

    pub fn after(&self, key: &Key) -> &[(String, Key)] {
        self.after.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn dependants(&self) -> &[Key] {
        &self.dependants
    }

    /// Runnable or not.
    pub fn all_items(&self) -> Vec<Arc<Item>> {
        self.items.iter().chain(&self.invalid).cloned().collect()
    }

    /// The inbox first, and then by path and line.
    pub fn sort_diagnostics(&mut self, project: &Project) {
        self.diagnostics
            .sort_by(|a, b| place(project, &a.path, a.line).cmp(&place(project, &b.path, b.line)));
    }

    /// The first error of a flawed item.
    pub fn error_of(&self, item: &Item, project: &Project) -> Option<&Diagnostic> {
        let own = place(project, &item.source, item.line);
        let above = self
            .diagnostics
            .partition_point(|problem| place(project, &problem.path, problem.line) < own);
        self.diagnostics[above..]
            .iter()
            .find(|problem| problem.is_error())
    }

    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(Diagnostic::is_error)
    }
}

fn place<'a>(project: &Project, path: &'a str, line: usize) -> (bool, &'a str, usize) {
    (path != project.config.inbox, path, line)
}

fn worker_fault(item: &Item, project: &Project) -> Option<(String, String)> {
    let workers = &project.config.workers;
    match project.worker_of(item) {
        // With no worker at all, nothing runs and `list` has nothing to check against.
        _ if workers.is_empty() => None,
        Some(name) if workers.contains_key(name) => None,
        Some(name) => Some((
            format!("there is no worker `{name}`"),
            project.help_for_unknown_worker(name),
        )),
        None => Some((
            "this item names no worker, and there is no default".to_owned(),
            "add `worker: NAME` to it, or `worker = \"NAME\"` at the top of fbatch.toml".to_owned(),
        )),
    }
}
