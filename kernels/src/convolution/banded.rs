//! A compiled convolution, which works through the output in bands of rows that fit the cache.

use bytemuck::{cast_slice, cast_slice_mut};
use tensor::{Buffer, DType, Window};

use super::pixels::{Tap, Walk};
use super::staging::{Image, Line, SLACK};
use super::weights::Packed;
use super::{Convolution, Mixing, grouping, tile, weights};
use crate::simd::{Lanes, Product};
use crate::{Footprint, Kernel, Task, Violation};

/// What a band's inputs may take when the weights are few: a good part of an L1 cache.
const SMALL_BAND_BYTES: usize = 16 << 10;
/// What they may take otherwise, since each band reads all weights again: a good part of an L2 cache.
const LARGE_BAND_BYTES: usize = 256 << 10;
/// A common multiple of the tiles' heights.
const TILE_ROWS: usize = 24;
/// A run of up to this many steps is cheaper as a tap for each step than as a loop.
const SHORT_RUN: usize = 4;

pub(super) struct Banded<P: Product> {
    product: P,
    mixing: Mixing,
    staging: Staging,
    rows: Window,
    /// Of one input image, in rows and in elements.
    image: [usize; 2],
    blank_row: Buffer,
    output_height: usize,
    row_bytes: usize,
    band_rows: usize,
    /// The pieces that a band is computed in. A band of several rows is one piece.
    segments: Vec<Segment>,
    staged_bytes: usize,
    walk: Walk,
    packed: Packed,
    /// When the weights keep a zero point: a pixel's runs of inputs, and what each is weighed with.
    zero_point_factors: Option<(Walk, Buffer)>,
    multiplies: usize,
}

struct Segment {
    line: Line,
    /// Groups of pixels in each row.
    groups: usize,
    /// The byte of an output row at which it starts.
    start: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Staging {
    /// The input is already in the tile's form.
    None,
    Rows,
    RowGroups,
}

impl<P: Product> Banded<P> {
    pub fn new(product: P, mut convolution: Convolution) -> Self {
        let (lanes, is_dense) = (P::Simd::LANES, convolution.mixing == Mixing::Dense);
        let group = grouping::best(&convolution, lanes, P::Simd::REGISTERS / 8);
        let multiplies =
            convolution.output()[..3].iter().product::<usize>().saturating_mul(convolution.weights.shape().count());
        if convolution.windows == [Window::POINT; 2] && is_dense {
            // Without a window, pixels are independent and a band can end at any group of them.
            let [batch, height, width, channels] = convolution.input;
            convolution.input = [1, (batch * height * width).div_ceil(group), group, channels];
        }
        let Convolution { mixing, input: [_, height, width, channels], windows: [rows, columns], .. } = convolution;
        let [_, output_height, output_width, output_channels] = convolution.output();
        let (output_pixel_bytes, groups) =
            (output_channels * convolution.epilogue.element_bytes(), output_width.div_ceil(group));
        let is_padded = columns.before + columns.after + rows.before + rows.after > 0;
        let staging = match mixing {
            Mixing::Depthwise if P::DEPTH > 1 => Staging::RowGroups,
            Mixing::Dense if P::IS_FLOAT && !is_padded => Staging::None,
            _ => Staging::Rows,
        };
        let convolution = grouping::grouped(convolution, group);

        let pixel_bytes = channels * if is_dense { size_of::<P::Input>() } else { 4 };
        // Staged lines from one output row to the next, and those that the taps of one output row are on.
        let (lines_per_row, tap_lines): (usize, Vec<usize>) = match staging {
            Staging::RowGroups => (rows.size.div_ceil(P::DEPTH), (0..rows.size.div_ceil(P::DEPTH)).collect()),
            _ => (rows.stride, (0..rows.size).map(|tap| tap * rows.dilation).collect()),
        };
        // Row groups take four times the bytes of their input, so that a wide row alone overflows the cache.
        let most_groups = SMALL_BAND_BYTES / (lines_per_row * group * columns.stride * pixel_bytes);
        let segment_groups = match staging {
            Staging::RowGroups if 2 * groups > 3 * most_groups => {
                most_groups.max(1).next_multiple_of(TILE_ROWS / 2).min(groups)
            }
            _ => groups,
        };
        let line_pixels = match staging {
            Staging::None => width,
            _ => columns.reach(segment_groups * group),
        };
        let segment = |first: usize| {
            let start = first * group * columns.stride * channels;
            let line = Line::new(start, line_pixels * channels, columns.before * channels, width * channels);
            Segment { line, groups: segment_groups.min(groups - first), start: first * group * output_pixel_bytes }
        };
        let segments: Vec<Segment> = (0..groups).step_by(segment_groups).map(segment).collect();

        // Adjacent pixels of a dense window make one run of inputs.
        let run_pixels = if is_dense && columns.dilation == 1 { columns.reach(group) } else { 1 };
        let line_bytes = line_pixels * pixel_bytes;
        let run = |line: usize, x: usize| line * line_bytes + x * columns.dilation * pixel_bytes;
        let runs: Vec<usize> = tap_lines
            .iter()
            .flat_map(|&line| (0..columns.size).step_by(run_pixels).map(move |x| run(line, x)))
            .collect();
        // Each run as `count` taps that are `apart` bytes apart and have `steps` steps.
        let taps_of = |count: usize, apart: usize, steps: usize| -> Vec<Tap> {
            let inputs = runs.iter().flat_map(|run| (0..count).map(move |part| run + part * apart));
            inputs.enumerate().map(|(index, input)| Tap { input, step: index * steps }).collect()
        };
        let mut zero_point_factors = None;
        let (taps, steps, packed) = if is_dense {
            let (run, mut zero_point) = (run_pixels * channels, convolution.weight_zero_point);
            if !weights::can_centre::<P>(&convolution) {
                zero_point_factors = Some(weights::zero_point_factors::<P>(std::mem::take(&mut zero_point), run));
            }
            let packed =
                Packed::new::<P>(&convolution, |panel| weights::dense::<P>(&convolution, panel, run, zero_point));
            match run.div_ceil(P::STEP_DEPTH) {
                steps @ ..=SHORT_RUN if runs.len() > 1 && P::STEP_DEPTH == P::DEPTH => {
                    (taps_of(steps, 4, 1), 1, packed)
                }
                steps => (taps_of(1, 0, steps), steps, packed),
            }
        } else {
            let parts = weights::depthwise_parts::<P>(&convolution);
            (
                taps_of(parts.len(), 0, 1),
                1,
                Packed::new::<P>(&convolution, |panel| weights::depthwise::<P>(&convolution, panel, &parts)),
            )
        };

        let budget = packed.bytes().clamp(SMALL_BAND_BYTES, LARGE_BAND_BYTES);
        let band_rows = match segments.len() == 1 && output_width.is_multiple_of(group) {
            true => band_rows(output_height, groups, budget / (lines_per_row * line_bytes)),
            false => 1,
        };
        let origin =
            |y: usize, x: usize| (y * lines_per_row * line_bytes + x * group * columns.stride * pixel_bytes) as u32;
        let origins: Vec<u32> = (0..band_rows).flat_map(|y| (0..segment_groups).map(move |x| origin(y, x))).collect();
        let lines = (band_rows - 1) * lines_per_row + tap_lines[tap_lines.len() - 1] + 1;
        let blank = if P::IS_FLOAT { 0 } else { convolution.input_zero_point as u8 };
        Self {
            product,
            mixing,
            staging,
            rows,
            image: [height, width * channels],
            blank_row: Buffer::copy_of(&vec![blank; width * channels * size_of::<P::Source>() + SLACK]),
            output_height,
            row_bytes: output_width * output_pixel_bytes,
            band_rows,
            segments,
            staged_bytes: if staging == Staging::None {
                0
            } else {
                (lines * line_bytes + SLACK).next_multiple_of(Buffer::ALIGNMENT)
            },
            zero_point_factors: zero_point_factors
                .map(|factors| (Walk::new(origins.clone(), taps_of(1, 0, 0), 1), factors)),
            walk: Walk::new(origins, taps, steps),
            packed,
            multiplies,
        }
    }

    /// Computes `groups` of each row in a `band` of one image.
    fn run_band(
        &self,
        image: &Image<P>,
        band: std::ops::Range<usize>,
        groups: usize,
        output: &mut [u8],
        scratch: &mut [u8],
    ) {
        let (product, (staged, corrections)) = (self.product, scratch.split_at_mut(self.staged_bytes));
        let count = band.len() * groups;
        let staged: &[u8] = match self.staging {
            Staging::None => cast_slice(&image.elements[band.start * self.rows.stride * image.width..]),
            Staging::Rows => {
                product.enter(
                    #[inline(always)]
                    || image.stage_rows(product, band, staged),
                );
                staged
            }
            Staging::RowGroups => {
                product.enter(
                    #[inline(always)]
                    || image.stage_row_groups(product, band, staged),
                );
                staged
            }
        };
        let mut pixels = self.walk.over(staged, count);
        if let Some((runs, factors)) = &self.zero_point_factors {
            let corrections = cast_slice_mut(&mut corrections[..4 * count.next_multiple_of(P::Simd::LANES)]);
            product.enter(
                #[inline(always)]
                || tile::weigh_pixels(product, runs.over(staged, count), factors, corrections),
            );
            pixels.corrections = corrections;
        }
        self.packed.multiply(product, pixels, output);
    }
}

/// Cuts `height` rows into even bands of at most about `most` rows, that leave few tiles partly idle.
fn band_rows(height: usize, width: usize, most: usize) -> usize {
    let even = height.div_ceil(height.div_ceil(most.max(1)));
    let whole_tiles = (even..2 * even + TILE_ROWS / width).find(|rows| (rows * width).is_multiple_of(TILE_ROWS));
    whole_tiles.unwrap_or(even).min(height)
}

impl<P: Product> Kernel for Banded<P> {
    fn footprint(&self) -> Footprint {
        Footprint {
            name: if self.mixing == Mixing::Dense { "convolution" } else { "depthwise" },
            row_bytes: self.row_bytes,
            scratch_bytes: self.staged_bytes + 4 * self.walk.len() + SLACK,

            work: self
                .multiplies
                .saturating_mul(if self.mixing == Mixing::Dense { 1 } else { 4 } * size_of::<P::Source>()),
        }
    }

    fn multiplies(&self) -> Option<(DType, usize)> {
        Some((if P::IS_FLOAT { DType::F32 } else { DType::I8 }, self.multiplies))
    }

    fn run(&self, task: Task) -> Result<(), Violation> {
        let (input, [height, width]): (&[P::Source], _) = (cast_slice(task.inputs[0]), self.image);
        let (blank_row, mut row) = (cast_slice(&self.blank_row), task.rows.start);
        while row < task.rows.end {
            let (elements, first) = (&input[row / self.output_height * height * width..], row % self.output_height);
            let elements = &elements[..elements.len().min(height * width)];
            let len = self.band_rows.min(self.output_height - first).min(task.rows.end - row);
            for &Segment { line, groups, start } in &self.segments {
                let image = Image { elements, width, blank_row, rows: self.rows, line };
                let output = &mut task.output[(row - task.rows.start) * self.row_bytes + start..];
                self.run_band(&image, first..first + len, groups, output, task.scratch);
            }
            row += len;
        }
        Ok(())
    }
}
