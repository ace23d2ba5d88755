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

/// The variables that decide what pays for an agent.
pub struct Payment {
    pub program: &'static str,
    /// Those that make it use a metered API in place of its login.
    pub keys: &'static [&'static str],
    /// Those that send its requests to a gateway, or that are meant for one.
    pub address: &'static [&'static str],
}

impl Payment {
    /// Lists what the agent must not inherit.
    pub fn withheld_variables(&self, worker: &Worker, is_set: IsSet) -> Vec<&'static str> {
        [PARENT_SESSION_VARIABLES, &self.withheld(worker, is_set)].concat()
    }

    /// Says what pays, and names the variables that are set and withheld.
    pub fn describe_payer(&self, worker: &Worker, is_set: IsSet) -> String {
        let program = self.program;
        let keys = list_those_set(self.keys, is_set);
        let address = list_those_set(self.address, is_set);
        let withheld = list_those_set(&self.withheld(worker, is_set), is_set);

        match (worker.billing, keys, withheld, address) {
            (Billing::Api, Some(keys), ..) => format!("metered, through {keys}"),
            (Billing::Api, None, ..) => {
                format!(
                    "metered, but no key is in the environment, so {program} uses its own login"
                )
            }
            (Billing::Subscription, _, Some(withheld), _) => {
                format!("{program}'s own login; {withheld} withheld, as billing is not \"api\"")
            }
            (Billing::Subscription, _, None, Some(address)) => {
                format!("{program}'s own login or a gateway, as {address} is set")
            }
            (Billing::Subscription, _, None, None) => format!("{program}'s own login"),
        }
    }

    /// Whether a key is set and withheld. Any address that the agent has may be meant for that key.
    pub fn withholds_key(&self, worker: &Worker, is_set: IsSet) -> bool {
        worker.billing == Billing::Subscription && self.keys.iter().copied().any(is_set)
    }

    /// An address goes with any key, or that address would be sent the login in the key's place.
    fn withheld(&self, worker: &Worker, is_set: IsSet) -> Vec<&'static str> {
        match worker.billing {
            Billing::Api => Vec::new(),
            Billing::Subscription if self.withholds_key(worker, is_set) => {
                [self.keys, self.address].concat()
            }
            Billing::Subscription => self.keys.to_vec(),
        }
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
