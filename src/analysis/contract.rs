//! The eight cells that a notebook must have.
//!
//! They are checked in its source before it runs, and in marimo's session file afterwards.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

use crate::base::text;

/// What the contract requires of one cell.
pub struct CellRule {
    pub name: &'static str,
    /// The identifiers that its code must use.
    uses: &'static [&'static str],
}

/// The cells, in order.
pub const CELLS: [CellRule; 8] = [
    CellRule {
        name: "imports",
        uses: &[
            "pd",
            "plt",
            "np",
            "LineageSession",
            "export_lineage_as_mermaid",
            "tracked_pipe",
        ],
    },
    CellRule {
        name: "meta",
        uses: &["mo"],
    },
    CellRule {
        name: "data_load",
        uses: &["raw_df", "session", "mo"],
    },
    CellRule {
        name: "data_prep",
        uses: &["raw_df", "df_clean", "mo"],
    },
    CellRule {
        name: "analysis",
        uses: &["df_clean", "results", "mo"],
    },
    CellRule {
        name: "viz",
        uses: &["plt"],
    },
    CellRule {
        name: "verdict",
        uses: &["results", "verdict", "mo"],
    },
    CellRule {
        name: "lineage",
        uses: &["session", "export_lineage_as_mermaid", "mo"],
    },
];

pub(super) const DATA_LOAD_CELL: usize = 2;
pub(super) const DATA_PREP_CELL: usize = 3;
pub(super) const ANALYSIS_CELL: usize = 4;
const VERDICT_CELL: usize = 6;

/// The indexes of the cells that must show markdown.
pub(super) const MARKDOWN_CELLS: [usize; 4] =
    [DATA_LOAD_CELL, DATA_PREP_CELL, ANALYSIS_CELL, VERDICT_CELL];

const MAX_TRACEBACK_CHARS: usize = 4000;

/// A ninth cell that writes `results` and `verdict` to a file. The session file has only what
/// cells show, and not what they compute.
const RESULT_CELL: &str = r#"

@app.cell
def _(results, verdict):
    import json as _json
    import os as _os

    with open(_os.environ["FBATCH_RESULT"], "w", encoding="utf-8") as _file:
        _plain = _json.dumps(
            {"results": results, "verdict": verdict},
            skipkeys=True,
            default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value),
        )
        _json.dump(_json.loads(_plain, parse_constant=lambda name: None), _file)
    return

"#;

/// A message for each way in which a notebook's `source` breaks the contract.
pub fn violations(source: &str) -> Vec<String> {
    let (before_main, _) = split_at_main(source);
    let cells: Vec<&str> = before_main.split("\n@app.cell").skip(1).collect();
    if cells.len() != CELLS.len() {
        let count = text::pluralize(cells.len(), "cell");
        return vec![format!("it has {count}, and must have {}", CELLS.len())];
    }

    let mut violations = Vec::new();
    for (index, (cell, rule)) in cells.into_iter().zip(&CELLS).enumerate() {
        let label = cell_label(index);
        let Some(body) = function_body(cell) else {
            violations.push(format!("{label} must start with `def _(`"));
            continue;
        };

        let identifiers = identifiers_in(body);
        let missing: Vec<String> = rule
            .uses
            .iter()
            .filter(|&name| !identifiers.contains(name))
            .map(|name| format!("`{name}`"))
            .collect();
        if !missing.is_empty() {
            violations.push(format!("{label} must use {}", missing.join(", ")));
        }
    }
    violations
}

/// The top-level modules that `source` imports.
pub fn imports(source: &str) -> Vec<String> {
    let mut modules = Vec::new();
    for line in source.lines() {
        let list = match line.trim_start().split_once(' ') {
            Some(("import", list)) => list,
            Some(("from", rest)) => rest.split(' ').next().unwrap_or_default(),
            _ => continue,
        };

        for import in list.split(',') {
            let module = import.trim().split([' ', '.']).next().unwrap_or_default();
            if !module.is_empty() {
                modules.push(module.to_owned());
            }
        }
    }
    modules
}

/// `source` with an added cell that writes `results` and `verdict` to `$FBATCH_RESULT`.
pub fn with_result_cell(source: &str) -> String {
    let (before_main, main) = split_at_main(source);
    [before_main, RESULT_CELL, main].concat()
}

/// The markdown that a cell showed in `session`, as plain text.
pub(super) fn cell_markdown(session: &Value, cell: usize) -> String {
    let shown: Vec<&str> = cell_list(session, cell, "outputs")
        .filter_map(|output| output["data"]["text/markdown"].as_str())
        .collect();
    html_to_text(&shown.join("\n"))
}

/// What went wrong in `session`: the errors that cells raised, or else the cells with no output.
pub fn session_errors(session: &Value) -> Vec<String> {
    let mut causes = Vec::new();
    let mut effects = Vec::new();

    // The cell after the last is `RESULT_CELL`.
    for cell in 0..=CELLS.len() {
        for output in cell_list(session, cell, "outputs") {
            if output["type"] != "error" {
                continue;
            }

            // marimo reports an error in every cell whose ancestor has failed.
            let name = output["ename"].as_str().unwrap_or_default();
            let message = describe_error(session, cell, name, output);
            if name.to_lowercase().starts_with("ancestor") {
                effects.push(message);
            } else {
                causes.push(message);
            }
        }
    }

    if !causes.is_empty() {
        return causes;
    }
    if !effects.is_empty() {
        return effects;
    }
    MARKDOWN_CELLS
        .into_iter()
        .filter(|&cell| cell_markdown(session, cell).is_empty())
        .map(|cell| {
            format!(
                "{} shows no markdown; end it with `mo.md(...)`",
                cell_label(cell)
            )
        })
        .collect()
}

/// Splits a notebook into its cells and its closing `if __name__` block, which may be empty.
fn split_at_main(source: &str) -> (&str, &str) {
    source.split_at(source.rfind("\nif __name__").unwrap_or(source.len()))
}

fn function_body(cell: &str) -> Option<&str> {
    let (_, after_name) = cell.split_once("\ndef _(")?;
    let (_, body) = after_name.split_once("):")?;
    Some(body)
}

/// The words in a cell's body, outside comment lines and the `return` that marimo generates.
fn identifiers_in(body: &str) -> BTreeSet<&str> {
    body.lines()
        .filter(|line| !line.starts_with("    return") && !line.trim_start().starts_with('#'))
        .flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'))
        .collect()
}

fn cell_label(index: usize) -> String {
    match CELLS.get(index) {
        Some(rule) => format!("cell {index} ({})", rule.name),
        None => "reading `results` and `verdict`".to_owned(),
    }
}

/// The elements of one of a cell's lists in `session`.
fn cell_list<'a>(session: &'a Value, cell: usize, key: &str) -> std::slice::Iter<'a, Value> {
    let list = session["cells"][cell][key].as_array();
    list.map_or(&[][..], Vec::as_slice).iter()
}

fn describe_error(session: &Value, cell: usize, name: &str, output: &Value) -> String {
    let message = text::one_line(output["evalue"].as_str().unwrap_or_default());
    let stderr: String = cell_list(session, cell, "console")
        .filter(|entry| entry["name"] == "stderr")
        .filter_map(|entry| entry["text"].as_str())
        .collect();
    let traceback = text::truncate(&html_to_text(&stderr), MAX_TRACEBACK_CHARS);

    let description = format!("{}: {name}: {message}\n{traceback}", cell_label(cell));
    description.trim_end().to_owned()
}

/// Strips the HTML that marimo renders, keeping line breaks and the borders of table cells.
fn html_to_text(html: &str) -> String {
    static TAG_REPLACEMENTS: LazyLock<[(Regex, &str); 3]> = LazyLock::new(|| {
        [
            (r"</t[dh]>\s*", " | "),
            (r"</(p|li|h\d|tr)>|<br */?>", "\n"),
            ("<[^>]*>", ""),
        ]
        .map(|(pattern, with)| (Regex::new(pattern).expect("the pattern is valid"), with))
    });
    // `&amp;` is last, so that what it produces is not decoded again.
    const ENTITIES: [(&str, &str); 6] = [
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&quot;", "\""),
        ("&#x27;", "'"),
        ("&#39;", "'"),
        ("&amp;", "&"),
    ];

    let mut text = html.to_owned();
    for (tag, replacement) in TAG_REPLACEMENTS.iter() {
        text = tag.replace_all(&text, *replacement).into_owned();
    }
    for (entity, character) in ENTITIES {
        text = text.replace(entity, character);
    }

    let lines: Vec<&str> = text
        .lines()
        .map(str::trim_end)
        .filter(|line| !line.is_empty())
        .collect();
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn imports_are_reduced_to_top_level_modules() {
        let source = "    import a.b as c, d\nfrom e.f import g, h\nfrom . import i\nx = 1";

        assert_eq!(imports(source), ["a", "d", "e"]);
    }

    #[test]
    fn an_error_hides_those_that_follow_from_it() {
        let session = json!({"cells": [
            {"outputs": [{"type": "error", "ename": "Ancestor raised", "evalue": ""}]},
            {
                "outputs": [{"type": "error", "ename": "KeyError", "evalue": "x"}],
                "console": [{"name": "stderr", "text": "<p>a &amp;lt; b</p>"}],
            },
        ]});

        assert_eq!(
            session_errors(&session),
            ["cell 1 (meta): KeyError: x\na &lt; b"]
        );
    }
}
