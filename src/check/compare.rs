use std::fmt;

use serde::Serialize;
use tensor::Tensor;

/// How a layer's result in TOSA differs from its native one.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub layer: String,
    /// The layer's type.
    pub kind: String,
    /// How many of the `elements` differ.
    pub differing: usize,
    pub elements: usize,
    /// The largest absolute difference.
    pub largest: f64,
    /// The first element that differs, and its two values.
    pub index: Vec<usize>,
    pub native: f64,
    pub tosa: f64,
}

impl Difference {
    /// Integers must be equal, and floats within `tolerance` times the largest finite magnitude of `native`.
    pub(super) fn between(layer: &layer_graph::Layer, native: &Tensor, tosa: &Tensor, tolerance: f64) -> Option<Self> {
        if native == tosa {
            return None;
        }
        let (expected, found) = (native.floats(), tosa.floats());
        let magnitude =
            expected.iter().filter(|value| value.is_finite()).fold(0.0, |largest, value| value.abs().max(largest));
        let allowed = if native.dtype().is_float() { tolerance * magnitude } else { 0.0 };
        let agree = |a: f64, b: f64| a == b || (a - b).abs() <= allowed || (a.is_nan() && b.is_nan());
        let differing: Vec<usize> = (0..expected.len()).filter(|&at| !agree(expected[at], found[at])).collect();

        let (&first, shape) = (differing.first()?, native.shape());
        Some(Self {
            layer: layer.name.into(),
            kind: layer.kind.name().into(),
            differing: differing.len(),
            elements: expected.len(),
            largest: differing.iter().map(|&at| (expected[at] - found[at]).abs()).fold(f64::NAN, f64::max),
            index: shape.strides().iter().zip(shape.iter()).map(|(stride, extent)| first / stride % extent).collect(),
            native: expected[first],
            tosa: found[first],
        })
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { layer, kind, differing, elements, index, .. } = self;
        let [largest, native, tosa] = [self.largest, self.native, self.tosa].map(|value| {
            if value.fract() == 0.0 && value.abs() < 1e15 { value.to_string() } else { format!("{:?}", value as f32) }
        });
        write!(f, "layer {layer:?} ({kind}): {differing} of {elements} elements differ, by up to {largest}; ")?;
        write!(f, "at {index:?} the native run gives {native} and TOSA {tosa}")
    }
}
