//! Checks the cluster's server, and which machines offer each worker.

use super::{Finding, Topic};
use crate::base::text;
use crate::cluster;
use crate::model::project::Project;

const MAX_MACHINES_NAMED: usize = 8;

/// Checks the cluster, if the project has one.
pub fn check(project: &Project, report: &mut impl FnMut(Finding)) {
    let Some(settings) = &project.config.cluster else {
        return;
    };
    let machines = match cluster::list_machines(settings, &project.root) {
        Ok(machines) => machines,
        Err(error) => {
            report(Topic::Cluster.error(error));
            return;
        }
    };
    report(Topic::Cluster.ok(format!("the server at {} answers", settings.url)));

    for (name, worker) in &project.config.workers {
        let mut ready = Vec::new();
        let mut is_paused_somewhere = false;
        for machine in &machines {
            let Some(offered) = machine.worker(name, worker.kind) else {
                continue;
            };
            if offered.pause.is_some() {
                is_paused_somewhere = true;
            } else {
                let slots = text::pluralize(machine.slots, "slot");
                ready.push(format!("{} ({slots})", text::one_line(&machine.machine)));
            }
        }

        let finding = if !ready.is_empty() {
            let names = text::list_up_to(ready.into_iter(), MAX_MACHINES_NAMED);
            Topic::Cluster.ok(format!("offered by {names}"))
        } else if is_paused_somewhere {
            Topic::Cluster.warning("it is paused on every machine that has it")
        } else {
            Topic::Cluster.warning("no machine offers it; start `fbatch work` in a clone")
        };
        report(finding.for_worker(name));
    }
}
