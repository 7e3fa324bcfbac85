//! The layer that each TFLite operator becomes.

use schemas::tflite::{self as fb, Builtin};
use tensor::{Shape, Window};

use super::operator::{Operator, options, size};
use crate::*;

type Outputs = Result<Vec<Slot>, Reason>;

impl Operator<'_, '_> {
    pub fn import(&mut self) -> Outputs {
        let table = self.table;
        match self.builtin() {
            Builtin::ADD => self.binary(BinaryOperation::Add, table.options_as_add()),
            Builtin::SUB => self.binary(BinaryOperation::Sub, table.options_as_sub()),
            Builtin::MUL => self.binary(BinaryOperation::Mul, table.options_as_mul()),
            Builtin::DIV => self.binary(BinaryOperation::Div, table.options_as_div()),
            Builtin::MAXIMUM => self.binary(BinaryOperation::Maximum, None),
            Builtin::MINIMUM => self.binary(BinaryOperation::Minimum, None),
            Builtin::SQUARED_DIFFERENCE => self.binary(BinaryOperation::SqDiff, None),
            Builtin::POW => self.binary(BinaryOperation::Power, None),
            Builtin::FLOOR => self.add(LayerKind::Floor, 1),
            Builtin::QUANTIZE => self.add(LayerKind::Quantize, 1),
            Builtin::DEQUANTIZE => self.add(LayerKind::Dequantize, 1),
            Builtin::ARG_MAX => self.arg_min_max(Extremum::Max),
            Builtin::ARG_MIN => self.arg_min_max(Extremum::Min),
            Builtin::MEAN => {
                let axes = self.reduced_axes()?;
                self.add(LayerKind::Mean(axes), 1)
            }
            Builtin::SOFTMAX => {
                let softmax = Softmax { beta: options(table.options_as_softmax())?.beta(), axis: self.axis(-1)? };
                self.add(LayerKind::Softmax(softmax), 1)
            }
            Builtin::CONV_2D => {
                let o = options(table.options_as_conv_2d())?;
                self.fuse(o.activation())?;
                let steps = [[o.stride_h(), o.dilation_h()], [o.stride_w(), o.dilation_w()]];
                self.convolution(LayerKind::Convolution2d, o.padding(), steps)
            }
            Builtin::DEPTHWISE_CONV_2D => {
                let o = options(table.options_as_depthwise())?;
                self.fuse(o.activation())?;
                let steps = [[o.stride_h(), o.dilation_h()], [o.stride_w(), o.dilation_w()]];
                self.convolution(LayerKind::DepthwiseConvolution2d, o.padding(), steps)
            }
            Builtin::FULLY_CONNECTED => self.fully_connected(),
            Builtin::AVERAGE_POOL_2D => self.pooling(PoolingAlgorithm::Average),
            Builtin::MAX_POOL_2D => self.pooling(PoolingAlgorithm::Max),
            Builtin::RESIZE_BILINEAR => {
                let flags = table.options_as_resize_bilinear().map(|o| [o.align_corners(), o.half_pixel_centers()]);
                self.resize(ResizeMethod::Bilinear, flags.unwrap_or_default())
            }
            Builtin::CONCATENATION => {
                let o = table.options_as_concatenation();
                let activation = o.map_or(fb::Activation::NONE, |o| o.activation());
                ensure!(activation == fb::Activation::NONE, "LiteRT defines no fused activation for it");
                let axis = self.axis(o.map_or(0, |o| o.axis()))?;
                self.add(LayerKind::Concat { axis }, self.input_count())
            }
            Builtin::PAD | Builtin::PADV2 => self.pad(),
            Builtin::RESHAPE => self.reshape(),
            _ => refuse!("this operator is not supported"),
        }
    }

    fn binary(&mut self, operation: BinaryOperation, options: Option<fb::ArithmeticOptions>) -> Outputs {
        self.fuse(options.map_or(fb::Activation::NONE, |o| o.activation()))?;
        self.add(LayerKind::ElementwiseBinary(operation), 2)
    }

    fn arg_min_max(&mut self, function: Extremum) -> Outputs {
        let [axis] = self.ints(1)?[..] else { refuse!("needs exactly one axis") };
        let axis = self.axis(axis)?;
        self.add(LayerKind::ArgMinMax { function, axis }, 1)
    }

    fn reduced_axes(&mut self) -> Result<Axes, Reason> {
        let mut axes = self.ints(1)?.into_iter().map(|axis| self.axis(axis)).collect::<Result<Vec<_>, _>>()?;
        axes.sort_unstable();
        axes.dedup();
        Ok(Axes { axes, keep_dims: self.table.options_as_reducer().is_some_and(|o| o.keep_dims()) })
    }

    /// `steps` holds the stride and dilation for height and width.
    fn convolution(
        &mut self,
        kind: fn(Convolution2d) -> LayerKind,
        padding: fb::Padding,
        steps: [[i32; 2]; 2],
    ) -> Outputs {
        let weights = self.shape(1)?;
        ensure!(weights.rank() == 4, "the weights must have rank 4, found {weights}");
        let mut axes = [Sliding::default(); 2];
        for (axis, [stride, dilation]) in steps.into_iter().enumerate() {
            let window = self.window(axis, padding, [weights[axis + 1], size(stride)?, size(dilation)?])?;
            axes[axis] =
                Sliding { stride: window.stride, dilation: window.dilation, padding: [window.before, window.after] };
        }
        self.add(kind(Convolution { axes, layout: Layout::ChannelsLast }), 3)
    }

    fn fully_connected(&mut self) -> Outputs {
        let o = self.table.options_as_fully_connected();
        ensure!(o.is_none_or(|o| o.weights_format() == 0), "shuffled weights are not supported");
        self.fuse(o.map_or(fb::Activation::NONE, |o| o.activation()))?;
        let descriptor = FullyConnected { transposed_weights: true, keep_dims: o.is_some_and(|o| o.keep_num_dims()) };
        self.add(LayerKind::FullyConnected(descriptor), 3)
    }

    fn pooling(&mut self, algorithm: PoolingAlgorithm) -> Outputs {
        let o = options(self.table.options_as_pool())?;
        self.fuse(o.activation())?;
        let rows = self.window(0, o.padding(), [size(o.filter_h())?, size(o.stride_h())?, 1])?;
        let columns = self.window(1, o.padding(), [size(o.filter_w())?, size(o.stride_w())?, 1])?;
        self.add(LayerKind::Pooling2d(Pooling::new(algorithm, [rows, columns])), 1)
    }

    /// The window along spatial axis `axis` of input 0. SAME padding puts an odd position at the end.
    fn window(
        &mut self,
        axis: usize,
        padding: fb::Padding,
        [size, stride, dilation]: [usize; 3],
    ) -> Result<Window, Reason> {
        let shape = self.shape(0)?;
        let Some(&input) = shape.get(axis + 1) else { refuse!("the input {shape} is not an image") };
        ensure!(size > 0 && stride > 0, "size {size} and stride {stride} must be at least 1");
        let window = Window { size, stride, dilation, before: 0, after: 0 };
        let total = match padding {
            fb::Padding::SAME => window.reach(input.div_ceil(stride)).saturating_sub(input),
            fb::Padding::VALID => 0,
            other => refuse!("padding {other:?} is unknown"),
        };
        Ok(Window { before: total / 2, after: total - total / 2, ..window })
    }

    fn resize(&mut self, method: ResizeMethod, [align_corners, half_pixel_centers]: [bool; 2]) -> Outputs {
        let Ok(size) = self.sizes(1)?.try_into() else { refuse!("needs a height and a width") };
        let resize = Resize { method, size, align_corners, half_pixel_centers, layout: Layout::ChannelsLast };
        self.add(LayerKind::Resize(resize), 1)
    }

    fn pad(&mut self) -> Outputs {
        let sides = self.sizes(1)?.as_chunks().0.to_vec();
        let value = match self.declared(0)?.quantization {
            _ if self.has(2) => self.constant(2)?.floats()[0],
            Quantization::PerTensor(affine) => affine.zero_point.into(),
            _ => 0.0,
        };
        self.add(LayerKind::Pad(Pad { sides, mode: PadMode::Constant(value) }), 1)
    }

    fn reshape(&mut self) -> Outputs {
        let stated = self.table.options_as_reshape().and_then(|o| o.new_shape());
        let extents = match stated.map(|extents| extents.iter().map(i64::from).collect::<Vec<_>>()) {
            _ if self.has(1) => self.ints(1)?,
            // Early converters wrote the shape of a scalar as [0].
            Some(extents) if extents != [0] => extents,
            _ => Vec::new(),
        };
        let mut shape: Shape = extents.iter().map(|&n| size(if n == -1 { 1 } else { n })).collect::<Result<_, _>>()?;
        if let Some(open) = extents.iter().position(|&extent| extent == -1) {
            shape[open] = self.shape(0)?.count() / shape.count().max(1);
        }
        self.add(LayerKind::Reshape { shape }, 1)
    }
}
