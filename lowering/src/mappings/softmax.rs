use layer_graph::{Reason, Softmax};
use tensor::DType;
use tensor::fixed_point::{self, RECIPROCAL_ESTIMATE, RECIPROCAL_STEPS, Rounding, Scale};
use tosa_ir::{Binary, NanMode, Reduction, Unary, ValueId};

use super::Mapping;
use crate::emit::{Emitter, Lowered, MINIMUM, Rescaling};

impl Mapping<'_> {
    pub(super) fn softmax(&mut self, &Softmax { beta, axis }: &Softmax) -> Lowered {
        let x = self.inputs[0];
        match (self.dtype(), self.layer.output().working_dtype()) {
            (DType::F32, DType::F32) => {
                let e = &mut *self.emit;
                let largest = e.reduce(x, Reduction::Max(NanMode::Propagate), axis)?;
                let differences = e.sub(x, largest)?;
                let exponents = if beta == 1.0 { differences } else { e.mul(differences, beta)? };
                let powers = e.unary(Unary::Exp, exponents)?;
                let sum = e.reduce(powers, Reduction::Sum, axis)?;
                let reciprocal = e.unary(Unary::Reciprocal, sum)?;
                e.mul(powers, reciprocal)
            }
            (DType::I8, DType::I8) => {
                let step = f64::from(beta) * f64::from(self.affine(0)?.scale);
                let table = fixed_point::decaying_exponentials(step);
                let table =
                    table.ok_or_else(|| Reason(format!("beta times the input's scale is {step:e}, under 2^-26")))?;
                let powers = exponentials(self.emit, x, axis, &table)?;
                normalize(self.emit, powers, axis)
            }
            _ => self.unsupported(),
        }
    }
}

/// `table[largest - x]` in int32. The maximum and the tables stay in int8, which every NPU takes.
fn exponentials(e: &mut Emitter, x: ValueId, axis: usize, table: &[i32; 256]) -> Lowered {
    let largest = e.reduce(x, Reduction::Max(NanMode::Propagate), axis)?;
    let (wide, wide_largest) = (e.centre(x, 0)?, e.centre(largest, 0)?);
    let differences = e.sub(wide, wide_largest)?;
    let keys = e.rescale(differences, Rescaling::by(Scale::ONE, Rounding::Single).to(127), DType::I8)?;

    // One table for each byte, the highest first. A zero point of -128 reads a byte as unsigned.
    let byte = |e: &mut Emitter, shift: i32| {
        let bytes = e.tabulate(keys, |key| i64::from((table[(127 - key) as usize] >> shift) & 0xff) - 128)?;
        e.centre(bytes, -128)
    };
    [16, 8, 0].into_iter().try_fold(byte(e, 24)?, |higher, shift| {
        let (raised, lower) = (e.mul(higher, 256)?, byte(e, shift)?);
        e.add(raised, lower)
    })
}

/// Divides `Q0.31` numbers by their sum, giving 256ths less 128 whatever the output's quantization says.
fn normalize(e: &mut Emitter, powers: ValueId, axis: usize) -> Lowered {
    // Twelve integer bits make room for the sum.
    let terms = e.binary(Binary::ArithmeticRightShift { round: true }, powers, 12)?;
    let sum = e.reduce(terms, Reduction::Sum, axis)?;
    let leading_zeros = e.unary(Unary::Clz, sum)?;
    let headroom = e.sub(leading_zeros, 1)?;
    let half_denominator = e.binary(Binary::LogicalLeftShift, sum, headroom)?;
    let reciprocal = half_reciprocal(e, half_denominator)?;

    // The whole shift is 35 less the leading zeros. That can be over 31, so the RESCALE does the last four bits.
    let (ratios, shift) = (e.mul_shifted(powers, reciprocal, 31)?, e.sub(31, leading_zeros)?);
    let sixteenths = e.binary(Binary::ArithmeticRightShift { round: false }, ratios, shift)?;
    e.rescale(sixteenths, Rescaling::by(Scale::power_of_two(-4), Rounding::Single).to(-128), DType::I8)
}

/// `1 / 2d` for `d` in `[1/2, 1)`, both in `Q0.31`, by LiteRT's Newton-Raphson iteration.
fn half_reciprocal(e: &mut Emitter, d: ValueId) -> Lowered {
    let slope = e.mul_shifted(d, RECIPROCAL_ESTIMATE[1], 31)?;
    let mut estimate = e.add(slope, RECIPROCAL_ESTIMATE[0])?;
    for _ in 0..RECIPROCAL_STEPS {
        let product = e.mul_shifted(estimate, d, 31)?;
        let error = e.sub(1 << 29, product)?;
        let correction = e.mul_shifted(estimate, error, 31)?;
        let aligned = e.mul(correction, 4)?;
        estimate = e.add(estimate, aligned)?;
    }
    // Doubles it, saturating at one.
    let (below, at_most) = (e.binary(MINIMUM, estimate, (1 << 30) - 1)?, e.binary(MINIMUM, estimate, 1 << 30)?);
    e.add(below, at_most)
}
