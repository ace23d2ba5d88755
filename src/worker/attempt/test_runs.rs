//! test_runs
