//! Explains text that is not TOML, by the usual causes.

use crate::base::diagnostic::ErrorWithHelp;
use crate::base::encoding::BOM;

const CURLY_QUOTES: &str = "“”„‘’«»";
const CONFLICT_MARKERS: [&str; 3] = ["<<<<<<<", "=======", ">>>>>>>"];

/// Explains the parser's `message` about `line`.
pub fn explain(message: &str, line: &str) -> ErrorWithHelp {
    let code = without_strings_and_comment(line);

    if let Some(quote) = code.chars().find(|c| CURLY_QUOTES.contains(*c)) {
        let help = "use straight quotes (\"), and turn off smart quotes";
        return ErrorWithHelp::new(format!("`{quote}` is a curly quote"), help);
    }
    if let Some(space) = code.chars().find(|c| is_unusual_space(*c)) {
        let name = match space {
            '\u{a0}' | '\u{202f}' => "a non-breaking space",
            _ => "an invisible character",
        };
        let message = format!("this line holds {name} (U+{:04X})", u32::from(space));
        return ErrorWithHelp::new(message, "retype it with plain spaces");
    }
    if CONFLICT_MARKERS
        .iter()
        .any(|marker| line.starts_with(marker))
    {
        let help = "keep one side and delete the markers";
        return ErrorWithHelp::new("this is a git conflict marker", help);
    }
    if line.starts_with("```") {
        let help = "delete it, and the one that closes it";
        return ErrorWithHelp::new("this is a markdown fence", help);
    }

    ErrorWithHelp::new(message, help(message, line, &code))
}

fn is_unusual_space(c: char) -> bool {
    (!c.is_ascii() && c.is_whitespace()) || matches!(c, '\u{200b}' | BOM)
}

/// Chooses the advice. The parser gives its reason only as text.
fn help(message: &str, line: &str, code: &str) -> String {
    if line.contains('\r') {
        return "save the file with LF or CRLF line endings".to_owned();
    }
    if message.contains("duplicate") {
        return "keep only one of the two".to_owned();
    }
    if line.contains('\\') && (message.contains("escape") || message.contains("unicode")) {
        return "double each backslash, or use 'single quotes'".to_owned();
    }
    if line.matches('"').count() % 2 == 1 {
        return "close the quotes".to_owned();
    }

    if let Some((key, value)) = code.split_once('=') {
        let value = value.trim();
        if matches!(
            value.to_lowercase().as_str(),
            "true" | "false" | "yes" | "no"
        ) {
            return "write true or false".to_owned();
        }
        if value.contains('$') {
            return "write the amount as a plain number, like 25".to_owned();
        }
        if !value.is_empty() && !line.contains(['"', '\'', '[', '{']) {
            return format!("put text in quotes: {} = \"{value}\"", key.trim());
        }
    }
    "write each setting as key = \"text\", key = 3 or key = [\"a\", \"b\"], and each table as [name]".to_owned()
}

/// Removes the parts of a line in which any character is allowed.
fn without_strings_and_comment(line: &str) -> String {
    let mut code = String::new();
    let mut rest = line;

    while let Some(start) = rest.find(['"', '\'', '#']) {
        code.push_str(&rest[..start]);
        let (mark, after) = rest[start..].split_at(1);
        if mark == "#" {
            return code;
        }
        // A string that is never closed stays in.
        rest = after.split_once(mark).map_or(after, |(_, after)| after);
    }
    code + rest
}
