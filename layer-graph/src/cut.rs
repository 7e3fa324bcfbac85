//! The part of a graph between some of its layers.

use std::collections::{HashMap, HashSet};

use crate::{Builder, Graph, Layer, LayerId, LayerKind, Reason, Slot, ensure, refuse};

impl Graph {
    /// The part that starts at the layers named in `from` and ends at those in `until`, both included. Without names
    /// it starts at the graph's inputs, or ends at its outputs.
    ///
    /// A tensor that the part needs from earlier layers becomes an input of the same name. Layers that depend on no
    /// input come along, and so do those that keep the part's variables up to date.
    pub fn cut(&self, from: &[String], until: &[String]) -> Result<Graph, Reason> {
        let (first, last) = (self.named(from)?, self.named(until)?);
        let fed = self.descendants(self.inputs().iter().map(|slot| slot.layer));
        let started = self.descendants(first.iter().map(|layer| layer.id));
        let is_inside = |id: LayerId| first.is_empty() || started.contains(&id);
        if let Some(early) = last.iter().find(|layer| !is_inside(layer.id)) {
            refuse!("layer {:?} does not come after {from:?}", early.name);
        }

        let outputs: Vec<(String, Slot)> = if last.is_empty() {
            let ends = self.layers().filter(|layer| *layer.kind == LayerKind::Output && is_inside(layer.id));
            ends.map(|layer| (layer.name.into(), layer.inputs[0])).collect()
        } else {
            last.iter().flat_map(Layer::results).map(|slot| (self.name(slot), slot)).collect()
        };
        let is_kept =
            |layer: &Layer| *layer.kind != LayerKind::Input && (is_inside(layer.id) || !fed.contains(&layer.id));
        let (kept, mut inputs) = self.needed(outputs.iter().map(|&(_, slot)| slot), is_kept);
        let is_used = |layer: &Layer| kept.contains(&layer.id) || inputs.contains(&layer.slot(0));
        for layer in &first {
            ensure!(is_used(layer), "the end of the part does not depend on layer {:?}", layer.name);
        }
        inputs.sort_unstable();
        inputs.dedup();
        // A layer that writes a variable is kept wherever it stands.
        inputs.retain(|slot| !kept.contains(&slot.layer));

        let (mut builder, mut copies) = (Builder::default(), HashMap::new());
        for slot in inputs {
            copies.insert(slot, builder.input(&self.name(slot), self.info(slot).clone())?);
        }
        for layer in self.layers().filter(|layer| kept.contains(&layer.id)) {
            let inputs: Vec<Slot> = layer.inputs.iter().map(|input| copies[input]).collect();
            copies.extend(layer.slots().zip(builder.add_all(layer.to_new(), &inputs)?));
        }
        outputs.into_iter().for_each(|(name, slot)| builder.output_as(name, copies[&slot]));
        Ok(builder.finish())
    }

    fn named(&self, names: &[String]) -> Result<Vec<Layer<'_>>, Reason> {
        let find = |name: &String| {
            let found = self.layers().find(|layer| layer.name == name && !layer.outputs.is_empty());
            found.ok_or_else(|| Reason(format!("no layer is named {name:?}")))
        };
        names.iter().map(find).collect()
    }

    /// The given layers and all that depend on them.
    fn descendants(&self, layers: impl IntoIterator<Item = LayerId>) -> HashSet<LayerId> {
        let mut found: HashSet<LayerId> = layers.into_iter().collect();
        for layer in self.layers() {
            if layer.inputs.iter().any(|input| found.contains(&input.layer)) {
                found.insert(layer.id);
            }
        }
        found
    }

    /// The layers that `outputs` depend on as far back as they are kept, and the tensors where that stops.
    fn needed(
        &self,
        outputs: impl IntoIterator<Item = Slot>,
        is_kept: impl Fn(&Layer) -> bool,
    ) -> (HashSet<LayerId>, Vec<Slot>) {
        let mut writers: HashMap<&str, Vec<LayerId>> = HashMap::new();
        for layer in self.layers().filter(|layer| !matches!(layer.kind, LayerKind::ReadVariable(_))) {
            for variable in layer.kind.variables() {
                writers.entry(&variable.name).or_default().push(layer.id);
            }
        }
        let (mut kept, mut inputs) = (HashSet::new(), Vec::new());
        let (mut tensors, mut layers) = (Vec::from_iter(outputs), Vec::new());
        loop {
            for slot in tensors.drain(..) {
                if is_kept(&self.layer(slot.layer)) { layers.push(slot.layer) } else { inputs.push(slot) }
            }
            let Some(layer) = layers.pop().map(|id| self.layer(id)) else { return (kept, inputs) };
            if kept.insert(layer.id) {
                let variables = layer.kind.variables().into_iter();
                layers.extend(variables.filter_map(|variable| writers.remove(variable.name.as_str())).flatten());
                tensors.extend(layer.inputs);
            }
        }
    }
}

impl Layer<'_> {
    /// The outputs, other than further ones that only go into variables.
    fn results(&self) -> Vec<Slot> {
        let is_state = |slot: &Slot| {
            let mut readers = self.graph.readers(*slot).map(|id| self.graph.layer(id)).peekable();
            readers.peek().is_some() && readers.all(|layer| matches!(layer.kind, LayerKind::AssignVariable(_)))
        };
        self.slots().filter(|slot| slot.index == 0 || !is_state(slot)).collect()
    }
}
