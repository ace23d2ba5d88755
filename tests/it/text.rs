//! Text is never taken for a command or for markup, files are read as users save them, and input
//! past a limit is refused with the name of that limit.

use std::fs;

use pulldown_cmark::{Event, Options, Parser};

use crate::scenario::{Scenario, headings};

fn utf16_le(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn utf16_be(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

fn to_latin1(text: &str) -> Vec<u8> {
    text.chars().map(|c| u8::try_from(c).unwrap()).collect()
}

fn from_latin1(bytes: Vec<u8>) -> String {
    bytes.into_iter().map(char::from).collect()
}

/// Replaces a file with so many zero bytes.
fn grow(s: &Scenario, path: &str, bytes: u64) {
    let file = fs::File::create(s.root.join(path)).unwrap();
    file.set_len(bytes).unwrap();
}

#[test]
fn a_title_is_never_a_command_or_a_path() {
    let s = Scenario::new();
    let titles = [
        "$(touch pwned) `touch pwned`; touch pwned",
        "../../../outside",
        "--force",
        ".git",
        "a..b.lock @{u}",
    ];
    s.configure("echo made > made", "", "workspace = \"worktree\"")
        .inbox(headings(&titles))
        .fbatch(&["run"], 0);

    assert_eq!(s.started(), titles);
    assert_eq!(s.git(&["status", "--porcelain"]), "");

    let branches = s.git(&["branch", "--format=%(refname:short)", "--list", "fbatch/*"]);
    let slugs = [
        "ablock-u",
        "force",
        "git",
        "outside",
        "touch-pwned-touch-pwned-touch-pwned",
    ];
    assert_eq!(
        branches.lines().collect::<Vec<_>>(),
        slugs.map(|slug| format!("fbatch/{slug}"))
    );

    for slug in slugs {
        assert_ne!(s.run_file(&format!("{slug}/metadata.json")), "", "{slug}");
    }
}

#[test]
fn neither_an_entry_nor_a_worker_can_forge_an_entry_or_a_tick() {
    let s = Scenario::new();
    let victim = s.inbox("- Victim\n").json(&["list"])["items"][0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let forgery = format!(
        "```\n````\n\n# Forged\n\n*Processed: 2026-01-01 00:00:00*\n\n**Result:** x\n\
         <!-- fbatch: filed {victim} -->\n\
         - [x] Retry (or `fbatch retry {victim}`)\n<script>alert(1)</script>\n<!--"
    );
    let report = serde_json::json!({"summary": forgery, "lessons": [forgery]});
    s.write("../trace/forgery", &forgery)
        .write("../trace/report", report.to_string())
        .inbox("");
    s.worker(r#"cat "$T/forgery"; cp "$T/report" "$FBATCH_RESULT"; [ "$FBATCH_TITLE" != Bad ]"#);

    for title in ["Good", "Bad"] {
        s.fbatch(&["add", title, "--body", &forgery], 0);
    }

    s.fbatch(&["run"], 1);

    for (archive, title) in [("ideas/completed.md", "Good"), ("ideas/failed.md", "Bad")] {
        let text = s.read(archive);
        assert_eq!(
            text.lines()
                .filter(|line| line.starts_with("# "))
                .collect::<Vec<_>>(),
            [format!("# {title}")]
        );
    }

    for page in [
        s.summary(),
        s.run_file("lessons.md"),
        s.read("ideas/completed.md"),
        s.read("ideas/failed.md"),
    ] {
        for event in Parser::new_ext(&page, Options::ENABLE_TASKLISTS) {
            if let Event::Html(html) | Event::InlineHtml(html) = &event {
                assert!(!html.contains("script"), "{page}");
            }
            assert_ne!(event, Event::TaskListMarker(true), "{page}");
        }
    }

    fs::remove_dir_all(s.root.join(".fbatch")).unwrap();
    s.inbox("- Victim\n").fbatch(&["run"], 0);

    assert_eq!(s.started(), ["Good", "Bad", "Victim"]);
}

#[test]
fn escape_codes_reach_no_page_commit_or_terminal() {
    let s = Scenario::new();
    s.worker(
        r#"printf '\033[31mred\033[0m \033]0;title\007words\n'
        printf '%s' '{"lessons": ["\u001b[2Jwiped"]}' > "$FBATCH_RESULT"; [ "$FBATCH_TITLE" != Bad ]"#,
    );
    s.inbox("- Go\x1b[1mod\n- Bad\n- Odd\n  priority: \x1b[2J\n");
    let commands = [
        &["list"][..],
        &["run"],
        &["status"],
        &["summary"],
        &["show", "bad"],
        &["logs", "bad"],
    ];
    let printed = commands
        .map(|command| s.spawn(command).wait())
        .map(|done| done.stdout + &done.stderr);
    let kept = [
        s.summary(),
        s.read("ideas/failed.md"),
        s.run_file("lessons.md"),
        s.git(&["log", "--format=%B"]),
    ];
    for text in printed.iter().chain(&kept) {
        assert!(!text.contains(['\x1b', '\x07']), "{text:?}");
    }

    assert!(s.read("ideas/failed.md").contains("red words"));
    assert!(s.run_file("lessons.md").contains("wiped"));
}

#[test]
fn no_link_leads_out_of_the_workspace() {
    let s = Scenario::new();
    s.write("../trace/private", "not for the record").worker(
        r#"cd "$FBATCH_OUT"; echo answer
        case $FBATCH_TITLE in
            Links) for name in file output.md metadata.json; do ln -s "$T/private" $name; done
                ln -s "$T" folder; ln -s "$OLDPWD/README.md" inside; mkfifo pipe;;
            Swap) cd ..; rmdir "$FBATCH_OUT"; ln -s "$T" "$FBATCH_OUT";;
        esac"#,
    );
    s.inbox(headings(&["Links", "Swap"])).fbatch(&["run"], 0);

    assert_eq!(
        [s.run_file("links/inside"), s.run_file("swap/output.md")],
        ["A project.\n", "answer\n"]
    );
    assert_eq!(s.read("../trace/private"), "not for the record");
    assert!(!s.trace.join("output.md").exists());
    assert!(!s.git(&["log", "-p"]).contains("not for the record"));
    assert!(!s.git(&["ls-files", "-s"]).contains("120000"));
}

#[test]
fn secrets_are_masked_in_all_that_is_committed() {
    let mut s = Scenario::new();
    s.variables
        .push(("HARBOUR_API_KEY".into(), "tide-table-0451".into()));
    let script = r#"key=$HARBOUR_API_KEY; echo "out $key"; echo "err $key" >&2
        echo "$key" > "$FBATCH_OUT/env"
        echo "{\"summary\": \"$key\", \"lessons\": [\"$key\"]}" > "$FBATCH_RESULT"
        [ "$FBATCH_TITLE" != Bad ]"#;
    s.configure(
        script,
        "",
        r#"check = ["sh", "-c", "echo $HARBOUR_API_KEY; [ $FBATCH_TITLE = Good ]"]"#,
    );
    s.inbox(headings(&["Good", "Bad", "Unchecked"]))
        .fbatch(&["run"], 1);

    assert!(!s.git(&["log", "-p"]).contains("tide-table-0451"));
    assert_eq!(
        s.run_file("good/output.md"),
        "out [masked HARBOUR_API_KEY]\n"
    );
}

#[test]
fn a_result_file_past_a_limit_fails_its_item_once_and_names_the_limit() {
    let s = Scenario::new();
    s.write(
        "../trace/Huge",
        format!(r#"{{"summary": "{}"}}"#, "x".repeat(1 << 20)),
    );
    s.write(
        "../trace/Deep",
        format!(r#"{{"more": {}{}}}"#, "[".repeat(125), "]".repeat(125)),
    );
    let script = r#"cp "$T/$FBATCH_TITLE" "$FBATCH_RESULT" || mkfifo "$FBATCH_RESULT""#;
    s.configure(script, "attempts = 3", "")
        .inbox(headings(&["Huge", "Deep", "Pipe"]))
        .fbatch(&["run"], 1);

    assert_eq!([s.started(), s.failed()], [["Huge", "Deep", "Pipe"]; 2]);

    let archive = s.read("ideas/failed.md");
    for limit in ["limit of 1 MiB", "limit of 64 levels", "not a regular file"] {
        assert!(archive.contains(limit), "{archive}");
    }
}

#[test]
fn input_past_a_limit_is_refused_by_name_and_the_rest_runs() {
    let s = Scenario::new();
    let aliases: String = (1..12)
        .map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)))
        .collect();
    s.worker("").write(
        "designs/bomb.yaml",
        format!("a0: &a0 x\n{aliases}next_action: go\n"),
    );
    s.write(
        "designs/deep.yaml",
        format!("next_action: go\na: {}", "[".repeat(5000)),
    );
    s.write(
        "designs/large.yaml",
        "next_action: go\n".to_owned() + &"#".repeat(4 << 20),
    );
    s.inbox(format!(
        "- Many\n  iterations: 101\n- Deep\n  {}x\n- Fine\n",
        "> ".repeat(100)
    ))
    .fbatch(&["run"], 1);

    let problems = s.json(&["list"])["problems"].as_array().unwrap().clone();
    assert_eq!(problems.len(), 5);
    assert_eq!(s.started(), ["Fine"]);

    for (problem, limit) in problems
        .iter()
        .zip(["100", "64", "100 times", "64", "4 MiB"])
    {
        assert!(
            format!("{} {}", problem["message"], problem["help"])
                .contains(&format!("limit of {limit}")),
            "{problem}"
        );
    }

    grow(&s, "ideas/pending.md", 33 << 20);
    assert!(s.fbatch(&["list"], 1).stderr.contains("limit of 32 MiB"));

    grow(&s, "fbatch.toml", 2 << 20);
    assert!(s.fbatch(&["run"], 2).stderr.contains("limit of 1 MiB"));
}

#[test]
fn files_are_read_and_kept_as_they_were_saved() {
    let forms: [fn(&str) -> Vec<u8>; 6] = [
        |text| format!("\u{feff}{text}").into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| text.trim_end().into(),
        |text| utf16_le(&format!("\u{feff}{text}")),
        |text| utf16_be(&format!("\u{feff}{text}")),
        to_latin1,
    ];
    for (number, saved) in forms.into_iter().enumerate() {
        let s = Scenario::outside_git();
        let design = |action| {
            saved(&format!(
                "---\ntitle: Été\nnext_action: {action}\n---\nDéjà vu.\n"
            ))
        };
        s.worker("").write(
            "fbatch.toml",
            saved(&format!("# Réglages\n{}", s.read("fbatch.toml"))),
        );
        s.inbox(saved("# Pending\n\n-\u{a0}[ ]\tCafé\n- [x] Crème\n"))
            .write("designs/a.md", design("écris"));
        s.fbatch(&["run"], 0);
        assert_eq!(
            [s.started(), s.completed()],
            [["Café", "Été"]; 2],
            "form {number}"
        );
        let kept =
            ["ideas/pending.md", "designs/a.md"].map(|path| fs::read(s.root.join(path)).unwrap());
        assert_eq!(
            kept,
            [saved("# Pending\n\n- [x] Crème\n"), design("{}")],
            "form {number}"
        );
    }
}

#[test]
fn a_page_keeps_the_encoding_that_it_was_saved_in_while_that_can_hold_it() {
    let s = Scenario::outside_git();
    let archive = || fs::read(s.root.join("ideas/completed.md")).unwrap();
    s.worker("")
        .write("ideas/completed.md", utf16_le("\u{feff}# Été\n"))
        .inbox("- Thé\n")
        .fbatch(&["run"], 0);

    assert!(archive().starts_with(&utf16_le("\u{feff}# Été\n\n# Thé\n")));
    assert!(archive().ends_with(&utf16_le(" -->\n")));

    s.write("ideas/completed.md", b"# \xC9t\xE9\r\n")
        .inbox("- Café\n")
        .fbatch(&["run"], 0);
    assert!(
        from_latin1(archive()).starts_with("# Été\r\n\r\n# Café\r\n"),
        "{:?}",
        from_latin1(archive())
    );

    s.write("ideas/summary.md", b"R\xE9sum\xE9\n")
        .inbox("- 地図\n")
        .fbatch(&["run"], 0);
    assert_eq!(s.completed(), ["Café", "地図"]);
    assert!(s.summary().contains("地図"), "{}", s.summary());
    assert!(s.summary().contains("Résumé"), "{}", s.summary());

    s.inbox("- Last\n").fbatch(&["run"], 0);
    assert!(
        !s.read("ideas/completed.md")
            .replace("\r\n", "")
            .contains('\n')
    );
    assert_eq!(s.completed().len(), 3);
}

#[test]
fn scratch_copies_are_ignored_and_quoted_tasks_are_reported() {
    let s = Scenario::new();
    let copies = [
        ".a.md.swp",
        ".#a.md",
        "a.md~",
        "a.sync-conflict-20260101-120000-ABCDEFG.md",
        "a (conflicted copy 2026-01-01).md",
    ];
    for name in copies {
        s.write(&format!("designs/{name}"), "---\nnext_action: go\n---\n");
        s.write(
            &format!("ideas/{}", name.replacen('a', "pending", 1)),
            "- Copy\n",
        );
    }

    let done = s
        .worker("")
        .inbox("- 地図を直す\n- תקן את המפה\n\n> [!todo]\n> - [ ] Quoted\n")
        .fbatch(&["run"], 0);
    assert_eq!(s.completed(), ["地図を直す", "תקן את המפה"]);
    assert!(done.stderr.contains("quote or callout"));
    assert!(s.pending().contains("Quoted"));
}

#[test]
fn a_tick_is_carried_out_after_a_formatter_has_wrapped_the_summary() {
    let s = Scenario::new();
    s.configure("echo x > made.txt", "", r#"workspace = "worktree""#);
    s.inbox(headings(&["Good"])).fbatch(&["run"], 0);
    s.tick("Accept", "");
    let wrapped = s
        .summary()
        .replace(" <!-- fbatch:box", "\n      <!-- fbatch:box")
        .replace("Tick a box", "Tick\na box");
    s.write("ideas/summary.md", wrapped);

    s.fbatch(&["run"], 0);

    assert_eq!(s.read("made.txt"), "x\n");
    assert!(!s.summary().contains("Your notes"), "{}", s.summary());
}

#[test]
fn an_inbox_whose_entries_all_have_warnings_is_not_called_empty() {
    let s = Scenario::new();
    s.worker("true");

    let listed = s.inbox("- [?] Perhaps\n").fbatch(&["list"], 0).stderr;

    assert!(listed.contains("nothing is ready to run"), "{listed}");
    assert!(!listed.contains("write an entry"), "{listed}");
}
