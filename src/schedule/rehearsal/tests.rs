//! Passes over branches that exist only as lists of files.

use std::collections::BTreeSet;

use super::*;
use crate::base::error::Result;
use crate::model::stored::{Check, Obstacle};

/// Two branches conflict if they share a file, unless the later has been fitted to the earlier.
struct Night {
    branches: Vec<Participant>,
    files: Vec<&'static str>,
    /// The file that the target has changed since.
    changed_on_target: &'static str,
    is_red: fn(&[usize]) -> bool,
    /// The branch whose worker has a check of its own, which always fails.
    has_red_check: Option<usize>,
    checks: usize,
}

impl Night {
    /// The branches are called A, B, C and so on. Each letter of its text is a file.
    fn new(files: &[&'static str]) -> Self {
        let branches = ('A'..).take(files.len()).map(|name| Participant {
            name: name.to_string(),
            title: name.to_string(),
            status: Status::CanUpdate,
            fitted_to: Vec::new(),
        });
        Self {
            branches: branches.collect(),
            files: files.to_vec(),
            changed_on_target: "",
            is_red: |_| false,
            has_red_check: None,
            checks: 0,
        }
    }

    fn plan(&mut self) -> PassPlan {
        plan_pass("main", &self.branches.clone(), self).unwrap()
    }

    #[track_caller]
    fn sent_back(&mut self) -> Vec<SendBack> {
        match self.plan() {
            PassPlan::SendBack(sent) => sent,
            done => panic!("{done:?}"),
        }
    }

    #[track_caller]
    fn verdicts(&mut self) -> Verdicts {
        match self.plan() {
            PassPlan::Done(verdicts) => verdicts,
            sent => panic!("{sent:?}"),
        }
    }

    fn fit(&mut self, sent: &SendBack) {
        let names = sent.depends_on.iter();
        let names = names.map(|&other| self.branches[other].name.clone());
        self.branches[sent.branch].fitted_to = names.collect();
    }
}

impl Trial for Night {
    fn merge(&mut self, stack: &[usize], branch: usize) -> Result<Fit> {
        let fitted_to = &self.branches[branch].fitted_to;
        let taken: String = stack
            .iter()
            .filter(|&&other| !fitted_to.contains(&self.branches[other].name))
            .map(|&other| self.files[other])
            .chain([self.changed_on_target])
            .collect();

        let mut files = Vec::from_iter(self.files(branch)?);
        files.retain(|file| taken.contains(file.as_str()));
        Ok(if files.is_empty() {
            Fit::Clean
        } else {
            Fit::Conflict(files)
        })
    }

    fn files(&mut self, branch: usize) -> Result<BTreeSet<String>> {
        Ok(self.files[branch].chars().map(String::from).collect())
    }

    fn check(&mut self, stack: &[usize], owners: &[usize]) -> Result<Option<CheckFailure>> {
        self.checks += 1;
        let has_red_check = self.has_red_check.is_some_and(|one| owners.contains(&one));
        Ok(
            (has_red_check || (self.is_red)(stack)).then(|| CheckFailure {
                cause: "the check failed".to_owned(),
                check: Some(Check::default()),
            }),
        )
    }
}

fn branches_of(sent: &[SendBack]) -> Vec<usize> {
    sent.iter().map(|one| one.branch).collect()
}

fn a_and_c(stack: &[usize]) -> bool {
    stack.contains(&0) && stack.contains(&2)
}

#[test]
fn branches_that_fit_are_checked_once() {
    let mut night = Night::new(&["a", "b", "c"]);

    assert_eq!(night.verdicts().passing, [0, 1, 2]);
    assert_eq!(night.checks, 1);
}

#[test]
fn conflicts_in_one_file_are_sent_back_in_turn_and_others_side_by_side() {
    let mut night = Night::new(&["x", "y", "x", "x", "y"]);

    let sent = night.sent_back();
    assert_eq!(branches_of(&sent), [2, 4]);
    assert_eq!(sent[0].onto, [0, 1]);
    assert_eq!(sent[0].depends_on, [0]);
    assert_eq!(sent[0].reason, "it conflicts with “A” in `x`");
    sent.iter().for_each(|one| night.fit(one));

    let sent = night.sent_back();
    assert_eq!(branches_of(&sent), [3]);
    assert_eq!(sent[0].depends_on, [0, 2]);
    night.fit(&sent[0]);

    assert_eq!(night.verdicts().passing, [0, 1, 2, 3, 4]);
}

#[test]
fn a_conflict_with_the_target_is_fitted_to_the_target_alone() {
    let mut night = Night::new(&["a", "x"]);
    night.changed_on_target = "x";

    let sent = night.sent_back();

    assert_eq!((sent[0].onto.len(), sent[0].depends_on.len()), (0, 0));
    assert_eq!(sent[0].reason, "it conflicts with `main` in `x`");
}

#[test]
fn the_branch_that_turns_the_check_red_depends_only_on_its_partner() {
    let mut night = Night::new(&["a", "b", "c", "d"]);
    night.is_red = a_and_c;

    let sent = night.sent_back();

    assert_eq!(branches_of(&sent), [2]);
    assert_eq!(sent[0].depends_on, [0]);
    assert_eq!(sent[0].reason, "together with “A”, the check failed");
    assert!(matches!(sent[0].obstacle, Obstacle::FailedCheck(_)));
}

#[test]
fn no_conflict_is_sent_back_onto_a_red_stack() {
    let mut night = Night::new(&["a", "x", "c", "x"]);
    night.is_red = a_and_c;
    assert_eq!(branches_of(&night.sent_back()), [2]);

    night.branches[2].status = Status::CannotUpdate("it has no attempts left".to_owned());
    let sent = night.sent_back();

    assert_eq!(branches_of(&sent), [3]);
    assert_eq!(sent[0].onto, [0, 1]);
}

#[test]
fn a_red_target_sends_nobody_back() {
    let mut night = Night::new(&["x", "x"]);
    night.is_red = |_| true;

    let verdicts = night.verdicts();

    assert!(verdicts.passing.is_empty());
    assert_eq!(verdicts.left_out[&0], "on `main` itself, the check failed");
    assert!(verdicts.left_out[&1].ends_with("the check fails on `main` itself"));
}

#[test]
fn a_branch_that_fixes_a_red_target_is_offered() {
    let mut night = Night::new(&["x", "x", "c"]);
    night.is_red = |stack| !stack.contains(&2);

    assert_eq!(night.verdicts().passing, [0, 2]);
}

#[test]
fn only_a_pause_that_leaves_a_branch_out_makes_the_result_provisional() {
    let paused = Status::CannotUpdateNow("its worker is paused".to_owned());
    let mut night = Night::new(&["x", "x", "c"]);
    night.branches[1].status = Status::Excluded("it has a warning".to_owned());
    night.branches[2].status = paused.clone();
    assert!(!night.verdicts().is_provisional);

    night.branches[1].status = paused;
    let verdicts = night.verdicts();

    assert!(verdicts.is_provisional);
    assert_eq!(verdicts.passing, [0, 2]);
    assert!(verdicts.left_out[&1].ends_with("`x`; its worker is paused"));
}

#[test]
fn an_update_that_waits_holds_up_only_the_branches_that_overlap_it() {
    let mut night = Night::new(&["x", "x", "x", "d"]);
    night.branches[1].status = Status::BeingUpdated;

    let verdicts = night.verdicts();

    assert_eq!(verdicts.passing, [0, 3]);
    assert_eq!(Vec::from_iter(verdicts.left_out.into_keys()), [2]);
}

#[test]
fn a_target_that_fails_only_one_workers_check_sends_nobody_back() {
    let mut night = Night::new(&["a", "b", "c"]);
    night.has_red_check = Some(1);

    let verdicts = night.verdicts();

    assert_eq!(verdicts.passing, [0, 2]);
    assert_eq!(verdicts.left_out[&1], "on `main` itself, the check failed");
}
