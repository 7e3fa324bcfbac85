use std::collections::HashMap;

use crate::{Graph, Layer, LayerKind, Reason, Refusals, Slot, TensorInfo};

/// Gives each tensor of a graph a value, layer by layer. Lowering, native planning and rewriting are visitors.
///
/// A layer comes with its descriptor, and [`Layer::parameter`] has the constants that it reads.
pub trait Visitor {
    type Value: Clone;

    /// The values of a layer's outputs. Input and Output layers are not visited.
    fn visit(&mut self, layer: &Layer, inputs: Vec<Self::Value>) -> Result<Vec<Self::Value>, Reason>;

    /// A value for an output of a refused layer, so that the layers after it can still be judged.
    fn placeholder(&mut self, info: &TensorInfo) -> Self::Value;
}

impl Graph {
    /// The values of the graph's outputs, given those of its inputs; or every layer that the visitor refuses.
    ///
    /// # Panics
    /// If there are fewer values than inputs.
    pub fn walk<V: Visitor>(&self, visitor: &mut V, inputs: &[V::Value]) -> Result<Vec<V::Value>, Refusals> {
        let mut values: HashMap<Slot, V::Value> = self.inputs().into_iter().zip(inputs.iter().cloned()).collect();
        let (mut outputs, mut refusals) = (Vec::new(), Vec::new());
        for layer in self.layers() {
            let inputs = layer.inputs.iter().map(|slot| values[slot].clone()).collect();
            match layer.kind {
                LayerKind::Input => {}
                LayerKind::Output => outputs.extend(inputs),
                _ => {
                    let results = visitor.visit(&layer, inputs).unwrap_or_else(|reason| {
                        refusals.push(layer.refusal(reason));
                        layer.outputs.iter().map(|info| visitor.placeholder(info)).collect()
                    });
                    values.extend(layer.slots().zip(results));
                }
            }
        }
        if refusals.is_empty() { Ok(outputs) } else { Err(Refusals(refusals)) }
    }
}
