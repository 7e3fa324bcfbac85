//! The loop over register tiles.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Mixing;
use super::epilogue::{Epilogue, Finish, each_sum};
use super::pixels::Pixels;
use crate::simd::{self, Lanes, Operands, Product, Vector, Vectors};

/// Output channels that are summed together.
pub(super) struct Panel {
    pub channels: Range<usize>,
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
                finish: Finish::new(epilogue, channels.clone(), Vectors::of_type::<P::Simd>()),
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
    /// As bits.
    pub biases: &'a [i32],
    /// The weights of the next panel, which are fetched meanwhile.
    pub next: &'a [u8],
}

/// Computes a panel's channels of all `pixels`. `output` starts at the first of those channels, and a pixel takes
/// `stride` bytes of it. The last panel overwrites the start of the next pixel, so it must come first.
pub(super) fn multiply<P: Product>(
    product: P,
    mixing: Mixing,
    panel: &Panel,
    pixels: Pixels,
    coefficients: Coefficients,
    stride: usize,
    output: &mut [u8],
) {
    let sweep = Sweep { product, panel, pixels, coefficients, stride };
    // The accumulators leave a register for each vector of weights, and a few for inputs; more if those are vectors too.
    macro_rules! tiles {
        ($($vectors:literal: $dense:literal or $lanewise:literal),*) => {
            match (panel.vectors, mixing) {
                $(($vectors, Mixing::Dense) => sweep.run::<false, $dense, $vectors>(output),
                ($vectors, Mixing::Depthwise) => sweep.run::<true, $lanewise, $vectors>(output),)*
                _ => unreachable!("a panel fits the registers"),
            }
        };
    }
    if const { P::Simd::REGISTERS >= 32 } {
        tiles!(4: 6 or 4, 3: 8 or 4, 2: 8 or 6, 1: 8 or 8)
    } else {
        tiles!(2: 6 or 4, 1: 8 or 8)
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
    fn run<const LANEWISE: bool, const ROWS: usize, const VECTORS: usize>(self, output: &mut [u8]) {
        // A few leftover pixels are cheaper one by one than in a tile that is mostly idle.
        let count = self.pixels.origins().len();
        let tiled = if count % ROWS <= ROWS / 3 { count - count % ROWS } else { count };
        if tiled > 0 {
            self.product.enter(
                #[inline(always)]
                || self.tiles::<LANEWISE, ROWS, VECTORS>(0..tiled, output),
            );
        }
        if tiled < count {
            self.product.enter(
                #[inline(always)]
                || self.tiles::<LANEWISE, 1, VECTORS>(tiled..count, output),
            );
        }
    }

    #[inline(always)]
    fn tiles<const LANEWISE: bool, const ROWS: usize, const VECTORS: usize>(
        self,
        range: Range<usize>,
        output: &mut [u8],
    ) {
        let Self { product, panel, pixels, coefficients, stride } = self;
        let (simd, lanes) = (product.simd(), P::Simd::LANES);
        let staged = if LANEWISE { &pixels.staged[4 * panel.channels.start..] } else { pixels.staged };
        let step_bytes = P::STEP_DEPTH * size_of::<P::Input>();
        let run_bytes = if LANEWISE { 4 * VECTORS * lanes } else { pixels.steps() * step_bytes };
        let (last_step, origins) = (pixels.last_step(), &pixels.origins()[range.clone()]);
        assert!(last_step * coefficients.stride + VECTORS * lanes * step_bytes <= coefficients.weights.len());
        assert!(pixels.taps().is_empty() || pixels.last_run() + run_bytes <= staged.len());
        let (biases, mut fetched) = (&coefficients.biases[..VECTORS * lanes], 0);

        // Too few pixels for a tile are filled up. Otherwise the last tile overlaps the one before.
        let corrections = pixels.corrections.get(range.clone()).unwrap_or_default();
        let (count, few) = (ROWS.min(origins.len()), (padded::<ROWS, _>(origins), padded::<ROWS, _>(corrections)));
        let has_corrections = !P::IS_FLOAT && !LANEWISE && !corrections.is_empty();
        let (origins, corrections) = if count < ROWS { (&few.0[..], &few.1[..]) } else { (origins, corrections) };
        let (finish, taps, steps) =
            (panel.finish.ready::<P::Simd, VECTORS>(P::IS_FLOAT), pixels.taps(), pixels.steps());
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
            macro_rules! each_tap {
                ($accumulate:ident, $steps:expr) => {
                    for tap in taps {
                        let from = Operands {
                            rows,
                            offset: tap.input,
                            weights: coefficients.weights.as_ptr().wrapping_add(tap.step * coefficients.stride),
                            weight_stride: coefficients.stride,
                            steps: $steps,
                            ahead: coefficients.next.as_ptr().wrapping_add(fetched),
                        };
                        // SAFETY: the assertions above cover every run of inputs and every step of weights.
                        unsafe { product.$accumulate(&mut tile, from) }
                        fetched += 64 * $steps;
                    }
                };
            }
            match (LANEWISE, steps) {
                (true, _) => each_tap!(accumulate_lanewise, 1),
                (false, 1) => each_tap!(accumulate, 1),
                (false, steps) => each_tap!(accumulate, steps),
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

/// For each pixel, the dot product of its inputs with `factors`, which holds whole vectors for one run.
#[inline(always)]
pub(super) fn weigh_pixels<P: Product>(product: P, pixels: Pixels, factors: &[u8], sums: &mut [i32]) {
    let (simd, vector_bytes) = (product.simd(), 4 * P::Simd::LANES);
    let vector = |bytes: &[u8]| <P::Simd as Simd>::u8s::from_slice(simd, &bytes[..vector_bytes]).bitcast();
    for (first, origins) in (0..).step_by(P::Simd::LANES).zip(pixels.origins().chunks(P::Simd::LANES)) {
        let totals = simd::fold_each(
            simd,
            #[inline(always)]
            |pixel| {
                let (origin, mut lanes) =
                    (*origins.get(pixel).unwrap_or(&origins[0]) as usize, Vector::<P>::splat(simd, 0));
                for tap in pixels.taps() {
                    let run = &pixels.staged[origin + tap.input..][..factors.len()];
                    for at in (0..factors.len()).step_by(vector_bytes) {
                        lanes = product.multiply_add(lanes, vector(&run[at..]), vector(&factors[at..]));
                    }
                }
                lanes
            },
            #[inline(always)]
            |a, b| a + b,
        );
        simd::store(-totals, &mut sums[first..]);
    }
}
