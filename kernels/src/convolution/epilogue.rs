//! What becomes of a tile's sums before they are stored.

use std::mem::MaybeUninit;
use std::ops::Range;

use fearless_simd::prelude::*;
use tensor::fixed_point::{Rounding, Scale};
use tensor::{Buffer, DType};

use crate::simd::{self, Lanes, MAX_VECTOR_BYTES, Tile, unroll};
use crate::upper_half::UpperHalf;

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
    /// For each channel, bounds on its sums that lie in the domain of its scale.
    pub sum_ranges: Vec<[i32; 2]>,
    pub rounding: Rounding,
    pub zero_point: i8,
    pub limits: [i8; 2],
}

impl Requantize {
    fn upper_half(&self, channel: usize) -> Option<UpperHalf> {
        let (scale, range) = (self.scales[channel], self.sum_ranges[channel]);
        // A converter gives a dead channel a huge bias and a tiny scale, which leave no headroom.
        let [least, most] =
            range.map(|sum| DType::I8.saturate(scale.apply(sum, self.rounding) + i64::from(self.zero_point)));
        if least == most {
            return Some(UpperHalf::constant(least as i32));
        }
        UpperHalf::new(scale, self.rounding, self.zero_point.into())
            .filter(|form| -form.limit() <= range[0] && range[1] <= form.limit())
    }
}

impl Epilogue {
    /// For all the channels `times` over.
    pub(crate) fn repeated(&self, times: usize) -> Self {
        let Self::Requantize(one) = self else { return self.clone() };
        Self::Requantize(Requantize {
            scales: one.scales.repeat(times),
            sum_ranges: one.sum_ranges.repeat(times),
            ..*one
        })
    }

    pub(crate) fn element_bytes(&self) -> usize {
        if matches!(self, Self::Requantize(_)) { DType::I8.size() } else { 4 }
    }
}

/// The cheapest exact way to requantize a panel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Method {
    UpperHalf,
    /// The same, where the addend depends on the sign: double rounding with negative results that are not clamped.
    SignedUpperHalf,
    /// Any sum and any scale.
    Full,
}

/// The per-channel constants of a [`Requantize`], in the order of [`Finish::Requantize`].
#[derive(Clone, Copy)]
enum Constant {
    Multiplier,
    Shift,
    Headroom,
    Addend,
    NegativeExtra,
}

const CONSTANTS: usize = 5;

/// An [`Epilogue`] for one panel.
pub(crate) enum Finish {
    Store,
    Clamp([f32; 2]),
    /// For each vector of channels, one vector of each [`Constant`].
    Requantize(Buffer, PanelRequantize),
}

#[derive(Clone, Copy)]
pub(crate) struct PanelRequantize {
    method: Method,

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
        let forms: Option<Vec<UpperHalf>> = channels.clone().map(|channel| requantize.upper_half(channel)).collect();
        let method = match &forms {
            None => Method::Full,
            Some(forms) if limits[0] < zero_point && forms.iter().any(|form| form.addends[0] != form.addends[1]) => {
                Method::SignedUpperHalf
            }
            Some(_) => Method::UpperHalf,
        };
        for (index, scale) in requantize.scales[channels].iter().enumerate() {
            let values = match forms.as_ref().map(|forms| forms[index]) {
                Some(UpperHalf { multiplier, shift, headroom, addends: [up, down] }) => {
                    [multiplier, shift, headroom, up, down - up]
                }
                None => [scale.multiplier, scale.shift, 0, 0, 0],
            };
            for (constant, value) in values.into_iter().enumerate() {
                constants[(index / lanes * CONSTANTS + constant) * lanes + index % lanes] = value;
            }
        }
        let (constants, nudge) = (Buffer::copy_of(&constants), i32::from(rounding == Rounding::Double));
        Self::Requantize(constants, PanelRequantize { method, nudge, zero_point: zero_point.into(), limits })
    }

    /// A copy of all that a tile needs, which a loop can keep at hand. `is_float` is a constant, and leaves out the
    /// other kind's code.
    #[inline(always)]
    pub fn ready<S: Lanes, const VECTORS: usize>(&self, is_float: bool) -> Ready<'_> {
        match self {
            Self::Clamp(limits) if is_float => Ready::Clamp(*limits),
            Self::Requantize(constants, parameters) if !is_float => {
                Ready::Requantize(&constants[..VECTORS * CONSTANTS * S::LANES * 4], *parameters)
            }
            _ => Ready::Store,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Ready<'a> {
    Store,
    Clamp([f32; 2]),
    Requantize(&'a [u8], PanelRequantize),
}

impl Ready<'_> {
    /// Finishes a tile and stores its first `rows` rows, `stride` bytes apart. A row is stored at the tile's full
    /// width as far as `output` goes.
    #[inline(always)]
    pub fn store<S: Lanes, const ROWS: usize, const VECTORS: usize>(
        self,
        simd: S,
        mut tile: Tile<S, ROWS, VECTORS>,
        rows: usize,
        stride: usize,
        output: &mut [u8],
    ) {
        match self {
            Self::Requantize(constants, requantize) => {
                requantize.scale(simd, constants, &mut tile);
                let mut bytes = [0u8; 32 * MAX_VECTOR_BYTES / 4];
                let (sums, [min, max]) = (tile.as_flattened(), requantize.limits);
                unroll::<8>(
                    #[inline(always)]
                    |group| {
                        if 4 * group < ROWS * VECTORS {
                            let at = |index: usize| sums[(4 * group + index).min(ROWS * VECTORS - 1)];
                            let packed = simd.pack_bytes([at(0), at(1), at(2), at(3)]).max(min).min(max);
                            packed.bitcast::<S::u8s>().store_slice(&mut bytes[4 * group * S::LANES..][..4 * S::LANES]);
                        }
                    },
                );
                store_rows::<ROWS>(&bytes, VECTORS * S::LANES, rows, stride, output);
            }
            _ => {
                let mut bytes = [0u8; 32 * MAX_VECTOR_BYTES];
                if let Self::Clamp([min, max]) = self {
                    let (min, max) = (min.simd_into(simd), max.simd_into(simd));
                    each_sum(
                        &mut tile,
                        #[inline(always)]
                        |sum, _, _| *sum = simd.clamp(sum.bitcast(), min, max).bitcast(),
                    );
                }
                each_sum(
                    &mut tile,
                    #[inline(always)]
                    |sum, row, vector| {
                        sum.bitcast::<S::u8s>()
                            .store_slice(&mut bytes[(row * VECTORS + vector) * 4 * S::LANES..][..4 * S::LANES])
                    },
                );
                store_rows::<ROWS>(&bytes, VECTORS * 4 * S::LANES, rows, stride, output);
            }
        }
    }
}

/// Calls `body` with each sum, its row and its vector, one vector's rows after another.
#[inline(always)]
pub(super) fn each_sum<V, const ROWS: usize, const VECTORS: usize>(
    tile: &mut [[V; VECTORS]; ROWS],
    mut body: impl FnMut(&mut V, usize, usize),
) {
    unroll::<VECTORS>(
        #[inline(always)]
        |vector| {
            unroll::<ROWS>(
                #[inline(always)]
                |row| body(&mut tile[row][vector], row, vector),
            )
        },
    );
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
        let mut spilled = [const { MaybeUninit::uninit() }; 32 * MAX_VECTOR_BYTES];
        store_last_rows(
            spilled[..ROWS * width].write_copy_of_slice(&tile[..ROWS * width]),
            width,
            rows,
            stride,
            output,
        );
    }
}

#[inline(never)]
fn store_last_rows(tile: &[u8], width: usize, rows: usize, stride: usize, output: &mut [u8]) {
    for row in 0..rows {
        let (target, source) = (&mut output[row * stride..], &tile[row * width..][..width]);
        let len = width.min(target.len());
        target[..len].copy_from_slice(&source[..len]);
    }
}

impl PanelRequantize {
    #[inline(always)]
    fn scale<S: Lanes, const ROWS: usize, const VECTORS: usize>(
        self,
        simd: S,
        constants: &[u8],
        tile: &mut Tile<S, ROWS, VECTORS>,
    ) {
        if self.method == Method::Full {
            let mut copy = *tile;
            self.scale_fully(simd, constants, copy.as_flattened_mut(), VECTORS);
            return *tile = copy;
        }
        macro_rules! get {
            ($vector:ident, $which:ident) => {
                constant(simd, constants, $vector, Constant::$which)
            };
        }
        each_sum(
            tile,
            #[inline(always)]
            |sum, _, at| *sum = simd.mul_high(*sum << get!(at, Headroom), get!(at, Multiplier)),
        );
        if self.method == Method::SignedUpperHalf {
            each_sum(
                tile,
                #[inline(always)]
                |sum, _, at| *sum = sum.simd_lt(0).select(*sum + get!(at, NegativeExtra), *sum),
            );
        }
        each_sum(
            tile,
            #[inline(always)]
            |sum, _, at| *sum = (*sum + get!(at, Addend)) >> get!(at, Shift),
        );
    }

    /// Rare enough to be kept out of every tile's code.
    #[inline(never)]
    fn scale_fully<S: Lanes>(self, simd: S, constants: &[u8], sums: &mut [S::i32s], vectors: usize) {
        simd.vectorize(
            #[inline(always)]
            || {
                for (sum, vector) in sums.iter_mut().zip((0..vectors).cycle()) {
                    let multiplier = constant(simd, constants, vector, Constant::Multiplier);
                    let shift = constant(simd, constants, vector, Constant::Shift);
                    *sum = simd::rescale(simd, *sum, multiplier, shift.max(2), self.nudge) + self.zero_point;
                }
            },
        );
    }
}

#[inline(always)]
fn constant<S: Lanes>(simd: S, constants: &[u8], vector: usize, which: Constant) -> S::i32s {
    let at = (vector * CONSTANTS + which as usize) * 4 * S::LANES;
    S::u8s::from_slice(simd, &constants[at..][..4 * S::LANES]).bitcast()
}
