//! test_evidence
