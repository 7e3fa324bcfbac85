//! Arithmetic within and across vectors that several kernels share.

use bytemuck::cast_slice_mut;
use fearless_simd::prelude::*;

use super::{Lanes, MAX_VECTOR_BYTES, unroll};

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
