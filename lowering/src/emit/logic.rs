//! Choices and bit fields of integers. The Ethos-U55 has no operators for them, so there they are arithmetic.

use tensor::DType;
use tosa_ir::verify::Npu;
use tosa_ir::{Binary, Unary, ValueId};

use super::{Emitter, Lowered, Operand};

impl Emitter {
    fn has_logic(&self) -> bool {
        self.npu() != Some(Npu::EthosU55)
    }

    /// `x`, but `replacement` where the int32s `a` and `b` are equal. They are less than 2^31 apart.
    pub fn replace_where_equal(
        &mut self,
        x: ValueId,
        (a, b): (ValueId, impl Into<Operand>),
        replacement: impl Into<Operand>,
    ) -> Lowered {
        if self.has_logic() {
            return self.equal(a, b).and_then(|is_equal| self.select(is_equal, replacement, x));
        }
        let replacement = match replacement.into() {
            Operand::Value(value) => self.centre(value, 0)?.into(),
            number => number,
        };
        let distance = self.sub(a, b).and_then(|difference| self.unary(Unary::Abs, difference))?;
        let (differs, wide) = (self.min(distance, 1)?, self.centre(x, 0)?);
        let (kept, is_equal) = (self.mul(wide, differs)?, self.sub(1, differs)?);
        let chosen = self.mul(is_equal, replacement).and_then(|replaced| self.add(kept, replaced))?;
        self.narrowed(chosen, self.dtype(x))
    }

    /// The lowest `count` bits of int32s.
    pub fn low_bits(&mut self, x: ValueId, count: i32) -> Lowered {
        if self.has_logic() {
            return self.mask(x, (1 << count) - 1);
        }
        let rest = self.shift_right(x, count).and_then(|high| self.shift_left(high, count))?;
        self.sub(x, rest)
    }

    /// 1 or -1 in int32, for a `sign` of 0 or -1.
    pub fn unit_of(&mut self, sign: ValueId) -> Lowered {
        if self.has_logic() {
            return self.binary(Binary::BitwiseOr, sign, 1);
        }
        self.add(sign, sign).and_then(|twice| self.add(twice, 1))
    }

    /// `x` in int32 where `sign` is 0, and its complement where `sign` is -1.
    pub fn complement_by(&mut self, x: ValueId, sign: ValueId) -> Lowered {
        if self.has_logic() {
            return self.binary(Binary::BitwiseXor, x, sign);
        }
        let signed = self.unit_of(sign).and_then(|unit| self.mul(x, unit))?;
        self.add(signed, sign)
    }

    /// `-1 - x` in int8 or int16.
    pub fn complement(&mut self, x: ValueId) -> Lowered {
        if self.has_logic() {
            return self.unary(Unary::BitwiseNot, x);
        }
        let complement = self.centre(x, 0).and_then(|wide| self.sub(-1, wide))?;
        self.narrowed(complement, self.dtype(x))
    }

    /// An int16 as two int8s, for `256 * high + low + 128`.
    pub fn split_bytes(&mut self, x: ValueId) -> Result<[ValueId; 2], layer_graph::Reason> {
        if self.has_logic() {
            let (high, low) = (self.shift_right(x, 8)?, self.binary(Binary::BitwiseXor, x, 128)?);
            return Ok([self.cast(high, DType::I8)?, self.cast(low, DType::I8)?]);
        }
        let wide = self.centre(x, 0)?;
        let (high, low) = (self.shift_right(wide, 8)?, self.low_bits(wide, 8).and_then(|low| self.sub(low, 128))?);
        Ok([self.narrowed(high, DType::I8)?, self.narrowed(low, DType::I8)?])
    }
}
