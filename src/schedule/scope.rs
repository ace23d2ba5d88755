//! What a runner is willing to start: which items, and whether any at all.

use std::collections::HashSet;

use crate::model::stored::Key;

/// The items that a runner works on.
#[derive(Clone, Debug, Default)]
pub enum Scope {
    #[default]
    All,
    Only(HashSet<Key>),
}

impl Scope {
    pub fn contains(&self, key: &Key) -> bool {
        match self {
            Self::All => true,
            Self::Only(keys) => keys.contains(key),
        }
    }

    pub fn is_all(&self) -> bool {
        matches!(self, Self::All)
    }
}

/// How far a runner is on its way to exiting. It only ever moves to a later phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Working,
    /// Nothing new starts, and running attempts may finish.
    Draining,
    /// Running attempts are being stopped too.
    Stopping,
}
