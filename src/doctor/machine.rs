//! Checks that this machine has disk space, and can be kept awake.

use super::{Finding, PROBE_TIMEOUT, Topic};
use crate::model::config::Worker;
use crate::model::project::Project;
use crate::process::program;
use crate::sys::{files, sleep_inhibitor};
use crate::worker::probe::{CommandProbe, Purpose};

const LOW_SPACE_MB: u64 = 1024;

pub fn check_disk(project: &Project) -> Finding {
    let min_free_mb = project.config.disk.min_free_mb;
    match files::available_space(&project.root).map(|bytes| bytes >> 20) {
        Ok(free) if free < min_free_mb => Topic::Disk.error(format!(
            "{free} MB free, and no work starts below {min_free_mb} MB; free some space"
        )),
        Ok(free) if free < LOW_SPACE_MB => Topic::Disk.warning(format!("only {free} MB free")),
        Ok(free) => Topic::Disk.ok(format!("{:.1} GB free", free as f64 / 1024.0)),
        Err(error) => Topic::Disk.warning(format!("the free space cannot be read: {error}")),
    }
}

pub fn check_sleep(project: &Project, probe: &CommandProbe) -> Finding {
    if !project.config.keep_awake {
        return Topic::Sleep.ok("keep_awake is off, so the machine may sleep");
    }

    let name = sleep_inhibitor::PROGRAM;
    if program::find(name, &[]).is_none() {
        return Topic::Sleep.warning(format!("the machine may sleep, as {name} is not on PATH"));
    }

    let worker = Worker::default();
    let mut refusal = String::new();
    for (rank, argv) in sleep_inhibitor::inhibitor_commands().enumerate() {
        match probe.run(&argv, Purpose::Check, &worker, &project.root, PROBE_TIMEOUT) {
            Ok(_) if rank == 0 => {
                return Topic::Sleep.ok(format!(
                    "{name} can keep the machine awake; closing a lid may still suspend it"
                ));
            }
            Ok(_) => {
                return Topic::Sleep.ok(format!(
                    "{name} may only keep the machine from idling; a desktop may still suspend it"
                ));
            }
            Err(error) => refusal = error.to_string(),
        }
    }
    Topic::Sleep.warning(format!(
        "the machine may sleep, as {name} refuses: {refusal}"
    ))
}
