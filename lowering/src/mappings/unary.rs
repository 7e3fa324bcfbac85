//! Activation and ElementwiseUnary. In 8 bits each is a TABLE.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use layer_graph::{Activation, Affine, Reason, UnaryOperation};
use tensor::DType;
use tosa_ir::{Binary, Unary, ValueId};

use super::Mapping;
use crate::emit::{Emitter, Lowered, MAXIMUM};

impl Mapping<'_> {
    pub(super) fn activation(&mut self, activation: Activation) -> Lowered {
        if self.dtype() != DType::F32 {
            return self.table(|input, output| activation.table(input, output));
        }
        let (e, x) = (&mut *self.emit, self.inputs[0]);
        match activation {
            Activation::Abs => self.unary(UnaryOperation::Abs),
            Activation::Sqrt => self.unary(UnaryOperation::Sqrt),
            Activation::Clamp(bounds) => e.clamp(x, [bounds.min.into(), bounds.max.into()]),
            Activation::Sigmoid => e.unary(Unary::Sigmoid, x),
            Activation::Square => e.mul(x, x),
            Activation::Linear { a, b } => times(e, x, a).and_then(|scaled| e.add(scaled, b)),
            Activation::Tanh { a, b } => {
                let argument = times(e, x, b)?;
                e.unary(Unary::Tanh, argument).and_then(|tanh| times(e, tanh, a))
            }
            Activation::LeakyRelu { alpha } => times(e, x, alpha).and_then(|negative| where_negative(e, x, negative)),
            Activation::Elu { alpha } => {
                // e^x - 1 = tanh(x / 2) * (e^x + 1), which loses nothing near zero.
                let (half, power) = (e.mul(x, 0.5)?, e.unary(Unary::Exp, x)?);
                let (tanh, sum) = (e.unary(Unary::Tanh, half)?, e.add(power, 1.0)?);
                let negative = e.mul(tanh, sum).and_then(|product| times(e, product, alpha))?;
                where_negative(e, x, negative)
            }
            Activation::HardSwish => {
                let shifted = e.add(x, 3.0)?;
                let (gate, sixth) = (e.clamp(shifted, [0.0, 6.0])?, e.mul(x, 1.0 / 6.0)?);
                e.mul(sixth, gate)
            }
            Activation::Gelu { approximate } => {
                let (argument, function) = if approximate {
                    let square = e.mul(x, x)?;
                    let cubic = e.mul(square, FRAC_2_PI.sqrt() * Activation::GELU_CUBIC)?;
                    (e.add(cubic, FRAC_2_PI.sqrt()).and_then(|factor| e.mul(x, factor))?, Unary::Tanh)
                } else {
                    (e.mul(x, FRAC_1_SQRT_2)?, Unary::Erf)
                };
                let (signed_gate, half) = (e.unary(function, argument)?, e.mul(x, 0.5)?);
                e.add(signed_gate, 1.0).and_then(|gate| e.mul(half, gate))
            }
            Activation::SoftRelu => {
                // In this form the exponential cannot overflow.
                let exponent = e.unary(Unary::Abs, x).and_then(|size| e.negate(size))?;
                let sum = e.unary(Unary::Exp, exponent).and_then(|power| e.add(power, 1.0))?;
                let (logarithm, positive) = (e.unary(Unary::Log, sum)?, e.binary(MAXIMUM, x, 0.0)?);
                e.add(positive, logarithm)
            }
        }
    }

    pub(super) fn unary(&mut self, operation: UnaryOperation) -> Lowered {
        use UnaryOperation::*;
        let (dtype, is_quantized, x) = (self.dtype(), self.layer.input(0).is_quantized(), self.inputs[0]);
        let e = &mut *self.emit;
        let direct = match (dtype, operation) {
            _ if is_quantized => return self.table(|input, output| operation.table(input, output)),
            (DType::Bool, LogicalNot) => Unary::LogicalNot,
            (DType::F32 | DType::I32, Abs) => Unary::Abs,
            (DType::F32 | DType::I32, Neg) => return e.negate(x),
            (DType::I32, Sign) => return e.clamp(x, [-1.0, 1.0]),
            (DType::F32, Sign) => {
                let (is_positive, is_negative) =
                    (e.binary(Binary::Greater, x, 0.0)?, e.binary(Binary::Greater, 0.0, x)?);
                let (one, minus_one) = (e.scalar(DType::F32, 1), e.scalar(DType::F32, -1));
                return e.select(is_negative, minus_one, 0.0).and_then(|rest| e.select(is_positive, one, rest));
            }
            (DType::F32, Round) => {
                // CAST rounds ties to even, and floats from 2^23 up are whole already.
                let bounded =
                    e.push(tosa_ir::Op::Clamp { min: -1e9, max: 1e9, nan_mode: tosa_ir::NanMode::Ignore }, &[x])?;
                let rounded = e.cast(bounded, DType::I32).and_then(|whole| e.cast(whole, DType::F32))?;
                return e.binary(Binary::Equal, bounded, x).and_then(|is_small| e.select(is_small, rounded, x));
            }
            (DType::F32, Sqrt) => {
                return e.unary(Unary::Rsqrt, x).and_then(|inverse| e.unary(Unary::Reciprocal, inverse));
            }
            (DType::F32, Ceil) => Unary::Ceil,
            (DType::F32, Cos) => Unary::Cos,
            (DType::F32, Exp) => Unary::Exp,
            (DType::F32, Log) => Unary::Log,
            (DType::F32, Rsqrt) => Unary::Rsqrt,
            (DType::F32, Sin) => Unary::Sin,
            _ => return self.unsupported(),
        };
        e.unary(direct, x)
    }

    fn table(&mut self, entries: impl FnOnce(Affine, Affine) -> Result<[i8; 256], Reason>) -> Lowered {
        if self.dtype() != DType::I8 {
            return self.unsupported();
        }
        let entries = entries(self.affine(0)?, self.output_affine()?)?;
        self.emit.tabulate(self.inputs[0], |code| entries[(code + 128) as usize].into())
    }
}

fn times(e: &mut Emitter, x: ValueId, factor: f32) -> Lowered {
    if factor == 1.0 { Ok(x) } else { e.mul(x, factor) }
}

/// `x`, but `replacement` where `x` is negative.
fn where_negative(e: &mut Emitter, x: ValueId, replacement: ValueId) -> Lowered {
    let is_negative = e.binary(Binary::Greater, 0.0, x)?;
    e.select(is_negative, replacement, x)
}
