//! What the kernels need of an instruction set beyond portable SIMD. All intrinsics live in the modules below.

mod access;
mod arithmetic;
#[cfg(target_arch = "aarch64")]
pub(crate) mod arm;
mod loops;
mod product;
#[cfg(target_arch = "x86_64")]
pub(crate) mod x86;

pub(crate) use access::*;
pub(crate) use arithmetic::*;
use fearless_simd::Fallback;
use fearless_simd::prelude::*;
pub(crate) use loops::*;
pub(crate) use product::{Floats, Operand, Operands, Pairs, Product, Tile, Vector, read_vectors};

/// The widest vector of any instruction set, in bytes.
pub(crate) const MAX_VECTOR_BYTES: usize = 64;

/// Operations that portable SIMD lacks or does slowly, with plain versions as defaults.
pub(crate) trait Lanes: Simd {
    /// 32-bit lanes in a vector.
    const LANES: usize = <Self::i32s as SimdBase<Self>>::LEN;
    /// Vector registers.
    const REGISTERS: usize = 16;

    /// Whether vectors are the widest, and [`look_up`](Self::look_up) or any other shuffle of bytes is a few instructions.
    const LOOKS_UP_VECTORS: bool = false;

    /// Whether [`floor_of_line`](Self::floor_of_line) is a few instructions.
    const ROUNDS_DOWN: bool = false;
    /// Whether a multiply can take one lane of a vector of four for all its lanes.
    const MULTIPLIES_BY_LANE: bool = false;

    /// `floor(x * coarse + (x * fine + intercept))` for f32 constants given as bits, where each of the two multiply-adds
    /// rounds down.
    fn floor_of_line(self, _x: Self::i32s, _coarse_fine_intercept: [Self::i32s; 3]) -> Self::i32s {
        unreachable!("planned only where instructions can round down")
    }

    /// The vector that starts with `source`, which is shorter, and goes on with zeros.
    #[inline(always)]
    fn load_part(self, source: &[u8]) -> Self::u8s {
        let mut vector = Self::u8s::splat(self, 0);
        vector.as_mut_slice()[..source.len()].copy_from_slice(source);
        vector
    }

    /// Fills `target`, which is shorter than a vector.
    #[inline(always)]
    fn store_part(self, vector: Self::u8s, target: &mut [u8]) {
        target.copy_from_slice(&vector.as_slice()[..target.len()]);
    }

    /// Starts to fetch a line into the L2 cache. Any address will do.
    #[inline(always)]
    fn prefetch(self, _address: *const u8) {}

    /// The upper half of each 64-bit product.
    #[inline(always)]
    fn mul_high(self, a: Self::i32s, b: Self::i32s) -> Self::i32s {
        Self::i32s::from_fn(self, |lane| ((i64::from(a[lane]) * i64::from(b[lane])) >> 32) as i32)
    }

    /// Adds the two products of int16 in each lane.
    #[inline(always)]
    fn add_pair_products(self, sums: Self::i32s, a: Self::i16s, b: Self::i16s) -> Self::i32s {
        sums + a.pairwise_dot_product(b)
    }

    /// Holds each float between two numbers. A NaN stays.
    #[inline(always)]
    fn clamp(self, value: Self::f32s, min: Self::f32s, max: Self::f32s) -> Self::f32s {
        let raised = value.simd_lt(min).select(min, value);
        raised.simd_gt(max).select(max, raised)
    }

    /// `value * 2^octaves`, for whole `octaves` from -252 to 254.
    #[inline(always)]
    fn scale_by_octaves(self, value: Self::f32s, octaves: Self::f32s) -> Self::f32s {
        // The power may not be a normal float, but each of its halves is.
        let octaves = octaves.to_int::<Self::i32s>();
        let half = octaves >> 1;
        value * ((half + 127) << 23).bitcast::<Self::f32s>() * ((octaves - half + 127) << 23).bitcast::<Self::f32s>()
    }

    /// Each lane plus `offset`, saturated to a byte. Within each 16-byte block of the result, the vectors take turns: see
    /// [`byte_of_lane`]. The sums must not overflow.
    #[inline(always)]
    fn pack_blocks(self, [a, b, c, d]: [Self::i32s; 4], offset: i8) -> Self::i8s {
        let offset = i32::from(offset);
        (a + offset).saturating_narrow(b + offset).saturating_narrow((c + offset).saturating_narrow(d + offset))
    }

    /// The reverse of [`pack_blocks`](Self::pack_blocks): each lane holds its byte of every row.
    #[inline(always)]
    fn interleave_blocks(self, [a, b, c, d]: [Self::i8s; 4]) -> [Self::i32s; 4] {
        let ((ab0, ab1), (cd0, cd1)) = (a.interleave(b), c.interleave(d));
        let (q0, q1) = ab0.bitcast::<Self::i16s>().interleave(cd0.bitcast::<Self::i16s>());
        let (q2, q3) = ab1.bitcast::<Self::i16s>().interleave(cd1.bitcast::<Self::i16s>());
        [q0.bitcast(), q1.bitcast(), q2.bitcast(), q3.bitcast()]
    }

    /// From the order of [`pack_blocks`](Self::pack_blocks) to that of the lanes.
    #[inline(always)]
    fn order_packed(self, bytes: Self::i8s) -> Self::i8s {
        bytes
    }

    /// The reverse of [`order_packed`](Self::order_packed).
    #[inline(always)]
    fn order_for_blocks(self, bytes: Self::i8s) -> Self::i8s {
        bytes
    }

    /// The lanes of four vectors in order, each saturated to a byte.
    #[inline(always)]
    fn pack_bytes(self, vectors: [Self::i32s; 4]) -> Self::i8s {
        self.order_packed(self.pack_blocks(vectors, 0))
    }

    /// Lane `i` of the results, taken in order, holds byte `i` of each row.
    #[inline(always)]
    fn interleave_bytes(self, [a, b, c, d]: [Self::i8s; 4]) -> [Self::i32s; 4] {
        self.interleave_blocks([
            self.order_for_blocks(a),
            self.order_for_blocks(b),
            self.order_for_blocks(c),
            self.order_for_blocks(d),
        ])
    }

    /// `table[index]` for each byte.
    #[inline(always)]
    fn look_up(self, table: &[u8; 256], indices: Self::u8s) -> Self::u8s {
        Self::u8s::from_fn(self, |lane| table[usize::from(indices[lane])])
    }
}

impl Lanes for Fallback {}

/// The byte that [`Lanes::pack_blocks`] makes of a lane, counted through four vectors of `lanes` lanes.
pub(crate) const fn byte_of_lane(lane: usize, lanes: usize) -> usize {
    lane % lanes / 4 * 16 + lane / lanes * 4 + lane % 4
}

/// The reverse of [`byte_of_lane`].
#[inline(always)]
pub(crate) const fn lane_of_byte(byte: usize, lanes: usize) -> usize {
    byte % 16 / 4 * lanes + byte / 16 * 4 + byte % 4
}

/// What planning needs to know of a [`Lanes`].
#[derive(Clone, Copy)]
pub(crate) struct Vectors {
    pub lanes: usize,
    pub are_looked_up: bool,
    pub rounds_down: bool,
}

impl Vectors {
    pub fn of<S: Lanes>() -> Self {
        Self { lanes: S::LANES, are_looked_up: S::LOOKS_UP_VECTORS, rounds_down: S::ROUNDS_DOWN }
    }
}
