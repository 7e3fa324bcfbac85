//! Power. On floats it means C's `powf`, while TOSA's POW is defined only for positive, finite bases.

use tosa_ir::{Binary, Unary, ValueId};

use super::Mapping;
use crate::emit::Lowered;

/// The largest constant exponent that becomes multiplications.
const MAX_UNROLLED_EXPONENT: f64 = 16.0;

impl Mapping<'_> {
    pub(super) fn power(&mut self) -> Lowered {
        let (x, y) = (self.inputs[0], self.inputs[1]);
        if let Some(exponent) = self.small_exponent() {
            return self.whole_power(x, exponent);
        }
        let base = self.emit.unary(Unary::Abs, x)?;
        let magnitude = self.power_of_magnitude(base, y)?;
        let e = &mut *self.emit;

        // The sign is negative for odd powers of a negative base; the reciprocal finds -0.
        let (is_whole, half) = (is_whole_number(e, y)?, e.mul(y, 0.5)?);
        let is_even = is_whole_number(e, half)?;
        let (is_odd, reciprocal) = (e.binary(Binary::LogicalXor, is_whole, is_even)?, e.unary(Unary::Reciprocal, x)?);
        let signed = e.add(x, reciprocal)?;
        let has_sign = e.greater(0.0, signed)?;
        let (flips, negated) = (e.binary(Binary::LogicalAnd, has_sign, is_odd)?, e.negate(magnitude)?);
        let power = e.select(flips, negated, magnitude)?;

        // A fractional power of a negative, finite base has no value.
        let (is_negative, is_finite) = (e.greater(0.0, x)?, e.greater(f32::INFINITY, base)?);
        let needs_whole = e.binary(Binary::LogicalAnd, is_negative, is_finite)?;
        let if_whole = e.select(is_whole, power, f32::NAN)?;
        e.select(needs_whole, if_whole, power)
    }

    /// By squaring, for each bit of the exponent. Beyond 30 only the powers of -1, 0 and 1 fit, so only parity counts.
    pub(super) fn integer_power(&mut self) -> Lowered {
        if let Some(exponent) = self.small_exponent() {
            return self.whole_power(self.inputs[0], exponent);
        }
        let (e, mut square) = (&mut *self.emit, self.inputs[0]);
        let limit = e.mask(self.inputs[1], 1).and_then(|parity| e.add(parity, 30))?;
        let (exponent, mut power) = (e.min(self.inputs[1], limit)?, e.scalar(tensor::DType::I32, 1));
        for bit in 0..5 {
            let factor = e
                .mask(exponent, 1 << bit)
                .and_then(|set| e.greater(set, 0))
                .and_then(|is_set| e.select(is_set, square, 1))?;
            (power, square) = (e.mul(power, factor)?, e.mul(square, square)?);
        }
        Ok(power)
    }

    fn small_exponent(&self) -> Option<u32> {
        let [exponent] = self.emit.builder.contents(self.inputs[1])?.floats()[..] else { return None };
        (exponent.fract() == 0.0 && (1.0..=MAX_UNROLLED_EXPONENT).contains(&exponent)).then_some(exponent as u32)
    }

    /// By repeated squaring.
    fn whole_power(&mut self, x: ValueId, exponent: u32) -> Lowered {
        if exponent == 1 {
            return Ok(x);
        }
        let root = self.whole_power(x, exponent / 2)?;
        let square = self.emit.mul(root, root)?;
        if exponent.is_multiple_of(2) { Ok(square) } else { self.emit.mul(square, x) }
    }

    /// POW where it is defined. Elsewhere `e^(y ln base)` has the right limits, but for `base^0` and `1^y`.
    fn power_of_magnitude(&mut self, base: ValueId, y: ValueId) -> Lowered {
        let e = &mut *self.emit;
        let logarithm = e.unary(Unary::Log, base)?;
        let exponent = e.mul(y, logarithm)?;
        let size = e.unary(Unary::Abs, exponent)?;
        let is_ordinary = e.greater(f32::INFINITY, size)?;
        let (safe_base, safe_y) = (e.select(is_ordinary, base, 1.0)?, e.select(is_ordinary, y, 1.0)?);
        let (ordinary, limit) = (e.binary(Binary::Pow, safe_base, safe_y)?, e.unary(Unary::Exp, exponent)?);

        let (is_zeroth, is_unit) = (e.equal(y, 0.0)?, e.equal(base, 1.0)?);
        let is_one = e.binary(Binary::LogicalOr, is_zeroth, is_unit)?;
        let uses_pow = e.binary(Binary::LogicalOr, is_ordinary, is_one)?;
        e.select(uses_pow, ordinary, limit)
    }
}

fn is_whole_number(emit: &mut crate::emit::Emitter, x: ValueId) -> Lowered {
    let floor = emit.unary(Unary::Floor, x)?;
    emit.equal(floor, x)
}
