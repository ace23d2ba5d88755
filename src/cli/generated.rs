//! The schemas, the command reference and the man page are what the definitions say.

use std::fmt::Write as _;
use std::path::Path;

use clap::{Arg, Command, CommandFactory};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;

use super::{Cli, add, output};
use crate::report::{detail, events, status};

const SWITCH: &str = "FBATCH_REGENERATE";

#[test]
fn generated_files_are_current() {
    let files = [
        ("commands.md", reference()),
        ("fbatch.1", man_page()),
        ("schemas/add.json", written::<add::Added>()),
        ("schemas/error.json", written::<output::Failure>()),
        ("schemas/event.json", written::<events::Event>()),
        (
            "schemas/iterations-status.json",
            written::<crate::recipe::iterations::Status>(),
        ),
        ("schemas/list.json", written::<status::Listing>()),
        ("schemas/questions.json", written::<detail::Questions>()),
        ("schemas/show.json", written::<detail::Shown>()),
        ("schemas/status.json", written::<status::Status>()),
        ("schemas/wait.json", written::<detail::Waited>()),
        (
            "schemas/config.json",
            read::<crate::model::config::Config>(),
        ),
        (
            "schemas/worker-result.json",
            read::<crate::model::stored::Report>(),
        ),
    ];
    let mut stale = Vec::new();
    for (name, text) in files {
        let path = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("docs")
            .join(name);
        if std::env::var_os(SWITCH).is_some() {
            std::fs::write(&path, text).unwrap();
        } else if std::fs::read_to_string(&path).ok() != Some(text) {
            stale.push(name);
        }
    }
    assert!(
        stale.is_empty(),
        "out of date in docs/: {stale:?}; run `{SWITCH}=1 cargo test --lib generated`"
    );
}

/// The schema of what fbatch writes.
fn written<T: JsonSchema>() -> String {
    schema::<T>(SchemaSettings::draft2020_12().for_serialize())
}

/// The schema of what fbatch reads.
fn read<T: JsonSchema>() -> String {
    schema::<T>(SchemaSettings::draft2020_12().for_deserialize())
}

fn schema<T: JsonSchema>(settings: SchemaSettings) -> String {
    serde_json::to_string_pretty(&settings.into_generator().into_root_schema_for::<T>()).unwrap()
        + "\n"
}

/// The program and then each verb, with the arguments that are its own.
fn commands() -> Vec<(Command, Vec<Arg>)> {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let own = |command: &Command| {
        let inherited = |arg: &Arg| {
            !command.has_subcommands() && (arg.is_global_set() || arg.get_id() == "help")
        };
        let shown = command
            .get_arguments()
            .filter(|arg| !arg.is_hide_set() && !inherited(arg));
        (command.clone(), shown.cloned().collect())
    };
    std::iter::once(&root)
        .chain(root.get_subcommands().filter(|verb| !verb.is_hide_set()))
        .map(own)
        .collect()
}

fn usage(command: &mut Command) -> String {
    command
        .render_usage()
        .to_string()
        .trim_start_matches("Usage: ")
        .to_owned()
}

fn label(arg: &Arg) -> String {
    let short = arg.get_short().filter(|_| arg.get_long().is_some());
    short.map(|short| format!("-{short}, ")).unwrap_or_default() + &arg.to_string()
}

fn meaning(arg: &Arg) -> String {
    let values: Vec<_> = arg
        .get_possible_values()
        .iter()
        .map(|value| format!("`{}`", value.get_name()))
        .collect();
    let values = if values.is_empty() {
        String::new()
    } else {
        format!(" ({})", values.join(", "))
    };
    arg.get_help().map(ToString::to_string).unwrap_or_default() + &values
}

fn about(command: &Command) -> String {
    command
        .get_about()
        .map(|about| format!("{}.", about.to_string().trim_end_matches('.')))
        .unwrap()
}

fn reference() -> String {
    let mut page =
        format!("# Commands\n\n<!-- Made by `{SWITCH}=1 cargo test --lib generated`. -->\n");
    for (mut command, args) in commands() {
        let name = command.get_name().to_owned();
        let about = about(&command);
        write!(
            page,
            "\n## `{name}`\n\n{about}\n\n```text\n{}\n```\n",
            usage(&mut command)
        )
        .unwrap();
        if !args.is_empty() {
            page += "\n| Argument | Meaning |\n|---|---|\n";
        }
        for arg in &args {
            let [label, meaning] = [label(arg), meaning(arg)].map(|cell| cell.replace('|', "\\|"));
            writeln!(page, "| `{label}` | {meaning} |").unwrap();
        }
        page.extend(command.get_after_help().map(|more| format!("\n{more}\n")));
    }
    page
}

/// One page for all verbs, since `man fbatch` is what people try.
fn man_page() -> String {
    use clap_mangen::roff::{Roff, bold, roman};
    let mut head = Vec::new();
    let man = clap_mangen::Man::new(Cli::command());
    man.render_title(&mut head)
        .and_then(|()| man.render_name_section(&mut head))
        .unwrap();
    let mut page = Roff::new();
    for (mut command, args) in commands() {
        let is_root = command.has_subcommands();
        if is_root {
            page.control("SH", ["SYNOPSIS"])
                .text([bold(usage(&mut command))])
                .control("SH", ["OPTIONS"]);
        } else {
            page.control("SS", [command.get_name()])
                .text([bold(usage(&mut command))]);
            page.control("PP", []).text([roman(about(&command))]);
        }
        for arg in &args {
            page.control("TP", [])
                .text([bold(label(arg))])
                .text([roman(meaning(arg))]);
        }
        if let Some(more) = command.get_after_help() {
            page.control("PP", []).text([roman(more.to_string())]);
        }
        if is_root {
            page.control("SH", ["COMMANDS"]);
        }
    }
    String::from_utf8(head).unwrap() + &page.to_roff()
}
