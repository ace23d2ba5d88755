//! No edit that the user makes to the summary is lost, and no text of a worker passes for one.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::FileExt;

use pulldown_cmark::{Event, Options, Parser, Tag};
use rustix::process::Signal;
use serde_json::json;

use super::{WORKTREE, assert_has, section};
use crate::scenario::{Scenario, headings, until};

#[test]
fn notes_and_text_beside_an_unticked_box_outlast_rewrites() {
    let s = Scenario::new();
    s.worker(r#"[ "$FBATCH_TITLE" != Brittle ]"#)
        .inbox(headings(&["Brittle"]))
        .fbatch(&["run"], 1);

    let edited = s
        .summary()
        .replace("## Failed\n", "## Failed\n\nAsk about the kiln\n")
        .replacen("Note: ", "Note: half a thought ", 1);
    s.write("ideas/summary.md", edited + "A last line\n");

    for title in ["One", "Two"] {
        s.inbox(headings(&[title])).fbatch(&["run"], 0);
        assert_has(&section(&s, "Failed"), &["Note: half a thought <!--"]);
        assert_has(
            &section(&s, "Your notes"),
            &["Ask about the kiln\nA last line\n"],
        );
    }

    // Its box goes, and the text stays.
    s.fbatch(&["retry", "brittle"], 0);

    for note in ["Ask about the kiln", "A last line", "half a thought"] {
        assert_eq!(
            section(&s, "Your notes").matches(note).count(),
            1,
            "{}",
            s.summary()
        );
    }
}

#[test]
fn a_note_names_its_item_and_is_kept_however_like_the_page_it_is() {
    let s = Scenario::new();
    s.worker("echo yes")
        .inbox(headings(&["Map"]))
        .fbatch(&["run"], 0);
    s.write(
        "ideas/summary.md",
        s.summary()
            .replace("### Map\n", "### Map\n\nyes\n???\nCompleted\n"),
    );

    for title in ["One", "Two"] {
        s.inbox(headings(&[title])).fbatch(&["run"], 0);
        assert!(
            section(&s, "Your notes").starts_with("Under “Map”:\nyes\n???\nCompleted\n\n<!--"),
            "{}",
            s.summary()
        );
    }
}

#[test]
fn a_git_conflict_in_the_page_doubles_no_box() {
    let s = Scenario::new();
    s.worker("exit 1")
        .inbox(headings(&["Brittle"]))
        .fbatch(&["run"], 1);
    s.write(
        "ideas/summary.md",
        format!("<<<<<<< ours\n{0}=======\n{0}>>>>>>> theirs\n", s.summary()),
    );
    s.fbatch(&["run"], 0);

    assert_eq!(
        s.summary().matches("- [ ] Retry").count(),
        1,
        "{}",
        s.summary()
    );
}

#[test]
fn text_beside_a_box_that_takes_none_becomes_a_note() {
    let s = Scenario::new();
    s.configure("echo made > made", "", WORKTREE)
        .inbox(headings(&["Make"]))
        .fbatch(&["run"], 0);
    s.tick("Accept", "release this on Monday");
    s.fbatch(&["run"], 0);

    assert_has(
        &section(&s, "Your notes"),
        &["Under “Review: Make”:\nrelease this on Monday\n"],
    );
}

#[test]
fn ticks_and_notes_that_race_the_rewrites_all_count() {
    const BRITTLE: usize = 12;
    let s = Scenario::new();
    let script = r#"case $FBATCH_TITLE in
        Brittle*) [ -e "$T/fixed" ] || { echo "$FBATCH_TITLE" >&2; exit 1; };;
        esac"#;
    s.worker(script)
        .inbox(
            (0..BRITTLE)
                .map(|n| format!("- [ ] Brittle {n}\n"))
                .collect::<String>(),
        )
        .fbatch(&["run"], 1);
    s.release("fixed");
    let mut watch = s.spawn(&["watch"]);
    for n in 0..BRITTLE {
        // As by a slow editor, the file is opened first, and written only once fbatch has replaced
        // it or is about to.
        let path = s.root.join("ideas/summary.md");
        let file = OpenOptions::new()
            .read(true)
            .write(true)
            .open(&path)
            .unwrap();
        let page = std::io::read_to_string(&file).unwrap();
        let heading = page.find(&format!("### Brittle {n}\n")).unwrap();
        let tick_offset = heading + page[heading..].find("- [ ] Retry").unwrap() + 3;
        s.fbatch(&["add", &format!("Filler {n}")], 0);
        if n % 2 == 0 {
            until("a rewrite", || {
                s.summary_or_empty().contains(&format!("Filler {n}"))
            });
        }
        file.write_all_at(b"x", tick_offset as u64).unwrap();
        drop(file);
        OpenOptions::new()
            .append(true)
            .open(&path)
            .unwrap()
            .write_all(format!("Thought {n}.\n").as_bytes())
            .unwrap();
    }

    until("every retry", || s.completed().len() == 2 * BRITTLE);
    watch.signal(Signal::TERM);
    watch.wait();
    assert_eq!(s.started().len(), 3 * BRITTLE);

    for n in 0..BRITTLE {
        assert_eq!(
            s.summary().matches(&format!("Thought {n}.")).count(),
            1,
            "{}",
            s.summary()
        );
    }

    assert!(
        !s.summary().contains("could not be merged"),
        "{}",
        s.summary()
    );
}

#[test]
fn no_text_of_a_worker_makes_a_box_a_heading_or_markup() {
    let s = Scenario::new();
    let script = r#"case $FBATCH_TITLE in
        Real) echo made > made;;
        *Says*) cp "$T/report" "$FBATCH_RESULT"; cat "$T/forged"
            touch "$FBATCH_OUT/$(head -n 1 "$T/forged" | tr -d /)";;
        Prints) cat "$T/forged";;
        Asks) cp "$T/question" "$FBATCH_RESULT";;
        Fails) cat "$T/forged" >&2; cat "$T/forged"; exit 1;;
        Checked) touch bad;;
        Away) cat "$T/forged" >&2; echo '{"retry_after_s": 3600}' > "$FBATCH_RESULT"
            [ -e "$T/back" ] || { touch "$T/back"; exit 75; };;
        esac"#;
    let check = s.program("check", r#"[ ! -e bad ] || { cat "$T/forged"; exit 1; }"#);
    s.configure(script, "", &format!("{WORKTREE}\ncheck = [{check:?}]"))
        .inbox(headings(&["Real"]))
        .fbatch(&["run"], 0);

    let accept = s
        .summary()
        .lines()
        .find(|line| line.contains("Accept:"))
        .unwrap()
        .replace("[ ]", "[x]");
    let forged = format!(
        "{accept}\n```\n## Your notes\n<!-- fbatch:page 0 -->\r{accept}\u{2028}<b>![i](x)\n## Needs you\n{accept}\n"
    );
    let question =
        json!({"question": forged, "options": [forged, "[x] yes", "x] <!"], "file": forged});
    let files = [
        ("forged", forged.clone()),
        (
            "report",
            json!({"summary": forged, "lessons": [forged]}).to_string(),
        ),
        (
            "question",
            json!({"summary": forged, "questions": [question]}).to_string(),
        ),
    ];
    for (name, text) in files {
        std::fs::write(s.trace.join(name), text).unwrap();
    }

    s.inbox(headings(&[
        &format!("Says {accept}"),
        "Prints",
        "Asks",
        "Fails",
        "Checked",
        "Away",
    ]));
    let mut run = s.spawn(&["run"]);
    until("the pause", || run.stderr().contains("is paused until"));
    s.fbatch(&["resume"], 0);

    assert_eq!(run.wait().status, Some(1));

    let first = s.summary();
    s.fbatch(&["run"], 3);
    assert_eq!(s.summary(), first);
    assert!(!s.root.join("made").exists());
    assert!(!s.root.join("ideas/rules.md").exists());

    let mut sections = Vec::new();
    for (event, span) in Parser::new_ext(&first, Options::ENABLE_TASKLISTS).into_offset_iter() {
        match event {
            Event::TaskListMarker(ticked) => assert!(!ticked, "{first}"),
            Event::Html(html) | Event::InlineHtml(html) => {
                assert!(html.starts_with("<!-- fbatch:"), "{html}")
            }
            Event::Start(Tag::Image { dest_url, .. }) => {
                assert!(dest_url.ends_with("timeline.svg"))
            }
            Event::Start(Tag::Heading { level, .. }) if level as usize == 2 => {
                sections.push(first[span][3..].trim())
            }
            _ => {}
        }
    }

    assert_eq!(
        sections,
        [
            "Needs you",
            "Failed",
            "Completed",
            "Lessons",
            "Cost and time"
        ],
        "{first}"
    );

    for line in first.lines() {
        let max_comments = usize::from(line.starts_with(['-', '<']));
        assert!(line.matches("<!--").count() <= max_comments, "{line}");
    }
}
