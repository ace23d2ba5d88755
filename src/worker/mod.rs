//! Runs one attempt and says how it ended.
