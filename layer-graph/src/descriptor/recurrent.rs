use serde::{Deserialize, Serialize};
use tensor::Tensor;

use super::Activation;
use crate::{Affine, Parameter};

/// One gate of an [`Lstm`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gate {
    /// `[units, inputs]`
    pub input_weights: Parameter,
    /// `[units, outputs]`
    pub recurrent_weights: Parameter,
    /// f32, or int32 in the units of the input's sums.
    pub bias: Tensor,
    /// A weight on each unit's cell state.
    pub peephole: Option<Parameter>,
    pub normalization: Option<GateNormalization>,
}

/// Layer normalization of a gate's sums, after which its bias is added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GateNormalization {
    pub weights: Parameter,
    /// Of the int16 sums before they are normalized.
    #[serde(default)]
    pub scale: f32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Projection {
    /// `[outputs, units]`
    pub weights: Parameter,
    pub bias: Tensor,
    pub clip: Option<f32>,
    /// Of the int8 values that are projected.
    pub input: Option<Affine>,
}

/// An LSTM cell: in f32, or with 8-bit inputs, outputs and weights and an int16 cell state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lstm {
    /// Without one (CIFG), it is one minus the forget gate.
    pub input_gate: Option<Gate>,
    pub forget_gate: Gate,
    pub cell_gate: Gate,
    pub output_gate: Gate,
    /// Takes the place of tanh in a float cell.
    pub activation: Option<Activation>,
    pub cell_clip: Option<f32>,
    pub projection: Option<Projection>,
}

/// A filter over features, then one over their recent values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Svdf {
    /// `[filters, inputs]`, in f32 or int8.
    pub feature_weights: Parameter,
    /// `[filters, memory]`, oldest first, in f32 or int16.
    pub time_weights: Parameter,
    /// One for each output, which is the sum of as many adjacent filters as that leaves it.
    pub bias: Tensor,
}

impl Gate {
    /// The scale of an integer gate's sums.
    pub fn scale(&self) -> f32 {
        self.normalization.as_ref().map_or(1.0 / 4096.0, |normalization| normalization.scale)
    }
}

impl Lstm {
    /// The forget, cell and output gates, then any input gate.
    pub fn gates(&self) -> Vec<&Gate> {
        [&self.forget_gate, &self.cell_gate, &self.output_gate].into_iter().chain(&self.input_gate).collect()
    }

    pub fn units(&self) -> usize {
        self.forget_gate.bias.shape().count()
    }

    pub fn activation(&self) -> Activation {
        self.activation.unwrap_or(Activation::Tanh { a: 1.0, b: 1.0 })
    }
}
