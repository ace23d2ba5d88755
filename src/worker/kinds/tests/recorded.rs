//! Streams that the real programs wrote, recorded by `scripts/real-agents`.

use super::*;

/// Sets `trial` to the moment and the standard error of a recording, and returns its events.
fn load(trial: &mut TestCall, name: &str) -> Vec<String> {
    let base = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!(
        "fixtures/agents/{}-{name}",
        trial.worker.kind.name()
    ));
    let read = |ending| std::fs::read_to_string(base.with_extension(ending)).unwrap_or_default();
    let exit: Value = serde_json::from_str(&read("exit.json")).unwrap();
    trial.status = exit["status"].as_i64().map(|status| status as i32);
    trial.now = Timestamp::from_second(exit["at"].as_i64().unwrap()).unwrap();
    trial.stderr = string(&exit["stderr"]).to_owned();
    read("jsonl").lines().map(str::to_owned).collect()
}

fn replay(mut trial: TestCall, name: &str) -> Conclusion {
    let events = load(&mut trial, name);
    trial.judge(&events)
}

#[test]
fn each_recording_is_judged_as_what_happened() {
    let verdicts = [
        ("edit", "succeeded"),
        ("denied", "failed"),
        ("429", "sometime"),
        ("401", "person"),
        ("no-login", "person"),
        ("bad-model", "person"),
        ("bad-flag", "person"),
    ];
    for kind in [Kind::Claude, Kind::Codex] {
        for (name, wanted) in verdicts {
            let conclusion = replay(TestCall::resuming(kind, 0.0, 0), name);
            assert_eq!(
                (class(&conclusion.verdict).as_str(), conclusion.session_lost),
                (wanted, false),
                "{kind:?} {name}"
            );
        }
        assert!(replay(TestCall::resuming(kind, 0.0, 0), "lost").session_lost);
    }
    assert_eq!(
        replay(TestCall::of(Kind::Claude), "budget").verdict,
        Verdict::OverBudget
    );
}

#[test]
fn an_edit_gives_its_answer_report_and_activity() {
    for (kind, verb) in [(Kind::Claude, "Write"), (Kind::Codex, "Edit")] {
        let mut trial = TestCall::of(kind);
        let events = load(&mut trial, "edit");
        let conclusion = trial.judge(&events);
        assert_eq!(conclusion.answer, "The long answer.\n");
        assert_eq!(conclusion.report.lessons, ["North is up."]);
        let first = (0..events.len())
            .find_map(|seen| trial.feed(&events[..seen]).activity().map(str::to_owned));
        assert_eq!(first, Some(format!("{verb} map.txt")));
    }
}

#[test]
fn two_like_attempts_in_one_session_cost_the_same() {
    for kind in [Kind::Claude, Kind::Codex] {
        let mut trial = TestCall::of(kind);
        let events = load(&mut trial, "first");
        let first = trial.judge(&events).cost;
        // Two requests, at the mock's 1,100 tokens each.
        assert_eq!(first.tokens, Some(2200));
        trial.resume = trial.feed(&events).session();
        assert_eq!(replay(trial, "resumed").cost, first);
    }
}

#[test]
fn a_limit_ends_when_the_server_said() {
    for kind in [Kind::Claude, Kind::Codex] {
        let mut trial = TestCall::of(kind);
        let events = load(&mut trial, "limit");
        // The mock said an hour. Codex words that in the zone of the recording.
        let exit = CallEnd {
            status: trial.status,
            stderr_tail: "",
            produced: true,
        };
        let verdict = trial
            .feed(&events)
            .conclude(&exit, trial.now, &TimeZone::UTC)
            .verdict;
        let Verdict::Unavailable(Outage {
            until: PausedUntil::Time(end),
            ..
        }) = verdict
        else {
            panic!("{verdict:?}")
        };
        assert!(
            (59..=61).contains(&end.duration_since(trial.now).as_mins()),
            "{kind:?} {end}"
        );
    }
}

#[test]
fn a_cap_in_the_workers_own_arguments_is_not_renewed_by_a_resume() {
    let mut trial = TestCall::of(Kind::Claude);
    trial.worker.args = vec!["--max-budget-usd=1".to_owned()];
    assert!(matches!(
        replay(trial, "budget").verdict,
        Verdict::Fatal { .. }
    ));
}

#[test]
fn overage_asks_for_a_halt_which_is_no_failure_of_the_item() {
    let mut trial = TestCall::of(Kind::Claude);
    let events = load(&mut trial, "overage");
    assert!(!trial.feed(&events[..1]).must_halt());
    assert!(trial.feed(&events[..events.len() - 1]).must_halt());
    trial.status = None;
    assert!(matches!(
        trial.judge(&events).verdict,
        Verdict::Unavailable(Outage {
            until: PausedUntil::Time(_),
            ..
        })
    ));
}
