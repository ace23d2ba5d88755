//! From the values that a notebook computed to what they say of the hypothesis. No model is asked.

use std::fmt::Write as _;

use serde_json::{Value, json};

use super::{NOTEBOOK_FILE, contract};
use crate::base::text;
use crate::model::stored::{Finding, Intent, JournalNote};
use crate::recipe::schema::validation_errors;

/// The page that tells of an executed notebook.
pub const RESULTS_FILE: &str = "results.md";
const OUTCOMES: [&str; 3] = ["supported", "rejected", "inconclusive"];
const PREDICTIONS: [&str; 3] = ["positive", "negative", "none"];
const MAX_LIST_ITEMS: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Direction {
    Supports,
    Contradicts,
    /// The results settle nothing.
    Ambiguous,
}

/// Of a notebook's `results`.
pub fn schema(intent: Intent) -> Value {
    let hypothesis = match intent {
        Intent::Confirmatory => OUTCOMES.to_vec(),
        Intent::Exploratory => PREDICTIONS.to_vec(),
        Intent::Mixed => [OUTCOMES, PREDICTIONS].concat(),
    };
    json!({
        "type": "object",
        "required": ["hypothesis_direction", "observed_direction", "confidence_level", "decision_reason"],
        "properties": {
            "hypothesis_direction": {"enum": hypothesis},
            "observed_direction": {"enum": ["positive", "negative", "none", "unclear"]},
            "confidence_level": {"enum": ["high", "medium", "low", "ambiguous"]},
            "decision_reason": {"type": "string"},
        },
    })
}

/// Each way in which the `results` and `verdict` among `values` do not fit.
pub fn validate(intent: Intent, values: &Value) -> Vec<String> {
    let strings = json!({"type": "array", "items": {"type": "string"}});
    let verdict = json!({
        "type": "object",
        "required": ["conclusion", "evidence_summary", "open_questions"],
        "properties": {"conclusion": {"type": "string"}, "evidence_summary": strings, "open_questions": strings},
    });
    [
        validation_errors(&schema(intent), &values["results"], "results"),
        validation_errors(&verdict, &values["verdict"], "verdict"),
    ]
    .concat()
}

fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn direction(intent: Intent, results: &Value) -> Direction {
    let [hypothesis, observed, confidence] = [
        "hypothesis_direction",
        "observed_direction",
        "confidence_level",
    ]
    .map(|field| word(&results[field]));
    match (hypothesis, observed) {
        _ if confidence == "ambiguous" => Direction::Ambiguous,
        // Data that suggested a hypothesis and then tested it weakly have shown nothing.
        _ if intent == Intent::Mixed && (confidence == "low" || observed == "unclear") => {
            Direction::Ambiguous
        }
        ("supported", _) => Direction::Supports,
        ("rejected", _) | ("positive", "negative") | ("negative", "positive") => {
            Direction::Contradicts
        }
        _ if hypothesis == observed => Direction::Supports,
        _ => Direction::Ambiguous,
    }
}

/// What a sound notebook shows, and the text of its [`PAGE`].
pub fn finding(title: &str, intent: Intent, values: &Value, session: &Value) -> (Finding, String) {
    let results = &values["results"];
    let verdict = &values["verdict"];
    let short = |words: &str| text::truncate(words.trim(), 2000);
    let list = |field: &str| {
        verdict[field]
            .as_array()
            .into_iter()
            .flatten()
            .map(|one| short(word(one)))
            .take(MAX_LIST_ITEMS)
    };
    let reason = short(word(&results["decision_reason"]));
    let conclusion = short(word(&verdict["conclusion"]));
    let (name, attention) = match direction(intent, results) {
        Direction::Supports => ("supports", None),
        Direction::Contradicts => ("contradicts", Some("the results contradict the hypothesis")),
        Direction::Ambiguous => ("ambiguous", Some("the results are ambiguous")),
    };
    let note = |kind: &str, content| JournalNote {
        kind: kind.to_owned(),
        content,
        direction: None,
    };
    let settled = (name != "ambiguous").then(|| name.to_owned());
    let evidence = |content| JournalNote {
        direction: settled.clone(),
        ..note("evidence", content)
    };
    let mut notes = Vec::from(
        [2, 3].map(|cell| note("observe", short(&contract::cell_markdown(session, cell)))),
    );
    notes.push(evidence(short(&format!(
        "{reason}\n{}",
        contract::cell_markdown(session, 4)
    ))));
    notes.push(evidence(short(
        &list("evidence_summary").fold(conclusion.clone(), |all, one| all + "\n- " + &one),
    )));
    notes.extend(settled.is_none().then(|| {
        note(
            "question",
            format!("The results settle nothing. What would? {reason}"),
        )
    }));
    notes.extend(
        list("open_questions")
            .filter(|one| !one.is_empty())
            .map(|one| note("question", one)),
    );
    let facts = vec![
        format!("intent: {}", intent.name()),
        format!("verdict: {name}"),
        format!("confidence: {}", word(&results["confidence_level"])),
    ];
    let mut page = format!(
        "# {}\n\n{}\n\n",
        text::escape_markdown(title),
        facts.join(" · ")
    );
    let _ = writeln!(
        page,
        "fbatch executed [{NOTEBOOK_FILE}]({NOTEBOOK_FILE}) and worked out the verdict from its `results`."
    );
    let shown = contract::MARKDOWN_CELLS.map(|cell| {
        (
            format!("Cell {cell}, `{}`", contract::CELLS[cell].0),
            contract::cell_markdown(session, cell),
        )
    });
    for (heading, words) in shown
        .into_iter()
        .chain([("Values".to_owned(), format!("{values:#}"))])
    {
        let _ = write!(
            page,
            "\n## {heading}\n\n{}",
            text::code_block(&text::truncate(&words, 20_000), 2)
        );
    }
    let attention = attention.map(str::to_owned);
    let name = Some(RESULTS_FILE.to_owned());
    (
        Finding {
            objection: None,
            conclusion,
            page: name,
            facts,
            attention,
            notes,
        },
        page,
    )
}

#[cfg(test)]
mod tests {
    use super::Direction::{Ambiguous, Contradicts, Supports};
    use super::Intent::{Confirmatory, Exploratory, Mixed};
    use super::*;

    #[test]
    fn the_direction_follows_from_the_results_for_every_intent() {
        for (intent, hypothesis, observed, confidence, wanted) in [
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
            let results = json!({"hypothesis_direction": hypothesis, "observed_direction": observed,
                                 "confidence_level": confidence, "decision_reason": ""});
            assert_eq!(
                validation_errors(&schema(intent), &results, "results"),
                [""; 0]
            );
            assert_eq!(direction(intent, &results), wanted, "{intent:?} {results}");
        }
    }
}
