//! Design files, as `docs/designs.md` describes them: YAML or frontmatter whose `next_action` asks
//! for work.
//!
//! A design is queued only if its `next_action` can be reset afterwards, so none runs for ever.

mod fast_path;
mod file;
mod flow_style;
mod next_action;
#[cfg(test)]
mod tests;
mod value_span;
mod yaml;

use serde_json::{Map, Value};

use self::fast_path::SimpleDesign;
use self::file::DesignFile;
use self::next_action::NextAction;
pub(super) use self::next_action::option_line;
pub use self::yaml::has_runaway_brackets;
use crate::base::diagnostic::Diagnostic;
use crate::base::text;
use crate::model::stored::{IdentityHints, Item, Key, Origin};

const NEXT_ACTION: &str = "next_action";
const STATUS: &str = "status";
const TITLE: &str = "title";

/// The values of `status` with which a design's question is settled.
const CLOSED_STATUSES: [&str; 3] = ["supported", "rejected", "inconclusive"];

/// What a design file asks for.
#[derive(Clone, Debug, PartialEq)]
pub enum Design {
    Idle,
    Queued(Box<Item>),
    /// It would be queued but for a malformed option, which is left out.
    Invalid(Box<Item>),
    /// It asks for a human review.
    Review {
        title: String,
        line: usize,
    },
}

/// Reads the design at `path`, whose content is `text`.
///
/// A design with any other error than a malformed option is idle.
pub fn read(path: &str, text: &str) -> (Design, Vec<Diagnostic>) {
    let mut diagnostics = Vec::new();
    match try_read(path, text, &mut diagnostics) {
        Ok(design) => (design, diagnostics),
        Err(error) => {
            diagnostics.push(error);
            (Design::Idle, diagnostics)
        }
    }
}

/// The keys and values of a YAML file, or of a markdown file's frontmatter.
pub fn read_data(path: &str, text: &str) -> Result<Value, Diagnostic> {
    Ok(DesignFile::parse(path, text)?.data.into())
}

/// Returns `text` with `{}` for its `next_action`, or `None` if that is not the one that `key`
/// names.
pub fn reset(path: &str, text: &str, key: &Key) -> Result<Option<String>, Diagnostic> {
    let file = DesignFile::parse(path, text)?;
    let Some(action) = file.data.get(NEXT_ACTION) else {
        return Ok(None);
    };
    if Key::of_design(path, &canonical_json(action)) != *key {
        return Ok(None);
    }
    with_action_reset(&file).map(Some)
}

/// Returns `text` with an earlier `next_action`, or `None` if it asks for work or a review already.
///
/// `action` is the JSON in [`Origin::Design`].
pub fn restore(path: &str, text: &str, action: &str) -> Result<Option<String>, Diagnostic> {
    let file = DesignFile::parse(path, text)?;
    let error = |message| {
        file.error(
            file.line_of(NEXT_ACTION),
            message,
            "set `next_action` by hand",
        )
    };

    match NextAction::parse(file.data.get(NEXT_ACTION).unwrap_or(&Value::Null)) {
        NextAction::Nothing => {
            let action = serde_json::from_str(action)
                .map_err(|_| error("the earlier `next_action` is not on record"))?;
            file.with_value(NEXT_ACTION, &action).map(Some)
        }
        NextAction::Notes | NextAction::Unknown(_) => Err(error(
            "`next_action` holds text that a retry would overwrite",
        )),
        NextAction::Review | NextAction::Run { .. } => Ok(None),
    }
}

/// Returns `text` with `to` for its `status`, or `None` if that is not `from`.
pub fn advance_status(
    path: &str,
    text: &str,
    from: &str,
    to: &str,
) -> Result<Option<String>, Diagnostic> {
    let file = DesignFile::parse(path, text)?;
    if file.data.get(STATUS).is_none_or(|status| status != from) {
        return Ok(None);
    }
    file.with_value(STATUS, &to.into()).map(Some)
}

fn try_read(
    path: &str,
    text: &str,
    diagnostics: &mut Vec<Diagnostic>,
) -> Result<Design, Diagnostic> {
    if !text.contains(NEXT_ACTION) {
        return Ok(Design::Idle);
    }

    let mut file = DesignFile::find_yaml(path, text)?;
    if !file.yaml().contains(NEXT_ACTION) {
        diagnostics.extend(misplaced_frontmatter_warning(&file));
        return Ok(Design::Idle);
    }

    match fast_path::read(file.yaml()) {
        Some(SimpleDesign::Idle) => return Ok(Design::Idle),
        Some(SimpleDesign::Active { data, action_line }) => {
            file.set_fast_path_data(data, action_line)
        }
        None => file.parse_yaml()?,
    }
    interpret(&file, diagnostics)
}

fn misplaced_frontmatter_warning(file: &DesignFile) -> Option<Diagnostic> {
    let first_text = file.lines.skip_blanks(0);
    if first_text == 0 || file.lines.get(first_text).trim_end() != "---" {
        return None;
    }

    let message = "this is not read as frontmatter, because it is not the first line";
    Some(file.warning(first_text, message, "delete the blank lines above it"))
}

/// Works out what a parsed file asks for.
fn interpret(file: &DesignFile, diagnostics: &mut Vec<Diagnostic>) -> Result<Design, Diagnostic> {
    let Some(action) = file.data.get(NEXT_ACTION) else {
        return Ok(Design::Idle);
    };

    match NextAction::parse(action) {
        NextAction::Nothing | NextAction::Notes => Ok(Design::Idle),
        NextAction::Review => Ok(Design::Review {
            title: file.title(),
            line: file.line_of(NEXT_ACTION) + 1,
        }),
        NextAction::Run { instruction } => {
            let item = Box::new(to_item(file, action, instruction, diagnostics)?);
            if diagnostics.iter().any(Diagnostic::is_error) {
                Ok(Design::Invalid(item))
            } else {
                Ok(Design::Queued(item))
            }
        }
        NextAction::Unknown(unknown) => {
            let message = format!("{unknown}, so nothing runs");
            let help = "write an instruction, `{type: batch_execute}` or `{type: human_review}`";
            diagnostics.push(file.warning(file.line_of(NEXT_ACTION), message, help));
            Ok(Design::Idle)
        }
    }
}

fn to_item(
    file: &DesignFile,
    action: &Value,
    instruction: &str,
    diagnostics: &mut Vec<Diagnostic>,
) -> Result<Item, Diagnostic> {
    let line = file.line_of(NEXT_ACTION);
    let options = next_action::read_options(file, action, line, diagnostics);

    // The fast path accepts only a `next_action` that passes both of these checks.
    if !file.is_from_fast_path() {
        with_action_reset(file)?;
        if is_cut_short_by_comment(file) {
            let message = "YAML takes ` #` for a comment, so the instruction ends there";
            diagnostics.push(file.warning(line, message, "put the whole instruction in quotes"));
        }
    }

    let status = file.data.get(STATUS).and_then(Value::as_str);
    let closed = status
        .map(str::to_lowercase)
        .filter(|status| CLOSED_STATUSES.contains(&status.as_str()));
    let action = canonical_json(action);

    Ok(Item {
        key: Key::of_design(file.path, &action),
        title: file.title(),
        section: String::new(),
        text: instruction.to_owned(),
        body: instruction.to_owned(),
        options,
        source: file.path.to_owned(),
        line: line + 1,
        origin: Origin::Design { action, closed },
        hints: IdentityHints {
            file_digest: Some(text::digest(&[file.lines.text])),
            ..IdentityHints::default()
        },
    })
}

fn with_action_reset(file: &DesignFile) -> Result<String, Diagnostic> {
    file.with_value(NEXT_ACTION, &Map::new().into())
}

/// Whether an unquoted `next_action` runs into something like `#12`, which is seldom meant as a
/// comment.
fn is_cut_short_by_comment(file: &DesignFile) -> bool {
    let Some(span) = file.locate(NEXT_ACTION) else {
        return false;
    };

    let (before, after) = file.yaml().split_at(span.value.end);
    let is_unquoted = !before.ends_with(['"', '\'', '}']);
    let comment = after.trim_start_matches([' ', '\t']).strip_prefix('#');
    is_unquoted && comment.is_some_and(|comment| comment.starts_with(char::is_alphanumeric))
}

/// `action` as JSON with sorted keys. An item's key is made from this, so it must not change.
fn canonical_json(action: &Value) -> String {
    let mut action = action.clone();
    action.sort_all_objects();
    action.to_string()
}
