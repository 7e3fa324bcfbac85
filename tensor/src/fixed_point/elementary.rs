//! Elementary functions, each to the last bit of LiteRT's result.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use super::{Scale, Word, multiply, q31, shift_left, shift_right};

/// The terms of the first estimate `48/17 - 32/17 d` of `1 / d`, in `Q2.29`.
pub const RECIPROCAL_ESTIMATE: [i32; 2] = [1_515_870_810, -1_010_580_540];
/// The Newton-Raphson steps that refine [`RECIPROCAL_ESTIMATE`].
pub const RECIPROCAL_STEPS: usize = 3;
/// The Newton-Raphson steps of [`inverse_root`], from an estimate of one.
pub const INVERSE_ROOT_STEPS: usize = 5;

impl Word {
    /// `e^x` with no integer bits, for `x <= 0` with `integer_bits` of them.
    fn exp_of_negative(self, x: i32, integer_bits: u32) -> i32 {
        if x == 0 {
            return self.saturate(i64::MAX);
        }
        // A Taylor series around -1/8 covers [-1/4, 0); each set bit of the rest is one more factor.
        let (quarter_bit, constant) = (self.0 - 2 - integer_bits, |value| self.narrow(q31(value)));
        let fraction = (x & ((1 << quarter_bit) - 1)) - (1 << quarter_bit);
        let t = self.shift_left(fraction, integer_bits) + constant(0.125);
        let t2 = self.multiply(t, t);
        let cubic_and_quartic =
            self.multiply(shift_right(self.multiply(t2, t2), 2) + self.multiply(t2, t), constant(1.0 / 3.0));
        let centre = constant(f64::exp(-0.125));
        let excess = self.multiply(centre, t + shift_right(cubic_and_quartic + t2, 1));
        let series = self.saturate(i64::from(centre) + i64::from(excess));

        let quarters = fraction.wrapping_sub(x) >> quarter_bit;
        if quarters >= 128 {
            return 0;
        }
        let factor = |bit: i32| constant(f64::exp(-f64::from(1 << bit) / 4.0));
        (0..7).filter(|bit| quarters >> bit & 1 == 1).fold(series, |product, bit| self.multiply(product, factor(bit)))
    }

    /// `2 / (1 + x)` with two integer bits, for `x >= 0` with none.
    fn two_over_one_plus(self, x: i32) -> i32 {
        let (half_denominator, [intercept, slope]) =
            ((x >> 1) + (1 << (self.0 - 1)), RECIPROCAL_ESTIMATE.map(|term| self.narrow(term)));
        (0..RECIPROCAL_STEPS).fold(intercept + self.multiply(half_denominator, slope), |estimate, _| {
            let error = (1 << (self.0 - 2)) - self.multiply(half_denominator, estimate);
            estimate + self.shift_left(self.multiply(estimate, error), 2)
        })
    }
}

/// `e^x` in `Q0.31`, for `x <= 0` in `Q5.26`.
pub fn exp_of_negative(x: i32) -> i32 {
    Word::LONG.exp_of_negative(x, 5)
}

/// `-step * distance` in `Q5.26` for each distance from 0 to 255, as far as an 8-bit softmax looks.
/// Fails unless `step` is at least 2^-26.
pub fn softmax_exponents(step: f64) -> Option<[Option<i32>; 256]> {
    let factor = Some(step * 2f64.powi(26)).filter(|&factor| factor >= 1.0)?.min(i32::MAX.into());
    let Scale { multiplier, shift } = Scale::nearest(factor);
    Some(std::array::from_fn(|distance| {
        let scaled = (distance as i64) << (31 - shift);
        (scaled <= 31 << 26).then(|| multiply(-scaled as i32, multiplier))
    }))
}

/// `1 / (1 + x)` for `x` in `[0, 1)`, both in `Q0.31`.
pub fn one_over_one_plus(x: i32) -> i32 {
    shift_left(Word::LONG.two_over_one_plus(x), 1)
}

/// The logistic function of an LSTM's gates, from `Q3.12` to `Q0.15`.
pub fn logistic(x: i16) -> i16 {
    let word = Word::SHORT;
    let upper = word.shift_left(word.two_over_one_plus(word.exp_of_negative(-i32::from(x).abs(), 3)), 1) as i16;
    match x {
        0 => 1 << 14,
        1.. => upper,
        _ => i16::MAX - upper,
    }
}

/// The tanh of an LSTM's gates, from up to 6 integer bits to `Q0.15`.
pub fn tanh(x: i16, integer_bits: u32) -> i16 {
    let word = Word::SHORT;
    let power = word.exp_of_negative(-i32::from(x).abs(), integer_bits + 1);
    word.shift_left(word.two_over_one_plus(power) - (1 << 13), 2) as i16 * x.signum()
}

/// `1 / sqrt(value)`, for double rounding. Anything below 1 counts as 1.
pub fn inverse_root(value: i32) -> Scale {
    if value <= 1 {
        return Scale { multiplier: i32::MAX, shift: 31 };
    }
    // The iteration is in Q3.28, on a value that an even shift has brought between 1/4 and 1.
    let pairs = (value.leading_zeros() as i32 - 1) / 2 - 1;
    let half = shift_right(((i64::from(value) << (2 * pairs + 2)) >> 3) as i32, 1);
    let root = (0..INVERSE_ROOT_STEPS).fold(1 << 28, |x, _| {
        let cube = shift_left(multiply(multiply(x, x), x), 6);
        shift_left(multiply(3 << 27, x) - multiply(half, cube), 3)
    });
    Scale { multiplier: multiply(root, q31(FRAC_1_SQRT_2)) << (pairs - 11).max(0), shift: 31 + (11 - pairs).max(0) }
}

/// The `Q0.31` constants of [`logarithm`]: a rational function around `centre`.
pub struct LogarithmTerms {
    pub centre: i32,
    pub numerator_cubic: i32,
    pub denominator_constant: i32,
    pub denominator_linear: i32,
    pub denominator_quadratic: i32,
}

impl Default for LogarithmTerms {
    fn default() -> Self {
        let root = 2f64.sqrt().sqrt();
        Self {
            centre: q31(1.0 / root),
            numerator_cubic: q31(11.0 / 240.0 * root),
            denominator_constant: q31(2.0 / root - root),
            denominator_linear: q31(root / 4.0),
            denominator_quadratic: q31(root / 20.0),
        }
    }
}

/// `ln x` in `Q5.26`, for `x >= 1` in `Q12.19`.
pub fn logarithm(x: i32) -> i32 {
    // x is 2^octaves * r / centre, where r is between sqrt(1/2) and 1, and octaves is in Q6.25.
    let (terms, root_half) = (LogarithmTerms::default(), q31(FRAC_1_SQRT_2));
    let [own, reduced] = [x, multiply(x, root_half)].map(|x| x.leading_zeros().clamp(1, 31) - 1);
    let r = shift_left(multiply(shift_left(x, own), root_half), 1).min(shift_left(x, reduced));
    let octaves = (((11 - own as i32) << 25) + (1 << 23)).max(((12 - reduced as i32) << 25) - (1 << 23));

    let (p, q) = (((i64::from(r) + i64::from(terms.centre) + 1) >> 1) as i32, 2 * (r - terms.centre));
    let square = multiply(q, q);
    let numerator = multiply(q, r) + multiply(multiply(q, square), terms.numerator_cubic);
    let series = terms.denominator_constant + q + multiply(terms.denominator_quadratic, square);
    let reciprocal = one_over_one_plus(multiply(p, series) + multiply(terms.denominator_linear, q));
    shift_left(multiply(octaves, q31(LN_2)) + multiply(shift_right(numerator, 6), reciprocal), 1)
}

/// `scale * dividend / divisor` as LiteRT's quantized DIV computes it, unless the divisor is 0.
///
/// For small quotients LiteRT shifts an int32 by 32 bits or more, which C++ leaves undefined. This gives what
/// such a shift means: zero.
pub fn divide(dividend: i32, divisor: i32, scale: Scale) -> Option<i32> {
    let (dividend, divisor) = (dividend.wrapping_mul(divisor.signum()), divisor.checked_abs()?);
    let whole_bits = divisor.checked_ilog2()?;
    let reciprocal = one_over_one_plus((divisor << (31 - whole_bits)) & i32::MAX);
    let headroom = (dividend ^ (dividend >> 31)).leading_zeros() - 1;
    let quotient = multiply(multiply(dividend << headroom, reciprocal), scale.multiplier);
    let shift = (whole_bits + headroom) as i32 + scale.shift - 31;
    Some(if shift >= 0 {
        shift_right(quotient, shift as u32)
    } else {
        shift_left(quotient, shift.unsigned_abs().min(31))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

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
        for value in (1..300).chain((9..31).flat_map(|bits| [1 << bits, (3 << (bits - 1)) + 1])).chain([i32::MAX]) {
            let Scale { multiplier, shift } = inverse_root(value);
            assert!((f64::from(multiplier) / 2f64.powi(shift) * f64::from(value).sqrt() - 1.0).abs() < 1e-5, "{value}");
        }
        for step in 0..1000 {
            let x = f64::from(step) / 1000.0;
            let exp = f64::from(exp_of_negative((-x * 20.0 * 2f64.powi(26)) as i32)) / 2f64.powi(31);
            assert!((exp - (-x * 20.0).exp()).abs() < 1e-6);
            assert!((f64::from(one_over_one_plus(q31(x))) / 2f64.powi(31) - 1.0 / (1.0 + x)).abs() < 1e-7);
            let log = f64::from(logarithm((2f64.powf(19.0 + 12.0 * x)) as i32)) / 2f64.powi(26);
            assert!((log - 12.0 * x * LN_2).abs() < 1e-5);
        }
        for code in (i16::MIN..i16::MAX).step_by(16) {
            let x = f64::from(code) / 4096.0;
            assert!((f64::from(logistic(code)) - 32768.0 / (1.0 + (-x).exp())).abs() < 8.0);
            assert!((f64::from(tanh(code, 3)) - 32768.0 * x.tanh()).abs() < 16.0);
        }
    }
}
