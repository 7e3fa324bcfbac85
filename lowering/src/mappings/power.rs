//! Power. On floats it means C's `powf`, while TOSA's POW is defined only for positive, finite bases.

use tensor::DType;
use tosa_ir::{Binary, Unary, ValueId};

use super::Mapping;
use crate::emit::{Emitter, Lowered};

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

    /// By squaring, from the exponent's highest bit, so that no step overflows unless the result does. Beyond 31 only the
    /// powers of -1, 0 and 1 fit, so only parity counts.
    pub(super) fn integer_power(&mut self) -> Lowered {
        let (x, y) = (self.inputs[0], self.inputs[1]);
        if let Some(exponent) = self.small_exponent() {
            return self.whole_power(x, exponent);
        }
        let e = &mut *self.emit;
        let limit = e.mask(y, 1).and_then(|parity| e.add(parity, 32))?;
        // A negative exponent has no result, and neither has a negative shift.
        let (bounded, deficit) = (e.min(y, limit)?, e.min(y, 0)?);
        let (exponent, mut power) = (e.shift_right(bounded, deficit)?, e.scalar(DType::I32, 1));
        for bit in (0..6).rev() {
            let is_set = e.mask(exponent, 1 << bit).and_then(|set| e.greater(set, 0))?;
            let factor = e.select(is_set, x, 1)?;
            power = times(e, factor, power).and_then(|product| times(e, product, power))?;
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
        let square = times(self.emit, root, root)?;
        if exponent.is_multiple_of(2) { Ok(square) } else { times(self.emit, square, x) }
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

/// A product that is unpredictable if integers overflow, which MUL only is when it shifts. The square of `root` is a
/// factor of the final result, so doubling it overflows no sooner than that does.
fn times(emit: &mut Emitter, x: ValueId, root: ValueId) -> Lowered {
    if emit.dtype(x) != DType::I32 {
        return emit.mul(x, root);
    }
    let twice = emit.add(root, root)?;
    emit.mul_shifted(x, twice, 1)
}

fn is_whole_number(emit: &mut Emitter, x: ValueId) -> Lowered {
    let floor = emit.unary(Unary::Floor, x)?;
    emit.equal(floor, x)
}
