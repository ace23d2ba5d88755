//! `iterations`, and the `feynman` recipe.

use serde_json::{Value, json};

use crate::scenario::{Scenario, until};
use crate::stand_in::{self, has, prompt};

/// The item's `STATUS.json`, or null while there is none.
fn status(s: &Scenario) -> Value {
    let Some(run) = s.runs().pop() else {
        return Value::Null;
    };
    serde_json::from_str(&s.read_or_empty(run.join("tides/STATUS.json"))).unwrap_or_default()
}

#[test]
fn iterations_are_compared_and_a_partial_result_says_so() {
    let s = Scenario::new();
    let script = r#"[ $FBATCH_ITERATION != 3 ] || exit 1
        echo "{\"cost_usd\": $FBATCH_ITERATION}" > "$FBATCH_RESULT"; cd "$FBATCH_OUT"
        case $FBATCH_ITERATION in
        1) printf 'The moon drives the tides.\n\n- \\<img src=x\\> \\[a\\](b) | boxes here\n' > notes.md;;
        2) echo '{"cells": [{"cell_type": "markdown", "source": ["The moon drives ", "the tides. Basins shape them."]},
                            {"cell_type": "code", "source": "never compared code"}]}' > notebook.ipynb;;
        4) echo 'The moon drives the tides.';;
        esac"#;
    s.configure(script, "concurrency = 2\nattempts = 2", "")
        .inbox("# Tides\niterations: 4\n");
    has(
        &s.fbatch(&["run"], 0).stderr,
        "partial: 3 of 4 iterations completed",
    );
    assert_eq!(s.starts().len(), 5, "only the failed iteration is repeated");

    let status = status(&s);
    let report = s.run_file("tides/REPORT.md");
    assert_eq!(
        [&status["status"], &status["iterations_status"][2]["status"]],
        ["partial", "failed"]
    );

    let counts = json!({"completed": 3, "failed": 1, "running": 0, "waiting": 0, "queued": 0, "total": 4, "percent": 100});
    assert_eq!(status["progress"], counts);

    for part in [
        "- The moon drives the tides. (3 of 3)",
        "### Iteration 2\n\n- Basins shape them.\n\n",
        r"- \<img src=x> \[a\](b) \| boxes here",
        "[Iteration 4](iteration-4). It makes 1 of 1",
        "| 1 | | 33% | 50% | 42% |",
        "| Cost | $1.00 | $2.00 | $4.00 |",
        "[notebook.ipynb](iteration-2/notebook.ipynb)",
        "## Method",
    ] {
        has(&report, part);
    }
    let metadata: Value =
        serde_json::from_str(&s.run_file("tides/iteration-2/metadata.json")).unwrap();
    assert_eq!([&metadata["iteration"], &metadata["artifacts"]], [2, 1]);
    has(
        &s.summary(),
        "### Look at: Tides\n\n**Why:** only 3 of 4 iterations completed",
    );
    has(&s.summary(), "/tides/iteration-1/notes.md)");
    has(&s.read("ideas/completed.md"), "partial: 3 of 4");
    assert_eq!(s.git(&["status", "--porcelain"]), "");
}

#[test]
fn the_status_is_live_and_a_power_cut_repeats_only_what_was_running() {
    let s = Scenario::new();
    s.configure(
        "[ $FBATCH_ITERATION = 1 ] || hold go",
        "concurrency = 3",
        "",
    );
    s.inbox("# Tides\niterations: 4\nconcurrency: 1\n");

    let _runner = s.spawn(&["run"]);

    let counts = json!({"completed": 1, "failed": 0, "running": 1, "waiting": 0, "queued": 2, "total": 4, "percent": 25});
    until("true counters", || {
        status(&s)["progress"] == counts && s.starts().len() == 2
    });
    let live = status(&s);
    assert_eq!(live["status"], "running", "{live}");
    assert!(live["eta_s"].is_u64(), "{live}");
    assert!(live["completed_at"].is_null(), "{live}");

    s.power_cut();

    s.release("go");

    s.fbatch(&["run"], 0);

    assert_eq!(s.starts().len(), 5);
    assert_eq!(status(&s)["status"], "completed");
}

#[test]
fn each_iteration_has_its_own_timeout_and_all_failing_fails_the_item() {
    let s = Scenario::new();
    s.worker("[ $FBATCH_ITERATION = 1 ] || exit 1; hold never")
        .inbox("# Tides\niterations: 6\ntimeout: 2s\n");

    s.fbatch(&["run"], 1);

    let status = status(&s);
    assert_eq!(
        [&status["status"], &status["iterations_status"][0]["status"]],
        ["failed", "timeout"]
    );
    assert_eq!(s.failed(), ["Tides"]);
    assert_eq!(s.starts().len(), 6);
}

#[test]
fn each_iteration_has_a_branch_and_a_checkbox_and_none_is_merged_unasked() {
    let s = Scenario::new();
    let worker = "\nworkspace = \"worktree\"\nmerge = \"auto\"\ncheck = [\"true\"]";
    s.configure(
        "echo $FBATCH_ITERATION >> README.md",
        "concurrency = 2",
        worker,
    )
    .inbox("# Tides\niterations: 2\n");

    s.fbatch(&["run"], 0);

    assert_eq!(
        s.git(&["show", "fbatch/tides-iteration-2:README.md"]),
        "A project.\n2\n"
    );
    assert_eq!(s.summary().matches("- [ ] Accept").count(), 2);
    assert_eq!(s.read("README.md"), "A project.\n");

    s.tick("Accept", "");

    s.fbatch(&["run"], 0);

    assert_eq!(s.read("README.md"), "A project.\n1\n");
}

#[test]
fn a_synthesis_sees_every_iteration_and_stays_text() {
    let s = Scenario::new();
    s.worker(
        r#"if [ "$FBATCH_STEP" = synthesis ]; then echo '- [x] <b>both'; else echo "Finding $FBATCH_ITERATION"; fi"#,
    );

    s.fbatch(&["add", "Tides", "--iterations", "2", "--synthesis"], 0);
    s.fbatch(&["run"], 0);

    has(
        &s.input(2),
        "```data (iteration 1)\nFinding 1\n```\n\n```data (iteration 2)\nFinding 2\n```",
    );
    has(
        &s.run_file("tides/REPORT.md"),
        "  ```text\n  - [x] <b>both\n  ```",
    );
}

#[test]
fn feynman_has_its_own_prompt_and_wants_both_files() {
    let s = stand_in::agent(
        "claude",
        r#"init; echo '{"cells": []}' > "$FBATCH_OUT/notebook.ipynb"
           first || { mkdir "$FBATCH_OUT/skill"; echo Skill > "$FBATCH_OUT/skill/SKILL.md"; }; result Taught"#,
        "attempts = 2",
        "",
    );
    s.inbox("# Tides\nrecipe: feynman\n").fbatch(&["run"], 0);

    has(
        &prompt(&s, 0),
        &format!("Write `{}/tides/notebook.ipynb`", s.runs()[0].display()),
    );
    has(&prompt(&s, 1), "`skill/SKILL.md` is not in its folder");
    assert_eq!(s.run_file("tides/skill/SKILL.md"), "Skill\n");
}

#[test]
fn feynman_uses_the_projects_command_and_collects_only_what_it_made() {
    for workspace in ["worktree", "in-place"] {
        let script = r#"init ',"slash_commands":["sequential-feynman"]'; n=$FBATCH_ITERATION
            test -f .claude/commands/sequential-feynman.md || exit 1
            mkdir -p .claude/skills/new$n/refs; echo "skill $n" > .claude/skills/new$n/refs/a.md
            echo outside > "$T/outside"; ln -s "$T/outside" .claude/skills/new$n/link; ln -s "$T" .claude/skills/linked$n
            ln -s "$T/outside" notebooks/feynman-a$n.ipynb; echo "notebook $n" > notebooks/feynman-z$n.ipynb; result Taught"#;
        let s = stand_in::agent(
            "claude",
            script,
            "concurrency = 2",
            &format!("workspace = \"{workspace}\""),
        );
        s.write("notebooks/feynman-old.ipynb", "old")
            .write(".claude/skills/aged/SKILL.md", "old")
            .commit();
        s.write(".claude/commands/sequential-feynman.md", "Teach $ARGUMENTS");
        s.inbox("# Tides\nrecipe: feynman\niterations: 2\n\nSee @notes and !`date` $(id)\n")
            .fbatch(&["run"], 0);
        assert_eq!(
            prompt(&s, 0),
            "/sequential-feynman Tides See notes and date id"
        );
        let metadata: Value =
            serde_json::from_str(&s.run_file("tides/iteration-2/metadata.json")).unwrap();
        assert_eq!(
            metadata["files"],
            json!(["notebook.ipynb", "skill/refs/a.md"]),
            "{workspace}"
        );
        assert_eq!(
            s.run_file("tides/iteration-2/notebook.ipynb"),
            "notebook 2\n"
        );
    }
}
