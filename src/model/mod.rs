//! The data that every other layer works on. Nothing here touches a file or reads the clock.
//!
//! [`stored`] has the types that are written to the ledger, and [`history`] has the state that its
//! events add up to.

pub mod answer_page;
pub mod assignment;
pub mod capabilities;
pub mod config;
pub mod fingerprint;
pub mod history;
pub mod layout;
pub mod project;
pub mod recipe_registry;
pub mod similarity;
pub mod stored;
pub mod survey;
