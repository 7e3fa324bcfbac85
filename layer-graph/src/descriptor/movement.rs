use tensor::Shape;

use super::Layout;

#[derive(Clone, Debug, PartialEq)]
pub struct Pad {
    /// Before and after each axis.
    pub sides: Vec<[usize; 2]>,
    pub mode: PadMode,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PadMode {
    /// For a quantized tensor this is the stored integer, not a real number.
    Constant(f64),
    /// Mirrors around the edge element.
    Reflect,
    /// Mirrors around the edge, repeating its element.
    Symmetric,
}

/// A box within a tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub origin: Vec<usize>,
    pub size: Shape,
}

/// A strided slice with its masks resolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StridedSlice {
    pub region: Region,
    /// From one taken element to the next; negative steps run back from the origin.
    pub steps: Vec<isize>,
    /// The taken elements' shape after axes are shrunk and added.
    pub shape: Shape,
}

/// Spatial blocks that are moved to or from the batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocks {
    pub block: Vec<usize>,
    /// Before and after each spatial axis.
    pub sides: Vec<[usize; 2]>,
    pub layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScatterOperation {
    Update,
    Add,
    Sub,
    Max,
    Min,
    Mul,
}
