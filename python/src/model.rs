//! A network, and what can be made of it without running it.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pythonize::pythonize;
use serde::Serialize;
use tosakit::cli::shared;
use tosakit::layers::{Affine, Quantization};
use tosakit::tosa::{Graph, flatbuffer, text};
use tosakit::{Error, ImportOptions, Limits, LowerOptions, Port, TensorType};

use crate::arrays::{Raw, raw};
use crate::errors::{exception, work};
use crate::options;

#[derive(FromPyObject)]
pub enum Source {
    Bytes(PyBackedBytes),
    File(PathBuf),
}

#[pyclass(frozen, module = "tosakit._native")]
pub struct Model {
    pub network: tosakit::Model,
    /// What it was read from.
    file: Option<PathBuf>,
}

/// The fields of `tosakit.Port`.
#[derive(Serialize)]
pub struct Boundary {
    name: String,
    #[serde(flatten)]
    ty: TensorType,
    #[serde(flatten)]
    affine: Option<Affine>,
}

impl From<Port> for Boundary {
    fn from(Port { name, ty }: Port) -> Self {
        Self { name, ty, affine: None }
    }
}

impl Model {
    pub fn open(source: Source, options: &ImportOptions) -> Result<Self, Error> {
        Ok(match source {
            Source::Bytes(bytes) => Self { network: tosakit::Model::from_bytes(&bytes, options)?, file: None },
            Source::File(path) => Self { network: tosakit::Model::open(&path, options)?, file: Some(path) },
        })
    }

    /// Says that an error is about the model's file.
    pub fn blame(&self, error: impl Into<Error>) -> Error {
        match &self.file {
            Some(file) => Error::in_file(file, error),
            None => error.into(),
        }
    }

    pub fn graph(&self, target: Option<&str>, custom: bool) -> Result<Arc<Graph>, Error> {
        let mut options = LowerOptions::default();
        (options.target, options.custom_operators) = (options::target(target)?, custom);
        self.network.lower_with(options).map_err(|error| self.blame(error))
    }

    fn boundaries(&self) -> [Vec<Boundary>; 2] {
        match &self.network {
            tosakit::Model::Layers(graph) => [graph.inputs(), graph.outputs()].map(|slots| {
                let boundary = |(port, &slot): (Port, _)| match graph.info(slot).quantization {
                    Quantization::PerTensor(affine) => Boundary { affine: Some(affine), ..port.into() },
                    _ => port.into(),
                };
                Port::of_layers(graph, &slots).into_iter().zip(&slots).map(boundary).collect()
            }),
            tosa => [tosa.inputs(), tosa.outputs()].map(|ports| ports.into_iter().map(Boundary::from).collect()),
        }
    }
}

#[pymethods]
impl Model {
    #[new]
    fn new(
        py: Python,
        source: Source,
        shapes: Vec<(String, Vec<usize>)>,
        signature: Option<String>,
        max_operators: Option<usize>,
        max_unrolled: Option<usize>,
    ) -> PyResult<Self> {
        let shapes = shapes.into_iter().map(|(name, extents)| (name, extents.into_iter().collect())).collect();
        let default = Limits::default();
        let limits = Limits {
            max_operators: max_operators.unwrap_or(default.max_operators),
            max_unrolled: max_unrolled.unwrap_or(default.max_unrolled),
        };
        work(py, || Self::open(source, &ImportOptions { shapes, signature, limits }))
    }

    fn cut(&self, py: Python, from_: Vec<String>, until: Vec<String>) -> PyResult<Self> {
        let network = work(py, || self.network.cut(&from_, &until).map_err(|error| self.blame(error)))?;
        Ok(Self { network, file: self.file.clone() })
    }

    fn lower(&self, py: Python, target: Option<&str>, custom: bool) -> PyResult<Self> {
        let graph = work(py, || self.graph(target, custom))?;
        Ok(Self { network: tosakit::Model::Tosa(graph), file: self.file.clone() })
    }

    /// The inputs and the outputs.
    fn ports<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.boundaries())?)
    }

    fn seeded_inputs<'py>(&self, py: Python<'py>, seed: u64) -> PyResult<Vec<Raw<'py>>> {
        Ok(work(py, || Ok(self.network.seeded_inputs(seed)))?.iter().map(|tensor| raw(py, tensor)).collect())
    }

    fn svg(&self, py: Python) -> PyResult<String> {
        work(py, || self.network.diagram().svg().map_err(|error| self.blame(error)))
    }

    fn html(&self, py: Python, title: &str) -> PyResult<String> {
        work(py, || Ok(self.network.page(None).map_err(|error| self.blame(error))?.html(title, None)))
    }

    fn flatbuffer(&self, py: Python) -> PyResult<Vec<u8>> {
        work(py, || Ok(flatbuffer::write(&*self.graph(None, false)?)))
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        work(py, || {
            shared::protect(self.file.as_deref().as_slice(), std::slice::from_ref(&path))?;
            let contents = flatbuffer::write(&*self.graph(None, false)?);
            shared::write(&path, |file| file.write_all(&contents))
        })
    }

    fn text(&self, py: Python) -> PyResult<String> {
        work(py, || Ok(text::write(&*self.graph(None, false)?)))
    }

    fn check_level(&self, py: Python, level: &str) -> PyResult<()> {
        work(py, || shared::check_level(&*self.graph(None, false)?, options::level(level)?))
    }

    #[staticmethod]
    fn snapshot_ending(target: Option<&str>) -> PyResult<String> {
        options::target(target).map(shared::snapshot_ending).map_err(exception)
    }

    /// The `state` and `detail` of `tosakit snapshot --json`.
    fn compare_snapshot<'py>(&self, py: Python<'py>, path: PathBuf, update: bool) -> PyResult<Bound<'py, PyAny>> {
        let outcome = work(py, || shared::compare_snapshot(&*self.graph(None, false)?, &path, update))?;
        Ok(pythonize(py, &outcome)?)
    }
}
