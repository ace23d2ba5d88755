//! The recipes and prompt fragments that ship with fbatch.

use super::format;
use crate::model::recipe_registry::{RecipeFile, RecipeRegistry};

/// Tells an agent how to handle its files of an `each`.
pub const EACH_PROMPT: &str = include_str!("each.txt");

/// Asks for the synthesis of a job's iterations.
pub const SYNTHESIS_PROMPT: &str = include_str!("synthesis.txt");

/// The recipe that writes and executes a notebook for a design.
pub const ANALYSIS_RECIPE: &str = "analysis";

const RECIPES: [(&str, &str); 3] = [
    (ANALYSIS_RECIPE, include_str!("analysis.md")),
    ("assess", include_str!("assess.md")),
    ("feynman", include_str!("feynman.md")),
];

/// A registry of the built-in recipes.
pub fn registry() -> RecipeRegistry {
    let mut registry = RecipeRegistry::default();
    for (name, text) in RECIPES {
        registry.insert(RecipeFile::new(name, None, text.to_owned(), format::parse));
    }
    registry
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_built_in_recipe_is_valid() {
        for file in super::registry().files() {
            assert_eq!(file.recipe().err(), None, "{}", file.name);
        }
    }
}
