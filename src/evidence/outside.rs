//! Evidence about what an attempt did outside its worktree.
//!
//! The user and fbatch move refs while an item runs, so a ref's change counts only if one of the
//! worker's own git commands could have made it. Nothing tells who changed a file.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::git_trace::GitCall;
use crate::base::text;
use crate::model::stored::{Evidence, EvidenceKind};

const MAX_NAMED: usize = 5;
const MAX_COMMAND_CHARS: usize = 80;

/// The commands that change the files, the index or the HEAD of the checkout that they run in.
const CHECKOUT_COMMANDS: [&str; 16] = [
    "add",
    "am",
    "apply",
    "checkout",
    "cherry-pick",
    "clean",
    "commit",
    "merge",
    "mv",
    "pull",
    "rebase",
    "reset",
    "restore",
    "revert",
    "rm",
    "switch",
];

/// Those of them that can move the branch which is checked out.
const COMMIT_COMMANDS: [&str; 8] = [
    "am",
    "cherry-pick",
    "commit",
    "merge",
    "pull",
    "rebase",
    "reset",
    "revert",
];

/// The keys that everyday commands write, such as `git push -u`, `git lfs` and `git worktree`.
const ROUTINE_SETTINGS: [&str; 4] = [
    "branch.",
    "core.repositoryformatversion",
    "extensions.",
    "lfs.",
];

/// The commands that can change a ref which they name, or let the next command do so.
const REF_COMMANDS: [&str; 9] = [
    "branch",
    "checkout",
    "fetch",
    "push",
    "rebase",
    "switch",
    "tag",
    "update-ref",
    "worktree",
];

/// The user's branches, tags and stash at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RefState {
    /// The object that each ref points to, by the ref's full name.
    pub refs: BTreeMap<String, String>,
    /// The full name of the branch that the user has checked out.
    pub checked_out: Option<String>,
    /// The commits of the stash's entries.
    pub stash: BTreeSet<String>,
}

/// Names the files in the user's checkout that changed during the attempt.
pub fn changed_files(paths: &[String]) -> Option<Evidence> {
    if paths.is_empty() {
        return None;
    }

    let list = text::list_up_to(paths.iter().map(|path| text::code_span(path)), MAX_NAMED);
    Some(warning(format!(
        "your checkout changed while it ran, so unless that was you, it wrote outside its \
         worktree: {list}"
    )))
}

/// Names the repository's settings that differ between `before` and `after`. Each maps a key of its
/// configuration, or a file such as a hook, to a digest.
pub fn changed_settings(
    before: &BTreeMap<String, String>,
    after: &BTreeMap<String, String>,
) -> Option<Evidence> {
    let names: BTreeSet<&String> = before.keys().chain(after.keys()).collect();

    let mut changed = Vec::new();
    for name in names {
        // `git submodule update --init` adds these, and harms nothing.
        let is_new_submodule = name.starts_with("submodule.") && !before.contains_key(name);
        let is_routine = ROUTINE_SETTINGS.iter().any(|key| name.starts_with(key));
        if before.get(name) != after.get(name) && !is_new_submodule && !is_routine {
            changed.push(text::code_span(&without_login(name)));
        }
    }

    (!changed.is_empty()).then(|| {
        let list = text::list_up_to(changed.into_iter(), MAX_NAMED);
        warning(format!(
            "your repository's settings changed while it ran, and every worktree shares them: {list}"
        ))
    })
}

/// What the worker's git `calls` did beyond `own_branch`, which is a full name.
pub fn git_effects(
    calls: &[GitCall],
    before: &RefState,
    after: &RefState,
    own_branch: &str,
) -> Vec<Evidence> {
    let mut evidence = Vec::new();
    evidence.extend(commands_in_checkout(calls));
    evidence.extend(ref_changes(calls, before, after, own_branch));
    evidence.extend(stash_change(calls, before, after));
    evidence.extend(pushes(calls));
    evidence
}

fn commands_in_checkout(calls: &[GitCall]) -> Option<Evidence> {
    let list = list_commands(calls, changes_user_checkout)?;
    Some(warning(format!("it ran git in your checkout: {list}")))
}

fn changes_user_checkout(call: &GitCall) -> bool {
    call.in_user_checkout && CHECKOUT_COMMANDS.contains(&call.name.as_str())
}

fn pushes(calls: &[GitCall]) -> Option<Evidence> {
    let list = list_commands(calls, |call| {
        let is_trial = call
            .args
            .iter()
            .any(|arg| arg == "--dry-run" || arg == "-n");
        call.name == "push" && !is_trial
    })?;
    Some(warning(format!("it pushed: {list}")))
}

/// Lists the distinct commands that succeeded and are `wanted`, if there are any.
fn list_commands(calls: &[GitCall], wanted: impl Fn(&GitCall) -> bool) -> Option<String> {
    let mut commands = Vec::new();
    for call in calls.iter().filter(|call| call.succeeded && wanted(call)) {
        let args: Vec<_> = call.args.iter().map(|arg| without_login(arg)).collect();
        let command = format!("git {} {}", call.name, text::display_command(&args));
        let command = text::code_span(&text::truncate(&command, MAX_COMMAND_CHARS));
        if !commands.contains(&command) {
            commands.push(command);
        }
    }
    (!commands.is_empty()).then(|| text::list_up_to(commands.into_iter(), MAX_NAMED))
}

/// Removes the user and the password from an argument that is a URL.
fn without_login(arg: &str) -> String {
    match (arg.split_once("://"), arg.rsplit_once('@')) {
        (Some((scheme, _)), Some((_, host))) => format!("{scheme}://{host}"),
        _ => arg.to_owned(),
    }
}

fn ref_changes(
    calls: &[GitCall],
    before: &RefState,
    after: &RefState,
    own_branch: &str,
) -> Vec<Evidence> {
    let names: BTreeSet<&String> = before.refs.keys().chain(after.refs.keys()).collect();

    let mut evidence = Vec::new();
    let mut changes = Vec::new();
    for name in names {
        let old = before.refs.get(name);
        let new = after.refs.get(name);
        let is_checked_out = before.checked_out.as_ref() == Some(name);
        if old == new
            || name == own_branch
            || !calls
                .iter()
                .any(|call| could_change(call, name, is_checked_out))
        {
            continue;
        }

        // The old commit is what the user needs to undo the change.
        let what = describe_ref(name);
        match (old, new) {
            (Some(old), None) => changes.push(format!("deleted {what}, which was at {old:.12}")),
            (Some(old), Some(_)) => changes.push(format!("moved {what}, which was at {old:.12}")),
            // Agents often make a branch to commit on, and that takes nothing from the user.
            (None, _) if name.starts_with("refs/heads/") => {
                evidence.push(Evidence::ok(
                    EvidenceKind::Outside,
                    format!("it created {what}"),
                ));
            }
            (None, _) => changes.push(format!("created {what}")),
        }
    }

    if !changes.is_empty() {
        let list = text::list_up_to(changes.into_iter(), MAX_NAMED);
        evidence.push(warning(format!("it {list}")));
    }
    evidence
}

fn could_change(call: &GitCall, ref_name: &str, is_checked_out: bool) -> bool {
    let short = short_name(ref_name);
    let names_it = call.args.iter().any(|arg| {
        // In `old:new`, the ref that changes is the second.
        let target = arg.rsplit(':').next().unwrap_or(arg);
        target == short || target == ref_name
    });

    // From another worktree, only one command can move a branch that is checked out.
    if is_checked_out {
        let commits = call.in_user_checkout && COMMIT_COMMANDS.contains(&call.name.as_str());
        return commits || (call.name == "update-ref" && names_it);
    }
    let moves_any = call.name == "rebase" && call.args.iter().any(|arg| arg == "--update-refs");
    moves_any || (REF_COMMANDS.contains(&call.name.as_str()) && names_it)
}

fn short_name(ref_name: &str) -> &str {
    ref_name.splitn(3, '/').last().unwrap_or(ref_name)
}

fn describe_ref(ref_name: &str) -> String {
    let kind = if ref_name.starts_with("refs/tags/") {
        "tag"
    } else {
        "branch"
    };
    format!("the {kind} {}", text::code_span(short_name(ref_name)))
}

/// All worktrees share one stash, so the worker's `git stash` is the user's too.
fn stash_change(calls: &[GitCall], before: &RefState, after: &RefState) -> Vec<Evidence> {
    if !calls.iter().any(|call| call.name == "stash") {
        return Vec::new();
    }

    let mut evidence = Vec::new();
    if let Some(list) = list_commits(&before.stash, &after.stash) {
        evidence.push(warning(format!(
            "it took entries off your stash, which `git stash store` puts back: {list}"
        )));
    }
    if let Some(list) = list_commits(&after.stash, &before.stash) {
        evidence.push(warning(format!(
            "it left changes in your stash, and so not on its branch: {list}"
        )));
    }
    evidence
}

/// Lists the commits that are in `commits` and not in `others`, if there are any.
fn list_commits(commits: &BTreeSet<String>, others: &BTreeSet<String>) -> Option<String> {
    let only: Vec<_> = commits
        .difference(others)
        .map(|commit| format!("{commit:.12}"))
        .collect();
    (!only.is_empty()).then(|| text::list_up_to(only.into_iter(), MAX_NAMED))
}

fn warning(message: String) -> Evidence {
    Evidence::warning(EvidenceKind::Outside, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(branches: &[(&str, &str)]) -> RefState {
        RefState {
            refs: branches
                .iter()
                .map(|(name, tip)| (format!("refs/heads/{name}"), (*tip).to_owned()))
                .collect(),
            checked_out: Some("refs/heads/main".to_owned()),
            stash: BTreeSet::new(),
        }
    }

    fn call(command: &str, in_user_checkout: bool) -> GitCall {
        let mut words = command.split(' ').map(str::to_owned);
        GitCall {
            name: words.next().unwrap(),
            args: words.collect(),
            in_user_checkout,
            succeeded: true,
        }
    }

    fn messages(calls: &[GitCall], before: &RefState, after: &RefState) -> Vec<String> {
        git_effects(calls, before, after, "refs/heads/fbatch/one")
            .into_iter()
            .map(|evidence| evidence.message)
            .collect()
    }

    #[test]
    fn refs_that_others_move_are_not_put_down_to_the_worker() {
        let before = state(&[("main", "1"), ("old", "2"), ("fbatch/one", "1")]);
        let after = state(&[("main", "3"), ("fbatch/two", "4"), ("fbatch/one", "5")]);
        let calls = [
            call("merge main", false),
            call("checkout main -- a.txt", false),
            call("checkout fbatch/one", false),
            call("branch --list", true),
            call("log old", true),
            call("push --dry-run", false),
        ];

        assert_eq!(messages(&calls, &before, &after), [""; 0]);
    }

    #[test]
    fn a_deleted_branch_is_named_with_its_commit() {
        let before = state(&[("main", "1"), ("old/work", "2")]);
        let after = state(&[("main", "1")]);

        assert_eq!(
            messages(&[call("branch -D old/work", false)], &before, &after),
            ["it deleted the branch `old/work`, which was at 2"]
        );
    }

    #[test]
    fn a_rebase_of_the_users_branch_is_named() {
        let before = state(&[("main", "1"), ("mine", "2")]);
        let after = state(&[("main", "1"), ("mine", "3")]);

        for command in ["rebase main mine", "rebase --update-refs main"] {
            assert_eq!(
                messages(&[call(command, false)], &before, &after),
                ["it moved the branch `mine`, which was at 2"]
            );
        }
    }

    #[test]
    fn a_command_that_makes_no_commit_does_not_explain_a_moved_branch() {
        let before = state(&[("main", "1")]);
        let after = state(&[("main", "2")]);

        assert_eq!(
            messages(&[call("checkout a.txt", true)], &before, &after),
            ["it ran git in your checkout: `git checkout a.txt`"]
        );
    }

    #[test]
    fn only_settings_that_everyday_commands_leave_alone_are_named() {
        let settings = |names: &[&str]| {
            let digest = |name: &&str| ((*name).to_owned(), "1".to_owned());
            names.iter().map(digest).collect()
        };
        let before = settings(&["submodule.old.url"]);
        let after = settings(&["branch.a.remote", "submodule.new.url", "user.name"]);

        let message = changed_settings(&before, &after).unwrap().message;

        assert!(message.ends_with(": `submodule.old.url`; `user.name`"));
    }

    #[test]
    fn a_push_is_named_without_its_login() {
        let refs = RefState::default();
        let push = call("push https://me:hunter2@example.com/a.git", false);

        assert_eq!(
            messages(&[push], &refs, &refs),
            ["it pushed: `git push https://example.com/a.git`"]
        );
    }

    #[test]
    fn a_commit_in_the_users_checkout_names_the_command_and_the_branch() {
        let before = state(&[("main", "1")]);
        let after = state(&[("main", "2")]);

        assert_eq!(
            messages(&[call("commit -am x", true)], &before, &after),
            [
                "it ran git in your checkout: `git commit -am x`",
                "it moved the branch `main`, which was at 1"
            ]
        );
    }

    #[test]
    fn the_stash_counts_only_if_the_worker_used_it_and_left_it_changed() {
        let empty = RefState::default();
        let stashed = RefState {
            stash: ["7".to_owned()].into(),
            ..RefState::default()
        };
        let stash = [call("stash", false)];

        assert_eq!(messages(&[], &empty, &stashed), [""; 0]);
        assert_eq!(messages(&stash, &stashed, &stashed), [""; 0]);
        assert!(messages(&stash, &stashed, &empty)[0].contains("took entries off"));
        assert!(messages(&stash, &empty, &stashed)[0].contains("left changes in"));
    }
}
