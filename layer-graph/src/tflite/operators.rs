//! The layer that each TFLite operator becomes.

use schemas::tflite::{self as fb, Builtin};
use tensor::{DType, Shape, Window};

use super::operator::{Operator, Outputs, options};
use crate::import::size;
use crate::*;

impl Operator<'_, '_> {
    pub fn layers(&mut self) -> Outputs {
        let table = self.table;
        match self.builtin() {
            Builtin::ADD => self.binary(BinaryOperation::Add, table.options_as_add()),
            Builtin::SUB => self.binary(BinaryOperation::Sub, table.options_as_sub()),
            Builtin::MUL => self.binary(BinaryOperation::Mul, table.options_as_mul()),
            Builtin::DIV => self.binary(BinaryOperation::Div, table.options_as_div()),
            Builtin::DEQUANTIZE => match self.real_constant(0)? {
                Some(weights) => self.add_on(LayerKind::Constant(weights), &[]),
                None if self.info(0)?.dtype == DType::F16 => self.add(LayerKind::ConvertFp16ToFp32, 1),
                None => self.add(LayerKind::Dequantize, 1),
            },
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
            Builtin::LOG_SOFTMAX => {
                let axis = self.axis(-1)?;
                self.add(LayerKind::LogSoftmax(Softmax { beta: 1.0, axis }), 1)
            }
            Builtin::L2_NORMALIZATION => {
                self.add(LayerKind::L2Normalization { epsilon: 1e-12, layout: Layout::ChannelsLast }, 1)
            }
            Builtin::LOCAL_RESPONSE_NORMALIZATION => {
                let o = options(table.options_as_local_response())?;
                // The reference kernel leaves out the last channel of the window.
                let (size, alpha) = if o.radius() == 0 { (1, 0.0) } else { (2 * size(o.radius())?, o.alpha()) };
                let layout = Layout::ChannelsLast;
                self.add(
                    LayerKind::Normalization(Normalization {
                        across_channels: true,
                        size,
                        alpha,
                        beta: o.beta(),
                        k: o.bias(),
                        layout,
                    }),
                    1,
                )
            }
            Builtin::CUMSUM => {
                let (exclusive, reverse) =
                    table.options_as_cumsum().map_or((false, false), |o| (o.exclusive(), o.reverse()));
                let axis = self.axis(self.int(1)?)?;
                self.add(LayerKind::CumSum(CumSum { axis, exclusive, reverse }), 1)
            }
            Builtin::ADD_N => {
                let terms = self.occupied_inputs()?;
                let [first, ref middle @ .., last] = terms[..] else { refuse!("needs 2 inputs") };
                let sum =
                    middle.iter().try_fold(first, |sum, &term| self.add_part(LayerKind::Addition, &[sum, term]))?;
                self.add_on(LayerKind::Addition, &[sum, last])
            }
            Builtin::CONV_3D => {
                let o = options(table.options_as_conv_3d())?;
                self.fuse(o.activation())?;
                let steps =
                    [[o.stride_d(), o.dilation_d()], [o.stride_h(), o.dilation_h()], [o.stride_w(), o.dilation_w()]];
                self.convolution(LayerKind::Convolution3d, o.padding(), steps)
            }
            Builtin::LSTM | Builtin::UNIDIRECTIONAL_SEQUENCE_LSTM => self.lstm(),
            Builtin::SVDF => self.svdf(),
            Builtin::CUSTOM if self.spelling() == "TFLite_Detection_PostProcess" => self.detection(),
            Builtin::L2_POOL_2D => self.pooling(PoolingAlgorithm::L2),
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
            Builtin::RESIZE_NEAREST_NEIGHBOR => {
                let flags = table.options_as_resize_nearest().map(|o| [o.align_corners(), o.half_pixel_centers()]);
                self.resize(ResizeMethod::NearestNeighbor, flags.unwrap_or_default())
            }
            Builtin::TRANSPOSE_CONV => self.transposed_convolution(),
            Builtin::BATCH_MATMUL => {
                let flags = table.options_as_batch_mat_mul().map(|o| [o.transpose_a(), o.transpose_b()]);
                let forms =
                    flags.unwrap_or_default().map(|flag| if flag { MatrixForm::Transposed } else { MatrixForm::Plain });
                self.add_weighted(LayerKind::BatchMatMul(BatchMatMul { forms }), &[0, 1])
            }
            Builtin::SUM => self.reduce(ReduceOperation::Sum),
            Builtin::REDUCE_PROD => self.reduce(ReduceOperation::Prod),
            Builtin::REDUCE_MAX | Builtin::REDUCE_ANY => self.reduce(ReduceOperation::Max),
            Builtin::REDUCE_MIN | Builtin::REDUCE_ALL => self.reduce(ReduceOperation::Min),
            Builtin::SELECT => {
                // This older form takes a vector as one condition for each index of the first axis.
                let (condition, rank) = (self.shape(0)?, self.shape(1)?.rank());
                let mut inputs = [self.slot(0)?, self.slot(1)?, self.slot(2)?];
                if condition.rank() == 1 && rank > 1 {
                    inputs[0] = self.add_part(
                        LayerKind::Reshape { shape: Shape::from(vec![1; rank]).with(0, condition[0]) },
                        &inputs[..1],
                    )?;
                }
                self.add_on(LayerKind::Select, &inputs)
            }
            _ => match elementwise(self.builtin(), table) {
                // LiteRT orders int16 by its codes, whatever their scales.
                Some((kind @ LayerKind::Comparison(order), _))
                    if !matches!(order, Comparison::Equal | Comparison::NotEqual) =>
                {
                    let operands = [self.slot(0)?, self.slot(1)?];
                    let operands = self.int16_relabelled(&operands, DType::I16.into())?;
                    self.add_on(kind, &operands)
                }
                Some((kind, inputs)) => self.add(kind, inputs),
                None => self.movement(),
            },
        }
    }

    fn reduce(&mut self, operation: ReduceOperation) -> Outputs {
        let axes = self.reduced_axes()?;
        self.add(LayerKind::Reduce { operation, axes }, 1)
    }

    /// Its inputs are the output's shape, the weights, the image and the bias.
    fn transposed_convolution(&mut self) -> Outputs {
        let o = options(self.table.options_as_transpose_conv())?;
        self.fuse(o.activation())?;
        let (output, weights) = (self.sizes(0)?, self.shape(1)?);
        ensure!(
            output.len() == 4 && weights.rank() == 4,
            "the output {output:?} and the weights {weights} must have rank 4"
        );
        let sliding = |axis: usize, stride: i32| {
            padded(output[axis], o.padding(), [weights[axis], size(stride)?, 1]).map(Sliding::from)
        };
        let convolution =
            Convolution { axes: [sliding(1, o.stride_h())?, sliding(2, o.stride_w())?], layout: Layout::ChannelsLast };
        let descriptor = TransposeConvolution2d { convolution, size: [output[1], output[2]] };
        self.add_weighted(LayerKind::TransposeConvolution2d(descriptor), &[2, 1, 3])
    }

    fn binary(&mut self, operation: BinaryOperation, options: Option<fb::ArithmeticOptions>) -> Outputs {
        self.fuse(options.map_or(fb::Activation::NONE, |o| o.activation()))?;
        let (mut inputs, output) = ([self.slot(0)?, self.slot(1)?], self.declared(0)?);
        let infos = [self.info(0)?, self.info(1)?];
        let is_power_of_two = |info: &TensorInfo| {
            info.dtype == DType::I16 && info.working_affine().is_ok_and(|affine| affine.scale.to_bits() << 9 == 0)
        };
        let shifts = matches!(operation, BinaryOperation::Add | BinaryOperation::Sub)
            && options.is_some_and(|o| o.shifts_int16());
        // LiteRT then rounds each input to the output's scale first, which is what adding zero does.
        if shifts && infos.iter().chain([&output]).all(is_power_of_two) {
            for (input, info) in
                inputs.iter_mut().zip(infos).filter(|(_, info)| info.quantization != output.quantization)
            {
                let zero = Parameter::zeros(&TensorInfo::new(info.encoding(), []));
                let zero = self.add_encoded_part(LayerKind::Constant(zero.tensor), &[], info.encoding())?;
                *input = self.add_encoded_part(LayerKind::Addition, &[*input, zero], output.encoding())?;
            }
        }
        self.add_on(LayerKind::ElementwiseBinary(operation), &inputs)
    }

    fn detection(&mut self) -> Outputs {
        let options = self.table.custom_options().and_then(|options| super::flexbuffer::numbers(options.bytes()));
        let Some(options) = options else { refuse!("its options are damaged") };
        let real = |key: &str| options.get(key.as_bytes()).map_or(0.0, |&value| value as f32);
        let count = |key: &str, default: i64| size(options.get(key.as_bytes()).map_or(default, |&value| value as i64));
        let descriptor = DetectionPostProcess {
            box_scales: ["y_scale", "x_scale", "h_scale", "w_scale"].map(real),
            classes: count("num_classes", 0)?,
            max_detections: count("max_detections", 0)?,
            max_classes_per_detection: count("max_classes_per_detection", 1)?,
            detections_per_class: count("detections_per_class", 100)?,
            score_threshold: real("nms_score_threshold"),
            iou_threshold: real("nms_iou_threshold"),
            regular_nms: real("use_regular_nms") != 0.0,
        };
        self.add(LayerKind::DetectionPostProcess(descriptor), 3)
    }

    fn arg_min_max(&mut self, function: Extremum) -> Outputs {
        let axis = self.axis(self.int(1)?)?;
        self.add(LayerKind::ArgMinMax { function, axis }, 1)
    }

    fn reduced_axes(&mut self) -> Result<Axes, Reason> {
        let mut axes = self.axes(1)?;
        axes.sort_unstable();
        axes.dedup();
        Ok(Axes { axes, keep_dims: self.table.options_as_reducer().is_some_and(|o| o.keep_dims()) })
    }

    /// `steps` holds the stride and dilation of each spatial axis.
    fn convolution<const N: usize>(
        &mut self,
        kind: fn(Convolution<[Sliding; N]>) -> LayerKind,
        padding: fb::Padding,
        steps: [[i32; 2]; N],
    ) -> Outputs {
        let weights = self.shape(1)?;
        ensure!(weights.rank() == N + 2, "the weights must have rank {}, found {weights}", N + 2);
        let (mut axes, kernel) = ([Sliding::default(); N], &weights[usize::from(N == 2)..]);
        for (axis, [stride, dilation]) in steps.into_iter().enumerate() {
            axes[axis] = self.window(axis, padding, [kernel[axis], size(stride)?, size(dilation)?])?.into();
        }
        self.add_weighted(kind(Convolution { axes, layout: Layout::ChannelsLast }), &[0, 1, 2])
    }

    fn fully_connected(&mut self) -> Outputs {
        let o = self.table.options_as_fully_connected();
        ensure!(o.is_none_or(|o| o.weights_format() == 0), "shuffled weights are not supported");
        self.fuse(o.map_or(fb::Activation::NONE, |o| o.activation()))?;
        let descriptor = FullyConnected { transposed_weights: true, keep_dims: o.is_some_and(|o| o.keep_num_dims()) };
        self.add_weighted(LayerKind::FullyConnected(descriptor), &[0, 1, 2])
    }

    fn pooling(&mut self, algorithm: PoolingAlgorithm) -> Outputs {
        let o = options(self.table.options_as_pool())?;
        self.fuse(o.activation())?;
        let rows = self.window(0, o.padding(), [size(o.filter_h())?, size(o.stride_h())?, 1])?;
        let columns = self.window(1, o.padding(), [size(o.filter_w())?, size(o.stride_w())?, 1])?;
        self.add(LayerKind::Pooling2d(Pooling::new(algorithm, [rows, columns])), 1)
    }

    /// The window along spatial axis `axis` of input 0.
    fn window(&mut self, axis: usize, padding: fb::Padding, taps: [usize; 3]) -> Result<Window, Reason> {
        let shape = self.shape(0)?;
        let Some(&input) = shape.get(axis + 1) else { refuse!("the input {shape} is not an image") };
        padded(input, padding, taps)
    }

    fn resize(&mut self, method: ResizeMethod, [align_corners, half_pixel_centers]: [bool; 2]) -> Outputs {
        let Ok(size) = self.sizes(1)?.try_into() else { refuse!("needs a height and a width") };
        let resize = Resize { method, size, align_corners, half_pixel_centers, layout: Layout::ChannelsLast };
        self.add(LayerKind::Resize(resize), 1)
    }
}

/// The window over `input` positions. SAME padding puts an odd position at the end.
fn padded(input: usize, padding: fb::Padding, [size, stride, dilation]: [usize; 3]) -> Result<Window, Reason> {
    ensure!(input > 0 && size > 0 && stride > 0, "extent {input}, size {size} and stride {stride} must be at least 1");
    let window = Window { size, stride, dilation, before: 0, after: 0 };
    let total = match padding {
        fb::Padding::SAME => window.reach(input.div_ceil(stride)).saturating_sub(input),
        fb::Padding::VALID => 0,
        other => refuse!("padding {other:?} is unknown"),
    };
    Ok(Window { before: total / 2, after: total - total / 2, ..window })
}

/// The elementwise operators that have no fused activation, with their number of inputs.
fn elementwise(builtin: Builtin, table: fb::Operator) -> Option<(LayerKind, usize)> {
    let activation = |function| (LayerKind::Activation(function), 1);
    let unary = |operation| (LayerKind::ElementwiseUnary(operation), 1);
    let binary = |operation| (LayerKind::ElementwiseBinary(operation), 2);
    let comparison = |operation| (LayerKind::Comparison(operation), 2);
    Some(match builtin {
        Builtin::RELU => activation(Activation::Clamp(Bounds::RELU)),
        Builtin::RELU6 => activation(Activation::Clamp(Bounds::RELU6)),
        Builtin::RELU_N1_TO_1 => activation(Activation::Clamp(Bounds::UNIT)),
        Builtin::RELU_0_TO_1 => activation(Activation::Clamp(Bounds { min: 0.0, max: 1.0 })),
        Builtin::LEAKY_RELU => {
            activation(Activation::LeakyRelu { alpha: table.options_as_leaky_relu().map_or(0.0, |o| o.alpha()) })
        }
        Builtin::GELU => {
            activation(Activation::Gelu { approximate: table.options_as_gelu().is_some_and(|o| o.approximate()) })
        }
        Builtin::ELU => activation(Activation::Elu { alpha: 1.0 }),
        Builtin::HARD_SWISH => activation(Activation::HardSwish),
        Builtin::LOGISTIC => activation(Activation::Sigmoid),
        Builtin::TANH => activation(Activation::Tanh { a: 1.0, b: 1.0 }),
        Builtin::SQUARE => activation(Activation::Square),
        Builtin::ABS => unary(UnaryOperation::Abs),
        Builtin::CEIL => unary(UnaryOperation::Ceil),
        Builtin::COS => unary(UnaryOperation::Cos),
        Builtin::EXP => unary(UnaryOperation::Exp),
        Builtin::LOG => unary(UnaryOperation::Log),
        Builtin::LOGICAL_NOT => unary(UnaryOperation::LogicalNot),
        Builtin::NEG => unary(UnaryOperation::Neg),
        Builtin::ROUND => unary(UnaryOperation::Round),
        Builtin::RSQRT => unary(UnaryOperation::Rsqrt),
        Builtin::SIGN => unary(UnaryOperation::Sign),
        Builtin::SIN => unary(UnaryOperation::Sin),
        Builtin::SQRT => unary(UnaryOperation::Sqrt),
        Builtin::FLOOR_DIV => binary(BinaryOperation::FloorDiv),
        Builtin::FLOOR_MOD => binary(BinaryOperation::FloorMod),
        Builtin::MAXIMUM => binary(BinaryOperation::Maximum),
        Builtin::MINIMUM => binary(BinaryOperation::Minimum),
        Builtin::POW => binary(BinaryOperation::Power),
        Builtin::SQUARED_DIFFERENCE => binary(BinaryOperation::SqDiff),
        Builtin::EQUAL => comparison(Comparison::Equal),
        Builtin::NOT_EQUAL => comparison(Comparison::NotEqual),
        Builtin::GREATER => comparison(Comparison::Greater),
        Builtin::GREATER_EQUAL => comparison(Comparison::GreaterOrEqual),
        Builtin::LESS => comparison(Comparison::Less),
        Builtin::LESS_EQUAL => comparison(Comparison::LessOrEqual),
        Builtin::LOGICAL_AND => (LayerKind::LogicalBinary(LogicalOperation::And), 2),
        Builtin::LOGICAL_OR => (LayerKind::LogicalBinary(LogicalOperation::Or), 2),
        Builtin::SELECT_V2 => (LayerKind::Select, 3),
        Builtin::CAST => (LayerKind::Cast, 1),
        Builtin::FLOOR => (LayerKind::Floor, 1),
        Builtin::PRELU => (LayerKind::Prelu, 2),
        Builtin::QUANTIZE => (LayerKind::Quantize, 1),
        _ => return None,
    })
}
