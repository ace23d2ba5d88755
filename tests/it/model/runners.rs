//! Starts runners, lets the user act while they work, and ends them.

use std::fs;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::{LEDGER, Model};
use crate::scenario::{send, until};

fn has_exited(runner: &mut Child) -> bool {
    runner.try_wait().unwrap().is_some()
}

impl Model<'_> {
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
    pub fn run_one_runner(&mut self) {
        if self.detour.is_none() {
            self.append_entry();
        }
        let ending = self.rng.below(12);
        let crash_point = (ending < 4).then(|| 1 + self.rng.below(20));
        self.log.push(format!("start, to crash at {crash_point:?}"));
        let mut runner = self.start_runner(crash_point);

        for _ in 0..=self.rng.below(4) {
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

    /// Runs one runner undisturbed.
    pub fn run_to_end(&mut self) {
        self.log.push("run to the end".to_owned());
        let mut runner = self.start_runner(None);
        until("the runner to exit", || has_exited(&mut runner));
    }

    pub fn drain(&mut self) {
        self.run_to_end();
        // A supervisor whose runner died may be about to find that its assignment is stale.
        until("the supervisors to exit", || self.s.processes().is_empty());
    }
}
