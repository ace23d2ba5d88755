//! Draining no-op entries, with archives, summary and commits.

use std::time::{Duration, Instant};

use crate::compare::{alternate, median, programs};
use crate::project::{Project, installed, proc_number};

const ROUNDS: usize = 9;
const TENFOLD_ROUNDS: usize = 3;
const PEERS: [(&str, &str); 3] = [
    ("xargs", "seq 1000 | xargs -P4 -n1 /bin/true"),
    (
        "tsp",
        "tsp -S 4; for n in $(seq 1000); do tsp /bin/true; done; tsp -w; tsp -K",
    ),
    ("parallel", "seq 1000 | parallel -j4 --joblog log /bin/true"),
];

struct Drain {
    seconds: f64,
    /// The runner's peak memory.
    peak_mib: f64,
}

fn drain_once(program: &str, count: usize) -> Drain {
    let project = Project::no_op();
    project.queue(0..count);

    let began = Instant::now();
    let mut runner = project.spawn(&[program, "run"]);
    let pid = runner.0.id();
    let sampler = std::thread::spawn(move || peak_mib(pid));
    assert!(runner.0.wait().unwrap().success());
    let seconds = began.elapsed().as_secs_f64();

    assert_eq!(project.completed(), count);
    project.sh("test -z \"$(git status --porcelain)\"");
    Drain {
        seconds,
        peak_mib: sampler.join().unwrap(),
    }
}

/// Follows a process until it exits.
fn peak_mib(pid: u32) -> f64 {
    let mut peak_kib: f64 = 0.0;
    while let Some(kib) = proc_number(format!("/proc/{pid}/status"), "VmHWM:") {
        peak_kib = peak_kib.max(kib);
        std::thread::sleep(Duration::from_millis(20));
    }
    peak_kib / 1024.0
}

pub fn drain() {
    let peers: Vec<_> = PEERS
        .into_iter()
        .filter(|(name, _)| installed(name))
        .collect();
    let mut ratios = vec![Vec::new(); peers.len()];
    let this_build = programs().remove(0);

    let [ours] = alternate(ROUNDS, &mut programs(), |program, _| {
        let seconds = drain_once(program, 1000).seconds;
        if *program == this_build {
            for ((_, script), ratios) in peers.iter().zip(&mut ratios) {
                ratios.push(seconds / Project::no_op().sh(script));
            }
        }
        [seconds]
    });
    println!("  1,000 entries, 4 at once: {}", ours.show(2, "s"));
    for ((name, _), ratios) in peers.iter().zip(ratios) {
        println!("  {:.2} x {name}", median(ratios));
    }

    if installed("pueue") {
        // One round only, since it takes over a minute.
        let project = Project::no_op();
        let _daemon = crate::latency::pueue_daemon(&project);
        let theirs = project.sh(
            "pueue parallel 4; for n in $(seq 1000); do pueue add /bin/true; done; pueue wait -q",
        );
        println!("  {:.3} x pueue (one round)", ours.value() / theirs);
    }
}

pub fn tenfold() {
    let [seconds, factor, memory] = alternate(TENFOLD_ROUNDS, &mut programs(), |program, _| {
        let before = drain_once(program, 1000);
        let large = drain_once(program, 10_000);
        let after = drain_once(program, 1000);

        let small_seconds = (before.seconds + after.seconds) / 2.0;
        [large.seconds, large.seconds / small_seconds, large.peak_mib]
    });
    println!(
        "  10,000 entries: {}, {}",
        seconds.show(1, "s"),
        memory.show(0, "MiB")
    );
    println!("  {}", factor.show(1, "times as long as 1,000"));
}

pub fn fsyncs() {
    if !installed("strace") {
        return;
    }

    for (count, worker) in [(1, "/bin/true"), (1000, "/bin/true"), (1000, "/bin/cat")] {
        let [each] = alternate(1, &mut programs(), |program, _| {
            let project = Project::new("concurrency = 4", &format!("[\"{worker}\"]"));
            project.queue(0..count);
            project.sh(&format!(
                "strace -f --seccomp-bpf -e trace=fsync,fdatasync -o $HOME/calls {program} run"
            ));

            let calls = std::fs::read_to_string(project.home().join("calls")).unwrap();
            [calls.matches("sync(").count() as f64 / count as f64]
        });
        println!(
            "  a run of {count} with {worker}: {}",
            each.show(2, "fsyncs an item")
        );
    }
}
