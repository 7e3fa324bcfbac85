//! What LiteRT's functions of one quantized tensor give for each code. Each is a recipe of roundings with no simpler
//! statement, so the lowering and the native path take their tables from here.

mod curves;

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

pub use curves::{Curve, InterpolatedTable, Logistic};
use tensor::DType;
use tensor::fixed_point::{self, Rounding, Scale};

use crate::{Activation, Affine, Bounds, Layer, LayerKind, Reason, UnaryOperation, ensure, refuse};

/// The output's code for each of the input's, from the lowest up.
type Table = Result<Vec<i16>, Reason>;

/// An Activation, ElementwiseUnary or Floor layer on int8 or int16, in their working form.
#[derive(Clone, Copy)]
pub struct Codes<'a> {
    kind: &'a LayerKind,
    dtype: DType,
    input: Affine,
    output: Affine,
}

impl Activation {
    /// The weight of `x^3` in the approximate GELU.
    pub const GELU_CUBIC: f32 = 0.044715;

    /// In f32, as LiteRT computes it for a table.
    fn of(self, x: f32) -> f32 {
        match self {
            Self::Abs => x.abs(),
            Self::Clamp(Bounds { min, max }) => x.max(min).min(max),
            Self::Elu { alpha } if x < 0.0 => alpha * libm::expm1f(x),
            Self::LeakyRelu { alpha } if x < 0.0 => alpha * x,
            Self::Elu { .. } | Self::LeakyRelu { .. } => x,
            Self::Gelu { approximate: false } => 0.5 * x * libm::erfc((x * -FRAC_1_SQRT_2).into()) as f32,
            Self::Gelu { approximate: true } => {
                0.5 * x * (1.0 + tanh(FRAC_2_PI.sqrt() * (x + Self::GELU_CUBIC * x * x * x)))
            }
            Self::HardSwish => x * (x + 3.0).clamp(0.0, 6.0) / 6.0,
            Self::Linear { a, b } => a * x + b,
            Self::Sigmoid => 1.0 / (1.0 + exp(-x)),
            Self::SoftRelu => x.max(0.0) + libm::log1pf(exp(-x.abs())),
            Self::Sqrt => x.sqrt(),
            Self::Square => x * x,
            Self::Tanh { a, b } => a * tanh(b * x),
        }
    }
}

/// In f64 and then rounded, these are the same on every platform, and nearly always the nearest f32.
fn exp(x: f32) -> f32 {
    libm::exp(x.into()) as f32
}

fn log(x: f32) -> f32 {
    libm::log(x.max(0.0).into()) as f32
}

fn tanh(x: f32) -> f32 {
    libm::tanh(x.into()) as f32
}

fn rescale(steps: i32, scale: Scale) -> i64 {
    scale.apply(steps, Rounding::Double)
}

impl<'a> Codes<'a> {
    pub fn of(layer: &Layer<'a>) -> Result<Self, Reason> {
        let dtype = layer.input(0).working_dtype();
        if !matches!(dtype, DType::I8 | DType::I16) {
            return Err(layer.unsupported_types());
        }
        Ok(Self {
            kind: layer.kind,
            dtype,
            input: layer.input(0).working_affine()?,
            output: layer.output().working_affine()?,
        })
    }

    /// The output's code for each of the input's, from the lowest up. An 8-bit input outside the domain of a root
    /// gives the output's zero point.
    pub fn table(self) -> Table {
        let Self { input, output, dtype, .. } = self;
        if let Some(curve) = self.curve() {
            return Ok((i16::MIN..=i16::MAX).map(|code| curve.of(code)).collect());
        }
        match *self.kind {
            LayerKind::Activation(Activation::Abs) | LayerKind::ElementwiseUnary(UnaryOperation::Abs) => {
                self.ratio(1.0).and_then(|scale| self.of_steps(|steps| rescale(steps.abs(), scale)))
            }
            // LiteRT truncates this one.
            LayerKind::Activation(Activation::Sqrt) | LayerKind::ElementwiseUnary(UnaryOperation::Sqrt) => {
                self.of_steps(|steps| ((input.scale * steps as f32).sqrt() / output.scale) as i64)
            }
            LayerKind::Activation(Activation::Clamp(Bounds { min, max })) => {
                let (scale, zero) = (self.ratio(1.0)?, i64::from(output.zero_point));
                self.of_steps(|steps| {
                    rescale(steps, scale).max(output.quantize(min) - zero).min(output.quantize(max) - zero)
                })
            }
            LayerKind::Activation(Activation::LeakyRelu { alpha }) => {
                let (positive, negative) = (self.ratio(1.0)?, self.ratio(alpha.abs())?);
                self.of_steps(|steps| {
                    if steps >= 0 { rescale(steps, positive) } else { rescale(steps * alpha.signum() as i32, negative) }
                })
            }
            LayerKind::Activation(Activation::HardSwish) if dtype == DType::I8 => self.hard_swish(),
            LayerKind::Activation(activation) => self.of_reals(|x| activation.of(x)),
            // LiteRT negates the code itself, whatever the quantization.
            LayerKind::ElementwiseUnary(UnaryOperation::Neg) => {
                Ok(dtype.range().map(|code| if code == dtype.lowest() { code } else { -code } as i16).collect())
            }
            LayerKind::ElementwiseUnary(UnaryOperation::Exp) => self.of_reals(exp),
            LayerKind::ElementwiseUnary(UnaryOperation::Log) => self.of_reals(log),
            LayerKind::ElementwiseUnary(UnaryOperation::Rsqrt) if dtype == DType::I8 => self.inverse_root(),
            LayerKind::ElementwiseUnary(UnaryOperation::Rsqrt) => self.of_reals(|x| x.sqrt().recip()),
            LayerKind::ElementwiseUnary(UnaryOperation::Ceil) => self.of_reals(f32::ceil),
            LayerKind::ElementwiseUnary(UnaryOperation::Round) => self.of_reals(f32::round_ties_even),
            LayerKind::ElementwiseUnary(UnaryOperation::Sin) => self.of_reals(libm::sinf),
            LayerKind::ElementwiseUnary(UnaryOperation::Cos) => self.of_reals(libm::cosf),
            LayerKind::Floor => self.of_reals(f32::floor),
            _ => refuse!("it is not defined on quantized tensors"),
        }
    }

    /// `factor` times the ratio of the scales.
    fn ratio(self, factor: f32) -> Result<Scale, Reason> {
        let scale = Scale::nearest(f64::from(self.input.scale) * f64::from(factor) / f64::from(self.output.scale));
        ensure!(scale.is_valid(), "its scales need a factor of 2^29 or more");
        Ok(scale)
    }

    /// A function from the input's steps above its zero point to the output's.
    fn of_steps(self, function: impl Fn(i32) -> i64) -> Table {
        let code =
            |code: i64| function(code as i32 - self.input.zero_point).saturating_add(self.output.zero_point.into());
        Ok(self.dtype.range().map(|input| self.dtype.saturate(code(input)) as i16).collect())
    }

    fn of_reals(self, function: impl Fn(f32) -> f32) -> Table {
        self.of_steps(|steps| (function(self.input.scale * steps as f32) * self.output.scale.recip()).round() as i64)
    }

    fn inverse_root(self) -> Table {
        const FRACTION_BITS: i32 = 20;
        let scale = Scale::nearest(1.0 / (f64::from(self.input.scale).sqrt() * f64::from(self.output.scale)));
        let scale = Scale { shift: scale.shift + FRACTION_BITS, ..scale };
        ensure!(scale.is_valid(), "its scales are too far apart");
        self.of_steps(|steps| match steps {
            ..0 => 0,
            0 => 255,
            _ => {
                let root = fixed_point::inverse_root(steps);
                rescale(rescale(1, Scale { shift: root.shift - FRACTION_BITS, ..root }) as i32, scale)
            }
        })
    }

    /// LiteRT computes `x` and `relu6(x + 3) / 6` in 16 bits, and multiplies them.
    fn hard_swish(self) -> Table {
        let fine = self.input.scale / 128.0;
        let [(to_output, output_exponent), (to_gate, gate_exponent)] =
            [fine / self.output.scale, fine / (3.0 / 32768.0)].map(|factor| {
                let Scale { multiplier, shift } = Scale::nearest(factor.into()).shortened();
                (multiplier, 15 - shift)
            });
        ensure!(output_exponent <= 0 && gate_exponent < 32, "its input's scale is too large for its output's");
        let multiply = |a: i32, b: i32| (a * b + (1 << 14)) >> 15;
        let shift_left = |value: i32, by: i32| DType::I16.saturate(i64::from(value) << by) as i32;
        self.of_steps(|steps| {
            let x = steps << 7;
            let gate = match gate_exponent {
                1.. => shift_left(multiply(shift_left(x, gate_exponent - 1), to_gate), 1),
                _ => fixed_point::shift_right(multiply(x, to_gate), gate_exponent.unsigned_abs()),
            };
            let product = ((gate + (1 << 15)) >> 1) * multiply(x, to_output) / (1 << 15);
            fixed_point::shift_right(product, output_exponent.unsigned_abs()).into()
        })
    }
}
