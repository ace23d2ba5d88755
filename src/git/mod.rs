//! Commits, worktrees and merges.
