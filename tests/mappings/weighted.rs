//! Convolutions and matrix products.

use super::*;

fn sliding(network: &mut Network) -> Convolution2d {
    let rng = &mut network.rng;
    let axis =
        |_| Sliding { stride: rng.usize(1..=3), dilation: rng.usize(1..=2), padding: [rng.usize(..3), rng.usize(..3)] };
    Convolution { axes: [0, 1].map(axis), layout: Layout::ChannelsLast }
}

#[test]
fn convolutions() {
    for (name, depth) in [("convolution", 6), ("grouped_convolution", 3)] {
        mapping(name, ALL_NUMBERS, |network| {
            let (x, [weights, bias], descriptor) =
                (network.input([2, 9, 8, 6]), network.weights([18, 3, 2, depth], 0), sliding(network));
            network.scaled(
                layer(LayerKind::Convolution2d(descriptor)).clamped(Bounds::RELU6),
                &[x, weights, bias],
                0.04,
            )
        });
    }
    mapping("depthwise_convolution", ALL_NUMBERS, |network| {
        let (x, [weights, _], descriptor) =
            (network.input([1, 9, 8, 11]), network.weights([1, 3, 3, 22], 3), sliding(network));
        network.scaled(layer(LayerKind::DepthwiseConvolution2d(descriptor)), &[x, weights], 0.02)
    });
}

#[test]
fn transposed_convolution() {
    mapping("transposed_convolution", ALL_NUMBERS, |network| {
        let (x, [weights, bias], rng) =
            (network.input([1, 4, 4, 5]), network.weights([7, 3, 3, 5], 0), &mut network.rng);
        let axes = [(); 2].map(|()| Sliding {
            stride: rng.usize(1..=4),
            dilation: 1,
            padding: [rng.usize(..2), rng.usize(..2)],
        });
        let size = axes.map(|axis| 3 * axis.stride + 3 - axis.padding[0] - axis.padding[1] + rng.usize(..axis.stride));
        let descriptor =
            TransposeConvolution2d { convolution: Convolution { axes, layout: Layout::ChannelsLast }, size };
        network.scaled(layer(LayerKind::TransposeConvolution2d(descriptor)), &[x, weights, bias], 0.03)
    });
}

#[test]
fn fully_connected() {
    for (name, transposed_weights) in [("fully_connected", true), ("fully_connected_by_columns", false)] {
        mapping(name, ALL_NUMBERS, |network| {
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
        let graph = builder.finish();
        let model = Model::from(graph.clone());
        let sums = (-2..=2).flat_map(|x| biases.iter().map(move |bias| f64::from(bias + x)));
        let expected: Vec<i64> = sums.map(|sum| I8.saturate((sum * factor).round() as i64)).collect();
        for codes in run(&graph, &[Tensor::new([5, 1], &[-2i8, -1, 0, 1, 2])]) {
            assert_eq!(codes.ints(), expected, "output scale {output_scale}");
        }
        patched += usize::from(model.lower().unwrap().to_string().contains("select"));
    }
    assert!(patched <= 4, "only tiny factors may need a patch, but {patched} did");
}

#[test]
fn batch_matmul() {
    mapping("batch_matmul", &[F32, I8], |network| {
        let inputs = [network.input([2, 1, 9, 13]), network.input([3, 17, 13])];
        network.scaled(
            layer(LayerKind::BatchMatMul(BatchMatMul { forms: [MatrixForm::Plain, MatrixForm::Transposed] })),
            &inputs,
            0.2,
        )
    });
}
