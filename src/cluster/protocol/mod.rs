//! What the coordinator and the machines share.

pub mod connection;
pub mod file_archive;
pub mod messages;
pub mod nats_client;
pub mod wakeup;
