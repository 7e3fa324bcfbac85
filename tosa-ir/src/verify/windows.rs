//! Shapes and rules of the operators that slide over an image: convolutions, poolings and RESIZE.

use std::iter::once;

use tensor::Shape;

use super::rule;
use super::shapes::Checker;
use crate::{Convolution, Pool};

impl Checker<'_> {
    pub fn pool(&mut self, pool: &Pool) -> Option<Shape> {
        let Pool { kernel, stride, pad } = pool;
        let [n, h, w, channels] = self.dims(0)?;
        self.lengths(&[("kernel", kernel, 2), ("stride", stride, 2), ("pad", pad, 4)])?;
        let has_taps = rule!(self.faults, kernel.iter().all(|&k| k >= 1), Kernel, "kernel {kernel:?} is below 1");
        let holds = has_taps.is_none() || (0..4).all(|side| pad[side] < kernel[side / 2]);
        rule!(self.faults, holds, PaddingSize, "pad {pad:?} is not smaller than kernel {kernel:?}");
        let taps = [kernel[0].max(1) as usize, kernel[1].max(1) as usize];
        let spatial = self.slide(&[h, w], &taps, pad, stride, &[1, 1]);
        self.image(n, has_taps.and(spatial)?, channels)
    }

    pub fn convolution(&mut self, convolution: &Convolution, axes: usize) -> Option<Shape> {
        let (input, weight) = self.dense_operands(axes)?;
        let spatial = self.convolve(convolution, &input[1..=axes], &weight[1..=axes])?;
        self.image(input[0], spatial, weight[0])
    }

    pub fn depthwise_convolution(&mut self, convolution: &Convolution) -> Option<Shape> {
        self.zero_points([3, 4]);
        let ([n, h, w, channels], [kh, kw, _, multiplier]) = (self.dims(0)?, self.dims(1)?);
        self.expect_shape(1, &[kh, kw, channels, multiplier]);
        self.bias(channels * multiplier);
        let spatial = self.convolve(convolution, &[h, w], &[kh, kw])?;
        self.image(n, spatial, channels * multiplier)
    }

    pub fn transposed_convolution(&mut self, convolution: &Convolution) -> Option<Shape> {
        let Convolution { pad, stride, .. } = convolution;
        let (input, weight) = self.dense_operands(2)?;
        self.lengths(&[("out_pad", pad, 4), ("stride", stride, 2)])?;
        let kernel = &weight[1..3];
        let holds = (0..4).all(|side| i64::from(pad[side]) > -(kernel[side / 2] as i64));
        rule!(self.faults, holds, PaddingSize, "out_pad {pad:?} crops a whole kernel of {kernel:?}");
        self.strides(stride)?;
        let extent = |axis: usize| {
            let spread = (input[axis + 1] as i64 - 1) * i64::from(stride[axis]);
            spread + i64::from(pad[2 * axis]) + i64::from(pad[2 * axis + 1]) + kernel[axis] as i64
        };
        self.image(input[0], vec![extent(0), extent(1)], weight[0])
    }

    pub fn resize(&mut self) -> Option<Shape> {
        let [n, h, w, channels] = self.dims(0)?;
        let operands = (self.entries(1, 4), self.entries(2, 2), self.entries(3, 2));
        let (scale, offset, border) = (operands.0?, operands.1?, operands.2?);
        let mut extent = |axis: usize, input: usize| {
            let (n, d, offset, border) = (scale[2 * axis], scale[2 * axis + 1], offset[axis], border[axis]);
            let holds = (1..=2048).contains(&n) && (1..16 * n).contains(&d);
            rule!(self.faults, holds, ResizeScale, "scale {n}/{d} must be above 1/16, with a numerator up to 2048")?;
            let (offsets, borders) = (-n..16 * n, -16 * n..n);
            let offset_holds =
                rule!(self.faults, offsets.contains(&offset), ResizeOffset, "offset {offset} is outside {offsets:?}");
            rule!(self.faults, borders.contains(&border), ResizeBorder, "border {border} is outside {borders:?}")?;
            offset_holds?;
            let output = self.steps((input as i64 - 1) * n - offset + border, d)?;
            let holds = output.max(input as i64) < 16384;
            rule!(self.faults, holds, ResizeExtent, "extents {input} and {output} must be below 16384");
            Some(output)
        };
        let (height, width) = (extent(0, h), extent(1, w));
        self.image(n, vec![height?, width?], channels)
    }

    /// The shapes of the input and the weight of a convolution that mixes all channels.
    fn dense_operands(&mut self, axes: usize) -> Option<(Shape, Shape)> {
        self.zero_points([3, 4]);
        let (input, weight) = (self.ranked(0, axes + 2)?, self.ranked(1, axes + 2)?);
        self.expect_shape(1, &weight.with(axes + 1, input[axes + 1]));
        self.bias(weight[0]);
        Some((input.clone(), weight.clone()))
    }

    fn bias(&mut self, channels: usize) -> Option<()> {
        let [len] = self.dims(2)?;
        rule!(self.faults, len == 1 || len == channels, BiasLength, "{len} biases for {channels} channels")
    }

    fn convolve(&mut self, convolution: &Convolution, input: &[usize], kernel: &[usize]) -> Option<Vec<i64>> {
        let (Convolution { pad, stride, dilation, .. }, axes) = (convolution, input.len());
        self.lengths(&[("pad", pad, 2 * axes), ("stride", stride, axes), ("dilation", dilation, axes)])?;
        self.slide(input, kernel, pad, stride, dilation)
    }

    /// The output's spatial extents.
    fn slide(
        &mut self,
        input: &[usize],
        kernel: &[usize],
        pad: &[i32],
        stride: &[i32],
        dilation: &[i32],
    ) -> Option<Vec<i64>> {
        let sound = [
            rule!(self.faults, pad.iter().all(|&p| p >= 0), NegativePadding, "pad {pad:?} is negative"),
            rule!(self.faults, dilation.iter().all(|&d| d >= 1), Dilation, "dilation {dilation:?} is below 1"),
            self.strides(stride),
        ];
        sound.into_iter().collect::<Option<()>>()?;
        let extent = |axis: usize| {
            let padded = input[axis] as i64 + i64::from(pad[2 * axis]) + i64::from(pad[2 * axis + 1]);
            self.steps(padded - 1 - (kernel[axis] as i64 - 1) * i64::from(dilation[axis]), stride[axis].into())
        };
        (0..input.len()).map(extent).collect::<Vec<_>>().into_iter().collect()
    }

    /// The positions from 0 to `distance` that lie `step` apart.
    fn steps(&mut self, distance: i64, step: i64) -> Option<i64> {
        let holds = distance % step == 0;
        rule!(
            self.faults,
            holds,
            ExactDivision,
            "the last output lies {distance} from the first, not a multiple of {step}"
        )?;
        Some(distance / step + 1)
    }

    fn strides(&mut self, stride: &[i32]) -> Option<()> {
        rule!(self.faults, stride.iter().all(|&s| s >= 1), Stride, "stride {stride:?} is below 1")
    }

    fn lengths(&mut self, attributes: &[(&str, &Vec<i32>, usize)]) -> Option<()> {
        attributes.iter().try_for_each(|&(name, values, len)| {
            rule!(self.faults, values.len() == len, Attribute, "{name} must have {len} entries, found {values:?}")
        })
    }

    fn image(&mut self, batch: usize, spatial: Vec<i64>, channels: usize) -> Option<Shape> {
        self.extents(once(batch as i64).chain(spatial).chain([channels as i64]))
    }
}
