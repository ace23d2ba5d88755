//! Checks a `[notify.NAME]` table.

use super::{Result, above_zero, invalid, variable_name};
use crate::model::config::{Channel, Notify};

pub fn validate(name: &str, table: &Notify) -> Result {
    if table.kind == Channel::Command {
        validate_command(name, table)?;
    } else {
        validate_webhook(name, table)?;
    }

    if table.on.is_empty() && table.at.is_none() {
        let help = "list \"drained\" or \"needs_you\", or add at = \"07:30\"";
        return invalid(
            &["notify", name, "on"],
            "is empty, so nothing is ever sent",
            help,
        );
    }
    above_zero(&["notify", name, "timeout"], Some(table.timeout))
}

fn validate_command(name: &str, table: &Notify) -> Result {
    let other_kinds = "set kind = \"slack\", \"discord\" or \"webhook\"";
    if table.url_env.is_some() {
        return invalid(
            &["notify", name, "url_env"],
            "means nothing to a command",
            other_kinds,
        );
    }
    if table
        .command
        .first()
        .is_none_or(|program| program.trim().is_empty())
    {
        let help = format!("add command = [\"program\"], or {other_kinds}");
        return missing(name, "command", &help);
    }
    Ok(())
}

fn validate_webhook(name: &str, table: &Notify) -> Result {
    if !table.command.is_empty() {
        let key = ["notify", name, "command"];
        return invalid(&key, "means nothing to a webhook", "remove it, or `kind`");
    }

    let key = ["notify", name, "url_env"];
    let help =
        "write url_env = \"MY_WEBHOOK\", and put the address in that variable, not in this file";
    let Some(variable) = &table.url_env else {
        return missing(name, "url_env", help);
    };
    variable_name(&key, Some(variable), help)?;

    if !variable.to_ascii_uppercase().contains("WEBHOOK") {
        let problem =
            "must have WEBHOOK in its name, by which fbatch knows to mask it in workers' output";
        return invalid(&key, problem, help);
    }
    Ok(())
}

fn missing(name: &str, key: &str, help: &str) -> Result {
    let problem = format!("is needed for the notification \"{name}\"");
    invalid(&["notify", name, key], &problem, help)
}
