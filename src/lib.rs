//! Lowers neural networks to TOSA, runs them fast, and proves that the lowering is bit-exact.
//!
//! ```
//! use tosakit::{CheckOptions, Engine, Model, Options};
//!
//! let model = Model::open("examples/tiny_int8.tflite", &Default::default())?;
//! let graph = model.lower()?;
//! let tosa_file: Vec<u8> = tosakit::tosa::flatbuffer::write(&graph);
//!
//! let mut runner = model.load(Engine::Interpreter, &Options::default())?;
//! let inputs = model.seeded_inputs(1);
//! let outputs = runner.run(&inputs)?;
//! assert_eq!(outputs[0].ty().to_string(), "i8[1x10]");
//! println!("{} ms", runner.bench(&inputs, 10)?.median_ms);
//!
//! assert_eq!(model.check(&CheckOptions::default())?.first_difference, None);
//! # Ok::<(), tosakit::Error>(())
//! ```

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
