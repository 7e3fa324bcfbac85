//! A wrong layer as a model of its own.

use std::collections::HashMap;

use layer_graph::{Builder, Graph};
use tensor::Tensor;

use super::Results;
use super::compare::Comparison;
use super::findings::Span;

/// All that it takes to see a layer go wrong, without the rest of the network.
#[derive(Clone, Debug)]
pub struct Reproduction {
    /// The layer, and any unmatched ones that lead to it.
    pub layers: Graph,
    /// The operators of the checked graph that stand for those. A dump has none, nor has a part that reads a variable.
    pub tosa: Option<tosa_ir::Graph>,
    /// Inputs on which the layer is wrong.
    pub inputs: Vec<Tensor>,
    /// The right output.
    pub native: Tensor,
    /// The wrong one.
    pub found: Tensor,
}

impl Reproduction {
    pub(super) fn new(
        graph: &Graph,
        span: &Span,
        operands: &Results,
        Comparison { slot, native, found, .. }: Comparison,
        tosa: Option<tosa_ir::Graph>,
    ) -> Option<Self> {
        let (mut builder, mut copies) = (Builder::default(), HashMap::new());
        for &input in &span.inputs {
            copies.insert(input, builder.input(&graph.name(input), graph.info(input).clone()).ok()?);
        }
        for layer in span.layers.iter().map(|&id| graph.layer(id)) {
            let inputs: Vec<_> = layer.inputs.iter().map(|input| copies[input]).collect();
            for (own, copy) in layer.slots().zip(builder.add_all(layer.to_new(), &inputs).ok()?) {
                copies.entry(own).or_insert(copy);
            }
        }
        builder.output(copies[&slot]);
        let inputs = span.inputs.iter().map(|input| operands[input].clone()).collect();
        Some(Self { layers: builder.finish(), tosa, inputs, native, found })
    }
}
