//! Operators on two tensors, with no int32 tensor left between their RESCALEs.

use layer_graph::BinaryOperation;
use tensor::fixed_point::Rounding;
use tensor::{DType, Window};
use tosa_ir::verify::Npu;
use tosa_ir::{Binary, Op, ValueId};

use super::{Form, Mapping};
use crate::emit::{Lowered, MAXIMUM, MINIMUM, Rescaling};

/// The Ethos-U55 scales both inputs of a sum only by whole numbers of 16 bits.
const SHORT_BITS: i32 = 14;

impl Mapping<'_> {
    pub(super) fn fusable_binary(&mut self, operation: BinaryOperation) -> Form {
        use BinaryOperation::*;
        match (self.dtype(), operation) {
            (DType::I8 | DType::I16, Maximum | Minimum) => {
                let op = if operation == Maximum { MAXIMUM } else { MINIMUM };
                self.extreme(op, [self.inputs[0], self.inputs[1]]).map(Some)
            }
            // An aligned input is within 255 * 64, so the difference fits 16 bits.
            (DType::I8, SqDiff) => {
                let sum = self.sum(operation)?;
                let [a, b] = [self.align(&sum, 0)?, self.align(&sum, 1)?];
                let difference = self.emit.sub(a, b).and_then(|wide| self.emit.narrowed(wide, DType::I16))?;
                let square = self.emit.mul(difference, difference)?;
                self.requantize(square, sum.unit).map(Some)
            }
            (DType::I8, Add | Sub) if self.emit.npu() == Some(Npu::EthosU55) => self.on_one_scale(operation),
            (DType::I8, Mul) => {
                let first = usize::from(self.emit.builder.contents(self.inputs[0]).is_some());
                self.scaled_product(self.inputs[first], first).map(Some)
            }
            _ => Ok(None),
        }
    }

    pub(super) fn prelu_by_sides(&mut self) -> Form {
        let dtypes = (self.dtype(), self.emit.dtype(self.inputs[1]));
        if !matches!(dtypes, (DType::I8 | DType::I16, DType::I8 | DType::I16)) {
            return Ok(None);
        }
        self.by_sides(|mapping, below| mapping.scaled_product(below, 0)).map(Some)
    }

    pub(super) fn leaky_relu_by_sides(&mut self, alpha: f32) -> Form {
        if self.dtype() != DType::I16 {
            return Ok(None);
        }
        let zero_point = self.affine(0)?.zero_point;
        let leak = |mapping: &mut Self, below| {
            mapping.emit.centre(below, zero_point).and_then(|steps| mapping.leaked(steps, alpha))
        };
        self.by_sides(leak).map(Some)
    }

    /// A rectifier as the sum of its two sides, one of which is always zero. `leak` gets the input's codes with those
    /// above zero made zero, and gives the output's.
    fn by_sides(&mut self, leak: impl FnOnce(&mut Self, ValueId) -> Lowered) -> Lowered {
        let (x, dtype, input, zero) = (self.inputs[0], self.dtype(), self.affine(0)?, self.output_affine()?.zero_point);
        let scale = self.output_multiplier(input.scale.into())?;
        let above = if dtype == DType::I8 && self.layer.output().working_dtype() == dtype && scale.is_valid() {
            let code = |code: i32| scale.apply((code - input.zero_point).max(0), Rounding::Double) + i64::from(zero);
            self.emit.tabulate(x, code)?
        } else {
            let above = self.emit.clamp(x, [input.zero_point.into(), dtype.highest() as f64])?;
            self.emit.centre(above, input.zero_point).and_then(|steps| self.requantize(steps, input.scale.into()))?
        };
        let origin = self.emit.scalar(dtype, input.zero_point);
        let below = self.extreme(MINIMUM, [x, origin]).and_then(|below| leak(self, below))?;
        let (above, below) = (self.emit.centre(above, zero)?, self.emit.centre(below, zero)?);
        let steps = self.emit.add(above, below)?;
        self.encode(steps, Rescaling::unit())
    }

    fn extreme(&mut self, op: Binary, [a, b]: [ValueId; 2]) -> Lowered {
        let (wide, other) = (self.emit.centre(a, 0)?, self.emit.centre(b, 0)?);
        self.emit.binary(op, wide, other).and_then(|extreme| self.emit.narrowed(extreme, self.emit.dtype(a)))
    }

    /// The output's codes for `x`, which is quantized as input `index`, times the other input.
    ///
    /// A MUL takes zero points only from RESCALEs by exactly one. The Ethos-U55 reads a constant operand anew for
    /// each pixel, so there a factor for each channel is a depthwise convolution.
    fn scaled_product(&mut self, x: ValueId, index: usize) -> Lowered {
        let (own, other, factors) = (self.affine(index)?, self.affine(1 - index)?, self.inputs[1 - index]);
        let (shape, count) = (self.emit.shape(x), self.emit.shape(factors).count());
        let is_by_channel = self.emit.builder.contents(factors).is_some()
            && (self.emit.dtype(x), self.emit.dtype(factors)) == (DType::I8, DType::I8)
            && matches!(shape[..], [_, _, _, channels] if channels == count)
            && self.emit.shape(factors).last() == Some(&count);
        let product = if is_by_channel && self.emit.npu() == Some(Npu::EthosU55) {
            let zeros = self.emit.zero_bias(count);
            let operands = [x, self.emit.reshape(factors, [1, 1, count, 1])?, zeros];
            self.convolve(Op::DepthwiseConv2d, operands, [own.zero_point, other.zero_point], &[Window::POINT; 2])?
        } else {
            let (steps, factors) = (self.emit.centre(x, own.zero_point)?, self.centred(1 - index)?);
            self.emit.mul(steps, factors)?
        };
        self.requantize(product, f64::from(own.scale) * f64::from(other.scale))
    }

    /// Inputs of one scale need fewer bits than LiteRT gives them, if the output's rounding can be matched.
    fn on_one_scale(&mut self, operation: BinaryOperation) -> Form {
        let (sum, affines) = (self.sum(operation)?, [self.affine(0)?, self.affine(1)?]);
        let shortened = (affines[0].scale == affines[1].scale).then(|| sum.output_scale_for(SHORT_BITS));
        let Some(scale) = shortened.flatten() else { return Ok(None) };
        let [a, b] = [0, 1].map(|input| self.emit.raised(self.inputs[input], affines[input].zero_point, SHORT_BITS));
        let combined = self.combine(operation, a?, b?)?;
        self.encode(combined, Rescaling::by(scale, Rounding::Double)).map(Some)
    }
}
