//! The forms that only some targets get. Every other mapping's cases are tried on each target too.

use tosakit::tosa::verify::{Profile, Requirements};
use tosakit::{Error, Target};

use super::*;

const NPUS: [&str; 2] = ["ethos-u55", "ethos-u85"];
const BYTES: &[DType] = &[I8, U8];
const INTEGERS: &[DType] = &[I8, U8, I16];

fn target(text: &str) -> Target {
    text.parse().unwrap()
}

#[track_caller]
fn is_exact(model: &Model, target: Target, case: &str) -> Result<(), Error> {
    let report = model.check(&CheckOptions { target: Some(target), trials: 2, ..Default::default() })?;
    assert_eq!(report.difference, None, "{case} for {target}:\n{}", model.lower_for(target)?);
    Ok(())
}

/// A target gives the same results or refuses. The last two take every integer model, and without double rounding.
pub fn are_exact(model: &Model, general: &tosakit::tosa::Graph, case: &str) {
    let is_integer = !Requirements::of(general).profiles.contains(&Profile::Fp);
    for text in ["ethos-u55", "ethos-u85", "pro-int,pro-fp,int16,variable,controlflow"] {
        if model.lower_for(target(text)).is_ok_and(|graph| *graph == *general) {
            continue;
        }
        match is_exact(model, target(text), case) {
            Err(Error::Unsupported(_)) if text == "ethos-u55" || text == "ethos-u85" && !is_integer => {}
            outcome => outcome.expect(case),
        }
    }
}

/// Both NPUs take the network, with none of the `avoided` operators. The snapshot is of the first type.
fn form(name: &str, dtypes: &[DType], avoided: &[&str], build: impl Fn(&mut Network) -> Slot) {
    let mut snapshot = String::new();
    for (&dtype, seed) in dtypes.iter().flat_map(|dtype| (0..SEEDS).map(move |seed| (dtype, seed))) {
        let mut network = Network::new(dtype, seed);
        let output = build(&mut network);
        let (model, case) = (Model::from(network.finish(&[output])), format!("{name} in {dtype}, seed {seed}"));
        for npu in NPUS {
            is_exact(&model, target(npu), &case).expect(&case);
            let graph = model.lower_for(target(npu)).unwrap();
            assert_located(&model, &graph, &case);
            let is_fine = |operator: &tosakit::tosa::Operator| !avoided.contains(&operator.op.name());
            assert!(graph.main().operators.iter().all(is_fine), "{case} for {npu}:\n{graph}");
            if (dtype, seed) == (dtypes[0], SEEDS - 1) {
                snapshot += &format!("// {npu}\n{graph}\n");
            }
        }
    }
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(format!("npu_{name}"), snapshot);
    });
}

fn codes(network: &mut Network, shape: &[usize], scale: f32) -> Slot {
    let (dtype, quantization) = (network.dtype, network.encoding(scale).quantization);
    let tensor = network.values(dtype, shape, dtype.range());
    network.constant("c", Parameter { tensor, quantization })
}

fn binary(network: &mut Network, operation: BinaryOperation, inputs: [Slot; 2]) -> Slot {
    let bounds = if network.rng.bool() { Bounds::NONE } else { Bounds::RELU };
    network.scaled(layer(LayerKind::ElementwiseBinary(operation)).clamped(bounds), &inputs, 0.04)
}

#[test]
fn functions_of_one_tensor_are_one_table() {
    use BinaryOperation::*;
    form("swish", BYTES, &["MUL"], |network| {
        let x = network.input([3000]);
        let gate = network.scaled(layer(LayerKind::Activation(Activation::Sigmoid)), &[x], 1.0 / 256.0);
        binary(network, Mul, [x, gate])
    });
    form("scalars", BYTES, &["MUL", "ADD", "SUB", "MAXIMUM", "MINIMUM", "CLAMP"], |network| {
        let x = network.input([3000]);
        for operation in [Add, Sub, Mul, SqDiff, Maximum, Minimum] {
            let mut inputs = [x, codes(network, &[1], 0.01)];
            network.rng.shuffle(&mut inputs);
            let first = binary(network, operation, inputs);
            let second = binary(network, operation, [first, x]);
            network.builder.output(second);
        }
        let slope = codes(network, &[], 0.004);
        network.scaled(layer(LayerKind::Prelu), &[x, slope], 0.02)
    });
}

#[test]
fn a_table_with_other_readers_stays() {
    let mut network = Network::new(I8, 1);
    let x = network.input([300]);
    let shared = network.scaled(NewLayer::new("shared", LayerKind::Activation(Activation::HardSwish)), &[x], 0.02);
    let square = binary(&mut network, BinaryOperation::Mul, [shared, shared]);
    let text = Model::from(network.finish(&[shared, square])).lower_for(target("ethos-u85")).unwrap().to_string();
    assert!(text.contains("= table(%shared,"), "{text}");
}

#[test]
fn products_with_zero_points() {
    form("product_by_channel", INTEGERS, &[], |network| {
        let mut inputs = [network.input([1, 9, 7, 5]), codes(network, &[5], 0.01)];
        network.rng.shuffle(&mut inputs);
        binary(network, BinaryOperation::Mul, inputs)
    });
}

#[test]
fn sums_are_exact_on_every_pair_of_codes() {
    let inputs = [1, 256]
        .map(|period| Tensor::from_ints(tosakit::TensorType::new(I8, [1 << 16]), (0..1 << 16).map(|at| at / period)));
    for seed in 0..24 {
        let mut network = Network::new(I8, seed);
        let operation = [BinaryOperation::Add, BinaryOperation::Sub, BinaryOperation::SqDiff][seed as usize % 3];
        let zero_points = [network.rng.i32(-128..128), network.rng.i32(-128..128)];
        let scale = 0.01 + 0.02 * network.rng.f32();
        let slots = zero_points.map(|own| network.input_as(Encoding::quantized(I8, scale, own), [1 << 16]));
        let output = binary(&mut network, operation, slots);
        let model = Model::from(network.finish(&[output]));
        let options =
            CheckOptions { target: Some(target("ethos-u55")), inputs: vec![inputs.to_vec()], ..Default::default() };
        assert_eq!(model.check(&options).unwrap().difference, None, "seed {seed}");
        assert_ne!(model.lower_for(target("ethos-u55")).unwrap(), model.lower().unwrap(), "seed {seed}");
    }
}

#[test]
fn rectifiers() {
    form("prelu", INTEGERS, &["SELECT"], |network| {
        let inputs = [network.input([1, 9, 17, 5]), codes(network, &[1, 1, 5], 0.004)];
        network.scaled(layer(LayerKind::Prelu), &inputs, 0.02)
    });
    form("leaky_relu", &[I16], &["SELECT"], |network| {
        let (x, alpha) = (network.input([999]), network.rng.f32() * 2.0 - 0.7);
        network.scaled(layer(LayerKind::Activation(Activation::LeakyRelu { alpha })), &[x], 0.02)
    });
}

#[test]
fn strides_that_leave_a_row_need_no_slice() {
    let halving = Convolution2d { axes: [Sliding { stride: 2, ..Default::default() }; 2], ..Default::default() };
    form("strided_pointwise", BYTES, &[], |network| {
        let width = network.rng.usize(7..=8);
        let (x, [weights, bias]) = (network.input([1, 6, width, 5]), network.weights([7, 1, 1, 5], 0));
        network.scaled(layer(LayerKind::Convolution2d(halving)), &[x, weights, bias], 0.02)
    });
    form("strided_depthwise", INTEGERS, &["SLICE"], |network| {
        let width = network.rng.usize(7..=8);
        let (x, [weights, bias]) = (network.input([1, 6, width, 5]), network.weights([1, 3, 3, 10], 3));
        network.scaled(layer(LayerKind::DepthwiseConvolution2d(halving)), &[x, weights, bias], 0.02)
    });
    form("strided_slice", INTEGERS, &["PAD"], |network| {
        let (x, steps) = (network.input([2, 9, 11, 5]), vec![1, 2, network.rng.isize(1..=3), 1]);
        let region = Region { origin: vec![0, 1, 0, 1], size: [2, 4, 3, 4].into() };
        network.add(LayerKind::StridedSlice(StridedSlice { region, steps, shape: [2, 4, 3, 4].into() }), &[x])
    });
}

#[test]
fn a_transposed_convolution_is_its_phases() {
    form("transposed_convolution", INTEGERS, &["TRANSPOSE_CONV2D"], |network| {
        let [extents, kernel] = [(); 2].map(|()| [network.rng.usize(1..=5), network.rng.usize(1..=5)]);
        let x = network.input([2, extents[0], extents[1], 3]);
        let ([weights, bias], rng) = (network.weights([4, kernel[0], kernel[1], 3], 0), &mut network.rng);
        let axes = kernel.map(|taps| Sliding {
            stride: rng.usize(1..=4),
            dilation: 1,
            padding: [rng.usize(..=taps / 2), rng.usize(..taps.div_ceil(2))],
        });
        let size = [0, 1].map(|axis| {
            let reach = (extents[axis] - 1) * axes[axis].stride + kernel[axis] - axes[axis].padding[0];
            reach + rng.usize(..axes[axis].stride) - axes[axis].padding[1]
        });
        let descriptor = TransposeConvolution2d { convolution: Convolution { axes, ..Default::default() }, size };
        network.scaled(layer(LayerKind::TransposeConvolution2d(descriptor)), &[x, weights, bias], 0.03)
    });
}

#[test]
fn resizes_by_whole_factors() {
    for (name, method, factors) in
        [("bilinear", ResizeMethod::Bilinear, [1, 2, 4, 8]), ("nearest", ResizeMethod::NearestNeighbor, [1, 2, 3, 5])]
    {
        form(name, BYTES, &["GATHER"], |network| {
            let (x, rng) = (network.input([2, 3, 5, 3]), &mut network.rng);
            let mode = rng.u8(..if method == ResizeMethod::Bilinear { 3 } else { 2 });
            let ends = usize::from(mode == 2);
            let size = [3, 5].map(|extent| (extent - ends) * factors[rng.usize(..4)] + ends);
            let (half_pixel_centers, align_corners, layout) = (mode == 1, mode == 2, Layout::ChannelsLast);
            network.add(LayerKind::Resize(Resize { method, size, align_corners, half_pixel_centers, layout }), &[x])
        });
    }
}

#[test]
fn sums_over_neighbouring_axes_are_convolutions() {
    form("mean", BYTES, &["REDUCE_SUM"], |network| {
        let (x, first) = (network.input([2, 3, 4, 5, 6]), network.rng.usize(..4));
        let axes = Axes { axes: (first..=network.rng.usize(first..4)).collect(), keep_dims: network.rng.bool() };
        network.scaled(layer(LayerKind::Mean(axes)), &[x], 0.01)
    });
}

/// Rows of up to 511 take the short way to their last shift.
#[test]
fn softmax() {
    for (name, wider) in [("softmax", None), ("softmax_to_int16", Some(I16))] {
        form(name, &[I8], &["SELECT", "GATHER"], |network| {
            let shape = [[1, 1, 1, 12], [1, 4, 5, 9], [3, 2, 4, 1], [1, 1, 16, 511], [1, 1, 2, 512], [1, 1, 1, 4000]];
            let shape = network.rng.choice(shape).unwrap();
            let (x, beta, axis) = (network.input(shape), [1.0, 0.1, 20.0][network.rng.usize(..3)], 3);
            let dtype = wider.unwrap_or(I8);
            let shares = Encoding::quantized(dtype, 0.5f32.powi(dtype.bits() as i32), dtype.lowest() as i32);
            network.builder.add(layer(LayerKind::Softmax(Softmax { beta, axis })).encoded(shares), &[x]).unwrap()
        });
    }
}

#[test]
fn the_ethos_u55_needs_no_logic_for_16_bit_layers() {
    form("logic", &[I16], &[], |network| {
        let (x, [weights, bias]) = (network.input([99, 7]), network.weights([3, 7], 0));
        let tanh = Activation::Tanh { a: 1.0, b: 1.0 };
        for function in [Activation::Sigmoid, tanh] {
            let loud = network.input_as(Encoding::quantized(I16, 1.0 / 2048.0, 0), [999]);
            let unit = Encoding::quantized(I16, 1.0 / 32768.0, 0);
            let output = network.builder.add(layer(LayerKind::Activation(function)).encoded(unit), &[loud]).unwrap();
            network.builder.output(output);
        }
        let dense = LayerKind::FullyConnected(FullyConnected { transposed_weights: true, keep_dims: false });
        network.scaled(layer(dense), &[x, weights, bias], 0.05)
    });
}

/// With many thresholds in reach and a tiny factor, no multiplier gets them all right.
#[test]
fn a_fully_connected_is_patched_on_every_target() {
    let (depth, weight_scale, output_scale) = (2048, 0.7f32, 177_369.0f32);
    let factor = f64::from(weight_scale) / f64::from(output_scale);
    let sums: Vec<i64> = (-120..120).map(|step| ((f64::from(step) - 0.5) / factor).round() as i64).collect();
    // The first weight is 1 and the others are 127.
    let row = |&sum: &i64| {
        let (rest, whole) = (sum.rem_euclid(127), sum.div_euclid(127));
        std::iter::once(rest).chain((0..depth - 1).map(move |at| (whole + at).div_euclid(depth - 1)))
    };
    let x = Tensor::from_ints(tosakit::TensorType::new(I8, [sums.len(), depth as usize]), sums.iter().flat_map(row));
    let weights = Tensor::new([1, depth as usize], &[vec![1i8], vec![127; depth as usize - 1]].concat());
    let quantization = Encoding::quantized(I8, weight_scale, 0).quantization;
    let mut network = Network::new(I8, 0);
    let inputs = [
        network.input_as(Encoding::quantized(I8, 1.0, 0), x.shape()),
        network.constant("weights", Parameter { tensor: weights, quantization }),
    ];
    let dense = layer(LayerKind::FullyConnected(FullyConnected { transposed_weights: true, keep_dims: false }));
    let output = network.builder.add(dense.encoded(Encoding::quantized(I8, output_scale, 0)), &inputs).unwrap();
    let model = Model::from(network.finish(&[output]));
    assert!(model.lower().unwrap().to_string().contains("select"));
    let expected: Vec<i64> = sums.iter().map(|&sum| (sum as f64 * factor).round() as i64).collect();
    for target in [None, Some(target("ethos-u55"))] {
        let mut runner = model.load_for(target, Engine::Interpreter, &Options::default()).unwrap();
        assert_eq!(runner.run(std::slice::from_ref(&x)).unwrap()[0].ints(), expected);
    }
}

#[test]
fn every_layer_beyond_a_target_is_listed_with_its_reason() {
    let mut network = Network::new(I8, 0);
    let (x, short) = (network.input([4]), network.input_as(Encoding::quantized(I16, 0.1, 0), [4]));
    let mut add = |layer: NewLayer, inputs: &[Slot]| network.builder.add(layer, inputs).unwrap();
    let outputs = [
        add(NewLayer::new("real", LayerKind::Dequantize).encoded(F32), &[x]),
        add(NewLayer::new("fine", LayerKind::Activation(Activation::HardSwish)), &[x]),
        add(NewLayer::new("less", LayerKind::Comparison(Comparison::Less)), &[x, x]),
        add(NewLayer::new("pair", LayerKind::Concat { axis: 0 }), &[short, short]),
        add(NewLayer::new("deep", LayerKind::Reshape { shape: [1, 1, 1, 1, 1, 1, 4].into() }), &[x]),
    ];
    let model = Model::from(network.finish(&outputs));
    let refused = |text| match model.lower_for(target(text)) {
        Err(Error::Unsupported(refusals)) => Vec::from_iter(refusals.0.iter().map(Refusal::to_string)),
        other => other.map(|_| Vec::new()).unwrap(),
    };
    let [real, less, pair, deep] = [
        "\"real\" (Dequantize): beyond the target: CAST needs PRO-FP for f32",
        "\"less\" (Comparison): beyond the target: GREATER is not one of the NPU's operators",
        "\"pair\" (Concat): beyond the target: CONCAT needs EXT-INT16",
        "\"deep\" (Reshape): beyond the target: RESHAPE i8[1x1x1x1x1x1x4] has a rank over 6",
    ];
    assert_eq!(refused("ethos-u55"), [real, less, deep]);
    assert_eq!(refused("ethos-u85"), [real, deep]);
    assert_eq!(refused("pro-int,pro-fp,none"), [pair]);
    assert_eq!(refused("PRO-INT, PRO-FP, EXT-INT16, none"), [""; 0]);
}
