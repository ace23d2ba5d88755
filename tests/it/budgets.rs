//! Budgets: what is spent, plus what running attempts may still spend, stays within them.

use crate::scenario::{Scenario, headings, until};
use crate::stand_in::{agent, given, has};

/// Spends its whole cap, as Claude Code does when it is stopped by it. Each session is a new one.
pub const SPENDS_ALL: &str = r#"cap=$(echo "$*" | sed 's/.*--max-budget-usd \([0-9.]*\).*/\1/')
    init ',"claude_code_version":"2.0.0"'; result '' ',"subtype":"error_max_budget_usd","total_cost_usd":'"$cap""#;

/// A project whose worker is a stand-in for Claude Code, billed in dollars.
pub fn metered(script: &str, settings: &str) -> Scenario {
    agent(
        "claude",
        script,
        settings,
        "billing = \"api\"\nworkspace = \"in-place\"",
    )
}

/// The cap that each call was given.
pub fn caps(s: &Scenario) -> Vec<f64> {
    (0..s.starts().len())
        .filter_map(|number| parse_cap(&given(s, "args", number)))
        .collect()
}

fn parse_cap(args: &str) -> Option<f64> {
    let (_, rest) = args.split_once("--max-budget-usd ")?;
    rest.split_whitespace().next()?.parse().ok()
}

#[test]
fn the_cap_is_what_is_left_also_after_a_restart() {
    let s = metered(
        r#"init; result Done ',"total_cost_usd":4'"#,
        "budget_usd = 10",
    );
    s.inbox(headings(&["A"])).fbatch(&["run"], 0);
    s.inbox(headings(&["B", "C", "D"])).fbatch(&["run"], 3);
    s.fbatch(&["run"], 3);

    assert_eq!(caps(&s), [10.0, 6.0, 2.0]);
    assert_eq!(s.completed().len(), 3);
    has(&s.summary(), "The budget is spent");
}

#[test]
fn concurrent_attempts_of_two_runners_share_one_budget() {
    let s = metered(
        &format!("hold go; {SPENDS_ALL}"),
        "budget_usd = 9\nconcurrency = 3",
    );
    s.inbox(headings(&["A", "B", "C", "D", "E", "F"]));
    let mut runners = [s.spawn(&["run"]), s.spawn(&["run"])];
    until("both runners", || {
        runners
            .iter()
            .all(|runner| runner.stderr().contains("seen "))
    });
    until("the budget to be set aside", || caps(&s).len() >= 3);

    s.release("go");
    for runner in &mut runners {
        assert_eq!(runner.wait().status, Some(3));
    }
    assert_eq!(caps(&s), [3.0; 3]);
    assert_eq!(s.failed().len(), 0);
}

#[test]
fn an_items_budget_holds_across_restarts_and_costs_only_that_item() {
    let script = format!(
        r#"if first; then init; failure 'Not logged in' ',"total_cost_usd":1.5'
        elif [ "$FBATCH_TITLE" = Dear ]; then {SPENDS_ALL}; else result Done; fi"#
    );
    let s = metered(&script, "item_budget_usd = 5");
    s.inbox("# Dear\nbudget_usd: 2\n\n# Cheap\n")
        .fbatch(&["run"], 3);
    s.fbatch(&["run"], 1);

    // After the pause, the other item is tried first.
    assert_eq!(caps(&s), [2.0, 5.0, 0.5]);
    assert_eq!(s.completed(), ["Cheap"]);
    has(&s.read("ideas/failed.md"), "its budget of $2.00 is spent");
}

#[test]
#[cfg(target_os = "linux")]
fn an_attempt_of_unknown_cost_counts_as_all_that_it_was_allowed() {
    let s = metered("init; hold never", "budget_usd = 10");
    let _killed = s.inbox(headings(&["A"])).spawn(&["run"]);
    until("the attempt", || caps(&s).len() == 1);

    s.power_cut();
    s.fbatch(&["run"], 3);
    assert_eq!(caps(&s), [10.0]);
    has(&s.summary(), "cost unknown");
    assert!(s.json(&["status"])["items"][0]["cost_usd"].is_null());
}

#[test]
fn a_subscriptions_estimate_uses_no_budget() {
    let s = agent(
        "claude",
        r#"init; result Done ',"total_cost_usd":4'"#,
        "budget_usd = 1\nitem_budget_usd = 1",
        "",
    );
    s.inbox(headings(&["A", "B"])).fbatch(&["run"], 0);

    assert_eq!(caps(&s).len(), 0);
    assert_eq!(s.completed().len(), 2);
    has(&s.summary(), "$8.00 estimated");
    has(&s.summary(), "cannot know who pays");
}

#[test]
fn tokens_bound_a_worker_that_reports_no_dollars() {
    let s = agent("codex", "turn Done 600", "", "budget_tokens = 1000");
    s.inbox(headings(&["A", "B", "C"])).fbatch(&["run"], 3);
    s.fbatch(&["run"], 3);

    assert_eq!(s.started(), ["A", "B"]);
    has(&s.summary(), "1200 tokens, cost unknown");
    has(&s.summary(), "budget of 1000 tokens");
}

#[test]
fn a_fallback_is_no_way_around_the_budget() {
    let worker = "billing = \"api\"\nfallback = \"spare\"\n[workers.spare]\n'command' = [\"cat\"]";
    let s = agent(
        "claude",
        SPENDS_ALL,
        "worker = \"test\"\nbudget_usd = 2",
        worker,
    );
    s.inbox(headings(&["A"])).fbatch(&["run"], 3);

    assert_eq!(caps(&s), [2.0]);
    assert_eq!(s.completed().len(), 0);
}

#[test]
fn allowed_overage_counts_toward_the_budget() {
    let script = r#"init; echo '{"type":"rate_limit_event","rate_limit_info":{"overageInUse":true}}'
        result Done ',"total_cost_usd":4'"#;
    let s = agent("claude", script, "budget_usd = 6", "allow_overage = true");
    s.inbox(headings(&["A", "B", "C"])).fbatch(&["run"], 3);

    assert_eq!(caps(&s), [6.0, 2.0]);
    has(&s.summary(), "$8.00 of the $6.00 budget is spent");
}

#[test]
fn a_cloud_provider_counts_toward_the_budget_and_pauses_a_subscription() {
    let script =
        r#"init; result Done ',"total_cost_usd":4,"modelUsage":{"m":{"provider":"vertex"}}'"#;
    let s = agent("claude", script, "budget_usd = 1", "");
    s.inbox(headings(&["A", "B"])).fbatch(&["run"], 3);
    has(&s.summary(), "a cloud provider");

    s.fbatch(&["run"], 3);
    assert_eq!(s.started(), ["A"]);
    has(&s.summary(), "$4.00 of the $1.00 budget is spent");
}

#[test]
fn work_on_the_plan_that_keeps_reaching_its_cap_fails() {
    let script = r#"init ',"claude_code_version":"2.0.0"'
        echo '{"type":"rate_limit_event","rate_limit_info":{"status":"allowed"}}'
        result '' ',"subtype":"error_max_budget_usd","total_cost_usd":25.1'"#;
    let s = agent("claude", script, "attempts = 2", "allow_overage = true");
    s.inbox(headings(&["A"])).fbatch(&["run"], 1);

    assert_eq!(s.started(), ["A", "A"]);
    has(&s.summary(), "it reached its cap without finishing");
}
