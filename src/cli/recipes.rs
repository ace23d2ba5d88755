//! `fbatch recipes`.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Context, Exit, output};
use crate::base::diagnostic::Problem;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::recipe::registry::Entry;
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
    problems: Vec<&'a Problem>,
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

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let book = context.project()?.recipes;
    let unknown = |name: &str| {
        Error::Usage(format!(
            "there is no recipe `{name}`; {}",
            book.advice(name)
        ))
    };
    let entries: Vec<&Entry> = match &args.name {
        Some(name) => vec![book.get(name).ok_or_else(|| unknown(name))?],
        None => book.entries().collect(),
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
    listing.problems.iter().copied().for_each(terminal::problem);
    let row = |one: &Listed| {
        [
            one.name,
            one.path.unwrap_or("built in"),
            one.description.unwrap_or("(broken)"),
        ]
        .map(text::line)
    };
    context
        .output
        .report(&listing, || match (&args.name, &entries[..]) {
            (Some(_), [entry]) => entry.text.clone(),
            _ => output::table(&listing.recipes.iter().map(row).collect::<Vec<_>>()),
        });
    Ok(if listing.problems.is_empty() {
        Exit::Well
    } else {
        Exit::Failed
    })
}
