use flatbuffers::{FlatBufferBuilder, ForwardsUOffset, Vector, WIPOffset};
use schemas::tosa as fb;
use tensor::{DType, Tensor};

use super::attributes;
use super::data::{aligned_vector, encode_dtype, pack};
use crate::{Graph, Op, Operator, Region, ValueId};

pub use tensor::MAX_CONSTANT_BYTES;

/// Serializes a verified graph within [`MAX_CONSTANT_BYTES`], in the form that every known consumer takes:
/// stamped 1.0.0 and final, without a software version, and with every list present even when empty.
pub fn write(graph: &Graph) -> Vec<u8> {
    let b = &mut FlatBufferBuilder::with_capacity(graph.constant_bytes() + (1 << 16));
    let regions: Vec<_> = graph.regions.iter().map(|region| write_region(b, graph, region)).collect();
    let regions = Some(b.create_vector(&regions));
    let version = Some(fb::Version::create(b, &fb::VersionArgs { major: 1, minor: 0, patch: 0, draft: false }));
    let root = fb::Graph::create(b, &fb::GraphArgs { version, regions });
    fb::finish_graph_buffer(b, root);
    b.finished_data().to_vec()
}

impl Graph {
    /// The bytes of all constants and initial values.
    pub fn constant_bytes(&self) -> usize {
        self.regions.iter().flat_map(stored_data).flatten().map(|tensor| tensor.bytes().len()).sum()
    }
}

/// What the file holds for each value.
fn stored_data(region: &Region) -> Vec<Option<&Tensor>> {
    let mut data: Vec<_> = region.values.iter().map(|value| value.variable.as_ref()?.initial.as_ref()).collect();
    for operator in &region.operators {
        if let Op::Const(tensor) = &operator.op {
            data[operator.outputs[0].index()] = Some(tensor);
        }
    }
    data
}

fn write_region<'a>(b: &mut FlatBufferBuilder<'a>, graph: &Graph, region: &Region) -> WIPOffset<fb::Region<'a>> {
    let (listed, stored) = (region.listed_values(), stored_data(region));
    let mut names = vec![WIPOffset::new(0); region.values.len()];
    listed.iter().for_each(|&id| names[id.index()] = b.create_string(&region[id].name));
    let (mut tensors, mut shapes) = (Vec::new(), Vec::new());
    for id in listed {
        let (value, name) = (&region[id], Some(names[id.index()]));
        let data = Some(aligned_vector(b, &stored[id.index()].map(pack).unwrap_or_default()));
        if value.ty.dtype == DType::Shape {
            shapes.push(fb::Shape::create(b, &fb::ShapeArgs { name, rank: value.ty.shape.count() as u32, data }));
        } else {
            let args = fb::TensorArgs {
                name,
                data,
                shape: Some(b.create_vector_from_iter(value.ty.shape.iter().map(|&extent| extent as i32))),
                dtype: encode_dtype(value.ty.dtype),
                variable: value.variable.is_some(),
                variable_name: value.variable.as_ref().map(|variable| b.create_string(&variable.name)),
                ..Default::default()
            };
            tensors.push(fb::Tensor::create(b, &args));
        }
    }
    let operators: Vec<_> = region.operators.iter().map(|op| write_operator(b, graph, region, op, &names)).collect();

    let name = Some(b.create_string(&region.name));
    let args = fb::BlockArgs {
        name,
        operators: Some(b.create_vector(&operators)),
        tensors: Some(b.create_vector(&tensors)),
        inputs: write_names(b, &region.inputs, &names),
        outputs: write_names(b, &region.outputs, &names),
        shapes: Some(b.create_vector(&shapes)),
    };
    let block = fb::Block::create(b, &args);
    let blocks = Some(b.create_vector(&[block]));
    fb::Region::create(b, &fb::RegionArgs { name, blocks })
}

fn write_operator<'a>(
    b: &mut FlatBufferBuilder<'a>,
    graph: &Graph,
    region: &Region,
    operator: &Operator,
    names: &[WIPOffset<&'a str>],
) -> WIPOffset<fb::Operator<'a>> {
    let op = attributes::opcode(&operator.op);
    let dtype = operator.outputs.first().map_or(DType::Bool, |&value| region[value].ty.dtype);
    let location = operator.location.as_ref().filter(|text| !text.is_empty()).map(|text| {
        let text = Some(b.create_shared_string(text));
        fb::Location::create(b, &fb::LocationArgs { text })
    });
    let args = fb::OperatorArgs {
        op,
        attribute_type: fb::Attribute(op.0 as u8),
        attribute: Some(attributes::encode(b, graph, &operator.op, dtype)),
        inputs: write_names(b, &operator.inputs, names),
        outputs: write_names(b, &operator.outputs, names),
        location,
    };
    fb::Operator::create(b, &args)
}

fn write_names<'a>(
    b: &mut FlatBufferBuilder<'a>,
    values: &[ValueId],
    names: &[WIPOffset<&'a str>],
) -> Option<WIPOffset<Vector<'a, ForwardsUOffset<&'a str>>>> {
    Some(b.create_vector_from_iter(values.iter().map(|value| names[value.index()])))
}
