//! Compares a native run with tensors that were dumped from elsewhere, such as an NPU or a simulator.

use std::collections::{BTreeMap, HashMap, HashSet};

use layer_graph::{Graph, Layer, LayerKind, Slot};
use runtime::native::{self, Probes};
use tensor::{DType, Tensor, TensorType};

use super::compare::{Comparison, NEAR, distance, sensitive_floats};
use super::findings::{Counterpart, Findings, Trial};
use super::trials::Trials;
use super::{CheckOptions, CheckReport, Results, computed_slots, computes};
use crate::Error;
use crate::boundary::Form;

/// A tensor without a layer's name is compared with this many results of its type on either side of its place.
const WINDOW: usize = 32;

/// What a dump calls the tensor `name` at `position`. It is safe as a file's name.
pub fn dump_name(position: usize, name: &str) -> String {
    format!("{position:04}_{}", plain(name))
}

/// Only letters, digits and dashes. Of a long name, both ends are kept.
fn plain(name: &str) -> String {
    let mut plain: String =
        name.chars().map(|own| if own.is_alphanumeric() || own == '-' { own } else { '_' }).collect();
    // A name that was cut is no longer than this, and so is not cut again.
    if plain.len() > 122 {
        plain.replace_range(plain.floor_char_boundary(60)..plain.ceil_char_boundary(plain.len() - 60), "__");
    }
    plain
}

pub(crate) fn check(graph: &Graph, tensors: &[(String, Tensor)], options: &CheckOptions) -> Result<CheckReport, Error> {
    let ports = [graph.inputs(), graph.outputs()].concat().into_iter().collect();
    let mut dump = Dump { graph, tensors, ports, pairs: BTreeMap::new() };
    dump.pair_by_name()?;

    let trials = Trials::new(graph, options);
    let inputs: Vec<Tensor> = match (options.inputs.is_empty() && options.source.is_none(), trials.count()) {
        (true, _) => graph.inputs().into_iter().map(|slot| dump.input(slot)).collect::<Result<_, _>>()?,
        (false, 1) => trials.inputs(0)?,
        (false, _) => return Err(Error::Usage("a dump is of one inference, so it takes one set of inputs".into())),
    };
    let observed = computed_slots(graph);
    let run = |dump: &Dump, is_taken: &dyn Fn(Slot) -> bool| -> Result<Results, Error> {
        let (substituted, taken): (Vec<_>, Vec<_>) = dump.results().filter(|own| is_taken(own.0)).unzip();
        let probes = Probes { observed: observed.clone(), substituted };
        let mut session = native::load(graph, &probes, &options.runtime)?.session();
        let results = session.run(&[inputs.clone(), taken].concat())?;
        Ok(graph.outputs().into_iter().chain(probes.observed).zip(results.to_vec()).collect())
    };
    // The state that the dumped run started from is a given, as its inputs are.
    let is_state = |slot: Slot| matches!(graph.layer(slot.layer).kind, LayerKind::ReadVariable(_));
    dump.pair_by_value(&run(&dump, &is_state)?, &observed);
    if dump.results().all(|(slot, _)| is_state(slot)) {
        return Err(Error::Usage(
            "no tensor of the dump has the type and size of a layer's result; `run --dump` shows what is expected"
                .into(),
        ));
    }

    let sensitive = sensitive_floats(graph);
    let (whole, alone) = (run(&dump, &|slot| is_state(slot) || sensitive.contains(&slot))?, run(&dump, &|_| true)?);
    let compare = |natives: &Results| {
        let compare = |(slot, found): (Slot, Tensor)| {
            let native = if is_state(slot) { &found } else { &natives[&slot] };
            Comparison::new(slot, graph.info(slot), native.clone(), found, options.tolerance)
        };
        dump.results().map(compare).collect()
    };
    let operands = graph.inputs().into_iter().zip(inputs.clone()).chain(dump.results()).collect();
    let mut findings = Findings::default();
    findings.record(Trial { number: 0, whole: compare(&whole), alone: compare(&alone), operands });
    let unused = dump.unpaired().into_iter().map(|index| tensors[index].0.clone()).collect();
    Ok(CheckReport { unused, ..findings.report(graph, &dump, options) })
}

struct Dump<'a> {
    graph: &'a Graph,
    tensors: &'a [(String, Tensor)],
    /// The graph's inputs and outputs.
    ports: HashSet<Slot>,
    /// With the position of each one's tensor.
    pairs: BTreeMap<Slot, usize>,
}

/// What a tensor must share with a result: its size, and its type up to TOSA's lack of uint8 and int64.
fn family(ty: &TensorType) -> (DType, usize) {
    (layer_graph::TensorInfo::new(ty.dtype, []).working_dtype(), ty.shape.count())
}

impl Dump<'_> {
    /// The tensor at `position` as the result `slot`.
    fn read(&self, slot: Slot, position: usize) -> Tensor {
        let form = if self.ports.contains(&slot) { Form::Port } else { Form::Inner };
        form.convert(&self.tensors[position].1, &self.graph.info(slot).ty())
    }

    fn input(&self, slot: Slot) -> Result<Tensor, Error> {
        let missing =
            || format!("the dump has no tensor named after the input {:?}, so give --input", self.graph.name(slot));
        self.pairs.get(&slot).map(|&position| self.read(slot, position)).ok_or_else(|| Error::Usage(missing()))
    }

    fn results(&self) -> impl Iterator<Item = (Slot, Tensor)> {
        let computed = self.pairs.iter().filter(|(slot, _)| computes(&self.graph.layer(slot.layer)));
        computed.map(|(&slot, &position)| (slot, self.read(slot, position)))
    }

    fn unpaired(&self) -> Vec<usize> {
        let paired: HashSet<&usize> = self.pairs.values().collect();
        (0..self.tensors.len()).filter(|position| !paired.contains(position)).collect()
    }

    /// A name may start with a number, as in [`dump_name`]. Results whose plain names are the same are told by value.
    fn pair_by_name(&mut self) -> Result<(), Error> {
        let graph = self.graph;
        let is_dumped = |layer: &Layer| computes(layer) || *layer.kind == LayerKind::Input;
        let mut slots: HashMap<String, Option<Slot>> = HashMap::new();
        for slot in graph.layers().filter(is_dumped).flat_map(|layer| layer.slots()) {
            slots.entry(plain(&graph.name(slot))).and_modify(|known| *known = None).or_insert(Some(slot));
        }
        for (position, (name, tensor)) in self.tensors.iter().enumerate() {
            let numbered = name.split_once('_').filter(|(number, _)| number.parse::<usize>().is_ok());
            let mut spellings = std::iter::once(name.as_str()).chain(numbered.map(|(_, rest)| rest));
            let Some(&Some(slot)) = spellings.find_map(|spelling| slots.get(&plain(spelling))) else { continue };
            let (own, ty) = (graph.name(slot), graph.info(slot).ty());
            if family(tensor.ty()) != family(&ty) {
                return Err(Error::Usage(format!(
                    "{name:?} holds {}, but {own:?} is {ty}; convert or remove it",
                    tensor.ty()
                )));
            }
            if let Some(other) = self.pairs.insert(slot, position) {
                let other = &self.tensors[other].0;
                return Err(Error::Usage(format!("both {other:?} and {name:?} are named after {own:?}; keep one")));
            }
        }
        Ok(())
    }

    /// Each remaining tensor takes the result that is nearest in value, the nearest pairs first. One that is near none
    /// takes the first that lies between its neighbours' results.
    fn pair_by_value(&mut self, natives: &Results, slots: &[Slot]) {
        let mut families: HashMap<_, (Vec<usize>, Vec<Slot>)> = HashMap::new();
        for (position, (_, tensor)) in self.tensors.iter().enumerate() {
            families.entry(family(tensor.ty())).or_default().0.push(position);
        }
        slots.iter().for_each(|&slot| families.entry(family(&self.graph.info(slot).ty())).or_default().1.push(slot));

        let (mut offers, mut strays) = (Vec::new(), BTreeMap::new());
        for position in self.unpaired() {
            let (positions, slots) = &families[&family(self.tensors[position].1.ty())];
            let place = positions.partition_point(|&other| other < position) * slots.len() / positions.len();
            let window = place.saturating_sub(WINDOW)..slots.len().min(place + WINDOW);
            let offer = |rank: usize| {
                let slot = slots[rank];
                (distance(&natives[&slot], &self.read(slot, position), 0.0), rank.abs_diff(place), position, slot)
            };
            let own: Vec<_> = window.map(offer).collect();
            match own.iter().map(|offer| offer.0).fold(NEAR, f64::min) {
                NEAR => _ = strays.insert(position, slots),
                least => offers.extend(own.into_iter().filter(|offer| offer.0 == least)),
            }
        }
        offers.sort_by(|a, b| a.0.total_cmp(&b.0).then((a.1, a.2).cmp(&(b.1, b.2))));
        let mut taken: BTreeMap<usize, Slot> = self.pairs.iter().map(|(&slot, &position)| (position, slot)).collect();
        for (_, _, position, slot) in offers {
            if !taken.contains_key(&position) && !self.pairs.contains_key(&slot) {
                self.pairs.insert(slot, position);
                taken.insert(position, slot);
            }
        }
        for (position, slots) in strays {
            let [before, after] = [taken.range(..position).next_back(), taken.range(position..).next()];
            let later = &slots[before.map_or(0, |(_, before)| slots.partition_point(|slot| slot <= before))..];
            let free = later.iter().find(|slot| !self.pairs.contains_key(slot));
            if let Some(&slot) = free.filter(|&slot| after.is_none_or(|(_, after)| slot < after)) {
                self.pairs.insert(slot, position);
                taken.insert(position, slot);
            }
        }
    }
}

impl Counterpart for Dump<'_> {
    fn tensor(&self, slot: Slot) -> Option<String> {
        self.pairs.get(&slot).map(|&position| self.tensors[position].0.clone())
    }

    fn input_name(&self, _: usize) -> String {
        "the dump's inputs".into()
    }
}
