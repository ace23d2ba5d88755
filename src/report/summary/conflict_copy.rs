//! A version of one of the user's files that fbatch or a sync tool has set aside.

use std::fmt;

use crate::base::text;

const MAX_NAMED: usize = 50;
const MAX_TITLE_CHARS: usize = 100;

/// A conflict copy. Nothing in it is run or carried out.
#[derive(Clone, Debug, PartialEq)]
pub struct ConflictCopy {
    /// From the project root.
    pub path: String,
    /// The titles of the entries, or the ticks, that only this file holds.
    pub only_here: Vec<String>,
}

impl ConflictCopy {
    /// What only this file holds, as a sentence of plain text.
    pub fn contents(&self) -> Option<String> {
        let quoted = self.only_here.iter().map(|title| {
            format!(
                "“{}”",
                text::truncate(&text::one_line(title), MAX_TITLE_CHARS)
            )
        });
        (!self.only_here.is_empty())
            .then(|| format!("Only it holds {}.", text::list_up_to(quoted, MAX_NAMED)))
    }
}

impl fmt::Display for ConflictCopy {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let path = text::one_line(&self.path);
        write!(out, "{path} is a conflict copy, and nothing in it runs.")?;
        match self.contents() {
            Some(contents) => write!(out, " {contents}"),
            None => Ok(()),
        }
    }
}
