use serde::{Deserialize, Serialize};
use tensor::Shape;

use super::Layout;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Extremum {
    Min,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReduceOperation {
    Sum,
    /// Of booleans: any.
    Max,
    Mean,
    /// Of booleans: all.
    Min,
    Prod,
}

/// The axes that a reduction removes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Axes {
    pub axes: Vec<usize>,
    /// Leave them in the output, with extent 1.
    #[serde(default)]
    pub keep_dims: bool,
}

impl Axes {
    /// How many elements of `input` go into each result.
    pub fn count(&self, input: &Shape) -> usize {
        (0..input.rank()).filter(|axis| self.axes.contains(axis)).map(|axis| input[axis]).product()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Softmax {
    pub beta: f32,
    pub axis: usize,
}

/// Local response normalization: `x / (k + alpha * sum of squares)^beta`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Normalization {
    /// Sum over neighbouring channels, rather than over a square within one.
    pub across_channels: bool,
    /// The whole window, not its radius. An even one has one element less after its centre than before it.
    pub size: usize,
    pub alpha: f32,
    pub beta: f32,
    pub k: f32,
    #[serde(default)]
    pub layout: Layout,
}

/// Running sums along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CumSum {
    pub axis: usize,
    /// An element is not a part of its own sum.
    #[serde(default)]
    pub exclusive: bool,
    /// The sums start at the end.
    #[serde(default)]
    pub reverse: bool,
}
