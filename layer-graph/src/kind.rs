use tensor::{Shape, Tensor};

use crate::descriptor::*;

/// A layer's type with its descriptor: Arm NN's layers, then those that TFLite models need beyond them.
///
/// Comments list the inputs of layers that take more than one tensor. Axes count from 0.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
pub enum LayerKind {
    Activation(Activation),
    Addition,
    /// The index of the first extreme element along `axis`, which is removed. NaNs are skipped.
    ArgMinMax {
        function: Extremum,
        axis: usize,
    },
    BatchMatMul(BatchMatMul),
    /// `input, mean, variance, beta, gamma`
    BatchNormalization {
        epsilon: f32,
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
    FakeQuantization {
        min: f32,
        max: f32,
    },
    Fill {
        shape: Shape,
        value: f64,
    },
    Floor,
    /// `input, weights, bias?`
    FullyConnected(FullyConnected),
    /// `a, b, factor, addend`: `(a + b) * factor + addend`
    Fused,
    /// `input, indices`
    Gather {
        axis: usize,
        batch_dims: usize,
    },
    /// `input, indices`
    GatherNd,
    Input,
    InstanceNormalization {
        gamma: f32,
        beta: f32,
        epsilon: f32,
        layout: Layout,
    },
    L2Normalization {
        epsilon: f32,
        layout: Layout,
    },
    LogicalBinary(LogicalOperation),
    LogSoftmax(Softmax),
    Lstm(Lstm),
    Map,
    Maximum,
    Mean(Axes),
    MemCopy,
    MemImport,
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
    QLstm(Lstm),
    /// From floats, or from one quantization to another.
    Quantize,
    QuantizedLstm,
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
    /// `input, indices, updates`
    ScatterNd(ScatterOperation),
    Shape,
    Slice(Region),
    Softmax(Softmax),
    /// `sides` are padded.
    SpaceToBatchNd(Blocks),
    SpaceToDepth {
        block_size: usize,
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
    /// `input, predicate`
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
    UnidirectionalSequenceLstm {
        cell: Lstm,
        time_major: bool,
    },
    Unmap,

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
    /// The layer's type, or the operator that a stand-in holds the place of.
    pub fn name(&self) -> &str {
        match self {
            Self::StandIn(stand_in) => &stand_in.operator,
            kind => kind.into(),
        }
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
