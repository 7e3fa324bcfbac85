use runtime::{Executable, Isa, Options, Port, RunError, Session, interpreter, native, reference};
use tensor::{DType, Tensor, TensorRef};

use crate::boundary::{self, Form};
use crate::{Error, Model, Target, batch};

/// How a network is run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Engine {
    /// Its TOSA graph, planned and fused onto SIMD kernels.
    #[default]
    Interpreter,
    /// Its TOSA graph, one element at a time as the specification has it.
    Reference,
    /// Its layers, on SIMD kernels and without any lowering.
    Native,
}

/// A network that is ready to run, with the working memory and the variables of one caller.
///
/// It takes and gives the model's own types.
pub struct Runner {
    pub(crate) session: Session,
    engine: Engine,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    /// With the form in which the session gives each.
    observed: Vec<(Port, Form)>,
}

/// The plan of an ordinary native run. Refusals name the layers that the user knows.
pub(crate) fn load_natively(graph: &layer_graph::Graph, options: &Options) -> Result<Executable, runtime::LoadError> {
    let load = |graph| native::load(graph, &Default::default(), options);
    load(&graph.optimized(native::evaluate)).or_else(|_| load(graph))
}

impl Runner {
    pub(crate) fn new(model: &Model, target: Option<Target>, engine: Engine, options: &Options) -> Result<Self, Error> {
        let executable = match engine {
            Engine::Interpreter => interpreter::load(model.lower_to_run(target, options)?, options)?,
            Engine::Reference => reference::load(model.lower_to_run(target, options)?, options)?,
            Engine::Native => load_natively(model.layers("a native run")?, options)?,
        };
        Ok(Self::of(model, engine, executable, Vec::new()))
    }

    /// `executable` gives the `observed` tensors after the model's outputs.
    pub(crate) fn of(model: &Model, engine: Engine, executable: Executable, observed: Vec<(Port, Form)>) -> Self {
        Self { session: executable.session(), engine, inputs: model.inputs(), outputs: model.outputs(), observed }
    }

    /// Another runner of the same plan, with its own memory and fresh variables, for another thread.
    pub fn fork(&self) -> Self {
        Self {
            session: self.executable().session(),
            engine: self.engine,
            inputs: self.inputs.clone(),
            outputs: self.outputs.clone(),
            observed: self.observed.clone(),
        }
    }

    /// What a run takes, in order.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// What a run gives, in order.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// What a run gives after the outputs: see [`Model::load_observed`].
    pub fn observed(&self) -> impl Iterator<Item = &Port> + Clone {
        self.observed.iter().map(|(port, _)| port)
    }

    /// The instruction set that its kernels use.
    pub fn isa(&self) -> Isa {
        self.executable().isa()
    }

    /// The kernels that a run calls, in order. Operators that were fused share one.
    pub fn kernels(&self) -> Vec<&'static str> {
        self.executable().kernels()
    }

    /// One inference. Variables keep their values for the next.
    pub fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>, Error> {
        self.run_borrowed(&inputs.iter().map(TensorRef::from).collect::<Vec<_>>())
    }

    /// Like [`run`](Self::run), on the caller's own buffers. Only an int64 input is copied.
    pub fn run_borrowed(&mut self, inputs: &[TensorRef]) -> Result<Vec<Tensor>, Error> {
        if inputs.len() != self.inputs.len() {
            return Err(RunError::InputCount { expected: self.inputs.len(), found: inputs.len() }.into());
        }
        let narrow = |(port, &input): (&Port, &TensorRef)| {
            port.check(input)?;
            (port.ty.dtype == DType::I64).then(|| boundary::to_tosa(port, &input.to_tensor())).transpose()
        };
        let narrowed: Vec<Option<Tensor>> = self.inputs.iter().zip(inputs).map(narrow).collect::<Result<_, _>>()?;
        let signless: Vec<_> = inputs
            .iter()
            .zip(&narrowed)
            .map(|(input, narrowed)| narrowed.as_ref().map_or(input.signless(), Into::into))
            .collect();
        let outputs = self.session.run_borrowed(if self.engine == Engine::Native { inputs } else { &signless })?;
        let observed = self.observed.iter().map(|(port, form)| (port, *form));
        let ports = self.outputs.iter().map(|port| (port, Form::Port)).chain(observed);
        Ok(outputs.iter().zip(ports).map(|(output, (port, form))| form.convert(output, &port.ty)).collect())
    }

    /// Does `job` for each item on all cores, with forks of this runner. A network with state takes the items as a
    /// stream instead: in order, on this runner. Fails with the error of the first item that has one.
    pub fn for_each<T: Sync>(
        &mut self,
        items: &[T],
        job: impl Fn(&mut Self, &T) -> Result<(), Error> + Sync,
    ) -> Result<(), Error> {
        let has_state = self.variables().next().is_some();
        batch::for_each(items.len(), has_state, self, Self::fork, |runner, index| job(runner, &items[index]))
    }

    /// The state that is kept from one run to the next.
    pub fn variables(&self) -> impl Iterator<Item = &Port> {
        self.executable().variables()
    }

    /// The value of a variable, unless it has none yet.
    pub fn variable(&self, name: &str) -> Result<Option<&Tensor>, Error> {
        Ok(self.session.variable(name)?)
    }

    /// Gives a variable a value of its own type, for the next run.
    pub fn set_variable(&mut self, name: &str, value: Tensor) -> Result<(), Error> {
        Ok(self.session.set_variable(name, value)?)
    }

    /// Returns every variable to its initial value.
    pub fn reset(&mut self) {
        self.session.reset();
    }

    fn executable(&self) -> &Executable {
        self.session.executable()
    }
}
