//! Shows that a TOSA graph computes what a model's layers compute, or finds the first layer where it does not.
//!
//! Each input goes through two passes. One uses plans that keep every layer's result, to locate a difference. The
//! other uses the very plans of an ordinary run, since keeping results changes what can be fused. The first runs the
//! layers natively as they are, so it checks the graph's rewrites too.

mod compare;

use std::collections::HashMap;
use std::sync::Arc;

pub use compare::Difference;
use layer_graph::{Graph, Layer, LayerKind, Slot};
use runtime::native::{self, Probes};
use runtime::{Options, Port, Session, interpreter};
use serde::Serialize;
use tensor::Tensor;
use tosa_ir::{ValueId, flatbuffer};

use crate::{Error, Model, boundary};

/// What [`Model::check`] compares, and how closely.
#[derive(Clone)]
pub struct CheckOptions {
    /// The graph to check, instead of the model's own lowering. Its tensors are matched to layers by name.
    pub tosa: Option<Arc<tosa_ir::Graph>>,
    /// The inputs of each trial. If there are none, `trials` sets are drawn from `seed`.
    pub inputs: Vec<Vec<Tensor>>,
    pub trials: usize,
    pub seed: u64,
    /// How far floats may differ, as a share of the largest magnitude in their tensor.
    pub tolerance: f64,
    pub runtime: Options,
}

impl Default for CheckOptions {
    fn default() -> Self {
        Self { tosa: None, inputs: Vec::new(), trials: 4, seed: 1, tolerance: 1e-4, runtime: Options::default() }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct CheckReport {
    pub isa: &'static str,
    /// The layers that compute something.
    pub layers: usize,
    /// Those of them whose result the TOSA graph holds under their name, or as an output.
    pub layers_compared: usize,
    /// The sets of inputs that were run.
    pub trials: usize,
    /// The name of the earliest layer that differs in any trial.
    pub first_difference: Option<String>,
    pub difference: Option<Difference>,
}

pub(crate) fn check(model: &Model, options: &CheckOptions) -> Result<CheckReport, Error> {
    let layers = model.layers("check")?;
    let tosa = match &options.tosa {
        Some(graph) => graph.clone(),
        None => Arc::new(flatbuffer::read(&flatbuffer::write(&*model.lower_to_run(&options.runtime)?))?),
    };
    let mut checker = Checker::new(layers, tosa, options)?;
    let trials = if options.inputs.is_empty() { options.trials.max(1) } else { options.inputs.len() };
    let mut earliest: Option<(Slot, Difference)> = None;
    for trial in 0..trials {
        let seeded = || model.seeded_inputs(options.seed.wrapping_add(trial as u64));
        let found = checker.trial(&options.inputs.get(trial).cloned().unwrap_or_else(seeded))?;
        earliest = earliest.into_iter().chain(found).min_by_key(|(slot, _)| *slot);
    }
    let computing = || layers.layers().filter(computes);
    let difference = earliest.map(|(_, difference)| difference);
    Ok(CheckReport {
        isa: options.runtime.isa.name(),
        layers: computing().count(),
        layers_compared: computing().filter(|layer| checker.positions.contains_key(&layer.slot(0))).count(),
        trials,
        first_difference: difference.as_ref().map(|difference| difference.layer.clone()),
        difference,
    })
}

fn computes(layer: &Layer) -> bool {
    !layer.outputs.is_empty() && !matches!(layer.kind, LayerKind::Input | LayerKind::Constant(_))
}

/// Whether the last bit of a float input can change the result by a whole step.
fn is_discontinuous(layer: &Layer) -> bool {
    use layer_graph::BinaryOperation::{FloorDiv, FloorMod};
    use layer_graph::UnaryOperation::{Ceil, Round, Sign};
    matches!(
        layer.kind,
        LayerKind::Floor
            | LayerKind::Quantize
            | LayerKind::ArgMinMax { .. }
            | LayerKind::Cast
            | LayerKind::FakeQuantization { .. }
            | LayerKind::ConvertFp32ToFp16
            | LayerKind::DetectionPostProcess(_)
            | LayerKind::ElementwiseBinary(FloorDiv | FloorMod)
            | LayerKind::Comparison(_)
            | LayerKind::ElementwiseUnary(Ceil | Round | Sign)
    )
}

struct Checker<'a> {
    graph: &'a Graph,
    tolerance: f64,
    inputs: Vec<Port>,
    /// The graph's outputs, then the inner tensors that TOSA has too.
    observed: Vec<Slot>,
    positions: HashMap<Slot, usize>,
    /// The float inputs of discontinuous layers. The native run takes them from the TOSA run.
    shared: Vec<Slot>,
    /// The TOSA and the native session that return everything in `observed`.
    observing: [Session; 2],
    ordinary: [Session; 2],
}

impl<'a> Checker<'a> {
    fn new(graph: &'a Graph, tosa: Arc<tosa_ir::Graph>, options: &CheckOptions) -> Result<Self, Error> {
        let runtime = &options.runtime;
        let ordinary_native = crate::runner::load_natively(graph, runtime)?;
        let ordinary_tosa = interpreter::load(tosa.clone(), runtime)?;
        check_boundary(graph, "takes", &graph.inputs(), ordinary_tosa.inputs())?;
        check_boundary(graph, "gives", &graph.outputs(), ordinary_tosa.outputs())?;

        let (inner, values): (Vec<Slot>, Vec<ValueId>) = inner_tensors(graph, tosa.main()).into_iter().unzip();
        let observed = [graph.outputs(), inner.clone()].concat();
        let positions: HashMap<Slot, usize> = observed.iter().copied().zip(0..).collect();
        let sensitive = graph.layers().filter(is_discontinuous).flat_map(|layer| layer.inputs);
        let mut shared: Vec<Slot> =
            sensitive.filter(|slot| graph.info(*slot).dtype.is_float() && positions.contains_key(slot)).collect();
        shared.retain(|slot| computes(&graph.layer(slot.layer)));
        shared.sort_unstable();
        shared.dedup();

        let mut observing_tosa = Arc::unwrap_or_clone(tosa);
        observing_tosa.regions[0].outputs.extend(values);
        let probes = Probes { observed: inner, substituted: shared.clone() };
        let observing = [interpreter::load(Arc::new(observing_tosa), runtime)?, native::load(graph, &probes, runtime)?];
        Ok(Self {
            graph,
            tolerance: options.tolerance,
            inputs: ordinary_native.inputs().to_vec(),
            observed,
            positions,
            shared,
            observing: observing.map(|executable| executable.session()),
            ordinary: [ordinary_tosa, ordinary_native].map(|executable| executable.session()),
        })
    }

    /// The earliest tensor that differs.
    fn trial(&mut self, inputs: &[Tensor]) -> Result<Option<(Slot, Difference)>, Error> {
        let native_outputs = self.ordinary[1].run(inputs)?.to_vec();
        let tosa_inputs = self.inputs.iter().zip(inputs).map(|(port, input)| boundary::to_tosa(port, input));
        let tosa_inputs = tosa_inputs.collect::<Result<Vec<_>, _>>()?;
        let in_model_types = |tensors: &[Tensor]| -> Vec<Tensor> {
            let convert = |(position, tensor): (usize, &Tensor)| {
                let info = self.graph.info(self.observed[position]);
                if position < native_outputs.len() {
                    boundary::from_tosa(tensor, info.dtype)
                } else {
                    info.restore(tensor)
                }
            };
            tensors.iter().enumerate().map(convert).collect()
        };
        let tosa_outputs = in_model_types(self.ordinary[0].run(&tosa_inputs)?);
        let tosa = in_model_types(self.observing[0].run(&tosa_inputs)?);
        let shared = self.shared.iter().map(|slot| &tosa[self.positions[slot]]);
        let native = self.observing[1].run(&inputs.iter().chain(shared).cloned().collect::<Vec<_>>())?;

        let earliest = |native: &[Tensor], tosa: &[Tensor]| {
            let compare = |(&slot, (native, tosa)): (&Slot, _)| {
                Some((slot, Difference::between(&self.graph.layer(slot.layer), native, tosa, self.tolerance)?))
            };
            self.observed.iter().zip(native.iter().zip(tosa)).filter_map(compare).min_by_key(|(slot, _)| *slot)
        };
        // The ordinary native run shares nothing, so it may rightly take another step than TOSA.
        let unshared = || earliest(&native_outputs, &tosa_outputs).filter(|_| self.shared.is_empty());
        Ok(earliest(native, &tosa).or_else(|| earliest(native, &tosa_outputs)).or_else(unshared))
    }
}

fn check_boundary(graph: &Graph, verb: &str, slots: &[Slot], ports: &[Port]) -> Result<(), Error> {
    let expected: Vec<_> = slots.iter().map(|&slot| graph.info(slot).working_type()).collect();
    let found: Vec<_> = ports.iter().map(|port| port.ty.clone()).collect();
    if expected == found {
        return Ok(());
    }
    Err(Error::Usage(format!("the TOSA graph {verb} {found:?}, but a lowering of this model {verb} {expected:?}")))
}

/// The layers' results that `region` holds under their names, other than as its inputs and outputs.
fn inner_tensors(graph: &Graph, region: &tosa_ir::Region) -> Vec<(Slot, ValueId)> {
    let results = region.operators.iter().flat_map(|operator| &operator.outputs);
    let mut by_name: HashMap<&str, ValueId> = results.map(|&value| (region[value].name.as_str(), value)).collect();
    region.outputs.iter().for_each(|&output| _ = by_name.remove(region[output].name.as_str()));
    let matched = |slot: Slot| {
        let value = *by_name.get(graph.name(slot).as_str())?;
        (region[value].ty == graph.info(slot).working_type()).then_some((slot, value))
    };
    graph.layers().filter(computes).flat_map(|layer| layer.slots()).filter_map(matched).collect()
}
