//! Imports `.armnn` files, of every feature version.

mod layers;
mod recurrent;
mod site;
mod tensors;
mod windows;

use std::collections::HashMap;

use petgraph::graphmap::DiGraphMap;
use petgraph::visit::DfsPostOrder;
use schemas::armnn as fb;

use crate::{Builder, Graph, Reason, Refusal, Slot, refuse};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("not an Arm NN network, or a damaged one")]
    NotArmnn,
    #[error(transparent)]
    Network(#[from] Reason),
    #[error(transparent)]
    Layer(#[from] Refusal),
}

/// The format has no identifier, so a file counts as one if it is whole and has layers.
pub fn is_armnn(file: &[u8]) -> bool {
    root(file).is_some()
}

fn root(file: &[u8]) -> Option<fb::Graph<'_>> {
    let graph = fb::root_as_graph_with_opts(&schemas::verifier_options(file.len()), file).ok()?;
    graph.layers()?.iter().any(|layer| layer.base().is_some()).then_some(graph)
}

/// A layer that cannot be imported becomes a [`StandIn`](crate::StandIn) that holds the reason.
pub fn import(file: &[u8]) -> Result<Graph, Error> {
    let graph = root(file).ok_or(Error::NotArmnn)?;
    let (mut layers, mut reads) = (HashMap::new(), DiGraphMap::<u32, ()>::new());
    for layer in graph.layers().into_iter().flatten() {
        let Some(base) = layer.base() else { refuse!("layer type {} is unknown", layer.layer_type().0) };
        layers.insert(base.index(), (layer, base));
        reads.add_node(base.index());
        for source in base.inputs().into_iter().flatten().filter_map(|input| input.source()) {
            reads.add_edge(base.index(), source.layer(), ());
        }
    }
    let lists_bindings = graph.versions().is_some_and(|versions| versions.lists_bindings() > 0);
    let bound = |ids: Option<flatbuffers::Vector<i32>>, role: fb::Layer| -> Result<Vec<fb::Base>, Reason> {
        let id_of = |layer: fb::AnyLayer| {
            let binding =
                layer.layer_as_input().or(layer.layer_as_output()).filter(|_| layer.layer_type() == role)?.binding()?;
            Some((if lists_bindings { binding.id() } else { binding.base()?.index() as i32 }, binding.base()?.index()))
        };
        let by_id: HashMap<i32, u32> = graph.layers().into_iter().flatten().filter_map(id_of).collect();
        let find = |id| {
            by_id.get(&id).map(|index| layers[index].1).ok_or_else(|| Reason(format!("the file has no {role:?} {id}")))
        };
        ids.into_iter().flatten().map(find).collect()
    };

    let is_old_depthwise = graph.versions().is_none_or(|versions| versions.depthwise_layout() == 0);
    let mut network = Network { builder: Builder::default(), outputs: HashMap::new(), is_old_depthwise };
    for base in bound(graph.inputs(), fb::Layer::Input)? {
        let slot = network.builder.input(base.name().unwrap_or_default(), tensors::declared(base, 0)?)?;
        network.outputs.insert(base.index(), vec![slot]);
    }
    let mut order = DfsPostOrder::empty(&reads);
    for start in reads.nodes() {
        order.move_to(start);
        while let Some(index) = order.next(&reads) {
            match layers.get(&index) {
                Some(&(layer, base)) if !matches!(layer.layer_type(), fb::Layer::Input | fb::Layer::Output) => {
                    network.add(layer, base)?
                }
                _ => {}
            }
        }
    }
    for base in bound(graph.outputs(), fb::Layer::Output)? {
        network.inputs(base)?.into_iter().for_each(|output| network.builder.output(output));
    }
    Ok(network.builder.finish())
}

struct Network {
    builder: Builder,
    /// By the layer's index in the file.
    outputs: HashMap<u32, Vec<Slot>>,
    is_old_depthwise: bool,
}
