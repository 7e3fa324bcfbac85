//! `tosakit.validate`

use console::strip_ansi_codes;
use pyo3::prelude::*;
use pythonize::pythonize;
use tosakit::cli::shared;

use crate::errors::work;
use crate::model::{Model, Source};
use crate::options;

/// A graph that breaks a rule cannot become a model, so a file is judged as it is read.
#[derive(FromPyObject)]
pub enum Subject {
    Read(Py<Model>),
    Unread(Source),
}

/// The command's report, as its JSON and as its text.
#[pyfunction]
pub fn validate<'py>(
    py: Python<'py>,
    subject: Subject,
    target: Option<&str>,
    level: &str,
) -> PyResult<(Bound<'py, PyAny>, String)> {
    let report = work(py, || {
        let lowered = match subject {
            Subject::Read(model) => model.get().graph(target, false),
            Subject::Unread(source) => {
                Model::open(source, &Default::default()).and_then(|own| own.graph(target, false))
            }
        };
        shared::validation(lowered, options::target(target)?, options::level(level)?)
    })?;
    Ok((pythonize(py, &report)?, strip_ansi_codes(&shared::validation_text(&report)).into()))
}
