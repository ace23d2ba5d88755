//! From the values that a notebook computed to what they say of the hypothesis. No model is asked.

use std::fmt::Write as _;

use serde_json::{Value, json};

use super::{Intent, NOTEBOOK, contract};
use crate::base::text;
use crate::model::stored::{Finding, Note};
use crate::recipe::schema::misfits;

/// The page that tells of an executed notebook.
pub const PAGE: &str = "results.md";
const OUTCOMES: [&str; 3] = ["supported", "rejected", "inconclusive"];
const PREDICTIONS: [&str; 3] = ["positive", "negative", "none"];
const MOST_QUESTIONS: usize = 30;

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
pub fn faults(intent: Intent, values: &Value) -> Vec<String> {
    let strings = json!({"type": "array", "items": {"type": "string"}});
    let verdict = json!({
        "type": "object",
        "required": ["conclusion", "evidence_summary", "open_questions"],
        "properties": {"conclusion": {"type": "string"}, "evidence_summary": strings, "open_questions": strings},
    });
    [
        misfits(&schema(intent), &values["results"], "results"),
        misfits(&verdict, &values["verdict"], "verdict"),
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
    let (results, verdict) = (&values["results"], &values["verdict"]);
    let short = |words: &str| text::cut(words.trim(), 2000);
    let list = |field: &str| {
        verdict[field]
            .as_array()
            .into_iter()
            .flatten()
            .map(|one| short(word(one)))
            .take(MOST_QUESTIONS)
    };
    let (reason, conclusion) = (
        short(word(&results["decision_reason"])),
        short(word(&verdict["conclusion"])),
    );
    let (name, attention) = match direction(intent, results) {
        Direction::Supports => ("supports", None),
        Direction::Contradicts => ("contradicts", Some("the results contradict the hypothesis")),
        Direction::Ambiguous => ("ambiguous", Some("the results are ambiguous")),
    };
    let note = |kind: &str, content| Note {
        kind: kind.to_owned(),
        content,
        direction: None,
    };
    let settled = (name != "ambiguous").then(|| name.to_owned());
    let evidence = |content| Note {
        direction: settled.clone(),
        ..note("evidence", content)
    };
    let mut notes =
        Vec::from([2, 3].map(|cell| note("observe", short(&contract::shown(session, cell)))));
    notes.push(evidence(short(&format!(
        "{reason}\n{}",
        contract::shown(session, 4)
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
    let mut page = format!("# {}\n\n{}\n\n", text::inline(title), facts.join(" · "));
    let _ = writeln!(
        page,
        "fbatch executed [{NOTEBOOK}]({NOTEBOOK}) and worked out the verdict from its `results`."
    );
    let shown = contract::SHOWING.map(|cell| {
        (
            format!("Cell {cell}, `{}`", contract::CELLS[cell].0),
            contract::shown(session, cell),
        )
    });
    for (heading, words) in shown
        .into_iter()
        .chain([("Values".to_owned(), format!("{values:#}"))])
    {
        let _ = write!(
            page,
            "\n## {heading}\n\n{}",
            text::fenced(&text::cut(&words, 20_000), 2)
        );
    }
    let (attention, name) = (attention.map(str::to_owned), Some(PAGE.to_owned()));
    (
        Finding {
            objection: None,
            words: conclusion,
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
            assert_eq!(misfits(&schema(intent), &results, "results"), [""; 0]);
            assert_eq!(direction(intent, &results), wanted, "{intent:?} {results}");
        }
    }
}
