use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use tensor::DType;

use crate::convolution::Finish;
use crate::isa::Portable;
use crate::simd::{self, Lanes};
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
    /// For integers, with one scale for all channels. The caller proves its preconditions from [`sum_bound`](Self::sum_bound).
    pub epilogue: Epilogue,
}

/// Vectors of sums that are finished together.
const VECTORS: usize = 4;

struct Compiled {
    resize: Resize,
    finish: Finish,
}

impl Resize {
    /// A bound on the magnitude of the sums of int8.
    pub fn sum_bound(&self) -> i64 {
        let total = |blend: &Blend| blend.weights.iter().map(|weight| weight.abs() as i64).sum();
        [&self.rows, &self.columns].iter().map(|blends| blends.iter().map(total).max().unwrap_or(0)).product::<i64>()
            * 128
    }

    pub fn compile(self, isa: Isa) -> Box<dyn Kernel> {
        let vectors = isa.vectors();
        let finish = Finish::new(&self.epilogue, std::iter::repeat_n(0, VECTORS * vectors.lanes), vectors);
        isa.bind(Compiled { finish, resize: self })
    }

    /// The sums in a line, with room for whole tiles.
    fn line_len(&self) -> usize {
        (self.columns.len() * self.input[3]).next_multiple_of(16) + VECTORS * simd::MAX_VECTOR_BYTES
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
    /// Integer sums do not depend on their order, so a line is widened once for all the rows that read it. A row is then one
    /// flat run, whatever its channels.
    #[inline(always)]
    fn blend_bytes<S: Lanes>(&self, simd: S, task: Task) {
        const TILE_ROWS: usize = 2;
        let (resize, input): (_, &[i8]) = (&self.resize, cast_slice(task.inputs[0]));
        let ([_, height, width, channels], element_bytes) = (resize.input, resize.epilogue.element_bytes());
        let (len, tile_len) = (resize.columns.len() * channels, VECTORS * S::LANES);
        let (first, second) =
            cast_slice_mut::<_, i32>(&mut task.scratch[..8 * resize.line_len()]).split_at_mut(resize.line_len());
        let (mut lines, finish) = ([(usize::MAX, first), (usize::MAX, second)], self.finish.ready::<S, VECTORS>(false));
        for (row, output) in task.rows.zip(task.output.chunks_mut(len * element_bytes)) {
            let y = resize.rows[row % resize.rows.len()];
            let sources = y.sources.map(|source| row / resize.rows.len() * height + source);
            if lines[1].0 == sources[0] && lines[0].0 != sources[0] {
                lines.swap(0, 1);
            }
            for ((held, line), source) in lines.iter_mut().zip(sources).filter(|((held, _), source)| held != source) {
                let pixels = &input[source * width * channels..];
                for (x, start) in resize.columns.iter().zip((0..).step_by(channels)) {
                    let ([left, right], weights) =
                        (x.sources.map(|x| &pixels[x * channels..]), x.weights.map(|weight| weight as i32));
                    simd::steps(
                        channels,
                        S::LANES,
                        #[inline(always)]
                        |at| {
                            let sums = simd::load_lanes(simd, &left[at..]) * weights[0]
                                + simd::load_lanes(simd, &right[at..]) * weights[1];
                            sums.store_slice(&mut line[start + at..][..S::LANES]);
                        },
                    );
                }
                *held = source;
            }
            let weights = y.weights.map(|weight| weight as i32);
            for (at, output) in
                (0..).step_by(TILE_ROWS * tile_len).zip(output.chunks_mut(TILE_ROWS * tile_len * element_bytes))
            {
                let [top, bottom] =
                    [&lines[0].1[at..][..TILE_ROWS * tile_len], &lines[1].1[at..][..TILE_ROWS * tile_len]];
                let mut tile = [[S::i32s::splat(simd, 0); VECTORS]; TILE_ROWS];
                for (index, sum) in tile.as_flattened_mut().iter_mut().enumerate() {
                    let place = index * S::LANES..(index + 1) * S::LANES;
                    *sum = S::i32s::from_slice(simd, &top[place.clone()]) * weights[0]
                        + S::i32s::from_slice(simd, &bottom[place]) * weights[1];
                }
                let stride = tile_len * element_bytes;
                finish.store(simd, tile, output.len().div_ceil(stride), stride, output);
            }
        }
    }
}

impl Portable for Compiled {
    fn footprint(&self) -> Footprint {
        let Resize { input: [batch, _, _, channels], rows, columns, epilogue, .. } = &self.resize;
        Footprint {
            name: "resize",
            row_bytes: epilogue.element_bytes() * columns.len() * channels,
            scratch_bytes: 8 * self.resize.line_len(),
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
