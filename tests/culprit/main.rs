//! `check` finds the layer that is wrong, and blames no other.

mod commands;
mod dumps;
mod graphs;
#[path = "../support/mod.rs"]
mod support;

use std::sync::Arc;

use support::faults::{with_biases_moved, without_names};
use tosakit::DType::{self, F32, I8, I16, U8};
use tosakit::layers::sample::Network;
use tosakit::layers::*;
use tosakit::tosa::{self, Op};
use tosakit::{CheckOptions, CheckReport, Model, Number, Tensor, Verdict};

/// The layers of [`network`] that have a bias.
const WEIGHTED: [&str; 6] = ["stem", "left", "right", "depthwise", "hidden", "logits"];

/// Has a padding that is folded away, twin branches, a residual, reshapes, and a softmax that hides a common shift.
fn network(dtype: DType) -> Graph {
    let mut n = Network::new(dtype, 7);
    let encoding = |scale: f32| match dtype {
        F32 => Encoding::from(F32),
        I16 => Encoding::quantized(I16, scale / 256.0, 0),
        _ => Encoding::quantized(dtype, scale, dtype.lowest() as i32 + 120),
    };
    let add = |n: &mut Network, layer: NewLayer, inputs: &[Slot]| n.builder.add(layer, inputs).unwrap();
    let weighted = |n: &mut Network, layer: NewLayer, x, shape: &[usize], axis| {
        let [weights, bias] = n.weights(shape, axis);
        add(n, layer.encoded(encoding(0.06)), &[x, weights, bias])
    };
    let convolution = |name, bounds| NewLayer::new(name, LayerKind::Convolution2d(Default::default())).clamped(bounds);
    let dense = |name| {
        NewLayer::new(name, LayerKind::FullyConnected(FullyConnected { transposed_weights: true, keep_dims: false }))
    };

    let x = n.input_as(encoding(0.01), [1, 6, 6, 3]);
    let mode = PadMode::Constant(Number(n.builder.graph().info(x).zero().into()));
    let padded = add(
        &mut n,
        NewLayer::new("pad", LayerKind::Pad(Pad { sides: vec![[0, 0], [1, 1], [1, 1], [0, 0]], mode })),
        &[x],
    );
    let stem = weighted(&mut n, convolution("stem", Bounds::RELU), padded, &[8, 3, 3, 3], 0);
    let left = weighted(&mut n, convolution("left", Bounds::RELU6), stem, &[8, 1, 1, 8], 0);
    let right = weighted(&mut n, convolution("right", Bounds::NONE), stem, &[8, 1, 1, 8], 0);
    let sum = add(&mut n, NewLayer::new("sum", LayerKind::Addition).encoded(encoding(0.08)), &[left, right]);
    let depthwise = NewLayer::new("depthwise", LayerKind::DepthwiseConvolution2d(Default::default()));
    let filtered = weighted(&mut n, depthwise, sum, &[1, 5, 5, 8], 3);
    let flat = add(&mut n, NewLayer::new("flat", LayerKind::Reshape { shape: [4, 8].into() }), &[filtered]);
    let hidden = weighted(&mut n, dense("hidden"), flat, &[8, 8], 0);
    let logits = weighted(&mut n, dense("logits"), hidden, &[8, 8], 0);
    let scores = match dtype {
        F32 => Encoding::from(F32),
        I16 => Encoding::quantized(I16, 1.0 / 32768.0, 0),
        _ => Encoding::quantized(dtype, 1.0 / 256.0, dtype.lowest() as i32),
    };
    let softmax = NewLayer::new("scores", LayerKind::Softmax(Softmax { beta: 1.0, axis: 1 })).encoded(scores);
    let output = add(&mut n, softmax, &[logits]);
    n.finish(&[output])
}

fn lowered(graph: &Graph) -> tosa::Graph {
    Arc::unwrap_or_clone(Model::from(graph.clone()).lower().unwrap())
}

fn named_and_not(graph: tosa::Graph) -> [tosa::Graph; 2] {
    [graph.clone(), without_names(graph)]
}

fn check(graph: &Graph, tosa: tosa::Graph, trials: usize) -> CheckReport {
    Model::from(graph.clone()).check(&CheckOptions { tosa: Some(tosa.into()), trials, ..Default::default() }).unwrap()
}

fn with_verdict(report: &CheckReport, verdict: Verdict) -> Vec<&str> {
    report.by_layer.iter().filter(|layer| layer.verdict == verdict).map(|layer| layer.layer.as_str()).collect()
}
