//! Lowers layer graphs to TOSA 1.0, so that integer results are those of LiteRT's reference kernels, bit for bit.
//!
//! Each family of layers has one file under `mappings/`, written in the vocabulary of `emit/`.
//!
//! # Tensors in the lowered graph
//! The tensor that holds a layer's result has the layer's name, and the layer's operators have that name as their
//! location. TOSA has neither uint8 nor int64. Inside the graph, uint8 is int8 less 128; at its inputs and outputs,
//! it is the same bits as int8. int64 is int32 in both places.

mod emit;
mod mappings;

use std::collections::HashSet;

use emit::Emitter;
use layer_graph::{Graph, Layer, LayerKind, Reason, Refusals, TensorInfo, Visitor};
use mappings::Mapping;
use tensor::DType;
use tosa_ir::verify::Target;
use tosa_ir::{Op, ValueId};

/// How a graph is lowered.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// A stand-in becomes a CUSTOM operator, rather than being refused.
    pub custom_operators: bool,
    /// Only what this takes is used, in the forms that it runs fastest. Results are the same for every target.
    pub target: Option<Target>,
}

/// Lowers a graph, or lists every layer that cannot be lowered exactly.
pub fn lower(graph: &Graph, options: Options) -> Result<tosa_ir::Graph, Refusals> {
    let mut emit = Emitter::new(options);
    lower_region(&mut emit, graph, true)?;
    Ok(emit.finish())
}

/// Fills the emitter's current region. Only the main one has uint8 as its bits.
fn lower_region(emit: &mut Emitter, graph: &Graph, is_main: bool) -> Result<(), Refusals> {
    let boundary = |kind: LayerKind| graph.layers().filter(move |layer| *layer.kind == kind);
    let refused = |layer: &Layer, reason| Refusals(vec![layer.refusal(reason)]);
    // Arm's reference model takes the names of inputs and outputs as a list with commas.
    let name = |layer: &Layer| layer.name.replace(',', "_");

    let (mut ports, mut inputs) = (HashSet::new(), Vec::new());
    for layer in boundary(LayerKind::Input) {
        emit.builder.locate(layer.name);
        let port = emit.builder.input(&name(&layer), layer.output().working_type());
        let is_unsigned = is_main && layer.output().dtype == DType::U8;
        inputs.push(if is_unsigned {
            emit.flip_sign(port, true).map_err(|reason| refused(&layer, reason))?
        } else {
            port
        });
        ports.insert(port);
    }
    let outputs = graph.walk(&mut Lowering { emit, is_part: false }, &inputs)?;
    for (layer, working) in boundary(LayerKind::Output).zip(outputs) {
        emit.builder.locate(layer.name);
        // Every output is a tensor of its own that an operator computes, as consumers expect. It takes no other
        // layer's name away.
        let is_namesake = !ports.contains(&working) && emit.builder.name_of(working) == layer.name;
        let port = if is_main && layer.input(0).dtype == DType::U8 {
            emit.flip_sign(working, false)
        } else if is_namesake {
            Ok(working)
        } else {
            emit.push(Op::Identity, &[working])
        };
        let port = port.map_err(|reason| refused(&layer, reason))?;
        if is_namesake {
            emit.builder.name(working, "");
        }
        emit.builder.name(port, &name(&layer));
        emit.builder.output(port);
        ports.insert(port);
    }
    Ok(())
}

/// Gives each tensor the value that holds its working form.
struct Lowering<'a> {
    emit: &'a mut Emitter,
    /// The graph is one layer's expansion, and so has that layer's location and no names.
    is_part: bool,
}

impl Visitor for Lowering<'_> {
    type Value = ValueId;

    fn visit(&mut self, layer: &Layer, inputs: Vec<ValueId>) -> Result<Vec<ValueId>, Reason> {
        if !self.is_part {
            self.emit.builder.locate(layer.name);
        }
        let values = match layer.expansion()? {
            Some(parts) => parts.walk(&mut Lowering { emit: self.emit, is_part: true }, &inputs)?,
            None => Mapping { emit: self.emit, layer, inputs }.lower()?,
        };
        for (slot, &value) in layer.slots().zip(&values).filter(|_| !self.is_part) {
            self.emit.publish(value, &layer.graph.name(slot));
        }
        Ok(values)
    }

    fn placeholder(&mut self, info: &TensorInfo) -> ValueId {
        self.emit.builder.input("", info.working_type())
    }
}
