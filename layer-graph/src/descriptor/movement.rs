use serde::{Deserialize, Serialize};
use tensor::{Number, Shape};

use super::Layout;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pad {
    /// Before and after each axis.
    pub sides: Vec<[usize; 2]>,
    pub mode: PadMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum PadMode {
    /// For a quantized tensor this is the stored integer, not a real number.
    Constant(Number),
    /// Mirrors around the edge element.
    Reflect,
    /// Mirrors around the edge, repeating its element.
    Symmetric,
}

/// A box within a tensor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Region {
    pub origin: Vec<usize>,
    pub size: Shape,
}

/// A strided slice with its masks resolved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StridedSlice {
    pub region: Region,
    /// From one taken element to the next; negative steps run back from the origin.
    pub steps: Vec<isize>,
    /// The taken elements' shape after axes are shrunk and added.
    pub shape: Shape,
}

/// Spatial blocks that are moved to or from the batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Blocks {
    pub block: Vec<usize>,
    /// Before and after each spatial axis.
    pub sides: Vec<[usize; 2]>,
    #[serde(default)]
    pub layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ScatterOperation {
    Update,
    Add,
    Sub,
    Max,
    Min,
    Mul,
}

/// A reordering of elements: the input is read as `parts`, whose axes are transposed and then read as `shape`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shuffle {
    pub parts: Shape,
    pub sources: Vec<usize>,
    pub shape: Shape,
}

impl Shuffle {
    pub(crate) fn of_axes(input: &Shape, sources: Vec<usize>) -> Self {
        Self { parts: input.clone(), shape: input.permuted(&sources), sources }
    }
}

impl Blocks {
    /// `sides` for every axis of a tensor of this rank.
    pub fn all_sides(&self, rank: usize) -> Vec<[usize; 2]> {
        (0..rank).map(|axis| *self.sides.get(axis.wrapping_sub(1)).unwrap_or(&[0, 0])).collect()
    }

    /// The spatial extents of `input` in blocks or in positions, and the count of elements after them.
    fn spatial<'a>(&self, input: &'a Shape) -> (&'a [usize], usize) {
        (&input[1..=self.block.len()], input[self.block.len() + 1..].iter().product())
    }

    fn resized(&self, input: &Shape, batch: usize, extent: impl Fn(usize, usize) -> usize) -> Shape {
        let mut shape = input.with(0, batch);
        shape[1..].iter_mut().zip(&self.block).for_each(|(own, &block)| *own = extent(*own, block));
        shape
    }

    pub(crate) fn to_batch(&self, padded: &Shape) -> Shuffle {
        let (axes, (spatial, rest)) = (self.block.len(), self.spatial(padded));
        let split = spatial.iter().zip(&self.block).flat_map(|(extent, &block)| [extent / block, block]);
        let (within, across) = ((0..axes).map(|axis| 2 * axis + 2), (0..=axes).map(|axis| 2 * axis + 1));
        Shuffle {
            parts: [padded[0]].into_iter().chain(split).chain([rest]).collect(),
            sources: within.chain([0]).chain(across).collect(),
            shape: self
                .resized(padded, padded[0] * self.block.iter().product::<usize>(), |extent, block| extent / block),
        }
    }

    pub(crate) fn to_space(&self, input: &Shape) -> Shuffle {
        let (axes, (spatial, rest)) = (self.block.len(), self.spatial(input));
        let batch = input[0] / self.block.iter().product::<usize>();
        Shuffle {
            parts: [&self.block[..], &[batch], spatial, &[rest]].concat().into(),
            sources: [axes]
                .into_iter()
                .chain((0..axes).flat_map(|axis| [axes + 1 + axis, axis]))
                .chain([2 * axes + 1])
                .collect(),
            shape: self.resized(input, batch, |extent, block| extent * block),
        }
    }
}
