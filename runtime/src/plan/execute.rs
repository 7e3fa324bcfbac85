//! Runs a plan.

use std::time::Instant;

use kernels::{Crew, Violation};
use smallvec::SmallVec;
use tensor::{Buffer, Tensor};

use super::memory::{Memory, Parts};
use super::{Place, Plan, Routine, Work};
use crate::RunError;

/// The memory that one caller of a [`Plan`] writes to.
pub(crate) struct Workspace {
    arena: Buffer,
    outputs: Vec<Tensor>,
    /// By step: for the two plans of a branch or loop, once they have run.
    nested: Vec<[Option<Workspace>; 2]>,
    /// If it is there, a run leaves in it the time at which each step starts, and that at which the last ends.
    pub clock: Option<Vec<Instant>>,
}

impl Workspace {
    pub fn outputs(&self) -> &[Tensor] {
        &self.outputs
    }
}

/// The loop iterations that a run has left.
pub(crate) struct IterationBudget {
    limit: u64,
    used: u64,
}

impl From<u64> for IterationBudget {
    fn from(limit: u64) -> Self {
        Self { limit, used: 0 }
    }
}

impl IterationBudget {
    pub fn spend(&mut self, place: impl FnOnce() -> String) -> Result<(), RunError> {
        self.used += 1;
        if self.used > self.limit { Err(RunError::LoopLimit { place: place(), limit: self.limit }) } else { Ok(()) }
    }
}

impl Plan {
    pub fn workspace(&self) -> Workspace {
        Workspace {
            arena: Buffer::zeroed(self.arena_bytes),
            outputs: self.outputs.iter().map(|(_, ty)| Tensor::zeros(ty.clone())).collect(),
            nested: self.steps.iter().map(|_| [None, None]).collect(),
            clock: None,
        }
    }

    /// Leaves the results in the workspace.
    pub fn run(
        &self,
        workspace: &mut Workspace,
        crew: &mut Crew,
        inputs: &[&[u8]],
        budget: &mut IterationBudget,
    ) -> Result<(), RunError> {
        let Workspace { arena, outputs, nested, clock } = workspace;
        clock.iter_mut().for_each(Vec::clear);
        let mut tick = || clock.iter_mut().for_each(|times| times.push(Instant::now()));
        for (step, nested) in self.steps.iter().zip(nested) {
            tick();
            match &step.work {
                Work::Kernel { kernel, output } => {
                    let (target, memory) = Memory::around(output, inputs, arena, outputs);
                    let operands: SmallVec<[&[u8]; 8]> = step.inputs.iter().map(|place| memory.read(place)).collect();
                    kernel
                        .with(|kernel, footprint| crew.run(kernel, footprint, &operands, target))
                        .map_err(|Violation| RunError::violation(&step.origin))?;
                }
                Work::Routine { routine, input_types, outputs: places } => {
                    let memory = Memory { inputs, arena: Parts::whole(arena), outputs: Parts::whole(outputs) };
                    let copy = |(place, ty): (&Place, &tensor::TensorType)| {
                        let mut tensor = Tensor::zeros(ty.clone());
                        tensor.bytes_mut().copy_from_slice(memory.read(place));
                        tensor
                    };
                    let operands = step.inputs.iter().zip(input_types).map(copy).collect();
                    for (place, result) in
                        places.iter().zip(routine.run(operands, nested, crew, budget, &step.origin)?)
                    {
                        Memory::around(place, inputs, arena, outputs).0.copy_from_slice(result.bytes());
                    }
                }
            }
        }
        tick();
        for (index, (place, _)) in self.outputs.iter().enumerate() {
            if !matches!(place, Place::Output(own, _) if *own == index) {
                let (target, memory) = Memory::around(&Place::Output(index, 0..0), inputs, arena, outputs);
                target.copy_from_slice(memory.read(place));
            }
        }
        Ok(())
    }
}

impl Routine {
    fn run(
        &self,
        mut operands: Vec<Tensor>,
        workspaces: &mut [Option<Workspace>; 2],
        crew: &mut Crew,
        budget: &mut IterationBudget,
        origin: &str,
    ) -> Result<Vec<Tensor>, RunError> {
        let mut call = |which: usize, plan: &Plan, inputs: &[Tensor], budget: &mut IterationBudget| {
            let workspace = workspaces[which].get_or_insert_with(|| plan.workspace());
            plan.run(workspace, crew, &inputs.iter().map(Tensor::bytes).collect::<SmallVec<[_; 8]>>(), budget)
                .map(|()| workspace.outputs.clone())
        };
        let is_true = |condition: &Tensor| condition.bytes()[0] != 0;
        match self {
            Self::Function(function) => function(&operands),
            Self::Branch(branches) => {
                let which = usize::from(!is_true(&operands[0]));
                call(which, &branches[which], &operands[1..], budget)
            }
            Self::Loop { condition, body } => loop {
                let decision = call(0, condition, &operands, budget)?;
                operands.splice(operands.len() + 1 - decision.len().., decision[1..].iter().cloned());
                if !is_true(&decision[0]) {
                    return Ok(operands);
                }
                budget.spend(|| origin.into())?;
                operands = call(1, body, &operands, budget)?;
            },
        }
    }
}
