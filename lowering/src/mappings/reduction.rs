use layer_graph::{Axes, ReduceOperation};
use tensor::fixed_point::Rounding;
use tensor::{DType, Tensor, TensorType, Window};
use tosa_ir::{NanMode, Op, Reduction, ValueId};

use super::Mapping;
use crate::emit::{Lowered, Rescaling};

/// The largest kernel of level 8K.
const MAX_KERNEL: usize = 8192;

impl Mapping<'_> {
    pub(super) fn mean(&mut self, axes: &Axes) -> Lowered {
        let count = axes.count(&self.layer.input(0).shape);
        match self.dtype() {
            DType::F32 => {
                let sum = self.reduce_axes(self.inputs[0], Reduction::Sum, axes)?;
                self.emit.mul(sum, (count as f32).recip())
            }
            DType::I8 => {
                let (sum, scale) = (self.sum_of_steps(axes)?, self.output_multiplier(self.affine(0)?.scale.into())?);
                self.encode(
                    sum,
                    Rescaling::by(if scale.is_valid() { scale.divided_by(count) } else { scale }, Rounding::Double),
                )
            }
            _ => self.unsupported(),
        }
    }

    pub(super) fn reduce(&mut self, operation: ReduceOperation, axes: &Axes) -> Lowered {
        use ReduceOperation::*;
        let is_plain = !self.layer.input(0).is_quantized();
        let reduction = match (operation, self.dtype()) {
            (Mean, _) => return self.mean(axes),
            (Sum, DType::I8) => {
                let sum = self.sum_of_steps(axes)?;
                return self.requantize(sum, self.affine(0)?.scale.into());
            }
            (Sum, DType::I32 | DType::F32) if is_plain => Reduction::Sum,
            (Prod, DType::F32) => Reduction::Product,
            (Max, DType::Bool) => Reduction::Any,
            (Min, DType::Bool) => Reduction::All,
            (Max, DType::I8 | DType::I16 | DType::I32 | DType::F32) => Reduction::Max(NanMode::Propagate),
            (Min, DType::I8 | DType::I16 | DType::I32 | DType::F32) => Reduction::Min(NanMode::Propagate),
            _ => return self.unsupported(),
        };
        self.reduce_axes(self.inputs[0], reduction, axes)
    }

    /// The int32 sum of an 8-bit input less its zero point. Over an image, that is a convolution with ones, which an
    /// NPU runs much faster than a reduction.
    fn sum_of_steps(&mut self, axes: &Axes) -> Lowered {
        let (x, zero_point) = (self.inputs[0], self.affine(0)?.zero_point);
        match self.layer.input(0).shape[..] {
            [_, height, width, channels] if axes.axes == [1, 2] && height.max(width) <= MAX_KERNEL => {
                let ones = Tensor::new([height, width, channels, 1], &vec![1i8; height * width * channels]);
                let operands = [
                    x,
                    self.emit.constant(ones),
                    self.emit.constant(Tensor::zeros(TensorType::new(DType::I32, [channels]))),
                ];
                self.convolve(Op::DepthwiseConv2d, operands, [zero_point, 0], &[height, width].map(Window::dense))
            }
            _ => {
                let steps = self.emit.centre(x, zero_point)?;
                self.reduce_axes(steps, Reduction::Sum, axes)
            }
        }
    }

    fn reduce_axes(&mut self, x: ValueId, reduction: Reduction, axes: &Axes) -> Lowered {
        axes.axes.iter().try_fold(x, |x, &axis| {
            if self.emit.shape(x)[axis] == 1 { Ok(x) } else { self.emit.reduce(x, reduction, axis) }
        })
    }
}
