//! What the user types, and how their editor saves it.

use std::fs;
use std::io::Write;

use super::{INBOX, Model};

/// The inbox as the user's editor holds it. It keeps finished entries until it is reloaded.
#[derive(Debug, Default)]
pub struct Buffer {
    titles: Vec<String>,
    is_formatted: bool,
    has_block_ids: bool,
    is_section_renamed: bool,
}

impl Buffer {
    pub fn text(&self) -> String {
        let section = if self.is_section_renamed {
            "Tonight"
        } else {
            "Tasks"
        };
        let entries: String = self.titles.iter().map(|title| self.entry(title)).collect();
        format!("# Pending\n\n## {section}\n\n{entries}")
    }

    fn entry(&self, title: &str) -> String {
        let body = body(title);
        let block_id = if self.has_block_ids {
            format!(" ^id-{title}")
        } else {
            String::new()
        };

        if self.is_formatted {
            format!("* [ ] {title}{block_id}\n  {body} Do _not_\n  hurry.\n")
        } else {
            format!("- [ ] {title}{block_id}\n  {body} Do *not* hurry.\n")
        }
    }
}

/// The words by which an item's text is found.
pub fn body(title: &str) -> String {
    format!("text of {title}.")
}

pub fn without_block_id(title: &str) -> &str {
    title.split_once(" ^").map_or(title, |(words, _)| words)
}

pub fn design_path(title: &str) -> String {
    format!("designs/{title}.md")
}

pub fn design(title: &str, next_action: &str) -> String {
    format!(
        "---\ntitle: {title}\nnext_action: {next_action}\n---\n{}\n",
        body(title)
    )
}

impl Model<'_> {
    fn new_title(&mut self) -> String {
        let kind = if self.rng.one_in(5) { "bad" } else { "good" };
        let title = format!("{kind}-{}", self.allowed_runs.len());
        self.allowed_runs.insert(title.clone(), 1);
        title
    }

    /// Writes a file as an editor does: in place, or through a rename.
    pub fn save_file(&mut self, path: &str, text: &str) {
        if self.rng.one_in(2) {
            let target = self.s.root.join(path);
            fs::create_dir_all(target.parent().unwrap()).unwrap();
            self.s.write(".saving", text);
            fs::rename(self.s.root.join(".saving"), target).unwrap();
            self.log.push(format!("save {path} by rename"));
        } else {
            self.s.write(path, text);
            self.log.push(format!("save {path} in place"));
        }
    }

    /// Adds an entry to the file as it is now: as `>>` does, or as `sed -i` does.
    pub fn append_entry(&mut self) {
        let title = self.new_title();
        let entry = self.buffer.entry(&title);
        self.log.push(format!("append {title}"));

        if self.rng.one_in(2) {
            let path = self.s.root.join(INBOX);
            let mut inbox = fs::File::options().append(true).open(path).unwrap();
            inbox.write_all(entry.as_bytes()).unwrap();
        } else {
            let old = self.s.pending();
            self.allow_failed_entries_to_return(&old);
            self.save_file(INBOX, &(old + &entry));
        }
        self.buffer.titles.push(title);
    }

    /// fbatch may have archived an entry of `text` since the editor read it.
    fn allow_failed_entries_to_return(&mut self, text: &str) {
        for (title, runs) in &mut self.allowed_runs {
            if title.starts_with("bad") && text.contains(&body(title)) {
                *runs += 1;
            }
        }
    }

    pub fn save_buffer(&mut self) {
        let text = self.buffer.text();
        self.allow_failed_entries_to_return(&text);
        self.log.push(format!("{:?}", self.buffer));
        self.save_file(INBOX, &text);
    }

    pub fn insert_entry(&mut self) {
        let title = self.new_title();
        let index = self.rng.below(self.buffer.titles.len() + 1);
        self.buffer.titles.insert(index, title);
        self.save_buffer();
    }

    pub fn replace_entry(&mut self) {
        if self.buffer.titles.is_empty() {
            return;
        }
        let index = self.rng.below(self.buffer.titles.len());
        let title = self.new_title();
        self.replaced
            .insert(std::mem::replace(&mut self.buffer.titles[index], title));
        self.save_buffer();
    }

    /// Changes how every entry is written, and not what it means.
    pub fn reformat(&mut self) {
        let buffer = &mut self.buffer;
        let style = match self.rng.below(3) {
            0 => &mut buffer.is_formatted,
            1 => &mut buffer.has_block_ids,
            _ => &mut buffer.is_section_renamed,
        };
        *style = !*style;
        self.save_buffer();
    }

    pub fn add_by_command(&mut self) {
        let title = self.new_title();
        self.s.fbatch(&["add", &title, "--body", &body(&title)], 0);

        self.log.push(format!("add {title}"));
        self.added.insert(title);
    }

    pub fn write_design(&mut self) {
        let title = self.new_title();
        self.save_file(&design_path(&title), &design(&title, "go"));
        self.designs.insert(title);
    }

    pub fn reload_buffer(&mut self) {
        let archived = [self.s.completed(), self.s.failed()].concat();
        let pending = self.s.read_or_empty(INBOX);
        self.buffer.titles.retain(|title| {
            let is_archived = archived
                .iter()
                .any(|other| without_block_id(other) == title);
            !is_archived || pending.contains(&body(title))
        });
        self.log.push("reload".to_owned());
    }
}
