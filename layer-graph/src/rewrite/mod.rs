//! Rewrites that make a graph leaner. None changes an integer result, and a tensor that keeps its name keeps its value.

mod fusion;
mod movement;

use std::collections::HashSet;

use crate::{Builder, Evaluator, Graph, Layer, LayerId, LayerKind, NewLayer, Reason, Slot, TensorInfo, Visitor};

/// The elements that folding a layer may add to a graph's constants.
const FOLDING_GROWTH: usize = 1024;

/// A rule gets a layer whose inputs are in the new graph, and says whether it changed them or the layer.
type Rule = fn(&mut Builder, &mut Rewritten) -> Result<bool, Reason>;

const RULES: [Rule; 5] = [
    movement::join_moves,
    movement::drop_broadcast,
    fusion::fold_pad,
    fusion::fuse_batch_normalization,
    movement::sink_transposes,
];

/// A layer on its way into the new graph.
struct Rewritten<'a> {
    /// As it is in the old one.
    old: &'a Layer<'a>,
    new: NewLayer,
    inputs: Vec<Slot>,
}

impl Rewritten<'_> {
    /// Reads past the layer that gives input `index`, and remembers it.
    fn absorb(&mut self, index: usize, producer: &Layer) {
        self.inputs[index] = producer.inputs[0];
        self.new.replaced.extend(producer.replaced.iter().cloned().chain([producer.name.into()]));
    }
}

impl Graph {
    /// The graph with layers on constants folded by `evaluate`, with paddings and batch normalizations inside their
    /// convolutions, and without needless moves. Layers that no output or variable depends on are dropped.
    pub fn optimized(&self, evaluate: Evaluator) -> Graph {
        // What is left of one pass's transpositions shows the next which layers are neighbours.
        let pass = |graph: &Graph| graph.rewritten(Builder::folding(evaluate, FOLDING_GROWTH), true);
        let passes = pass(self).and_then(|graph| pass(&graph)?.rewritten(Builder::default(), false));
        // What stops a rewrite also stops the backends, which will say why.
        passes.unwrap_or_else(|| self.clone())
    }

    fn rewritten(&self, mut builder: Builder, applies_rules: bool) -> Option<Graph> {
        let inputs = self
            .inputs()
            .into_iter()
            .map(|slot| builder.input(&self.name(slot), self.info(slot).clone()).ok().map(Some));
        let inputs: Vec<_> = inputs.collect::<Option<_>>()?;
        let outputs = self
            .walk(&mut Rewriter { builder: &mut builder, live: self.live_layers(), applies_rules }, &inputs)
            .ok()?;
        for (layer, slot) in self.layers().filter(|layer| *layer.kind == LayerKind::Output).zip(outputs) {
            builder.output_as(layer.name.into(), slot?);
        }
        Some(builder.finish())
    }

    fn live_layers(&self) -> HashSet<LayerId> {
        let mut live = HashSet::new();
        for layer in self.layers().rev() {
            let has_effect =
                matches!(layer.kind, LayerKind::Output | LayerKind::StandIn(_)) || !layer.kind.variables().is_empty();
            if has_effect || live.contains(&layer.id) {
                live.extend(layer.inputs.iter().map(|input| input.layer).chain([layer.id]));
            }
        }
        live
    }
}

struct Rewriter<'a> {
    builder: &'a mut Builder,
    live: HashSet<LayerId>,
    applies_rules: bool,
}

impl Visitor for Rewriter<'_> {
    /// None for a tensor that is dropped.
    type Value = Option<Slot>;

    fn visit(&mut self, layer: &Layer, inputs: Vec<Option<Slot>>) -> Result<Vec<Option<Slot>>, Reason> {
        let Some(known) = inputs.iter().copied().collect::<Option<Vec<_>>>().filter(|_| self.live.contains(&layer.id))
        else {
            return Ok(vec![None; layer.outputs.len()]);
        };
        let mut layer = Rewritten { old: layer, new: layer.to_new(), inputs: known };
        if self.applies_rules {
            if let Some(parts) = layer.old.expansion()? {
                let mut rewriter = Rewriter { builder: self.builder, live: parts.live_layers(), applies_rules: true };
                return Ok(parts.walk(&mut rewriter, &inputs)?);
            }
            for rule in RULES {
                if rule(self.builder, &mut layer)? {
                    break;
                }
            }
            if movement::is_identity(self.builder, &layer) {
                return Ok(vec![Some(layer.inputs[0])]);
            }
        }
        Ok(self.builder.add_all(layer.new, &layer.inputs)?.into_iter().map(Some).collect())
    }

    fn placeholder(&mut self, _: &TensorInfo) -> Option<Slot> {
        None
    }
}
