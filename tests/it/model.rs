//! Promises 1 and 2 under seeded interleavings of typing, old buffers, kills, crashes and restarts.
//!
//! An interleaving is one runner's life: it starts, the user acts at chosen points of its ledger,
//! and it exits or is killed. Five in a row share a project, which is then drained and checked.
//!
//! `FBATCH_INTERLEAVINGS` sets how many run, and `FBATCH_FIRST_SEED` the first project's seed.
//! A seed fixes the project's [`Setup`] and the actions. The machine's timing adds its own variety.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::scenario::{Scenario, send, until};

const RUNNERS_PER_PROJECT: u64 = 5;
const CONCURRENCY: usize = 2;
const INBOX: &str = "ideas/pending.md";
const LEDGER: &str = ".fbatch/ledger.jsonl";
const ARCHIVES: [&str; 2] = ["ideas/completed.md", "ideas/failed.md"];

/// Records each call, fails the titles that start with "bad", and writes a file for the others.
const WORKER: &str = r#"echo "$FBATCH_TITLE" >> "$CALLS"
case $FBATCH_TITLE in bad*) echo "$FBATCH_TITLE"; exit 1; esac
echo done > "$FBATCH_TITLE.txt""#;

/// Where a project's work ends up.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Setup {
    OutsideGit,
    /// The worker edits the checkout, and fbatch commits its own files.
    Commits,
    /// The worker has a worktree, and fbatch also merges its branch.
    Merges,
}

impl Setup {
    fn of_seed(seed: u64) -> Self {
        [Self::Commits, Self::Merges, Self::OutsideGit][(seed % 3) as usize]
    }

    /// Replaces the scenario's project with a new one.
    fn create_project(self, s: &Scenario) {
        for dir in [&s.root, &s.trace] {
            fs::remove_dir_all(dir).unwrap();
            fs::create_dir(dir).unwrap();
        }
        if self != Self::OutsideGit {
            s.git(&["init", "-q", "-b", "main"]);
            s.git(&["config", "user.name", "Test"]);
            s.git(&["config", "user.email", "test@example.com"]);
        }

        let mut worker = format!("command = [\"sh\", \"-c\", {WORKER:?}]");
        if self == Self::Merges {
            worker += "\nworkspace = \"worktree\"\nmerge = \"auto\"\ncheck = [\"true\"]";
        }
        s.configure("", &format!("concurrency = {CONCURRENCY}"), &worker);
        s.inbox("# Pending\n\n");
        fs::create_dir(s.root.join("designs")).unwrap();
    }
}

/// The SplitMix64 random number generator.
struct Rng(u64);

impl Rng {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }
}

/// A simulated user, and what fbatch owes them.
struct Model<'a> {
    s: &'a Scenario,
    setup: Setup,
    rng: Rng,
    /// The entries that the user's editor holds, finished or not.
    buffer: Vec<String>,
    /// Every title so far, and how often it may run. A failed entry runs again when it returns.
    allowed_runs: BTreeMap<String, usize>,
    /// Titles that the user replaced, and that therefore need not run.
    replaced: BTreeSet<String>,
    /// Titles from `fbatch add`, which the editor never held.
    added: BTreeSet<String>,
    /// Titles that are designs.
    designs: BTreeSet<String>,
    power_cuts: usize,
    /// What was done, to print after a failure.
    log: Vec<String>,
}

fn body(title: &str) -> String {
    format!("text of {title}.")
}

fn entry(title: &str) -> String {
    format!("- [ ] {title}\n  {}\n", body(title))
}

fn design_path(title: &str) -> String {
    format!("designs/{title}.md")
}

fn design(title: &str, next_action: &str) -> String {
    format!(
        "---\ntitle: {title}\nnext_action: {next_action}\n---\n{}\n",
        body(title)
    )
}

fn has_exited(runner: &mut Child) -> bool {
    runner.try_wait().unwrap().is_some()
}

impl<'a> Model<'a> {
    fn new(s: &'a Scenario, seed: u64) -> Self {
        let setup = Setup::of_seed(seed);
        setup.create_project(s);

        Self {
            s,
            setup,
            rng: Rng(seed),
            buffer: Vec::new(),
            allowed_runs: BTreeMap::new(),
            replaced: BTreeSet::new(),
            added: BTreeSet::new(),
            designs: BTreeSet::new(),
            power_cuts: 0,
            log: vec![format!("seed {seed}: {setup:?}")],
        }
    }

    fn new_title(&mut self) -> String {
        let kind = if self.rng.below(5) == 0 {
            "bad"
        } else {
            "good"
        };
        let title = format!("{kind}-{}", self.allowed_runs.len());
        self.allowed_runs.insert(title.clone(), 1);
        title
    }

    /// Writes a file as an editor does: in place, or through a rename.
    fn save_file(&mut self, path: &str, text: &str) {
        if self.rng.below(2) == 0 {
            self.s.write(".saving", text);
            fs::rename(self.s.root.join(".saving"), self.s.root.join(path)).unwrap();
            self.log.push(format!("save {path} by rename"));
        } else {
            self.s.write(path, text);
            self.log.push(format!("save {path} in place"));
        }
    }

    fn append_entry(&mut self) {
        let title = self.new_title();
        let mut inbox = fs::File::options()
            .append(true)
            .open(self.s.root.join(INBOX))
            .unwrap();
        inbox.write_all(entry(&title).as_bytes()).unwrap();

        self.log.push(format!("append {title}"));
        self.buffer.push(title);
    }

    fn save_buffer(&mut self) {
        for (title, runs) in &mut self.allowed_runs {
            if title.starts_with("bad") && self.buffer.contains(title) {
                *runs += 1;
            }
        }

        let entries: String = self.buffer.iter().map(|title| entry(title)).collect();
        self.log.push(format!("the buffer holds {:?}", self.buffer));
        self.save_file(INBOX, &format!("# Pending\n\n{entries}"));
    }

    fn insert_entry(&mut self) {
        let title = self.new_title();
        let index = self.rng.below(self.buffer.len() + 1);
        self.buffer.insert(index, title);
        self.save_buffer();
    }

    fn replace_entry(&mut self) {
        let index = self.rng.below(self.buffer.len());
        let title = self.new_title();
        self.replaced
            .insert(std::mem::replace(&mut self.buffer[index], title));
        self.save_buffer();
    }

    fn add_by_command(&mut self) {
        let title = self.new_title();
        self.s.fbatch(&["add", &title, "--body", &body(&title)], 0);

        self.log.push(format!("add {title}"));
        self.added.insert(title);
    }

    fn write_design(&mut self) {
        let title = self.new_title();
        self.save_file(&design_path(&title), &design(&title, "go"));
        self.designs.insert(title);
    }

    fn reload_buffer(&mut self) {
        let archived = [self.s.completed(), self.s.failed()].concat();
        let pending = self.s.read_or_empty(INBOX);
        self.buffer
            .retain(|title| !archived.contains(title) || pending.contains(&entry(title)));
        self.log.push("reload".to_owned());
    }

    fn act(&mut self) {
        match self.rng.below(19) {
            0..4 => self.append_entry(),
            4..7 => self.save_buffer(),
            7..9 => self.insert_entry(),
            9..11 if !self.buffer.is_empty() => self.replace_entry(),
            11 => self.add_by_command(),
            12..15 => self.write_design(),
            _ => self.reload_buffer(),
        }
    }

    fn start_runner(&self, crash_point: Option<usize>) -> Child {
        let mut command = self.s.command(env!("CARGO_BIN_EXE_fbatch"));
        command.env("CALLS", self.s.trace.join("calls"));
        if let Some(point) = crash_point {
            command.env("FBATCH_CRASH_AT", format!("runner:{point}"));
        }

        let log = fs::File::options()
            .create(true)
            .append(true)
            .open(self.s.trace.join("log"))
            .unwrap();
        command
            .arg("run")
            .stdout(Stdio::null())
            .stderr(log)
            .spawn()
            .unwrap()
    }

    fn ledger_len(&self) -> u64 {
        fs::metadata(self.s.root.join(LEDGER)).map_or(0, |file| file.len())
    }

    /// Waits until the ledger has grown by a record or a few, or the runner has exited.
    fn let_work(&mut self, runner: &mut Child) {
        let goal = self.ledger_len() + self.rng.below(600) as u64;
        let began = Instant::now();

        // This polls faster than `until`, so that the next action falls close to the record.
        while self.ledger_len() <= goal && !has_exited(runner) {
            assert!(
                began.elapsed() < Duration::from_secs(120),
                "the runner hangs"
            );
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Plays one interleaving.
    fn run_one_runner(&mut self) {
        self.append_entry();
        let ending = self.rng.below(12);
        let crash_point = (ending < 4).then(|| 1 + self.rng.below(20));
        self.log.push(format!("start, to crash at {crash_point:?}"));
        let mut runner = self.start_runner(crash_point);

        for _ in 0..=self.rng.below(3) {
            self.let_work(&mut runner);
            self.act();
        }
        self.let_work(&mut runner);

        match ending {
            4..9 => {
                self.log.push("kill the runner".to_owned());
                runner.kill().unwrap();
            }
            9 => {
                self.log.push("cut the power".to_owned());
                self.power_cuts += 1;
                self.s.power_cut();
            }
            10 if !has_exited(&mut runner) => {
                self.log.push("Ctrl-C".to_owned());
                send(runner.id() as i32, Signal::INT);
            }
            _ => {}
        }
        until("the runner to exit", || has_exited(&mut runner));
    }

    fn drain(&self) {
        let mut runner = self.start_runner(None);
        until("the last runner to exit", || has_exited(&mut runner));
        // A supervisor whose runner died may be about to find that its assignment is stale.
        until("the supervisors to exit", || self.s.processes().is_empty());

        let pending = self.s.pending();
        assert!(
            !pending.contains("- [ ]"),
            "the inbox is not drained:\n{pending}"
        );
    }

    fn check_no_text_is_lost(&self) {
        let s = self.s;
        let mut kept: String = ARCHIVES.iter().map(|path| s.read_or_empty(path)).collect();
        for file in fs::read_dir(s.root.join("ideas")).unwrap() {
            let path = file.unwrap().path();
            if path.to_string_lossy().contains("pending.conflict") {
                kept += &s.read(path);
            }
        }

        let summary = s.summary();
        for title in self
            .allowed_runs
            .keys()
            .filter(|title| !self.designs.contains(*title))
        {
            let is_listed =
                self.added.contains(title) && summary.contains(&format!("Look at: {title}\n"));
            let is_kept = kept.contains(&body(title)) || is_listed;
            assert!(is_kept || self.replaced.contains(title), "{title} is lost");
        }
    }

    fn check_designs_are_reset(&self) {
        let archived = [self.s.completed(), self.s.failed()].concat();
        for title in &self.designs {
            assert_eq!(self.s.read(design_path(title)), design(title, "{}"));
            assert_eq!(count(&archived, title), 1, "{title} is not archived once");
        }
    }

    fn check_nothing_is_paid_twice(&self) {
        let s = self.s;
        let losses = s.read(LEDGER).matches(":\"lost\"").count();
        let cuts = self.power_cuts;
        assert!(
            losses <= CONCURRENCY * cuts,
            "{losses} attempts were lost in {cuts} power cuts"
        );

        let calls: Vec<_> = s
            .read(s.trace.join("calls"))
            .lines()
            .map(str::to_owned)
            .collect();
        let completed = s.completed();
        let mut repeats = 0;
        for (title, allowed) in &self.allowed_runs {
            let runs = count(&calls, title);
            let archived = count(&completed, title);
            assert!(
                archived <= runs.min(1),
                "{title} ran {runs} times and is archived {archived} times"
            );
            repeats += runs.saturating_sub(*allowed);
        }
        assert!(
            repeats <= losses,
            "{repeats} calls too many after {losses} losses: {calls:?}"
        );
    }

    fn check_results_are_in_git(&self) {
        let s = self.s;
        s.git(&["fsck", "--no-dangling"]);

        let status = s.git(&["status", "--porcelain", "--", ARCHIVES[0], ARCHIVES[1]]);
        assert_eq!(status, "", "the archives are not committed");

        // A merge that was cut off may leave the work on its branch, for the user to accept.
        let committed = s.git(&["log", "--all", "--format=", "--name-only"]);
        for title in s.completed() {
            let is_committed = committed.lines().any(|path| path == format!("{title}.txt"));
            assert_eq!(
                is_committed,
                self.setup == Setup::Merges,
                "the file of {title}"
            );
        }
    }
}

impl Drop for Model<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log.join("\n"));
            for path in ["../trace/log", "ideas/summary.md", LEDGER] {
                eprintln!("{}", self.s.read_or_empty(path));
            }
        }
    }
}

fn count(titles: &[String], title: &str) -> usize {
    titles.iter().filter(|other| *other == title).count()
}

fn check_project(s: &Scenario, seed: u64) {
    let mut model = Model::new(s, seed);
    for _ in 0..RUNNERS_PER_PROJECT {
        model.run_one_runner();
    }
    model.drain();

    model.check_no_text_is_lost();
    model.check_designs_are_reset();
    model.check_nothing_is_paid_twice();
    if model.setup != Setup::OutsideGit {
        model.check_results_are_in_git();
    }
}

fn number_from_env(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn no_interleaving_loses_text_or_pays_twice() {
    let first_seed = number_from_env("FBATCH_FIRST_SEED", 0);
    let projects = number_from_env("FBATCH_INTERLEAVINGS", 60).div_ceil(RUNNERS_PER_PROJECT);
    let threads = if projects > 100 { 8 } else { 3 };
    let started = AtomicU64::new(0);
    let passed = AtomicU64::new(0);

    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                let s = Scenario::outside_git();
                while let project = started.fetch_add(1, Ordering::Relaxed)
                    && project < projects
                {
                    check_project(&s, first_seed + project);

                    let passed = (passed.fetch_add(1, Ordering::Relaxed) + 1) * RUNNERS_PER_PROJECT;
                    if passed.is_multiple_of(100) {
                        eprintln!("{passed} interleavings held");
                    }
                }
            });
        }
    });
}
