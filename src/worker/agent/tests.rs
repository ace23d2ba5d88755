//! Judges whole event streams.
