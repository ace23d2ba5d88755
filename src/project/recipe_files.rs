//! Reads the files in a project's recipes directory.

use std::io::ErrorKind;
use std::path::Path;

use crate::base::diagnostic::Diagnostic;
use crate::base::limits;
use crate::fs::{dir, document};
use crate::model::layout::RECIPES_DIR;
use crate::model::recipe_registry::{RecipeFile, RecipeRegistry};
use crate::recipe::{builtin, format};

/// The built-in recipes and the project's own, which replace built-in ones of the same name.
///
/// Nothing here is fatal: an unreadable file or directory affects only the items that need it.
pub fn load(root: &Path) -> RecipeRegistry {
    let mut registry = builtin::registry();

    let entries = match dir::list(&root.join(RECIPES_DIR)) {
        Ok(entries) => entries,
        // The project has a file of that name for some other purpose.
        Err(error) if error.io_kind() == Some(ErrorKind::NotADirectory) => return registry,
        Err(error) => {
            tracing::warn!("no recipe can be used: {error}");
            let help = format!("make `{RECIPES_DIR}` a readable folder, or remove it");
            registry.set_listing_error(Diagnostic::error(RECIPES_DIR, 1, error.to_string(), help));
            return registry;
        }
    };

    for entry in entries {
        if let Some(file_name) = entry.file_name().to_str()
            && let Some(file) = read_recipe(root, file_name)
        {
            registry.insert(file);
        }
    }
    registry
}

/// Returns `None` if the file is not a recipe.
fn read_recipe(root: &Path, file_name: &str) -> Option<RecipeFile> {
    let name = file_name.strip_suffix(".md")?;
    if name.starts_with('.') || name.eq_ignore_ascii_case("readme") {
        return None;
    }

    let path = format!("{RECIPES_DIR}/{file_name}");
    match document::read(root, &path, limits::MAX_CONFIG_BYTES) {
        Ok(Some(text)) if !text.is_empty() => {
            Some(RecipeFile::new(name, Some(path), text, format::parse))
        }
        // `fbatch recipes NAME > recipes/NAME.md` creates the empty file before fbatch starts.
        Ok(_) => None,
        Err(error) => Some(RecipeFile::unreadable(name, error)),
    }
}
