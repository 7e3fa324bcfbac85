//! Comparison, LogicalBinary, Select and Cast.

use kernels::LaneOp;
use layer_graph::{Comparison, LogicalOperation};
use tensor::DType::{self, Bool, F32, I8, I16, I32, I64, U8};

use super::{Built, Workload};

impl Workload<'_> {
    pub fn comparison(&mut self, comparison: Comparison) -> Built {
        use Comparison::*;
        let is_quantized = (0..2).any(|input| self.layer.input(input).is_quantized());
        let (mut operands, [equal, greater, at_least]) = (
            [self.inputs[0], self.inputs[1]],
            match self.dtype() {
                F32 => [LaneOp::FloatEqual, LaneOp::FloatGreater, LaneOp::FloatGreaterEqual],
                dtype @ (Bool | I8 | I16 | I32) if dtype != I32 || !is_quantized => {
                    [LaneOp::Equal, LaneOp::Greater, LaneOp::GreaterEqual]
                }
                _ => return self.unsupported(),
            },
        );
        if is_quantized {
            // LiteRT compares real values, rounded to 256ths.
            operands = [self.in_units(0, 8, 1.0)?, self.in_units(1, 8, 1.0)?];
        }
        if matches!(comparison, Less | LessOrEqual) {
            operands.reverse();
        }
        let op = match comparison {
            Equal | NotEqual => equal,
            Greater | Less => greater,
            GreaterOrEqual | LessOrEqual => at_least,
        };
        let (holds, one) = (self.draft.map(op, &operands, Bool), self.draft.int(1));
        Ok(if comparison == NotEqual { self.draft.map(LaneOp::Xor, &[holds, one], Bool) } else { holds })
    }

    pub fn logical(&mut self, operation: LogicalOperation) -> Built {
        if self.dtype() != Bool {
            return self.unsupported();
        }
        Ok(self.draft.map(
            if operation == LogicalOperation::And { LaneOp::And } else { LaneOp::Or },
            &self.inputs,
            Bool,
        ))
    }

    pub fn select(&mut self) -> Built {
        match self.layer.output().working_dtype() {
            dtype @ (Bool | I8 | I16 | I32 | F32) => Ok(self.draft.map(LaneOp::Select, &self.inputs, dtype)),
            _ => self.unsupported(),
        }
    }

    /// As in C, on stored values. Floats that do not fit saturate.
    pub fn cast(&mut self) -> Built {
        let to = self.layer.output().dtype;
        if matches!((self.dtype(), to), (DType::F16, F32) | (F32, DType::F16)) {
            let wide = self.draft.widen(self.inputs[0]);
            return Ok(self.draft.narrow(wide, to));
        }
        let (input, output, d) = (self.layer.input(0), self.layer.output(), &mut *self.draft);
        let (x, to): (_, DType) = (self.inputs[0], output.working_dtype());
        if ![input, output].iter().all(|info| matches!(info.dtype, Bool | I8 | U8 | I16 | I32 | I64 | F32)) {
            return self.unsupported();
        }
        let [zero, one] = [0, 1].map(|value| d.int(value));
        Ok(match (input.dtype, to) {
            (F32, F32) => x,
            (F32, Bool) => {
                let is_zero = d.map(LaneOp::FloatEqual, &[x, zero], Bool);
                d.map(LaneOp::Xor, &[is_zero, one], Bool)
            }
            (F32, _) => {
                let (size, sign) = (d.magnitude(x), d.with_floats(LaneOp::And, x, &[-0.0]));
                let whole = d.floats(LaneOp::Floor, &[size]);
                let signed = d.floats(LaneOp::Or, &[whole, sign]);
                let working = d.with_floats(LaneOp::FloatAdd, signed, &[output.working_offset() as f32]);
                let integer = d.ints(LaneOp::ToInteger, &[working]);
                d.saturate(integer, to)
            }
            (_, _) => {
                let stored = d.offset(x, -input.working_offset());
                match to {
                    F32 => d.floats(LaneOp::ToFloat, &[stored]),
                    Bool => d.map(LaneOp::Select, &[stored, one, zero], Bool),
                    _ => {
                        let working = d.offset(stored, output.working_offset());
                        d.wrap(working, to)
                    }
                }
            }
        })
    }
}
