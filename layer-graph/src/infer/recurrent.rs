//! LSTM and SVDF.

use tensor::DType::{self, F32, I8, I16, I32, U8};
use tensor::TensorType;

use super::Site;
use crate::{Gate, LayerKind, Lstm, Parameter, Reason, Svdf, TensorInfo, ensure, refuse};

impl Site<'_> {
    pub fn lstm(&self, kind: &LayerKind) -> Result<Vec<TensorInfo>, Reason> {
        self.arity(3..=3)?;
        let (cell, input) = (kind.lstm().expect("the layer is an LSTM"), self.inputs[0]);
        let [batch, depth] = match kind {
            LayerKind::UnidirectionalSequenceLstm { time_major: true, .. } => self.dims(0).map(|[_, n, c]| [n, c])?,
            LayerKind::UnidirectionalSequenceLstm { .. } => self.dims(0).map(|[n, _, c]| [n, c])?,
            _ => self.dims(0)?,
        };
        let dtype = match (kind, input.dtype) {
            (LayerKind::QuantizedLstm(_), U8) => self.basic_cell(cell).map(|()| U8)?,
            (LayerKind::Lstm(_) | LayerKind::UnidirectionalSequenceLstm { .. }, F32) => F32,
            (LayerKind::QLstm(_) | LayerKind::UnidirectionalSequenceLstm { .. }, I8) => I8,
            (_, dtype) => refuse!("its input cannot be {dtype}"),
        };
        let [wide, sums] = if dtype == F32 { [F32; 2] } else { [I16, I32] };
        let (units, outputs) =
            (cell.units(), cell.projection.as_ref().map_or(cell.units(), |projection| projection.bias.shape().count()));
        for Gate { input_weights, recurrent_weights, bias, peephole, normalization } in cell.gates() {
            weights("input weights", input_weights, dtype, &[units, depth])?;
            weights("recurrent weights", recurrent_weights, dtype, &[units, outputs])?;
            expect("a gate's bias", bias.ty(), sums, &[units])?;
            peephole.iter().try_for_each(|peephole| weights("peephole weights", peephole, wide, &[units]))?;
            if let Some(normalization) = normalization {
                weights("normalization weights", &normalization.weights, wide, &[units])?;
                ensure!(dtype == F32 || normalization.scale > 0.0, "a normalized integer gate needs a scale");
            }
        }
        if let Some(projection) = &cell.projection {
            weights("projection weights", &projection.weights, dtype, &[outputs, units])?;
            expect("the projection's bias", projection.bias.ty(), sums, &[outputs])?;
            let fits = |affine: crate::Affine| affine.scale > 0.0 && I8.range().contains(&affine.zero_point.into());
            ensure!(
                dtype == F32 || projection.input.is_some_and(fits),
                "an integer projection needs its input's quantization"
            );
        }
        let clips = [cell.cell_clip, cell.projection.as_ref().and_then(|projection| projection.clip)];
        ensure!(clips.into_iter().flatten().all(|clip| clip > 0.0), "a clip must be positive");
        expect("the output state", &self.inputs[1].ty(), dtype, &[batch, outputs])?;
        expect("the cell state", &self.inputs[2].ty(), wide, &[batch, units])?;
        if dtype != F32 {
            let bits = self.inputs[2].working_affine()?.scale.log2() + 15.0;
            ensure!(
                (bits - bits.round()).abs() < 1e-3 && (0.0..=6.0).contains(&bits.round()),
                "the cell state's scale must be a power of two from 2^-15 to 2^-9"
            );
            ensure!(cell.activation.is_none(), "an integer cell's activation is tanh");
        }
        // The output holds the codes of the output state.
        let output = TensorInfo::new(self.inputs[1].encoding(), input.shape.with(input.shape.rank() - 1, outputs));
        Ok(vec![output, self.inputs[1].clone(), self.inputs[2].clone()])
    }

    fn basic_cell(&self, cell: &Lstm) -> Result<(), Reason> {
        let quantization = &cell.forget_gate.input_weights.quantization;
        let is_plain = |gate: &Gate| {
            gate.peephole.is_none()
                && gate.normalization.is_none()
                && [&gate.input_weights, &gate.recurrent_weights]
                    .iter()
                    .all(|weights| weights.quantization == *quantization)
        };
        let is_basic = cell.input_gate.is_some()
            && cell.projection.is_none()
            && cell.cell_clip.is_none()
            && cell.gates().into_iter().all(is_plain);
        ensure!(is_basic, "needs four plain gates whose weights share one quantization");
        for (input, scale) in self.inputs.iter().zip([128.0, 128.0, 2048.0]) {
            let fixed = crate::Affine { scale: 1.0 / scale, zero_point: 0 };
            ensure!(input.working_affine()? == fixed, "needs a symmetric scale of 1/{scale}, found {input}");
        }
        Ok(())
    }

    pub fn svdf(&self, svdf: &Svdf) -> Result<Vec<TensorInfo>, Reason> {
        self.arity(2..=2)?;
        let ([batch, depth], outputs) = (self.dims(0)?, svdf.bias.shape().count());
        let [dtype, wide, sums] = if self.inputs[0].dtype == F32 { [F32; 3] } else { [I8, I16, I32] };
        let [filters, memory] = svdf.time_weights.tensor.shape()[..] else {
            refuse!("its time weights must be a matrix")
        };
        expect("the input", &self.inputs[0].ty(), dtype, &[batch, depth])?;
        weights("feature weights", &svdf.feature_weights, dtype, &[filters, depth])?;
        weights("time weights", &svdf.time_weights, wide, &[filters, memory])?;
        expect("the bias", svdf.bias.ty(), sums, &[outputs])?;
        ensure!(filters.is_multiple_of(outputs), "{filters} filters do not divide among {outputs} outputs");
        expect("the state", &self.inputs[1].ty(), wide, &[batch, filters * memory])?;
        Ok(vec![self.same_type([batch, outputs].into())?, self.inputs[1].clone()])
    }
}

fn weights(what: &str, weights: &Parameter, dtype: DType, shape: &[usize]) -> Result<(), Reason> {
    let info = weights.info();
    info.check()?;
    ensure!(
        matches!(dtype, F32 | U8) || info.working_affine()?.zero_point == 0,
        "{what} must be symmetric, found {info}"
    );
    expect(what, &info.ty(), dtype, shape)
}

fn expect(what: &str, found: &TensorType, dtype: DType, shape: &[usize]) -> Result<(), Reason> {
    let expected = TensorType::new(dtype, shape);
    ensure!(*found == expected, "{what} must be {expected}, found {found}");
    Ok(())
}
