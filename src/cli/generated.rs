//! Checks that the schemas, the command reference and the man page match the definitions.

use std::fs;
use std::path::Path;

use clap::{Arg, Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;

use super::{Cli, add, output};
use crate::model::config::Config;
use crate::model::stored::Report;
use crate::report::json::{detail, diff, events, iterations, status};

/// With this variable set, the test writes the files instead of checking them.
const REGENERATE: &str = "FBATCH_REGENERATE";

#[test]
fn generated_files_are_current() {
    let files = [
        ("commands.md", reference()),
        ("fbatch.1", man_page()),
        ("schemas/add.json", output_schema::<add::Added>()),
        ("schemas/diff.json", output_schema::<diff::Diff>()),
        ("schemas/error.json", output_schema::<output::Failure>()),
        ("schemas/event.json", output_schema::<events::Event>()),
        (
            "schemas/iterations-status.json",
            output_schema::<iterations::Status>(),
        ),
        ("schemas/list.json", output_schema::<status::Listing>()),
        (
            "schemas/questions.json",
            output_schema::<detail::Questions>(),
        ),
        ("schemas/show.json", output_schema::<detail::Shown>()),
        ("schemas/status.json", output_schema::<status::Status>()),
        ("schemas/wait.json", output_schema::<detail::Waited>()),
        ("schemas/config.json", input_schema::<Config>()),
        ("schemas/worker-result.json", input_schema::<Report>()),
    ];

    let mut stale = Vec::new();
    for (name, text) in files {
        let path = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("docs")
            .join(name);
        if std::env::var_os(REGENERATE).is_some() {
            fs::write(&path, text).unwrap();
        } else if fs::read_to_string(&path).ok() != Some(text) {
            stale.push(name);
        }
    }
    assert!(
        stale.is_empty(),
        "out of date in docs/: {stale:?}; run `{REGENERATE}=1 cargo test --lib generated`"
    );
}

/// The schema of what fbatch writes.
fn output_schema<T: JsonSchema>() -> String {
    schema::<T>(SchemaSettings::draft2020_12().for_serialize())
}

/// The schema of what fbatch reads.
fn input_schema<T: JsonSchema>() -> String {
    schema::<T>(SchemaSettings::draft2020_12().for_deserialize())
}

fn schema<T: JsonSchema>(settings: SchemaSettings) -> String {
    serde_json::to_string_pretty(&settings.into_generator().into_root_schema_for::<T>()).unwrap()
        + "\n"
}

/// The program, and then each verb.
fn commands() -> Vec<Command> {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();

    let mut commands = vec![root.clone()];
    commands.extend(
        root.get_subcommands()
            .filter(|verb| !verb.is_hide_set())
            .cloned(),
    );
    commands
}

/// The visible arguments of a command, without those that a verb inherits from the program.
fn own_arguments(command: &Command) -> Vec<&Arg> {
    let is_root = command.has_subcommands();
    command
        .get_arguments()
        .filter(|arg| !arg.is_hide_set())
        .filter(|arg| is_root || (!arg.is_global_set() && arg.get_id() != "help"))
        .collect()
}

fn usage(command: &Command) -> String {
    let usage = command.clone().render_usage().to_string();
    usage.trim_start_matches("Usage: ").to_owned()
}

fn label(arg: &Arg) -> String {
    match (arg.get_short(), arg.get_long()) {
        (Some(short), Some(_)) => format!("-{short}, {arg}"),
        _ => arg.to_string(),
    }
}

fn meaning(arg: &Arg) -> String {
    let help = arg.get_help().map(ToString::to_string).unwrap_or_default();
    let values: Vec<_> = arg
        .get_possible_values()
        .iter()
        .map(|value| format!("`{}`", value.get_name()))
        .collect();

    if values.is_empty() {
        help
    } else {
        format!("{help} ({})", values.join(", "))
    }
}

fn about(command: &Command) -> String {
    let about = command.get_about().unwrap().to_string();
    format!("{}.", about.trim_end_matches('.'))
}

fn reference() -> String {
    let mut page =
        format!("# Commands\n\n<!-- Made by `{REGENERATE}=1 cargo test --lib generated`. -->\n");

    for command in commands() {
        page += &format!("\n## `{}`\n\n{}\n", command.get_name(), about(&command));
        page += &format!("\n```text\n{}\n```\n", usage(&command));

        let arguments = own_arguments(&command);
        if !arguments.is_empty() {
            page += "\n| Argument | Meaning |\n|---|---|\n";
        }
        for arg in arguments {
            let label = label(arg).replace('|', "\\|");
            let meaning = meaning(arg).replace('|', "\\|");
            page += &format!("| `{label}` | {meaning} |\n");
        }

        if let Some(after_help) = command.get_after_help() {
            page += &format!("\n{after_help}\n");
        }
    }
    page
}

/// One page for all verbs, since `man fbatch` is what people try.
fn man_page() -> String {
    let man = Man::new(Cli::command());
    let mut head = Vec::new();
    man.render_title(&mut head).unwrap();
    man.render_name_section(&mut head).unwrap();

    let mut page = Roff::new();
    for command in commands() {
        let is_root = command.has_subcommands();
        if is_root {
            page.control("SH", ["SYNOPSIS"])
                .text([bold(usage(&command))]);
            page.control("SH", ["OPTIONS"]);
        } else {
            page.control("SS", [command.get_name()])
                .text([bold(usage(&command))]);
            page.control("PP", []).text([roman(about(&command))]);
        }

        for arg in own_arguments(&command) {
            page.control("TP", [])
                .text([bold(label(arg))])
                .text([roman(meaning(arg))]);
        }
        if let Some(after_help) = command.get_after_help() {
            page.control("PP", []).text([roman(after_help.to_string())]);
        }
        if is_root {
            page.control("SH", ["COMMANDS"]);
        }
    }
    String::from_utf8(head).unwrap() + &page.to_roff()
}
