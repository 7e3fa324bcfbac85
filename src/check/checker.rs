//! Runs a model and a TOSA graph side by side.
//!
//! Each set of inputs goes through three passes:
//!
//! 1. The very plans of an ordinary run, since keeping results changes what can be fused.
//! 2. Plans that keep every paired result. The native one has the layers as they are, so it checks the rewrites too.
//! 3. The TOSA graph cut at every paired result, where it reads the native one instead. So each layer runs alone.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use layer_graph::{LayerKind, Slot};
use runtime::native::{self, Probes};
use runtime::{Executable, RunError, Session, interpreter};
use tensor::Tensor;
use tosa_ir::ValueId;

use super::compare::{Comparison, sensitive_floats};
use super::findings::{Counterpart, Findings, Trial};
use super::pairing::Pairing;
use super::trials::Trials;
use super::wiring::Wiring;
use super::{CheckOptions, Results};
use crate::boundary::{self, Form};
use crate::{Error, batch};

/// The plans of an ordinary run.
pub(super) struct Ordinary {
    pub native: Executable,
    pub tosa: Executable,
}

impl Ordinary {
    pub fn tosa_inputs(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>, Error> {
        self.native.inputs().iter().zip(inputs).map(|(port, input)| boundary::to_tosa(port, input)).collect()
    }

    pub fn has_state(&self) -> bool {
        self.native.variables().chain(self.tosa.variables()).next().is_some()
    }
}

pub(super) struct Checker<'a> {
    pairing: &'a Pairing<'a>,
    trials: &'a Trials<'a>,
    options: &'a CheckOptions,
    ordinary: &'a Ordinary,
    inputs: Vec<Slot>,
    outputs: Vec<Slot>,
    /// What the keeping plans give after the outputs. The native one has the state too.
    pairs: Vec<(Slot, ValueId)>,
    /// Observes those, and takes the float inputs of discontinuous layers from the TOSA run.
    probes: Probes,
    /// The first result of each root.
    owners: HashMap<ValueId, Slot>,
    /// What the cut graph takes after the inputs.
    cuts: Vec<(Slot, ValueId)>,
    /// Native, TOSA, and TOSA cut.
    keeping: [Executable; 3],
}

/// One thread's memory and variables.
struct Sessions {
    ordinary: [Session; 2],
    keeping: [Session; 3],
}

impl<'a> Checker<'a> {
    pub fn new(
        pairing: &'a Pairing,
        ordinary: &'a Ordinary,
        trials: &'a Trials,
        options: &'a CheckOptions,
    ) -> Result<Self, Error> {
        let Pairing { graph, wiring, roots, .. } = pairing;
        let pairs: Vec<_> = pairing.computed().collect();
        let owners: HashMap<ValueId, Slot> = roots.iter().rev().map(|(&slot, &root)| (root, slot)).collect();
        let is_cut = |&(slot, root): &(Slot, ValueId)| {
            owners[&root] == slot && wiring.producer(root).is_some() && !wiring.is_constant(root)
        };
        let cuts: Vec<_> = pairs.iter().copied().filter(is_cut).collect();

        let shared: HashSet<&ValueId> = sensitive_floats(graph).iter().filter_map(|slot| roots.get(slot)).collect();
        let state = graph.layers().filter(|layer| matches!(layer.kind, LayerKind::ReadVariable(_)));
        let probes = Probes {
            observed: pairs.iter().map(|pair| pair.0).chain(state.map(|layer| layer.slot(0))).collect(),
            substituted: pairs.iter().filter(|(_, root)| shared.contains(root)).map(|pair| pair.0).collect(),
        };

        let whole = wiring.observing(pairs.iter().map(|pair| pair.1));
        let cut = Wiring::cut(whole.clone(), &cuts.iter().map(|cut| cut.1).collect::<Vec<_>>());
        let load = |tosa| interpreter::load(Arc::new(tosa), &options.runtime);
        let keeping = [native::load(graph, &probes, &options.runtime)?, load(whole)?, load(cut)?];
        let (inputs, outputs) = (graph.inputs(), graph.outputs());
        Ok(Self { pairing, trials, options, ordinary, inputs, outputs, pairs, probes, owners, cuts, keeping })
    }

    pub fn run(&self) -> Result<Findings, Error> {
        let (findings, count) = (Mutex::new((Findings::default(), 0)), self.trials.count());
        let sessions = || Sessions {
            ordinary: [&self.ordinary.native, &self.ordinary.tosa].map(Executable::session),
            keeping: self.keeping.each_ref().map(Executable::session),
        };
        batch::for_each(
            count,
            self.ordinary.has_state(),
            &mut sessions(),
            |_| sessions(),
            |sessions, number| {
                let trial = self.trial(sessions, number)?;
                let (findings, done) = &mut *findings.lock().expect("recording does not panic");
                trial.into_iter().for_each(|trial| findings.record(trial));
                *done += 1;
                self.options.progress.iter().for_each(|progress| progress(*done, count));
                Ok(())
            },
        )?;
        Ok(findings.into_inner().expect("recording does not panic").0)
    }

    fn trial(&self, sessions: &mut Sessions, number: usize) -> Result<Option<Trial>, Error> {
        let inputs = self.trials.inputs(number)?;
        let compared = match sessions.ordinary[0].run(&inputs).map(<[_]>::to_vec) {
            Err(RunError::Unpredictable { .. }) if self.trials.is_optional(number) => return Ok(None),
            outputs => outputs.map_err(Error::from).and_then(|outputs| self.passes(sessions, number, inputs, outputs)),
        };
        compared.map(Some).map_err(|error| Error::OnInput { input: self.trials.name(number), error: error.into() })
    }

    fn passes(
        &self,
        Sessions { ordinary: [_, ordinary_tosa], keeping: [native, tosa, cut] }: &mut Sessions,
        number: usize,
        inputs: Vec<Tensor>,
        ordinary_native: Vec<Tensor>,
    ) -> Result<Trial, Error> {
        let (pairing, first_kept) = (self.pairing, self.outputs.len());
        let tosa_inputs = self.ordinary.tosa_inputs(&inputs)?;
        let restored = |given: &[Tensor]| -> Results {
            let kept = self.pairs.iter().zip(&given[first_kept..]);
            kept.map(|(&(slot, root), tensor)| (slot, pairing.restore(slot, root, tensor))).collect()
        };
        let found = restored(tosa.run(&tosa_inputs)?);
        let shared = self.probes.substituted.iter().map(|&slot| (slot, found[&slot].clone()));
        let given: Vec<_> = self.inputs.iter().copied().zip(inputs).chain(shared).collect();
        let results = native.run(&given.iter().map(|own| own.1.clone()).collect::<Vec<_>>())?;
        let expected: Results =
            self.outputs.iter().chain(&self.probes.observed).copied().zip(results.to_vec()).collect();
        let mut operands = expected.clone();
        operands.extend(given);

        let compare_all = |found: &Results| -> Vec<Comparison> {
            self.pairs.iter().map(|&(slot, _)| self.compare(slot, &expected[&slot], found[&slot].clone())).collect()
        };
        let (mut whole, mut alone) = (compare_all(&found), Vec::new());
        // With state, the cut graph must see every input to keep up.
        if self.ordinary.has_state() || whole.iter().any(|own| own.native != own.found) {
            let fed = self.cuts.iter().map(|(slot, root)| pairing.encode(*root, &operands[slot]));
            let mut found = restored(cut.run(&tosa_inputs.iter().cloned().chain(fed).collect::<Vec<_>>())?);
            // A layer that became no operator passes on what it is given.
            for &(slot, root) in self.pairs.iter().filter(|(slot, root)| self.owners[root] != *slot) {
                if let Some(operand) = operands.get(&self.owners[&root]) {
                    found.insert(slot, pairing.restore(slot, root, &pairing.encode(root, operand)));
                }
            }
            alone = compare_all(&found);
        }

        let ordinary_tosa = ordinary_tosa.run(&tosa_inputs)?;
        if whole.iter().all(Comparison::agrees) {
            // The ordinary native run shares nothing, so it may rightly take another step than TOSA.
            let unshared = self.probes.substituted.is_empty().then_some(&ordinary_native[..]);
            for natives in std::iter::once(results).chain(unshared) {
                for ((&slot, native), tosa) in self.outputs.iter().zip(natives).zip(ordinary_tosa) {
                    let comparison = self.compare(slot, native, Form::Port.convert(tosa, native.ty()));
                    if !comparison.agrees() {
                        alone.push(comparison.clone());
                        whole.push(comparison);
                    }
                }
            }
        }
        Ok(Trial { number, whole, alone, operands })
    }

    fn compare(&self, slot: Slot, native: &Tensor, found: Tensor) -> Comparison {
        Comparison::new(slot, self.pairing.graph.info(slot), native.clone(), found, self.options.tolerance)
    }
}

impl Counterpart for Checker<'_> {
    fn tensor(&self, slot: Slot) -> Option<String> {
        self.pairing.roots.get(&slot).map(|&root| self.pairing.wiring.main[root].name.clone())
    }

    fn input_name(&self, trial: usize) -> String {
        self.trials.name(trial)
    }

    fn operators(&self, slot: Slot) -> Vec<String> {
        self.pairing.operators(slot)
    }

    fn excerpt(&self, inputs: &[Slot], output: Slot) -> Option<tosa_ir::Graph> {
        self.pairing.excerpt(inputs, output)
    }
}
