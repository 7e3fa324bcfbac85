//! Between NumPy's arrays and tensors. `ports.accept` has already checked an array's type and shape.

use half::{bf16, f16};
use numpy::npyffi::_PyArray_GET_ITEM_DATA;
use numpy::{PyArray1, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use tosakit::{DType, Element, Error, Port, Tensor, TensorRef};

use crate::errors::exception;

pub type Array<'py> = Bound<'py, PyUntypedArray>;

/// A tensor's bytes, for `ports.view`.
pub type Raw<'py> = Bound<'py, PyArray1<u8>>;

pub fn raw<'py>(py: Python<'py>, tensor: &Tensor) -> Raw<'py> {
    PyArray1::from_slice(py, tensor.bytes())
}

#[allow(unsafe_code, reason = "the numpy crate lends only the elements of types that it knows")]
fn bytes<'a>(array: &'a Array) -> PyResult<&'a [u8]> {
    if !array.is_c_contiguous() {
        return Err(PyValueError::new_err("expected a contiguous array"));
    }
    let len = array.len() * array.dtype().itemsize();
    // SAFETY: a contiguous array has `len` bytes at `data`, which is never null, and NumPy neither frees nor moves them while
    // `array` refers to it. As for NumPy's own functions, it is up to the caller that no other thread writes them meanwhile.
    Ok(unsafe { std::slice::from_raw_parts((*_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data.cast(), len) })
}

pub fn copy(port: &Port, array: &Array) -> PyResult<Tensor> {
    let tensor = Tensor::from_bytes(port.ty.clone(), bytes(array)?);
    tensor.map_err(|error| exception(Error::Usage(format!("{:?}: {error}", port.name))))
}

pub enum Input<'a> {
    Borrowed(TensorRef<'a>),
    Copied(Tensor),
}

impl<'a> Input<'a> {
    /// Copies only what is misaligned, or is not a slice of one of Rust's own types.
    pub fn new(port: &'a Port, array: &'a Array) -> PyResult<Self> {
        fn lend<'a, T: Element>(port: &'a Port, bytes: &'a [u8]) -> Option<TensorRef<'a>> {
            TensorRef::new::<T>(&port.ty.shape, bytemuck::checked::try_cast_slice(bytes).ok()?).ok()
        }
        let bytes = bytes(array)?;
        let lent = match port.ty.dtype {
            DType::Bool => lend::<bool>(port, bytes),
            DType::I8 => lend::<i8>(port, bytes),
            DType::U8 => lend::<u8>(port, bytes),
            DType::I16 => lend::<i16>(port, bytes),
            DType::I32 => lend::<i32>(port, bytes),
            DType::I64 => lend::<i64>(port, bytes),
            DType::F16 => lend::<f16>(port, bytes),
            DType::BF16 => lend::<bf16>(port, bytes),
            DType::F32 => lend::<f32>(port, bytes),
            DType::I4 | DType::I48 | DType::F8E4M3 | DType::F8E5M2 | DType::Shape => None,
        };
        match lent {
            Some(tensor) => Ok(Self::Borrowed(tensor)),
            None => copy(port, array).map(Self::Copied),
        }
    }

    pub fn tensor(&self) -> TensorRef<'_> {
        match self {
            Self::Borrowed(tensor) => *tensor,
            Self::Copied(tensor) => tensor.into(),
        }
    }
}
