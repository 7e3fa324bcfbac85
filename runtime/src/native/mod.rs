//! Plans a layer graph onto the SIMD kernels, with one workload for each family of layers.
//!
//! A workload states a layer's meaning in the terms of LiteRT's reference kernels. It shares no code with the
//! layer's TOSA mapping, beyond the graph and the fixed-point primitives.

mod binary;
mod logic;
mod movement;
mod quantization;
mod reduction;
mod spatial;
mod unary;
mod weighted;

use std::collections::HashMap;

use kernels::LaneOp;
use layer_graph::{Graph, Layer, LayerKind, Reason, Slot, TensorInfo, ensure};
use tensor::fixed_point::Scale;
use tensor::{DType, TensorType};

use crate::plan::{Draft, NodeId};
use crate::session::{Engine, Interface};
use crate::{Executable, LoadError, Options, Port};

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
    let inputs = [graph.inputs(), probes.substituted.clone()].concat();
    let outputs = [graph.outputs(), probes.observed.clone()].concat();

    let mut network = Network { draft: Draft::new(options.isa), computed: HashMap::new(), given: HashMap::new() };
    for &slot in &inputs {
        let node = network.enter(graph.info(slot));
        network.given.insert(slot, node);
    }
    graph.try_each_layer(|layer| network.add(layer))?;
    let results = outputs.iter().map(|&slot| (network.leave(slot, graph.info(slot)), graph.info(slot).ty())).collect();
    let plan = network.draft.compile(results, options)?;

    let (inputs, outputs) = (Port::of_layers(graph, &inputs), Port::of_layers(graph, &outputs));
    Executable::new(Interface { inputs, outputs, variables: Vec::new() }, Engine::Native(plan), options)
}

/// The nodes that hold a graph's tensors, in their working form.
struct Network {
    draft: Draft,
    computed: HashMap<Slot, NodeId>,
    given: HashMap<Slot, NodeId>,
}

impl Network {
    fn enter(&mut self, info: &TensorInfo) -> NodeId {
        let bits = if info.dtype == DType::U8 { DType::I8 } else { info.dtype };
        let node = self.draft.input(TensorType::new(bits, &info.shape));
        if info.dtype == DType::U8 { self.flip_sign(node) } else { self.draft.convert(node, info.working_dtype()) }
    }

    fn leave(&mut self, slot: Slot, info: &TensorInfo) -> NodeId {
        let node = self.computed[&slot];
        if info.dtype == DType::U8 { self.flip_sign(node) } else { self.draft.convert(node, info.dtype) }
    }

    /// Between the bits of a uint8 and its working form.
    fn flip_sign(&mut self, node: NodeId) -> NodeId {
        let sign = self.draft.int(-128);
        self.draft.map(LaneOp::Xor, &[node, sign], DType::I8)
    }

    fn add(&mut self, layer: &Layer) -> Result<(), Reason> {
        self.draft.locate(&format!("layer {:?}", layer.name));
        let result = match layer.kind {
            LayerKind::Output => return Ok(()),
            LayerKind::Input => Ok(vec![self.given[&layer.slot(0)]]),
            _ => {
                let inputs =
                    layer.inputs.iter().map(|slot| *self.given.get(slot).unwrap_or(&self.computed[slot])).collect();
                Workload { draft: &mut self.draft, layer, inputs }.build()
            }
        };
        // A refused layer still needs nodes, so that the layers after it can be judged.
        let stand_in = |info: &TensorInfo| self.draft.input(TensorType::new(info.working_dtype(), &info.shape));
        let nodes = result.clone().unwrap_or_else(|_| layer.outputs.iter().map(stand_in).collect());
        self.computed.extend(layer.slots().zip(nodes));
        result.map(drop)
    }
}

/// One layer that is being planned.
struct Workload<'a> {
    draft: &'a mut Draft,
    layer: &'a Layer<'a>,
    inputs: Vec<NodeId>,
}

type Built = Result<NodeId, Reason>;

impl Workload<'_> {
    fn build(&mut self) -> Result<Vec<NodeId>, Reason> {
        let layer = self.layer;
        let node = match layer.kind {
            LayerKind::StandIn(stand_in) => Err(stand_in.reason.clone()),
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
                Some(operation) => self.binary(operation),
                None => self.movement(),
            },
        }?;
        let output = layer.output();
        let node = self.draft.reshape(node, &output.shape);
        Ok(vec![match layer.bounds.on(output)? {
            Some(bounds) => self.draft.clamp(node, bounds, output.working_dtype()),
            None => node,
        }])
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

/// LiteRT's multiplier for a real factor.
fn multiplier(factor: f64) -> Result<Scale, Reason> {
    let scale = Scale::nearest(factor);
    ensure!(scale.is_valid(), "its scales need a factor of {factor:e}, which is 2^29 or more");
    Ok(scale)
}
