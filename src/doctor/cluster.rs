//! The cluster's server, and the machines that are at work for it.

use super::{Doctor, Level, Topic};
use crate::base::text;
use crate::cluster;

impl Doctor<'_> {
    pub(super) fn cluster(&mut self) {
        let root = &self.snapshot.project.root;
        let config = &self.snapshot.project.config;
        let Some(settings) = &config.cluster else {
            return;
        };
        let machines = match cluster::list_machines(settings, root) {
            Ok(machines) => machines,
            Err(error) => return self.say(Topic::Cluster, Level::Error, error.to_string()),
        };
        self.say(
            Topic::Cluster,
            Level::Ok,
            format!("the server at {} answers", settings.url),
        );
        for (name, worker) in &config.workers {
            let ready = machines
                .iter()
                .filter(|machine| machine.offers(name, worker.kind) == Some(None));
            let ready: Vec<_> = ready
                .map(|one| {
                    format!(
                        "{} ({})",
                        text::one_line(&one.machine),
                        text::pluralize(one.slots, "slot")
                    )
                })
                .collect();
            let (level, words) = match ready.is_empty() {
                false => (
                    Level::Ok,
                    format!("offered by {}", text::list_up_to(ready.into_iter(), 8)),
                ),
                true if machines
                    .iter()
                    .any(|machine| machine.offers(name, worker.kind).is_some()) =>
                {
                    (
                        Level::Warning,
                        "it is paused on every machine that has it".to_owned(),
                    )
                }
                true => (
                    Level::Warning,
                    "no machine offers it; start `fbatch work` in a clone".to_owned(),
                ),
            };
            self.say_of(name, Topic::Cluster, level, words);
        }
    }
}
