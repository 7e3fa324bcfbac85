//! Comparison, LogicalBinary, Select and Cast.

use layer_graph::{Comparison, LogicalOperation};
use tensor::DType;
use tensor::fixed_point::Scale;
use tosa_ir::{Binary, Unary};

use super::Mapping;
use crate::emit::Lowered;

impl Mapping<'_> {
    pub(super) fn comparison(&mut self, comparison: Comparison) -> Lowered {
        let (a, b) = (self.comparable(0)?, self.comparable(1)?);
        match comparison {
            Comparison::Equal => self.emit.equal(a, b),
            Comparison::NotEqual => self.emit.equal(a, b).and_then(|equal| self.emit.unary(Unary::LogicalNot, equal)),
            Comparison::Greater => self.emit.greater(a, b),
            Comparison::GreaterOrEqual => self.emit.binary(Binary::GreaterEqual, a, b),
            Comparison::Less => self.emit.greater(b, a),
            Comparison::LessOrEqual => self.emit.binary(Binary::GreaterEqual, b, a),
        }
    }

    /// LiteRT compares quantized tensors as real values, rounded to 256ths.
    fn comparable(&mut self, input: usize) -> Lowered {
        let x = self.inputs[input];
        match (self.dtype(), self.layer.input(0).is_quantized() || self.layer.input(1).is_quantized()) {
            (DType::F32, _) => Ok(x),
            (DType::Bool | DType::I8 | DType::I16 | DType::I32, false) => self.emit.cast(x, DType::I32),
            (DType::I8 | DType::I16, true) => {
                let own = self.affine(input)?;
                let shifted = self.emit.raised(x, own.zero_point, 8)?;
                self.emit.scale(shifted, Scale::nearest(own.scale.into()))
            }
            _ => self.unsupported(),
        }
    }

    pub(super) fn logical(&mut self, operation: LogicalOperation) -> Lowered {
        let op = if operation == LogicalOperation::And { Binary::LogicalAnd } else { Binary::LogicalOr };
        self.emit.binary(op, self.inputs[0], self.inputs[1])
    }

    pub(super) fn select(&mut self) -> Lowered {
        self.emit.select(self.inputs[0], self.inputs[1], self.inputs[2])
    }

    /// As in C, on stored values: floats lose their fraction, and integers their high bits.
    pub(super) fn cast(&mut self) -> Lowered {
        let (from, to, e) = (self.layer.input(0).dtype, self.layer.output().dtype, &mut *self.emit);
        let (mut x, working) = (self.inputs[0], self.layer.output().working_dtype());
        match from {
            _ if from == to => return Ok(x),
            DType::F16 | DType::F32 if to.is_float() => {}
            _ if to == DType::F16 => return self.unsupported(),
            DType::U8 => x = e.centre(x, -128)?,
            DType::Bool if to.is_float() => x = e.cast(x, DType::I8)?,
            DType::F32 if to == DType::Bool => {
                return e.equal(x, 0.0).and_then(|zero| e.unary(Unary::LogicalNot, zero));
            }
            DType::F32 if !to.is_float() => {
                let (is_negative, up, down) = (e.greater(0.0, x)?, e.unary(Unary::Ceil, x)?, e.unary(Unary::Floor, x)?);
                let whole = e.select(is_negative, up, down)?;
                let shifted = if to == DType::U8 { e.sub(whole, 128.0)? } else { whole };
                return e.cast(shifted, working);
            }
            DType::Bool | DType::I8 | DType::I16 | DType::I32 | DType::I64 => {}
            _ => return self.unsupported(),
        }
        let converted = e.cast(x, working)?;
        if to == DType::U8 { e.binary(Binary::BitwiseXor, converted, -128) } else { Ok(converted) }
    }
}
