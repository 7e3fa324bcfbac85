use tensor::TensorType;

/// Why a graph cannot be prepared to run.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("invalid TOSA graph:\n{0}")]
    Invalid(#[from] tosa_ir::Faults),
    #[error(transparent)]
    Unsupported(#[from] layer_graph::Refusals),
    #[error("{place}: no function is registered for operator {name:?} of domain {domain:?}")]
    UnknownCustom { place: String, domain: String, name: String },
    #[error("{what} needs {bytes} bytes, over the limit of {limit}")]
    TooLarge { what: String, bytes: usize, limit: usize },
}

/// Why a run gave no result. Variables then keep the values they had before it.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("the graph takes {expected} inputs, found {found}")]
    InputCount { expected: usize, found: usize },
    #[error("{name:?} must be {expected}, found {found}")]
    Type { name: String, expected: TensorType, found: TensorType },
    #[error("there is no variable {0:?}")]
    UnknownVariable(String),
    /// The inputs broke a REQUIRE of the specification, or made a native layer overflow.
    #[error("unpredictable result at {place}: {detail}")]
    Unpredictable { place: String, detail: String },
    /// An operand that is known only during the run broke an ERROR_IF.
    #[error("invalid operand: {0}")]
    Invalid(tosa_ir::Faults),
    #[error("{place} did not end within the limit of {limit} iterations")]
    LoopLimit { place: String, limit: u64 },
    #[error("{place} failed: {detail}")]
    Custom { place: String, detail: String },
}

impl RunError {
    /// What a kernel can tell of a broken requirement.
    pub(crate) fn violation(place: &str) -> Self {
        Self::Unpredictable {
            place: place.into(),
            detail: "a value overflowed, or an operand is outside its range".into(),
        }
    }
}
