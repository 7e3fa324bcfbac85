//! Between a model's types and those at the boundary of its TOSA graph, where uint8 travels as the same bits in int8,
//! and int64 as int32.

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

pub(crate) fn from_tosa(tensor: &Tensor, dtype: DType) -> Tensor {
    match (dtype, tensor.as_slice::<i32>()) {
        (DType::U8, _) => tensor.reinterpreted(dtype),
        (DType::I64, Some(narrow)) => {
            Tensor::from_ints(TensorType::new(dtype, tensor.shape()), narrow.iter().map(|&value| value.into()))
        }
        _ => tensor.cast(dtype),
    }
}
