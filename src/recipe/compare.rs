//! Compares several texts by their wording, to find what they have in common.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::base::text;

/// Explains the comparison, and its limits, to the reader of a report.
pub const METHOD: &str = "A point is a sentence or list item of an iteration's markdown files \
    and of the markdown cells of its Jupyter notebooks, or of its answer if it wrote neither. \
    Headings and code are left out, and the first 500 points count. Two points are the same if \
    they share 60% of their words, common words aside, and agree in their numbers and in being \
    negated. Similarity is the share of two iterations' points that both make. The one to read \
    first makes the most shared points; a tie goes to the one most like the others. This \
    compares wording: a paraphrase can pass for a new point, and agreement is no proof of truth.";

/// How many points of each text count.
const MAX_POINTS: usize = 500;
const MAX_SENTENCE_CHARS: usize = 400;

/// The share of their terms that two sentences must have in common to make the same point.
const MIN_OVERLAP: f64 = 0.6;

const SENTENCE_ENDS: [&str; 4] = [". ", "? ", "! ", "。"];
const STOP_WORDS: &str = "a an and are as at be by for from has have in is it its of on or that the their this to was with";

/// `t` is what remains of "don't" and the like.
const NEGATIONS: [&str; 6] = ["not", "no", "never", "cannot", "t", "without"];

/// The significant words of a sentence.
type Terms = BTreeSet<String>;

/// A statement that one or more of the texts make.
pub struct Point {
    /// The wording in the first text that makes it.
    pub text: String,
    /// The indexes of the texts that make it.
    pub authors: BTreeSet<usize>,
    terms: Terms,
}

/// The points that several texts make. Texts are identified by their index.
pub struct Comparison {
    pub points: Vec<Point>,
    /// For each text, its points as indexes into `points`.
    points_by_text: Vec<BTreeSet<usize>>,
}

impl Comparison {
    /// Compares `texts`, each given as its [`sentences`].
    pub fn new(texts: &[Vec<String>]) -> Self {
        let mut index = PointIndex::default();
        let mut points_by_text = Vec::new();

        for (author, sentences) in texts.iter().enumerate() {
            let mut own_points = BTreeSet::new();
            for sentence in sentences.iter().take(MAX_POINTS) {
                let point = index.find_or_insert(sentence);
                index.points[point].authors.insert(author);
                own_points.insert(point);
            }
            points_by_text.push(own_points);
        }

        Self {
            points: index.points,
            points_by_text,
        }
    }

    /// The points that more than half of the texts make, the most widely made first.
    pub fn shared_points(&self) -> Vec<&Point> {
        let mut shared: Vec<&Point> = self
            .points
            .iter()
            .filter(|point| 2 * point.authors.len() > self.text_count())
            .collect();
        shared.sort_by_key(|point| Reverse(point.authors.len()));
        shared
    }

    /// The points that only the text `author` makes.
    pub fn unique_points(&self, author: usize) -> Vec<&Point> {
        self.points_by_text[author]
            .iter()
            .map(|&point| &self.points[point])
            .filter(|point| point.authors.len() == 1)
            .collect()
    }

    /// The share of two texts' points that both make, from 0 to 1.
    pub fn similarity(&self, one: usize, other: usize) -> f64 {
        jaccard_index(&self.points_by_text[one], &self.points_by_text[other])
    }

    /// The mean similarity of one text to all others.
    pub fn mean_similarity(&self, one: usize) -> f64 {
        let others = (0..self.text_count()).filter(|&other| other != one);
        let sum: f64 = others.map(|other| self.similarity(one, other)).sum();
        sum / (self.text_count() - 1).max(1) as f64
    }

    /// The text to read first, and how many of the shared points it makes.
    pub fn most_representative(&self) -> Option<(usize, usize)> {
        let mut counts = vec![0; self.text_count()];
        for point in self.shared_points() {
            for &author in &point.authors {
                counts[author] += 1;
            }
        }

        // `max_by` returns the last of equal elements, and a tie should go to the first text.
        let best = (0..self.text_count()).rev().max_by(|&a, &b| {
            let by_count = counts[a].cmp(&counts[b]);
            by_count.then_with(|| self.mean_similarity(a).total_cmp(&self.mean_similarity(b)))
        })?;
        Some((best, counts[best]))
    }

    fn text_count(&self) -> usize {
        self.points_by_text.len()
    }
}

/// The points found so far, indexed by their terms.
#[derive(Default)]
struct PointIndex {
    points: Vec<Point>,
    points_by_term: HashMap<String, Vec<usize>>,
}

impl PointIndex {
    /// The index of the point that `sentence` makes.
    fn find_or_insert(&mut self, sentence: &str) -> usize {
        let terms = terms_of(sentence);
        let known = self
            .candidates(&terms)
            .into_iter()
            .find(|&point| is_same_point(&self.points[point].terms, &terms));
        if let Some(point) = known {
            return point;
        }

        let point = self.points.len();
        for term in &terms {
            self.points_by_term
                .entry(term.clone())
                .or_default()
                .push(point);
        }
        self.points.push(Point {
            text: sentence.to_owned(),
            authors: BTreeSet::new(),
            terms,
        });
        point
    }

    /// The points that may overlap enough with `terms`.
    ///
    /// Such a point must have one of the rarest terms, so the common ones need no lookup.
    fn candidates(&self, terms: &Terms) -> BTreeSet<usize> {
        let mut lists: Vec<&[usize]> = terms
            .iter()
            .map(|term| self.points_by_term.get(term).map_or(&[][..], Vec::as_slice))
            .collect();
        lists.sort_by_key(|list| list.len());

        let max_missing_terms = (terms.len() as f64 * (1.0 - MIN_OVERLAP)).ceil() as usize;
        lists.truncate(max_missing_terms + 1);
        lists.into_iter().flatten().copied().collect()
    }
}

/// The sentences and list items of `markdown` that have more than one significant word.
pub fn sentences(markdown: &str) -> Vec<String> {
    let mut prose = prose_of(markdown);
    for end in SENTENCE_ENDS {
        prose = prose.replace(end, &format!("{end}\n"));
    }

    prose
        .lines()
        .map(|sentence| text::truncate(&text::one_line(sentence), MAX_SENTENCE_CHARS))
        .filter(|sentence| terms_of(sentence).len() > 1)
        .collect()
}

/// The text of `markdown` without headings and code blocks, with a line for each paragraph or item.
fn prose_of(markdown: &str) -> String {
    let mut prose = String::new();
    let mut is_skipping = false;

    for event in Parser::new_ext(markdown, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS) {
        match event {
            Event::Start(Tag::Heading { .. } | Tag::CodeBlock(_) | Tag::MetadataBlock(_)) => {
                is_skipping = true;
            }
            Event::End(TagEnd::Heading(_) | TagEnd::CodeBlock | TagEnd::MetadataBlock(_)) => {
                is_skipping = false;
            }
            Event::Text(text) | Event::Code(text) if !is_skipping => prose.push_str(&text),
            Event::SoftBreak => prose.push(' '),
            Event::Start(Tag::Item | Tag::Paragraph) | Event::HardBreak => prose.push('\n'),
            _ => {}
        }
    }
    prose
}

fn terms_of(sentence: &str) -> Terms {
    let lowercase = sentence.to_lowercase();
    let mut terms = Terms::new();

    for word in lowercase.split(|c: char| !c.is_alphanumeric()) {
        let letters: Vec<char> = word.chars().collect();
        if letters.len() > 2 && letters.iter().copied().any(is_chinese_or_japanese) {
            // These scripts have no spaces, so pairs of characters stand in for words.
            terms.extend(letters.windows(2).map(String::from_iter));
        } else if !word.is_empty() && !STOP_WORDS.split(' ').any(|stop_word| stop_word == word) {
            let singular = word.strip_suffix('s').filter(|stem| stem.len() > 2);
            terms.insert(singular.unwrap_or(word).to_owned());
        }
    }
    terms
}

fn is_chinese_or_japanese(c: char) -> bool {
    ('\u{3040}'..='\u{9fff}').contains(&c)
}

/// However many words two sentences share, they differ if their numbers or their negation do.
fn is_same_point(one: &Terms, other: &Terms) -> bool {
    jaccard_index(one, other) >= MIN_OVERLAP
        && is_negated(one) == is_negated(other)
        && numbers(one).eq(numbers(other))
}

fn is_negated(terms: &Terms) -> bool {
    NEGATIONS.iter().any(|&word| terms.contains(word))
}

fn numbers(terms: &Terms) -> impl Iterator<Item = &String> {
    terms
        .iter()
        .filter(|term| term.starts_with(|c: char| c.is_ascii_digit()))
}

/// The size of the intersection of two sets, divided by the size of their union.
fn jaccard_index<T: Ord>(one: &BTreeSet<T>, other: &BTreeSet<T>) -> f64 {
    let shared = one.intersection(other).count();
    let union = one.len() + other.len() - shared;
    shared as f64 / union.max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts_of(points: Vec<&Point>) -> Vec<&str> {
        points.iter().map(|point| point.text.as_str()).collect()
    }

    #[test]
    fn rewordings_agree_and_denials_and_other_numbers_do_not() {
        let texts = [
            "# Tides\n\nThe moon does not drive the ocean tides. \
             A full tidal cycle takes about 24 hours.",
            "The moon drives the ocean tides. A full tidal cycle takes about 12 hours.\n\n\
             ```\nlet code = here;\n```",
            "- Ocean tides: the **moon** mostly drives them\n\
             - A full tidal cycle takes 12 hours\n- Basins shape tides",
        ];

        let comparison = Comparison::new(&texts.map(sentences));

        assert_eq!(
            texts_of(comparison.shared_points()),
            [
                "The moon drives the ocean tides.",
                "A full tidal cycle takes about 12 hours."
            ]
        );
        assert_eq!(comparison.unique_points(0).len(), 2);
        assert_eq!(
            texts_of(comparison.unique_points(2)),
            ["Basins shape tides"]
        );
        assert_eq!(comparison.similarity(0, 1), 0.0);
        assert_eq!(comparison.similarity(1, 2), 2.0 / 3.0);
        assert_eq!(comparison.most_representative(), Some((1, 2)));
    }

    #[test]
    fn text_without_spaces_is_compared_too() {
        let texts = [
            "潮の満ち引きは月が起こす。地形も関係する。",
            "潮の満ち引きは月が起こします。",
        ];

        let comparison = Comparison::new(&texts.map(sentences));

        assert_eq!(comparison.shared_points().len(), 1);
        assert_eq!(comparison.unique_points(0).len(), 1);
    }
}
