//! What becomes of a tile's sums before they are stored.

use std::ops::Range;

use fearless_simd::prelude::*;
use tensor::fixed_point::{Rounding, Scale};
use tensor::{Buffer, DType};

use crate::simd::{self, Lanes, MAX_VECTOR_BYTES, Tile};

#[derive(Clone, Debug, PartialEq)]
pub enum Epilogue {
    /// Stores int32 or f32 sums as they are.
    None,
    /// Holds f32 sums between two numbers.
    Clamp([f32; 2]),
    Requantize(Requantize),
}

/// Scales int32 sums to int8.
#[derive(Clone, Debug, PartialEq)]
pub struct Requantize {
    /// One valid scale for each channel.
    pub scales: Vec<Scale>,
    /// For each channel, a bound on the magnitude of its sums that lies in the domain of its scale.
    pub sum_bounds: Vec<i64>,
    pub rounding: Rounding,
    pub zero_point: i8,
    pub limits: [i8; 2],
}

impl Epilogue {
    pub(super) fn element_bytes(&self) -> usize {
        if matches!(self, Self::Requantize(_)) { DType::I8.size() } else { 4 }
    }
}

/// The cheapest exact way to requantize a panel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Method {
    /// The sums have bits to spare. Shifted left by those, the upper half of their product with the multiplier is the
    /// exact product in units of 2^30 or less. Every rounding addend is a multiple of that unit, so the lower half
    /// cannot matter.
    UpperHalf,
    /// The same, where the addend depends on the sign: double rounding with negative results that are not clamped.
    SignedUpperHalf,
    /// Any sum and any scale.
    Full,
}

/// The per-channel constants of a [`Requantize`], in the order of [`Finish::constants`].
#[derive(Clone, Copy)]
enum Constant {
    Multiplier,
    Shift,
    Headroom,
    UpperShift,
    Addend,
    NegativeAddend,
}

const CONSTANTS: usize = 6;

/// An [`Epilogue`] for one panel.
pub(super) enum Finish {
    Store,
    Clamp([f32; 2]),
    Requantize(PanelRequantize),
}

pub(super) struct PanelRequantize {
    method: Method,
    /// For each vector of channels, one vector of each [`Constant`].
    constants: Buffer,
    nudge: i32,
    zero_point: i32,
    limits: [i8; 2],
}

impl Finish {
    /// For the `channels` of a panel whose vectors have `lanes` lanes.
    pub fn new(epilogue: &Epilogue, channels: Range<usize>, lanes: usize) -> Self {
        let requantize = match epilogue {
            Epilogue::None => return Self::Store,
            Epilogue::Clamp(limits) => return Self::Clamp(*limits),
            Epilogue::Requantize(requantize) => requantize,
        };
        let Requantize { rounding, zero_point, limits, .. } = *requantize;
        let mut constants = vec![0; CONSTANTS * channels.len().next_multiple_of(lanes)];
        let mut method = Method::UpperHalf;
        for (index, channel) in channels.enumerate() {
            let Scale { multiplier, shift } = requantize.scales[channel];
            let headroom = (33 - shift).max(2);
            let upper_shift = shift + headroom - 32;
            let nudge = i32::from(rounding == Rounding::Double && shift > 31);
            // The zero point joins the addend, which must leave room for the product's upper half.
            let fits = upper_shift <= 22 && requantize.sum_bounds[channel] << headroom <= i32::MAX.into();
            let addend = if fits { (2 * i32::from(zero_point) + 1) << (upper_shift - 1) } else { 0 };
            method = method.max(match (fits, nudge == 1 && limits[0] < zero_point) {
                (false, _) => Method::Full,
                (true, true) => Method::SignedUpperHalf,
                (true, false) => Method::UpperHalf,
            });
            let values = [multiplier, shift, headroom, upper_shift, addend + nudge, addend - nudge];
            for (constant, value) in values.into_iter().enumerate() {
                constants[(index / lanes * CONSTANTS + constant) * lanes + index % lanes] = value;
            }
        }
        let (constants, nudge) = (Buffer::copy_of(&constants), i32::from(rounding == Rounding::Double));
        Self::Requantize(PanelRequantize { method, constants, nudge, zero_point: zero_point.into(), limits })
    }

    /// Finishes a tile and stores its first `rows` rows, `stride` bytes apart. A row is stored at the tile's full
    /// width as far as `output` goes.
    #[inline(always)]
    pub fn store<S: Lanes, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        mut tile: Tile<S, ROWS, VECTORS>,
        rows: usize,
        stride: usize,
        output: &mut [u8],
    ) {
        match self {
            Self::Requantize(requantize) => {
                requantize.scale(simd, &mut tile);
                let mut bytes = [0u8; 32 * MAX_VECTOR_BYTES / 4];
                let (sums, [min, max]) = (tile.as_flattened(), requantize.limits);
                for first in (0..ROWS * VECTORS).step_by(4) {
                    let at = |index: usize| sums[(first + index).min(ROWS * VECTORS - 1)];
                    let packed = simd.pack_bytes([at(0), at(1), at(2), at(3)]).max(min).min(max);
                    packed.bitcast::<S::u8s>().store_slice(&mut bytes[first * S::LANES..][..4 * S::LANES]);
                }
                store_rows::<ROWS>(&bytes, VECTORS * S::LANES, rows, stride, output);
            }
            Self::Store | Self::Clamp(_) => {
                let mut bytes = [0u8; 32 * MAX_VECTOR_BYTES];
                if let Self::Clamp([min, max]) = *self {
                    for sums in tile.as_flattened_mut() {
                        *sums = simd::clamp::<S>(sums.bitcast(), min.simd_into(simd), max.simd_into(simd)).bitcast();
                    }
                }
                for (index, sums) in tile.as_flattened().iter().enumerate() {
                    sums.bitcast::<S::u8s>().store_slice(&mut bytes[index * 4 * S::LANES..][..4 * S::LANES]);
                }
                store_rows::<ROWS>(&bytes, VECTORS * 4 * S::LANES, rows, stride, output);
            }
        }
    }
}

#[inline(always)]
fn store_rows<const ROWS: usize>(tile: &[u8], width: usize, rows: usize, stride: usize, output: &mut [u8]) {
    if rows == ROWS && (ROWS - 1) * stride + width <= output.len() {
        for row in 0..ROWS {
            // SAFETY: the condition above covers the last row, and so all of them.
            let target = unsafe { output.get_unchecked_mut(row * stride..row * stride + width) };
            target.copy_from_slice(&tile[row * width..][..width]);
        }
    } else {
        // A copy, so that the common case above can keep the tile in registers.
        let mut spilled = [0u8; 32 * MAX_VECTOR_BYTES];
        spilled[..ROWS * width].copy_from_slice(&tile[..ROWS * width]);
        for (row, target) in spilled.chunks_exact(width).take(rows).zip((0..).step_by(stride)) {
            let len = width.min(output.len() - target);
            output[target..][..len].copy_from_slice(&row[..len]);
        }
    }
}

impl PanelRequantize {
    #[inline(always)]
    fn scale<S: Lanes, const ROWS: usize, const VECTORS: usize>(&self, simd: S, tile: &mut Tile<S, ROWS, VECTORS>) {
        let constants: &[i32] = &bytemuck::cast_slice(&self.constants)[..VECTORS * CONSTANTS * S::LANES];
        macro_rules! each_sum {
            (|$sum:ident, $($name:ident: $constant:ident),*| $scaled:expr) => {
                for vector in 0..VECTORS {
                    $(
                        let at = (vector * CONSTANTS + Constant::$constant as usize) * S::LANES;
                        let $name = S::i32s::from_slice(simd, &constants[at..][..S::LANES]);
                    )*
                    for row in tile.iter_mut() {
                        let $sum = row[vector];
                        row[vector] = $scaled;
                    }
                }
            };
        }
        match self.method {
            Method::UpperHalf => {
                each_sum!(|sum, multiplier: Multiplier, left: Headroom, right: UpperShift, addend: Addend| {
                    (simd.mul_high(sum << left, multiplier) + addend) >> right
                })
            }
            Method::SignedUpperHalf => {
                each_sum!(|sum,
                           multiplier: Multiplier,
                           left: Headroom,
                           right: UpperShift,
                           up: Addend,
                           down: NegativeAddend| {
                    (simd.mul_high(sum << left, multiplier) + sum.simd_lt(0).select(down, up)) >> right
                })
            }
            Method::Full => each_sum!(|sum, multiplier: Multiplier, shift: Shift| {
                simd::rescale(simd, sum, multiplier, shift.max(2), self.nudge) + self.zero_point
            }),
        }
    }
}
