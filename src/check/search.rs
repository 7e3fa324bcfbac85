//! Finds the layers' results in a TOSA graph that has lost their names.
//!
//! The layers are taken in order. A result can only be in a tensor of its type and size, a few operators after the
//! results that the layer reads; the first such *candidate* that has the native values is it. That tensor is then
//! *pinned* to the native values, so the search is back in step after a wrong layer, however wrong.
//!
//! If no candidate has the values, the layer is wrong, or the producer has fused it with another. The next layers tell
//! which: pinning a wrong layer's tensor makes them right, and pinning any other tensor makes them wrong.

use std::collections::{BTreeMap, HashMap, HashSet};

use layer_graph::{Bounds, LayerId, Slot};
use tensor::{Shape, Tensor};
use tosa_ir::{Op, ValueId};

use super::compare::{Comparison, NEAR, distance};
use super::pairing::{Pairing, only_reshapes};
use super::samples::Sample;
use super::stepper::Stepper;
use super::wiring::Dependence;
use super::{CheckOptions, computes};

/// The most unmatched layers in a row that are searched past.
const MAX_UNMATCHED: usize = 256;
/// The most of them after which a candidate with other values is still considered.
const MAX_UNMATCHED_TO_GUESS: usize = 8;
/// The most operators that may lead to a candidate from other results than those that its layer reads.
const ASIDE: usize = 8;
/// How many candidates with other values are tried, by each of two orders, and on how many of the next layers.
const GUESSES: usize = 4;
const WITNESSES: usize = 4;
/// The steps by which integers may be off and still be near, however little they vary themselves.
const SLACK: f64 = 16.0;

/// Adds to what is `known`. `sizes` has the number of operators that we would make of each layer.
pub(super) fn complete<'a>(
    known: &Pairing<'a>,
    samples: &[Sample],
    sizes: &HashMap<String, usize>,
    options: &CheckOptions,
) -> Pairing<'a> {
    let Pairing { graph, wiring, .. } = *known;
    let inputs_of = |layer: layer_graph::Layer| layer.inputs.into_iter().map(move |input| (input, layer.id));
    let mut search = Search {
        known,
        samples,
        sizes,
        tolerance: options.tolerance,
        reserved: known.roots.values().copied().collect(),
        first_readers: graph.layers().rev().filter(computes).flat_map(inputs_of).collect(),
        shapes: wiring.main.value_ids().map(|value| (wiring.root(value), &wiring.main[value].ty.shape)).collect(),
        found: BTreeMap::new(),
        spent: HashSet::new(),
        stepper: Stepper::new(wiring, samples.len(), &options.runtime),
    };
    for value in wiring.main.value_ids() {
        let Some(variable) = &wiring.main[value].variable else { continue };
        if let Some(tensors) = samples.iter().map(|sample| sample.state.get(&variable.name).cloned()).collect() {
            search.stepper.pin(value, tensors);
        }
    }
    for layer in graph.layers() {
        for slot in layer.slots() {
            let root = match known.roots.get(&slot) {
                Some(&root) => Some(root),
                None if only_reshapes(&layer) => search.found.get(&layer.inputs[0]).copied(),
                None => search.locate(slot),
            };
            root.into_iter().for_each(|root| search.settle(slot, root));
        }
    }
    let mut pairing = known.clone();
    pairing.roots = search.found;
    pairing
}

struct Search<'a> {
    known: &'a Pairing<'a>,
    samples: &'a [Sample],
    sizes: &'a HashMap<String, usize>,
    tolerance: f64,
    /// The roots that are known to be some layer's.
    reserved: HashSet<ValueId>,
    first_readers: HashMap<Slot, LayerId>,
    /// Each root with each shape that it is given.
    shapes: HashSet<(ValueId, &'a Shape)>,
    /// The pairs so far, all of them pinned.
    found: BTreeMap<Slot, ValueId>,
    /// Their roots, and the values that lead to those.
    spent: HashSet<ValueId>,
    stepper: Stepper<'a>,
}

/// Where a layer's operators must be.
#[derive(Default)]
struct Neighbourhood {
    /// The nearest paired tensors that the layer depends on.
    anchors: Vec<ValueId>,
    /// The layers between those and this one.
    unmatched: usize,
    /// The longest chain of operators that all of them may have become.
    depth: usize,
}

impl Search<'_> {
    fn settle(&mut self, slot: Slot, root: ValueId) {
        if !self.stepper.is_pinned(root) && self.samples[0].native.contains_key(&slot) {
            self.pin(slot, root);
            self.stepper.forget_before(root);
        }
        let wiring = self.known.wiring;
        let leading = wiring.leading_to(&[root], |value| self.spent.contains(&value));
        let results = leading.into_iter().flat_map(|position| &wiring.operators[position].outputs);
        // An operator's other results may be other layers'.
        let siblings = wiring.producer(root).map_or(&[][..], |producer| &producer.outputs);
        self.spent.extend(results.filter(|result| !siblings.contains(result)).chain([&root]));
        self.found.insert(slot, root);
    }

    fn pin(&mut self, slot: Slot, root: ValueId) {
        let natives = self.samples.iter().map(|sample| self.known.encode(root, &sample.native[&slot]));
        self.stepper.pin(root, natives.collect());
    }

    fn locate(&mut self, slot: Slot) -> Option<ValueId> {
        let around = self.neighbourhood(slot.layer)?;
        let candidates = self.candidates(slot, &around);
        let root = match candidates.iter().find(|&&root| self.agrees(slot, root)) {
            Some(&root) => root,
            None if around.unmatched <= MAX_UNMATCHED_TO_GUESS => self.guess(slot, candidates)?,
            None => return None,
        };
        // A fused activation that the samples never reach, or one with wrong bounds, is still this layer's.
        let is_clamped = self.known.graph.layer(slot.layer).bounds != Bounds::NONE;
        let clamp = match self.known.wiring.readers(root).collect::<Vec<_>>()[..] {
            [reader] if is_clamped && matches!(reader.op, Op::Clamp { .. }) => Some(reader.outputs[0]),
            _ => None,
        };
        let clamp = clamp.filter(|&clamp| self.is_free(clamp) && self.known.wiring.producer(clamp).is_some());
        Some(clamp.filter(|&clamp| self.testimony(slot, Some(clamp)).contains(&0.0)).unwrap_or(root))
    }

    fn is_free(&self, root: ValueId) -> bool {
        !self.spent.contains(&root) && !self.reserved.contains(&root)
    }

    fn neighbourhood(&self, layer: LayerId) -> Option<Neighbourhood> {
        let (mut around, mut seen, mut open) = (Neighbourhood::default(), HashSet::new(), vec![layer]);
        while let Some(layer) = open.pop().map(|id| self.known.graph.layer(id)) {
            around.depth += 12 + 2 * self.sizes.get(layer.name).unwrap_or(&4);
            for input in layer.inputs {
                if let Some(&root) = self.found.get(&input) {
                    around.anchors.push(root);
                } else if self.known.graph.constant(input).is_none() && seen.insert(input.layer) {
                    open.push(input.layer);
                }
            }
            around.unmatched = Some(seen.len()).filter(|&count| count <= MAX_UNMATCHED)?;
        }
        Some(around)
    }

    /// The nearest first. Spent ones come last: they fit a layer that became no operator, or that repeats another.
    fn candidates(&self, slot: Slot, around: &Neighbourhood) -> Vec<ValueId> {
        let (wiring, mut reached) = (self.known.wiring, around.anchors.clone());
        let (mut seen, mut start): (HashSet<ValueId>, _) = (reached.iter().copied().collect(), 0);
        for _ in 0..around.depth {
            let readers: Vec<_> = reached[start..].iter().flat_map(|&value| wiring.readers(value)).collect();
            start = reached.len();
            for reader in readers {
                if reader.inputs.iter().all(|&operand| seen.contains(&operand) || self.is_at_hand(operand, &seen)) {
                    reached.extend(
                        reader.outputs.iter().filter(|&&own| wiring.producer(own).is_some() && seen.insert(own)),
                    );
                }
            }
        }
        let ty = self.known.graph.info(slot).working_type();
        reached.retain(|&value| {
            let own = &wiring.main[value].ty;
            let is_open = || self.stepper.is_pinned(value) || !self.reserved.contains(&value);
            (wiring.root(value), own.dtype, own.bytes()) == (value, ty.dtype, ty.bytes())
                && self.known.roots.get(&slot).map_or_else(is_open, |&root| root == value)
        });
        reached.sort_by_key(|value| self.spent.contains(value));
        reached
    }

    /// Whether a few operators make the value from pinned ones, other than those `seen`.
    fn is_at_hand(&self, value: ValueId, seen: &HashSet<ValueId>) -> bool {
        let (wiring, mut open) = (self.known.wiring, vec![value]);
        for _ in 0..ASIDE {
            open.retain(|&own| {
                seen.contains(&own) || !self.stepper.is_pinned(own) && wiring.dependence(own) == Dependence::Inputs
            });
            let Some(value) = open.pop() else { return true };
            let Some(producer) = wiring.producer(value).filter(|_| !seen.contains(&value)) else { return false };
            open.extend(&producer.inputs);
        }
        false
    }

    /// The native and the candidate's tensor for each sample.
    fn beside(&mut self, slot: Slot, root: ValueId) -> Option<impl Iterator<Item = (&Tensor, Tensor)>> {
        let (known, found) = (self.known, self.stepper.evaluate(root)?);
        Some(
            self.samples
                .iter()
                .zip(found)
                .map(move |(own, found)| (&own.native[&slot], known.restore(slot, root, found))),
        )
    }

    fn agrees(&mut self, slot: Slot, root: ValueId) -> bool {
        let (info, tolerance) = (self.known.graph.info(slot), self.tolerance);
        let agrees = |(native, found): (&Tensor, Tensor)| {
            *native == found
                || info.dtype.is_float() && Comparison::new(slot, info, native.clone(), found, tolerance).agrees()
        };
        self.beside(slot, root).is_some_and(|mut pairs| pairs.all(agrees))
    }

    /// The mean over the samples.
    fn distance(&mut self, slot: Slot, root: ValueId, slack: f64) -> f64 {
        let count = self.samples.len() as f64;
        self.beside(slot, root)
            .map_or(f64::INFINITY, |pairs| pairs.map(|(native, found)| distance(native, &found, slack) / count).sum())
    }

    /// The candidate that holds the result although its values differ, if the next layers bear that out.
    fn guess(&mut self, slot: Slot, mut candidates: Vec<ValueId>) -> Option<ValueId> {
        let info = self.known.graph.info(slot);
        let slack = if info.is_quantized() { SLACK } else { 0.0 };
        candidates.retain(|&root| self.is_free(root));
        let mut ranked: Vec<_> = candidates.into_iter().map(|root| (self.distance(slot, root, slack), root)).collect();
        // A later tensor can be nearer in value by chance, so the earliest get a try too.
        let earliest: Vec<_> = ranked.iter().copied().take(GUESSES).collect();
        let is_misshapen = |root| !self.shapes.contains(&(root, &info.shape));
        ranked.sort_by(|a, b| a.0.min(NEAR).total_cmp(&b.0.min(NEAR)).then(is_misshapen(a.1).cmp(&is_misshapen(b.1))));
        ranked.truncate(GUESSES);
        ranked.extend(earliest.into_iter().filter(|own| !ranked.contains(own)).collect::<Vec<_>>());

        let without = if ranked.is_empty() { return None } else { self.testimony(slot, None) };
        // To call a layer wrong in a graph whose outputs are right takes proof.
        let needs_proof = self.samples.iter().all(|sample| sample.outputs_agree);
        let mut best: Option<(f64, ValueId)> = None;
        for (own, root) in ranked {
            let mut verdicts = self.testimony(slot, Some(root)).into_iter().zip(without.iter().copied());
            let doubt = match verdicts.find(|(with, without)| with.min(*without) < NEAR) {
                Some((0.0, without)) if without > 0.0 || own < NEAR => return Some(root),
                Some((with, without)) if with > 0.0 && with <= 2.0 * without => with,
                None if own < NEAR => 1.0 + own,
                _ => continue,
            };
            if !needs_proof && best.is_none_or(|(least, _)| doubt < least) {
                best = Some((doubt, root));
            }
        }
        best.map(|(_, root)| root)
    }

    /// For each of the next layers, the distance of its nearest candidate if `slot` is paired with `root`. It ends at
    /// the first that agrees, with 0.
    fn testimony(&mut self, slot: Slot, root: Option<ValueId>) -> Vec<f64> {
        if let Some(root) = root {
            self.pin(slot, root);
            self.found.insert(slot, root);
        }
        let graph = self.known.graph;
        let next = |slot: &Slot| self.first_readers.get(slot).map(|&layer| Slot { layer, index: 0 });
        let readers = std::iter::successors(next(&slot), next).filter(|own| !only_reshapes(&graph.layer(own.layer)));
        let mut distances = Vec::new();
        for witness in readers.take(WITNESSES).collect::<Vec<_>>() {
            let candidates = self.neighbourhood(witness.layer).map_or(Vec::new(), |own| self.candidates(witness, &own));
            if candidates.iter().any(|&root| self.agrees(witness, root)) {
                distances.push(0.0);
                break;
            }
            distances
                .push(candidates.iter().map(|&root| self.distance(witness, root, 0.0)).fold(f64::INFINITY, f64::min));
        }
        if let Some(root) = root {
            self.stepper.unpin(root);
            self.found.remove(&slot);
        }
        distances
    }
}
