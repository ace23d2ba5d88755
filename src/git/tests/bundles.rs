//! Carrying a branch to another clone and back.

use super::{TestRepo, strings};
use crate::git::{Bundles, GitError, WorktreeSpec, Worktrees};

#[test]
fn work_that_is_done_in_another_clone_comes_back_as_a_branch() {
    let coordinator = TestRepo::new();
    coordinator.git("clone -q . ../machine");
    coordinator.write("later", "x").commit_all();
    let machine = TestRepo::at(&coordinator.root.join("../machine"));
    let coordinator_repo = coordinator.repo();
    let machine_repo = machine.repo();
    let local = Bundles::new(&coordinator_repo);
    let remote = Bundles::new(&machine_repo);

    let spec = coordinator.spec("one");
    let base = local.export_branch(&spec).unwrap();
    let known = local.common_ancestor([&remote.known_commits()[..]].into_iter());
    assert_eq!(known, Some(machine.git("rev-parse HEAD")));
    let outbound = coordinator.root.join("../outbound");
    local
        .create(&base.tip, known.as_deref(), &outbound)
        .unwrap();

    let remote_spec = WorktreeSpec {
        inputs: strings(&["design.md"]),
        ..machine.spec("job")
    };
    machine.write("../inputs/design.md", "draft");
    remote.unpack(&base.tip, &outbound).unwrap();
    remote
        .create_remote_worktree(&remote_spec, &base, &machine.root.join("../inputs"))
        .unwrap();
    let (worktree, inside) = machine.open(&machine.spec("job"));
    assert_eq!(inside.read("later"), "x");
    assert_eq!(inside.read("design.md"), "draft");

    inside.write("work", "x");
    let tip = worktree.commit_changes("Work").unwrap().unwrap().tip;
    let inbound = coordinator.root.join("../inbound");
    remote.create(&tip, Some(&base.tip), &inbound).unwrap();
    Worktrees::new(&machine_repo)
        .discard(&remote_spec.branch)
        .unwrap();
    assert_eq!(machine.git("branch"), "* main");

    local.unpack(&tip, &inbound).unwrap();
    for _repeat in 0..2 {
        let branch = local
            .import_branch(&spec.branch, &base, &tip)
            .unwrap()
            .unwrap();
        assert_eq!(branch.tip, tip);
        assert_eq!(branch.target.as_deref(), Some("main"));
    }
    assert_eq!(coordinator.git("diff --name-only main fbatch/one"), "work");
}

#[test]
fn only_a_full_commit_id_is_unpacked() {
    let project = TestRepo::new();

    let error = Bundles::new(&project.repo())
        .unpack("--all", &project.root)
        .unwrap_err();

    assert!(matches!(error, GitError::InvalidCommitId(_)), "{error}");
}
