//! Grows TOSA graphs. A step proposes operators freely, and the builder's rules sort out those that do not fit.

mod elementwise;
mod movement;
mod windows;

use std::sync::Arc;

use fastrand::Rng;
use runtime::{RunError, reference};
use tosakit::DType::{self, *};
use tosakit::tosa::{Builder, Graph, Op, Reduction, ResizeMode, Unary, ValueId};
use tosakit::{Tensor, TensorType};

use crate::grow::known::{Failure, try_step};
use crate::grow::pool::{Case, Pool};
use crate::grow::shapes::{self, Size};
use crate::grow::support::draw::{pick, zero_point};
use crate::grow::support::ints;

/// Adds operators that start from a value, and returns the last result. Those before a misfit stay.
type Step = fn(&mut Grower, ValueId) -> Option<ValueId>;

/// With how often each is tried.
const STEPS: [(Step, usize); 17] = [
    (Grower::convolution, 5),
    (Grower::matmul, 2),
    (Grower::pooling, 2),
    (Grower::resize, 1),
    (Grower::reduction, 2),
    (Grower::unary, 4),
    (Grower::binary, 8),
    (Grower::select, 1),
    (Grower::clamp, 1),
    (Grower::table, 1),
    (Grower::cast, 2),
    (Grower::any_rescale, 2),
    (Grower::quantized_binary, 4),
    (Grower::softmax, 4),
    (Grower::layer_norm, 2),
    (Grower::view, 5),
    (Grower::copy, 5),
];

pub fn grow(seed: u64) -> (Arc<Graph>, Case) {
    let (mut rng, size) = (Rng::with_seed(seed), Size::of(seed));
    let dtype = match size {
        Size::Small => pick(&mut rng, [I8, I8, I8, I8, I8, I8, F32, F32, F32, I16, I16, I32, F16, BF16, Bool, F8E4M3]),
        _ => pick(&mut rng, [I8, I8, I8, F32]),
    };
    let (shape, steps) = (size.first_input(&mut rng), rng.usize(3..=14));
    let mut grower = Grower { builder: Builder::new("main"), pool: Pool::new(), rng, size };
    let first = shapes::elements(&mut grower.rng, dtype, shape);
    let first = grower.input(first);
    if size != Size::Small {
        grower.convolution(first);
    }
    let menu: Vec<Step> = STEPS.iter().flat_map(|&(step, weight)| vec![step; weight]).collect();
    for _ in 0..100 {
        if grower.pool.steps() < steps {
            let x = grower.pool.pick(&mut grower.rng);
            menu[grower.rng.usize(..menu.len())](&mut grower, x);
        }
    }
    let (outputs, case) = grower.pool.finish(&mut grower.rng, seed);
    outputs.into_iter().for_each(|output| grower.builder.output(output));
    (Arc::new(Graph::new(grower.builder.finish())), case)
}

struct Grower {
    builder: Builder,
    pool: Pool<ValueId>,
    rng: Rng,
    size: Size,
}

impl Grower {
    fn ty(&self, value: ValueId) -> TensorType {
        self.builder.ty(value).clone()
    }

    fn input(&mut self, tensor: Tensor) -> ValueId {
        self.pool.add_input(self.builder.input("", tensor.ty().clone()), tensor)
    }

    fn constant(&mut self, tensor: Tensor) -> ValueId {
        self.pool.add_constant(self.builder.constant(tensor.clone()), tensor)
    }

    fn extents(&mut self, extents: &[usize]) -> ValueId {
        self.constant(ints(Shape, &extents.iter().map(|&extent| extent as i64).collect::<Vec<_>>()))
    }

    fn zero_point(&mut self, dtype: DType) -> ValueId {
        let value = zero_point(&mut self.rng, dtype);
        self.constant(ints(dtype, &[value]))
    }

    /// An input or a constant.
    fn given(&mut self, tensor: Tensor) -> ValueId {
        if self.rng.bool() {
            return self.input(tensor);
        }
        let constant = self.constant(tensor);
        self.pool.offer(constant)
    }

    /// Mostly an earlier value whose shape `fits`, or else a new one of type `ty`.
    fn operand(&mut self, ty: TensorType, fits: impl Fn(&tosakit::Shape) -> bool) -> ValueId {
        let earlier = self.pool.any(&mut self.rng, |tensor| tensor.dtype() == ty.dtype && fits(tensor.shape()));
        earlier.filter(|_| self.rng.u8(..5) < 3).unwrap_or_else(|| {
            let tensor = shapes::elements(&mut self.rng, ty.dtype, ty.shape);
            self.given(tensor)
        })
    }

    /// Takes the step one time in `odds`.
    fn perhaps(&mut self, odds: u8, step: Step, x: ValueId) -> ValueId {
        if self.rng.u8(..odds) == 0 { step(self, x).unwrap_or(x) } else { x }
    }

    fn apply(&mut self, op: Op, operands: &[ValueId]) -> Option<ValueId> {
        let result = self.builder.push(op.clone(), operands).ok()?;
        self.keep(op, operands, result)
    }

    fn apply_as(&mut self, op: Op, operands: &[ValueId], dtype: DType) -> Option<ValueId> {
        let result = self.builder.push_as(op.clone(), operands, dtype).ok()?;
        self.keep(op, operands, result)
    }

    /// The builder drops an operator that the pool does not keep, since nothing will read it.
    fn keep(&mut self, op: Op, operands: &[ValueId], result: ValueId) -> Option<ValueId> {
        let ty = Some(self.ty(result)).filter(|ty| self.size.allows(&ty.shape))?;
        let known: Vec<_> = operands.iter().map(|&operand| self.pool.known(operand).clone()).collect();
        let tried = try_step(&mut self.rng, &known, is_approximate(&op), |operands| evaluate(&op, operands, ty.dtype));
        let stand_in = |rng: &mut Rng| vec![shapes::elements(rng, ty.dtype, &ty.shape)];
        let results = self.pool.judge(&mut self.rng, tried, stand_in)?;
        self.pool.add_results(operands, [result].into_iter().zip(results));
        Some(result)
    }
}

fn evaluate(op: &Op, operands: Vec<Tensor>, dtype: DType) -> Result<Vec<Tensor>, Failure> {
    let mut builder = Builder::new("main");
    let operands: Vec<_> = operands.into_iter().map(|operand| builder.constant(operand)).collect();
    let result = builder.push_as(op.clone(), &operands, dtype).map_err(|_| Failure::Unfit)?;
    builder.output(result);
    let executable = reference::load(Arc::new(Graph::new(builder.finish())), &Default::default());
    match executable.map_err(|_| Failure::Unfit)?.session().run(&[]) {
        Err(RunError::Unpredictable { .. }) => Err(Failure::Unpredictable),
        results => Ok(results.unwrap().to_vec()),
    }
}

/// Whether the specification allows more than one float result.
fn is_approximate(op: &Op) -> bool {
    match op {
        Op::Unary(unary) => !matches!(unary, Unary::Abs | Unary::Ceil | Unary::Floor),
        Op::Reduce { reduction, .. } => matches!(reduction, Reduction::Sum | Reduction::Product),
        Op::Conv2d(_) | Op::Conv3d(_) | Op::DepthwiseConv2d(_) | Op::TransposeConv2d(_) | Op::MatMul => true,
        Op::AvgPool2d { .. } | Op::Resize(ResizeMode::Bilinear) | Op::Binary(tosakit::tosa::Binary::Pow) => true,
        _ => false,
    }
}
