//! Reads the report that a worker may write to the file `FBATCH_RESULT`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use serde_json::Value;

use crate::base::error::IfFound;
use crate::base::limits::{MAX_NESTING, MAX_RESULT_BYTES};
use crate::model::stored::Report;

/// Why a result file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ResultFileError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a regular file")]
    NotAFile,
    #[error("it is over the limit of {} MiB", MAX_RESULT_BYTES >> 20)]
    TooLarge,
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("it must hold one JSON object")]
    NotAnObject,
    #[error("it is nested beyond the limit of {MAX_NESTING} levels")]
    TooDeep,
    #[error("`cost_usd` and `retry_after_s` cannot be negative, as {0} is")]
    Negative(f64),
}

/// Reads the worker's report. A missing or blank file is an empty report.
pub fn read(path: &Path) -> Result<Report, ResultFileError> {
    let Some(metadata) = fs::metadata(path).if_found()? else {
        return Ok(Report::default());
    };
    if !metadata.is_file() {
        return Err(ResultFileError::NotAFile);
    }

    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_RESULT_BYTES + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_RESULT_BYTES {
        return Err(ResultFileError::TooLarge);
    }

    parse(&String::from_utf8_lossy(&bytes)).map(clean)
}

fn parse(text: &str) -> Result<Report, ResultFileError> {
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Ok(Report::default());
    }

    let mut value: Value = serde_json::from_str(text)?;
    if !value.is_object() {
        return Err(ResultFileError::NotAnObject);
    }
    if depth(&value) > MAX_NESTING {
        return Err(ResultFileError::TooDeep);
    }

    remove_nulls(&mut value);
    let report: Report = serde_json::from_value(value).map_err(|error| {
        // Parsing the text again gives the line of the wrong field.
        serde_json::from_str::<Report>(text).err().unwrap_or(error)
    })?;

    for number in [report.cost_usd, report.retry_after_s]
        .into_iter()
        .flatten()
    {
        if number < 0.0 {
            return Err(ResultFileError::Negative(number));
        }
    }
    Ok(report)
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        Value::Array(elements) => 1 + elements.iter().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Removes the fields that are null, which are as good as absent.
fn remove_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for field in fields.values_mut() {
                remove_nulls(field);
            }
        }
        Value::Array(elements) => {
            for element in elements {
                remove_nulls(element);
            }
        }
        _ => {}
    }
}

/// Removes from a report the blank entries that a template leaves, and what is nested too deeply.
pub fn clean(mut report: Report) -> Report {
    // The ledger could not read such a record back, and the work would be paid for again.
    report.extra.retain(|_, value| depth(value) <= MAX_NESTING);

    report.lessons.retain(|lesson| has_text(lesson));
    report.processed.retain(|file| has_text(file));
    report.changes.retain(|change| has_text(&change.file));
    report
        .errors
        .retain(|error| has_text(&error.file) || has_text(&error.error));
    report
        .questions
        .retain(|question| has_text(&question.question));
    for question in &mut report.questions {
        question.options.retain(|option| has_text(option));
    }
    report
}

fn has_text(text: &str) -> bool {
    !text.trim().is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nulls_and_blank_entries_count_as_absent() {
        let text = r#"{"summary": null, "lessons": [" "], "questions": [{"question": ""}]}"#;

        assert_eq!(clean(parse(text).unwrap()), Report::default());
        assert_eq!(parse("\u{feff}\n").unwrap(), Report::default());
    }

    #[test]
    fn a_wrong_file_is_refused_with_its_reason() {
        let levels = MAX_NESTING;
        let deep = format!(r#"{{"a": {}{}}}"#, "[".repeat(levels), "]".repeat(levels));

        assert!(matches!(parse("[]"), Err(ResultFileError::NotAnObject)));
        assert!(matches!(parse(&deep), Err(ResultFileError::TooDeep)));
        assert!(matches!(
            parse(r#"{"cost_usd": -1}"#),
            Err(ResultFileError::Negative(_))
        ));

        let wrong_type = parse("{\n\"lessons\": 3}").unwrap_err();
        assert!(wrong_type.to_string().contains("line 2"), "{wrong_type}");
    }
}
