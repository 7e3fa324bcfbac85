//! The layers with weights or windows.

use schemas::armnn::{self as fb, Layer as Type};
use tensor::Window;

use super::layers::descriptor;
use super::site::{Site, described, layout, numbered};
use super::tensors;
use crate::*;

impl Site<'_, '_> {
    pub fn windowed(&mut self) -> Result<LayerKind, Reason> {
        let any = self.layer;
        Ok(match any.layer_type() {
            Type::Convolution2d | Type::DepthwiseConvolution2d => {
                let layer = described(any.layer_as_convolution_2d().or(any.layer_as_depthwise_convolution_2d()))?;
                let (d, is_depthwise) =
                    (described(layer.descriptor())?, any.layer_type() == Type::DepthwiseConvolution2d);
                self.push_weights(
                    layer.weights(),
                    layer.bias().filter(|_| d.has_bias()),
                    is_depthwise && self.network.is_old_depthwise,
                )?;
                let axes = [
                    sliding(d.stride_y(), d.dilation_y(), [d.top(), d.bottom()]),
                    sliding(d.stride_x(), d.dilation_x(), [d.left(), d.right()]),
                ];
                let convolution = Convolution { axes, layout: layout(d.layout()) };
                if is_depthwise {
                    LayerKind::DepthwiseConvolution2d(convolution)
                } else {
                    LayerKind::Convolution2d(convolution)
                }
            }
            Type::Convolution3d => {
                let d = descriptor!(self, layer_as_convolution_3d);
                let axes = [
                    sliding(d.stride_z(), d.dilation_z(), [d.front(), d.back()]),
                    sliding(d.stride_y(), d.dilation_y(), [d.top(), d.bottom()]),
                    sliding(d.stride_x(), d.dilation_x(), [d.left(), d.right()]),
                ];
                LayerKind::Convolution3d(Convolution { axes, layout: layout(d.layout()) })
            }
            Type::TransposeConvolution2d => {
                let (layer, d) = (
                    described(any.layer_as_transpose_convolution_2d())?,
                    descriptor!(self, layer_as_transpose_convolution_2d),
                );
                self.push_weights(layer.weights(), layer.bias().filter(|_| d.has_bias()), false)?;
                let axes =
                    [sliding(d.stride_y(), 1, [d.top(), d.bottom()]), sliding(d.stride_x(), 1, [d.left(), d.right()])];
                let convolution = Convolution { axes, layout: layout(d.layout()) };
                let Ok(size) = spatial(&self.output()?, convolution.layout).try_into() else {
                    refuse!("its output must have rank 4")
                };
                LayerKind::TransposeConvolution2d(TransposeConvolution2d { convolution, size })
            }
            Type::FullyConnected => {
                let (layer, d) =
                    (described(any.layer_as_fully_connected())?, descriptor!(self, layer_as_fully_connected));
                self.push_weights(layer.weights(), layer.bias().filter(|_| d.has_bias()), false)?;
                LayerKind::FullyConnected(FullyConnected { transposed_weights: d.transposed(), keep_dims: false })
            }
            Type::Pooling2d => {
                let d = descriptor!(self, layer_as_pooling_2d);
                let axes = [
                    (d.height(), d.stride_y(), [d.top(), d.bottom()]),
                    (d.width(), d.stride_x(), [d.left(), d.right()]),
                ];
                LayerKind::Pooling2d(self.pooling(
                    d.algorithm(),
                    axes,
                    [d.rounds_up(), !d.excludes_padding()],
                    layout(d.layout()),
                )?)
            }
            Type::Pooling3d => {
                let d = descriptor!(self, layer_as_pooling_3d);
                let axes = [
                    (d.depth(), d.stride_z(), [d.front(), d.back()]),
                    (d.height(), d.stride_y(), [d.top(), d.bottom()]),
                    (d.width(), d.stride_x(), [d.left(), d.right()]),
                ];
                LayerKind::Pooling3d(self.pooling(
                    d.algorithm(),
                    axes,
                    [d.rounds_up(), !d.excludes_padding()],
                    layout(d.layout()),
                )?)
            }
            Type::Resize => {
                let d = descriptor!(self, layer_as_resize);
                resize(
                    d.is_bilinear(),
                    [d.height(), d.width()],
                    [d.align_corners(), d.half_pixel_centers()],
                    d.layout(),
                )
            }
            Type::ResizeBilinear => {
                let d = descriptor!(self, layer_as_resize_bilinear);
                resize(true, [d.height(), d.width()], [d.align_corners(), d.half_pixel_centers()], d.layout())
            }
            _ => refuse!("this layer is not supported"),
        })
    }

    /// Older files hold weights within the layer, and depthwise ones as `[M,C,H,W]`.
    fn push_weights(
        &mut self,
        weights: Option<fb::Constant>,
        bias: Option<fb::Constant>,
        is_old_depthwise: bool,
    ) -> Result<(), Reason> {
        if self.inputs.len() > 1 {
            return Ok(());
        }
        let mut weights = tensors::constant(weights)?;
        if let (true, &[multiplier, channels, height, width]) = (is_old_depthwise, &weights.tensor.shape()[..]) {
            weights.tensor =
                weights.tensor.transposed(&[2, 3, 1, 0]).reshaped([1, height, width, channels * multiplier]);
            if let Quantization::PerAxis { axis, channels: scales } = &mut weights.quantization {
                let scale = |output: usize| {
                    scales[if *axis == 0 { output % multiplier } else { output / multiplier } % scales.len()]
                };
                (*axis, *scales) = (3, (0..channels * multiplier).map(scale).collect());
            }
        }
        self.push(weights)?;
        bias.into_iter().try_for_each(|bias| self.push(tensors::constant(Some(bias))?))
    }

    /// Each axis has a size, a stride and padding. Strides of 0 ask for one window.
    fn pooling<const N: usize>(
        &self,
        algorithm: u8,
        axes: [(u32, u32, [u32; 2]); N],
        [rounds_up, counts_padding]: [bool; 2],
        layout: Layout,
    ) -> Result<Pooling<[Window; N]>, Reason> {
        let algorithm = numbered(&[PoolingAlgorithm::Max, PoolingAlgorithm::Average, PoolingAlgorithm::L2], algorithm)?;
        let mut windows = axes.map(|(size, stride, padding)| sliding(stride, 1, padding).window(size as usize));
        let is_global = windows.iter().all(|window| window.stride == 0);
        for (window, extent) in windows.iter_mut().zip(spatial(&self.input(0)?, layout)).filter(|_| is_global) {
            *window = Window {
                size: window.size.min(window.before + extent + window.after),
                stride: window.before + extent + window.after,
                ..*window
            };
        }
        Ok(Pooling { algorithm, windows, rounds_up: rounds_up && !is_global, counts_padding, layout })
    }
}

fn sliding(stride: u32, dilation: u32, padding: [u32; 2]) -> Sliding {
    Sliding { stride: stride as usize, dilation: dilation as usize, padding: padding.map(|side| side as usize) }
}

fn spatial(info: &TensorInfo, layout: Layout) -> Vec<usize> {
    info.shape
        .iter()
        .copied()
        .skip(1 + usize::from(layout == Layout::ChannelsFirst))
        .take(info.shape.rank().saturating_sub(2))
        .collect()
}

fn resize(
    is_bilinear: bool,
    size: [u32; 2],
    [align_corners, half_pixel_centers]: [bool; 2],
    own: fb::Layout,
) -> LayerKind {
    let method = if is_bilinear { ResizeMethod::Bilinear } else { ResizeMethod::NearestNeighbor };
    LayerKind::Resize(Resize {
        method,
        size: size.map(|extent| extent as usize),
        align_corners,
        half_pixel_centers,
        layout: layout(own),
    })
}
