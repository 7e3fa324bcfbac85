//! Neighbouring pixels with few channels are computed as one pixel with many. They are *merged* to fill a vector, with zero
//! weights for each other's inputs, and go *abreast* to fill a panel.

use tensor::{DType, Tensor, Window};

use super::Convolution;
use super::tile::ABREAST_LANES;

/// How many pixels are best merged on vectors of `lanes` lanes.
pub(super) fn merged(convolution: &Convolution, lanes: usize) -> usize {
    let (columns, channels) = (convolution.windows[1], convolution.bias.shape().count());
    // Each pixel's weights are zero on the others' inputs, which would turn a float's infinity into NaN.
    let can_group = convolution.weights.dtype() == DType::I8 && columns.dilation == 1 && columns.stride <= 4;
    if can_group { (lanes / channels).clamp(1, 8) } else { 1 }
}

/// How many pixels, of `merged` each, best go abreast.
pub(super) fn abreast(convolution: &Convolution, merged: usize, lanes: usize) -> usize {
    let [batch, height, width, channels] = convolution.output();
    let abreast =
        [2, 4].into_iter().find(|count| lanes >= ABREAST_LANES && count * merged * channels == 4 * lanes).unwrap_or(1);
    let row = if convolution.windows == [Window::POINT; 2] { batch * height * width } else { width };
    // A row that ends in a part of a group is a band of its own, and reads on into the slack that only staged rows have.
    let is_long = convolution.weights.dtype() == DType::I8 && row >= 24 * merged * abreast;
    if is_long || row.is_multiple_of(merged * abreast) { abreast } else { 1 }
}

/// The weights, biases and epilogue of `group` pixels. The windows and the input stay those of one.
pub(super) fn merge(convolution: Convolution, group: usize) -> Convolution {
    if group == 1 {
        return convolution;
    }
    let Convolution { windows: [rows, columns], input: [.., depth], ref weights, ref bias, .. } = convolution;
    let channels = bias.shape().count();
    let (own, reach) = (columns.size * depth, columns.reach(group));
    let zero = Tensor::new([], &[convolution.weight_zero_point as i8]);
    let mut merged = Tensor::filled([group, channels * rows.size, reach, depth].into(), &zero);
    for (pixel, runs) in merged.bytes_mut().chunks_mut(channels * rows.size * reach * depth).enumerate() {
        for (run, weights) in runs.chunks_mut(reach * depth).zip(weights.bytes().chunks(own)) {
            run[pixel * columns.stride * depth..][..own].copy_from_slice(weights);
        }
    }
    let (weights, bias) = (merged, Tensor::joined(&vec![&bias.reshaped([channels]); group]));
    Convolution { weights, bias, epilogue: convolution.epilogue.repeated(group), ..convolution }
}
