//! Neighbouring pixels with few channels are computed as one pixel with many, so that no lanes idle.

use tensor::{DType, Tensor, TensorType};

use super::{Convolution, Mixing};

/// How many pixels are best taken together on vectors of `lanes` lanes, of which `widest` make a panel.
pub(super) fn best(convolution: &Convolution, lanes: usize, widest: usize) -> usize {
    let (columns, channels) = (convolution.windows[1], convolution.bias.shape().count());
    match convolution.mixing {
        // Each pixel's weights are zero on the others' inputs, which would turn a float's infinity into NaN.
        Mixing::Dense if convolution.weights.dtype() == DType::I8 && columns.dilation == 1 && columns.stride <= 4 => {
            (lanes / channels).clamp(1, 8)
        }
        Mixing::Depthwise if columns.stride == 1 => {
            let width = convolution.output()[2];
            // In quarters of a vector's time, of which a tile's own overhead is worth one for each missing vector.
            let cost = |group: usize| {
                let vectors = (group * channels).div_ceil(lanes);
                width.div_ceil(group) * (4 * vectors + widest.saturating_sub(vectors))
            };
            (1..=(width / 6).clamp(1, 8)).min_by_key(|&group| cost(group) * (32 + group)).unwrap_or(1)
        }
        _ => 1,
    }
}

/// The weights, biases and epilogue of `group` pixels. The windows and the input stay those of one.
pub(super) fn grouped(convolution: Convolution, group: usize) -> Convolution {
    if group == 1 {
        return convolution;
    }
    let Convolution { windows: [rows, columns], input: [.., depth], ref weights, ref bias, .. } = convolution;
    let channels = bias.shape().count();
    let weights = if convolution.mixing == Mixing::Depthwise {
        Tensor::assemble([rows.size * columns.size, group, channels].into(), &[weights], |i| {
            (0, i[0] * channels + i[2])
        })
    } else {
        let zero = Tensor::from_ints(TensorType::new(DType::I8, []), [convolution.weight_zero_point.into()]);
        let shape = [group, channels * rows.size, columns.reach(group), depth];
        Tensor::assemble(shape.into(), &[weights, &zero], |i| match i[2].checked_sub(i[0] * columns.stride) {
            Some(tap) if tap < columns.size => (0, (i[1] * columns.size + tap) * depth + i[3]),
            _ => (1, 0),
        })
    };
    let bias = Tensor::assemble([group * channels].into(), &[bias], |i| (0, i[0] % channels));
    Convolution { weights, bias, epilogue: convolution.epilogue.repeated(group), ..convolution }
}
