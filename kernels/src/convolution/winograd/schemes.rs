//! The transforms for int8 and for f32, and the convolutions that each is worth its while for.

use fearless_simd::prelude::*;
use tensor::Window;

use super::SQUARES;
use crate::convolution::{Convolution, weights};
use crate::simd::{Floats, Full, Lanes, MAX_VECTOR_BYTES, Pairs, Product, Vector, unrolled};

/// The transforms along one axis, from `SPAN` inputs to `SIDE` outputs.
pub(crate) trait Scheme<const SPAN: usize, const SIDE: usize>: Product {
    const WEIGHT_TRANSFORM: [[Self::Weight; 3]; SPAN];

    fn transform_inputs(inputs: [Vector<Self>; SPAN]) -> [Vector<Self>; SPAN];

    fn transform_sums(sums: [Vector<Self>; SPAN]) -> [Vector<Self>; SIDE];

    /// The convolution's sum, from one that has been transformed along both axes.
    fn complete(sum: Vector<Self>, bias: Vector<Self>) -> Vector<Self>;
}

/// Exact. To stay whole, the weights are taken 576 times too large. Everything wraps at 32 bits, so 26 bits of each sum
/// survive.
impl<S: Lanes> Scheme<6, 4> for Pairs<S> {
    /// The last row lacks a factor of 4, which the transform of the sums makes up for.
    const WEIGHT_TRANSFORM: [[i16; 3]; 6] = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 6]];

    #[inline(always)]
    fn transform_inputs(inputs: [S::i32s; 6]) -> [S::i32s; 6] {
        let [a, b, c, d, e, f] = recast::<S, _, S::i16s, 6>(inputs);
        let (even, odd, near, far) = (e - (c << 2), d - (b << 2), e - c, (d - b) + (d - b));
        recast([((a - c) << 2) + near, even + odd, even - odd, near + far, near - far, f - d - (far + far)])
    }

    #[inline(always)]
    fn transform_sums([a, b, c, d, e, f]: [S::i32s; 6]) -> [S::i32s; 4] {
        let (even, odd, far_even, far_odd) = (b + c, b - c, d + e, (d - e) + (d - e));
        [a + even + far_even, odd + far_odd, even + (far_even << 2), odd + ((far_odd + f) << 2)]
    }

    #[inline(always)]
    fn complete(sum: S::i32s, bias: S::i32s) -> S::i32s {
        /// 9 times this is 1, in 32 bits. The rest of 576 is a shift.
        const NINTH: i32 = 0x38e3_8e39;
        ((sum * NINTH) >> 6) + bias
    }
}

/// The smallest squares, which are about as precise as a direct sum, and take each output from its own window alone.
impl<S: Lanes> Scheme<4, 2> for Floats<S> {
    const WEIGHT_TRANSFORM: [[f32; 3]; 4] = [[1.0, 0.0, 0.0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0.0, 0.0, 1.0]];

    #[inline(always)]
    fn transform_inputs(inputs: [S::i32s; 4]) -> [S::i32s; 4] {
        let [a, b, c, d] = recast::<S, _, S::f32s, 4>(inputs);
        recast([a - c, b + c, c - b, d - b])
    }

    #[inline(always)]
    fn transform_sums(sums: [S::i32s; 4]) -> [S::i32s; 2] {
        let [a, b, c, d] = recast::<S, _, S::f32s, 4>(sums);
        recast([a + (b + c), (b - c) + d])
    }

    #[inline(always)]
    fn complete(sum: S::i32s, bias: S::i32s) -> S::i32s {
        (sum.bitcast::<S::f32s>() + bias.bitcast::<S::f32s>()).bitcast()
    }
}

/// The same bits as other lanes.
#[inline(always)]
fn recast<S: Lanes, From: Full<S>, To: Full<S>, const N: usize>(vectors: [From; N]) -> [To; N] {
    unrolled(
        #[inline(always)]
        |at| To::from_bytes(vectors[at].to_bytes()),
    )
}

/// Whether it is exact, and faster than a tile whose lanes take `lane_depth` inputs at once.
pub(crate) fn suits_bytes(convolution: &Convolution, lanes: usize, lane_depth: usize) -> bool {
    let ([_, height, width, channels], depth) = (convolution.output(), convolution.input[3]);
    // The measured times of one vector of channels, in multiply instructions.
    let is_faster = |squares| squares * (21 * depth + 750) < height * width * (10 * depth / lane_depth + 5);
    let is_small =
        |&weight: &u8| 144 * (i32::from(weight as i8) - convolution.weight_zero_point).abs() <= i16::MAX.into();
    squares(convolution, 4).is_some_and(is_faster)
        && channels > lanes
        && 36 * size_of::<i16>() * depth * channels <= 2 << 20
        && (convolution.weight_zero_point == 0 || convolution.weights.bytes().iter().all(is_small))
        && weights::distances(convolution, convolution.weight_zero_point).iter().all(|&sum| 128 * sum < 1 << 25)
}

/// Whether it is allowed, and faster than the tile.
pub(crate) fn suits_floats(convolution: &Convolution) -> bool {
    let ([_, height, width, channels], depth) = (convolution.output(), convolution.input[3]);
    let is_faster = |squares| squares * (22 * depth + 200) < height * width * 9 * depth;
    squares(convolution, 2).is_some_and(is_faster)
        && channels >= MAX_VECTOR_BYTES / 4
        && 16 * size_of::<f32>() * depth * channels <= 4 << 20
        && !convolution.local_bound
}

/// The squares that cover an image, if its windows are plain 3x3 ones and enough squares share the weights.
fn squares(convolution: &Convolution, side: usize) -> Option<usize> {
    let [_, height, width, _] = convolution.output();
    let is_plain = |window: &Window| (window.size, window.stride, window.dilation) == (3, 1, 1);
    let squares = height.div_ceil(side) * width.div_ceil(side);
    (convolution.windows.iter().all(is_plain) && squares >= SQUARES / 2).then_some(squares)
}
