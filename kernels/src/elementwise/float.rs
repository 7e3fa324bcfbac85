//! Elementary functions on vectors.

use fearless_simd::prelude::*;

use crate::simd::{self, Lanes};

/// `e^x` to within about one unit in the last place.
#[inline(always)]
pub(super) fn exp<S: Lanes>(simd: S, x: S::f32s) -> S::f32s {
    // ln 2 in two parts, the first short enough that its multiples are exact.
    const LN_2_HEAD: f32 = 0.693_359_4;
    const LN_2_TAIL: f32 = (std::f64::consts::LN_2 - LN_2_HEAD as f64) as f32;
    const TAYLOR: [f32; 8] = [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let splat = |value: f32| S::f32s::splat(simd, value);

    // Beyond these bounds the result is 0 or infinite anyway.
    let x = simd::clamp::<S>(x, splat(-105.0), splat(89.0));
    let octaves = (x * std::f32::consts::LOG2_E).round_ties_even();
    let rest = octaves.mul_add(-LN_2_TAIL, octaves.mul_add(-LN_2_HEAD, x));
    let series = polynomial(simd, rest, TAYLOR);
    // 2^octaves may not be a normal float, but each of its halves is.
    let octaves = octaves.to_int::<S::i32s>();
    let half = octaves >> 1;
    series * ((half + 127) << 23).bitcast::<S::f32s>() * ((octaves - half + 127) << 23).bitcast::<S::f32s>()
}

/// The coefficients are those of the highest power first.
#[inline(always)]
fn polynomial<S: Lanes, const N: usize>(simd: S, x: S::f32s, coefficients: [f32; N]) -> S::f32s {
    let mut sum = S::f32s::splat(simd, coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

/// To within two units in the last place. The polynomials here and in [`erf`] are minimax fits.
#[inline(always)]
pub(super) fn tanh<S: Lanes>(simd: S, x: S::f32s) -> S::f32s {
    const NEAR: [f32; 5] = [-0.005_717_049, 0.020_650_592, -0.053_743_5, 0.133_314_91, -0.333_332_84];
    let (size, one) = (x.abs(), S::f32s::splat(simd, 1.0));
    let near = (polynomial(simd, x * x, NEAR) * (x * x)).mul_add(size, size);
    size.simd_lt(0.625).select(near, one - (one + one) / (exp(simd, size + size) + one)).copysign(x)
}

#[inline(always)]
pub(super) fn erf<S: Lanes>(simd: S, x: S::f32s) -> S::f32s {
    // erf(x) / x - 1 in x^2 up to 1, and ln(1 - erf(x)) in x - 1 from there to 4.
    const NEAR: [f32; 7] =
        [7.854_024_4e-5, -0.000_801_024_7, 0.005_188_334_3, -0.026_853_817, 0.112_835_854, -0.376_126_26, 0.128_379_17];
    const FAR: [f32; 7] =
        [0.000_186_380_09, -0.001_829_386_3, 0.009_895_464, -0.041_503_5, -0.843_117_6, -2.638_966_8, -1.849_605_6];
    let (one, four) = (S::f32s::splat(simd, 1.0), S::f32s::splat(simd, 4.0));
    let size = x.abs().simd_gt(four).select(four, x.abs());
    let near = polynomial(simd, size * size, NEAR).mul_add(size, size);
    size.simd_lt(one).select(near, one - exp(simd, polynomial(simd, size - one, FAR))).copysign(x)
}
