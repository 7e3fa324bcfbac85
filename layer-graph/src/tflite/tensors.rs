//! The types, quantizations and data of TFLite tensors.

use schemas::tflite as fb;
use tensor::{ConstantBudget, DType, Shape, Tensor, TensorType};

use super::{entry, sparse};
use crate::{Affine, Encoding, Quantization, Reason, ensure, refuse};

pub(super) fn name<'a>(tensor: fb::Tensor<'a>) -> &'a str {
    tensor.name().unwrap_or_default()
}

pub(super) fn shape(tensor: fb::Tensor) -> Result<Shape, Reason> {
    let extents: Vec<i32> = tensor.shape().into_iter().flatten().collect();
    ensure!(extents.iter().all(|&extent| extent >= 0), "tensor {:?} has shape {extents:?}", name(tensor));
    Ok(extents.into_iter().map(|extent| extent as usize).collect())
}

fn dtype(tensor: fb::Tensor) -> Result<DType, Reason> {
    Ok(match tensor.dtype() {
        fb::TensorType::BOOL => DType::Bool,
        fb::TensorType::INT4 | fb::TensorType::INT8 => DType::I8,
        fb::TensorType::UINT8 => DType::U8,
        fb::TensorType::INT16 => DType::I16,
        fb::TensorType::INT32 => DType::I32,
        fb::TensorType::INT64 => DType::I64,
        fb::TensorType::FLOAT16 => DType::F16,
        fb::TensorType::FLOAT32 => DType::F32,
        other => refuse!("tensor {:?} has the unsupported type {other:?}", name(tensor)),
    })
}

pub(super) fn encoding(tensor: fb::Tensor) -> Result<Encoding, Reason> {
    let dtype = dtype(tensor)?;
    let Some(parameters) = tensor.quantization().filter(|_| !dtype.is_float()) else { return Ok(dtype.into()) };
    ensure!(parameters.details_kind() == 0, "tensor {:?} has a blockwise or custom quantization", name(tensor));
    let scales: Vec<f32> = parameters.scale().into_iter().flatten().collect();
    let zero_points: Vec<i64> = parameters.zero_point().into_iter().flatten().collect();
    // The converter writes a zero scale for "not quantized", and a bias's scale may underflow but is never used.
    if scales == [0.0] || (dtype.size() >= 4 && scales.contains(&0.0)) {
        return Ok(dtype.into());
    }
    let fits = zero_points.len() <= 1 || zero_points.len() == scales.len() || scales.is_empty();
    ensure!(fits, "tensor {:?} has {} scales but {} zero points", name(tensor), scales.len(), zero_points.len());
    let affine = |(channel, &scale): (usize, &f32)| {
        let zero_point = zero_points.get(channel).or(zero_points.first()).copied().unwrap_or(0);
        Affine { scale, zero_point: DType::I32.saturate(zero_point) as i32 }
    };
    let channels: Vec<Affine> = scales.iter().enumerate().map(affine).collect();
    let quantization = match channels[..] {
        [] => Quantization::None,
        [affine] => Quantization::PerTensor(affine),
        // Some converters give a bias the quantized dimension of its weights.
        _ if shape(tensor)?.rank() == 1 => Quantization::PerAxis { axis: 0, channels },
        _ => Quantization::PerAxis { axis: parameters.quantized_dimension() as usize, channels },
    };
    Ok(Encoding { dtype, quantization })
}

/// The elements of a tensor, if it is a constant.
pub(super) fn data(
    file: &[u8],
    model: fb::Model,
    tensor: fb::Tensor,
    budget: &mut ConstantBudget,
) -> Result<Option<Tensor>, Reason> {
    let name = name(tensor);
    ensure!(tensor.external_buffer() == 0, "tensor {name:?} is stored in another file");
    let buffer = entry(model.buffers(), tensor.buffer(), "buffer")?;
    let bytes = match buffer.data() {
        _ if buffer.offset() > 1 => schemas::external_bytes(file, buffer.offset(), buffer.size())
            .ok_or_else(|| Reason(format!("tensor {name:?} lies past the end of the file")))?,
        Some(data) if !data.is_empty() => data.bytes(),
        _ => return Ok(None),
    };
    let ty = TensorType::new(dtype(tensor)?, shape(tensor)?);
    let in_tensor = |error| Reason(format!("tensor {name:?}: {error}"));
    budget.spend(&ty).map_err(in_tensor)?;
    if let Some(sparsity) = tensor.sparsity() {
        return sparse::densify(ty, bytes, sparsity)
            .map(Some)
            .ok_or_else(|| Reason(format!("the sparsity of tensor {name:?} does not fit its data")));
    }
    let data = if tensor.dtype() == fb::TensorType::INT4 {
        let nibbles = bytes.iter().flat_map(|&byte| [byte << 4, byte].map(|high| (high as i8 >> 4) as u8));
        Tensor::from_bytes(ty.clone(), &nibbles.take(ty.bytes()).collect::<Vec<_>>())
    } else {
        Tensor::from_bytes(ty, bytes)
    };
    data.map(Some).map_err(in_tensor)
}
