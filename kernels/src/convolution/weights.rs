//! Packs constant weights into the order in which the tile reads them.

use bytemuck::{cast_slice, cast_slice_mut};
use tensor::Buffer;

use super::pixels::Pixels;
use super::tile::{self, Coefficients, Panel};
use super::{Convolution, Mixing};
use crate::simd::{Lanes, MAX_VECTOR_BYTES, Operand, Product};

/// For each output channel of an int8 convolution, the sum of `term` over its weights less their zero point.
pub(super) fn channel_sums(convolution: &Convolution, term: impl Fn(i32) -> i32) -> Vec<i64> {
    let (weights, channels): (&[i8], _) = (cast_slice(convolution.weights.bytes()), convolution.bias.shape().count());
    let term = |&weight: &i8| term(i32::from(weight) - convolution.weight_zero_point);
    // Summing short pieces in 32 bits lets the compiler use twice the lanes.
    let sum = |row: &[i8]| row.chunks(1 << 16).map(|piece| i64::from(piece.iter().map(term).sum::<i32>())).sum();
    match convolution.mixing {
        Mixing::Dense => weights.chunks(weights.len() / channels).map(sum).collect(),
        Mixing::Depthwise => (0..channels)
            .map(|channel| weights[channel..].iter().step_by(channels).map(term).map(i64::from).sum())
            .collect(),
    }
}

/// The biases as bits, padded to whole vectors. Padding is staged as the input's zero point, so that point times the
/// weights can be taken off here once and for all.
fn biases<P: Product>(convolution: &Convolution) -> Buffer {
    let mut biases: Vec<i32> = cast_slice(convolution.bias.bytes()).to_vec();
    if !P::IS_FLOAT {
        let zero_point = i64::from(convolution.input_zero_point + P::Input::OFFSET);
        for (bias, sum) in biases.iter_mut().zip(channel_sums(convolution, |weight| weight)) {
            *bias = bias.wrapping_sub((sum * zero_point) as i32);
        }
    }
    biases.resize(biases.len().next_multiple_of(P::Simd::LANES), 0);
    Buffer::copy_of(&biases)
}

/// Whether the weights less their zero point fit the multiplier. If not, each pixel's sums need a correction.
pub(super) fn can_centre<P: Product>(convolution: &Convolution) -> bool {
    let [least, most] = P::Weight::RANGE;
    let fits = |&weight: &i8| (least..=most).contains(&(i32::from(weight) - convolution.weight_zero_point));
    [i8::MIN, i8::MAX].iter().all(fits) || cast_slice(convolution.weights.bytes()).iter().all(fits)
}

/// `zero_point` for each of the `run` inputs of a tap, then zeros up to a whole vector.
pub(super) fn zero_point_factors<P: Product>(zero_point: i32, run: usize) -> Buffer {
    let mut factors = Buffer::zeroed((run * size_of::<P::Weight>()).next_multiple_of(MAX_VECTOR_BYTES));
    cast_slice_mut(&mut factors)[..run].fill(P::Weight::from_integer(zero_point));
    factors
}

/// A panel of dense weights less `zero_point`, which the tile reads in runs of `run`. Each run is padded with zeros to
/// whole steps, so whatever follows a run of inputs does not count.
pub(super) fn dense<P: Product>(convolution: &Convolution, panel: &Panel, run: usize, zero_point: i32) -> Buffer {
    let weights: &[P::Source] = cast_slice(convolution.weights.bytes());
    let depth = weights.len() / convolution.bias.shape().count();
    let (step, steps) = (panel.vectors * P::Simd::LANES * P::STEP_DEPTH, run.div_ceil(P::STEP_DEPTH));
    let mut buffer = Buffer::zeroed(depth / run * steps * step * size_of::<P::Weight>());
    let packed: &mut [P::Weight] = cast_slice_mut(&mut buffer);
    for (lane, channel) in panel.channels.clone().enumerate() {
        let mut targets = packed[lane * P::STEP_DEPTH..].chunks_mut(step);
        let mut place = |group: &[P::Source]| {
            let target = &mut targets.next().expect("a place for each group")[..group.len()];
            target.iter_mut().zip(group).for_each(|(packed, &weight)| *packed = P::Weight::centred(weight, zero_point));
        };
        for run in weights[channel * depth..][..depth].chunks_exact(run) {
            let groups = run.chunks_exact(P::STEP_DEPTH);
            let rest = groups.remainder();
            groups.for_each(&mut place);
            if !rest.is_empty() {
                place(rest);
            }
        }
    }
    buffer
}

/// Depthwise weights less their zero point, as one or more tensors `[height, width, channels]` that add up to them
/// and each fit the multiplier.
pub(super) fn depthwise_parts<P: Product>(convolution: &Convolution) -> Vec<Vec<P::Weight>> {
    if can_centre::<P>(convolution) {
        let centred = |&weight| P::Weight::centred(weight, convolution.weight_zero_point);
        return vec![cast_slice(convolution.weights.bytes()).iter().map(centred).collect()];
    }
    let mut rests: Vec<i32> =
        convolution.weights.ints().iter().map(|&w| w as i32 - convolution.weight_zero_point).collect();
    let mut parts = Vec::new();
    while rests.iter().any(|&rest| rest != 0) {
        let take = |rest: &mut i32| {
            let part = (*rest).clamp(P::Weight::RANGE[0], P::Weight::RANGE[1]);
            *rest -= part;
            P::Weight::from_integer(part)
        };
        parts.push(rests.iter_mut().map(take).collect());
    }
    parts
}

/// A panel of depthwise weights: for each group of `DEPTH` kernel rows, each column and each part, one lane for every
/// channel that holds the weights of those rows.
pub(super) fn depthwise<P: Product>(convolution: &Convolution, panel: &Panel, parts: &[Vec<P::Weight>]) -> Buffer {
    let ([height, width], channels) = (convolution.windows.map(|window| window.size), convolution.bias.shape().count());
    let step = panel.vectors * P::Simd::LANES * P::DEPTH;
    let mut buffer = Buffer::zeroed(height.div_ceil(P::DEPTH) * width * parts.len() * step * size_of::<P::Weight>());
    let packed: &mut [P::Weight] = cast_slice_mut(&mut buffer);
    for (y, x) in (0..height).flat_map(|y| (0..width).map(move |x| (y, x))) {
        for (index, part) in parts.iter().enumerate() {
            let target = &mut packed[((y / P::DEPTH * width + x) * parts.len() + index) * step + y % P::DEPTH..];
            let weights = &part[(y * width + x) * channels..][panel.channels.clone()];
            target.iter_mut().step_by(P::DEPTH).zip(weights).for_each(|(packed, &weight)| *packed = weight);
        }
    }
    buffer
}

/// A convolution's constants, ready for the tile.
pub(super) struct Packed {
    mixing: Mixing,
    element_bytes: usize,
    channels: usize,
    /// In the order in which they are computed, which starts with the last.
    panels: Vec<(Panel, Buffer)>,
    biases: Buffer,
}

impl Packed {
    pub fn new<P: Product>(convolution: &Convolution, pack: impl Fn(&Panel) -> Buffer) -> Self {
        let channels = convolution.bias.shape().count();
        let with_weights = |panel| {
            let weights = pack(&panel);
            (panel, weights)
        };
        let mut panels: Vec<_> =
            Panel::cover::<P>(channels, &convolution.epilogue).into_iter().map(with_weights).collect();
        panels.rotate_right(1);
        Self {
            mixing: convolution.mixing,
            element_bytes: convolution.epilogue.element_bytes(),
            channels,
            panels,
            biases: biases::<P>(convolution),
        }
    }

    pub fn bytes(&self) -> usize {
        self.panels.iter().map(|(_, weights)| weights.len()).sum()
    }

    /// Computes all channels of `pixels`. Whatever follows them in `output` may be overwritten.
    pub fn multiply<P: Product>(&self, product: P, pixels: Pixels, output: &mut [u8]) {
        let (biases, pixel_bytes): (&[i32], _) = (cast_slice(&self.biases), self.channels * self.element_bytes);
        for (index, (panel, weights)) in self.panels.iter().enumerate() {
            let stride = panel.vectors * P::Simd::LANES * P::STEP_DEPTH * size_of::<P::Weight>();
            let next = self.panels.get(index + 1).map_or(weights, |(_, next)| next);
            let coefficients = Coefficients { weights, stride, biases: &biases[panel.channels.start..], next };
            // The last group of pixels may lack some.
            let start = panel.channels.start * self.element_bytes;
            let count = pixels.origins().len();
            let count = count - usize::from((count - 1) * pixel_bytes + start >= output.len());
            if count > 0 {
                let pixels = pixels.first(count);
                tile::multiply(product, self.mixing, panel, pixels, coefficients, pixel_bytes, &mut output[start..]);
            }
        }
    }
}
