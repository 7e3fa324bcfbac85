use std::collections::BTreeSet;

use bytes::Bytes;
use flatbuffers::{ForwardsUOffset, Vector};
use foldhash::HashMap;
use schemas::tosa as fb;
use tensor::{ConstantBudget, DType, Shape, Tensor, TensorType};

use super::attributes;
use super::data::{decode_dtype, unpack};
use crate::verify::rule;
use crate::{Faults, Graph, Op, Operator, Region, RegionId, Value, ValueId, Variable};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("not a TOSA flatbuffer")]
    NotTosa,
    #[error("damaged or truncated TOSA flatbuffer: {}", .0.to_string().lines().next().unwrap_or_default())]
    Damaged(#[from] flatbuffers::InvalidFlatbuffer),
    #[error("the file is TOSA {0}; tosakit reads 1.0, and 1.1 drafts that use only 1.0")]
    Version(String),
    #[error("the graph uses operators that TOSA 1.0 does not have: {0}")]
    LaterOperators(String),
    /// `graph` is what could be read. It is good for finding further faults, and for nothing else.
    #[error("invalid TOSA graph:\n{faults}")]
    Invalid { faults: Faults, graph: Box<Graph> },
}

/// Whether a file says that it is a TOSA flatbuffer.
pub fn is_tosa(file: &[u8]) -> bool {
    file.get(4..8) == Some(fb::GRAPH_IDENTIFIER.as_bytes())
}

/// Reads and verifies a graph. The entry region is the one named `main`, or else the first.
pub fn read(file: &[u8]) -> Result<Graph, Error> {
    read_owned(file.to_vec())
}

/// Like [`read`], without a copy: the graph's constants lie in `file`.
pub fn read_owned(file: Vec<u8>) -> Result<Graph, Error> {
    let file = &Bytes::from(file);
    if !is_tosa(file) {
        return Err(Error::NotTosa);
    }
    // The version is read first because an old file need not fit today's schema.
    check_version(flatbuffers::root::<fb::Stamp>(file)?.version())?;
    let root = fb::root_as_graph_with_opts(&schemas::verifier_options(file.len()), file)?;

    // Some writers make each callee a region, and others a further block of the entry region.
    let mut blocks = Vec::new();
    for region in root.regions().into_iter().flatten() {
        for (index, block) in region.blocks().into_iter().flatten().enumerate() {
            blocks.push((if index == 0 { region.name() } else { block.name() }.unwrap_or_default(), block));
        }
    }
    blocks.sort_by_key(|&(name, _)| name != "main");
    check_operator_set(&blocks)?;
    let block_names = blocks.iter().enumerate().filter_map(|(index, (_, block))| Some((block.name()?, index)));
    let ids: HashMap<&str, usize> = block_names.chain(blocks.iter().enumerate().map(|(i, b)| (b.0, i))).collect();

    let (mut faults, mut budget) = (Faults::default(), ConstantBudget::default());
    let read_block = |&(name, block): &(&str, fb::Block)| {
        let reader = BlockReader {
            file,
            regions: &ids,
            ids: HashMap::default(),
            data: Vec::new(),
            faults: &mut faults,
            budget: &mut budget,
        };
        reader.read(name, block)
    };
    let graph = Graph { regions: blocks.iter().map(read_block).collect() };
    faults.0.extend(graph.verify().err().into_iter().flat_map(|more| more.0));
    match faults.into_result() {
        Ok(()) => Ok(graph),
        Err(faults) => Err(Error::Invalid { faults, graph: Box::new(graph) }),
    }
}

fn check_version(version: fb::Version) -> Result<(), Error> {
    match (version.major(), version.minor(), version.draft()) {
        (1, 0, _) | (1, 1, true) => Ok(()),
        (major, minor, _) => Err(Error::Version(format!("{major}.{minor}.{}", version.patch()))),
    }
}

fn check_operator_set(blocks: &[(&str, fb::Block)]) -> Result<(), Error> {
    let codes = blocks.iter().flat_map(|(_, block)| block.operators()).flatten().map(|operator| operator.op());
    let later: BTreeSet<String> = codes.filter(|&code| code > fb::Op::CONST_SHAPE).map(|c| format!("{c:?}")).collect();
    if later.is_empty() { Ok(()) } else { Err(Error::LaterOperators(Vec::from_iter(later).join(", "))) }
}

/// Reads one block. What it cannot read becomes a fault and a stand-in, so that the rest is still checked.
struct BlockReader<'a> {
    file: &'a Bytes,
    regions: &'a HashMap<&'a str, usize>,
    ids: HashMap<&'a str, ValueId>,
    /// By value.
    data: Vec<&'a [u8]>,
    faults: &'a mut Faults,
    /// Any number of tensors may share the same bytes of the file.
    budget: &'a mut ConstantBudget,
}

impl<'a> BlockReader<'a> {
    fn read(mut self, name: &str, block: fb::Block<'a>) -> Region {
        let mut region = Region { name: name.into(), ..Region::default() };
        // A table that grows reads every name again.
        self.ids.reserve(block.tensors().map_or(0, |own| own.len()) + block.shapes().map_or(0, |own| own.len()));
        for tensor in block.tensors().into_iter().flatten() {
            let name = tensor.name().unwrap_or_default();
            let (value, data) =
                self.faults.at(|| format!("tensor {name:?}"), |f| read_tensor(self.file, tensor, self.budget, f));
            self.declare(&mut region, name, value, data);
        }
        for shape in block.shapes().into_iter().flatten() {
            let name = shape.name().unwrap_or_default();
            let ty = TensorType::new(DType::Shape, [shape.rank() as usize]);
            self.declare(&mut region, name, Value { name: name.into(), ty, variable: None }, bytes(shape.data()));
        }
        for operator in block.operators().into_iter().flatten() {
            let operator = self.operator(&region, operator);
            region.operators.push(operator);
        }
        let (inputs, outputs) = self.faults.at(
            || format!("region {name:?}"),
            |faults| (resolve(&self.ids, block.inputs(), faults), resolve(&self.ids, block.outputs(), faults)),
        );
        Region { inputs, outputs, ..region }
    }

    fn declare(&mut self, region: &mut Region, name: &'a str, value: Value, data: &'a [u8]) {
        self.ids.entry(name).or_insert(ValueId::new(region.values.len()));
        self.data.push(data);
        region.values.push(value);
    }

    fn operator(&mut self, region: &Region, operator: fb::Operator) -> Operator {
        let place = || {
            let result = operator.outputs().and_then(|names| names.iter().next());
            format!("{:?} {:?}", operator.op(), result.unwrap_or_default())
        };
        let known_faults = self.faults.0.len();
        self.faults.at(place, |faults| {
            let inputs = resolve(&self.ids, operator.inputs(), faults);
            let outputs = resolve(&self.ids, operator.outputs(), faults);
            let op = match (operator.op(), &outputs[..]) {
                _ if faults.0.len() > known_faults => None,
                (fb::Op::CONST | fb::Op::CONST_SHAPE, &[value]) => {
                    let data = self.file.slice_ref(self.data[value.index()]);
                    read_data(&region[value].ty, data, self.budget, faults).map(Op::Const)
                }
                (fb::Op::CONST | fb::Op::CONST_SHAPE, _) => {
                    rule!(faults, false, Arity, "gives 1 result, found {}", outputs.len()).and(None)
                }
                _ => {
                    let dtype = inputs.first().map_or(DType::I8, |&value| region[value].ty.dtype);
                    let op =
                        attributes::decode(operator, dtype, |name| self.regions.get(name).copied().map(RegionId::new));
                    op.inspect_err(|detail| _ = rule!(faults, false, Attribute, "{detail}")).ok()
                }
            };
            // MLIR's writer spells out that it knows no location.
            let location =
                operator.location().and_then(|own| own.text()).filter(|&text| !matches!(text, "" | "loc(unknown)"));
            // CUSTOM has no rules of its own, so it defines the results without adding faults.
            let op = op.unwrap_or_else(|| Op::Custom(crate::Custom::default()));
            Operator { op, inputs, outputs, location: location.map(Into::into) }
        })
    }
}

fn bytes(data: Option<Vector<'_, u8>>) -> &[u8] {
    data.map_or(&[], |data| data.bytes())
}

fn read_tensor<'a>(
    file: &'a Bytes,
    tensor: fb::Tensor<'a>,
    budget: &mut ConstantBudget,
    faults: &mut Faults,
) -> (Value, &'a [u8]) {
    let name = tensor.name().unwrap_or_default();
    let dtype = decode_dtype(tensor.dtype());
    rule!(faults, dtype.is_some(), Types, "element type {} is not one of TOSA 1.0", tensor.dtype().0);
    let extents: Vec<i32> = tensor.shape().into_iter().flatten().collect();
    let is_static = !tensor.is_unranked() && extents.iter().all(|&extent| extent >= 0);
    rule!(faults, is_static, Extent, "shape {extents:?} is not static");
    let shape: Shape = extents.iter().map(|&extent| extent.unsigned_abs() as usize).collect();
    let ty = TensorType::new(dtype.unwrap_or(DType::I32), shape);

    let mut data = bytes(tensor.data());
    if tensor.offset() > 1 {
        let external = schemas::external_bytes(file, tensor.offset(), tensor.size());
        rule!(faults, external.is_some(), Data, "the data lies past the end of the file");
        data = external.unwrap_or_default();
    }
    let variable = tensor.variable().then(|| Variable {
        name: tensor.variable_name().filter(|name| !name.is_empty()).unwrap_or(name).into(),
        initial: if data.is_empty() { None } else { read_data(&ty, file.slice_ref(data), budget, faults) },
    });
    (Value { name: name.into(), ty, variable }, data)
}

fn read_data(ty: &TensorType, data: Bytes, budget: &mut ConstantBudget, faults: &mut Faults) -> Option<Tensor> {
    budget.spend(ty).and_then(|()| unpack(ty, data)).inspect_err(|error| _ = rule!(faults, false, Data, "{error}")).ok()
}

fn resolve(
    ids: &HashMap<&str, ValueId>,
    names: Option<Vector<ForwardsUOffset<&str>>>,
    faults: &mut Faults,
) -> Vec<ValueId> {
    let find = |name| {
        let id = ids.get(name).copied();
        rule!(faults, id.is_some(), UnknownName, "{name:?} is not declared").and(id)
    };
    names.into_iter().flatten().filter_map(find).collect()
}
