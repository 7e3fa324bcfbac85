//! Convolutions and matrix products.
//!
//! A band of input rows is first *staged*: copied into scratch memory with its padding, in the form that the
//! multiply instruction takes. A register tile then needs no border cases. It sums a few pixels times a *panel* of output
//! channels and finishes them there, so int32 sums never reach memory.

mod dense;
mod depthwise;
mod epilogue;
mod grouping;
mod matmul;
mod patches;
mod peak;
mod scaling;
mod staging;
mod tile;
mod walk;
mod weights;
mod winograd;

pub(crate) use epilogue::Finish;
pub use epilogue::{Epilogue, Requantize, Scales};
pub use matmul::MatMul;
use tensor::{DType, Tensor, Window};
use winograd::Winograd;

use crate::isa::with_lanes;
use crate::simd::{Floats, Lanes, Pairs, Product};
use crate::{Isa, Kernel};

/// Which input channels an output channel reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mixing {
    /// All of them. The weights are `[outputs, height, width, inputs]`.
    Dense,
    /// Its own. The weights are `[height, width, channels]`.
    Depthwise,
}

/// A two-dimensional convolution of an NHWC image with constant weights, in int8 or f32.
#[derive(Clone, Debug, PartialEq)]
pub struct Convolution {
    pub mixing: Mixing,
    pub input: [usize; 4],
    pub windows: [Window; 2],
    pub weights: Tensor,
    /// int32 or f32, one for each output channel.
    pub bias: Tensor,
    pub input_zero_point: i32,
    pub weight_zero_point: i32,
    /// Whether the error of a float sum must be bounded by its own products, which rules out Winograd's method.
    pub local_bound: bool,
    /// Integer sums wrap: the caller proves from [`sum_ranges`](Self::sum_ranges) that they need not.
    pub epilogue: Epilogue,
}

/// Evaluates `$body` with `$product` the best [`Product`](crate::simd::Product) that `$isa` has for `$dtype`.
/// `$lanewise` asks for one whose steps are a single lane deep.
macro_rules! with_product {
    ($isa:expr, $dtype:expr, $lanewise:expr, $product:ident => $body:expr) => {{
        use $crate::isa::Token;
        use $crate::simd::*;
        with_product!(@cases ($isa.0, $dtype == DType::F32, $lanewise), $product, $body, {
            (Token::Scalar(simd), true, _) => Floats(simd),
            (Token::Scalar(simd), false, _) => Pairs(simd),
            #[cfg(target_arch = "x86_64")] (Token::Avx2(simd), true, _) => Floats(simd),
            #[cfg(target_arch = "x86_64")] (Token::Avx2(simd), false, _) => Pairs(simd),
            #[cfg(target_arch = "x86_64")] (Token::Avx512(simd), true, _) => Floats(simd),
            #[cfg(target_arch = "x86_64")] (Token::Avx512(simd), false, _) => x86::Vnni(simd),
            #[cfg(target_arch = "aarch64")] (Token::Neon(simd), true, _) => Floats(simd),
            #[cfg(target_arch = "aarch64")] (Token::Neon(simd), false, _) => arm::Widening(simd),
            #[cfg(target_arch = "aarch64")] (Token::DotProd(dotprod), true, _) => Floats(dotprod.neon),
            #[cfg(target_arch = "aarch64")] (Token::DotProd(dotprod), false, _) => dotprod,
            #[cfg(target_arch = "aarch64")] (Token::I8mm(i8mm), true, _) => Floats(i8mm.dotprod.neon),
            #[cfg(target_arch = "aarch64")] (Token::I8mm(i8mm), false, true) => i8mm.dotprod,
            #[cfg(target_arch = "aarch64")] (Token::I8mm(i8mm), false, false) => i8mm,
        })
    }};
    (@cases $key:expr, $product:ident, $body:expr, { $($(#[$arch:meta])? ($($case:pat),*) => $value:expr,)* }) => {
        match $key {
            $($(#[$arch])? ($($case),*) => {
                let $product = $value;
                $body
            })*
        }
    };
}
use with_product;

impl Convolution {
    /// One with no local bound and no epilogue.
    pub fn new(
        mixing: Mixing,
        input: [usize; 4],
        windows: [Window; 2],
        [weights, bias]: [Tensor; 2],
        [input_zero_point, weight_zero_point]: [i32; 2],
    ) -> Self {
        let (local_bound, epilogue) = (false, Epilogue::None);
        Self { mixing, input, windows, weights, bias, input_zero_point, weight_zero_point, local_bound, epilogue }
    }

    pub fn output(&self) -> [usize; 4] {
        let [batch, height, width, _] = self.input;
        [batch, self.windows[0].output_extent(height), self.windows[1].output_extent(width), self.bias.shape().count()]
    }

    /// For each output channel of an int8 convolution, bounds on its sum, and on any partial sum with its bias.
    pub fn sum_ranges(&self) -> Vec<[i64; 2]> {
        let largest_input = largest_distance(self.input_zero_point);
        let weights = weights::distances(self, self.weight_zero_point);
        weights
            .into_iter()
            .zip(self.bias.ints())
            .map(|(sum, bias)| [-1, 1].map(|sign| bias + sign * sum * largest_input))
            .collect()
    }

    /// Whether a sum of an int8 convolution might not fit 32 bits.
    pub fn may_overflow(&self) -> bool {
        let is_outside = |bound: i64| bound.abs() > i32::MAX.into();
        // Nearly always, the sizes alone say that it cannot.
        let reach =
            self.depth() as i64 * largest_distance(self.input_zero_point) * largest_distance(self.weight_zero_point);
        self.bias.ints().iter().any(|bias| is_outside(bias.abs() + reach))
            && self.sum_ranges().into_iter().flatten().any(is_outside)
    }

    /// Bytes that the padded input of one output row takes. A caller that is given odd paddings checks this first.
    pub fn staging_bytes(&self) -> usize {
        let [rows, columns] = self.windows;
        [rows.span(), columns.before + self.input[2] + columns.after, self.input[3], 4]
            .into_iter()
            .fold(1, usize::saturating_mul)
    }

    pub fn compile(self, isa: Isa) -> Box<dyn Kernel> {
        let dtype = self.weights.dtype();
        let is_float = dtype == DType::F32;
        let (lanes, lane_depth) = with_product!(isa, dtype, false, product => tile_shape(product));
        match self.mixing {
            Mixing::Dense if is_float && winograd::suits_floats(&self) => {
                with_lanes!(isa, simd => Box::new(Winograd::new(Floats(simd), self)) as Box<dyn Kernel>)
            }
            // NEON's products of int16 are a quarter as fast as its dot products of bytes.
            Mixing::Dense
                if !is_float && cfg!(target_arch = "x86_64") && winograd::suits_bytes(&self, lanes, lane_depth) =>
            {
                with_lanes!(isa, simd => Box::new(Winograd::new(Pairs(simd), self)) as Box<dyn Kernel>)
            }
            Mixing::Dense => with_product!(isa, dtype, false, product => Box::new(dense::Dense::new(product, self))),
            _ if patches::Patches::suits(&self) => isa.bind(patches::Patches::new(self)),
            _ => with_product!(isa, dtype, true, product => Box::new(depthwise::Depthwise::new(product, self))),
        }
    }

    /// The weights of one output channel.
    fn depth(&self) -> usize {
        self.weights.shape().count() / self.bias.shape().count()
    }

    fn multiplies(&self) -> usize {
        self.output()[..3].iter().product::<usize>().saturating_mul(self.weights.shape().count())
    }
}

/// The lanes of a product, and the inputs that each takes at once.
fn tile_shape<P: Product>(_: P) -> (usize, usize) {
    (P::Simd::LANES, P::DEPTH)
}

/// How far an int8 can be from a zero point.
fn largest_distance(zero_point: i32) -> i64 {
    (127 - zero_point).max(zero_point + 128).into()
}
