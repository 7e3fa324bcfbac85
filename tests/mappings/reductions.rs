//! Layers that combine neighbours or whole axes.

use super::*;

#[test]
fn arg_min_max() {
    for (name, function) in [("arg_min", Extremum::Min), ("arg_max", Extremum::Max)] {
        mapping(name, &[F32, I8, U8, I32, Bool], |network| {
            let (x, axis) = (network.input([3, 21, 19]), network.rng.usize(..3));
            network.builder.add(layer(LayerKind::ArgMinMax { function, axis }).encoded(I64), &[x]).unwrap()
        });
    }
}

#[test]
fn pooling() {
    for (name, algorithm) in [("max_pooling", PoolingAlgorithm::Max), ("average_pooling", PoolingAlgorithm::Average)] {
        mapping(name, ALL_NUMBERS, |network| {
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
        mapping(name, ALL_NUMBERS, |network| {
            let x = network.input([2, 5, 6, 19]);
            network.scaled(layer(LayerKind::Mean(Axes { axes: axes.clone(), keep_dims: false })), &[x], 0.01)
        });
    }
}

#[test]
fn reductions() {
    use ReduceOperation::*;
    for (name, dtypes, operations) in [
        ("reduce", &[F32, I8, I32][..], &[Sum, Max, Min][..]),
        ("product", &[F32], &[Prod]),
        ("any_and_all", &[Bool], &[Max, Min]),
    ] {
        mapping(name, dtypes, |network| {
            let (x, axes) = (network.input([2, 19, 2]), Axes { axes: vec![0, 2], keep_dims: true });
            each(network, operations.iter().map(|&operation| LayerKind::Reduce { operation, axes: axes.clone() }), &[x])
        });
    }
}

#[test]
fn softmax() {
    mapping("softmax", ALL_NUMBERS, |network| {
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
        mapping(name, ALL_NUMBERS, |network| {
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
