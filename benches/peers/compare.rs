//! Measures this build, and beside it the program that `FBATCH_BASELINE` names, if any.

/// The programs to measure: this build, and then the baseline.
pub fn programs() -> Vec<String> {
    let mut programs = vec![env!("CARGO_BIN_EXE_fbatch").to_owned()];
    programs.extend(std::env::var("FBATCH_BASELINE"));
    programs
}

/// One quantity, for each of the [`programs`] in order.
pub struct Figure(pub Vec<f64>);

impl Figure {
    /// The value for this build.
    pub fn value(&self) -> f64 {
        self.0[0]
    }

    /// The value with its unit, and its ratio to the baseline's.
    pub fn show(&self, decimals: usize, unit: &str) -> String {
        let value = self.value();
        match self.0.get(1) {
            Some(baseline) => format!(
                "{value:.decimals$} {unit} ({:.2} x baseline, {baseline:.decimals$})",
                value / baseline
            ),
            None => format!("{value:.decimals$} {unit}"),
        }
    }
}

/// Calls `measure` on each subject `rounds` times, and returns the median of each quantity that it
/// gives. The subjects take turns, in both orders, so that a change in load affects them alike.
pub fn alternate<Subject, const N: usize>(
    rounds: usize,
    subjects: &mut [Subject],
    mut measure: impl FnMut(&mut Subject, usize) -> [f64; N],
) -> [Figure; N] {
    let mut samples = vec![Vec::new(); subjects.len()];
    let mut order: Vec<usize> = (0..subjects.len()).collect();
    for round in 0..rounds {
        for &index in &order {
            samples[index].push(measure(&mut subjects[index], round));
        }
        order.reverse();
    }

    std::array::from_fn(|quantity| {
        let medians = samples
            .iter()
            .map(|rounds| median(rounds.iter().map(|round| round[quantity])));
        Figure(medians.collect())
    })
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
