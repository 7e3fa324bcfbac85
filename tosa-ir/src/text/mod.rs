//! TOSA as text: a line for each operator, which reads back as the same graph.
//!
//! ```
//! let text = "tosa_text 1
//! region main(%x: i32[2x3]) {
//!     %0: i32[2x3] = add(%x, 1:i32)
//!     %y: i32[2x1] = reduce_sum(%0) axis=1
//!   return %y
//! }
//! ";
//! let graph = tosa_ir::text::read(text.as_bytes())?;
//! assert_eq!(tosa_ir::text::write(&graph), text);
//! # Ok::<(), tosa_ir::text::Error>(())
//! ```
//!
//! This is a stored format. What [`snapshot`] gives for a graph must not change within a [`VERSION`].

mod attributes;
mod elements;
mod parse;
mod print;
mod spelling;
mod tokens;

pub use parse::{decode, is_text, read};
pub use print::{attributes, constant, line, snapshot, write};

use crate::{Faults, Graph};

/// The first word of a text.
const MAGIC: &str = "tosa_text";
/// The version that is written, and the newest that is read.
pub const VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the text is not valid UTF-8")]
    Encoding,
    #[error("the TOSA text has version {0}, but this tosakit reads version {VERSION}")]
    Version(u32),
    /// Lines and columns count from 1. `excerpt` is the text around the place, above a line that points at it.
    #[error("line {line}, column {column}: {message}\n{excerpt}")]
    Syntax { line: usize, column: usize, message: String, excerpt: String },
    /// `graph` is good for finding further faults, and for nothing else.
    #[error("invalid TOSA graph:\n{faults}")]
    Invalid { faults: Faults, graph: Box<Graph> },
}
