use kernels::{Fold, LaneOp};
use layer_graph::{Parameter, Reason, Svdf, TensorInfo};
use tensor::DType;
use tensor::fixed_point::Rounding;

use super::{Workload, multiplier};
use crate::plan::NodeId;

impl Workload<'_> {
    pub fn svdf(&mut self, svdf: &Svdf) -> Result<Vec<NodeId>, Reason> {
        let (input, state, output) = (self.layer.input(0), self.layer.input(1), self.layer.output());
        let ([filters, memory], [batch, units], is_float) =
            (svdf.time_weights.tensor.shape().dims(), output.shape.dims(), input.dtype == DType::F32);
        // LiteRT combines this layer's scales in f32.
        let scale = |from: &TensorInfo, weights: &Parameter, to: &TensorInfo| {
            multiplier((from.working_affine()?.scale * weights.scale()? / to.working_affine()?.scale).into())
        };
        let (mut newest, d) =
            (self.dense(self.inputs[0], &svdf.feature_weights.tensor, None, [input.zero(), 0])?, &mut *self.draft);
        if !is_float {
            newest = d.rescale(newest, &[scale(input, &svdf.feature_weights, state)?], Rounding::Double);
            newest = d.saturate(newest, DType::I16);
        }
        let (old, newest) =
            (d.reshape(self.inputs[1], [batch, filters, memory]), d.reshape(newest, [batch, filters, 1]));
        let kept = (memory > 1).then(|| d.slice(old, &[0, 0, 1], &[batch, filters, memory - 1]));
        let history = d.concat(&kept.into_iter().chain([newest]).collect::<Vec<_>>(), 2);

        let (multiply, add, dtype) = if is_float {
            (LaneOp::FloatMul, LaneOp::FloatAdd, DType::F32)
        } else {
            (LaneOp::WrappingMul, LaneOp::WrappingAdd, DType::I32)
        };
        let (weights, bias) =
            (d.constant(svdf.time_weights.tensor.clone()), d.constant(svdf.bias.reshaped([units, 1])));
        let terms = d.map(multiply, &[history, weights], dtype);
        let terms = d.reshape(terms, [batch, units, filters / units * memory]);
        let wrapping_sum = |terms: &[i32], sum: &mut [i32]| {
            sum[0] = terms.iter().fold(0, |sum, &term| term.wrapping_add(sum));
            Some(())
        };
        let sums = if is_float { d.reduce(terms, Fold::Sum, 2) } else { d.map_rows(terms, 1, wrapping_sum) };
        let (mut result, history) = (d.map(add, &[sums, bias], dtype), d.reshape(history, &state.shape));
        if !is_float {
            result = d.rescale(result, &[scale(state, &svdf.time_weights, output)?], Rounding::Double);
            result = self.encode(result)?;
        }
        Ok(vec![self.finish(result)?, history])
    }
}
