//! Fixed-point arithmetic as TOSA and LiteRT define it. A `Qm.n` number has `m` integer and `n` fraction bits.

use std::ops::RangeInclusive;

/// How a rescaled value is rounded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    /// To nearest, halves up.
    Single,
    /// First to nearest after 31 bits of the shift, then after the rest with halves away from zero.
    Double,
}

/// The factor `multiplier / 2^shift`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scale {
    pub multiplier: i32,
    pub shift: i32,
}

impl Scale {
    /// The shifts that TOSA allows.
    pub const SHIFTS: RangeInclusive<i32> = 2..=62;
    pub const ZERO: Self = Self { multiplier: 0, shift: 62 };
    pub const ONE: Self = Self::power_of_two(0);

    pub const fn power_of_two(exponent: i32) -> Self {
        Self { multiplier: 1 << 30, shift: 30 - exponent }
    }

    /// The nearest scale with a 31-bit multiplier. Factors under 2^-32 become zero, as in LiteRT.
    /// The shift of a factor from 2^29 up is outside [`Self::SHIFTS`].
    pub fn nearest(factor: f64) -> Self {
        let exponent = ((factor.to_bits() >> 52) & 0x7ff) as i32 - 1023;
        let significand = (factor.to_bits() & ((1 << 52) - 1)) | (1 << 52);
        let scale = match i32::try_from((significand + (1 << 21)) >> 22) {
            Ok(multiplier) => Self { multiplier, shift: 30 - exponent },
            Err(_) => Self::power_of_two(exponent + 1),
        };
        if scale.shift > 62 { Self::ZERO } else { scale }
    }

    /// The scale that divides by `count` with halves away from zero under single rounding: the specification's
    /// `reciprocal_scale`.
    pub fn reciprocal(count: u32) -> Self {
        let bits = 32 - (count - 1).leading_zeros() as i32;
        Self { multiplier: ((((1u64 << 30) + 1) << bits) / u64::from(count)) as i32, shift: 30 + bits }
    }

    /// This scale divided by `count`, truncated as LiteRT's MEAN does it.
    pub fn divided_by(self, count: usize) -> Self {
        let bits = (count.ilog2() as i32).min(32).min(62 - self.shift);
        Self { multiplier: ((i64::from(self.multiplier) << bits) / count as i64) as i32, shift: self.shift + bits }
    }

    pub fn is_valid(self) -> bool {
        self.multiplier >= 0 && Self::SHIFTS.contains(&self.shift)
    }

    /// The values that TOSA lets a valid scale be applied to.
    pub fn domain(self) -> RangeInclusive<i64> {
        let limit = 1i64 << (self.shift.min(32) - 1);
        -limit..=limit - 1
    }

    /// The specification's `apply_scale_32`, without its preconditions.
    #[inline]
    pub fn apply(self, value: i32, rounding: Rounding) -> i64 {
        let mut round = 1i64 << (self.shift - 1);
        if rounding == Rounding::Double && self.shift > 31 {
            round += if value >= 0 { 1 << 30 } else { -(1 << 30) };
        }
        (i64::from(value) * i64::from(self.multiplier) + round) >> self.shift
    }
}

/// `a * b / 2^31` to nearest, halves up, saturating: the product of a `Qm.n` and a `Q0.31` number, in `Qm.n`.
pub fn multiply(a: i32, b: i32) -> i32 {
    ((i64::from(a) * i64::from(b) + (1 << 30)) >> 31).min(i32::MAX.into()) as i32
}

/// `value / 2^shift` to nearest, halves away from zero.
pub fn shift_right(value: i32, shift: u32) -> i32 {
    let half = (1i64 << shift.min(62)) >> 1;
    (i64::from(value.signum()) * ((i64::from(value).abs() + half) >> shift.min(62))) as i32
}

/// `value * 2^shift`, saturating.
pub fn shift_left(value: i32, shift: u32) -> i32 {
    (i64::from(value) << shift).clamp(i32::MIN.into(), i32::MAX.into()) as i32
}

fn q31(value: f64) -> i32 {
    (value * 2f64.powi(31)).round() as i32
}

/// `e^x` in `Q0.31` for `x <= 0` with `integer_bits` integer bits, to the last bit of LiteRT's result.
pub fn exp_of_negative(x: i32, integer_bits: u32) -> i32 {
    if x == 0 {
        return i32::MAX;
    }
    // A Taylor series around -1/8 covers [-1/4, 0); each set bit of the rest is one more factor.
    let quarter = 1 << (29 - integer_bits);
    let fraction = (x & (quarter - 1)) - quarter;
    let t = shift_left(fraction, integer_bits) + (1 << 28);
    let t2 = multiply(t, t);
    let cubic_and_quartic = multiply(shift_right(multiply(t2, t2), 2) + multiply(t2, t), q31(1.0 / 3.0));
    let centre = q31(f64::exp(-0.125));
    let series = centre.saturating_add(multiply(centre, t + shift_right(cubic_and_quartic + t2, 1)));

    let quarters = fraction.wrapping_sub(x) >> (29 - integer_bits);
    if quarters >= 128 {
        return 0;
    }
    let factor = |bit: i32| q31(f64::exp(-f64::from(1 << bit) / 4.0));
    (0..7).filter(|bit| quarters >> bit & 1 == 1).fold(series, |product, bit| multiply(product, factor(bit)))
}

/// `e^(-step * distance)` in `Q0.31` for each distance from 0 to 255, as LiteRT's 8-bit softmax computes it.
/// Fails unless `step` is at least 2^-26.
pub fn decaying_exponentials(step: f64) -> Option<[i32; 256]> {
    let factor = Some(step * 2f64.powi(26)).filter(|&factor| factor >= 1.0)?.min(i32::MAX.into());
    let Scale { multiplier, shift } = Scale::nearest(factor);
    Some(std::array::from_fn(|distance| match (distance as i64) << (31 - shift) {
        // The argument has five integer bits.
        scaled if scaled > 31 << 26 => 0,
        scaled => exp_of_negative(multiply(-scaled as i32, multiplier), 5),
    }))
}

/// The terms of the first estimate `48/17 - 32/17 d` of `1 / d`, in `Q2.29`.
pub const RECIPROCAL_ESTIMATE: [i32; 2] = [1_515_870_810, -1_010_580_540];
/// The Newton-Raphson steps that refine [`RECIPROCAL_ESTIMATE`].
pub const RECIPROCAL_STEPS: usize = 3;

/// `1 / (1 + x)` for `x` in `[0, 1)`, both in `Q0.31`, to the last bit of LiteRT's result.
pub fn one_over_one_plus(x: i32) -> i32 {
    let half_denominator = (x >> 1) + (1 << 30);
    let estimate = RECIPROCAL_ESTIMATE[0] + multiply(half_denominator, RECIPROCAL_ESTIMATE[1]);
    let twice = (0..RECIPROCAL_STEPS).fold(estimate, |estimate, _| {
        let error = (1 << 29) - multiply(half_denominator, estimate);
        estimate + shift_left(multiply(estimate, error), 2)
    });
    shift_left(twice, 1)
}

/// The fraction bits of [`inverse_root`].
pub const INVERSE_ROOT_BITS: i32 = 20;

/// `1 / sqrt(value)` for a value of 1 or more, to the last bit of LiteRT's Newton-Raphson iteration in `Q3.28`.
pub fn inverse_root(value: u8) -> i32 {
    if value <= 1 {
        return 1 << INVERSE_ROOT_BITS;
    }
    let pairs = (u32::from(value).leading_zeros() - 1) / 2 - 1;
    let half = shift_right((i32::from(value) << (2 * pairs)) >> 1, 1);
    let root = (0..5).fold(1 << 28, |x, _| {
        let cube = shift_left(multiply(multiply(x, x), x), 6);
        shift_left(multiply(3 << 27, x) - multiply(half, cube), 3)
    });
    let multiplier = multiply(root, q31(std::f64::consts::FRAC_1_SQRT_2)) << pairs.saturating_sub(11);
    multiply(1 << (INVERSE_ROOT_BITS as u32 - 11u32.saturating_sub(pairs)), multiplier)
}

/// `scale * dividend / divisor` as LiteRT's quantized DIV computes it, unless the divisor is 0.
///
/// For small quotients LiteRT shifts an int32 by 32 bits or more, which C++ leaves undefined. This gives what
/// such a shift means: zero.
pub fn divide(dividend: i16, divisor: i16, scale: Scale) -> Option<i32> {
    let (dividend, divisor) = (i32::from(dividend) * i32::from(divisor.signum()), i32::from(divisor).abs());
    let whole_bits = divisor.checked_ilog2()?;
    let reciprocal = one_over_one_plus((divisor << (31 - whole_bits)) & i32::MAX);
    let headroom = (dividend ^ (dividend >> 31)).leading_zeros() - 1;
    let quotient = multiply(multiply(dividend << headroom, reciprocal), scale.multiplier);
    let shift = (whole_bits + headroom) as i32 + scale.shift - 31;
    Some(if shift >= 0 { shift_right(quotient, shift as u32) } else { shift_left(quotient, shift.unsigned_abs()) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nearest_scales() {
        assert_eq!(Scale::nearest(1.0), Scale::ONE);
        assert_eq!(Scale::nearest(0.75), Scale { multiplier: 3 << 29, shift: 31 });
        assert_eq!(Scale::nearest(1.0 - 1e-12), Scale::ONE);
        assert_eq!(Scale::nearest(0.0), Scale::ZERO);
        assert_eq!(Scale::nearest(2f64.powi(-33)), Scale::ZERO);
        assert!(Scale::nearest(2f64.powi(28)).is_valid() && !Scale::nearest(2f64.powi(29)).is_valid());
    }

    #[test]
    fn double_rounding_is_a_multiply_then_a_shift() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let scale = Scale { multiplier: rng.i32(0..), shift: rng.i32(31..=62) };
            let value = rng.i32(..) >> rng.u32(0..30);
            let expected = shift_right(multiply(value, scale.multiplier), scale.shift as u32 - 31);
            assert_eq!(scale.apply(value, Rounding::Double), expected.into());
        }
    }

    #[test]
    fn reciprocal_scale_rounds_halves_away_from_zero() {
        for count in 1..200 {
            for sum in -3 * count..=3 * count {
                let expected = (f64::from(sum) / f64::from(count)).round() as i64;
                assert_eq!(Scale::reciprocal(count as u32).apply(sum, Rounding::Single), expected);
            }
        }
    }

    #[test]
    fn quotients_are_rounded_to_nearest() {
        let scale = Scale::nearest(3.7);
        assert_eq!(divide(1, 0, scale), None);
        for (a, b) in (-255..=255).flat_map(|a| [-255, -31, -1, 1, 2, 131].map(|b| (a, b))) {
            assert!((f64::from(divide(a, b, scale).unwrap()) - 3.7 * f64::from(a) / f64::from(b)).abs() <= 0.5001);
        }
    }

    #[test]
    fn elementary_functions_are_accurate() {
        for value in 1..=255 {
            assert!(
                (f64::from(inverse_root(value)) - 2f64.powi(INVERSE_ROOT_BITS) / f64::from(value).sqrt()).abs() < 4.0
            );
        }
        for step in 0..1000 {
            let x = f64::from(step) / 1000.0;
            let exp = f64::from(exp_of_negative((-x * 20.0 * 2f64.powi(26)) as i32, 5)) / 2f64.powi(31);
            assert!((exp - (-x * 20.0).exp()).abs() < 1e-6);
            assert!((f64::from(one_over_one_plus(q31(x))) / 2f64.powi(31) - 1.0 / (1.0 + x)).abs() < 1e-7);
        }
    }
}
