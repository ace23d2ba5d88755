//! `fbatch recipes`.

use serde::Serialize;

use super::{Context, ExitStatus, output};
use crate::base::diagnostic::Diagnostic;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::model::recipe_registry::RecipeFile;
use crate::terminal;

/// List the recipes, or print one
#[derive(clap::Args)]
pub struct Args {
    /// Print this recipe's file, to read or to start your own from
    name: Option<String>,
}

#[derive(Serialize)]
struct RecipeListing<'a> {
    recipes: Vec<ListedRecipe<'a>>,
    problems: Vec<&'a Diagnostic>,
}

#[derive(Serialize)]
struct ListedRecipe<'a> {
    name: &'a str,
    /// Its file, from the project root. Null if it is built in.
    path: Option<&'a str>,
    /// Null if it is broken.
    description: Option<&'a str>,
    /// The whole file.
    text: &'a str,
}

impl<'a> RecipeListing<'a> {
    fn new(files: &[&'a RecipeFile]) -> Self {
        Self {
            recipes: files.iter().copied().map(ListedRecipe::new).collect(),
            problems: files
                .iter()
                .filter_map(|file| file.recipe().err())
                .collect(),
        }
    }
}

impl<'a> ListedRecipe<'a> {
    fn new(file: &'a RecipeFile) -> Self {
        Self {
            name: &file.name,
            path: file.path.as_deref(),
            description: file.recipe().ok().map(|recipe| recipe.description.as_str()),
            text: &file.text,
        }
    }

    fn row(&self) -> [String; 3] {
        [
            self.name,
            self.path.unwrap_or("built in"),
            self.description.unwrap_or("(broken)"),
        ]
        .map(text::one_line)
    }
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let registry = context.project()?.recipes;
    let named = match &args.name {
        Some(name) => Some(registry.get(name).ok_or_else(|| {
            let help = registry.help_for_unknown(name);
            Error::Usage(format!("there is no recipe `{name}`; {help}"))
        })?),
        None => None,
    };
    let listing = match named {
        Some(file) => RecipeListing::new(&[file]),
        None => RecipeListing::new(&registry.files().collect::<Vec<_>>()),
    };

    for diagnostic in &listing.problems {
        terminal::print_diagnostic(diagnostic);
    }
    context.output.report(&listing, || match named {
        Some(file) => file.text.clone(),
        None => output::table(
            &listing
                .recipes
                .iter()
                .map(ListedRecipe::row)
                .collect::<Vec<_>>(),
        ),
    });

    if listing.problems.is_empty() {
        Ok(ExitStatus::Success)
    } else {
        Ok(ExitStatus::Failed)
    }
}
