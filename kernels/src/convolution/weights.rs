//! Packs constant weights into the order in which the tile reads them.

use std::borrow::Cow;

use bytemuck::{Pod, cast_slice};
use fearless_simd::prelude::*;
use tensor::Buffer;

use super::tile::Panel;
use super::walk::Taps;
use super::{Convolution, Mixing};
use crate::Isa;
use crate::isa::with_lanes;
use crate::simd::{self, Full, Lanes, MAX_VECTOR_BYTES, Operand, Product};

/// For each output channel of an int8 convolution, the sum of its weights' distances from `origin`.
pub(super) fn distances(convolution: &Convolution, origin: i32) -> Vec<i64> {
    let (weights, channels): (&[i8], _) = (cast_slice(convolution.weights.bytes()), convolution.bias.shape().count());
    let mut sums = vec![0; channels];
    if convolution.mixing == Mixing::Dense {
        with_lanes!(Isa::best(), simd => for (sum, row) in sums.iter_mut().zip(weights.chunks(convolution.depth())) {
            for piece in row.chunks(1 << 20) {
                *sum += i64::from(distance(simd, piece, origin as i8));
            }
        });
        return sums;
    }
    for tap in weights.chunks(channels) {
        sums.iter_mut().zip(tap).for_each(|(sum, weight)| *sum += i64::from(weight.abs_diff(origin as i8)));
    }
    sums
}

#[inline(always)]
fn distance<S: Lanes>(simd: S, weights: &[i8], origin: i8) -> i32 {
    let (mut sums, ones) = (S::i32s::splat(simd, 0), S::i16s::splat(simd, 1));
    for at in (0..weights.len()).step_by(4 * S::LANES) {
        let weights: S::i8s = simd::load(simd, &weights[at..]);
        let pairs: S::u16s = (weights.max(origin) - weights.min(origin)).bitcast();
        sums += ((pairs & 0xff) + (pairs >> 8)).bitcast::<S::i16s>().pairwise_dot_product(ones);
    }
    let zeros = weights.len().next_multiple_of(4 * S::LANES) - weights.len();
    sums.as_slice().iter().sum::<i32>() - zeros as i32 * i32::from(origin).abs()
}

/// The biases as bits, padded to whole vectors, for inputs that are staged as `T`. Padding is staged as the input's zero
/// point, so that point times the weights can be taken off here once and for all.
pub(super) fn biases<T: Operand>(convolution: &Convolution) -> Vec<i32> {
    let mut biases: Vec<i32> = cast_slice(convolution.bias.bytes()).to_vec();
    let zero_point = i64::from(convolution.input_zero_point + T::OFFSET);
    if zero_point != 0 {
        let excess = convolution.depth() as i64 * i64::from(convolution.weight_zero_point + 128);
        for (bias, sum) in biases.iter_mut().zip(distances(convolution, -128)) {
            *bias = bias.wrapping_sub(((sum - excess) * zero_point) as i32);
        }
    }
    biases.resize(biases.len().next_multiple_of(MAX_VECTOR_BYTES / 4), 0);
    biases
}

/// The weights less their zero point, as one or more tensors that add up to them and each fit the multiplier. A zero
/// point lies among the weights, so all but the first are nearly all zeros.
pub(super) fn parts<T: Operand>(simd: impl Lanes, convolution: &Convolution) -> Vec<Cow<'_, [T]>> {
    let (weights, zero_point) = (convolution.weights.bytes(), convolution.weight_zero_point);
    if zero_point == 0 && size_of::<T>() == size_of::<T::Source>() {
        return vec![Cow::Borrowed(cast_slice(weights))];
    }
    let [low, high] = T::RANGE.map(|limit| limit.clamp(-255, 255) as i16);
    // The first `part` parts add up to as much of a weight as fits `part` times the multiplier's range.
    let share = move |part: i16, weight: i8| {
        let taken = |parts: i16| (i16::from(weight) - zero_point as i16).max(parts * low).min(parts * high);
        taken(part + 1) - taken(part)
    };
    let weights: &[i8] = cast_slice(weights);
    let part = |part: i16| {
        let mut shares = vec![T::zeroed(); weights.len()];
        simd.vectorize(
            #[inline(always)]
            || fill(&mut shares, weights, move |weight| T::from_integer(share(part, weight).into())),
        );
        shares
    };
    let may_matter = |&part: &i16| part == 0 || share(part, i8::MIN) != 0 || share(part, i8::MAX) != 0;
    (0..).take_while(may_matter).map(part).map(Cow::Owned).collect()
}

#[inline(always)]
fn fill<T>(target: &mut [T], source: &[i8], convert: impl Fn(i8) -> T) {
    for (to, &from) in target.iter_mut().zip(source) {
        *to = convert(from);
    }
}

/// Whether any bit is.
pub(super) fn is_set<T: Pod>(values: &[T]) -> bool {
    cast_slice::<T, u8>(values).chunks(1024).any(|bytes| bytes.iter().fold(0, |bits, byte| bits | byte) != 0)
}

/// For each step, one group of weights for every lane.
pub(super) struct PanelWeights {
    pub main: Buffer,
    /// Single steps for the few weights that do not fit the multiplier.
    pub excess: Option<(Taps, Buffer)>,
}

/// Dense weights, which the tile reads in runs of `run`. `inputs` has the bytes from a pixel's origin to each step's inputs.
pub(super) fn dense<P: Product>(
    product: P,
    convolution: &Convolution,
    run: usize,
    inputs: &[usize],
) -> Vec<(Panel, PanelWeights)> {
    let (parts, channels) = (parts::<P::Weight>(product.simd(), convolution), convolution.bias.shape().count());
    let depth = parts[0].len() / channels;
    let with_weights = |panel: Panel| {
        let of = |part: usize| &parts[part][panel.channels.start * depth..panel.channels.end * depth];
        let packed = |part: usize| pack(product, of(part), [depth, run], panel.vectors * P::Simd::LANES);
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
pub(super) fn pack<P: Product>(product: P, weights: &[P::Weight], sizes: [usize; 2], lanes: usize) -> Buffer {
    let (simd, weights, sizes) = (product.simd(), cast_slice(weights), sizes.map(|size| size * size_of::<P::Weight>()));
    if P::STEP_DEPTH == P::DEPTH {
        simd.vectorize(
            #[inline(always)]
            || transpose::<_, <P::Simd as Simd>::u32s>(simd, weights, sizes, lanes),
        )
    } else {
        simd.vectorize(
            #[inline(always)]
            || transpose::<_, <P::Simd as Simd>::u64s>(simd, weights, sizes, lanes),
        )
    }
}

/// From channels of `depth` bytes to steps of `lanes` channels. An element of `V` is one step of a channel.
#[inline(always)]
fn transpose<S: Lanes, V: Full<S>>(simd: S, weights: &[u8], [depth, run]: [usize; 2], lanes: usize) -> Buffer {
    let (step_bytes, vector_bytes) = (size_of::<V::Element>(), 4 * S::LANES);
    let (steps, row_bytes) = (run.div_ceil(step_bytes), lanes * step_bytes);
    let mut packed = Buffer::zeroed(depth / run * steps * row_bytes);
    for (start, target) in (0..).step_by(run).zip(packed.chunks_mut(steps * row_bytes)) {
        for (at, target) in (start..).step_by(vector_bytes).zip(target.chunks_mut(V::LEN * row_bytes)) {
            for (column, channels) in weights.chunks(V::LEN * depth).enumerate() {
                let mut square = [V::splat(simd, Default::default()); 16];
                for (vector, channel) in square.iter_mut().zip(channels.chunks_exact(depth)) {
                    *vector = V::from_bytes(simd::load(simd, &channel[at..start + run]));
                }
                for (vector, row) in simd::transpose(square).iter().zip(target.chunks_exact_mut(row_bytes)) {
                    vector.to_bytes().store_slice(&mut row[column * vector_bytes..][..vector_bytes]);
                }
            }
        }
    }
    packed
}
