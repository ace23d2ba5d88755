//! What several texts have in common, by their words alone. [`METHOD`] tells the reader how far that goes.

use std::collections::{BTreeSet, HashMap};

use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use crate::base::text;

pub const METHOD: &str = "A point is a sentence or list item of an iteration's markdown files and of the markdown \
    cells of its Jupyter notebooks, or of its answer if it wrote neither. Headings and code are left out, and the \
    first 500 points count. Two points are the same if they share 60% of their words, common words aside, and agree \
    in their numbers and in being negated. Similarity is the share of two iterations' points that both make. The one \
    to read first makes the most shared points; a tie goes to the one most like the others. This compares wording: a \
    paraphrase can pass for a new point, and agreement is no proof of truth.";
const MAX_POINTS: usize = 500;
const MIN_OVERLAP: f64 = 0.6;
const STOP_WORDS: &str = "a an and are as at be by for from has have in is it its of on or that the their this to was with";
const NEGATIONS: [&str; 6] = ["not", "no", "never", "cannot", "t", "without"];

pub struct Point {
    /// As the first text to make it has it.
    pub text: String,
    /// The texts that make it, by their place.
    pub authors: BTreeSet<usize>,
    terms: BTreeSet<String>,
}

pub struct Comparison {
    pub points: Vec<Point>,
    /// For each text, its points.
    points_by_text: Vec<BTreeSet<usize>>,
}

/// The sentences and list items of `markdown`.
pub fn sentences(markdown: &str) -> Vec<String> {
    let mut all = String::new();
    let mut skipping = false;
    for event in Parser::new_ext(
        markdown,
        pulldown_cmark::Options::ENABLE_YAML_STYLE_METADATA_BLOCKS,
    ) {
        match event {
            Event::Start(Tag::Heading { .. } | Tag::CodeBlock(_) | Tag::MetadataBlock(_)) => {
                skipping = true
            }
            Event::End(TagEnd::Heading(_) | TagEnd::CodeBlock | TagEnd::MetadataBlock(_)) => {
                skipping = false
            }
            Event::Text(words) | Event::Code(words) if !skipping => all += &words,
            Event::SoftBreak => all.push(' '),
            Event::Start(Tag::Item | Tag::Paragraph) | Event::HardBreak => all.push('\n'),
            _ => {}
        }
    }
    let ends = [". ", "? ", "! ", "。"];
    let all = ends
        .iter()
        .fold(all, |all, end| all.replace(end, &format!("{end}\n")));
    all.lines()
        .map(|sentence| text::truncate(&text::one_line(sentence), 400))
        .filter(|one| terms(one).len() > 1)
        .collect()
}

fn terms(sentence: &str) -> BTreeSet<String> {
    let mut terms = BTreeSet::new();
    for word in sentence
        .to_lowercase()
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
    {
        let letters: Vec<char> = word.chars().collect();
        if letters.len() > 2
            && letters
                .iter()
                .any(|c| ('\u{3040}'..='\u{9fff}').contains(c))
        {
            // Chinese and Japanese have no spaces, so pairs of characters stand in for words.
            terms.extend(letters.windows(2).map(String::from_iter));
        } else if !STOP_WORDS.split(' ').any(|common| common == word) {
            terms.insert(
                word.strip_suffix('s')
                    .filter(|stem| stem.len() > 2)
                    .unwrap_or(word)
                    .to_owned(),
            );
        }
    }
    terms
}

/// What two points must agree in, however many words they share.
fn claim(terms: &BTreeSet<String>) -> (bool, Vec<&String>) {
    let numbers = terms
        .iter()
        .filter(|term| term.starts_with(|c: char| c.is_ascii_digit()));
    (
        NEGATIONS.iter().any(|word| terms.contains(*word)),
        numbers.collect(),
    )
}

fn overlap(shared: usize, one: usize, other: usize) -> f64 {
    shared as f64 / (one + other - shared).max(1) as f64
}

impl Comparison {
    /// Each text is given as its [`sentences`].
    pub fn new(texts: &[Vec<String>]) -> Self {
        let mut this = Self {
            points: Vec::new(),
            points_by_text: vec![BTreeSet::new(); texts.len()],
        };
        let mut holders = HashMap::<String, Vec<usize>>::new();
        for (maker, sentences) in texts.iter().enumerate() {
            for sentence in sentences.iter().take(MAX_POINTS) {
                let terms = terms(sentence);
                // A point that is alike must hold one of the rarest terms, so the common ones need no look.
                let mut lists: Vec<_> = terms
                    .iter()
                    .map(|term| holders.get(term).map_or(&[][..], Vec::as_slice))
                    .collect();
                lists.sort_by_key(|list| list.len());
                lists.truncate((terms.len() as f64 * (1.0 - MIN_OVERLAP)).ceil() as usize + 1);
                let near: BTreeSet<usize> = lists.into_iter().flatten().copied().collect();
                let alike = near.into_iter().find(|point| {
                    let known = &this.points[*point].terms;
                    overlap(known.intersection(&terms).count(), known.len(), terms.len())
                        >= MIN_OVERLAP
                        && claim(known) == claim(&terms)
                });
                let point = alike.unwrap_or(this.points.len());
                if alike.is_none() {
                    terms
                        .iter()
                        .for_each(|term| holders.entry(term.clone()).or_default().push(point));
                    this.points.push(Point {
                        text: sentence.clone(),
                        authors: BTreeSet::new(),
                        terms,
                    });
                }
                this.points[point].authors.insert(maker);
                this.points_by_text[maker].insert(point);
            }
        }
        this
    }

    /// The points that more than half of the texts make, the most widely made first.
    pub fn shared_points(&self) -> Vec<&Point> {
        let mut shared: Vec<_> = self
            .points
            .iter()
            .filter(|point| 2 * point.authors.len() > self.points_by_text.len())
            .collect();
        shared.sort_by_key(|point| std::cmp::Reverse(point.authors.len()));
        shared
    }

    pub fn unique_points(&self, maker: usize) -> Vec<&Point> {
        self.points_by_text[maker]
            .iter()
            .map(|point| &self.points[*point])
            .filter(|point| point.authors.len() == 1)
            .collect()
    }

    /// From 0 to 1.
    pub fn similarity(&self, one: usize, other: usize) -> f64 {
        let one = &self.points_by_text[one];
        let other = &self.points_by_text[other];
        overlap(one.intersection(other).count(), one.len(), other.len())
    }

    pub fn mean_similarity(&self, one: usize) -> f64 {
        let others = (0..self.points_by_text.len()).filter(|other| *other != one);
        others.map(|other| self.similarity(one, other)).sum::<f64>()
            / (self.points_by_text.len() - 1).max(1) as f64
    }

    /// The text to read first, and how many of the shared points it makes.
    pub fn most_representative(&self) -> Option<(usize, usize)> {
        let shared = self.shared_points();
        let makes = |maker: usize| {
            shared
                .iter()
                .filter(|point| point.authors.contains(&maker))
                .count()
        };
        let scored = (0..self.points_by_text.len())
            .rev()
            .map(|maker| (maker, makes(maker), self.mean_similarity(maker)));
        scored
            .max_by(|a, b| a.1.cmp(&b.1).then(a.2.total_cmp(&b.2)))
            .map(|(maker, makes, _)| (maker, makes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rewordings_agree_and_denials_and_other_numbers_do_not() {
        let texts = [
            "# Tides\n\nThe moon does not drive the ocean tides. A full tidal cycle takes about 24 hours.",
            "The moon drives the ocean tides. A full tidal cycle takes about 12 hours.\n\n```\nlet code = here;\n```",
            "- Ocean tides: the **moon** mostly drives them\n- A full tidal cycle takes 12 hours\n- Basins shape tides",
        ];
        let comparison = Comparison::new(&texts.map(sentences));
        let words = |points: Vec<&Point>| {
            points
                .iter()
                .map(|point| point.text.clone())
                .collect::<Vec<_>>()
        };
        assert_eq!(
            words(comparison.shared_points()),
            [
                "The moon drives the ocean tides.",
                "A full tidal cycle takes about 12 hours."
            ]
        );
        assert_eq!(comparison.unique_points(0).len(), 2);
        assert_eq!(words(comparison.unique_points(2)), ["Basins shape tides"]);
        assert_eq!(
            (comparison.similarity(0, 1), comparison.similarity(1, 2)),
            (0.0, 2.0 / 3.0)
        );
        assert_eq!(comparison.most_representative(), Some((1, 2)));
    }

    #[test]
    fn text_without_spaces_is_compared_too() {
        let comparison = Comparison::new(
            &[
                "潮の満ち引きは月が起こす。地形も関係する。",
                "潮の満ち引きは月が起こします。",
            ]
            .map(sentences),
        );
        assert_eq!(
            (
                comparison.shared_points().len(),
                comparison.unique_points(0).len()
            ),
            (1, 1)
        );
    }
}
