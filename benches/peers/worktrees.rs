//! Items that each change one line on a branch of their own, in a large repository.

use crate::compare::{alternate, median, programs};
use crate::project::Project;

const ROUNDS: usize = 3;
const FILES: usize = 20_000;
const ITEMS: usize = 8;

/// Commits the same changes with a new worktree for each.
const PLAIN_GIT: &str = r#"for n in $(seq "$1"); do
    git worktree add -q -b "plain$n" "$HOME/w"
    echo x > "$HOME/w/$n.txt"
    git -C "$HOME/w" add -A
    git -C "$HOME/w" commit -qm "$n"
    git worktree remove "$HOME/w"
done"#;

pub fn large_repository() {
    let mut ratios = Vec::new();
    let this_build = programs().remove(0);

    let [per_item] = alternate(ROUNDS, &mut programs(), |program, _| {
        let project = large_project();
        project.queue(0..ITEMS);
        let seconds = project.time(&[program, "run"]);
        assert_eq!(project.completed(), ITEMS);

        if *program == this_build {
            let script = project.time(&["sh", "-ec", PLAIN_GIT, "sh", &ITEMS.to_string()]);
            ratios.push(seconds / script);
        }
        [seconds / ITEMS as f64]
    });

    println!("  an item in {FILES} files: {}", per_item.show(2, "s"));
    println!("  {:.2} x a script with plain git", median(ratios));
}

fn large_project() -> Project {
    let project = Project::new(
        "concurrency = 1",
        r#"["sh", "-c", "echo x > \"$FBATCH_TITLE.txt\""]"#,
    );
    project.sh(r#"echo 'workspace = "worktree"' >> fbatch.toml"#);

    let lines = "a line of source\n".repeat(200);
    for number in 0..FILES {
        let path = format!("src/part{}/file{number}.txt", number % 400);
        project.write(&path, &format!("{number}\n{lines}"));
    }
    project.sh("git add -A; git -c gc.autoDetach=false commit -q -m Sources");
    project
}
