//! Elementary functions on vectors.

use fearless_simd::prelude::*;

use crate::simd::Lanes;

/// `e^x` to within about one unit in the last place.
#[inline(always)]
pub(super) fn exp<S: Lanes>(simd: S, x: S::f32s) -> S::f32s {
    // ln 2 in two parts, the first short enough that its multiples are exact.
    const LN_2_HEAD: f32 = 0.693_359_4;
    const LN_2_TAIL: f32 = (std::f64::consts::LN_2 - LN_2_HEAD as f64) as f32;
    const TAYLOR: [f32; 6] = [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5];
    let splat = |value: f32| S::f32s::splat(simd, value);

    // Beyond these bounds the result is 0 or infinite anyway.
    let x = simd.clamp(x, splat(-105.0), splat(89.0));
    let octaves = (x * std::f32::consts::LOG2_E).round_ties_even();
    let rest = octaves.mul_add(-LN_2_TAIL, octaves.mul_add(-LN_2_HEAD, x));
    // The last two steps decide the rounding error, so they stay in sequence.
    let series = polynomial(simd, rest, TAYLOR).mul_add(rest, 1.0).mul_add(rest, 1.0);
    simd.scale_by_octaves(series, octaves)
}

/// The coefficients are those of the highest power first. Taking them in pairs halves the chain of dependent steps.
#[inline(always)]
fn polynomial<S: Lanes, const N: usize>(simd: S, x: S::f32s, coefficients: [f32; N]) -> S::f32s {
    let (mut sum, square) = (S::f32s::splat(simd, coefficients[0]), x * x);
    if N.is_multiple_of(2) {
        sum = sum.mul_add(x, coefficients[1]);
    }
    for at in (2 - N % 2..N).step_by(2) {
        sum = sum.mul_add(square, x.mul_add(coefficients[at], coefficients[at + 1]));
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
    let size = simd.clamp(x.abs(), -four, four);
    let near = polynomial(simd, size * size, NEAR).mul_add(size, size);
    size.simd_lt(one).select(near, one - exp(simd, polynomial(simd, size - one, FAR))).copysign(x)
}
