//! What a worker is told in a revision, and the session in which an agent hears it.

use super::prompt::{self, AgentContext};
use super::template::data_block;
use crate::base::text;
use crate::model::history::{Attempt, Reopening};
use crate::model::stored::{Round, Session, State};

/// How many characters of earlier answers a prompt may hold, all together.
const MAX_ANSWER_CHARS: usize = 120_000;

const RESUMED: &str = "The person has looked at your work on the item, and asks you to go on.\n";

const SAME_BRANCH: &str = "\nThe earlier changes are in your working folder, perhaps with commits of \
    the person's own. Build on them.\n";

const NEW_BRANCH: &str = "\nYour working folder has the project as it is now. It holds earlier \
    changes for this item only if the person has merged them.\n";

/// The texts for one revision.
pub struct RevisionPrompt<'a> {
    pub revision: &'a Reopening,
    /// The attempts at it so far.
    pub attempts: &'a [Attempt],
    pub in_worktree: bool,
}

impl<'a> RevisionPrompt<'a> {
    /// What follows the item in a command's input: every note, oldest first.
    pub fn for_command(&self) -> String {
        self.notes_from(0)
    }

    /// What follows the item for a model that remembers nothing. `answers` has one for each round.
    pub fn for_new_session(&self, answers: &[String]) -> String {
        let max_chars_each = MAX_ANSWER_CHARS / answers.len().max(1);

        let mut prompt = "\nThis item has been worked on before.\n".to_owned();
        for (round, answer) in self.rounds().iter().zip(answers) {
            if self.stands(round) {
                prompt += &prompt::note_section(&round.note);
            }
            if round.outcome.state == State::Completed {
                let answer = text::truncate(answer, max_chars_each);
                prompt += &format!("\n{}\n", data_block("the answer that was given", &answer));
            }
        }
        prompt + &self.request(self.rounds().len())
    }

    /// The session of `worker` to go on in, if any, and what it is told there.
    pub fn resumed(&self, worker: &str, agent: &AgentContext) -> Option<(Session, String)> {
        let first = self.revision.session_of(worker);
        let session = prompt::session_to_resume(worker, self.attempts, first)?;

        // An attempt that was cut short may never have read the request, so that is repeated.
        let mut text = String::new();
        if !self.attempts.iter().any(prompt::ran_to_completion) {
            let last_completed = self
                .rounds()
                .iter()
                .rposition(|round| round.outcome.state == State::Completed);
            text += RESUMED;
            text += &agent.follow_up_instructions();
            text += &self.request(last_completed.map_or(0, |index| index + 1));
        }
        if !self.attempts.is_empty() {
            text += &prompt::resume_prompt(self.attempts);
        }
        Some((session.clone(), text))
    }

    /// Says where the work stands and what is wanted, with the notes from the round `first` on.
    fn request(&self, first: usize) -> String {
        let mut request = String::new();
        if self.in_worktree {
            let has_branch = self.revision.follow_up.branch.is_some();
            request += if has_branch { SAME_BRANCH } else { NEW_BRANCH };
        }

        let outcome = self.revision.earlier_outcome();
        if let Some(outcome) = outcome.filter(|outcome| outcome.state == State::Failed) {
            request += &format!("\nThe work was not finished: {}\n", outcome.cause);
            if !outcome.summary.is_empty() {
                request += &format!("{}\n", data_block("its last output", &outcome.summary));
            }
        }

        request += &self.notes_from(first);
        request += match self.note() {
            "" => "\nLook at what is already done, then finish the work.\n",
            _ => "\nDo what the last note asks. If it is a question, answer it.\n",
        };
        request
    }

    fn notes_from(&self, first: usize) -> String {
        let earlier = self.rounds()[first..]
            .iter()
            .filter(|round| self.stands(round));
        let notes = earlier
            .map(|round| round.note.as_str())
            .chain([self.note()]);
        notes.map(prompt::note_section).collect()
    }

    /// Whether the user still wants what they asked in `round`. Cancelling it takes that back,
    /// unless they then only ask to go on.
    fn stands(&self, round: &Round) -> bool {
        if round.outcome.state != State::Cancelled {
            return true;
        }
        let mut later = self
            .rounds()
            .iter()
            .filter(|other| other.finished > round.finished);
        later
            .next()
            .map_or(self.note(), |next| &next.note)
            .is_empty()
    }

    fn rounds(&self) -> &'a [Round] {
        &self.revision.earlier.rounds
    }

    fn note(&self) -> &'a str {
        self.revision.note().unwrap_or_default()
    }
}
