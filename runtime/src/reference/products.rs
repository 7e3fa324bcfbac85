//! Convolutions and MATMUL.

use tensor::{DType, Shape, Tensor, TensorType, Window};
use tosa_ir::Convolution;

use super::number::{Number, Outcome, generate};

/// The elements of `inputs[operand]`, less the zero point in `inputs[zero_point]`.
fn centred<T: Number>(inputs: &[Tensor], operand: usize, zero_point: usize) -> Outcome<Vec<T>> {
    let zero_point = T::read(&inputs[zero_point])[0];
    T::read(&inputs[operand]).into_iter().map(|value| value.sub(zero_point, DType::I32)).collect()
}

/// The operands that all convolutions have.
struct Operands<T> {
    input: Vec<T>,
    weight: Vec<T>,
    bias: Vec<T>,
    acc_type: DType,
}

impl<T: Number> Operands<T> {
    fn new(inputs: &[Tensor], convolution: &Convolution) -> Outcome<Self> {
        let (input, weight) = (centred(inputs, 0, 3)?, centred(inputs, 1, 4)?);
        Ok(Self { input, weight, bias: T::read(&inputs[2]), acc_type: convolution.acc_type })
    }

    /// Adds the products of `len` consecutive inputs and weights.
    fn accumulate(&self, acc: T, input: usize, weight: usize, len: usize) -> Outcome<T> {
        let mut pairs = self.input[input..][..len].iter().zip(&self.weight[weight..]);
        pairs.try_fold(acc, |acc, (&value, &weight)| acc.add(value * weight, self.acc_type))
    }

    fn add_bias(&self, acc: T, channel: usize) -> Outcome<T> {
        acc.add(self.bias[channel % self.bias.len()], self.acc_type)
    }
}

/// For each tap of a window of any rank that lies in the input: its number, and the number of its input pixel.
fn taps<'a>(windows: &'a [Window], input: &'a Shape, output: &'a [usize]) -> impl Iterator<Item = (usize, usize)> + 'a {
    let count: usize = windows.iter().map(|window| window.size).product();
    (0..count).filter_map(move |tap| {
        let (mut pixel, mut later_taps) = (output[0], count);
        for (axis, window) in windows.iter().enumerate() {
            later_taps /= window.size;
            let extent = input[axis + 1];
            pixel = pixel * extent + window.source(output[axis + 1], tap / later_taps % window.size, extent)?;
        }
        Some((tap, pixel))
    })
}

/// CONV2D and CONV3D.
pub(super) fn convolution<T: Number>(
    inputs: &[Tensor],
    convolution: &Convolution,
    result: &TensorType,
) -> Outcome<Tensor> {
    let (operands, input, weight) = (Operands::<T>::new(inputs, convolution)?, inputs[0].shape(), inputs[1].shape());
    let last = input.rank() - 1;
    let windows: Vec<Window> = (1..last).map(|axis| convolution.window(axis - 1, weight[axis])).collect();
    let (channels, weights_per_output) = (input[last], weight.count() / weight[0]);
    generate(result, |index| {
        let mut acc = T::from(0);
        for (tap, pixel) in taps(&windows, input, index) {
            acc = operands.accumulate(
                acc,
                pixel * channels,
                index[last] * weights_per_output + tap * channels,
                channels,
            )?;
        }
        operands.add_bias(acc, index[last])
    })
}

pub(super) fn depthwise_convolution<T: Number>(
    inputs: &[Tensor],
    convolution: &Convolution,
    result: &TensorType,
) -> Outcome<Tensor> {
    let operands = Operands::<T>::new(inputs, convolution)?;
    let [kh, kw, channels, multiplier] = inputs[1].shape().dims();
    let windows = [convolution.window(0, kh), convolution.window(1, kw)];
    generate(result, |index| {
        let mut acc = T::from(0);
        for (tap, pixel) in taps(&windows, inputs[0].shape(), index) {
            acc = operands.accumulate(
                acc,
                pixel * channels + index[3] / multiplier,
                tap * channels * multiplier + index[3],
                1,
            )?;
        }
        operands.add_bias(acc, index[3])
    })
}

pub(super) fn transposed_convolution<T: Number>(
    inputs: &[Tensor],
    convolution: &Convolution,
    result: &TensorType,
) -> Outcome<Tensor> {
    let (operands, input, weight) = (Operands::<T>::new(inputs, convolution)?, inputs[0].shape(), inputs[1].shape());
    // The taps along an axis that land on `output`, each with the input position that it comes from.
    let sources = |axis: usize, output: usize| {
        let (stride, start) =
            (i64::from(convolution.stride[axis]), output as i64 - i64::from(convolution.pad[2 * axis]));
        let first = start.rem_euclid(stride) as usize;
        let source = move |tap: usize| (tap, (start - tap as i64) / stride);
        let taps = (first..weight[axis + 1]).step_by(stride as usize).map(source);
        taps.filter(move |&(_, at)| (0..input[axis + 1] as i64).contains(&at)).map(|(tap, at)| (tap, at as usize))
    };
    generate(result, |index| {
        let mut acc = T::from(0);
        for (ky, y) in sources(0, index[1]) {
            for (kx, x) in sources(1, index[2]) {
                acc = operands.accumulate(
                    acc,
                    input.offset(&[index[0], y, x, 0]),
                    weight.offset(&[index[3], ky, kx, 0]),
                    input[3],
                )?;
            }
        }
        operands.add_bias(acc, index[3])
    })
}

pub(super) fn matmul<T: Number>(inputs: &[Tensor], result: &TensorType) -> Outcome<Tensor> {
    let (a, b) = (centred::<T>(inputs, 0, 2)?, centred::<T>(inputs, 1, 3)?);
    let ([_, height, depth], width) = (inputs[0].shape().dims(), result.shape[2]);
    generate(result, |index| {
        let (row, column) =
            (&a[(index[0] * height + index[1]) * depth..][..depth], &b[index[0] * depth * width + index[2]..]);
        row.iter().zip(column.iter().step_by(width)).try_fold(T::from(0), |acc, (&a, &b)| acc.add(a * b, result.dtype))
    })
}
