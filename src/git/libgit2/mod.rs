//! Access to a repository from inside this process, through libgit2.
//!
//! This is much faster than running `git`, but libgit2 lacks some of git's features. Each entry
//! point returns `None` where its answer could differ from git's, or where libgit2 fails. The
//! caller then runs `git`, which also reports any real error.

mod attributes;
mod ignore_rules;
mod object_writer;
mod partial_index;
mod stager;

use std::fs;
use std::path::{Path, PathBuf};

use git2::{Config, ConfigLevel, Index, Repository, StatusOptions};

use self::attributes::Attributes;
pub(super) use self::ignore_rules::IgnoreRules;
pub(super) use self::object_writer::{ObjectWriter, TreeEdit};
pub(super) use self::partial_index::PartialIndex;
pub(super) use self::stager::Stager;
use super::path::RepoPath;
use super::repo::Repo;
use super::subprocess::env_var;

/// The modes of tree and index entries.
pub(super) mod file_mode {
    pub const FILE: u32 = 0o100_644;
    pub const EXECUTABLE: u32 = 0o100_755;
    pub const SYMLINK: u32 = 0o120_000;
    pub const SUBMODULE: u32 = 0o160_000;
    pub const TREE: u32 = 0o040_000;
}

/// The starts of configuration keys that libgit2 does not honour.
const UNSUPPORTED_KEYS: [&str; 2] = ["includeif.hasconfig:", "attr.tree"];
/// Environment variables that libgit2 does not honour.
const UNSUPPORTED_VARIABLES: [&str; 3] = [
    "GIT_CONFIG_COUNT",
    "GIT_CONFIG_PARAMETERS",
    "GIT_ATTR_SOURCE",
];

/// A repository that libgit2 has opened, and whose configuration it reads as git would.
pub(super) struct NativeRepo<'a> {
    repo: &'a Repo,
    repository: Repository,
    config: Config,
}

impl<'a> NativeRepo<'a> {
    pub fn open(repo: &'a Repo) -> Option<Self> {
        let repository = Repository::open(&repo.top_dir).ok()?;
        let config = load_config(&repository)?;
        let native = Self {
            repo,
            repository,
            config,
        };

        let is_unsupported = UNSUPPORTED_KEYS
            .iter()
            .any(|key| native.has_config_key_starting_with(key))
            || UNSUPPORTED_VARIABLES
                .iter()
                .any(|name| env_var(name).is_some());
        (!is_unsupported).then_some(native)
    }

    pub fn repository(&self) -> &Repository {
        &self.repository
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Whether a setting that is off by default is on.
    pub fn is_enabled(&self, key: &str) -> bool {
        self.config.get_bool(key).unwrap_or(false)
    }

    /// Whether any key starts with `prefix`. To be safe, it is `true` if the keys cannot be listed.
    pub fn has_config_key_starting_with(&self, prefix: &str) -> bool {
        let Ok(mut entries) = self.config.entries(None) else {
            return true;
        };
        while let Some(entry) = entries.next() {
            match entry {
                Ok(entry) if !entry.name_bytes().starts_with(prefix.as_bytes()) => {}
                _ => return true,
            }
        }
        false
    }

    /// Whether any of `paths` must pass through a filter or change its encoding on the way into
    /// git. libgit2 does neither: it would commit the raw file.
    pub fn any_needs_conversion<'p>(
        &self,
        index: &Index,
        paths: impl IntoIterator<Item = &'p RepoPath>,
    ) -> bool {
        let mut attributes = Attributes::load(self, index);
        paths
            .into_iter()
            .any(|path| attributes.needs_conversion(path.as_path()))
    }

    /// Those of `paths` that are untracked, ignored, or differ from HEAD.
    pub fn uncommitted_among(&self, paths: &[RepoPath]) -> Option<Vec<RepoPath>> {
        if paths
            .iter()
            .any(|path| self.repo.top_dir.join(path).is_dir())
            || self.any_needs_conversion(&self.repository.index().ok()?, paths)
        {
            return None;
        }

        let mut options = StatusOptions::new();
        options
            .include_untracked(true)
            .recurse_untracked_dirs(true)
            .include_ignored(true)
            .recurse_ignored_dirs(true)
            .disable_pathspec_match(true);
        for path in paths {
            options.pathspec(path.as_path());
        }

        let statuses = self.repository.statuses(Some(&mut options)).ok()?;
        Some(
            statuses
                .iter()
                .map(|status| RepoPath::from_bytes(status.path_bytes()))
                .collect(),
        )
    }

    /// The file that the setting `key` names, or else `default_name` in the user's git directory.
    fn user_file(&self, key: &str, default_name: &str) -> Option<PathBuf> {
        if let Ok(path) = self.config.get_path(key) {
            return Some(path);
        }

        let config_home = match env_var("XDG_CONFIG_HOME") {
            Some(dir) => PathBuf::from(dir),
            None => Path::new(&env_var("HOME")?).join(".config"),
        };
        Some(config_home.join("git").join(default_name))
    }
}

/// The repository's configuration, with the files that git's environment variables select.
fn load_config(repository: &Repository) -> Option<Config> {
    let empty_file = Path::new("/dev/null");
    let mut config = repository.config().ok()?;

    if let Some(global) = env_var("GIT_CONFIG_GLOBAL") {
        replace_config_file(&mut config, ConfigLevel::XDG, empty_file)?;
        replace_config_file(&mut config, ConfigLevel::Global, Path::new(&global))?;
    }
    if env_var("GIT_CONFIG_NOSYSTEM").is_some_and(|value| value != "0") {
        replace_config_file(&mut config, ConfigLevel::System, empty_file)?;
    } else if let Some(system) = env_var("GIT_CONFIG_SYSTEM") {
        replace_config_file(&mut config, ConfigLevel::System, Path::new(&system))?;
    }

    config.snapshot().ok()
}

fn replace_config_file(config: &mut Config, level: ConfigLevel, file: &Path) -> Option<()> {
    // libgit2 does not evaluate conditional includes in a file that is added this way.
    if fs::read_to_string(file).is_ok_and(|text| text.to_lowercase().contains("includeif")) {
        return None;
    }
    config.add_file(file, level, true).ok()
}
