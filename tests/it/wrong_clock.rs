//! A run under a clock that is a year out leaves nothing behind that holds for a year.

use std::fs;
use std::time::{Duration, SystemTime};

use jiff::{SignedDuration, Timestamp};

use crate::scenario::{Scenario, headings};

const YEAR: SignedDuration = SignedDuration::from_hours(365 * 24);

/// Makes it seem that all so far happened under a clock that was off by `error`.
fn shift_state(s: &Scenario, error: SignedDuration) {
    for entry in walkdir::WalkDir::new(s.root.join(".fbatch")) {
        let path = entry.unwrap().into_path();
        if path
            .extension()
            .is_some_and(|end| end == "json" || end == "jsonl")
        {
            let shift = |word: &str| match word.parse::<Timestamp>() {
                Ok(time) => (time + error).to_string(),
                Err(_) => word.to_owned(),
            };
            let words: Vec<_> = s.read(&path).split('"').map(shift).collect();
            fs::write(path, words.join("\"")).unwrap();
        }
    }
}

#[test]
fn the_budget_renews_and_notifications_go_on_once_the_clock_is_right() {
    for error in [YEAR, -YEAR] {
        let s = Scenario::new();
        let notify = s.program("notify", "echo sent >> $T/sent");
        s.configure(
            r#"echo '{"cost_usd": 5}' > "$FBATCH_RESULT""#,
            &format!(
                "budget_usd = 1\nnotify.me = {{ command = [{notify:?}], on = [\"drained\"] }}"
            ),
            "",
        );
        s.inbox(headings(&["One"])).fbatch(&["run"], 0);
        shift_state(&s, error);

        s.inbox(headings(&["Two"])).fbatch(&["run"], 0);

        assert_eq!(s.completed(), ["One", "Two"]);
        assert_eq!(s.runs().len(), 2);
        assert_eq!(s.read(s.trace.join("sent")), "sent\nsent\n");
    }
}

#[test]
fn a_jump_of_a_year_prunes_nothing_until_later_runs_confirm_it() {
    let s = Scenario::new();
    s.worker("echo said").inbox(headings(&["One"]));
    s.fbatch(&["run"], 0);
    let logs = s
        .root
        .join(".fbatch/logs")
        .join(s.runs()[0].file_name().unwrap());
    let a_year_ago = SystemTime::now() - Duration::try_from(YEAR).unwrap();
    fs::File::open(&logs)
        .unwrap()
        .set_modified(a_year_ago)
        .unwrap();
    shift_state(&s, -YEAR);

    s.inbox(headings(&["Two"])).fbatch(&["run"], 0);
    assert!(logs.exists());

    shift_state(&s, SignedDuration::from_hours(-25));
    s.inbox(headings(&["Three"])).fbatch(&["run"], 0);
    s.fbatch(&["run"], 0);
    assert!(!logs.exists());
}
