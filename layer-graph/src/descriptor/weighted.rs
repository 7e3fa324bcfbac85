use serde::{Deserialize, Serialize};
use tensor::Window;

use super::Layout;

/// How a kernel moves along one axis. Its size comes from the weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Sliding {
    pub stride: usize,
    pub dilation: usize,
    /// Before and after.
    pub padding: [usize; 2],
}

impl Sliding {
    pub fn window(self, size: usize) -> Window {
        let [before, after] = self.padding;
        Window { size, stride: self.stride, dilation: self.dilation, before, after }
    }
}

impl From<Window> for Sliding {
    fn from(window: Window) -> Self {
        Self { stride: window.stride, dilation: window.dilation, padding: [window.before, window.after] }
    }
}

impl Default for Sliding {
    fn default() -> Self {
        Self { stride: 1, dilation: 1, padding: [0, 0] }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default, bound(deserialize = "Axes: Deserialize<'de> + Default"))]
pub struct Convolution<Axes> {
    /// Outermost spatial axis first.
    pub axes: Axes,
    #[serde(default)]
    pub layout: Layout,
}

pub type Convolution2d = Convolution<[Sliding; 2]>;
pub type Convolution3d = Convolution<[Sliding; 3]>;

impl Convolution2d {
    /// The windows for weights whose height and width are axes 1 and 2.
    pub fn windows(&self, weights: &[usize]) -> [Window; 2] {
        [0, 1].map(|axis| self.axes[axis].window(weights[axis + 1]))
    }
}

impl Convolution3d {
    /// The windows for weights whose depth, height and width come first.
    pub fn windows(&self, weights: &[usize]) -> [Window; 3] {
        [0, 1, 2].map(|axis| self.axes[axis].window(weights[axis]))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TransposeConvolution2d {
    pub convolution: Convolution2d,
    /// The output's height and width. The padding after each axis is implied by them.
    pub size: [usize; 2],
}

/// The input is read as rows of the weights' depth, whatever its shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FullyConnected {
    /// The weights are `[outputs, inputs]`, as in TFLite, rather than `[inputs, outputs]`.
    pub transposed_weights: bool,
    /// The output keeps the input's leading axes, rather than being a matrix.
    #[serde(default)]
    pub keep_dims: bool,
}

/// What is done to a matrix before it is multiplied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum MatrixForm {
    #[default]
    Plain,
    Transposed,
    /// The transposed matrix of cofactors.
    Adjoint,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct BatchMatMul {
    pub forms: [MatrixForm; 2],
}
