use layer_graph::{Lstm, Reason};
use tosa_ir::{Unary, ValueId};

use super::{CELL, Cell, FORGET, INPUT, OUTPUT, State, Weights};
use crate::emit::{Emitter, Lowered};
use crate::mappings::Mapping;
use crate::mappings::normalization::standardize;
use crate::mappings::unary::float_activation;

pub(super) struct FloatCell<'a> {
    lstm: &'a Lstm,
    weights: Weights,
}

impl<'a> FloatCell<'a> {
    pub fn new(lstm: &'a Lstm) -> Result<Self, Reason> {
        Ok(Self { lstm, weights: Weights::of(lstm)? })
    }

    fn gate(&self, e: &mut Emitter, index: usize, sums: ValueId, cell: ValueId) -> Lowered {
        let (gate, units) = (self.lstm.gates()[index], self.lstm.units());
        let mut x = e.slice_along(sums, 3, index * units, units)?;
        if let Some(peephole) = &gate.peephole {
            let weights = e.constant(peephole.tensor.clone());
            x = e.mul(cell, weights).and_then(|terms| e.add(x, terms))?;
        }
        if let Some(normalization) = &gate.normalization {
            let (weights, bias) = (e.constant(normalization.weights.tensor.clone()), e.constant(gate.bias.clone()));
            x = standardize(e, x, 3, 1e-8).and_then(|x| e.mul(x, weights)).and_then(|x| e.add(x, bias))?;
        }
        if index == CELL { float_activation(e, x, self.lstm.activation()) } else { e.unary(Unary::Sigmoid, x) }
    }
}

impl Cell for FloatCell<'_> {
    fn input_sums(&self, mapping: &mut Mapping, rows: ValueId) -> Lowered {
        mapping.dense(rows, &self.weights.input, Some(&self.weights.bias), [0, 0])
    }

    fn step(&self, mapping: &mut Mapping, input_sums: ValueId, state: State) -> Result<State, Reason> {
        let (lstm, recurrent, e) =
            (self.lstm, mapping.dense(state.output, &self.weights.recurrent, None, [0, 0])?, &mut *mapping.emit);
        let sums = e.add(input_sums, recurrent)?;
        let (forget, candidate) = (self.gate(e, FORGET, sums, state.cell)?, self.gate(e, CELL, sums, state.cell)?);
        let input =
            if lstm.input_gate.is_some() { self.gate(e, INPUT, sums, state.cell)? } else { e.sub(1.0, forget)? };
        let (kept, new) = (e.mul(forget, state.cell)?, e.mul(input, candidate)?);
        let cell = e.add(kept, new).and_then(|cell| clip(e, cell, lstm.cell_clip))?;

        let (gate, activated) = (self.gate(e, OUTPUT, sums, cell)?, float_activation(e, cell, lstm.activation())?);
        let mut output = e.mul(gate, activated)?;
        if let Some(projection) = &lstm.projection {
            let projected = mapping.dense(output, &projection.weights.tensor, Some(&projection.bias), [0, 0])?;
            output = clip(mapping.emit, projected, projection.clip)?;
        }
        Ok(State { output, cell })
    }
}

fn clip(e: &mut Emitter, x: ValueId, limit: Option<f32>) -> Lowered {
    limit.map_or(Ok(x), |limit| e.clamp(x, [(-limit).into(), limit.into()]))
}
