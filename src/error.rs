use std::io;
use std::path::{Path, PathBuf};

use runtime::{LoadError, RunError};

/// Everything that can go wrong. The message is complete without its sources.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// From reading, writing or using a file.
    #[error("{}: {error}", path.display())]
    InFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        error: Box<Error>,
    },
    /// From one input, or one set of inputs.
    #[error("on {input}: {error}")]
    OnInput {
        /// Their name.
        input: String,
        /// What went wrong on them.
        error: Box<Error>,
    },
    /// The system refused to read or write.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A file that holds no model, with what it seems to be.
    #[error("{0}")]
    UnknownFormat(&'static str),
    /// A `.tflite` file that cannot be imported.
    #[error(transparent)]
    Tflite(#[from] layer_graph::tflite::Error),
    /// A `.armnn` file that cannot be imported.
    #[error(transparent)]
    Armnn(#[from] layer_graph::armnn::Error),
    /// Layer-graph JSON that cannot be read.
    #[error(transparent)]
    Json(#[from] layer_graph::json::Error),
    /// A `.tosa` file that is damaged or invalid.
    #[error(transparent)]
    Tosa(#[from] tosa_ir::flatbuffer::Error),
    /// TOSA text that cannot be read.
    #[error(transparent)]
    Text(#[from] tosa_ir::text::Error),
    /// A `.npy` file that is damaged, or of another type or shape.
    #[error(transparent)]
    Npy(#[from] tensor::npy::Error),
    /// Every layer that cannot be lowered exactly.
    #[error(transparent)]
    Unsupported(#[from] layer_graph::Refusals),
    /// A graph that is in TOSA already, and so cannot be lowered in another way.
    #[error("the graph does not fit {target}:\n{faults}")]
    BeyondTarget {
        /// What was asked for.
        target: crate::Target,
        /// What the graph needs beyond it.
        faults: tosa_ir::Faults,
    },
    /// A graph that cannot be planned.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// A run that gave no result.
    #[error(transparent)]
    Run(#[from] RunError),
    /// A graph that is too large to draw.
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
