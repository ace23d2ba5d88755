//! What must hold for any text at all. The property tests and the fuzz targets both call these, which panic if not.

use std::collections::HashSet;

use super::design::{self, Design};
use super::inbox::{self, NewEntry};
use super::lines::is_blank;
use crate::model::config::Config;
use crate::model::stored::{Item, Origin};

const MARKERS: [&str; 3] = [
    "<!-- fbatch: entry -->",
    "<!-- fbatch: section -->",
    "<!-- -->",
];

/// The first byte makes the choices. The rest is the file and then, each after a NUL, a title and a body to add.
#[cfg(fuzzing)]
pub fn inbox(data: &[u8]) {
    let Some((choices, text)) = data.split_first() else {
        return;
    };
    let text = String::from_utf8_lossy(text);
    let mut parts = text.splitn(3, '\0');
    let [text, title, body] = ["", "New", ""].map(|default| parts.next().unwrap_or(default));
    use crate::model::config::Style;
    let style = [Style::Auto, Style::Auto, Style::Headings, Style::List][usize::from(choices >> 6)];
    let config = Config {
        style,
        ..Config::default()
    };
    check_remove(text, *choices, &config);
    check_append(text, title, body, &config);
    for item in inbox::read("", text, &config).items.iter().take(3) {
        check_archive(item, &config);
    }
}

/// The text is tried as plain YAML, as markdown, and as frontmatter.
#[cfg(fuzzing)]
pub fn design(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    check_reset("a.yaml", &text);
    check_reset("a.md", &text);
    check_reset("a.md", &format!("---\n{text}\n---\n"));
}

fn without_line_numbers(items: impl IntoIterator<Item = Item>) -> Vec<Item> {
    items
        .into_iter()
        .map(|item| Item { line: 0, ..item })
        .collect()
}

/// Whether the lines of `part`, but for markers, are lines of `whole` in the same order. A last line may have gained
/// an ending.
fn is_within(part: &str, whole: &str) -> bool {
    let mut whole = whole.trim_start_matches('\u{feff}').split_inclusive('\n');
    let ended =
        |a: &str, b: &str| !a.ends_with('\n') && matches!(b.strip_prefix(a), Some("\n" | "\r\n"));
    let mut part = part.trim_start_matches('\u{feff}').split_inclusive('\n');
    part.all(|a| {
        MARKERS.contains(&a.trim_end()) || whole.any(|b| a == b || ended(a, b) || ended(b, a))
    })
}

/// Removing the items that the bits of `choices` pick leaves every other entry, and every other line, as it was.
pub fn check_remove(text: &str, choices: u8, config: &Config) {
    let before = inbox::read("", text, config);
    let picked = before
        .items
        .iter()
        .enumerate()
        .filter(|(at, _)| choices >> (at % 6) & 1 == 1);
    let keys: HashSet<_> = picked.map(|(_, item)| item.key.clone()).collect();
    let (gone, kept): (Vec<_>, Vec<_>) = before
        .items
        .into_iter()
        .partition(|item| keys.contains(&item.key));
    let new = inbox::remove(text, &keys, config);
    let mut after = inbox::read("", &new, config);
    assert_eq!(
        without_line_numbers(after.items),
        without_line_numbers(kept),
        "{text:?} became {new:?}"
    );
    assert_eq!(
        without_line_numbers(after.invalid),
        without_line_numbers(before.invalid),
        "{text:?} became {new:?}"
    );
    after.unreadable.retain(|key| !keys.contains(key));
    assert_eq!(
        after.unreadable, before.unreadable,
        "{text:?} became {new:?}"
    );
    assert!(is_within(&new, text), "{text:?} became {new:?}");
    assert_eq!(new.starts_with('\u{feff}'), text.starts_with('\u{feff}'));

    // Every line that went is in a removed item, or says nothing.
    let mut left: Vec<_> = new
        .trim_start_matches('\u{feff}')
        .lines()
        .map(str::trim)
        .collect();
    for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
        if let Some(at) = left.iter().position(|kept| *kept == line) {
            left.swap_remove(at);
            continue;
        }
        let bare = line.replace('\\', "");
        let holds =
            |item: &Item| bare.contains(&item.title.replace('\\', "")) || item.text.contains(line);
        let is_form = line.starts_with("<!--")
            || line.starts_with("```")
            || line.bytes().all(|byte| byte == b'-');
        let is_archived = text.contains("Processed: ") || text.contains("filed ");
        assert!(
            is_form || is_archived || gone.iter().any(holds),
            "{line:?} is lost from {text:?}"
        );
    }
}

/// Any title and body can be added, read back unchanged, and change nothing else.
pub fn check_append(text: &str, title: &str, body: &str, config: &Config) {
    let options = [("priority", "2".to_owned())];
    let options = &options[..body.len() % 2];
    let Ok(draft) = NewEntry::new(title, options, body) else {
        return assert!(
            is_blank(title) || title.contains('\n'),
            "{title:?} with {body:?} is refused"
        );
    };
    let added = inbox::append(text, &draft, config);
    let (new, item) = added.unwrap_or_else(|error| panic!("{draft:?} in {text:?}: {error}"));
    let lines: Vec<_> = body
        .split('\n')
        .map(|line| line.trim_end_matches('\r'))
        .collect();
    let words = |line: &&str| !is_blank(line);
    let inner = lines
        .iter()
        .position(words)
        .zip(lines.iter().rposition(words));
    let expected = inner.map_or(String::new(), |(first, last)| {
        lines[first..=last].join("\n")
    });
    assert_eq!(
        (item.title.as_str(), &item.body),
        (title.trim(), &expected),
        "{new:?}"
    );
    assert_eq!(item.options.priority, options.first().map(|_| 2), "{new:?}");

    let before = inbox::read("", text, config);
    let after = inbox::read("", &new, config);
    assert!(after.items.contains(&item), "{item:?} is not in {new:?}");
    let others = |items: Vec<Item>| {
        without_line_numbers(items.into_iter().filter(|other| other.key != item.key))
    };
    assert_eq!(
        others(after.items),
        others(before.items),
        "{text:?} became {new:?}"
    );
    assert!(is_within(text, &new), "{text:?} became {new:?}");
    assert_eq!(
        inbox::append(&new, &NewEntry::from_item(&item), config),
        Ok((new.clone(), item.clone())),
        "in {text:?}"
    );
    check_archive(&item, config);
}

/// An archived item forges no other, and pasted back it is the same work.
pub fn check_archive(item: &Item, config: &Config) {
    let title = inbox::archive_title(item);
    let text = inbox::archive_text(item);
    let outcome =
        "**Error:** exit 1\n\n  ```text\n  # output\n  ```\n<!-- fbatch: filed 0123456789ab -->";
    let entry = format!("\n{title}\n\n*Processed: 2026-01-02 03:04:05*\n\n{text}\n\n{outcome}\n");
    assert_eq!(
        entry.lines().filter(|line| line.starts_with("# ")).count(),
        1,
        "{entry:?}"
    );
    let next = "\n# Next\n\n*Processed: 2026-01-02 03:04:06*\n\n**Error:** other\n";
    let items = inbox::read("", &(entry.clone() + next), config).items;
    let work = |item: &Item| {
        (
            item.title.clone(),
            item.text.clone(),
            item.body.clone(),
            item.options.clone(),
        )
    };
    assert_eq!(items.first().map(work), Some(work(item)), "{entry:?}");
    assert_eq!(
        items.last().map(|item| item.title.as_str()),
        Some("Next"),
        "{entry:?}"
    );
}

/// A queued design can be reset and restored, and neither changes anything but `next_action`.
pub fn check_reset(path: &str, text: &str) {
    let (found, problems) = design::read(path, text);
    let Design::Queued(item) = found else {
        let parsed = design::advance_status(path, text, "\0", "");
        let vouched =
            path.ends_with(".yaml") && text.contains("next_action") && problems.is_empty();
        return assert!(
            !vouched || parsed.is_ok(),
            "{text:?} is broken but passes for idle: {parsed:?}"
        );
    };
    let Ok(Some(idle)) = design::reset(path, text, &item.key) else {
        panic!("{text:?} is queued but not reset")
    };
    assert_eq!(
        design::read(path, &idle),
        (Design::Idle, Vec::new()),
        "{text:?} became {idle:?}"
    );
    assert_eq!(design::reset(path, &idle, &item.key), Ok(None));
    let above = |text: &str| {
        text.split_inclusive('\n')
            .take(item.line - 1)
            .map(String::from)
            .collect::<String>()
    };
    assert_eq!(above(&idle), above(text));

    let Origin::Design { action, .. } = &item.origin else {
        panic!("{item:?} is no design")
    };
    let Ok(Some(again)) = design::restore(path, &idle, action) else {
        panic!("{idle:?} does not take {action}")
    };
    assert_eq!(
        design::read(path, &again).0,
        Design::Queued(item.clone()),
        "{text:?} became {again:?}"
    );
}
