//! Floats shorter than f32, the accuracy of elementary functions, and Fourier transforms.

use tensor::DType::{BF16, F8E4M3, F8E5M2, F16, F32, I8};
use tosa_ir::{Binary, Op, Reduction, Unary};

use super::*;

/// Every code; and the floats on, between and next to all of them.
#[test]
fn casts_are_exact() {
    for short in [F16, BF16, F8E4M3, F8E5M2] {
        let bytes: Vec<u8> =
            (0..1u32 << short.bits()).flat_map(|code| code.to_le_bytes().into_iter().take(short.size())).collect();
        let codes = Tensor::from_bytes(TensorType::new(short, [1 << short.bits()]), &bytes).unwrap();
        let around = |pair: &[f64]| {
            let middle = ((pair[0] + pair[1]) / 2.0) as f32;
            [pair[0] as f32, middle.next_down(), middle, middle.next_up(), pair[0] as f32 * 1.04]
        };
        let floats: Vec<f32> = codes.floats().windows(2).flat_map(around).collect();
        for (input, to) in [(codes, F32), (Tensor::new([floats.len()], &floats), short)] {
            let mut case = Case::new();
            let x = case.input(input.clone());
            let result = case.builder.push_as(Op::Cast, &[x], to).unwrap();
            let (graph, inputs) = case.finish(&[result]);
            let bits = |tensor: &Tensor| {
                tensor.floats().into_iter().map(|x| (!x.is_nan()).then(|| x.to_bits())).collect::<Vec<_>>()
            };
            for executable in support::interpreters(&graph, &Options::default()) {
                assert_eq!(executable.kernels(), ["elementwise"]);
                assert!(
                    bits(&executable.session().run(&inputs).unwrap()[0]) == bits(&input.cast(to)),
                    "{short} on {}",
                    executable.isa()
                );
            }
        }
    }
}

#[test]
fn each_operator_of_a_group_rounds_to_the_short_type() {
    property(20, |rng, case| {
        let (shape, dtype) = (shape(rng), pick(rng, [F16, BF16]));
        let [a, b] = [(); 2].map(|()| case.input(special(rng, dtype, &shape)));
        let (sum, no_shift) = (case.op(Op::Binary(Binary::Add), &[a, b]), case.scalar(I8, 0));
        let factor = case.constant(random(rng, dtype, vec![1; shape.rank()]));
        let product = case.op(Op::Mul, &[sum, factor, no_shift]);
        (case.op(Op::Binary(Binary::Sub), &[product, a]), "elementwise")
    });
}

/// Runs `op`, and holds it within `ulps` of `exact`, or within `absolute`.
fn assert_accurate(op: Op, operands: &[Vec<f32>], exact: impl Fn(usize) -> f64, ulps: f64, absolute: f64) {
    let mut case = Case::new();
    let values: Vec<_> = operands.iter().map(|operand| case.input(Tensor::new([operand.len()], operand))).collect();
    let result = case.op(op.clone(), &values);
    let (graph, inputs) = case.finish(&[result]);
    for executable in support::interpreters(&graph, &Options::default()) {
        for (at, found) in executable.session().run(&inputs).unwrap()[0].floats().into_iter().enumerate() {
            let nearest = exact(at) as f32;
            let slack = (ulps * f64::from(nearest.abs().next_up() - nearest.abs())).max(absolute);
            let is_close = found == f64::from(nearest) || (found - exact(at)).abs() <= slack;
            assert!(
                is_close,
                "{} of {} is {found}, not {nearest}, on {}",
                op.name(),
                operands[0][at],
                executable.isa()
            );
        }
    }
}

#[test]
fn elementary_functions_are_accurate() {
    let mut rng = Rng::with_seed(1);
    let mut sizes = |octaves: std::ops::Range<i32>| -> Vec<f32> {
        (0..20_000).map(|_| (1.0 + rng.f32()) * 2f32.powi(rng.i32(octaves.clone()))).collect()
    };
    let (small, angles, positive) = (sizes(-8..4), sizes(-8..13), [sizes(-126..127), sizes(-1..1)].concat());
    let signed = |sizes: &[f32]| -> Vec<f32> {
        sizes.iter().zip([1.0, -1.0].iter().cycle()).map(|(x, sign)| x * sign).collect()
    };
    let unary = |op, x: Vec<f32>, exact: fn(f64) -> f64, ulps, absolute| {
        assert_accurate(Op::Unary(op), std::slice::from_ref(&x), |at| exact(x[at].into()), ulps, absolute)
    };
    unary(Unary::Erf, signed(&small), libm::erf, 4.0, 0.0);
    unary(Unary::Tanh, signed(&small), f64::tanh, 6.0, 0.0);
    unary(Unary::Sigmoid, signed(&small), |x| 1.0 / (1.0 + (-x).exp()), 3.0, 0.0);
    unary(Unary::Log, positive.clone(), f64::ln, 2.0, 0.0);
    unary(Unary::Sin, signed(&angles), f64::sin, 3.0, 1e-10);
    unary(Unary::Cos, signed(&angles), f64::cos, 3.0, 1e-10);
    let operands = [positive, signed(&[&small[..], &angles].concat())];
    assert_accurate(
        Op::Binary(Binary::Pow),
        &operands,
        |at| f64::from(operands[0][at]).powf(operands[1][at].into()),
        0.6,
        0.0,
    );
}

#[test]
fn fourier_transforms_agree_with_their_sums() {
    for seed in 0..30 {
        let (rng, mut case) = (&mut Rng::with_seed(seed), Case::new());
        let (shape, inverse) = ([2, 1 << rng.u8(..5), 1 << rng.u8(..6)], rng.bool());
        let (op, arity, width) = pick(
            rng,
            [
                (Op::Fft2d { inverse, local_bound: false }, 2, shape[2]),
                (Op::Rfft2d { local_bound: false }, 1, shape[2] / 2 + 1),
            ],
        );
        let operands: Vec<_> = (0..arity).map(|_| case.input(random(rng, F32, shape))).collect();
        let ty = TensorType::new(F32, [2, shape[1], width]);
        let results = case.builder.push_declared(op, &operands, &[ty.clone(), ty]).unwrap();
        let (graph, inputs) = case.finish(&results);
        let expected =
            reference::load(graph.clone(), &Options::default()).unwrap().session().run(&inputs).unwrap().to_vec();
        let mut session = runtime::interpreter::load(graph, &Options::default()).unwrap().session();
        for (found, expected) in session.run(&inputs).unwrap().iter().zip(&expected) {
            assert_close(found, expected, &format!("seed {seed}"));
        }
    }
}

#[test]
fn softmax_is_one_kernel() {
    property(60, |rng, case| {
        let (shape, no_shift) = ([rng.usize(1..40), 1 + extent(rng)], case.scalar(I8, 0));
        let mut x = case.input(if rng.u8(..4) == 0 { special(rng, F32, shape) } else { random(rng, F32, shape) });
        if rng.bool() {
            let factor = case.constant(Tensor::new([1, 1], &[pick(rng, [7.5f32, -3.0])]));
            x = case.op(Op::Mul, &[x, factor, no_shift]);
        }
        let largest = case.op(Op::Reduce { reduction: Reduction::Max(nan_mode(rng)), axis: 1 }, &[x]);
        let exponents = case.op(Op::Binary(Binary::Sub), &[x, largest]);
        let powers = case.op(Op::Unary(Unary::Exp), &[exponents]);
        let sum = case.op(Op::Reduce { reduction: Reduction::Sum, axis: 1 }, &[powers]);
        let reciprocal = case.op(Op::Unary(Unary::Reciprocal), &[sum]);
        (case.op(Op::Mul, &[powers, reciprocal, no_shift]), "softmax")
    });
}
