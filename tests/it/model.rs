//! Promises 1 and 2 under seeded interleavings of typing, old buffers, kills, crashes and restarts.
//!
//! An interleaving is one runner's life: it starts, the person acts at chosen points of its ledger, and it leaves or
//! is killed. Five in a row share a project, which is then drained. `FBATCH_INTERLEAVINGS` sets how many run, and
//! `FBATCH_FIRST_SEED` the first project's seed. A seed fixes the actions; the machine's timing adds its own variety.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::scenario::{Scenario, send, until};

const LIVES: u64 = 5;
const WORKER: &str = r#"echo "$FBATCH_TITLE" >> ../trace/calls; case $FBATCH_TITLE in bad*) echo "$FBATCH_TITLE"; exit 1; esac"#;

/// SplitMix64.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }
}

struct Model<'a> {
    s: &'a Scenario,
    dice: Dice,
    /// What the person's editor holds, finished or not.
    buffer: Vec<String>,
    /// Every title written so far, and how often it may rightly run: a failed entry runs again when it returns.
    allowed: BTreeMap<String, usize>,
    /// Titles that the person replaced, and which so need not run.
    replaced: BTreeSet<String>,
    /// Titles from `fbatch add`, of which the editor knows nothing.
    added: BTreeSet<String>,
    /// Times that supervisors were killed.
    cuts: usize,
    story: Vec<String>,
}

fn entry(title: &str) -> String {
    format!("- [ ] {title}\n  words of {title}.\n")
}

impl Model<'_> {
    fn fresh(&mut self) -> String {
        let title = format!(
            "{}-{}",
            if self.dice.below(5) == 0 {
                "bad"
            } else {
                "good"
            },
            self.allowed.len()
        );
        self.allowed.insert(title.clone(), 1);
        title
    }

    fn append(&mut self) {
        let title = self.fresh();
        let mut inbox = fs::File::options()
            .append(true)
            .open(self.s.root.join("ideas/pending.md"))
            .unwrap();
        inbox.write_all(entry(&title).as_bytes()).unwrap();
        self.story.push(format!("append {title}"));
        self.buffer.push(title);
    }

    fn save(&mut self) {
        let text: String = self.buffer.iter().map(|title| entry(title)).collect();
        let failing = self
            .allowed
            .iter_mut()
            .filter(|(title, _)| title.starts_with("bad") && self.buffer.contains(title));
        failing.for_each(|(_, times)| *times += 1);
        let renames = self.dice.below(2) == 0;
        self.s.write(
            if renames {
                "ideas/.saving"
            } else {
                "ideas/pending.md"
            },
            format!("# Pending\n\n{text}"),
        );
        if renames {
            fs::rename(
                self.s.root.join("ideas/.saving"),
                self.s.root.join("ideas/pending.md"),
            )
            .unwrap();
        }
        self.story.push(format!(
            "save {:?} {}",
            self.buffer,
            if renames { "by rename" } else { "in place" }
        ));
    }

    fn act(&mut self) {
        match self.dice.below(16) {
            0..4 => self.append(),
            4..7 => self.save(),
            7..9 => {
                let title = self.fresh();
                self.buffer
                    .insert(self.dice.below(self.buffer.len() + 1), title);
                self.save();
            }
            9..11 if !self.buffer.is_empty() => {
                let place = self.dice.below(self.buffer.len());
                let title = self.fresh();
                self.replaced
                    .insert(std::mem::replace(&mut self.buffer[place], title));
                self.save();
            }
            11 => {
                let title = self.fresh();
                self.s
                    .fbatch(&["add", &title, "--body", &format!("words of {title}.")], 0);
                self.story.push(format!("add {title}"));
                self.added.insert(title);
            }
            _ => {
                let archived = [self.s.completed(), self.s.failed()].concat();
                let pending = self.s.pending();
                self.buffer
                    .retain(|title| !archived.contains(title) || pending.contains(&entry(title)));
                self.story.push("reload".to_owned());
            }
        }
    }

    fn start(&self, crash_at: Option<usize>) -> Child {
        let mut command = self.s.command(env!("CARGO_BIN_EXE_fbatch"));
        command.envs(crash_at.map(|point| ("FBATCH_CRASH_AT", format!("runner:{point}"))));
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

    /// Waits until the ledger has grown by a record or a few, or the runner has gone.
    fn let_work(&mut self, runner: &mut Child) {
        let length =
            || fs::metadata(self.s.root.join(".fbatch/ledger.jsonl")).map_or(0, |file| file.len());
        let goal = length() + self.dice.below(600) as u64;
        let began = Instant::now();
        while length() <= goal && runner.try_wait().unwrap().is_none() {
            assert!(
                began.elapsed() < Duration::from_secs(120),
                "the runner hangs"
            );
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn life(&mut self) {
        self.append();
        let ending = self.dice.below(12);
        let crash_at = (ending < 4).then(|| 1 + self.dice.below(20));
        self.story.push(format!("start, to crash at {crash_at:?}"));
        let mut runner = self.start(crash_at);
        for _ in 0..=self.dice.below(3) {
            self.let_work(&mut runner);
            self.act();
        }
        self.let_work(&mut runner);
        match ending {
            4..9 => {
                self.story.push("kill the runner".to_owned());
                runner.kill().unwrap();
            }
            9 => {
                self.story.push("cut the power".to_owned());
                self.cuts += 1;
                self.s.power_cut();
            }
            10 if runner.try_wait().unwrap().is_none() => {
                self.story.push("Ctrl-C".to_owned());
                send(runner.id() as i32, Signal::INT);
            }
            _ => {}
        }
        until("the runner to leave", || {
            runner.try_wait().unwrap().is_some()
        });
    }

    fn check(&self) {
        let s = self.s;
        let summary = self.s.summary();
        let archives = s.read("ideas/completed.md") + &s.read("ideas/failed.md");
        let pending = s.pending();
        assert!(
            !pending.contains("- [ ]"),
            "the inbox is not drained:\n{pending}"
        );
        let copies = fs::read_dir(s.root.join("ideas"))
            .unwrap()
            .map(|file| file.unwrap().path());
        let copies: String = copies
            .filter(|path| path.to_string_lossy().contains("pending.conflict"))
            .map(|path| s.read(path))
            .collect();
        let calls = s.read(s.trace.join("calls"));
        let losses = s.read(".fbatch/ledger.jsonl").matches(":\"lost\"").count();
        assert!(
            losses <= 2 * self.cuts,
            "{losses} attempts were lost in {} power cuts",
            self.cuts
        );
        let mut repeats = 0;
        for (title, allowed) in &self.allowed {
            let words = format!("words of {title}.");
            let ran = calls.lines().filter(|call| call == title).count();
            let listed =
                self.added.contains(title) && summary.contains(&format!("Look at: {title}\n"));
            let kept = archives.contains(&words) || copies.contains(&words) || listed;
            assert!(kept || self.replaced.contains(title), "{title} is lost");
            let completed = s.completed().iter().filter(|done| *done == title).count();
            assert!(
                completed <= 1.min(ran),
                "{title} ran {ran} times and is archived {completed} times"
            );
            repeats += ran.saturating_sub(*allowed);
        }
        assert!(
            repeats <= losses,
            "{repeats} calls too many after {losses} losses:\n{calls}"
        );
    }
}

impl Drop for Model<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let files = ["../trace/log", "ideas/summary.md", ".fbatch/ledger.jsonl"]
                .map(|path| self.s.read(path));
            eprintln!("{}\n{}", self.story.join("\n"), files.join("\n"));
        }
    }
}

fn play(s: &Scenario, seed: u64) {
    let settings = s.read("fbatch.toml");
    for folder in [&s.root, &s.trace] {
        fs::remove_dir_all(folder)
            .and_then(|()| fs::create_dir(folder))
            .unwrap();
    }
    s.write("fbatch.toml", settings).inbox("# Pending\n\n");
    let (allowed, replaced, added) = Default::default();
    let story = vec![format!("seed {seed}")];
    let mut model = Model {
        s,
        dice: Dice(seed),
        buffer: Vec::new(),
        allowed,
        replaced,
        added,
        cuts: 0,
        story,
    };
    (0..LIVES).for_each(|_| model.life());
    let mut last = model.start(None);
    until("the last runner to leave", || {
        last.try_wait().unwrap().is_some()
    });
    // A supervisor whose runner died may be about to find that its assignment is void.
    until("the supervisors to leave", || s.processes().is_empty());
    model.check();
}

#[test]
fn no_interleaving_loses_a_word_or_pays_twice() {
    let number =
        |name, default| std::env::var(name).map_or(default, |value| value.parse::<u64>().unwrap());
    let first = number("FBATCH_FIRST_SEED", 0);
    let projects = number("FBATCH_INTERLEAVINGS", 60).div_ceil(LIVES);
    let next = AtomicU64::new(0);
    let passed = AtomicU64::new(0);
    let player = || {
        let s = Scenario::outside_git();
        s.configure(
            "",
            "concurrency = 2\ndesigns = []",
            &format!("command = [\"sh\", \"-c\", {WORKER:?}]"),
        );
        while let project = next.fetch_add(1, Ordering::Relaxed)
            && project < projects
        {
            play(&s, first + project);
            let passed = (passed.fetch_add(1, Ordering::Relaxed) + 1) * LIVES;
            if passed.is_multiple_of(100) {
                eprintln!("{passed} interleavings held");
            }
        }
    };
    std::thread::scope(|scope| {
        (0..if projects > 100 { 8 } else { 3 }).for_each(|_| drop(scope.spawn(player)))
    });
}
