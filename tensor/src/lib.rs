//! The values that every other part of tosakit exchanges: element types, shapes and tensors, with their `.npy`
//! form, and the fixed-point arithmetic that quantized networks are defined by.

mod buffer;
mod dtype;
pub mod fixed_point;
mod fp8;
pub mod npy;
mod serial;
mod shape;
mod tensor;
mod window;

pub use buffer::Buffer;
pub use dtype::{DType, Element};
pub use serial::Number;
pub use shape::Shape;
pub use tensor::{DataError, MAX_TENSOR_BYTES, Tensor, TensorRef, TensorType};
pub use window::Window;
