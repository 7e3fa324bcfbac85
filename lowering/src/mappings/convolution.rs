use layer_graph::{Convolution2d, Convolution3d, Quantization, Reason, TransposeConvolution2d, ensure};
use tensor::fixed_point::{Rounding, Scale};
use tensor::{DType, Tensor, TensorType, Window};
use tosa_ir::{Convolution, Op, ValueId};

use super::Mapping;
use crate::emit::{Lowered, Rescaling, Slide};

impl Mapping<'_> {
    /// TOSA has no groups, so each is a convolution of its own.
    pub(super) fn convolution(&mut self, descriptor: &Convolution2d) -> Lowered {
        let (weights, shape) = (self.inputs[1], &self.layer.input(1).shape);
        let (zero_points, bias, windows) = (self.zero_points(0)?, self.bias(shape[0])?, descriptor.windows(shape));
        let groups = self.layer.input(0).shape[3] / shape[3];
        let (depth, outputs) = (shape[3], shape[0] / groups);
        let mut parts = Vec::new();
        for group in 0..groups {
            let operands = [
                self.emit.slice_along(self.inputs[0], 3, group * depth, depth)?,
                self.emit.slice_along(weights, 0, group * outputs, outputs)?,
                self.emit.slice_along(bias, 0, group * outputs, outputs)?,
            ];
            let sums = self.convolve(Op::Conv2d, operands, zero_points, &windows)?;
            parts.push(self.scale_sums(sums, group * outputs..(group + 1) * outputs)?);
        }
        self.emit.concat(&parts, 3)
    }

    pub(super) fn depthwise_convolution(&mut self, descriptor: &Convolution2d) -> Lowered {
        let (shape, channels) = (&self.layer.input(1).shape, self.layer.input(0).shape[3]);
        let weights = self.emit.reshape(self.inputs[1], [shape[1], shape[2], channels, shape[3] / channels])?;
        let (zero_points, bias) = (self.zero_points(3)?, self.bias(shape[3])?);
        let sums = self.convolve(
            Op::DepthwiseConv2d,
            [self.inputs[0], weights, bias],
            zero_points,
            &descriptor.windows(shape),
        )?;
        self.scale_sums(sums, 0..shape[3])
    }

    pub(super) fn convolution_3d(&mut self, descriptor: &Convolution3d) -> Lowered {
        let shape = &self.layer.input(1).shape;
        let (zero_points, bias, weights) =
            (self.zero_points(4)?, self.bias(shape[4])?, self.emit.transpose(self.inputs[1], &[4, 0, 1, 2, 3])?);
        let sums =
            self.convolve(Op::Conv3d, [self.inputs[0], weights, bias], zero_points, &descriptor.windows(shape))?;
        self.scale_sums(sums, 0..shape[4])
    }

    pub(super) fn transposed_convolution(&mut self, descriptor: &TransposeConvolution2d) -> Lowered {
        let (input, weights) = (&self.layer.input(0).shape, &self.layer.input(1).shape);
        let (zero_points, bias, windows) =
            (self.zero_points(0)?, self.bias(weights[0])?, descriptor.convolution.windows(weights));
        // TOSA's `out_pad` is negative where the layer crops.
        let out_pad = |axis: usize| {
            let (before, uncropped) = (windows[axis].before as i32, windows[axis].reach(input[axis + 1]) as i32);
            [-before, descriptor.size[axis] as i32 + before - uncropped]
        };
        let slide = Slide { pad: [out_pad(0), out_pad(1)].concat(), ..Slide::of(&windows) };
        let sums =
            self.push_convolution(Op::TransposeConv2d, [self.inputs[0], self.inputs[1], bias], zero_points, slide)?;
        self.scale_sums(sums, 0..weights[0])
    }

    /// The sums of rows `[rows, 1, 1, depth]` times constant `weights[outputs, depth]`.
    pub(super) fn dense(
        &mut self,
        x: ValueId,
        weights: &Tensor,
        bias: Option<&Tensor>,
        zero_points: [i32; 2],
    ) -> Lowered {
        let [outputs, depth] = weights.shape().dims();
        let zeros = || {
            Tensor::zeros(TensorType::new(
                if weights.dtype() == DType::F32 { DType::F32 } else { DType::I32 },
                [outputs],
            ))
        };
        let operands = [
            x,
            self.emit.constant(weights.reshaped([outputs, 1, 1, depth])),
            self.emit.constant(bias.cloned().unwrap_or_else(zeros)),
        ];
        self.convolve(Op::Conv2d, operands, zero_points, &[Window::POINT; 2])
    }

    /// `operands` are the input, the weights and the bias.
    pub(super) fn convolve(
        &mut self,
        op: fn(Convolution) -> Op,
        operands: [ValueId; 3],
        zero_points: [i32; 2],
        windows: &[Window],
    ) -> Lowered {
        let [x, weights, bias] = operands;
        let (x, slide) = self.emit.fit(x, windows)?;
        self.push_convolution(op, [x, weights, bias], zero_points, slide)
    }

    fn push_convolution(
        &mut self,
        op: fn(Convolution) -> Op,
        [x, weights, bias]: [ValueId; 3],
        zero_points: [i32; 2],
        slide: Slide,
    ) -> Lowered {
        let acc_type = self.emit.dtype(bias);
        let attributes = Convolution {
            pad: slide.pad,
            stride: slide.stride,
            dilation: slide.dilation,
            acc_type,
            local_bound: false,
        };
        let input_zero_point = self.emit.scalar(self.emit.dtype(x), zero_points[0]);
        let weight_zero_point = self.emit.scalar(self.emit.dtype(weights), zero_points[1]);
        self.emit.push(op(attributes), &[x, weights, bias, input_zero_point, weight_zero_point])
    }

    /// Of the input and the weights, whose output channels lie along `channel_axis`. Refuses unsupported types.
    pub(super) fn zero_points(&self, channel_axis: usize) -> Result<[i32; 2], Reason> {
        match (self.dtype(), self.emit.dtype(self.inputs[1]), self.layer.output().working_dtype()) {
            (DType::F32, DType::F32, DType::F32) => Ok([0, 0]),
            (DType::I8, DType::I8, DType::I8) | (DType::I16, DType::I8, DType::I16) => {
                let channels = self.layer.input(1).working_affines(channel_axis)?;
                ensure!(
                    channels.windows(2).all(|pair| pair[0].zero_point == pair[1].zero_point),
                    "the weights' zero points differ"
                );
                Ok([self.affine(0)?.zero_point, channels[0].zero_point])
            }
            _ => Err(self.layer.unsupported_types()),
        }
    }

    pub(super) fn bias(&mut self, channels: usize) -> Lowered {
        let dtype = match self.dtype() {
            DType::F32 => DType::F32,
            DType::I16 => DType::I48,
            _ => DType::I32,
        };
        let ty = TensorType::new(dtype, [channels]);
        match self.inputs.get(2) {
            Some(&bias) if self.emit.dtype(bias) == ty.dtype => self.emit.reshape(bias, ty.shape),
            Some(&bias) if dtype == DType::I48 && self.emit.dtype(bias) == DType::I32 => {
                Ok(self.emit.constant(self.layer.parameter(2)?.tensor.cast(dtype).reshaped(ty.shape)))
            }
            Some(_) => self.unsupported(),
            None => Ok(self.emit.constant(Tensor::zeros(ty))),
        }
    }

    /// For each of `channels`, what one unit of its sum is in steps of the output.
    pub(super) fn sum_factors(&self, channels: std::ops::Range<usize>) -> Result<Vec<f64>, Reason> {
        let (input, output) = (f64::from(self.affine(0)?.scale), f64::from(self.output_affine()?.scale));
        // Their axis was checked with the zero points. The phases of a transposed convolution repeat them.
        let scale = |channel: usize| match &self.layer.input(1).quantization {
            Quantization::PerAxis { channels, .. } => Ok(channels[channel % channels.len()].scale),
            _ => self.affine(1).map(|affine| affine.scale),
        };
        channels.map(|channel| Ok(input * f64::from(scale(channel)?) / output)).collect()
    }

    pub(super) fn scale_sums(&mut self, sums: ValueId, channels: std::ops::Range<usize>) -> Lowered {
        if self.dtype() == DType::F32 {
            return Ok(sums);
        }
        // With an int32 bias, LiteRT sums 16-bit inputs in 32 bits too.
        let is_narrow = self.inputs.len() > 2 && self.layer.input(2).dtype == DType::I32;
        let sums = if is_narrow { self.emit.centre(sums, 0)? } else { sums };
        let scales = self.sum_factors(channels)?.into_iter().map(Scale::nearest).collect();
        self.encode(sums, Rescaling::per_channel(scales, Rounding::Double))
    }
}
