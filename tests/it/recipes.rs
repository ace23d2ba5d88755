//! A project's own recipes, the `assess` recipe, and the files that a prompt is made from.

use std::fs;

use serde_json::json;

use crate::scenario::{Scenario, until};
use crate::stand_in::{self, has, prompt};

/// The two reviewers wait for each other, so they must run in parallel. The fact-checker approves
/// round N if `$T/goodN` exists.
const ASSESS: &str = r#"echo "$FBATCH_STEP $FBATCH_ROUND" | tee -a "$T/steps"; touch "$T/$FBATCH_STEP$FBATCH_ROUND"
case $FBATCH_STEP in
reviewer) hold fact_checker$FBATCH_ROUND; echo '{"approved": true}' > "$FBATCH_RESULT";;
fact_checker) hold reviewer$FBATCH_ROUND; [ -e "$T/good$FBATCH_ROUND" ] && ok=true || ok=false
    echo "{\"approved\": $ok}" > "$FBATCH_RESULT";;
analyst) [ $FBATCH_ROUND = 1 ] || hold go;;
esac"#;

#[test]
fn assess_revises_until_both_approve_and_resumes_after_a_power_cut() {
    let s = Scenario::new();
    s.configure(ASSESS, "concurrency = 2\nrecipe = \"assess\"", "")
        .inbox("# Tea\n\nBy post. {{ out }}\n```\nx\n```\n");
    s.release("good2");

    let _runner = s.spawn(&["run"]);

    until("the revision", || s.trace.join("analyst2").exists());

    s.power_cut();

    s.release("go");

    s.fbatch(&["run"], 0);

    assert_eq!(s.starts().len(), 7, "only the interrupted step is repeated");
    has(
        &s.input(0),
        "````data (the item)\nTea\n\nBy post. {{ out }}\n```\nx\n```\n````",
    );
    has(
        &s.input(4),
        "```data (the answer of fact_checker)\nfact_checker 1\n```",
    );
    has(
        &s.input(5),
        "```data (the answer of analyst)\nanalyst 2\n```",
    );
    assert_eq!(s.run_file("tea/analysis.md"), "analyst 2\n");
    assert_eq!(s.run_file("tea/round-1/reviewer/output.md"), "reviewer 1\n");
    assert!(!s.summary().contains("Needs you"));
    has(&s.summary(), "/tea/analysis.md)");
}

#[test]
fn assess_stops_after_three_rounds_and_says_who_objects() {
    let s = Scenario::new();
    s.configure(ASSESS, "concurrency = 2", "\nworkspace = \"worktree\"")
        .release("go");
    s.write(
        "designs/tea.md",
        "---\ntitle: Tea\nnext_action: assess\n---\nBy post.\n",
    )
    .fbatch(&["run"], 0);

    assert_eq!(s.starts().len(), 9);
    assert_eq!(s.run_file("tea/analysis.md"), "analyst 3\n");
    has(&s.input(0), "(the item)\nTea\n\n---\n");
    has(
        &s.summary(),
        "**Why:** after 3 rounds, `fact_checker` does not approve",
    );
    assert_eq!(s.git(&["branch"]), "* main\n");
}

#[test]
fn an_agent_is_asked_for_the_schema_and_told_when_it_misses() {
    let script = r#"init; if [ $FBATCH_STEP = reviewer ] && first; then ok='\"yes\"'; else ok=true; fi
        result 'Words.\n\n```fbatch-report\n{\"approved\": '"$ok"'}\n```'"#;
    let s = stand_in::agent("claude", script, "attempts = 2", "");
    s.inbox("# Tea\nrecipe: assess\n").fbatch(&["run"], 0);

    has(
        &prompt(&s, 1),
        "must also have the properties of this JSON schema",
    );
    has(
        &prompt(&s, 2),
        "`result.approved` is \"yes\", and must be of the type \"boolean\"",
    );
    assert_eq!(s.starts().len(), 4);
    assert_eq!(s.run_file("tea/analysis.md"), "Words.\n");
}

#[test]
fn a_projects_recipe_brings_options_a_check_and_artifacts() {
    let s = Scenario::new();
    s.worker("mkdir -p built; echo $FBATCH_ATTEMPT > built/page.html");
    let keys = "options: {attempts: 2}\ncheck: [grep, '2', built/page.html]\nartifacts: {built/*.html: page.html}";
    has(
        &s.write("recipes/assess.md", "")
            .fbatch(&["recipes", "assess"], 0)
            .stdout,
        "## step: analyst",
    );

    s.write(
        "recipes/assess.md",
        format!("---\ndescription: Mine\n{keys}\n---\nBuild {{{{ title }}}}.\n"),
    );
    has(
        &s.fbatch(&["recipes"], 0).stdout,
        "assess    recipes/assess.md  Mine",
    );
    assert_eq!(
        s.fbatch(&["recipes", "assess"], 0).stdout,
        s.read("recipes/assess.md")
    );
    has(
        &s.fbatch(&["recipes", "feynmann"], 2).stderr,
        "did you mean `feynman`?",
    );

    s.inbox("# Tea\nrecipe: assess\n\n$(touch x)\n")
        .fbatch(&["run"], 0);

    has(
        &s.input(0),
        "Build `Tea`.\n\n```data (the item)\nTea\n\n$(touch x)\n```",
    );
    assert_eq!(s.run_file("tea/page.html"), "2\n");
    has(&s.summary(), "checked by `grep 2 built/page.html`");
}

#[test]
fn a_bad_recipe_holds_up_only_the_items_that_use_it() {
    let s = Scenario::new();
    s.worker("").write(
        "recipes/bad.md",
        "---\ndescription: x\nstesp: []\n---\nGo.\n",
    );
    s.write("recipes/late.md", "Go {{ steps.nothing.answer }}.\n");
    s.inbox("# A\nrecipe: bad\n\n# B\nrecipe: asess\n\n# C\niterations: 101\n\n# D\n\n# E\nrecipe: late\n");
    let problems = s.json(&["list"])["problems"].clone();
    assert_eq!(
        [0, 1, 2].map(|index| problems[index]["line"].clone()),
        [2, 5, 8].map(|line| json!(line))
    );
    has(
        problems[0]["message"].as_str().unwrap(),
        "recipes/bad.md:3: unknown field `stesp`",
    );
    has(problems[1]["help"].as_str().unwrap(), "`assess`");

    s.fbatch(&["run"], 1);

    assert_eq!(s.started(), ["D"]);
    assert_eq!(s.failed(), ["E"]);
    has(&s.summary(), "the recipe `late` is broken");
    assert_eq!(s.pending().matches("# ").count(), 3);

    s.fbatch(&["recipes"], 1);
}

#[test]
fn a_changed_recipe_is_used_only_on_resume() {
    let s = Scenario::new();
    s.configure("", "recipe = \"mine\"", "")
        .write("recipes/mine.md", "Old.\n")
        .inbox("# A\n");

    let runner = s.spawn(&["watch"]);

    until("the first item", || s.completed().len() == 1);
    s.write("recipes/mine.md", "New.\n");
    until("the notice", || {
        runner.stderr().contains("a recipe has changed")
    });

    s.fbatch(&["add", "B"], 0);

    until("the second item", || s.completed().len() == 2);

    s.fbatch(&["resume"], 0);
    s.fbatch(&["add", "C"], 0);
    s.fbatch(&["add", "D", "--recipe", "none"], 0);

    until("the rest", || s.completed().len() == 4);
    assert_eq!(
        [1, 2, 3].map(|call| s.input(call).lines().next().unwrap().to_owned()),
        ["Old.", "New.", "D"]
    );
}

#[test]
fn a_step_is_stopped_when_its_time_is_up() {
    let s = Scenario::new();
    s.configure("[ $FBATCH_STEP = draft ] || hold never", "attempts = 3", "");
    let steps = "steps: [{name: draft}, {name: polish, within: 5s}]";
    s.write(
        "recipes/timed.md",
        format!(
            "---\n{steps}\n---\n## step: draft\nGo.\n## step: polish\n{{{{ minutes_left }}}} left\n"
        ),
    );
    s.inbox("# Tea\nrecipe: timed\n").fbatch(&["run"], 0);

    assert_eq!(s.starts().len(), 2);
    assert!(s.input(1).starts_with("1 left"));
    has(
        &s.summary(),
        "**Why:** the time of 5s ran out before `polish` was done",
    );
}

#[test]
fn an_in_place_agents_edit_by_shell_counts_as_work() {
    let denied = r#"result 'Done.' ',"permission_denials":[{"tool_name":"Bash","tool_input":{"command":"curl x"}}]'"#;
    for (edit, status) in [
        ("", 1),
        ("echo x >> README.md", 0),
        ("rm README.md", 0),
        ("echo >> ideas/rules.md", 1),
    ] {
        // The file system's clock is coarse, and a real agent takes longer than one of its ticks.
        let tick = r#"touch "$T/a"; until touch "$T/b"; [ "$T/b" -nt "$T/a" ]; do :; done"#;
        let s = stand_in::agent(
            "claude",
            &format!("init; {tick}\n{edit}\n{denied}"),
            "",
            "workspace = \"in-place\"",
        );
        s.inbox("# Edit\n").fbatch(&["run"], status);
    }
}

#[test]
fn an_unreadable_recipes_directory_holds_up_the_items_that_need_a_recipe() {
    let s = Scenario::new();
    s.worker("").inbox("# Tea\nrecipe: assess\n\n# Plain\n");
    s.write("designs/d.md", "---\nnext_action: mine\n---\n");
    make_unreadable(&s, "recipes");

    let stderr = s.fbatch(&["run"], 1).stderr;

    has(&stderr, "the recipe `assess` cannot be read");
    has(&stderr, "the recipe `mine` cannot be read");
    has(&stderr, "make `recipes` a readable folder");
    assert_eq!(s.started(), ["Plain"]);
}

#[test]
fn an_unreadable_design_is_reported_and_the_others_run() {
    let s = Scenario::new();
    s.worker("").write(
        "designs/good.md",
        "---\ntitle: Good\nnext_action: Go on\n---\n",
    );
    make_unreadable(&s, "designs/bad.md");

    let stderr = s.fbatch(&["run"], 1).stderr;

    has(&stderr, "designs/bad.md");
    has(&stderr, "cannot read the file");
    assert_eq!(s.started(), ["Good"]);
}

#[test]
fn a_job_is_not_taken_for_deleted_while_its_design_directory_is_unreadable() {
    let s = Scenario::new();
    let asks_once = r#"case $input in *'Answer: Yes'*) ;;
        *) echo '{"questions": [{"question": "Sure?", "options": ["Yes"]}]}' > "$FBATCH_RESULT";; esac"#;
    s.worker(asks_once);
    s.write(
        "designs/tea.md",
        "---\ntitle: Tea\nnext_action: Go on\n---\n",
    );
    s.fbatch(&["run"], 3);

    fs::rename(s.root.join("designs"), s.trace.join("designs")).unwrap();
    make_unreadable(&s, "designs");
    let stderr = s.spawn(&["run"]).wait().stderr;

    has(&stderr, "cannot look for designs in this folder");
    assert_eq!(s.json(&["list"])["problems"][0]["path"], "designs");

    fs::remove_file(s.root.join("designs")).unwrap();
    fs::rename(s.trace.join("designs"), s.root.join("designs")).unwrap();
    s.fbatch(&["answer", "tea", "--option", "Yes"], 0);
    s.fbatch(&["run"], 0);

    assert_eq!(s.completed(), ["Tea"]);
    assert_eq!(s.starts().len(), 2);
}

#[test]
fn unreadable_rules_pause_an_agent_and_no_other_worker() {
    let settings = "worker = 'test'\nworkers.plain = {command = ['true']}";
    let s = stand_in::agent("claude", "init; result Done", settings, "");
    s.inbox("# Tea\n\n# Cups\nworker: plain\n");
    make_unreadable(&s, "ideas/rules.md");
    let cause = "ideas/rules.md cannot be given to the worker";

    s.fbatch(&["run"], 3);

    assert!(s.starts().is_empty());
    assert_eq!(s.completed(), ["Cups"]);
    has(&s.summary(), cause);
    has(&s.json(&["doctor"]).to_string(), cause);
    has(
        &s.json(&["show", "tea"]).to_string(),
        "worker test is paused",
    );

    fs::remove_file(s.root.join("ideas/rules.md")).unwrap();
    s.write("ideas/rules.md", "Be brief.\n");
    s.fbatch(&["run"], 0);

    assert_eq!(s.completed(), ["Cups", "Tea"]);
    has(&prompt(&s, s.starts().len() - 1), "Be brief.");
}

/// Puts a link to itself at `path`. Unlike permissions, that stops root too.
fn make_unreadable(s: &Scenario, path: &str) {
    let path = s.root.join(path);
    std::os::unix::fs::symlink(&path, &path).unwrap();
}
