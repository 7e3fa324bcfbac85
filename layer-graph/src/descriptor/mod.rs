//! The parameters of layers, by family.

mod control;
mod elementwise;
mod movement;
mod recurrent;
mod reduction;
mod spatial;
mod weighted;

pub use control::*;
pub use elementwise::*;
pub use movement::*;
pub use recurrent::*;
pub use reduction::*;
pub use spatial::*;
pub use weighted::*;
