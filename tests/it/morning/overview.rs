//! The table at the top of the page, and Reviews that say each thing once.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex_lite::Regex;

use super::{ASKS, WORKTREE, assert_has, end_the_day, section};
use crate::scenario::{Scenario, headings, until};

/// The cells of the page's first table as they are rendered, without its header.
fn table(s: &Scenario) -> Vec<Vec<String>> {
    let summary = s.summary();
    let mut rows: Vec<Vec<String>> = Vec::new();

    for event in Parser::new_ext(&summary, Options::ENABLE_TABLES) {
        match (event, rows.last_mut()) {
            (Event::Start(Tag::TableRow), _) => rows.push(Vec::new()),
            (Event::Start(Tag::TableCell), Some(row)) => row.push(String::new()),
            (Event::Text(text) | Event::Code(text), Some(row)) => {
                row.last_mut().unwrap().push_str(&text);
            }
            (Event::End(TagEnd::Table), _) => break,
            _ => {}
        }
    }
    rows
}

/// Each row's title and state.
fn states(s: &Scenario) -> Vec<String> {
    let rows = table(s).into_iter();
    rows.map(|row| format!("{}: {}", row[0], row[1])).collect()
}

/// What stands under a `###` heading.
fn entry(s: &Scenario, heading: &str) -> String {
    let summary = s.summary();
    let (_, rest) = summary
        .split_once(&format!("\n### {heading}\n"))
        .unwrap_or_else(|| panic!("no heading {heading:?} in:\n{summary}"));
    rest.split("\n#").next().unwrap().trim().to_owned()
}

#[test]
fn what_needs_the_user_comes_first_and_each_item_has_one_entry() {
    let s = Scenario::new();
    let script = format!(
        r#"case $FBATCH_TITLE in
        Answer) echo 42;;
        Edit) seq 3 > a.txt; echo '{{"cost_usd": 0.25}}' > "$FBATCH_RESULT";;
        Crash) exit 1;;
        Half) echo half > b.txt; echo 'out of clay' >&2; exit 1;;
        Storage) {ASKS};;
        esac"#
    );
    s.configure(&script, "", &format!("{WORKTREE}\ncheck = [\"true\"]"))
        .inbox(headings(&["Answer", "Edit", "Crash", "Half", "Storage"]))
        .fbatch(&["run"], 1);

    let expected = [
        "Storage: question",
        "Half: partial work",
        "Crash: failed",
        "Edit: review",
        "Answer: completed",
    ];
    assert_eq!(states(&s), expected);
    assert_eq!(table(&s)[3][2..], ["checked", "1 file, +3 −0", "$0.25"]);

    let summary = s.summary();
    for once in [
        "`fbatch/edit`",
        "`fbatch/half`",
        "+3 −0",
        "Edit\n",
        "Half\n",
    ] {
        assert_eq!(summary.matches(once).count(), 1, "{once} in:\n{summary}");
    }
    assert!(summary.find("## Failed") < summary.find("## Completed"));

    assert_has(
        &entry(&s, "Partial work: Half"),
        &["out of clay", "[ ] Accept", "[ ] Revise", "[ ] Retry"],
    );
    assert_has(&entry(&s, "Answer"), &["> 42", "[ ] Revise"]);
    assert_has(
        &s.fbatch(&["summary", "--html"], 0).stdout,
        &[
            "<th>Evidence</th>",
            "<td>partial work</td>",
            "id=\"failed\"",
        ],
    );
}

#[test]
fn thirty_items_fit_on_a_screen_and_a_shared_file_takes_few_words() {
    let s = Scenario::new();
    let script = r#"case $FBATCH_TITLE in
        List*) echo "$FBATCH_TITLE" > list.txt;;
        *) echo made > "$FBATCH_TITLE.txt";;
        esac"#;
    let wordy = "with a title that goes on and on ".repeat(4);
    let inbox: String = (0..30)
        .map(|n| match n {
            0..17 => format!("- [ ] List {n} {wordy}\n"),
            _ => format!("- [ ] File {n}\n"),
        })
        .collect();
    s.configure(script, "concurrency = 3", WORKTREE)
        .inbox(inbox)
        .fbatch(&["run"], 0);

    let summary = s.summary();
    let (opening, _) = summary.split_once("\n## ").unwrap();
    assert!(opening.lines().count() <= 45, "{opening}");
    for row in opening.lines().filter(|line| line.starts_with('|')) {
        assert!(row.chars().count() <= 120, "{row}");
    }

    let states: Vec<_> = table(&s).into_iter().map(|row| row[1].clone()).collect();
    assert_eq!(states[..17], ["conflicts"; 17]);
    assert_eq!(states[17..], ["review"; 13]);

    let conflict = "\n- **Conflicts** with 16 other items in `list.txt`.\n";
    assert_eq!(summary.matches(conflict).count(), 17, "{summary}");
    assert_eq!(summary.matches("- [ ] Update").count(), 17);

    let review = entry(&s, "Review: File 20");
    assert_has(&review, &["Changes `File 20.txt`", "[patch]("]);
    assert!(review.lines().count() <= 6, "{review}");
}

#[test]
fn a_branch_of_an_earlier_run_keeps_its_row_until_it_is_decided() {
    let s = Scenario::new();
    s.configure(r#"echo made > "$FBATCH_TITLE""#, "", WORKTREE)
        .inbox(headings(&["Old"]))
        .fbatch(&["run"], 0);
    end_the_day(&s);
    s.inbox(headings(&["Keep", "Drop"])).fbatch(&["run"], 0);

    s.fbatch(&["accept", "keep"], 0);
    s.fbatch(&["reject", "drop"], 0);
    assert_eq!(
        states(&s),
        ["Old: review", "Keep: accepted", "Drop: rejected"]
    );
}

#[test]
fn an_item_under_revision_shows_once_and_then_says_what_changed() {
    let s = Scenario::new();
    let script = "case $input in *'document it'*) hold go; echo docs > docs.txt;; \
                  *) echo made > made.txt;; esac";
    s.configure(script, "", WORKTREE)
        .inbox(headings(&["Map"]))
        .fbatch(&["run"], 0);

    s.tick("Revise", "document it");
    let mut run = s.spawn(&["run"]);
    until("the revision", || states(&s) == ["Map: revising"]);
    assert!(!s.summary().contains("- [ ] Accept"), "{}", s.summary());
    assert_has(&section(&s, "Running"), &["**Revision 1**, “document it”"]);

    s.release("go");
    assert_eq!(run.wait().status, Some(0));
    assert_eq!(states(&s), ["Map: review"]);
    assert_has(
        &entry(&s, "Review: Map"),
        &[
            "Changes `docs.txt`; `made.txt`",
            "**Revision 1**, “document it”: changed `docs.txt` (+1 −0)",
        ],
    );
    assert_eq!(section(&s, "Your notes"), "");
}

#[test]
fn a_pause_gives_its_end_in_the_table() {
    let s = Scenario::new();
    s.worker(r#"echo '{"retry_after_s": 3600}' > "$FBATCH_RESULT"; exit 75"#)
        .inbox(headings(&["Map"]));
    let _run = s.spawn(&["run"]);

    let row = Regex::new(r"\| Map +\| paused until (\w+ )*\d\d:\d\d +\|").unwrap();
    until("the pause", || row.is_match(&s.summary_or_empty()));
}

#[test]
fn a_bar_in_a_title_is_text_and_a_realigned_table_is_no_note() {
    let s = Scenario::new();
    let titles = ["a | b", "Run `ls | wc`", r"a \| b"];
    s.worker("echo done")
        .inbox(headings(&titles))
        .fbatch(&["run"], 0);

    let rows = table(&s);
    for (row, title) in rows.iter().zip(titles) {
        assert_eq!(row[..2], [title, "completed"]);
    }

    let padding = Regex::new("  +").unwrap();
    let rule = Regex::new("---+").unwrap();
    let compact = padding.replace_all(&s.summary(), " ").into_owned();
    let formatted = rule
        .replace_all(&compact, ":--")
        .replace("\n- [", "\n\n* [");
    s.write("ideas/summary.md", formatted + "Ask Sam\n");
    s.inbox(headings(&["Another"])).fbatch(&["run"], 0);

    assert!(
        section(&s, "Your notes").starts_with("Ask Sam\n\n<!--"),
        "{}",
        s.summary()
    );
}

#[test]
fn words_on_a_reject_line_keep_their_item_even_if_the_page_has_them_too() {
    let s = Scenario::new();
    s.configure("echo made > made", "", WORKTREE)
        .inbox(headings(&["Make"]))
        .fbatch(&["run"], 0);

    s.tick("Reject", "rejected");
    s.fbatch(&["run"], 0);

    assert_eq!(states(&s), ["Make: rejected"]);
    assert!(
        section(&s, "Your notes").starts_with("Under “Review: Make”:\nrejected\n"),
        "{}",
        s.summary()
    );
}

#[test]
fn a_warning_about_ticks_names_their_item() {
    let s = Scenario::new();
    s.configure("echo made > made", "", WORKTREE)
        .inbox(headings(&["Make"]))
        .fbatch(&["run"], 0);

    s.tick("Revise", "more");
    s.tick("Reject", "");
    s.fbatch(&["run"], 0);

    assert_has(
        &s.summary(),
        &[
            "**Also under Needs you:** unclear ticks.",
            "“Reject: drop the branch”, under “Review: Make”.",
        ],
    );
}
