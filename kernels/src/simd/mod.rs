//! What the kernels need of an instruction set beyond portable SIMD. All intrinsics live in the modules below.

#[cfg(target_arch = "aarch64")]
pub(crate) mod arm;
mod product;
#[cfg(target_arch = "x86_64")]
pub(crate) mod x86;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fearless_simd::Fallback;
use fearless_simd::prelude::*;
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

/// A vector of the full width, of any element.
pub(crate) trait Full<S: Simd>: SimdBase<S, ByteVector = S::u8s, Element: Pod> {}

impl<S: Simd, V: SimdBase<S, ByteVector = S::u8s, Element: Pod>> Full<S> for V {}

/// A closure can take an attribute only as an argument.
#[inline(always)]
pub(crate) fn inlined<F>(closure: F) -> F {
    closure
}

/// `apart!(simd, body)` evaluates `body` in a function of its own. Compile time grows much faster than a function does, so
/// the cases of a large `match` should not share one.
macro_rules! apart {
    ($simd:expr, $body:expr) => {
        $crate::simd::call_apart(
            $simd,
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use apart;

#[inline(never)]
pub(crate) fn call_apart<S: Simd, R>(simd: S, body: impl FnOnce() -> R) -> R {
    simd.vectorize(body)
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

/// An element that fills a 32-bit lane: an integer by its value, a float by its bits.
pub(crate) trait LaneElement: Pod {
    fn to_lane(self) -> i32;
    /// Keeps the low bits.
    fn from_lane(lane: i32) -> Self;
}

macro_rules! lane_integers {
    ($($integer:ty),*) => {$(
        impl LaneElement for $integer {
            #[inline(always)]
            fn to_lane(self) -> i32 {
                self as i32
            }

            #[inline(always)]
            fn from_lane(lane: i32) -> Self {
                lane as Self
            }
        }
    )*};
}

lane_integers!(i8, i16, i32, i64);

/// The vector at the start of `source`, filled up with zeros where `source` ends.
#[inline(always)]
pub(crate) fn load<S: Lanes, V: Full<S>>(simd: S, source: &[V::Element]) -> V {
    match source.get(..V::LEN) {
        Some(whole) => V::from_slice(simd, whole),
        None => V::from_bytes(simd.load_part(cast_slice(source))),
    }
}

/// Writes as much of `vector` as fits at the start of `target`.
///
/// Kernels store whole vectors past the end of a short row, and rely on the next row to overwrite the excess.
#[inline(always)]
pub(crate) fn store<S: Lanes, V: Full<S>>(vector: V, target: &mut [V::Element]) {
    match target.get_mut(..V::LEN) {
        Some(whole) => vector.store_slice(whole),
        None => vector.token().store_part(vector.to_bytes(), cast_slice_mut(target)),
    }
}

/// Like [`load`], widening each element to a lane.
#[inline(always)]
pub(crate) fn load_lanes<S: Lanes, T: LaneElement>(simd: S, source: &[T]) -> S::i32s {
    let mut lanes = S::i32s::splat(simd, 0);
    let part;
    let whole = match source.get(..S::LANES) {
        Some(whole) => whole,
        None => {
            part = simd.load_part(cast_slice(source));
            &cast_slice(part.as_slice())[..S::LANES]
        }
    };
    widen::<T>(whole, lanes.as_mut_slice());
    lanes
}

/// Like [`store`], narrowing each lane to an element.
#[inline(always)]
pub(crate) fn store_lanes<S: Lanes, T: LaneElement>(lanes: S::i32s, target: &mut [T]) {
    match target.get_mut(..S::LANES) {
        Some(whole) => narrow(lanes.as_slice(), whole),
        None => {
            let mut bytes = S::u8s::splat(lanes.token(), 0);
            narrow::<T>(lanes.as_slice(), cast_slice_mut(bytes.as_mut_slice()));
            lanes.token().store_part(bytes, cast_slice_mut(target));
        }
    }
}

#[inline(always)]
pub(crate) fn widen<T: LaneElement>(source: &[T], lanes: &mut [i32]) {
    for (lane, element) in lanes.iter_mut().zip(source) {
        *lane = element.to_lane();
    }
}

#[inline(always)]
pub(crate) fn narrow<T: LaneElement>(lanes: &[i32], target: &mut [T]) {
    for (element, &lane) in target.iter_mut().zip(lanes) {
        *element = T::from_lane(lane);
    }
}

/// TOSA's `apply_scale_32` in each lane, for operands that meet its preconditions. `nudge` is 1 for double
/// rounding and 0 for single.
#[inline(always)]
pub(crate) fn rescale<S: Lanes>(simd: S, value: S::i32s, multiplier: S::i32s, shift: S::i32s, nudge: i32) -> S::i32s {
    let splat = |value| S::i32s::splat(simd, value);
    // Moving a small shift's shortfall onto the value leaves a shift of the product's upper half alone.
    let (value, upper_shift) = (value << (splat(32) - shift).max(0), (shift - 32).max(0));
    // Every addend is a multiple of 2^30, so only the top two bits of the lower half can carry.
    let quarters = ((value * multiplier).bitcast::<S::u32s>() >> 30).bitcast::<S::i32s>();
    let nudge = shift.simd_gt(31).select(value.simd_lt(0).select(splat(-nudge), splat(nudge)), splat(0));
    let carry = (quarters + nudge + upper_shift.simd_eq(0).select(splat(2), splat(0))) >> 2;
    (simd.mul_high(value, multiplier) + carry + ((splat(1) << upper_shift) >> 1)) >> upper_shift
}

/// Each lane times the f64 that has these halves, with halves away from zero, saturating.
#[inline(always)]
pub(crate) fn rescale_by_f64<S: Lanes>(simd: S, value: S::i32s, upper: S::i32s, lower: S::i32s) -> S::i32s {
    let ((first, second), mut results) = (lower.interleave(upper), S::i32s::splat(simd, 0));
    let mut factors = [0f64; MAX_VECTOR_BYTES / 4];
    first.store_slice(&mut cast_slice_mut(&mut factors)[..S::LANES]);
    second.store_slice(&mut cast_slice_mut(&mut factors)[S::LANES..2 * S::LANES]);
    for ((result, &value), factor) in results.as_mut_slice().iter_mut().zip(value.as_slice()).zip(factors) {
        // Unlike `round` and a checked cast, these steps have vector forms.
        let product = f64::from(value) * factor;
        let bounded = (product + 0.5f64.next_down().copysign(product)).max(i32::MIN.into()).min(i32::MAX.into());
        // SAFETY: it is a number within the type's range.
        *result = unsafe { bounded.to_int_unchecked() };
    }
    results
}

/// The greater of two floats in each lane.
#[inline(always)]
pub(crate) fn maximum<S: Simd>(a: S::f32s, b: S::f32s, nan: crate::Nan) -> S::f32s {
    (a.simd_ge(b) | if nan == crate::Nan::Wins { a.is_nan() } else { b.is_nan() }).select(a, b)
}

/// The lesser of two floats in each lane.
#[inline(always)]
pub(crate) fn minimum<S: Simd>(a: S::f32s, b: S::f32s, nan: crate::Nan) -> S::f32s {
    (a.simd_lt(b) | if nan == crate::Nan::Wins { a.is_nan() } else { b.is_nan() }).select(a, b)
}

/// Calls `body` with each index below `N`, unrolled, so that arrays indexed by it can stay in registers.
#[inline(always)]
pub(crate) fn unroll<const N: usize>(mut body: impl FnMut(usize)) {
    const { assert!(N <= 16) };
    macro_rules! indices {
        ($($index:literal)*) => { $(if $index < N { body($index) })* };
    }
    indices!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
}

/// Calls `body` with the multiples of `step` below `end`, in a loop that stays as short as it is written.
#[inline(always)]
pub(crate) fn steps(end: usize, step: usize, mut body: impl FnMut(usize)) {
    let mut at = 0;
    while at < end {
        body(at);
        at = opaque(at + step);
    }
}

/// The same number, of which the compiler knows nothing. It then cannot unroll a loop that counts by it, turn that into
/// scatters, or keep a pointer for each address that is indexed by it.
#[inline(always)]
pub(crate) fn opaque(mut value: usize) -> usize {
    // SAFETY: there is no instruction.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) value, options(pure, nomem, nostack, preserves_flags))
    };
    value
}

/// Copies `len` elements through `convert`, and a few more where both slices have them.
#[inline(always)]
pub(crate) fn copy_over<const CHUNK: usize, T: Copy, U: Copy>(
    source: &[T],
    len: usize,
    target: &mut [U],
    convert: impl Fn(T) -> U,
) {
    if len + CHUNK > source.len().min(target.len())
        && (!len.is_multiple_of(CHUNK) || len > source.len().min(target.len()))
    {
        return target[..len].iter_mut().zip(&source[..len]).for_each(|(to, &from)| *to = convert(from));
    }
    steps(
        len,
        CHUNK,
        #[inline(always)]
        |at| {
            // SAFETY: both slices have whole chunks up to `len`.
            let (from, to) = unsafe {
                (
                    source.as_ptr().add(at).cast::<[T; CHUNK]>().read(),
                    &mut *target.as_mut_ptr().add(at).cast::<[U; CHUNK]>(),
                )
            };
            for index in 0..CHUNK {
                to[index] = convert(from[index]);
            }
        },
    );
}

/// Fills `len` elements, and a few more where the slice has them.
#[inline(always)]
pub(crate) fn fill_over<const CHUNK: usize, T: Copy>(value: T, len: usize, target: &mut [T]) {
    steps(
        len,
        CHUNK,
        #[inline(always)]
        |at| match target[at..].first_chunk_mut() {
            Some(chunk) => *chunk = [value; CHUNK],
            None => target[at..].fill(value),
        },
    );
}

/// Exchanges the lanes and the indices of the first `V::LEN` vectors.
#[inline(always)]
pub(crate) fn transpose<S: Simd, V: SimdBase<S>>(mut vectors: [V; 16]) -> [V; 16] {
    unroll::<4>(
        #[inline(always)]
        |level| {
            let before = vectors;
            unroll::<8>(
                #[inline(always)]
                |pair| {
                    if 1 << level < V::LEN && pair < V::LEN / 2 {
                        (vectors[2 * pair], vectors[2 * pair + 1]) = before[pair].interleave(before[pair + V::LEN / 2]);
                    }
                },
            );
        },
    );
    vectors
}

/// Lane `i` of the result is `vector(i)` folded by `combine`, which is far cheaper than folding each on its own. Lanes have 32 bits.
#[inline(always)]
pub(crate) fn fold_each<S: Lanes, V: SimdBase<S>>(
    simd: S,
    mut vector: impl FnMut(usize) -> V,
    combine: impl Fn(V, V) -> V,
) -> V {
    let mut vectors = [V::splat(simd, Default::default()); MAX_VECTOR_BYTES / 4];
    for (index, place) in vectors[..V::LEN].iter_mut().enumerate() {
        *place = vector(index);
    }
    for level in (0..V::LEN.ilog2()).rev() {
        for pair in 0..1 << level {
            let (even, odd) = vectors[2 * pair].deinterleave(vectors[2 * pair + 1]);
            vectors[pair] = combine(even, odd);
        }
    }
    vectors[0]
}
