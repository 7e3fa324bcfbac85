//! A dense convolution, which works through the output in bands of rows that fit the cache.

use tensor::{DType, Window};

use super::staging::{self, Stager};
use super::tile::{self, Coefficients, Panel};
use super::walk::{Origins, Taps};
use super::weights::PanelWeights;
use super::{Convolution, grouping, weights};
use crate::simd::{Lanes, Product};
use crate::{Footprint, Kernel, Task, Violation};

/// What a band's inputs and outputs may take when the weights are few: a good part of an L1 cache.
const SMALL_BAND_BYTES: usize = 24 << 10;
/// What they may take otherwise, since each band reads all weights again: a good part of an L2 cache.
const LARGE_BAND_BYTES: usize = 384 << 10;
/// A common multiple of the tiles' heights.
const TILE_ROWS: usize = 24;

pub(super) struct Dense<P: Product> {
    product: P,
    /// Floats without padding are read where they lie.
    stager: Option<Stager<P::Input>>,
    /// Input bytes from one image to the next, and from one output row to the next.
    input_steps: [usize; 2],
    output_height: usize,
    row_bytes: usize,
    band_rows: usize,
    /// Groups of pixels in a row, and the output bytes of one.
    groups: usize,
    group_bytes: usize,
    /// The pixels of a group that are not merged, and the bytes between their inputs.
    abreast: (usize, usize),
    origins: Origins,
    taps: Taps,
    /// In the order in which they are computed, which starts with the last.
    panels: Vec<(Panel, PanelWeights)>,
    biases: Vec<i32>,
    multiplies: usize,
}

impl<P: Product> Dense<P> {
    pub fn new(product: P, mut convolution: Convolution) -> Self {
        let (merged, multiplies) = (grouping::merged(&convolution, P::Simd::LANES), convolution.multiplies());
        let abreast = grouping::abreast(&convolution, merged, P::Simd::LANES);
        let group = merged * abreast;
        if convolution.windows == [Window::POINT; 2] {
            // Without a window, pixels are independent and a band can end at any group of them.
            let [batch, height, width, channels] = convolution.input;
            convolution.input = [1, (batch * height * width).div_ceil(group), group, channels];
        }
        let Convolution { input: [_, height, width, channels], windows: [rows, columns], .. } = convolution;
        let [_, output_height, output_width, output_channels] = convolution.output();
        let (output_pixel_bytes, groups) =
            (output_channels * convolution.epilogue.element_bytes(), output_width.div_ceil(group));
        let is_padded = columns.before + columns.after + rows.before + rows.after > 0;
        let stager = (is_padded || !P::IS_FLOAT).then(|| Stager::new(&convolution, groups * group, 1));
        let pixel_bytes = channels * size_of::<P::Input>();
        let line_bytes = stager.as_ref().map_or(width * pixel_bytes, Stager::line_bytes);
        let convolution = grouping::merge(convolution, merged);

        // Adjacent pixels of a window make one run of inputs.
        let run_pixels = if columns.dilation == 1 { columns.reach(merged) } else { 1 };
        let run = |y: usize, x: usize| y * rows.dilation * line_bytes + x * columns.dilation * pixel_bytes;
        let runs = (0..rows.size).flat_map(|y| (0..columns.size).step_by(run_pixels).map(move |x| run(y, x)));
        let (runs, steps): (Vec<_>, _) = (runs.collect(), (run_pixels * channels).div_ceil(P::STEP_DEPTH));
        let step_bytes = P::STEP_DEPTH * size_of::<P::Input>();
        let inputs: Vec<usize> =
            runs.iter().flat_map(|run| (0..steps).map(move |step| run + step * step_bytes)).collect();

        let mut panels = weights::dense(product, &convolution, run_pixels * channels, &inputs);
        panels.rotate_right(1);
        let mut biases = weights::biases::<P::Input>(&convolution);
        if abreast > 1 {
            biases = biases.repeat(abreast);
            panels[0].0 = Panel::cover::<P>(biases.len(), &convolution.epilogue.repeated(abreast)).remove(0);
        }

        let budget = panels
            .iter()
            .map(|(_, weights)| weights.main.len())
            .sum::<usize>()
            .clamp(SMALL_BAND_BYTES, LARGE_BAND_BYTES);
        let (row_bytes, pitch) = (output_width * output_pixel_bytes, rows.stride * line_bytes);
        let band_rows = if output_width.is_multiple_of(group) {
            band_rows(output_height, groups, budget / (pitch + row_bytes))
        } else {
            1
        };
        let origin = |y: usize, x: usize| y * pitch + x * group * columns.stride * pixel_bytes;
        Self {
            product,
            stager,
            input_steps: [height * line_bytes, pitch],
            output_height,
            row_bytes,
            band_rows,
            groups,
            group_bytes: group * output_pixel_bytes,
            origins: Origins::new((0..band_rows).flat_map(|y| (0..groups).map(move |x| origin(y, x)))),
            taps: Taps::new(runs, steps),
            panels,
            biases,
            abreast: (abreast, merged * columns.stride * pixel_bytes),
            multiplies,
        }
    }

    /// Computes all channels of `count` groups of pixels. Whatever follows them in `output` may be overwritten.
    fn multiply(&self, staged: &[u8], count: usize, output: &mut [u8]) {
        for (index, (panel, weights)) in self.panels.iter().enumerate() {
            let next = self.panels.get(index + 1).map_or(weights, |(_, next)| next);
            let coefficients = Coefficients {
                weights: &weights.main,
                stride: panel.vectors / self.abreast.0 * P::Simd::LANES * P::STEP_DEPTH * size_of::<P::Weight>(),
                excess: weights.excess.as_ref().map(|(taps, weights)| (taps, &weights[..])),
                biases: &self.biases[panel.channels.start..],
                next: &next.main,
            };
            // The last group of pixels may lack some.
            let count = count - usize::from((count - 1) * self.group_bytes + panel.start >= output.len());
            if count > 0 {
                let mut pixels = self.origins.over(staged, count, &self.taps);
                (pixels.abreast, pixels.apart) = self.abreast;
                tile::multiply(self.product, panel, pixels, coefficients, self.group_bytes, &mut output[panel.start..]);
            }
        }
    }
}

/// Cuts `height` rows into even bands of at most about `most` rows, that leave few tiles partly idle.
fn band_rows(height: usize, width: usize, most: usize) -> usize {
    let even = height.div_ceil(height.div_ceil(most.max(1)));
    let whole_tiles = (even..2 * even + TILE_ROWS / width).find(|rows| (rows * width).is_multiple_of(TILE_ROWS));
    whole_tiles.unwrap_or(even).min(height)
}

impl<P: Product> Kernel for Dense<P> {
    fn footprint(&self) -> Footprint {
        Footprint {
            name: "convolution",
            row_bytes: self.row_bytes,
            scratch_bytes: self.stager.as_ref().map_or(0, |stager| stager.bytes(self.band_rows)),
            work: self.multiplies.saturating_mul(size_of::<P::Source>()),
        }
    }

    fn multiplies(&self) -> Option<(DType, usize)> {
        Some((if P::IS_FLOAT { DType::F32 } else { DType::I8 }, self.multiplies))
    }

    fn run(&self, task: Task) -> Result<(), Violation> {
        let (product, input, mut done) = (self.product, task.inputs[0], 0);
        for (image, band) in staging::bands(task.rows, self.output_height, self.band_rows) {
            let len = band.len();
            let staged = match &self.stager {
                Some(stager) => {
                    product.enter(
                        #[inline(always)]
                        || stager.stage(product.simd(), input, image, band, task.scratch),
                    );
                    &*task.scratch
                }
                None => &input[image * self.input_steps[0] + band.start * self.input_steps[1]..],
            };
            self.multiply(staged, len * self.groups, &mut task.output[done * self.row_bytes..]);
            done += len;
        }
        Ok(())
    }
}
