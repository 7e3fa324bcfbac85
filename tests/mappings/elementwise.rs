//! Elementwise layers.

use super::*;

fn binary(network: &mut Network, operation: BinaryOperation, shapes: [&[usize]; 2]) -> Slot {
    let inputs = shapes.map(|shape| network.input(shape));
    let (kind, scale) =
        (LayerKind::ElementwiseBinary(operation), if operation == BinaryOperation::SqDiff { 0.1 } else { 0.04 });
    network.scaled(
        layer(kind).clamped(if operation == BinaryOperation::Sub { Bounds::UNIT } else { Bounds::NONE }),
        &inputs,
        scale,
    )
}

#[test]
fn elementwise_binary() {
    use BinaryOperation::*;
    for operation in [Add, Sub, Mul, Div, Maximum, Minimum, SqDiff, Power] {
        let name = format!("{operation:?}").to_lowercase();
        let dtypes = if matches!(operation, Div | SqDiff | Power) { NUMBERS } else { ALL_NUMBERS };
        mapping(&name, dtypes, |network| binary(network, operation, [&[5, 1, 33], &[7, 1]]));
    }
}

#[test]
fn sums_are_exact_on_every_pair_of_codes() {
    let codes =
        |period: i64| Tensor::from_ints(tosakit::TensorType::new(I8, [1 << 16]), (0..1 << 16).map(|at| at / period));
    for seed in 0..24 {
        let mut network = Network::new(I8, seed);
        let operation = [BinaryOperation::Add, BinaryOperation::Sub, BinaryOperation::SqDiff][seed as usize % 3];
        let output = binary(&mut network, operation, [&[1 << 16]; 2]);
        let [native, interpreted, reference] = run(&network.finish(&[output]), &[codes(1), codes(256)]);
        assert!(native == reference && interpreted == reference, "seed {seed}");
    }
}

#[test]
fn power_is_that_of_c() {
    let values = [0.0, -0.0, 1.0, -1.0, 2.0, -2.0, -3.0, 0.5, -0.5, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
    let mut network = Network::new(F32, 0);
    let output = binary(&mut network, BinaryOperation::Power, [&[12, 1], &[12]]);
    for powers in run(&network.finish(&[output]), &[Tensor::new([12, 1], &values), Tensor::new([12], &values)]) {
        for (&found, (x, y)) in
            powers.as_slice::<f32>().unwrap().iter().zip(values.iter().flat_map(|&x| values.map(|y| (x, y))))
        {
            let expected = x.powf(y);
            assert!(
                found == expected || (found - expected).abs() < 1e-6 || (found.is_nan() && expected.is_nan()),
                "{x}^{y} is {found}"
            );
        }
    }
    mapping("whole_power", &[F32], |network| {
        let (x, five) = (
            network.input([4]),
            network.builder.constant("five", Tensor::new([], &[5f32]), Quantization::None).unwrap(),
        );
        network.add(LayerKind::ElementwiseBinary(BinaryOperation::Power), &[x, five])
    });
}

#[test]
fn an_integer_power_is_exact_or_unpredictable() {
    let bases = [0, 1, -1, 2, -2, 3, 1290, 1291, 46_340, -46_341, 1 << 30, i32::MAX, i32::MIN];
    let exponents = [0, 1, 2, 3, 16, 19, 20, 30, 31, 32, 33, 64, i32::MAX, -1, i32::MIN];
    for (y, is_constant) in exponents.into_iter().flat_map(|y| [(y, false), (y, true)]) {
        let (mut network, exponent) = (Network::new(I32, 0), Tensor::new([1], &[y]));
        let [base, given] = [(); 2].map(|()| network.input([1]));
        let operands = [base, if is_constant { network.constant("y", exponent.clone()) } else { given }];
        let power = network.add(LayerKind::ElementwiseBinary(BinaryOperation::Power), &operands);
        let model = Model::from(network.finish(&[power]));
        for engine in [Engine::Native, Engine::Interpreter] {
            let mut runner = model.load(engine, &Options::default()).unwrap();
            for x in bases {
                let found = match runner.run(&[Tensor::new([1], &[x]), exponent.clone()]) {
                    Err(error) if error.is_unpredictable() => None,
                    outputs => Some(outputs.unwrap()[0].ints()[0] as i32),
                };
                assert_eq!(found, y.try_into().ok().and_then(|y| x.checked_pow(y)), "{x}^{y} on {engine:?}");
            }
        }
    }
}

#[test]
fn a_quantized_division_by_zero_is_unpredictable() {
    let mut builder = Builder::default();
    let x = builder.input("x", TensorInfo::new(Encoding::quantized(I8, 0.1, 7), [2])).unwrap();
    let quotient = builder.add(layer(LayerKind::Division), &[x, x]).unwrap();
    builder.output(quotient);
    let graph = builder.finish();
    let model = Model::from(graph.clone());
    assert_eq!(run(&graph, &[Tensor::new([2], &[6i8, 8])]).map(|result| result.ints()), [[17, 17]; 3]);
    for engine in [Engine::Native, Engine::Interpreter] {
        assert!(
            model
                .load(engine, &Options::default())
                .unwrap()
                .run(&[Tensor::new([2], &[6i8, 7])])
                .unwrap_err()
                .is_unpredictable()
        );
    }
}

#[test]
fn integer_arithmetic() {
    use BinaryOperation::*;
    mapping("integer_arithmetic", &[I32], |network| {
        let divisors =
            network.builder.constant("divisors", Tensor::new([4, 1], &[-7, -1, 2, 5]), Quantization::None).unwrap();
        let x = network.input([50]);
        let results = [Add, Sub, Mul, Div, FloorDiv, FloorMod, SqDiff]
            .map(|op| network.add(LayerKind::ElementwiseBinary(op), &[x, divisors]));
        network.add(LayerKind::Stack { axis: 1 }, &results)
    });
}

#[test]
fn floor() {
    mapping("floor", NUMBERS, |network| {
        let x = network.input([3, 37]);
        network.scaled(layer(LayerKind::Floor), &[x], 0.03)
    });
}

#[test]
fn functions_of_one_tensor() {
    mapping("activations", &[F32, I8], |network| {
        use Activation::*;
        let plain = [
            Abs,
            Clamp(Bounds::UNIT),
            HardSwish,
            Sigmoid,
            SoftRelu,
            Square,
            Gelu { approximate: false },
            Gelu { approximate: true },
        ];
        let tuned = [Elu { alpha: 0.7 }, LeakyRelu { alpha: 0.2 }, Linear { a: 2.0, b: -0.5 }, Tanh { a: 1.5, b: 3.0 }];
        let x = network.input([300]);
        each(network, plain.into_iter().chain(tuned).map(LayerKind::Activation), &[x])
    });
    mapping("activations_on_int16", &[I16], |network| {
        use Activation::*;
        let x = network.input([3000]);
        each(
            network,
            [Sigmoid, Tanh { a: 1.0, b: 1.0 }, LeakyRelu { alpha: 0.2 }, Gelu { approximate: false }]
                .map(LayerKind::Activation),
            &[x],
        )
    });
    use UnaryOperation::*;
    for (name, dtypes, operations) in [
        ("unary", &[F32, I8][..], &[Exp, Log, Rsqrt, Sqrt][..]),
        ("unary_on_floats", &[F32], &[Abs, Ceil, Cos, Neg, Round, Sign, Sin]),
        ("unary_on_integers", &[I32], &[Abs, Neg, Sign]),
    ] {
        mapping(name, dtypes, |network| {
            let x = network.input([300]);
            each(network, operations.iter().copied().map(LayerKind::ElementwiseUnary), &[x])
        });
    }
}

/// Both paths read one table, so only an outside value can check it.
#[test]
fn tables_hold_the_codes_of_litert() {
    let cases: [(LayerKind, [i64; 4]); 9] = [
        (LayerKind::Activation(Activation::Clamp(Bounds::RELU6)), [-60, -60, -27, 73]),
        (LayerKind::Activation(Activation::LeakyRelu { alpha: 0.2 }), [-103, -66, -27, 124]),
        (LayerKind::Activation(Activation::HardSwish), [-60, -68, -36, 124]),
        (LayerKind::Activation(Activation::Gelu { approximate: false }), [-60, -63, -30, 124]),
        (LayerKind::Activation(Activation::Elu { alpha: 1.0 }), [-82, -77, -27, 124]),
        (LayerKind::ElementwiseUnary(UnaryOperation::Abs), [127, -29, -27, 124]),
        (LayerKind::ElementwiseUnary(UnaryOperation::Neg), [-128, 11, -30, -127]),
        (LayerKind::ElementwiseUnary(UnaryOperation::Sqrt), [-60, -55, -34, 3]),
        (LayerKind::ElementwiseUnary(UnaryOperation::Rsqrt), [127, 24, -42, -52]),
    ];
    for (kind, expected) in cases {
        let is_root = matches!(kind, LayerKind::ElementwiseUnary(UnaryOperation::Sqrt | UnaryOperation::Rsqrt));
        let mut builder = Builder::default();
        let x = builder.input("x", TensorInfo::new(Encoding::quantized(I8, 0.07, 9), [4])).unwrap();
        let y = builder.add(layer(kind.clone()).encoded(Encoding::quantized(I8, 0.045, -60)), &[x]).unwrap();
        builder.output(y);
        let codes = Tensor::new([4], &if is_root { [9i8, 10, 30, 127] } else { [-128, -11, 30, 127] });
        assert_eq!(run(&builder.finish(), &[codes]).map(|codes| codes.ints()), [expected; 3], "{kind:?}");
    }
}

#[test]
fn logic() {
    mapping("comparisons", &[F32, I8, I16, I32], |network| {
        use Comparison::*;
        let inputs = [network.input([200, 1]), network.input([100])];
        each(network, [Equal, NotEqual, Greater, GreaterOrEqual, Less, LessOrEqual].map(LayerKind::Comparison), &inputs)
    });
    mapping("logical", &[Bool], |network| {
        let inputs = [network.input([9, 1]), network.input([9])];
        let negated = network.add(LayerKind::ElementwiseUnary(UnaryOperation::LogicalNot), &inputs[..1]);
        each(
            network,
            [LogicalOperation::And, LogicalOperation::Or].map(LayerKind::LogicalBinary),
            &[negated, inputs[1]],
        )
    });
    mapping("select", &[F32, U8], |network| {
        let inputs = [
            network.builder.input("condition", TensorInfo::new(Bool, [5, 1])).unwrap(),
            network.input([5, 7]),
            network.input([7]),
        ];
        network.add(LayerKind::Select, &inputs)
    });
    mapping("cast", &[F32, U8, I32, Bool], |network| {
        let x = network.builder.input("x", TensorInfo::new(network.dtype, [100])).unwrap();
        let casts = [F32, I8, U8, I64, Bool]
            .map(|dtype| network.builder.add(layer(LayerKind::Cast).encoded(dtype), &[x]).unwrap());
        casts[1..].iter().for_each(|&cast| network.builder.output(cast));
        casts[0]
    });
}

#[test]
fn quantization() {
    mapping("quantize", &[I8, U8, I16], |network| {
        let x = network.builder.input("x", TensorInfo::new(F32, [300])).unwrap();
        network.scaled(layer(LayerKind::Quantize), &[x], 0.007)
    });
    mapping("requantize", &[I8, U8], |network| {
        let x = network.builder.input("x", TensorInfo::new(Encoding::quantized(U8, 0.02, 99), [300])).unwrap();
        network.scaled(layer(LayerKind::Quantize), &[x], 0.03)
    });
    mapping("dequantize", &[I8, U8, I16], |network| {
        let x = network.input([300]);
        network.add(LayerKind::Dequantize, &[x])
    });
}

#[test]
fn quantize_takes_halves_away_from_zero() {
    let mut builder = Builder::default();
    let x = builder.input("x", TensorInfo::new(F32, [7])).unwrap();
    let codes = builder.add(layer(LayerKind::Quantize).encoded(Encoding::quantized(I8, 0.5, 1)), &[x]).unwrap();
    builder.output(codes);
    let values = Tensor::new([7], &[0.25, 0.25f32.next_down(), -0.25, 1.25, -1.25, 1e30, f32::NEG_INFINITY]);
    assert_eq!(run(&builder.finish(), &[values]).map(|codes| codes.ints()), [[2, 1, 0, 4, -2, 127, -128]; 3]);
}
