//! `fbatch recipes`.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Context, ExitStatus, output};
use crate::base::diagnostic::Diagnostic;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::recipe::registry::RecipeFile;
use crate::terminal;

/// List the recipes, or print one
#[derive(clap::Args)]
pub struct Args {
    /// Print this recipe's file, to read or to start your own from
    name: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Listing<'a> {
    recipes: Vec<Listed<'a>>,
    problems: Vec<&'a Diagnostic>,
}

#[derive(Serialize, JsonSchema)]
struct Listed<'a> {
    name: &'a str,
    /// Its file, from the project root. Null if it is built in.
    path: Option<&'a str>,
    /// Null if it is broken.
    description: Option<&'a str>,
    /// The whole file.
    text: &'a str,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let book = context.project()?.recipes;
    let unknown = |name: &str| {
        Error::Usage(format!(
            "there is no recipe `{name}`; {}",
            book.help_for_unknown(name)
        ))
    };
    let entries: Vec<&RecipeFile> = match &args.name {
        Some(name) => vec![book.get(name).ok_or_else(|| unknown(name))?],
        None => book.files().collect(),
    };
    let listed = entries.iter().map(|entry| Listed {
        name: &entry.name,
        path: entry.path.as_deref(),
        description: entry
            .recipe()
            .ok()
            .map(|recipe| recipe.description.as_str()),
        text: &entry.text,
    });
    let problems = entries
        .iter()
        .filter_map(|entry| entry.recipe().err())
        .collect();
    let listing = Listing {
        recipes: listed.collect(),
        problems,
    };
    listing
        .problems
        .iter()
        .copied()
        .for_each(terminal::print_diagnostic);
    let row = |one: &Listed| {
        [
            one.name,
            one.path.unwrap_or("built in"),
            one.description.unwrap_or("(broken)"),
        ]
        .map(text::one_line)
    };
    context
        .output
        .report(&listing, || match (&args.name, &entries[..]) {
            (Some(_), [entry]) => entry.text.clone(),
            _ => output::table(&listing.recipes.iter().map(row).collect::<Vec<_>>()),
        });
    Ok(if listing.problems.is_empty() {
        ExitStatus::Success
    } else {
        ExitStatus::Failed
    })
}
