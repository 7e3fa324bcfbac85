//! Writes `.armnn` files.

use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, WIPOffset, field_index_to_field_offset};
use schemas::armnn as fb;
use tensor::Window;
use tosakit::DType;
use tosakit::layers::{LayerKind as Kind, *};

use Field::Absent;

/// A field of a table, in the order of `schemas/armnn.fbs`.
#[derive(Clone)]
enum Field {
    Absent,
    Byte(u8),
    Word(u32),
    Connection(fb::Connection),
    Text(String),
    Bytes(Vec<u8>),
    Words(Vec<u32>),
    Table(Vec<Field>),
    Tables(Vec<Field>),
}

/// `table![field, ...]`, of anything that converts to a [`Field`]
macro_rules! table {
    ($($field:expr),*) => { Field::Table(vec![$(Field::from($field)),*]) };
}

macro_rules! field_from {
    ($($value:ident: $ty:ty => $field:expr,)*) => {
        $(impl From<$ty> for Field {
            fn from($value: $ty) -> Self {
                $field
            }
        })*
    };
}

field_from! {
    flag: bool => Self::Byte(flag.into()),
    number: u8 => Self::Byte(number),
    size: usize => Self::Word(size as u32),
    real: f32 => Self::Word(real.to_bits()),
    sizes: &[usize] => Self::Words(sizes.iter().map(|&size| size as u32).collect()),
    layout: Layout => Self::Byte((layout == Layout::ChannelsFirst).into()),
}

impl Field {
    fn store(&self, builder: &mut FlatBufferBuilder) -> Option<WIPOffset<UnionWIPOffset>> {
        Some(match self {
            Self::Bytes(bytes) => builder.create_vector(bytes).as_union_value(),
            Self::Text(text) => builder.create_string(text).as_union_value(),
            Self::Words(words) => builder.create_vector(words).as_union_value(),
            Self::Tables(tables) => {
                let tables: Vec<_> = tables.iter().filter_map(|table| table.store(builder)).collect();
                builder.create_vector(&tables).as_union_value()
            }
            Self::Table(fields) => {
                let stored: Vec<_> = fields.iter().map(|field| field.store(builder)).collect();
                let start = builder.start_table();
                for (index, (field, stored)) in fields.iter().zip(stored).enumerate() {
                    let slot = field_index_to_field_offset(index as u16);
                    match (field, stored) {
                        (&Self::Byte(byte), _) => builder.push_slot_always(slot, byte),
                        (&Self::Word(word), _) => builder.push_slot_always(slot, word),
                        (Self::Connection(connection), _) => builder.push_slot_always(slot, connection),
                        (_, Some(offset)) => builder.push_slot_always(slot, offset),
                        (_, None) => {}
                    }
                }
                builder.end_table(start).as_union_value()
            }
            _ => return None,
        })
    }
}

/// The graph as a file, if Arm NN has all its layers. Without `declares_shapes`, only inputs and constants have one.
///
/// The file has the graph's types, shapes and windows, but takes the first of any choice of functions.
pub fn write(graph: &Graph, declares_shapes: bool) -> Option<Vec<u8>> {
    let ids: Vec<LayerId> = graph.layers().map(|layer| layer.id).collect();
    let index = |id| ids.iter().position(|&own| own == id).unwrap();
    let any_layer = |layer: Layer| {
        let input = |(at, slot): (usize, &Slot)| {
            let output = outputs_in_order(&graph.layer(slot.layer)).iter().rposition(|&own| own == slot.index);
            table![at, Field::Connection(fb::Connection::new(index(slot.layer) as u32, output.unwrap_or(0) as u32))]
        };
        let output = |(at, own): (usize, usize)| {
            table![at, info(&layer.outputs[own], declares_shapes || layer.inputs.is_empty())]
        };
        let inputs = Field::Tables(layer.inputs[..connected(&layer)].iter().enumerate().map(input).collect());
        let outputs = Field::Tables(outputs_in_order(&layer).into_iter().enumerate().map(output).collect());
        let base = table![index(layer.id), Field::Text(layer.name.into()), Absent, inputs, outputs];
        let ty = fb::Layer::ENUM_VALUES.iter().find(|ty| ty.variant_name() == Some(layer.kind.name()))?;
        Some(match layer.kind {
            Kind::Input | Kind::Output => table![ty.0, table![table![base]]],
            _ => table![ty.0, joined(table![base], described(&layer)?)],
        })
    };
    let bound = |kind: Kind| {
        Field::Words(graph.layers().filter(|layer| *layer.kind == kind).map(|layer| index(layer.id) as u32).collect())
    };
    let layers = Field::Tables(graph.layers().map(any_layer).collect::<Option<_>>()?);
    let root = table![layers, bound(Kind::Input), bound(Kind::Output), table![0usize, 1usize]];
    let mut builder = FlatBufferBuilder::new();
    let root = root.store(&mut builder)?;
    builder.finish_minimal(root);
    Some(builder.finished_data().to_vec())
}

/// The fields after a layer's base.
fn described(layer: &Layer) -> Option<Field> {
    let origins = |origins: Vec<Field>| table![Absent, Absent, Absent, Field::Tables(origins)];
    let is_time_major = matches!(layer.kind, Kind::UnidirectionalSequenceLstm { time_major: true, .. });
    let descriptor = match layer.kind {
        Kind::Activation(_) => table![0u8, 1.0, -1.0],
        Kind::ArgMinMax { axis, .. } => table![true, *axis],
        Kind::BatchMatMul(_) => table![false, false, false, false, Layout::ChannelsFirst, Layout::ChannelsFirst],
        &Kind::BatchNormalization { epsilon, layout } => table![epsilon, layout],
        Kind::BatchToSpaceNd(own) | Kind::SpaceToBatchNd(own) => {
            table![&own.block[..], own.sides.as_flattened(), own.layout]
        }
        Kind::ChannelShuffle { groups, axis } => table![*axis, *groups],
        Kind::Comparison(_) | Kind::ElementwiseBinary(_) | Kind::ElementwiseUnary(_) | Kind::LogicalBinary(_) => {
            table![0u8]
        }
        &Kind::Concat { axis } => {
            let mut origin = vec![0; layer.output().shape.rank()];
            let next = |input| {
                let own = table![&origin[..]];
                origin[axis] += layer.input(input).shape[axis];
                own
            };
            origins((0..layer.inputs.len()).map(next).collect())
        }
        Kind::Constant(tensor) => {
            constant(&Parameter { tensor: tensor.clone(), quantization: layer.output().quantization.clone() })
        }
        Kind::Convolution2d(own) | Kind::DepthwiseConvolution2d(own) => {
            joined(sliding(&own.axes, true), table![true, own.layout])
        }
        Kind::Convolution3d(own) => joined(sliding(&own.axes, true), table![true, own.layout]),
        Kind::DepthToSpace { block_size, layout } | Kind::SpaceToDepth { block_size, layout } => {
            table![*block_size, *layout]
        }
        Kind::DetectionPostProcess(own) => joined(
            table![own.max_detections, own.max_classes_per_detection, own.detections_per_class, own.score_threshold],
            table![own.iou_threshold, own.classes, own.regular_nms, 10.0, 10.0, 5.0, 5.0],
        ),
        Kind::Fill { .. } => table![1.0],
        Kind::FullyConnected(own) => table![true, own.transposed_weights],
        Kind::Gather { axis, .. } | Kind::Stack { axis } => table![*axis],
        &Kind::InstanceNormalization { gamma, beta, epsilon, layout } => table![gamma, beta, epsilon, layout],
        &Kind::L2Normalization { epsilon, layout } => table![layout, epsilon],
        Kind::LogSoftmax(own) | Kind::Softmax(own) => table![own.beta, own.axis],
        Kind::Lstm(_) | Kind::UnidirectionalSequenceLstm { .. } => {
            table![4usize, 0.8, 0.4, Absent, Absent, Absent, Absent, is_time_major]
        }
        Kind::Mean(own) => table![&own.axes[..], own.keep_dims],
        Kind::Normalization(own) => {
            table![!own.across_channels, false, own.size, own.alpha, own.beta, own.k, own.layout]
        }
        Kind::Pad(own) => table![own.sides.as_flattened(), 0.0, 0u8],
        Kind::Permute { destinations: list } | Kind::Tile { multiples: list } | Kind::Transpose { sources: list } => {
            table![&list[..]]
        }
        Kind::Pooling2d(own) => pooling(own),
        Kind::Pooling3d(own) => pooling(own),
        Kind::QLstm(_) => {
            let hidden = layer.output().working_affine().ok()?;
            table![
                Absent,
                Absent,
                Absent,
                Absent,
                0.8,
                0.4,
                3e-4,
                3e-4,
                3e-4,
                3e-4,
                hidden.zero_point as usize,
                hidden.scale
            ]
        }
        Kind::QuantizedLstm(cell) => return Some(table![lstm(layer.kind, cell)]),
        Kind::Reduce { axes, .. } => table![axes.keep_dims, &axes.axes[..], 0u8],
        Kind::Reshape { shape } => table![&shape[..]],
        Kind::Resize(own) => {
            table![own.size[0], own.size[1], true, own.layout, own.align_corners, own.half_pixel_centers]
        }
        // Its axes would have to be an input.
        Kind::ReverseV2 { .. } => return None,
        Kind::ScatterNd(_) => table![0u8, true],
        Kind::Slice(region) => table![&region.origin[..], &region.size[..]],
        Kind::Splitter { views, .. } => {
            let (starts, sizes) = views.iter().map(|view| (table![&view.origin[..]], table![&view.size[..]])).unzip();
            table![origins(starts), Field::Tables(sizes)]
        }
        Kind::StridedSlice(own) => {
            let steps = Field::Words(own.steps.iter().map(|&step| step as u32).collect());
            table![&own.region.origin[..], &own.region.size[..], steps, 0usize, 15usize, 0usize, 0usize, 0usize]
        }
        Kind::TransposeConvolution2d(TransposeConvolution2d { convolution, .. }) => {
            joined(sliding(&convolution.axes, false), table![true, convolution.layout])
        }
        _ => table![],
    };
    let held = (connected(layer)..layer.inputs.len()).map(|input| Some(constant(&layer.parameter(input).ok()?)));
    let cell = layer.kind.lstm().map(|cell| Some(lstm(layer.kind, cell)));
    Some(joined(table![descriptor], Field::Table(held.chain(cell).collect::<Option<_>>()?)))
}

/// Arm NN's LSTMs give their states first, and one gives scratch memory before those.
fn outputs_in_order(layer: &Layer) -> Vec<usize> {
    match layer.kind {
        Kind::Lstm(_) => vec![0, 1, 2, 0],
        Kind::QLstm(_) | Kind::UnidirectionalSequenceLstm { .. } => vec![1, 2, 0],
        _ => (0..layer.outputs.len()).collect(),
    }
}

/// How many inputs are connected to the layer. It holds the others itself.
fn connected(layer: &Layer) -> usize {
    match layer.kind {
        Kind::BatchNormalization { .. } | Kind::TransposeConvolution2d(_) => 1,
        Kind::DetectionPostProcess(_) => 2,
        _ => layer.inputs.len(),
    }
}

fn joined(first: Field, second: Field) -> Field {
    let (Field::Table(first), Field::Table(second)) = (first, second) else { unreachable!("only tables are joined") };
    Field::Table([first, second].concat())
}

/// Padding, strides and perhaps dilations, each from the innermost axis.
fn sliding(axes: &[Sliding], dilates: bool) -> Field {
    let axes = axes.iter().rev();
    let sizes = axes.clone().flat_map(|axis| axis.padding).chain(axes.clone().map(|axis| axis.stride));
    Field::Table(sizes.chain(axes.filter(|_| dilates).map(|axis| axis.dilation)).map(Field::from).collect())
}

fn pooling<const N: usize>(own: &Pooling<[Window; N]>) -> Field {
    let axes = own.windows.iter().rev();
    let sizes = axes.clone().flat_map(|axis| [axis.before, axis.after]).chain(axes.clone().map(|axis| axis.size));
    let sizes = Field::Table(sizes.chain(axes.map(|axis| axis.stride)).map(Field::from).collect());
    joined(joined(table![own.algorithm as u8], sizes), table![own.rounds_up, !own.counts_padding, own.layout])
}

/// The weights and biases of the gates, without peepholes, normalization or a projection.
fn lstm(kind: &Kind, cell: &Lstm) -> Field {
    let parts: [fn(&Gate) -> Parameter; 3] =
        [|gate| gate.input_weights.clone(), |gate| gate.recurrent_weights.clone(), |gate| gate.bias.clone().into()];
    let input_gate = cell.input_gate.iter().filter(|_| matches!(kind, Kind::QuantizedLstm(_)));
    let gates = input_gate.chain([&cell.forget_gate, &cell.cell_gate, &cell.output_gate]);
    Field::Table(parts.iter().flat_map(|part| gates.clone().map(|gate| constant(&part(gate)))).collect())
}

fn constant(Parameter { tensor, quantization }: &Parameter) -> Field {
    let own = TensorInfo { dtype: tensor.dtype(), shape: tensor.shape().clone(), quantization: quantization.clone() };
    table![info(&own, true), fb::Words::Bytes.0, table![Field::Bytes(tensor.bytes().into())]]
}

fn info(info: &TensorInfo, declares_shape: bool) -> Field {
    let dtype = match info.dtype {
        DType::Bool => fb::DataType::BOOL,
        DType::U8 => fb::DataType::U8,
        DType::I8 => fb::DataType::I8,
        DType::I16 => fb::DataType::I16,
        DType::I32 => fb::DataType::I32,
        DType::F16 => fb::DataType::F16,
        DType::F32 => fb::DataType::F32,
        _ => fb::DataType::I64,
    };
    let (axis, channels) = match &info.quantization {
        Quantization::None => (0, &[][..]),
        Quantization::PerTensor(affine) => (0, std::slice::from_ref(affine)),
        Quantization::PerAxis { axis, channels } => (*axis, &channels[..]),
    };
    let scales = Field::Words(channels.iter().map(|channel| channel.scale.to_bits()).collect());
    table![&info.shape[..], dtype.0 as u8, 0.0, info.zero() as usize, scales, axis, usize::from(declares_shape)]
}
