//! Operators that move elements without computing on them.

use tensor::{Tensor, TensorType};

use super::number::{Outcome, require};

/// Reads `input` at the position that `source` gives for each axis and output position.
fn remap(input: &Tensor, result: &TensorType, source: impl Fn(usize, usize) -> usize) -> Tensor {
    let shape = input.shape();
    let offset =
        |index: &[usize]| (0..shape.rank()).fold(0, |offset, axis| offset * shape[axis] + source(axis, index[axis]));
    Tensor::assemble(result.shape.clone(), &[input], |index| (0, offset(index)))
}

pub(super) fn reverse(input: &Tensor, reversed: usize) -> Tensor {
    remap(input, input.ty(), |axis, i| if axis == reversed { input.shape()[axis] - 1 - i } else { i })
}

pub(super) fn slice(inputs: &[Tensor], result: &TensorType) -> Tensor {
    let start = inputs[1].ints();
    remap(&inputs[0], result, |axis, i| i + start[axis] as usize)
}

pub(super) fn tile(input: &Tensor, result: &TensorType) -> Tensor {
    remap(input, result, |axis, i| i % input.shape()[axis])
}

pub(super) fn pad(inputs: &[Tensor], result: &TensorType) -> Tensor {
    let (shape, padding) = (inputs[0].shape(), inputs[1].ints());
    Tensor::assemble(result.shape.clone(), &[&inputs[0], &inputs[2]], |index| {
        let inside = (0..shape.rank()).try_fold(0, |offset, axis| {
            let i = index[axis].checked_sub(padding[2 * axis] as usize).filter(|&i| i < shape[axis])?;
            Some(offset * shape[axis] + i)
        });
        inside.map_or((1, 0), |offset| (0, offset))
    })
}

pub(super) fn concat(inputs: &[Tensor], axis: usize, result: &TensorType) -> Tensor {
    let mut inner = vec![0; result.shape.rank()];
    Tensor::assemble(result.shape.clone(), &inputs.iter().collect::<Vec<_>>(), |index| {
        inner.copy_from_slice(index);
        let mut source = 0;
        while inner[axis] >= inputs[source].shape()[axis] {
            inner[axis] -= inputs[source].shape()[axis];
            source += 1;
        }
        (source, inputs[source].shape().offset(&inner))
    })
}

pub(super) fn select(inputs: &[Tensor], result: &TensorType) -> Tensor {
    let conditions = inputs[0].ints();
    Tensor::assemble(result.shape.clone(), &[&inputs[1], &inputs[2]], |index| {
        let choice = usize::from(conditions[inputs[0].shape().broadcast_offset(index)] == 0);
        (choice, inputs[1 + choice].shape().broadcast_offset(index))
    })
}

/// The indices of GATHER or SCATTER.
fn indices(inputs: &[Tensor]) -> Outcome<Vec<usize>> {
    let limit = inputs[0].shape()[1] as i64;
    let checked = |(at, k): (usize, i64)| {
        require!((0..limit).contains(&k), "an index must be from 0 to {}, but index number {at} is {k}", limit - 1);
        Ok(k as usize)
    };
    inputs[1].ints().into_iter().enumerate().map(checked).collect()
}

pub(super) fn gather(inputs: &[Tensor], result: &TensorType) -> Outcome<Tensor> {
    let (values, indices) = (&inputs[0], indices(inputs)?);
    Ok(Tensor::assemble(result.shape.clone(), &[values], |index| {
        (0, values.shape().offset(&[index[0], indices[inputs[1].shape().offset(&index[..2])], index[2]]))
    }))
}

pub(super) fn scatter(inputs: &[Tensor]) -> Outcome<Tensor> {
    let (values, updates) = (&inputs[0], &inputs[2]);
    let ([batches, rows, channels], count) = (values.shape().dims(), updates.shape()[1]);
    let mut writers = vec![None; batches * rows];
    for (update, k) in indices(inputs)?.into_iter().enumerate() {
        let earlier = writers[update / count * rows + k].replace(update);
        require!(earlier.is_none(), "indices must not repeat, but {k} does in batch {}", update / count);
    }
    Ok(Tensor::assemble(values.shape().clone(), &[values, updates], |index| {
        match writers[index[0] * rows + index[1]] {
            Some(update) => (1, update * channels + index[2]),
            None => (0, values.shape().offset(index)),
        }
    }))
}
