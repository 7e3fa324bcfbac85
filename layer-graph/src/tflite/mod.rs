//! Imports `.tflite` models.

mod boundary;
mod control;
mod flexbuffer;
mod movement;
mod operator;
mod operators;
mod recurrent;
mod sparse;
mod subgraph;
mod tensors;

use schemas::tflite as fb;
use tensor::Shape;

use crate::{Evaluator, Graph, Limits, Reason, Refusal};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("not a TFLite model")]
    NotTflite,
    #[error("damaged or truncated TFLite model: {}", .0.to_string().lines().next().unwrap_or_default())]
    Damaged(#[from] flatbuffers::InvalidFlatbuffer),
    #[error("the model is already compiled for an NPU by Vela; use the original model")]
    Compiled,
    #[error(transparent)]
    Model(#[from] Reason),
    #[error(transparent)]
    Layer(#[from] Refusal),
}

/// What the file leaves open, and how far it may grow.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Shapes of inputs, by name. Without one, an open batch is 1 and any other open dimension is an error.
    pub shapes: Vec<(String, Shape)>,
    /// The signature to import, with its inputs and outputs in its order, instead of subgraph 0.
    pub signature: Option<String>,
    pub limits: Limits,
}

/// Whether a file says that it is a TFLite model.
pub fn is_tflite(file: &[u8]) -> bool {
    file.get(4..8) == Some(fb::MODEL_IDENTIFIER.as_bytes())
}

/// An operator that cannot be imported becomes a [`StandIn`](crate::StandIn) that holds the reason, so that whoever
/// lowers or runs the graph can list them all. `evaluate` folds the arithmetic that shapes are computed by.
pub fn import(file: &[u8], options: &Options, evaluate: Evaluator) -> Result<Graph, Error> {
    if !is_tflite(file) {
        return Err(Error::NotTflite);
    }
    let model = fb::root_as_model_with_opts(&schemas::verifier_options(file.len()), file)?;
    if model.operator_codes().into_iter().flatten().any(|code| code.custom_code() == Some("ethos-u")) {
        return Err(Error::Compiled);
    }
    boundary::import(file, model, options, evaluate)
}

/// An entry of a list that the file refers to by number.
fn entry<'a, T: flatbuffers::Follow<'a> + 'a>(
    list: Option<flatbuffers::Vector<'a, T>>,
    index: impl Into<i64>,
    what: &str,
) -> Result<T::Inner, Reason> {
    let index = index.into();
    let found = list.filter(|list| (0..list.len() as i64).contains(&index)).map(|list| list.get(index as usize));
    found.ok_or_else(|| Reason(format!("the file has no {what} {index}")))
}
