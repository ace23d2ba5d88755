//! check_definition
