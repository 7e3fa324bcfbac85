//! Grows layer graphs. A step proposes layers freely, and those that the native path refuses are dropped.

mod elementwise;
mod movement;
mod windows;

use fastrand::Rng;
use runtime::native;
use tosakit::DType::{self, *};
use tosakit::layers::sample::{Network, layer};
use tosakit::layers::*;
use tosakit::{Shape, Tensor};

use crate::grow::known::{Failure, try_step};
use crate::grow::pool::{Case, Pool};
use crate::grow::shapes::{self, Size};
use crate::grow::support::draw::pick;

/// Adds layers that start from a tensor, and returns the last result. Those before a misfit stay.
type Step = fn(&mut Grower, Slot) -> Option<Slot>;

/// With how often each is tried.
const STEPS: [(Step, usize); 17] = [
    (Grower::convolution, 6),
    (Grower::fully_connected, 2),
    (Grower::matmul, 1),
    (Grower::pooling, 2),
    (Grower::resize, 1),
    (Grower::reduction, 2),
    (Grower::activation, 4),
    (Grower::unary, 2),
    (Grower::binary, 7),
    (Grower::select, 1),
    (Grower::convert, 3),
    (Grower::normalization, 2),
    (Grower::layer_norm, 1),
    (Grower::view, 6),
    (Grower::shuffle, 1),
    (Grower::join, 3),
    (Grower::pad, 2),
];

pub fn grow(seed: u64) -> (Graph, Case) {
    let (mut network, size) = (Network::new(F32, seed), Size::of(seed));
    let dtype = match size {
        Size::Small => pick(&mut network.rng, [I8, I8, I8, I8, I8, U8, U8, F32, F32, F32, I16, I32]),
        _ => pick(&mut network.rng, [I8, I8, U8, F32]),
    };
    let (shape, steps) = (size.first_input(&mut network.rng), network.rng.usize(3..=12));
    let mut grower = Grower { network, pool: Pool::new(), size };
    let (encoding, first) = (grower.encoding(dtype, 0.02), shapes::elements(grower.rng(), dtype, shape));
    let first = grower.input(first, encoding);
    if size != Size::Small {
        grower.convolution(first);
    }
    let menu: Vec<Step> = STEPS.iter().flat_map(|&(step, weight)| vec![step; weight]).collect();
    for _ in 0..60 {
        if grower.pool.steps() < steps {
            let x = grower.pool.pick(&mut grower.network.rng);
            menu[grower.rng().usize(..menu.len())](&mut grower, x);
        }
    }
    let (outputs, case) = grower.pool.finish(&mut grower.network.rng, seed);
    (grower.network.finish(&outputs), case)
}

struct Grower {
    network: Network,
    pool: Pool<Slot>,
    size: Size,
}

impl Grower {
    fn rng(&mut self) -> &mut Rng {
        &mut self.network.rng
    }

    fn info(&self, slot: Slot) -> TensorInfo {
        self.network.builder.graph().info(slot).clone()
    }

    /// With about the range that steps of `scale` give to 8 bits.
    fn encoding(&mut self, dtype: DType, scale: f32) -> Encoding {
        self.network.dtype = dtype;
        self.network.encoding(scale)
    }

    /// The scale of `x`, as [`encoding`](Self::encoding) takes it.
    fn scale(&self, x: Slot) -> f32 {
        let info = self.info(x);
        info.working_affine().map_or(0.02, |affine| affine.scale * if info.dtype == I16 { 256.0 } else { 1.0 })
    }

    fn input(&mut self, tensor: Tensor, encoding: Encoding) -> Slot {
        let input = self.network.input_as(encoding, tensor.shape());
        self.pool.add_input(input, tensor)
    }

    fn constant(&mut self, tensor: Tensor, quantization: Quantization) -> Slot {
        let constant = self.network.constant("c", Parameter { tensor: tensor.clone(), quantization });
        self.pool.add_constant(constant, tensor)
    }

    /// An input or a constant.
    fn given(&mut self, tensor: Tensor, encoding: Encoding) -> Slot {
        if self.rng().bool() {
            return self.input(tensor, encoding);
        }
        let constant = self.constant(tensor, encoding.quantization);
        self.pool.offer(constant)
    }

    /// Mostly an earlier tensor of the type of `like` whose shape `fits`, or else a new one of this shape.
    fn operand(&mut self, like: Slot, shape: Shape, fits: impl Fn(&Shape) -> bool) -> Slot {
        let info = self.info(like);
        let earlier =
            self.pool.any(&mut self.network.rng, |tensor| tensor.dtype() == info.dtype && fits(tensor.shape()));
        earlier.filter(|_| self.rng().u8(..5) < 3).unwrap_or_else(|| {
            let encoding =
                if self.rng().bool() { info.encoding() } else { self.encoding(info.dtype, self.scale(like)) };
            let tensor = shapes::elements(self.rng(), info.dtype, shape);
            self.given(tensor, encoding)
        })
    }

    /// Takes the step one time in `odds`.
    fn perhaps(&mut self, odds: u8, step: Step, x: Slot) -> Slot {
        if self.rng().u8(..odds) == 0 { step(self, x).unwrap_or(x) } else { x }
    }

    /// A layer whose output is encoded as its type implies.
    fn apply(&mut self, kind: LayerKind, inputs: &[Slot]) -> Option<Slot> {
        self.add(layer(kind), inputs)
    }

    /// A layer whose results are about `gain` times as large as its first input.
    fn scaled(&mut self, kind: LayerKind, inputs: &[Slot], gain: f32) -> Option<Slot> {
        let encoding = self.encoding(self.info(inputs[0]).dtype, (self.scale(inputs[0]) * gain).clamp(1e-4, 100.0));
        let takes_bounds = kind.binary_operation().is_some() || inputs.len() == 3;
        let bounds =
            pick(self.rng(), [Bounds::NONE, Bounds::NONE, Bounds::NONE, Bounds::RELU, Bounds::RELU6, Bounds::UNIT]);
        self.add(layer(kind).encoded(encoding).clamped(if takes_bounds { bounds } else { Bounds::NONE }), inputs)
    }

    /// Returns the layer's last output.
    fn add(&mut self, layer: NewLayer, inputs: &[Slot]) -> Option<Slot> {
        let infos: Vec<_> = inputs.iter().map(|&input| self.info(input)).collect();
        let alone = |tensors: Vec<Tensor>| {
            let parameter =
                |(tensor, info): (_, &TensorInfo)| Parameter { tensor, quantization: info.quantization.clone() };
            Builder::on_constants(layer.clone(), tensors.into_iter().zip(&infos).map(parameter).collect()).ok()
        };
        let known: Vec<_> = inputs.iter().map(|&input| self.pool.known(input).clone()).collect();
        let graph = alone(known.iter().map(|known| known.tensor.clone()).collect())?;
        let outputs: Vec<_> = graph.outputs().into_iter().map(|output| graph.info(output).ty()).collect();
        outputs.iter().all(|output| self.size.allows(&output.shape)).then_some(())?;

        let rng = &mut self.network.rng;
        let tried = try_step(rng, &known, is_approximate(&layer.kind), |tensors| evaluate(alone(tensors)));
        let stand_ins = |rng: &mut Rng| outputs.iter().map(|ty| shapes::elements(rng, ty.dtype, &ty.shape)).collect();
        let results = self.pool.judge(rng, tried, stand_ins)?;
        let slots = self.network.builder.add_all(layer, inputs).unwrap();
        self.pool.add_results(inputs, slots.iter().copied().zip(results));
        slots.last().copied()
    }
}

fn evaluate(graph: Option<Graph>) -> Result<Vec<Tensor>, Failure> {
    // Every CPU has the first instruction set, so that a seed gives the same graph on each.
    let mut options = tosakit::Options::default();
    options.isa = tosakit::Isa::available()[0];
    let executable = graph.and_then(|graph| native::load(&graph, &Default::default(), &options).ok());
    match executable.ok_or(Failure::Unfit)?.session().run(&[]) {
        Err(tosakit::RunError::Unpredictable { .. }) => Err(Failure::Unpredictable),
        results => Ok(results.unwrap().to_vec()),
    }
}

/// Whether the two paths may give different floats for the same inputs.
fn is_approximate(kind: &LayerKind) -> bool {
    use BinaryOperation::{Div, FloorDiv, FloorMod, Power};
    use LayerKind::*;
    use UnaryOperation::{Cos, Exp, Log, Rsqrt, Sin, Sqrt};
    match kind {
        Activation(activation) => !matches!(activation, tosakit::layers::Activation::Clamp(_)),
        ElementwiseBinary(operation) => matches!(operation, Div | FloorDiv | FloorMod | Power),
        ElementwiseUnary(operation) => matches!(operation, Cos | Exp | Log | Rsqrt | Sin | Sqrt),
        Pooling2d(pooling) => pooling.algorithm != PoolingAlgorithm::Max,
        Reduce { operation, .. } => !matches!(operation, ReduceOperation::Max | ReduceOperation::Min),
        Resize(resize) => resize.method == ResizeMethod::Bilinear,
        Convolution2d(_) | DepthwiseConvolution2d(_) | TransposeConvolution2d(_) | FullyConnected(_) => true,
        BatchMatMul(_) | CumSum(_) | Mean(_) | Softmax(_) | LogSoftmax(_) => true,
        BatchNormalization { .. } | InstanceNormalization { .. } | L2Normalization { .. } | Normalization(_) => true,
        _ => false,
    }
}
