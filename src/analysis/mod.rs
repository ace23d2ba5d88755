//! What the notebook chores know of a design. It is read when the job opens, so later edits change no running job.

pub mod contract;
pub mod design_journal;
pub mod results;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::{limits, text};
use crate::fs::document;
use crate::model::layout::STATE_DIR;
use crate::model::project::Project;
use crate::model::stored::Item;
use crate::project::each_files::{is_own_path, normalize, own_paths};
use crate::publish::job_pages;
use crate::recipe::OptionError;
use crate::recipe::format::is_inside;
use crate::recipe::template::data_block;
use crate::source::design;

pub const NOTEBOOK_FILE: &str = "notebook.py";
/// The module that gives notebooks their lineage tools, and its source.
pub const LINEAGE: (&str, &str) = ("fbatch_lineage.py", include_str!("fbatch_lineage.py"));
const SETTINGS: &str = ".insight/config.yaml";
const ALLOWLIST: &str = ".insight/rules/package_allowlist.yaml";
const ALLOWED: [&str; 8] = [
    "pandas",
    "matplotlib",
    "numpy",
    "scipy",
    "sklearn",
    "statsmodels",
    "seaborn",
    "plotly",
];
/// What the first cell of every notebook imports.
const ALWAYS: [&str; 3] = ["pandas", "matplotlib", "numpy"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AnalysisSpec {
    /// Safe as part of a file's name.
    pub id: String,
    pub intent: Intent,
    /// From the name that is imported to the name that is installed.
    #[serde(rename = "allowed")]
    pub allowed_packages: BTreeMap<String, String>,
    /// The packages that the design's method names.
    #[serde(rename = "wanted")]
    pub wanted_packages: Vec<String>,
    pub notebook_dir: Option<String>,
    pub lib_dir: Option<String>,
    /// From the project root; `None` for an inbox entry.
    pub journal: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    Exploratory,
    #[default]
    Confirmatory,
    Mixed,
}

impl Intent {
    pub fn name(self) -> &'static str {
        match self {
            Self::Exploratory => "exploratory",
            Self::Confirmatory => "confirmatory",
            Self::Mixed => "mixed",
        }
    }
}

/// The Python environment that a project's analyses share.
pub fn environment_dir(root: &Path) -> PathBuf {
    root.join(STATE_DIR).join("analysis-env")
}

fn fault(message: String, help: &str) -> OptionError {
    OptionError::new("recipe", message, help)
}

/// The YAML of a file, or of its frontmatter; null if there is no such file.
fn load(project: &Project, path: &str) -> Result<Value, OptionError> {
    let text = document::read(&project.root, path, limits::MAX_DESIGN_BYTES).transpose();
    let data = text.map_or(Ok(Value::Null), |text| design::read_data(path, &text?));
    data.map_err(|problem| {
        fault(
            format!("{}:{}: {}", problem.path, problem.line, problem.message),
            &problem.help,
        )
    })
}

impl AnalysisSpec {
    pub fn read(
        project: &Project,
        item: &Item,
        warnings: &mut Vec<OptionError>,
    ) -> Result<Self, OptionError> {
        let design = if item.is_design() {
            load(project, &item.source)?
        } else {
            Value::Null
        };
        let (folder, file) = item.source.rsplit_once('/').unwrap_or(("", &item.source));
        let stem = file
            .rsplit_once('.')
            .map_or(file, |(stem, _)| stem)
            .trim_end_matches("_hypothesis");
        let is_safe = |id: &&str| {
            !id.is_empty() && id.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
        };
        let id = design["id"]
            .as_str()
            .filter(is_safe)
            .or(Some(stem).filter(|stem| item.is_design() && is_safe(stem)));
        let id = id.map_or_else(|| item.slug(), str::to_owned);
        let intent = Option::<Intent>::deserialize(&design["analysis_intent"]).map_err(|_| {
            let message = format!("`analysis_intent` cannot be {}", design["analysis_intent"]);
            fault(message, "write exploratory, confirmatory or mixed")
        })?;
        let settings = load(project, SETTINGS)?;
        let method = design["methodology"]["package"]
            .as_str()
            .unwrap_or_default();
        let study = Self {
            journal: item.is_design().then(|| {
                crate::recipe::join_non_empty(&[folder, &format!("{id}_journal.yaml")], "/")
            }),
            id,
            intent: intent.unwrap_or_default(),
            allowed_packages: allowlist(&load(project, ALLOWLIST)?)?,
            wanted_packages: method
                .split(['+', ','])
                .map(text::one_line)
                .filter(|name| !name.is_empty())
                .collect(),
            notebook_dir: setting(project, &settings, "notebook_dir")?,
            lib_dir: setting(project, &settings, "lib_dir")?,
        };
        design_journal::check(project, &study)
            .map_err(|error| fault(error.to_string(), "fix the journal, or move it away"))?;
        warnings.extend(study.disallowed_packages_warning().map(|words| {
            fault(
                words,
                &format!("to allow a package, list it in {ALLOWLIST}"),
            )
        }));
        Ok(study)
    }

    /// The name to install for `name`, if it is allowed.
    fn package(&self, name: &str) -> Option<&String> {
        let name = name.to_lowercase();
        let module = name.split('.').next().unwrap_or_default();
        let is_it = |(alias, package): &(&String, &String)| {
            alias.eq_ignore_ascii_case(module) || package.eq_ignore_ascii_case(&name)
        };
        self.allowed_packages
            .iter()
            .find(is_it)
            .map(|(_, package)| package)
    }

    /// What to install for the design and for `imports`: marimo, and otherwise only what is allowed.
    pub fn packages(&self, imports: &[String]) -> Vec<String> {
        let names = ALWAYS.into_iter().chain(
            self.wanted_packages
                .iter()
                .chain(imports)
                .map(String::as_str),
        );
        let packages: std::collections::BTreeSet<_> = names
            .filter_map(|name| self.package(name))
            .cloned()
            .collect();
        std::iter::once("marimo".to_owned())
            .chain(packages)
            .collect()
    }

    /// Tells of the design's packages that are not allowed.
    pub fn disallowed_packages_warning(&self) -> Option<String> {
        let refused: Vec<_> = self
            .wanted_packages
            .iter()
            .filter(|name| self.package(name).is_none())
            .map(|name| format!("`{name}`"))
            .collect();
        (!refused.is_empty()).then(|| {
            format!(
                "not on the allowlist, so not installed: {}",
                refused.join(", ")
            )
        })
    }

    /// What a process needs in order to run a notebook.
    pub fn variables(&self, root: &Path) -> Vec<(&'static str, String)> {
        let own = environment_dir(root);
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let list = |paths: Vec<PathBuf>| std::env::join_paths(paths).ok()?.into_string().ok();
        let programs = list(
            std::iter::once(own.join("bin"))
                .chain(std::env::split_paths(&inherited))
                .collect(),
        );
        let modules = list(
            std::iter::once(own.join("fbatch"))
                .chain(self.lib_dir.iter().map(|dir| root.join(dir)))
                .collect(),
        );
        let fixed = [("MPLBACKEND", "Agg"), ("PYTHONDONTWRITEBYTECODE", "1")]
            .map(|(name, value)| (name, value.to_owned()));
        let paths = [("PATH", programs), ("PYTHONPATH", modules)]
            .into_iter()
            .filter_map(|(name, list)| Some((name, list?)));
        paths.chain(fixed).collect()
    }

    pub fn for_prompt(&self, root: &Path) -> Value {
        let library = self.lib_dir.as_ref().map(|folder| {
            let files = std::fs::read_dir(root.join(folder))
                .into_iter()
                .flatten()
                .flatten();
            let mut modules: Vec<_> = files
                .filter_map(|file| file.file_name().into_string().ok())
                .collect();
            modules.retain(|name| name.ends_with(".py"));
            modules.sort();
            let catalog =
                text::truncate(&job_pages::read(&root.join(folder), "CATALOG.md"), 20_000);
            data_block(
                "the project's helpers",
                &format!("{folder}: {}\n\n{catalog}", modules.join(", ")),
            )
        });
        json!({
            "id": self.id, "intent": self.intent, "root": root.to_string_lossy(), "library": library,
            "packages": self.allowed_packages.keys().collect::<Vec<_>>(), "schema": results::schema(self.intent).to_string(),
        })
    }
}

/// Whether `folder`, which need not exist, is inside the project even where links are followed.
pub fn stays_inside(project: &Project, folder: &str) -> bool {
    let real = project
        .path(folder)
        .ancestors()
        .find(|path| path.symlink_metadata().is_ok())
        .map(Path::canonicalize);
    let inside = real.is_some_and(|real| real.is_ok_and(|real| real.starts_with(&project.root)));
    is_inside(folder) && inside && !is_own_path(Path::new(folder), &own_paths(project))
}

fn setting(project: &Project, settings: &Value, key: &str) -> Result<Option<String>, OptionError> {
    let value = &settings["batch"][key];
    let Some(given) = value
        .as_str()
        .map(Path::new)
        .filter(|path| *path != Path::new(""))
    else {
        let wrong = || {
            fault(
                format!("`{key}` in {SETTINGS} is no path"),
                "write a folder of the project",
            )
        };
        return if value.is_null() || value == "" {
            Ok(None)
        } else {
            Err(wrong())
        };
    };
    let given = given.strip_prefix(&project.root).unwrap_or(given);
    let folder = given
        .to_str()
        .filter(|_| given.is_relative())
        .map(normalize)
        .filter(|path| stays_inside(project, path));
    let outside = || {
        fault(
            format!("`{key}` in {SETTINGS} is {value}, which is not inside the project"),
            "name a folder of your own in it",
        )
    };
    folder.map(Some).ok_or_else(outside)
}

fn allowlist(file: &Value) -> Result<BTreeMap<String, String>, OptionError> {
    let help = "write `allowed_packages:` with a line `import_name: package-name` for each";
    if file.is_null() {
        let pair = |name: &str| (name.to_owned(), name.replace("sklearn", "scikit-learn"));
        return Ok(ALLOWED.map(pair).into());
    }
    let allowed = BTreeMap::<String, String>::deserialize(&file["allowed_packages"]);
    let allowed = allowed.map_err(|_| {
        fault(
            format!("{ALLOWLIST} has no mapping `allowed_packages`"),
            help,
        )
    })?;
    let unfit = allowed
        .iter()
        .flat_map(<[_; 2]>::from)
        .find(|name| !is_package(name));
    match unfit {
        Some(name) => Err(fault(
            format!(
                "`{}` in {ALLOWLIST} is no package's name",
                text::truncate(name, 80)
            ),
            help,
        )),
        None => Ok(allowed),
    }
}

/// Whether an installer takes `name` for a name, and not for a flag, a file or an address.
fn is_package(name: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    let lower = name.to_lowercase();
    let archive = [
        "whl", "zip", "tar", "gz", "tgz", "bz2", "tbz", "xz", "txz", "lz", "tlz", "lzma", "zst",
    ];
    let is_file = lower
        .rsplit_once('.')
        .is_some_and(|(_, end)| archive.contains(&end));
    name.starts_with(edge)
        && name.ends_with(edge)
        && name.chars().all(|c| edge(c) || "-_.".contains(c))
        && !is_file
}
