//! The TOSA operators that each layer becomes.

mod arg_min_max;
mod batch_matmul;
mod convolution;
mod elementwise_binary;
mod floor;
mod fully_connected;
mod logic;
mod movement;
mod pooling;
mod power;
mod quantization;
mod reduction;
mod resize;
mod softmax;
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
        let value = match layer.kind {
            LayerKind::StandIn(stand_in) => Err(stand_in.reason.clone()),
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
            LayerKind::Pooling2d(pooling) => self.pooling(pooling),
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
        let clamped = match layer.bounds.on(layer.output())? {
            Some(bounds) => self.emit.clamp(value, bounds)?,
            None => value,
        };
        Ok(vec![self.emit.reshape(clamped, &layer.output().shape)?])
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
        self.encode(x, Rescaling::by(self.output_multiplier(unit)?, Rounding::Double))
    }

    /// A function of real numbers on an 8-bit input, computed in f32.
    fn tabulate(&mut self, function: impl Fn(f32) -> f32) -> Lowered {
        let (input, output) = (self.affine(0)?, self.output_affine()?);
        self.emit.tabulate(self.inputs[0], |code| output.quantize(function(input.dequantize(code.into()))))
    }
}
