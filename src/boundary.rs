//! Between a model's types and those of its TOSA graph, where uint8 travels as int8, and int64 as int32.

use runtime::Port;
use tensor::{DType, Tensor, TensorType};

use crate::Error;

pub(crate) fn to_tosa(port: &Port, tensor: &Tensor) -> Result<Tensor, Error> {
    port.check(tensor)?;
    match tensor.dtype() {
        DType::U8 => Ok(tensor.reinterpreted(DType::I8)),
        DType::I64 => match tensor.ints().into_iter().find(|value| !DType::I32.range().contains(value)) {
            Some(value) => Err(Error::Usage(format!("{:?} holds {value}, but int64 is computed as int32", port.name))),
            None => Ok(tensor.cast(DType::I32)),
        },
        _ => Ok(tensor.clone()),
    }
}

/// How a TOSA tensor holds a uint8.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// As the same bits, at an input or output.
    Port,
    /// As an int8 that is 128 less.
    Inner,
}

impl Form {
    /// A TOSA tensor's elements in a model's type and shape, or the other way round.
    pub fn convert(self, tensor: &Tensor, ty: &TensorType) -> Tensor {
        let converted = match (tensor.dtype(), ty.dtype) {
            (DType::I8, DType::U8) | (DType::U8, DType::I8) if self == Self::Inner => tensor.with_flipped_sign(),
            (DType::I8, DType::U8) | (DType::U8, DType::I8) => tensor.reinterpreted(ty.dtype),
            // This saturates, so high bits are not lost unseen.
            (DType::I64, DType::I32) => Tensor::from_floats(ty.clone(), tensor.floats()),
            _ => tensor.cast(ty.dtype),
        };
        if *converted.shape() == ty.shape { converted } else { converted.reshaped(&ty.shape) }
    }
}
