//! What LiteRT's functions of one 8-bit tensor give for each code. Each is a recipe of roundings with no simpler
//! statement, so the lowering and the native path take their tables from here.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use tensor::DType;
use tensor::fixed_point::{self, Rounding, Scale};

use super::{Activation, Bounds, UnaryOperation};
use crate::{Affine, Reason, ensure, refuse};

/// The output's code for each of the input's, from -128 up.
type Table = Result<[i8; 256], Reason>;

/// The working quantizations of an input and an output.
#[derive(Clone, Copy)]
struct Codes {
    input: Affine,
    output: Affine,
}

impl Activation {
    pub fn table(self, input: Affine, output: Affine) -> Table {
        let codes = Codes { input, output };
        match self {
            Self::Abs => UnaryOperation::Abs.table(input, output),
            Self::Sqrt => UnaryOperation::Sqrt.table(input, output),
            Self::Clamp(Bounds { min, max }) => {
                let (scale, zero) = (codes.ratio(1.0)?, i64::from(output.zero_point));
                codes.of_steps(|steps| {
                    rescale(steps, scale).max(output.quantize(min) - zero).min(output.quantize(max) - zero)
                })
            }
            Self::LeakyRelu { alpha } => {
                let (positive, negative) = (codes.ratio(1.0)?, codes.ratio(alpha.abs().into())?);
                codes.of_steps(|steps| {
                    if steps >= 0 { rescale(steps, positive) } else { rescale(steps, negative) * alpha.signum() as i64 }
                })
            }
            Self::HardSwish => codes.hard_swish(),
            Self::Elu { alpha } => codes.of_reals(|x| if x < 0.0 { alpha * libm::expm1f(x) } else { x }),
            Self::Gelu { approximate: false } => codes.of_reals(|x| 0.5 * x * libm::erfcf(x * -FRAC_1_SQRT_2)),
            Self::Gelu { approximate: true } => {
                codes.of_reals(|x| 0.5 * x * (1.0 + tanh(FRAC_2_PI.sqrt() * (x + Self::GELU_CUBIC * x * x * x))))
            }
            Self::Linear { a, b } => codes.of_reals(|x| a * x + b),
            Self::Sigmoid => codes.of_reals(|x| 1.0 / (1.0 + exp(-x))),
            Self::SoftRelu => codes.of_reals(|x| x.max(0.0) + libm::log1pf(exp(-x.abs()))),
            Self::Square => codes.of_reals(|x| x * x),
            Self::Tanh { a, b } => codes.of_reals(|x| a * tanh(b * x)),
        }
    }

    /// The weight of `x^3` in the approximate GELU.
    pub const GELU_CUBIC: f32 = 0.044715;
}

impl UnaryOperation {
    /// An input outside the function's domain gives the output's zero point.
    pub fn table(self, input: Affine, output: Affine) -> Table {
        let codes = Codes { input, output };
        match self {
            Self::Abs => codes.ratio(1.0).and_then(|scale| codes.of_steps(|steps| rescale(steps.abs(), scale))),
            // LiteRT negates the code itself, whatever the quantization.
            Self::Neg => Ok(std::array::from_fn(|index| (index as i8).wrapping_add(i8::MIN).wrapping_neg())),
            Self::Exp => codes.of_reals(exp),
            Self::Log => codes.of_reals(|x| libm::log(x.max(0.0).into()) as f32),
            // LiteRT truncates this one.
            Self::Sqrt => codes.of_steps(|steps| ((input.scale * steps as f32).sqrt() / output.scale) as i64),
            Self::Rsqrt => {
                let scale = Scale::nearest(1.0 / (f64::from(input.scale).sqrt() * f64::from(output.scale)));
                let scale = Scale { shift: scale.shift + fixed_point::INVERSE_ROOT_BITS, ..scale };
                ensure!(scale.is_valid(), "its scales are too far apart");
                codes.of_steps(|steps| match steps {
                    ..0 => 0,
                    0 => 255,
                    _ => rescale(fixed_point::inverse_root(steps as u8), scale),
                })
            }
            _ => refuse!("{self:?} is not defined on quantized tensors"),
        }
    }
}

/// In f64 and then rounded, these are the same on every platform, and nearly always the nearest f32.
fn exp(x: f32) -> f32 {
    libm::exp(x.into()) as f32
}

fn tanh(x: f32) -> f32 {
    libm::tanh(x.into()) as f32
}

fn rescale(steps: i32, scale: Scale) -> i64 {
    scale.apply(steps, Rounding::Double)
}

impl Codes {
    /// A function from the input's steps above its zero point to the output's.
    fn of_steps(self, function: impl Fn(i32) -> i64) -> Table {
        let code = |index: usize| {
            function(index as i32 - 128 - self.input.zero_point).saturating_add(self.output.zero_point.into())
        };
        Ok(std::array::from_fn(|index| DType::I8.saturate(code(index)) as i8))
    }

    fn of_reals(self, function: impl Fn(f32) -> f32) -> Table {
        self.of_steps(|steps| (function(self.input.scale * steps as f32) * self.output.scale.recip()).round() as i64)
    }

    /// `factor` times the ratio of the scales.
    fn ratio(self, factor: f64) -> Result<Scale, Reason> {
        let scale = Scale::nearest(f64::from(self.input.scale) * factor / f64::from(self.output.scale));
        ensure!(scale.is_valid(), "its scales need a factor of 2^29 or more");
        Ok(scale)
    }

    /// LiteRT computes `x` and `relu6(x + 3) / 6` in 16 bits, and multiplies them.
    fn hard_swish(self) -> Table {
        let fine = self.input.scale / 128.0;
        let [(to_output, output_exponent), (to_gate, gate_exponent)] =
            [fine / self.output.scale, fine / (3.0 / 32768.0)].map(|factor| {
                let Scale { multiplier, shift } = Scale::nearest(factor.into());
                (multiplier.saturating_add(1 << 15) >> 16, 31 - shift)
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
