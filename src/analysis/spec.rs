//! Reads an [`AnalysisSpec`] from a design and from the project's `.insight` settings.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::design_journal;
use crate::base::diagnostic::Diagnostic;
use crate::base::{limits, paths, text};
use crate::fs::{dir, document};
use crate::model::project::{Project, is_reserved};
use crate::model::stored::{AnalysisSpec, Intent, Item};
use crate::recipe::{OptionError, join_non_empty};
use crate::source::design;

const SETTINGS_FILE: &str = ".insight/config.yaml";
const ALLOWLIST_FILE: &str = ".insight/rules/package_allowlist.yaml";

/// The allowlist of a project that has none: each module with the package that provides it.
const DEFAULT_ALLOWLIST: [(&str, &str); 8] = [
    ("pandas", "pandas"),
    ("matplotlib", "matplotlib"),
    ("numpy", "numpy"),
    ("scipy", "scipy"),
    ("sklearn", "scikit-learn"),
    ("statsmodels", "statsmodels"),
    ("seaborn", "seaborn"),
    ("plotly", "plotly"),
];

/// An installer takes a name with one of these extensions for a file.
const ARCHIVE_EXTENSIONS: [&str; 13] = [
    "whl", "zip", "tar", "gz", "tgz", "bz2", "tbz", "xz", "txz", "lz", "tlz", "lzma", "zst",
];

/// Reads what the built-in steps need for `item`, and checks that its journal can take the results.
pub fn read_spec(
    project: &Project,
    item: &Item,
    warnings: &mut Vec<OptionError>,
) -> Result<AnalysisSpec, OptionError> {
    let mut spec = if item.is_design() {
        read_design(project, item)?
    } else {
        AnalysisSpec {
            id: item.slug(),
            ..AnalysisSpec::default()
        }
    };

    let settings = read_yaml(project, SETTINGS_FILE)?;
    spec.allowed_packages = parse_allowlist(&read_yaml(project, ALLOWLIST_FILE)?)?;
    spec.notebook_dir = dir_setting(project, &settings, "notebook_dir")?;
    spec.lib_dir = dir_setting(project, &settings, "lib_dir")?;

    if let Err(error) = design_journal::check(project, &spec) {
        let help = "fix the journal, or move it away";
        return Err(recipe_error(error.to_string(), help));
    }

    if let Some(message) = spec.disallowed_packages_warning() {
        let help = format!("to allow a package, list it in {ALLOWLIST_FILE}");
        warnings.push(recipe_error(message, &help));
    }
    Ok(spec)
}

/// Whether `path`, which need not exist, is in the project and is not fbatch's or git's. Links are
/// followed.
pub(super) fn is_users_dir(project: &Project, path: &str) -> bool {
    paths::is_strictly_inside(path)
        && dir::resolves_inside(&project.root, &project.path(path))
        && !is_reserved(Path::new(path), &project.own_paths())
}

/// The parts of the spec that come from the design's own file.
fn read_design(project: &Project, item: &Item) -> Result<AnalysisSpec, OptionError> {
    let design = read_yaml(project, &item.source)?;
    let id = design_id(item, &design);

    let intent = &design["analysis_intent"];
    let Ok(intent) = Option::<Intent>::deserialize(intent) else {
        let message = format!("`analysis_intent` cannot be {intent}");
        return Err(recipe_error(
            message,
            "write exploratory, confirmatory or mixed",
        ));
    };

    let packages = design["methodology"]["package"].as_str();
    let wanted_packages = packages
        .unwrap_or_default()
        .split(['+', ','])
        .map(text::one_line)
        .filter(|name| !name.is_empty())
        .collect();

    let journal_name = format!("{id}_journal.yaml");
    let journal = join_non_empty(&[paths::parent(&item.source), &journal_name], "/");
    Ok(AnalysisSpec {
        id,
        intent: intent.unwrap_or_default(),
        wanted_packages,
        journal: Some(journal),
        ..AnalysisSpec::default()
    })
}

/// The first that is safe in a file name: the design's `id`, its file's name, or the item's slug.
fn design_id(item: &Item, design: &Value) -> String {
    let file_name = paths::file_name(&item.source);
    let stem = file_name
        .rsplit_once('.')
        .map_or(file_name, |(stem, _)| stem);
    let candidates = [
        design["id"].as_str().unwrap_or_default(),
        stem.trim_end_matches("_hypothesis"),
    ];

    match candidates.into_iter().find(|id| is_safe_id(id)) {
        Some(id) => id.to_owned(),
        None => item.slug(),
    }
}

fn is_safe_id(id: &str) -> bool {
    !id.is_empty()
        && id
            .chars()
            .all(|c| c.is_alphanumeric() || matches!(c, '-' | '_'))
}

/// The YAML of a file, or of its frontmatter. It is null if there is no such file.
fn read_yaml(project: &Project, path: &str) -> Result<Value, OptionError> {
    match document::read(&project.root, path, limits::MAX_DESIGN_BYTES) {
        Ok(Some(text)) => design::read_data(path, &text).map_err(|error| file_error(&error)),
        Ok(None) => Ok(Value::Null),
        Err(error) => Err(file_error(&error)),
    }
}

/// The directory under `batch.<key>` in the settings, relative to the project root.
fn dir_setting(
    project: &Project,
    settings: &Value,
    key: &str,
) -> Result<Option<String>, OptionError> {
    let value = &settings["batch"][key];
    let given = match value {
        Value::Null => return Ok(None),
        Value::String(given) if given.is_empty() => return Ok(None),
        Value::String(given) => Path::new(given),
        _ => {
            let message = format!("`{key}` in {SETTINGS_FILE} is no path");
            return Err(recipe_error(message, "write a folder of the project"));
        }
    };

    let relative = given.strip_prefix(&project.root).unwrap_or(given);
    let dir = paths::normalize(&relative.to_string_lossy());
    if relative.is_relative() && is_users_dir(project, &dir) {
        return Ok(Some(dir));
    }

    let message = format!("`{key}` in {SETTINGS_FILE} is {value}, which is not inside the project");
    Err(recipe_error(message, "name a folder of your own in it"))
}

fn parse_allowlist(yaml: &Value) -> Result<BTreeMap<String, String>, OptionError> {
    const HELP: &str = "write `allowed_packages:` with a line `import_name: package-name` for each";

    if yaml.is_null() {
        let pairs = DEFAULT_ALLOWLIST.map(|(module, package)| (module.into(), package.into()));
        return Ok(pairs.into());
    }

    let Ok(allowed) = BTreeMap::<String, String>::deserialize(&yaml["allowed_packages"]) else {
        let message = format!("{ALLOWLIST_FILE} has no mapping `allowed_packages`");
        return Err(recipe_error(message, HELP));
    };

    for name in allowed
        .iter()
        .flat_map(|(module, package)| [module, package])
    {
        if !is_package_name(name) {
            let name = text::truncate(name, 80);
            let message = format!("`{name}` in {ALLOWLIST_FILE} is no package's name");
            return Err(recipe_error(message, HELP));
        }
    }
    Ok(allowed)
}

/// Whether an installer takes `name` for a package, and not for a flag, a file or a URL.
fn is_package_name(name: &str) -> bool {
    let lowercase = name.to_lowercase();
    let extension = lowercase.rsplit_once('.').map(|(_, extension)| extension);
    if extension.is_some_and(|extension| ARCHIVE_EXTENSIONS.contains(&extension)) {
        return false;
    }

    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.ends_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'))
}

/// Errors are reported at the item's `recipe` option, which is what makes it an analysis.
fn recipe_error(message: String, help: &str) -> OptionError {
    OptionError::new("recipe", message, help)
}

fn file_error(error: &Diagnostic) -> OptionError {
    let message = format!("{}:{}: {}", error.path, error.line, error.message);
    recipe_error(message, &error.help)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_a_file_or_a_url_is_not_a_package_name() {
        for name in ["scikit-learn", "ruamel.yaml", "h5py"] {
            assert!(is_package_name(name), "{name}");
        }
        for name in ["", "-r", "evil.WHL", "./pkg", "https://x/y", "a b"] {
            assert!(!is_package_name(name), "{name}");
        }
    }
}
