//! The parameters of layers, by family.

mod codes;
mod control;
mod elementwise;
mod movement;
mod reduction;
mod spatial;
mod weighted;

pub use control::*;
pub use elementwise::*;
pub use movement::*;
pub use reduction::*;
pub use spatial::*;
pub use weighted::*;
