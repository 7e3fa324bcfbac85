//! The planner and executor that the interpreter and the native path share.
//!
//! Both describe their computation as a [`Draft`] of small nodes. Planning then fuses the nodes into kernels and
//! lays their results out in one arena, so that a run allocates nothing. Fusion sees only nodes, and therefore
//! serves any TOSA graph as well as any layer.

mod arena;
mod arithmetic;
mod compile;
mod convolutions;
mod draft;
mod epilogues;
mod execute;
mod groups;
mod memory;
mod movement;
mod packer;
mod scalar;
mod softmax;
mod storage;
mod wide;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use draft::{Draft, NodeId};
pub(crate) use execute::{IterationBudget, Workspace};
use kernels::{Convolution, Footprint, Isa, Kernel};
use tensor::{DType, Tensor, TensorType};

use crate::RunError;

type Function = dyn Fn(&[Tensor]) -> Result<Vec<Tensor>, RunError> + Send + Sync;

/// A computation on whole tensors, for what no kernel does.
pub(crate) enum Routine {
    Function(Box<Function>),
    /// Runs the first plan if operand 0 is true and else the second, on the remaining operands.
    Branch([Arc<Plan>; 2]),
    /// Runs `body` on its own results while result 0 of `condition` is true. Any further results of `condition`
    /// replace the last operands, which is how it updates variables.
    Loop {
        condition: Arc<Plan>,
        body: Arc<Plan>,
    },
}

pub(crate) struct Plan {
    steps: Vec<Step>,
    outputs: Vec<(Place, TensorType)>,
    arena_bytes: usize,
}

struct Step {
    work: Work,
    inputs: Vec<Place>,
    /// The layer or operator that errors name.
    origin: Arc<str>,
    layers: draft::Layers,
}

enum Work {
    Kernel { kernel: Prepared, output: Place },
    Routine { routine: Routine, input_types: Vec<TensorType>, outputs: Vec<Place> },
}

enum Prepared {
    Compiled(Arc<dyn Kernel>, Footprint),
    /// Compiled for each use, so that the packed weights of all layers take the same memory in turn.
    Deferred(Box<Convolution>, Isa),
}

impl Prepared {
    fn new(kernel: impl Into<Arc<dyn Kernel>>) -> Self {
        let kernel = kernel.into();
        let footprint = kernel.footprint();
        Self::Compiled(kernel, footprint)
    }

    #[inline]
    fn with<R>(&self, user: impl FnOnce(&dyn Kernel, &Footprint) -> R) -> R {
        match self {
            Self::Compiled(kernel, footprint) => user(&**kernel, footprint),
            Self::Deferred(convolution, isa) => {
                let kernel = convolution.clone().compile(*isa);
                user(&*kernel, &kernel.footprint())
            }
        }
    }
}

/// Where a tensor's bytes are during a run.
#[derive(Clone)]
enum Place {
    Input(usize, Range<usize>),
    Constant(Tensor),
    Arena(Range<usize>),
    /// One of the plan's outputs, which a kernel writes whole.
    Output(usize, Range<usize>),
}

/// One call that a run makes. Operators that were fused share one.
#[derive(Clone, Debug)]
pub struct StepInfo {
    pub kernel: &'static str,
    /// The layers whose work it does, or the operators if the graph does not name layers.
    pub layers: Vec<String>,
    /// The operand type and the number of its multiply-adds, if those are its work.
    pub multiplies: Option<(DType, usize)>,
}

impl Plan {
    pub fn describe(&self) -> Vec<StepInfo> {
        let info = |step: &Step| {
            let (kernel, multiplies) = match &step.work {
                Work::Kernel { kernel, .. } => kernel.with(|kernel, footprint| (footprint.name, kernel.multiplies())),
                Work::Routine { routine: Routine::Function(_), .. } => ("reference", None),
                Work::Routine { routine: Routine::Branch(_), .. } => ("branch", None),
                Work::Routine { routine: Routine::Loop { .. }, .. } => ("loop", None),
            };
            StepInfo { kernel, layers: step.layers.iter().map(|layer| layer.to_string()).collect(), multiplies }
        };
        self.steps.iter().map(info).collect()
    }
}
