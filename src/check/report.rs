//! What a check found.

use std::fmt;

use serde::Serialize;

use super::Reproduction;

/// The outcome of [`Model::check`](crate::Model::check). All is well if there is no `difference`.
#[derive(Clone, Debug, Serialize)]
pub struct CheckReport {
    /// The instruction set that ran.
    pub isa: &'static str,
    /// The layers that compute something.
    pub layers: usize,
    /// Those of them for which a tensor to compare was found.
    pub layers_compared: usize,
    /// The sets of inputs that were run.
    pub trials: usize,
    /// The name of the earliest layer that is wrong; or, if none is on its own, of the earliest that differs.
    pub first_difference: Option<String>,
    /// How that layer differs.
    pub difference: Option<Difference>,
    /// One for each of the `layers`, in the network's order.
    pub by_layer: Vec<LayerReport>,
    /// The tensors of a dump that fit no layer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unused: Vec<String>,
    /// The layer of `difference` on its own.
    #[serde(skip)]
    pub reproduction: Option<Reproduction>,
}

/// How one layer fared over all trials. Errors are in steps for integers.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LayerReport {
    /// The layer's name.
    pub layer: String,
    /// The layer's type.
    pub kind: String,
    /// The worst of any trial.
    pub verdict: Verdict,
    /// The name of the tensor that its result was compared with.
    pub tensor: Option<String>,
    /// The largest finite difference in a run of the whole network.
    pub error: f64,
    /// That difference as a share of the result's largest magnitude, from 0 to 1.
    pub relative_error: f64,
    /// The largest finite difference when both sides give the layer the same inputs.
    pub own_error: f64,
    /// In how many trials it was wrong.
    pub wrong_trials: usize,
}

/// What a check makes of one layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Exactly for integers, and within the tolerance for floats.
    Equal,
    /// It differs even on the same inputs.
    Wrong,
    /// It differs only because its inputs do.
    Inherits,
    /// No tensor holds its result, so it is checked as a part of the layers that read it.
    Unmatched,
}

/// How a layer's result differs from its native one.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    /// The layer's name.
    pub layer: String,
    /// The layer's type.
    pub kind: String,
    /// Which of the layer's outputs.
    pub output: usize,
    /// The first set of inputs that shows it.
    pub input: String,
    /// How many of the `elements` differ.
    pub differing: usize,
    /// Those of the whole output.
    pub elements: usize,
    /// The largest absolute difference.
    pub largest: f64,
    /// The first element that differs, and its two values.
    pub index: Vec<usize>,
    /// The right value.
    pub native: f64,
    /// That of the TOSA graph, or of the dump.
    pub tosa: f64,
    /// The TOSA operators that compute the result from the layer's inputs.
    pub operators: Vec<String>,
    /// The [unmatched](Verdict::Unmatched) layers that lead to it, any of which may be the cause.
    pub unmatched: Vec<String>,
}

impl Difference {
    /// The elements that differ, with `other` as the name of the side that is not native.
    pub fn elements_against(&self, other: &str) -> String {
        let Self { differing, elements, index, .. } = self;
        let [largest, native, found] = [self.largest, self.native, self.tosa].map(|value| {
            if value.fract() == 0.0 && value.abs() < 1e15 { value.to_string() } else { format!("{:?}", value as f32) }
        });
        format!(
            "{differing} of {elements} elements differ, by up to {largest}; \
             at {index:?} the native run gives {native} and {other} {found}"
        )
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "layer {:?} ({}): {}", self.layer, self.kind, self.elements_against("TOSA"))
    }
}
