use layer_graph::{Axes, CumSum, ReduceOperation, ensure};
use tensor::fixed_point::{Rounding, Scale};
use tensor::{DType, Shape, Tensor, Window};
use tosa_ir::{Binary, NanMode, Op, Reduction, ValueId};

use super::Mapping;
use crate::emit::{Lowered, Rescaling};

/// The largest kernel of level 8K.
const MAX_KERNEL: usize = 8192;
/// Each factor of a quantized product takes two operators.
const MAX_FACTORS: usize = 1 << 16;

impl Mapping<'_> {
    pub(super) fn mean(&mut self, axes: &Axes) -> Lowered {
        let count = axes.count(&self.layer.input(0).shape);
        match self.dtype() {
            DType::F32 => {
                let sum = self.reduce_axes(self.inputs[0], Reduction::Sum, axes)?;
                self.emit.mul(sum, (count as f32).recip())
            }
            DType::I32 if !self.layer.input(0).is_quantized() => {
                let sum = self.reduce_axes(self.inputs[0], Reduction::Sum, axes)?;
                self.emit.binary(Binary::IntDiv, sum, count as i32)
            }
            DType::I8 | DType::I16 => {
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
            (Prod, DType::I8 | DType::I16) => return self.quantized_product(axes),
            (Sum, DType::I8 | DType::I16) => {
                let sum = self.sum_of_steps(axes)?;
                return self.requantize(sum, self.affine(0)?.scale.into());
            }
            (Sum, DType::I32 | DType::F32) if is_plain => Reduction::Sum,
            (Prod, DType::I32 | DType::F32) if is_plain => Reduction::Product,
            (Max, DType::Bool) => Reduction::Any,
            (Min, DType::Bool) => Reduction::All,
            (Max, DType::I8 | DType::I16 | DType::I32 | DType::F32) => Reduction::Max(NanMode::Propagate),
            (Min, DType::I8 | DType::I16 | DType::I32 | DType::F32) => Reduction::Min(NanMode::Propagate),
            _ => return self.unsupported(),
        };
        self.reduce_axes(self.inputs[0], reduction, axes)
    }

    /// In as many rounds as the axis has bits, each of which doubles the length of the sums.
    pub(super) fn cumulative_sum(&mut self, &CumSum { axis, exclusive, reverse }: &CumSum) -> Lowered {
        if !matches!(self.dtype(), DType::I32 | DType::F32) || self.layer.input(0).is_quantized() {
            return self.unsupported();
        }
        let (e, extent) = (&mut *self.emit, self.layer.input(0).shape[axis]);
        let terms = e.displace(self.inputs[0], axis, exclusive.into(), reverse)?;
        (0..extent.next_power_of_two().ilog2()).try_fold(terms, |sums, round| {
            e.displace(sums, axis, 1 << round, reverse).and_then(|earlier| e.add(sums, earlier))
        })
    }

    /// LiteRT rescales after each factor, by the same share of the whole scale.
    fn quantized_product(&mut self, axes: &Axes) -> Lowered {
        let (shape, count) = (&self.layer.input(0).shape, axes.count(&self.layer.input(0).shape));
        let share = Scale::nearest(
            f64::from(self.affine(0)?.scale) / libm::pow(self.output_affine()?.scale.into(), 1.0 / count as f64),
        )
        .shortened();
        ensure!(
            share.is_valid() && count <= MAX_FACTORS,
            "it has over {MAX_FACTORS} factors, or its scales are too far apart"
        );
        let (steps, e) = (self.centred(0)?, &mut *self.emit);
        let mut order: Vec<usize> = (0..shape.rank()).collect();
        order.sort_by_key(|axis| !axes.axes.contains(axis));
        let rows = e.transpose(steps, &order).and_then(|turned| e.reshape(turned, [count, shape.count() / count]))?;
        let (first, factors) = (e.slice_along(rows, 0, 0, 1)?, e.mul(rows, share.multiplier)?);
        let product = (1..count).try_fold(first, |product, row| {
            e.slice_along(factors, 0, row, 1).and_then(|factor| e.mul_shifted(product, factor, share.shift))
        })?;
        let steps = e
            .mul_shifted(product, share.multiplier, share.shift)
            .and_then(|steps| e.clamp(steps, [-65536.0, 65536.0]))?;
        self.encode(steps, Rescaling::unit())
    }

    /// The int32 sum of a quantized input less its zero point. Over an 8-bit image, that is a convolution with ones,
    /// which an NPU runs much faster than a reduction.
    fn sum_of_steps(&mut self, axes: &Axes) -> Lowered {
        let (x, zero_point) = (self.inputs[0], self.affine(0)?.zero_point);
        let fits = |(_, kernel): &(Shape, [usize; 2])| kernel.iter().all(|&taps| taps <= MAX_KERNEL);
        let Some((image, kernel)) = self.as_image(axes).filter(fits).filter(|_| self.dtype() == DType::I8) else {
            let steps = self.emit.centre(x, zero_point)?;
            return self.reduce_axes(steps, Reduction::Sum, axes);
        };
        let ([height, width], channels) = (kernel, image[3]);
        let operands = [
            self.emit.reshape(x, image)?,
            self.emit.constant(Tensor::new([height, width, channels, 1], &vec![1i8; height * width * channels])),
            self.emit.zero_bias(channels),
        ];
        self.convolve(Op::DepthwiseConv2d, operands, [zero_point, 0], &kernel.map(Window::dense))
    }

    /// The input's shape as an image, and the window that spans `axes`. For an NPU, any neighbouring axes before the
    /// channels make one.
    fn as_image(&self, axes: &Axes) -> Option<(Shape, [usize; 2])> {
        let shape = &self.layer.input(0).shape;
        if let (&[_, height, width, _], [1, 2]) = (&shape[..], &axes.axes[..]) {
            return Some((shape.clone(), [height, width]));
        }
        let (&first, &last, count) = (axes.axes.first()?, axes.axes.last()?, axes.count(shape));
        let (channels, outer) = (*shape[last + 1..].last()?, shape[..first].iter().product());
        let are_neighbours = axes.axes.iter().copied().eq(first..=last);
        (self.emit.npu().is_some() && are_neighbours && count > 1).then(|| {
            match shape.count() / outer / count / channels {
                1 => ([1, outer, count, channels].into(), [1, count]),
                between => ([outer, count, between, channels].into(), [count, 1]),
            }
        })
    }

    fn reduce_axes(&mut self, x: ValueId, reduction: Reduction, axes: &Axes) -> Lowered {
        axes.axes.iter().try_fold(x, |x, &axis| self.emit.reduce(x, reduction, axis))
    }
}
