//! Tests with real repositories.
