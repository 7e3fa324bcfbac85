//! The TOSA operators that each layer becomes.

mod arg_min_max;
mod batch_matmul;
mod control;
mod convolution;
mod detection;
mod division;
mod elementwise_binary;
mod floor;
mod fully_connected;
mod logic;
mod lstm;
mod movement;
mod normalization;
mod npu;
mod pooling;
mod power;
mod quantization;
mod reduction;
mod resize;
mod scatter;
mod softmax;
mod svdf;
mod unary;

use layer_graph::{Affine, Layer, LayerKind, Reason};
use tensor::DType;
use tensor::fixed_point::{Rounding, Scale};
use tosa_ir::ValueId;

use crate::emit::{Emitter, Lowered, Rescaling};

/// One layer that is being lowered.
pub(crate) struct Mapping<'a> {
    pub emit: &'a mut Emitter,
    pub layer: &'a Layer<'a>,
    /// In their working form.
    pub inputs: Vec<ValueId>,
}

impl Mapping<'_> {
    pub fn lower(&mut self) -> Result<Vec<ValueId>, Reason> {
        let layer = self.layer;
        if let Some(npu) = self.emit.npu() {
            if let Some(codes) = self.as_table()? {
                return Ok(vec![self.emit.reshape(codes, &layer.output().shape)?]);
            }
            if let Some(value) = self.for_npu(npu)? {
                return Ok(vec![self.finish(value)?]);
            }
        }
        let value = match layer.kind {
            LayerKind::StandIn(stand_in) => return self.stand_in(stand_in),
            LayerKind::If(branches) => return self.branch(branches),
            LayerKind::While(repeated) => return self.repeat(repeated),
            LayerKind::ReadVariable(variable) => self.read_variable(variable),
            LayerKind::AssignVariable(variable) => return self.assign_variable(variable).map(|()| Vec::new()),
            LayerKind::DetectionPostProcess(detection) => return self.detection(detection),
            kind if kind.lstm().is_some() => return self.lstm(),
            LayerKind::Svdf(svdf) => return self.svdf(svdf),
            LayerKind::Prelu => self.prelu(),
            LayerKind::CumSum(sums) => self.cumulative_sum(sums),
            LayerKind::LogSoftmax(softmax) => self.log_softmax(softmax),
            LayerKind::ScatterNd(operation) => self.scatter(*operation),
            LayerKind::Convolution3d(convolution) => self.convolution_3d(convolution),
            LayerKind::Pooling3d(pooling) => self.pooling(pooling.algorithm, &pooling.windows),
            LayerKind::BatchNormalization { epsilon, .. } => self.batch_normalization(*epsilon),
            LayerKind::InstanceNormalization { gamma, beta, epsilon, .. } => {
                self.instance_normalization([*gamma, *beta, *epsilon])
            }
            LayerKind::L2Normalization { epsilon, .. } => self.l2_normalization(*epsilon),
            LayerKind::Normalization(normalization) => self.local_response(normalization),
            LayerKind::Constant(tensor) => Ok(self.emit.constant(layer.output().to_working_form(tensor)?)),
            LayerKind::Floor => self.floor(),
            LayerKind::Quantize => self.quantize(),
            LayerKind::Dequantize => self.dequantize(),
            LayerKind::ArgMinMax { function, axis } => self.arg_min_max(*function, *axis),
            LayerKind::Mean(axes) => self.mean(axes),
            LayerKind::Softmax(softmax) => self.softmax(softmax),
            LayerKind::Convolution2d(convolution) => self.convolution(convolution),
            LayerKind::DepthwiseConvolution2d(convolution) => self.depthwise_convolution(convolution),
            LayerKind::FullyConnected(descriptor) => self.fully_connected(descriptor),
            LayerKind::Pooling2d(pooling) => self.pooling(pooling.algorithm, &pooling.windows),
            LayerKind::Resize(resize) => self.resize(resize),
            LayerKind::Activation(activation) => self.activation(*activation),
            LayerKind::ElementwiseUnary(operation) => self.unary(*operation),
            LayerKind::Comparison(comparison) => self.comparison(*comparison),
            LayerKind::LogicalBinary(operation) => self.logical(*operation),
            LayerKind::Select => self.select(),
            LayerKind::Cast => self.cast(),
            LayerKind::Reduce { operation, axes } => self.reduce(*operation, axes),
            LayerKind::TransposeConvolution2d(descriptor) => self.transposed_convolution(descriptor),
            LayerKind::BatchMatMul(descriptor) => self.batch_matmul(descriptor),
            LayerKind::Splitter { views, .. } => return self.split(views),
            kind => match kind.binary_operation() {
                Some(operation) => self.elementwise_binary(operation),
                None => self.movement(),
            },
        }?;
        Ok(vec![self.finish(value)?])
    }

    /// The first output, in its shape and after any fused activation.
    fn finish(&mut self, value: ValueId) -> Lowered {
        let clamped = match self.layer.bounds.on(self.layer.output())? {
            Some(bounds) => self.emit.clamp(value, bounds)?,
            None => value,
        };
        self.emit.reshape(clamped, &self.layer.output().shape)
    }

    /// The working type of input 0.
    fn dtype(&self) -> DType {
        self.emit.dtype(self.inputs[0])
    }

    fn unsupported(&self) -> Lowered {
        Err(self.layer.unsupported_types())
    }

    fn affine(&self, input: usize) -> Result<Affine, Reason> {
        self.layer.input(input).working_affine()
    }

    fn output_affine(&self) -> Result<Affine, Reason> {
        self.layer.output().working_affine()
    }

    /// LiteRT's multiplier from integers that count `unit`s to steps of the output.
    fn output_multiplier(&self, unit: f64) -> Result<Scale, Reason> {
        Ok(Scale::nearest(unit / f64::from(self.output_affine()?.scale)))
    }

    /// Ends a rescaling in the output's zero point and type.
    fn encode(&mut self, x: ValueId, rescaling: Rescaling) -> Lowered {
        self.emit.rescale(x, rescaling.to(self.output_affine()?.zero_point), self.layer.output().working_dtype())
    }

    /// The output's codes for integers that count `unit`s.
    fn requantize(&mut self, x: ValueId, unit: f64) -> Lowered {
        let scale = self.output_multiplier(unit)?;
        if scale.shift > Scale::SATURATING.shift
            || self.layer.output().dtype == DType::I32
            || self.emit.dtype(x) != DType::I32
        {
            return self.encode(x, Rescaling::by(scale, Rounding::Double));
        }
        let signs = self.emit.clamp(x, [-1.0, 1.0])?;
        self.encode(signs, Rescaling::by(Scale::SATURATING, Rounding::Single))
    }

    /// A quantized input less its zero point, in int32.
    fn centred(&mut self, input: usize) -> Lowered {
        self.emit.centre(self.inputs[input], self.affine(input)?.zero_point)
    }
}
