//! How fast a core multiplies when it has nothing else to do.

use std::time::Instant;

use tensor::{Buffer, DType};

use super::pixels::Walk;
use super::tile::{self, Coefficients, Panel};
use super::{Epilogue, Mixing, with_product};
use crate::Isa;
use crate::simd::{Lanes, Product};

impl Isa {
    /// Multiply-adds of int8 or f32 in a second on one core, measured now on the register tile with all operands in L1.
    pub fn peak(self, dtype: DType) -> f64 {
        with_product!(self, dtype, false, product => measure(product))
    }
}

fn measure<P: Product>(product: P) -> f64 {
    const PIXELS: usize = 96;
    const STEPS: usize = 1024;
    let channels = P::Simd::LANES * P::Simd::REGISTERS / 8;
    let (panel, zeros) = (&Panel::cover::<P>(channels, &Epilogue::None)[0], Buffer::zeroed(8 * STEPS));
    let walk = Walk::of_rows(PIXELS, 0, STEPS);
    let pixels = walk.over(&zeros, PIXELS);
    let coefficients = Coefficients { weights: &zeros, stride: 0, biases: bytemuck::cast_slice(&zeros), next: &zeros };
    let mut output = Buffer::zeroed(4 * PIXELS * channels);
    let seconds = |_| {
        let start = Instant::now();
        tile::multiply(product, Mixing::Dense, panel, pixels, coefficients, 4 * channels, &mut output);
        start.elapsed().as_secs_f64()
    };
    (PIXELS * channels * STEPS * P::STEP_DEPTH) as f64 / (0..200).map(seconds).fold(f64::INFINITY, f64::min)
}
