//! Sums and products that TOSA has no one operator for.

use tensor::Window;
use tosa_ir::{Reduction, ValueId};

use super::{Emitter, Lowered};

impl Emitter {
    /// The sum of each window along `axis`, where padding is zero.
    pub fn window_sums(&mut self, x: ValueId, axis: usize, window: Window) -> Lowered {
        let shape = self.shape(x);
        let ([outer, _, inner], outputs) = (shape.around(axis), window.output_extent(shape[axis]));
        let taps: Vec<usize> =
            (0..outputs * window.size).map(|at| at / window.size * window.stride + at % window.size).collect();
        let padded = self.pad_along(x, axis, [window.before, window.after], 0.0)?;
        let picked = self.pick(padded, axis, &taps)?;
        let windows = self.reshape(picked, [outer * outputs, window.size, inner])?;
        let sums = self.reduce(windows, Reduction::Sum, 1)?;
        self.reshape(sums, shape.with(axis, outputs))
    }

    /// The low 32 bits of a sum, from the sums of its terms' halves.
    pub fn wrapping_sum(&mut self, x: ValueId, axis: usize) -> Lowered {
        let low = self.mask(x, 0xffff).and_then(|halves| self.reduce(halves, Reduction::Sum, axis))?;
        let high = self.shift_right(x, 16).and_then(|halves| self.reduce(halves, Reduction::Sum, axis))?;
        let high = self
            .shift_right(low, 16)
            .and_then(|carry| self.add(high, carry))
            .and_then(|high| self.shift_left(high, 16))?;
        self.mask(low, 0xffff).and_then(|low| self.add(high, low))
    }

    /// Moves elements along an axis, towards its end or its start, and fills up with zeros.
    pub fn displace(&mut self, x: ValueId, axis: usize, distance: usize, backwards: bool) -> Lowered {
        let extent = self.shape(x)[axis];
        let padded = self.pad_along(x, axis, if backwards { [0, distance] } else { [distance, 0] }, 0.0)?;
        self.slice_along(padded, axis, if backwards { distance } else { 0 }, extent)
    }

    /// REDUCE_PRODUCT takes only floats.
    pub(super) fn product_by_halves(&mut self, x: ValueId, axis: usize) -> Lowered {
        let extent = self.shape(x)[axis];
        let (half, even) = (extent.div_ceil(2), self.pad_along(x, axis, [0, extent % 2], 1.0)?);
        let (first, second) = (self.slice_along(even, axis, 0, half)?, self.slice_along(even, axis, half, half)?);
        let products = self.mul(first, second)?;
        self.reduce(products, Reduction::Product, axis)
    }
}
