//! The `.tosa` file format.

mod attributes;
mod data;
mod read;
mod write;

pub use read::{Error, is_tosa, read};
pub use write::{MAX_CONSTANT_BYTES, write};
