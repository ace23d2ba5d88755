//! A night of 30 items, 17 of which change the end of one file.

use super::*;
use crate::morning::redacted_summary;

/// The lines of a full-height terminal or editor on a laptop.
const SCREEN_LINES: usize = 50;

/// In the order of the inbox. Two of the others fail the check together.
fn titles() -> Vec<String> {
    (1..=30)
        .map(|number| match number {
            4 => "Rename the API".to_owned(),
            20 => "Use the API".to_owned(),
            _ if number % 2 == 1 || number >= 28 => format!("List port {number}"),
            _ => format!("Chart bay {number}"),
        })
        .collect()
}

/// `INSTA_UPDATE=always cargo test --test it long_night` rewrites the snapshot.
#[test]
fn thirty_items_land_with_one_tick() {
    let titles = titles();
    let titles: Vec<&str> = titles.iter().map(String::as_str).collect();
    let mut listed = titles.clone();
    listed.retain(|title| title.starts_with("List"));
    assert_eq!(listed.len(), 17);

    let reports = r#"printf '{"summary": "Done as asked.", "cost_usd": 0.1}' > "$FBATCH_RESULT""#;
    let s = night_with(&titles, reports, "attempts = 3");
    let mut run = s.spawn(&["run"]);
    // One deadline for the whole night would be too short on a busy machine.
    let calls = 30 + 16 + 1;
    for count in 1..=calls {
        until("the next call", || s.starts().len() >= count);
    }
    assert_eq!(run.wait().status, Some(0));
    assert_eq!(s.starts().len(), calls);
    assert_eq!(s.read("list.txt"), "start\n");

    let summary = redacted_summary(&s);
    let screen: Vec<&str> = summary.lines().take(SCREEN_LINES).collect();
    assert!(
        screen
            .iter()
            .any(|line| line.starts_with("- [ ] Accept all")),
        "{summary}"
    );
    for title in &titles {
        let is_its_row = |line: &&str| line.starts_with('|') && line.contains(title);
        assert!(screen.iter().any(is_its_row), "{title}:\n{summary}");
    }
    insta::assert_snapshot!(summary);

    let checks = check_count(&s);
    accept_all(&s);

    assert_eq!((s.starts().len(), check_count(&s)), (calls, checks));
    assert_eq!(
        s.read("list.txt"),
        format!("start\n{}\n", listed.join("\n"))
    );
    assert_eq!(s.git(&["ls-files", "Chart*"]).lines().count(), 11);
    assert_eq!(s.read("use.txt"), "new\n");
    assert_eq!(waiting_branches(&s), [""; 0]);
    assert_eq!(s.completed(), titles);
    assert_main_is_green(&s);
}
