//! Evidence about how a worker's call went: what it changed, reported and was refused.

use crate::base::secrets::Secrets;
use crate::base::text;
use crate::model::stored::{Evidence, EvidenceKind};

/// An agent that is refused more than this is looping, and the rest adds nothing.
const MAX_REFUSALS_NAMED: usize = 20;
const MAX_QUOTE_CHARS: usize = 200;

/// The worker left the project as it was. That is a warning unless it made files of its own.
pub fn no_change(has_artifacts: bool) -> Evidence {
    if has_artifacts {
        Evidence::ok(EvidenceKind::NoChange, "no change to the project")
    } else {
        Evidence::warning(
            EvidenceKind::NoChange,
            "it changed nothing, so its answer is all that it made",
        )
    }
}

/// The agent ended without the report that it was asked for.
pub fn no_report() -> Evidence {
    Evidence::warning(
        EvidenceKind::NoReport,
        "the agent gave no report, so it never said that it had finished",
    )
}

/// The agent reported unfinished work, with `summary`, and then called it finished. The second
/// report may be only about what a hook asked for.
pub fn reports_disagree(summary: &str, secrets: &Secrets) -> Evidence {
    let mut message = "the agent said that it had not finished, and later that it had".to_owned();
    let summary = text::one_line(&secrets.mask(summary));
    if !summary.is_empty() {
        let quote = text::code_span(&text::truncate(&summary, MAX_QUOTE_CHARS));
        message += &format!("; at first it said {quote}");
    }
    Evidence::warning(EvidenceKind::ReportsDisagree, message)
}

/// Names each distinct action that the agent was refused.
pub fn refusals(actions: &[String], secrets: &Secrets) -> Vec<Evidence> {
    let mut distinct: Vec<&String> = Vec::new();
    for action in actions {
        if !distinct.contains(&action) {
            distinct.push(action);
        }
    }

    let omitted = distinct.len().saturating_sub(MAX_REFUSALS_NAMED);
    let mut refused: Vec<String> = distinct
        .into_iter()
        .take(MAX_REFUSALS_NAMED)
        .map(|action| text::code_span(&text::truncate(&secrets.mask(action), MAX_QUOTE_CHARS)))
        .collect();
    if omitted > 0 {
        refused.push(format!("{omitted} more, which its log has"));
    }

    refused
        .into_iter()
        .map(|what| {
            Evidence::warning(
                EvidenceKind::Refused,
                format!("the agent was refused {what}"),
            )
        })
        .collect()
}

/// Says why the agent was refused what the user may have meant to allow.
pub fn refusal_advice(advice: &str) -> Evidence {
    Evidence::warning(EvidenceKind::Refused, advice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_refused_action_is_named_once() {
        let actions = ["Bash gh pr list", "WebFetch x", "Bash gh pr list"].map(str::to_owned);

        let messages: Vec<_> = refusals(&actions, &Secrets::from_variables(std::iter::empty()))
            .into_iter()
            .map(|evidence| evidence.message)
            .collect();

        assert_eq!(
            messages,
            [
                "the agent was refused `Bash gh pr list`",
                "the agent was refused `WebFetch x`"
            ]
        );
    }

    #[test]
    fn a_long_list_of_refusals_says_how_many_are_left_out() {
        let actions: Vec<_> = (0..25).map(|number| format!("Bash {number}")).collect();

        let evidence = refusals(&actions, &Secrets::from_variables(std::iter::empty()));

        assert_eq!(evidence.len(), MAX_REFUSALS_NAMED + 1);
        assert!(evidence[MAX_REFUSALS_NAMED].message.contains("5 more"));
    }
}
