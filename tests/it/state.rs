//! A project that an earlier version left behind still opens whole. `fixtures/state` is never changed, only added to.

use std::path::Path;

use crate::scenario::Scenario;

#[test]
fn a_ledger_of_format_1_opens_whole() {
    let s = Scenario::outside_git();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/state/v1");
    for file in walkdir::WalkDir::new(&fixture)
        .into_iter()
        .map(Result::unwrap)
        .filter(|file| file.path().is_file())
    {
        let name = file
            .path()
            .strip_prefix(&fixture)
            .unwrap()
            .to_str()
            .unwrap();
        s.write(
            &name.replace("ledger.jsonl", ".fbatch/ledger.jsonl"),
            std::fs::read(file.path()).unwrap(),
        );
    }
    assert!(!s.fbatch(&["status"], 0).stderr.contains("damaged"));
    for (id, state) in [
        ("chart", "completed"),
        ("ask", "completed"),
        ("branch", "completed"),
        ("power", "completed"),
        ("brittle", "failed"),
        ("unwanted", "cancelled"),
        ("vanished", "skipped"),
    ] {
        assert_eq!(s.json(&["show", id])["state"], state, "{id}");
    }
    // An entry's identity is stored, so the same words must still give the same key.
    let ledger = s.read(".fbatch/ledger.jsonl");
    let done = s
        .worker("")
        .inbox("- Draw the chart\n  id: chart\n- New\n")
        .spawn(&["run"])
        .wait();
    assert!(
        done.stderr.contains("has completed before"),
        "{}",
        done.stderr
    );
    assert!(!done.stderr.contains("damaged"), "{}", done.stderr);
    assert_eq!(s.started(), ["New"]);
    assert!(s.read(".fbatch/ledger.jsonl").starts_with(&ledger));
}
