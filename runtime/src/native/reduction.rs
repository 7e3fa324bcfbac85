//! ArgMinMax, reductions and running sums.

use kernels::{ArgExtreme, Fold, LaneOp, Nan, View, WideFactor};
use layer_graph::{Axes, CumSum, Extremum, ReduceOperation, ensure};
use tensor::fixed_point::Rounding;
use tensor::{DType, TensorType};

use super::{Built, Workload, multiplier};
use crate::plan::NodeId;

impl Workload<'_> {
    pub fn arg_min_max(&mut self, function: Extremum, axis: usize) -> Built {
        let (dtype, shape) = (self.dtype(), &self.layer.input(0).shape);
        if !matches!(dtype, DType::Bool | DType::I8 | DType::I16 | DType::I32 | DType::F32) {
            return self.unsupported();
        }
        let kernel = ArgExtreme { least: function == Extremum::Min, nan: Nan::Loses, dtype, shape: shape.around(axis) };
        let indices = self.draft.kernel(
            kernel.compile(self.draft.isa),
            &self.inputs,
            TensorType::new(DType::I32, shape.with(axis, 1)),
        );
        if dtype != DType::F32 {
            return Ok(indices);
        }
        // Nothing beats a NaN that comes first.
        let first = self.draft.slice(self.inputs[0], &vec![0; shape.rank()], &shape.with(axis, 1));
        let is_number = self.draft.ints(LaneOp::FloatEqual, &[first; 2]);
        Ok(self.draft.ints(LaneOp::WrappingMul, &[indices, is_number]))
    }

    pub fn mean(&mut self, axes: &Axes) -> Built {
        let count = axes.count(&self.layer.input(0).shape);
        match self.dtype() {
            DType::F32 => {
                let sum = self.fold_axes(self.inputs[0], Fold::Sum, axes);
                Ok(self.draft.with_floats(LaneOp::FloatDiv, sum, &[count as f32]))
            }
            DType::I32 if !self.layer.input(0).is_quantized() => {
                let sum = self.fold_axes(self.inputs[0], Fold::Sum, axes);
                Ok(self.draft.with_ints(LaneOp::Div, sum, &[count as i32]))
            }
            DType::I8 | DType::I16 => {
                let (centred, scale) = self.centred(0)?;
                let sum = self.fold_axes(centred, Fold::Sum, axes);
                let scale = multiplier(scale / self.output_scale()?)?.divided_by(count);
                let mean = self.draft.rescale(sum, &[scale], Rounding::Double);
                self.encode(mean)
            }
            _ => self.unsupported(),
        }
    }

    pub fn reduce(&mut self, operation: ReduceOperation, axes: &Axes) -> Built {
        use DType::{Bool, F32, I8, I16, I32};
        let fold = match (operation, self.dtype()) {
            (ReduceOperation::Mean, _) => return self.mean(axes),
            (ReduceOperation::Prod, I8 | I16) => return self.quantized_product(axes),
            (ReduceOperation::Sum, I8 | I16) => {
                let (centred, scale) = self.centred(0)?;
                let sum = self.fold_axes(centred, Fold::Sum, axes);
                return self.requantize(sum, scale);
            }
            (ReduceOperation::Sum, I32 | F32) if !self.layer.input(0).is_quantized() => Fold::Sum,
            (ReduceOperation::Prod, I32 | F32) if !self.layer.input(0).is_quantized() => Fold::Product,
            (ReduceOperation::Max, Bool | I8 | I16 | I32 | F32) => Fold::Max(Nan::Wins),
            (ReduceOperation::Min, Bool | I8 | I16 | I32 | F32) => Fold::Min(Nan::Wins),
            _ => return self.unsupported(),
        };
        Ok(self.fold_axes(self.inputs[0], fold, axes))
    }

    fn fold_axes(&mut self, node: NodeId, fold: Fold, axes: &Axes) -> NodeId {
        axes.axes.iter().fold(node, |node, &axis| self.draft.reduce(node, fold, axis))
    }

    /// LiteRT rescales after each factor, by the same share of the whole scale.
    fn quantized_product(&mut self, axes: &Axes) -> Built {
        let ((centred, scale), shape) = (self.centred(0)?, &self.layer.input(0).shape);
        let (count, (reduced, kept)): (_, (Vec<usize>, Vec<usize>)) =
            (axes.count(shape), (0..shape.rank()).partition(|axis| axes.axes.contains(axis)));
        let share = multiplier(scale / libm::pow(self.output_scale()?, 1.0 / count as f64))?.shortened();
        ensure!(share.is_valid(), "its scales are too far apart");
        let rows = self.draft.rearrange(
            centred,
            View::transposed(shape, &[kept, reduced].concat()),
            [shape.count() / count, count],
        );
        let products = self.draft.map_rows(rows, 1, move |factors: &[i32], product| {
            let step =
                |product: i32, &factor: &i32| i32::try_from(share.times(i64::from(product) * i64::from(factor))).ok();
            product[0] = factors[1..].iter().chain([&1]).try_fold(factors[0], step)?.clamp(-1 << 16, 1 << 16);
            Some(())
        });
        self.encode(products)
    }

    pub fn cumulative_sum(&mut self, sums: CumSum) -> Built {
        let ([outer, length, inner], dtype) = (self.layer.input(0).shape.around(sums.axis), self.dtype());
        let blocks = self.draft.reshape(self.inputs[0], [outer, length * inner]);
        match dtype {
            DType::F32 => Ok(self.draft.map_rows(blocks, length * inner, move |terms, results| {
                accumulate(sums, inner, terms, results, |a: f32, b| Some(a + b))
            })),
            DType::I32 if !self.layer.input(0).is_quantized() => {
                Ok(self.draft.map_rows(blocks, length * inner, move |terms, results| {
                    accumulate(sums, inner, terms, results, i32::checked_add)
                }))
            }
            _ => self.unsupported(),
        }
    }
}

/// The running sums of elements that are `inner` apart.
fn accumulate<T: Copy + Default>(
    sums: CumSum,
    inner: usize,
    terms: &[T],
    results: &mut [T],
    add: impl Fn(T, T) -> Option<T>,
) -> Option<()> {
    for step in 0..terms.len() {
        let at = if sums.reverse { terms.len() - 1 - step } else { step };
        results[at] = match (step >= inner).then(|| if sums.reverse { at + inner } else { at - inner }) {
            Some(before) => add(results[before], terms[if sums.exclusive { before } else { at }])?,
            None if sums.exclusive => T::default(),
            None => terms[at],
        };
    }
    Some(())
}
