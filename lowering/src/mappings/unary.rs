//! Activation and ElementwiseUnary. In 8 bits each is a TABLE.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use layer_graph::{Activation, Bounds, Codes, Curve, Logistic, UnaryOperation};
use tensor::{DType, Tensor};
use tosa_ir::{Unary, ValueId};

use super::Mapping;
use crate::emit::{Emitter, Lowered, MAXIMUM};

impl Mapping<'_> {
    pub(super) fn activation(&mut self, activation: Activation) -> Lowered {
        match (self.dtype(), activation) {
            (DType::F32, _) => float_activation(self.emit, self.inputs[0], activation),
            (_, Activation::Abs) => self.unary(UnaryOperation::Abs),
            (DType::I32, Activation::Clamp(Bounds { min, max })) if !self.layer.input(0).is_quantized() => {
                self.emit.clamp(self.inputs[0], [min.into(), max.into()])
            }
            (DType::I16, Activation::Clamp(bounds)) => {
                let codes = self.requantized()?;
                bounds.on(self.layer.output())?.map_or(Ok(codes), |bounds| self.emit.clamp(codes, bounds))
            }
            (DType::I16, Activation::LeakyRelu { alpha }) => {
                let (steps, positive) = (self.centred(0)?, self.requantized()?);
                let negative = self.leaked(steps, alpha)?;
                self.emit.greater(0, steps).and_then(|is_negative| self.emit.select(is_negative, negative, positive))
            }
            _ => self.table(),
        }
    }

    /// The output's codes for `alpha` times steps of the input.
    pub(super) fn leaked(&mut self, steps: ValueId, alpha: f32) -> Lowered {
        let signed = if alpha < 0.0 { self.emit.negate(steps)? } else { steps };
        self.requantize(signed, f64::from(self.affine(0)?.scale) * f64::from(alpha.abs()))
    }

    pub(super) fn unary(&mut self, operation: UnaryOperation) -> Lowered {
        use UnaryOperation::*;
        let (dtype, is_quantized, x) = (self.dtype(), self.layer.input(0).is_quantized(), self.inputs[0]);
        let e = &mut *self.emit;
        let direct = match (dtype, operation) {
            (DType::I16, Abs) if is_quantized => {
                let size = self.centred(0).and_then(|steps| self.emit.unary(Unary::Abs, steps))?;
                return self.requantize(size, self.affine(0)?.scale.into());
            }
            // As in LiteRT, the lowest code is its own negation.
            (DType::I16, Neg) => {
                return e
                    .cast(x, DType::I32)
                    .and_then(|wide| e.negate(wide))
                    .and_then(|negated| e.cast(negated, dtype));
            }
            _ if is_quantized => return self.table(),
            (DType::Bool, LogicalNot) => Unary::LogicalNot,
            (DType::F32 | DType::I32, Abs) => Unary::Abs,
            (DType::F32 | DType::I32, Neg) => return e.negate(x),
            (DType::I32, Sign) => return e.clamp(x, [-1.0, 1.0]),
            (DType::F32, Sign) => {
                let (is_positive, is_negative) = (e.greater(x, 0.0)?, e.greater(0.0, x)?);
                let (one, minus_one) = (e.scalar(DType::F32, 1), e.scalar(DType::F32, -1));
                return e.select(is_negative, minus_one, 0.0).and_then(|rest| e.select(is_positive, one, rest));
            }
            (DType::F32, Round) => {
                // CAST rounds ties to even, and floats from 2^23 up are whole already.
                let bounded =
                    e.push(tosa_ir::Op::Clamp { min: -1e9, max: 1e9, nan_mode: tosa_ir::NanMode::Ignore }, &[x])?;
                let rounded = e.cast(bounded, DType::I32).and_then(|whole| e.cast(whole, DType::F32))?;
                return e.equal(bounded, x).and_then(|is_small| e.select(is_small, rounded, x));
            }
            (DType::F32, Sqrt) => return square_root(e, x),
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

    /// An int16 function that LiteRT does not interpolate is gathered from all its 65,536 results.
    pub(super) fn table(&mut self) -> Lowered {
        let (codes, dtype, x, e) = (Codes::of(self.layer)?, self.dtype(), self.inputs[0], &mut *self.emit);
        let result = match codes.curve() {
            Some(Curve::Table(table)) if table.is_gentle() => {
                e.interpolate(x, &table.0).and_then(|fine| e.shift_right_rounding(fine, 7))
            }
            Some(Curve::Logistic(function)) => logistic(e, x, &function),
            _ if dtype == DType::I16 => e.look_up_shorts(&Tensor::new([1 << 16], &codes.table()?), x),
            _ => codes.table().and_then(|entries| e.tabulate(x, |code| entries[(code + 128) as usize].into())),
        };
        e.cast(result?, dtype)
    }
}

/// LiteRT has more bits between two entries than TABLE's seven, so two lookups give the slope for the rest.
fn logistic(e: &mut Emitter, x: ValueId, function: &Logistic) -> Lowered {
    let (spare_bits, end) = (function.fraction_bits() as i32 - 7, 255 << function.fraction_bits());
    let corners = [&[0; 256], &function.table[..], &[i16::MAX]].concat();
    let scaled =
        e.cast(x, DType::I32).and_then(|wide| e.mul_shifted(wide, function.multiplier, function.shift as i32))?;
    let size = e.unary(Unary::Abs, scaled).and_then(|size| e.min(size, end))?;
    let coarse = e.shift_right(size, spare_bits)?;
    let (low, high) =
        (e.interpolate(coarse, &corners)?, e.add(coarse, 1).and_then(|next| e.interpolate(next, &corners))?);
    let (slope, rest) = (e.sub(high, low)?, e.low_bits(size, spare_bits)?);
    let (whole, part) = (e.shift_left(low, spare_bits)?, e.mul(slope, rest)?);
    let excess = e.add(whole, part).and_then(|within| e.replace_where_equal(within, (size, end), function.limit()))?;
    let signed = e.shift_right(scaled, 31).and_then(|sign| e.complement_by(excess, sign))?;
    if function.is_tanh {
        e.shift_right_rounding(signed, 8)
    } else {
        e.add(signed, 1 << 24).and_then(|raised| e.shift_right_rounding(raised, 10))
    }
}

pub(super) fn float_activation(e: &mut Emitter, x: ValueId, activation: Activation) -> Lowered {
    match activation {
        Activation::Abs => e.unary(Unary::Abs, x),
        Activation::Sqrt => square_root(e, x),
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

pub(super) fn square_root(e: &mut Emitter, x: ValueId) -> Lowered {
    e.unary(Unary::Rsqrt, x).and_then(|inverse| e.unary(Unary::Reciprocal, inverse))
}

fn times(e: &mut Emitter, x: ValueId, factor: f32) -> Lowered {
    if factor == 1.0 { Ok(x) } else { e.mul(x, factor) }
}

/// `x`, but `replacement` where `x` is negative.
fn where_negative(e: &mut Emitter, x: ValueId, replacement: ValueId) -> Lowered {
    let is_negative = e.greater(0.0, x)?;
    e.select(is_negative, replacement, x)
}
