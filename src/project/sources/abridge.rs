//! Shortens a flood of diagnostics about one file to a few and a count.

use std::collections::HashMap;

use crate::base::diagnostic::{Diagnostic, Severity};
use crate::base::text;

const MAX_ERRORS: usize = 50;
const MAX_WARNINGS: usize = 20;
/// Many warnings with one fix must not hide a warning of another kind.
const MAX_WARNINGS_ALIKE: usize = 5;

/// Abridges the diagnostics of each file. They must be sorted by file and line, and stay so.
pub fn abridge(diagnostics: &[Diagnostic]) -> Vec<Diagnostic> {
    let mut kept = Vec::new();
    for of_file in diagnostics.chunk_by(|a, b| a.path == b.path) {
        let start = kept.len();
        kept.extend(errors(of_file));
        kept.extend(warnings(of_file));
        kept[start..].sort_by_key(|diagnostic| diagnostic.line);
    }
    kept
}

fn errors(of_file: &[Diagnostic]) -> Vec<Diagnostic> {
    let mut errors = of_file.iter().filter(|found| found.is_error());
    let mut kept: Vec<_> = errors.by_ref().take(MAX_ERRORS).cloned().collect();
    kept.extend(count_of(&errors.collect::<Vec<_>>()));
    kept
}

fn warnings(of_file: &[Diagnostic]) -> Vec<Diagnostic> {
    let mut kept = Vec::new();
    let mut omitted = Vec::new();
    let mut count_by_help = HashMap::<&str, usize>::new();

    for warning in of_file.iter().filter(|found| !found.is_error()) {
        let alike = count_by_help.entry(&warning.help).or_default();
        *alike += 1;
        if *alike <= MAX_WARNINGS_ALIKE && kept.len() < MAX_WARNINGS {
            kept.push(warning.clone());
        } else {
            omitted.push(warning);
        }
    }
    kept.extend(count_of(&omitted));
    kept
}

/// The diagnostic that stands for `omitted`, which have one severity. It is on the last one's line,
/// so that it is the first error from any item whose own is omitted.
fn count_of(omitted: &[&Diagnostic]) -> Option<Diagnostic> {
    let last = *omitted.last()?;
    if omitted.len() == 1 {
        return Some(last.clone());
    }

    let noun = match last.severity {
        Severity::Error => "more error",
        Severity::Warning => "more warning",
    };
    let count = text::pluralize(omitted.len(), noun);
    Some(Diagnostic {
        message: format!("{count} in this file, up to this line, are not shown"),
        help: "fix those above to see the next".to_owned(),
        source_line: None,
        ..last.clone()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_hides_neither_another_kind_nor_another_file() {
        let mut found: Vec<_> = (1..=1000)
            .map(|line| Diagnostic::warning("a.md", line, "odd box", "tick it"))
            .collect();
        found.push(Diagnostic::warning("a.md", 1001, "open fence", "close it"));
        found.push(Diagnostic::warning("b.md", 1, "odd box", "tick it"));

        let kept = abridge(&found);

        let lines: Vec<_> = kept.iter().map(|kept| kept.line).collect();
        assert_eq!(lines, [1, 2, 3, 4, 5, 1000, 1001, 1]);
        assert!(kept[5].message.starts_with("995 more warnings"));
    }

    #[test]
    fn omitted_errors_are_counted_by_an_error() {
        let found: Vec<_> = (1..=MAX_ERRORS + 7)
            .map(|line| Diagnostic::error("a.md", line, "bad", "fix it"))
            .collect();

        let count = abridge(&found).pop().unwrap();

        assert!(count.is_error() && count.message.starts_with("7 more errors"));
    }
}
