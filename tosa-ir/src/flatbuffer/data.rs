//! Element types and packed elements on the wire.

use std::borrow::Cow;

use bytes::Bytes;
use schemas::tosa as fb;
use tensor::{DType, DataError, Tensor, TensorType};

const DTYPES: [(DType, fb::DType); 12] = [
    (DType::Bool, fb::DType::BOOL),
    (DType::I4, fb::DType::INT4),
    (DType::I8, fb::DType::INT8),
    (DType::I16, fb::DType::INT16),
    (DType::I32, fb::DType::INT32),
    (DType::I48, fb::DType::INT48),
    (DType::F8E4M3, fb::DType::FP8E4M3),
    (DType::F8E5M2, fb::DType::FP8E5M2),
    (DType::F16, fb::DType::FP16),
    (DType::BF16, fb::DType::BF16),
    (DType::F32, fb::DType::FP32),
    (DType::Shape, fb::DType::SHAPE),
];

pub(super) fn encode_dtype(dtype: DType) -> fb::DType {
    DTYPES.iter().find(|pair| pair.0 == dtype).map_or(fb::DType::UNKNOWN, |pair| pair.1)
}

pub(super) fn decode_dtype(dtype: fb::DType) -> Option<DType> {
    DTYPES.iter().find(|pair| pair.1 == dtype).map(|pair| pair.0)
}

pub(super) fn pack(tensor: &Tensor) -> Cow<'_, [u8]> {
    let bytes = tensor.bytes();
    match tensor.dtype() {
        DType::I4 => bytes.chunks(2).map(|pair| pair[0] & 0xf | pair.get(1).map_or(0, |high| high << 4)).collect(),
        DType::I48 => bytes.chunks(8).flat_map(|element| &element[..6]).copied().collect(),
        _ => bytes.into(),
    }
}

/// Takes data that a writer padded to a multiple of eight bytes, too. Arm's writers pad an empty shape to eight.
pub(super) fn unpack(ty: &TensorType, mut bytes: Bytes) -> Result<Tensor, DataError> {
    let count = ty.shape.count();
    let expected = match ty.dtype {
        DType::I4 => count.div_ceil(2),
        DType::I48 => count.saturating_mul(6),
        _ => ty.bytes(),
    };
    if bytes.len() < expected || bytes.len() > expected.max(1).next_multiple_of(8) {
        return Err(DataError::Length { ty: ty.clone(), expected, found: bytes.len() });
    }
    bytes.truncate(expected);
    let little_endian = |bytes: &[u8]| bytes.iter().rev().fold(0, |value, &byte| value << 8 | i64::from(byte));
    Ok(match ty.dtype {
        DType::I4 => Tensor::from_ints(ty.clone(), bytes.iter().flat_map(|&b| [b, b >> 4]).take(count).map(i64::from)),
        DType::I48 => Tensor::from_ints(ty.clone(), bytes.chunks(6).map(little_endian)),
        _ => Tensor::from_shared(ty.clone(), bytes)?,
    })
}

/// A byte vector on an 8-byte boundary, as readers that cast it in place expect.
pub(super) fn aligned_vector<'a>(
    builder: &mut flatbuffers::FlatBufferBuilder<'a>,
    bytes: &[u8],
) -> flatbuffers::WIPOffset<flatbuffers::Vector<'a, u8>> {
    // The buffer grows backwards: a word fixes the alignment, and filler makes the vector start on it.
    builder.push(0u64);
    (bytes.len()..bytes.len().next_multiple_of(8)).for_each(|_| _ = builder.push(0u8));
    builder.create_vector(bytes)
}
