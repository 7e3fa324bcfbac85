//! The one order and numbering of values that the builder, the flatbuffer and the text agree on. It is why text need
//! not spell out a table of values, or the names and places of constants.

use std::collections::HashSet;

use tensor::DType;

use crate::{Op, Region, ValueId};

impl Region {
    /// Variables, inputs and results, in that order, except that shapes come last. Other values mean nothing.
    pub(crate) fn listed_values(&self) -> Vec<ValueId> {
        let variables = self.value_ids().filter(|&value| self[value].variable.is_some());
        let results = self.operators.iter().flat_map(|operator| &operator.outputs);
        let uses = self.operators.iter().flat_map(|operator| &operator.inputs).chain(&self.outputs);
        let mut seen = vec![false; self.values.len()];
        let mut listed: Vec<_> = variables.chain(self.inputs.iter().chain(results).chain(uses).copied()).collect();
        listed.retain(|value| !std::mem::replace(&mut seen[value.index()], true));
        listed.sort_by_key(|&value| self[value].ty.dtype == DType::Shape);
        listed
    }

    /// Keeps only these values, in this order.
    pub(crate) fn renumber(&mut self, kept: &[ValueId]) {
        let mut renumbered = vec![ValueId::new(0); self.values.len()];
        kept.iter().enumerate().for_each(|(new, old)| renumbered[old.index()] = ValueId::new(new));
        self.values = kept.iter().map(|&value| self[value].clone()).collect();
        let uses =
            self.operators.iter_mut().flat_map(|operator| operator.inputs.iter_mut().chain(&mut operator.outputs));
        uses.chain(&mut self.inputs).chain(&mut self.outputs).for_each(|value| *value = renumbered[value.index()]);
    }

    /// Lists the values, and calls the unnamed ones `t0`, `t1` and so on, passing over names that are taken.
    pub(crate) fn settle(&mut self, unnamed: &HashSet<ValueId>) {
        let listed = self.listed_values();
        let taken: HashSet<String> =
            listed.iter().filter(|value| !unnamed.contains(value)).map(|&value| self[value].name.clone()).collect();
        let fresh = (0..).map(serial_name).filter(|name| !taken.contains(name));
        for (value, name) in listed.iter().filter(|value| unnamed.contains(value)).zip(fresh) {
            self.values[value.index()].name = name;
        }
        self.renumber(&listed);
    }

    /// As many as it can of the values that `may_be_unnamed`, such that [`settle`](Self::settle) gives each the name
    /// that it has now.
    pub(crate) fn serially_named(&self, may_be_unnamed: impl Fn(ValueId) -> bool) -> HashSet<ValueId> {
        let serial = |&value: &ValueId| {
            let name = &self[value].name;
            Some((value, name.get(1..)?.parse().ok().filter(|&number| serial_name(number) == *name)?))
        };
        let numbered: Vec<(ValueId, usize)> = self.listed_values().iter().filter_map(serial).collect();
        let numbers: HashSet<usize> = numbered.iter().map(|&(_, number)| number).collect();
        let mut reachable = 0..(0..).take_while(|number| numbers.contains(number)).count();
        let mut unnamed = HashSet::new();
        for (value, number) in numbered {
            if reachable.contains(&number) && may_be_unnamed(value) {
                unnamed.insert(value);
                reachable.start = number + 1;
            }
        }
        unnamed
    }

    /// Moves each constant to just before the first operator that reads it.
    pub(crate) fn sink_constants(&mut self) {
        let mut waiting = vec![None; self.values.len()];
        for operator in std::mem::take(&mut self.operators) {
            if let (Op::Const(_), &[value]) = (&operator.op, &operator.outputs[..]) {
                waiting[value.index()] = Some(operator);
            } else {
                self.operators.extend(operator.inputs.iter().filter_map(|value| waiting[value.index()].take()));
                self.operators.push(operator);
            }
        }
        self.operators.extend(waiting.into_iter().flatten());
    }
}

fn serial_name(number: usize) -> String {
    format!("t{number}")
}
