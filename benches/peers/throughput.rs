//! Draining no-op entries, with archives, summary and commits.

use std::time::{Duration, Instant};

use crate::project::{FBATCH, Project, figure, installed, median};

const ROUNDS: usize = 5;

/// Seconds, and the runner's peak memory in MiB.
fn drain_once(count: usize) -> (f64, f64) {
    let project = Project::no_op();
    project.queue(0..count);
    let began = Instant::now();
    let mut runner = project.spawn(&[FBATCH, "run"]);
    let status = format!("/proc/{}/status", runner.0.id());
    let sampler = std::thread::spawn(move || {
        let sample =
            || figure(&status, "VmHWM:").inspect(|_| std::thread::sleep(Duration::from_millis(20)));
        std::iter::from_fn(sample).fold(0.0, f64::max)
    });
    assert!(runner.0.wait().unwrap().success());
    let seconds = began.elapsed().as_secs_f64();
    assert_eq!(project.completed(), count);
    project.sh("test -z \"$(git status --porcelain)\"");
    (seconds, sampler.join().unwrap() / 1024.0)
}

pub fn drain() {
    let peers = [
        ("xargs", "seq 1000 | xargs -P4 -n1 /bin/true"),
        (
            "tsp",
            "tsp -S 4; for n in $(seq 1000); do tsp /bin/true; done; tsp -w; tsp -K",
        ),
        ("parallel", "seq 1000 | parallel -j4 --joblog log /bin/true"),
    ];
    let peers: Vec<_> = peers
        .into_iter()
        .filter(|(program, _)| installed(program))
        .collect();
    let round = |_| {
        (
            drain_once(1000).0,
            peers
                .iter()
                .map(|(_, script)| Project::no_op().sh(script))
                .collect::<Vec<_>>(),
        )
    };
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    let ours = median(rounds.iter().map(|(ours, _)| *ours));
    println!("  1,000 entries, 4 at once: {ours:.2} s");
    for (place, (program, _)) in peers.iter().enumerate() {
        println!(
            "  {:.2} x {program}",
            median(rounds.iter().map(|(ours, theirs)| ours / theirs[place]))
        );
    }
    if installed("pueue") {
        // Once, since it takes over a minute.
        let project = Project::no_op();
        let _daemon = crate::latency::pueue_daemon(&project);
        let theirs = project.sh(
            "pueue parallel 4; for n in $(seq 1000); do pueue add /bin/true; done; pueue wait -q",
        );
        println!("  {:.3} x pueue (one round)", ours / theirs);
    }
}

pub fn tenfold() {
    let round = |_| {
        let (before, (seconds, memory), after) =
            (drain_once(1000).0, drain_once(10_000), drain_once(1000).0);
        (2.0 * seconds / (before + after), memory)
    };
    let rounds: Vec<_> = (0..3).map(round).collect();
    let peak = rounds.iter().map(|(_, memory)| *memory).fold(0.0, f64::max);
    println!(
        "  10,000 entries take {:.1} x the time of 1,000, and {peak:.0} MiB",
        median(rounds.iter().map(|round| round.0))
    );
}

pub fn fsyncs() {
    if !installed("strace") {
        return;
    }
    for (count, command) in [(1, "/bin/true"), (1000, "/bin/true"), (1000, "/bin/cat")] {
        let project = Project::new("concurrency = 4", &format!("[\"{command}\"]"));
        project.queue(0..count);
        let log = project.home().join("calls");
        let traced = [
            "strace",
            "-f",
            "--seccomp-bpf",
            "-e",
            "trace=fsync,fdatasync",
            "-o",
            log.to_str().unwrap(),
        ];
        project.time(&[&traced[..], &[FBATCH, "run"]].concat());
        let calls = std::fs::read_to_string(log)
            .unwrap()
            .matches("sync(")
            .count();
        println!(
            "  {:.2} fsyncs an item, for a run of {count} with {command}",
            calls as f64 / count as f64
        );
    }
}
