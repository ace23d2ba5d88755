//! Derives a verdict on the hypothesis from the values that a notebook computed. No model is asked.

use serde_json::{Value, json};

use super::NOTEBOOK_FILE;
use super::contract::{
    ANALYSIS_CELL, CELLS, DATA_LOAD_CELL, DATA_PREP_CELL, MARKDOWN_CELLS, cell_markdown,
};
use crate::base::text;
use crate::model::stored::{Intent, JournalNote, StepFinding};
use crate::recipe::schema::validation_errors;

/// The page that presents an executed notebook.
pub const RESULTS_FILE: &str = "results.md";

/// The values of `hypothesis_direction` when a hypothesis is tested.
const OUTCOMES: [&str; 3] = ["supported", "rejected", "inconclusive"];

/// The values of `hypothesis_direction` when the data are explored.
const PREDICTIONS: [&str; 3] = ["positive", "negative", "none"];

const MAX_LIST_ITEMS: usize = 30;
const MAX_NOTE_CHARS: usize = 2000;
const MAX_SECTION_CHARS: usize = 20_000;

/// What the results say of the hypothesis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Direction {
    Supports,
    Contradicts,
    /// The results settle nothing.
    Ambiguous,
}

impl Direction {
    fn of(intent: Intent, results: &Value) -> Self {
        let hypothesis = string(&results["hypothesis_direction"]);
        let observed = string(&results["observed_direction"]);
        let confidence = string(&results["confidence_level"]);

        // Data that suggested a hypothesis and then tested it weakly have shown nothing.
        let is_weak = confidence == "low" || observed == "unclear";
        if confidence == "ambiguous" || (intent == Intent::Mixed && is_weak) {
            return Self::Ambiguous;
        }

        match (hypothesis, observed) {
            ("supported", _) => Self::Supports,
            ("rejected", _) | ("positive", "negative") | ("negative", "positive") => {
                Self::Contradicts
            }
            _ if hypothesis == observed => Self::Supports,
            _ => Self::Ambiguous,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Supports => "supports",
            Self::Contradicts => "contradicts",
            Self::Ambiguous => "ambiguous",
        }
    }

    /// Why the user should read the results, if there is a reason.
    fn attention(self) -> Option<&'static str> {
        match self {
            Self::Supports => None,
            Self::Contradicts => Some("the results contradict the hypothesis"),
            Self::Ambiguous => Some("the results are ambiguous"),
        }
    }
}

/// The JSON Schema of a notebook's `results`.
pub(super) fn schema(intent: Intent) -> Value {
    let hypothesis_directions = match intent {
        Intent::Confirmatory => OUTCOMES.to_vec(),
        Intent::Exploratory => PREDICTIONS.to_vec(),
        Intent::Mixed => [OUTCOMES, PREDICTIONS].concat(),
    };

    json!({
        "type": "object",
        "required": [
            "hypothesis_direction", "observed_direction", "confidence_level", "decision_reason",
        ],
        "properties": {
            "hypothesis_direction": {"enum": hypothesis_directions},
            "observed_direction": {"enum": ["positive", "negative", "none", "unclear"]},
            "confidence_level": {"enum": ["high", "medium", "low", "ambiguous"]},
            "decision_reason": {"type": "string"},
        },
    })
}

fn verdict_schema() -> Value {
    let strings = json!({"type": "array", "items": {"type": "string"}});
    json!({
        "type": "object",
        "required": ["conclusion", "evidence_summary", "open_questions"],
        "properties": {
            "conclusion": {"type": "string"},
            "evidence_summary": strings,
            "open_questions": strings,
        },
    })
}

/// A message for each way in which the `results` and `verdict` in `values` violate their schemas.
pub fn validate(intent: Intent, values: &Value) -> Vec<String> {
    let mut errors = validation_errors(&schema(intent), &values["results"], "results");
    errors.extend(validation_errors(
        &verdict_schema(),
        &values["verdict"],
        "verdict",
    ));
    errors
}

/// What a valid notebook found, and the text of its [`RESULTS_FILE`].
pub fn finding(
    title: &str,
    intent: Intent,
    values: &Value,
    session: &Value,
) -> (StepFinding, String) {
    let direction = Direction::of(intent, &values["results"]);
    let facts = vec![
        format!("intent: {}", intent.name()),
        format!("verdict: {}", direction.name()),
        format!(
            "confidence: {}",
            string(&values["results"]["confidence_level"])
        ),
    ];
    let page = results_page(title, &facts, values, session);

    let finding = StepFinding {
        objection: None,
        conclusion: shorten(string(&values["verdict"]["conclusion"])),
        page: Some(RESULTS_FILE.to_owned()),
        facts,
        attention: direction.attention().map(str::to_owned),
        notes: journal_notes(direction, values, session),
    };
    (finding, page)
}

/// The entries for the design's journal: observations, then evidence, then questions.
fn journal_notes(direction: Direction, values: &Value, session: &Value) -> Vec<JournalNote> {
    let verdict = &values["verdict"];
    let reason = shorten(string(&values["results"]["decision_reason"]));
    let mut notes = Vec::new();

    for cell in [DATA_LOAD_CELL, DATA_PREP_CELL] {
        notes.push(note("observe", shorten(&cell_markdown(session, cell))));
    }

    let analysis = format!("{reason}\n{}", cell_markdown(session, ANALYSIS_CELL));
    let mut summary = shorten(string(&verdict["conclusion"]));
    for item in short_list(&verdict["evidence_summary"]) {
        summary += &format!("\n- {item}");
    }
    for content in [analysis, summary] {
        let mut evidence = note("evidence", shorten(&content));
        if direction != Direction::Ambiguous {
            evidence.direction = Some(direction.name().to_owned());
        }
        notes.push(evidence);
    }

    if direction == Direction::Ambiguous {
        let question = format!("The results settle nothing. What would? {reason}");
        notes.push(note("question", question));
    }
    for question in short_list(&verdict["open_questions"]) {
        if !question.is_empty() {
            notes.push(note("question", question));
        }
    }
    notes
}

fn results_page(title: &str, facts: &[String], values: &Value, session: &Value) -> String {
    let mut page = format!(
        "# {}\n\n{}\n\nfbatch executed [{NOTEBOOK_FILE}]({NOTEBOOK_FILE}) and worked out the \
         verdict from its `results`.\n",
        text::escape_markdown(title),
        facts.join(" · ")
    );

    for cell in MARKDOWN_CELLS {
        let heading = format!("Cell {cell}, `{}`", CELLS[cell].name);
        page += &section(&heading, &cell_markdown(session, cell));
    }
    page + &section("Values", &format!("{values:#}"))
}

fn section(heading: &str, content: &str) -> String {
    let block = text::code_block(&text::truncate(content, MAX_SECTION_CHARS), 2);
    format!("\n## {heading}\n\n{block}")
}

fn note(kind: &str, content: String) -> JournalNote {
    JournalNote {
        kind: kind.to_owned(),
        content,
        direction: None,
    }
}

fn short_list(list: &Value) -> impl Iterator<Item = String> {
    let items = list.as_array().into_iter().flatten();
    items.take(MAX_LIST_ITEMS).map(|item| shorten(string(item)))
}

fn shorten(content: &str) -> String {
    text::truncate(content.trim(), MAX_NOTE_CHARS)
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::Direction::{Ambiguous, Contradicts, Supports};
    use super::*;
    use crate::model::stored::Intent::{Confirmatory, Exploratory, Mixed};

    #[test]
    fn the_direction_follows_from_the_results_for_every_intent() {
        for (intent, hypothesis, observed, confidence, expected) in [
            (Confirmatory, "supported", "positive", "low", Supports),
            (Confirmatory, "rejected", "none", "high", Contradicts),
            (Confirmatory, "inconclusive", "positive", "high", Ambiguous),
            (
                Confirmatory,
                "supported",
                "positive",
                "ambiguous",
                Ambiguous,
            ),
            (Exploratory, "negative", "negative", "low", Supports),
            (Exploratory, "none", "none", "high", Supports),
            (Exploratory, "positive", "negative", "medium", Contradicts),
            (Exploratory, "positive", "none", "high", Ambiguous),
            (Exploratory, "positive", "unclear", "high", Ambiguous),
            (Mixed, "supported", "positive", "medium", Supports),
            (Mixed, "negative", "positive", "high", Contradicts),
            (Mixed, "supported", "unclear", "high", Ambiguous),
            (Mixed, "positive", "positive", "low", Ambiguous),
        ] {
            let results = json!({
                "hypothesis_direction": hypothesis,
                "observed_direction": observed,
                "confidence_level": confidence,
                "decision_reason": "",
            });

            assert_eq!(
                validation_errors(&schema(intent), &results, "results"),
                [""; 0]
            );
            assert_eq!(
                Direction::of(intent, &results),
                expected,
                "{intent:?} {results}"
            );
        }
    }
}
