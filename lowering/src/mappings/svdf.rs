use layer_graph::{Reason, Svdf};
use tensor::DType;
use tensor::fixed_point::{Rounding, Scale};
use tosa_ir::{Reduction, ValueId};

use super::Mapping;
use crate::emit::Rescaling;

impl Mapping<'_> {
    /// LiteRT combines this layer's scales in f32. Its sums over time wrap, which loud inputs make them do.
    pub(super) fn svdf(&mut self, svdf: &Svdf) -> Result<Vec<ValueId>, Reason> {
        let ([batch, depth], [filters, memory]) =
            (self.layer.input(0).shape.dims(), svdf.time_weights.tensor.shape().dims());
        let (is_float, outputs) = (self.dtype() == DType::F32, svdf.bias.shape().count());
        let rows = self.emit.reshape(self.inputs[0], [batch, 1, 1, depth])?;
        let mut features = self.dense(rows, &svdf.feature_weights.tensor, None, [self.layer.input(0).zero(), 0])?;
        if !is_float {
            let scale =
                Scale::nearest((self.affine(0)?.scale * svdf.feature_weights.scale()? / self.affine(1)?.scale).into());
            features = self.emit.rescale(features, Rescaling::by(scale, Rounding::Double), DType::I16)?;
        }
        let e = &mut *self.emit;
        let parts = [e.reshape(self.inputs[1], [batch, filters, memory])?, e.reshape(features, [batch, filters, 1])?];
        let state = e.concat(&parts, 2).and_then(|history| e.slice_along(history, 2, 1, memory))?;

        let (weights, bias) =
            (e.constant(svdf.time_weights.tensor.clone()), e.constant(svdf.bias.reshaped([outputs, 1])));
        let terms =
            e.mul(state, weights).and_then(|terms| e.reshape(terms, [batch, outputs, filters / outputs * memory]))?;
        let result = if is_float {
            e.reduce(terms, Reduction::Sum, 2).and_then(|sums| e.add(sums, bias))?
        } else {
            let sums = e
                .broadcast(bias, &[batch, outputs, 1].into())
                .and_then(|bias| e.concat(&[terms, bias], 2))
                .and_then(|terms| e.wrapping_sum(terms, 2))?;
            let scale = Scale::nearest(
                (self.affine(1)?.scale * svdf.time_weights.scale()? / self.output_affine()?.scale).into(),
            );
            self.encode(sums, Rescaling::by(scale, Rounding::Double))?
        };
        Ok(vec![self.finish(result)?, self.emit.reshape(state, &self.layer.outputs[1].shape)?])
    }
}
