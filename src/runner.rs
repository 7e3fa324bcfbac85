use runtime::{Executable, Isa, Options, Port, RunError, Session, interpreter, native, reference};
use tensor::{DType, Tensor};

use crate::{Error, Model, boundary};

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
    session: Session,
    engine: Engine,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
}

impl Runner {
    pub(crate) fn new(model: &Model, engine: Engine, options: &Options) -> Result<Self, Error> {
        let executable = match engine {
            Engine::Interpreter => interpreter::load(model.lower()?, options)?,
            Engine::Reference => reference::load(model.lower()?, options)?,
            Engine::Native => native::load(model.layers("a native run")?, &Default::default(), options)?,
        };
        let (inputs, outputs) = match model {
            Model::Layers(graph) => (Port::of_layers(graph, &graph.inputs()), Port::of_layers(graph, &graph.outputs())),
            Model::Tosa(_) => (executable.inputs().to_vec(), executable.outputs().to_vec()),
        };
        Ok(Self { session: executable.session(), engine, inputs, outputs })
    }

    /// Another runner of the same plan, with its own memory and fresh variables, for another thread.
    pub fn fork(&self) -> Self {
        Self {
            session: self.executable().session(),
            engine: self.engine,
            inputs: self.inputs.clone(),
            outputs: self.outputs.clone(),
        }
    }

    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    pub fn isa(&self) -> Isa {
        self.executable().isa()
    }

    /// The kernels that a run calls, in order. Operators that were fused share one.
    pub fn kernels(&self) -> Vec<&'static str> {
        self.executable().kernels()
    }

    /// One inference. Variables keep their values for the next.
    pub fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>, Error> {
        if inputs.len() != self.inputs.len() {
            return Err(RunError::InputCount { expected: self.inputs.len(), found: inputs.len() }.into());
        }
        let needs_conversion = |port: &Port| matches!(port.ty.dtype, DType::U8 | DType::I64);
        let converted = if self.inputs.iter().any(needs_conversion) {
            self.inputs
                .iter()
                .zip(inputs)
                .map(|(port, input)| boundary::to_tosa(port, input))
                .collect::<Result<_, _>>()?
        } else {
            Vec::new()
        };
        let outputs = self.session.run(if converted.is_empty() || self.engine == Engine::Native {
            inputs
        } else {
            &converted
        })?;
        Ok(outputs.iter().zip(&self.outputs).map(|(output, port)| boundary::from_tosa(output, port.ty.dtype)).collect())
    }

    pub fn variables(&self) -> impl Iterator<Item = &Port> {
        self.executable().variables()
    }

    /// The value of a variable, unless it has none yet.
    pub fn variable(&self, name: &str) -> Result<Option<&Tensor>, Error> {
        Ok(self.session.variable(name)?)
    }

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
