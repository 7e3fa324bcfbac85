//! The LSTM layers. A sequence is unrolled; the input's share of every step is one convolution before that.

mod float;
mod integer;

use layer_graph::{Gate, LayerKind, Lstm, Parameter, Reason};
use tensor::{DType, Tensor};
use tosa_ir::ValueId;

use super::Mapping;
use crate::emit::Lowered;

/// What one step hands to the next, with a row `[batch, 1, 1, n]` for each of the batch.
#[derive(Clone, Copy)]
struct State {
    output: ValueId,
    cell: ValueId,
}

/// The arithmetic of a kind of cell. Sums hold all gates side by side, in the order of [`Lstm::gates`].
trait Cell {
    fn input_sums(&self, mapping: &mut Mapping, rows: ValueId) -> Lowered;
    fn step(&self, mapping: &mut Mapping, input_sums: ValueId, state: State) -> Result<State, Reason>;
}

impl Mapping<'_> {
    pub(super) fn lstm(&mut self) -> Result<Vec<ValueId>, Reason> {
        let lstm = self.layer.kind.lstm().expect("the layer is an LSTM");
        if self.dtype() == DType::F32 {
            self.unroll(&float::FloatCell::new(lstm)?)
        } else {
            self.unroll(&integer::IntegerCell::new(lstm, self.layer)?)
        }
    }

    fn unroll(&mut self, cell: &dyn Cell) -> Result<Vec<ValueId>, Reason> {
        let (layer, e) = (self.layer, &mut *self.emit);
        let (input, batch) = (&layer.input(0).shape, layer.input(1).shape[0]);
        let order: &[usize] = if matches!(layer.kind, LayerKind::UnidirectionalSequenceLstm { time_major: false, .. }) {
            &[1, 0, 2]
        } else {
            &[0, 1, 2]
        };
        let [steps, _, depth] = input.raised_to(3).permuted(order).dims();
        let rows = e
            .reshape(self.inputs[0], input.raised_to(3))
            .and_then(|x| e.transpose(x, order))
            .and_then(|x| e.reshape(x, [steps * batch, 1, 1, depth]))?;
        let [output, cell_state] =
            [1, 2].map(|input| e.reshape(self.inputs[input], [batch, 1, 1, layer.input(input).shape[1]]));
        let (mut state, mut outputs) = (State { output: output?, cell: cell_state? }, Vec::new());

        let sums = cell.input_sums(self, rows)?;
        for step in 0..steps {
            let own = self.emit.slice_along(sums, 0, step * batch, batch)?;
            state = cell.step(self, own, state)?;
            outputs.push(state.output);
        }
        let e = &mut *self.emit;
        let sequence = e
            .concat(&outputs, 0)
            .and_then(|rows| e.reshape(rows, [steps, batch, layer.input(1).shape[1]]))
            .and_then(|x| e.transpose(x, order))?;
        let (output, cell) =
            (e.reshape(state.output, &layer.outputs[1].shape)?, e.reshape(state.cell, &layer.outputs[2].shape)?);
        Ok(vec![self.finish(sequence)?, output, cell])
    }
}

/// All gates' weights and biases, one gate after another.
struct Weights {
    input: Tensor,
    recurrent: Tensor,
    /// Zero for a gate that adds its own after normalizing.
    bias: Tensor,
}

impl Weights {
    fn of(lstm: &Lstm) -> Result<Self, Reason> {
        let joined = |part: &dyn Fn(&Gate) -> Parameter| {
            let parts =
                lstm.gates().into_iter().map(|gate| part(gate).working_form()).collect::<Result<Vec<_>, _>>()?;
            Ok::<_, Reason>(Tensor::joined(&parts.iter().collect::<Vec<_>>()))
        };
        let bias = |gate: &Gate| {
            if gate.normalization.is_some() { Tensor::zeros(gate.bias.ty().clone()) } else { gate.bias.clone() }.into()
        };
        Ok(Self {
            input: joined(&|gate| gate.input_weights.clone())?,
            recurrent: joined(&|gate| gate.recurrent_weights.clone())?,
            bias: joined(&bias)?,
        })
    }
}

/// The positions of the gates in [`Lstm::gates`].
const FORGET: usize = 0;
const CELL: usize = 1;
const OUTPUT: usize = 2;
const INPUT: usize = 3;
