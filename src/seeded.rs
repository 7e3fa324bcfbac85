//! Random and extreme inputs for `check` and `bench`.

use std::collections::HashMap;

use fastrand::Rng;
use layer_graph::{BinaryOperation, Graph, Layer, LayerKind, Slot, TensorInfo, UnaryOperation};
use tensor::{DType, Tensor, TensorType};
use tosa_ir::{Binary, Op, Region, Unary, ValueId};

/// The values that a consumer allows.
#[derive(Clone, Copy)]
enum Domain {
    /// Every code of a narrow integer, and small values of any other type.
    Any,
    /// Above the given zero.
    Positive(i64),
    /// From 0 up to, but not including, a limit.
    Below(usize),
    /// Floats between two ends.
    Between(f64, f64),
}

impl Domain {
    /// Takes in what another consumer allows.
    fn narrow(&mut self, other: Self) {
        *self = match (*self, other) {
            (Self::Below(own), Self::Below(other)) => Self::Below(own.min(other)),
            (own, Self::Any) => own,
            _ => other,
        }
    }

    /// The floats that lose their fraction to become these integers.
    fn before_truncation(self) -> Self {
        match self {
            Self::Positive(_) => Self::Between(1.0, 127.0),
            Self::Below(limit) => Self::Between(0.0, limit as f64 - 1.0),
            other => other,
        }
    }
}

/// Which values of its domain a tensor gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fill {
    Random,
    Lowest,
    Highest,
    /// The one nearest to zero.
    Zero,
    /// The lowest or the highest, at random.
    Ends,
}

/// What the inputs of a layer graph may hold.
pub(crate) struct LayerInputs {
    inputs: Vec<(TensorInfo, Domain)>,
    computes_floats: bool,
}

impl LayerInputs {
    pub fn of(graph: &Graph) -> Self {
        let domains = domains(graph);
        let input = |slot| (graph.info(slot).clone(), *domains.get(&slot).unwrap_or(&Domain::Any));
        let computes_floats = graph.layers().any(|layer| {
            let is_exact = matches!(layer.kind, LayerKind::Dequantize | LayerKind::Reshape { .. });
            !is_exact && !layer.inputs.is_empty() && layer.outputs.iter().any(|output| output.dtype.is_float())
        });
        Self { inputs: graph.inputs().into_iter().map(input).collect(), computes_floats }
    }

    /// Where floats are computed, a uniform input can cancel down to a tensor of rounding errors, which shows nothing.
    pub fn extremes(&self) -> &'static [Fill] {
        if self.computes_floats { &[Fill::Ends] } else { &[Fill::Ends, Fill::Lowest, Fill::Highest, Fill::Zero] }
    }

    pub fn draw(&self, fill: Fill, seed: u64) -> Vec<Tensor> {
        let rng = &mut Rng::with_seed(seed);
        self.inputs.iter().map(|(info, domain)| draw(rng, info.ty(), info.zero().into(), *domain, fill)).collect()
    }
}

fn domains(graph: &Graph) -> HashMap<Slot, Domain> {
    // Walking backwards carries each domain through the layers that only move elements.
    let mut domains: HashMap<Slot, Domain> = HashMap::new();
    for layer in graph.layers().rev() {
        let inherited = domains.get(&layer.slot(0)).and_then(|&domain| match layer.kind {
            LayerKind::Cast if layer.input(0).dtype.is_float() && !layer.output().dtype.is_float() => {
                Some(domain.before_truncation())
            }
            LayerKind::Cast
            | LayerKind::Reshape { .. }
            | LayerKind::Concat { .. }
            | LayerKind::Stack { .. }
            | LayerKind::Transpose { .. }
            | LayerKind::Slice(_)
            | LayerKind::StridedSlice(_)
            | LayerKind::Tile { .. }
            | LayerKind::BroadcastTo { .. } => Some(domain),
            _ => None,
        });
        let own: Vec<_> = match inherited {
            Some(domain) => layer.inputs.iter().map(|&input| (input, domain)).collect(),
            None => layer_domain(&layer).map(|(input, domain)| (layer.inputs[input], domain)).into_iter().collect(),
        };
        own.into_iter().for_each(|(slot, domain)| domains.entry(slot).or_insert(domain).narrow(domain));
    }
    domains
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
        // Every code, and a little beyond to saturate.
        (LayerKind::Quantize, _) if layer.input(0).dtype == DType::F32 => {
            let (affine, codes) = (layer.output().working_affine().ok()?, layer.output().working_dtype());
            let [least, most] = [codes.lowest() - 4, codes.highest() + 4]
                .map(|code| affine.dequantize(code).clamp(f32::MIN, f32::MAX).into());
            (0, Domain::Between(least, most))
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
            Op::Reshape | Op::Identity | Op::Slice | Op::Tile | Op::Transpose { .. } => {
                (0, domains[operator.outputs[0].index()])
            }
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
        domains[operator.inputs[operand].index()].narrow(domain);
    }
    let rng = &mut Rng::with_seed(seed);
    let input = |&input: &ValueId| draw(rng, region[input].ty.clone(), 0, domains[input.index()], Fill::Random);
    region.inputs.iter().map(input).collect()
}

/// `zero` is the integer that stands for zero.
fn draw(rng: &mut Rng, ty: TensorType, zero: i64, domain: Domain, fill: Fill) -> Tensor {
    let count = ty.shape.count();
    if ty.dtype.is_float() {
        let (least, most) = match domain {
            Domain::Any => (-1.0, 1.0),
            Domain::Between(least, most) => (least, most),
            _ => (0.25, 2.0),
        };
        let random = |rng: &mut Rng| least + (most - least) * rng.f64();
        return Tensor::from_floats(ty, (0..count).map(|_| fill.pick(rng, [least, 0.0, most], random)));
    }
    // Wide integers stay small enough that their sums and products fit.
    let all = if ty.dtype.size() <= 2 { ty.dtype } else { DType::I8 };
    let (least, most) = match domain {
        Domain::Any | Domain::Between(..) => (all.lowest(), all.highest()),
        Domain::Positive(zero) => (all.saturate(zero + 1), all.highest()),
        Domain::Below(limit) => (0, ty.dtype.saturate(limit as i64 - 1)),
    };
    Tensor::from_ints(ty, (0..count).map(|_| fill.pick(rng, [least, zero, most], |rng| rng.i64(least..=most))))
}

impl Fill {
    fn pick<T: PartialOrd>(self, rng: &mut Rng, [least, zero, most]: [T; 3], random: impl Fn(&mut Rng) -> T) -> T {
        match self {
            Self::Random => random(rng),
            Self::Ends if rng.bool() => most,
            Self::Zero if zero > most => most,
            Self::Zero if zero > least => zero,
            Self::Highest => most,
            Self::Ends | Self::Zero | Self::Lowest => least,
        }
    }
}
