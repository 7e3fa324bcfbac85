//! Fixed-point arithmetic as TOSA and LiteRT define it. A `Qm.n` number has `m` integer and `n` fraction bits.

mod elementary;

use std::ops::RangeInclusive;

pub use elementary::*;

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

    /// From here up, a scale takes every value but 0 beyond 16 bits, so only signs count.
    pub const SATURATING: Self = Self::power_of_two(16);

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

    /// This scale with the 15-bit multiplier that LiteRT applies to 64-bit values.
    pub fn shortened(self) -> Self {
        Self { multiplier: self.multiplier.saturating_add(1 << 15) >> 16, shift: self.shift - 16 }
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
    Word::LONG.multiply(a, b)
}

/// `value / 2^shift` to nearest, halves away from zero.
pub fn shift_right(value: i32, shift: u32) -> i32 {
    let half = (1i64 << shift.min(62)) >> 1;
    (i64::from(value.signum()) * ((i64::from(value).abs() + half) >> shift.min(62))) as i32
}

/// `value * 2^shift`, saturating.
pub fn shift_left(value: i32, shift: u32) -> i32 {
    Word::LONG.shift_left(value, shift)
}

/// The `Q0.31` number nearest to `value`.
pub fn q31(value: f64) -> i32 {
    (value * 2f64.powi(31)).round() as i32
}

/// The width of fixed-point numbers, by their bits besides the sign.
#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    const SHORT: Self = Self(15);
    const LONG: Self = Self(31);

    fn saturate(self, value: i64) -> i32 {
        value.clamp(-1 << self.0, (1 << self.0) - 1) as i32
    }

    fn multiply(self, a: i32, b: i32) -> i32 {
        self.saturate((i64::from(a) * i64::from(b) + (1 << (self.0 - 1))) >> self.0)
    }

    fn shift_left(self, value: i32, shift: u32) -> i32 {
        self.saturate(i64::from(value) << shift)
    }

    /// A constant that is given in 32 bits.
    fn narrow(self, constant: i32) -> i32 {
        shift_right(constant, 31 - self.0)
    }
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
}
