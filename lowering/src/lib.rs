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

use std::collections::{HashMap, HashSet};

use emit::{Emitter, Lowered};
use layer_graph::{Graph, Layer, LayerKind, Reason, Refusals, Slot, TensorInfo};
use mappings::Mapping;
use tensor::{DType, TensorType};
use tosa_ir::{Op, ValueId};

/// Lowers a graph, or lists every layer that cannot be lowered exactly.
pub fn lower(graph: &Graph) -> Result<tosa_ir::Graph, Refusals> {
    let mut lowering = Lowering { emitter: Emitter::new("main"), values: HashMap::new(), boundary: HashSet::new() };
    graph.try_each_layer(|layer| lowering.add(layer))?;
    Ok(tosa_ir::Graph::new(lowering.emitter.builder.finish()))
}

struct Lowering {
    emitter: Emitter,
    /// Each tensor's working form.
    values: HashMap<Slot, ValueId>,
    /// The values that are inputs or outputs so far.
    boundary: HashSet<ValueId>,
}

impl Lowering {
    fn add(&mut self, layer: &Layer) -> Result<(), Reason> {
        self.emitter.builder.locate(layer.name);
        let inputs: Vec<ValueId> = layer.inputs.iter().map(|slot| self.values[slot]).collect();
        let result = match layer.kind {
            LayerKind::Input => self.input(layer).map(|value| vec![value]),
            LayerKind::Output => return self.output(layer, inputs[0]),
            _ => Mapping { emit: &mut self.emitter, layer, inputs }.lower(),
        };
        // A refused layer still needs values, so that the layers after it can be judged.
        let builder = &mut self.emitter.builder;
        let stand_in = |info: &TensorInfo| builder.input("", working_type(info));
        let values = result.clone().unwrap_or_else(|_| layer.outputs.iter().map(stand_in).collect());
        for (slot, value) in layer.slots().zip(values) {
            if *layer.kind != LayerKind::Input && !builder.is_named(value) && builder.contents(value).is_none() {
                builder.name(value, &layer.graph.name(slot));
            }
            self.values.insert(slot, value);
        }
        result.map(drop)
    }

    fn input(&mut self, layer: &Layer) -> Lowered {
        let value = self.emitter.builder.input(&boundary_name(layer.name), working_type(layer.output()));
        self.boundary.insert(value);
        if layer.output().dtype == DType::U8 { self.emitter.flip_sign(value, true) } else { Ok(value) }
    }

    /// Every output is a tensor of its own that an operator computes, as consumers expect.
    fn output(&mut self, layer: &Layer, working: ValueId) -> Result<(), Reason> {
        let value = if layer.input(0).dtype == DType::U8 {
            self.emitter.flip_sign(working, false)?
        } else if self.boundary.contains(&working) || self.emitter.builder.contents(working).is_some() {
            self.emitter.push(Op::Identity, &[working])?
        } else {
            working
        };
        if !self.boundary.contains(&working) {
            self.emitter.builder.name(working, "");
        }
        self.emitter.builder.name(value, &boundary_name(layer.name));
        self.emitter.builder.output(value);
        self.boundary.insert(value);
        Ok(())
    }
}

/// The type of the TOSA tensor that stands for a layer's tensor.
pub fn working_type(info: &TensorInfo) -> TensorType {
    TensorType::new(info.working_dtype(), &info.shape)
}

/// Arm's reference model takes the names of inputs and outputs as a list with commas.
fn boundary_name(name: &str) -> String {
    name.replace(',', "_")
}
