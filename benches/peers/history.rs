//! What a long history adds to the cost of new work.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::compare::{Figure, alternate, programs};
use crate::latency::TimedProject;
use crate::project::Project;

const ROUNDS: usize = 21;
const FEW: usize = 1000;
const MANY: usize = 100_000;
const NIGHTS: usize = 365;
const ITEMS_A_NIGHT: usize = MANY.div_ceil(NIGHTS);
const BATCHES: usize = 10;

/// Entries with higher numbers than any in a history.
fn new_entry(number: usize) -> Range<usize> {
    2 * MANY + number..2 * MANY + number + 1
}

/// 100,000 items in ten batches on one day.
pub fn archived() {
    for program in programs() {
        let project = Project::no_op();
        let size = MANY / BATCHES;
        for batch in 0..BATCHES {
            run_batch(&project, &program, batch * size..(batch + 1) * size);
        }

        println!("  {program}, after {MANY} items in {BATCHES} batches:");
        compare_one_more_item(&project, &program);
    }
}

/// 100,000 items in 365 nights.
pub fn year() {
    for program in programs() {
        let mut timed = TimedProject::new("concurrency = 4");
        let [new_status, new_start] = status_and_start(&mut timed, &program, ROUNDS);

        let mut ledger_position = 0;
        for night in 0..NIGHTS {
            ledger_position = end_the_day(&timed.project, ledger_position);
            let entries = night * ITEMS_A_NIGHT..(night + 1) * ITEMS_A_NIGHT;
            run_batch(&timed.project, &program, entries);
        }

        println!("  {program}, after {MANY} items in {NIGHTS} runs:");
        let [status, start] = status_and_start(&mut timed, &program, 2 * ROUNDS);
        for (name, old, new) in [
            ("status", status, new_status),
            ("starting a run", start, new_start),
        ] {
            let (old, new) = (old.value(), new.value());
            println!("  {name}: {old:.1} ms, against {new:.1} ms with no history");
        }
        compare_one_more_item(&timed.project, &program);
    }
}

fn run_batch(project: &Project, program: &str, entries: Range<usize>) {
    project.queue(entries);
    project.time(&[program, "run", "--", "/bin/true"]);
}

/// Prints what one more item costs in `project`, against one in which 1,000 are archived.
fn compare_one_more_item(project: &Project, program: &str) {
    let small = Project::no_op();
    run_batch(&small, program, 0..FEW);
    project.time(&["sync"]);

    let [cpu, memory] = alternate(ROUNDS, &mut [project, &small], |project, round| {
        project.queue(new_entry(round));
        let usage = project.usage(&[program, "run", "--", "/bin/true"]);
        [usage.cpu_ms, usage.peak_mib]
    });
    project.sh("test -z \"$(git status --porcelain)\"");

    for (name, unit, Figure(values)) in [("processor time", "ms", cpu), ("memory", "MiB", memory)] {
        let (many, few) = (values[0], values[1]);
        println!(
            "  one more item's {name}: {many:.0} {unit}, {:.2} x that with {FEW} archived ({few:.0})",
            many / few
        );
    }
}

/// Ends the open run as if its day were over, by moving its end a century back. The run was opened
/// after `ledger_position`. Returns the ledger's length.
fn end_the_day(project: &Project, ledger_position: u64) -> u64 {
    let backdate = |text: &str| text.replace("\"ends\":\"20", "\"ends\":\"19");
    let state_dir = project.root.join(".fbatch");

    let index = state_dir.join("index.json");
    if let Ok(text) = fs::read_to_string(&index) {
        fs::write(&index, backdate(&text)).unwrap();
    }

    let mut ledger = File::options()
        .read(true)
        .write(true)
        .open(state_dir.join("ledger.jsonl"))
        .unwrap();
    let mut records = String::new();
    ledger.seek(SeekFrom::Start(ledger_position)).unwrap();
    ledger.read_to_string(&mut records).unwrap();
    ledger
        .write_all_at(backdate(&records).as_bytes(), ledger_position)
        .unwrap();
    ledger_position + records.len() as u64
}

/// Milliseconds for `status`, and from the launch of `run` to the start of its first worker.
fn status_and_start(timed: &mut TimedProject, program: &str, first_entry: usize) -> [Figure; 2] {
    alternate(ROUNDS, &mut [timed], |timed, round| {
        timed.project.queue(new_entry(first_entry + round));
        let status = timed.project.time(&[program, "status"]) * 1e3;

        let (start, mut runner) = timed.time_to_start(|project| project.spawn(&[program, "run"]));
        assert!(runner.0.wait().unwrap().success());
        [status, start]
    })
}
