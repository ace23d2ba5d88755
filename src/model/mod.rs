//! The data that every other layer works on, and the history that the ledger adds up to.

pub mod assignment;
pub mod capabilities;
pub mod config;
pub mod history;
pub mod layout;
pub mod project;
pub mod recipe_registry;
pub mod stored;
