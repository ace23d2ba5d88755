//! What fbatch costs while it waits.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use crate::compare::{Figure, alternate, programs};
use crate::project::{Project, proc_number, until};

/// Lets the commit of the first entry finish.
const WARM_UP: Duration = Duration::from_secs(5);
const IDLE: Duration = Duration::from_secs(120);
const WORKERS: usize = 100;

pub fn idle() {
    let mut watches = Vec::new();
    for program in programs() {
        let project = Project::no_op();
        project.queue(0..1);
        let watch = project.spawn(&[&program, "watch"]);
        until("the first entry", || project.completed() == 1);
        watches.push((watch, project));
    }
    let pids: Vec<u32> = watches.iter().map(|(watch, _)| watch.0.id()).collect();

    std::thread::sleep(WARM_UP);
    let before: HashMap<_, _> = pids.iter().flat_map(|pid| context_switches(*pid)).collect();
    std::thread::sleep(IDLE);

    let mut memory = Figure(Vec::new());
    let mut wakeups = Figure(Vec::new());
    for pid in pids {
        let switches: f64 = context_switches(pid)
            .map(|(thread, count)| count - before.get(&thread).unwrap_or(&0.0))
            .sum();
        wakeups.0.push(switches * 60.0 / IDLE.as_secs_f64());
        memory
            .0
            .push(proc_number(format!("/proc/{pid}/status"), "VmRSS:").unwrap() / 1024.0);
    }
    println!(
        "  an idle watch: {}, {}",
        memory.show(1, "MiB"),
        wakeups.show(1, "wake-ups a minute")
    );
}

/// How often each thread of a process has gone to sleep.
fn context_switches(pid: u32) -> impl Iterator<Item = (PathBuf, f64)> {
    fs::read_dir(format!("/proc/{pid}/task"))
        .unwrap()
        .filter_map(|entry| {
            let thread = entry.ok()?.path();
            let count = proc_number(thread.join("status"), "voluntary_ctxt_switches:")?;
            Some((thread, count))
        })
}

pub fn supervision() {
    let [memory] = alternate(1, &mut programs(), |program, _| {
        let project = Project::new(&format!("concurrency = {WORKERS}"), "[\"sleep\", \"600\"]");
        project.queue(0..WORKERS);
        let runner = project.spawn(&[program, "run"]);
        let pid = runner.0.id();
        until("every worker", || busy_supervisors(pid).len() >= WORKERS);

        let total_kib: f64 = busy_supervisors(pid)
            .into_iter()
            .chain([pid])
            .filter_map(|pid| proc_number(format!("/proc/{pid}/smaps_rollup"), "Pss:"))
            .sum();
        [total_kib / 1024.0 / WORKERS as f64]
    });
    println!(
        "  {WORKERS} workers at once, the runner included: {}",
        memory.show(2, "MiB each")
    );
}

fn busy_supervisors(runner: u32) -> Vec<u32> {
    let mut supervisors = children(runner);
    supervisors.retain(|pid| !children(*pid).is_empty());
    supervisors
}

fn children(parent: u32) -> Vec<u32> {
    fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter(|pid| proc_number(format!("/proc/{pid}/status"), "PPid:") == Some(parent.into()))
        .collect()
}
