//! The values that every other part of tosakit exchanges: element types, shapes and tensors, with their `.npy`
//! form, and the fixed-point arithmetic that quantized networks are defined by.

mod budget;
mod buffer;
mod dtype;
pub mod fixed_point;
mod fp8;
pub mod npy;
mod serial;
mod shape;
mod stand_in;
mod tensor;
mod window;

pub use budget::{ConstantBudget, MAX_CONSTANT_BYTES};
pub use buffer::Buffer;
pub use dtype::{DType, Element};
pub use serial::Number;
pub use shape::Shape;
pub use stand_in::stand_in;
pub use tensor::{DataError, MAX_TENSOR_BYTES, Tensor, TensorRef, TensorType};
pub use window::Window;
