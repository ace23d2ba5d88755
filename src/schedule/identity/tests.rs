use jiff::Timestamp;

use super::*;
use crate::model::config::Config;
use crate::model::stored::{Outcome, Record, State};
use crate::source::inbox;

/// A history, and the inbox as a runner last saw it.
#[derive(Default)]
struct Night {
    history: History,
    items: Vec<Arc<Item>>,
}

impl Night {
    fn apply(&mut self, event: Event) {
        let at = Timestamp::UNIX_EPOCH;
        let end = self.history.position + 1;
        self.history.apply(&Record { at, event }, end);
    }

    /// Reads the inbox, and says of each entry what its item's state is.
    fn save(&mut self, text: &str) -> Vec<&'static str> {
        let parsed = inbox::read("pending.md", text, &Config::default());
        assert_eq!(parsed.invalid, []);
        let written: Vec<_> = parsed.items.into_iter().map(Arc::new).collect();

        let mut states = Vec::new();
        self.items.clear();
        for identity in identify(&written, &parsed.sections, &|_| false, &self.history) {
            let item = identity.item;
            states.push(match self.history.final_state(&item.key) {
                _ if identity.duplicate_of.is_some() => "duplicate",
                Some(_) if identity.is_uncertain => "uncertain",
                Some(_) => "completed",
                None if self.history.job(&item.key).is_some() => "started",
                None => "new",
            });
            self.items.push(Arc::clone(&item));
            if identity.is_unrecorded {
                self.apply(Event::Seen { item });
            }
        }
        states
    }

    fn start(&mut self, index: usize) {
        self.apply(Event::Queued {
            item: Arc::clone(&self.items[index]),
            note: String::new(),
            lessons: Vec::new(),
            done: Vec::new(),
        });
    }

    fn complete(&mut self, index: usize) {
        self.start(index);
        let key = self.items[index].key.clone();
        self.apply(Event::Finished {
            key: key.clone(),
            outcome: Outcome::new(State::Completed, ""),
        });
        self.apply(Event::Archived {
            keys: vec![key],
            edits: Vec::new(),
            stashed: Vec::new(),
        });
    }
}

fn started(text: &str) -> Night {
    let mut night = Night::default();
    night.save(text);
    night.start(0);
    night
}

fn completed(text: &str) -> Night {
    let mut night = Night::default();
    night.save(text);
    night.complete(0);
    night
}

/// An inbox with these sections, each of which holds "Tidy" if it ends in `+`.
fn board(sections: &str) -> String {
    let section = |name: &str| match name.strip_suffix('+') {
        Some(name) => format!("## {name}\n\n- [ ] Tidy\n\n"),
        None => format!("## {name}\n\n- [ ] Other {name}\n\n").replace("[ ]", "[x]"),
    };
    sections.split(' ').map(section).collect()
}

#[test]
fn a_started_entry_keeps_its_key_and_its_options_through_a_formatter() {
    let mut night = started("* [ ] Add *tides*\n  priority: 1\n");
    let before = Arc::clone(&night.items[0]);

    for text in [
        "- [ ] Add _tides_ priority: 1\n",
        "- [ ] Add\n      _tides_ priority: 1\n\n  ^abc123\n",
        "- [ ] Add *tides*\n  id:: 6650-aa\n  priority: 1 ^abc123\n",
    ] {
        assert_eq!(night.save(text), ["started"], "{text}");
        assert_eq!(night.items[0], before);
    }
    assert_eq!(night.save("- [ ] Add *tides*\n  priority: 2\n"), ["new"]);
}

#[test]
fn an_editors_markers_hide_no_option() {
    let mut night = Night::default();
    night.save("- Add\n  id:: 6650-aa\n  collapsed:: true\n  priority: 1 ^abc123\n");

    let item = &night.items[0];
    assert_eq!((item.options.priority, &item.options.id), (Some(1), &None));
}

#[test]
fn spaces_count_in_indented_code_under_a_heading() {
    let mut night = started("# Run\n\n    a  b\n");

    assert_eq!(night.save("# Run\n\n```\na  b\n```\n"), ["started"]);
    assert_eq!(night.save("# Run\n\n    a b\n"), ["new"]);
}

#[test]
fn a_started_entry_may_move_and_a_copy_of_it_is_new() {
    for (saved, states) in [
        ("A B+", &["started"][..]),
        ("C+ B", &["started"]),
        ("B+ A+", &["new", "started"]),
    ] {
        assert_eq!(started(&board("A+ B")).save(&board(saved)), states);
    }
}

#[test]
fn twins_stay_two_when_their_sections_are_renamed_or_one_is_deleted() {
    for (saved, states) in [
        ("C+ D+", &["started", "new"][..]),
        ("C+ B+", &["started", "new"]),
        ("A B+", &["new"]),
        ("D+", &["new"]),
    ] {
        assert_eq!(started(&board("A+ B+")).save(&board(saved)), states);
    }
    for saved in ["A B+", "B+", "C D+", "C E B D+"] {
        assert_eq!(completed(&board("A+ B+")).save(&board(saved)), ["new"]);
    }
}

#[test]
fn after_completion_the_same_words_are_new_only_beside_the_first_section() {
    assert_eq!(completed(&board("A+")).save(&board("A+")), ["completed"]);
    assert_eq!(completed(&board("A+")).save(&board("C+")), ["uncertain"]);
    assert_eq!(
        completed("Inbox\n===\n- Tidy\n").save("# Inbox\n- Tidy\n"),
        ["uncertain"]
    );

    let mut night = completed(&board("A+"));
    assert_eq!(night.save(&board("A B+")), ["new"]);
    assert_eq!(night.save(&board("B+")), ["new"]);
    assert_eq!(night.save(&board("D+")), ["new"]);
}

#[test]
fn an_old_buffer_from_before_or_after_a_move_is_completed() {
    let mut night = started(&board("A+ B"));
    night.save(&board("A B+"));
    night.complete(0);

    for saved in ["A+ B", "A B+"] {
        assert_eq!(night.save(&board(saved)), ["completed"]);
    }
}

#[test]
fn sections_of_one_title_under_different_headings_are_two() {
    let inbox = |first: &str| format!("## Map\n### Todo\n{first}\n## Tides\n### Todo\n- Tidy\n");
    let mut night = Night::default();
    assert_eq!(night.save(&inbox("- Tidy")), ["new", "new"]);
    let second = night.items[1].key.clone();
    night.complete(0);

    assert_eq!(night.save(&inbox("")), ["new"]);
    assert_eq!(night.items[0].key, second);

    let mut night = completed("## Map\n### Todo\n- Tidy\n");
    assert_eq!(night.save("## Map\n### Todo\n- Tidy\n"), ["completed"]);
    assert_eq!(night.save("## Chart\n### Todo\n- Tidy\n"), ["uncertain"]);
    assert_eq!(night.save(&inbox("")), ["new"]);
}

#[test]
fn two_wordings_in_one_section_run_once_unless_their_comments_differ() {
    let mut night = Night::default();

    assert_eq!(night.save("- A *b*\n- A _b_\n"), ["new", "duplicate"]);
    assert_eq!(night.save("- C <!-- 1 -->\n- C <!-- 2 -->\n"), ["new"; 2]);
    night.complete(0);
    assert_eq!(night.save("- C <!-- 2 -->\n"), ["new"]);
}

#[test]
fn a_completed_entry_with_a_new_comment_is_left_for_the_user() {
    let mut night = completed("- Tidy\n");

    assert_eq!(night.save("- Tidy <!-- the shed too -->\n"), ["uncertain"]);
}

#[test]
fn a_block_id_may_come_and_go_but_not_become_another() {
    assert_eq!(started("- Tidy\n").save("- Tidy ^shed\n"), ["started"]);
    assert_eq!(completed("- Tidy\n").save("- Tidy ^shed\n"), ["completed"]);
    assert_eq!(completed("- Tidy ^shed\n").save("- Tidy\n"), ["completed"]);
    assert_eq!(completed("- Tidy ^shed\n").save("- Tidy ^yard\n"), ["new"]);
}

#[test]
fn entries_that_differ_in_a_block_id_stay_apart_when_the_first_leaves() {
    let mut night = started("- Tidy ^shed\n");
    let states = night.save("- Tidy\n- Tidy ^shed\n- Tidy ^yard\n");
    assert_eq!(states, ["new", "started", "new"]);
    night.complete(1);

    assert_eq!(night.save("- Tidy\n- Tidy ^yard\n"), ["new"; 2]);
}
