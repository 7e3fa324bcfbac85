use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use kernels::{Crew, Isa};
use smallvec::SmallVec;
use tensor::{Tensor, TensorRef, TensorType};

use crate::plan::{Plan, Workspace};
use crate::reference::Machine;
use crate::{Options, RunError, StepInfo};

/// A named input, output or variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    pub name: String,
    pub ty: TensorType,
}

impl Port {
    /// The ports for tensors of a layer graph, in the graph's own types.
    pub fn of_layers(graph: &layer_graph::Graph, slots: &[layer_graph::Slot]) -> Vec<Self> {
        slots.iter().map(|&slot| Self { name: graph.name(slot), ty: graph.info(slot).ty() }).collect()
    }

    /// The ports for values of a TOSA region.
    pub fn of_tosa(region: &tosa_ir::Region, values: &[tosa_ir::ValueId]) -> Vec<Self> {
        values.iter().map(|&value| Self { name: region[value].name.clone(), ty: region[value].ty.clone() }).collect()
    }

    pub fn check<'a>(&self, tensor: impl Into<TensorRef<'a>>) -> Result<(), RunError> {
        let tensor = tensor.into();
        if tensor.has_type(&self.ty) {
            return Ok(());
        }
        Err(RunError::Type { name: self.name.clone(), expected: self.ty.clone(), found: tensor.ty() })
    }
}

/// What a graph takes, gives and keeps.
pub(crate) struct Interface {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// With their initial values. One without must be written before it is read.
    pub variables: Vec<(Port, Option<Tensor>)>,
}

pub(crate) enum Engine {
    Reference(Machine),
    /// The plan takes the inputs and then the variables, and gives the outputs and then the variables.
    Native(Plan),
    /// The reference explains whatever the plan cannot vouch for.
    Interpreter(Plan, Machine),
}

/// A graph that is ready to run. Clones share it, and any number of threads can each run their own [`Session`].
#[derive(Clone)]
pub struct Executable(Arc<Loaded>);

struct Loaded {
    interface: Interface,
    /// Those of the variables, by name.
    positions: HashMap<String, usize>,
    engine: Engine,
    options: Options,
}

impl Executable {
    pub(crate) fn new(interface: Interface, engine: Engine, options: &Options) -> Self {
        let positions = interface.variables.iter().map(|(port, _)| port.name.clone()).zip(0..).collect();
        Self(Arc::new(Loaded { interface, positions, engine, options: options.clone() }))
    }

    pub fn inputs(&self) -> &[Port] {
        &self.0.interface.inputs
    }

    pub fn outputs(&self) -> &[Port] {
        &self.0.interface.outputs
    }

    pub fn variables(&self) -> impl Iterator<Item = &Port> {
        self.0.interface.variables.iter().map(|(port, _)| port)
    }

    pub fn isa(&self) -> Isa {
        self.0.options.isa
    }

    /// The kernel of each of [`steps`](Self::steps).
    pub fn kernels(&self) -> Vec<&'static str> {
        self.steps().into_iter().map(|step| step.kernel).collect()
    }

    /// The calls that a run makes, in order. The reference has none.
    pub fn steps(&self) -> Vec<StepInfo> {
        match &self.0.engine {
            Engine::Reference(_) => Vec::new(),
            Engine::Native(plan) | Engine::Interpreter(plan, _) => plan.describe(),
        }
    }

    /// Working memory for one caller, with every variable at its initial value.
    pub fn session(&self) -> Session {
        let mut session = Session { executable: self.clone(), workspace: None, state: Vec::new(), referred: None };
        session.reset();
        session
    }
}

/// Runs an [`Executable`], and keeps its variables from one run to the next.
pub struct Session {
    executable: Executable,
    workspace: Option<(Workspace, Crew)>,
    /// By variable.
    state: Vec<Option<Tensor>>,
    /// The outputs of the last run, if it was the reference's.
    referred: Option<Vec<Tensor>>,
}

impl Session {
    pub fn executable(&self) -> &Executable {
        &self.executable
    }

    /// One inference. The next one reuses the outputs' memory, unless clones of them are still alive.
    pub fn run(&mut self, inputs: &[Tensor]) -> Result<&[Tensor], RunError> {
        self.run_borrowed(&inputs.iter().map(TensorRef::from).collect::<SmallVec<[_; 4]>>())
    }

    /// Like [`run`](Self::run). The kernels read the inputs where they are.
    pub fn run_borrowed(&mut self, inputs: &[TensorRef]) -> Result<&[Tensor], RunError> {
        let Loaded { interface, engine, options, .. } = &*self.executable.0;
        if inputs.len() != interface.inputs.len() {
            return Err(RunError::InputCount { expected: interface.inputs.len(), found: inputs.len() });
        }
        interface.inputs.iter().zip(inputs).try_for_each(|(port, &input)| port.check(input))?;

        self.referred = None;
        let (plan, reference) = match engine {
            Engine::Reference(machine) => (None, Some(machine)),
            Engine::Native(plan) => (Some(plan), None),
            Engine::Interpreter(plan, machine) => (Some(plan), Some(machine)),
        };
        // Only the reference can tell whether a variable that has no value yet is read.
        if let Some(plan) = plan.filter(|_| self.state.iter().all(Option::is_some)) {
            let (workspace, crew) =
                self.workspace.get_or_insert_with(|| (plan.workspace(), Crew::new(options.threads)));
            let outcome = {
                let state = self.state.iter().flatten().map(Tensor::bytes);
                let operands: SmallVec<[&[u8]; 8]> = inputs.iter().map(|input| input.bytes()).chain(state).collect();
                plan.run(workspace, crew, &operands, &mut options.max_iterations.into())
            };
            match outcome {
                Ok(()) => {
                    let (outputs, state) = workspace.outputs().split_at(interface.outputs.len());
                    self.state
                        .iter_mut()
                        .flatten()
                        .zip(state)
                        .for_each(|(variable, value)| variable.bytes_mut().copy_from_slice(value.bytes()));
                    return Ok(outputs);
                }
                Err(RunError::Unpredictable { .. }) if reference.is_some() => {}
                Err(error) => return Err(error),
            }
        }
        let machine = reference.expect("a native graph's variables all have initial values");
        let inputs: Vec<Tensor> = inputs.iter().map(|input| input.to_tensor()).collect();
        Ok(self.referred.insert(machine.run(&inputs, &mut self.state)?))
    }

    /// From now on, each run notes when its steps start. The session must have run once.
    pub fn set_timed(&mut self, is_timed: bool) {
        self.workspace.iter_mut().for_each(|(workspace, _)| workspace.clock = is_timed.then(Vec::new));
    }

    /// The time that each of [`Executable::steps`] took in the last run, if that was timed.
    pub fn step_times(&self) -> Vec<Duration> {
        let times = self.workspace.iter().flat_map(|(workspace, _)| &workspace.clock);
        times.flat_map(|times| times.windows(2)).map(|pair| pair[1] - pair[0]).collect()
    }

    /// Whether the outputs of the last run came from the reference. After a plan, that means a kernel could not vouch
    /// for its result, and the run was slow.
    pub fn used_reference(&self) -> bool {
        self.referred.is_some()
    }

    /// The value of a variable, unless it has none yet.
    pub fn variable(&self, name: &str) -> Result<Option<&Tensor>, RunError> {
        Ok(self.state[self.variable_index(name)?].as_ref())
    }

    pub fn set_variable(&mut self, name: &str, value: Tensor) -> Result<(), RunError> {
        let index = self.variable_index(name)?;
        self.executable.0.interface.variables[index].0.check(&value)?;
        self.state[index] = Some(value);
        Ok(())
    }

    /// Returns every variable to its initial value.
    pub fn reset(&mut self) {
        self.state = self.executable.0.interface.variables.iter().map(|(_, initial)| initial.clone()).collect();
    }

    fn variable_index(&self, name: &str) -> Result<usize, RunError> {
        self.executable.0.positions.get(name).copied().ok_or_else(|| RunError::UnknownVariable(name.into()))
    }
}
