//! What the rewrites leave of a graph. `check` compares their result with the layers as they were.

use super::*;

/// The type of each remaining layer, with the names of those that it replaced.
fn rewritten(dtype: DType, build: impl Fn(&mut Network) -> Slot) -> Vec<String> {
    let mut network = Network::new(dtype, 3);
    let output = build(&mut network);
    let model = Model::from(network.finish(&[output]));
    assert_eq!(model.check(&Default::default()).unwrap().difference, None);
    let Model::Layers(graph) = model.optimized() else { unreachable!() };
    let computes = |layer: &Layer| !matches!(layer.kind, LayerKind::Input | LayerKind::Output | LayerKind::Constant(_));
    graph.layers().filter(computes).map(|layer| format!("{}{:?}", layer.kind.name(), layer.replaced)).collect()
}

fn convolve(network: &mut Network, x: Slot, layout: Layout) -> Slot {
    let ([weights, bias], axes) =
        (network.weights([3; 4], 0), [Sliding { stride: 1, dilation: 1, padding: [1, 0] }; 2]);
    network.scaled(
        NewLayer::new("convolution", LayerKind::Convolution2d(Convolution { axes, layout })),
        &[x, weights, bias],
        0.03,
    )
}

#[test]
fn only_a_pad_with_the_zero_point_joins_a_convolution() {
    for (value, expected) in [(9.0, &["Convolution2d[\"y\"]"][..]), (0.0, &["Pad[]", "Convolution2d[]"])] {
        let layers = rewritten(I8, |network| {
            let x = network.input_as(Encoding::quantized(I8, 0.02, 9), [1, 5, 5, 3]);
            let pad = Pad { sides: vec![[0, 0], [1, 2], [0, 1], [0, 0]], mode: PadMode::Constant(Number(value)) };
            let padded = network.add(LayerKind::Pad(pad), &[x]);
            convolve(network, padded, Layout::ChannelsLast)
        });
        assert_eq!(layers, expected);
    }
}

#[test]
fn only_a_float_batch_normalization_joins_a_convolution() {
    let normalized = |network: &mut Network| {
        let (x, layout) = (network.input([1, 5, 5, 3]), Layout::ChannelsLast);
        let statistics = [(); 4].map(|()| network.values(F32, [3], 1..=9)).map(|values| network.constant("c", values));
        let inputs = [&[convolve(network, x, layout)], &statistics[..]].concat();
        network.add(LayerKind::BatchNormalization { epsilon: 1e-3, layout }, &inputs)
    };
    assert_eq!(rewritten(F32, normalized), ["Convolution2d[\"convolution\"]"]);
    assert!(rewritten(I8, normalized).len() > 1);
}

#[test]
fn a_channels_first_network_is_transposed_only_at_its_ends() {
    let layers = rewritten(I8, |network| {
        let x = network.input([1, 3, 6, 7]);
        let x = convolve(network, x, Layout::ChannelsFirst);
        let x = network.add(LayerKind::Activation(Activation::HardSwish), &[x]);
        convolve(network, x, Layout::ChannelsFirst)
    });
    let kinds: Vec<_> = layers.iter().map(|layer| layer.split('[').next().unwrap()).collect();
    assert_eq!(kinds, ["Transpose", "Convolution2d", "Activation", "Convolution2d", "Transpose"]);
}

#[test]
fn layers_on_constants_are_folded_and_reshapes_join() {
    let layers = rewritten(I8, |network| {
        let x = network.input([2, 3]);
        let x = network.add(LayerKind::Reshape { shape: [6].into() }, &[x]);
        let x = network.add(LayerKind::Reshape { shape: [3, 2].into() }, &[x]);
        let (tensor, quantization) = (network.values(I8, [2, 3], -99..=99), network.encoding(0.02).quantization);
        let constant = network.constant("c", Parameter { tensor, quantization });
        let turned = network.add(LayerKind::Transpose { sources: vec![1, 0] }, &[constant]);
        network.add(LayerKind::Addition, &[x, turned])
    });
    assert_eq!(layers, ["Reshape[\"y\"]", "Addition[]"]);
}

#[test]
fn every_layer_that_computes_keeps_its_name() {
    let mut network = Network::new(I8, 3);
    let dense = LayerKind::FullyConnected(FullyConnected { transposed_weights: true, keep_dims: false });
    let mut x = network.input([1, 4]);
    for name in ["first", "second"] {
        let [weights, bias] = network.weights([4, 4], 0);
        x = network.scaled(NewLayer::new(name, dense.clone()), &[x, weights, bias], 0.03);
    }
    let same = network.add(LayerKind::Reshape { shape: [1, 4].into() }, &[x]);
    let graph = Model::from(network.finish(&[same])).lower().unwrap();
    for name in ["first", "second", "y"] {
        let value = graph.main().values.iter().find(|value| value.name == name).expect(name);
        assert_eq!(value.ty.to_string(), "i8[1x4]");
    }
}
