//! The loop over register tiles.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Mixing;
use super::epilogue::{Epilogue, Finish};
use crate::simd::{Lanes, Operands, Product, Vector};

/// Output channels that are summed together.
pub(super) struct Panel {
    pub channels: Range<usize>,
    /// Vectors that the channels take.
    pub vectors: usize,
    pub finish: Finish,
}

impl Panel {
    /// Cuts `channels` into panels that are as wide as the registers allow, and as even as can be.
    pub fn cover<P: Product>(channels: usize, epilogue: &Epilogue) -> Vec<Self> {
        let (lanes, widest) = (P::Simd::LANES, P::Simd::REGISTERS / 8);
        let (mut panels, mut first) = (Vec::new(), 0);
        while first < channels {
            let left = (channels - first).div_ceil(lanes);
            let vectors = left.div_ceil(left.div_ceil(widest));
            let channels = first..channels.min(first + vectors * lanes);
            first = channels.end;
            panels.push(Self { finish: Finish::new(epilogue, channels.clone(), lanes), channels, vectors });
        }
        panels
    }
}

/// Staged inputs, and where each output pixel finds its own.
#[derive(Clone, Copy)]
pub(super) struct Pixels<'a> {
    pub staged: &'a [u8],
    /// Ascending. For each pixel, the byte that its taps are counted from.
    pub origins: &'a [u32],
    /// Bytes from an origin to each run of inputs.
    pub taps: &'a [usize],
    /// Steps in each run.
    pub steps: usize,
    /// For each pixel, an integer to add to all its sums; or empty.
    pub corrections: &'a [i32],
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
    macro_rules! tiles {
        ($rows:literal, $vectors:literal) => {{
            let sweep = Sweep { product, panel, pixels, coefficients, stride };
            if mixing == Mixing::Dense {
                sweep.run::<false, $rows, $vectors>(output)
            } else {
                sweep.run::<true, $rows, $vectors>(output)
            }
        }};
    }
    // The accumulators leave a register for each vector of weights, and a few for inputs.
    if const { P::Simd::REGISTERS >= 32 } {
        match panel.vectors {
            4 => tiles!(6, 4),
            3 => tiles!(8, 3),
            2 => tiles!(8, 2),
            _ => tiles!(8, 1),
        }
    } else if panel.vectors == 2 {
        tiles!(6, 2)
    } else {
        tiles!(8, 1)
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
    fn run<const LANEWISE: bool, const ROWS: usize, const VECTORS: usize>(self, output: &mut [u8]) {
        // A few leftover pixels are cheaper one by one than in a tile that is mostly idle.
        let count = self.pixels.origins.len();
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
        let run_bytes = if LANEWISE { 4 * VECTORS * lanes } else { pixels.steps * step_bytes };
        let reach = pixels.taps.iter().max().expect("a window has taps") + run_bytes;
        let last_origin = staged.len().checked_sub(reach).expect("the inputs cover a window");
        let steps = pixels.taps.len() * pixels.steps;
        assert!(
            steps > 0 && (steps - 1) * coefficients.stride + VECTORS * lanes * step_bytes <= coefficients.weights.len()
        );
        let biases = &coefficients.biases[..VECTORS * lanes];

        for first in range.clone().step_by(ROWS) {
            // Rows past the last pixel repeat it, and are not stored.
            let pixel = |row: usize| (first + row).min(range.end - 1);
            let mut rows = [staged.as_ptr(); ROWS];
            let mut tile = [[Vector::<P>::splat(simd, 0); VECTORS]; ROWS];
            for row in 0..ROWS {
                let origin = pixels.origins[pixel(row)] as usize;
                assert!(origin <= last_origin);
                rows[row] = rows[row].wrapping_add(origin);
                for vector in 0..VECTORS {
                    tile[row][vector] = Vector::<P>::from_slice(simd, &biases[vector * lanes..][..lanes]);
                }
            }
            if !P::IS_FLOAT && !LANEWISE && !pixels.corrections.is_empty() {
                for (row, sums) in tile.iter_mut().enumerate() {
                    let correction = pixels.corrections[pixel(row)];
                    for sum in sums {
                        *sum += correction;
                    }
                }
            }
            let mut weights = coefficients.weights.as_ptr();
            for &offset in pixels.taps {
                let from = Operands { rows, offset, weights, weight_stride: coefficients.stride, steps: pixels.steps };
                // SAFETY: the assertions above cover every run of inputs and every step of weights.
                unsafe {
                    if LANEWISE {
                        product.accumulate_lanewise(&mut tile, from)
                    } else {
                        product.accumulate(&mut tile, from)
                    }
                }
                weights = weights.wrapping_add(pixels.steps * coefficients.stride);
            }
            panel.finish.store(simd, tile, ROWS.min(range.end - first), stride, &mut output[first * stride..]);
        }
    }
}

/// For each pixel, the dot product of its inputs with `factors`, which holds whole vectors for one run.
#[inline(always)]
pub(super) fn weigh_pixels<P: Product>(product: P, pixels: Pixels, factors: &[u8], sums: &mut [i32]) {
    let (simd, vector_bytes) = (product.simd(), 4 * P::Simd::LANES);
    let vector = |bytes: &[u8]| <P::Simd as Simd>::u8s::from_slice(simd, &bytes[..vector_bytes]).bitcast();
    for (sum, &origin) in sums.iter_mut().zip(pixels.origins) {
        let mut lanes = Vector::<P>::splat(simd, 0);
        for tap in pixels.taps {
            let run = &pixels.staged[origin as usize + tap..][..factors.len()];
            for (inputs, factors) in run.chunks_exact(vector_bytes).zip(factors.chunks_exact(vector_bytes)) {
                lanes = product.multiply_add(lanes, vector(inputs), vector(factors));
            }
        }
        *sum = lanes.reduce_sum().wrapping_neg();
    }
}
