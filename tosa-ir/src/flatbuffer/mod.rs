//! The `.tosa` file format.

mod attributes;
mod data;
mod read;
mod write;

pub use read::{Error, is_tosa, read, read_owned};
pub use write::{MAX_CONSTANT_BYTES, write};
