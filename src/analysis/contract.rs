//! The eight cells of a notebook: checked in its source before it runs, and in marimo's session file afterwards.

use std::collections::BTreeSet;

use regex_lite::Regex;
use serde_json::Value;

use crate::base::text;

/// Each cell's name, and the names that its code must use.
pub const CELLS: [(&str, &[&str]); 8] = [
    (
        "imports",
        &[
            "pd",
            "plt",
            "np",
            "LineageSession",
            "export_lineage_as_mermaid",
            "tracked_pipe",
        ],
    ),
    ("meta", &["mo"]),
    ("data_load", &["raw_df", "session", "mo"]),
    ("data_prep", &["raw_df", "df_clean", "mo"]),
    ("analysis", &["df_clean", "results", "mo"]),
    ("viz", &["plt"]),
    ("verdict", &["results", "verdict", "mo"]),
    ("lineage", &["session", "export_lineage_as_mermaid", "mo"]),
];
/// The cells that must show markdown.
pub const MARKDOWN_CELLS: [usize; 4] = [2, 3, 4, 6];
const END: &str = "\nif __name__";

/// The session file holds what cells show and not what they compute, so a ninth cell writes that to a file.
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

/// Each way in which `source` breaks the contract.
pub fn violations(source: &str) -> Vec<String> {
    let cells: Vec<_> = source[..source.rfind(END).unwrap_or(source.len())]
        .split("\n@app.cell")
        .skip(1)
        .collect();
    if cells.len() != CELLS.len() {
        return vec![format!(
            "it has {}, and must have 8",
            text::pluralize(cells.len(), "cell")
        )];
    }
    let mut found = Vec::new();
    for (number, (cell, (name, needed))) in cells.into_iter().zip(CELLS).enumerate() {
        let Some((_, body)) = cell
            .split_once("\ndef _(")
            .and_then(|(_, rest)| rest.split_once("):"))
        else {
            found.push(format!("cell {number} ({name}) must start with `def _(`"));
            continue;
        };
        let code = body
            .lines()
            .filter(|line| !line.starts_with("    return") && !line.trim_start().starts_with('#'));
        let words: BTreeSet<_> = code
            .flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'))
            .collect();
        let missing: Vec<_> = needed
            .iter()
            .filter(|word| !words.contains(**word))
            .map(|word| format!("`{word}`"))
            .collect();
        found.extend(
            (!missing.is_empty())
                .then(|| format!("cell {number} ({name}) must use {}", missing.join(", "))),
        );
    }
    found
}

/// The top-level modules that `source` imports.
pub fn imports(source: &str) -> Vec<String> {
    let modules = |line: &str| match line.trim_start().split_once(' ') {
        Some(("import", rest)) => rest.to_owned(),
        Some(("from", rest)) => rest.split(' ').next().unwrap_or_default().to_owned(),
        _ => String::new(),
    };
    let first_word = |part: &str| {
        part.trim()
            .split([' ', '.'])
            .next()
            .filter(|word| !word.is_empty())
            .map(str::to_owned)
    };
    source
        .lines()
        .flat_map(|line| {
            modules(line)
                .split(',')
                .filter_map(first_word)
                .collect::<Vec<_>>()
        })
        .collect()
}

/// `source` with the cell that writes `results` and `verdict` to `FBATCH_RESULT`.
pub fn with_result_cell(source: &str) -> String {
    let (cells, end) = source.split_at(source.rfind(END).unwrap_or(source.len()));
    [cells, RESULT_CELL, end].concat()
}

fn outputs(session: &Value, cell: usize) -> impl Iterator<Item = &Value> {
    session["cells"][cell]["outputs"]
        .as_array()
        .into_iter()
        .flatten()
}

/// The markdown that a cell showed, as plain text.
pub fn cell_markdown(session: &Value, cell: usize) -> String {
    let shown =
        outputs(session, cell).filter_map(|output| output["data"]["text/markdown"].as_str());
    without_html(&shown.collect::<Vec<_>>().join("\n"))
}

/// What went wrong in a session, the causes before what followed from them.
pub fn session_errors(session: &Value) -> Vec<String> {
    let mut causes = Vec::new();
    let mut effects = Vec::new();
    for cell in 0..=CELLS.len() {
        let place = CELLS
            .get(cell)
            .map_or("reading `results` and `verdict`".into(), |(name, _)| {
                format!("cell {cell} ({name})")
            });
        for error in outputs(session, cell).filter(|output| output["type"] == "error") {
            let [name, value] =
                ["ename", "evalue"].map(|field| error[field].as_str().unwrap_or_default());
            let console = session["cells"][cell]["console"]
                .as_array()
                .into_iter()
                .flatten();
            let trace: String = console
                .filter(|line| line["name"] == "stderr")
                .filter_map(|line| line["text"].as_str())
                .collect();
            let told = format!(
                "{place}: {name}: {}\n{}",
                text::one_line(value),
                text::truncate(&without_html(&trace), 4000)
            );
            let list = if name.to_lowercase().starts_with("ancestor") {
                &mut effects
            } else {
                &mut causes
            };
            list.push(told.trim_end().to_owned());
        }
    }
    if !causes.is_empty() || !effects.is_empty() {
        return if causes.is_empty() { effects } else { causes };
    }
    let silent = MARKDOWN_CELLS
        .into_iter()
        .filter(|cell| cell_markdown(session, *cell).is_empty());
    silent
        .map(|cell| {
            format!(
                "cell {cell} ({}) shows no markdown; end it with `mo.md(...)`",
                CELLS[cell].0
            )
        })
        .collect()
}

fn without_html(html: &str) -> String {
    let replace = |text: &str, pattern: &str, with: &str| {
        Regex::new(pattern).map_or_else(
            |_| text.to_owned(),
            |pattern| pattern.replace_all(text, with).into_owned(),
        )
    };
    let text = replace(
        &replace(html, r"</t[dh]>\s*", " | "),
        r"</(p|li|h\d|tr)>|<br */?>",
        "\n",
    );
    let entities = [
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&quot;", "\""),
        ("&#x27;", "'"),
        ("&#39;", "'"),
        ("&amp;", "&"),
    ];
    let text = entities
        .iter()
        .fold(replace(&text, "<[^>]*>", ""), |text, (entity, plain)| {
            text.replace(entity, plain)
        });
    text.lines()
        .map(str::trim_end)
        .filter(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}
