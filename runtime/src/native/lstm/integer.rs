//! LiteRT's integer cells, whose scales are combined in f32.

use std::sync::Arc;

use kernels::LaneOp;
use layer_graph::{Affine, Gate, Layer, LayerKind, Lstm, Reason};
use tensor::DType;
use tensor::fixed_point::{self, Rounding, Scale, shift_right};

use super::{CELL_GATE, OUTPUT_GATE, State, Sums};
use crate::native::unary::look_up;
use crate::native::{Built, Workload, multiplier};
use crate::plan::{Draft, NodeId};

pub(super) struct Cell<'a> {
    lstm: &'a Lstm,
    is_basic: bool,
    /// Of the input and of the output state.
    affines: [Affine; 2],
    /// The cell state's scale is 2 to this power.
    exponent: i32,
    logistic: Arc<[i16]>,
    tanh: Arc<[i16]>,
    cell_tanh: Arc<[i16]>,
}

impl<'a> Cell<'a> {
    pub fn new(lstm: &'a Lstm, layer: &Layer) -> Result<Self, Reason> {
        let (is_basic, exponent) = (
            matches!(layer.kind, LayerKind::QuantizedLstm(_)),
            layer.input(2).working_affine()?.scale.log2().round() as i32,
        );
        let codes = || i16::MIN..=i16::MAX;
        let tanh: Arc<[i16]> = codes().map(|x| fixed_point::tanh(x, 3)).collect();
        let cell_tanh = match exponent {
            -12 => tanh.clone(),
            // The basic cell saturates its state to the gates' range.
            _ if is_basic => codes().map(|x| fixed_point::tanh(x.saturating_add(x), 3)).collect(),
            _ => codes().map(|x| fixed_point::tanh(x, (15 + exponent) as u32)).collect(),
        };
        let affines = [layer.input(0).working_affine()?, layer.input(1).working_affine()?];
        Ok(Self {
            lstm,
            is_basic,
            affines,
            exponent,
            logistic: codes().map(fixed_point::logistic).collect(),
            tanh,
            cell_tanh,
        })
    }

    pub fn step(&self, workload: &mut Workload, sums: Sums, [_, cell]: State) -> Result<State, Reason> {
        let complement = |workload: &mut Workload, gate| {
            let one = workload.draft.int(32767);
            workload.draft.ints(LaneOp::WrappingSub, &[one, gate])
        };
        let [forget, candidate, input] =
            workload.update_gates(self.lstm, |workload, index| self.gate(workload, index, sums, cell), complement)?;
        let terms = [
            self.product(workload.draft, [forget, cell], 15),
            self.product(workload.draft, [input, candidate], 30 + self.exponent),
        ];
        let cell = workload.draft.ints(LaneOp::Add, &terms);
        let cell =
            clip(workload.draft, cell, self.lstm.cell_clip.map(|clip| clip / 2f32.powi(self.exponent)), DType::I16);

        let (gate, d, output) = (self.gate(workload, OUTPUT_GATE, sums, cell)?, &mut *workload.draft, self.affines[1]);
        let factors = [gate, look_up(d, cell, self.cell_tanh.clone())];
        if self.is_basic {
            let steps = self.product(d, factors, 23);
            return Ok([d.saturate(steps, DType::I8), cell]);
        }
        let product = d.ints(LaneOp::WrappingMul, &factors);
        let encode = |d: &mut Draft, x, factor: f32, zero_point, limit| {
            let steps = scale(d, x, factor)?;
            let codes = d.offset(steps, zero_point);
            Ok::<_, Reason>(clip(d, codes, limit, DType::I8))
        };
        let Some((projection, Some(hidden))) =
            self.lstm.projection.as_ref().map(|projection| (projection, projection.input))
        else {
            return Ok([encode(d, product, 0.5f32.powi(30) / output.scale, output.zero_point, None)?, cell]);
        };
        // Here LiteRT negates the zero point.
        let codes = encode(d, product, 0.5f32.powi(30) / hidden.scale, -hidden.zero_point, None)?;
        let sums =
            workload.dense(codes, &projection.weights.tensor, Some(&projection.bias), [-hidden.zero_point, 0])?;
        let (factor, limit) = (
            projection.weights.scale()? * hidden.scale / output.scale,
            projection.clip.map(|clip| clip / output.scale),
        );
        Ok([encode(workload.draft, sums, factor, output.zero_point, limit)?, cell])
    }

    fn gate(&self, workload: &mut Workload, index: usize, sums: Sums, cell: NodeId) -> Built {
        let (gate, [own, recurrent], d) = (
            self.lstm.gates()[index],
            sums.map(|sums| workload.share(sums, index, self.lstm.units())),
            &mut *workload.draft,
        );
        let mut terms = vec![
            (own, gate.input_weights.scale()? * self.affines[0].scale),
            (recurrent, gate.recurrent_weights.scale()? * self.affines[1].scale),
        ];
        if self.is_basic {
            terms = vec![(d.ints(LaneOp::Add, &[own, recurrent]), terms[0].1)];
        }
        if let Some(peephole) = &gate.peephole {
            let weights = d.constant(peephole.tensor.clone());
            terms.push((d.ints(LaneOp::WrappingMul, &[cell, weights]), 2f32.powi(self.exponent) * peephole.scale()?));
        }
        // The gate saturates after each term.
        let mut x = d.int(0);
        for (term, unit) in terms {
            let scaled = scale(d, term, unit / gate.scale())?;
            x = d.ints(LaneOp::Add, &[x, scaled]);
            x = d.clamp(x, [-32768.0, 32767.0], DType::I32);
        }
        let x = normalize(d, x, gate)?;
        Ok(look_up(d, x, if index == CELL_GATE { &self.tanh } else { &self.logistic }.clone()))
    }

    /// Over `2^shift`, with halves away from zero. The basic cell first rounds after 15 bits, with halves up.
    fn product(&self, d: &mut Draft, factors: [NodeId; 2], shift: i32) -> NodeId {
        let (product, first) = (d.ints(LaneOp::WrappingMul, &factors), if self.is_basic { 15 } else { 0 });
        let rounded = d.with_ints(LaneOp::RoundingShiftRight, product, &[first, 31]);
        d.scalar(&[rounded], DType::I32, move |x, _, _| Some(shift_right(x, (shift - first) as u32)))
    }
}

fn scale(d: &mut Draft, x: NodeId, factor: f32) -> Built {
    Ok(d.rescale(x, &[multiplier(factor.into())?], Rounding::Double))
}

/// Saturates to a type, and to any limit of a step or more.
fn clip(d: &mut Draft, x: NodeId, limit: Option<f32>, dtype: DType) -> NodeId {
    match limit.map(|limit| dtype.saturate(limit as i64) as f64).filter(|&limit| limit > 0.0) {
        Some(limit) => d.clamp(x, [-limit, limit], dtype),
        None => d.saturate(x, dtype),
    }
}

fn normalize(d: &mut Draft, x: NodeId, gate: &Gate) -> Built {
    let Some(normalization) = &gate.normalization else { return Ok(x) };
    let (weights, biases, unit) =
        (normalization.weights.tensor.ints(), gate.bias.ints(), normalization.weights.scale()?);
    let (scale, least_variance): (Scale, _) = (multiplier(f64::from(unit) * 4096.0)?, ((10000.0 * unit) as i32).max(1));
    Ok(d.map_rows(x, weights.len(), move |row: &[i32], results| {
        let (count, values) = (row.len() as i64, row.iter().map(|&x| i64::from(x)));
        let mean = values.clone().sum::<i64>() * 1024 / count;
        let variance =
            ((values.clone().map(|x| x * x).sum::<i64>() * ((1 << 20) / count) - mean * mean) / (1 << 20)) as i32;
        let root = fixed_point::inverse_root(if variance < 1 { least_variance } else { variance });
        for (unit, x) in values.enumerate() {
            let weighted =
                i32::try_from(root.apply((1024 * x - mean) as i32, Rounding::Double) * weights[unit] + biases[unit])
                    .ok()?;
            results[unit] = DType::I16.saturate(scale.apply(shift_right(weighted, 10), Rounding::Double)) as i32;
        }
        Some(())
    }))
}
