//! A 3x3 convolution by Winograd's minimal filtering.
//!
//! A *square* of 4x4 int8 outputs takes 36 products for each pair of channels, in place of 144, and one of 2x2 floats 16 in
//! place of 36. The square's inputs and the weights are transformed to as many *points*, each point is a matrix product on
//! the ordinary tile, and the sums are transformed back.

mod schemes;

use std::ops::{Add, Mul, Range};

use bytemuck::cast_slice;
use fearless_simd::prelude::*;
use schemes::Scheme;
pub(super) use schemes::{suits_bytes, suits_floats};
use tensor::{Buffer, DType};

use super::dense::Dense;
use super::epilogue::Finish;
use super::staging::{self, Stager};
use super::tile::{self, ABREAST_LANES, Coefficients, Panel};
use super::walk::{Origins, Taps};
use super::{Convolution, Epilogue, weights};
use crate::simd::{self, Lanes, MAX_VECTOR_BYTES, Product, Vector, Vectors, apart, read_vectors, unroll};
use crate::{Footprint, Kernel, Task, Violation};

/// Squares that share a pass over the weights. It is a multiple of the tiles' heights.
const SQUARES: usize = 24;

pub(super) struct Winograd<P: Product, const SPAN: usize, const SIDE: usize> {
    product: P,
    stager: Stager<P::Input>,
    /// Height, width and channels of the output.
    output: [usize; 3],
    element_bytes: usize,
    /// Those of a staged pixel, and of a square at one point.
    input_bytes: usize,
    band_rows: usize,
    /// The first row and column of each square of a band.
    corners: Vec<[usize; 2]>,
    /// The squares in a row of the tile.
    abreast: usize,
    origins: Origins,
    taps: Taps,
    /// With the weights of each point.
    panels: Vec<(Panel, Vec<Buffer>)>,
    /// For each vector of channels: the first, their biases, and their epilogue. The last overlaps the one before.
    vectors: Vec<(usize, Buffer, Finish)>,
    multiplies: usize,
    /// Kept for floats. The transforms turn an infinity into NaN, so rows that meet one are computed again directly.
    original: Option<Convolution>,
}

impl<P: Scheme<SPAN, SIDE>, const SPAN: usize, const SIDE: usize> Winograd<P, SPAN, SIDE> {
    pub fn new(product: P, convolution: Convolution) -> Self
    where
        P::Weight: Add<Output = P::Weight> + Mul<Output = P::Weight>,
    {
        let ([_, height, width, channels], depth, lanes) = (convolution.output(), convolution.input[3], P::Simd::LANES);
        let firsts: Vec<usize> = (0..channels).step_by(lanes).map(|first| first.min(channels - lanes)).collect();
        let abreast = if P::IS_FLOAT && lanes >= ABREAST_LANES { (4 / firsts.len()).max(1) } else { 1 };
        let centred = weights::parts::<P::Weight>(product.simd(), &convolution).remove(0);
        let with_weights = |panel: Panel| {
            let count = panel.channels.len() / abreast;
            let mut points: Vec<_> = (0..SPAN * SPAN).map(|_| Vec::with_capacity(count * depth)).collect();
            for lane in panel.channels.clone().take(count) {
                let own = &centred[9 * (firsts[lane / lanes] + lane % lanes) * depth..][..9 * depth];
                transform_weights(own, P::WEIGHT_TRANSFORM, &mut points);
            }
            (panel, points.iter().map(|point| weights::pack(product, point, [depth; 2], count)).collect())
        };
        let panels = Panel::cover::<P>(abreast * firsts.len() * lanes, &Epilogue::None);
        let biases = weights::biases::<P::Input>(&convolution);
        let vector = |&first: &usize| {
            let finish = Finish::new(&convolution.epilogue, first..first + lanes, Vectors::of::<P::Simd>());
            (first, Buffer::copy_of(&biases[first..first + lanes]), finish)
        };
        // The fewest rows of squares that make whole passes, or else a few passes.
        let (across, down) = (width.div_ceil(SIDE), height.div_ceil(SIDE));
        let band = (1..down)
            .find(|rows| (rows * across).is_multiple_of(SQUARES) || rows * across > 4 * SQUARES)
            .unwrap_or(down);
        let input_bytes = depth * size_of::<P::Input>();
        Self {
            product,
            stager: Stager::new(&convolution, SIDE * across, 1),
            output: [height, width, channels],
            element_bytes: convolution.epilogue.element_bytes(),
            input_bytes,
            band_rows: SIDE * band,
            corners: (0..band * across).map(|square| [square / across * SIDE, square % across * SIDE]).collect(),
            abreast,
            origins: Origins::new((0..SQUARES).step_by(abreast).map(|square| square * input_bytes)),
            taps: Taps::new(vec![0], depth.div_ceil(P::STEP_DEPTH)),
            panels: panels.into_iter().map(with_weights).collect(),
            vectors: firsts.iter().map(vector).collect(),
            multiplies: convolution.multiplies(),
            original: P::IS_FLOAT.then(|| convolution.clone()),
        }
    }

    /// The bytes of one point's inputs and sums. An odd number of cache lines spreads the points over the cache's sets.
    fn plane_bytes(&self) -> [usize; 2] {
        [self.input_bytes + MAX_VECTOR_BYTES.div_ceil(SQUARES), self.vectors.len().min(4) * 4 * P::Simd::LANES]
            .map(|bytes| (SQUARES * bytes).next_multiple_of(64) | 64)
    }

    /// Computes `rows` of one image, from squares whose first row is `top`. Says whether all sums were finite.
    fn band(&self, staged: &[u8], top: usize, rows: Range<usize>, scratch: &mut [u8], output: &mut [u8]) -> bool {
        let (simd, [input_plane, sum_plane], mut is_finite) = (self.product.simd(), self.plane_bytes(), true);
        let (inputs, sums) = scratch.split_at_mut(SPAN * SPAN * input_plane);
        let squares = (rows.end - top).div_ceil(SIDE) * self.output[1].div_ceil(SIDE);
        for corners in self.corners[..squares].chunks(SQUARES) {
            apart!(simd, self.transform_inputs(staged, corners, inputs));
            for (panel, points) in &self.panels {
                let (count, row_bytes) = (corners.len().div_ceil(self.abreast), 4 * panel.channels.len());
                let stride = row_bytes / self.abreast;
                for (point, weights) in points.iter().enumerate() {
                    let mut pixels = self.origins.over(&inputs[point * input_plane..], count, &self.taps);
                    (pixels.abreast, pixels.apart) = (self.abreast, self.input_bytes);
                    let next = points.get(point + 1).unwrap_or(weights);
                    let coefficients = Coefficients { weights, stride, excess: None, biases: &[0; 64], next };
                    tile::multiply(
                        self.product,
                        panel,
                        pixels,
                        coefficients,
                        row_bytes,
                        &mut sums[point * sum_plane..],
                    );
                }
                is_finite &= apart!(simd, self.transform_sums(panel, sums, corners, rows.start - top, output));
            }
        }
        is_finite
    }

    #[inline(always)]
    fn transform_inputs(&self, staged: &[u8], corners: &[[usize; 2]], inputs: &mut [u8]) {
        let (simd, vector_bytes) = (self.product.simd(), 4 * P::Simd::LANES);
        let (line, pixel, plane) = (self.stager.line_bytes(), self.input_bytes, self.plane_bytes()[0]);
        for (index, &[y, x]) in corners.iter().enumerate() {
            let source = staged[y * line + x * pixel..][..(SPAN - 1) * line + SPAN * pixel + vector_bytes].as_ptr();
            let target = inputs[index * pixel..][..(SPAN * SPAN - 1) * plane + pixel + vector_bytes].as_mut_ptr();
            simd::steps(
                pixel,
                vector_bytes,
                #[inline(always)]
                |at| {
                    let mut target = target.wrapping_add(at);
                    // SAFETY: the slices above cover a vector at each channel of the square's pixels and points.
                    along_both_axes::<_, SPAN, SPAN>(
                        #[inline(always)]
                        |y, x| unsafe {
                            read_vectors::<_, 1>(simd, source.add(simd::opaque(at + y * line) + x * pixel))[0]
                        },
                        #[inline(always)]
                        |inputs| P::transform_inputs(inputs),
                        #[inline(always)]
                        |_, points| {
                            for point in points {
                                // SAFETY: as above.
                                unsafe { target.cast::<Vector<P>>().write_unaligned(point) };
                                target = target.wrapping_add(plane);
                            }
                        },
                    );
                },
            );
        }
    }

    /// Finishes one panel of the squares. `output` is the band's, less its first `skipped` rows. Says whether all sums
    /// were finite.
    #[inline(always)]
    fn transform_sums(
        &self,
        panel: &Panel,
        sums: &[u8],
        corners: &[[usize; 2]],
        skipped: usize,
        output: &mut [u8],
    ) -> bool {
        let (simd, [_, width, channels], plane) = (self.product.simd(), self.output, self.plane_bytes()[1]);
        let (pixel, vector_bytes) = (channels * self.element_bytes, 4 * P::Simd::LANES);
        let vectors = &self.vectors[panel.channels.start / P::Simd::LANES..][..panel.vectors / self.abreast];
        // Zero times anything but a finite number is NaN.
        let zeros = <P::Simd as Simd>::f32s::splat(simd, 0.0);
        let mut witnesses = [zeros; SIDE];
        for (index, &[top, left]) in corners.iter().enumerate() {
            for (vector, (first, biases, finish)) in vectors.iter().enumerate() {
                let sums = &sums[(index * vectors.len() + vector) * vector_bytes..];
                let sums = sums[..(SPAN * SPAN - 1) * plane + vector_bytes].as_ptr();
                let biases: Vector<P> = simd::load(simd, cast_slice(biases));
                let finish = finish.ready::<P::Simd, 1>(P::IS_FLOAT);
                along_both_axes::<_, SPAN, SIDE>(
                    // SAFETY: the slice above covers a vector at each point.
                    #[inline(always)]
                    |y, x| unsafe {
                        read_vectors::<_, 1>(simd, sums.add(simd::opaque(SPAN * y * plane) + x * plane))[0]
                    },
                    #[inline(always)]
                    |sums| P::transform_sums(sums),
                    #[inline(always)]
                    |y, row| {
                        let start =
                            ((top + y).saturating_sub(skipped) * width + left) * pixel + first * self.element_bytes;
                        if top + y >= skipped && start < output.len() {
                            let mut tile = [[biases]; SIDE];
                            unroll::<SIDE>(
                                #[inline(always)]
                                |x| {
                                    tile[x][0] = P::complete(row[x], biases);
                                    if P::IS_FLOAT {
                                        witnesses[x] = zeros
                                            .mul_add(tile[x][0].bitcast::<<P::Simd as Simd>::f32s>(), witnesses[x]);
                                    }
                                },
                            );
                            finish.store(simd, tile, SIDE.min(width - left), pixel, &mut output[start..]);
                        }
                    },
                );
            }
        }
        witnesses.iter().all(|lanes| lanes.as_slice().iter().all(|lane| !lane.is_nan()))
    }
}

/// Transforms the columns and then the rows of `SPAN` by `SPAN` values, and gives `finish` each row of the result.
#[inline(always)]
fn along_both_axes<V: Copy, const SPAN: usize, const N: usize>(
    value: impl Fn(usize, usize) -> V,
    transform: impl Fn([V; SPAN]) -> [V; N],
    mut finish: impl FnMut(usize, [V; N]),
) {
    let columns: [[V; N]; SPAN] = simd::unrolled(
        #[inline(always)]
        |x| {
            transform(simd::unrolled(
                #[inline(always)]
                |y| value(y, x),
            ))
        },
    );
    unroll::<N>(
        #[inline(always)]
        |y| {
            let row = simd::unrolled(
                #[inline(always)]
                |x| columns[x][y],
            );
            finish(y, transform(row))
        },
    );
}

/// Appends one channel's weights `[3, 3, depth]` to each point.
fn transform_weights<T, const SPAN: usize>(weights: &[T], transform: [[T; 3]; SPAN], points: &mut [Vec<T>])
where
    T: Copy + Add<Output = T> + Mul<Output = T>,
{
    let mix = |thirds: &[T], [a, b, c]: [T; 3], target: &mut Vec<T>| {
        let third = |index: usize| &thirds[index * thirds.len() / 3..][..thirds.len() / 3];
        target.extend(third(0).iter().zip(third(1)).zip(third(2)).map(|((&x, &y), &z)| a * x + b * y + c * z));
    };
    let mut row = Vec::new();
    for (points, factors) in points.chunks_mut(SPAN).zip(transform) {
        row.clear();
        mix(weights, factors, &mut row);
        points.iter_mut().zip(transform).for_each(|(point, factors)| mix(&row, factors, point));
    }
}

impl<P: Scheme<SPAN, SIDE>, const SPAN: usize, const SIDE: usize> Kernel for Winograd<P, SPAN, SIDE> {
    fn footprint(&self) -> Footprint {
        Footprint {
            name: "winograd",
            row_bytes: self.output[1] * self.output[2] * self.element_bytes,
            scratch_bytes: self.stager.bytes(self.band_rows) + SPAN * SPAN * self.plane_bytes().iter().sum::<usize>(),
            work: self.multiplies.saturating_mul(size_of::<P::Source>()),
        }
    }

    fn multiplies(&self) -> Option<(DType, usize)> {
        Some((if P::IS_FLOAT { DType::F32 } else { DType::I8 }, self.multiplies))
    }

    fn run(&self, task: Task) -> Result<(), Violation> {
        let (simd, row_bytes, mut is_finite) = (self.product.simd(), self.footprint().row_bytes, true);
        let (staged, scratch) = task.scratch.split_at_mut(self.stager.bytes(self.band_rows));
        let mut output = &mut *task.output;
        for (image, wanted) in staging::bands(task.rows.clone(), self.output[0], self.output[0]) {
            // A float's rounding depends on its place in its square, which must not depend on how threads share the rows.
            let first = if P::IS_FLOAT { wanted.start / SIDE * SIDE } else { wanted.start };
            for top in (first..wanted.end).step_by(self.band_rows) {
                let rows = top.max(wanted.start)..wanted.end.min(top + self.band_rows);
                let output = output.split_off_mut(..rows.len() * row_bytes).expect("the output has these rows");
                let covered = top..top + (rows.end - top).next_multiple_of(SIDE);
                apart!(simd, self.stager.stage(simd, task.inputs[0], image, covered, staged));
                is_finite &= self.band(staged, top, rows, scratch, output);
            }
        }
        match &self.original {
            Some(convolution) if P::IS_FLOAT && !is_finite => {
                let direct = Dense::new(self.product, convolution.clone());
                direct.run(Task { scratch: &mut Buffer::zeroed(direct.footprint().scratch_bytes), ..task })
            }
            _ => Ok(()),
        }
    }
}
