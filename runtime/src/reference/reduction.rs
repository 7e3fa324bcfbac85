//! Operators that fold an axis or a window.

use tensor::{DType, Shape, Tensor, TensorType};
use tosa_ir::{NanMode, Pool, Reduction};

use super::number::{Number, Outcome, generate, max, min};

/// The elements along `axis` that give result number `offset`.
fn along<'a, T: Copy>(values: &'a [T], shape: &Shape, axis: usize, offset: usize) -> impl Iterator<Item = T> + 'a {
    let [_, length, inner] = shape.around(axis);
    values[offset / inner * length * inner + offset % inner..].iter().step_by(inner).take(length).copied()
}

pub(super) fn arg_max<T: Number>(
    input: &Tensor,
    axis: usize,
    nan_mode: NanMode,
    result: &TensorType,
) -> Outcome<Tensor> {
    let values = T::read(input);
    generate(result, |index| {
        let (mut max_value, mut max_index) = (T::lowest(input.dtype(), nan_mode), 0);
        for (i, value) in along(&values, input.shape(), axis, result.shape.offset(index)).enumerate() {
            let larger = max(value, max_value, nan_mode);
            if larger != max_value && !(larger.is_nan() && max_value.is_nan()) {
                (max_value, max_index) = (larger, i as i64);
            }
        }
        Ok(max_index)
    })
}

pub(super) fn reduce<T: Number>(
    input: &Tensor,
    reduction: Reduction,
    axis: usize,
    result: &TensorType,
) -> Outcome<Tensor> {
    let (values, dtype) = (T::read(input), input.dtype());
    generate(result, |index| {
        let mut values = along(&values, input.shape(), axis, result.shape.offset(index));
        Ok(match reduction {
            Reduction::All => T::from(values.all(|value| value != T::from(0)).into()),
            Reduction::Any => T::from(values.any(|value| value != T::from(0)).into()),
            Reduction::Max(nan_mode) => values.fold(T::lowest(dtype, nan_mode), |acc, value| max(acc, value, nan_mode)),
            Reduction::Min(nan_mode) => {
                values.fold(T::highest(dtype, nan_mode), |acc, value| min(acc, value, nan_mode))
            }
            Reduction::Product => values.fold(T::from(1), |acc, value| acc * value),
            Reduction::Sum => values.try_fold(T::from(0), |acc, value| acc.add(value, dtype))?,
        })
    })
}

/// The elements of the window at `index` that are not padding.
fn window<'a, T: Copy>(
    values: &'a [T],
    shape: &'a Shape,
    pool: &Pool,
    index: &'a [usize],
) -> impl Iterator<Item = T> + 'a {
    let [rows, columns] = pool.windows();
    let row =
        move |y| columns.sources(index[2], shape[2]).map(move |x| values[shape.offset(&[index[0], y, x, index[3]])]);
    rows.sources(index[1], shape[1]).flat_map(row)
}

pub(super) fn max_pool<T: Number>(
    input: &Tensor,
    pool: &Pool,
    nan_mode: NanMode,
    result: &TensorType,
) -> Outcome<Tensor> {
    let (values, lowest) = (T::read(input), T::lowest(input.dtype(), nan_mode));
    generate(result, |index| {
        Ok(window(&values, input.shape(), pool, index).fold(lowest, |acc, value| max(acc, value, nan_mode)))
    })
}

pub(super) fn average_pool<T: Number>(
    inputs: &[Tensor],
    pool: &Pool,
    acc_type: DType,
    result: &TensorType,
) -> Outcome<Tensor> {
    let (values, input_zp, output_zp) = (T::read(&inputs[0]), T::read(&inputs[1])[0], T::read(&inputs[2])[0]);
    generate(result, |index| {
        let (mut acc, mut count) = (T::from(0), 0);
        for value in window(&values, inputs[0].shape(), pool, index) {
            acc = acc.add(value.sub(input_zp, acc_type)?, acc_type)?;
            count += 1;
        }
        acc.average(count, output_zp, result.dtype)
    })
}
