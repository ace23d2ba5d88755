//! Builds a markdown page. Only [`Page::offer`] can write a box's marker, so no other text can forge one.

use std::fmt::Write as _;

use super::checkboxes::{self, Checkbox};
use super::describe;
use crate::base::text;
use crate::model::history::Job;
use crate::model::project::{self, Project};
use crate::model::stored::{Artifact, Item, Outcome};

const ARTIFACTS_SHOWN: usize = 6;

pub struct Page<'a> {
    pub project: &'a Project,
    /// The page's own folder, from the project root.
    folder: String,
    /// Its boxes work. A run's own copy of the summary has none.
    pub interactive: bool,
    pub has_boxes: bool,
    text: String,
}

impl<'a> Page<'a> {
    pub fn new(project: &'a Project, folder: String, interactive: bool) -> Self {
        Self {
            project,
            folder,
            interactive,
            has_boxes: false,
            text: String::new(),
        }
    }

    pub fn finish(self) -> String {
        self.text.trim_end().to_owned() + "\n"
    }

    /// One or more lines of markdown.
    pub fn line(&mut self, markdown: &str) {
        self.text += &without_comments(markdown.trim_end());
        self.text.push('\n');
    }

    /// Ends a list or a run of lines.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    pub fn block(&mut self, markdown: &str) {
        if !markdown.trim().is_empty() {
            self.gap();
            self.line(markdown);
            self.gap();
        }
    }

    /// A section, unless `fill` writes nothing.
    pub fn section(&mut self, title: &str, fill: impl FnOnce(&mut Self)) {
        let before = self.text.len();
        self.block(&format!("## {title}"));
        let empty = self.text.len();
        fill(self);
        if self.text.len() == empty {
            self.text.truncate(before);
        }
    }

    pub fn heading(&mut self, markdown: &str) {
        self.block(&format!("### {markdown}"));
    }

    /// A worker's own words, which are always set off as a quotation.
    pub fn quote(&mut self, words: &str, lines: usize) {
        let words = unmarked(&text::truncate(words.trim(), 1200));
        let kept: Vec<_> = words
            .lines()
            .take(lines)
            .map(|line| format!("> {}", text::escape_markdown_keeping_code(line)))
            .collect();
        self.block(
            &(kept.join("  \n")
                + if words.lines().nth(lines).is_some() {
                    " …"
                } else {
                    ""
                }),
        );
    }

    /// Must be followed by another box or a gap: lines directly under a box are read as typed by the person.
    pub fn offer(&mut self, offer: &Checkbox) {
        if self.interactive {
            self.has_boxes = true;
            let _ = writeln!(
                self.text,
                "- [ ] {} {}",
                offer.label,
                checkboxes::marker(&offer.id)
            );
        }
    }

    /// `path` is from the project root.
    pub fn link(&self, label: &str, path: &str) -> String {
        format!(
            "[{}]({})",
            text::escape_markdown(label),
            text::link_target(&project::relative_link(&self.folder, path))
        )
    }

    /// Links to a job's page and artifacts.
    pub fn links(&self, job: &Job, outcome: &Outcome) -> Vec<String> {
        let Some(folder) = job.setup.as_ref().map(|place| &place.folder) else {
            return Vec::new();
        };
        let link = |name: &str| self.link(name, &format!("{folder}/{name}"));
        let mut artifacts = job.artifacts();
        let page = outcome
            .page
            .as_ref()
            .filter(|page| artifacts.iter().all(|artifact| artifact.path != **page));
        let is_blank = job
            .results()
            .last()
            .is_some_and(|ending| ending.output_is_empty);
        let page = page.filter(|page| !is_blank || *page != crate::model::layout::OUTPUT);
        let shown = artifacts
            .iter()
            .filter(|artifact| artifact.oversized)
            .count()
            .max(ARTIFACTS_SHOWN);
        let more = (artifacts.len() > shown).then(|| self.link("more files", folder));
        artifacts.truncate(shown);
        let artifact = |Artifact {
                            path,
                            bytes,
                            oversized,
                        }: Artifact| match oversized {
            true => format!(
                "{} ({:.1} MB, too large to commit)",
                link(&path),
                bytes as f64 / f64::from(1 << 20)
            ),
            false => link(&path),
        };
        page.map(|page| link(page))
            .into_iter()
            .chain(artifacts.into_iter().map(artifact))
            .chain(more)
            .collect()
    }

    /// What fbatch saw of a finished job, on one line.
    pub fn facts(&self, job: &Job, outcome: &Outcome) -> String {
        let mut facts: Vec<_> = outcome
            .facts
            .iter()
            .map(|fact| text::escape_markdown_keeping_code(fact))
            .collect();
        facts.extend(self.links(job, outcome));
        facts.extend(
            job.branches()
                .into_iter()
                .map(|branch| describe::branch(job, branch, self.project)),
        );
        facts.extend(describe::effort(job));
        facts.extend(outcome.cause.is_empty().then(|| describe::checked(job)));
        facts.join(" · ")
    }
}

/// Breaks up the start of a comment, even inside code, since fbatch's markers are found line by line.
pub fn without_comments(markdown: &str) -> String {
    markdown.replace("<!--", "<! --")
}

/// A worker's words without blank lines, fences, heading marks and bold, which agents favour and escaping would show.
fn unmarked(words: &str) -> String {
    let unbolded = |line: &str| {
        let parts: Vec<_> = line.split("**").collect();
        // In `a**2 + b**2` and `**/*.md`, the stars are the words.
        let is_bold = |pair: &[&str]| {
            let opens = pair[1].starts_with(|c: char| c.is_alphanumeric() || c == '`');
            opens
                && !pair[0].ends_with(|c: char| c.is_alphanumeric() || c == '`')
                && !pair[1].ends_with([' ', '('])
        };
        if parts.len() % 2 == 1 && parts.chunks_exact(2).all(is_bold) {
            parts.concat()
        } else {
            line.to_owned()
        }
    };
    let words = text::strip_control(words);
    let is_fence = |line: &str| line.starts_with("```") && !line.contains(' ');
    let lines = words
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !is_fence(line));
    lines
        .map(|line| {
            unbolded(
                line.trim_start_matches('#')
                    .strip_prefix(' ')
                    .unwrap_or(line),
            ) + "\n"
        })
        .collect()
}

/// A worker's words on one line of at most `most` characters. Markdown.
pub fn gist(words: &str, most: usize) -> String {
    text::escape_markdown_keeping_code(&text::truncate(&text::one_line(&unmarked(words)), most))
}

/// An item's title for a heading or a list.
pub fn title(item: &Item) -> String {
    text::escape_markdown_keeping_code(&text::truncate(&item.title, 160))
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_agents_markup_is_left_out_and_other_signs_stay() {
        let words = "## Summary\n\n- **Changed** `a.rs`, **twice**\n```sh\nmake\n```\n";
        assert_eq!(
            super::unmarked(words),
            "Summary\n- Changed `a.rs`, twice\nmake\n"
        );
        let signs =
            "a**2 + b**2\nsrc/**/*.rs docs/**\n#12 is fixed\nf(**a) g(**b)\n`**a` or `**b`\n";
        assert_eq!(super::unmarked(signs), signs);
    }
}
