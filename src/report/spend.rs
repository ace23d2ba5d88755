//! The cost of a set of attempts.

use std::fmt;

use crate::base::text;
use crate::model::history::Attempt;
use crate::model::stored::{AttemptResult, Verdict};
use crate::schedule::budget::dollars;

/// What some attempts cost, as far as their workers reported it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spend {
    pub billed: Option<f64>,
    /// What subscription work would have cost.
    pub estimated: Option<f64>,
    /// Some of the estimate is for work that showed no sign of a subscription.
    pub has_unknown_payer: bool,
    pub tokens: u64,
    /// Attempts by an agent that reported no dollars.
    pub attempts_of_unknown_cost: usize,
}

impl Spend {
    /// Adds up the attempts that have ended.
    pub fn of<'a>(attempts: impl IntoIterator<Item = &'a Attempt>) -> Self {
        let mut spend = Self::default();
        for attempt in attempts {
            spend.add(attempt);
        }
        spend
    }

    /// Adds one attempt, if it has ended.
    pub fn add(&mut self, attempt: &Attempt) {
        let Some(result) = attempt.result() else {
            return;
        };

        self.tokens = self.tokens.saturating_add(result.cost.tokens.unwrap_or(0));
        match result.cost.usd {
            Some(usd) if result.cost.estimate => {
                *self.estimated.get_or_insert(0.0) += usd;
                self.has_unknown_payer |= usd > 0.0 && !result.cost.on_plan;
            }
            Some(usd) => *self.billed.get_or_insert(0.0) += usd,
            None if may_have_cost_money(attempt, result) => self.attempts_of_unknown_cost += 1,
            None => {}
        }
    }

    /// Billed and estimated dollars together, if any are known.
    pub fn usd(&self) -> Option<f64> {
        if self.billed.is_none() && self.estimated.is_none() {
            return None;
        }
        Some(round_usd(
            self.billed.unwrap_or(0.0) + self.estimated.unwrap_or(0.0),
        ))
    }

    /// The part of [`Self::usd`] that is an estimate.
    pub fn estimated_usd(&self) -> f64 {
        self.estimated.map_or(0.0, round_usd)
    }

    /// The cost as text, or `None` if there is nothing to report.
    pub fn describe(&self) -> Option<String> {
        (self.usd().is_some() || self.attempts_of_unknown_cost > 0).then(|| self.to_string())
    }

    /// The cost as text for a table, where a cell should not be empty.
    pub fn table_cell(&self) -> String {
        self.describe()
            .unwrap_or_else(|| "none reported".to_owned())
    }
}

impl fmt::Display for Spend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        if let Some(usd) = self.billed {
            parts.push(dollars(usd));
        }
        if let Some(usd) = self.estimated {
            parts.push(format!("{} estimated", dollars(usd)));
        }

        if self.attempts_of_unknown_cost > 0 {
            if self.usd().is_some() {
                let attempts = text::pluralize(self.attempts_of_unknown_cost, "attempt");
                parts.push(format!("{attempts} of unknown cost"));
            } else if self.tokens > 0 {
                parts.push(format!("{} tokens, cost unknown", self.tokens));
            } else {
                parts.push("cost unknown".to_owned());
            }
        }
        f.write_str(&parts.join(" + "))
    }
}

fn may_have_cost_money(attempt: &Attempt, result: &AttemptResult) -> bool {
    let called_model =
        attempt.start.kind.capabilities().calls_model() && !attempt.start.builtin_step;
    let was_turned_away =
        matches!(result.verdict, Verdict::Unavailable(_)) && result.cost.tokens.unwrap_or(0) == 0;
    called_model && !was_turned_away
}

/// Removes the floating-point error that sums of cents pick up.
fn round_usd(usd: f64) -> f64 {
    (usd * 1e6).round() / 1e6
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn billed_estimated_and_unknown_cost_are_described_apart() {
        let mut spend = Spend::default();
        assert_eq!(spend.describe(), None);
        assert_eq!(spend.table_cell(), "none reported");

        spend.attempts_of_unknown_cost = 2;
        assert_eq!(spend.to_string(), "cost unknown");

        spend.tokens = 40;
        assert_eq!(spend.to_string(), "40 tokens, cost unknown");

        spend.billed = Some(0.1);
        spend.estimated = Some(0.2);
        assert_eq!(spend.usd(), Some(0.3));
        assert_eq!(
            spend.to_string(),
            "$0.10 + $0.20 estimated + 2 attempts of unknown cost"
        );
    }
}
