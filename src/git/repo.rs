//! Where a repository is, and what state it is in. Nothing here changes the person's files, index or branches.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use git2::{ErrorClass, ErrorCode, Repository, RepositoryOpenFlags};

use super::subprocess::{GitCommand, variable};
use super::{CommitOutcome, CommitRequest, Name, as_name, as_path, libgit2};
use crate::base::error::{Error, IoContext, Result};
use crate::model::config;

/// Files in the git folder that mark an unfinished operation.
pub(super) const OPERATIONS: [(&str, &str); 7] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("sequencer", "cherry-pick or revert"),
    ("BISECT_LOG", "bisect"),
];

/// One checkout of a repository, and the project in it.
#[derive(Clone, Debug)]
pub struct Repo {
    /// The top of the checkout. Like the other paths, it is free of links.
    pub(super) top: PathBuf,
    /// The project's folder, relative to `top`.
    pub(super) prefix: PathBuf,
    /// Holds this checkout's HEAD and index.
    pub(super) gitdir: PathBuf,
    /// Holds the objects and branches that all checkouts share.
    pub(super) common: PathBuf,
    pub(super) settings: config::Git,
}

impl Repo {
    /// The repository that holds `root`, if any.
    pub fn discover(root: &Path, settings: &config::Git) -> Result<Option<Self>> {
        let real = |path: &Path| fs::canonicalize(path).context("find", path);
        let root = real(root)?;
        libgit2::prepare();
        let ceilings = variable("GIT_CEILING_DIRECTORIES").unwrap_or_default();
        let places = match Repository::open_ext(
            &root,
            RepositoryOpenFlags::empty(),
            std::env::split_paths(&ceilings),
        ) {
            Ok(found) => found
                .workdir()
                .map(|top| [top, found.path(), found.commondir()].map(Path::to_owned)),
            Err(error)
                if error.code() == ErrorCode::NotFound
                    && error.class() == ErrorClass::Repository =>
            {
                None
            }
            Err(error) => Some(ask_program(&root, settings, &error)?),
        };
        let Some([top, gitdir, common]) = places else {
            return Ok(None);
        };
        let top = real(&top)?;
        let Ok(prefix) = root.strip_prefix(&top).map(Path::to_owned) else {
            return Ok(None);
        };
        let repo = Self {
            top,
            prefix,
            gitdir: real(&gitdir)?,
            common: real(&common)?,
            settings: settings.clone(),
        };
        repo.recover();
        Ok(Some(repo))
    }

    /// `None` on a detached HEAD.
    pub fn current_branch(&self) -> Option<String> {
        self.head_ref()?
            .strip_prefix("refs/heads/")
            .map(str::to_owned)
    }

    /// Why a commit would wait now.
    pub fn commit_blocker(&self) -> Option<String> {
        self.recover();
        if let Some(operation) = self.operation() {
            return Some(operation);
        }
        match (self.current_branch(), &self.settings.branch) {
            (None, _) => Some("HEAD is detached; check out a branch".to_owned()),
            (Some(current), Some(wanted)) if current != *wanted => Some(format!(
                "the checkout is on branch {current}, and `git.branch` is {wanted}"
            )),
            _ => self.foreign_lock(&self.gitdir.join("index")),
        }
    }

    /// The merge, rebase or the like that is under way, in words.
    pub(super) fn operation(&self) -> Option<String> {
        let reftable = self.has_reftable();
        let present = |file: &str| {
            self.gitdir.join(file).exists()
                || (reftable
                    && matches!(file, "CHERRY_PICK_HEAD" | "REVERT_HEAD")
                    && matches!(self.read_ref(file), Ok(Some(_))))
        };
        let (_, operation) = OPERATIONS.iter().find(|(file, _)| present(file))?;
        Some(format!("a {operation} is in progress; finish or abort it"))
    }

    /// Those of `paths` that are untracked, or differ from HEAD in the index or the working tree.
    pub fn uncommitted_among(&self, paths: &[String]) -> Result<BTreeSet<String>, super::GitError> {
        let asked: Vec<(&String, Name)> = paths
            .iter()
            .flat_map(|path| self.resolve(path).into_iter().map(move |name| (path, name)))
            .collect();
        let names: Vec<Name> = asked.iter().map(|(_, name)| name.clone()).collect();
        if names.is_empty() {
            return Ok(BTreeSet::new());
        }
        let dirty = match libgit2::dirty(self, &names) {
            Some(dirty) => dirty,
            None => self.dirty(&names)?,
        };
        let touches = |name: &Name| {
            dirty
                .iter()
                .map(|found| as_path(found))
                .any(|found| found.starts_with(as_path(name)) || as_path(name).starts_with(found))
        };
        Ok(asked
            .into_iter()
            .filter(|(_, name)| touches(name))
            .map(|(path, _)| path.clone())
            .collect())
    }

    /// Every file of the project that is untracked or differs from HEAD, but for what git ignores.
    #[deprecated(note = "use Repo::uncommitted")]
    pub fn all_modified(&self) -> Result<Vec<String>> {
        let lines = self
            .git([
                "status",
                "--porcelain",
                "-z",
                "--no-renames",
                "--untracked-files=all",
            ])
            .fields()?;
        let within = |line: &Name| {
            Some(
                as_path(line.get(3..)?)
                    .strip_prefix(&self.prefix)
                    .ok()?
                    .to_str()?
                    .to_owned(),
            )
        };
        Ok(lines.iter().filter_map(within).collect())
    }

    fn dirty(&self, names: &[Name]) -> Result<Vec<Name>> {
        let status = [
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=all",
            "--ignored",
            "--",
        ];
        let mut dirty = Vec::new();
        for some in names.chunks(200) {
            let specs = some.iter().map(|name| Path::new(".").join(as_path(name)));
            let lines = self.git(status).args(specs).fields()?;
            dirty.extend(
                lines
                    .iter()
                    .filter_map(|line| line.get(3..))
                    .map(<[u8]>::to_vec),
            );
        }
        Ok(dirty)
    }

    /// The names that a path of the project stands for: itself and, if it is a link, its target. Whatever lies
    /// outside this checkout is left out.
    pub(super) fn resolve(&self, path: &str) -> Vec<Name> {
        let full = self.top.join(&self.prefix).join(path);
        let own = match (full.parent(), full.file_name()) {
            (Some(parent), Some(last)) => real_so_far(parent).join(last),
            _ => real_so_far(&full),
        };
        let target = own
            .is_symlink()
            .then(|| fs::canonicalize(&own).ok())
            .flatten()
            .filter(|target| target.is_file());
        let ours = |path: PathBuf| {
            let inside = path.strip_prefix(&self.top).ok()?;
            let odd = inside
                .iter()
                .any(|part| part == ".." || part.eq_ignore_ascii_case(".git"));
            let mut folders = inside
                .ancestors()
                .skip(1)
                .filter(|folder| !folder.as_os_str().is_empty());
            let nested = folders.any(|folder| self.top.join(folder).join(".git").exists());
            (!odd && !nested).then(|| as_name(inside))
        };
        [Some(own), target]
            .into_iter()
            .flatten()
            .filter_map(ours)
            .collect()
    }

    /// A call of the program that is pinned to this checkout, so that it cannot find the one around a damaged worktree.
    pub(super) fn call(&self) -> GitCommand {
        GitCommand::new(&self.top, self.settings.timeout.0)
            .env("GIT_DIR", &self.gitdir)
            .env("GIT_WORK_TREE", &self.top)
    }

    /// As [`Self::call`], with no hooks.
    pub(super) fn git<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> GitCommand {
        self.call().setting("core.hooksPath=/dev/null").args(args)
    }

    /// fbatch's own folder in the repository, or one inside it.
    pub(super) fn own_folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.common.join("fbatch").join(name);
        fs::create_dir_all(&folder).context("create", &folder)?;
        Ok(folder)
    }
}

/// Resolves the links in as much of the path as exists.
pub(super) fn real_so_far(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(last)) => real_so_far(parent).join(last),
        _ => path.to_owned(),
    })
}

/// The top, git folder and common folder of a repository that libgit2 would not open.
fn ask_program(root: &Path, settings: &config::Git, refusal: &git2::Error) -> Result<[PathBuf; 3]> {
    let question = [
        "rev-parse",
        "--path-format=absolute",
        "--show-toplevel",
        "--git-dir",
        "--git-common-dir",
    ];
    let answer = GitCommand::new(root, settings.timeout.0)
        .args(question)
        .run()
        .map_err(|error| {
            if refusal.code() == ErrorCode::Owner || error.to_string().contains("safe.directory") {
                let top = root
                    .ancestors()
                    .find(|folder| folder.join(".git").exists())
                    .unwrap_or(root);
                let top = top.to_string_lossy().into_owned();
                let fix = ["git", "config", "--global", "--add", "safe.directory", &top]
                    .map(str::to_owned);
                let fix = crate::base::text::display_command(&fix);
                return Error::Refused(format!(
                    "the repository at {top} belongs to another user; if you trust it, run: {fix}"
                ));
            }
            error
        })?;
    let lines: Vec<PathBuf> = answer
        .trim_ascii_end()
        .split(|&byte| byte == b'\n')
        .map(|line| as_path(line).into())
        .collect();
    lines.try_into().map_err(|_| refusal_of(root, refusal))
}

fn refusal_of(root: &Path, refusal: &git2::Error) -> Error {
    Error::Refused(format!(
        "cannot open the repository around {}: {}",
        root.display(),
        refusal.message()
    ))
}

/// Makes `dir` a new repository on branch `main`, with everything in it committed.
pub fn init_demo_repo(dir: &Path) -> Result<()> {
    libgit2::prepare();
    let made = Repository::init_opts(
        dir,
        git2::RepositoryInitOptions::new()
            .initial_head("main")
            .external_template(false),
    )?;
    // A trial should not ask for the person's signing key, nor run their global hooks.
    let mut local = made.config()?.open_level(git2::ConfigLevel::Local)?;
    local.set_bool("commit.gpgsign", false)?;
    local.set_str("core.hooksPath", ".git/hooks")?;
    let missing = || Error::Refused(format!("cannot make a repository in {}", dir.display()));
    let repo = Repo::discover(dir, &config::Git::default())?.ok_or_else(missing)?;
    let message = "Start the project".to_owned();
    match repo.commit(&CommitRequest {
        paths: vec![".".to_owned()],
        max_file_bytes: u64::MAX,
        message,
    }) {
        CommitOutcome::Done { .. } | CommitOutcome::Unchanged { .. } => Ok(()),
        CommitOutcome::Deferred(why) | CommitOutcome::Failed(why) => Err(Error::Refused(why)),
    }
}
