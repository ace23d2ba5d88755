//! Reads where the packages of a Python environment were installed from.

use std::collections::BTreeSet;
use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Checkouts;
use super::checkouts::resolve_links;
use crate::base::error::{IfFound, IoContext, Result};
use crate::fs::dir;

/// In a package's `.dist-info`. It says where the package was installed from.
const ORIGIN_FILE: &str = "direct_url.json";

/// A directory of installed packages.
pub(super) struct SitePackages {
    /// The environment that it belongs to.
    pub prefix: PathBuf,
    pub dir: PathBuf,
}

/// A project that was installed from a directory, without `-e`.
pub(super) struct CopiedInstall {
    pub source: PathBuf,
    /// Its Python files, from the directory of packages.
    pub modules: Vec<PathBuf>,
}

impl SitePackages {
    pub fn in_prefixes(prefixes: Vec<PathBuf>) -> Result<Vec<Self>> {
        let absolute = prefixes.iter().filter(|prefix| prefix.is_absolute());
        let prefixes: BTreeSet<PathBuf> = absolute.map(|prefix| resolve_links(prefix)).collect();

        let mut found = Vec::new();
        for prefix in prefixes.iter().filter(|prefix| prefix.join("lib").is_dir()) {
            for entry in dir::list(&prefix.join("lib"))? {
                if !entry.file_name().to_string_lossy().starts_with("py") {
                    continue;
                }

                let dirs = ["site-packages", "dist-packages"].map(|name| entry.path().join(name));
                for dir in dirs.into_iter().filter(|dir| dir.is_dir()) {
                    let prefix = prefix.clone();
                    found.push(Self { prefix, dir });
                }
            }
        }
        Ok(found)
    }

    /// The paths that editable installs name, in `.pth` files, egg-links, finders and links.
    pub fn editable_sources(&self, checkouts: &Checkouts) -> Result<Vec<PathBuf>> {
        let mut sources = Vec::new();

        for entry in dir::list(&self.dir)? {
            if is_editable_pointer(&entry) {
                for line in read_text(&entry.path())?.lines() {
                    let ranges = checkouts.path_ranges(line).into_iter();
                    sources.extend(ranges.map(|range| resolve_links(Path::new(&line[range]))));
                }
            } else if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                sources.push(resolve_links(&entry.path()));
            }
        }
        Ok(sources)
    }

    /// The text files in which editable installs say where their sources are.
    pub fn editable_files(&self) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();

        for entry in dir::list(&self.dir)? {
            let origin = entry.path().join(ORIGIN_FILE);
            if is_editable_pointer(&entry) {
                files.push(entry.path());
            } else if origin.is_file() && copied_from(&read_text(&origin)?).is_none() {
                files.push(origin);
            }
        }
        Ok(files)
    }

    pub fn copied_installs(&self) -> Result<Vec<CopiedInstall>> {
        let mut installs = Vec::new();

        for entry in dir::list(&self.dir)? {
            let info_dir = entry.path();
            if info_dir
                .extension()
                .is_none_or(|extension| extension != "dist-info")
            {
                continue;
            }
            let Some(source) = copied_from(&read_text(&info_dir.join(ORIGIN_FILE))?) else {
                continue;
            };

            let record = read_text(&info_dir.join("RECORD"))?;
            let files = record.lines().filter_map(|line| line.split(',').next());
            let modules = files.filter(|file| file.ends_with(".py") && !file.starts_with(".."));
            installs.push(CopiedInstall {
                source,
                modules: modules.map(PathBuf::from).collect(),
            });
        }
        Ok(installs)
    }
}

/// The directories in whose `lib` the Python that `program` starts may have its packages.
pub(super) fn prefixes_of(program: &Path) -> Result<Vec<PathBuf>> {
    let bin_dir = dir::parent(program);
    let prefix = dir::parent(bin_dir);
    if prefix.join("pyvenv.cfg").exists() {
        return Ok(vec![prefix.to_owned()]);
    }

    let mut prefixes = vec![prefix.to_owned(), prefix.join("local")];
    let user_base = env::var_os("PYTHONUSERBASE").map(PathBuf::from);
    prefixes.extend(user_base.or_else(|| Some(env::home_dir()?.join(".local"))));

    // pyenv picks one of its versions only when the program starts.
    if bin_dir.ends_with("shims") {
        let versions = dir::list(&prefix.join("versions"))?;
        prefixes.extend(versions.iter().map(fs::DirEntry::path));
    }
    Ok(prefixes)
}

/// The directory that a `direct_url.json` names, unless the install is editable.
fn copied_from(direct_url: &str) -> Option<PathBuf> {
    let origin: Value = serde_json::from_str(direct_url).ok()?;
    if origin.get("dir_info")?["editable"] == true {
        return None;
    }

    let path = origin["url"].as_str()?.strip_prefix("file://")?;
    Some(resolve_links(Path::new(&path.replace("%20", " "))))
}

fn is_editable_pointer(entry: &fs::DirEntry) -> bool {
    let name = entry.file_name();
    let name = name.to_string_lossy();
    let is_finder = name.contains("editable") && name.starts_with('_') && name.ends_with(".py");
    is_finder || name.ends_with(".pth") || name.ends_with(".egg-link")
}

/// A missing file reads as empty.
pub(super) fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).if_found().context("read", path)?;
    Ok(String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned())
}
