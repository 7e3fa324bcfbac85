//! Quotients and remainders.

use layer_graph::{Reason, ensure};
use tensor::DType;
use tensor::fixed_point::Scale;
use tosa_ir::{Binary, Unary, ValueId};

use super::Mapping;
use crate::emit::{Emitter, Lowered, Rescaling};

/// Each round of a float division finds 11 bits of the quotient.
const FLOAT_ROUNDS: usize = 4;

impl Mapping<'_> {
    /// INTDIV rounds toward zero, which is one too high when it leaves a remainder of another sign than the divisor.
    pub(super) fn floor_division(&mut self, wants_remainder: bool) -> Lowered {
        let (e, a, b) = (&mut *self.emit, self.inputs[0], self.inputs[1]);
        let quotient = e.binary(Binary::IntDiv, a, b)?;
        let multiple = e.mul(quotient, b)?;
        let remainder = e.sub(a, multiple)?;
        let signs = e.binary(Binary::BitwiseXor, remainder, b)?;
        let (is_exact, sign_mask) = (e.equal(remainder, 0)?, e.shift_right(signs, 31)?);
        let minus_one_if_high = e.select(is_exact, 0, sign_mask)?;
        if !wants_remainder {
            return e.add(quotient, minus_one_if_high);
        }
        let correction = e.mask(b, minus_one_if_high)?;
        e.add(remainder, correction)
    }

    /// Long division, in which every product and difference is exact. A product with the reciprocal alone would be
    /// off by one for many whole quotients.
    pub(super) fn float_floor_division(&mut self, wants_remainder: bool) -> Lowered {
        let (e, a, b) = (&mut *self.emit, self.inputs[0], self.inputs[1]);
        let (reciprocal, head) = (e.unary(Unary::Reciprocal, b)?, leading_bits(e, b, 12)?);
        let (tail, estimate) = (e.sub(b, head)?, e.mul(a, reciprocal)?);
        let (mut remainder, mut quotient) = (a, e.scalar(DType::F32, 0));
        for _ in 0..FLOAT_ROUNDS {
            let ratio = e.mul(remainder, reciprocal).and_then(|ratio| leading_bits(e, ratio, 11))?;
            let digit = e.add(ratio, 0.5).and_then(|raised| e.unary(Unary::Floor, raised))?;
            // From 2^23 up, adding one half can reach the next whole number.
            let digit = e
                .unary(Unary::Floor, ratio)
                .and_then(|floor| e.equal(floor, ratio))
                .and_then(|is_whole| e.select(is_whole, ratio, digit))?;
            for part in [head, tail] {
                remainder = e.mul(digit, part).and_then(|product| e.sub(remainder, product))?;
            }
            quotient = e.add(quotient, digit)?;
        }
        // This also covers an infinite divisor.
        let (size, limit) = (e.unary(Unary::Abs, a)?, e.unary(Unary::Abs, b)?);
        let is_proper = e.greater(limit, size)?;
        let (remainder, quotient) = (e.select(is_proper, a, remainder)?, e.select(is_proper, 0.0, quotient)?);

        let (is_below, is_above, is_positive) =
            (e.greater(0.0, remainder)?, e.greater(remainder, 0.0)?, e.greater(b, 0.0)?);
        let is_high = e.select(is_positive, is_below, is_above)?;
        if wants_remainder {
            return e.add(remainder, b).and_then(|corrected| e.select(is_high, corrected, remainder));
        }
        let floor = e.sub(quotient, 1.0).and_then(|lower| e.select(is_high, lower, quotient))?;
        e.equal(floor, floor).and_then(|is_number| e.select(is_number, floor, estimate))
    }

    /// LiteRT multiplies the dividend, shifted up as far as it goes, by a fixed-point reciprocal.
    pub(super) fn quantized_division(&mut self) -> Lowered {
        let scale = Scale::nearest(
            f64::from(self.affine(0)?.scale)
                / f64::from(self.affine(1)?.scale)
                / f64::from(self.output_affine()?.scale),
        );
        ensure!(scale.is_valid(), "its scales need a factor of 2^29 or more");
        let (dividend, divisor, e) = (self.centred(0)?, self.centred(1)?, &mut *self.emit);
        // INTDIV makes a divisor of zero unpredictable.
        let size = e.unary(Unary::Abs, divisor)?;
        let dividend = e.binary(Binary::IntDiv, divisor, size).and_then(|sign| e.mul(dividend, sign))?;
        let (normalized_divisor, divisor_shift) = normalize(e, size, size)?;
        let digits = e.shift_right(dividend, 31).and_then(|sign| e.binary(Binary::BitwiseXor, dividend, sign))?;
        let (normalized, dividend_shift) = normalize(e, dividend, digits)?;
        let quotient =
            e.half_reciprocal(normalized_divisor).and_then(|reciprocal| e.mul_fraction(normalized, reciprocal))?;
        let scaled = e.mul_fraction(quotient, scale.multiplier)?;

        // The shift may be 32, so its first bit is taken apart. Any shift below 2 saturates anyway.
        let shift = e
            .sub(dividend_shift, divisor_shift)
            .and_then(|shift| e.add(shift, scale.shift - 2))
            .and_then(|shift| e.clamp(shift, [1.0, 31.0]))?;
        let halved = e
            .shift_right(scaled, 31)
            .and_then(|sign| e.add(scaled, sign))
            .and_then(|nudged| e.shift_right(nudged, 1))?;
        let steps = e.shift_right_rounding(halved, shift)?;
        self.encode(steps, Rescaling::unit())
    }
}

/// `x` shifted left by the headroom of `digits`, and that shift.
fn normalize(e: &mut Emitter, x: ValueId, digits: ValueId) -> Result<(ValueId, ValueId), Reason> {
    let shift = e.headroom(digits)?;
    Ok((e.shift_left(x, shift)?, shift))
}

/// The nearest float with so many significant bits, by Veltkamp's splitting.
fn leading_bits(e: &mut Emitter, x: ValueId, bits: i32) -> Lowered {
    let raised = e.mul(x, (1 << (24 - bits)) + 1)?;
    e.sub(raised, x).and_then(|excess| e.sub(raised, excess))
}
