//! Finding design files. Each is found once, lies inside the project, and is nobody's scratch copy.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use globset::{GlobSet, GlobSetBuilder};

use crate::base::error::{Error, Result};
use crate::fs::rewrite::is_conflict_copy;
use crate::model::config::{self, Config};

/// What fbatch keeps beside the inbox.
const RECORDS: [&str; 6] = [
    "completed.md",
    "failed.md",
    "summary.md",
    "summary.html",
    "rules.md",
    "runs",
];
/// Folders of state, old versions and deleted files.
const PRIVATE: [&str; 9] = [
    ".git",
    ".fbatch",
    ".jj",
    ".stversions",
    ".dropbox.cache",
    ".sync",
    ".trash",
    ".Trash",
    ".history",
];

#[derive(Clone, Debug)]
pub struct DesignFinder {
    root: PathBuf,
    globs: GlobSet,
    /// Each literal prefix, and how many levels below it a match can lie.
    starts: BTreeMap<String, usize>,
    records: Vec<String>,
}

impl DesignFinder {
    pub fn new(root: &Path, config: &Config) -> Result<Self> {
        let invalid = |error: globset::Error| {
            Error::Usage(format!("{error}; fix `designs` in {}", config::FILE_NAME))
        };
        let mut globs = GlobSetBuilder::new();
        let mut starts = BTreeMap::new();
        for pattern in &config.designs {
            let parts = components(pattern);
            globs.add(config::glob(&parts.join("/")).map_err(invalid)?);
            let folders = &parts[..parts.len().saturating_sub(1)];
            let literal = folders
                .iter()
                .take_while(|part| !part.contains(['*', '?', '[', '{', '\\']))
                .count();
            let depth = if pattern.contains("**") {
                usize::MAX
            } else {
                parts.len() - literal
            };
            let known = starts.entry(parts[..literal].join("/")).or_insert(0);
            *known = depth.max(*known);
        }
        let inbox = components(&config.inbox);
        let folder = inbox[..inbox.len().saturating_sub(1)].join("/");
        let records = RECORDS
            .iter()
            .map(|name| join(&folder, name))
            .chain([inbox.join("/")])
            .collect();
        Ok(Self {
            root: root.to_owned(),
            globs: globs.build().map_err(invalid)?,
            starts,
            records,
        })
    }

    /// The designs that exist now, relative to the root.
    pub fn find(&self) -> BTreeSet<String> {
        let Ok(root) = self.root.canonicalize() else {
            return BTreeSet::new();
        };
        // By real path, so that a link to a design does not make it run twice.
        let mut found: HashMap<String, String> = HashMap::new();
        let mut followed = HashSet::new();
        let follow = |path: &str| {
            let real = root
                .join(path)
                .canonicalize()
                .ok()?
                .strip_prefix(&root)
                .ok()?
                .to_str()?
                .to_owned();
            Some(real).filter(|real| !self.excludes(real))
        };
        let starts = self
            .starts
            .iter()
            .filter(|(start, _)| !self.excludes(start));
        let mut folders: Vec<_> = starts
            .filter_map(|(start, depth)| Some((start.clone(), follow(start)?, *depth)))
            .collect();
        while let Some((folder, real_folder, depth)) = folders.pop() {
            for entry in fs::read_dir(root.join(&real_folder))
                .into_iter()
                .flatten()
                .flatten()
            {
                let (Ok(name), Ok(kind)) = (entry.file_name().into_string(), entry.file_type())
                else {
                    continue;
                };
                let path = join(&folder, &name);
                let mut real = join(&real_folder, &name);
                if is_scratch(&name) || self.records.contains(&path) || self.records.contains(&real)
                {
                    continue;
                }
                if kind.is_symlink() {
                    let Some(target) = follow(&real) else {
                        continue;
                    };
                    real = target;
                }
                if kind.is_dir() || kind.is_symlink() && root.join(&real).is_dir() {
                    let above = Path::new(&real_folder).starts_with(&real);
                    if depth > 1 && (kind.is_dir() || !above && followed.insert(real.clone())) {
                        folders.push((path, real, depth - 1));
                    }
                } else if self.globs.is_match(&path)
                    && found
                        .get(&real)
                        .is_none_or(|known| (path != real, &path) < (*known != real, known))
                {
                    found.insert(real, path);
                }
            }
        }
        found.into_values().collect()
    }

    /// Whether a file of this name would be a design. Looks at no file.
    pub fn matches(&self, relative: &str) -> bool {
        self.globs.is_match(relative) && !self.excludes(relative)
    }

    /// The folders under which designs can lie.
    pub fn dirs(&self) -> Vec<PathBuf> {
        self.starts
            .keys()
            .map(|start| self.root.join(start).components().collect())
            .collect()
    }

    fn excludes(&self, path: &str) -> bool {
        path.split('/').any(|name| name == ".." || is_scratch(name))
            || self
                .records
                .iter()
                .any(|record| Path::new(path).starts_with(record))
    }
}

fn components(path: &str) -> Vec<&str> {
    path.split('/')
        .filter(|part| !matches!(*part, "" | "."))
        .collect()
}

fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() {
        name.to_owned()
    } else {
        format!("{folder}/{name}")
    }
}

/// Whether an editor, a merge tool, a sync tool or fbatch made this name for its own use.
fn is_scratch(name: &str) -> bool {
    const STARTS: [&str; 8] = [
        ".#",
        "._",
        ".~",
        "~$",
        ".syncthing.",
        "~syncthing~",
        ".goutputstream-",
        ".fbatch-",
    ];
    const ENDS: [&str; 13] = [
        "~",
        ".swp",
        ".swo",
        ".swx",
        ".kate-swp",
        ".crswap",
        ".tmp",
        ".bak",
        ".orig",
        ".rej",
        ".icloud",
        "___jb_tmp___",
        "___jb_old___",
    ];
    const COPIES: [&str; 7] = [
        ".sync-conflict-",
        "conflicted copy",
        "(case conflict",
        "sync conflict)",
        "(sfconflict ",
        "[conflict",
        "(conflict ",
    ];
    const NUMBERED: [&str; 6] = [
        "_conflict-",
        "_BACKUP_",
        "_BASE_",
        "_LOCAL_",
        "_REMOTE_",
        ".conflict",
    ];
    let lower = name.to_ascii_lowercase();
    let numbered = |mark: &&str| {
        let digits = name.split_once(mark).map_or(0, |(_, rest)| {
            rest.bytes().take_while(u8::is_ascii_digit).count()
        });
        // A date, rclone's count, or the process id of `git mergetool`.
        digits
            >= if mark.ends_with('-') {
                8
            } else if mark.ends_with('_') {
                3
            } else {
                1
            }
    };
    PRIVATE.contains(&name)
        || STARTS.iter().any(|start| name.starts_with(start))
        || ENDS.iter().any(|end| name.ends_with(end))
        || name.starts_with('#') && name.ends_with('#')
        || lower.contains("conflict") && COPIES.iter().any(|mark| lower.contains(mark))
        || NUMBERED.iter().any(numbered)
        || is_conflict_copy(name)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn project(files: &[&str]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for path in files.iter().map(|file| root.path().join(file)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "designs\n").unwrap();
        }
        root
    }

    fn names(finder: &DesignFinder) -> Vec<String> {
        finder.find().into_iter().collect()
    }

    #[test]
    fn finds_what_the_globs_name_even_if_git_ignores_it() {
        let wanted = [
            ".insight/designs/a.yaml",
            "designs/b.md",
            "designs/deep/er/c.yml",
        ];
        let root = project(
            &[
                &wanted[..],
                &[
                    ".gitignore",
                    ".insight/designs/deep/x.yaml",
                    "designs/x.txt",
                    "x.md",
                ],
            ]
            .concat(),
        );
        let finder = DesignFinder::new(root.path(), &Config::default()).unwrap();
        assert_eq!(names(&finder), wanted);
        assert_eq!(
            finder.dirs(),
            [
                root.path().join(".insight/designs"),
                root.path().join("designs")
            ]
        );
    }

    #[test]
    fn leaves_out_records_and_scratch_copies() {
        let wanted = [
            "conflict-resolution.md",
            "d/summary.md",
            "ideas/plan.md",
            "merge_conflict-2.md",
        ];
        let unwanted = [
            "ideas/pending.md",
            "ideas/failed.md",
            "ideas/runs/1/output.md",
            ".git/a.md",
            ".fbatch/w/a.md",
            ".#a.md",
            "#a.md#",
            ".a.md.swp",
            "a.md~",
            "._a.md",
            "a.sync-conflict-20260101-101010-ABCDEFG.md",
            ".stversions/a.md",
            "a (laptop's conflicted copy 2026-01-01).md",
            "a_conflict-20260101-101010.md",
            "a.conflict-20261225-031500.md",
            "a_REMOTE_4242.md",
        ];
        let root = project(&[&wanted[..], &unwanted[..]].concat());
        let finder = DesignFinder::new(
            root.path(),
            &Config {
                designs: vec!["./**/*".into()],
                ..Config::default()
            },
        )
        .unwrap();
        assert_eq!(names(&finder), wanted);
        assert!(wanted.iter().all(|path| finder.matches(path)));
        assert!(!unwanted.iter().any(|path| finder.matches(path)));
    }

    #[test]
    fn links_lead_neither_out_nor_round_nor_to_a_second_run() {
        let root = project(&["designs/real.md", "notes/n.md", "ideas/pending.md"]);
        let outside = project(&["o.md", "o.yaml"]);
        fs::create_dir(root.path().join(".insight")).unwrap();
        for (link, target) in [
            ("designs/alias.md", Path::new("real.md")),
            ("designs/inbox.md", Path::new("../ideas/pending.md")),
            ("designs/notes", Path::new("../notes")),
            ("designs/up", Path::new("..")),
            ("designs/out", outside.path()),
            ("designs/out.md", &outside.path().join("o.md")),
            (".insight/designs", outside.path()),
        ] {
            symlink(target, root.path().join(link)).unwrap();
        }
        assert_eq!(
            names(&DesignFinder::new(root.path(), &Config::default()).unwrap()),
            ["designs/notes/n.md", "designs/real.md"]
        );
    }
}
