//! FullyConnected, as a 1x1 convolution.
//!
//! LiteRT scales its integer sums in f64, with halves away from zero. A 31-bit multiplier can put an output's
//! threshold one sum off from that, so each channel's thresholds are compared here, and any that no nearby multiplier
//! gets right is patched in the graph. int16 has too many thresholds for that, so its product is computed in full.

use std::ops::RangeInclusive;

use layer_graph::{FullyConnected, ensure};
use tensor::fixed_point::{Rounding, Scale};
use tensor::{DType, Tensor, TensorType, Window};
use tosa_ir::{Op, Unary, ValueId};

use super::Mapping;
use crate::emit::{Emitter, Lowered, Rescaling, Wide};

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
        if self.dtype() == DType::I16 {
            return self.short_fully_connected(operands, zero_points, &self.sum_factors(0..outputs)?);
        }
        let sums = self.convolve(Op::Conv2d, operands, zero_points, &[Window::POINT; 2])?;
        if self.dtype() == DType::F32 {
            return Ok(sums);
        }
        let zero_point = self.output_affine()?.zero_point;
        let reach = self.reachable_sums(operands, zero_points);
        let channels = self.sum_factors(0..outputs)?.into_iter().zip(reach);
        let fits: Vec<Fit> = channels.map(|(factor, sums)| Channel { factor, zero_point, sums }.best_fit()).collect();
        let codes =
            self.encode(sums, Rescaling::per_channel(fits.iter().map(|fit| fit.scale).collect(), Rounding::Single))?;
        self.patch(sums, codes, &fits)
    }

    /// An int48 cannot be taken apart, so each byte of the input is summed on its own.
    fn short_fully_connected(
        &mut self,
        [x, weights, bias]: [ValueId; 3],
        zero_points: [i32; 2],
        factors: &[f64],
    ) -> Lowered {
        ensure!(
            zero_points[0] == 0 && factors.iter().all(|&factor| Scale::nearest(factor).is_valid()),
            "needs a symmetric input, and scales that need a factor below 2^29"
        );
        let Some(biases) = self.emit.builder.contents(bias).map(Tensor::ints) else {
            layer_graph::refuse!("its bias must be a constant")
        };
        let ([high, low], zeros) = (self.emit.split_bytes(x)?, self.emit.vector(DType::I32, [0.0]));
        let mut sums = |bytes, zero_point| {
            self.convolve(Op::Conv2d, [bytes, weights, zeros], [zero_point, zero_points[1]], &[Window::POINT; 2])
        };
        let (high, low, e) = (sums(high, 0)?, sums(low, -128)?, &mut *self.emit);
        let (lowest, upper) = (e.low_bits(high, 6).and_then(|bits| e.shift_left(bits, 8))?, e.shift_right(high, 6)?);
        let biases = e.constant_digits(&biases.into_iter().map(i128::from).collect::<Vec<_>>());
        let sums = Wide::of(low, 4).plus(Wide::of_digits(&[lowest, upper])).plus(Wide::of_digits(&biases));
        let steps = scale_as_f64(e, sums, factors)?;
        self.encode(steps, Rescaling::unit())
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
            self.emit.replace_where_equal(codes, (sums, exceptional), right)
        })
    }
}

/// Each sum times its channel's factor, rounded to f64 and then with halves away from zero, as far as int16 goes.
fn scale_as_f64(e: &mut Emitter, sums: Wide, factors: &[f64]) -> Lowered {
    let sums = e.digits(sums)?;
    let sign = e.shift_right(sums[sums.len() - 1], 31).and_then(|sign| e.unit_of(sign))?;
    let sizes = sums.into_iter().map(|digit| e.mul(digit, sign)).collect::<Result<Vec<_>, _>>()?;
    let sizes = e.digits(Wide::of_digits(&sizes))?;

    // The digits after the point: at least the four that hold an f64's bits, and enough to make each factor whole.
    let scaled = |fraction: usize| factors.iter().map(move |factor| factor * 2f64.powi(Wide::BITS * fraction as i32));
    let fraction = (4..7).find(|&fraction| scaled(fraction).all(|factor| factor.fract() == 0.0)).unwrap_or(7);
    let factors = e.constant_digits(&scaled(fraction).map(|factor| factor as i128).collect::<Vec<_>>());
    let product = e.wide_product(&sizes, &factors)?.plus(Wide(vec![Vec::new(); fraction + 1]));
    let product = e.digits(product)?;
    let whole = e.narrow(&product[fraction..]).and_then(|whole| e.min(whole, 1 << 16))?;

    // Rounding to f64 takes whatever is within half a unit in the last place up to the next half.
    let (raised, top) = (e.shift_left(whole, 2)?, e.shift_right(product[fraction - 1], Wide::BITS - 2)?);
    let zeros = e.add(raised, top).and_then(|quarters| e.unary(Unary::Clz, quarters))?;
    let half_unit = e.sub(32, zeros).and_then(|bits| e.shift_left(1, bits))?;
    let addend = Wide(vec![
        vec![half_unit],
        Vec::new(),
        Vec::new(),
        vec![e.scalar(DType::I32, 1 << (Wide::BITS - 1))],
        vec![whole],
    ]);
    let rounded = e.digits(Wide::of_digits(&product[fraction - 4..fraction]).plus(addend))?;
    e.mul(rounded[4], sign)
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
            // Nearly always, no sum is even within twice the drift.
            if (edge - 2.0 * drift) as i64 == (edge + 2.0 * drift) as i64 {
                continue;
            }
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
