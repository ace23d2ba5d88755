//! What the coordinator and the nodes share: their messages, and how those travel through NATS.

mod bucket;
mod connection;
mod credentials;
pub mod file_archive;
pub mod messages;
pub mod nats_client;
mod streams;
pub mod wakeup;
