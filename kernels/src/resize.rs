use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use tensor::DType;

use crate::isa::Portable;
use crate::simd::{self, Lanes};
use crate::{Footprint, Isa, Kernel, Task, Violation};

/// The two input positions that an output position lies between, and their weights.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Blend {
    pub sources: [usize; 2],
    /// Whole numbers when the input is an integer.
    pub weights: [f32; 2],
}

/// Bilinear interpolation of an NHWC image: i8 to unscaled i32 sums, or f32 to f32.
///
/// Floats are multiplied by the row's weight and then the column's, and added in the order top left, bottom left,
/// top right, bottom right, each step rounded.
#[derive(Clone, Debug)]
pub struct Resize {
    pub dtype: DType,
    pub input: [usize; 4],
    pub rows: Vec<Blend>,
    pub columns: Vec<Blend>,
}

impl Resize {
    pub fn compile(self, isa: Isa) -> Box<dyn Kernel> {
        isa.bind(self)
    }

    /// `term` gives a vector of one corner's elements times its two weights.
    #[inline(always)]
    fn blend<S: Lanes, T: bytemuck::Pod, V: SimdBase<S, Element: bytemuck::Pod>>(
        &self,
        task: Task,
        term: impl Fn(&[T], f32, f32) -> V,
    ) {
        let (input, output): (&[T], &mut [V::Element]) = (cast_slice(task.inputs[0]), cast_slice_mut(task.output));
        let [_, height, width, channels] = self.input;
        let mut pixel = 0;
        for row in task.rows {
            let y = self.rows[row % self.rows.len()];
            let lines = y.sources.map(|source| &input[(row / self.rows.len() * height + source) * width * channels..]);
            for x in &self.columns {
                for channel in (0..channels).step_by(V::LEN) {
                    let [left, right] = [x.sources[0] * channels + channel, x.sources[1] * channels + channel];
                    let sum = term(&lines[0][left..], y.weights[0], x.weights[0])
                        + term(&lines[1][left..], y.weights[1], x.weights[0])
                        + term(&lines[0][right..], y.weights[0], x.weights[1])
                        + term(&lines[1][right..], y.weights[1], x.weights[1]);
                    simd::store(sum, &mut output[pixel * channels + channel..]);
                }
                pixel += 1;
            }
        }
    }
}

impl Portable for Resize {
    fn footprint(&self) -> Footprint {
        let row = self.columns.len() * self.input[3];
        Footprint {
            name: "resize",
            row_bytes: 4 * row,
            scratch_bytes: 0,
            work: 8 * self.input[0] * self.rows.len() * row,
        }
    }

    #[inline(always)]
    fn run<S: Lanes>(&self, simd: S, task: Task) -> Result<(), Violation> {
        if self.dtype == DType::F32 {
            self.blend(
                task,
                #[inline(always)]
                |source, y, x| simd::load::<S, S::f32s>(simd, source) * y * x,
            );
        } else {
            self.blend(
                task,
                #[inline(always)]
                |source: &[i8], y, x| simd::load_lanes(simd, source) * (y * x) as i32,
            );
        }
        Ok(())
    }
}
