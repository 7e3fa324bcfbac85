use std::io;
use std::path::{Path, PathBuf};

use runtime::{LoadError, RunError};

/// Everything that can go wrong. The message is complete without its sources.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{}: {error}", path.display())]
    InFile { path: PathBuf, error: Box<Error> },
    /// From one of a check's sets of inputs.
    #[error("on {input}: {error}")]
    OnInput { input: String, error: Box<Error> },
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0}")]
    UnknownFormat(&'static str),
    #[error(transparent)]
    Tflite(#[from] layer_graph::tflite::Error),
    #[error(transparent)]
    Armnn(#[from] layer_graph::armnn::Error),
    #[error(transparent)]
    Json(#[from] layer_graph::json::Error),
    #[error(transparent)]
    Tosa(#[from] tosa_ir::flatbuffer::Error),
    #[error(transparent)]
    Text(#[from] tosa_ir::text::Error),
    #[error(transparent)]
    Npy(#[from] tensor::npy::Error),
    #[error(transparent)]
    Unsupported(#[from] layer_graph::Refusals),
    /// A graph that is in TOSA already, and so cannot be lowered in another way.
    #[error("the graph does not fit {target}:\n{faults}")]
    BeyondTarget { target: crate::Target, faults: tosa_ir::Faults },
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error(transparent)]
    Run(#[from] RunError),
    #[error(transparent)]
    Picture(#[from] picture::TooLarge),
    /// A request that does not fit the model.
    #[error("{0}")]
    Usage(String),
}

impl Error {
    /// Says which file the error is about.
    pub fn in_file(path: &Path, error: impl Into<Self>) -> Self {
        Self::InFile { path: path.into(), error: Box::new(error.into()) }
    }

    /// The error itself, without the file or inputs that it is about.
    pub fn cause(&self) -> &Self {
        if let Self::InFile { error, .. } | Self::OnInput { error, .. } = self { error.cause() } else { self }
    }

    /// Whether the graph is valid, but its result on these inputs is not defined.
    pub fn is_unpredictable(&self) -> bool {
        matches!(self.cause(), Self::Run(RunError::Unpredictable { .. }))
    }
}
