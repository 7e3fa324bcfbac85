use std::collections::{BTreeMap, HashMap};

use tensor::{Shape, Tensor};

use crate::graph::{Node, output_name};
use crate::{
    Bounds, Encoding, Graph, LayerKind, Parameter, Quantization, Reason, Refusal, Slot, TensorInfo, Variable, ensure,
    infer, refuse,
};

/// A layer that is about to be added.
#[derive(Clone, Debug)]
pub struct NewLayer {
    pub name: String,
    pub kind: LayerKind,
    pub bounds: Bounds,
    /// By output. An output without one is encoded as the layer's type implies, which is mostly like input 0.
    pub encodings: Vec<Encoding>,
    /// The layers that a rewrite has merged into this one.
    pub replaced: Vec<String>,
}

impl NewLayer {
    pub fn new(name: &str, kind: LayerKind) -> Self {
        Self { name: name.into(), kind, bounds: Bounds::NONE, encodings: Vec::new(), replaced: Vec::new() }
    }

    /// One of the layers that another, named `whole`, is made of.
    pub(crate) fn part_of(whole: &str, kind: LayerKind) -> Self {
        Self::new(&format!("{whole}/{}", kind.name()), kind)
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

/// Computes the outputs of a graph that has no inputs, if it can.
pub type Evaluator = fn(&Graph) -> Option<Vec<Tensor>>;

/// Builds a [`Graph`], inferring the outputs of each layer and refusing one whose inputs do not fit it.
#[derive(Clone, Default)]
pub struct Builder {
    graph: Graph,
    /// How often each name was asked for.
    names: HashMap<String, usize>,
    variables: HashMap<String, Variable>,
    /// With the most elements that it may make out of fewer.
    folding: Option<(Evaluator, usize)>,
}

impl Builder {
    /// A builder that turns a layer on constants into constants, if those have at most `growth` elements more.
    pub fn folding(evaluate: Evaluator, growth: usize) -> Self {
        Self { folding: Some((evaluate, growth)), ..Self::default() }
    }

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

    pub fn parameter(&mut self, name: &str, parameter: Parameter) -> Result<Slot, Refusal> {
        self.constant(name, parameter.tensor, parameter.quantization)
    }

    /// Adds a layer and returns its first output.
    pub fn add(&mut self, layer: NewLayer, inputs: &[Slot]) -> Result<Slot, Refusal> {
        let refusal = Refusal {
            layer: layer.name.clone(),
            kind: layer.kind.name().into(),
            reason: Reason("has no output".into()),
        };
        self.add_all(layer, inputs)?.first().copied().ok_or(refusal)
    }

    /// Adds a layer with any number of outputs, and returns them all.
    pub fn add_all(&mut self, layer: NewLayer, inputs: &[Slot]) -> Result<Vec<Slot>, Refusal> {
        let inputs = match (&layer.kind, inputs) {
            (LayerKind::Merge, &[a, b]) => self.merged(a, b),
            _ => Ok(inputs.to_vec()),
        };
        let outputs = inputs.clone().and_then(|inputs| self.infer(&layer, &inputs));
        let inputs = inputs.unwrap_or_default();
        let Some((values, infos)) =
            outputs.as_ref().ok().and_then(|infos| Some((self.fold(&layer, &inputs, infos)?, infos)))
        else {
            return self.push(layer, &inputs, outputs);
        };
        let constant = |(index, (value, info)): (usize, (Tensor, &TensorInfo))| {
            self.constant(&output_name(&layer.name, index), value, info.quantization.clone())
        };
        values.into_iter().zip(infos).enumerate().map(constant).collect()
    }

    pub fn output(&mut self, slot: Slot) {
        self.output_as(self.graph.name(slot), slot);
    }

    pub(crate) fn output_as(&mut self, name: String, slot: Slot) {
        self.graph.push(
            Node { name, kind: LayerKind::Output, bounds: Bounds::NONE, outputs: Vec::new(), replaced: Vec::new() },
            &[slot],
        );
    }

    pub fn shape(&self, slot: Slot) -> &Shape {
        &self.graph.info(slot).shape
    }

    pub fn finish(self) -> Graph {
        self.graph
    }

    fn infer(&mut self, layer: &NewLayer, inputs: &[Slot]) -> Result<Vec<TensorInfo>, Reason> {
        let Bounds { min, max } = layer.bounds;
        ensure!(min <= max, "the activation's bounds {min} and {max} are not in order");
        ensure!(layer.bounds == Bounds::NONE || layer.kind.takes_activation(), "it takes no fused activation");
        for variable in layer.kind.variables() {
            let known = self.variables.entry(variable.name.clone()).or_insert_with(|| variable.clone());
            ensure!(known == variable, "variable {:?} has another type or initial value elsewhere", variable.name);
        }
        let inputs: Vec<_> = inputs.iter().map(|&slot| self.graph.info(slot)).collect();
        infer::outputs(&layer.kind, &inputs, &layer.encodings)
    }

    /// The inputs of a Merge of two tensors that come from the two outputs of a Switch.
    fn merged(&self, a: Slot, b: Slot) -> Result<Vec<Slot>, Reason> {
        // For each layer, the latest first: as bits, which of its outputs `a` depends on, and which `b` does.
        let (mut open, bit) = (BTreeMap::<_, [u8; 2]>::new(), |slot: Slot| 1u8 << slot.index.min(1));
        open.entry(a.layer).or_default()[0] |= bit(a);
        open.entry(b.layer).or_default()[1] |= bit(b);
        while let Some((id, reached)) = open.pop_last() {
            let layer = self.graph.layer(id);
            match (layer.kind, reached) {
                (LayerKind::Switch, [1, 2]) => return Ok(vec![a, b, layer.inputs[1]]),
                (LayerKind::Switch, [2, 1]) => return Ok(vec![b, a, layer.inputs[1]]),
                _ => {}
            }
            for input in layer.inputs {
                let own = open.entry(input.layer).or_default();
                *own = [0, 1].map(|side| own[side] | if reached[side] == 0 { 0 } else { bit(input) });
            }
        }
        refuse!("its inputs are not the two branches of a Switch")
    }

    /// The results of a layer that can be computed now.
    fn fold(&self, layer: &NewLayer, inputs: &[Slot], outputs: &[TensorInfo]) -> Option<Vec<Tensor>> {
        let (evaluate, growth) = self.folding?;
        let inputs: Vec<Parameter> = inputs.iter().map(|&slot| self.graph.parameter(slot)).collect::<Option<_>>()?;
        let limit = inputs.iter().map(|input| input.tensor.shape().count()).sum::<usize>() + growth;
        let is_small = outputs.iter().try_fold(limit, |left, output| left.checked_sub(output.shape.count())).is_some();
        if inputs.is_empty() || !is_small || !layer.kind.graphs().is_empty() || !layer.kind.variables().is_empty() {
            return None;
        }
        evaluate(&Self::on_constants(layer.clone(), inputs).ok()?)
    }

    /// The graph of one layer whose inputs are constants.
    pub fn on_constants(layer: NewLayer, inputs: Vec<Parameter>) -> Result<Graph, Refusal> {
        let mut builder = Self::default();
        let inputs = inputs.into_iter().map(|input| builder.parameter("", input)).collect::<Result<Vec<_>, _>>()?;
        builder.add_all(layer, &inputs)?.into_iter().for_each(|output| builder.output(output));
        Ok(builder.finish())
    }

    fn push(
        &mut self,
        layer: NewLayer,
        inputs: &[Slot],
        outputs: Result<Vec<TensorInfo>, Reason>,
    ) -> Result<Vec<Slot>, Refusal> {
        let NewLayer { name, kind, bounds, replaced, .. } = layer;
        let checked = outputs.and_then(|outputs| outputs.iter().try_for_each(TensorInfo::check).map(|()| outputs));
        let outputs = checked.map_err(|reason| Refusal { layer: name.clone(), kind: kind.name().into(), reason })?;
        let name = self.unique(if name.is_empty() { kind.name().into() } else { name }, outputs.len());
        let id = self.graph.push(Node { name, kind, bounds, outputs, replaced }, inputs);
        Ok(self.graph.layer(id).slots().collect())
    }

    /// A name gets `#2`, `#3` and so on if it is taken, or if that of one of the layer's further `outputs` is.
    fn unique(&mut self, mut name: String, outputs: usize) -> String {
        loop {
            let further: Vec<String> = (1..outputs).map(|index| output_name(&name, index)).collect();
            let is_shadowed = further.iter().any(|name| self.names.contains_key(name));
            let uses = self.names.entry(name.clone()).or_insert(usize::from(is_shadowed));
            *uses += 1;
            if *uses == 1 {
                self.names.extend(further.into_iter().map(|name| (name, 1)));
                return name;
            }
            name = format!("{name}#{uses}");
        }
    }
}
