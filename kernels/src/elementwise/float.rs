//! Elementary functions on vectors.

use fearless_simd::prelude::*;

use crate::simd::{self, Lanes};

/// `e^x` to within about one unit in the last place.
#[inline(always)]
pub(super) fn exp<S: Lanes>(simd: S, x: S::f32s) -> S::f32s {
    // ln 2 in two parts, the first short enough that its multiples are exact.
    const LN_2_HEAD: f32 = 0.693_359_4;
    const LN_2_TAIL: f32 = (std::f64::consts::LN_2 - LN_2_HEAD as f64) as f32;
    const TAYLOR: [f32; 7] = [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let splat = |value: f32| S::f32s::splat(simd, value);

    // Beyond these bounds the result is 0 or infinite anyway.
    let x = simd::clamp::<S>(x, splat(-105.0), splat(89.0));
    let octaves = (x * std::f32::consts::LOG2_E).round_ties_even();
    let rest = octaves.mul_add(-LN_2_TAIL, octaves.mul_add(-LN_2_HEAD, x));
    let mut series = splat(1.0 / 5040.0);
    for coefficient in TAYLOR {
        series = series.mul_add(rest, coefficient);
    }
    // 2^octaves may not be a normal float, but each of its halves is.
    let octaves = octaves.to_int::<S::i32s>();
    let half = octaves >> 1;
    series * ((half + 127) << 23).bitcast::<S::f32s>() * ((octaves - half + 127) << 23).bitcast::<S::f32s>()
}
