//! ElementwiseBinary.

use kernels::{LaneOp, Nan};
use layer_graph::BinaryOperation;
use tensor::DType;
use tensor::fixed_point::Rounding;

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
            (DType::I32, FloorDiv) => LaneOp::FloorDiv,
            (DType::I32, FloorMod) => {
                let quotient = self.draft.ints(LaneOp::FloorDiv, &operands);
                let multiple = self.draft.ints(LaneOp::WrappingMul, &[quotient, operands[1]]);
                return Ok(self.draft.ints(LaneOp::WrappingSub, &[operands[0], multiple]));
            }
            (DType::I32, SqDiff) => {
                let difference = self.draft.ints(LaneOp::Sub, &operands);
                return Ok(self.draft.ints(LaneOp::WrappingMul, &[difference; 2]));
            }
            (DType::I8, Add | Sub) => {
                let (aligned, unit) = self.aligned(20)?;
                let sum = self.draft.ints(if operation == Add { LaneOp::Add } else { LaneOp::Sub }, &aligned);
                return self.requantize(sum, unit);
            }
            (DType::I8, SqDiff) => {
                let (aligned, unit) = self.aligned(7)?;
                let difference = self.draft.ints(LaneOp::Sub, &aligned);
                let square = self.draft.ints(LaneOp::WrappingMul, &[difference; 2]);
                return self.requantize(square, unit * unit);
            }
            (DType::I8, Mul) => {
                let ((a, a_scale), (b, b_scale)) = (self.centred(0)?, self.centred(1)?);
                let product = self.draft.ints(LaneOp::WrappingMul, &[a, b]);
                return self.requantize(product, a_scale * b_scale);
            }
            (DType::I8, Div) => {
                let ((a, a_scale), (b, b_scale)) = (self.centred(0)?, self.centred(1)?);
                let scale = multiplier(a_scale / (b_scale * self.output_scale()?))?;
                let quotient = self.draft.ints(LaneOp::ScaledDiv(scale), &[a, b]);
                let bounded = self.draft.saturate(quotient, DType::I16);
                return self.encode(bounded);
            }
            // LiteRT has no quantized power. Arm NN computes it on real values.
            (DType::I8, Power) => {
                let reals = [self.real(0)?, self.real(1)?];
                let power = self.draft.floats(LaneOp::Pow, &reals);
                let (is_number, zero) =
                    (self.draft.map(LaneOp::FloatEqual, &[power; 2], DType::Bool), self.draft.float(0.0));
                let number = self.draft.floats(LaneOp::Select, &[is_number, power, zero]);
                return self.quantize_floats(number);
            }
            _ => return self.unsupported(),
        };
        Ok(self.draft.map(op, &operands, dtype))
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
