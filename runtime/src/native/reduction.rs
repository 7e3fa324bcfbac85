//! ArgMinMax, reductions and Softmax.

use kernels::{ArgExtreme, Fold, LaneOp, Nan};
use layer_graph::{Axes, Extremum, Reason, ReduceOperation, Softmax};
use tensor::fixed_point::{self, Rounding};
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
        Ok(self.draft.kernel(
            kernel.compile(self.draft.isa),
            &self.inputs,
            TensorType::new(DType::I32, shape.without(axis)),
        ))
    }

    pub fn mean(&mut self, axes: &Axes) -> Built {
        let count = axes.count(&self.layer.input(0).shape);
        match self.dtype() {
            DType::F32 => {
                let sum = self.fold_axes(self.inputs[0], Fold::Sum, axes);
                Ok(self.draft.with_floats(LaneOp::FloatDiv, sum, &[count as f32]))
            }
            DType::I8 => {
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
            (ReduceOperation::Sum, I8) => {
                let (centred, scale) = self.centred(0)?;
                let sum = self.fold_axes(centred, Fold::Sum, axes);
                return self.requantize(sum, scale);
            }
            (ReduceOperation::Sum, I32 | F32) if !self.layer.input(0).is_quantized() => Fold::Sum,
            (ReduceOperation::Prod, F32) => Fold::Product,
            (ReduceOperation::Max, Bool | I8 | I16 | I32 | F32) => Fold::Max(Nan::Wins),
            (ReduceOperation::Min, Bool | I8 | I16 | I32 | F32) => Fold::Min(Nan::Wins),
            _ => return self.unsupported(),
        };
        Ok(self.fold_axes(self.inputs[0], fold, axes))
    }

    fn fold_axes(&mut self, node: NodeId, fold: Fold, axes: &Axes) -> NodeId {
        axes.axes.iter().fold(node, |node, &axis| self.draft.reduce(node, fold, axis))
    }

    pub fn softmax(&mut self, softmax: &Softmax) -> Built {
        match (self.dtype(), self.layer.output().working_dtype()) {
            (DType::F32, DType::F32) => {
                let (draft, x) = (&mut *self.draft, self.inputs[0]);
                let largest = draft.reduce(x, Fold::Max(Nan::Wins), softmax.axis);
                let distances = draft.floats(LaneOp::FloatSub, &[x, largest]);
                let exponents = draft.with_floats(LaneOp::FloatMul, distances, &[softmax.beta]);
                let powers = draft.floats(LaneOp::Exp, &[exponents]);
                let sum = draft.reduce(powers, Fold::Sum, softmax.axis);
                Ok(draft.floats(LaneOp::FloatDiv, &[powers, sum]))
            }
            (DType::I8, DType::I8) => self.fixed_point_softmax(softmax),
            _ => self.unsupported(),
        }
    }

    /// Probabilities in 256ths, whatever the output's quantization says.
    fn fixed_point_softmax(&mut self, &Softmax { beta, axis }: &Softmax) -> Built {
        let step = f64::from(beta) * f64::from(self.layer.input(0).working_affine()?.scale);
        let table = fixed_point::decaying_exponentials(step);
        let table = table.ok_or_else(|| Reason(format!("beta times the input's scale is {step:e}, under 2^-26")))?;
        let (draft, x) = (&mut *self.draft, self.inputs[0]);

        let largest = draft.reduce(x, Fold::Max(Nan::Wins), axis);
        let distances = draft.ints(LaneOp::WrappingSub, &[largest, x]);
        let lowest = draft.int(-128);
        let keys = draft.map(LaneOp::WrappingAdd, &[distances, lowest], DType::I8);
        let power = |key: i32| table[(key + 128) as usize];
        // Twelve integer bits make room for the sum.
        let terms = draft.tabulate(keys, DType::I32, |key| fixed_point::shift_right(power(key), 12));
        let sum = draft.reduce(terms, Fold::Sum, axis);

        let (leading_zeros, any_shift) = (draft.ints(LaneOp::LeadingZeros, &[sum]), draft.int(31));
        let normalized = draft.ints(LaneOp::ShiftLeft, &[sum, leading_zeros, any_shift]);
        let fraction = draft.with_ints(LaneOp::And, normalized, &[i32::MAX]);
        let reciprocal = draft.ints(LaneOp::OneOverOnePlus, &[fraction]);

        let powers = draft.tabulate(keys, DType::I32, power);
        let ratio = draft.ints(LaneOp::MulShift, &[powers, reciprocal, any_shift]);
        // The whole shift is 35 less the leading zeros, which can be too much for one step.
        let first_shift = draft.ints(LaneOp::WrappingSub, &[any_shift, leading_zeros]);
        let sixteenths = draft.ints(LaneOp::ShiftRight, &[ratio, first_shift, any_shift]);
        let steps = draft.with_ints(LaneOp::RoundingShiftRight, sixteenths, &[4, 31]);
        let codes = draft.offset(steps, -128);
        Ok(draft.saturate(codes, DType::I8))
    }
}
