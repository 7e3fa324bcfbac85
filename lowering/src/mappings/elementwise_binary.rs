use layer_graph::{Affine, BinaryOperation, Reason, ensure};
use tensor::fixed_point::{self, Rounding, Scale};
use tensor::{DType, Tensor, TensorType};
use tosa_ir::{Binary, Unary, ValueId};

use super::Mapping;
use crate::emit::{Lowered, MAXIMUM, MINIMUM, Rescaling};

impl Mapping<'_> {
    pub(super) fn elementwise_binary(&mut self, operation: BinaryOperation) -> Lowered {
        use BinaryOperation::*;
        let (a, b, dtype) = (self.inputs[0], self.inputs[1], self.dtype());
        match (dtype, operation) {
            (DType::F32, Add | Sub | SqDiff) => self.combine(operation, a, b),
            (DType::F32, Mul) => self.emit.mul(a, b),
            (DType::F32, Div) => {
                let reciprocal = self.emit.unary(Unary::Reciprocal, b)?;
                self.emit.mul(a, reciprocal)
            }
            (DType::F32, Power) => self.power(),
            // LiteRT compares codes, whatever their scales. TOSA compares integers only in 32 bits.
            (DType::F32 | DType::I8 | DType::I16 | DType::I32, Maximum | Minimum) => {
                let wide = if dtype == DType::F32 { dtype } else { DType::I32 };
                let (a, b) = (self.emit.cast(a, wide)?, self.emit.cast(b, wide)?);
                let extreme = self.emit.binary(if operation == Maximum { MAXIMUM } else { MINIMUM }, a, b)?;
                self.emit.cast(extreme, dtype)
            }
            (DType::I32, _) if self.layer.input(0).is_quantized() => self.unsupported(),
            (DType::I32, Add | Sub | SqDiff) => self.combine(operation, a, b),
            (DType::I32, Mul) => self.emit.mul(a, b),
            (DType::I32, Div) => self.emit.binary(Binary::IntDiv, a, b),
            (DType::I32, FloorDiv | FloorMod) => self.floor_division(operation == FloorMod),
            (DType::I8, Add | Sub | SqDiff) => self.on_common_scale(operation),
            (DType::I8, Mul) => {
                let (first, second) = (self.affine(0)?, self.affine(1)?);
                let (a, b) = (self.emit.centre(a, first.zero_point)?, self.emit.centre(b, second.zero_point)?);
                let product = self.emit.mul(a, b)?;
                self.requantize(product, f64::from(first.scale) * f64::from(second.scale))
            }
            (DType::I8, Div) => self.quantized_division(),
            // LiteRT has no quantized power. Arm NN computes it on real values.
            (DType::I8, Power) => {
                let (base, exponent, output) = (self.affine(0)?, self.affine(1)?, self.output_affine()?);
                let row = self.emit.centre(b, -128)?;
                self.tabulate_pairs(row, 256, |a, row| {
                    output.quantize(libm::powf(base.dequantize(a), exponent.dequantize(row - 128)))
                })
            }
            _ => self.unsupported(),
        }
    }

    /// INTDIV rounds toward zero, which is one too high when it leaves a remainder of another sign than the divisor.
    fn floor_division(&mut self, wants_remainder: bool) -> Lowered {
        let (e, a, b) = (&mut *self.emit, self.inputs[0], self.inputs[1]);
        let quotient = e.binary(Binary::IntDiv, a, b)?;
        let multiple = e.mul(quotient, b)?;
        let remainder = e.sub(a, multiple)?;
        let signs = e.binary(Binary::BitwiseXor, remainder, b)?;
        let (is_exact, sign_mask) = (
            e.binary(Binary::Equal, remainder, 0)?,
            e.binary(Binary::ArithmeticRightShift { round: false }, signs, 31)?,
        );
        let minus_one_if_high = e.select(is_exact, 0, sign_mask)?;
        if !wants_remainder {
            return e.add(quotient, minus_one_if_high);
        }
        let correction = e.binary(Binary::BitwiseAnd, b, minus_one_if_high)?;
        e.add(remainder, correction)
    }

    /// The rows start after the zero divisor and wrap around, so that dividing by zero is an index out of range.
    fn quantized_division(&mut self) -> Lowered {
        let (dividend, divisor, output) = (self.affine(0)?, self.affine(1)?, self.output_affine()?);
        let scale = Scale::nearest(f64::from(dividend.scale) / (f64::from(divisor.scale) * f64::from(output.scale)));
        ensure!(scale.is_valid(), "its scales need a factor of 2^29 or more");
        let centred = self.emit.centre(self.inputs[1], divisor.zero_point)?;
        let lowered = self.emit.sub(centred, 1)?;
        let row = self.emit.binary(Binary::BitwiseAnd, lowered, 255)?;
        self.tabulate_pairs(row, 255, |a, row| {
            let b = (row + 1 + i64::from(divisor.zero_point)) as i8;
            let quotient = fixed_point::divide(
                a as i16 - dividend.zero_point as i16,
                i16::from(b) - divisor.zero_point as i16,
                scale,
            );
            i64::from(quotient.expect("no row is the zero divisor's")) + i64::from(output.zero_point)
        })
    }

    /// A function of input 0's code and an int32 `row` below `rows`, as one table. Its results are saturated.
    fn tabulate_pairs(&mut self, row: ValueId, rows: usize, function: impl Fn(i64, i64) -> i64) -> Lowered {
        let entries = (0..rows as i64 * 256).map(|index| DType::I8.saturate(function(index % 256 - 128, index / 256)));
        let (column, start) = (self.emit.centre(self.inputs[0], -128)?, self.emit.mul(row, 256)?);
        let index = self.emit.add(start, column)?;
        self.emit.look_up(Tensor::from_ints(TensorType::new(DType::I8, [rows * 256]), entries), index)
    }

    /// Add, Sub or SqDiff of numbers that are on one scale.
    fn combine(&mut self, operation: BinaryOperation, a: ValueId, b: ValueId) -> Lowered {
        let result =
            self.emit.binary(if operation == BinaryOperation::Add { Binary::Add } else { Binary::Sub }, a, b)?;
        if operation == BinaryOperation::SqDiff { self.emit.mul(result, result) } else { Ok(result) }
    }

    /// LiteRT shifts each input left and then scales it to a fraction of twice the larger scale.
    fn on_common_scale(&mut self, operation: BinaryOperation) -> Lowered {
        let bits = if operation == BinaryOperation::SqDiff { 7 } else { 20 };
        let affines = [self.affine(0)?, self.affine(1)?];
        let common = 2.0 * f64::from(affines[0].scale.max(affines[1].scale));
        let unit = (common / f64::from(1 << bits)).powi(if operation == BinaryOperation::SqDiff { 2 } else { 1 });
        let sum = Sum {
            operation,
            inputs: affines.map(|affine| Alignment::new(affine, common, bits)),
            output: (self.output_multiplier(unit)?, self.output_affine()?.zero_point),
        };
        let [a, b] = [self.align(&sum, 0)?, self.align(&sum, 1)?];
        let combined = self.combine(operation, a, b)?;
        self.requantize(combined, unit)
    }

    /// An NPU compiler fuses one RESCALE on each input but not two, so the shift is merged where that is exact.
    fn align(&mut self, sum: &Sum, input: usize) -> Result<ValueId, Reason> {
        let (x, Alignment { zero_point, bits, scale }) = (self.inputs[input], sum.inputs[input]);
        let first = |scale| Rescaling::by(scale, Rounding::Single).from(zero_point);
        if let Some(merged) = sum.merged_scale(input) {
            return self.emit.rescale(x, first(merged), DType::I32);
        }
        let shifted = self.emit.rescale(x, first(Scale::power_of_two(bits)), DType::I32)?;
        self.emit.rescale(shifted, Rescaling::by(scale, Rounding::Double), DType::I32)
    }
}

/// How LiteRT brings one input to the common scale.
#[derive(Clone, Copy)]
struct Alignment {
    zero_point: i32,
    bits: i32,
    scale: Scale,
}

impl Alignment {
    fn new(affine: Affine, common: f64, bits: i32) -> Self {
        Self { zero_point: affine.zero_point, bits, scale: Scale::nearest(f64::from(affine.scale) / common) }
    }

    /// The aligned value of each code, from -128 up.
    fn values(self) -> [i64; 256] {
        std::array::from_fn(|code| {
            self.scale.apply((code as i32 - 128 - self.zero_point) << self.bits, Rounding::Double)
        })
    }
}

/// The arithmetic of a quantized Add, Sub or SqDiff.
struct Sum {
    operation: BinaryOperation,
    inputs: [Alignment; 2],
    /// The multiplier and zero point.
    output: (Scale, i32),
}

impl Sum {
    /// How far a multiplier is moved in search of one that is exact.
    const MAX_NUDGE: i32 = 256;

    /// A scale whose single rounding of `input` gives LiteRT's output for all 65,536 pairs of codes. The input with the
    /// larger scale is only shifted, so at most one of the two is ever approximated.
    fn merged_scale(&self, input: usize) -> Option<Scale> {
        let Alignment { zero_point, bits, scale } = self.inputs[input];
        let (exact, others) = (self.inputs[input].values(), self.inputs[1 - input].values());
        let is_exact = |candidate: &Scale| {
            let agrees = |(code, exact): (i32, i64)| {
                let merged = candidate.apply(code - zero_point, Rounding::Single);
                merged == exact
                    || others.iter().all(|&other| self.result(input, merged, other) == self.result(input, exact, other))
            };
            candidate.is_valid() && self.output.0.is_valid() && (-128..).zip(exact).all(agrees)
        };
        let nudges = (0..=Self::MAX_NUDGE).flat_map(|nudge| [nudge, -nudge]).skip(1);
        let candidate = |nudge| Scale { multiplier: scale.multiplier.saturating_add(nudge), shift: scale.shift - bits };
        nudges.map(candidate).find(is_exact)
    }

    /// The output when `input` is aligned to `value`, and the other one to `other`.
    fn result(&self, input: usize, value: i64, other: i64) -> i64 {
        let (a, b) = if input == 0 { (value, other) } else { (other, value) };
        let combined = match self.operation {
            BinaryOperation::Add => a + b,
            BinaryOperation::Sub => a - b,
            _ => (a - b) * (a - b),
        };
        DType::I8.saturate(self.output.0.apply(combined as i32, Rounding::Double) + i64::from(self.output.1))
    }
}
