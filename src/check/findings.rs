//! Gathers the comparisons of all trials into a report. The order in which trials arrive makes no difference.

use std::collections::{BTreeMap, HashSet};

use layer_graph::{Graph, Layer, LayerId, LayerKind, Slot};

use super::compare::{Comparison, gaps};
use super::{CheckOptions, CheckReport, Difference, LayerReport, Reproduction, Results, Verdict, computes};

/// What one set of inputs showed.
pub(super) struct Trial {
    pub number: usize,
    /// Of the two runs of the whole network.
    pub whole: Vec<Comparison>,
    /// Of each layer on the same inputs. It may be empty if the whole runs are the same.
    pub alone: Vec<Comparison>,
    /// Those inputs.
    pub operands: Results,
}

#[derive(Default)]
pub(super) struct Findings {
    trials: usize,
    tallies: BTreeMap<LayerId, Tally>,
    suspect: Option<Suspect>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    error: f64,
    relative_error: f64,
    own_error: f64,
    differs: bool,
    wrong_trials: usize,
    first_wrong_trial: Option<usize>,
}

/// The comparison to report.
struct Suspect {
    /// The least is the best: a layer that is wrong on its own, then an early one, then an early trial.
    rank: (bool, Slot, usize),
    comparison: Comparison,
    operands: Results,
}

/// What the native results were compared with.
pub(super) trait Counterpart {
    /// The name of the tensor that holds a result, if one does.
    fn tensor(&self, slot: Slot) -> Option<String>;

    fn input_name(&self, trial: usize) -> String;

    /// The operators that compute a result.
    fn operators(&self, _: Slot) -> Vec<String> {
        Vec::new()
    }

    /// A TOSA graph that computes `output` from `inputs`.
    fn excerpt(&self, _inputs: &[Slot], _output: Slot) -> Option<tosa_ir::Graph> {
        None
    }
}

impl Findings {
    pub fn record(&mut self, Trial { number, whole, alone, operands }: Trial) {
        self.trials += 1;
        for comparison in &whole {
            let tally = self.tallies.entry(comparison.slot.layer).or_default();
            tally.error = tally.error.max(comparison.error);
            tally.relative_error = tally.relative_error.max(comparison.relative_error);
            tally.differs |= !comparison.agrees();
        }
        let mut wrong = HashSet::new();
        for comparison in &alone {
            let tally = self.tallies.entry(comparison.slot.layer).or_default();
            tally.own_error = tally.own_error.max(comparison.error);
            if !comparison.agrees() && wrong.insert(comparison.slot.layer) {
                tally.wrong_trials += 1;
                tally.first_wrong_trial = Some(tally.first_wrong_trial.unwrap_or(number).min(number));
            }
        }
        let ranked = |comparisons: Vec<Comparison>, inherits: bool| {
            comparisons.into_iter().filter(|own| !own.agrees()).map(move |own| ((inherits, own.slot, number), own))
        };
        if let Some((rank, comparison)) = ranked(alone, false).chain(ranked(whole, true)).min_by_key(|own| own.0)
            && self.suspect.as_ref().is_none_or(|known| rank < known.rank)
        {
            self.suspect = Some(Suspect { rank, comparison, operands });
        }
    }

    /// For each wrong layer in order, the first trial that shows it.
    pub fn telling_trials(&self) -> impl Iterator<Item = usize> {
        self.tallies.values().filter_map(|tally| tally.first_wrong_trial)
    }

    pub fn report(self, graph: &Graph, other: &impl Counterpart, options: &CheckOptions) -> CheckReport {
        let by_layer: Vec<_> = graph.layers().filter(computes).map(|layer| self.of_layer(&layer, other)).collect();
        let (difference, reproduction) = self.suspect.map(|suspect| suspect.explain(graph, other)).unzip();
        CheckReport {
            isa: options.runtime.isa.name(),
            layers: by_layer.len(),
            layers_compared: by_layer.iter().filter(|layer| layer.verdict != Verdict::Unmatched).count(),
            trials: self.trials,
            first_difference: difference.as_ref().map(|difference| difference.layer.clone()),
            difference,
            by_layer,
            unused: Vec::new(),
            reproduction: reproduction.flatten(),
        }
    }

    fn of_layer(&self, layer: &Layer, other: &impl Counterpart) -> LayerReport {
        let tally = self.tallies.get(&layer.id);
        let verdict = match tally {
            None => Verdict::Unmatched,
            Some(tally) if tally.wrong_trials > 0 => Verdict::Wrong,
            Some(tally) if tally.differs => Verdict::Inherits,
            Some(_) => Verdict::Equal,
        };
        let Tally { error, relative_error, own_error, wrong_trials, .. } = tally.copied().unwrap_or_default();
        LayerReport {
            layer: layer.name.into(),
            kind: layer.kind.name().into(),
            verdict,
            tensor: layer.slots().find_map(|slot| other.tensor(slot)),
            error,
            relative_error,
            own_error,
            wrong_trials,
        }
    }
}

impl Suspect {
    fn explain(self, graph: &Graph, other: &impl Counterpart) -> (Difference, Option<Reproduction>) {
        let Self { rank: (inherits, slot, trial), comparison, operands } = self;
        let (layer, span) = (graph.layer(slot.layer), Span::of(graph, slot, &operands));
        let (native, found, shape) = (comparison.native.floats(), comparison.found.floats(), comparison.native.shape());
        let first = comparison.first.expect("a suspect differs");
        let unmatched = span.layers.iter().map(|&id| graph.layer(id)).filter(|own| own.id != layer.id && computes(own));
        let difference = Difference {
            layer: layer.name.into(),
            kind: layer.kind.name().into(),
            output: slot.index,
            input: other.input_name(trial),
            differing: comparison.differing,
            elements: native.len(),
            largest: gaps(&native, &found).fold(0.0, f64::max),
            index: shape.strides().iter().zip(shape.iter()).map(|(stride, extent)| first / stride % extent).collect(),
            native: native[first],
            tosa: found[first],
            operators: other.operators(slot),
            unmatched: unmatched.map(|layer| layer.name.into()).collect(),
        };
        let reproduce = || Reproduction::new(graph, &span, &operands, comparison, other.excerpt(&span.inputs, slot));
        (difference, (!inherits && *layer.kind != LayerKind::Input).then(reproduce).flatten())
    }
}

/// The layers that compute a result from the nearest known tensors.
pub(super) struct Span {
    pub inputs: Vec<Slot>,
    /// In order, with their constants.
    pub layers: Vec<LayerId>,
}

impl Span {
    fn of(graph: &Graph, output: Slot, known: &Results) -> Self {
        let (mut inputs, mut layers, mut seen) = (Vec::new(), vec![output.layer], HashSet::new());
        let mut open = graph.layer(output.layer).inputs;
        while let Some(slot) = open.pop() {
            if !seen.insert(slot) {
                continue;
            }
            if known.contains_key(&slot) && graph.constant(slot).is_none() {
                inputs.push(slot);
            } else {
                layers.push(slot.layer);
                open.extend(graph.layer(slot.layer).inputs);
            }
        }
        inputs.sort_unstable();
        layers.sort_unstable();
        layers.dedup();
        Self { inputs, layers }
    }
}
