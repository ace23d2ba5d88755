//! Streams that the real programs wrote, recorded by `scripts/real-agents`.

use super::*;

/// Sets `call` to the time and the standard error of a recording, and returns its events.
fn load(call: &mut TestCall, name: &str) -> Vec<String> {
    let base = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!(
        "fixtures/agents/{}-{name}",
        call.worker.kind.name()
    ));
    let read = |extension| std::fs::read_to_string(base.with_extension(extension)).unwrap();

    let exit: Value = serde_json::from_str(&read("exit.json")).unwrap();
    call.status = exit["status"].as_i64().map(|status| status as i32);
    call.now = Timestamp::from_second(exit["at"].as_i64().unwrap()).unwrap();
    call.stderr = string(&exit["stderr"]).to_owned();

    read("jsonl").lines().map(str::to_owned).collect()
}

pub(super) fn replay(mut call: TestCall, name: &str) -> Conclusion {
    let events = load(&mut call, name);
    call.judge(&events)
}

#[test]
fn each_recording_is_judged_as_what_happened() {
    let verdicts = [
        ("edit", "succeeded"),
        ("denied", "failed"),
        ("429", "later"),
        ("401", "user"),
        ("no-login", "user"),
        ("bad-model", "user"),
        ("bad-flag", "user"),
        ("new-words", "later"),
        ("refusal", "fatal"),
        ("too-long", "fatal"),
    ];

    for kind in [Kind::Claude, Kind::Codex] {
        for (name, expected) in verdicts {
            let conclusion = replay(TestCall::resuming(kind, 0.0, 0), name);
            assert_eq!(
                classify(&conclusion.verdict).as_str(),
                expected,
                "{kind:?} {name}"
            );
            // A resumed session may be what makes a prompt too long.
            assert_eq!(
                conclusion.session_lost,
                name == "too-long",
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
fn what_only_one_of_the_programs_does_is_judged_too() {
    let verdicts = [
        (Kind::Claude, "auto-mode", "succeeded"),
        (Kind::Claude, "done-at-budget", "succeeded"),
        (Kind::Claude, "done-at-turns", "succeeded"),
        (Kind::Claude, "no-other-worktree", "succeeded"),
        (Kind::Claude, "output-limit", "succeeded"),
        (Kind::Claude, "untrusted", "succeeded"),
        (Kind::Codex, "output-limit", "failed"),
        (Kind::Codex, "flagged", "fatal"),
        (Kind::Codex, "flex", "later"),
        (Kind::Openai, "shared-context", "later"),
    ];

    for (kind, name, expected) in verdicts {
        let conclusion = replay(TestCall::of(kind), name);
        assert_eq!(classify(&conclusion.verdict), expected, "{kind:?} {name}");
    }
}

#[test]
fn an_answer_in_several_messages_is_kept_whole() {
    let around_hook = "The long analysis.\n\nThe linter passes.\n";
    let answers = [
        (Kind::Claude, "stop-hook", around_hook, 1),
        (Kind::Codex, "stop-hook", around_hook, 1),
        (Kind::Claude, "stop-hook-plain", around_hook, 0),
        (
            Kind::Claude,
            "output-limit",
            "The first half.\n\nThe second half.\n",
            0,
        ),
        (Kind::Codex, "output-limit", "The first half.\n", 0),
        (Kind::Claude, "cut-report", "The long analysis.\n", 1),
    ];

    for (kind, name, answer, questions) in answers {
        let conclusion = replay(TestCall::of(kind), name);
        assert_eq!(conclusion.answer, answer, "{kind:?} {name}");
        assert_eq!(
            conclusion.report.questions.len(),
            questions,
            "{kind:?} {name}"
        );
    }
}

#[test]
fn a_short_answer_before_codexs_stop_hook_is_kept_as_a_remark() {
    let conclusion = replay(TestCall::of(Kind::Codex), "stop-hook-plain");
    assert_eq!(conclusion.remarks, "The long analysis.\n");
}

#[test]
fn an_agent_waits_from_the_start_of_its_command_to_the_end() {
    for kind in [Kind::Claude, Kind::Codex] {
        let mut call = TestCall::of(kind);
        let events = load(&mut call, "long-command");

        let mut waiting: Vec<bool> = (0..events.len())
            .map(|count| call.feed(&events[..count]).is_waiting())
            .collect();
        waiting.dedup();

        assert_eq!(waiting, [false, true, false], "{kind:?}");
    }
}

#[test]
fn a_spend_cap_ends_on_the_day_that_it_names() {
    let mut call = TestCall::of(Kind::Claude);
    let events = load(&mut call, "spend-cap");
    let day = call.now + jiff::SignedDuration::from_hours(3 * 24);

    assert_eq!(
        classify(&call.judge(&events).verdict),
        day.strftime("%FT00:01:00Z").to_string()
    );
}

#[test]
fn a_denial_in_an_untrusted_folder_comes_with_advice() {
    let advice = |name| replay(TestCall::of(Kind::Claude), name).denial_advice;

    assert!(advice("untrusted").unwrap().contains("trust the folder"));
    assert_eq!(advice("variables"), None);
}

#[test]
fn an_edit_gives_its_answer_report_and_activity() {
    for (kind, verb) in [(Kind::Claude, "Write"), (Kind::Codex, "Edit")] {
        let mut call = TestCall::of(kind);
        let events = load(&mut call, "edit");
        let conclusion = call.judge(&events);

        assert_eq!(conclusion.answer, "The long answer.\n");
        assert_eq!(conclusion.report.lessons, ["North is up."]);

        let first = (0..events.len())
            .find_map(|count| call.feed(&events[..count]).activity().map(str::to_owned));
        assert_eq!(first, Some(format!("{verb} map.txt")));
    }
}

#[test]
fn two_equal_calls_in_one_session_cost_the_same() {
    for kind in [Kind::Claude, Kind::Codex] {
        let mut call = TestCall::of(kind);
        let events = load(&mut call, "first");
        let first = call.judge(&events).cost;
        // Two requests, at the mock's 1,100 tokens each.
        assert_eq!(first.tokens, Some(2200));

        call.resume = call.feed(&events).session();
        assert_eq!(replay(call, "resumed").cost, first);
    }
}

#[test]
fn a_limit_ends_when_the_server_said() {
    for kind in [Kind::Claude, Kind::Codex] {
        let mut call = TestCall::of(kind);
        let events = load(&mut call, "limit");
        // The mock said an hour. Codex gives that time in the zone of the recording.
        call.zone = TimeZone::UTC;
        call.stderr.clear();
        call.produced_files = true;

        let verdict = call.judge(&events).verdict;

        let Verdict::Unavailable(Outage {
            until: PausedUntil::Time(end),
            ..
        }) = verdict
        else {
            panic!("{verdict:?}")
        };
        assert!(
            (59..=61).contains(&end.duration_since(call.now).as_mins()),
            "{kind:?} {end}"
        );
    }
}

#[test]
fn a_cap_in_the_workers_own_arguments_is_not_renewed_by_a_resume() {
    let mut call = TestCall::of(Kind::Claude);
    call.worker.args = vec!["--max-budget-usd=1".to_owned()];
    assert!(matches!(
        replay(call, "budget").verdict,
        Verdict::Fatal { .. }
    ));
}

#[test]
fn overage_asks_for_a_kill_which_is_no_failure_of_the_item() {
    let mut call = TestCall::of(Kind::Claude);
    let events = load(&mut call, "overage");

    assert!(!call.feed(&events[..1]).should_kill());
    assert!(call.feed(&events[..events.len() - 1]).should_kill());

    call.status = None;
    assert!(matches!(
        call.judge(&events).verdict,
        Verdict::Unavailable(Outage {
            until: PausedUntil::Time(_),
            ..
        })
    ));
}
