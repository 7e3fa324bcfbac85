//! The sets of inputs that a check runs.

use layer_graph::Graph;
use tensor::Tensor;

use super::CheckOptions;
use crate::Error;
use crate::seeded::{Fill, LayerInputs};

/// Sets of inputs that are read only when their turn comes, by any thread.
pub trait InputSource: Send + Sync {
    /// How many sets there are.
    fn count(&self) -> usize;

    /// What a report calls a set.
    fn name(&self, index: usize) -> String;

    /// One tensor for each of the model's inputs.
    fn read(&self, index: usize) -> Result<Vec<Tensor>, Error>;
}

/// The caller's own sets, or else random ones followed by extreme ones.
pub(super) struct Trials<'a> {
    options: &'a CheckOptions,
    seeded: LayerInputs,
    /// The random sets.
    random: usize,
    extremes: &'static [Fill],
}

enum Origin<'a> {
    Memory(&'a [Tensor]),
    Source(&'a dyn InputSource, usize),
    Seeded(Fill, u64),
}

impl<'a> Trials<'a> {
    pub fn new(graph: &Graph, options: &'a CheckOptions) -> Self {
        let is_given = !options.inputs.is_empty() || options.source.is_some();
        let seeded = LayerInputs::of(graph);
        let (random, extremes) = if is_given { (0, &[][..]) } else { (options.trials.max(1), seeded.extremes()) };
        Self { options, seeded, random, extremes }
    }

    pub fn count(&self) -> usize {
        let read = self.options.source.as_ref().map_or(0, |source| source.count());
        (self.options.inputs.len() + read + self.extremes.len()).saturating_add(self.random)
    }

    fn origin(&self, trial: usize) -> Origin<'_> {
        let CheckOptions { inputs, source, seed, .. } = self.options;
        match (inputs.get(trial), source) {
            (Some(inputs), _) => Origin::Memory(inputs),
            (None, Some(source)) => Origin::Source(source.as_ref(), trial - inputs.len()),
            _ if trial < self.random => Origin::Seeded(Fill::Random, seed.wrapping_add(trial as u64)),
            _ => Origin::Seeded(self.extremes[trial - self.random], *seed),
        }
    }

    pub fn inputs(&self, trial: usize) -> Result<Vec<Tensor>, Error> {
        match self.origin(trial) {
            Origin::Memory(inputs) => Ok(inputs.to_vec()),
            Origin::Source(source, index) => source.read(index),
            Origin::Seeded(fill, seed) => Ok(self.seeded.draw(fill, seed)),
        }
    }

    pub fn name(&self, trial: usize) -> String {
        match self.origin(trial) {
            Origin::Memory(_) => format!("set {trial}"),
            Origin::Source(source, index) => source.name(index),
            Origin::Seeded(Fill::Random, seed) => format!("seed {seed}"),
            Origin::Seeded(Fill::Lowest, _) => "the lowest values".into(),
            Origin::Seeded(Fill::Highest, _) => "the highest values".into(),
            Origin::Seeded(Fill::Zero, _) => "zeros".into(),
            Origin::Seeded(Fill::Ends, _) => "a mix of the lowest and highest values".into(),
        }
    }

    /// Whether the set is passed over if the model itself has no defined result for it.
    pub fn is_optional(&self, trial: usize) -> bool {
        matches!(self.origin(trial), Origin::Seeded(fill, _) if fill != Fill::Random)
    }
}
