//! LiteRT's integer cells. Gates are `Q3.12` before their function and `Q0.15` after it. Scales are combined in f32.

use layer_graph::{Affine, Gate, GateNormalization, Layer, LayerKind, Lstm, Parameter, Reason};
use tensor::fixed_point::{self, Rounding, Scale};
use tensor::{DType, Tensor};
use tosa_ir::{Binary, Reduction, ValueId};

use super::{CELL, Cell, FORGET, INPUT, OUTPUT, State, Weights};
use crate::emit::{Emitter, Lowered, Rescaling, Wide};
use crate::mappings::Mapping;

pub(super) struct IntegerCell<'a> {
    lstm: &'a Lstm,
    /// The basic cell scales its two sums as one, and rounds its products otherwise.
    is_basic: bool,
    weights: Weights,
    weight_zero_point: i32,
    input: Affine,
    output: Affine,
    /// The integer bits of the cell state.
    cell_bits: i32,
    /// No TABLE gives these functions exactly, so they are gathered from all their results.
    logistic: Tensor,
    tanh: Tensor,
    cell_tanh: Tensor,
}

impl<'a> IntegerCell<'a> {
    pub fn new(lstm: &'a Lstm, layer: &Layer) -> Result<Self, Reason> {
        let (is_basic, cell_bits) = (
            matches!(layer.kind, LayerKind::QuantizedLstm(_)),
            layer.input(2).working_affine()?.scale.log2().round() as i32 + 15,
        );
        let table = |function: &dyn Fn(i16) -> i16| {
            Tensor::new([1 << 16], &(i16::MIN..=i16::MAX).map(function).collect::<Vec<_>>())
        };
        Ok(Self {
            lstm,
            is_basic,
            weights: Weights::of(lstm)?,
            weight_zero_point: lstm.forget_gate.input_weights.info().working_affine()?.zero_point,
            input: layer.input(0).working_affine()?,
            output: layer.input(1).working_affine()?,
            cell_bits,
            logistic: table(&fixed_point::logistic),
            tanh: table(&|x| fixed_point::tanh(x, 3)),
            cell_tanh: table(&|x| {
                if is_basic {
                    fixed_point::tanh(x.saturating_mul(2), 3)
                } else {
                    fixed_point::tanh(x, cell_bits as u32)
                }
            }),
        })
    }

    /// Brings the sums of a tensor with this scale to each gate's own.
    fn to_gates(
        &self,
        e: &mut Emitter,
        sums: ValueId,
        scale: f32,
        weights: fn(&Gate) -> &Parameter,
        dtype: DType,
    ) -> Lowered {
        let mut scales = Vec::new();
        for gate in self.lstm.gates() {
            scales.extend(std::iter::repeat_n(
                Scale::nearest((weights(gate).scale()? * scale / gate.scale()).into()),
                self.lstm.units(),
            ));
        }
        e.rescale(sums, Rescaling::per_channel(scales, Rounding::Double), dtype)
            .and_then(|scaled| e.cast(scaled, DType::I32))
    }

    fn gate(&self, e: &mut Emitter, index: usize, sums: ValueId, cell: ValueId) -> Lowered {
        let (gate, units) = (self.lstm.gates()[index], self.lstm.units());
        let mut x = e.slice_along(sums, 3, index * units, units)?;
        if let Some(peephole) = &gate.peephole {
            let (weights, factor) = (
                e.constant(peephole.tensor.clone()),
                2f32.powi(self.cell_bits - 15) * peephole.scale()? / gate.scale(),
            );
            let terms = e.mul(cell, weights).and_then(|products| e.scale(products, Scale::nearest(factor.into())))?;
            x = e.add(x, terms).and_then(|x| e.saturate(x, DType::I16))?;
        }
        if let Some(normalization) = &gate.normalization {
            x = normalize(e, x, normalization, &gate.bias)?;
        }
        e.look_up_shorts(if index == CELL { &self.tanh } else { &self.logistic }, x)
    }

    /// The product of two int16s over `2^shift`. The basic cell rounds after 15 bits, with halves up.
    fn multiply(&self, e: &mut Emitter, a: ValueId, b: ValueId, shift: i32) -> Lowered {
        let product = e.mul(a, b)?;
        if !self.is_basic {
            return e.shift_right_away(product, shift);
        }
        let rounded = e.shift_right_rounding(product, 15)?;
        if shift > 15 { e.shift_right_away(rounded, shift - 15) } else { Ok(rounded) }
    }

    fn output(&self, mapping: &mut Mapping, gate: ValueId, activated: ValueId) -> Lowered {
        let e = &mut *mapping.emit;
        if self.is_basic {
            return self.multiply(e, gate, activated, 23).and_then(|steps| e.narrowed(steps, DType::I8));
        }
        // Before a projection, LiteRT takes the zero point for its negative.
        let projected = self.lstm.projection.as_ref().and_then(|projection| Some((projection, projection.input?)));
        let hidden = projected.map_or(self.output, |(_, input)| Affine { zero_point: -input.zero_point, ..input });
        let rescaling =
            |factor: f32, zero_point| Rescaling::by(Scale::nearest(factor.into()), Rounding::Double).to(zero_point);
        let codes = e.mul(gate, activated).and_then(|product| {
            e.rescale(product, rescaling(2f32.powi(-30) / hidden.scale, hidden.zero_point), DType::I8)
        })?;
        let Some((projection, _)) = projected else { return Ok(codes) };

        let sums = mapping.dense(codes, &projection.weights.tensor, Some(&projection.bias), [hidden.zero_point, 0])?;
        let factor = projection.weights.scale()? * hidden.scale / self.output.scale;
        let codes = mapping.emit.rescale(sums, rescaling(factor, self.output.zero_point), DType::I8)?;
        clip(mapping.emit, codes, projection.clip.map_or(0, |clip| (clip / self.output.scale) as i8).into())
    }
}

impl Cell for IntegerCell<'_> {
    fn input_sums(&self, mapping: &mut Mapping, rows: ValueId) -> Lowered {
        let sums = mapping.dense(
            rows,
            &self.weights.input,
            Some(&self.weights.bias),
            [self.input.zero_point, self.weight_zero_point],
        )?;
        if self.is_basic {
            Ok(sums)
        } else {
            self.to_gates(mapping.emit, sums, self.input.scale, |gate| &gate.input_weights, DType::I16)
        }
    }

    fn step(&self, mapping: &mut Mapping, input_sums: ValueId, state: State) -> Result<State, Reason> {
        let recurrent = mapping.dense(
            state.output,
            &self.weights.recurrent,
            None,
            [self.output.zero_point, self.weight_zero_point],
        )?;
        let (e, scale) = (&mut *mapping.emit, self.output.scale);
        let sums = if self.is_basic {
            e.add(input_sums, recurrent)
                .and_then(|sums| self.to_gates(e, sums, scale, |gate| &gate.recurrent_weights, DType::I16))?
        } else {
            let recurrent = self.to_gates(e, recurrent, scale, |gate| &gate.recurrent_weights, DType::I32)?;
            e.add(input_sums, recurrent).and_then(|sums| e.saturate(sums, DType::I16))?
        };
        let (forget, candidate) = (self.gate(e, FORGET, sums, state.cell)?, self.gate(e, CELL, sums, state.cell)?);
        let input = if self.lstm.input_gate.is_some() {
            self.gate(e, INPUT, sums, state.cell)?
        } else {
            e.binary(Binary::BitwiseXor, forget, 32767)?
        };
        let (kept, new) =
            (self.multiply(e, forget, state.cell, 15)?, self.multiply(e, input, candidate, 15 + self.cell_bits)?);
        let cell = e.add(kept, new).and_then(|sum| e.narrowed(sum, DType::I16))?;
        let cell = clip(e, cell, self.lstm.cell_clip.map_or(0, |clip| (clip * 2f32.powi(15 - self.cell_bits)) as i16))?;

        let (gate, activated) = (self.gate(e, OUTPUT, sums, cell)?, e.look_up_shorts(&self.cell_tanh, cell)?);
        Ok(State { output: self.output(mapping, gate, activated)?, cell })
    }
}

/// A limit of 0 is none.
fn clip(e: &mut Emitter, x: ValueId, limit: i16) -> Lowered {
    if limit == 0 { Ok(x) } else { e.clamp(x, [(-limit).into(), limit.into()]) }
}

/// Layer normalization, in which the mean and the standardized values count 1024ths.
fn normalize(e: &mut Emitter, x: ValueId, normalization: &GateNormalization, bias: &Tensor) -> Lowered {
    let (units, scale) = (e.shape(x)[3] as i32, normalization.weights.scale()?);
    let sum = e.reduce(x, Reduction::Sum, 3)?;
    let whole = e.binary(Binary::IntDiv, sum, units)?;
    let rest = e.mul(whole, units).and_then(|multiple| e.sub(sum, multiple)).and_then(|rest| e.mul(rest, 1024))?;
    let (whole, part) = (e.mul(whole, 1024)?, e.binary(Binary::IntDiv, rest, units)?);
    let mean = e.add(whole, part)?;

    let variance = variance(e, x, mean)?;
    let variance = e
        .greater(variance, 0)
        .and_then(|is_positive| e.select(is_positive, variance, ((10000.0 * scale) as i32).max(1)))?;
    let standard =
        e.mul(x, 1024).and_then(|fine| e.sub(fine, mean)).and_then(|centred| e.divide_by_root(centred, variance, 0))?;
    let (weights, bias) = (e.constant(normalization.weights.tensor.cast(DType::I32)), e.constant(bias.clone()));
    let weighted =
        e.mul(standard, weights).and_then(|terms| e.add(terms, bias)).and_then(|sums| e.shift_right_away(sums, 10))?;
    e.scale(weighted, Scale::nearest(f64::from(scale) * 4096.0)).and_then(|gates| e.saturate(gates, DType::I16))
}

/// `(sum of squares * floor(2^20 / n) - mean^2) / 2^20`, in more than 32 bits.
fn variance(e: &mut Emitter, x: ValueId, mean: ValueId) -> Lowered {
    let squares = e.mul(x, x).and_then(|squares| e.digits(Wide::of(squares, 2)))?;
    let sums = squares.into_iter().map(|digit| e.reduce(digit, Reduction::Sum, 3)).collect::<Result<Vec<_>, _>>()?;
    let (sums, share) = (
        e.digits(Wide::of_digits(&sums).plus(Wide(vec![Vec::new(); 4])))?,
        e.constant_digits(&[(1 << 20) / e.shape(x)[3] as i128]),
    );
    let (positive, negative) =
        (e.digits(Wide::of(mean, 2))?, e.negate(mean).and_then(|negated| e.digits(Wide::of(negated, 2)))?);
    let difference = e.wide_product(&sums, &share)?.plus(e.wide_product(&positive, &negative)?);
    let digits = e.digits(difference)?;
    let (upper, lower) = (
        e.narrow(&digits[2..]).and_then(|upper| e.mul(upper, 1 << (2 * Wide::BITS - 20)))?,
        e.shift_right(digits[1], 20 - Wide::BITS)?,
    );
    e.add(upper, lower)
}
