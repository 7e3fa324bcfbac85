use layer_graph::{Affine, BinaryOperation, Reason};
use tensor::fixed_point::{Rounding, Scale};
use tensor::{DType, Tensor, TensorType};
use tosa_ir::verify::Npu;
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
            (DType::F32, FloorDiv | FloorMod) => self.float_floor_division(operation == FloorMod),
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
            (DType::I32, Power) => self.integer_power(),
            (DType::I32, Div) => self.emit.binary(Binary::IntDiv, a, b),
            (DType::I32, FloorDiv | FloorMod) => self.floor_division(operation == FloorMod),
            (DType::I8, SqDiff) | (DType::I8 | DType::I16, Add | Sub) => self.on_common_scale(operation),
            (DType::I8 | DType::I16, Mul) => {
                let (first, second) = (self.affine(0)?, self.affine(1)?);
                let (a, b) = (self.centred(0)?, self.centred(1)?);
                let product = self.emit.mul(a, b)?;
                self.requantize(product, f64::from(first.scale) * f64::from(second.scale))
            }
            (DType::I8 | DType::I16, Div) => self.quantized_division(),
            // LiteRT has neither of these. Arm NN computes them on real values.
            (DType::I8, Power) => self.tabulate_pairs(libm::powf),
            (DType::I8, FloorDiv) => self.tabulate_pairs(|a, b| (a / b).floor()),
            _ => self.unsupported(),
        }
    }

    pub(super) fn prelu(&mut self) -> Lowered {
        let (x, alpha) = (self.inputs[0], self.inputs[1]);
        match (self.dtype(), self.emit.dtype(alpha)) {
            (DType::F32, DType::F32) => {
                let (is_negative, product) = (self.emit.greater(0.0, x)?, self.emit.mul(x, alpha)?);
                self.emit.select(is_negative, product, x)
            }
            (DType::I8 | DType::I16, DType::I8 | DType::I16) => {
                let (steps, slopes, scale) = (self.centred(0)?, self.centred(1)?, f64::from(self.affine(0)?.scale));
                let (is_negative, product) = (self.emit.greater(0, steps)?, self.emit.mul(steps, slopes)?);
                let sides = [
                    self.requantize(product, scale * f64::from(self.affine(1)?.scale))?,
                    self.requantize(steps, scale)?,
                ];
                self.emit.select(is_negative, sides[0], sides[1])
            }
            _ => self.unsupported(),
        }
    }

    /// A function of two real numbers on 8-bit inputs, as one table of all pairs.
    fn tabulate_pairs(&mut self, function: fn(f32, f32) -> f32) -> Lowered {
        let (a, b, output) = (self.affine(0)?, self.affine(1)?, self.output_affine()?);
        let entry = |index: i64| {
            DType::I8
                .saturate(output.quantize(function(a.dequantize(index % 256 - 128), b.dequantize(index / 256 - 128))))
        };
        let (column, row) = (self.emit.centre(self.inputs[0], -128)?, self.emit.centre(self.inputs[1], -128)?);
        let index = self.emit.mul(row, 256).and_then(|start| self.emit.add(start, column))?;
        self.emit.look_up(Tensor::from_ints(TensorType::new(DType::I8, [1 << 16]), (0..1 << 16).map(entry)), index)
    }

    /// Add, Sub or SqDiff of numbers that are on one scale.
    pub(super) fn combine(&mut self, operation: BinaryOperation, a: ValueId, b: ValueId) -> Lowered {
        let result =
            self.emit.binary(if operation == BinaryOperation::Add { Binary::Add } else { Binary::Sub }, a, b)?;
        if operation == BinaryOperation::SqDiff { self.emit.mul(result, result) } else { Ok(result) }
    }

    fn on_common_scale(&mut self, operation: BinaryOperation) -> Lowered {
        let sum = self.sum(operation)?;
        let [a, b] = [self.align(&sum, 0)?, self.align(&sum, 1)?];
        let combined = self.combine(operation, a, b)?;
        self.requantize(combined, sum.unit)
    }

    /// LiteRT shifts each input left and then scales it to a fraction of twice the larger scale.
    pub(super) fn sum(&self, operation: BinaryOperation) -> Result<Sum, Reason> {
        let bits = match (operation, self.dtype()) {
            (BinaryOperation::SqDiff, _) => 7,
            (_, DType::I16) => 15,
            _ => 20,
        };
        let affines = [self.affine(0)?, self.affine(1)?];
        let common = 2.0 * f64::from(affines[0].scale.max(affines[1].scale));
        let unit = (common / f64::from(1 << bits)).powi(if operation == BinaryOperation::SqDiff { 2 } else { 1 });
        Ok(Sum {
            operation,
            inputs: affines.map(|affine| Alignment::new(affine, common, bits)),
            unit,
            output: (self.output_multiplier(unit)?, self.output_affine()?.zero_point),
        })
    }

    /// An NPU compiler fuses one RESCALE on each input but not two, so the shift is merged where that is exact.
    pub(super) fn align(&mut self, sum: &Sum, input: usize) -> Result<ValueId, Reason> {
        let (x, Alignment { zero_point, bits, scale }) = (self.inputs[input], sum.inputs[input]);
        if self.dtype() == DType::I16 {
            // No RESCALE may shift an int16 this far. The Ethos-U85 does a sum of two halves with all three RESCALEs.
            let shifted = if self.emit.npu() == Some(Npu::EthosU85) && zero_point == 0 {
                let halves = [self.emit.raised(x, 0, bits - 1)?, self.emit.raised(x, 0, bits - 1)?];
                self.emit.add(halves[0], halves[1])?
            } else {
                self.centred(input).and_then(|steps| self.emit.shift_left(steps, bits))?
            };
            return self.emit.scale(shifted, scale);
        }
        if let Some(merged) = sum.merged_scale(input) {
            return self.emit.rescale(x, Rescaling::by(merged, Rounding::Single).from(zero_point), DType::I32);
        }
        let shifted = self.emit.raised(x, zero_point, bits)?;
        self.emit.scale(shifted, scale)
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

    fn value(self, code: i32) -> i64 {
        self.scale.apply((code - self.zero_point) << self.bits, Rounding::Double)
    }

    /// The aligned value of each code, from -128 up.
    fn values(self) -> [i64; 256] {
        std::array::from_fn(|code| self.value(code as i32 - 128))
    }
}

/// The arithmetic of a quantized Add, Sub or SqDiff.
pub(super) struct Sum {
    operation: BinaryOperation,
    inputs: [Alignment; 2],
    /// The real value of one unit of the combined inputs.
    pub unit: f64,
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
        let mut cases: Vec<(i32, i64)> = (-128..).zip(self.inputs[input].values()).collect();
        let others = self.inputs[1 - input].values();
        let is_exact = |candidate: &Scale| {
            let agrees = |&(code, exact): &(i32, i64)| {
                let merged = candidate.apply(code - zero_point, Rounding::Single);
                merged == exact
                    || others.iter().all(|&other| self.result(input, merged, other) == self.result(input, exact, other))
            };
            // A code that refutes one candidate mostly refutes the next too, so it goes first.
            cases.iter().position(|case| !agrees(case)).map(|refuting| cases[..=refuting].rotate_right(1)).is_none()
        };
        let candidates = Self::nudged(Scale { shift: scale.shift - bits, ..scale });
        candidates.filter(|candidate| candidate.is_valid() && self.is_valid()).find(is_exact)
    }

    /// For inputs of one scale that are raised by only `bits`, an output scale that gives LiteRT's result for every sum.
    pub fn output_scale_for(&self, bits: i32) -> Option<Scale> {
        let ((scale, zero_point), own_bits) = (self.output, self.inputs[0].bits - 1);
        let code =
            |scale: Scale, value| DType::I8.saturate(scale.apply(value, Rounding::Double) + i64::from(zero_point));
        let is_exact = |candidate: &Scale| {
            candidate.is_valid()
                && candidate.domain().contains(&(510 << bits))
                && (-510..=510).all(|steps| code(*candidate, steps << bits) == code(scale, steps << own_bits))
        };
        Self::nudged(Scale { shift: scale.shift - own_bits + bits, ..scale }).filter(|_| self.is_valid()).find(is_exact)
    }

    /// The scale itself, and then ever farther neighbours.
    fn nudged(scale: Scale) -> impl Iterator<Item = Scale> {
        let nudges = (0..=Self::MAX_NUDGE).flat_map(|nudge| [nudge, -nudge]).skip(1);
        nudges.map(move |nudge| Scale { multiplier: scale.multiplier.saturating_add(nudge), ..scale })
    }

    pub fn is_valid(&self) -> bool {
        self.output.0.is_valid()
    }

    /// The output's code for two 8-bit codes.
    pub fn of_codes(&self, [a, b]: [i32; 2]) -> i64 {
        self.result(0, self.inputs[0].value(a), self.inputs[1].value(b))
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
