//! Promises 1 and 2 under seeded interleavings of typing, old buffers, formatters, ticks, git
//! commands, kills, crashes and restarts.
//!
//! An interleaving is one runner's life: it starts, the user acts at chosen points of its ledger,
//! and it exits or is killed. Five in a row share a project, which is then drained and checked.
//!
//! `FBATCH_INTERLEAVINGS` sets how many run, and `FBATCH_FIRST_SEED` the first project's seed.
//! A seed fixes the project's [`Setup`] and the actions. The machine's timing adds its own variety.

mod checks;
mod editor;
mod git_commands;
mod rng;
mod runners;
mod setup;
mod ticks;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};

use self::editor::Buffer;
use self::git_commands::Detour;
use self::rng::Rng;
use self::setup::Setup;
use crate::scenario::Scenario;

const RUNNERS_PER_PROJECT: u64 = 5;
const INBOX: &str = "ideas/pending.md";
const SUMMARY: &str = "ideas/summary.md";
const LEDGER: &str = ".fbatch/ledger.jsonl";
const ARCHIVES: [&str; 2] = ["ideas/completed.md", "ideas/failed.md"];

/// A simulated user, and what fbatch owes them.
struct Model<'a> {
    s: &'a Scenario,
    setup: Setup,
    rng: Rng,
    buffer: Buffer,
    /// The git command that the user has yet to undo.
    detour: Option<Detour>,
    /// Every title so far, and how often it may run. A failed entry runs again when it is saved
    /// again or retried.
    allowed_runs: BTreeMap<String, usize>,
    /// Titles that the user replaced, and that therefore need not run.
    replaced: BTreeSet<String>,
    /// Titles from `fbatch add`, which the editor never held.
    added: BTreeSet<String>,
    /// Titles that are designs.
    designs: BTreeSet<String>,
    /// Branches whose Accept box the user has ticked, with no git command since to undo the tick.
    accepted: BTreeSet<String>,
    power_cuts: usize,
    /// What was done, to print after a failure.
    log: Vec<String>,
}

impl<'a> Model<'a> {
    fn new(s: &'a Scenario, seed: u64) -> Self {
        let setup = Setup::of_seed(seed);
        let buffer = Buffer::default();
        setup.create_project(s, &buffer.text());

        Self {
            s,
            setup,
            rng: Rng::new(seed),
            buffer,
            detour: None,
            allowed_runs: BTreeMap::new(),
            replaced: BTreeSet::new(),
            added: BTreeSet::new(),
            designs: BTreeSet::new(),
            accepted: BTreeSet::new(),
            power_cuts: 0,
            log: vec![format!("seed {seed}: {setup:?}")],
        }
    }

    /// Does one thing that a user might do.
    fn act(&mut self) {
        if self.detour.is_some() {
            self.end_detour();
            return;
        }

        match self.rng.below(32) {
            0..4 => self.append_entry(),
            4..6 => self.save_buffer(),
            6..8 => self.insert_entry(),
            8..10 => self.replace_entry(),
            10..12 => self.reformat(),
            12 => self.add_by_command(),
            13..16 => self.write_design(),
            16..19 => self.reload_buffer(),
            19..24 => self.tick_any_box(),
            _ if !self.setup.is_in_git() => self.reload_buffer(),
            24..26 => self.commit_everything(),
            26..28 => self.begin_detour(Detour::Stash),
            28..30 => self.begin_detour(Detour::Checkout),
            _ => self.begin_detour(Detour::Rebase),
        }
    }
}

impl Drop for Model<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log.join("\n"));
            for path in ["../trace/log", INBOX, ARCHIVES[0], SUMMARY, LEDGER] {
                eprintln!("--- {path}\n{}", self.s.read_or_empty(path));
            }
        }
    }
}

fn check_project(s: &Scenario, seed: u64) {
    let mut model = Model::new(s, seed);
    for _ in 0..RUNNERS_PER_PROJECT {
        model.run_one_runner();
    }
    model.end_detour();
    model.drain();

    model.check_inbox_is_drained();
    model.check_no_text_is_lost();
    model.check_no_tick_is_lost();
    model.check_designs_are_reset();
    model.check_nothing_is_paid_twice();
    if model.setup.is_in_git() {
        model.check_results_are_in_git();
    }
}

fn number_from_env(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn no_interleaving_loses_text_or_pays_twice() {
    let first_seed = number_from_env("FBATCH_FIRST_SEED", 0);
    let projects = number_from_env("FBATCH_INTERLEAVINGS", 70).div_ceil(RUNNERS_PER_PROJECT);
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
