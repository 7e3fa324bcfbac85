//! A float depthwise convolution, read where it lies. Copying would cost as much as its multiplies, so the pixels at a
//! border leave out taps instead.

use std::ops::Range;

use tensor::{DType, Window};

use super::Convolution;
use super::pixels::{Tap, Walk};
use super::weights::{self, Packed};
use crate::simd::{Lanes, Product};
use crate::{Footprint, Kernel, Task, Violation};

/// Whole vectors are read, so the channels must fill them; and the lists of taps must stay short.
pub(super) fn suits(convolution: &Convolution) -> bool {
    const MIN_CHANNELS: usize = 32;
    let channels = convolution.input[3];
    channels >= MIN_CHANNELS && channels.is_multiple_of(16) && convolution.windows.iter().all(|window| window.size <= 7)
}

/// Output positions along an axis whose windows have the same taps inside the input.
struct Stretch {
    outputs: Range<usize>,
    taps: Range<usize>,
}

fn stretches(window: Window, input: usize) -> Vec<Stretch> {
    let mut all: Vec<Stretch> = Vec::new();
    for output in 0..window.output_extent(input) {
        let mut inside = (0..window.size).filter(|&tap| window.source(output, tap, input).is_some());
        let taps = inside.next().map_or(0..0, |first| first..inside.next_back().unwrap_or(first) + 1);
        match all.last_mut() {
            Some(last) if last.taps == taps => last.outputs.end += 1,
            _ => all.push(Stretch { outputs: output..output + 1, taps }),
        }
    }
    all
}

pub(super) struct Unpadded<P> {
    product: P,
    input: [usize; 4],
    output: [usize; 4],
    windows: [Window; 2],
    stretches: [Vec<Stretch>; 2],
    /// For each stretch of rows, for each of columns. Their taps count from the first that is inside.
    walks: Vec<Vec<Walk>>,
    packed: Packed,
}

impl<P: Product> Unpadded<P> {
    pub fn new(product: P, convolution: Convolution) -> Self {
        let Convolution { input: input @ [_, height, width, channels], windows: windows @ [rows, columns], .. } =
            convolution;
        debug_assert!(channels.is_multiple_of(P::Simd::LANES));
        let stretches = [stretches(rows, height), stretches(columns, width)];
        let walk_of = |ys: &Stretch, xs: &Stretch| {
            let tap = |y: usize, x: usize| {
                let pixel = (y - ys.taps.start) * rows.dilation * width + (x - xs.taps.start) * columns.dilation;
                Tap { input: 4 * pixel * channels, step: y * columns.size + x }
            };
            let origins = (0..xs.outputs.len()).map(|x| (4 * x * columns.stride * channels) as u32);
            Walk::new(
                origins.collect(),
                ys.taps.clone().flat_map(|y| xs.taps.clone().map(move |x| tap(y, x))).collect(),
                1,
            )
        };
        let (parts, output) = (weights::depthwise_parts::<P>(&convolution), convolution.output());
        Self {
            product,
            input,
            output,
            windows,
            walks: stretches[0].iter().map(|ys| stretches[1].iter().map(|xs| walk_of(ys, xs)).collect()).collect(),
            stretches,

            packed: Packed::new::<P>(&convolution, |panel| weights::depthwise::<P>(&convolution, panel, &parts)),
        }
    }
}

impl<P: Product> Kernel for Unpadded<P> {
    fn footprint(&self) -> Footprint {
        let work = self.multiplies().map_or(0, |(_, count)| count.saturating_mul(16));
        Footprint { name: "depthwise", row_bytes: 4 * self.output[2] * self.output[3], scratch_bytes: 0, work }
    }

    fn multiplies(&self) -> Option<(DType, usize)> {
        Some((DType::F32, self.output.iter().product::<usize>() * self.windows[0].size * self.windows[1].size))
    }

    fn run(&self, task: Task) -> Result<(), Violation> {
        let ([_, height, width, channels], [_, output_height, output_width, _]) = (self.input, self.output);
        for (row, output) in task.rows.zip(task.output.chunks_mut(4 * output_width * channels)) {
            let y = row % output_height;
            let class = self.stretches[0].partition_point(|ys| ys.outputs.end <= y);
            let top = self.windows[0].source(y, self.stretches[0][class].taps.start, height).unwrap_or(0);
            for (xs, walk) in self.stretches[1].iter().zip(&self.walks[class]) {
                let left = self.windows[1].source(xs.outputs.start, xs.taps.start, width).unwrap_or(0);
                let staged = &task.inputs[0][4 * ((row / output_height * height + top) * width + left) * channels..];
                let pixels = walk.over(staged, walk.len());
                self.packed.multiply(self.product, pixels, &mut output[4 * xs.outputs.start * channels..]);
            }
        }
        Ok(())
    }
}
