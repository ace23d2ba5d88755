//! Several branches in one command, or in one save of the summary.

use super::{
    WRITES_A_FILE, assert_has, branches, check_count, configure, move_count, on_main, with_branches,
};
use crate::scenario::{Scenario, headings};

#[test]
fn all_that_pass_together_land_in_one_move_and_the_rest_are_named() {
    let s = Scenario::new();
    let script = format!(
        r#"{WRITES_A_FILE}
        case $FBATCH_TITLE in
        First|Second) echo "$FBATCH_TITLE" > README.md;;
        Marked) printf '<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n' > notes.c;;
        Broken) exit 1;;
        esac"#
    );
    configure(&s, &script, "merge");
    let titles = [
        "Left", "First", "Right", "Second", "Marked", "Broken", "Last",
    ];
    s.inbox(headings(&titles)).fbatch(&["run"], 1);

    let said = s.fbatch(&["accept", "--all"], 1).stdout;

    assert_has(
        &said,
        &[
            "“Last” was merged into `main`",
            "“Right” was not merged: on the merged result",
            "“Second” was not merged: fbatch/second conflicts with main in README.md",
            "“Marked” was left out: it has a warning",
            "“Broken” was left out",
        ],
    );
    assert_eq!(on_main(&s), ["First", "Last", "Left"]);
    assert_eq!(move_count(&s), 1);
    assert_eq!(branches(&s), ["broken", "marked", "right", "second"]);

    s.fbatch(&["reject", "right", "second"], 0);
    s.fbatch(&["accept", "--all"], 0);
    assert_eq!(branches(&s), ["broken", "marked"]);
}

#[test]
fn a_wrong_id_among_several_decides_nothing() {
    let s = with_branches(&["One", "Two"], "merge");

    s.fbatch(&["accept", "one", "nonesuch"], 2);
    s.fbatch(&["reject", "one", "nonesuch"], 2);
    s.fbatch(&["accept"], 2);
    assert_eq!(branches(&s), ["one", "two"]);

    let said = s.json(&["accept", "two", "one", "fbatch/two"]);
    let results = said["results"].as_array().unwrap();
    assert_eq!(results.len(), 2);
    assert_eq!(results[0]["branch"], "fbatch/two");
    assert_eq!(results[1]["ok"], true);
}

#[test]
fn ticks_that_are_saved_together_share_a_check_and_a_move() {
    let s = with_branches(&["One", "Two", "Three"], "squash");
    let checks = check_count(&s);
    for _ in 0..3 {
        s.tick("Accept", "");
    }

    s.fbatch(&["run"], 0);

    assert_eq!(on_main(&s), ["One", "Three", "Two"]);
    assert_eq!((check_count(&s), move_count(&s)), (checks + 1, 1));
}

#[test]
fn a_file_in_the_way_stops_only_the_branch_that_changes_it() {
    let s = with_branches(&["One", "Two"], "merge");
    s.write("One.txt", "unsaved thoughts\n");

    let said = s.fbatch(&["accept", "one", "two"], 1).stdout;

    assert_has(&said, &["in the way, in One.txt"]);
    assert_eq!(on_main(&s), ["Two"]);
    assert_eq!(s.read("One.txt"), "unsaved thoughts\n");
}

#[test]
fn a_commit_that_cannot_be_signed_stops_only_its_own_branch() {
    let s = with_branches(&["One", "Two", "Three"], "merge");
    s.git(&["config", "commit.gpgSign", "true"]);
    s.program(
        "gpg",
        r#"! grep -q '^Two$' || exit 1
        printf '\n[GNUPG:] SIG_CREATED \n' >&2
        printf -- '-----BEGIN PGP SIGNATURE-----\nx\n-----END PGP SIGNATURE-----\n'"#,
    );

    let said = s.fbatch(&["accept", "--all"], 1).stdout;

    assert!(!said.contains("kept moving"), "{said}");
    assert_eq!(on_main(&s), ["One", "Three"]);
}
