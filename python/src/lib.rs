//! `tosakit._native`: the calls behind the Python package. Its interface is in `tosakit/_native.pyi`.
//!
//! Whatever is about NumPy's types or Python's manners is done in Python. Tensors cross as bytes.

mod arrays;
mod check;
mod errors;
mod model;
mod options;
mod runner;
mod validate;

use pyo3::prelude::*;
use tosakit::cli;

/// For the installed command. A program that is refused memory then exits with a message, where Rust would abort it.
#[global_allocator]
static ALLOCATOR: cli::Allocator = cli::Allocator;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use super::*;
    #[pymodule_export]
    use crate::{check::check, model::Model, options::Machine, runner::Runner, validate::validate};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>) -> PyResult<u8> {
        errors::work(py, || Ok(cli::main(arguments)))
    }
}
