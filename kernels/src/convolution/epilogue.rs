//! What becomes of a tile's sums before they are stored.

use std::mem::MaybeUninit;
use std::ops::Range;

use fearless_simd::prelude::*;
use tensor::fixed_point::{Rounding, Scale};
use tensor::{Buffer, DType};

use super::scaling::Scaling;
use crate::simd::{self, Lanes, MAX_VECTOR_BYTES, Tile, Vectors, unroll};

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
    pub scales: Scales,
    /// For each channel, bounds on its sums that lie in the domain of its scale.
    pub sum_ranges: Vec<[i32; 2]>,
    pub zero_point: i8,
    pub limits: [i8; 2],
}

/// One for each channel.
#[derive(Clone, Debug, PartialEq)]
pub enum Scales {
    /// All are valid.
    Fixed(Vec<Scale>, Rounding),
    /// The product is rounded to f64, and then with halves away from zero.
    Real(Vec<f64>),
}

impl Epilogue {
    /// For all the channels `times` over.
    pub(crate) fn repeated(&self, times: usize) -> Self {
        let Self::Requantize(one) = self else { return self.clone() };
        Self::Requantize(Requantize {
            scales: match &one.scales {
                Scales::Fixed(scales, rounding) => Scales::Fixed(scales.repeat(times), *rounding),
                Scales::Real(factors) => Scales::Real(factors.repeat(times)),
            },
            sum_ranges: one.sum_ranges.repeat(times),
            ..*one
        })
    }

    pub(crate) fn element_bytes(&self) -> usize {
        if matches!(self, Self::Requantize(_)) { DType::I8.size() } else { 4 }
    }
}

/// An [`Epilogue`] for one panel.
pub(crate) enum Finish {
    Store,
    Clamp([f32; 2]),
    Requantize(Scaling, Buffer),
}

impl Finish {
    /// For a panel whose lanes hold `channels`.
    pub fn new(epilogue: &Epilogue, channels: impl Iterator<Item = usize> + Clone, vectors: Vectors) -> Self {
        match epilogue {
            Epilogue::None => Self::Store,
            Epilogue::Clamp(limits) => Self::Clamp(*limits),
            Epilogue::Requantize(requantize) => {
                let (scaling, constants) = Scaling::new(requantize, channels, vectors);
                Self::Requantize(scaling, constants)
            }
        }
    }

    /// A copy of all that a tile needs, which a loop can keep at hand. `is_float` is a constant, and leaves out the
    /// other kind's code.
    #[inline(always)]
    pub fn ready<S: Lanes, const VECTORS: usize>(&self, is_float: bool) -> Ready<'_> {
        match self {
            Self::Clamp(limits) if is_float => Ready::Clamp(*limits),
            Self::Requantize(scaling, constants) if !is_float => {
                Ready::Requantize(*scaling, &constants[..VECTORS * Scaling::CONSTANTS * S::LANES * 4])
            }
            _ => Ready::Store,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Ready<'a> {
    Store,
    Clamp([f32; 2]),
    Requantize(Scaling, &'a [u8]),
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
            Self::Requantize(scaling, constants) => {
                scaling.apply(simd, constants, &mut tile);
                let mut bytes = [0u8; 32 * MAX_VECTOR_BYTES / 4];
                let sums = tile.as_flattened();
                unroll::<8>(
                    #[inline(always)]
                    |group| {
                        if 4 * group < ROWS * VECTORS {
                            let at = |index: usize| sums[(4 * group + index).min(ROWS * VECTORS - 1)];
                            let packed = simd.order_packed(scaling.pack(simd, [at(0), at(1), at(2), at(3)]));
                            packed.bitcast::<S::u8s>().store_slice(&mut bytes[4 * group * S::LANES..][..4 * S::LANES]);
                        }
                    },
                );
                store_rows::<ROWS>(&bytes, VECTORS * S::LANES, rows, stride, output);
            }
            _ => {
                let mut bytes = [0u8; 32 * MAX_VECTOR_BYTES];
                self.clamp(simd, &mut tile);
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

    /// Finishes a tile whose lanes are in the order of [`Product::gather`](simd::Product::gather), and stores the start of each row in the bytes that
    /// `place` gives.
    #[inline(always)]
    pub fn store_gathered<S: Lanes, const ROWS: usize>(
        self,
        simd: S,
        is_float: bool,
        mut tile: Tile<S, ROWS, 4>,
        output: &mut [u8],
        place: impl Fn(usize) -> Range<usize>,
    ) {
        let lanes = S::LANES;
        if let Self::Requantize(scaling, constants) = self {
            scaling.apply(simd, constants, &mut tile);
            return unroll::<ROWS>(
                #[inline(always)]
                |row| simd::store(scaling.pack(simd, tile[row]), bytemuck::cast_slice_mut(&mut output[place(row)])),
            );
        }
        self.clamp(simd, &mut tile);
        each_sum(
            &mut tile.clone(),
            #[inline(always)]
            |sum, row, vector| {
                let source = |lane: usize| simd::lane_of_byte(vector * lanes + lane, lanes);
                let ordered = if is_float {
                    *sum
                } else {
                    SimdBase::from_fn(
                        simd,
                        #[inline(always)]
                        |lane| tile[row][source(lane) / lanes][source(lane) % lanes],
                    )
                };
                if let Some(target) = output[place(row)].get_mut(4 * vector * lanes..) {
                    simd::store(ordered.bitcast::<S::u8s>(), target);
                }
            },
        );
    }

    #[inline(always)]
    fn clamp<S: Lanes, const ROWS: usize, const VECTORS: usize>(self, simd: S, tile: &mut Tile<S, ROWS, VECTORS>) {
        if let Self::Clamp([min, max]) = self {
            let (min, max) = (min.simd_into(simd), max.simd_into(simd));
            each_sum(
                tile,
                #[inline(always)]
                |sum, _, _| *sum = simd.clamp(sum.bitcast(), min, max).bitcast(),
            );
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
