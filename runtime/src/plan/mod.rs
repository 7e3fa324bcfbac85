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
mod scalar;
mod softmax;
mod storage;
mod wide;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use draft::{Draft, NodeId};
pub(crate) use execute::{IterationBudget, Workspace};
use kernels::{Footprint, Kernel};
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
    scratch_bytes: usize,
}

struct Step {
    work: Work,
    inputs: Vec<Place>,
    /// The layer or operator that errors name.
    origin: Arc<str>,
    layers: Vec<Arc<str>>,
}

enum Work {
    Kernel { kernel: Arc<dyn Kernel>, footprint: Footprint, output: Place },
    Routine { routine: Routine, input_types: Vec<TensorType>, outputs: Vec<Place> },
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
        let name = |step: &Step| match &step.work {
            Work::Kernel { footprint, .. } => footprint.name,
            Work::Routine { routine: Routine::Function(_), .. } => "reference",
            Work::Routine { routine: Routine::Branch(_), .. } => "branch",
            Work::Routine { routine: Routine::Loop { .. }, .. } => "loop",
        };
        let multiplies =
            |step: &Step| if let Work::Kernel { kernel, .. } = &step.work { kernel.multiplies() } else { None };
        let info = |step| StepInfo {
            kernel: name(step),
            layers: step.layers.iter().map(|layer| layer.to_string()).collect(),
            multiplies: multiplies(step),
        };
        self.steps.iter().map(info).collect()
    }
}
