//! The cheapest exact way to turn a panel's int32 sums into int8.

use fearless_simd::prelude::*;
use tensor::fixed_point::{Rounding, Scale};
use tensor::{Buffer, DType};

use super::epilogue::each_sum;
use super::{Requantize, Scales};
use crate::simd::{self, Lanes, Tile, Vectors};
use crate::upper_half::UpperHalf;

/// Each has its own constants for a channel, which end with an addend and what negative sums get besides.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    /// The coarse and the fine slope of [`line`], where instructions can round down.
    Line,
    /// The multiplier, shift and headroom of an [`UpperHalf`], where they cannot.
    UpperHalf,
    /// Any sum and any scale: its multiplier and shift.
    Full,
    /// The upper and the lower half of an f64, and the f32 for an [`estimate`].
    Real,
}

/// What a channel's constants follow from.
#[derive(Clone, Copy)]
struct Channel {
    scale: Scale,
    rounding: Rounding,
    sums: [i32; 2],
    zero_point: i32,
}

type Constants = [i32; Scaling::CONSTANTS];
const ADDEND: usize = 3;
const NEGATIVE_EXTRA: usize = 4;
/// This many steps leave int8 from any zero point.
const SATURATED: f32 = 256.0;

#[derive(Clone, Copy)]
pub(crate) struct Scaling {
    method: Method,
    /// Whether negative sums need their own addend: in double rounding, unless they are clamped anyway.
    is_signed: bool,
    is_double: bool,
    /// The zero point, unless the constants hold it.
    offset: i8,
    limits: [i8; 2],
}

impl Scaling {
    pub const CONSTANTS: usize = 5;

    /// Also gives, for each vector of channels, one vector of each constant.
    pub fn new(
        requantize: &Requantize,
        channels: impl Iterator<Item = usize> + Clone,
        Vectors { lanes, rounds_down, .. }: Vectors,
    ) -> (Self, Buffer) {
        let Requantize { zero_point, limits, .. } = *requantize;
        let (method, rows) = match &requantize.scales {
            Scales::Real(factors) => {
                let row = |factor: f64| {
                    let (bits, rough) = (factor.to_bits(), (factor as f32).clamp(-SATURATED, SATURATED));
                    [(bits >> 32) as i32, bits as i32, rough.to_bits() as i32, 0, 0]
                };
                (Method::Real, channels.map(|channel| row(factors[channel])).collect())
            }
            &Scales::Fixed(ref scales, rounding) => {
                let channel = |at: usize| Channel {
                    scale: scales[at],
                    rounding,
                    sums: requantize.sum_ranges[at],
                    zero_point: zero_point.into(),
                };
                let cheap = |at: usize| if rounds_down { line(channel(at)) } else { upper_half(channel(at)) };
                let full = |at: usize| [scales[at].multiplier, scales[at].shift, 0, 0, 0];
                let mut rows = Vec::with_capacity(channels.size_hint().0);
                match channels.clone().try_for_each(|at| cheap(at).map(|row| rows.push(row))) {
                    Some(()) => (if rounds_down { Method::Line } else { Method::UpperHalf }, rows),
                    None => (Method::Full, channels.map(full).collect()),
                }
            }
        };
        let mut constants = vec![0; Self::CONSTANTS * rows.len().next_multiple_of(lanes)];
        for (rows, vectors) in rows.chunks(lanes).zip(constants.chunks_mut(Self::CONSTANTS * lanes)) {
            for (which, vector) in vectors.chunks_mut(lanes).enumerate() {
                vector.iter_mut().zip(rows).for_each(|(constant, row)| *constant = row[which]);
            }
        }
        let is_signed = limits[0] < zero_point && rows.iter().any(|row| row[NEGATIVE_EXTRA] != 0);
        let offset = if method == Method::UpperHalf { 0 } else { zero_point };
        (
            Self {
                method,
                is_signed,
                is_double: matches!(requantize.scales, Scales::Fixed(_, Rounding::Double)),
                offset,
                limits,
            },
            Buffer::copy_of(&constants),
        )
    }

    #[inline(always)]
    pub fn apply<S: Lanes, const ROWS: usize, const VECTORS: usize>(
        self,
        simd: S,
        constants: &[u8],
        tile: &mut Tile<S, ROWS, VECTORS>,
    ) {
        macro_rules! update {
            (|$sum:ident, $($name:ident: $which:tt),*| $value:expr) => {
                each_sum(tile, #[inline(always)] |sum, _, vector| {
                    $(let $name = constant(simd, constants, vector, $which);)*
                    let $sum = *sum;
                    *sum = $value;
                })
            };
        }
        match self.method {
            Method::Line if S::ROUNDS_DOWN && self.is_signed => {
                update!(|sum, coarse: 0, fine: 1, addend: ADDEND, extra: NEGATIVE_EXTRA| {
                    simd.floor_of_line(sum, [coarse, fine, sum.simd_lt(0).select(addend + extra, addend)])
                })
            }
            Method::Line if S::ROUNDS_DOWN => {
                update!(|sum, coarse: 0, fine: 1, addend: ADDEND| simd.floor_of_line(sum, [coarse, fine, addend]))
            }
            Method::UpperHalf if !S::ROUNDS_DOWN => {
                update!(|sum, multiplier: 0, headroom: 2| simd.mul_high(sum << headroom, multiplier));
                if self.is_signed {
                    update!(|sum, extra: NEGATIVE_EXTRA| sum.simd_lt(0).select(sum + extra, sum));
                }
                update!(|sum, shift: 1, addend: ADDEND| (sum + addend) >> shift);
            }
            _ => {
                let mut copy = *tile;
                self.apply_fully(simd, constants, copy.as_flattened_mut(), VECTORS);
                *tile = copy;
            }
        }
    }

    /// The codes of four vectors of scaled sums, in the order of [`Lanes::pack_blocks`].
    #[inline(always)]
    pub fn pack<S: Lanes>(self, simd: S, scaled: [S::i32s; 4]) -> S::i8s {
        simd.pack_blocks(scaled, if S::ROUNDS_DOWN { self.offset } else { 0 }).max(self.limits[0]).min(self.limits[1])
    }

    /// Rare or long enough to be kept out of every tile's code.
    #[inline(never)]
    fn apply_fully<S: Lanes>(self, simd: S, constants: &[u8], sums: &mut [S::i32s], vectors: usize) {
        simd.vectorize(
            #[inline(always)]
            || {
                for row in sums.chunks_exact_mut(vectors) {
                    for (vector, sum) in row.iter_mut().enumerate() {
                        let (first, second) =
                            (constant(simd, constants, vector, 0), constant(simd, constants, vector, 1));
                        let scaled = match self.method {
                            Method::Real => match estimate::<S>(*sum, constant(simd, constants, vector, 2).bitcast()) {
                                Some(steps) => steps,
                                None => simd::rescale_by_f64(simd, *sum, first, second).max(-256).min(256),
                            },
                            _ => simd::rescale(simd, *sum, first, second.max(2), self.is_double.into()),
                        };
                        *sum = if S::ROUNDS_DOWN { scaled } else { scaled + i32::from(self.offset) };
                    }
                }
            },
        );
    }
}

#[inline(always)]
fn constant<S: Lanes>(simd: S, constants: &[u8], vector: usize, which: usize) -> S::i32s {
    let at = (vector * Scaling::CONSTANTS + which) * 4 * S::LANES;
    S::u8s::from_slice(simd, &constants[at..][..4 * S::LANES]).bitcast()
}

/// The rounded products, unless one is too near a half for f32 to tell. Three roundings move one by less than 2^-14.
#[inline(always)]
fn estimate<S: Lanes>(sums: S::i32s, factors: S::f32s) -> Option<S::i32s> {
    let products = (sums.to_float::<S::f32s>() * factors).max(-SATURATED).min(SATURATED);
    let nearest = products.round_ties_even();
    if (products - nearest).abs().simd_lt(0.5 - 1.0 / 16384.0).all_true() { Some(nearest.to_int()) } else { None }
}

/// The code of a channel that has only one. A converter gives such a dead channel a huge bias and a tiny scale.
fn only_code(channel: Channel) -> Option<i32> {
    let code = |sum| DType::I8.saturate(channel.scale.apply(sum, channel.rounding) + i64::from(channel.zero_point));
    let [least, most] = channel.sums.map(code);
    (least == most).then_some(least as i32)
}

fn upper_half(channel: Channel) -> Option<Constants> {
    if let Some(code) = only_code(channel) {
        return Some([0, 0, 0, code, 0]);
    }
    let form = UpperHalf::new(channel.scale, channel.rounding, channel.zero_point)?;
    let (UpperHalf { multiplier, shift, headroom, addends: [up, down] }, [least, most]) = (form, channel.sums);
    (-form.limit() <= least && most <= form.limit()).then_some([multiplier, shift, headroom, up, down - up])
}

/// The scale as the sum of two floats, for [`Lanes::floor_of_line`]. The coarse one is a multiple of 2^-24, and the fine one
/// at most 2^-25. For sums up to 2^23, the fine product plus the addend lies between 0 and 1, where rounding down crosses no
/// multiple of 2^-24. So it cannot carry the whole across an integer. Larger sums must saturate.
fn line(channel: Channel) -> Option<Constants> {
    const EXACT_SUMS: i32 = 1 << 23;
    let bits = |value: f64| (value as f32).to_bits() as i32;
    if let Some(code) = only_code(channel) {
        return Some([0, 0, 0, bits(f64::from(code - channel.zero_point)), 0]);
    }
    let (Scale { multiplier, shift }, [least, most]) = (channel.scale, channel.sums);
    let (step, unit) = (f64::from_bits(((1023 - shift) as u64) << 52), f64::from(1 << 24));
    let factor = f64::from(multiplier) * step;
    let coarse = (factor * unit + 0.5) as i64 as f64 / unit;
    let nudge = if channel.rounding == Rounding::Double && shift > 31 { f64::from(1 << 30) * step } else { 0.0 };
    let floats = [coarse, factor - coarse, 0.5 + nudge, 0.5 - nudge];
    let is_small = -EXACT_SUMS <= least && most <= EXACT_SUMS;
    let is_exact = floats.iter().all(|&value| f64::from(value as f32) == value)
        && (is_small || factor * f64::from(EXACT_SUMS) >= 258.0);
    let fits = factor * f64::from(least).abs().max(most.into()) < f64::from(1 << 30);
    let [coarse, fine, up, down] = floats.map(bits);
    (is_exact && fits).then_some([coarse, fine, 0, up, down - up])
}
