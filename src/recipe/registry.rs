pub use crate::model::recipe_registry::RecipeFile; // MOVED
