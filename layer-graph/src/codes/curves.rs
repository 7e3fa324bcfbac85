//! The functions of int16 that LiteRT interpolates.

use tensor::DType;

use super::{Codes, exp, log};
use crate::{Activation, LayerKind, UnaryOperation};

pub enum Curve {
    Table(InterpolatedTable),
    Logistic(Logistic),
}

impl Curve {
    pub(super) fn of(&self, code: i16) -> i16 {
        match self {
            Self::Table(table) => table.of(code),
            Self::Logistic(logistic) => logistic.of(code),
        }
    }
}

impl Codes<'_> {
    /// How the function is interpolated, if it is.
    pub fn curve(self) -> Option<Curve> {
        let (input, output) = (self.input.scale, self.output.scale);
        if (self.dtype, self.input.zero_point, self.output.zero_point) != (DType::I16, 0, 0) {
            return None;
        }
        let table = |function: &dyn Fn(f32) -> f32| {
            let span = |scale: f32| [-32768.0, 32767.0].map(|code| f64::from(scale * code));
            Some(Curve::Table(InterpolatedTable::new(
                span(input),
                span(output),
                |x| x as f32 as f64,
                |x| function(x as f32).into(),
            )))
        };
        match *self.kind {
            LayerKind::Activation(gelu @ Activation::Gelu { .. }) => table(&|x| gelu.of(x)),
            LayerKind::ElementwiseUnary(UnaryOperation::Exp) => table(&exp),
            LayerKind::ElementwiseUnary(UnaryOperation::Log) => {
                table(&|x| if x > 0.0 { log(x) } else { -32768.0 * output })
            }
            LayerKind::ElementwiseUnary(UnaryOperation::Rsqrt) => {
                table(&|x| if x > 0.0 { 1.0 / x.sqrt() } else { 32767.0 * output })
            }
            LayerKind::Activation(Activation::Sigmoid) => Logistic::new(false, input, output).map(Curve::Logistic),
            LayerKind::Activation(Activation::Tanh { a: 1.0, b: 1.0 }) => {
                Logistic::new(true, input, output).map(Curve::Logistic)
            }
            _ => None,
        }
    }
}

/// The 513 corners of a line through all of int16.
#[derive(Clone)]
pub struct InterpolatedTable(pub Vec<i16>);

impl InterpolatedTable {
    /// `e^x` from -10 to 0, in `Q0.15`.
    pub fn exponential() -> Self {
        Self::for_softmax([-10.0, 0.0], libm::exp)
    }

    /// `1 / (1 + x)` from 0 to 1, in `Q0.15`.
    pub fn reciprocal() -> Self {
        Self::for_softmax([0.0, 1.0], |x| 1.0 / (1.0 + x))
    }

    fn for_softmax(input: [f64; 2], function: fn(f64) -> f64) -> Self {
        Self::new(input, [0.0, 2.0], |x| x, function)
    }

    /// Each corner gives up half the error at the middle of its segment. `narrow` rounds to the working precision.
    fn new(input: [f64; 2], output: [f64; 2], narrow: fn(f64) -> f64, function: impl Fn(f64) -> f64) -> Self {
        let (step, gain) = (narrow(input[1] - input[0]) / 512.0, narrow(65536.0 / narrow(output[1] - output[0])));
        let (position, scaled) =
            (|index: u16| narrow(input[0] + narrow(f64::from(index) * step)), |x: f64| narrow(function(x) * gain));
        let corner = |index: u16| {
            let (value, middle) =
                (scaled(position(index)).round(), scaled(narrow(position(index) + step / 2.0)).round());
            let interpolated = (narrow(scaled(position(index + 1)) + value) / 2.0).round();
            // An infinite value has no error to give up.
            let bias = (narrow(interpolated - middle) / 2.0).round();
            (if bias.is_nan() { value } else { value - bias }) as i16
        };
        Self((0..512).map(corner).chain([scaled(input[1]).round() as i16]).collect())
    }

    pub fn of(&self, code: i16) -> i16 {
        let at = usize::from(code as u16 ^ 0x8000) >> 7;
        let slope = self.0[at + 1].wrapping_sub(self.0[at]);
        self.0[at].wrapping_add(((i32::from(slope) * i32::from(code & 0x7f) + 64) >> 7) as i16)
    }

    /// Whether every slope fits 16 bits, as TOSA's TABLE requires.
    pub fn is_gentle(&self) -> bool {
        self.0.windows(2).all(|pair| pair[1].checked_sub(pair[0]).is_some())
    }
}

/// Sigmoid or tanh in `Q0.15`, from one table of the sigmoid.
pub struct Logistic {
    pub is_tanh: bool,
    /// `(code * multiplier) >> shift`, with halves up, counts 12288ths.
    pub multiplier: i32,
    pub shift: u32,
    /// The sigmoid of each 24th from 0 up, in 65536ths above one half.
    pub table: Vec<i16>,
}

impl Logistic {
    fn new(is_tanh: bool, input: f32, output: f32) -> Option<Self> {
        let is_near = |scale: f32, exponent: i32| (libm::log2f(scale) - exponent as f32).abs() < 1e-3;
        let (multiplier, shift) = match (0..=i32::from(is_tanh)).find(|&extra| is_near(input, extra - 12)) {
            Some(extra) => (3 << extra, 0),
            None => {
                let scaled = |shift: u32| f64::from(input) * 12288.0 * 2f64.powi(shift as i32);
                let shift = (0..31).find(|&shift| scaled(shift) > 32767.0 / 2.0)?;
                (scaled(shift) as i32, shift)
            }
        };
        let sigmoid = |at: f64| 65536.0 / (1.0 + libm::exp(-at / 24.0)) - 32768.0;
        let entry = |at: f64| {
            (sigmoid(at) + (sigmoid(at + 0.5) - sigmoid(at).midpoint(sigmoid(at + 1.0))) / 2.0).round() as i16
        };
        let table = (0..255).map(|at| entry(at.into())).chain([i16::MAX]).collect();
        (is_near(output, -15) && multiplier < 1 << 16).then_some(Self { is_tanh, multiplier, shift, table })
    }

    /// The bits of the scaled input that lie between two entries.
    pub fn fraction_bits(&self) -> u32 {
        if self.is_tanh { 8 } else { 9 }
    }

    /// What stands for the interpolated entry beyond the table.
    pub fn limit(&self) -> i32 {
        if self.is_tanh { 32767 << 8 } else { 32766 << 9 }
    }

    fn of(&self, code: i16) -> i16 {
        let x = ((i64::from(code) * i64::from(self.multiplier) + (1 << self.shift >> 1)) >> self.shift) as i32;
        let bits = self.fraction_bits();
        let excess = match self.table.get((x.abs() >> bits) as usize..) {
            Some(&[low, high, ..]) => (i32::from(low) << bits) + (x.abs() & ((1 << bits) - 1)) * i32::from(high - low),
            _ => self.limit(),
        };
        let signed = if x < 0 { !excess } else { excess };
        (if self.is_tanh { (signed + (1 << 7)) >> 8 } else { (signed + (1 << 24) + (1 << 9)) >> 10 }) as i16
    }
}
