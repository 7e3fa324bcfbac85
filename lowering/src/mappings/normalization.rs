use layer_graph::Normalization;
use tensor::{DType, Window};
use tosa_ir::{Reduction, Unary, ValueId};

use super::Mapping;
use crate::emit::{Emitter, Lowered};

impl Mapping<'_> {
    pub(super) fn batch_normalization(&mut self, epsilon: f32) -> Lowered {
        let x = self.floats()?;
        let [factors, offsets] =
            self.layer.batch_normalization_terms(epsilon)?.map(|terms| self.emit.vector(DType::F32, terms));
        self.emit.mul(x, factors).and_then(|scaled| self.emit.add(scaled, offsets))
    }

    pub(super) fn instance_normalization(&mut self, [gamma, beta, epsilon]: [f32; 3]) -> Lowered {
        let ([batch, height, width, channels], x, e) =
            (self.layer.input(0).shape.dims(), self.floats()?, &mut *self.emit);
        let standard =
            e.reshape(x, [batch, height * width, channels]).and_then(|pixels| standardize(e, pixels, 1, epsilon))?;
        e.mul(standard, gamma).and_then(|scaled| e.add(scaled, beta))
    }

    pub(super) fn l2_normalization(&mut self, epsilon: f32) -> Lowered {
        let (is_bytes, axis) = (self.dtype() == DType::I8, self.layer.input(0).shape.rank() - 1);
        let (x, e) = (if is_bytes { self.centred(0) } else { self.floats() }?, &mut *self.emit);
        let sum = e.mul(x, x).and_then(|squares| e.reduce(squares, Reduction::Sum, axis))?;
        if is_bytes {
            let steps = self.unit_steps(x, sum)?;
            return self.emit.narrowed(steps, DType::I8);
        }
        let factor = e.max(sum, epsilon).and_then(|sum| e.unary(Unary::Rsqrt, sum))?;
        e.mul(x, factor)
    }

    /// `128 x / sqrt(sum)`. LiteRT multiplies a uint8 by 128 first, and for an int8 shifts by 7 bits less.
    fn unit_steps(&mut self, x: ValueId, sum: ValueId) -> Lowered {
        if self.layer.input(0).dtype == DType::I8 {
            return self.emit.divide_by_root(x, sum, 7);
        }
        self.emit.mul(x, 128).and_then(|scaled| self.emit.divide_by_root(scaled, sum, 0))
    }

    pub(super) fn local_response(
        &mut self,
        &Normalization { across_channels, size, alpha, beta, k, .. }: &Normalization,
    ) -> Lowered {
        let (x, e) = (self.floats()?, &mut *self.emit);
        let sums = (if across_channels { 3..4 } else { 1..3 }).try_fold(e.mul(x, x)?, |terms, axis| {
            let [before, after] = [size / 2, (size - 1) / 2].map(|side| side.min(e.shape(x)[axis] - 1));
            e.window_sums(terms, axis, Window { before, after, ..Window::dense(before + 1 + after) })
        })?;
        let logarithm =
            e.mul(sums, alpha).and_then(|scaled| e.add(scaled, k)).and_then(|base| e.unary(Unary::Log, base))?;
        let factor = e.mul(logarithm, -beta).and_then(|exponent| e.unary(Unary::Exp, exponent))?;
        e.mul(x, factor)
    }

    /// Input 0, which must be f32.
    fn floats(&self) -> Lowered {
        if self.dtype() == DType::F32 { Ok(self.inputs[0]) } else { self.unsupported() }
    }
}

/// Gives floats a mean of 0 and a variance of 1 along an axis.
pub(super) fn standardize(e: &mut Emitter, x: ValueId, axis: usize, epsilon: f32) -> Lowered {
    let share = (e.shape(x)[axis] as f32).recip();
    let mean = |e: &mut Emitter, x| e.reduce(x, Reduction::Sum, axis).and_then(|sum| e.mul(sum, share));
    let centred = mean(e, x).and_then(|mean| e.sub(x, mean))?;
    let variance = e.mul(centred, centred).and_then(|squares| mean(e, squares))?;
    let factor = e.add(variance, epsilon).and_then(|variance| e.unary(Unary::Rsqrt, variance))?;
    e.mul(centred, factor)
}
