//! An int8 3x3 convolution by Winograd's minimal filtering, which is exact in integers.
//!
//! A *square* of 4x4 outputs takes 36 products for each pair of channels, in place of 144. Its 6x6 inputs and the weights are
//! transformed to int16, each of the 36 *points* is a matrix product on the ordinary tile, and the sums are transformed back.
//! To stay whole, the weights are taken 576 times too large. Everything wraps at 32 bits, so 26 bits of each sum survive.

use bytemuck::cast_slice;
use fearless_simd::prelude::*;
use tensor::{Buffer, DType, Window};

use super::epilogue::Finish;
use super::staging::{self, Stager};
use super::tile::{self, Coefficients, Panel};
use super::walk::{Origins, Taps};
use super::{Convolution, Epilogue, weights};
use crate::simd::{self, Lanes, MAX_VECTOR_BYTES, Pairs, Vectors, apart, read_vectors, unroll};
use crate::{Footprint, Kernel, Task, Violation};

const SIDE: usize = 4;
const POINTS: usize = 36;
/// Squares that share a pass over the weights. It is a multiple of the tiles' heights.
const SQUARES: usize = 24;
/// The transform of the weights along one axis. Its last row lacks a factor of 4, which that of the sums makes up for.
const WEIGHT_TRANSFORM: [[i16; 3]; 6] = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 6]];
/// 9 times this is 1, in 32 bits. The rest of 576 is a shift.
const NINTH: i32 = 0x38e3_8e39;

pub(super) struct Winograd<S> {
    simd: S,
    stager: Stager<i16>,
    /// Height, width and channels of the output.
    output: [usize; 3],
    element_bytes: usize,
    depth: usize,
    band_rows: usize,
    origins: Origins,
    taps: Taps,
    /// With the weights of each point.
    panels: Vec<(Panel, Vec<Buffer>)>,
    /// For each vector of channels: the first, their biases, and their epilogue. The last overlaps the one before.
    vectors: Vec<(usize, Buffer, Finish)>,
    multiplies: usize,
}

/// Whether it is exact, and faster than a tile whose lanes take `lane_depth` inputs at once.
pub(super) fn suits(convolution: &Convolution, lanes: usize, lane_depth: usize) -> bool {
    const MAX_WEIGHT_BYTES: usize = 2 << 20;

    let ([_, height, width, channels], depth) = (convolution.output(), convolution.input[3]);
    let squares = height.div_ceil(SIDE) * width.div_ceil(SIDE);
    let is_plain = |window: &Window| (window.size, window.stride, window.dilation) == (3, 1, 1);
    // The measured times of one vector of channels, in multiply instructions.
    let is_faster = squares * (21 * depth + 750) < height * width * (10 * depth / lane_depth + 5);
    let is_worthwhile =
        is_faster && squares >= SQUARES / 2 && channels > lanes && 2 * POINTS * depth * channels <= MAX_WEIGHT_BYTES;
    let is_small =
        |&weight: &u8| 144 * (i32::from(weight as i8) - convolution.weight_zero_point).abs() <= i16::MAX.into();
    convolution.weights.dtype() == DType::I8
        && convolution.windows.iter().all(is_plain)
        && is_worthwhile
        && (convolution.weight_zero_point == 0 || convolution.weights.bytes().iter().all(is_small))
        && weights::distances(convolution, convolution.weight_zero_point).iter().all(|&sum| 128 * sum < 1 << 25)
}

impl<S: Lanes> Winograd<S> {
    pub fn new(simd: S, convolution: Convolution) -> Self {
        let ([_, height, width, channels], depth) = (convolution.output(), convolution.input[3]);
        let firsts: Vec<usize> = (0..channels).step_by(S::LANES).map(|first| first.min(channels - S::LANES)).collect();
        let (centred, biases) =
            (weights::parts::<i16>(simd, &convolution).remove(0), weights::biases::<i16>(&convolution));
        let with_weights = |panel: Panel| {
            let lanes = panel.channels.clone().map(|lane| firsts[lane / S::LANES] + lane % S::LANES);
            let mut points = [(); POINTS].map(|()| Vec::with_capacity(panel.channels.len() * depth));
            lanes.for_each(|channel| transform_weights(&centred[9 * channel * depth..][..9 * depth], &mut points));
            let packed = points
                .iter()
                .map(|point| weights::pack(Pairs(simd), point, [depth; 2], panel.channels.len()))
                .collect();
            (panel, packed)
        };
        let vector = |&first: &usize| {
            let channels = first..first + S::LANES;
            (
                first,
                Buffer::copy_of(&biases[channels.clone()]),
                Finish::new(&convolution.epilogue, channels, Vectors::of::<S>()),
            )
        };
        // The fewest rows of squares that make whole passes, or else a few passes.
        let (across, down) = (width.div_ceil(SIDE), height.div_ceil(SIDE));
        let band = (1..down)
            .find(|rows| (rows * across).is_multiple_of(SQUARES) || rows * across > 4 * SQUARES)
            .unwrap_or(down);
        Self {
            simd,
            stager: Stager::new(&convolution, SIDE * across, 1),
            output: [height, width, channels],
            element_bytes: convolution.epilogue.element_bytes(),
            depth,
            band_rows: SIDE * band,
            origins: Origins::new((0..SQUARES).map(|square| 2 * square * depth)),
            taps: Taps::new(vec![0], depth.div_ceil(2)),
            panels: Panel::cover::<Pairs<S>>(firsts.len() * S::LANES, &Epilogue::None)
                .into_iter()
                .map(with_weights)
                .collect(),
            vectors: firsts.iter().map(vector).collect(),
            multiplies: convolution.multiplies(),
        }
    }

    /// The bytes of one point's inputs and sums. An odd number of cache lines spreads the points over the cache's sets.
    fn plane_bytes(&self) -> [usize; 2] {
        [2 * self.depth + MAX_VECTOR_BYTES.div_ceil(SQUARES), 4 * 4 * S::LANES]
            .map(|bytes| (SQUARES * bytes).next_multiple_of(64) | 64)
    }

    /// `corners` are the squares' first rows and columns within the band.
    #[inline(always)]
    fn transform_inputs(&self, staged: &[u8], corners: &[[usize; 2]], inputs: &mut [u8]) {
        let (simd, line, pixel, plane) = (self.simd, self.stager.line_bytes(), 2 * self.depth, self.plane_bytes()[0]);
        for (index, &[y, x]) in corners.iter().enumerate() {
            let source = staged[self.stager.offset(y, x)..][..5 * line + 6 * pixel + 4 * S::LANES].as_ptr();
            let target = inputs[index * pixel..][..(POINTS - 1) * plane + pixel + 4 * S::LANES].as_mut_ptr();
            simd::steps(
                pixel,
                4 * S::LANES,
                #[inline(always)]
                |at| {
                    let mut target = target.wrapping_add(at);
                    // SAFETY: the slices above cover a vector at each channel of the 36 pixels and points.
                    along_both_axes::<_, 6>(
                        #[inline(always)]
                        |y, x| unsafe {
                            read_vectors::<S, 1>(simd, source.add(simd::opaque(at + y * line) + x * pixel))[0]
                                .bitcast::<S::i16s>()
                        },
                        #[inline(always)]
                        |[a, b, c, d, e, f]| {
                            let (even, odd, near, far) = (e - (c << 2), d - (b << 2), e - c, (d - b) + (d - b));
                            [((a - c) << 2) + near, even + odd, even - odd, near + far, near - far, f - d - (far + far)]
                        },
                        #[inline(always)]
                        |_, points| {
                            for point in points {
                                // SAFETY: as above.
                                unsafe { target.cast::<S::i16s>().write_unaligned(point) };
                                target = target.wrapping_add(plane);
                            }
                        },
                    );
                },
            );
        }
    }

    /// Finishes one panel of the squares. `output` is the band's.
    #[inline(always)]
    fn transform_sums(&self, panel: &Panel, sums: &[u8], corners: &[[usize; 2]], output: &mut [u8]) {
        let (simd, [_, width, channels], plane) = (self.simd, self.output, self.plane_bytes()[1]);
        let (pixel, vector_bytes) = (channels * self.element_bytes, 4 * S::LANES);
        for (index, &[top, left]) in corners.iter().enumerate() {
            for (vector, (first, biases, finish)) in
                self.vectors[panel.channels.start / S::LANES..][..panel.vectors].iter().enumerate()
            {
                let sums = sums[(index * panel.vectors + vector) * vector_bytes..]
                    [..(POINTS - 1) * plane + vector_bytes]
                    .as_ptr();
                let (biases, finish) =
                    (simd::load::<S, S::i32s>(simd, cast_slice(biases)), finish.ready::<S, 1>(false));
                along_both_axes::<_, SIDE>(
                    // SAFETY: the slice above covers a vector at each point.
                    #[inline(always)]
                    |y, x| unsafe { read_vectors::<S, 1>(simd, sums.add(simd::opaque(6 * y * plane) + x * plane))[0] },
                    #[inline(always)]
                    |[a, b, c, d, e, f]| {
                        let (even, odd, far_even, far_odd) = (b + c, b - c, d + e, (d - e) + (d - e));
                        [a + even + far_even, odd + far_odd, even + (far_even << 2), odd + ((far_odd + f) << 2)]
                    },
                    #[inline(always)]
                    |y, row| {
                        let start = ((top + y) * width + left) * pixel + first * self.element_bytes;
                        if start < output.len() {
                            let mut tile = [[biases]; SIDE];
                            unroll::<SIDE>(
                                #[inline(always)]
                                |x| tile[x][0] += (row[x] * NINTH) >> 6,
                            );
                            finish.store(simd, tile, SIDE.min(width - left), pixel, &mut output[start..]);
                        }
                    },
                );
            }
        }
    }
}

/// Transforms the columns and then the rows of 6x6 values, and gives `finish` each row of the result.
#[inline(always)]
fn along_both_axes<V: Copy, const N: usize>(
    value: impl Fn(usize, usize) -> V,
    transform: impl Fn([V; 6]) -> [V; N],
    mut finish: impl FnMut(usize, [V; N]),
) {
    let column = simd::inlined(
        #[inline(always)]
        |x| transform([value(0, x), value(1, x), value(2, x), value(3, x), value(4, x), value(5, x)]),
    );
    let [a, b, c, d, e, f] = [column(0), column(1), column(2), column(3), column(4), column(5)];
    unroll::<N>(
        #[inline(always)]
        |y| finish(y, transform([a[y], b[y], c[y], d[y], e[y], f[y]])),
    );
}

/// Appends one channel's weights `[3, 3, depth]` to each point.
fn transform_weights(weights: &[i16], points: &mut [Vec<i16>]) {
    fn mix(thirds: &[i16], [a, b, c]: [i16; 3]) -> impl Iterator<Item = i16> {
        let third = |index: usize| &thirds[index * thirds.len() / 3..][..thirds.len() / 3];
        third(0).iter().zip(third(1)).zip(third(2)).map(move |((x, y), z)| a * x + b * y + c * z)
    }
    for (points, factors) in points.chunks_mut(6).zip(WEIGHT_TRANSFORM) {
        let row: Vec<i16> = mix(weights, factors).collect();
        points.iter_mut().zip(WEIGHT_TRANSFORM).for_each(|(point, factors)| point.extend(mix(&row, factors)));
    }
}

impl<S: Lanes> Kernel for Winograd<S> {
    fn footprint(&self) -> Footprint {
        Footprint {
            name: "winograd",
            row_bytes: self.output[1] * self.output[2] * self.element_bytes,
            scratch_bytes: self.stager.bytes(self.band_rows) + POINTS * self.plane_bytes().iter().sum::<usize>(),
            work: self.multiplies,
        }
    }

    fn multiplies(&self) -> Option<(DType, usize)> {
        Some((DType::I8, self.multiplies))
    }

    fn run(&self, task: Task) -> Result<(), Violation> {
        let (simd, [input_plane, sum_plane], mut output) = (self.simd, self.plane_bytes(), task.output);
        let (staged, rest) = task.scratch.split_at_mut(self.stager.bytes(self.band_rows));
        let ((inputs, sums), across) = (rest.split_at_mut(POINTS * input_plane), self.output[1].div_ceil(SIDE));
        for (image, band) in staging::bands(task.rows, self.output[0], self.band_rows) {
            let output =
                output.split_off_mut(..band.len() * self.footprint().row_bytes).expect("the output has these rows");
            let down = band.len().div_ceil(SIDE);
            apart!(simd, self.stager.stage(simd, task.inputs[0], image, band.start..band.start + SIDE * down, staged));
            for first in (0..down * across).step_by(SQUARES) {
                let corners: [_; SQUARES] =
                    std::array::from_fn(|at| [(first + at) / across * SIDE, (first + at) % across * SIDE]);
                let corners = &corners[..SQUARES.min(down * across - first)];
                apart!(simd, self.transform_inputs(staged, corners, inputs));
                for (panel, points) in &self.panels {
                    let stride = 4 * panel.channels.len();
                    for (point, weights) in points.iter().enumerate() {
                        let pixels = self.origins.over(&inputs[point * input_plane..], corners.len(), &self.taps);
                        let next = points.get(point + 1).unwrap_or(weights);
                        let coefficients = Coefficients { weights, stride, excess: None, biases: &[0; 64], next };
                        tile::multiply(
                            Pairs(simd),
                            panel,
                            pixels,
                            coefficients,
                            stride,
                            &mut sums[point * sum_plane..],
                        );
                    }
                    apart!(simd, self.transform_sums(panel, sums, corners, output));
                }
            }
        }
        Ok(())
    }
}
