//! TOSA 1.0 graphs: the operators as a closed enum, a builder that infers types, the specification's rules, and
//! the text and flatbuffer forms.
//!
//! ```
//! use tensor::{DType, TensorType};
//! use tosa_ir::{Binary, Builder, Graph, Op};
//!
//! let mut builder = Builder::new("main");
//! let x = builder.input("x", TensorType::new(DType::F32, [2, 3]));
//! let sum = builder.push(Op::Binary(Binary::Add), &[x, x])?;
//! builder.output(sum);
//! let graph = Graph::new(builder.finish());
//!
//! assert_eq!(tosa_ir::flatbuffer::read(&tosa_ir::flatbuffer::write(&graph))?, graph);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builder;
pub mod flatbuffer;
mod graph;
mod op;
mod order;
pub mod text;
pub mod verify;

pub use builder::Builder;
pub use graph::{Graph, Operator, Region, RegionId, Value, ValueId, Variable};
pub use op::{Binary, Convolution, Custom, NanMode, Op, Pool, Reduction, Rescale, ResizeMode, RoundingMode, Unary};
pub use verify::{Fault, Faults, Rule};
