//! What pays for a worker, and what is withheld from it.

use super::*;
use crate::model::config::Billing;

fn worker(kind: Kind, billing: Billing) -> Worker {
    Worker {
        kind,
        billing,
        ..Worker::default()
    }
}

fn billing_of(worker: &Worker, is_set: IsSet) -> BillingInfo {
    implementation(worker.kind).billing(worker, is_set).unwrap()
}

fn withheld(worker: &Worker, is_set: IsSet) -> Vec<&'static str> {
    implementation(worker.kind).withheld_variables(worker, is_set)
}

#[test]
fn the_payer_names_the_key_that_is_withheld_or_used() {
    let only_key: IsSet = |name| name == "ANTHROPIC_API_KEY";

    let subscriber = worker(Kind::Claude, Billing::Subscription);
    assert_eq!(
        billing_of(&subscriber, |_| false).payer,
        "claude's own login"
    );
    let payer = billing_of(&subscriber, only_key).payer;
    assert!(payer.contains("; ANTHROPIC_API_KEY withheld"));

    let metered = worker(Kind::Claude, Billing::Api);
    assert_eq!(
        billing_of(&metered, only_key).payer,
        "metered, through ANTHROPIC_API_KEY"
    );
    assert_eq!(
        withheld(&metered, only_key),
        shared::agent::withheld_variables(&subscriber, &[])
    );
}

#[test]
fn a_gateway_is_withheld_only_with_its_token() {
    let worker = worker(Kind::Claude, Billing::Subscription);

    assert!(withheld(&worker, |_| true).contains(&"ANTHROPIC_BASE_URL"));
    let without_token = withheld(&worker, |name| name != "ANTHROPIC_AUTH_TOKEN");
    assert!(!without_token.contains(&"ANTHROPIC_BASE_URL"));
}

#[test]
fn keys_and_parent_sessions_are_not_inherited() {
    for (kind, key) in [
        (Kind::Claude, "ANTHROPIC_API_KEY"),
        (Kind::Codex, "CODEX_API_KEY"),
    ] {
        let mut call = TestCall::of(kind);
        assert!(call.removed_variables().contains(&key.to_owned()));

        call.worker.billing = Billing::Api;
        let removed = call.removed_variables();
        assert!(!removed.contains(&key.to_owned()));
        assert!(removed.contains(&"CLAUDECODE".to_owned()));
    }
}

#[test]
fn only_a_worker_that_reports_its_cost_is_limited_in_dollars() {
    let with_overage = Worker {
        allow_overage: true,
        ..worker(Kind::Claude, Billing::Subscription)
    };
    let keyless = worker(Kind::Openai, Billing::default());
    let with_key = Worker {
        api_key_env: Some("KEY".to_owned()),
        ..keyless.clone()
    };

    let cases = [
        (worker(Kind::Claude, Billing::Api), SpendingLimit::Dollars),
        (
            worker(Kind::Claude, Billing::Subscription),
            SpendingLimit::NotNeeded,
        ),
        (with_overage, SpendingLimit::UnlimitedOverage),
        (worker(Kind::Codex, Billing::Api), SpendingLimit::TokensOnly),
        (
            worker(Kind::Codex, Billing::Subscription),
            SpendingLimit::NotNeeded,
        ),
        (with_key, SpendingLimit::TokensOnly),
        (keyless, SpendingLimit::NotNeeded),
    ];
    for (worker, expected) in cases {
        assert_eq!(billing_of(&worker, |_| false).limit, expected, "{worker:?}");
    }
}
