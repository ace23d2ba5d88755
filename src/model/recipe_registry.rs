//! The recipes that a project has, by name.
//!
//! Their files are read once, with the configuration. Each is parsed when first used, so that a
//! command that needs no recipe pays for none.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::layout::RECIPES_DIR;
use super::stored::Recipe;
use crate::base::diagnostic::Diagnostic;
use crate::base::text;

/// Parses the text of a recipe file.
pub type RecipeParser = fn(name: &str, path: &str, text: &str) -> Result<Recipe, Box<Diagnostic>>;

/// The built-in recipes, and those in the project's recipes directory.
#[derive(Debug, Default)]
pub struct RecipeRegistry {
    files: BTreeMap<String, RecipeFile>,
    listing_error: Option<Diagnostic>,
}

impl RecipeRegistry {
    /// Adds a recipe, replacing any other of the same name.
    pub fn insert(&mut self, file: RecipeFile) {
        self.files.insert(file.name.clone(), file);
    }

    pub fn get(&self, name: &str) -> Option<&RecipeFile> {
        self.files.get(name)
    }

    /// All recipes, sorted by name.
    pub fn files(&self) -> impl Iterator<Item = &RecipeFile> {
        self.files.values()
    }

    /// Why the recipes directory could not be listed, in which case any name may mean a file that
    /// is missing here.
    pub fn listing_error(&self) -> Option<&Diagnostic> {
        self.listing_error.as_ref()
    }

    pub fn set_listing_error(&mut self, error: Diagnostic) {
        self.listing_error = Some(error);
    }

    /// Suggests what to write in place of the unknown recipe `name`.
    pub fn help_for_unknown(&self, name: &str) -> String {
        match text::closest_match(name, self.files.keys().map(String::as_str)) {
            Some(closest) => format!("did you mean `{closest}`?"),
            None => format!("`fbatch recipes` lists them; a new one goes in {RECIPES_DIR}/NAME.md"),
        }
    }
}

/// The text of one recipe.
#[derive(Debug)]
pub struct RecipeFile {
    pub name: String,
    /// Relative to the project root. A built-in recipe has none.
    pub path: Option<String>,
    pub text: String,
    content: Content,
}

#[derive(Debug)]
enum Content {
    Readable {
        parser: RecipeParser,
        parsed: OnceLock<Result<Arc<Recipe>, Box<Diagnostic>>>,
    },
    Unreadable(Diagnostic),
}

impl RecipeFile {
    /// A recipe that `parser` will parse on first use.
    pub fn new(name: &str, path: Option<String>, text: String, parser: RecipeParser) -> Self {
        let parsed = OnceLock::new();
        Self {
            name: name.to_owned(),
            path,
            text,
            content: Content::Readable { parser, parsed },
        }
    }

    /// A recipe whose file could not be read.
    pub fn unreadable(name: &str, error: Diagnostic) -> Self {
        Self {
            name: name.to_owned(),
            path: Some(error.path.clone()),
            text: String::new(),
            content: Content::Unreadable(error),
        }
    }

    /// The parsed recipe, or what is wrong with its file.
    pub fn recipe(&self) -> Result<&Arc<Recipe>, &Diagnostic> {
        match &self.content {
            Content::Unreadable(error) => Err(error),
            Content::Readable { parser, parsed } => {
                let path = self.path.as_ref().unwrap_or(&self.name);
                parsed
                    .get_or_init(|| parser(&self.name, path, &self.text).map(Arc::new))
                    .as_ref()
                    .map_err(Box::as_ref)
            }
        }
    }
}
