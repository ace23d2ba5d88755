//! Checks a worker's program and its billing.
//!
//! Only an agent's program is started, and only to give its version.

use super::{Finding, PROBE_TIMEOUT, Topic};
use crate::base::text;
use crate::model::config::{Config, Worker};
use crate::model::history::Run;
use crate::model::project::Project;
use crate::process::program;
use crate::project::assign;
use crate::schedule::budget::dollars;
use crate::worker;
use crate::worker::kinds::{self, Prerequisite, SpendingLimit};
use crate::worker::probe::{CommandProbe, Purpose};

/// Checks that what the worker runs or calls is there, and describes the worker.
pub fn check_program(project: &Project, probe: &CommandProbe, worker: &Worker) -> Finding {
    let mut finding = check_prerequisite(project, probe, worker);
    finding.message += &format!("\n{}", worker::describe(worker));
    finding
}

/// Checks that the user's rules can be read, if the worker is one that is given them.
pub fn check_rules(project: &Project, worker: &Worker) -> Option<Finding> {
    if !worker.kind.capabilities().calls_model() {
        return None;
    }
    let error = assign::read_rules(project).err()?;
    Some(Topic::Worker.error(error))
}

fn check_prerequisite(project: &Project, probe: &CommandProbe, worker: &Worker) -> Finding {
    let (mut argv, tested_version) = match kinds::prerequisite(worker) {
        Prerequisite::Program {
            argv,
            tested_version,
        } => (argv, tested_version),
        Prerequisite::Server(Ok(description)) => return Topic::Worker.ok(description),
        Prerequisite::Server(Err(error)) => return Topic::Worker.error(error),
    };

    let name = &argv[0];
    let Some(path) = program::find(name, &[&project.root]) else {
        return Topic::Worker.error(format!(
            "`{name}` is not found; install it, or fix the worker's `command`"
        ));
    };
    let path = path.display().to_string();
    let Some(tested_version) = tested_version else {
        return Topic::Worker.ok(path);
    };

    argv.push("--version".to_owned());
    match probe.run(&argv, Purpose::Check, worker, &project.root, PROBE_TIMEOUT) {
        Ok(output) => check_version(&path, &output, tested_version),
        Err(error) => Topic::Worker.error(format!(
            "`{}` failed: {error}",
            text::display_command(&argv)
        )),
    }
}

/// Judges what the program at `path` printed for `--version`.
fn check_version(path: &str, output: &str, tested: &str) -> Finding {
    let line = output.lines().next_back().unwrap_or_default();
    let version = parse_version(line);

    if version.is_none() {
        Topic::Worker.warning(format!("{path} gives no version"))
    } else if version < parse_version(tested) {
        Topic::Worker.warning(format!(
            "{path}, {line}, is older than {tested}, which fbatch was tried with"
        ))
    } else {
        Topic::Worker.ok(format!("{path}, {line}"))
    }
}

/// The first dotted number in `line`.
fn parse_version(line: &str) -> Option<Vec<u32>> {
    line.split_whitespace()
        .map(|word| {
            word.split(['.', '-'])
                .map_while(|part| part.parse().ok())
                .collect::<Vec<_>>()
        })
        .find(|parts| parts.len() > 1)
}

/// Says what pays for the worker, and what is left in the open `run`. `None` if fbatch cannot know.
pub fn check_billing(
    config: &Config,
    run: Option<&Run>,
    name: &str,
    worker: &Worker,
) -> Option<Finding> {
    let billing = kinds::billing(worker)?;
    let payer = billing.payer;

    let mut finding = match (worker.budget_tokens, billing.limit) {
        (Some(budget), _) => {
            let used = run.and_then(|run| run.tokens.get(name)).copied();
            let left = budget.saturating_sub(used.unwrap_or(0));
            Topic::Billing.ok(format!("{payer}; {left} of {budget} tokens left"))
        }
        (None, SpendingLimit::None) => Topic::Billing.ok(payer),
        (None, SpendingLimit::Dollars) => {
            let charged = run.map_or(0.0, |run| run.charged_usd);
            let left = dollars((config.budget_usd - charged).max(0.0));
            Topic::Billing.ok(format!("{payer}; {left} of the budget left"))
        }
        (None, SpendingLimit::TokensOnly) => Topic::Billing.warning(format!(
            "{payer}; if it reports no dollars, only `budget_tokens` bounds it"
        )),
    };

    if let Some(reason) = billing.unknown {
        finding.message += &format!("\nfbatch cannot know who pays: {reason}");
    }
    Some(finding)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::Level;

    #[test]
    fn versions_are_compared_as_numbers() {
        let level = |output| check_version("agent", output, "2.10.0").level;

        assert_eq!(level("agent 2.9.7"), Level::Warning);
        assert_eq!(level("a notice\n2.10.0-beta (Agent)"), Level::Ok);
        assert_eq!(level("build 7"), Level::Warning);
    }
}
