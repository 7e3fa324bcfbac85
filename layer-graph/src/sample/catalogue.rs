//! One network for each type of layer.

use tensor::DType::{self, Bool, F16, F32, I8, I32, U8};
use tensor::{Number, Tensor, TensorType, Window};

use super::{Network, layer};
use crate::LayerKind as Kind;
use crate::*;

/// A network whose last layer has the type `name`, with tensors of `dtype`, unless the layer cannot be built on those.
/// The seed chooses quantizations, constants and such parameters as the layout.
pub fn of_layer(name: &str, dtype: DType, seed: u64) -> Option<Graph> {
    let mut network = Network::new(dtype, seed);
    let (kind, inputs) = network
        .elementwise(name)
        .or_else(|| network.moving(name))
        .or_else(|| network.windowed(name))
        .or_else(|| network.stateful(name))?;
    let encoding = match kind {
        Kind::Cast => Some(if dtype == F32 { I32 } else { F32 }.into()),
        Kind::Quantize => Some(Encoding::quantized(I8, 0.013, 3)),
        Kind::Fill { .. } => Some(network.encoding(0.02)),
        Kind::Activation(_)
        | Kind::BatchMatMul(_)
        | Kind::BatchNormalization { .. }
        | Kind::Concat { .. }
        | Kind::Convolution2d(_)
        | Kind::Convolution3d(_) => Some(network.encoding(0.04)),
        Kind::DepthwiseConvolution2d(_)
        | Kind::FullyConnected(_)
        | Kind::Mean(_)
        | Kind::Prelu
        | Kind::Svdf(_)
        | Kind::TransposeConvolution2d(_) => Some(network.encoding(0.03)),
        _ => kind.binary_operation().map(|_| network.encoding(0.05)),
    };
    let outputs =
        network.builder.add_all(NewLayer { encodings: encoding.into_iter().collect(), ..layer(kind) }, &inputs).ok()?;
    Some(network.finish(if outputs.is_empty() { &inputs } else { &outputs }))
}

type Sample = Option<(Kind, Vec<Slot>)>;

impl Network {
    fn on(&mut self, kind: Kind, shapes: &[&[usize]]) -> Sample {
        Some((kind, shapes.iter().map(|&shape| self.input(shape)).collect()))
    }

    fn choose<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn elementwise(&mut self, name: &str) -> Sample {
        let (kind, inputs) = match name {
            "Activation" => (Kind::Activation(Activation::Clamp(Bounds::UNIT)), 1),
            "Addition" => (Kind::Addition, 2),
            "Cast" => (Kind::Cast, 1),
            "Comparison" => (Kind::Comparison(Comparison::LessOrEqual), 2),
            "ConvertFp16ToFp32" if self.dtype == F32 => {
                return Some((Kind::ConvertFp16ToFp32, vec![self.input_as(F16, [7])]));
            }
            "ConvertFp32ToFp16" => (Kind::ConvertFp32ToFp16, 1),
            "Dequantize" => (Kind::Dequantize, 1),
            "Division" => (Kind::Division, 2),
            "ElementwiseBinary" => (Kind::ElementwiseBinary(BinaryOperation::Sub), 2),
            "ElementwiseUnary" if self.dtype == Bool => (Kind::ElementwiseUnary(UnaryOperation::LogicalNot), 1),
            "ElementwiseUnary" => (Kind::ElementwiseUnary(UnaryOperation::Abs), 1),
            "FakeQuantization" => (Kind::FakeQuantization { min: -0.7, max: 0.9 }, 1),
            "Floor" => (Kind::Floor, 1),
            "Fused" => (Kind::Fused, 4),
            "LogicalBinary" => (Kind::LogicalBinary(LogicalOperation::Or), 2),
            "Maximum" => (Kind::Maximum, 2),
            "Minimum" => (Kind::Minimum, 2),
            "Multiplication" => (Kind::Multiplication, 2),
            "Prelu" => (Kind::Prelu, 2),
            "Quantize" => (Kind::Quantize, 1),
            "Select" => {
                return Some((Kind::Select, vec![self.input_as(Bool, [5, 1]), self.input([5, 19]), self.input([19])]));
            }
            "Subtraction" => (Kind::Subtraction, 2),
            _ => return None,
        };
        self.on(kind, &[&[5, 19][..], &[19], &[5, 1], &[]][..inputs])
    }

    fn moving(&mut self, name: &str) -> Sample {
        let (axis, layout) = (self.rng.usize(..4), self.choose(&[Layout::ChannelsLast, Layout::ChannelsFirst]));
        let (region, axes) = (
            Region { origin: vec![1, 0, 2, 1], size: [3, 2, 2, 2].into() },
            Axes { axes: vec![axis], keep_dims: self.rng.bool() },
        );
        let blocks = Blocks { block: vec![2, 2], sides: vec![[1, 1], [0, 2]], layout };
        let indexed =
            |network: &mut Self, kind| Some((kind, vec![network.input([4, 3, 5]), network.input_as(I32, [6, 2])]));
        let kind = match name {
            "ArgMinMax" => Kind::ArgMinMax { function: self.choose(&[Extremum::Min, Extremum::Max]), axis },
            "BatchToSpaceNd" => Kind::BatchToSpaceNd(blocks),
            "BroadcastTo" => Kind::BroadcastTo { shape: [2, 4, 4, 4, 4].into() },
            "ChannelShuffle" => Kind::ChannelShuffle { groups: 2, axis },
            "Concat" => return self.on(Kind::Concat { axis: 1 }, &[&[3, 5], &[3, 2]]),
            "Constant" => {
                return self.on(Kind::Constant(Tensor::from_ints(TensorType::new(self.dtype, [2]), [0, 1])), &[]);
            }
            "CumSum" => Kind::CumSum(CumSum { axis, exclusive: self.rng.bool(), reverse: self.rng.bool() }),
            "Debug" => Kind::Debug,
            "DepthToSpace" => Kind::DepthToSpace { block_size: 2, layout },
            "Fill" => return self.on(Kind::Fill { shape: [2, 3].into(), value: Number(1.0) }, &[]),
            "Gather" => return indexed(self, Kind::Gather { axis: axis % 3, batch_dims: 0 }),
            "GatherNd" => return indexed(self, Kind::GatherNd),
            // Every network has these two.
            "Input" | "Output" | "MemCopy" => Kind::MemCopy,
            "InstanceNormalization" => Kind::InstanceNormalization { gamma: 1.5, beta: 0.25, epsilon: 1e-3, layout },
            "L2Normalization" => Kind::L2Normalization { epsilon: 1e-12, layout },
            "LogSoftmax" => Kind::LogSoftmax(Softmax { beta: 0.5 + self.rng.f32(), axis }),
            "Map" => Kind::Map,
            "Mean" => Kind::Mean(axes),
            "MemImport" => Kind::MemImport,
            "Normalization" => Kind::Normalization(Normalization {
                across_channels: self.rng.bool(),
                size: 3,
                alpha: 0.3,
                beta: 0.75,
                k: 1.5,
                layout,
            }),
            "Pad" => {
                Kind::Pad(Pad { sides: vec![[0, 0], [1, 2], [2, 0], [0, 1]], mode: PadMode::Constant(Number(1.0)) })
            }
            "Permute" => Kind::Permute { destinations: vec![1, 2, 0, 3] },
            "Rank" => Kind::Rank,
            "Reduce" => Kind::Reduce { operation: ReduceOperation::Max, axes },
            "Reshape" => Kind::Reshape { shape: [8, 32].into() },
            "Resize" => Kind::Resize(Resize {
                method: ResizeMethod::Bilinear,
                size: [8, 7],
                align_corners: false,
                half_pixel_centers: self.rng.bool(),
                layout,
            }),
            "ReverseV2" => Kind::ReverseV2 { axes: vec![axis] },
            "ScatterNd" => {
                use ScatterOperation::*;
                let operation =
                    self.choose(&[Max, Min, Update, Add, Sub, Mul][..if self.dtype == Bool { 3 } else { 6 }]);
                return indexed(self, Kind::ScatterNd(operation))
                    .map(|(kind, inputs)| (kind, [inputs, vec![self.input([6, 5])]].concat()));
            }
            "Shape" => Kind::Shape,
            "Slice" => Kind::Slice(region),
            "Softmax" => Kind::Softmax(Softmax { beta: 0.5 + self.rng.f32(), axis }),
            "SpaceToBatchNd" => Kind::SpaceToBatchNd(blocks),
            "SpaceToDepth" => Kind::SpaceToDepth { block_size: 2, layout },
            "Splitter" => Kind::Splitter {
                views: vec![region, Region { origin: vec![2, 0, 0, 0], size: [1, 4, 4, 4].into() }],
                removed: None,
            },
            "Stack" => return self.on(Kind::Stack { axis: axis % 3 }, &[&[3, 5], &[3, 5]]),
            "StridedSlice" => {
                Kind::StridedSlice(StridedSlice { region, steps: vec![1, 3, -2, 1], shape: [3, 8].into() })
            }
            "Tile" => Kind::Tile { multiples: vec![1, 2, 1, 3] },
            "Transpose" => Kind::Transpose { sources: vec![1, 2, 0, 3] },
            "Unmap" => Kind::Unmap,
            _ => return None,
        };
        self.on(kind, &[&[4; 4]])
    }

    /// Every extent is 5, so that either layout fits.
    fn windowed(&mut self, name: &str) -> Sample {
        let layout = self.choose(&[Layout::ChannelsLast, Layout::ChannelsFirst]);
        let axes = [(); 3].map(|()| Sliding {
            stride: self.rng.usize(1..=3),
            dilation: 1,
            padding: [self.rng.usize(..4), self.rng.usize(..4)],
        });
        let (convolution, [rows, columns, frames]) =
            (Convolution { axes: [axes[0], axes[1]], layout }, axes.map(|axis| axis.window(3)));
        let algorithm = self.choose(
            &[PoolingAlgorithm::Max, PoolingAlgorithm::Average, PoolingAlgorithm::L2]
                [..if self.dtype == F32 { 3 } else { 2 }],
        );
        let pooling = Pooling {
            algorithm,
            windows: [rows, columns],
            rounds_up: self.rng.bool(),
            counts_padding: self.rng.bool(),
            layout,
        };
        let (kind, rank, weights): (_, _, (&[usize], _)) = match name {
            "BatchMatMul" => {
                let forms = &[MatrixForm::Plain, MatrixForm::Transposed, MatrixForm::Adjoint]
                    [..if self.dtype == F32 { 3 } else { 2 }];
                let forms = [self.choose(forms), self.choose(forms)];
                return self.on(Kind::BatchMatMul(BatchMatMul { forms }), &[&[2, 5, 5], &[5, 5]]);
            }
            "BatchNormalization" => {
                let statistics = [-9, 1, -9, -9]
                    .map(|least| self.values(F32, [5], least..=9))
                    .map(|values| self.constant("statistic", values));
                return Some((
                    Kind::BatchNormalization { epsilon: 1e-3, layout },
                    [&[self.input([2, 5, 5, 5])], &statistics[..]].concat(),
                ));
            }
            "Convolution2d" => (Kind::Convolution2d(convolution), 4, (&[7, 5, 5, 5], 0)),
            "Convolution3d" => (Kind::Convolution3d(Convolution { axes, layout }), 5, (&[3, 2, 3, 5, 7], 4)),
            "DepthwiseConvolution2d" => (Kind::DepthwiseConvolution2d(convolution), 4, (&[1, 3, 3, 10], 3)),
            "FullyConnected" => {
                (Kind::FullyConnected(FullyConnected { transposed_weights: true, keep_dims: false }), 3, (&[7, 25], 0))
            }
            "Pooling2d" => return self.on(Kind::Pooling2d(pooling), &[&[5; 4]]),
            "Pooling3d" => {
                let (windows, Pooling { rounds_up, counts_padding, .. }): ([Window; 3], _) =
                    ([frames, rows, columns], pooling);
                return self.on(
                    Kind::Pooling3d(Pooling { algorithm, windows, rounds_up, counts_padding, layout }),
                    &[&[5; 5]],
                );
            }
            "TransposeConvolution2d" => {
                let size = convolution.axes.map(|axis| 4 * axis.stride + 5 - axis.padding[0] - axis.padding[1]);
                (Kind::TransposeConvolution2d(TransposeConvolution2d { convolution, size }), 4, (&[7, 5, 5, 5], 0))
            }
            _ => return None,
        };
        Some((kind, [&[self.input(vec![5; rank])], &self.weights(weights.0, weights.1)[..]].concat()))
    }

    /// The layers with state, graphs or several results.
    fn stateful(&mut self, name: &str) -> Sample {
        let info = TensorInfo::new(self.encoding(0.02), [2, 3]);
        let variable = Variable { name: "state".into(), initial: Parameter::zeros(&info) };
        Some(match name {
            "Lstm" | "QLstm" | "QuantizedLstm" | "UnidirectionalSequenceLstm"
                if matches!(self.dtype, F32 | I8 | U8) =>
            {
                let (encoding, time_major) = (
                    if self.dtype == U8 { Encoding::quantized(U8, 1.0 / 128.0, 128) } else { info.encoding() },
                    self.rng.bool(),
                );
                let x = self.input_as(encoding, &[2, 2, 7][usize::from(name != "UnidirectionalSequenceLstm")..]);
                let (cell, [output, state]) = self.lstm(2, 7);
                let kind = match name {
                    "Lstm" => Kind::Lstm(cell),
                    "QLstm" => Kind::QLstm(cell),
                    "QuantizedLstm" => Kind::QuantizedLstm(cell),
                    _ => Kind::UnidirectionalSequenceLstm { cell, time_major },
                };
                (kind, vec![x, output, state])
            }
            "Svdf" => {
                let (x, (svdf, state)) = (self.input([2, 7]), self.svdf(2, 7));
                (Kind::Svdf(svdf), vec![x, state])
            }
            "DetectionPostProcess" => {
                let (regular_nms, max_classes_per_detection, anchors) =
                    (self.rng.bool(), self.rng.usize(1..=2), self.values(F32, [30, 4], 20..=99));
                let detection = DetectionPostProcess {
                    box_scales: [10.0, 10.0, 5.0, 5.0],
                    classes: 3,
                    max_detections: 4,
                    max_classes_per_detection,
                    detections_per_class: 2,
                    score_threshold: 0.9,
                    iou_threshold: 0.2,
                    regular_nms,
                };
                (
                    Kind::DetectionPostProcess(detection),
                    vec![self.input([1, 30, 4]), self.input([1, 30, 4]), self.constant("anchors", anchors)],
                )
            }
            "Switch" => (Kind::Switch, vec![self.input([2, 3]), self.input_as(Bool, [1])]),
            "Merge" => {
                let inputs = [self.input([2, 3]), self.input_as(Bool, [1])];
                let sides = self.builder.add_all(NewLayer::new("switch", Kind::Switch), &inputs).ok()?;
                (
                    Kind::Merge,
                    vec![
                        self.builder.add(NewLayer::new("turn", Kind::ReverseV2 { axes: vec![1] }), &sides[1..]).ok()?,
                        sides[0],
                    ],
                )
            }
            "If" => {
                let [then_graph, else_graph] = [0, 1].map(|axis| {
                    graph_on(&[&info], |network, x| vec![network.add(Kind::ReverseV2 { axes: vec![axis] }, x)])
                });
                (
                    Kind::If(Box::new(Branches { then_graph, else_graph })),
                    vec![self.input_as(Bool, [1]), self.input_as(info.encoding(), &info.shape)],
                )
            }
            "While" => {
                let (infos, number) = ([&TensorInfo::new(I32, []), &info], |value| Tensor::new([], &[value]));
                let step = |network: &mut Network, kind, counter, value| {
                    let operands = [counter, network.constant("number", number(value))];
                    network.add(kind, &operands)
                };
                let condition =
                    graph_on(&infos, |network, x| vec![step(network, Kind::Comparison(Comparison::Less), x[0], 3)]);
                let body = graph_on(&infos, |network, x| {
                    vec![
                        step(network, Kind::Addition, x[0], 1),
                        network.add(Kind::ReverseV2 { axes: vec![1] }, &x[1..]),
                    ]
                });
                (
                    Kind::While(Box::new(Loop { condition, body })),
                    vec![self.constant("start", number(0)), self.input_as(info.encoding(), &info.shape)],
                )
            }
            "AssignVariable" => (Kind::AssignVariable(variable), vec![self.input_as(info.encoding(), &info.shape)]),
            "ReadVariable" => {
                let x = self.input_as(info.encoding(), &info.shape);
                self.builder.add_all(NewLayer::new("assign", Kind::AssignVariable(variable.clone())), &[x]).ok()?;
                (Kind::ReadVariable(variable), Vec::new())
            }
            "StandIn" => {
                let stand_in = StandIn {
                    domain: "sample".into(),
                    operator: "unknown".into(),
                    attributes: vec![1],
                    reason: None,
                    outputs: vec![info.clone()],
                };
                (Kind::StandIn(stand_in), vec![self.input_as(info.encoding(), &info.shape)])
            }
            _ => return None,
        })
    }
}

fn graph_on(inputs: &[&TensorInfo], build: impl FnOnce(&mut Network, &[Slot]) -> Vec<Slot>) -> Graph {
    let mut network = Network::new(F32, 0);
    let inputs: Vec<Slot> = inputs.iter().map(|info| network.input_as(info.encoding(), &info.shape)).collect();
    let outputs = build(&mut network, &inputs);
    network.finish(&outputs)
}
