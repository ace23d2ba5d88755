//! The `analysis` recipe, with stand-ins for Python and marimo. The ignored tests use real ones.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::scenario::Scenario;
use crate::stand_in::{self, has, prompt};

const VALID: &str = include_str!("../../fixtures/analysis/notebook.py");
const DESIGN: &str = ".insight/designs/ICE-H01_hypothesis.yaml";
const JOURNAL: &str = ".insight/designs/ICE-H01_journal.yaml";
const HEAD: &str =
    "id: ICE-H01\ntitle: Ice\nstatus: in_review # mine\nanalysis_intent: confirmatory\n";

/// Submits `$T/STEP-ROUND.py`, or else `$T/STEP.py`, if there is one.
const AGENT: &str = r#"init; issues=
for file in "$T/$FBATCH_STEP.py" "$T/$FBATCH_STEP-$FBATCH_ROUND.py"; do
    [ ! -e "$file" ] || { cp "$file" "$FBATCH_OUT/notebook.py"; issues='\"A fault.\"'; }
done
[ $FBATCH_STEP = review ] && more=', \"doubts\": [\"Is one week enough?\"], \"issues\": ['"$issues"']'
echo "{\"issues\": [], \"doubts\": []}" > "$FBATCH_RESULT"
result 'Done.\n\n```fbatch-report\n{\"summary\": \"Named the column rightly.\"'"$more"'}\n```'"#;

const PYTHON: &str = r#"case "$2 $3" in
'-m venv') mkdir -p "$4/bin"; cp "$0" "$4/bin/python"; cp "$T/../bin/fake-marimo" "$4/bin/marimo";;
'-m pip') shift 4; printf '%s\n' "$@" >> "$T/installed";;
*) shift 3; for name; do grep -qx "$name" "$T/installed" 2>/dev/null || echo "missing $name"; done;;
esac"#;

/// Always exits 0. A notebook that names `degrees` fails, and one that says `# then: SED` has its
/// values edited.
const MARIMO: &str = r#"[ "$1 $2 $3" = 'export session --force-overwrite' ] || exit 2
for notebook; do :; done; folder=$(dirname "$notebook")/__marimo__/session; mkdir -p "$folder"
cell='{"outputs": [{"type": "data", "data": {"text/markdown": "<p>8 &lt; 9</p>"}}]}'; fourth=$cell
grep -q degrees "$notebook" && fourth='{"outputs": [{"type": "error", "ename": "KeyError", "evalue": "degrees"}]}'
echo "{\"cells\": [$cell, $cell, $cell, $cell, $fourth, $cell, $cell, $cell, $cell]}" > "$folder/notebook.py.json"
echo '{"results": {"hypothesis_direction": "supported", "observed_direction": "positive", "confidence_level": "high",
  "decision_reason": "r is high"}, "verdict": {"conclusion": "It holds.", "evidence_summary": [], "open_questions": []}}' |
  sed "$(sed -n 's/^# then: //p' "$notebook")" > "$FBATCH_RESULT""#;

fn project() -> Scenario {
    let s = stand_in::agent("claude", AGENT, "", "");
    s.write(
        "data/sales.csv",
        include_str!("../../fixtures/analysis/sales.csv"),
    );
    s.write(
        DESIGN,
        format!("{HEAD}next_action: {{type: batch_execute}}\n"),
    )
    .commit();
    s
}

fn with_stand_ins() -> Scenario {
    let s = project();
    s.program("python3", PYTHON);
    s.program("fake-marimo", MARIMO);
    s
}

/// `FBATCH_TEST_MARIMO` is a virtual environment with marimo, pandas, matplotlib and numpy.
fn with_marimo() -> Scenario {
    let s = project();
    let real = std::env::var_os("FBATCH_TEST_MARIMO").expect("FBATCH_TEST_MARIMO is set");

    s.fbatch(&["pause"], 0);
    s.fbatch(&["resume"], 0);

    s.write(".fbatch/analysis-env/fbatch/fbatch_lineage.py", "");
    for name in ["bin", "lib", "pyvenv.cfg"] {
        let target = PathBuf::from(&real).canonicalize().unwrap().join(name);
        std::os::unix::fs::symlink(target, s.root.join(".fbatch/analysis-env").join(name)).unwrap();
    }
    s
}

/// Makes the agent submit `notebook` in the step or step and round that `when` names.
fn agent_writes(s: &Scenario, when: &str, notebook: &str) {
    fs::write(s.trace.join(format!("{when}.py")), notebook).unwrap();
}

fn broken() -> String {
    VALID.replace("[\"celsius\"].corr", "[\"degrees\"].corr")
}

fn events(s: &Scenario) -> Vec<Value> {
    let journal: Value = serde_yaml::from_str(&s.read(JOURNAL)).unwrap();
    journal["events"].as_array().cloned().unwrap_or_default()
}

fn check_valid_notebook(s: &Scenario) {
    agent_writes(s, "write", VALID);

    s.fbatch(&["run"], 0);

    assert_eq!(s.starts().len(), 2);
    assert_eq!(s.run_file("ice/notebook.py"), VALID);
    assert_eq!(
        s.read(DESIGN),
        format!(
            "{}next_action: {{}}\n",
            HEAD.replace("in_review", "analyzing")
        )
    );

    let events = events(s);
    let kinds: Vec<_> = events
        .iter()
        .map(|event| event["type"].as_str().unwrap())
        .collect();
    assert_eq!(
        kinds[..5],
        ["observe", "observe", "evidence", "evidence", "question"]
    );
    assert_eq!(
        [&events[2]["id"], &events[2]["metadata"]["direction"]],
        ["ICE-H01-E03", "supports"]
    );
    assert_eq!(events.last().unwrap()["content"], "Is one week enough?");

    let session: Value =
        serde_json::from_str(&s.run_file("ice/__marimo__/session/notebook.py.json")).unwrap();
    assert_eq!(session["cells"].as_array().unwrap().len(), 8);
    has(&s.summary(), "intent: confirmatory · verdict: supports");
    has(&s.summary(), "executed by fbatch");
    has(&prompt(s, 1), "Review in full.");
    assert!(!s.summary().contains("Needs you"));
    assert_eq!(s.git(&["status", "--porcelain"]), "");
}

fn check_repaired_notebook(s: &Scenario) {
    agent_writes(s, "write", VALID);
    agent_writes(s, "write-1", &broken());

    s.fbatch(&["run"], 0);

    for part in [
        "This is repair 1 of 3.",
        "cell 4 (analysis): ",
        "KeyError",
        "[\"degrees\"].corr",
    ] {
        has(&prompt(s, 1), part);
    }
    has(
        &s.run_file("lessons.md"),
        "## Needed a repair, as the notebook is invalid: cell 4",
    );
    has(
        &s.run_file("lessons.md"),
        "which says: Named the column rightly.",
    );
    assert_eq!(s.starts().len(), 3);
    assert_eq!(s.run_file("ice/notebook.py"), VALID);
}

fn check_unrepaired_notebook(s: &Scenario) {
    agent_writes(s, "write", &broken());

    s.fbatch(&["run"], 1);

    has(&prompt(s, 3), "This is repair 3 of 3.");
    has(
        &s.summary(),
        "**Cause:** after 4 rounds, the notebook is invalid: cell 4",
    );
    assert_eq!(s.starts().len(), 4);
    assert_eq!(s.read(DESIGN), format!("{HEAD}next_action: {{}}\n"));
    assert!(!s.root.join(JOURNAL).exists());

    let job_dir = s.runs()[0].join("ice");
    assert!(job_dir.is_dir());
    assert!(!job_dir.join("notebook.py").exists());
}

#[test]
fn a_valid_notebook_ends_in_the_journal() {
    check_valid_notebook(&with_stand_ins());
}

#[test]
fn a_broken_notebook_is_repaired_though_marimo_exits_0() {
    check_repaired_notebook(&with_stand_ins());
}

#[test]
fn three_repairs_are_all_that_a_notebook_gets() {
    check_unrepaired_notebook(&with_stand_ins());
}

#[test]
#[ignore = "needs marimo; .ci/run installs it"]
fn real_marimo_runs_a_valid_notebook() {
    let mut s = with_marimo();
    // marimo would put its session under this.
    let prefix = s.base().join("tmp").display().to_string();
    s.variables.push(("PYTHONPYCACHEPREFIX".into(), prefix));
    check_valid_notebook(&s);
    let contents: Vec<_> = events(&s)
        .into_iter()
        .map(|event| event["content"].clone())
        .collect();
    assert_eq!(
        contents[..3],
        [
            "Loaded 8 days.",
            "Kept 7 days.",
            "The correlation is 1.00.\nr = 1.00 & the threshold < r"
        ]
    );
    assert_eq!(contents[4], "Do weekends explain it?");
}

#[test]
#[ignore = "needs marimo; .ci/run installs it"]
fn real_marimo_shows_an_error_that_is_repaired() {
    check_repaired_notebook(&with_marimo());
}

#[test]
#[ignore = "needs marimo; .ci/run installs it"]
fn real_marimo_refuses_a_notebook_that_stays_broken() {
    check_unrepaired_notebook(&with_marimo());
}

#[test]
fn cells_and_results_are_held_to_the_contract_and_a_contradiction_needs_you() {
    let s = with_stand_ins();
    agent_writes(&s, "write-1", &VALID.replacen("@app.cell", "", 1));
    agent_writes(
        &s,
        "write-2",
        &VALID
            .replace("df_clean = ", "tidy = ")
            .replace("len(df_clean)", "len(tidy)"),
    );
    agent_writes(
        &s,
        "write-3",
        &format!("{VALID}# then: s/positive/upward/\n"),
    );
    agent_writes(
        &s,
        "write-4",
        &format!("{VALID}# then: s/supported/rejected/\n"),
    );

    s.fbatch(&["run"], 0);

    has(&prompt(&s, 1), "it has 7 cells, and must have 8");
    has(&prompt(&s, 2), "cell 3 (data_prep) must use `df_clean`");
    has(&prompt(&s, 3), "`results.observed_direction` is \"upward\"");
    assert_eq!(
        s.run_file("lessons.md")
            .matches("## Needed a repair")
            .count(),
        3
    );
    has(
        &s.summary(),
        "### Look at: Ice\n\n**Why:** the results contradict the hypothesis",
    );
}

#[test]
fn a_reviews_fix_is_executed_and_one_that_breaks_is_not_taken() {
    let s = with_stand_ins();
    let fixed = format!("{VALID}# then: s/high/ambiguous/\n");
    agent_writes(&s, "write", VALID);
    agent_writes(&s, "review", &fixed);

    s.fbatch(&["run"], 0);

    has(&s.summary(), "**Why:** the results are ambiguous");
    assert_eq!(s.run_file("ice/notebook.py"), fixed);
    has(&s.read(JOURNAL), "type: evidence");
    assert!(!s.read(JOURNAL).contains("direction"));

    let s = with_stand_ins();
    agent_writes(&s, "write", VALID);
    agent_writes(&s, "review", &broken());

    s.fbatch(&["run"], 0);

    has(
        &s.summary(),
        "**Why:** after 2 rounds, the notebook is invalid",
    );
    assert_eq!(s.starts().len(), 3);
    assert_eq!(s.run_file("ice/notebook.py"), VALID);
}

#[test]
fn only_allowed_packages_are_installed_and_settings_are_followed() {
    let s = with_stand_ins();
    agent_writes(
        &s,
        "write",
        &VALID.replace(
            "    import numpy",
            "    import yaml, requests\n    import numpy",
        ),
    );
    s.write(
        DESIGN,
        format!("{HEAD}methodology: {{package: sklearn + prophet}}\nnext_action: batch_execute\n"),
    );
    s.write(
        ".insight/rules/package_allowlist.yaml",
        "allowed_packages: {pandas: pandas, sklearn: scikit-learn, yaml: PyYAML, x: x}",
    );
    s.write(
        ".insight/config.yaml",
        "batch: {notebook_dir: books, lib_dir: lib}",
    )
    .write("books/ICE-H01/notebook.py", "mine");
    s.write("lib/helpers.py", "")
        .write("lib/CATALOG.md", "helpers.load reads the sales");
    has(
        &s.fbatch(&["run"], 0).stderr,
        "not on the allowlist, so not installed: `prophet`",
    );
    assert_eq!(
        s.read(s.trace.join("installed")),
        "marimo\npandas\nscikit-learn\nPyYAML\n"
    );
    has(
        &prompt(&s, 0),
        "lib: helpers.py\n\nhelpers.load reads the sales",
    );
    assert_eq!(s.read("books/ICE-H01/notebook.py"), "mine");
    assert_eq!(
        s.read("books/ICE-H01/notebook_2.py"),
        s.run_file("ice/notebook.py")
    );
    has(&s.git(&["status", "--porcelain"]), &format!(" M {DESIGN}"));
}

#[test]
fn bad_settings_are_found_before_anything_is_paid_for() {
    let allowlist = ".insight/rules/package_allowlist.yaml";
    for (path, content, message) in [
        (
            ".insight/config.yaml",
            "batch: {notebook_dir: ../out}",
            "not inside the project",
        ),
        (
            ".insight/config.yaml",
            "batch: {lib_dir: link/lib}",
            "not inside the project",
        ),
        (
            allowlist,
            "allowed_packages: {a: --pre}",
            "no package's name",
        ),
        (
            allowlist,
            "allowed_packages: {a: a.whl}",
            "no package's name",
        ),
        (JOURNAL, "events: [", "ICE-H01_journal.yaml"),
    ] {
        let s = with_stand_ins();
        std::os::unix::fs::symlink(&s.trace, s.root.join("link")).unwrap();
        has(&s.write(path, content).fbatch(&["run"], 1).stderr, message);
        assert!(s.starts().is_empty());
        assert!(s.read(DESIGN).contains("batch_execute"));
    }

    let s = project();
    has(&s.fbatch(&["run"], 1).stderr, "needs `python3` or `uv`");
    assert!(s.starts().is_empty());
}

#[test]
fn a_command_runs_it_only_when_asked_and_a_crash_adds_no_event_twice() {
    let mut s = with_stand_ins();
    agent_writes(&s, "write", VALID);
    stand_in::configure(&s, "command", AGENT, "", "");
    assert_eq!(s.json(&["list"])["items"][0]["recipe"], Value::Null);

    let earlier = "events:\n  - id: ICE-H01-E07  # mine\n    type: hypothesize\n";
    s.write(
        DESIGN,
        format!("{HEAD}next_action: {{type: batch_execute, recipe: analysis}}\n"),
    )
    .write(JOURNAL, earlier);
    // A journal that breaks meanwhile holds up archiving, so all of it is left for the crashes.
    stand_in::configure(
        &s,
        "command",
        &format!("echo '- [' >> {JOURNAL}\n{AGENT}"),
        "",
        "",
    );
    has(&s.fbatch(&["run"], 1).stderr, "ICE-H01_journal.yaml");

    s.write(JOURNAL, earlier);

    let crashes = (1..).take_while(|point: &u32| {
        s.variables = vec![("FBATCH_CRASH_AT".to_owned(), point.to_string())];
        s.spawn(&["run"]).wait().status.is_none()
    });

    assert!(crashes.count() > 2 || !cfg!(debug_assertions));

    let ids: Vec<_> = events(&s)
        .into_iter()
        .map(|event| event["id"].clone())
        .collect();
    assert_eq!(
        ids,
        [7, 8, 9, 10, 11].map(|number| json!(format!("ICE-H01-E{number:02}")))
    );
    assert!(s.read(JOURNAL).starts_with(earlier));
    assert!(s.read(DESIGN).contains("analyzing"));
    assert_eq!(s.starts().len(), 2);
}
