//! A compiled convolution, which works through the output in bands of rows that fit the cache.

use bytemuck::{cast_slice, cast_slice_mut};
use tensor::{Buffer, DType, Window};

use super::staging::{Image, SLACK};
use super::tile::{self, Coefficients, Panel, Pixels};
use super::{Convolution, Mixing, weights};
use crate::simd::{Lanes, Product};
use crate::{Footprint, Kernel, Task, Violation};

/// What a band's inputs may take when the weights are few: a good part of an L1 cache.
const SMALL_BAND_BYTES: usize = 16 << 10;
/// What they may take otherwise, since each band reads all weights again: a good part of an L2 cache.
const LARGE_BAND_BYTES: usize = 256 << 10;
/// A common multiple of the tiles' heights.
const TILE_ROWS: usize = 24;

pub(super) struct Banded<P: Product> {
    product: P,
    mixing: Mixing,
    staging: Staging,
    rows: Window,
    margins: [usize; 2],
    /// Elements in one input image.
    image_len: usize,
    blank_row: Buffer,
    output: [usize; 4],
    element_bytes: usize,
    band_rows: usize,
    staged_bytes: usize,
    origins: Vec<u32>,
    taps: Vec<usize>,
    steps: usize,
    panels: Vec<(Panel, Buffer)>,
    biases: Buffer,
    /// What each pixel's inputs are weighed with when the weights keep a zero point.
    zero_point_factors: Option<Buffer>,
    multiplies: usize,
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
        if convolution.windows == [Window::POINT; 2] && convolution.mixing == Mixing::Dense {
            // Without a window, pixels are independent and a band can end at any of them.
            let [batch, height, width, channels] = convolution.input;
            convolution.input = [1, batch * height * width, 1, channels];
        }
        let Convolution { mixing, input: [_, height, width, channels], windows: [rows, columns], .. } = convolution;
        let output @ [_, output_height, output_width, output_channels] = convolution.output();
        let margins = [columns.before, columns.reach(output_width).saturating_sub(columns.before + width)];
        let is_padded = margins != [0, 0] || rows.before + rows.after > 0;
        let staging = match mixing {
            Mixing::Depthwise if P::DEPTH > 1 => Staging::RowGroups,
            Mixing::Dense if P::IS_FLOAT && !is_padded => Staging::None,
            _ => Staging::Rows,
        };

        let pixel_bytes = channels * if mixing == Mixing::Dense { size_of::<P::Input>() } else { 4 };
        let line_bytes = (margins[0] + width + margins[1]) * pixel_bytes;
        // Staged lines from one output row to the next, and those that the taps of one output row are on.
        let (lines_per_row, tap_lines): (usize, Vec<usize>) = match staging {
            Staging::RowGroups => (rows.size.div_ceil(P::DEPTH), (0..rows.size.div_ceil(P::DEPTH)).collect()),
            _ => (rows.stride, (0..rows.size).map(|tap| tap * rows.dilation).collect()),
        };
        // Adjacent pixels of a dense window make one run of inputs.
        let run_pixels = if mixing == Mixing::Dense && columns.dilation == 1 { columns.size } else { 1 };
        let tap = |line: usize, x: usize| line * line_bytes + x * columns.dilation * pixel_bytes;
        let mut taps: Vec<usize> = tap_lines
            .iter()
            .flat_map(|&line| (0..columns.size).step_by(run_pixels).map(move |x| tap(line, x)))
            .collect();

        let panels = Panel::cover::<P>(output_channels, &convolution.epilogue);
        let (run, mut zero_point_factors) = (run_pixels * channels, None);
        let (steps, packed): (usize, Vec<Buffer>) = if mixing == Mixing::Dense {
            let mut zero_point = convolution.weight_zero_point;
            if !weights::can_centre::<P>(&convolution) {
                zero_point_factors = Some(weights::zero_point_factors::<P>(std::mem::take(&mut zero_point), run));
            }
            (
                run.div_ceil(P::STEP_DEPTH),
                panels.iter().map(|panel| weights::dense::<P>(&convolution, panel, run, zero_point)).collect(),
            )
        } else {
            let parts = weights::depthwise_parts::<P>(&convolution);
            taps = taps.into_iter().flat_map(|tap| std::iter::repeat_n(tap, parts.len())).collect();
            (1, panels.iter().map(|panel| weights::depthwise::<P>(&convolution, panel, &parts)).collect())
        };

        let weight_bytes: usize = packed.iter().map(|panel| panel.len()).sum();
        let budget = weight_bytes.clamp(SMALL_BAND_BYTES, LARGE_BAND_BYTES);
        let band_rows = band_rows(output_height, output_width, budget / (lines_per_row * line_bytes));
        let origin = |y: usize, x: usize| (y * lines_per_row * line_bytes + x * columns.stride * pixel_bytes) as u32;
        let lines = (band_rows - 1) * lines_per_row + tap_lines[tap_lines.len() - 1] + 1;
        let blank = if P::IS_FLOAT { 0 } else { convolution.input_zero_point as u8 };
        Self {
            product,
            mixing,
            staging,
            rows,
            margins: margins.map(|pixels| pixels * channels),
            image_len: height * width * channels,
            blank_row: Buffer::copy_of(&vec![blank; width * channels * size_of::<P::Source>()]),
            output,
            element_bytes: convolution.epilogue.element_bytes(),
            band_rows,
            staged_bytes: if staging == Staging::None {
                0
            } else {
                (lines * line_bytes + SLACK).next_multiple_of(Buffer::ALIGNMENT)
            },
            origins: (0..band_rows).flat_map(|y| (0..output_width).map(move |x| origin(y, x))).collect(),
            taps,
            steps,
            panels: panels.into_iter().zip(packed).collect(),
            biases: weights::biases::<P>(&convolution),
            zero_point_factors,
            multiplies: (output[0] * output_height * output_width).saturating_mul(convolution.weights.shape().count()),
        }
    }

    /// Computes `band` of the rows of one image.
    fn run_band(&self, image: &Image<P>, band: std::ops::Range<usize>, output: &mut [u8], scratch: &mut [u8]) {
        let Self { product, mixing, .. } = *self;
        let (staged, corrections) = scratch.split_at_mut(self.staged_bytes);
        let origins = &self.origins[..band.len() * self.output[2]];
        let staged: &[u8] = match self.staging {
            Staging::None => cast_slice(&image.elements[band.start * self.rows.stride * image.blank_row.len()..]),
            Staging::Rows => {
                product.enter(
                    #[inline(always)]
                    || image.stage_rows(band, staged),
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
        let mut pixels = Pixels { staged, origins, taps: &self.taps, steps: self.steps, corrections: &[] };
        if let Some(factors) = &self.zero_point_factors {
            let corrections = cast_slice_mut(&mut corrections[..4 * origins.len()]);
            product.enter(
                #[inline(always)]
                || tile::weigh_pixels(product, pixels, factors, corrections),
            );
            pixels.corrections = corrections;
        }
        let biases: &[i32] = cast_slice(&self.biases);
        let last = self.panels.len() - 1;
        for (panel, weights) in self.panels[last..].iter().chain(&self.panels[..last]) {
            let stride = panel.vectors * P::Simd::LANES * P::STEP_DEPTH * size_of::<P::Weight>();
            let coefficients = Coefficients { weights, stride, biases: &biases[panel.channels.start..] };
            let output = &mut output[panel.channels.start * self.element_bytes..];
            tile::multiply(product, mixing, panel, pixels, coefficients, self.output[3] * self.element_bytes, output);
        }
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
            row_bytes: self.output[2] * self.output[3] * self.element_bytes,
            scratch_bytes: self.staged_bytes + 4 * self.origins.len(),
            work: self
                .multiplies
                .saturating_mul(if self.mixing == Mixing::Dense { 1 } else { 4 } * size_of::<P::Source>()),
        }
    }

    fn multiplies(&self) -> Option<(DType, usize)> {
        Some((if P::IS_FLOAT { DType::F32 } else { DType::I8 }, self.multiplies))
    }

    fn run(&self, task: Task) -> Result<(), Violation> {
        let (input, height): (&[P::Source], _) = (cast_slice(task.inputs[0]), self.output[1]);
        let row_bytes = self.footprint().row_bytes;
        let mut row = task.rows.start;
        while row < task.rows.end {
            let elements = &input[row / height * self.image_len..][..self.image_len];
            let image =
                Image { elements, blank_row: cast_slice(&self.blank_row), rows: self.rows, margins: self.margins };
            let first = row % height;
            let len = self.band_rows.min(height - first).min(task.rows.end - row);
            self.run_band(
                &image,
                first..first + len,
                &mut task.output[(row - task.rows.start) * row_bytes..],
                task.scratch,
            );
            row += len;
        }
        Ok(())
    }
}
