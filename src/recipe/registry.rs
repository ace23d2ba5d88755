//! The recipes that a project has. Its files are read once, with the configuration, and parsed when first used.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::format::Recipe;
use crate::base::diagnostic::Diagnostic;
use crate::base::limits;
use crate::fs::document;

pub const FOLDER: &str = "recipes";
const BUILT_IN: [(&str, &str); 3] = [
    ("analysis", include_str!("builtin/analysis.md")),
    ("assess", include_str!("builtin/assess.md")),
    ("feynman", include_str!("builtin/feynman.md")),
];

#[derive(Debug)]
pub struct RecipeRegistry(BTreeMap<String, RecipeFile>);

#[derive(Debug)]
pub struct RecipeFile {
    pub name: String,
    /// From the project root; `None` if it is built in.
    pub path: Option<String>,
    pub text: String,
    parsed: OnceLock<Result<Arc<Recipe>, Box<Diagnostic>>>,
}

impl RecipeRegistry {
    pub fn load(root: &Path) -> Self {
        let entry = |name: &str, path, text| RecipeFile {
            name: name.to_owned(),
            path,
            text,
            parsed: OnceLock::new(),
        };
        let mut entries =
            Vec::from(BUILT_IN.map(|(name, text)| entry(name, None, text.to_owned())));
        let files = std::fs::read_dir(root.join(FOLDER))
            .into_iter()
            .flatten()
            .flatten();
        for file in files.filter_map(|file| file.file_name().into_string().ok()) {
            let is_recipe =
                |name: &&str| !name.starts_with('.') && !name.eq_ignore_ascii_case("readme");
            let Some(name) = file.strip_suffix(".md").filter(is_recipe) else {
                continue;
            };
            let path = format!("{FOLDER}/{file}");
            match document::read(root, &path, limits::MAX_CONFIG_BYTES) {
                // `fbatch recipes NAME > recipes/NAME.md` makes the file before fbatch starts.
                Ok(text) => entries.extend(
                    text.filter(|text| !text.is_empty())
                        .map(|text| entry(name, Some(path), text)),
                ),
                Err(problem) => {
                    let parsed = OnceLock::from(Err(Box::new(problem)));
                    entries.push(RecipeFile {
                        parsed,
                        ..entry(name, Some(path), String::new())
                    });
                }
            }
        }
        Self(
            entries
                .into_iter()
                .map(|entry| (entry.name.clone(), entry))
                .collect(),
        )
    }

    pub fn get(&self, name: &str) -> Option<&RecipeFile> {
        self.0.get(name)
    }

    pub fn files(&self) -> impl Iterator<Item = &RecipeFile> {
        self.0.values()
    }

    /// What to write in place of the unknown `name`.
    pub fn help_for_unknown(&self, name: &str) -> String {
        match crate::base::text::closest_match(name, self.0.keys().map(String::as_str)) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => format!("`fbatch recipes` lists them; a new one goes in {FOLDER}/NAME.md"),
        }
    }
}

impl RecipeFile {
    pub fn recipe(&self) -> Result<&Arc<Recipe>, &Diagnostic> {
        let parse = || {
            Recipe::parse(
                &self.name,
                self.path.as_ref().unwrap_or(&self.name),
                &self.text,
            )
            .map(Arc::new)
        };
        self.parsed
            .get_or_init(parse)
            .as_ref()
            .map_err(|problem| &**problem)
    }
}
