//! Decides when each convolution's weights are packed.

use std::sync::Arc;

use foldhash::HashMap;
use kernels::{Convolution, Isa, Kernel};
use tensor::Tensor;

use super::draft::Operation;
use super::{Draft, Prepared};

pub(super) struct Packer {
    isa: Isa,
    runs_once: bool,
    /// By weights.
    uses: HashMap<Tensor, Uses>,
}

#[derive(Default)]
struct Uses {
    count: usize,
    latest: Option<(Box<Convolution>, Arc<dyn Kernel>)>,
}

impl Packer {
    pub fn new(draft: &Draft) -> Self {
        let mut uses = HashMap::<_, Uses>::default();
        for node in &draft.nodes {
            if let Operation::Convolution(convolution) = &node.operation {
                uses.entry(convolution.weights.clone()).or_default().count += 1;
            }
        }
        Self { isa: draft.isa, runs_once: draft.runs_once, uses }
    }

    /// The steps of an unrolled loop share one kernel.
    pub fn prepare(&mut self, convolution: Box<Convolution>) -> Prepared {
        let Some(uses) = self.uses.get_mut(&convolution.weights).filter(|uses| uses.count > 1) else {
            // Weights that planning made can now be freed.
            self.uses.remove(&convolution.weights);
            return match self.runs_once {
                true => Prepared::Deferred(convolution, self.isa),
                false => Prepared::new(convolution.compile(self.isa)),
            };
        };
        uses.latest.take_if(|(latest, _)| *latest != convolution);
        let compile = || (convolution.clone(), convolution.compile(self.isa).into());
        Prepared::new(uses.latest.get_or_insert_with(compile).1.clone())
    }
}
