//! The environment and billing of a coding agent that has a login of its own.
//!
//! Unless a worker says `billing = "api"`, no inherited variable can turn its work into a bill.
//! Only whether a variable is set is checked, and no credential file is read.

use crate::model::config::{Billing, Worker};
use crate::worker::kinds::{self, IsSet};

/// Variables by which an agent would take itself for a part of the session that started fbatch.
/// One agent may run another, so each is denied them all.
const PARENT_SESSION_VARIABLES: &[&str] = &[
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SSE_PORT",
    "CODEX_SESSION_ID",
    "CODEX_THREAD_ID",
];

/// Lists what an agent must not inherit. `metered` are the variables that would make it bill.
pub fn withheld_variables(worker: &Worker, metered: &[&'static str]) -> Vec<&'static str> {
    match worker.billing {
        Billing::Api => PARENT_SESSION_VARIABLES.to_vec(),
        Billing::Subscription => [PARENT_SESSION_VARIABLES, metered].concat(),
    }
}

/// Says what pays for an agent with `billing = "api"`.
pub fn api_payer(program: &str, metered: &[&str], is_set: IsSet) -> String {
    match list_those_set(metered, is_set) {
        Some(keys) => format!("metered, through {keys}"),
        None => {
            format!("metered, but no key is in the environment, so {program} uses its own login")
        }
    }
}

/// Says that `login` pays for an agent, and which of the `withheld` variables are set.
pub fn subscription_payer(login: &str, withheld: &[&str], is_set: IsSet) -> String {
    match list_those_set(withheld, is_set) {
        Some(keys) => format!("{login}; {keys} withheld, as billing is not \"api\""),
        None => login.to_owned(),
    }
}

fn list_those_set(names: &[&str], is_set: IsSet) -> Option<String> {
    let set: Vec<&str> = names.iter().copied().filter(|name| is_set(name)).collect();
    (!set.is_empty()).then(|| set.join(", "))
}

/// Describes a worker that calls a model by its kind, its model and what pays.
pub fn describe(worker: &Worker) -> String {
    let mut parts = vec![worker.kind.name().to_owned()];
    parts.extend(worker.model.clone());
    parts.extend(kinds::billing(worker).map(|billing| billing.payer));
    parts.join(", ")
}
