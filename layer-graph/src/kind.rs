use serde::{Deserialize, Serialize};
use tensor::{Number, Shape, Tensor};

use crate::Graph;
use crate::descriptor::*;

/// A layer's type with its descriptor: Arm NN's layers, then those that TFLite models need beyond them.
///
/// Comments list the inputs of layers that take more than one tensor. Axes count from 0. With channels first, the
/// weights of a `Convolution2d` or `TransposeConvolution2d` are `[O,I,H,W]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames)]
#[serde(deny_unknown_fields)]
pub enum LayerKind {
    Activation(Activation),
    Addition,
    /// The index of the first extreme element along `axis`, which is removed. A NaN wins only at index 0.
    ArgMinMax {
        function: Extremum,
        axis: usize,
    },
    BatchMatMul(BatchMatMul),
    /// `input, mean, variance, beta, gamma`
    BatchNormalization {
        epsilon: f32,
        #[serde(default)]
        layout: Layout,
    },
    /// `sides` are cropped.
    BatchToSpaceNd(Blocks),
    BroadcastTo {
        shape: Shape,
    },
    Cast,
    ChannelShuffle {
        groups: usize,
        axis: usize,
    },
    Comparison(Comparison),
    Concat {
        axis: usize,
    },
    Constant(Tensor),
    ConvertFp16ToFp32,
    ConvertFp32ToFp16,
    /// `input, weights[O,H,W,I], bias?`. When `I` is a fraction of the input's channels, they form groups.
    Convolution2d(Convolution2d),
    /// `input, weights[D,H,W,I,O], bias?`
    Convolution3d(Convolution3d),
    Debug,
    DepthToSpace {
        block_size: usize,
        #[serde(default)]
        layout: Layout,
    },
    /// `input, weights[1,H,W,C*M], bias?`
    DepthwiseConvolution2d(Convolution2d),
    Dequantize,
    /// `boxes, scores, anchors`
    DetectionPostProcess(DetectionPostProcess),
    Division,
    /// `a, b`, which broadcast as in NumPy
    ElementwiseBinary(BinaryOperation),
    ElementwiseUnary(UnaryOperation),
    /// The uint8 code of each element, as a float.
    FakeQuantization {
        min: f32,
        max: f32,
    },
    Fill {
        shape: Shape,
        value: Number,
    },
    Floor,
    /// `input, weights, bias?`
    FullyConnected(FullyConnected),
    /// `a, b, factor, addend`: `(a + b) * factor + addend`
    Fused,
    /// `input, indices`
    Gather {
        axis: usize,
        #[serde(default)]
        batch_dims: usize,
    },
    /// `input, indices`
    GatherNd,
    Input,
    InstanceNormalization {
        gamma: f32,
        beta: f32,
        epsilon: f32,
        #[serde(default)]
        layout: Layout,
    },
    /// Along the channels. `epsilon` is the least sum of squares; an 8-bit result counts 128ths.
    L2Normalization {
        epsilon: f32,
        #[serde(default)]
        layout: Layout,
    },
    LogicalBinary(LogicalOperation),
    LogSoftmax(Softmax),
    /// `input[batch, inputs], output state, cell state`; gives the output and both new states.
    Lstm(Box<Lstm>),
    Map,
    Maximum,
    Mean(Axes),
    MemCopy,
    MemImport,
    /// `if_false, if_true, predicate`. The builder finds the order and the predicate of two branches of a `Switch`.
    Merge,
    Minimum,
    Multiplication,
    Normalization(Normalization),
    Output,
    Pad(Pad),
    /// Axis `i` of the input becomes axis `destinations[i]`.
    Permute {
        destinations: Vec<usize>,
    },
    Pooling2d(Pooling2d),
    Pooling3d(Pooling3d),
    PreCompiled,
    /// `input, alpha`
    Prelu,
    /// As `Lstm`, in int8.
    QLstm(Box<Lstm>),
    /// From floats, or from one quantization to another.
    Quantize,
    /// As `Lstm`, with LiteRT's basic uint8 cell: four plain gates, whose weights share one quantization.
    QuantizedLstm(Box<Lstm>),
    Rank,
    Reduce {
        operation: ReduceOperation,
        axes: Axes,
    },
    Reshape {
        shape: Shape,
    },
    Resize(Resize),
    ReverseV2 {
        axes: Vec<usize>,
    },
    /// `input, indices, updates`. It works on stored values, and the last of several updates of an element counts.
    ScatterNd(ScatterOperation),
    Shape,
    Slice(Region),
    Softmax(Softmax),
    /// `sides` are padded.
    SpaceToBatchNd(Blocks),
    SpaceToDepth {
        block_size: usize,
        #[serde(default)]
        layout: Layout,
    },
    /// One output for each view, less the axis `removed`, where each has extent 1.
    Splitter {
        views: Vec<Region>,
        removed: Option<usize>,
    },
    Stack {
        axis: usize,
    },
    StandIn(StandIn),
    StridedSlice(StridedSlice),
    Subtraction,
    /// `input, predicate`; gives the input for the false and for the true branch. Both branches are computed.
    Switch,
    Tile {
        multiples: Vec<usize>,
    },
    /// Axis `i` of the output is axis `sources[i]`.
    Transpose {
        sources: Vec<usize>,
    },
    /// `input, weights[O,H,W,I], bias?`. Padding crops the output.
    TransposeConvolution2d(TransposeConvolution2d),
    /// As `Lstm`, on `input[batch, time, inputs]`.
    UnidirectionalSequenceLstm {
        cell: Box<Lstm>,
        #[serde(default)]
        time_major: bool,
    },
    Unmap,

    CumSum(CumSum),
    /// `input[batch, inputs], state[batch, filters * memory]`; gives the output and the new state.
    Svdf(Box<Svdf>),
    /// `condition, if_true, if_false`, which broadcast
    Select,
    /// `condition`, then the inputs of the branches
    If(Box<Branches>),
    /// The initial values of the loop
    While(Box<Loop>),
    ReadVariable(Variable),
    AssignVariable(Variable),
}

impl LayerKind {
    /// The name of every type of layer.
    pub const NAMES: &[&str] = <Self as strum::VariantNames>::VARIANTS;

    /// The layer's type, or the operator that a stand-in holds the place of.
    pub fn name(&self) -> &str {
        match self {
            Self::StandIn(stand_in) => &stand_in.operator,
            kind => kind.into(),
        }
    }

    /// The graphs that a branch or loop calls.
    pub fn graphs(&self) -> Vec<&Graph> {
        match self {
            Self::If(branches) => vec![&branches.then_graph, &branches.else_graph],
            Self::While(repeated) => vec![&repeated.condition, &repeated.body],
            _ => Vec::new(),
        }
    }

    /// Whether it computes one result, which an activation could follow.
    pub(crate) fn takes_activation(&self) -> bool {
        use LayerKind::*;
        let holds = matches!(self, Constant(_) | Rank | Shape | ReadVariable(_) | AssignVariable(_));
        let hands_on = matches!(self, Debug | MemCopy | MemImport | Map | Unmap | Switch | Splitter { .. });
        !(holds || hands_on || matches!(self, If(_) | While(_) | StandIn(_) | DetectionPostProcess(_)))
    }

    /// The variables that the layer uses, itself or through its graphs.
    pub fn variables(&self) -> Vec<&Variable> {
        match self {
            Self::ReadVariable(variable) | Self::AssignVariable(variable) => vec![variable],
            _ => self.graphs().into_iter().flat_map(Graph::variables).collect(),
        }
    }

    /// The cell of any of the LSTM layers.
    pub fn lstm(&self) -> Option<&Lstm> {
        match self {
            Self::Lstm(cell)
            | Self::QLstm(cell)
            | Self::QuantizedLstm(cell)
            | Self::UnidirectionalSequenceLstm { cell, .. } => Some(cell),
            _ => None,
        }
    }

    /// For a layer whose channels come first: the same layer with them last, and how many of its inputs have that
    /// layout.
    pub(crate) fn with_channels_last(&self) -> Option<(Self, usize)> {
        let mut kind = if self.graphs().is_empty() { self.clone() } else { return None };
        let (layout, inputs) = match &mut kind {
            Self::Convolution2d(convolution)
            | Self::TransposeConvolution2d(TransposeConvolution2d { convolution, .. }) => (&mut convolution.layout, 2),
            Self::BatchNormalization { layout, .. }
            | Self::BatchToSpaceNd(Blocks { layout, .. })
            | Self::Convolution3d(Convolution { layout, .. })
            | Self::DepthToSpace { layout, .. }
            | Self::DepthwiseConvolution2d(Convolution { layout, .. })
            | Self::InstanceNormalization { layout, .. }
            | Self::L2Normalization { layout, .. }
            | Self::Normalization(Normalization { layout, .. })
            | Self::Pooling2d(Pooling { layout, .. })
            | Self::Pooling3d(Pooling { layout, .. })
            | Self::Resize(Resize { layout, .. })
            | Self::SpaceToBatchNd(Blocks { layout, .. })
            | Self::SpaceToDepth { layout, .. } => (layout, 1),
            _ => return None,
        };
        (std::mem::take(layout) == Layout::ChannelsFirst).then_some((kind, inputs))
    }

    /// How a layer that only reorders elements does so, for an input of this shape. The blocks of a `SpaceToBatchNd`
    /// are moved after its padding, and those of a `BatchToSpaceNd` before its cropping.
    pub fn shuffle(&self, input: &Shape) -> Option<Shuffle> {
        Some(match self {
            Self::Transpose { sources } => Shuffle::of_axes(input, sources.clone()),
            Self::Permute { destinations } => {
                let source = |axis| destinations.iter().position(|&destination| destination == axis);
                Shuffle::of_axes(input, (0..destinations.len()).map(source).collect::<Option<_>>()?)
            }
            &Self::ChannelShuffle { groups, axis } => {
                let [outer, channels, inner] = input.around(axis);
                Shuffle {
                    parts: [outer, groups, channels / groups, inner].into(),
                    sources: vec![0, 2, 1, 3],
                    shape: input.clone(),
                }
            }
            &Self::SpaceToDepth { block_size: b, .. } => {
                let [n, h, w, c] = input.dims();
                Shuffle {
                    parts: [n * h / b, b, w / b, b * c].into(),
                    sources: vec![0, 2, 1, 3],
                    shape: [n, h / b, w / b, b * b * c].into(),
                }
            }
            &Self::DepthToSpace { block_size: b, .. } => {
                let [n, h, w, c] = input.dims();
                Shuffle {
                    parts: [n * h, w, b, c / b].into(),
                    sources: vec![0, 2, 1, 3],
                    shape: [n, h * b, w * b, c / b / b].into(),
                }
            }
            Self::SpaceToBatchNd(blocks) => blocks.to_batch(input),
            Self::BatchToSpaceNd(blocks) => blocks.to_space(input),
            _ => return None,
        })
    }

    /// The operation of an `ElementwiseBinary`, or of one of the layers that it superseded.
    pub fn binary_operation(&self) -> Option<BinaryOperation> {
        Some(match self {
            Self::ElementwiseBinary(operation) => *operation,
            Self::Addition => BinaryOperation::Add,
            Self::Subtraction => BinaryOperation::Sub,
            Self::Multiplication => BinaryOperation::Mul,
            Self::Division => BinaryOperation::Div,
            Self::Maximum => BinaryOperation::Maximum,
            Self::Minimum => BinaryOperation::Minimum,
            _ => return None,
        })
    }
}
