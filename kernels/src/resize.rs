use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use tensor::DType;

use crate::convolution::Finish;
use crate::isa::Portable;
use crate::simd::{self, Lanes, Vectors};
use crate::{Epilogue, Footprint, Isa, Kernel, Task, Violation};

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
    /// For integers. The caller proves its preconditions from [`sum_bound`](Self::sum_bound).
    pub epilogue: Epilogue,
}

const PIXELS: usize = 8;

struct Compiled {
    resize: Resize,
    /// For each vector of channels.
    finishes: Vec<Finish>,
    /// For each output column, two positions in a line and their weights, in tiles that are filled up with zeros.
    tiles: Vec<[[(u32, i32); 2]; PIXELS]>,
}

impl Resize {
    /// A bound on the magnitude of the sums of int8.
    pub fn sum_bound(&self) -> i64 {
        let total = |blend: &Blend| blend.weights.iter().map(|weight| weight.abs() as i64).sum();
        [&self.rows, &self.columns].iter().map(|blends| blends.iter().map(total).max().unwrap_or(0)).product::<i64>()
            * 128
    }

    pub fn compile(self, isa: Isa) -> Box<dyn Kernel> {
        let (vectors @ Vectors { lanes, .. }, channels) = (isa.vectors(), self.input[3]);
        let finish = |first: usize| Finish::new(&self.epilogue, first..channels.min(first + lanes), vectors);
        let terms = |x: &Blend| [0, 1].map(|side| ((x.sources[side] * channels) as u32, x.weights[side] as i32));
        let tiles = self
            .columns
            .chunks(PIXELS)
            .map(|tile| std::array::from_fn(|at| tile.get(at).map(terms).unwrap_or_default()))
            .collect();
        isa.bind(Compiled { tiles, finishes: (0..channels).step_by(lanes).map(finish).collect(), resize: self })
    }

    /// The blend of an output row, and the two lines that it reads.
    #[inline(always)]
    fn lines<'a, T>(&self, input: &'a [T], row: usize) -> ([f32; 2], [&'a [T]; 2]) {
        let ([_, height, width, channels], y) = (self.input, self.rows[row % self.rows.len()]);
        (y.weights, y.sources.map(|source| &input[(row / self.rows.len() * height + source) * width * channels..]))
    }

    #[inline(always)]
    fn blend_floats<S: Lanes>(&self, simd: S, task: Task) {
        let (output, channels, mut pixel): (&mut [f32], _, _) = (cast_slice_mut(task.output), self.input[3], 0);
        for row in task.rows {
            let (y, lines) = self.lines::<f32>(cast_slice(task.inputs[0]), row);
            for x in &self.columns {
                for channel in (0..channels).step_by(S::LANES) {
                    let mut terms = [S::f32s::splat(simd, 0.0); 4];
                    for (corner, term) in terms.iter_mut().enumerate() {
                        let source = &lines[corner % 2][x.sources[corner / 2] * channels + channel..];
                        *term = simd::load::<S, S::f32s>(simd, source) * y[corner % 2] * x.weights[corner / 2];
                    }
                    simd::store(terms[0] + terms[1] + terms[2] + terms[3], &mut output[pixel * channels + channel..]);
                }
                pixel += 1;
            }
        }
    }
}

impl Compiled {
    /// Integer sums do not depend on their order, so two lines are blended once for all the pixels between them.
    #[inline(always)]
    fn blend_bytes<S: Lanes>(&self, simd: S, task: Task) {
        let (resize, line): (_, &mut [i32]) = (&self.resize, cast_slice_mut(task.scratch));
        let ([_, _, width, channels], element_bytes) = (resize.input, resize.epilogue.element_bytes());
        let (stride, last) = (channels * element_bytes, self.finishes.len() - 1);
        for (row, first_pixel) in task.rows.zip((0..).step_by(resize.columns.len())) {
            let (y, [top, bottom]) = resize.lines::<i8>(cast_slice(task.inputs[0]), row);
            for at in (0..width * channels).step_by(S::LANES) {
                let sums = simd::load_lanes(simd, &top[at..]) * y[0] as i32
                    + simd::load_lanes(simd, &bottom[at..]) * y[1] as i32;
                sums.store_slice(&mut line[at..][..S::LANES]);
            }
            // The last vector overwrites the start of the next pixel, so it comes first.
            for vector in std::iter::once(last).chain(0..last) {
                let (line, start) = (&line[vector * S::LANES..], vector * S::LANES * element_bytes);
                let finish = self.finishes[vector].ready::<S, 1>(false);
                for (first, terms) in (0..).step_by(PIXELS).zip(&self.tiles) {
                    let mut tile = [[S::i32s::splat(simd, 0)]; PIXELS];
                    simd::unroll::<PIXELS>(
                        #[inline(always)]
                        |at| {
                            for (source, weight) in terms[at] {
                                tile[at][0] +=
                                    S::i32s::from_slice(simd, &line[source as usize..source as usize + S::LANES])
                                        * weight;
                            }
                        },
                    );
                    let (count, output) = (
                        PIXELS.min(resize.columns.len() - first),
                        &mut task.output[(first_pixel + first) * stride + start..],
                    );
                    finish.store(simd, tile, count, stride, output);
                }
            }
        }
    }
}

impl Portable for Compiled {
    fn footprint(&self) -> Footprint {
        let Resize { input: [batch, _, width, channels], rows, columns, epilogue, .. } = &self.resize;
        Footprint {
            name: "resize",
            row_bytes: epilogue.element_bytes() * columns.len() * channels,
            scratch_bytes: 4 * width * channels + simd::MAX_VECTOR_BYTES,
            work: 32 * batch * rows.len() * columns.len() * channels,
        }
    }

    #[inline(always)]
    fn run<S: Lanes>(&self, simd: S, task: Task) -> Result<(), Violation> {
        if self.resize.dtype == DType::F32 {
            self.resize.blend_floats(simd, task)
        } else {
            self.blend_bytes(simd, task)
        }
        Ok(())
    }
}
