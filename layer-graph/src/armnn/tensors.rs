//! The types, quantizations and data of Arm NN's tensors.

use schemas::armnn as fb;
use tensor::{DType, Tensor};

use crate::{Affine, Parameter, Quantization, Reason, TensorInfo, refuse};

pub(super) fn sizes(list: Option<flatbuffers::Vector<u32>>) -> Vec<usize> {
    list.into_iter().flatten().map(|size| size as usize).collect()
}

pub(super) fn info(info: Option<fb::TensorInfo>) -> Result<TensorInfo, Reason> {
    let Some(info) = info else { refuse!("a tensor has no type") };
    let dtype = match info.dtype() {
        fb::DataType::F16 => DType::F16,
        fb::DataType::F32 => DType::F32,
        fb::DataType::BOOL => DType::Bool,
        fb::DataType::U8 | fb::DataType::OLD_U8 => DType::U8,
        fb::DataType::I8 | fb::DataType::SYMMETRIC_I8 => DType::I8,
        fb::DataType::I16 | fb::DataType::OLD_I16 => DType::I16,
        fb::DataType::I32 => DType::I32,
        fb::DataType::I64 => DType::I64,
        other => refuse!("data type {} is unknown", other.0),
    };
    let affine = |scale| Affine { scale, zero_point: info.zero_point() };
    let quantization = match info.scales().into_iter().flatten().map(affine).collect::<Vec<_>>() {
        _ if !matches!(dtype, DType::U8 | DType::I8 | DType::I16) => Quantization::None,
        channels if channels.len() > 1 => Quantization::PerAxis { axis: info.axis() as usize, channels },
        channels => Some(*channels.first().unwrap_or(&affine(info.scale())))
            .filter(|affine| affine.scale != 0.0)
            .map_or(Quantization::None, Quantization::PerTensor),
    };
    let shape = if info.dimensionality() == fb::Dimensionality::Known { sizes(info.shape()) } else { Vec::new() };
    Ok(TensorInfo { dtype, shape: shape.into(), quantization })
}

pub(super) fn output(base: fb::Base<'_>, index: usize) -> Option<fb::TensorInfo<'_>> {
    base.outputs()?.iter().find(|slot| slot.index() as usize == index)?.info()
}

pub(super) fn declared(base: fb::Base, index: usize) -> Result<TensorInfo, Reason> {
    info(output(base, index))
}

pub(super) fn constant(constant: Option<fb::Constant>) -> Result<Parameter, Reason> {
    let Some(constant) = constant else { refuse!("a constant is missing") };
    let bytes = [
        constant.data_as_bytes().and_then(|data| Some(data.words()?.bytes())),
        constant.data_as_shorts().and_then(|data| Some(data.words()?.bytes())),
        constant.data_as_ints().and_then(|data| Some(data.words()?.bytes())),
        constant.data_as_longs().and_then(|data| Some(data.words()?.bytes())),
    ];
    let (info, bytes) = (info(constant.info())?, bytes.into_iter().flatten().next().unwrap_or_default());
    info.check()?;
    Ok(Parameter {
        tensor: Tensor::from_bytes(info.ty(), bytes).map_err(|error| Reason(error.to_string()))?,
        quantization: info.quantization,
    })
}
