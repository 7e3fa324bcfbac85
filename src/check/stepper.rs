//! Runs a TOSA graph one operator at a time and only on demand, while values in its midst are replaced.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use runtime::{Executable, Options, interpreter};
use tensor::Tensor;
use tosa_ir::{Builder, ValueId};

use super::wiring::Wiring;

/// A value has one tensor for each of a few samples.
pub(super) struct Stepper<'a> {
    wiring: &'a Wiring<'a>,
    options: Options,
    samples: usize,
    values: HashMap<ValueId, Vec<Tensor>>,
    /// The values that were given, not computed.
    pinned: HashSet<ValueId>,
    /// By position.
    plans: HashMap<usize, Executable>,
}

impl<'a> Stepper<'a> {
    pub fn new(wiring: &'a Wiring, samples: usize, options: &Options) -> Self {
        // Each plan would start threads of its own.
        let mut options = options.clone();
        options.threads = std::num::NonZeroUsize::MIN;
        Self { wiring, options, samples, values: HashMap::new(), pinned: HashSet::new(), plans: HashMap::new() }
    }

    pub fn is_pinned(&self, value: ValueId) -> bool {
        self.pinned.contains(&value)
    }

    /// From now on, the value's readers get `tensors`.
    pub fn pin(&mut self, value: ValueId, tensors: Vec<Tensor>) {
        if self.values.get(&value) != Some(&tensors) {
            self.forget_after(value);
        }
        self.values.insert(value, tensors);
        self.pinned.insert(value);
    }

    pub fn unpin(&mut self, value: ValueId) {
        self.pinned.remove(&value);
        self.values.remove(&value);
        self.forget_after(value);
    }

    /// Frees the values that led to a pinned one.
    pub fn forget_before(&mut self, value: ValueId) {
        let wiring = self.wiring;
        self.forget(value, |value| wiring.producer(value).map_or(Vec::new(), |producer| producer.inputs.clone()));
    }

    fn forget_after(&mut self, value: ValueId) {
        let wiring = self.wiring;
        self.forget(value, |value| wiring.readers(value).flat_map(|reader| reader.outputs.clone()).collect());
    }

    fn forget(&mut self, start: ValueId, neighbours: impl Fn(ValueId) -> Vec<ValueId>) {
        let mut open = neighbours(start);
        while let Some(value) = open.pop() {
            if !self.is_pinned(value) && self.values.remove(&value).is_some() {
                open.extend(neighbours(value));
            }
        }
    }

    /// Fails if an operator on the way has no defined result.
    pub fn evaluate(&mut self, value: ValueId) -> Option<&[Tensor]> {
        let is_known = |value| self.values.contains_key(&value) || self.wiring.is_constant(value);
        self.wiring.leading_to(&[value], is_known).into_iter().try_for_each(|position| self.step(position))?;
        self.values.get(&value).map(Vec::as_slice)
    }

    fn step(&mut self, position: usize) -> Option<()> {
        let operator = self.wiring.operators[position];
        let operands: Vec<_> = operator.inputs.iter().copied().filter(|&own| !self.wiring.is_constant(own)).collect();
        if !self.plans.contains_key(&position) {
            self.plans.insert(position, self.plan(&operands, &operator.outputs)?);
        }
        let (mut session, mut results) = (self.plans[&position].session(), vec![Vec::new(); operator.outputs.len()]);
        for sample in 0..self.samples {
            let inputs = operands.iter().map(|operand| Some(self.values.get(operand)?[sample].clone()));
            let outputs = session.run(&inputs.collect::<Option<Vec<_>>>()?).ok()?;
            results.iter_mut().zip(outputs).for_each(|(result, output)| result.push(output.clone()));
        }
        for (&output, result) in operator.outputs.iter().zip(results) {
            self.values.entry(output).or_insert(result);
        }
        Some(())
    }

    fn plan(&self, operands: &[ValueId], results: &[ValueId]) -> Option<Executable> {
        let mut builder = Builder::default();
        let inputs = operands.iter().map(|&own| (own, builder.input("", self.wiring.main[own].ty.clone()))).collect();
        self.wiring.copy(&mut builder, inputs, results)?.into_iter().for_each(|result| builder.output(result));
        interpreter::load(Arc::new(self.wiring.with_main(builder.finish())), &self.options).ok()
    }
}
