//! Prepares a commit with libgit2, or declines wherever the result could differ from git's.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use git2::{
    Config, ConfigLevel, Index, IndexEntry, IndexTime, ObjectType, Oid, Repository, Signature,
    StatusOptions,
};

use super::commit::{HOOKS, NewIndex, Prepared};
use super::ignore_rules::{Ignores, any_converted};
use super::objects::{Edit, Objects};
use super::plumbing::clean_message;
use super::refs::Identity;
use super::select::{GITLINK, Selection, Tracked, look};
use super::subprocess::variable;
use super::{CommitRequest, Name, Repo, as_name, as_path};
use crate::base::error::{IoContext, Result};

/// Sync objects before they get their names, and spend no time looking for deltas.
const OVERRIDES: &str =
    "[core]\nfsyncObjectFiles = true\nbigFileThreshold = 1\n[pack]\ndeltaCacheSize = 1\n";
/// A larger file is streamed.
const SMALL_BYTES: u64 = 256 * 1024;
/// Two writes this close together may get the same time.
const TICK: Duration = Duration::from_millis(20);
const ASSUME_UNCHANGED: u16 = 1 << 15;
const SKIP_WORKTREE: u16 = 1 << 14;
const LINK: u32 = 0o120_000;

/// Keeps tests from the machine's configuration.
pub fn prepare() {
    #[cfg(test)]
    {
        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(|| {
            for level in [ConfigLevel::System, ConfigLevel::XDG, ConfigLevel::Global] {
                // SAFETY: every use of libgit2's configuration comes after this `Once`.
                unsafe { git2::opts::set_search_path(level, "/nonexistent").unwrap() };
            }
        });
    }
}

/// The repository and its configuration, if libgit2 reads both as git would.
fn open(repo: &Repo) -> Option<(Repository, Config)> {
    let opened = Repository::open(&repo.top).ok()?;
    let mut config = opened.config().ok()?;
    let none = || std::ffi::OsString::from("/dev/null");
    let global = variable("GIT_CONFIG_GLOBAL");
    let system = variable("GIT_CONFIG_NOSYSTEM")
        .filter(|set| set != "0")
        .map(|_| none())
        .or_else(|| variable("GIT_CONFIG_SYSTEM"));
    let files = [
        (ConfigLevel::XDG, global.as_ref().map(|_| none())),
        (ConfigLevel::Global, global),
        (ConfigLevel::System, system),
    ];
    for (level, file) in files {
        if let Some(file) = file {
            // Conditions are not tested in a file that is added this way.
            if fs::read_to_string(&file).is_ok_and(|text| text.to_lowercase().contains("includeif"))
            {
                return None;
            }
            config.add_file(Path::new(&file), level, true).ok()?;
        }
    }
    let config = config.snapshot().ok()?;
    let unknown = has_key(&config, "includeif.hasconfig:")
        || has_key(&config, "attr.tree")
        || [
            "GIT_CONFIG_COUNT",
            "GIT_CONFIG_PARAMETERS",
            "GIT_ATTR_SOURCE",
        ]
        .iter()
        .any(|name| variable(name).is_some());
    (!unknown).then_some((opened, config))
}

fn has_key(config: &Config, start: &str) -> bool {
    let mut found = false;
    let read = config.entries(None).and_then(|all| {
        all.for_each(|entry| found |= entry.name_bytes().starts_with(start.as_bytes()))
    });
    found || read.is_err()
}

fn has_hooks(repo: &Repo, config: &Config) -> bool {
    let folder = config
        .get_path("core.hooksPath")
        .map_or_else(|_| repo.common.join("hooks"), |path| repo.top.join(path));
    has_key(config, "hook.")
        || HOOKS
            .iter()
            .any(|hook| fs::metadata(folder.join(hook)).is_ok_and(|meta| meta.mode() & 0o111 != 0))
}

/// What `git status` would list among `names`. `None` if only the program can tell.
pub fn dirty(repo: &Repo, names: &[Name]) -> Option<Vec<Name>> {
    let (opened, config) = open(repo)?;
    let paths = || names.iter().map(|name| as_path(name));
    if paths().any(|path| repo.top.join(path).is_dir())
        || any_converted(repo, &opened, &config, &opened.index().ok()?, paths())
    {
        return None;
    }
    let mut options = StatusOptions::new();
    options
        .include_untracked(true)
        .recurse_untracked_dirs(true)
        .include_ignored(true)
        .recurse_ignored_dirs(true);
    for path in paths() {
        options.disable_pathspec_match(true).pathspec(path);
    }
    let statuses = opened.statuses(Some(&mut options)).ok()?;
    Some(
        statuses
            .iter()
            .map(|status| status.path_bytes().to_vec())
            .collect(),
    )
}

/// `None` if this commit needs the program.
pub fn prepare_commit(
    repo: &Repo,
    request: &CommitRequest,
    parent: Option<&str>,
) -> Result<Option<Prepared>> {
    let Some((opened, config)) = open(repo) else {
        return Ok(None);
    };
    let on = |key| config.get_bool(key).unwrap_or(false);
    if on("commit.gpgSign")
        || on("core.splitIndex")
        || on("index.sparse")
        || (repo.settings.hooks && has_hooks(repo, &config))
    {
        return Ok(None);
    }
    let draft = repo.draft()?;
    let Ok(mut index) = Index::open(&draft.path) else {
        return Ok(None);
    };
    let sparse = on("core.sparseCheckout");
    let mut selection =
        Selection::new(repo, request, |start| tracked(repo, &index, start, sparse))?;
    let mut ignores = None;
    let mut covered = |name: &&Name| {
        ignores
            .get_or_insert_with(|| Ignores::new(repo, &config))
            .covers(as_path(name), false)
    };
    let ignored: BTreeSet<Name> = selection
        .untracked()
        .filter(&mut covered)
        .cloned()
        .collect();
    let ignored = selection.leave_out(&ignored);
    if any_converted(
        repo,
        &opened,
        &config,
        &index,
        selection.files.keys().map(|name| as_path(name)),
    ) {
        return Ok(None);
    }
    let overrides = repo.own_folder("")?.join("config");
    if !fs::read(&overrides).is_ok_and(|held| held == OVERRIDES.as_bytes()) {
        fs::write(&overrides, OVERRIDES).context("write", &overrides)?;
    }
    opened
        .config()?
        .add_file(&overrides, ConfigLevel::App, true)?;

    let modes = config.get_bool("core.fileMode").unwrap_or(true);
    let objects = Objects::new(&opened);
    let mut stage = Stage {
        repo,
        opened: &opened,
        objects,
        written: draft.written(),
        modes,
        read: Vec::new(),
    };
    let mut edits: Vec<Edit> = Vec::new();
    let mut removed = false;
    for (name, meta) in &selection.files {
        let old = index.get_path(as_path(name), 0);
        if let Some(meta) = meta {
            edits.extend(
                stage
                    .file(name, meta, old)?
                    .map(|new| (&name[..], Some(new))),
            );
        } else {
            removed |= old.is_some();
            index.remove_path(as_path(name))?;
            edits.push((name, None));
        }
    }
    let parent = parent
        .map(|id| opened.find_commit(id.parse()?))
        .transpose()?;
    let base = parent.as_ref().map(git2::Commit::tree_id);
    let tree = match stage.objects.edit_tree(base, &edits)? {
        None if base.is_some() => Some(stage.objects.add(ObjectType::Tree, Vec::new())?),
        tree => tree,
    };
    stage.objects.flush()?;
    let by = identity(&config, "committer");
    let mut commit = None;
    if let Some(tree) = tree.filter(|&tree| Some(tree) != base) {
        let sign = |who: &Identity| Signature::now(&who.name, &who.email);
        let author = sign(&identity(&config, "author"))?;
        let tree = opened.find_tree(tree)?;
        let parents: Vec<_> = parent.iter().collect();
        commit = Some(
            opened
                .commit(
                    None,
                    &author,
                    &sign(&by)?,
                    &clean_message(&request.message),
                    &tree,
                    &parents,
                )?
                .to_string(),
        );
    }
    if removed || !stage.read.is_empty() {
        stage.write(&mut index)?;
    }
    Ok(Some(Prepared {
        commit,
        ignored,
        by,
        index: NewIndex::Ready(Box::new(draft)),
    }))
}

fn tracked(repo: &Repo, index: &Index, start: &[u8], sparse: bool) -> Vec<Tracked> {
    let first = if start.is_empty() {
        0
    } else {
        index.find_prefix(start).unwrap_or(index.len())
    };
    let entries = (first..index.len())
        .filter_map(|at| index.get(at))
        .take_while(|entry| entry.path.starts_with(start));
    let describe = |entry: IndexEntry| {
        // In a sparse checkout git drops the mark from a file that is there after all.
        let skipped = entry.flags_extended & SKIP_WORKTREE != 0
            && !(sparse && repo.top.join(as_path(&entry.path)).exists());
        Tracked {
            hands_off: skipped || entry.mode == GITLINK || entry.flags & ASSUME_UNCHANGED != 0,
            name: entry.path,
        }
    };
    entries.map(describe).collect()
}

/// The author or the committer, found where git looks.
fn identity(config: &Config, role: &str) -> Identity {
    let find = |part: &str| {
        let set = |name: &str| variable(name)?.into_string().ok();
        let found = set(&format!("GIT_{role}_{part}").to_uppercase()).or_else(|| {
            [role, "user"]
                .iter()
                .find_map(|section| config.get_string(&format!("{section}.{part}")).ok())
        });
        found
            .map(|text| text.replace(['<', '>', '\n'], ""))
            .filter(|text| !text.trim().is_empty())
    };
    find("name")
        .zip(find("email"))
        .map_or_else(Identity::fallback, |(name, email)| Identity { name, email })
}

/// Turns files into blobs and index entries.
struct Stage<'a> {
    repo: &'a Repo,
    opened: &'a Repository,
    objects: Objects<'a>,
    /// When the index was last written. An entry that is no older may hide a change.
    written: SystemTime,
    /// Whether the filesystem's executable bits mean anything.
    modes: bool,
    /// New entries, and whether each file was so fresh that another write might not change its time.
    read: Vec<(IndexEntry, bool)>,
}

impl Stage<'_> {
    /// The file's mode and blob. `None` if it has vanished, as it may for an instant while an editor saves.
    fn file(
        &mut self,
        name: &Name,
        meta: &Metadata,
        old: Option<IndexEntry>,
    ) -> Result<Option<(u32, Oid)>> {
        let mode = match &old {
            _ if meta.is_symlink() => LINK,
            Some(old) if !self.modes && old.mode != LINK => old.mode,
            _ if self.modes && meta.mode() & 0o100 != 0 => 0o100_755,
            _ => 0o100_644,
        };
        if let Some(old) =
            old.filter(|old| old.mode == mode && matches(old, meta) && time(old) < self.written)
        {
            return Ok(Some((mode, old.id)));
        }
        let path = self.repo.top.join(as_path(name));
        let fresh = meta
            .modified()
            .ok()
            .and_then(|time| time.elapsed().ok())
            .is_none_or(|age| age < TICK);
        let id = if mode != LINK && meta.len() > SMALL_BYTES {
            self.stream(&path)?
        } else {
            match content(&path, mode) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                Ok(data) if mode != LINK && may_be_rewritten(&data) => self.stream(&path)?,
                data => self
                    .objects
                    .add(ObjectType::Blob, data.context("read", &path)?)?,
            }
        };
        // The index keeps only the low bits of these.
        let entry = IndexEntry {
            ctime: IndexTime::new(meta.ctime() as i32, meta.ctime_nsec() as u32),
            mtime: IndexTime::new(meta.mtime() as i32, meta.mtime_nsec() as u32),
            dev: meta.dev() as u32,
            ino: meta.ino() as u32,
            mode,
            uid: meta.uid(),
            gid: meta.gid(),
            file_size: meta.len() as u32,
            id,
            flags: 0,
            flags_extended: 0,
            path: name.clone(),
        };
        self.read.push((entry, fresh));
        Ok(Some((mode, id)))
    }

    /// Lets libgit2 read the file, and apply `text`, `eol` and `ident`. It fails if the size changes meanwhile.
    fn stream(&self, path: &Path) -> Result<Oid> {
        let read = || self.opened.blob_path(path);
        Ok(read().or_else(|_| read()).or_else(|_| read())?)
    }

    /// Writes the index. Its new time would vouch for every older entry, so those that may hide a change lose their
    /// size first, which is git's sign to read the file.
    fn write(self, index: &mut Index) -> Result<()> {
        let is_true = |entry: &IndexEntry, read: bool| {
            let path = self.repo.top.join(as_path(&entry.path));
            let hashed =
                || Oid::hash_object(ObjectType::Blob, &content(&path, entry.mode).ok()?).ok();
            matches!(look(&path), Ok(Some(meta)) if matches(entry, &meta))
                && (!read
                    || (u64::from(entry.file_size) <= SMALL_BYTES && hashed() == Some(entry.id)))
        };
        // Most builds of git compare whole seconds.
        let recent = |entry: &IndexEntry| time(entry) + Duration::from_secs(1) > self.written;
        let plain = |entry: &IndexEntry| entry.mode != GITLINK && entry.flags_extended == 0;
        let doubted: Vec<_> = index
            .iter()
            .filter(|old| recent(old) && plain(old) && !is_true(old, time(old) >= self.written))
            .collect();
        for entry in doubted {
            index.add(&IndexEntry {
                file_size: 0,
                ..entry
            })?;
        }
        let conflicts = index.has_conflicts();
        for (mut entry, fresh) in self.read {
            if !is_true(&entry, fresh) {
                entry.file_size = 0;
            }
            if conflicts {
                index.remove_path(as_path(&entry.path))?;
            }
            index.add(&entry)?;
        }
        Ok(index.write()?)
    }
}

fn content(path: &Path, mode: u32) -> std::io::Result<Vec<u8>> {
    if mode == LINK {
        fs::read_link(path).map(|target| as_name(&target))
    } else {
        fs::read(path)
    }
}

/// Whether line-ending conversion or `ident` could change these bytes.
fn may_be_rewritten(data: &[u8]) -> bool {
    data.contains(&b'\r') || data.windows(4).any(|window| window == b"$Id:")
}

fn matches(entry: &IndexEntry, meta: &Metadata) -> bool {
    let same = |time: &IndexTime, seconds: i64, nanos: i64| {
        (time.seconds(), time.nanoseconds()) == (seconds as i32, nanos as u32)
    };
    same(&entry.mtime, meta.mtime(), meta.mtime_nsec())
        && same(&entry.ctime, meta.ctime(), meta.ctime_nsec())
        && (entry.ino, entry.file_size) == (meta.ino() as u32, meta.len() as u32)
        && (entry.file_size != 0
            || Oid::hash_object(ObjectType::Blob, b"").is_ok_and(|empty| empty == entry.id))
}

fn time(entry: &IndexEntry) -> SystemTime {
    SystemTime::UNIX_EPOCH
        + Duration::new(
            entry.mtime.seconds().cast_unsigned().into(),
            entry.mtime.nanoseconds(),
        )
}
