//! Shows that a TOSA graph computes what a model's layers compute, or finds the layers where it does not.
//!
//! `pairing` and `search` find the tensor that holds each layer's result, `checker` runs both graphs on each of the
//! `trials`, and `findings` makes the report.

mod checker;
mod compare;
mod dump;
mod findings;
mod pairing;
mod report;
mod reproduce;
mod samples;
mod search;
mod stepper;
mod trials;
mod wiring;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use checker::{Checker, Ordinary};
pub(crate) use dump::check as check_dump;
pub use dump::dump_name;
use layer_graph::{Graph, Layer, LayerKind, Slot};
pub(crate) use pairing::Pairing;
pub use report::{CheckReport, Difference, LayerReport, Verdict};
pub use reproduce::Reproduction;
use runtime::{Options, Port, interpreter};
use tensor::Tensor;
use tosa_ir::flatbuffer;
pub use trials::InputSource;
use trials::Trials;
pub(crate) use wiring::Wiring;

use crate::{Error, Model};

/// How often tensors are sought anew, and how many more samples each time.
const ROUNDS: usize = 4;
const SAMPLES_A_ROUND: usize = 3;

/// What [`Model::check`] compares, and how closely.
#[derive(Clone)]
pub struct CheckOptions {
    /// The graph to check, instead of the model's own lowering. It need not have the layers' names.
    pub tosa: Option<Arc<tosa_ir::Graph>>,
    /// What the model's own lowering is for.
    pub target: Option<crate::Target>,
    /// The inputs of each trial.
    pub inputs: Vec<Vec<Tensor>>,
    /// More of them, too many to hold at once.
    pub source: Option<Arc<dyn InputSource>>,
    /// If no inputs are given, this many sets are drawn from `seed`, and a few extreme ones follow.
    pub trials: usize,
    /// That of the first random set. Each further set takes the next number.
    pub seed: u64,
    /// How far floats may differ, as a share of the largest magnitude in their tensor.
    pub tolerance: f64,
    /// Told after each trial how many are done, and of how many. The count can start over.
    pub progress: Option<Arc<dyn Fn(usize, usize) + Send + Sync>>,
    /// How both sides are run.
    pub runtime: Options,
}

impl Default for CheckOptions {
    fn default() -> Self {
        Self {
            tosa: None,
            target: None,
            inputs: Vec::new(),
            source: None,
            trials: 60,
            seed: 1,
            tolerance: 1e-4,
            progress: None,
            runtime: Options::default(),
        }
    }
}

/// Tensors of a layer graph, in its own types.
type Results = HashMap<Slot, Tensor>;

pub(crate) fn check(model: &Model, options: &CheckOptions) -> Result<CheckReport, Error> {
    let (graph, runtime) = (model.layers("check")?, &options.runtime);
    let tosa = match &options.tosa {
        Some(tosa) => tosa.clone(),
        None => Arc::new(flatbuffer::read(&flatbuffer::write(&*model.lower_to_run(options.target, runtime)?))?),
    };
    let native = crate::runner::load_natively(graph, runtime)?;
    let ordinary = Ordinary { native, tosa: interpreter::load(tosa.clone(), runtime)? };
    check_boundary(graph, "takes", &graph.inputs(), ordinary.tosa.inputs())?;
    check_boundary(graph, "gives", &graph.outputs(), ordinary.tosa.outputs())?;
    let (wiring, trials) = (Wiring::new(&tosa), Trials::new(graph, options));
    if trials.count() == 0 {
        return Err(Error::Usage("there are no inputs to check on".into()));
    }

    let named = Pairing::by_name(graph, &wiring, options.tosa.is_none());
    let is_unnamed = |layer: Layer| computes(&layer) && !named.roots.contains_key(&layer.slot(0));
    let sizes = (options.tosa.is_some() && graph.layers().any(is_unnamed)).then(|| operator_counts(graph));
    let pair = |chosen: &BTreeSet<usize>| {
        let Some(sizes) = &sizes else { return Ok(named.clone()) };
        let samples = samples::take(graph, &ordinary, &trials, chosen, options)?;
        Ok::<_, Error>(if samples.is_empty() {
            named.clone()
        } else {
            search::complete(&named, &samples, sizes, options)
        })
    };

    // Two tensors can be equal on a few samples and not on the rest. So before a layer is called wrong, the search is
    // repeated with the inputs that show it.
    let mut chosen: BTreeSet<usize> = (0..trials.count().min(2)).collect();
    let (mut pairing, mut round) = (pair(&chosen)?, 1);
    loop {
        let checker = Checker::new(&pairing, &ordinary, &trials, options)?;
        let findings = checker.run()?;
        let fresh = findings.telling_trials().filter(|&trial| chosen.insert(trial)).take(SAMPLES_A_ROUND).count();
        match (fresh > 0 && round < ROUNDS).then(|| pair(&chosen)).transpose()? {
            Some(better) if better.roots != pairing.roots => (pairing, round) = (better, round + 1),
            _ => return Ok(findings.report(graph, &checker, options)),
        }
    }
}

fn computes(layer: &Layer) -> bool {
    !layer.outputs.is_empty() && !matches!(layer.kind, LayerKind::Input | LayerKind::Constant(_))
}

/// The results of the layers that compute something, in order.
pub(crate) fn computed_slots(graph: &Graph) -> Vec<Slot> {
    graph.layers().filter(computes).flat_map(|layer| layer.slots()).collect()
}

/// The number of operators in our own lowering of each layer, as far as there is one.
fn operator_counts(graph: &Graph) -> HashMap<String, usize> {
    let regions = lowering::lower(graph, Default::default()).map_or(Vec::new(), |tosa| tosa.regions);
    let mut counts = HashMap::new();
    for location in regions.into_iter().take(1).flat_map(|main| main.operators).filter_map(|own| own.location) {
        *counts.entry(location).or_default() += 1;
    }
    counts
}

fn check_boundary(graph: &Graph, verb: &str, slots: &[Slot], ports: &[Port]) -> Result<(), Error> {
    let expected: Vec<_> = slots.iter().map(|&slot| graph.info(slot).working_type()).collect();
    let found: Vec<_> = ports.iter().map(|port| port.ty.clone()).collect();
    if expected == found {
        return Ok(());
    }
    let advice = "give the model that it was made from, with the same --shape, --signature, --from and --until";
    Err(Error::Usage(format!(
        "the TOSA graph {verb} {found:?}, but a lowering of this model {verb} {expected:?}; {advice}"
    )))
}
