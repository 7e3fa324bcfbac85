//! What a layer graph knows about a tensor.

use std::fmt;

use serde::{Deserialize, Serialize};
use tensor::{DType, MAX_TENSOR_BYTES, Shape, Tensor, TensorType};

use crate::{Reason, ensure, refuse};

/// The highest rank of a tensor.
const MAX_RANK: usize = 16;

/// The map `real = scale * (code - zero_point)`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Affine {
    pub scale: f32,
    #[serde(default)]
    pub zero_point: i32,
}

impl Affine {
    /// The nearest code, with halves away from zero, before it is clamped to a type.
    pub fn quantize(self, real: f32) -> i64 {
        i64::from((real / self.scale).round() as i32) + i64::from(self.zero_point)
    }

    pub fn dequantize(self, code: i64) -> f32 {
        self.scale * (code - i64::from(self.zero_point)) as f32
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "crate::json::Scales", into = "crate::json::Scales")]
pub enum Quantization {
    #[default]
    None,
    PerTensor(Affine),
    PerAxis {
        axis: usize,
        channels: Vec<Affine>,
    },
}

impl Quantization {
    pub fn is_none(&self) -> bool {
        *self == Self::None
    }
}

/// How numbers are stored: an element type and its quantization.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Encoding {
    pub dtype: DType,
    #[serde(default, skip_serializing_if = "Quantization::is_none")]
    pub quantization: Quantization,
}

impl Encoding {
    pub fn quantized(dtype: DType, scale: f32, zero_point: i32) -> Self {
        Self { dtype, quantization: Quantization::PerTensor(Affine { scale, zero_point }) }
    }
}

impl From<DType> for Encoding {
    fn from(dtype: DType) -> Self {
        Self { dtype, quantization: Quantization::None }
    }
}

/// A tensor's type and quantization.
///
/// Lowered and native code both *compute* on TOSA's types: uint8 as int8 less 128, and int64 as int32. The
/// `working_` methods describe a tensor in that form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TensorInfo {
    pub dtype: DType,
    pub shape: Shape,
    #[serde(default, skip_serializing_if = "Quantization::is_none")]
    pub quantization: Quantization,
}

impl TensorInfo {
    pub fn new(encoding: impl Into<Encoding>, shape: impl Into<Shape>) -> Self {
        let Encoding { dtype, quantization } = encoding.into();
        Self { dtype, shape: shape.into(), quantization }
    }

    pub fn ty(&self) -> TensorType {
        TensorType::new(self.dtype, &self.shape)
    }

    pub fn encoding(&self) -> Encoding {
        Encoding { dtype: self.dtype, quantization: self.quantization.clone() }
    }

    pub fn is_quantized(&self) -> bool {
        self.quantization != Quantization::None
    }

    /// The stored value that stands for zero.
    pub fn zero(&self) -> i32 {
        if let Quantization::PerTensor(affine) = self.quantization { affine.zero_point } else { 0 }
    }

    /// Axis `i` of the result is axis `sources[i]`.
    pub fn permuted(&self, sources: &[usize]) -> Self {
        let mut quantization = self.quantization.clone();
        if let Quantization::PerAxis { axis, .. } = &mut quantization {
            *axis = sources.iter().position(|source| source == axis).unwrap_or(*axis);
        }
        Self { dtype: self.dtype, shape: self.shape.permuted(sources), quantization }
    }

    pub fn working_type(&self) -> TensorType {
        TensorType::new(self.working_dtype(), &self.shape)
    }

    pub fn working_dtype(&self) -> DType {
        match self.dtype {
            DType::U8 => DType::I8,
            DType::I64 => DType::I32,
            dtype => dtype,
        }
    }

    /// What to add to a stored integer to get its working form.
    pub fn working_offset(&self) -> i32 {
        if self.dtype == DType::U8 { -128 } else { 0 }
    }

    /// The one scale and zero point of the working form.
    pub fn working_affine(&self) -> Result<Affine, Reason> {
        match self.quantization {
            Quantization::PerTensor(affine) => Ok(self.in_working_form(affine)),
            _ => refuse!("needs one scale and zero point, found {self}"),
        }
    }

    /// The scale and zero point of the working form: one for each index along `axis`, or one for all.
    pub fn working_affines(&self, axis: usize) -> Result<Vec<Affine>, Reason> {
        match &self.quantization {
            Quantization::PerAxis { axis: own, channels } => {
                ensure!(*own == axis, "needs scales along axis {axis}, found {self}");
                Ok(channels.iter().map(|&affine| self.in_working_form(affine)).collect())
            }
            _ => Ok(vec![self.working_affine()?]),
        }
    }

    fn in_working_form(&self, affine: Affine) -> Affine {
        Affine { zero_point: affine.zero_point + self.working_offset(), ..affine }
    }

    /// The working form of a tensor that this describes.
    pub fn to_working_form(&self, tensor: &Tensor) -> Result<Tensor, Reason> {
        match self.dtype {
            DType::U8 => Ok(tensor.with_flipped_sign()),
            DType::I64 => match tensor.ints().into_iter().find(|value| !DType::I32.range().contains(value)) {
                Some(value) => refuse!("int64 is computed as int32, which cannot hold {value}"),
                None => Ok(tensor.cast(DType::I32)),
            },
            _ => Ok(tensor.clone()),
        }
    }

    /// The inverse of [`to_working_form`](Self::to_working_form).
    pub fn restore(&self, working: &Tensor) -> Tensor {
        if self.dtype == DType::U8 { working.with_flipped_sign() } else { working.cast(self.dtype) }
    }

    pub(crate) fn check(&self) -> Result<(), Reason> {
        ensure!(self.shape.rank() <= MAX_RANK, "rank {} is over the limit of {MAX_RANK}", self.shape.rank());
        ensure!(self.shape.count() > 0, "{} has no elements, which TOSA does not allow", self.ty());
        // Sums are 32 bits wide, whatever the tensor's own type.
        let bytes = self.shape.count().saturating_mul(self.dtype.size().max(4));
        ensure!(bytes <= MAX_TENSOR_BYTES, "{} is over the limit of 2 GiB in 32-bit elements", self.ty());
        let channels = match &self.quantization {
            Quantization::None => return Ok(()),
            Quantization::PerTensor(affine) => std::slice::from_ref(affine),
            Quantization::PerAxis { axis, channels } => {
                let (count, ty) = (channels.len(), self.ty());
                ensure!(self.shape.get(*axis) == Some(&count), "{ty} cannot have {count} scales along axis {axis}");
                channels
            }
        };
        ensure!(!self.dtype.is_float(), "{} cannot be quantized", self.dtype);
        for &Affine { scale, zero_point } in channels {
            ensure!(scale > 0.0 && scale.is_finite(), "scale {scale} is not a positive number");
            ensure!(
                self.dtype.range().contains(&zero_point.into()),
                "zero point {zero_point} is not in {}",
                self.dtype
            );
        }
        Ok(())
    }
}

/// A constant with its quantization.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    pub tensor: Tensor,
    #[serde(default, skip_serializing_if = "Quantization::is_none")]
    pub quantization: Quantization,
}

impl Parameter {
    /// Filled with the value that stands for zero.
    pub fn zeros(info: &TensorInfo) -> Self {
        let tensor = Tensor::from_ints(info.ty(), std::iter::repeat_n(info.zero().into(), info.shape.count()));
        Self { tensor, quantization: info.quantization.clone() }
    }

    pub fn info(&self) -> TensorInfo {
        TensorInfo {
            dtype: self.tensor.dtype(),
            shape: self.tensor.shape().clone(),
            quantization: self.quantization.clone(),
        }
    }

    pub fn working_form(&self) -> Result<Tensor, Reason> {
        self.info().to_working_form(&self.tensor)
    }

    /// Its one scale.
    pub fn scale(&self) -> Result<f32, Reason> {
        Ok(self.info().working_affine()?.scale)
    }

    /// The real values, in f32. The quantization must fit the shape.
    pub fn real(&self) -> Tensor {
        let (channels, run) = match &self.quantization {
            Quantization::None => return self.tensor.cast(DType::F32),
            Quantization::PerTensor(affine) => (std::slice::from_ref(affine), 1),
            Quantization::PerAxis { axis, channels } => (&channels[..], self.tensor.shape().around(*axis)[2]),
        };
        let real = |(at, code): (usize, i64)| channels[at / run % channels.len()].dequantize(code);
        Tensor::new(self.tensor.shape(), &self.tensor.ints().into_iter().enumerate().map(real).collect::<Vec<f32>>())
    }
}

impl From<Tensor> for Parameter {
    fn from(tensor: Tensor) -> Self {
        Self { tensor, quantization: Quantization::None }
    }
}

/// `i8[1x10], scale 0.5, zero point -128`
impl fmt::Display for TensorInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.ty())?;
        match &self.quantization {
            Quantization::None => Ok(()),
            Quantization::PerTensor(affine) => write!(f, ", scale {}, zero point {}", affine.scale, affine.zero_point),
            Quantization::PerAxis { axis, .. } => write!(f, ", scaled along axis {axis}"),
        }
    }
}
