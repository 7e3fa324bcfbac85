//! Measures how far a tensor is from a layer's native result.

use std::collections::HashSet;

use layer_graph::{Graph, Layer, LayerKind, Slot, TensorInfo};
use tensor::{DType, Tensor};

/// A layer's native result beside another of the same type.
#[derive(Clone)]
pub(super) struct Comparison {
    pub slot: Slot,
    pub native: Tensor,
    pub found: Tensor,
    /// The largest finite difference, whether or not it is allowed.
    pub error: f64,
    /// The error as a share of the native result's largest magnitude.
    pub relative_error: f64,
    /// How many elements are further apart than allowed, and the first of them.
    pub differing: usize,
    pub first: Option<usize>,
}

impl Comparison {
    /// Integers must be equal, and floats within `tolerance` times the largest finite magnitude of `native`.
    pub fn new(slot: Slot, info: &TensorInfo, native: Tensor, found: Tensor, tolerance: f64) -> Self {
        let mut this = Self { slot, native, found, error: 0.0, relative_error: 0.0, differing: 0, first: None };
        match info.dtype {
            _ if this.native == this.found => {}
            DType::I8 => this.measure_codes(0x80, info.zero() + 128),
            DType::U8 => this.measure_codes(0, info.zero()),
            dtype => this.measure(info.zero().into(), if dtype.is_float() { tolerance } else { 0.0 }),
        }
        this
    }

    fn measure(&mut self, zero: f64, tolerance: f64) {
        let (native, found) = (self.native.floats(), self.found.floats());
        let magnitude = largest_finite(native.iter().map(|value| (value - zero).abs()));
        let differs = |gap: &f64| *gap > tolerance * magnitude;
        self.differing = gaps(&native, &found).filter(differs).count();
        self.first = gaps(&native, &found).position(|gap| differs(&gap));
        self.error = largest_finite(gaps(&native, &found));
        let worst = gaps(&native, &found).fold(0.0, f64::max);
        self.relative_error = if worst == 0.0 { 0.0 } else { (worst / magnitude).min(1.0) };
    }

    /// The same in place, for 8 bits: after one wrong layer, this is most of a check's work. `sign` makes a code unsigned.
    fn measure_codes(&mut self, sign: u8, zero: i32) {
        let (native, found) = (self.native.bytes(), self.found.bytes());
        let gaps = || native.iter().zip(found).map(|(a, b)| (a ^ sign).abs_diff(b ^ sign));
        let magnitude = native.iter().map(|code| (code ^ sign).abs_diff(zero as u8)).fold(0, u8::max);
        self.differing = gaps().filter(|&gap| gap > 0).count();
        self.first = gaps().position(|gap| gap > 0);
        self.error = gaps().fold(0, u8::max).into();
        self.relative_error = (self.error / f64::from(magnitude)).min(1.0);
    }

    pub fn agrees(&self) -> bool {
        self.first.is_none()
    }
}

/// The absolute differences. A NaN equals a NaN, and is infinitely far from any number.
pub(super) fn gaps<'a>(a: &'a [f64], b: &'a [f64]) -> impl Iterator<Item = f64> + 'a {
    a.iter().zip(b).map(|(a, b)| match (a - b).abs() {
        _ if a == b || (a.is_nan() && b.is_nan()) => 0.0,
        gap if gap.is_nan() => f64::INFINITY,
        gap => gap,
    })
}

fn largest_finite(values: impl Iterator<Item = f64>) -> f64 {
    values.filter(|value| value.is_finite()).fold(0.0, f64::max)
}

/// How unlike two tensors are: their mean difference, over the mean deviation of `native` plus `slack`. It is near 0
/// for a slightly wrong result, and about 1 or more for an unrelated one.
pub(super) fn distance(native: &Tensor, found: &Tensor, slack: f64) -> f64 {
    let (native, found) = (native.floats(), found.floats());
    let (count, finite) = (native.len() as f64, || native.iter().filter(|value| value.is_finite()));
    let mean = finite().sum::<f64>() / count;
    let spread = finite().map(|value| (value - mean).abs()).sum::<f64>() / count + slack;
    let share = |gap: f64| if gap.is_finite() { gap / spread.max(1e-30) } else { 2.0 };
    gaps(&native, &found).map(share).sum::<f64>() / count
}

/// The [`distance`] below which two tensors are taken to be results of the same layer.
pub(super) const NEAR: f64 = 0.5;

/// The float inputs of discontinuous layers. Both sides must give such a layer the very same ones.
pub(super) fn sensitive_floats(graph: &Graph) -> HashSet<Slot> {
    let inputs = graph.layers().filter(is_discontinuous).flat_map(|layer| layer.inputs);
    inputs.filter(|&slot| graph.info(slot).dtype.is_float()).collect()
}

/// Whether the last bit of a float input can change the result by a whole step.
fn is_discontinuous(layer: &Layer) -> bool {
    use layer_graph::BinaryOperation::{FloorDiv, FloorMod};
    use layer_graph::UnaryOperation::{Ceil, Round, Sign};
    matches!(
        layer.kind,
        LayerKind::Floor
            | LayerKind::Quantize
            | LayerKind::ArgMinMax { .. }
            | LayerKind::Cast
            | LayerKind::FakeQuantization { .. }
            | LayerKind::ConvertFp32ToFp16
            | LayerKind::DetectionPostProcess(_)
            | LayerKind::ElementwiseBinary(FloorDiv | FloorMod)
            | LayerKind::Comparison(_)
            | LayerKind::ElementwiseUnary(Ceil | Round | Sign)
    )
}
