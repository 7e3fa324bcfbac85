//! Pictures of graphs. A [`Diagram`] of layers or of TOSA is written as dot or SVG, and a [`Page`] shows both side by
//! side in one HTML file, coloured by an [`Overlay`] if it has one.

mod diagram;
mod dot;
mod layout;
mod overlay;
mod page;
mod svg;

pub use diagram::Diagram;
pub use overlay::{Mark, Overlay, Tone};
pub use page::Page;

/// The most nodes of one diagram that are laid out. Constants are not nodes.
pub const MAX_NODES: usize = 20_000;

#[derive(Debug, thiserror::Error)]
#[error(
    "a picture of {count} {noun} is over the limit of {MAX_NODES}; \
     draw a part of the model with --from LAYER and --until LAYER, or write a .dot file"
)]
pub struct TooLarge {
    count: usize,
    noun: &'static str,
}
