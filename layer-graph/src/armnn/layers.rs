//! The descriptor that each of the file's layers has here.

use schemas::armnn::{self as fb, Layer as Type};
use tensor::Number;

use super::site::{Outputs, Site, described, layout, numbered};
use super::tensors::{self, sizes};
use crate::import::{Subscript, axis_among, size};
use crate::*;

/// The descriptor of the layer, which has one of the given types.
macro_rules! descriptor {
    ($site:expr, $($member:ident)|+) => {
        described(None$(.or($site.layer.$member()))+.and_then(|layer| layer.descriptor()))?
    };
}
pub(super) use descriptor;

impl Site<'_, '_> {
    pub fn import(&mut self) -> Outputs {
        let (any, rank) = (self.layer, self.input(0).map_or(0, |input| input.shape.rank()));
        let kind = match any.layer_type() {
            Type::Abs => LayerKind::ElementwiseUnary(UnaryOperation::Abs),
            Type::Activation => LayerKind::Activation(activation(descriptor!(self, layer_as_activation))?),
            Type::Addition => LayerKind::Addition,
            Type::ArgMinMax => {
                let d = descriptor!(self, layer_as_arg_min_max);
                LayerKind::ArgMinMax {
                    function: if d.is_max() { Extremum::Max } else { Extremum::Min },
                    axis: axis_among(rank, d.axis())?,
                }
            }
            Type::BatchMatMul => return self.batch_matmul(descriptor!(self, layer_as_batch_mat_mul)),
            Type::BatchNormalization => {
                let (layer, d) =
                    (described(any.layer_as_batch_normalization())?, descriptor!(self, layer_as_batch_normalization));
                [layer.mean(), layer.variance(), layer.beta(), layer.gamma()]
                    .into_iter()
                    .try_for_each(|constant| self.push(tensors::constant(constant)?))?;
                LayerKind::BatchNormalization { epsilon: d.epsilon(), layout: layout(d.layout()) }
            }
            Type::BatchToSpaceNd => LayerKind::BatchToSpaceNd(blocks(descriptor!(self, layer_as_batch_to_space_nd))),
            Type::Cast => LayerKind::Cast,
            Type::ChannelShuffle => {
                let d = descriptor!(self, layer_as_channel_shuffle);
                LayerKind::ChannelShuffle { groups: d.groups() as usize, axis: d.axis() as usize }
            }
            Type::Comparison => {
                use Comparison::*;
                let operations = [Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual];
                LayerKind::Comparison(numbered(&operations, descriptor!(self, layer_as_comparison).operation())?)
            }
            Type::Concat | Type::Merger => self.concat(descriptor!(self, layer_as_concat | layer_as_merger))?,
            Type::Constant => {
                let constant = tensors::constant(described(any.layer_as_constant())?.value())?;
                return Ok(vec![self.network.builder.parameter(self.name, constant)?]);
            }
            Type::DepthToSpace => {
                let d = descriptor!(self, layer_as_depth_to_space);
                LayerKind::DepthToSpace { block_size: d.size() as usize, layout: layout(d.layout()) }
            }
            Type::Dequantize if self.input(0)?.dtype.is_float() => LayerKind::Cast,
            Type::Dequantize => LayerKind::Dequantize,
            Type::DetectionPostProcess => {
                let d = descriptor!(self, layer_as_detection_post_process);
                self.push(tensors::constant(described(any.layer_as_detection_post_process())?.anchors())?)?;
                LayerKind::DetectionPostProcess(DetectionPostProcess {
                    box_scales: [d.scale_y(), d.scale_x(), d.scale_h(), d.scale_w()],
                    classes: d.classes() as usize,
                    max_detections: d.max_detections() as usize,
                    max_classes_per_detection: d.max_classes_per_detection() as usize,
                    detections_per_class: d.detections_per_class() as usize,
                    score_threshold: d.score_threshold(),
                    iou_threshold: d.iou_threshold(),
                    regular_nms: d.regular_nms(),
                })
            }
            Type::Division => LayerKind::Division,
            Type::ElementwiseBinary => {
                use BinaryOperation::*;
                let operations = [Add, Div, Maximum, Minimum, Mul, Sub, SqDiff, Power, FloorDiv];
                LayerKind::ElementwiseBinary(numbered(
                    &operations,
                    descriptor!(self, layer_as_elementwise_binary).operation(),
                )?)
            }
            Type::ElementwiseUnary => {
                use UnaryOperation::*;
                let operations = [Abs, Rsqrt, Sqrt, Exp, Neg, LogicalNot, Log, Sin, Ceil];
                LayerKind::ElementwiseUnary(numbered(
                    &operations,
                    descriptor!(self, layer_as_elementwise_unary).operation(),
                )?)
            }
            Type::Equal => LayerKind::Comparison(Comparison::Equal),
            Type::Fill => {
                let (output, value) = (self.output()?, descriptor!(self, layer_as_fill).value());
                let stored = match output.quantization {
                    Quantization::PerTensor(affine) => output.dtype.saturate(affine.quantize(value)) as f64,
                    _ => if output.dtype.is_float() { value } else { value.trunc() }.into(),
                };
                self.inputs.clear();
                LayerKind::Fill { shape: output.shape, value: Number(stored) }
            }
            Type::Floor => LayerKind::Floor,
            Type::Gather => {
                let axis = described(any.layer_as_gather())?.descriptor().map_or(0, |d| d.axis());
                LayerKind::Gather { axis: axis_among(rank, axis)?, batch_dims: 0 }
            }
            Type::GatherNd => LayerKind::GatherNd,
            Type::Greater => LayerKind::Comparison(Comparison::Greater),
            Type::InstanceNormalization => {
                let d = descriptor!(self, layer_as_instance_normalization);
                LayerKind::InstanceNormalization {
                    gamma: d.gamma(),
                    beta: d.beta(),
                    epsilon: d.epsilon(),
                    layout: layout(d.layout()),
                }
            }
            Type::L2Normalization => {
                let d = descriptor!(self, layer_as_l2_normalization);
                // Arm NN gives a tensor leading axes up to rank 4, so an NCHW one's channels count from its end.
                ensure!(rank == 4 || d.layout() == fb::Layout::NHWC, "NCHW needs rank 4, found {rank}");
                LayerKind::L2Normalization { epsilon: d.epsilon(), layout: layout(d.layout()) }
            }
            Type::LogicalBinary => {
                let operations = [LogicalOperation::And, LogicalOperation::Or];
                LayerKind::LogicalBinary(numbered(&operations, descriptor!(self, layer_as_logical_binary).operation())?)
            }
            Type::LogSoftmax => {
                let d = descriptor!(self, layer_as_log_softmax);
                LayerKind::LogSoftmax(Softmax { beta: d.beta(), axis: axis_among(rank, d.axis())? })
            }
            Type::Lstm | Type::QLstm | Type::QuantizedLstm | Type::UnidirectionalSequenceLstm => return self.lstm(),
            Type::Maximum => LayerKind::Maximum,
            Type::Mean => {
                let d = descriptor!(self, layer_as_mean);
                LayerKind::Mean(axes(sizes(d.axes()), d.keep_dims(), rank))
            }
            Type::Merge => LayerKind::Merge,
            Type::Minimum => LayerKind::Minimum,
            Type::Multiplication => LayerKind::Multiplication,
            Type::Normalization => {
                let d = descriptor!(self, layer_as_normalization);
                ensure!(!d.local_contrast(), "Arm NN defines no result for LocalContrast");
                let (across_channels, size) = (!d.within_channel(), d.size() as usize | 1);
                LayerKind::Normalization(Normalization {
                    across_channels,
                    size,
                    alpha: d.alpha(),
                    beta: d.beta(),
                    k: d.k(),
                    layout: layout(d.layout()),
                })
            }
            Type::Pad => {
                let d = descriptor!(self, layer_as_pad);
                let value = if self.input(0)?.dtype.is_float() { d.value() } else { d.value().trunc() };
                let modes = [PadMode::Constant(Number(value.into())), PadMode::Reflect, PadMode::Symmetric];
                LayerKind::Pad(Pad { sides: sides(d.sides()), mode: numbered(&modes, d.mode())? })
            }
            Type::Permute => LayerKind::Permute { destinations: sizes(descriptor!(self, layer_as_permute).values()) },
            Type::Prelu => LayerKind::Prelu,
            Type::Quantize => LayerKind::Quantize,
            Type::Rank => LayerKind::Rank,
            Type::Reduce => {
                use ReduceOperation::*;
                let d = descriptor!(self, layer_as_reduce);
                LayerKind::Reduce {
                    operation: numbered(&[Sum, Max, Mean, Min, Prod], d.operation())?,
                    axes: axes(sizes(d.axes()), d.keep_dims(), rank),
                }
            }
            Type::Reshape => {
                // One extent may be -1.
                let mut shape: tensor::Shape = sizes(descriptor!(self, layer_as_reshape).values()).into();
                if let Some(open) = shape.iter().position(|&extent| extent == u32::MAX as usize) {
                    shape[open] = self.input(0)?.shape.count() / shape.with(open, 1).count().max(1);
                }
                LayerKind::Reshape { shape }
            }
            Type::ReverseV2 => LayerKind::ReverseV2 {
                axes: self.take_ints(1)?.into_iter().map(|axis| axis_among(rank, axis)).collect::<Result<_, _>>()?,
            },
            Type::Rsqrt => LayerKind::ElementwiseUnary(UnaryOperation::Rsqrt),
            Type::ScatterNd => self.scatter(descriptor!(self, layer_as_scatter_nd))?,
            Type::Shape => LayerKind::Shape,
            Type::Slice => {
                let d = descriptor!(self, layer_as_slice);
                LayerKind::Slice(Region { origin: sizes(d.begin()), size: sizes(d.size()).into() })
            }
            Type::Softmax => {
                let d = descriptor!(self, layer_as_softmax);
                LayerKind::Softmax(Softmax { beta: d.beta(), axis: axis_among(rank, d.axis())? })
            }
            Type::SpaceToBatchNd => LayerKind::SpaceToBatchNd(blocks(descriptor!(self, layer_as_space_to_batch_nd))),
            Type::SpaceToDepth => {
                let d = descriptor!(self, layer_as_space_to_depth);
                LayerKind::SpaceToDepth { block_size: d.size() as usize, layout: layout(d.layout()) }
            }
            Type::Splitter => {
                let d = descriptor!(self, layer_as_splitter);
                let views = lists(described(d.origins())?.origins()).into_iter().zip(lists(d.sizes()));
                LayerKind::Splitter {
                    views: views.map(|(origin, size)| Region { origin, size: size.into() }).collect(),
                    removed: None,
                }
            }
            Type::Stack => LayerKind::Stack { axis: descriptor!(self, layer_as_stack).axis() as usize },
            Type::StridedSlice => {
                let d = descriptor!(self, layer_as_strided_slice);
                let [begins, ends, strides] =
                    [d.begin(), d.end(), d.stride()].map(|list| list.into_iter().flatten().map(i64::from).collect());
                let (begin_mask, end_mask, ellipsis_mask) = (d.begin_mask(), d.end_mask(), d.ellipsis_mask());
                let (new_axis_mask, shrink_axis_mask) = (d.new_axis_mask(), d.shrink_axis_mask());
                let subscript = Subscript {
                    begins,
                    ends,
                    strides,
                    begin_mask,
                    end_mask,
                    ellipsis_mask,
                    new_axis_mask,
                    shrink_axis_mask,
                };
                LayerKind::StridedSlice(subscript.resolve(&self.input(0)?.shape)?)
            }
            Type::Subtraction => LayerKind::Subtraction,
            Type::Switch => LayerKind::Switch,
            Type::Tile => LayerKind::Tile { multiples: sizes(descriptor!(self, layer_as_tile).values()) },
            Type::Transpose => LayerKind::Transpose { sources: sizes(descriptor!(self, layer_as_transpose).values()) },
            _ => self.windowed()?,
        };
        self.add(kind)
    }

    /// Each input has an origin in the output. They must follow one another along one axis.
    fn concat(&mut self, descriptor: fb::OriginsDescriptor) -> Result<LayerKind, Reason> {
        let mut parts: Vec<_> = lists(descriptor.origins()).into_iter().zip(self.inputs.clone()).collect();
        parts.sort();
        let axis = parts.last().and_then(|(origin, _)| origin.iter().position(|&at| at > 0)).unwrap_or(0);
        let mut next = vec![0; self.input(0)?.shape.rank()];
        for (origin, input) in &parts {
            ensure!(
                *origin == next && parts.len() == self.inputs.len(),
                "its inputs do not follow one another along one axis"
            );
            next.iter_mut()
                .zip(self.network.builder.shape(*input).iter())
                .skip(axis)
                .take(1)
                .for_each(|(at, extent)| *at += extent);
        }
        self.inputs = parts.into_iter().map(|(_, input)| input).collect();
        Ok(LayerKind::Concat { axis })
    }

    /// Without an input, the first operand is the shape of the zeros to start from.
    fn scatter(&mut self, descriptor: fb::ScatterNdDescriptor) -> Result<LayerKind, Reason> {
        use ScatterOperation::*;
        ensure!(!descriptor.has_axis(), "scattering along an axis is not supported");
        if !descriptor.has_input() {
            let (shape, output) = (self.take_ints(0)?.into_iter().map(size).collect::<Result<_, _>>()?, self.output()?);
            let zeros =
                self.add_part(LayerKind::Fill { shape, value: Number(output.zero().into()) }, &[], output.encoding())?;
            self.inputs.insert(0, zeros);
        }
        Ok(LayerKind::ScatterNd(numbered(&[Update, Add, Sub, Max, Min, Mul], descriptor.operation())?))
    }

    /// With channels last, the matrices lie along the two axes before those.
    fn batch_matmul(&mut self, d: fb::BatchMatMulDescriptor) -> Outputs {
        let form = |transposed, adjoint| match (transposed, adjoint) {
            (true, _) => MatrixForm::Transposed,
            (_, true) => MatrixForm::Adjoint,
            _ => MatrixForm::Plain,
        };
        let kind = LayerKind::BatchMatMul(BatchMatMul {
            forms: [form(d.transpose_a(), d.adjoint_a()), form(d.transpose_b(), d.adjoint_b())],
        });
        let layouts = [d.layout_a(), d.layout_b()].map(layout);
        if layouts == [Layout::ChannelsFirst; 2] {
            return self.add(kind);
        }
        let (a, b) = (self.input(0)?, self.input(1)?);
        let rank = a.shape.rank();
        ensure!(
            layouts[0] == layouts[1] && rank >= 4 && b.shape.rank() == rank,
            "its operands must have one layout, and rank 4 or more with channels last"
        );
        let sources: Vec<usize> = (0..rank - 3).chain([rank - 1, rank - 3, rank - 2]).collect();
        for (index, input) in [a, b].iter().enumerate() {
            self.inputs[index] = self.add_part(
                LayerKind::Transpose { sources: sources.clone() },
                &[self.inputs[index]],
                input.encoding(),
            )?;
        }
        self.inputs = vec![self.add_part(kind, &self.inputs.clone(), self.output()?.encoding())?];
        self.add(LayerKind::Permute { destinations: sources })
    }
}

fn activation(descriptor: fb::ActivationDescriptor) -> Result<Activation, Reason> {
    use Activation::*;
    let (a, b) = (descriptor.a(), descriptor.b());
    let functions = [
        Sigmoid,
        Tanh { a, b },
        Linear { a, b },
        Clamp(Bounds::RELU),
        Clamp(Bounds { min: b, max: a }),
        SoftRelu,
        LeakyRelu { alpha: a },
        Abs,
        Sqrt,
        Square,
        Elu { alpha: a },
        HardSwish,
        Gelu { approximate: false },
    ];
    numbered(&functions, descriptor.function())
}

/// No axes mean all.
fn axes(axes: Vec<usize>, keep_dims: bool, rank: usize) -> Axes {
    Axes { axes: if axes.is_empty() { (0..rank).collect() } else { axes }, keep_dims }
}

fn blocks(descriptor: fb::BlocksDescriptor) -> Blocks {
    Blocks { block: sizes(descriptor.block()), sides: sides(descriptor.sides()), layout: layout(descriptor.layout()) }
}

fn sides(list: Option<flatbuffers::Vector<u32>>) -> Vec<[usize; 2]> {
    sizes(list).as_chunks().0.to_vec()
}

fn lists<'a>(
    lists: Option<flatbuffers::Vector<'a, flatbuffers::ForwardsUOffset<fb::ListDescriptor<'a>>>>,
) -> Vec<Vec<usize>> {
    lists.into_iter().flatten().map(|list| sizes(list.values())).collect()
}
