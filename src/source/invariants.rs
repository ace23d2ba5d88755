//! What must hold for any text at all.
//!
//! The property tests and the fuzz targets both call these checks, which panic on a violation.

use std::collections::HashSet;

use super::design::{self, Design};
use super::inbox::{self, NewEntry};
use super::lines::is_blank;
use crate::model::config::Config;
use crate::model::stored::{Item, Origin};

/// The lines that an edit may add to keep the rest of the file reading as it did.
const MARKERS: [&str; 3] = [
    "<!-- fbatch: entry -->",
    "<!-- fbatch: section -->",
    "<!-- -->",
];

/// Runs every inbox check on a fuzzer's input.
///
/// The first byte picks the style and the items to remove. The rest is the file and then, each
/// after a NUL, a title and a body to add.
#[cfg(fuzzing)]
pub fn inbox(data: &[u8]) {
    use crate::model::config::Style;

    let Some((choices, input)) = data.split_first() else {
        return;
    };
    let input = String::from_utf8_lossy(input);
    let mut parts = input.splitn(3, '\0');
    let text = parts.next().unwrap_or("");
    let title = parts.next().unwrap_or("New");
    let body = parts.next().unwrap_or("");

    let styles = [Style::Auto, Style::Auto, Style::Headings, Style::List];
    let config = Config {
        style: styles[usize::from(choices >> 6)],
        ..Config::default()
    };

    check_remove(text, *choices, &config);
    check_append(text, title, body, &config);
    for item in inbox::read("", text, &config).items.iter().take(3) {
        check_archive(item, &config);
    }
}

/// Runs the design check on a fuzzer's input, as plain YAML, as markdown, and as frontmatter.
#[cfg(fuzzing)]
pub fn design(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    check_reset("a.yaml", &text);
    check_reset("a.md", &text);
    check_reset("a.md", &format!("---\n{text}\n---\n"));
}

/// Checks that removing some items leaves every other entry, and every other line, as it was.
///
/// The bits of `choices` pick the items.
pub fn check_remove(text: &str, choices: u8, config: &Config) {
    let before = inbox::read("", text, config);
    let mut removed = Vec::new();
    let mut kept = Vec::new();
    for (index, item) in before.items.into_iter().enumerate() {
        if (choices >> (index % 6)) & 1 == 1 {
            removed.push(item);
        } else {
            kept.push(item);
        }
    }

    let keys: HashSet<_> = removed.iter().map(|item| item.key.clone()).collect();
    let new = inbox::remove(text, &keys, config);
    let mut after = inbox::read("", &new, config);
    after.unreadable.retain(|key| !keys.contains(key));

    let change = format!("{text:?} became {new:?}");
    assert_eq!(
        without_line_numbers(after.items),
        without_line_numbers(kept),
        "{change}"
    );
    assert_eq!(
        without_line_numbers(after.invalid),
        without_line_numbers(before.invalid),
        "{change}"
    );
    assert_eq!(after.unreadable, before.unreadable, "{change}");
    assert!(is_subsequence(&new, text), "{change}");
    assert_eq!(new.starts_with('\u{feff}'), text.starts_with('\u{feff}'));
    check_no_line_is_lost(text, &new, &removed);
}

/// Checks that every line of `old` that `new` lacks is in a removed item, or says nothing.
fn check_no_line_is_lost(old: &str, new: &str, removed: &[Item]) {
    let has_archive_lines = old.contains("Processed: ") || old.contains("filed ");
    let mut remaining: Vec<_> = strip_bom(new).lines().map(str::trim).collect();

    for line in strip_bom(old).lines().map(str::trim) {
        if let Some(index) = remaining.iter().position(|other| *other == line) {
            remaining.swap_remove(index);
            continue;
        }

        let is_markup = line.starts_with("<!--")
            || line.starts_with("```")
            || line.bytes().all(|byte| byte == b'-');
        let is_in_item = removed.iter().any(|item| has_line(item, line));
        assert!(
            is_markup || has_archive_lines || is_in_item,
            "{line:?} is lost from {old:?}"
        );
    }
}

fn has_line(item: &Item, line: &str) -> bool {
    let is_title_line = line
        .replace('\\', "")
        .contains(&item.title.replace('\\', ""));
    is_title_line || item.text.contains(line)
}

/// Checks that any title and body can be added, read back unchanged, and change nothing else.
pub fn check_append(text: &str, title: &str, body: &str, config: &Config) {
    let priority = (body.len() % 2 == 1).then_some(2);
    let option = priority.map(|priority| ("priority", priority.to_string()));
    let Ok(entry) = NewEntry::new(title, option.as_slice(), body) else {
        assert!(
            is_blank(title) || title.contains('\n'),
            "{title:?} with {body:?} is refused"
        );
        return;
    };

    let (new, item) = inbox::append(text, &entry, config)
        .unwrap_or_else(|error| panic!("{entry:?} in {text:?}: {error}"));
    assert_eq!(item.title, title.trim(), "{new:?}");
    assert_eq!(item.body, without_outer_blank_lines(body), "{new:?}");
    assert_eq!(item.options.priority, priority, "{new:?}");

    let mut before = inbox::read("", text, config).items;
    let mut after = inbox::read("", &new, config).items;
    assert!(after.contains(&item), "{item:?} is not in {new:?}");
    before.retain(|other| other.key != item.key);
    after.retain(|other| other.key != item.key);
    assert_eq!(
        without_line_numbers(after),
        without_line_numbers(before),
        "{text:?} became {new:?}"
    );
    assert!(is_subsequence(text, &new), "{text:?} became {new:?}");

    let added_again = inbox::append(&new, &NewEntry::from_item(&item), config);
    assert_eq!(added_again, Ok((new, item.clone())), "in {text:?}");
    check_archive(&item, config);
}

/// Checks that an archived item forges no other, and that pasted back it is the same work.
pub fn check_archive(item: &Item, config: &Config) {
    let title = inbox::archive_title(item);
    let text = inbox::archive_text(item);
    let outcome = "**Error:** exit 1\n\n  ```text\n  # output\n  ```\n\
                   <!-- fbatch: filed 0123456789ab -->";
    let entry = format!("\n{title}\n\n*Processed: 2026-01-02 03:04:05*\n\n{text}\n\n{outcome}\n");
    let headings = entry.lines().filter(|line| line.starts_with("# "));
    assert_eq!(headings.count(), 1, "{entry:?}");

    let next_entry = "\n# Next\n\n*Processed: 2026-01-02 03:04:06*\n\n**Error:** other\n";
    let items = inbox::read("", &format!("{entry}{next_entry}"), config).items;
    let [pasted, .., next] = &items[..] else {
        panic!("{entry:?} and the next entry read as {items:?}");
    };
    assert_eq!(pasted.title, item.title, "{entry:?}");
    assert_eq!(pasted.text, item.text, "{entry:?}");
    assert_eq!(pasted.body, item.body, "{entry:?}");
    assert_eq!(pasted.options, item.options, "{entry:?}");
    assert_eq!(next.title, "Next", "{entry:?}");
}

/// Checks that a queued design can be reset and restored, and that neither changes anything but
/// `next_action`.
pub fn check_reset(path: &str, text: &str) {
    let (found, diagnostics) = design::read(path, text);
    let Design::Queued(item) = found else {
        if path.ends_with(".yaml") && text.contains("next_action") && diagnostics.is_empty() {
            let parsed = design::read_data(path, text);
            assert!(
                parsed.is_ok(),
                "{text:?} is broken but passes for idle: {parsed:?}"
            );
        }
        return;
    };

    let Ok(Some(idle)) = design::reset(path, text, &item.key) else {
        panic!("{text:?} is queued but not reset");
    };
    assert_eq!(
        design::read(path, &idle),
        (Design::Idle, Vec::new()),
        "{text:?} became {idle:?}"
    );
    assert_eq!(design::reset(path, &idle, &item.key), Ok(None));
    assert_eq!(lines_above(&idle, &item), lines_above(text, &item));

    let Origin::Design { action, .. } = &item.origin else {
        panic!("{item:?} is not a design");
    };
    let Ok(Some(restored)) = design::restore(path, &idle, action) else {
        panic!("{idle:?} does not take {action}");
    };
    let Design::Queued(mut restored_item) = design::read(path, &restored).0 else {
        panic!("{text:?} became {restored:?}, which is not queued");
    };
    restored_item.hints.clone_from(&item.hints);
    assert_eq!(restored_item, item, "{text:?} became {restored:?}");
}

fn lines_above(text: &str, item: &Item) -> String {
    text.split_inclusive('\n').take(item.line - 1).collect()
}

fn without_line_numbers(items: Vec<Item>) -> Vec<Item> {
    items
        .into_iter()
        .map(|item| Item { line: 0, ..item })
        .collect()
}

fn without_outer_blank_lines(text: &str) -> String {
    let lines: Vec<_> = text
        .split('\n')
        .map(|line| line.trim_end_matches('\r'))
        .collect();
    let first = lines.iter().position(|line| !is_blank(line));
    let last = lines.iter().rposition(|line| !is_blank(line));

    match first.zip(last) {
        Some((first, last)) => lines[first..=last].join("\n"),
        None => String::new(),
    }
}

/// Whether the lines of `part`, markers aside, are lines of `whole` in the same order.
fn is_subsequence(part: &str, whole: &str) -> bool {
    let mut whole = strip_bom(whole).split_inclusive('\n');
    strip_bom(part)
        .split_inclusive('\n')
        .filter(|line| !MARKERS.contains(&line.trim_end()))
        .all(|line| {
            whole.any(|other| {
                line == other || gained_ending(line, other) || gained_ending(other, line)
            })
        })
}

/// Whether `old` was a last line without an ending, and `new` is that line with one.
fn gained_ending(old: &str, new: &str) -> bool {
    !old.ends_with('\n') && matches!(new.strip_prefix(old), Some("\n" | "\r\n"))
}

fn strip_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}
