//! Random inputs for `check` and `bench`.

use std::collections::HashMap;

use fastrand::Rng;
use layer_graph::{BinaryOperation, Graph, Layer, LayerKind, Slot, UnaryOperation};
use tensor::{DType, Tensor, TensorType};
use tosa_ir::{Binary, Op, Region, Unary};

/// The values that a consumer allows.
#[derive(Clone, Copy)]
enum Domain {
    /// Every code of a narrow integer, and small values of any other type.
    Any,
    /// Above the given zero.
    Positive(i64),
    /// From 0 up to, but not including, a limit.
    Below(usize),
}

pub(crate) fn for_layers(graph: &Graph, seed: u64) -> Vec<Tensor> {
    // Walking backwards carries each domain through the layers that only move elements.
    let mut domains: HashMap<Slot, Domain> = HashMap::new();
    for layer in graph.layers().rev() {
        let inherited = domains
            .get(&layer.slot(0))
            .filter(|_| matches!(layer.kind, LayerKind::Reshape { .. } | LayerKind::Concat { .. } | LayerKind::Cast));
        let own: Vec<_> = match inherited {
            Some(&domain) => layer.inputs.iter().map(|&input| (input, domain)).collect(),
            None => layer_domain(&layer).map(|(input, domain)| (layer.inputs[input], domain)).into_iter().collect(),
        };
        domains.extend(own);
    }
    let rng = &mut Rng::with_seed(seed);
    graph
        .inputs()
        .iter()
        .map(|slot| random(rng, graph.info(*slot).ty(), *domains.get(slot).unwrap_or(&Domain::Any)))
        .collect()
}

/// The input that a layer restricts, and how.
fn layer_domain(layer: &Layer) -> Option<(usize, Domain)> {
    let positive = |input: usize| {
        let info = layer.input(input);
        (
            input,
            Domain::Positive(
                info.working_affine().map_or(0, |affine| (affine.zero_point - info.working_offset()).into()),
            ),
        )
    };
    Some(match (layer.kind, layer.kind.binary_operation()) {
        (_, Some(BinaryOperation::Div | BinaryOperation::FloorDiv | BinaryOperation::FloorMod)) => positive(1),
        (_, Some(BinaryOperation::Power)) if layer.input(0).dtype == DType::I32 => (1, Domain::Below(5)),
        (_, Some(BinaryOperation::Power)) => positive(0),
        (LayerKind::Activation(layer_graph::Activation::Sqrt), _) => positive(0),
        (LayerKind::ElementwiseUnary(UnaryOperation::Log | UnaryOperation::Sqrt | UnaryOperation::Rsqrt), _) => {
            positive(0)
        }
        (LayerKind::Gather { axis, .. }, _) => (1, Domain::Below(layer.input(0).shape[*axis])),
        (LayerKind::GatherNd | LayerKind::ScatterNd(_), _) => {
            (1, Domain::Below(*layer.input(0).shape[..*layer.input(1).shape.last()?].iter().min()?))
        }
        _ => return None,
    })
}

pub(crate) fn for_tosa(region: &Region, seed: u64) -> Vec<Tensor> {
    let mut domains = vec![Domain::Any; region.values.len()];
    for operator in region.operators.iter().rev() {
        let input = |operand: usize| &region[operator.inputs[operand]].ty;
        let (operand, domain) = match operator.op {
            Op::Reshape | Op::Identity => (0, domains[operator.outputs[0].index()]),
            Op::Gather | Op::Scatter => (1, Domain::Below(input(0).shape[1])),
            Op::Binary(Binary::IntDiv) => (1, Domain::Positive(0)),
            Op::Binary(Binary::Pow) | Op::Unary(Unary::Log | Unary::Rsqrt | Unary::Reciprocal) => {
                (0, Domain::Positive(0))
            }
            Op::Binary(Binary::ArithmeticRightShift { .. } | Binary::LogicalLeftShift | Binary::LogicalRightShift) => {
                (1, Domain::Below(input(0).dtype.bits() as usize))
            }
            _ => continue,
        };
        if !matches!(domain, Domain::Any) {
            domains[operator.inputs[operand].index()] = domain;
        }
    }
    let rng = &mut Rng::with_seed(seed);
    region.inputs.iter().map(|&input| random(rng, region[input].ty.clone(), domains[input.index()])).collect()
}

fn random(rng: &mut Rng, ty: TensorType, domain: Domain) -> Tensor {
    let count = ty.shape.count();
    if ty.dtype.is_float() {
        let (least, span) = if matches!(domain, Domain::Any) { (-1.0, 2.0) } else { (0.25, 1.75) };
        return Tensor::from_floats(ty, (0..count).map(|_| least + span * rng.f64()));
    }
    // Wide integers stay small enough that their sums and products fit.
    let all = if ty.dtype.size() <= 2 { ty.dtype } else { DType::I8 };
    let range = match domain {
        Domain::Any => all.range(),
        Domain::Positive(zero) => all.saturate(zero + 1)..=all.highest(),
        Domain::Below(limit) => 0..=ty.dtype.saturate(limit as i64 - 1),
    };
    Tensor::from_ints(ty, (0..count).map(|_| rng.i64(range.clone())))
}
