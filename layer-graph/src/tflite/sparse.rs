//! Sparse constants.

use schemas::tflite as fb;
use tensor::{Tensor, TensorType};

use crate::TensorInfo;

/// The dense form of `values`, unless the description does not fit them. Each level of the description is an axis, or
/// an axis within a block, and lists the positions along it that each position of the level above holds.
pub(super) fn densify(ty: TensorType, values: &[u8], sparsity: fb::Sparsity) -> Option<Tensor> {
    TensorInfo::new(ty.dtype, &ty.shape).check().ok()?;
    let numbers =
        |list: Option<flatbuffers::Vector<i32>>| list.into_iter().flatten().map(|n| n as usize).collect::<Vec<_>>();
    let (order, blocked, levels) =
        (numbers(sparsity.traversal_order()), numbers(sparsity.block_map()), sparsity.levels()?);

    // The strides of whole blocks, then those within one.
    let (mut strides, count) = (ty.shape.strides(), ty.shape.count());
    for (block_axis, &axis) in (ty.shape.rank()..).zip(&blocked) {
        let (level, _) = levels.iter().zip(&order).find(|(_, own)| **own == block_axis)?;
        strides.push(*strides.get(axis)?);
        strides[axis] = strides[axis].checked_mul(level.dense_size() as usize)?;
    }
    let mut offsets = vec![0usize];
    for (level, &axis) in levels.iter().zip(&order) {
        let [segments, indices] = [
            list(level.segments_as_int(), level.segments_as_short(), level.segments_as_byte()),
            list(level.indices_as_int(), level.indices_as_short(), level.indices_as_byte()),
        ];
        let (stride, mut next) = (*strides.get(axis)?, Vec::new());
        for (position, offset) in offsets.into_iter().enumerate() {
            let held = if level.is_compressed() {
                *segments.get(position)?..*segments.get(position + 1)?
            } else {
                0..level.dense_size() as usize
            };
            for at in held {
                let index = if level.is_compressed() { *indices.get(at)? } else { at };
                next.push(
                    index
                        .checked_mul(stride)?
                        .checked_add(offset)
                        .filter(|&offset| offset < count && next.len() < count)?,
                );
            }
        }
        offsets = next;
    }
    let (size, mut dense) = (ty.dtype.size(), vec![0; ty.bytes()]);
    offsets
        .iter()
        .zip(values.chunks_exact(size))
        .for_each(|(offset, value)| dense[offset * size..][..size].copy_from_slice(value));
    Tensor::from_bytes(ty, &dense).ok().filter(|_| offsets.len() * size == values.len())
}

fn list(ints: Option<fb::IntList>, shorts: Option<fb::ShortList>, bytes: Option<fb::ByteList>) -> Vec<usize> {
    let ints = ints.and_then(|list| list.values()).into_iter().flatten().map(|n| n as usize);
    let shorts = shorts.and_then(|list| list.values()).into_iter().flatten().map(usize::from);
    ints.chain(shorts).chain(bytes.and_then(|list| list.values()).into_iter().flatten().map(usize::from)).collect()
}
