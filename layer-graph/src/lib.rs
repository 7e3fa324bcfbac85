//! Neural networks as graphs of Arm NN's layers: descriptors, a builder with shape and type inference, and
//! importers.
//!
//! ```
//! use layer_graph::{BinaryOperation, Bounds, Builder, LayerKind, NewLayer, TensorInfo};
//! use tensor::DType;
//!
//! let mut builder = Builder::default();
//! let x = builder.input("x", TensorInfo::new(DType::F32, [4, 1]))?;
//! let y = builder.input("y", TensorInfo::new(DType::F32, [3]))?;
//! let add = NewLayer::new("sum", LayerKind::ElementwiseBinary(BinaryOperation::Add)).clamped(Bounds::RELU);
//! let sum = builder.add(add, &[x, y])?;
//! builder.output(sum);
//!
//! assert_eq!(builder.finish().info(sum), &TensorInfo::new(DType::F32, [4, 3]));
//! # Ok::<(), layer_graph::Refusal>(())
//! ```

pub mod armnn;
mod builder;
mod codes;
mod cut;
mod descriptor;
mod expand;
mod graph;
mod import;
mod infer;
mod info;
pub mod json;
mod kind;
mod limits;
mod refusal;
mod rewrite;
pub mod sample;
pub mod tflite;
mod visitor;

pub use builder::{Builder, Evaluator, NewLayer};
pub use codes::{Codes, Curve, InterpolatedTable, Logistic};
pub use descriptor::*;
pub use graph::{Graph, Layer, LayerId, Slot};
pub use info::{Affine, Encoding, Parameter, Quantization, TensorInfo};
pub use kind::LayerKind;
pub use limits::Limits;
pub use refusal::{Reason, Refusal, Refusals};
pub use visitor::Visitor;
