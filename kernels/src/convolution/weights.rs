//! Packs constant weights into the order in which the tile reads them.

use std::borrow::Cow;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use tensor::Buffer;

use super::tile::Panel;
use super::walk::Taps;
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

/// The biases as bits, padded to whole vectors, for inputs that are staged as `T`. Padding is staged as the input's zero
/// point, so that point times the weights can be taken off here once and for all.
pub(super) fn biases<T: Operand>(convolution: &Convolution) -> Vec<i32> {
    let mut biases: Vec<i32> = cast_slice(convolution.bias.bytes()).to_vec();
    let zero_point = i64::from(convolution.input_zero_point + T::OFFSET);
    if zero_point != 0 {
        for (bias, sum) in biases.iter_mut().zip(channel_sums(convolution, |weight| weight)) {
            *bias = bias.wrapping_sub((sum * zero_point) as i32);
        }
    }
    biases.resize(biases.len().next_multiple_of(MAX_VECTOR_BYTES / 4), 0);
    biases
}

/// The weights less their zero point, as one or more tensors that add up to them and each fit the multiplier. A zero
/// point lies among the weights, so all but the first are nearly all zeros.
pub(super) fn parts<T: Operand>(convolution: &Convolution) -> Vec<Cow<'_, [T]>> {
    let (weights, zero_point) = (convolution.weights.bytes(), convolution.weight_zero_point);
    if zero_point == 0 && size_of::<T>() == size_of::<T::Source>() {
        return vec![Cow::Borrowed(cast_slice(weights))];
    }
    let mut rests: Vec<i16> = weights.iter().map(|&weight| i16::from(weight as i8) - zero_point as i16).collect();
    let mut parts = Vec::new();
    while parts.is_empty() || is_set(&rests) {
        let take = |rest: &mut i16| {
            let part = i32::from(*rest).clamp(T::RANGE[0], T::RANGE[1]);
            *rest -= part as i16;
            T::from_integer(part)
        };
        parts.push(rests.iter_mut().map(take).collect());
    }
    parts
}

/// Whether any bit is.
pub(super) fn is_set<T: Pod>(values: &[T]) -> bool {
    cast_slice::<T, u8>(values).iter().fold(0, |bits, byte| bits | byte) != 0
}

/// For each step, one group of weights for every lane.
pub(super) struct PanelWeights {
    pub main: Buffer,
    /// Single steps for the few weights that do not fit the multiplier.
    pub excess: Option<(Taps, Buffer)>,
}

/// Dense weights, which the tile reads in runs of `run`. `inputs` has the bytes from a pixel's origin to each step's inputs.
pub(super) fn dense<P: Product>(convolution: &Convolution, run: usize, inputs: &[usize]) -> Vec<(Panel, PanelWeights)> {
    let (parts, channels) = (parts::<P::Weight>(convolution), convolution.bias.shape().count());
    let depth = parts[0].len() / channels;
    let with_weights = |panel: Panel| {
        let of = |part: usize| &parts[part][panel.channels.start * depth..panel.channels.end * depth];
        let packed = |part: usize| pack::<P>(of(part), depth, run, panel.vectors * P::Simd::LANES);
        let (mut runs, mut excess) = (Vec::new(), Vec::new());
        for weights in (1..parts.len()).filter(|&part| is_set(of(part))).map(packed) {
            for (step, &input) in
                weights.chunks(weights.len() / inputs.len()).zip(inputs).filter(|(step, _)| is_set(step))
            {
                runs.push(input);
                excess.extend_from_slice(step);
            }
        }
        let excess = (!runs.is_empty()).then(|| (Taps::new(runs, 1), Buffer::copy_of(&excess)));
        let weights = PanelWeights { main: packed(0), excess };
        (panel, weights)
    };
    Panel::cover::<P>(channels, &convolution.epilogue).into_iter().map(with_weights).collect()
}

/// Each run is padded with zeros to whole steps, so whatever follows a run of inputs does not count.
fn pack<P: Product>(weights: &[P::Weight], depth: usize, run: usize, lanes: usize) -> Buffer {
    let (step, steps) = (lanes * P::STEP_DEPTH, run.div_ceil(P::STEP_DEPTH));
    let mut buffer = Buffer::zeroed(depth / run * steps * step * size_of::<P::Weight>());
    let mut targets = cast_slice_mut::<_, P::Weight>(&mut buffer).chunks_exact_mut(step);
    for start in (0..depth).step_by(run) {
        for (at, target) in (start..start + run).step_by(P::STEP_DEPTH).zip(&mut targets) {
            let lanes = target.chunks_exact_mut(P::STEP_DEPTH).zip(weights.chunks_exact(depth));
            match start + run - at {
                rest if rest < P::STEP_DEPTH => {
                    lanes.for_each(|(lane, channel)| lane[..rest].copy_from_slice(&channel[at..at + rest]))
                }
                _ => lanes.for_each(|(lane, channel)| lane.copy_from_slice(&channel[at..at + P::STEP_DEPTH])),
            }
        }
    }
    buffer
}
