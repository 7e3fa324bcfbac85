//! The loop over register tiles.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::epilogue::{Epilogue, Finish, each_sum};
use super::walk::{Pixels, Taps};
use crate::simd::{self, Lanes, Operand, Operands, Product, Vector, Vectors};

/// With vectors this wide, common layers have too few channels for a whole panel, and pixels go abreast to fill it.
pub(super) const ABREAST_LANES: usize = 16;

/// Output channels that are summed together.
pub(super) struct Panel {
    pub channels: Range<usize>,
    /// The byte of an output pixel at which they start.
    pub start: usize,
    /// Vectors that the channels take.
    pub vectors: usize,
    pub finish: Finish,
}

impl Panel {
    /// Cuts `channels` into panels that are as wide as the registers allow.
    pub fn cover<P: Product>(channels: usize, epilogue: &Epilogue) -> Vec<Self> {
        let (lanes, widest) = (P::Simd::LANES, P::Simd::REGISTERS / 8);
        let (mut panels, mut first) = (Vec::new(), 0);
        while first < channels {
            let left = (channels - first).div_ceil(lanes);
            // A lone last vector would load an input for each multiply.
            let vectors = if left == widest + 1 && widest > 2 { widest - 1 } else { left.min(widest) };
            let channels = first..channels.min(first + vectors * lanes);
            first = channels.end;
            panels.push(Self {
                finish: Finish::new(epilogue, channels.clone(), Vectors::of::<P::Simd>()),
                start: channels.start * epilogue.element_bytes(),
                channels,
                vectors,
            });
        }
        panels
    }
}

/// The weights and biases of a panel.
#[derive(Clone, Copy)]
pub(super) struct Coefficients<'a> {
    /// For each tap and step, one group of weights for every lane.
    pub weights: &'a [u8],
    /// Bytes from one step's weights to the next's.
    pub stride: usize,
    /// Single steps to add after the taps, with their weights.
    pub excess: Option<(&'a Taps, &'a [u8])>,
    /// As bits.
    pub biases: &'a [i32],
    /// The weights of the next panel, which are fetched meanwhile.
    pub next: &'a [u8],
}

/// Computes a panel's channels of all `pixels`. `output` starts at the first of those channels, and a pixel takes
/// `stride` bytes of it. The last panel overwrites the start of the next pixel, so it must come first.
pub(super) fn multiply<P: Product>(
    product: P,
    panel: &Panel,
    pixels: Pixels,
    coefficients: Coefficients,
    stride: usize,
    output: &mut [u8],
) {
    let sweep = Sweep { product, panel, pixels, coefficients, stride };
    // The accumulators leave a register for each vector of weights, and one for an input.
    macro_rules! tiles {
        ($($rows:literal by $vectors:literal of $pixels:literal),*) => {
            match (panel.vectors, pixels.abreast) {
                $(($vectors, $pixels) => sweep.run::<$rows, $vectors, $pixels>(output),)*
                _ => unreachable!("a panel fits the registers"),
            }
        };
    }
    if const { P::Simd::LANES >= ABREAST_LANES && P::DEPTH != 2 } && pixels.abreast > 1 {
        tiles!(6 by 4 of 2, 6 by 4 of 4)
    } else if const { P::Simd::REGISTERS >= 32 } {
        tiles!(6 by 4 of 1, 8 by 3 of 1, 8 by 2 of 1, 8 by 1 of 1)
    } else {
        tiles!(6 by 2 of 1, 8 by 1 of 1)
    }
}

#[derive(Clone, Copy)]
struct Sweep<'a, P> {
    product: P,
    panel: &'a Panel,
    pixels: Pixels<'a>,
    coefficients: Coefficients<'a>,
    stride: usize,
}

impl<P: Product> Sweep<'_, P> {
    #[inline(never)]
    fn run<const ROWS: usize, const VECTORS: usize, const PIXELS: usize>(self, output: &mut [u8]) {
        // A few leftover pixels are cheaper one by one than in a tile that is mostly idle.
        let count = self.pixels.origins().len();
        let tiled = if count % ROWS <= ROWS / 3 { count - count % ROWS } else { count };
        if tiled > 0 {
            self.product.enter(
                #[inline(always)]
                || self.tiles::<ROWS, VECTORS, PIXELS>(0..tiled, output),
            );
        }
        if tiled < count {
            self.product.enter(
                #[inline(always)]
                || self.tiles::<1, VECTORS, PIXELS>(tiled..count, output),
            );
        }
    }

    #[inline(always)]
    fn tiles<const ROWS: usize, const VECTORS: usize, const PIXELS: usize>(
        self,
        range: Range<usize>,
        output: &mut [u8],
    ) {
        let Self { product, panel, pixels, coefficients, stride } = self;
        let (simd, lanes) = (product.simd(), P::Simd::LANES);
        let (staged, origins) = (pixels.staged, &pixels.origins()[range.clone()]);
        let step_bytes = P::STEP_DEPTH * size_of::<P::Input>();
        let can_read = |(taps, weights)| {
            pixels.can_read(taps, step_bytes, weights, [VECTORS / PIXELS * lanes * step_bytes, coefficients.stride])
        };
        assert!(can_read((pixels.taps, coefficients.weights)) && coefficients.excess.is_none_or(can_read));
        let (biases, mut fetched) = (&coefficients.biases[..VECTORS * lanes], 0);

        // Too few pixels for a tile are filled up. Otherwise the last tile overlaps the one before.
        let corrections = pixels.corrections.get(range.clone()).unwrap_or_default();
        let (count, few) = (ROWS.min(origins.len()), (padded::<ROWS, _>(origins), padded::<ROWS, _>(corrections)));
        let has_corrections = !P::IS_FLOAT && PIXELS == 1 && !corrections.is_empty();
        let (origins, corrections) = if count < ROWS { (&few.0[..], &few.1[..]) } else { (origins, corrections) };
        let finish = panel.finish.ready::<P::Simd, VECTORS>(P::IS_FLOAT);
        let main = (pixels.taps, coefficients.weights);
        let passes = [main, coefficients.excess.unwrap_or(main)]
            .map(|(taps, weights)| (taps.runs(), taps.steps(), weights.as_ptr()));
        let passes = &passes[..1 + usize::from(P::Weight::RANGE[1] < 255 && coefficients.excess.is_some())];
        let (output, last) = (&mut output[range.start * stride..], origins.len() - ROWS);

        for first in (0..origins.len()).step_by(ROWS).map(|first| first.min(last)) {
            let mut rows = [staged.as_ptr(); ROWS];
            for (row, &origin) in rows.iter_mut().zip(&origins[first..first + ROWS]) {
                *row = row.wrapping_add(origin as usize);
            }
            let mut tile = [[Vector::<P>::splat(simd, 0); VECTORS]; ROWS];
            each_sum(
                &mut tile,
                #[inline(always)]
                |sum, _, vector| *sum = Vector::<P>::from_slice(simd, &biases[vector * lanes..][..lanes]),
            );
            if has_corrections {
                let corrections = &corrections[first..first + ROWS];
                each_sum(
                    &mut tile,
                    #[inline(always)]
                    |sum, row, _| *sum += corrections[row],
                );
            }
            for &(runs, steps, weights) in passes {
                for (index, &offset) in runs.iter().enumerate() {
                    let from = Operands {
                        rows,
                        offset,
                        apart: pixels.apart,
                        weights: weights.wrapping_add(index * steps * coefficients.stride),
                        weight_stride: coefficients.stride,
                        steps,
                        ahead: coefficients.next.as_ptr().wrapping_add(fetched),
                    };
                    // SAFETY: the assertion above covers every run of inputs and every step of weights.
                    unsafe { product.accumulate::<ROWS, VECTORS, PIXELS>(&mut tile, from) }
                    fetched += 64 * steps;
                }
            }
            if fetched >= coefficients.next.len() {
                fetched = 0;
            }
            finish.store(simd, tile, count, stride, &mut output[first * stride..]);
        }
    }
}

/// Fewer than `N` entries, filled up with zeros. Any more are not needed, and give only zeros.
#[inline(always)]
fn padded<const N: usize, T: Copy + Default>(entries: &[T]) -> [T; N] {
    let mut padded = [T::default(); N];
    if entries.len() < N {
        simd::unroll::<N>(
            #[inline(always)]
            |row| padded[row] = entries.get(row).copied().unwrap_or_default(),
        );
    }
    padded
}
