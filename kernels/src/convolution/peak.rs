//! How fast a core multiplies when it has nothing else to do.

use std::time::Instant;

use tensor::{Buffer, DType};

use super::tile::{self, Coefficients, Panel};
use super::walk::{Origins, Taps};
use super::{Epilogue, with_product};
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
    let (origins, taps) = (Origins::new([0; PIXELS].into_iter()), Taps::new(vec![0], STEPS));
    let pixels = origins.over(&zeros, PIXELS, &taps);
    let coefficients =
        Coefficients { weights: &zeros, stride: 0, excess: None, biases: bytemuck::cast_slice(&zeros), next: &zeros };
    let mut output = Buffer::zeroed(4 * PIXELS * channels);
    let seconds = |_| {
        let start = Instant::now();
        tile::multiply(product, panel, pixels, coefficients, 4 * channels, &mut output);
        start.elapsed().as_secs_f64()
    };
    (PIXELS * channels * STEPS * P::STEP_DEPTH) as f64 / (0..200).map(seconds).fold(f64::INFINITY, f64::min)
}
