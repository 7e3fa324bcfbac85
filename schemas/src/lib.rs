//! Accessors for the flatbuffer formats, generated from the `.fbs` files beside this crate by `./generate`.

#![allow(clippy::all, missing_docs, unsafe_op_in_unsafe_fn, unused_imports, mismatched_lifetime_syntaxes)]

#[rustfmt::skip]
mod tflite_generated;
#[rustfmt::skip]
mod tosa_generated;

pub use tflite_generated::tflite;
pub use tosa_generated::tosa;

/// Limits under which the verifier takes any file of `len` bytes that does not repeat its parts by reference.
pub fn verifier_options(len: usize) -> flatbuffers::VerifierOptions {
    flatbuffers::VerifierOptions {
        max_tables: len / 4 + 1,
        max_apparent_size: len.saturating_mul(64),
        ..Default::default()
    }
}

/// The bytes that a table places in `file` by offset and size, outside the flatbuffer.
pub fn external_bytes(file: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    file.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?)
}
