#![doc = include_str!("../docs/rust.md")]
#![warn(missing_docs)]

mod batch;
mod bench;
mod boundary;
mod check;
#[cfg(feature = "cli")]
pub mod cli;
mod diff;
mod error;
mod model;
mod observe;
mod pictures;
mod runner;
mod seeded;
mod snapshot;
mod support;

pub use bench::{KernelTime, Timing};
pub use check::{CheckOptions, CheckReport, Difference, InputSource, LayerReport, Reproduction, Verdict, dump_name};
pub use diff::{Change, Statement, diff};
pub use error::Error;
/// Layer graphs: their builder, descriptors and importers.
pub use layer_graph as layers;
pub use layer_graph::Limits;
pub use layer_graph::tflite::Options as ImportOptions;
pub use lowering::Options as LowerOptions;
pub use model::Model;
/// Graphs as dot, SVG and HTML.
pub use picture;
pub use runner::{Engine, Runner};
pub use runtime::{CustomOperator, Isa, LoadError, Options, Port, RunError};
pub use snapshot::snapshot_changes;
pub use support::{KindSupport, LayerSupport};
pub use tensor::{DType, Element, Number, Shape, Tensor, TensorRef, TensorType, npy};
/// TOSA graphs: their builder, rules, text and flatbuffer form.
pub use tosa_ir as tosa;
pub use tosa_ir::verify::Target;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
