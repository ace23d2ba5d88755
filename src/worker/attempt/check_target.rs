//! check_target
