//! Three ways to run a network, behind one [`Session`]:
//!
//! - [`reference`](mod@reference) follows the TOSA specification one element at a time.
//! - [`interpreter`] plans a TOSA graph onto SIMD kernels.
//! - [`native`] plans a layer graph onto the same kernels. It never sees the lowering, which is what makes comparing
//!   the two a check.

#![forbid(unsafe_code)]

mod error;
pub mod interpreter;
pub mod native;
mod options;
mod plan;
pub mod reference;
mod session;

pub use error::{LoadError, RunError};
pub use kernels::{Isa, UnknownIsa};
pub use options::{CustomOperator, Options};
pub use plan::StepInfo;
pub use session::{Executable, Port, Session};
