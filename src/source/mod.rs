//! Text to items and problems, and an item to a byte splice. Pure: nothing here touches a file.
pub mod encoding;
