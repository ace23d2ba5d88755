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
    assert!(!withheld(&metered, only_key).contains(&"ANTHROPIC_API_KEY"));
}

#[test]
fn an_address_is_withheld_with_any_key_and_only_then() {
    let cases: [(Kind, &str, IsSet); 5] = [
        (Kind::Claude, "ANTHROPIC_BASE_URL", |name| {
            name == "ANTHROPIC_API_KEY"
        }),
        (Kind::Claude, "ANTHROPIC_BASE_URL", |name| {
            name == "ANTHROPIC_AUTH_TOKEN"
        }),
        (Kind::Claude, "ANTHROPIC_UNIX_SOCKET", |name| {
            name == "ANTHROPIC_PROFILE"
        }),
        (Kind::Codex, "OPENAI_BASE_URL", |name| {
            name == "OPENAI_API_KEY"
        }),
        (Kind::Codex, "OPENAI_BASE_URL", |name| {
            name == "CODEX_API_KEY"
        }),
    ];

    for (kind, address, has_key) in cases {
        let subscriber = worker(kind, Billing::Subscription);
        assert!(withheld(&subscriber, has_key).contains(&address));
        assert!(!withheld(&subscriber, |_| false).contains(&address));
        assert!(!withheld(&worker(kind, Billing::Api), has_key).contains(&address));
    }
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
            SpendingLimit::None,
        ),
        (with_overage, SpendingLimit::Dollars),
        (worker(Kind::Codex, Billing::Api), SpendingLimit::TokensOnly),
        (
            worker(Kind::Codex, Billing::Subscription),
            SpendingLimit::None,
        ),
        (with_key, SpendingLimit::TokensOnly),
        (keyless, SpendingLimit::None),
    ];
    for (worker, expected) in cases {
        assert_eq!(billing_of(&worker, |_| false).limit, expected, "{worker:?}");
    }
}

#[test]
fn each_recorded_payer_is_counted_as_what_it_is() {
    // Whether the cost is an estimate, whether a plan was seen to pay, and the reason for a pause.
    let cases = [
        ("plan", true, true, None),
        ("bearer", true, false, None),
        ("foundry", false, false, Some("a cloud provider")),
        ("overage", false, true, Some("paid overage")),
        ("overage-in-use", false, true, Some("paid overage")),
    ];

    for (name, estimate, on_plan, reason) in cases {
        let Conclusion { cost, pause, .. } = recorded::replay(TestCall::of(Kind::Claude), name);

        assert!(cost.usd > Some(0.0), "{name}");
        assert_eq!((cost.estimate, cost.on_plan), (estimate, on_plan), "{name}");
        match (pause, reason) {
            (Some(pause), Some(reason)) => assert!(pause.cause.contains(reason), "{name}"),
            (pause, reason) => assert_eq!((pause, reason), (None, None), "{name}"),
        }
    }
}
