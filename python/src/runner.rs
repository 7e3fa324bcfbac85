//! A planned network that any number of Python's threads may call.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pythonize::pythonize;
use tosakit::{Engine, Error, RunError};

use crate::arrays::{self, Array, Input, Raw, raw};
use crate::errors::{exception, work};
use crate::model::{Boundary, Model};
use crate::options::{self, Machine};

#[pyclass(frozen, module = "tosakit._native")]
pub struct Runner {
    /// Never run, so it has no memory or threads, and can be read while `own` is busy.
    plan: tosakit::Runner,
    own: Mutex<tosakit::Runner>,
}

impl Runner {
    fn of(plan: tosakit::Runner) -> Self {
        Self { own: plan.fork().into(), plan }
    }

    /// Call it without the GIL. A run that panicked has changed no variable.
    fn lock(&self) -> MutexGuard<'_, tosakit::Runner> {
        self.own.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Runner {
    #[new]
    fn new(py: Python, model: &Model, engine: &str, target: Option<&str>, machine: &Machine) -> PyResult<Self> {
        work(py, || {
            let engine = match engine {
                "interpreter" => Engine::Interpreter,
                "reference" => Engine::Reference,
                "native" if target.is_none() => Engine::Native,
                "native" => return Err(Error::Usage("a native run is not lowered, so it takes no target".into())),
                _ => {
                    return Err(Error::Usage(format!(
                        "the engine must be \"interpreter\", \"reference\" or \"native\", found {engine:?}"
                    )));
                }
            };
            let plan = model.network.load_for(options::target(target)?, engine, &machine.0);
            plan.map(Self::of).map_err(|error| model.blame(error))
        })
    }

    fn fork(&self) -> Self {
        Self::of(self.plan.fork())
    }

    /// What takes this runner's place in a child process, where its threads are gone and its lock may be held for ever.
    fn inherit(this: Bound<Self>) -> PyResult<Self> {
        let heir = this.get().fork();
        if let Ok(own) = this.get().own.try_lock() {
            for port in own.variables() {
                if let Some(value) = own.variable(&port.name).map_err(exception)? {
                    heir.lock().set_variable(&port.name, value.clone()).map_err(exception)?;
                }
            }
        }
        // Dropping it would touch threads that do not exist here.
        std::mem::forget(this);
        Ok(heir)
    }

    fn run<'py>(&self, py: Python<'py>, arrays: Vec<Array<'py>>) -> PyResult<Vec<Raw<'py>>> {
        let inputs = self.plan.inputs().iter().zip(&arrays).map(|(port, array)| Input::new(port, array));
        let inputs = inputs.collect::<PyResult<Vec<_>>>()?;
        let outputs = work(py, || self.lock().run_borrowed(&Vec::from_iter(inputs.iter().map(Input::tensor))))?;
        Ok(outputs.iter().map(|output| raw(py, output)).collect())
    }

    fn isa(&self) -> &'static str {
        self.plan.isa().name()
    }

    fn variables<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &Vec::from_iter(self.plan.variables().cloned().map(Boundary::from)))?)
    }

    fn variable<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Option<Raw<'py>>> {
        Ok(work(py, || Ok(self.lock().variable(name)?.cloned()))?.map(|value| raw(py, &value)))
    }

    fn set_variable(&self, py: Python, name: &str, array: Array) -> PyResult<()> {
        let port = self.plan.variables().find(|port| port.name == name);
        let value =
            arrays::copy(port.ok_or_else(|| exception(RunError::UnknownVariable(name.into()).into()))?, &array)?;
        work(py, || self.lock().set_variable(name, value))
    }

    fn reset(&self, py: Python) -> PyResult<()> {
        work(py, || {
            self.lock().reset();
            Ok(())
        })
    }
}
