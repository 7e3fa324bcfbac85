//! The LSTM layers, one time step after another.

mod float;
mod integer;

use layer_graph::{Gate, LayerKind, Lstm, Parameter, Reason};
use tensor::{DType, Tensor};

use super::{Built, Workload};
use crate::plan::NodeId;

/// The output state and the cell state, with a row for each of the batch.
type State = [NodeId; 2];

/// The sums of every gate, side by side in the order of [`Lstm::gates`]: of the input, and of the output state.
type Sums = [NodeId; 2];

impl Workload<'_> {
    pub fn lstm(&mut self) -> Result<Vec<NodeId>, Reason> {
        let lstm = self.layer.kind.lstm().expect("the layer is an LSTM");
        if self.dtype() == DType::F32 {
            return self.recur(lstm, [0; 3], |workload, sums, state| workload.float_step(lstm, sums, state));
        }
        let cell = integer::Cell::new(lstm, self.layer)?;
        let infos = [self.layer.input(0), self.layer.input(1), &lstm.cell_gate.input_weights.info()];
        let zero_points = infos.map(|info| info.zero() + info.working_offset());
        self.recur(lstm, zero_points, |workload, sums, state| cell.step(workload, sums, state))
    }

    /// The zero points are those of the input, the output state and the weights.
    fn recur(
        &mut self,
        lstm: &Lstm,
        zero_points: [i32; 3],
        step: impl Fn(&mut Self, Sums, State) -> Result<State, Reason>,
    ) -> Result<Vec<NodeId>, Reason> {
        let (input, [batch, outputs]) = (&self.layer.input(0).shape, self.layer.input(1).shape.dims());
        let (depth, width) = (input[input.rank() - 1], lstm.gates().len() * lstm.units());
        let is_time_major = !matches!(self.layer.kind, LayerKind::UnidirectionalSequenceLstm { time_major: false, .. });
        let (steps, time_axis) = (input.count() / depth / batch, usize::from(!is_time_major));

        let biases = |gate: &Gate| {
            gate.normalization
                .as_ref()
                .map_or_else(|| gate.bias.clone(), |_| Tensor::zeros(gate.bias.ty().clone()))
                .into()
        };
        let (input_weights, recurrent_weights) =
            (stacked(lstm, |gate| gate.input_weights.clone())?, stacked(lstm, |gate| gate.recurrent_weights.clone())?);
        let rows = self.draft.reshape(self.inputs[0], [steps * batch, depth]);
        let all_sums =
            self.dense(rows, &input_weights, Some(&stacked(lstm, biases)?), [zero_points[0], zero_points[2]])?;
        let all_sums =
            self.draft.reshape(all_sums, if is_time_major { [steps, batch, width] } else { [batch, steps, width] });

        let (mut state, mut sequence) = ([self.inputs[1], self.inputs[2]], Vec::new());
        for time in 0..steps {
            let size = self.draft.shape(all_sums).with(time_axis, 1);
            let own = self.draft.slice(all_sums, &tensor::Shape::from([0; 3]).with(time_axis, time), &size);
            let sums = [
                self.draft.reshape(own, [batch, width]),
                self.dense(state[0], &recurrent_weights, None, [zero_points[1], zero_points[2]])?,
            ];
            state = step(self, sums, state)?;
            sequence.push(self.draft.reshape(state[0], size.with(2, outputs)));
        }
        let sequence = self.draft.concat(&sequence, time_axis);
        Ok(vec![self.finish(sequence)?, state[0], state[1]])
    }

    /// The part of all gates' sums that is the gate at `index`.
    fn share(&mut self, sums: NodeId, index: usize, units: usize) -> NodeId {
        self.draft.slice(sums, &[0, index * units], &[self.draft.shape(sums)[0], units])
    }

    /// The forget, cell and input gates, by their position; the last is the forget gate's complement if there is none.
    fn update_gates(
        &mut self,
        lstm: &Lstm,
        mut gate: impl FnMut(&mut Self, usize) -> Built,
        complement: impl Fn(&mut Self, NodeId) -> NodeId,
    ) -> Result<[NodeId; 3], Reason> {
        let forget = gate(self, FORGET_GATE)?;
        Ok([
            forget,
            gate(self, CELL_GATE)?,
            if lstm.input_gate.is_some() { gate(self, INPUT_GATE)? } else { complement(self, forget) },
        ])
    }
}

/// Positions in [`Lstm::gates`].
const FORGET_GATE: usize = 0;
const CELL_GATE: usize = 1;
const OUTPUT_GATE: usize = 2;
const INPUT_GATE: usize = 3;

fn stacked(lstm: &Lstm, part: impl Fn(&Gate) -> Parameter) -> Result<Tensor, Reason> {
    let parts: Vec<Tensor> =
        lstm.gates().into_iter().map(|gate| part(gate).working_form()).collect::<Result<_, _>>()?;
    Ok(Tensor::joined(&parts.iter().collect::<Vec<_>>()))
}
