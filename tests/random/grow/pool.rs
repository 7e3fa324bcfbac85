//! The values of a growing graph: which one the next step reads, and which ones become outputs.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use fastrand::Rng;
use tosakit::Tensor;

use crate::grow::known::{Failure, Known};

/// What to run a graph on, and how closely its outputs must agree.
pub struct Case {
    pub seed: u64,
    pub inputs: Vec<Tensor>,
    /// By output.
    pub slacks: Vec<f64>,
    /// Whether engines must agree on any other inputs too.
    pub is_exact: bool,
}

pub struct Pool<V> {
    known: HashMap<V, Known>,
    /// The first input, and then every result.
    values: Vec<V>,
    /// The other inputs and constants that stand for tensors, rather than for weights or attributes.
    operands: Vec<V>,
    inputs: Vec<V>,
    read: HashSet<V>,
    is_exact: bool,
}

impl<V: Copy + Eq + Hash> Pool<V> {
    pub fn new() -> Self {
        let (values, operands, inputs) = Default::default();
        Self { known: HashMap::new(), values, operands, inputs, read: HashSet::new(), is_exact: true }
    }

    pub fn known(&self, value: V) -> &Known {
        &self.known[&value]
    }

    pub fn steps(&self) -> usize {
        self.values.len() - 1
    }

    pub fn add_input(&mut self, value: V, tensor: Tensor) -> V {
        self.inputs.push(value);
        if self.values.is_empty() { &mut self.values } else { &mut self.operands }.push(value);
        self.add_constant(value, tensor)
    }

    pub fn add_constant(&mut self, value: V, tensor: Tensor) -> V {
        self.known.insert(value, Known::exact(tensor));
        value
    }

    /// Lets a constant be read again, or be an output.
    pub fn offer(&mut self, value: V) -> V {
        self.operands.push(value);
        value
    }

    pub fn add_results(&mut self, operands: &[V], results: impl IntoIterator<Item = (V, Known)>) {
        self.read.extend(operands);
        for (value, known) in results {
            self.is_exact &= known.error == 0.0;
            self.values.push(value);
            self.known.insert(value, known);
        }
    }

    /// A step's results, if it is to be kept. A few that break a REQUIRE are, and the graph grows on from `stand_ins`,
    /// since the steps that follow must not hide the failure.
    pub fn judge(
        &mut self,
        rng: &mut Rng,
        tried: Result<Vec<Known>, Failure>,
        stand_ins: impl FnOnce(&mut Rng) -> Vec<Tensor>,
    ) -> Option<Vec<Known>> {
        match tried {
            Err(Failure::Unpredictable) if rng.u8(..5) == 0 => {
                // What the later steps would do on other inputs is not known.
                self.is_exact &= !self.known.values().any(|known| known.tensor.dtype().is_float());
                Some(stand_ins(rng).into_iter().map(Known::exact).collect())
            }
            tried => tried.ok(),
        }
    }

    /// Mostly the last result, so that chains grow.
    pub fn pick(&self, rng: &mut Rng) -> V {
        if rng.u8(..10) < 7 { self.values[self.steps()] } else { self.any(rng, |_| true).unwrap() }
    }

    pub fn any(&self, rng: &mut Rng, fits: impl Fn(&Tensor) -> bool) -> Option<V> {
        let operands = self.operands.iter().filter(|value| self.read.contains(value));
        let fitting: Vec<_> =
            self.values.iter().chain(operands).filter(|value| fits(&self.known[value].tensor)).collect();
        rng.choice(fitting).copied()
    }

    /// The outputs are every result that nothing reads, so no step is dead, and a few values of any kind.
    pub fn finish(&self, rng: &mut Rng, seed: u64) -> (Vec<V>, Case) {
        let mut outputs: Vec<V> = self.values.iter().copied().filter(|value| !self.read.contains(value)).collect();
        outputs.extend((0..rng.usize(..6).saturating_sub(2)).filter_map(|_| self.any(rng, |_| true)));
        rng.shuffle(&mut outputs);
        let inputs = self.inputs.iter().map(|&input| self.known(input).tensor.clone()).collect();
        let slacks = outputs.iter().map(|&output| self.known(output).slack()).collect();
        (outputs, Case { seed, inputs, slacks, is_exact: self.is_exact })
    }
}
