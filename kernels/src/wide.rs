//! int48 sums, held in 64 bits. Products of int16 are made of products of their bytes, which these kernels finish.

use bytemuck::{cast_slice, cast_slice_mut};
use tensor::DType;
use tensor::fixed_point::Scale;

use crate::isa::Portable;
use crate::simd::Lanes;
use crate::{Footprint, Isa, Kernel, Task, Violation};

/// The sum of int32 inputs, each shifted left, and of a bias for each channel. It must fit 48 bits.
#[derive(Clone, Debug)]
pub struct WideSum {
    /// By input, and at most 16.
    pub shifts: Vec<u32>,
    pub biases: Vec<i64>,
    pub rows: usize,
}

impl WideSum {
    pub fn compile(self, isa: Isa) -> Box<dyn Kernel> {
        isa.bind(self)
    }
}

impl Portable for WideSum {
    fn footprint(&self) -> Footprint {
        let channels = self.biases.len();
        Footprint { name: "wide sum", row_bytes: 8 * channels, scratch_bytes: 0, work: 8 * self.rows * channels }
    }

    #[inline(always)]
    fn run<S: Lanes>(&self, _: S, task: Task) -> Result<(), Violation> {
        let (channels, mut digits) = (self.biases.len(), 0);
        for (row, sums) in task.rows.zip(cast_slice_mut::<u8, i64>(task.output).chunks_exact_mut(channels)) {
            sums.copy_from_slice(&self.biases);
            for (input, &shift) in task.inputs.iter().zip(&self.shifts) {
                for (sum, &term) in sums.iter_mut().zip(&cast_slice::<u8, i32>(input)[row * channels..]) {
                    *sum += i64::from(term) << shift;
                }
            }
            digits = sums.iter().fold(digits, |digits, sum| digits | (sum ^ (sum >> 63)));
        }
        if digits <= DType::I48.highest() { Ok(()) } else { Err(Violation) }
    }
}

/// Scales int48s to int32s, by one factor for each channel. Every result must fit.
#[derive(Clone, Debug)]
pub struct WideScale<Factor> {
    pub factors: Vec<Factor>,
    pub rows: usize,
}

pub trait WideFactor: Copy + Send + Sync + 'static {
    fn times(self, value: i64) -> i64;
}

/// TOSA's `apply_scale_16`, with a valid scale.
impl WideFactor for Scale {
    #[inline(always)]
    fn times(self, value: i64) -> i64 {
        (value * i64::from(self.multiplier) + (1 << (self.shift - 1))) >> self.shift
    }
}

/// With halves away from zero, saturating at 30 bits.
impl WideFactor for f64 {
    #[inline(always)]
    fn times(self, value: i64) -> i64 {
        ((value as f64 * self).round() as i64).clamp(-1 << 30, 1 << 30)
    }
}

impl<Factor: WideFactor> WideScale<Factor> {
    pub fn compile(self, isa: Isa) -> Box<dyn Kernel> {
        isa.bind(self)
    }
}

impl<Factor: WideFactor> Portable for WideScale<Factor> {
    fn footprint(&self) -> Footprint {
        let channels = self.factors.len();
        Footprint { name: "wide scale", row_bytes: 4 * channels, scratch_bytes: 0, work: 8 * self.rows * channels }
    }

    #[inline(always)]
    fn run<S: Lanes>(&self, _: S, task: Task) -> Result<(), Violation> {
        let (channels, mut digits) = (self.factors.len(), 0);
        for (row, results) in task.rows.zip(cast_slice_mut::<u8, i32>(task.output).chunks_exact_mut(channels)) {
            let values = &cast_slice::<u8, i64>(task.inputs[0])[row * channels..];
            for ((result, &value), factor) in results.iter_mut().zip(values).zip(&self.factors) {
                let scaled = factor.times(value);
                (*result, digits) = (scaled as i32, digits | (scaled ^ (scaled >> 63)));
            }
        }
        if digits <= i32::MAX.into() { Ok(()) } else { Err(Violation) }
    }
}
