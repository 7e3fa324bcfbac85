//! 3x3 convolutions that take fewer products.

use tosa_ir::Convolution;

use super::products::epilogue;
use super::*;

/// A convolution with any padding. `values` gives the input and the weights from their shapes.
fn convolution(
    rng: &mut Rng,
    case: &mut Case,
    [height, width, inputs]: [usize; 3],
    bias: Tensor,
    local_bound: bool,
    values: impl Fn(&mut Rng, [usize; 4]) -> Tensor,
) -> ValueId {
    let pad = [(); 4].map(|()| rng.usize(..3));
    let attributes = Convolution {
        pad: pad.map(|side| side as i32).into(),
        stride: vec![1; 2],
        dilation: vec![1; 2],
        acc_type: bias.dtype(),
        local_bound,
    };
    let shape = [rng.usize(1..=2), height + 2 - pad[0] - pad[1], width + 2 - pad[2] - pad[3], inputs];
    let (input, weights) = (values(rng, shape), values(rng, [bias.shape()[0], 3, 3, inputs]));
    let dtype = input.dtype();
    let operands = [
        case.input(input),
        case.constant(weights),
        case.constant(bias),
        case.scalar(dtype, zero_point(rng, dtype)),
        case.scalar(dtype, if dtype == DType::I8 { pick(rng, [0, 0, 99, -100]) } else { 0 }),
    ];
    case.op(Op::Conv2d(attributes), &operands)
}

fn float_convolution(
    rng: &mut Rng,
    case: &mut Case,
    local_bound: bool,
    values: impl Fn(&mut Rng, [usize; 4]) -> Tensor,
) -> ValueId {
    let sizes = [rng.usize(12..=23), rng.usize(12..=23), rng.usize(20..40)];
    let (any, few) = (rng.usize(16..90), rng.usize(16..=32));
    let outputs = pick(rng, [16, few, any]);
    let bias = random(rng, DType::F32, [outputs]);
    convolution(rng, case, sizes, bias, local_bound, values)
}

/// Floats of a size that keeps a sum of hundreds of products near 1.
fn small(rng: &mut Rng, shape: [usize; 4]) -> Tensor {
    let tensor = random(rng, DType::F32, shape);
    Tensor::from_floats(tensor.ty().clone(), tensor.floats().into_iter().map(|value| value / 2.0))
}

/// Extreme inputs and weights make the transforms as large as they get.
#[test]
#[cfg(target_arch = "x86_64")]
fn bytes_are_exact() {
    property(16, |rng, case| {
        let [height, width] = [(); 2].map(|()| 4 * rng.usize(4..=7) - rng.usize(..2));
        let (inputs, outputs) = (rng.usize(64..80), rng.usize(17..90));
        let bias = random_in(rng, DType::I32, [outputs], -20_000..=20_000);
        let values = |rng: &mut Rng, shape| {
            if rng.u8(..3) == 0 { random_in(rng, DType::I8, shape, -128..=-127) } else { random(rng, DType::I8, shape) }
        };
        let sums = convolution(rng, case, [height, width, inputs], bias, false, values);
        (epilogue(rng, case, sums), "winograd")
    });
}

#[test]
fn floats_are_close() {
    property(16, |rng, case| {
        let sums = float_convolution(rng, case, false, small);
        (epilogue(rng, case, sums), "winograd")
    });
}

#[test]
fn an_infinity_does_not_become_nan() {
    property(8, |rng, case| {
        let with_infinity = |rng: &mut Rng, shape| {
            let mut values = small(rng, shape).floats();
            let at = rng.usize(..values.len());
            values[at] = pick(rng, [f64::INFINITY, f64::NEG_INFINITY]);
            // An infinite weight would meet the padding, so the weights stay finite.
            if shape[1] == 3 {
                small(rng, shape)
            } else {
                Tensor::from_floats(TensorType::new(DType::F32, shape), values)
            }
        };
        let sums = float_convolution(rng, case, false, with_infinity);
        (epilogue(rng, case, sums), "winograd")
    });
}

#[test]
fn a_local_bound_rules_it_out() {
    let mut case = Case::new();
    let sums = float_convolution(&mut Rng::with_seed(0), &mut case, true, small);
    for executable in support::interpreters(&case.finish(&[sums]).0, &Options::default()) {
        assert_eq!(executable.kernels(), ["convolution"]);
    }
}

#[test]
fn threads_do_not_change_a_float() {
    for seed in 0..4 {
        let mut case = Case::new();
        let sums = float_convolution(&mut Rng::with_seed(seed), &mut case, false, small);
        let (graph, inputs) = case.finish(&[sums]);
        let results = [1, 2, 3, 5].map(|threads: usize| {
            let mut options = Options::default();
            options.threads = threads.try_into().unwrap();
            runtime::interpreter::load(graph.clone(), &options).unwrap().session().run(&inputs).unwrap().to_vec()
        });
        assert!(results.iter().all(|result| *result == results[0]), "seed {seed}");
    }
}
