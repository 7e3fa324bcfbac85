//! LiteRT's fixed-point functions, in TOSA's int32 operators. A `Qm.n` number has `m` integer and `n` fraction bits.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use layer_graph::Reason;
use tensor::fixed_point::{INVERSE_ROOT_STEPS, LogarithmTerms, RECIPROCAL_ESTIMATE, RECIPROCAL_STEPS, q31};
use tosa_ir::{Unary, ValueId};

use super::{Emitter, Lowered, Operand};

impl Emitter {
    /// The product of a `Qm.n` and a `Q0.31` number, in `Qm.n`.
    pub fn mul_fraction(&mut self, a: ValueId, b: impl Into<Operand>) -> Lowered {
        self.mul_shifted(a, b, 31)
    }

    /// `x / 2^shift` with halves away from zero, for a shift of 1 or more.
    pub fn shift_right_away(&mut self, x: ValueId, shift: impl Into<Operand>) -> Lowered {
        let nudged = self.shift_right(x, 31).and_then(|sign| self.add(x, sign))?;
        self.shift_right_rounding(nudged, shift)
    }

    /// `x * 2^shift` for `x >= 0`, saturating.
    fn shift_left_saturating(&mut self, x: ValueId, shift: impl Into<Operand> + Copy) -> Lowered {
        let shifted = self.shift_left(x, shift)?;
        let largest = match shift.into() {
            Operand::Number(shift) => (i32::MAX >> shift as u32).into(),
            shift => Operand::Value(self.shift_right(i32::MAX, shift)?),
        };
        self.greater(x, largest).and_then(|overflows| self.select(overflows, i32::MAX, shifted))
    }

    /// `2x` for `x >= 0`, saturating.
    fn double_saturating(&mut self, x: ValueId) -> Lowered {
        let halves = [self.min(x, 1 << 30)?, self.min(x, (1 << 30) - 1)?];
        self.add(halves[0], halves[1])
    }

    /// The leading zeros of a positive number, besides its sign bit.
    pub fn headroom(&mut self, x: ValueId) -> Lowered {
        self.unary(Unary::Clz, x).and_then(|zeros| self.sub(zeros, 1))
    }

    /// `1 / 2d` for `d` in `[1/2, 1)`, both in `Q0.31`, by Newton-Raphson iteration.
    pub fn half_reciprocal(&mut self, d: ValueId) -> Lowered {
        let slope = self.mul_fraction(d, RECIPROCAL_ESTIMATE[1])?;
        let mut estimate = self.add(slope, RECIPROCAL_ESTIMATE[0])?;
        for _ in 0..RECIPROCAL_STEPS {
            let error = self.mul_fraction(estimate, d).and_then(|product| self.sub(1 << 29, product))?;
            let correction = self.mul_fraction(estimate, error).and_then(|correction| self.mul(correction, 4))?;
            estimate = self.add(estimate, correction)?;
        }
        self.double_saturating(estimate)
    }

    /// `2^exponent x / sqrt(divisor)`, where the divisor broadcasts and anything below 1 counts as 1.
    pub fn divide_by_root(&mut self, x: ValueId, divisor: ValueId, exponent: i32) -> Lowered {
        // The iteration is in Q3.28, on a value that an even shift has brought between 1/4 and 1.
        let value = self.max(divisor, 2)?;
        let pairs = self.headroom(value).and_then(|headroom| self.shift_right(headroom, 1))?;
        let normalized = self.add(pairs, pairs).and_then(|shift| self.shift_left(value, shift))?;
        let half = self.shift_right_rounding(normalized, 4)?;
        let mut root = self.mul(half, 0).and_then(|zeros| self.add(zeros, 1 << 28))?;
        for _ in 0..INVERSE_ROOT_STEPS {
            let cube = self.mul_fraction(root, root).and_then(|square| self.mul_fraction(square, root))?;
            let subtrahend = self.shift_left_saturating(cube, 6).and_then(|cube| self.mul_fraction(half, cube))?;
            let next = self.mul_fraction(root, 3 << 27).and_then(|minuend| self.sub(minuend, subtrahend))?;
            root = self.mul(next, 8)?;
        }
        let (left, right) = (self.sub(pairs, 12).and_then(|shift| self.max(shift, 0))?, self.sub(12, pairs)?);
        let multiplier = self.mul_fraction(root, q31(FRAC_1_SQRT_2)).and_then(|root| self.shift_left(root, left))?;

        let right = self.max(right, 0).and_then(|right| self.sub(right, exponent))?;
        let raised = self.negate(right).and_then(|left| self.max(left, 0)).and_then(|left| self.shift_left(x, left))?;
        let product = self.mul_fraction(raised, multiplier)?;
        let shifted = self.max(right, 1).and_then(|shift| self.shift_right_away(product, shift))?;
        let quotient = self.greater(right, 0).and_then(|shifts| self.select(shifts, shifted, product))?;
        let undivided = self.mul(x, 1 << exponent)?;
        self.greater(divisor, 1).and_then(|divides| self.select(divides, quotient, undivided))
    }

    /// `ln x` in `Q5.26`, for `x >= 1` in `Q12.19`.
    pub fn logarithm(&mut self, x: ValueId) -> Lowered {
        let (terms, (r, octaves)) = (LogarithmTerms::default(), self.split_octaves(x)?);
        // Half of `r - centre`, rounded up, and the centre make their mean without an overflow.
        let distance = self.sub(r, terms.centre)?;
        let (mean, q) = (
            self.shift_right_rounding(distance, 1).and_then(|half| self.add(half, terms.centre))?,
            self.add(distance, distance)?,
        );
        let square = self.mul_fraction(q, q)?;
        let cubic = self.mul_fraction(q, square).and_then(|cube| self.mul_fraction(cube, terms.numerator_cubic))?;
        let numerator = self.mul_fraction(q, r).and_then(|product| self.add(product, cubic))?;

        let (linear, quadratic) =
            (self.add(q, terms.denominator_constant)?, self.mul_fraction(square, terms.denominator_quadratic)?);
        let product = self.add(linear, quadratic).and_then(|series| self.mul_fraction(mean, series))?;
        let excess = self.mul_fraction(q, terms.denominator_linear).and_then(|term| self.add(product, term))?;
        let half_denominator = self.shift_right(excess, 1).and_then(|half| self.add(half, 1 << 30))?;

        let (numerator, reciprocal) = (self.shift_right_away(numerator, 6)?, self.half_reciprocal(half_denominator)?);
        let (whole, rest) = (self.mul_fraction(octaves, q31(LN_2))?, self.mul_fraction(numerator, reciprocal)?);
        self.add(whole, rest).and_then(|sum| self.add(sum, sum))
    }

    /// `x` as `2^octaves * r * 2^(1/4)`, with `r` between `sqrt(1/2)` and 1, and `octaves` in `Q6.25`.
    fn split_octaves(&mut self, x: ValueId) -> Result<(ValueId, ValueId), Reason> {
        let reduced = self.mul_fraction(x, q31(FRAC_1_SQRT_2))?;
        let (own, other) = (self.headroom(x)?, self.headroom(reduced)?);
        let lowered =
            self.shift_left(x, own).and_then(|normalized| self.mul_fraction(normalized, q31(FRAC_1_SQRT_2)))?;
        let (first, second) = (self.double_saturating(lowered)?, self.shift_left_saturating(x, other)?);
        let mut octaves =
            |headroom, quarters: i32| self.mul(headroom, -1 << 25).and_then(|whole| self.add(whole, quarters << 23));
        let (upper, lower) = (octaves(own, 45)?, octaves(other, 47)?);
        Ok((self.min(first, second)?, self.max(upper, lower)?))
    }
}
