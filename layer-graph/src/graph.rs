use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;
use tensor::Tensor;

use crate::{Bounds, LayerKind, NewLayer, Parameter, Reason, Refusal, TensorInfo, Variable};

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
    pub replaced: Vec<String>,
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
        let Node { name, kind, bounds, outputs, replaced } = &self.layers[id.0];
        Layer { graph: self, id, name, kind, bounds: *bounds, inputs: inputs.collect(), outputs, replaced }
    }

    /// Every layer, each after those that it reads.
    pub fn layers(&self) -> impl DoubleEndedIterator<Item = Layer<'_>> {
        self.layers.node_indices().map(|index| self.layer(LayerId(index)))
    }

    /// The tensors that a run is given, in order.
    pub fn inputs(&self) -> Vec<Slot> {
        self.layers().filter(|layer| *layer.kind == LayerKind::Input).map(|layer| layer.slot(0)).collect()
    }

    /// The tensors that a run returns, in order.
    pub fn outputs(&self) -> Vec<Slot> {
        self.layers().filter(|layer| *layer.kind == LayerKind::Output).map(|layer| layer.inputs[0]).collect()
    }

    /// Each variable once, in order of first use, with those of the graphs that layers call.
    pub fn variables(&self) -> Vec<&Variable> {
        let mut names = std::collections::HashSet::new();
        self.layers
            .node_weights()
            .flat_map(|node| node.kind.variables())
            .filter(|variable| names.insert(&variable.name))
            .collect()
    }

    /// How often a tensor is read.
    pub fn reads(&self, slot: Slot) -> usize {
        self.readers(slot).count()
    }

    /// The layer of each read of a tensor.
    pub fn readers(&self, slot: Slot) -> impl Iterator<Item = LayerId> {
        let reads = self.layers.edges(slot.layer.0).filter(move |edge| edge.weight().output == slot.index);
        reads.map(|edge| LayerId(edge.target()))
    }

    pub fn info(&self, slot: Slot) -> &TensorInfo {
        &self.layers[slot.layer.0].outputs[slot.index]
    }

    /// A layer's first output has the layer's name, and the others add `:1`, `:2` and so on.
    pub fn name(&self, slot: Slot) -> String {
        output_name(&self.layers[slot.layer.0].name, slot.index)
    }

    /// The elements of a tensor that a `Constant` layer gives.
    pub fn constant(&self, slot: Slot) -> Option<&Tensor> {
        match &self.layers[slot.layer.0].kind {
            LayerKind::Constant(tensor) => Some(tensor),
            _ => None,
        }
    }

    pub(crate) fn parameter(&self, slot: Slot) -> Option<Parameter> {
        Some(Parameter { tensor: self.constant(slot)?.clone(), quantization: self.info(slot).quantization.clone() })
    }
}

pub(crate) fn output_name(layer: &str, index: usize) -> String {
    if index == 0 { layer.into() } else { format!("{layer}:{index}") }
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
    /// The layers that a rewrite has merged into this one.
    pub replaced: &'a [String],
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

    /// An input that must be a constant.
    pub fn parameter(&self, index: usize) -> Result<Parameter, Reason> {
        self.graph.parameter(self.inputs[index]).ok_or_else(|| Reason(format!("input {index} must be a constant")))
    }

    /// The reason to give when no code handles this layer's combination of types.
    pub fn unsupported_types(&self) -> Reason {
        let names = |infos: Vec<&TensorInfo>| infos.iter().map(|info| info.dtype.name()).collect::<Vec<_>>().join(", ");
        let inputs = names((0..self.inputs.len()).map(|index| self.input(index)).collect());
        Reason(format!("types ({inputs}) -> {} are not supported", names(self.outputs.iter().collect())))
    }

    /// A description from which a builder makes this layer again.
    pub fn to_new(&self) -> NewLayer {
        let encodings = self.outputs.iter().map(TensorInfo::encoding).collect();
        NewLayer {
            name: self.name.into(),
            kind: self.kind.clone(),
            bounds: self.bounds,
            encodings,
            replaced: self.replaced.to_vec(),
        }
    }

    /// The terms of a batch normalization as `x * factor + offset`, for each channel.
    pub fn batch_normalization_terms(&self, epsilon: f32) -> Result<[Vec<f64>; 2], Reason> {
        let real = |input| self.parameter(input).map(|parameter| parameter.real().floats());
        let [mean, variance, beta, gamma] = [real(1)?, real(2)?, real(3)?, real(4)?];
        let factors: Vec<f64> = gamma
            .iter()
            .zip(variance)
            .map(|(gamma, variance)| gamma / (variance + f64::from(epsilon)).sqrt())
            .collect();
        let offsets = (0..factors.len()).map(|channel| beta[channel] - mean[channel] * factors[channel]).collect();
        Ok([factors, offsets])
    }

    pub fn refusal(&self, reason: Reason) -> Refusal {
        Refusal { layer: self.name.into(), kind: self.kind.name().into(), reason }
    }
}
