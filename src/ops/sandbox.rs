//! Whether a runner that this command starts would outlive it.
//!
//! When the first process of a PID namespace exits, the kernel kills all the others. Agents such as
//! Codex give each shell command a namespace of its own.

use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::sys::process::{self, PidNamespace};

/// A namespace that is younger than this was probably made for this command.
const YOUNG: Duration = Duration::from_secs(60);
/// How the names begin of first processes that run one command, and exit with it.
const SANDBOX_PROGRAMS: [&str; 2] = ["bwrap", "codex"];

const ADVICE: &str =
    "start `fbatch run` or `fbatch watch` outside it, or let the agent use `fbatch mcp`";

/// How long a runner that is started now can live.
#[derive(Debug, PartialEq, Eq)]
enum Lifetime {
    Unlimited,
    /// Until a sandbox closes, which a longer script may put off.
    Sandbox,
    ThisCommand,
}

/// Refuses if a runner would be killed at once, perhaps in the middle of a paid attempt. Otherwise
/// returns a warning, if it may not live long.
pub fn check_runner_can_outlive_command() -> Result<Option<String>> {
    match process::pid_namespace().map_or(Lifetime::Unlimited, lifetime) {
        Lifetime::Unlimited => Ok(None),
        Lifetime::Sandbox => Ok(Some(format!(
            "this command runs in a sandbox or container (a PID namespace), and the runner is killed \
             when that ends; for work that must go on, {ADVICE}"
        ))),
        Lifetime::ThisCommand => Err(Error::refused(format!(
            "no runner was started, since this command runs in a sandbox (a PID namespace) that \
             ends with it; {ADVICE}"
        ))),
    }
}

fn lifetime(namespace: PidNamespace) -> Lifetime {
    let is_sandbox = SANDBOX_PROGRAMS
        .iter()
        .any(|name| namespace.first_process_name.starts_with(name));

    // Such a program is process 1, and the command that it runs is process 2.
    if namespace.own_pid == 1 || (is_sandbox && namespace.own_pid == 2) {
        Lifetime::ThisCommand
    } else if is_sandbox || namespace.age.is_none_or(|age| age < YOUNG) {
        Lifetime::Sandbox
    } else {
        Lifetime::Unlimited
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_namespace_that_looks_made_for_one_command_limits_a_runner() {
        let of = |first_process_name: &str, own_pid, seconds| {
            lifetime(PidNamespace {
                own_pid,
                first_process_name: first_process_name.to_owned(),
                age: Some(Duration::from_secs(seconds)),
            })
        };

        assert_eq!(of("fbatch", 1, 0), Lifetime::ThisCommand);
        assert_eq!(of("bwrap", 2, 0), Lifetime::ThisCommand);
        assert_eq!(of("bwrap", 9, 3600), Lifetime::Sandbox);
        assert_eq!(of("sh", 2, 0), Lifetime::Sandbox);
        assert_eq!(of("systemd", 900, 3600), Lifetime::Unlimited);
    }
}
