//! Node's and Cargo's ways out of a worktree.

use std::fs;
use std::os::unix::fs::symlink;

use super::{assert_tests_the_branch, provide, set};
use crate::scenario::Scenario;

#[test]
#[ignore = "needs Node.js"]
fn a_workspace_package_comes_from_the_branch_and_others_from_the_parent_folder() {
    let s = Scenario::new();
    provide(&s, "node");
    s.write(".gitignore", "node_modules/\n")
        .write("packages/local/index.js", "exports.level = 1\n")
        .write("node_modules/other/index.js", "")
        .commit();
    fs::create_dir(s.root.join("node_modules/@sea")).unwrap();
    symlink(
        "../../packages/local",
        s.root.join("node_modules/@sea/tide"),
    )
    .unwrap();

    assert_tests_the_branch(
        &s,
        "echo 'exports.level = 2' > packages/local/index.js",
        "echo '(' > packages/local/index.js",
        r#"check = ["node", "-e", "require('other'); require('@sea/tide')"]"#,
    );

    let changed = s.git(&["diff", "--name-only", "main...fbatch/good"]);
    assert_eq!(changed, "packages/local/index.js\n");
}

#[test]
fn a_shared_cargo_directory_gives_way_to_one_that_is_not_committed() {
    for is_configured in [false, true] {
        let mut s = Scenario::new();
        s.write("Cargo.toml", "").write("target/arm.c", "").commit();
        if is_configured {
            s.write(
                "../home/.cargo/config.toml",
                "build.target-dir = \"shared\"\n",
            );
        } else {
            let shared = s.base().join("shared");
            set(&mut s, "CARGO_TARGET_DIR", shared.display());
        }

        assert_tests_the_branch(
            &s,
            r#"touch target/new.c "$CARGO_TARGET_DIR/built""#,
            "touch other.rs",
            r#"check = ["sh", "-c", "test -f $CARGO_TARGET_DIR/built"]"#,
        );

        let changed = s.git(&["diff", "--name-only", "main...fbatch/good"]);
        assert_eq!(changed, "target/new.c\n");
    }
}
