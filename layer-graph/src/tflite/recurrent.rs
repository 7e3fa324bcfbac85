//! The operators whose state is a variable tensor.

use schemas::tflite::Builtin;
use tensor::{DType, Tensor, TensorType};

use super::operator::{Operator, Outputs, options};
use super::tensors;
use crate::import::{LstmOperands, size};
use crate::*;

const LSTM_STATES: [usize; 2] = [18, 19];
const SVDF_STATE: usize = 4;

impl Operator<'_, '_> {
    pub fn lstm(&mut self) -> Outputs {
        let (table, input) = (self.table, self.info(0)?);
        let (activation, clips, time_major) = if self.builtin() == Builtin::LSTM {
            let o = options(table.options_as_lstm())?;
            ensure!(o.kernel() == 0, "the basic LSTM kernel is not supported");
            (o.activation(), [o.cell_clip(), o.projection_clip()], None)
        } else {
            let o = options(table.options_as_sequence_lstm())?;
            ensure!(!o.diagonal_recurrence(), "diagonal recurrent weights are not supported");
            (o.activation(), [o.cell_clip(), o.projection_clip()], Some(o.time_major()))
        };
        let is_defined = activation != schemas::tflite::Activation::NONE || input.dtype != DType::F32;
        ensure!(is_defined, "LiteRT leaves the result of a float LSTM without an activation undefined");
        let intermediate = |at: usize| {
            let tensor = self.importer.tensor(table.intermediates()?.iter().nth(at)?).ok()?;
            TensorInfo::new(tensors::encoding(tensor).ok()?, [])
                .working_affine()
                .ok()
                .filter(|_| input.dtype != DType::F32)
        };
        ensure!(table.intermediates().is_none_or(|list| list.len() <= 5), "an LSTM with 8-bit gates is not supported");
        let parameter =
            |at: usize| (at > 0 && self.has(at) && !LSTM_STATES.contains(&at)).then(|| self.parameter(at)).transpose();
        let operands = LstmOperands {
            parameters: (0..LstmOperands::COUNT).map(parameter).collect::<Result<_, _>>()?,
            activation: activation.0 as u32,
            clips,
            gate_scales: [0, 1, 2, 3].map(|gate| intermediate(gate).map_or(0.0, |affine| affine.scale)),
            hidden: intermediate(4),
        };
        let batch = input.shape.get(usize::from(time_major == Some(true))).copied().unwrap_or(1);
        let states = [self.state(LSTM_STATES[0], batch)?, self.state(LSTM_STATES[1], batch)?];
        let cell = operands.cell(&states[0].initial.info())?;
        let kind = match time_major {
            Some(time_major) => LayerKind::UnidirectionalSequenceLstm { cell, time_major },
            None if input.dtype == DType::F32 => LayerKind::Lstm(cell),
            None => LayerKind::QLstm(cell),
        };
        let outputs = self.add_with_states(kind, &states)?;
        let is_declared = self.importer.builder.graph().info(outputs[0]).encoding() == self.declared(0)?.encoding();
        ensure!(is_declared, "its output is not quantized like its output state");
        Ok(outputs)
    }

    pub fn svdf(&mut self) -> Outputs {
        let (o, input) = (options(self.table.options_as_svdf())?, self.info(0)?);
        let is_float = input.dtype == DType::F32;
        // LiteRT's integer kernel applies no activation.
        if is_float {
            self.fuse(o.activation())?;
        }
        let weights = |at: usize| self.parameter(at).map(|own| if is_float { own.real().into() } else { own });
        let (feature_weights, time_weights) = (weights(1)?, weights(2)?);
        let outputs = feature_weights.tensor.shape().first().unwrap_or(&1) / size(o.rank())?.max(1);
        let zeros = || Tensor::zeros(TensorType::new(if is_float { DType::F32 } else { DType::I32 }, [outputs]));
        let bias = if self.has(3) { self.constant(3)? } else { zeros() };
        let state = self.state(SVDF_STATE, input.shape.first().copied().unwrap_or(1))?;
        self.add_with_states(LayerKind::Svdf(Box::new(Svdf { feature_weights, time_weights, bias })), &[state])
    }

    /// The variable of an input that holds one row for each of a batch.
    fn state(&mut self, input: usize, batch: usize) -> Result<Variable, Reason> {
        let index = self.required(input)?;
        let tensor = self.importer.tensor(index)?;
        ensure!(tensor.is_variable(), "input {input} must be a variable tensor");
        let shape = tensors::shape(tensor)?;
        let info = TensorInfo::new(tensors::encoding(tensor)?, [batch, shape.last().copied().unwrap_or(1)]);
        self.importer.variable_tensor(index, &info)
    }

    /// Adds a layer that takes input 0 and the states, and gives the operator's output and the new states.
    fn add_with_states(&mut self, kind: LayerKind, states: &[Variable]) -> Outputs {
        let mut inputs = vec![self.slot(0)?];
        for state in states {
            inputs.push(self.add_part(LayerKind::ReadVariable(state.clone()), &[])?);
        }
        let mut outputs = self.add_on(kind, &inputs)?;
        for (state, value) in states.iter().zip(outputs.split_off(1)) {
            self.importer.builder.add_all(self.part(LayerKind::AssignVariable(state.clone())), &[value])?;
        }
        Ok(outputs)
    }
}
