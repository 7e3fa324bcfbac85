//! Softmax and LogSoftmax.

use layer_graph::{InterpolatedTable, Reason, Softmax, ensure};
use tensor::DType;
use tensor::fixed_point::{self, Rounding, Scale};
use tosa_ir::{NanMode, Reduction, Unary, ValueId};

use super::Mapping;
use crate::emit::{Emitter, Lowered, Rescaling};

impl Mapping<'_> {
    /// A quantized result spans its type, whatever the output's quantization says.
    pub(super) fn softmax(&mut self, softmax: &Softmax) -> Lowered {
        match (self.dtype(), self.layer.output().working_dtype()) {
            (DType::F32, DType::F32) => {
                let ([_, powers, sum], e) = (self.float_terms(softmax)?, &mut *self.emit);
                e.unary(Unary::Reciprocal, sum).and_then(|reciprocal| e.mul(powers, reciprocal))
            }
            (DType::I8, dtype @ (DType::I8 | DType::I16)) => {
                let ([_, powers, sum], e) = (self.byte_terms(softmax)?, &mut *self.emit);
                ratios(e, powers, sum).and_then(|(ratios, headroom)| shares(e, ratios, headroom, dtype))
            }
            (DType::I16, DType::I16) => self.short_softmax(softmax),
            _ => self.unsupported(),
        }
    }

    /// An 8-bit result counts 16ths down from the highest code.
    pub(super) fn log_softmax(&mut self, softmax: &Softmax) -> Lowered {
        match (self.dtype(), self.layer.output().working_dtype()) {
            (DType::F32, DType::F32) => {
                let ([exponents, _, sum], e) = (self.float_terms(softmax)?, &mut *self.emit);
                e.unary(Unary::Log, sum).and_then(|logarithm| e.sub(exponents, logarithm))
            }
            (DType::I8, DType::I8) => {
                // An exponent below -16 saturates anyway.
                let depths = self
                    .exponents(softmax)?
                    .map(|exponent| exponent.map_or(1 << 30, |exponent| (-exponent).min(1 << 30)));
                let ([keys, _, sum], e) = (self.byte_terms(softmax)?, &mut *self.emit);
                let (depths, logarithm) = (look_up(e, keys, &depths)?, e.logarithm(sum)?);
                let steps = e
                    .add(depths, logarithm)
                    .and_then(|depths| e.shift_right_rounding(depths, 22))
                    .and_then(|steps| e.negate(steps))?;
                e.rescale(steps, Rescaling::unit().to(127), DType::I8)
            }
            _ => self.unsupported(),
        }
    }

    /// The exponents, their powers, and the sum of those.
    fn float_terms(&mut self, &Softmax { beta, axis }: &Softmax) -> Result<[ValueId; 3], Reason> {
        let (e, x) = (&mut *self.emit, self.inputs[0]);
        let extreme =
            e.reduce(x, if beta < 0.0 { Reduction::Min } else { Reduction::Max }(NanMode::Propagate), axis)?;
        let differences = e.sub(x, extreme)?;
        let exponents = if beta == 1.0 { differences } else { e.mul(differences, beta)? };
        let powers = e.unary(Unary::Exp, exponents)?;
        Ok([exponents, powers, e.reduce(powers, Reduction::Sum, axis)?])
    }

    fn exponents(&self, softmax: &Softmax) -> Result<[Option<i32>; 256], Reason> {
        let step = f64::from(softmax.beta) * f64::from(self.affine(0)?.scale);
        fixed_point::softmax_exponents(step)
            .ok_or_else(|| Reason(format!("beta times the input's scale is {step:e}, under 2^-26")))
    }

    /// In `Q0.31`, for each depth below the largest code.
    pub(super) fn powers(&self, softmax: &Softmax) -> Result<[i32; 256], Reason> {
        Ok(self.exponents(softmax)?.map(|exponent| exponent.map_or(0, fixed_point::exp_of_negative)))
    }

    /// `127 - (largest - x)` in int8.
    pub(super) fn keys(&mut self, axis: usize) -> Lowered {
        let differences = self.differences(axis)?;
        self.emit.rescale(differences, Rescaling::unit().to(127), DType::I8)
    }

    /// The keys, the powers in `Q0.31`, and their sum in `Q12.19`.
    fn byte_terms(&mut self, softmax: &Softmax) -> Result<[ValueId; 3], Reason> {
        let table = self.powers(softmax)?;
        let (keys, e) = (self.keys(softmax.axis)?, &mut *self.emit);
        let powers = look_up(e, keys, &table)?;
        Ok([
            keys,
            powers,
            e.shift_right_rounding(powers, 12).and_then(|terms| e.reduce(terms, Reduction::Sum, softmax.axis))?,
        ])
    }

    /// `x - largest` in int32. The maximum is taken in the input's type, which every NPU can do.
    fn differences(&mut self, axis: usize) -> Lowered {
        let (e, x) = (&mut *self.emit, self.inputs[0]);
        let largest = e.reduce(x, Reduction::Max(NanMode::Propagate), axis)?;
        let (wide, wide_largest) = (e.centre(x, 0)?, e.centre(largest, 0)?);
        e.sub(wide, wide_largest)
    }

    /// Both the exponential and the reciprocal are interpolated.
    fn short_softmax(&mut self, &Softmax { beta, axis }: &Softmax) -> Lowered {
        ensure!(beta > 0.0, "beta must be positive, found {beta}");
        let scale = Scale::nearest(f64::from(self.affine(0)?.scale * beta) / (10.0 / 65535.0));
        let (differences, e) = (self.differences(axis)?, &mut *self.emit);
        let interpolate = |e: &mut Emitter, x, offset: i32, table: InterpolatedTable| {
            let keys = e.add(x, offset).and_then(|keys| e.saturate(keys, DType::I16))?;
            e.interpolate(keys, &table.0).and_then(|fine| e.shift_right_rounding(fine, 7))
        };
        let powers = e
            .scale(differences, scale)
            .and_then(|exponents| interpolate(e, exponents, 32767, InterpolatedTable::exponential()))?;
        let sum = e.reduce(powers, Reduction::Sum, axis)?;
        let headroom = e.headroom(sum)?;
        let normalized = e.shift_left(sum, headroom).and_then(|normalized| e.shift_right_rounding(normalized, 14))?;
        let (reciprocal, shift) =
            (interpolate(e, normalized, -3 << 15, InterpolatedTable::reciprocal())?, e.sub(30, headroom)?);
        let shares = e.mul(powers, reciprocal).and_then(|products| e.shift_right_rounding(products, shift))?;
        e.narrowed(shares, DType::I16)
    }
}

/// The powers over their sum, once that has been shifted left by its headroom; and the headroom.
pub(super) fn ratios(e: &mut Emitter, powers: ValueId, sum: ValueId) -> Result<(ValueId, ValueId), Reason> {
    let headroom = e.headroom(sum)?;
    let reciprocal = e.shift_left(sum, headroom).and_then(|normalized| e.half_reciprocal(normalized))?;
    Ok((e.mul_fraction(powers, reciprocal)?, headroom))
}

/// The codes of [`ratios`]. The whole shift can be over 31, so the RESCALE does the last four bits.
pub(super) fn shares(e: &mut Emitter, ratios: ValueId, headroom: ValueId, dtype: DType) -> Lowered {
    let sixteenths = e.sub(38 - dtype.bits() as i32, headroom).and_then(|shift| e.shift_right(ratios, shift))?;
    e.rescale(sixteenths, Rescaling::by(Scale::power_of_two(-4), Rounding::Single).to(dtype.lowest() as i32), dtype)
}

/// `table[127 - key]`, which is not negative, from one int8 TABLE for each byte. Every NPU takes those.
fn look_up(e: &mut Emitter, keys: ValueId, table: &[i32; 256]) -> Lowered {
    // A zero point of -128 reads a byte as unsigned.
    let byte = |e: &mut Emitter, shift: i32| {
        let bytes = e.tabulate(keys, |key| i64::from((table[(127 - key) as usize] >> shift) & 0xff) - 128)?;
        e.centre(bytes, -128)
    };
    [16, 8, 0].into_iter().try_fold(byte(e, 24)?, |higher, shift| {
        let (raised, lower) = (e.mul(higher, 256)?, byte(e, shift)?);
        e.add(raised, lower)
    })
}
