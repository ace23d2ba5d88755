//! Tests with real repositories. They read none of the machine's git configuration.

/// Makes a test for each [`Format`] from a function that takes one.
macro_rules! test_every_format {
    ($function:ident) => {
        mod $function {
            use crate::git::tests::Format;

            #[test]
            fn sha1() {
                super::$function(Format::Sha1);
            }

            #[test]
            fn sha256() {
                super::$function(Format::Sha256);
            }

            #[test]
            #[ignore = "needs git 2.45 or newer"]
            fn reftable() {
                super::$function(Format::Reftable);
            }
        }
    };
}

#[cfg(feature = "cluster")]
mod bundles;
mod commits;
// A release build has no crash points.
#[cfg(debug_assertions)]
mod crashes;
mod large;
mod merges;
mod repo;
mod reuse;
mod worktrees;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;
use std::time::Duration;

use git2::ConfigLevel;
use tempfile::TempDir;

use super::subprocess::GitCommand;
use super::{
    CommitLock, CommitOutcome, CommitRequest, CommitStack, Committer, GitError, Merger, Pushed,
    Repo, Worktree, WorktreeSpec, Worktrees,
};
use crate::model::config;
use crate::model::stored::{Branch, MergeIntent};

/// Keeps libgit2 from reading the machine's git configuration.
pub(super) fn isolate_libgit2() {
    static ONCE: Once = Once::new();

    ONCE.call_once(|| {
        for level in [ConfigLevel::System, ConfigLevel::XDG, ConfigLevel::Global] {
            // SAFETY: every use of libgit2's configuration comes after this `Once`.
            unsafe { git2::opts::set_search_path(level, "/nonexistent").unwrap() };
        }
    });
}

/// A format of repository. libgit2 can only open the first.
#[derive(Clone, Copy)]
enum Format {
    Sha1,
    Sha256,
    Reftable,
}

/// A project's directory in a repository, as a user would handle it.
pub(super) struct TestRepo {
    root: PathBuf,
    pub settings: config::Git,
    _temp_dir: Option<TempDir>,
}

impl TestRepo {
    /// A repository on branch `main`, with the files `a` and `b` committed.
    pub fn new() -> Self {
        Self::in_format(Format::Sha1)
    }

    fn in_format(format: Format) -> Self {
        let project = Self::unborn(format);
        project.git("config user.name Tester");
        project.git("config user.email tester@example.com");
        project
            .write(".gitignore", ".fbatch/\n")
            .write("a", "a\n")
            .write("b", "b\n")
            .commit_all();
        project
    }

    /// One repository that libgit2 commits to, and one whose hook makes `git` do so.
    fn for_each_backend() -> [Self; 2] {
        let with_hook = Self::new();
        with_hook.hook("commit-msg", "true");
        [Self::new(), with_hook]
    }

    /// A repository with no commit and no identity.
    fn unborn(format: Format) -> Self {
        let option = match format {
            Format::Sha1 => "",
            Format::Sha256 => "--object-format=sha256",
            Format::Reftable => "--ref-format=reftable",
        };

        let project = Self::outside_git();
        project.git(&format!("init -q -b main {option}"));
        project
    }

    fn outside_git() -> Self {
        let temp_dir = tempfile::tempdir().unwrap();
        let root = temp_dir.path().canonicalize().unwrap().join("project");
        fs::create_dir(&root).unwrap();
        Self {
            _temp_dir: Some(temp_dir),
            ..Self::at(&root)
        }
    }

    /// A directory that something else owns.
    fn at(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            settings: config::Git::default(),
            _temp_dir: None,
        }
    }

    // What the user does.

    fn command(&self, args: &str) -> GitCommand {
        GitCommand::new(&self.root, Duration::from_secs(60)).args(args.split_whitespace())
    }

    #[track_caller]
    pub fn git(&self, args: &str) -> String {
        self.command(args).run_text().unwrap()
    }

    #[track_caller]
    fn git_fails(&self, args: &str) {
        assert!(self.command(args).run().is_err(), "{args}");
    }

    fn commit_all(&self) {
        self.git("add -A");
        self.git("commit -qm Work");
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn remove(&self, path: &str) {
        let path = self.root.join(path);
        fs::remove_file(&path)
            .or_else(|_| fs::remove_dir_all(&path))
            .unwrap();
    }

    fn script(&self, path: &str, body: &str) {
        self.write(path, format!("#!/bin/sh\n{body}\n"));

        // A child that another test is starting may hold the file open for writing, and then it
        // cannot be run. A copy that another process makes is safe from that.
        let copy = r#"cp "$0" "$0.new" && chmod 755 "$0.new" && mv "$0.new" "$0""#;
        let status = Command::new("sh")
            .args(["-c", copy])
            .arg(self.root.join(path))
            .status();
        assert!(status.unwrap().success());
    }

    pub fn hook(&self, name: &str, body: &str) {
        self.script(&format!(".git/hooks/{name}"), body);
    }

    fn enable_signing(&self) {
        self.sign_with(
            "cat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; \
             echo '-----BEGIN PGP SIGNATURE-----'",
        );
    }

    fn enable_broken_signing(&self) {
        self.sign_with("exit 1");
    }

    fn sign_with(&self, gpg_script: &str) {
        self.script(".git/gpg", gpg_script);
        self.git("config commit.gpgsign true");
        self.command("config gpg.program")
            .arg(self.root.join(".git/gpg"))
            .run()
            .unwrap();
    }

    // What the user sees.

    #[track_caller]
    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    fn has(&self, path: &str) -> bool {
        self.root.join(path).exists()
    }

    /// The files that a commit changed, separated by spaces.
    fn files_in(&self, commit: &str) -> String {
        self.git(&format!(
            "diff-tree -r --root --no-commit-id --name-only {commit}"
        ))
        .replace('\n', " ")
    }

    /// The lines of `git status`, separated by commas.
    fn status(&self) -> String {
        self.git("status --porcelain -uall").replace('\n', ",")
    }

    fn worktree_count(&self) -> usize {
        self.git("worktree list").lines().count()
    }

    // What fbatch does.

    pub fn repo(&self) -> Repo {
        Repo::discover(&self.root, &self.settings).unwrap().unwrap()
    }

    /// The lock is kept in the git directory, so that it does not show in `git status`.
    fn commit_lock(&self) -> CommitLock {
        CommitLock::acquire(&self.repo().git_dir.join("test-state")).unwrap()
    }

    fn commit_request(&self, request: &CommitRequest) -> CommitOutcome {
        Committer::new(&self.repo(), &self.commit_lock()).commit(request)
    }

    fn commit(&self, paths: &[&str]) -> CommitOutcome {
        self.commit_request(&request(paths))
    }

    /// Makes a commit that must succeed, and returns the files in it.
    #[track_caller]
    fn committed(&self, paths: &[&str]) -> String {
        let outcome = self.commit(paths);
        let CommitOutcome::Done { id, .. } = outcome else {
            panic!("{outcome:?}");
        };

        assert_eq!(id, self.git("rev-parse HEAD"));
        self.files_in("HEAD")
    }

    fn spec(&self, name: &str) -> WorktreeSpec {
        WorktreeSpec::new(&format!("fbatch/{name}"))
    }

    fn try_open(&self, spec: &WorktreeSpec) -> Result<Worktree, GitError> {
        Worktrees::new(&self.repo()).open(spec)
    }

    /// Opens a worktree, and returns it with the project's directory inside it.
    fn open(&self, spec: &WorktreeSpec) -> (Worktree, Self) {
        let worktree = self.try_open(spec).unwrap();
        let inside = Self::at(worktree.project_dir());
        (worktree, inside)
    }

    fn close(&self, spec: &WorktreeSpec) {
        let repo = self.repo();
        let worktrees = Worktrees::new(&repo);
        worktrees.close(&spec.branch).unwrap();
        worktrees.remove_idle(Duration::ZERO).unwrap();
    }

    /// The branch of a finished item that wrote these files.
    fn branch(&self, name: &str, files: &[(&str, &str)]) -> Branch {
        let spec = self.spec(name);
        let (worktree, inside) = self.open(&spec);
        for (path, content) in files {
            inside.write(path, content);
        }

        let branch = worktree.commit_changes("Work").unwrap().unwrap();
        self.close(&spec);
        branch
    }

    /// Merges `branch` as it is now into `main`, with the steps that an Accept takes.
    fn merge(&self, branch: &Branch) -> Result<Pushed, GitError> {
        let repo = self.repo();
        let lock = self.commit_lock();
        let merger = Merger::new(&repo, &lock);
        let tip = Worktrees::new(&repo).close_and_read_tip(branch)?;

        let mut stack = CommitStack::new(&repo, self.git("rev-parse main"), Vec::new());
        stack.sign();
        let commits = stack.new_commits(tip.as_ref().unwrap_or(&branch.tip))?;
        let pushed = stack.push(&commits, None, "Accept")?;
        if matches!(pushed, Pushed::Conflict { .. }) {
            return Ok(pushed);
        }

        assert!(merger.move_target(&MergeIntent {
            target: "main".to_owned(),
            from: stack.base().to_owned(),
            to: stack.tip().to_owned(),
            branches: Vec::new(),
        })?);
        if let Some(tip) = tip {
            merger.delete_merged(&branch.name, &tip);
        }
        Ok(pushed)
    }
}

fn strings(items: &[&str]) -> Vec<String> {
    items.iter().map(|&item| item.to_owned()).collect()
}

pub(super) fn request(paths: &[&str]) -> CommitRequest {
    CommitRequest {
        paths: strings(paths),
        max_file_bytes: 1 << 20,
        message: "Finish one".to_owned(),
    }
}

#[track_caller]
fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "{expected:?} is not in {text:?}");
}
