use std::collections::HashMap;

use tensor::{Shape, Tensor};

use crate::graph::Node;
use crate::{Bounds, Encoding, Graph, LayerKind, Quantization, Reason, Refusal, Slot, TensorInfo, ensure, infer};

/// A layer that is about to be added.
#[derive(Clone, Debug)]
pub struct NewLayer {
    pub name: String,
    pub kind: LayerKind,
    pub bounds: Bounds,
    /// By output. An output without one is encoded as the layer's type implies, which is mostly like input 0.
    pub encodings: Vec<Encoding>,
}

impl NewLayer {
    pub fn new(name: &str, kind: LayerKind) -> Self {
        Self { name: name.into(), kind, bounds: Bounds::NONE, encodings: Vec::new() }
    }

    /// Fuses an activation.
    pub fn clamped(self, bounds: Bounds) -> Self {
        Self { bounds, ..self }
    }

    /// Sets the type and quantization of the next output.
    pub fn encoded(mut self, encoding: impl Into<Encoding>) -> Self {
        self.encodings.push(encoding.into());
        self
    }
}

/// Builds a [`Graph`], inferring the outputs of each layer and refusing one whose inputs do not fit it.
#[derive(Default)]
pub struct Builder {
    graph: Graph,
    /// How often each name was asked for.
    names: HashMap<String, usize>,
}

impl Builder {
    /// The layers so far.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    pub fn input(&mut self, name: &str, info: TensorInfo) -> Result<Slot, Refusal> {
        let layer = NewLayer::new(name, LayerKind::Input);
        Ok(self.push(layer, &[], Ok(vec![info]))?[0])
    }

    pub fn constant(&mut self, name: &str, tensor: Tensor, quantization: Quantization) -> Result<Slot, Refusal> {
        let encoding = Encoding { dtype: tensor.dtype(), quantization };
        self.add(NewLayer::new(name, LayerKind::Constant(tensor)).encoded(encoding), &[])
    }

    /// Adds a layer and returns its first output.
    pub fn add(&mut self, layer: NewLayer, inputs: &[Slot]) -> Result<Slot, Refusal> {
        let outputs = self.infer(&layer, inputs).and_then(|outputs| {
            ensure!(!outputs.is_empty(), "has no output");
            Ok(outputs)
        });
        Ok(self.push(layer, inputs, outputs)?[0])
    }

    /// Adds a layer with any number of outputs, and returns them all.
    pub fn add_all(&mut self, layer: NewLayer, inputs: &[Slot]) -> Result<Vec<Slot>, Refusal> {
        let outputs = self.infer(&layer, inputs);
        self.push(layer, inputs, outputs)
    }

    pub fn output(&mut self, slot: Slot) {
        let name = self.graph.name(slot);
        self.graph.push(Node { name, kind: LayerKind::Output, bounds: Bounds::NONE, outputs: Vec::new() }, &[slot]);
    }

    pub fn shape(&self, slot: Slot) -> &Shape {
        &self.graph.info(slot).shape
    }

    pub fn finish(self) -> Graph {
        self.graph
    }

    fn infer(&self, layer: &NewLayer, inputs: &[Slot]) -> Result<Vec<TensorInfo>, Reason> {
        let Bounds { min, max } = layer.bounds;
        ensure!(min <= max, "the activation's bounds {min} and {max} are not in order");
        let inputs: Vec<_> = inputs.iter().map(|&slot| self.graph.info(slot)).collect();
        infer::outputs(&layer.kind, &inputs, &layer.encodings)
    }

    fn push(
        &mut self,
        layer: NewLayer,
        inputs: &[Slot],
        outputs: Result<Vec<TensorInfo>, Reason>,
    ) -> Result<Vec<Slot>, Refusal> {
        let NewLayer { name, kind, bounds, .. } = layer;
        let checked = outputs.and_then(|outputs| outputs.iter().try_for_each(TensorInfo::check).map(|()| outputs));
        let outputs = checked.map_err(|reason| Refusal { layer: name.clone(), kind: kind.name().into(), reason })?;
        let name = self.unique(if name.is_empty() { kind.name().into() } else { name });
        let id = self.graph.push(Node { name, kind, bounds, outputs }, inputs);
        Ok(self.graph.layer(id).slots().collect())
    }

    /// A repeated name gets `#2`, `#3` and so on.
    fn unique(&mut self, mut name: String) -> String {
        loop {
            let uses = self.names.entry(name.clone()).or_default();
            *uses += 1;
            if *uses == 1 {
                return name;
            }
            name = format!("{name}#{uses}");
        }
    }
}
