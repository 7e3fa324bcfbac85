//! Each mapping has a snapshot of its TOSA in each type, and agrees with the native workload on seeded parameters.

mod support;

use support::{Network, layer};
use tensor::Window;
use tosakit::DType::{self, Bool, F32, I8, I32, I64, U8};
use tosakit::layers::*;
use tosakit::tosa::verify::Level;
use tosakit::{CheckOptions, Engine, Model, Options, Tensor};

const NUMBERS: &[DType] = &[F32, I8, U8];
const SEEDS: u64 = 12;

fn mapping(name: &str, dtypes: &[DType], build: impl Fn(&mut Network) -> Slot) {
    let mut snapshot = String::new();
    for (&dtype, seed) in dtypes.iter().flat_map(|dtype| (0..SEEDS).map(move |seed| (dtype, seed))) {
        let mut network = Network::new(dtype, seed);
        let output = build(&mut network);
        let model = network.finish(&[output]);
        let graph = model.lower().unwrap();
        assert_eq!(Level::EightK.check(&graph), Ok(()));
        let report = model.check(&CheckOptions { trials: 2, ..Default::default() }).unwrap();
        assert_eq!(report.difference, None, "{name} in {dtype}, seed {seed}:\n{graph}");
        if seed == SEEDS - 1 {
            snapshot += &format!("// {dtype}\n{graph}\n");
        }
    }
    insta::assert_snapshot!(name, snapshot, name);
}

fn run(model: &Model, inputs: &[Tensor]) -> [Tensor; 3] {
    [Engine::Native, Engine::Interpreter, Engine::Reference]
        .map(|engine| model.load(engine, &Options::default()).unwrap().run(inputs).unwrap().remove(0))
}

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
        mapping(&name, NUMBERS, |network| binary(network, operation, [&[5, 1, 33], &[7, 1]]));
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
fn a_quantized_division_by_zero_is_unpredictable() {
    let mut builder = Builder::default();
    let x = builder.input("x", TensorInfo::new(Encoding::quantized(I8, 0.1, 7), [2])).unwrap();
    let quotient = builder.add(layer(LayerKind::Division), &[x, x]).unwrap();
    builder.output(quotient);
    let model = Model::from(builder.finish());
    assert_eq!(run(&model, &[Tensor::new([2], &[6i8, 8])]).map(|result| result.ints()), [[17, 17]; 3]);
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
fn floor() {
    mapping("floor", NUMBERS, |network| {
        let x = network.input([3, 37]);
        network.scaled(layer(LayerKind::Floor), &[x], 0.03)
    });
}

#[test]
fn arg_min_max() {
    for (name, function) in [("arg_min", Extremum::Min), ("arg_max", Extremum::Max)] {
        mapping(name, &[F32, I8, U8, I32, Bool], |network| {
            let (x, axis) = (network.input([3, 21, 19]), network.rng.usize(..3));
            network.builder.add(layer(LayerKind::ArgMinMax { function, axis }).encoded(I64), &[x]).unwrap()
        });
    }
}

fn sliding(network: &mut Network) -> Convolution2d {
    let rng = &mut network.rng;
    let axis =
        |_| Sliding { stride: rng.usize(1..=3), dilation: rng.usize(1..=2), padding: [rng.usize(..3), rng.usize(..3)] };
    Convolution { axes: [0, 1].map(axis), layout: Layout::ChannelsLast }
}

#[test]
fn convolutions() {
    for (name, depth) in [("convolution", 6), ("grouped_convolution", 3)] {
        mapping(name, NUMBERS, |network| {
            let (x, [weights, bias], descriptor) =
                (network.input([2, 9, 8, 6]), network.weights([18, 3, 2, depth], 0), sliding(network));
            network.scaled(
                layer(LayerKind::Convolution2d(descriptor)).clamped(Bounds::RELU6),
                &[x, weights, bias],
                0.04,
            )
        });
    }
    mapping("depthwise_convolution", NUMBERS, |network| {
        let (x, [weights, _], descriptor) =
            (network.input([1, 9, 8, 11]), network.weights([1, 3, 3, 22], 3), sliding(network));
        network.scaled(layer(LayerKind::DepthwiseConvolution2d(descriptor)), &[x, weights], 0.02)
    });
}

#[test]
fn fully_connected() {
    for (name, transposed_weights) in [("fully_connected", true), ("fully_connected_by_columns", false)] {
        mapping(name, NUMBERS, |network| {
            let x = network.input([2, 30, 17]);
            let [weights, bias] =
                if transposed_weights { network.weights([9, 17], 0) } else { network.weights([17, 9], 1) };
            network.scaled(
                layer(LayerKind::FullyConnected(FullyConnected { transposed_weights, keep_dims: true })),
                &[x, weights, bias],
                0.05,
            )
        });
    }
}

/// The sums lie on both sides of every threshold. Tiny factors put some of those out of any multiplier's reach.
#[test]
fn fully_connected_rounds_as_f64_does() {
    let mut patched = 0;
    for output_scale in [2.0, 1024.0, 0.3, 777.7, 3_000_001.0, 5_432_109.0, 7_654_321.0] {
        let (weight_scale, mut builder) = (0.7f32, Builder::default());
        let weight_scale = if output_scale % 2.0 == 0.0 { 1.0 } else { weight_scale };
        let factor = f64::from(weight_scale) / f64::from(output_scale as f32);
        let biases: Vec<i32> = (-128..128).map(|step| ((f64::from(step) - 0.5) / factor) as i32).collect();
        let unit = |scale| Quantization::PerTensor(Affine { scale, zero_point: 0 });
        let inputs = [
            builder.input("x", TensorInfo::new(Encoding::quantized(I8, 1.0, 0), [5, 1])).unwrap(),
            builder.constant("weights", Tensor::new([256, 1], &[1i8; 256]), unit(weight_scale)).unwrap(),
            builder.constant("bias", Tensor::new([256], &biases), Quantization::None).unwrap(),
        ];
        let kind = LayerKind::FullyConnected(FullyConnected { transposed_weights: true, keep_dims: false });
        let output =
            builder.add(layer(kind).encoded(Encoding::quantized(I8, output_scale as f32, 0)), &inputs).unwrap();
        builder.output(output);
        let model = Model::from(builder.finish());
        let sums = (-2..=2).flat_map(|x| biases.iter().map(move |bias| f64::from(bias + x)));
        let expected: Vec<i64> = sums.map(|sum| I8.saturate((sum * factor).round() as i64)).collect();
        for codes in run(&model, &[Tensor::new([5, 1], &[-2i8, -1, 0, 1, 2])]) {
            assert_eq!(codes.ints(), expected, "output scale {output_scale}");
        }
        patched += usize::from(model.lower().unwrap().to_string().contains("select"));
    }
    assert!(patched <= 4, "only tiny factors may need a patch, but {patched} did");
}

#[test]
fn pooling() {
    for (name, algorithm) in [("max_pooling", PoolingAlgorithm::Max), ("average_pooling", PoolingAlgorithm::Average)] {
        mapping(name, NUMBERS, |network| {
            let (x, rng) = (network.input([2, 9, 8, 19]), &mut network.rng);
            let windows = [2, 3].map(|size| Window {
                stride: rng.usize(1..=3),
                before: rng.usize(..size),
                after: rng.usize(..size),
                ..Window::dense(size)
            });
            network.add(LayerKind::Pooling2d(Pooling::new(algorithm, windows)), &[x])
        });
    }
}

#[test]
fn mean() {
    for (name, axes) in [("mean_of_image", vec![1, 2]), ("mean", vec![0, 3])] {
        mapping(name, NUMBERS, |network| {
            let x = network.input([2, 5, 6, 19]);
            network.scaled(layer(LayerKind::Mean(Axes { axes: axes.clone(), keep_dims: false })), &[x], 0.01)
        });
    }
}

#[test]
fn softmax() {
    mapping("softmax", NUMBERS, |network| {
        // Rows of one element make the reciprocal saturate, and long rows make the last shift pass 31.
        let length = [10, 1, 2000][network.rng.usize(..3)];
        let (x, softmax) =
            (network.input([3, length]), Softmax { beta: [1.0, 0.1, 20.0][network.rng.usize(..3)], axis: 1 });
        network.scaled(layer(LayerKind::Softmax(softmax)), &[x], 1.0 / 256.0)
    });
}

#[test]
fn resize() {
    for (name, size) in [("resize_by_two", [8, 66]), ("resize", [7, 13]), ("resize_to_a_sixteenth", [4, 2])] {
        mapping(name, NUMBERS, |network| {
            let (x, mode) = (network.input([2, 4, 33, 5]), network.rng.u8(..3));
            let (method, layout) = (ResizeMethod::Bilinear, Layout::ChannelsLast);
            network.add(
                LayerKind::Resize(Resize {
                    method,
                    size,
                    align_corners: mode == 1,
                    half_pixel_centers: mode == 2,
                    layout,
                }),
                &[x],
            )
        });
    }
}

#[test]
fn movement() {
    mapping("concat", NUMBERS, |network| {
        let inputs = [network.input([2, 3, 50]), network.input([2, 1, 50])];
        network.add(LayerKind::Concat { axis: 1 }, &inputs)
    });
    mapping("pad", NUMBERS, |network| {
        let x = network.input([2, 3]);
        network.add(LayerKind::Pad(Pad { sides: vec![[1, 0], [2, 3]], mode: PadMode::Constant(7.0) }), &[x])
    });
    mapping("reshape", NUMBERS, |network| {
        let x = network.input([2, 3]);
        network.add(LayerKind::Reshape { shape: [3, 1, 2].into() }, &[x])
    });
}

#[test]
fn quantization() {
    mapping("quantize", &[I8, U8], |network| {
        let x = network.builder.input("x", TensorInfo::new(F32, [300])).unwrap();
        network.scaled(layer(LayerKind::Quantize), &[x], 0.007)
    });
    mapping("requantize", &[I8, U8], |network| {
        let x = network.builder.input("x", TensorInfo::new(Encoding::quantized(U8, 0.02, 99), [300])).unwrap();
        network.scaled(layer(LayerKind::Quantize), &[x], 0.03)
    });
    mapping("dequantize", &[I8, U8], |network| {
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
    assert_eq!(run(&builder.finish().into(), &[values]).map(|codes| codes.ints()), [[2, 1, 0, 4, -2, 127, -128]; 3]);
}

#[test]
fn outputs_may_be_inputs_constants_or_repeated() {
    mapping("boundary", &[F32, U8, I64], |network| {
        let x = network.input([3]);
        let constant = network.builder.constant("c", Tensor::new([2], &[1, 2]), Quantization::None).unwrap();
        let y = network.add(LayerKind::Reshape { shape: [1, 3].into() }, &[x]);
        [x, constant, y].into_iter().for_each(|output| network.builder.output(output));
        y
    });
}
