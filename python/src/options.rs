//! Arguments that several calls share.

use std::num::NonZeroUsize;

use clap::ValueEnum;
use pyo3::prelude::*;
use tosakit::cli::shared::{self, LevelName};
use tosakit::tosa::verify::Level;
use tosakit::{Error, Options, Target};

use crate::errors::exception;

#[pyclass(frozen, module = "tosakit._native")]
pub struct Machine(pub Options);

#[pymethods]
impl Machine {
    /// A limit of `None` is the default one.
    #[new]
    #[pyo3(signature = (threads, max_iterations, max_memory, runs_once = false))]
    fn new(threads: i64, max_iterations: Option<u64>, max_memory: Option<usize>, runs_once: bool) -> PyResult<Self> {
        let mut options = Options::default();
        let count = usize::try_from(threads).ok().filter(|&count| count <= 1024).and_then(NonZeroUsize::new);
        let refusal = || Error::Usage(format!("threads must be from 1 to 1024, found {threads}"));
        options.threads = count.ok_or_else(refusal).map_err(exception)?;
        options.max_iterations = max_iterations.unwrap_or(options.max_iterations);
        options.max_memory = max_memory.unwrap_or(options.max_memory);
        options.runs_once = runs_once;
        options.isa = shared::isa().map_err(exception)?;
        Ok(Self(options))
    }
}

pub fn target(name: Option<&str>) -> Result<Option<Target>, Error> {
    name.map(str::parse::<Target>).transpose().map_err(|error| Error::Usage(error.to_string()))
}

pub fn level(name: &str) -> Result<Level, Error> {
    let level = LevelName::from_str(name, true).map(Level::from);
    level.map_err(|_| Error::Usage(format!("the level must be 8K, also spelled EIGHTK, or NONE; found {name:?}")))
}
