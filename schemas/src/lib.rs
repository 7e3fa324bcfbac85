//! Accessors for the flatbuffer formats, generated from the `.fbs` files beside this crate by `./generate`.

#![allow(clippy::all, missing_docs, unsafe_op_in_unsafe_fn, unused_imports, mismatched_lifetime_syntaxes)]

#[rustfmt::skip]
mod armnn_generated;
#[rustfmt::skip]
mod tflite_generated;
#[rustfmt::skip]
mod tosa_generated;

pub use armnn_generated::armnn;
pub use tflite_generated::tflite;
pub use tosa_generated::tosa;

impl<'a> armnn::AnyLayer<'a> {
    /// The name and the connections, unless the layer's type is unknown.
    pub fn base(&self) -> Option<armnn::Base<'a>> {
        if let Some(bound) = self.layer_as_input().or(self.layer_as_output()) {
            return bound.binding()?.base();
        }
        // The verifier skips a member of an unknown type, so even its offset may be wild.
        let is_known = self.layer_type() != armnn::Layer::NONE && self.layer_type().variant_name().is_some();
        let table = is_known.then(|| self.layer())??;
        // SAFETY: a member of a known type was verified, and each of the others starts as a `PlainLayer` does.
        unsafe { armnn::PlainLayer::init_from_table(table) }.base()
    }
}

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
