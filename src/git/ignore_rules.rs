//! Ignore rules and attributes, with each folder's files read once. libgit2 would look at them again for every path.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use git2::{AttrCheckFlags, Config, Index, Repository};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::Repo;
use super::subprocess::variable;

/// Attributes that libgit2 does not act on: it would commit the raw file.
const CONVERSIONS: [&str; 2] = ["filter", "working-tree-encoding"];

/// The file that `key` names, or else its default in the person's configuration folder.
fn personal(config: &Config, key: &str, file: &str) -> Option<PathBuf> {
    let folder = || {
        variable("XDG_CONFIG_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(Path::new(&variable("HOME")?).join(".config")))
    };
    config
        .get_path(key)
        .ok()
        .or_else(|| Some(folder()?.join("git").join(file)))
}

pub struct Ignores<'a> {
    top: &'a Path,
    any_case: bool,
    /// `info/exclude`, then the person's own file.
    general: Vec<Gitignore>,
    folders: HashMap<PathBuf, Folder>,
}

struct Folder {
    ignored: bool,
    rules: Option<Gitignore>,
}

impl<'a> Ignores<'a> {
    pub fn new(repo: &'a Repo, config: &Config) -> Self {
        let any_case = config.get_bool("core.ignoreCase").unwrap_or(false);
        let files = [
            Some(repo.common.join("info/exclude")),
            personal(config, "core.excludesFile", "ignore"),
        ];
        let general = files
            .iter()
            .flatten()
            .filter_map(|file| read_rules(&repo.top.join(file), any_case))
            .collect();
        Self {
            top: &repo.top,
            any_case,
            general,
            folders: HashMap::new(),
        }
    }

    /// As in git, nothing inside an ignored folder can be brought back.
    pub fn covers(&mut self, path: &Path, is_dir: bool) -> bool {
        let Some(parent) = path.parent() else {
            return false;
        };
        if !self.folders.contains_key(parent) {
            let ignored = self.covers(parent, true);
            let rules = read_rules(&self.top.join(parent).join(".gitignore"), self.any_case);
            self.folders
                .insert(parent.to_owned(), Folder { ignored, rules });
        }
        let nearest = parent.ancestors().filter_map(|folder| {
            Some(
                self.folders
                    .get(folder)?
                    .rules
                    .as_ref()?
                    .matched(path.strip_prefix(folder).ok()?, is_dir),
            )
        });
        let mut verdicts =
            nearest.chain(self.general.iter().map(|rules| rules.matched(path, is_dir)));
        self.folders[parent].ignored
            || verdicts
                .find(|verdict| !verdict.is_none())
                .is_some_and(|verdict| verdict.is_ignore())
    }
}

fn read_rules(file: &Path, any_case: bool) -> Option<Gitignore> {
    let bytes = fs::read(file).ok()?;
    let mut rules = GitignoreBuilder::new(".");
    rules.case_insensitive(any_case).ok()?;
    for line in String::from_utf8_lossy(&bytes)
        .trim_start_matches('\u{feff}')
        .lines()
    {
        // Braces are plain characters to git. Like git, pass over a pattern that makes no sense.
        let _ = rules.add_line(None, &line.replace('{', "\\{").replace('}', "\\}"));
    }
    rules.build().ok().filter(|rules| !rules.is_empty())
}

/// Whether any of `paths` must pass through a filter or change its encoding on the way into git.
pub fn any_converted<'a>(
    repo: &Repo,
    opened: &Repository,
    config: &Config,
    index: &Index,
    mut paths: impl Iterator<Item = &'a Path>,
) -> bool {
    let mentions = |file: &Path| {
        let bytes = fs::read(repo.top.join(file)).ok()?;
        Some(
            CONVERSIONS
                .iter()
                .any(|word| String::from_utf8_lossy(&bytes).contains(word)),
        )
    };
    let system = variable("GIT_ATTR_NOSYSTEM")
        .is_none()
        .then(|| PathBuf::from("/etc/gitattributes"));
    let general = [
        Some(repo.common.join("info/attributes")),
        personal(config, "core.attributesFile", "attributes"),
        system,
    ];
    let everywhere = general
        .iter()
        .flatten()
        .any(|file| mentions(file) == Some(true));
    let mut folders = HashMap::new();
    paths.any(|path| {
        let mut in_folder = |folder: &'a Path| {
            *folders.entry(folder).or_insert_with(|| {
                let file = folder.join(".gitattributes");
                // Git reads one that is not checked out from the index.
                mentions(&file).unwrap_or_else(|| index.get_path(&file, 0).is_some())
            })
        };
        let has = |word: &&str| {
            !matches!(
                opened.get_attr_bytes(path, word, AttrCheckFlags::FILE_THEN_INDEX),
                Ok(None)
            )
        };
        (everywhere || path.ancestors().skip(1).any(&mut in_folder)) && CONVERSIONS.iter().any(has)
    })
}
