//! Design files, as `docs/designs.md` describes them. A design is queued only if its `next_action` can be reset
//! afterwards, so that none runs for ever.

mod file;
mod plain;
mod splice;
#[cfg(test)]
mod tests;
mod yaml;

use serde_json::{Map, Value};

use self::file::DesignFile;
use self::plain::Plain;
use self::splice::ValueSpan;
use super::options::{self, OptionsBuilder};
use crate::base::diagnostic::Diagnostic;
use crate::model::stored::{Item, ItemOptions, Key, Origin};

const NEXT_ACTION: &str = "next_action";
const CLOSED_STATUSES: [&str; 3] = ["supported", "rejected", "inconclusive"];

#[derive(Clone, Debug, PartialEq)]
pub enum Design {
    Idle,
    Queued(Box<Item>),
    /// It would be queued but for a malformed option, and has only the others.
    Invalid(Box<Item>),
    Review {
        title: String,
        line: usize,
    },
}

/// A design with any other error than a malformed option is idle.
pub fn read(path: &str, text: &str) -> (Design, Vec<Diagnostic>) {
    let mut problems = Vec::new();
    let design = if text.contains(NEXT_ACTION) {
        look(path, text, &mut problems)
    } else {
        Ok(Design::Idle)
    };
    (
        design
            .map_err(|error| problems.push(error))
            .unwrap_or(Design::Idle),
        problems,
    )
}

/// `text` with `{}` for its `next_action`, or `None` if that is no longer the one that `key` names.
pub fn reset(path: &str, text: &str, key: &Key) -> Result<Option<String>, Diagnostic> {
    let file = DesignFile::split(path, text)?.parse()?;
    let same = file
        .data
        .get(NEXT_ACTION)
        .is_some_and(|action| Key::of_design(path, &compact(action)) == *key);
    same.then(|| file.with_value(NEXT_ACTION, &Map::new().into()))
        .transpose()
}

/// `text` with `action`, from [`Origin::Design`], for its `next_action`, or `None` if that is not idle.
pub fn restore(path: &str, text: &str, action: &str) -> Result<Option<String>, Diagnostic> {
    let file = DesignFile::split(path, text)?.parse()?;
    let refuse = |message: &str| {
        file.lines.error(
            path,
            file.line_of(NEXT_ACTION),
            message,
            "set `next_action` by hand",
        )
    };
    match NextAction::of(file.data.get(NEXT_ACTION).unwrap_or(&Value::Null)) {
        NextAction::Nothing => {
            let action = serde_json::from_str(action)
                .map_err(|_| refuse("the earlier `next_action` is not on record"))?;
            file.with_value(NEXT_ACTION, &action).map(Some)
        }
        NextAction::Notes | NextAction::Unknown(_) => Err(refuse(
            "`next_action` holds words that a retry would overwrite",
        )),
        NextAction::Review | NextAction::Run(_) => Ok(None),
    }
}

/// The keys and values of a YAML file, or of a markdown file's frontmatter.
pub fn read_data(path: &str, text: &str) -> Result<Value, Diagnostic> {
    Ok(DesignFile::split(path, text)?.parse()?.data.into())
}

/// `text` with `to` for its `status`, or `None` if that is not `from`.
pub fn advance_status(
    path: &str,
    text: &str,
    from: &str,
    to: &str,
) -> Result<Option<String>, Diagnostic> {
    let file = DesignFile::split(path, text)?.parse()?;
    file.data
        .get("status")
        .is_some_and(|status| status == from)
        .then(|| file.with_value("status", &to.into()))
        .transpose()
}

/// How many lines below the `next_action` that `text` starts with the option `key` stands.
pub(super) fn option_line(text: &str, key: &str) -> Option<usize> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let outer = indent(text.lines().next()?);
    let inside = |(at, line): &(usize, &str)| {
        *at == 0 || indent(line) > outer || line.is_empty() || line.starts_with('#')
    };
    let sets = |part: &str| {
        options::split_key_value(part)
            .is_some_and(|(name, _)| name.trim_matches(['"', '\'']).eq_ignore_ascii_case(key))
    };
    text.lines()
        .enumerate()
        .take_while(inside)
        .find(|(_, line)| line.split(['{', ',']).any(sets))
        .map(|(at, _)| at)
}

/// What a value of `next_action` asks for.
enum NextAction<'a> {
    Nothing,
    /// A mapping with no `type`: the person's own plans.
    Notes,
    Review,
    /// With this instruction.
    Run(&'a str),
    Unknown(String),
}

impl<'a> NextAction<'a> {
    fn of(action: &'a Value) -> Self {
        match action {
            Value::Null => Self::Nothing,
            Value::Array(items) if items.is_empty() => Self::Nothing,
            Value::Object(map) if map.is_empty() => Self::Nothing,
            Value::String(text) => match text.trim().to_lowercase().as_str() {
                "" | "none" | "done" => Self::Nothing,
                "human_review" => Self::Review,
                "batch_execute" => Self::Run(""),
                _ => Self::Run(text.trim()),
            },
            Value::Object(map) => match map.get("type").and_then(scalar).as_deref() {
                None => Self::Notes,
                Some("human_review") => Self::Review,
                Some("batch_execute") => Self::Run(
                    map.get("instruction")
                        .and_then(Value::as_str)
                        .unwrap_or("")
                        .trim(),
                ),
                Some(other) => Self::Unknown(format!(
                    "`{}` is no type of `next_action`",
                    crate::base::text::truncate(other, 60)
                )),
            },
            _ => Self::Unknown("`next_action` is neither text nor a mapping".into()),
        }
    }
}

fn look(path: &str, text: &str, problems: &mut Vec<Diagnostic>) -> Result<Design, Diagnostic> {
    let file = DesignFile::split(path, text)?;
    if !file.yaml().contains(NEXT_ACTION) {
        let first = file.lines.skip_blanks(0);
        if first > 0
            && file
                .lines
                .all
                .get(first)
                .is_some_and(|line| line.trim_end() == "---")
        {
            let message = "this is not read as frontmatter, because it is not the first line";
            problems.push(file.lines.warning(
                path,
                first,
                message,
                "delete the blank lines above it",
            ));
        }
        return Ok(Design::Idle);
    }
    let file = match plain::read(file.yaml()) {
        Some(Plain::Idle) => return Ok(Design::Idle),
        Some(Plain::Queued(data, line)) => file.vouched_for(data, line),
        None => file.parse()?,
    };
    decide(&file, problems)
}

fn decide(file: &DesignFile<'_>, problems: &mut Vec<Diagnostic>) -> Result<Design, Diagnostic> {
    let path = file.path;
    let Some(action) = file.data.get(NEXT_ACTION) else {
        return Ok(Design::Idle);
    };
    match NextAction::of(action) {
        NextAction::Nothing | NextAction::Notes => Ok(Design::Idle),
        NextAction::Review => Ok(Design::Review {
            title: file.title(),
            line: file.line_of(NEXT_ACTION) + 1,
        }),
        NextAction::Run(instruction) => {
            let item = Box::new(queued(file, action, instruction, problems)?);
            Ok(if problems.iter().any(Diagnostic::is_error) {
                Design::Invalid(item)
            } else {
                Design::Queued(item)
            })
        }
        NextAction::Unknown(what) => {
            let help = "write an instruction, `{type: batch_execute}` or `{type: human_review}`";
            problems.push(file.lines.warning(
                path,
                file.line_of(NEXT_ACTION),
                format!("{what}, so nothing runs"),
                help,
            ));
            Ok(Design::Idle)
        }
    }
}

fn queued(
    file: &DesignFile<'_>,
    action: &Value,
    instruction: &str,
    problems: &mut Vec<Diagnostic>,
) -> Result<Item, Diagnostic> {
    let path = file.path;
    let line = file.line_of(NEXT_ACTION);
    let options = action
        .as_object()
        .map(|map| read_options(file, line, map, problems));
    if file.plain_line.is_none() {
        file.with_value(NEXT_ACTION, &Map::new().into())?;
    }
    if file.plain_line.is_none()
        && file
            .locate(NEXT_ACTION)
            .is_some_and(|site| is_cut_short(file.yaml(), &site))
    {
        let message = "YAML takes ` #` for a comment, so the instruction ends there";
        problems.push(file.lines.warning(
            path,
            line,
            message,
            "put the whole instruction in quotes",
        ));
    }
    let status = file
        .data
        .get("status")
        .and_then(Value::as_str)
        .map(str::to_lowercase);
    let action = compact(action);
    Ok(Item {
        key: Key::of_design(path, &action),
        title: file.title(),
        section: String::new(),
        text: instruction.to_owned(),
        body: instruction.to_owned(),
        options: options.unwrap_or_default(),
        source: path.to_owned(),
        line: line + 1,
        origin: Origin::Design {
            action,
            closed: status.filter(|status| CLOSED_STATUSES.contains(&status.as_str())),
        },
    })
}

/// Whether text without quotes runs into something like `#12`, which is seldom meant as a comment.
fn is_cut_short(yaml: &str, site: &ValueSpan) -> bool {
    let comment = yaml[site.value.end..]
        .trim_start_matches([' ', '\t'])
        .strip_prefix('#');
    let plain = !yaml[..site.value.end].ends_with(['"', '\'', '}']);
    plain && comment.is_some_and(|comment| comment.starts_with(char::is_alphanumeric))
}

fn read_options(
    file: &DesignFile<'_>,
    line: usize,
    map: &Map<String, Value>,
    problems: &mut Vec<Diagnostic>,
) -> ItemOptions {
    let line_of =
        |key: &str| line + option_line(file.lines.slice(line..file.lines.len()), key).unwrap_or(0);
    let mut builder = OptionsBuilder::default();
    for (name, value) in map.iter().filter(|(_, value)| !value.is_null()) {
        let words = value
            .as_array()
            .and_then(|items| items.iter().map(scalar).collect::<Option<Vec<_>>>());
        let refuse = |message: String, help: String| {
            file.lines.error(file.path, line_of(name), message, help)
        };
        match (options::known_key(name), scalar(value)) {
            (Some("after" | "skills"), _) if words.as_ref().is_some_and(Vec::is_empty) => {}
            (Some(key), text) => {
                let text = text.or(words
                    .filter(|_| matches!(key, "after" | "skills"))
                    .map(|words| words.join(", ")));
                problems.extend(match text {
                    Some(text) => builder
                        .set(key, &text)
                        .err()
                        .map(|refusal| refuse(refusal.message, refusal.help)),
                    None => Some(refuse(
                        format!("`{key}` takes one value"),
                        "write only one".into(),
                    )),
                });
            }
            (None, _) if name == "instruction" && !value.is_string() => {
                problems.push(refuse(
                    "`instruction` is not text".into(),
                    "put it in quotes".into(),
                ));
            }
            (None, _) => problems.extend(options::suggest_key(name).map(|key| {
                let message = format!("`{name}` is no option, and has no effect");
                file.lines
                    .warning(file.path, line_of(name), message, format!("write `{key}`"))
            })),
        }
    }
    builder.options
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

fn compact(action: &Value) -> String {
    let mut action = action.clone();
    action.sort_all_objects();
    action.to_string()
}
