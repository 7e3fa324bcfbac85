//! The multiply-accumulate step that convolutions and matrix products are built on.

use bytemuck::Pod;
use fearless_simd::prelude::*;

use super::{Lanes, load, opaque, unroll};

/// The accumulators of `ROWS` output pixels and `VECTORS` vectors of channels. Floats are held as bits.
pub(crate) type Tile<S, const ROWS: usize, const VECTORS: usize> = [[<S as Simd>::i32s; VECTORS]; ROWS];

/// A type that a multiplier takes, and how tensors' elements become it.
pub(crate) trait Operand: Pod + Send + Sync {
    /// The element type of tensors.
    type Source: Pod + Send + Sync;
    /// What staging adds to an integer.
    const OFFSET: i32 = 0;
    /// The integers that it can hold.
    const RANGE: [i32; 2];

    fn from_integer(value: i32) -> Self;
}

macro_rules! integer_operands {
    ($($operand:ty: $offset:literal),*) => {$(
        impl Operand for $operand {
            type Source = i8;
            const OFFSET: i32 = $offset;
            const RANGE: [i32; 2] = [Self::MIN as i32, Self::MAX as i32];

            #[inline(always)]
            fn from_integer(value: i32) -> Self {
                value as Self
            }
        }
    )*};
}

integer_operands!(i8: 0, u8: 128, i16: 0);

impl Operand for f32 {
    type Source = f32;
    const RANGE: [i32; 2] = [i32::MIN, i32::MAX];

    #[inline(always)]
    fn from_integer(value: i32) -> Self {
        value as f32
    }
}

/// Where one tile reads: `steps` groups of inputs from each row, and as many groups of weights.
#[derive(Clone, Copy)]
pub(crate) struct Operands<const ROWS: usize> {
    pub rows: [*const u8; ROWS],
    /// Bytes from each row's pointer to its first input.
    pub offset: usize,
    /// Bytes between the pixels of a row, if it has several.
    pub apart: usize,
    pub weights: *const u8,
    /// Bytes from one step's weights to the next's.
    pub weight_stride: usize,
    pub steps: usize,
    /// Weights that are needed later, of which each step fetches a line. They need not exist.
    pub ahead: *const u8,
}

/// A way to add the dot products of short groups of inputs and weights to 32-bit lanes.
pub(crate) trait Product: Copy + Send + Sync + 'static {
    type Simd: Lanes;
    type Source: Pod + Send + Sync;
    type Input: Operand<Source = Self::Source>;
    /// What [`gather`](Self::gather) reads, which has the size of a `Source`.
    type Narrow: Operand<Source = Self::Source>;
    type Weight: Operand<Source = Self::Source>;

    const IS_FLOAT: bool = false;
    /// Operands that share a lane.
    const DEPTH: usize = 4 / size_of::<Self::Input>();
    /// Operands of one channel that [`accumulate`](Self::accumulate) takes in a step.
    const STEP_DEPTH: usize = Self::DEPTH;

    fn simd(self) -> Self::Simd;

    /// Runs `body`, which must be inlined, with this product's instructions enabled.
    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        self.simd().vectorize(body)
    }

    /// Adds to each lane of `sums` the dot product of that lane's inputs and weights.
    fn multiply_add(self, sums: Vector<Self>, inputs: Vector<Self>, weights: Vector<Self>) -> Vector<Self>;

    /// Like [`multiply_add`](Self::multiply_add), with the same inputs in every lane.
    #[inline(always)]
    fn multiply_group(self, sums: Vector<Self>, inputs: i32, weights: Vector<Self>) -> Vector<Self> {
        self.multiply_add(sums, Vector::<Self>::splat(self.simd(), inputs), weights)
    }

    /// Like [`multiply_group`](Self::multiply_group), with the group in one lane of `inputs`.
    #[inline(always)]
    fn multiply_lane(
        self,
        sums: Vector<Self>,
        inputs: Vector<Self>,
        lane: usize,
        weights: Vector<Self>,
    ) -> Vector<Self> {
        self.multiply_group(sums, inputs[lane], weights)
    }

    /// Lane `i` of the results, taken in order, holds element `i` of the first `DEPTH` rows as `Weight`s. That
    /// covers `DEPTH` vectors; the remaining results are unspecified.
    fn interleave(self, rows: [&[Self::Source]; 4]) -> [Vector<Self>; 4];

    /// Four vectors in which each lane holds one element of the first `DEPTH` rows. Floats keep their order, and bytes take that
    /// of [`Lanes::interleave_blocks`].
    ///
    /// # Safety
    /// Every row must be readable for `4 * LANES` elements.
    #[inline(always)]
    unsafe fn gather(self, [a, b, c, d]: [*const u8; 4]) -> [Vector<Self>; 4] {
        let simd = self.simd();
        // SAFETY: the caller vouches for four vectors of floats, or for one of bytes.
        unsafe {
            if Self::IS_FLOAT {
                return read_vectors(simd, a);
            }
            let row = super::inlined(
                #[inline(always)]
                |at| read_vectors::<_, 1>(simd, at)[0].bitcast(),
            );
            // The zeros make an unsigned byte an int16.
            let zeros = Vector::<Self>::splat(simd, 0).bitcast();
            simd.interleave_blocks(if Self::DEPTH == 2 {
                [row(a), zeros, row(b), zeros]
            } else {
                [row(a), row(b), row(c), row(d)]
            })
        }
    }

    /// Adds each row's inputs times each channel's weights to the tile. A row holds `PIXELS` pixels, which share its vectors.
    ///
    /// # Safety
    /// Every pixel must be readable for `steps * STEP_DEPTH` inputs after `offset`, and `weights` for
    /// `VECTORS / PIXELS * LANES * STEP_DEPTH` weights at each step.
    #[inline(always)]
    unsafe fn accumulate<const ROWS: usize, const VECTORS: usize, const PIXELS: usize>(
        self,
        tile: &mut Tile<Self::Simd, ROWS, VECTORS>,
        from: Operands<ROWS>,
    ) {
        let simd = self.simd();
        let mut offsets: [usize; PIXELS] = std::array::from_fn(|pixel| from.offset + pixel * from.apart);
        let mut first = 0;
        // One load serves a row for four steps, if each row can have a register. That matters to cores that run in order.
        if const { Self::Simd::MULTIPLIES_BY_LANE && ROWS * (VECTORS + 1) + 2 <= Self::Simd::REGISTERS } {
            while first + 4 <= from.steps {
                let mut inputs = [Vector::<Self>::splat(simd, 0); ROWS];
                for (inputs, row) in inputs.iter_mut().zip(from.rows) {
                    // SAFETY: the caller vouches for the inputs of these steps.
                    [*inputs] = unsafe { read_vectors(simd, row.add(offsets[0])) };
                }
                unroll::<16>(
                    #[inline(always)]
                    |index| {
                        let (lane, vector) = (index / VECTORS, index % VECTORS);
                        if lane < 4 {
                            // Such cores are also slow to load a pair of vectors.
                            let at = opaque((first + lane) * from.weight_stride + vector * 4 * Self::Simd::LANES);
                            // SAFETY: the caller vouches for this step's weights.
                            let [weights] = unsafe { read_vectors(simd, from.weights.add(at)) };
                            for (sums, inputs) in tile.iter_mut().zip(inputs) {
                                sums[vector] = self.multiply_lane(sums[vector], inputs, lane, weights);
                            }
                        }
                    },
                );
                (first, offsets[0]) = (first + 4, opaque(offsets[0] + 16));
            }
        }
        for step in first..from.steps {
            if VECTORS > 1 && ROWS > 1 && PIXELS == 1 {
                simd.prefetch(from.ahead.wrapping_add(step * 64));
            }
            let mut weights = [Vector::<Self>::splat(simd, 0); VECTORS];
            for (vector, weights) in weights[..VECTORS / PIXELS].iter_mut().enumerate() {
                // SAFETY: the caller vouches for this step's weights.
                [*weights] = unsafe {
                    read_vectors(simd, from.weights.add(step * from.weight_stride + vector * 4 * Self::Simd::LANES))
                };
            }
            for (sums, row) in tile.iter_mut().zip(from.rows) {
                for (vector, sum) in sums.iter_mut().enumerate() {
                    let (pixel, vector) = (vector / (VECTORS / PIXELS), vector % (VECTORS / PIXELS));
                    // SAFETY: the caller vouches for this step's inputs, which are four bytes.
                    let group = unsafe { row.add(offsets[pixel]).cast::<i32>().read_unaligned() };
                    *sum = self.multiply_group(*sum, group, weights[vector]);
                }
            }
            offsets = offsets.map(|offset| opaque(offset + 4));
        }
    }
}

pub(crate) type Vector<P> = <<P as Product>::Simd as Simd>::i32s;

/// # Safety
/// `at` must be readable for `N` vectors. It need not be aligned.
#[inline(always)]
pub(crate) unsafe fn read_vectors<S: Lanes, const N: usize>(simd: S, at: *const u8) -> [S::i32s; N] {
    let mut vectors = [S::i32s::splat(simd, 0); N];
    for (index, vector) in vectors.iter_mut().enumerate() {
        // SAFETY: the caller vouches for these bytes, any bits are a vector, and `simd` proves its token.
        *vector = unsafe { at.cast::<S::i32s>().add(index).read_unaligned() };
    }
    vectors
}

/// [`Product::interleave`] for products of bytes.
#[inline(always)]
pub(crate) fn interleave_bytes<S: Lanes>(simd: S, [a, b, c, d]: [&[i8]; 4]) -> [S::i32s; 4] {
    simd.interleave_bytes([load(simd, a), load(simd, b), load(simd, c), load(simd, d)])
}

/// f32 by fused multiply-add.
#[derive(Clone, Copy)]
pub(crate) struct Floats<S>(pub S);

impl<S: Lanes> Product for Floats<S> {
    type Simd = S;
    type Source = f32;
    type Input = f32;
    type Narrow = f32;
    type Weight = f32;
    const IS_FLOAT: bool = true;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn multiply_add(self, sums: S::i32s, inputs: S::i32s, weights: S::i32s) -> S::i32s {
        inputs.bitcast::<S::f32s>().mul_add(weights.bitcast::<S::f32s>(), sums.bitcast::<S::f32s>()).bitcast()
    }

    #[inline(always)]
    fn interleave(self, rows: [&[f32]; 4]) -> [S::i32s; 4] {
        [load::<S, S::f32s>(self.0, rows[0]).bitcast(); 4]
    }
}

/// int8 widened to pairs of int16. AVX2's byte multiply is twice as fast, but saturates.
#[derive(Clone, Copy)]
pub(crate) struct Pairs<S>(pub S);

impl<S: Lanes> Product for Pairs<S> {
    type Simd = S;
    type Source = i8;
    type Input = i16;
    type Narrow = u8;
    type Weight = i16;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn multiply_add(self, sums: S::i32s, inputs: S::i32s, weights: S::i32s) -> S::i32s {
        self.0.add_pair_products(sums, inputs.bitcast(), weights.bitcast())
    }

    #[inline(always)]
    fn interleave(self, rows: [&[i8]; 4]) -> [S::i32s; 4] {
        let (low, high) = load::<S, S::i8s>(self.0, rows[0]).zip_low(load::<S, S::i8s>(self.0, rows[1])).widen();
        [low.bitcast(), high.bitcast(), low.bitcast(), high.bitcast()]
    }
}
