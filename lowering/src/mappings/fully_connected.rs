//! FullyConnected, as a 1x1 convolution.
//!
//! LiteRT scales its integer sums in f64, with halves away from zero. A 31-bit multiplier can put an output's
//! threshold one sum off from that, so each channel's thresholds are compared here, and any that no nearby multiplier
//! gets right is patched in the graph.

use std::ops::RangeInclusive;

use layer_graph::FullyConnected;
use tensor::fixed_point::{Rounding, Scale};
use tensor::{DType, Tensor, TensorType, Window};
use tosa_ir::{Binary, Op, ValueId};

use super::Mapping;
use crate::emit::{Lowered, Rescaling};

impl Mapping<'_> {
    pub(super) fn fully_connected(&mut self, descriptor: &FullyConnected) -> Lowered {
        let channel_axis = usize::from(!descriptor.transposed_weights);
        let zero_points = self.zero_points(channel_axis)?;
        let weights = self.emit.transpose(self.inputs[1], &[channel_axis, 1 - channel_axis])?;
        let [outputs, depth] = self.emit.shape(weights).dims();
        let operands = [
            self.emit.reshape(self.inputs[0], [self.layer.input(0).shape.count() / depth, 1, 1, depth])?,
            self.emit.reshape(weights, [outputs, 1, 1, depth])?,
            self.bias(outputs)?,
        ];
        let sums = self.convolve(Op::Conv2d, operands, zero_points, &[Window::POINT; 2])?;
        if self.dtype() == DType::F32 {
            return Ok(sums);
        }
        let zero_point = self.output_affine()?.zero_point;
        let reach = self.reachable_sums(operands, zero_points);
        let channels = self.sum_factors(channel_axis, 0..outputs)?.into_iter().zip(reach);
        let fits: Vec<Fit> = channels.map(|(factor, sums)| Channel { factor, zero_point, sums }.best_fit()).collect();
        let codes =
            self.encode(sums, Rescaling::per_channel(fits.iter().map(|fit| fit.scale).collect(), Rounding::Single))?;
        self.patch(sums, codes, &fits)
    }

    /// For each channel, a range that holds its sum for every input.
    fn reachable_sums(
        &self,
        [_, weights, bias]: [ValueId; 3],
        [input_zero_point, weight_zero_point]: [i32; 2],
    ) -> Vec<RangeInclusive<i64>> {
        let contents = |value| self.emit.builder.contents(value);
        let (Some(weights), Some(bias)) = (contents(weights).and_then(Tensor::as_slice::<i8>), contents(bias)) else {
            return vec![DType::I32.range(); self.emit.shape(bias).count()];
        };
        let farthest = i64::from((127 - input_zero_point).max(input_zero_point + 128));
        let range = |(row, bias): (&[i8], i64)| {
            let reach = farthest
                * row.iter().map(|&weight| i64::from((i32::from(weight) - weight_zero_point).abs())).sum::<i64>();
            DType::I32.saturate(bias - reach)..=DType::I32.saturate(bias + reach)
        };
        weights.chunks(weights.len() / bias.shape().count()).zip(bias.ints()).map(range).collect()
    }

    /// Replaces the codes of each channel's exceptional sums. A channel that has run out of them repeats a true pair.
    fn patch(&mut self, sums: ValueId, codes: ValueId, fits: &[Fit]) -> Lowered {
        let (rounds, zero_point) =
            (fits.iter().map(|fit| fit.exceptions.len()).max().unwrap_or(0), self.output_affine()?.zero_point);
        (0..rounds).try_fold(codes, |codes, round| {
            let pairs = fits.iter().map(|fit| fit.exceptions.get(round).copied().unwrap_or((0, zero_point.into())));
            let exceptional = self
                .emit
                .constant(Tensor::from_ints(TensorType::new(DType::I32, [fits.len()]), pairs.clone().map(|p| p.0)));
            let right =
                self.emit.constant(Tensor::from_ints(TensorType::new(DType::I8, [fits.len()]), pairs.map(|p| p.1)));
            let is_exceptional = self.emit.binary(Binary::Equal, sums, exceptional)?;
            self.emit.select(is_exceptional, right, codes)
        })
    }
}

struct Channel {
    factor: f64,
    zero_point: i32,
    sums: RangeInclusive<i64>,
}

/// A scale for single rounding, and the sums that it gets wrong, each with LiteRT's code.
struct Fit {
    scale: Scale,
    exceptions: Vec<(i64, i64)>,
}

impl Channel {
    fn best_fit(&self) -> Fit {
        let nearest = Scale::nearest(self.factor);
        let mut best = self.fit(nearest);
        // One more takes the exact ties of a power of two away from zero.
        for nudge in [1, -1] {
            if !best.exceptions.is_empty() {
                let other = self.fit(Scale { multiplier: nearest.multiplier.saturating_add(nudge).max(0), ..nearest });
                best = std::cmp::min_by_key(best, other, |fit| fit.exceptions.len());
            }
        }
        best
    }

    /// Both functions rise in steps, so they agree everywhere if they do around every step. The multiplier is within
    /// 2^-29 of the factor, which moves the step of an int32 sum by at most 4.
    fn fit(&self, scale: Scale) -> Fit {
        let code = |steps: i64| DType::I8.saturate(steps.saturating_add(self.zero_point.into()));
        let mut exceptions = Vec::new();
        for step in (-127..=127).filter(|_| scale.is_valid()) {
            let edge = (f64::from(step - self.zero_point) - 0.5) / self.factor;
            let drift = edge.abs() / f64::from(1 << 29);
            let around = ((edge - drift).ceil() as i64).max(*self.sums.start())
                ..=((edge + drift).floor() as i64).min(*self.sums.end());
            for sum in around {
                let right = code((sum as f64 * self.factor).round() as i64);
                if code(scale.apply(sum as i32, Rounding::Single)) != right {
                    exceptions.push((sum, right));
                }
            }
        }
        exceptions.dedup();
        Fit { scale, exceptions }
    }
}
