use std::fmt;
use std::sync::Arc;

use bytemuck::{NoUninit, Pod};
use bytes::Bytes;
use half::{bf16, f16};
use serde::{Deserialize, Serialize};

use crate::{Buffer, DType, Element, Shape, fp8};

/// The size of the largest tensor that tosakit takes, which is also the limit of TOSA's level 8K.
pub const MAX_TENSOR_BYTES: usize = i32::MAX as usize;

/// An element type and a shape.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TensorType {
    pub dtype: DType,
    pub shape: Shape,
}

impl TensorType {
    pub fn new(dtype: DType, shape: impl Into<Shape>) -> Self {
        Self { dtype, shape: shape.into() }
    }

    /// Saturates, like [`Shape::count`].
    pub fn bytes(&self) -> usize {
        self.shape.count().saturating_mul(self.dtype.size())
    }
}

/// `i8[1x224x224x3]`
impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.dtype, self.shape)
    }
}

impl fmt::Debug for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Bytes that are not a tensor of the stated type.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum DataError {
    #[error("{ty} takes {expected} bytes, found {found}")]
    Length { ty: TensorType, expected: usize, found: usize },
    #[error("{value} is outside the range of {dtype}")]
    Range { dtype: DType, value: i64 },
    #[error("with {0}, constants pass the limit of {limit} MiB", limit = crate::MAX_CONSTANT_BYTES >> 20)]
    OverBudget(TensorType),
}

/// A dense row-major array. Clones and reshapes share the elements.
#[derive(Clone)]
pub struct Tensor {
    ty: TensorType,
    data: Elements,
}

#[derive(Clone)]
enum Elements {
    Own(Arc<Buffer>),
    /// A part of a file that was read whole, which it keeps in memory.
    InFile(Bytes),
}

impl Tensor {
    /// # Panics
    /// If `values` does not fill `shape`.
    #[track_caller]
    pub fn new<T: Element>(shape: impl Into<Shape>, values: &[T]) -> Self {
        Self::from_storage(TensorType::new(T::DTYPE, shape), values)
    }

    pub fn zeros(ty: TensorType) -> Self {
        Self { data: Elements::Own(Arc::new(Buffer::zeroed(ty.bytes()))), ty }
    }

    /// A tensor with the scalar `element` in every place.
    pub fn filled(shape: Shape, element: &Self) -> Self {
        let mut tensor = Self::zeros(TensorType::new(element.dtype(), shape));
        let bytes = tensor.bytes_mut();
        let mut done = element.bytes().len().min(bytes.len());
        bytes[..done].copy_from_slice(&element.bytes()[..done]);
        while done < bytes.len() {
            bytes.copy_within(..done.min(bytes.len() - done), done);
            done *= 2;
        }
        tensor
    }

    /// Copies little-endian elements of [`DType::size`] bytes each. Any nonzero boolean is true.
    pub fn from_bytes(ty: TensorType, bytes: &[u8]) -> Result<Self, DataError> {
        if bytes.len() != ty.bytes() {
            return Err(DataError::Length { expected: ty.bytes(), found: bytes.len(), ty });
        }
        let mut tensor = Self::from_storage(ty, bytes);
        match tensor.dtype() {
            DType::Bool => tensor.bytes_mut().iter_mut().for_each(|byte| *byte = u8::from(*byte != 0)),
            dtype @ (DType::I4 | DType::I48) => {
                if let Some(value) = tensor.ints().into_iter().find(|value| !dtype.range().contains(value)) {
                    return Err(DataError::Range { dtype, value });
                }
            }
            _ => {}
        }
        Ok(tensor)
    }

    /// Like [`from_bytes`](Self::from_bytes), but shares the bytes where they can be used as they lie.
    pub fn from_shared(ty: TensorType, bytes: Bytes) -> Result<Self, DataError> {
        let is_aligned = bytes.as_ptr().addr().is_multiple_of(ty.dtype.size());
        if ty.dtype.fills_its_bytes() && bytes.len() == ty.bytes() && is_aligned {
            return Ok(Self { ty, data: Elements::InFile(bytes) });
        }
        Self::from_bytes(ty, &bytes)
    }

    /// Integer types keep the low bits of each value; float types round it.
    #[track_caller]
    pub fn from_ints(ty: TensorType, values: impl IntoIterator<Item = i64>) -> Self {
        let values = values.into_iter();
        let unused_bits = 64 - ty.dtype.bits();
        let wrap = |value: i64| value << unused_bits >> unused_bits;
        match ty.dtype {
            DType::Bool => Self::collect(ty, values.map(|value| value != 0)),
            DType::I4 | DType::I8 | DType::U8 => Self::collect(ty, values.map(|value| wrap(value) as i8)),
            DType::I16 => Self::collect(ty, values.map(|value| value as i16)),
            DType::I32 => Self::collect(ty, values.map(|value| value as i32)),
            DType::I48 | DType::I64 | DType::Shape => Self::collect(ty, values.map(wrap)),
            _ => Self::from_floats(ty, values.map(|value| value as f64).collect::<Vec<_>>()),
        }
    }

    /// Rounds each value to the nearest one of the type, ties to even. Integer types saturate.
    #[track_caller]
    pub fn from_floats(ty: TensorType, values: impl IntoIterator<Item = f64>) -> Self {
        let values = values.into_iter();
        match ty.dtype {
            DType::F8E4M3 => Self::collect(ty, values.map(|value| fp8::E4M3.encode(value))),
            DType::F8E5M2 => Self::collect(ty, values.map(|value| fp8::E5M2.encode(value))),
            DType::F16 => Self::collect(ty, values.map(|value| f16::from_f32(round_to_odd(value)))),
            DType::BF16 => Self::collect(ty, values.map(|value| bf16::from_f32(round_to_odd(value)))),
            DType::F32 => Self::collect(ty, values.map(|value| value as f32)),
            dtype => {
                let nearest: Vec<i64> = values.map(|value| dtype.saturate(value.round_ties_even() as i64)).collect();
                Self::from_ints(ty, nearest)
            }
        }
    }

    #[track_caller]
    fn collect<T: NoUninit>(ty: TensorType, values: impl Iterator<Item = T>) -> Self {
        Self::from_storage(ty, &values.collect::<Vec<_>>())
    }

    #[track_caller]
    fn from_storage<T: NoUninit>(ty: TensorType, values: &[T]) -> Self {
        assert_eq!(size_of_val(values), ty.bytes(), "the data must fill {ty}");
        Self { ty, data: Elements::Own(Arc::new(Buffer::copy_of(values))) }
    }

    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    pub fn dtype(&self) -> DType {
        self.ty.dtype
    }

    pub fn shape(&self) -> &Shape {
        &self.ty.shape
    }

    /// The elements' bytes. They start on a cache line, or if they were [shared](Self::from_shared), on an element.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.data {
            Elements::Own(buffer) => buffer,
            Elements::InFile(bytes) => bytes,
        }
    }

    /// The same tensor, starting on a cache line.
    pub fn aligned(&self) -> Self {
        match &self.data {
            Elements::Own(_) => self.clone(),
            Elements::InFile(bytes) => Self::from_storage(self.ty.clone(), bytes),
        }
    }

    /// Copies the elements first if another tensor shares them.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        if let Elements::InFile(_) = self.data {
            *self = self.aligned();
        }
        let Elements::Own(buffer) = &mut self.data else { unreachable!("it was just copied") };
        Arc::<Buffer>::make_mut(buffer)
    }

    /// The elements, if their type is `T`.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        bytemuck::checked::try_cast_slice(self.bytes()).ok().filter(|_| self.dtype() == T::DTYPE)
    }

    /// The elements as integers; floats lose their fraction.
    pub fn ints(&self) -> Vec<i64> {
        match self.dtype() {
            DType::Bool | DType::U8 => self.decode(|value: u8| value.into()),
            DType::I4 | DType::I8 => self.decode(|value: i8| value.into()),
            DType::I16 => self.decode(|value: i16| value.into()),
            DType::I32 => self.decode(|value: i32| value.into()),
            DType::I48 | DType::I64 | DType::Shape => self.decode(|value: i64| value),
            _ => self.floats().into_iter().map(|value| value as i64).collect(),
        }
    }

    /// The elements as `f64`, which is exact for every type but `i64`.
    pub fn floats(&self) -> Vec<f64> {
        match self.dtype() {
            DType::F8E4M3 => self.decode(|code| fp8::E4M3.decode(code)),
            DType::F8E5M2 => self.decode(|code| fp8::E5M2.decode(code)),
            DType::F16 => self.decode(f16::to_f64),
            DType::BF16 => self.decode(bf16::to_f64),
            DType::F32 => self.decode(|value: f32| value.into()),
            _ => self.ints().into_iter().map(|value| value as f64).collect(),
        }
    }

    fn decode<Stored: Pod, T>(&self, convert: impl Fn(Stored) -> T) -> Vec<T> {
        bytemuck::cast_slice(self.bytes()).iter().copied().map(convert).collect()
    }

    /// The same values in another type, by the rules of [`from_ints`](Self::from_ints) or
    /// [`from_floats`](Self::from_floats).
    pub fn cast(&self, dtype: DType) -> Self {
        let ty = TensorType::new(dtype, self.shape());
        match self.dtype() {
            same if same == dtype => self.clone(),
            float if float.is_float() => Self::from_floats(ty, self.floats()),
            _ => Self::from_ints(ty, self.ints()),
        }
    }

    /// The same bits as another number type.
    ///
    /// # Panics
    /// Unless both types use every bit of the same number of bytes.
    #[track_caller]
    pub fn reinterpreted(&self, dtype: DType) -> Self {
        assert!(dtype.bits() == self.dtype().bits() && dtype.fills_its_bytes());
        Self { ty: TensorType::new(dtype, self.shape()), data: self.data.clone() }
    }

    /// Maps uint8 to int8 or back so that order and distances are kept: 0 becomes -128.
    pub fn with_flipped_sign(&self) -> Self {
        let dtype = if self.dtype() == DType::U8 { DType::I8 } else { DType::U8 };
        Self::collect(TensorType::new(dtype, self.shape()), self.bytes().iter().map(|byte| byte ^ 0x80))
    }

    /// # Panics
    /// If `shape` holds another number of elements.
    #[track_caller]
    pub fn reshaped(&self, shape: impl Into<Shape>) -> Self {
        let ty = TensorType::new(self.dtype(), shape);
        assert_eq!(ty.bytes(), self.ty.bytes(), "cannot reshape {} to {ty}", self.ty);
        Self { ty, data: self.data.clone() }
    }

    /// Axis `i` of the result is axis `sources[i]` of this tensor.
    pub fn transposed(&self, sources: &[usize]) -> Self {
        if self.shape().keeps_order(sources) {
            return self.reshaped(self.shape().permuted(sources));
        }
        let strides = Shape::from(self.shape().strides()).permuted(sources);
        let offset = |index: &[usize]| index.iter().zip(strides.iter()).map(|(i, stride)| i * stride).sum();
        Self::assemble(self.shape().permuted(sources), &[self], |index| (0, offset(index)))
    }

    /// Tensors of one type, end to end along their first axis.
    pub fn joined(parts: &[&Self]) -> Self {
        let shape = parts[0].shape().with(0, parts.iter().map(|part| part.shape()[0]).sum());
        Self::from_storage(
            TensorType::new(parts[0].dtype(), shape),
            &parts.iter().map(|part| part.bytes()).collect::<Vec<_>>().concat(),
        )
    }

    /// A tensor of elements picked from `sources`, which share one type: `pick` gives the source and the offset
    /// in it for each index.
    pub fn assemble(shape: Shape, sources: &[&Self], mut pick: impl FnMut(&[usize]) -> (usize, usize)) -> Self {
        let mut result = Self::zeros(TensorType::new(sources[0].dtype(), &shape));
        let size = result.dtype().size();
        let mut elements = result.bytes_mut().chunks_exact_mut(size);
        shape.map_indices(|index| {
            let (source, offset) = pick(index);
            let element = elements.next().expect("one element for each index");
            element.copy_from_slice(&sources[source].bytes()[offset * size..][..size]);
        });
        result
    }
}

/// A tensor in its owner's memory, which is read without a copy.
#[derive(Clone, Copy, Debug)]
pub struct TensorRef<'a> {
    dtype: DType,
    shape: &'a [usize],
    bytes: &'a [u8],
}

impl<'a> TensorRef<'a> {
    /// `values` must fill `shape`, in row-major order.
    pub fn new<T: Element>(shape: &'a [usize], values: &'a [T]) -> Result<Self, DataError> {
        let (ty, bytes) = (TensorType::new(T::DTYPE, shape), bytemuck::cast_slice(values));
        if ty.bytes() != bytes.len() {
            return Err(DataError::Length { expected: ty.bytes(), found: bytes.len(), ty });
        }
        Ok(Self { dtype: T::DTYPE, shape, bytes })
    }

    pub fn ty(self) -> TensorType {
        TensorType::new(self.dtype, self.shape)
    }

    pub fn has_type(self, ty: &TensorType) -> bool {
        self.dtype == ty.dtype && *self.shape == *ty.shape
    }

    /// Aligned to the elements.
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// The bits of a uint8 tensor as int8, and any other tensor as it is.
    pub fn signless(self) -> Self {
        if self.dtype == DType::U8 { Self { dtype: DType::I8, ..self } } else { self }
    }

    pub fn to_tensor(self) -> Tensor {
        Tensor::from_storage(self.ty(), self.bytes)
    }
}

impl<'a> From<&'a Tensor> for TensorRef<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self { dtype: tensor.dtype(), shape: tensor.shape(), bytes: tensor.bytes() }
    }
}

/// Narrows so that a second rounding, to a format of at most 22 bits, acts as if it were the only one.
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) == value || !value.is_finite() {
        return nearest;
    }
    let toward_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs());
    f32::from_bits(toward_zero | 1)
}

/// Equal types and equal bits.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        self.ty == other.ty && (std::ptr::eq(self.bytes(), other.bytes()) || self.bytes() == other.bytes())
    }
}

impl Eq for Tensor {}

impl std::hash::Hash for Tensor {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        // All of a small constant, and 64 samples of a large one, which spares reading every weight.
        self.ty.hash(state);
        for part in self.bytes().chunks(self.bytes().len().div_ceil(64).max(64)) {
            state.write(&part[..part.len().min(64)]);
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.dtype().is_float() {
            write!(f, "{} {:?}", self.ty, self.floats().iter().map(|&value| value as f32).collect::<Vec<_>>())
        } else {
            write!(f, "{} {:?}", self.ty, self.ints())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrow_floats_are_rounded_once() {
        let just_above_a_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
        let tensor = Tensor::from_floats(TensorType::new(DType::F16, [2]), [just_above_a_tie, 1e300]);
        assert_eq!(tensor.floats(), [1.0 + 2f64.powi(-10), f64::INFINITY]);
    }

    #[test]
    fn integer_casts_wrap_and_float_casts_saturate() {
        assert_eq!(Tensor::new([2], &[200u8, 7]).cast(DType::I8).ints(), [-56, 7]);
        assert_eq!(Tensor::new([3], &[200f32, 2.5, -3.5]).cast(DType::I8).ints(), [127, 2, -4]);
    }

    #[test]
    fn bytes_are_checked() {
        let read = |dtype, bytes: &[u8]| Tensor::from_bytes(TensorType::new(dtype, [2]), bytes);
        assert!(matches!(read(DType::I16, &[0; 3]), Err(DataError::Length { expected: 4, found: 3, .. })));
        assert!(matches!(read(DType::I4, &[0, 8]), Err(DataError::Range { value: 8, .. })));
        assert_eq!(read(DType::Bool, &[0, 9]).unwrap().as_slice(), Some(&[false, true][..]));
    }

    #[test]
    fn shared_bytes_are_copied_when_misaligned_or_written() {
        let file = Bytes::from_owner(vec![1, 0, 2, 0, 0, 0]);
        let at = |start: usize| Tensor::from_shared(TensorType::new(DType::I16, [2]), file.slice(start..start + 4));
        let [mut first, second] = [0, 1].map(|start| at(start).unwrap());
        assert_eq!((first.ints(), second.ints()), (vec![1, 2], vec![512, 0]));
        let lies_in_file = |tensor: &&Tensor| file.as_ptr_range().contains(&tensor.bytes().as_ptr());
        assert_eq!([&first, &second].into_iter().filter(lies_in_file).count(), 1);
        first.bytes_mut()[0] = 7;
        assert_eq!((first.ints(), file[0]), (vec![7, 2], 1));
    }

    #[test]
    fn transposing_moves_axes() {
        let tensor = Tensor::new([2, 3], &[0i8, 1, 2, 3, 4, 5]);
        assert_eq!(tensor.transposed(&[1, 0]), Tensor::new([3, 2], &[0i8, 3, 1, 4, 2, 5]));
    }
}
