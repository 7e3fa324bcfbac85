use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;
use tensor::Tensor;

use crate::{Bounds, LayerKind, Reason, Refusal, Refusals, TensorInfo, refuse};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LayerId(NodeIndex);

/// One output of a layer: the way to refer to a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slot {
    pub layer: LayerId,
    pub index: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    pub name: String,
    pub kind: LayerKind,
    pub bounds: Bounds,
    pub outputs: Vec<TensorInfo>,
}

/// An edge from an output of one layer to an input of another.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Connection {
    output: usize,
    input: usize,
}

/// A network whose shapes and types are all known and consistent. [`Builder`](crate::Builder) makes one.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// A layer is added after those it reads, so index order is an order to run in.
    layers: DiGraph<Node, Connection>,
}

impl Graph {
    pub(crate) fn push(&mut self, node: Node, inputs: &[Slot]) -> LayerId {
        let id = self.layers.add_node(node);
        for (input, slot) in inputs.iter().enumerate() {
            self.layers.add_edge(slot.layer.0, id, Connection { output: slot.index, input });
        }
        LayerId(id)
    }

    pub fn layer(&self, id: LayerId) -> Layer<'_> {
        let mut edges: Vec<_> = self.layers.edges_directed(id.0, Direction::Incoming).collect();
        edges.sort_by_key(|edge| edge.weight().input);
        let inputs = edges.iter().map(|edge| Slot { layer: LayerId(edge.source()), index: edge.weight().output });
        let Node { name, kind, bounds, outputs } = &self.layers[id.0];
        Layer { graph: self, id, name, kind, bounds: *bounds, inputs: inputs.collect(), outputs }
    }

    /// Every layer, each after those that it reads.
    pub fn layers(&self) -> impl Iterator<Item = Layer<'_>> {
        self.layers.node_indices().map(|index| self.layer(LayerId(index)))
    }

    /// Calls `visit` on every layer in order, and gathers all refusals rather than stopping at the first.
    pub fn try_each_layer(&self, mut visit: impl FnMut(&Layer) -> Result<(), Reason>) -> Result<(), Refusals> {
        let refusals: Vec<_> = self.layers().filter_map(|layer| Some(layer.refusal(visit(&layer).err()?))).collect();
        if refusals.is_empty() { Ok(()) } else { Err(Refusals(refusals)) }
    }

    /// The tensors that a run is given, in order.
    pub fn inputs(&self) -> Vec<Slot> {
        self.layers().filter(|layer| *layer.kind == LayerKind::Input).map(|layer| layer.slot(0)).collect()
    }

    /// The tensors that a run returns, in order.
    pub fn outputs(&self) -> Vec<Slot> {
        self.layers().filter(|layer| *layer.kind == LayerKind::Output).map(|layer| layer.inputs[0]).collect()
    }

    pub fn info(&self, slot: Slot) -> &TensorInfo {
        &self.layers[slot.layer.0].outputs[slot.index]
    }

    /// A layer's first output has the layer's name, and the others add `:1`, `:2` and so on.
    pub fn name(&self, slot: Slot) -> String {
        let name = &self.layers[slot.layer.0].name;
        if slot.index == 0 { name.clone() } else { format!("{name}:{}", slot.index) }
    }

    /// The elements of a tensor that a `Constant` layer gives.
    pub fn constant(&self, slot: Slot) -> Option<&Tensor> {
        match &self.layers[slot.layer.0].kind {
            LayerKind::Constant(tensor) => Some(tensor),
            _ => None,
        }
    }
}

impl PartialEq for Graph {
    fn eq(&self, other: &Self) -> bool {
        self.layers.node_weights().eq(other.layers.node_weights())
            && self.layers().map(|layer| layer.inputs).eq(other.layers().map(|layer| layer.inputs))
    }
}

/// A layer in its graph.
#[derive(Clone)]
pub struct Layer<'a> {
    pub graph: &'a Graph,
    pub id: LayerId,
    /// Unique among the layers that have outputs.
    pub name: &'a str,
    pub kind: &'a LayerKind,
    /// The fused activation: what the first output is clamped to.
    pub bounds: Bounds,
    pub inputs: Vec<Slot>,
    pub outputs: &'a [TensorInfo],
}

impl<'a> Layer<'a> {
    pub fn input(&self, index: usize) -> &'a TensorInfo {
        self.graph.info(self.inputs[index])
    }

    /// The first output.
    pub fn output(&self) -> &'a TensorInfo {
        &self.outputs[0]
    }

    pub fn slot(&self, index: usize) -> Slot {
        Slot { layer: self.id, index }
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> + use<> {
        let layer = self.id;
        (0..self.outputs.len()).map(move |index| Slot { layer, index })
    }

    /// The working form of an input that must be a constant.
    pub fn constant(&self, index: usize) -> Result<Tensor, Reason> {
        match self.graph.constant(self.inputs[index]) {
            Some(tensor) => self.input(index).to_working_form(tensor),
            None => refuse!("input {index} must be a constant"),
        }
    }

    /// The reason to give when no code handles this layer's combination of types.
    pub fn unsupported_types(&self) -> Reason {
        let names = |infos: Vec<&TensorInfo>| infos.iter().map(|info| info.dtype.name()).collect::<Vec<_>>().join(", ");
        let inputs = names((0..self.inputs.len()).map(|index| self.input(index)).collect());
        Reason(format!("types ({inputs}) -> {} are not supported", names(self.outputs.iter().collect())))
    }

    fn refusal(&self, reason: Reason) -> Refusal {
        Refusal { layer: self.name.into(), kind: self.kind.name().into(), reason }
    }
}
