//! `tosakit.check`

use std::io;

use console::strip_ansi_codes;
use pyo3::prelude::*;
use pythonize::{depythonize, pythonize};
use rayon::ThreadPoolBuilder;
use tosakit::cli::shared;
use tosakit::{CheckOptions, Port, Tensor};

use crate::arrays::{self, Array};
use crate::errors::work;
use crate::model::Model;
use crate::options::{self, Machine};

/// An array with its name and its type.
#[derive(FromPyObject)]
struct Named<'py>(String, Bound<'py, PyAny>, Array<'py>);

impl Named<'_> {
    fn tensor(&self) -> PyResult<(String, Tensor)> {
        let port = Port { name: self.0.clone(), ty: depythonize(&self.1)? };
        arrays::copy(&port, &self.2).map(|tensor| (port.name, tensor))
    }
}

/// What is `None` is left at its default.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Request<'py> {
    tosa: Option<Py<Model>>,
    against: Option<Vec<Named<'py>>>,
    target: Option<String>,
    inputs: Vec<Vec<Named<'py>>>,
    trials: Option<usize>,
    seed: Option<u64>,
    tolerance: Option<f64>,
    machine: Py<Machine>,
}

/// The command's report, as its JSON and as its text.
#[pyfunction]
pub fn check<'py>(py: Python<'py>, model: &Model, request: Request) -> PyResult<(Bound<'py, PyAny>, String)> {
    let Request { tosa, against, target, inputs, trials, seed, tolerance, machine } = request;
    let dump = against.map(|dump| dump.iter().map(Named::tensor).collect::<PyResult<Vec<_>>>()).transpose()?;
    let inputs = inputs.iter().map(|set| set.iter().map(|input| Ok(input.tensor()?.1)).collect());
    let inputs = inputs.collect::<PyResult<_>>()?;
    let report = work(py, || {
        let default = CheckOptions::default();
        let options = CheckOptions {
            tosa: tosa.map(|tosa| tosa.get().graph(None, false)).transpose()?,
            target: options::target(target.as_deref())?,
            inputs,
            trials: trials.unwrap_or(default.trials),
            seed: seed.unwrap_or(default.seed),
            tolerance: tolerance.unwrap_or(default.tolerance),
            runtime: machine.get().0.clone(),
            ..default
        };
        // Not rayon's global pool, whose threads a forked process would wait for in vain.
        let pool = ThreadPoolBuilder::new().build().map_err(io::Error::other)?;
        let report = pool.install(|| match &dump {
            Some(dump) => model.network.check_dump(dump, &options),
            None => model.network.check(&options),
        });
        report.map_err(|error| model.blame(error))
    })?;
    let text = shared::check_text(&report, if dump.is_some() { "the dump" } else { "TOSA" });
    Ok((pythonize(py, &report)?, strip_ansi_codes(&text).into()))
}
