//! `fbatch stop`.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{Context, ExitStatus};
use crate::base::error::Result;
use crate::base::text;
use crate::ledger::{Ledger, runner_lock};
use crate::model::project::Project;
use crate::model::stored::Event;
use crate::ops;

const PATIENCE: Duration = Duration::from_secs(30);

/// Have every runner start nothing new, and exit when its running work has finished
#[derive(clap::Args)]
pub struct Args {
    /// Stop running work too; it stays queued, and the attempt does not count
    #[arg(long)]
    now: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let project = Project::find_with_any_config(&context.directory)?;
    let state = project.state_dir();
    let asked = runner_lock::live_runners(&project.state_dir()).len();
    let mut running = Ledger::read_only(&project)?.running().count();
    #[cfg(feature = "cluster")]
    if args.now {
        crate::cluster::stop_orphans(&project, |_| true)?;
    }
    if asked > 0 || (args.now && running > 0) {
        let mut ledger = Ledger::open(&project)?;
        ledger.transact(|history| {
            ops::signal_attempts(history, |_, _| args.now);
            Ok(vec![Event::Stop { now: args.now }])
        })?;
        let began = Instant::now();
        // It waits for what is quick, and never for work.
        while began.elapsed() < PATIENCE.saturating_add(project.config.kill_grace.0) {
            ledger.catch_up()?;
            running = ledger.history().running().count()
                - crate::ledger::claim::abandoned(&state, ledger.history()).len();
            if (running > 0 && !args.now)
                || (running == 0 && runner_lock::live_runners(&state).is_empty())
            {
                break;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }
    let alive = runner_lock::live_runners(&state).len();
    context
        .output
        .report(&json!({"runners": alive, "running": running}), || {
            match (running, alive) {
                (0, 0) if asked == 0 && !args.now => "No runner is alive.".to_owned(),
                (0, 0) => "Stopped.".to_owned(),
                (0, _) => "Stopping: the results are being written.".to_owned(),
                _ => format!(
                    "Nothing new starts. {} will finish first; `fbatch stop --now` does not wait.",
                    text::pluralize(running, "running attempt")
                ),
            }
        });
    Ok(ExitStatus::Success)
}
