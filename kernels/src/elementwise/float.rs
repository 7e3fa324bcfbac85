//! Elementary functions on vectors.

use fearless_simd::prelude::*;

use crate::simd::Lanes;

/// `e^x` to within about one unit in the last place.
#[inline(always)]
pub(crate) fn exp<S: Lanes>(simd: S, x: S::f32s) -> S::f32s {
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

/// To within six units in the last place. The coefficients here and below are minimax fits.
#[inline(always)]
pub(super) fn tanh<S: Lanes>(simd: S, x: S::f32s) -> S::f32s {
    const ABOVE: [f32; 5] = [1.338_428e-8, 2.063_581_5e-5, 0.003_497_457_4, 0.133_826_87, 1.0];
    const BELOW: [f32; 5] = [7.790_245e-7, 0.000_328_851_66, 0.025_884_36, 0.467_160_08, 1.0];
    let (one, limit) = (S::f32s::splat(simd, 1.0), S::f32s::splat(simd, 10.0));
    let x = simd.clamp(x, -limit, limit);
    simd.clamp(polynomial(simd, x * x, ABOVE) * x / polynomial(simd, x * x, BELOW), -one, one)
}

/// To within three units in the last place.
#[inline(always)]
pub(super) fn erf<S: Lanes>(simd: S, x: S::f32s) -> S::f32s {
    // erf(x) / x - 1 in x^2 up to 1, and the eighth root of 1 - erf(x) in x - 1 from there to 4.
    const NEAR: [f32; 7] =
        [7.854_024_4e-5, -0.000_801_024_7, 0.005_188_334_3, -0.026_853_817, 0.112_835_854, -0.376_126_26, 0.128_379_17];
    const FAR: [f32; 7] =
        [0.000_149_848_3, -0.001_570_631_7, 0.002_824_942_8, 0.018_629_57, -0.040_441_416, -0.261_780_08, 0.793_580_2];
    let (one, four) = (S::f32s::splat(simd, 1.0), S::f32s::splat(simd, 4.0));
    let size = simd.clamp(x.abs(), -four, four);
    let (near, root) = (polynomial(simd, size * size, NEAR).mul_add(size, size), polynomial(simd, size - one, FAR));
    let root = (root * root) * (root * root);
    size.simd_lt(one).select(near, (-root).mul_add(root, one)).copysign(x)
}

/// The natural logarithm of positive normal floats, to within two units in the last place.
#[inline(always)]
pub(super) fn log<S: Lanes>(simd: S, x: S::f32s) -> S::f32s {
    // (ln(1 + x) - x) / x^2, for x within a third of 0.
    const SERIES: [f32; 9] = [
        -0.129_489_05,
        0.140_047_61,
        -0.121_671_67,
        0.140_011_6,
        -0.166_823_04,
        0.200_107_47,
        -0.249_997_17,
        0.333_332_1,
        -0.5,
    ];
    let bits: S::i32s = x.bitcast();
    let octaves = (bits - (2.0f32 / 3.0).to_bits() as i32) >> 23;
    let rest = (bits - (octaves << 23)).bitcast::<S::f32s>() - 1.0;
    octaves
        .to_float::<S::f32s>()
        .mul_add(std::f32::consts::LN_2, polynomial(simd, rest, SERIES).mul_add(rest * rest, rest))
}

/// The largest magnitude that [`sine`] takes.
pub(super) const MAX_ANGLE: f32 = 8192.0;

/// `sin(x + turn * pi)` to within 2^-23, where `turn` is 0 or a half.
#[inline(always)]
pub(super) fn sine<S: Lanes>(simd: S, x: S::f32s, turn: f32) -> S::f32s {
    // Pi in three parts, the first two short enough that their multiples are exact.
    const PI: [f32; 3] = [3.140_625, 0.000_967_502_6, 1.509_958e-7];
    const SERIES: [f32; 5] = [-2.385_918e-8, 2.752_371_5e-6, -0.000_198_408_36, 0.008_333_331, -0.166_666_67];
    let halves = x.abs().mul_add(std::f32::consts::FRAC_1_PI, turn).round_ties_even();
    let (mut rest, one) = (x.abs(), S::f32s::splat(simd, 1.0));
    for part in PI {
        rest = (halves - turn).mul_add(-part, rest);
    }
    let size = simd.clamp((polynomial(simd, rest * rest, SERIES) * (rest * rest)).mul_add(rest, rest), -one, one);
    let sign = if turn == 0.0 { x.bitcast::<S::i32s>() & i32::MIN } else { S::i32s::splat(simd, 0) };
    (size.bitcast::<S::i32s>() ^ sign ^ (halves.to_int::<S::i32s>() << 31)).bitcast()
}

/// `x^y` for a finite `y` and a finite, positive `x`. It works in f64 and has no branch, so that a loop of it becomes vectors.
#[inline(always)]
pub(super) fn power(x: f32, y: f32) -> f32 {
    // Adding this leaves the nearest integer in the low bits.
    const WHOLE: f64 = (3u64 << 51) as f64;
    let bits = f64::from(x).to_bits();
    let octaves = bits.wrapping_sub(std::f64::consts::FRAC_1_SQRT_2.to_bits()) as i64 >> 52;
    let rest = f64::from_bits(bits.wrapping_sub((octaves << 52) as u64));
    let ratio = (rest - 1.0) / (rest + 1.0);
    let series = [13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0].iter().fold(0.0, |sum, odd| sum * (ratio * ratio) + 2.0 / odd);
    let logarithm = f64::from(octaves as i32) + series * ratio * std::f64::consts::LOG2_E;
    let exponent = (logarithm * f64::from(y)).clamp(-200.0, 200.0);
    let rest = (exponent - (exponent + WHOLE - WHOLE)) * std::f64::consts::LN_2;
    let series = [40320.0, 5040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0]
        .iter()
        .fold(0.0, |sum, factorial| sum * rest + 1.0 / factorial);
    f64::from_bits(series.to_bits().wrapping_add((exponent + WHOLE).to_bits() << 52)) as f32
}
