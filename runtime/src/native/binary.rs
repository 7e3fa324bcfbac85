//! ElementwiseBinary and Prelu.

use kernels::{LaneOp, Nan};
use layer_graph::BinaryOperation;
use tensor::DType;
use tensor::fixed_point::{self, Rounding};

use super::{Built, Workload, multiplier};
use crate::plan::NodeId;

impl Workload<'_> {
    pub fn binary(&mut self, operation: BinaryOperation) -> Built {
        use BinaryOperation::*;
        let (operands, dtype) = ([self.inputs[0], self.inputs[1]], self.dtype());
        let op = match (dtype, operation) {
            (DType::F32, Add) => LaneOp::FloatAdd,
            (DType::F32, Sub) => LaneOp::FloatSub,
            (DType::F32, Mul) => LaneOp::FloatMul,
            (DType::F32, Div) => LaneOp::FloatDiv,
            (DType::F32, Maximum) => LaneOp::FloatMax(Nan::Wins),
            (DType::F32, Minimum) => LaneOp::FloatMin(Nan::Wins),
            (DType::F32, Power) => LaneOp::Pow,
            (DType::F32, FloorDiv) => {
                return Ok(self.draft.scalar_floats(&operands, |a, b| (f64::from(a) / f64::from(b)).floor() as f32));
            }
            (DType::F32, FloorMod) => {
                let floored = |remainder: f32, b: f32| {
                    if remainder != 0.0 && (remainder < 0.0) != (b < 0.0) { remainder + b } else { remainder }
                };
                return Ok(self.draft.scalar_floats(&operands, move |a, b| floored(a % b, b)));
            }
            (DType::F32, SqDiff) => {
                let difference = self.draft.floats(LaneOp::FloatSub, &operands);
                return Ok(self.draft.floats(LaneOp::FloatMul, &[difference; 2]));
            }
            // LiteRT compares codes, whatever their scales.
            (DType::I8 | DType::I16 | DType::I32, Maximum) => LaneOp::Max,
            (DType::I8 | DType::I16 | DType::I32, Minimum) => LaneOp::Min,
            (DType::I32, _) if self.layer.input(0).is_quantized() => return self.unsupported(),
            (DType::I32, Add) => LaneOp::Add,
            (DType::I32, Sub) => LaneOp::Sub,
            (DType::I32, Mul) => LaneOp::WrappingMul,
            (DType::I32, Div) => LaneOp::Div,
            (DType::I32, FloorDiv) => return Ok(self.draft.scalar(&operands, dtype, |a, b, _| floor_division(a, b))),
            (DType::I32, FloorMod) => {
                return Ok(self
                    .draft
                    .scalar(&operands, dtype, |a, b, _| Some(a.wrapping_sub(floor_division(a, b)?.wrapping_mul(b)))));
            }
            (DType::I32, Power) => {
                return Ok(self.draft.scalar(&operands, dtype, |a, b, _| a.checked_pow(b.try_into().ok()?)));
            }
            (DType::I32, SqDiff) => {
                let difference = self.draft.ints(LaneOp::Sub, &operands);
                return Ok(self.draft.ints(LaneOp::WrappingMul, &[difference; 2]));
            }
            (DType::I8 | DType::I16, Add | Sub) => {
                let (aligned, unit) = self.aligned(if dtype == DType::I8 { 20 } else { 15 })?;
                let sum = self.draft.ints(if operation == Add { LaneOp::Add } else { LaneOp::Sub }, &aligned);
                return self.requantize(sum, unit);
            }
            (DType::I8, SqDiff) => {
                let (aligned, unit) = self.aligned(7)?;
                let difference = self.draft.ints(LaneOp::Sub, &aligned);
                let square = self.draft.ints(LaneOp::WrappingMul, &[difference; 2]);
                return self.requantize(square, unit * unit);
            }
            (DType::I8 | DType::I16, Mul) => {
                let ((a, a_scale), (b, b_scale)) = (self.centred(0)?, self.centred(1)?);
                let product = self.draft.ints(LaneOp::WrappingMul, &[a, b]);
                return self.requantize(product, a_scale * b_scale);
            }
            (DType::I8 | DType::I16, Div) => {
                let ((a, a_scale), (b, b_scale)) = (self.centred(0)?, self.centred(1)?);
                let scale = multiplier(a_scale / (b_scale * self.output_scale()?))?;
                let bounded = self.draft.scalar(&[a, b], DType::I32, move |a, b, _| {
                    Some(fixed_point::divide(a, b, scale)?.clamp(-1 << 16, 1 << 16))
                });
                return self.encode(bounded);
            }
            // LiteRT has neither of these. Arm NN computes them on real values.
            (DType::I8, Power | FloorDiv) => {
                let reals = [self.real(0)?, self.real(1)?];
                let function =
                    move |a: f32, b: f32| if operation == Power { libm::powf(a, b) } else { (a / b).floor() };
                let number = self.draft.scalar_floats(&reals, move |a, b| {
                    Some(function(a, b)).filter(|real| !real.is_nan()).unwrap_or(0.0)
                });
                return self.quantize_floats(number);
            }
            _ => return self.unsupported(),
        };
        Ok(self.draft.map(op, &operands, dtype))
    }

    pub fn prelu(&mut self) -> Built {
        let (operands, zero) = ([self.inputs[0], self.inputs[1]], self.draft.int(0));
        let (is_negative, sides) = match operands.map(|operand| self.draft.dtype(operand)) {
            [DType::F32, DType::F32] => (
                self.draft.ints(LaneOp::FloatGreater, &[zero, operands[0]]),
                [self.draft.floats(LaneOp::FloatMul, &operands), operands[0]],
            ),
            [DType::I8 | DType::I16, DType::I8 | DType::I16] => {
                let ((x, scale), (alpha, alpha_scale)) = (self.centred(0)?, self.centred(1)?);
                let product = self.draft.ints(LaneOp::WrappingMul, &[x, alpha]);
                (
                    self.draft.ints(LaneOp::Greater, &[zero, x]),
                    [self.requantize(product, scale * alpha_scale)?, self.requantize(x, scale)?],
                )
            }
            _ => return self.unsupported(),
        };
        Ok(self.draft.map(LaneOp::Select, &[is_negative, sides[0], sides[1]], self.dtype()))
    }

    /// Both inputs in one unit, which is `2^bits` times finer than twice the coarser scale; and that unit.
    fn aligned(&mut self, bits: i32) -> Result<([NodeId; 2], f64), layer_graph::Reason> {
        let scale = |input: usize| self.layer.input(input).working_affine().map(|affine| f64::from(affine.scale));
        let common = 2.0 * scale(0)?.max(scale(1)?);
        Ok(([self.in_units(0, bits, common)?, self.in_units(1, bits, common)?], common / f64::from(1 << bits)))
    }

    /// A quantized input in units of `whole / 2^bits`.
    pub fn in_units(&mut self, input: usize, bits: i32, whole: f64) -> Built {
        let (node, scale) = self.centred(input)?;
        let widened = self.draft.with_ints(LaneOp::WrappingMul, node, &[1 << bits]);
        Ok(self.draft.rescale(widened, &[multiplier(scale / whole)?], Rounding::Double))
    }
}

fn floor_division(a: i32, b: i32) -> Option<i32> {
    a.checked_div(b).map(|quotient| quotient - i32::from(a % b != 0 && (a ^ b) < 0))
}
