//! The runs on which tensors are told apart by their values.

use std::collections::{BTreeSet, HashMap};

use layer_graph::{Graph, Slot};
use runtime::native::{self, Probes};
use runtime::{Port, RunError};
use tensor::Tensor;

use super::checker::Ordinary;
use super::compare::Comparison;
use super::trials::Trials;
use super::{CheckOptions, Results, computed_slots};
use crate::Error;
use crate::boundary::Form;

pub(super) struct Sample {
    /// The inputs, and every layer's results.
    pub native: Results,
    /// The TOSA graph's variables before the run.
    pub state: HashMap<String, Tensor>,
    pub outputs_agree: bool,
}

/// The samples of the `chosen` trials, less any that has no defined result. With state, those before them run too.
pub(super) fn take(
    graph: &Graph,
    ordinary: &Ordinary,
    trials: &Trials,
    chosen: &BTreeSet<usize>,
    options: &CheckOptions,
) -> Result<Vec<Sample>, Error> {
    let (ports, outputs) = (graph.inputs(), graph.outputs());
    let observed = computed_slots(graph);
    let probes = Probes { observed, substituted: Vec::new() };
    let mut native = native::load(graph, &probes, &options.runtime)?.session();
    let (mut tosa, mut samples) = (ordinary.tosa.session(), Vec::new());
    let run = (0..=*chosen.last().unwrap_or(&0)).filter(|trial| ordinary.has_state() || chosen.contains(trial));
    for trial in run {
        let inputs = trials.inputs(trial)?;
        let results = match native.run(&inputs) {
            Err(RunError::Unpredictable { .. }) => continue,
            results => results?,
        };
        let value = |port: &Port| Some((port.name.clone(), tosa.variable(&port.name).ok()??.clone()));
        let state = ordinary.tosa.variables().filter_map(value).collect();
        let agrees = |((&slot, native), found): ((&Slot, &Tensor), &Tensor)| {
            let found = Form::Port.convert(found, native.ty());
            Comparison::new(slot, graph.info(slot), native.clone(), found, options.tolerance).agrees()
        };
        let found = tosa.run(&ordinary.tosa_inputs(&inputs)?);
        let outputs_agree = found.is_ok_and(|found| outputs.iter().zip(results).zip(found).all(agrees));
        if chosen.contains(&trial) {
            let slots = ports.iter().chain(&outputs).chain(&probes.observed).copied();
            let native = slots.zip(inputs.iter().chain(results).cloned()).collect();
            samples.push(Sample { native, state, outputs_agree });
        }
    }
    Ok(samples)
}
