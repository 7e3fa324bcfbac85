use kernels::LaneOp::{FloatAdd, FloatClamp, FloatMul, FloatSub};
use layer_graph::{Lstm, Reason};

use super::{CELL_GATE, OUTPUT_GATE, State, Sums};
use crate::native::Workload;
use crate::native::normalization::standardize;
use crate::native::unary::float_activation;
use crate::plan::{Draft, NodeId};

impl Workload<'_> {
    pub(super) fn float_step(&mut self, lstm: &Lstm, sums: Sums, [_, cell]: State) -> Result<State, Reason> {
        let complement = |own: &mut Self, gate| {
            let one = own.draft.float(1.0);
            own.draft.floats(FloatSub, &[one, gate])
        };
        let [forget, candidate, input] =
            self.update_gates(lstm, |own, index| Ok(own.float_gate(lstm, index, sums, cell)), complement)?;
        let terms = [[forget, cell], [input, candidate]].map(|factors| self.draft.floats(FloatMul, &factors));
        let cell = self.draft.floats(FloatAdd, &terms);
        let cell = clip(self.draft, cell, lstm.cell_clip);

        let factors =
            [self.float_gate(lstm, OUTPUT_GATE, sums, cell), float_activation(self.draft, cell, lstm.activation())];
        let hidden = self.draft.floats(FloatMul, &factors);
        let Some(projection) = &lstm.projection else { return Ok([hidden, cell]) };
        let projected = self.dense(hidden, &projection.weights.tensor, Some(&projection.bias), [0, 0])?;
        Ok([clip(self.draft, projected, projection.clip), cell])
    }

    fn float_gate(&mut self, lstm: &Lstm, index: usize, sums: Sums, cell: NodeId) -> NodeId {
        let (gate, shares, d) =
            (lstm.gates()[index], sums.map(|sums| self.share(sums, index, lstm.units())), &mut *self.draft);
        let mut x = d.floats(FloatAdd, &shares);
        let multiply_add = |d: &mut Draft, x, weights: &tensor::Tensor, addend| {
            let weights = d.constant(weights.clone());
            let product = d.floats(FloatMul, &[x, weights]);
            d.floats(FloatAdd, &[product, addend])
        };
        if let Some(peephole) = &gate.peephole {
            x = multiply_add(d, cell, &peephole.tensor, x);
        }
        if let Some(normalization) = &gate.normalization {
            let (standard, bias) = (standardize(d, x, &[1], 1e-8), d.constant(gate.bias.clone()));
            x = multiply_add(d, standard, &normalization.weights.tensor, bias);
        }
        if index == CELL_GATE {
            float_activation(d, x, lstm.activation())
        } else {
            d.floats(kernels::LaneOp::Sigmoid, &[x])
        }
    }
}

fn clip(d: &mut Draft, x: NodeId, limit: Option<f32>) -> NodeId {
    limit.map_or(x, |limit| d.with_floats(FloatClamp, x, &[-limit, limit]))
}
