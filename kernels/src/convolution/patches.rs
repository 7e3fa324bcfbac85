//! The common float depthwise convolutions, read where they lie: staging would cost as much as their multiplies.
//!
//! A tile is a few rows and columns of one vector of channels, and loads each input of its patch once.

use bytemuck::cast_slice;
use fearless_simd::prelude::*;
use tensor::{Buffer, DType};

use super::{Convolution, Epilogue, staging};
use crate::isa::Portable;
use crate::simd::{self, Lanes, apart, read_vectors, unroll};
use crate::{Footprint, Task, Violation};

const ROWS: usize = 2;
const COLUMNS: usize = 4;
/// Channels that go along a row together, so that their weights and the overlap of two patches stay in L1.
const BLOCK: usize = 128;

pub(super) struct Patches {
    convolution: Convolution,
    /// A pixel of padding.
    blank: Buffer,
}

impl Patches {
    pub fn suits(Convolution { windows: [rows, columns], input, weights, .. }: &Convolution) -> bool {
        let shape = |window: &tensor::Window| (window.size, window.stride, window.dilation);
        let is_common = shape(rows) == shape(columns) && matches!(shape(rows), (3 | 5, 1 | 2, 1));
        is_common && weights.dtype() == DType::F32 && 4 * input[3] >= simd::MAX_VECTOR_BYTES
    }

    pub fn new(mut convolution: Convolution) -> Self {
        (convolution.weights, convolution.bias) = (convolution.weights.aligned(), convolution.bias.aligned());
        Self { blank: Buffer::zeroed(4 * convolution.input[3]), convolution }
    }

    /// A patch is `HEIGHT` by `WIDTH` inputs.
    #[inline(always)]
    fn sweep<S: Lanes, const SIZE: usize, const STRIDE: usize, const HEIGHT: usize, const WIDTH: usize>(
        &self,
        simd: S,
        task: Task,
    ) {
        let Convolution {
            input: [_, height, width, channels], windows: [rows, columns], weights, bias, epilogue, ..
        } = &self.convolution;
        let ([_, output_height, output_width, _], pixel_bytes) = (self.convolution.output(), 4 * channels);
        let limits = if let Epilogue::Clamp(limits) = *epilogue { limits } else { [f32::NEG_INFINITY, f32::INFINITY] };
        let [min, max] = [S::f32s::splat(simd, limits[0]), S::f32s::splat(simd, limits[1])];
        let (weights, bias): (_, &[f32]) =
            (weights.bytes()[..SIZE * SIZE * pixel_bytes].as_ptr(), cast_slice(bias.bytes()));
        let mut output = task.output;
        assert!(*channels >= S::LANES);

        for (image, band) in staging::bands(task.rows, output_height, ROWS) {
            let image = &task.inputs[0][image * height * width * pixel_bytes..][..height * width * pixel_bytes];
            let output =
                output.split_off_mut(..band.len() * output_width * pixel_bytes).expect("the output has these rows");
            for block in (0..*channels).step_by(BLOCK) {
                for left in (0..output_width).step_by(COLUMNS) {
                    let mut patch = [[self.blank.as_ptr(); WIDTH]; HEIGHT];
                    for (y, line) in patch.iter_mut().enumerate() {
                        for (x, pixel) in line.iter_mut().enumerate() {
                            let y = (band.start * STRIDE + y).wrapping_sub(rows.before);
                            let x = (left * STRIDE + x).wrapping_sub(columns.before);
                            if y < *height && x < *width {
                                *pixel = image.as_ptr().wrapping_add((y * width + x) * pixel_bytes);
                            }
                        }
                    }
                    // Outputs past the edges go to the scratch memory. A condition on each would split up the tile's work.
                    let (mut targets, pixels) =
                        ([[task.scratch[..pixel_bytes].as_mut_ptr(); COLUMNS]; ROWS], output.as_mut_ptr());
                    for (row, line) in targets.iter_mut().enumerate().take(band.len()) {
                        for (column, target) in line.iter_mut().enumerate().take(output_width - left) {
                            *target = pixels.wrapping_add((row * output_width + left + column) * pixel_bytes);
                        }
                    }
                    // The last vector overlaps the one before.
                    for channel in
                        (block..(block + BLOCK).min(*channels)).step_by(S::LANES).map(|c| c.min(channels - S::LANES))
                    {
                        // SAFETY: each pointer is to a whole pixel of the image, of padding or of weights, which has these channels.
                        let read = simd::inlined(
                            #[inline(always)]
                            |pixel: *const u8| unsafe {
                                read_vectors::<S, 1>(simd, pixel.add(4 * channel))[0].bitcast::<S::f32s>()
                            },
                        );
                        let mut tile = [[S::f32s::from_slice(simd, &bias[channel..channel + S::LANES]); COLUMNS]; ROWS];
                        unroll_2d::<HEIGHT, WIDTH>(
                            #[inline(always)]
                            |y, x| {
                                let input = read(patch[y][x]);
                                unroll_2d::<ROWS, COLUMNS>(
                                    #[inline(always)]
                                    |row, column| {
                                        let (y, x) = (y.wrapping_sub(row * STRIDE), x.wrapping_sub(column * STRIDE));
                                        if y < SIZE && x < SIZE {
                                            let weight = read(weights.wrapping_add((y * SIZE + x) * pixel_bytes));
                                            tile[row][column] = input.mul_add(weight, tile[row][column]);
                                        }
                                    },
                                );
                            },
                        );
                        unroll_2d::<ROWS, COLUMNS>(
                            #[inline(always)]
                            |row, column| {
                                let result = simd.clamp(tile[row][column], min, max);
                                // SAFETY: each target is a whole pixel, which has these channels.
                                unsafe {
                                    targets[row][column].add(4 * channel).cast::<S::f32s>().write_unaligned(result)
                                }
                            },
                        );
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn unroll_2d<const OUTER: usize, const INNER: usize>(mut body: impl FnMut(usize, usize)) {
    unroll::<OUTER>(
        #[inline(always)]
        |outer| {
            unroll::<INNER>(
                #[inline(always)]
                |inner| body(outer, inner),
            )
        },
    );
}

impl Portable for Patches {
    fn footprint(&self) -> Footprint {
        let ([.., width, channels], work) =
            (self.convolution.output(), self.convolution.multiplies().saturating_mul(16));
        Footprint { name: "depthwise", row_bytes: 4 * width * channels, scratch_bytes: 4 * channels, work }
    }

    fn multiplies(&self) -> Option<(DType, usize)> {
        Some((DType::F32, self.convolution.multiplies()))
    }

    #[inline(always)]
    fn run<S: Lanes>(&self, simd: S, task: Task) -> Result<(), Violation> {
        macro_rules! sweep {
            ($size:literal, $stride:literal) => {
                apart!(simd, self.sweep::<S, $size, $stride, { (ROWS - 1) * $stride + $size }, { (COLUMNS - 1) * $stride + $size }>(simd, task))
            };
        }
        match (self.convolution.windows[0].size, self.convolution.windows[0].stride) {
            (3, 1) => sweep!(3, 1),
            (3, _) => sweep!(3, 2),
            (_, 1) => sweep!(5, 1),
            _ => sweep!(5, 2),
        }
        Ok(())
    }
}
