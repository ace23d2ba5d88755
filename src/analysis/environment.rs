//! The Python environment of an analysis, as processes and prompts see it.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::results;
use crate::base::error::LogErr;
use crate::base::text;
use crate::fs::{dir, document};
use crate::model::layout::STATE_DIR;
use crate::model::stored::AnalysisSpec;
use crate::recipe::template::data_block;

/// The name of the Python module that gives notebooks their lineage tools.
pub const LINEAGE_FILE: &str = "fbatch_lineage.py";

/// The content of [`LINEAGE_FILE`].
pub const LINEAGE_SOURCE: &str = include_str!("fbatch_lineage.py");

/// Describes the modules in the project's `lib_dir`.
const CATALOG_FILE: &str = "CATALOG.md";
const MAX_CATALOG_CHARS: usize = 20_000;

/// The virtual environment that all of a project's analyses share.
pub fn environment_dir(root: &Path) -> PathBuf {
    root.join(STATE_DIR).join("analysis-env")
}

/// The environment variables that a process needs to run a notebook.
pub fn env_variables(spec: &AnalysisSpec, root: &Path) -> Vec<(&'static str, String)> {
    let environment = environment_dir(root);

    let mut program_dirs = vec![environment.join("bin")];
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    program_dirs.extend(std::env::split_paths(&inherited));

    let mut module_dirs = vec![environment.join("fbatch")];
    if let Some(lib_dir) = &spec.lib_dir {
        module_dirs.push(root.join(lib_dir));
    }

    let mut variables = Vec::new();
    for (name, dirs) in [("PATH", program_dirs), ("PYTHONPATH", module_dirs)] {
        match std::env::join_paths(dirs).map(|list| list.into_string()) {
            Ok(Ok(list)) => variables.push((name, list)),
            _ => tracing::warn!(
                "{name} is not set for the notebook: a path has a `:` or is not UTF-8"
            ),
        }
    }
    variables.push(("MPLBACKEND", "Agg".to_owned()));
    variables.push(("PYTHONDONTWRITEBYTECODE", "1".to_owned()));
    variables
}

/// The value of `study` in a recipe's templates.
pub fn template_values(spec: &AnalysisSpec, root: &Path) -> Value {
    let library = spec.lib_dir.as_ref().map(|dir| describe_library(root, dir));
    let packages: Vec<&String> = spec.allowed_packages.keys().collect();

    json!({
        "id": spec.id,
        "intent": spec.intent,
        "root": root.to_string_lossy(),
        "library": library,
        "packages": packages,
        "schema": results::schema(spec.intent).to_string(),
    })
}

/// Lists the Python modules in `lib_dir`, and quotes its catalog.
fn describe_library(root: &Path, lib_dir: &str) -> String {
    let path = root.join(lib_dir);

    let entries = dir::list(&path).log_err().unwrap_or_default();
    let mut modules: Vec<String> = entries
        .iter()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| name.ends_with(".py"))
        .collect();
    modules.sort();

    let catalog = document::read_untrusted(&path, CATALOG_FILE);
    let catalog = text::truncate(&catalog, MAX_CATALOG_CHARS);
    let description = format!("{lib_dir}: {}\n\n{catalog}", modules.join(", "));
    data_block("the project's helpers", &description)
}
