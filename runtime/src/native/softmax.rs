//! Softmax and LogSoftmax. A quantized result has a fixed scale, whatever the output's quantization says.

use kernels::{Fold, LaneOp, Nan};
use layer_graph::{InterpolatedTable, Reason, Softmax, ensure};
use tensor::DType;
use tensor::fixed_point::{self, Rounding, Scale};

use super::{Built, Workload, multiplier};
use crate::plan::NodeId;

impl Workload<'_> {
    pub fn softmax(&mut self, softmax: &Softmax) -> Built {
        match (self.dtype(), self.layer.output().working_dtype()) {
            (DType::F32, DType::F32) => {
                let [_, powers, sum] = self.float_powers(softmax);
                Ok(self.draft.floats(LaneOp::FloatDiv, &[powers, sum]))
            }
            (DType::I8, dtype @ (DType::I8 | DType::I16)) => self.byte_softmax(softmax, dtype),
            (DType::I16, DType::I16) => self.short_softmax(softmax),
            _ => self.unsupported(),
        }
    }

    pub fn log_softmax(&mut self, softmax: &Softmax) -> Built {
        match (self.dtype(), self.layer.output().working_dtype()) {
            (DType::F32, DType::F32) => {
                let [exponents, _, sum] = self.float_powers(softmax);
                let logarithm = self.draft.floats(LaneOp::Log, &[sum]);
                Ok(self.draft.floats(LaneOp::FloatSub, &[exponents, logarithm]))
            }
            (DType::I8, DType::I8) => {
                let (exponents, keys, sum) = self.byte_powers(softmax)?;
                let logarithm = self
                    .draft
                    .scalar(&[sum], DType::I32, |sum, _, _| (sum >= 1 << 19).then(|| fixed_point::logarithm(sum)));
                Ok(self.draft.scalar(&[keys, logarithm], DType::I8, move |key, logarithm, _| {
                    let steps = exponents[usize::from(key as u8 ^ 0x80)]
                        .map(|exponent| fixed_point::shift_right(exponent.saturating_sub(logarithm), 22));
                    Some(steps.map_or(-128, |steps| (steps + 127).clamp(-128, 127)))
                }))
            }
            _ => self.unsupported(),
        }
    }

    /// The exponents, of which the largest is 0, their powers, and the sum of those.
    fn float_powers(&mut self, &Softmax { beta, axis }: &Softmax) -> [NodeId; 3] {
        let (draft, x) = (&mut *self.draft, self.inputs[0]);
        let scaled = if beta == 1.0 { x } else { draft.with_floats(LaneOp::FloatMul, x, &[beta]) };
        let largest = draft.reduce(scaled, Fold::Max(Nan::Wins), axis);
        let exponents = draft.floats(LaneOp::FloatSub, &[scaled, largest]);
        let powers = draft.floats(LaneOp::Exp, &[exponents]);
        [exponents, powers, draft.reduce(powers, Fold::Sum, axis)]
    }

    /// The exponent of each distance from the largest element, those distances less 128, and the sum of the powers.
    fn byte_powers(
        &mut self,
        &Softmax { beta, axis }: &Softmax,
    ) -> Result<([Option<i32>; 256], NodeId, NodeId), Reason> {
        let step = f64::from(beta) * f64::from(self.layer.input(0).working_affine()?.scale);
        let exponents = fixed_point::softmax_exponents(step);
        let exponents =
            exponents.ok_or_else(|| Reason(format!("beta times the input's scale is {step:e}, under 2^-26")))?;
        let (draft, x) = (&mut *self.draft, self.inputs[0]);
        let largest = draft.reduce(x, Fold::Max(Nan::Wins), axis);
        let distances = draft.ints(LaneOp::WrappingSub, &[largest, x]);
        let lowered = draft.offset(distances, -128);
        let keys = draft.saturate(lowered, DType::I8);
        // Twelve integer bits make room for the sum.
        let terms = draft.tabulate(keys, DType::I32, |key| fixed_point::shift_right(power(&exponents, key), 12));
        Ok((exponents, keys, draft.reduce(terms, Fold::Sum, axis)))
    }

    fn byte_softmax(&mut self, softmax: &Softmax, dtype: DType) -> Built {
        let ((exponents, keys, sum), draft) = (self.byte_powers(softmax)?, &mut *self.draft);
        let reciprocal = draft.scalar(&[sum], DType::I32, |sum, _, _| {
            Some(fixed_point::one_over_one_plus(sum.checked_shl(sum.leading_zeros())? & i32::MAX))
        });
        // The whole shift can be too much for one step, so four bits are left for a second.
        let shift =
            draft.scalar(&[sum], DType::I32, move |sum, _, _| Some(39 - (dtype.bits() + sum.leading_zeros()) as i32));
        let (powers, any_shift) = (draft.tabulate(keys, DType::I32, |key| power(&exponents, key)), draft.int(31));
        let ratio = draft.ints(LaneOp::MulShift, &[powers, reciprocal, any_shift]);
        let sixteenths = draft.ints(LaneOp::ShiftRight, &[ratio, shift, any_shift]);
        let steps = draft.rescale(sixteenths, &[Scale::power_of_two(-4)], Rounding::Single);
        let codes = draft.offset(steps, dtype.lowest() as i32);
        Ok(draft.saturate(codes, dtype))
    }

    fn short_softmax(&mut self, &Softmax { beta, axis }: &Softmax) -> Built {
        ensure!(beta > 0.0, "beta must be positive, found {beta}");
        let scale = multiplier(f64::from(self.layer.input(0).working_affine()?.scale * beta) / (10.0 / 65535.0))?;
        let (draft, x) = (&mut *self.draft, self.inputs[0]);
        let (exponential, reciprocal) = (InterpolatedTable::exponential(), InterpolatedTable::reciprocal());
        let largest = draft.reduce(x, Fold::Max(Nan::Wins), axis);
        let powers = draft.scalar(&[x, largest], DType::I32, move |x, largest, _| {
            Some(
                exponential
                    .of(DType::I16.saturate(scale.apply(x.wrapping_sub(largest), Rounding::Double) + 32767) as i16)
                    .into(),
            )
        });
        let sum = draft.reduce(powers, Fold::Sum, axis);
        let factor = draft.scalar(&[sum], DType::I32, move |sum, _, _| {
            let normalized = ((i64::from(sum) << sum.leading_zeros().checked_sub(1)?) + (1 << 13)) >> 14;
            Some(reciprocal.of(DType::I16.saturate(normalized - (3 << 15)) as i16).into())
        });
        let (shift, any_shift) =
            (draft.scalar(&[sum], DType::I32, |sum, _, _| Some(sum.checked_ilog2()? as i32)), draft.int(31));
        let products = draft.ints(LaneOp::WrappingMul, &[powers, factor]);
        let shares = draft.ints(LaneOp::RoundingShiftRight, &[products, shift, any_shift]);
        Ok(draft.saturate(shares, DType::I16))
    }
}

fn power(exponents: &[Option<i32>; 256], key: i32) -> i32 {
    exponents[(key + 128) as usize].map_or(0, fixed_point::exp_of_negative)
}
