//! Runs that return every layer's result.

use std::collections::HashSet;
use std::sync::Arc;

use runtime::native::{self, Probes};
use runtime::{Options, Port, interpreter, reference};
use tensor::DType;
use tosa_ir::ValueId;

use crate::boundary::Form;
use crate::check::{Pairing, Wiring, computed_slots};
use crate::{Engine, Error, LowerOptions, Model, Runner, Target};

impl Model {
    /// Like [`load_for`](Self::load_for), but a run gives the [`Runner::observed`] tensors after the outputs: the result of each
    /// layer. Of a TOSA graph that does not name layers, it gives the result of each operator.
    pub fn load_observed(&self, target: Option<Target>, engine: Engine, options: &Options) -> Result<Runner, Error> {
        if engine == Engine::Native {
            let graph = self.layers("a native run")?;
            let observed = computed_slots(graph);
            let ports = Port::of_layers(graph, &observed).into_iter().map(|port| (port, Form::Port)).collect();
            let executable = native::load(graph, &Probes { observed, substituted: Vec::new() }, options)?;
            return Ok(Runner::of(self, engine, executable, ports));
        }
        let mut lowering = LowerOptions::default();
        lowering.target = target;
        // The rewrites would merge layers, so they are left out unless the lowering needs them.
        let tosa = match self {
            Self::Layers(graph) => lowering::lower(graph, lowering).ok().map(Arc::new),
            Self::Tosa(_) => None,
        };
        let tosa = tosa.map_or_else(|| self.lower_to_run(target, options), Ok)?;
        tosa.verify().map_err(runtime::LoadError::from)?;
        let wiring = Wiring::new(&tosa);
        let (values, ports): (Vec<ValueId>, _) = match self {
            Self::Layers(graph) => {
                let pairing = Pairing::by_name(graph, &wiring, true);
                let port = |slot| Port { name: graph.name(slot), ty: graph.info(slot).ty() };
                pairing.computed().map(|(slot, root)| (root, (port(slot), pairing.form(root)))).unzip()
            }
            Self::Tosa(_) => {
                let port =
                    |value: ValueId| Port { name: wiring.main[value].name.clone(), ty: wiring.main[value].ty.clone() };
                results(&wiring).into_iter().map(|value| (value, (port(value), Form::Port))).unzip()
            }
        };
        let load = if engine == Engine::Reference { reference::load } else { interpreter::load };
        Ok(Runner::of(self, engine, load(Arc::new(wiring.observing(values)), options)?, ports))
    }
}

/// Those that are named after a layer, which is an operator's location, if any is.
fn results(wiring: &Wiring) -> Vec<ValueId> {
    let main = wiring.main;
    let is_computed = |&value: &ValueId| {
        wiring.producer(value).is_some() && !wiring.is_constant(value) && main[value].ty.dtype != DType::Shape
    };
    let all: Vec<_> = wiring.operators.iter().flat_map(|own| own.outputs.clone()).filter(is_computed).collect();
    let layers: HashSet<&str> = main.operators.iter().filter_map(|own| own.location.as_deref()).collect();
    let is_named = |&value: &ValueId| {
        let name = main[value].name.as_str();
        layers.contains(name) || name.rsplit_once(':').is_some_and(|(layer, _)| layers.contains(layer))
    };
    if all.iter().any(is_named) { all.into_iter().filter(is_named).collect() } else { all }
}
