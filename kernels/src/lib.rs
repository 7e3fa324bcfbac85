//! Exact SIMD kernels: slices in, slices out.
//!
//! Each kernel starts as a plain description, such as [`Convolution`]. Compiling it for an [`Isa`] packs its
//! constants and gives a [`Kernel`], which computes any range of its output's rows. That one interface lets a
//! caller split the work among threads without knowing the kernel.
//!
//! Integer results are the same on every instruction set. The kernels are tested against the TOSA reference in
//! the runtime's `tests/kernels`.

mod arg_extreme;
mod convolution;
mod crew;
mod elementwise;
mod isa;
mod movement;
mod reduce;
mod resize;
mod simd;
mod softmax;
mod upper_half;
mod view;
mod wide;

use std::ops::Range;

pub use arg_extreme::ArgExtreme;
pub use convolution::{Convolution, Epilogue, MatMul, Mixing, Requantize, Scales};
pub use crew::Crew;
pub use elementwise::{Lane, LaneOp, Program, ScalarOp, ShortFloat};
pub use isa::{Isa, UnknownIsa};
pub use movement::{Concat, Gather, Pad, Rearrange, Scatter};
pub use reduce::{Fold, Pool, Reduce};
pub use resize::{Blend, Resize};
pub use softmax::Softmax;
pub use view::View;
pub use wide::{WideFactor, WideScale, WideSum};

/// What a comparison of floats makes of a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nan {
    Wins,
    Loses,
}

/// The input made a result unpredictable, through an overflow or an index out of range. The output is then
/// unspecified.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Violation;

/// A computation that is ready to run.
pub trait Kernel: Send + Sync {
    fn footprint(&self) -> Footprint;

    /// The operand type and the number of the multiply-adds in the whole output, if those are its work.
    fn multiplies(&self) -> Option<(tensor::DType, usize)> {
        None
    }

    /// # Panics
    /// If a slice is too short for the kernel, or is not aligned to its elements.
    fn run(&self, task: Task) -> Result<(), Violation>;
}

/// What the caller of a [`Kernel`] needs to know.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    pub name: &'static str,
    /// The size of the pieces that the output can be computed in. The last one may be shorter.
    pub row_bytes: usize,
    pub scratch_bytes: usize,
    /// Roughly the time that the whole output takes, in int8 multiply-adds at a core's peak.
    pub work: usize,
}

/// One call of a [`Kernel`].
pub struct Task<'a> {
    /// The whole of each input.
    pub inputs: &'a [&'a [u8]],
    pub rows: Range<usize>,
    /// The bytes of those rows.
    pub output: &'a mut [u8],
    /// Aligned to a cache line. Its contents do not matter.
    pub scratch: &'a mut [u8],
}
