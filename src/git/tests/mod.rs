//! Tests with real repositories. They read none of the machine's git configuration.

mod commits;
mod crashes;
mod decisions;
mod worktrees;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::subprocess::GitCommand;
use super::{CommitOutcome, CommitRequest, Repo, Worktree, WorktreeSpec};
use crate::model::config;
use crate::model::stored::Branch;

/// A folder in a repository, as a person would use it.
struct TestRepo {
    root: PathBuf,
    settings: config::Git,
    _folder: Option<tempfile::TempDir>,
}

impl TestRepo {
    fn at(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            settings: config::Git::default(),
            _folder: None,
        }
    }

    fn outside_git() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("project");
        fs::create_dir(&root).unwrap();
        Self {
            _folder: Some(folder),
            ..Self::at(&root)
        }
    }

    /// No commit and no identity. `None` if this git lacks one of the options.
    fn unborn(options: &str) -> Option<Self> {
        let project = Self::outside_git();
        project
            .call(&format!("init -q -b main {options}"))
            .run()
            .ok()
            .map(|_| project)
    }

    fn with(options: &str) -> Option<Self> {
        let project = Self::unborn(options)?;
        project.git("config user.name Tester");
        project.git("config user.email tester@example.com");
        project
            .write(".gitignore", ".fbatch/\n")
            .write("a", "a\n")
            .write("b", "b\n")
            .commit_all();
        Some(project)
    }

    fn new() -> Self {
        Self::with("").unwrap()
    }

    /// One that libgit2 commits to, and one that the program does.
    fn both() -> [Self; 2] {
        let hooked = Self::new();
        hooked.hook("commit-msg", "true");
        [Self::new(), hooked]
    }

    /// Each format of repository that this git can make.
    fn formats() -> impl Iterator<Item = Self> {
        ["", "--object-format=sha256", "--ref-format=reftable"]
            .into_iter()
            .filter_map(Self::with)
    }

    fn call(&self, words: &str) -> GitCommand {
        GitCommand::new(&self.root, Duration::from_secs(60)).args(words.split_whitespace())
    }

    fn git(&self, words: &str) -> String {
        self.call(words).line().unwrap()
    }

    fn git_fails(&self, words: &str) {
        assert!(self.call(words).run().is_err(), "{words}");
    }

    fn commit_all(&self) {
        self.git("add -A");
        self.git("commit -qm Work");
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    fn has(&self, path: &str) -> bool {
        self.root.join(path).exists()
    }

    fn remove(&self, path: &str) {
        let path = self.root.join(path);
        fs::remove_file(&path)
            .or_else(|_| fs::remove_dir_all(&path))
            .unwrap();
    }

    fn script(&self, path: &str, body: &str) {
        self.write(path, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.root.join(path), fs::Permissions::from_mode(0o755)).unwrap();
        // A child that another test is starting may hold the file open for writing, and then it cannot be run.
        let copy = "cp -p \"$0\" \"$0.new\" && mv \"$0.new\" \"$0\"";
        assert!(
            std::process::Command::new("sh")
                .args(["-c", copy])
                .arg(self.root.join(path))
                .status()
                .unwrap()
                .success()
        );
    }

    fn hook(&self, name: &str, body: &str) {
        self.script(&format!(".git/hooks/{name}"), body);
    }

    /// Turns on signing, with a stand-in for gpg.
    fn sign(&self, works: bool) {
        let good = "cat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo '-----BEGIN PGP SIGNATURE-----'";
        self.script(".git/gpg", if works { good } else { "exit 1" });
        self.git("config commit.gpgsign true");
        self.call("config gpg.program")
            .args([self.root.join(".git/gpg")])
            .run()
            .unwrap();
    }

    fn repo(&self) -> Repo {
        Repo::discover(&self.root, &self.settings).unwrap().unwrap()
    }

    fn commit(&self, paths: &[&str]) -> CommitOutcome {
        self.repo().commit(&request(paths))
    }

    /// Commits, and returns the files in that commit.
    #[track_caller]
    fn committed(&self, paths: &[&str]) -> String {
        let outcome = self.commit(paths);
        assert!(
            matches!(&outcome, CommitOutcome::Done { id, .. } if *id == self.git("rev-parse HEAD")),
            "{outcome:?}"
        );
        self.files_in("HEAD")
    }

    fn files_in(&self, commit: &str) -> String {
        self.git(&format!(
            "diff-tree -r --root --no-commit-id --name-only {commit}"
        ))
        .replace('\n', " ")
    }

    fn status(&self) -> String {
        self.git("status --porcelain -uall").replace('\n', ",")
    }

    fn spec(&self, name: &str) -> WorktreeSpec {
        let path = self.root.join(".fbatch/worktrees").join(name);
        let branch = format!("fbatch/{name}");
        WorktreeSpec {
            path,
            branch,
            after: Vec::new(),
            inputs: Vec::new(),
            copy: Vec::new(),
        }
    }

    fn open(&self, spec: &WorktreeSpec) -> (Worktree, Self) {
        let worktree = self.repo().open_worktree(spec).unwrap();
        let inside = Self::at(&worktree.dir);
        (worktree, inside)
    }

    fn close(&self, spec: &WorktreeSpec) {
        self.repo()
            .close_worktree(&spec.path, &spec.branch)
            .unwrap();
    }

    /// A finished item that wrote these files.
    fn branch(&self, name: &str, files: &[(&str, &str)]) -> Branch {
        let spec = self.spec(name);
        let (worktree, inside) = self.open(&spec);
        for (path, content) in files {
            inside.write(path, content);
        }
        let branch = worktree.save("Work").unwrap().unwrap();
        self.close(&spec);
        branch
    }
}

fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}

fn request(paths: &[&str]) -> CommitRequest {
    CommitRequest {
        paths: strings(paths),
        max_file_bytes: 1 << 20,
        message: "Finish one".to_owned(),
    }
}
