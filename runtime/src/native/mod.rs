//! Plans a layer graph onto the SIMD kernels, with one workload for each family of layers.
//!
//! A workload states a layer's meaning in the terms of LiteRT's reference kernels. It shares no code with the
//! layer's TOSA mapping, beyond the graph and the fixed-point primitives.

mod binary;
mod detection;
mod logic;
mod lstm;
mod movement;
mod network;
mod normalization;
mod quantization;
mod reduction;
mod softmax;
mod spatial;
mod svdf;
mod unary;
mod weighted;

use layer_graph::{Builder, Graph, Layer, LayerKind, Parameter, Reason, Slot, StandIn, TensorInfo, ensure};
use network::Network;
use tensor::fixed_point::Scale;
use tensor::{DType, Tensor};

use crate::plan::{Draft, NodeId, Routine};
use crate::session::{Engine, Interface};
use crate::{Executable, LoadError, Options, Port, RunError};

/// Ways to look into a run, for comparing it with another.
#[derive(Clone, Debug, Default)]
pub struct Probes {
    /// Returned after the graph's outputs.
    pub observed: Vec<Slot>,
    /// Given after the graph's inputs. Layers read those values instead of the ones that this run computes.
    pub substituted: Vec<Slot>,
}

/// Prepares a graph to be run layer by layer. It takes and gives the graph's own types.
pub fn load(graph: &Graph, probes: &Probes, options: &Options) -> Result<Executable, LoadError> {
    let variables = graph.variables();
    let plan = Network::plan(graph, Some(probes), &variables, options)?;
    let variable = |variable: &&layer_graph::Variable| {
        let initial = variable.initial.working_form().expect("it was checked where the variable is used");
        (Port { name: variable.name.clone(), ty: initial.ty().clone() }, Some(initial))
    };
    let interface = Interface {
        inputs: Port::of_layers(graph, &[graph.inputs(), probes.substituted.clone()].concat()),
        outputs: Port::of_layers(graph, &[graph.outputs(), probes.observed.clone()].concat()),
        variables: variables.iter().map(variable).collect(),
    };
    Ok(Executable::new(interface, Engine::Native(plan), options))
}

/// The outputs of a graph that has no inputs, with the same bits on every machine. It serves to fold constants.
pub fn evaluate(graph: &Graph) -> Option<Vec<Tensor>> {
    let mut options = Options::default();
    options.isa = crate::Isa::available()[0];
    evaluate_with(graph, &options)
}

fn evaluate_with(graph: &Graph, options: &Options) -> Option<Vec<Tensor>> {
    Some(load(graph, &Probes::default(), options).ok()?.session().run(&[]).ok()?.to_vec())
}

/// One layer that is being planned.
struct Workload<'a> {
    draft: &'a mut Draft,
    options: &'a Options,
    layer: &'a Layer<'a>,
    inputs: Vec<NodeId>,
}

type Built = Result<NodeId, Reason>;

impl Workload<'_> {
    fn build(&mut self) -> Result<Vec<NodeId>, Reason> {
        let layer = self.layer;
        let node = match layer.kind {
            LayerKind::StandIn(stand_in) => return self.stand_in(stand_in),
            kind if has_weights(kind) && self.inputs[1..].iter().any(|&input| self.draft.contents(input).is_none()) => {
                return self.deferred();
            }
            LayerKind::DetectionPostProcess(detection) => return self.detection(*detection),
            kind if kind.lstm().is_some() => return self.lstm(),
            LayerKind::Svdf(svdf) => return self.svdf(svdf),
            LayerKind::Prelu => self.prelu(),
            LayerKind::CumSum(sums) => self.cumulative_sum(*sums),
            LayerKind::LogSoftmax(softmax) => self.log_softmax(softmax),
            LayerKind::ScatterNd(operation) => self.scatter(*operation),
            LayerKind::Convolution3d(convolution) => self.convolution_3d(convolution),
            LayerKind::Pooling3d(pooling) => self.pooling(pooling.algorithm, &pooling.windows),
            LayerKind::BatchNormalization { epsilon, .. } => self.batch_normalization(*epsilon),
            LayerKind::InstanceNormalization { gamma, beta, epsilon, .. } => {
                self.instance_normalization([*gamma, *beta, *epsilon])
            }
            LayerKind::L2Normalization { epsilon, .. } => self.l2_normalization(*epsilon),
            LayerKind::Normalization(normalization) => self.local_response(*normalization),
            LayerKind::Constant(tensor) => Ok(self.draft.constant(layer.output().to_working_form(tensor)?)),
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
                Some(operation) => self.binary(operation),
                None => self.movement(),
            },
        }?;
        Ok(vec![self.finish(node)?])
    }

    /// The first output, in its shape and after any fused activation.
    fn finish(&mut self, node: NodeId) -> Built {
        let output = self.layer.output();
        let node = self.draft.reshape(node, &output.shape);
        Ok(match self.layer.bounds.on(output)? {
            Some(bounds) => self.draft.clamp(node, bounds, output.working_dtype()),
            None => node,
        })
    }

    /// The layer's outputs as a function of whole tensors. `None` makes them unpredictable.
    fn function(
        &mut self,
        inputs: &[NodeId],
        function: impl Fn(&[Tensor]) -> Option<Vec<Tensor>> + Send + Sync + 'static,
    ) -> Vec<NodeId> {
        let place = format!("layer {:?}", self.layer.name);
        self.routine(inputs, move |inputs| function(inputs).ok_or_else(|| RunError::violation(&place)))
    }

    fn routine(
        &mut self,
        inputs: &[NodeId],
        routine: impl Fn(&[Tensor]) -> Result<Vec<Tensor>, RunError> + Send + Sync + 'static,
    ) -> Vec<NodeId> {
        self.draft.routine(
            Routine::Function(Box::new(routine)),
            inputs,
            self.layer.outputs.iter().map(TensorInfo::working_type).collect(),
        )
    }

    /// It runs as the CUSTOM operator that it would be lowered to.
    fn stand_in(&mut self, stand_in: &StandIn) -> Result<Vec<NodeId>, Reason> {
        let StandIn { domain, operator, attributes, reason, outputs } = stand_in.clone();
        if reason.is_some() || !self.options.is_registered(&domain, &operator) {
            return Err(stand_in.refusal());
        }
        let op = tosa_ir::Op::Custom(tosa_ir::Custom {
            operator_name: operator,
            domain_name: domain,
            implementation_attrs: attributes,
        });
        let (options, place) = (self.options.clone(), format!("layer {:?}", self.layer.name));
        let types: Vec<_> = outputs.iter().map(TensorInfo::working_type).collect();
        Ok(self.routine(&self.inputs.clone(), move |inputs| {
            crate::reference::evaluate(&op, inputs, &types, &options, &|| place.clone())
        }))
    }

    /// Weights are packed when planning, so a layer whose weights are computed is planned again in each run.
    fn deferred(&mut self) -> Result<Vec<NodeId>, Reason> {
        let (layer, outputs, mut options) = (self.layer.to_new(), self.layer.outputs.to_vec(), self.options.clone());
        let infos: Vec<TensorInfo> = (0..self.inputs.len()).map(|input| self.layer.input(input).clone()).collect();
        options.threads = std::num::NonZeroUsize::MIN;
        let trial = Builder::on_constants(layer.clone(), infos.iter().map(Parameter::zeros).collect())?;
        if let Err(LoadError::Unsupported(refusals)) = load(&trial, &Probes::default(), &options) {
            return Err(refusals.into());
        }
        Ok(self.function(&self.inputs.clone(), move |inputs| {
            let parameter = |(info, input): (&TensorInfo, _)| Parameter {
                tensor: info.restore(input),
                quantization: info.quantization.clone(),
            };
            let results = evaluate_with(
                &Builder::on_constants(layer.clone(), infos.iter().zip(inputs).map(parameter).collect()).ok()?,
                &options,
            )?;
            outputs.iter().zip(results).map(|(info, result)| info.to_working_form(&result).ok()).collect()
        }))
    }

    /// The working form of weights or a bias.
    fn constant(&self, input: usize) -> Tensor {
        self.draft.contents(self.inputs[input]).expect("a layer with computed weights is deferred").clone()
    }

    /// The working type of input 0.
    fn dtype(&self) -> DType {
        self.draft.dtype(self.inputs[0])
    }

    fn unsupported(&self) -> Built {
        Err(self.layer.unsupported_types())
    }

    /// A quantized input less its zero point, and its scale.
    fn centred(&mut self, input: usize) -> Result<(NodeId, f64), Reason> {
        let affine = self.layer.input(input).working_affine()?;
        Ok((self.draft.offset(self.inputs[input], -affine.zero_point), affine.scale.into()))
    }

    fn output_scale(&self) -> Result<f64, Reason> {
        Ok(self.layer.output().working_affine()?.scale.into())
    }

    /// Integers in units of the output's scale, as the output's codes.
    fn encode(&mut self, node: NodeId) -> Built {
        let output = self.layer.output();
        let shifted = self.draft.offset(node, output.working_affine()?.zero_point);
        Ok(self.draft.saturate(shifted, output.working_dtype()))
    }
}

fn has_weights(kind: &LayerKind) -> bool {
    use LayerKind::*;
    matches!(
        kind,
        Convolution2d(_) | Convolution3d(_) | DepthwiseConvolution2d(_) | FullyConnected(_) | TransposeConvolution2d(_)
    )
}

/// LiteRT's multiplier for a real factor.
fn multiplier(factor: f64) -> Result<Scale, Reason> {
    let scale = Scale::nearest(factor);
    ensure!(scale.is_valid(), "its scales need a factor of {factor:e}, which is 2^29 or more");
    Ok(scale)
}
