//! What fbatch costs while it waits.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use crate::project::{FBATCH, Project, figure, until};

const IDLE: Duration = Duration::from_secs(120);
const WORKERS: usize = 100;

fn threads(pid: u32) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(format!("/proc/{pid}/task"))
        .unwrap()
        .flatten()
        .map(|thread| thread.path())
}

pub fn idle() {
    let project = Project::no_op();
    project.queue(0..1);
    let watch = project.spawn(&[FBATCH, "watch"]);
    until("the first entry", || project.completed() == 1);
    std::thread::sleep(Duration::from_secs(5));
    let switches = || -> HashMap<_, _> {
        let count = |thread: PathBuf| {
            Some((
                figure(thread.join("status"), "voluntary_ctxt_switches:")?,
                thread,
            ))
        };
        threads(watch.0.id())
            .filter_map(count)
            .map(|(count, thread)| (thread, count))
            .collect()
    };
    let before = switches();
    std::thread::sleep(IDLE);
    let wakes: f64 = switches()
        .iter()
        .map(|(thread, count)| count - before.get(thread).unwrap_or(&0.0))
        .sum();
    let memory = figure(format!("/proc/{}/status", watch.0.id()), "VmRSS:").unwrap() / 1024.0;
    println!(
        "  an idle watch: {memory:.1} MiB, {:.1} wake-ups a minute",
        wakes * 60.0 / IDLE.as_secs_f64()
    );
}

pub fn supervision() {
    let project = Project::new(&format!("concurrency = {WORKERS}"), "[\"sleep\", \"600\"]");
    project.queue(0..WORKERS);
    let runner = project.spawn(&[FBATCH, "run"]);
    let children = |parent: u32| -> Vec<u32> {
        let all = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        all.filter(|pid| figure(format!("/proc/{pid}/status"), "PPid:") == Some(parent.into()))
            .collect()
    };
    let at_work = || {
        children(runner.0.id())
            .into_iter()
            .filter(|pid| !children(*pid).is_empty())
            .collect::<Vec<_>>()
    };
    until("every worker", || at_work().len() >= WORKERS);
    let ours = at_work().into_iter().chain([runner.0.id()]);
    let total: f64 = ours
        .filter_map(|pid| figure(format!("/proc/{pid}/smaps_rollup"), "Pss:"))
        .sum();
    println!(
        "  {WORKERS} workers at once: {:.2} MiB each, the runner included",
        total / 1024.0 / WORKERS as f64
    );
}
