//! The recipes that a project has.
