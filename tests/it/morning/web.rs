//! `fbatch summary --html` and `--open`.

use regex_lite::Regex;

use super::{WORKTREE, assert_has};
use crate::scenario::{Scenario, headings};

#[test]
fn the_page_holds_the_timeline_outputs_and_diffs_and_can_load_or_run_nothing() {
    let mut s = Scenario::new();
    s.variables
        .push(("MY_TOKEN".into(), "hunter2hunter2".into()));
    let hostile = "<script>alert(1)</script> <img src=x onerror=alert(2)> \
                   ![shot](http://127.0.0.1:1/a.png) [go](javascript:alert(3)) \
                   [local](file:///x) </pre></details><style>*{}</style>";
    std::fs::write(
        s.trace.join("hostile"),
        format!("{hostile}\n\n# Findings\n\n**Three** ports\n"),
    )
    .unwrap();
    s.configure(
        r#"cat "$T/hostile"; { cat "$T/hostile"; echo "$MY_TOKEN"; } > README.md"#,
        "",
        WORKTREE,
    );
    s.inbox(headings(&["Map </title><script>"]))
        .fbatch(&["run"], 0);

    let page = s.fbatch(&["summary", "--html"], 0).stdout;
    let wanted = [
        "<svg",
        "<strong>Three</strong>",
        "<h4>Findings",
        "\"removed\">-A project.",
        "href=\"#work-0\"",
        "id=\"work-0\"",
    ];
    assert_has(&page, &wanted);
    assert_has(
        &page,
        &[
            "prefers-color-scheme: dark",
            "default-src 'none'",
            "&lt;script&gt;alert(1)",
            "[masked MY_TOKEN]",
        ],
    );

    let forbidden = [
        "<(script|img|link|iframe|object)",
        "<[^>]*(src=|onerror|javascript:|file:///x)",
        r"url\(",
        "hunter2",
    ];
    let active = Regex::new(&forbidden.join("|")).unwrap();
    assert_eq!(active.find(&page).map(|found| found.as_str()), None);

    // The page's own, and the timeline's.
    assert_eq!(page.matches("<style>").count(), 2);
    assert_eq!(s.json(&["summary", "--html"])["html"], page);
}

#[test]
fn a_long_output_is_cut_and_a_link_out_of_its_folder_is_not_followed() {
    let s = Scenario::new();
    s.worker("seq 200000")
        .inbox(headings(&["Long", "Linked"]))
        .fbatch(&["run"], 0);

    let output = s.runs()[0].join("linked/output.md");
    std::fs::remove_file(&output).unwrap();
    std::os::unix::fs::symlink(s.root.join("README.md"), output).unwrap();
    let page = s.fbatch(&["summary", "--html"], 0).stdout;
    assert!(page.len() < 1 << 20);
    assert!(page.contains("the rest is in ideas/runs/"));
    assert!(!page.contains("A project."));
}

#[test]
fn open_hands_the_page_to_the_browser_or_says_where_it_is() {
    let mut s = Scenario::new();
    s.worker("echo found")
        .inbox(headings(&["Map"]))
        .fbatch(&["run"], 0);

    assert_has(
        &s.fbatch(&["summary", "--open"], 1).stderr,
        &["set BROWSER", ".fbatch/summary.html"],
    );

    s.program("viewer", r#"cp "$2" "$T/shown""#);
    s.variables
        .push(("BROWSER".into(), "viewer --new-window".into()));
    s.fbatch(&["summary", "--open"], 0);
    assert_has(
        &s.read(s.trace.join("shown")),
        &["<!doctype html>", "found"],
    );
    assert_eq!(s.git(&["status", "--porcelain"]), "");
}

#[test]
fn failures_have_an_anchor_and_checkboxes_are_drawn_even_in_a_fresh_clone() {
    let s = Scenario::new();
    s.worker("exit 1")
        .inbox(headings(&["Kiln"]))
        .fbatch(&["run"], 1);

    let expected = ["<h2 id=\"failed\">Failed</h2>", "<li class=\"box\">Retry"];
    assert_has(&s.fbatch(&["summary", "--html"], 0).stdout, &expected);

    std::fs::remove_dir_all(s.root.join(".fbatch")).unwrap();
    let page = s.fbatch(&["summary", "--html"], 0).stdout;
    assert_has(&page, &expected);
    assert!(!page.contains("fbatch:box"), "{page}");
}
