//! Recipes, iterations and `each`, with their tasks spread over machines.

use std::fs;

use crate::cluster_hub::{Hub, LONG_LEASE, RECORD_MACHINE, RUN_REMOTELY};
use crate::scenario::Scenario;

#[test]
#[ignore = "needs nats-server"]
fn the_steps_of_a_recipe_see_each_others_work_and_only_the_work_is_checked() {
    let s = Scenario::new();
    // Each judge waits for the other, so they must be on different machines.
    let script = r#"echo "$FBATCH_STEP $FBATCH_ROUND"; touch "$T/$FBATCH_STEP$FBATCH_ROUND"
        case $FBATCH_STEP in
        analyst) echo "notes $FBATCH_ROUND" > "$FBATCH_OUT/notes.txt"; exit ;;
        reviewer) hold fact_checker$FBATCH_ROUND ;;
        fact_checker) hold reviewer$FBATCH_ROUND; cat "$FBATCH_OUT/../analyst/notes.txt" ;;
        esac
        [ $FBATCH_ROUND = 2 ] && ok=true || ok=false; echo "{\"approved\": $ok}" > "$FBATCH_RESULT""#;
    s.program("check", "echo $FBATCH_STEP >> $T/checked");
    s.configure(script, "", "check = [\"check\"]");
    let hub = Hub::with_lease(&s, LONG_LEASE);
    let _machines = ["one", "two"].map(|name| hub.machine(name, &[]));

    s.inbox("# Tea\nrecipe: assess\n").fbatch(RUN_REMOTELY, 0);
    assert_eq!(s.run_file("tea/analysis.md"), "analyst 2\n");
    assert_eq!(
        s.run_file("tea/round-2/fact_checker/output.md"),
        "fact_checker 2\nnotes 2\n"
    );
    assert_eq!(s.read(s.trace.join("checked")), "analyst\nanalyst\n");
    assert!(s.summary().contains("on one; two"), "{}", s.summary());
}

fn recipe_with_check(check: &str) -> String {
    format!("---\ncheck: [{check}]\nartifacts: {{page.html: kept.html}}\n---\nBuild it.\n")
}

#[test]
#[ignore = "needs nats-server"]
fn a_recipes_check_is_the_machines_own() {
    let s = Scenario::new();
    s.worker("echo page > page.html");

    s.write("recipes/site.md", recipe_with_check("touch, theirs"));
    let hub = Hub::with_lease(&s, LONG_LEASE);
    fs::write(
        format!("{}/recipes/site.md", hub.clone_for("one")),
        recipe_with_check("cat, page.html"),
    )
    .unwrap();
    let _machine = hub.machine("one", &[]);
    s.write("recipes/new.md", recipe_with_check("touch, theirs"))
        .commit();

    s.inbox("# Known\nrecipe: site\n\n# Unknown\nrecipe: new\n")
        .fbatch(RUN_REMOTELY, 1);
    assert_eq!(s.started(), ["Known"]);
    assert_eq!(s.run_file("known/kept.html"), "page\n");

    let summary = s.summary();
    assert!(summary.contains("checked by `cat page.html`"), "{summary}");
    assert!(summary.contains("have no check for"), "{summary}");
}

#[test]
#[ignore = "needs nats-server"]
fn iterations_run_side_by_side_each_on_its_branch() {
    let s = Scenario::new();
    s.worker(&format!(
        "{RECORD_MACHINE}touch $T/$FBATCH_ITERATION; hold 1; hold 2; echo $FBATCH_ITERATION | tee mine.txt"
    ));
    let hub = Hub::with_lease(&s, LONG_LEASE);
    let _machines = ["one", "two"].map(|name| hub.machine(name, &[]));

    s.inbox("# Try\niterations: 2\nconcurrency: 2\n")
        .fbatch(RUN_REMOTELY, 0);
    assert_ne!(hub.calls()[0], hub.calls()[1]);

    for number in [1, 2] {
        assert_eq!(
            s.run_file(&format!("try/iteration-{number}/output.md")),
            format!("{number}\n")
        );
        assert_eq!(
            s.git(&["show", &format!("fbatch/try-iteration-{number}:mine.txt")]),
            format!("{number}\n")
        );
    }
}

#[test]
#[ignore = "needs nats-server"]
fn the_files_of_each_come_back_as_one_branch() {
    let s = Scenario::new();
    let names: Vec<_> = (10..22).map(|number| format!("t/{number}")).collect();

    for name in &names {
        s.write(name, "old\n");
    }
    s.worker(
        r#"while read -r file; do echo new >> $file; done="$done${done:+,}\"$file\""; done < "$FBATCH_FILES"
        echo "{\"processed\": [$done]}" > "$FBATCH_RESULT""#,
    );
    let hub = Hub::with_lease(&s, LONG_LEASE);
    let _machines = ["one", "two"].map(|name| hub.machine(name, &[]));
    s.inbox("# Link\neach: t/*\n").fbatch(RUN_REMOTELY, 0);
    assert_eq!(s.starts().len(), 2);
    assert_eq!(s.read("t/10"), "old\n");
    assert_eq!(s.git(&["branch"]), "  fbatch/link\n* main\n");

    s.fbatch(&["accept", "link"], 0);
    for name in &names {
        assert_eq!(s.read(name), "old\nnew\n", "{name}");
    }
}
