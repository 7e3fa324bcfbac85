//! Layers that move elements.

use super::*;

#[test]
fn movement() {
    mapping("concat", ALL_NUMBERS, |network| {
        let inputs = [network.input([2, 3, 50]), network.input([2, 1, 50])];
        network.add(LayerKind::Concat { axis: 1 }, &inputs)
    });
    mapping("pad", ALL_NUMBERS, |network| {
        let x = network.input([2, 3]);
        network.add(LayerKind::Pad(Pad { sides: vec![[1, 0], [2, 3]], mode: PadMode::Constant(Number(7.0)) }), &[x])
    });
    mapping("reshape", ALL_NUMBERS, |network| {
        let x = network.input([2, 3]);
        network.add(LayerKind::Reshape { shape: [3, 1, 2].into() }, &[x])
    });
}

#[test]
fn rearrangements() {
    let layout = Layout::ChannelsLast;
    let blocks = Blocks { block: vec![2, 2], sides: vec![[1, 1], [0, 2]], layout };
    let region = Region { origin: vec![1, 3, 0, 7], size: [2, 2, 3, 3].into() };
    let nearest = |size| {
        LayerKind::Resize(Resize {
            method: ResizeMethod::NearestNeighbor,
            size,
            align_corners: false,
            half_pixel_centers: true,
            layout,
        })
    };
    let kinds = [
        LayerKind::Transpose { sources: vec![1, 2, 0, 3] },
        LayerKind::Permute { destinations: vec![1, 2, 0, 3] },
        LayerKind::ChannelShuffle { groups: 2, axis: 3 },
        LayerKind::SpaceToDepth { block_size: 2, layout },
        LayerKind::DepthToSpace { block_size: 2, layout },
        LayerKind::SpaceToBatchNd(blocks.clone()),
        LayerKind::BatchToSpaceNd(blocks),
        LayerKind::Slice(Region { origin: vec![1, 0, 2, 3], ..region.clone() }),
        LayerKind::StridedSlice(StridedSlice { region, steps: vec![1, -2, 2, -3], shape: [4, 9].into() }),
        LayerKind::Tile { multiples: vec![1, 2, 1, 3] },
        LayerKind::BroadcastTo { shape: [2, 4, 4, 6, 8].into() },
        LayerKind::ReverseV2 { axes: vec![0, 3] },
        LayerKind::Pad(Pad { sides: vec![[0, 0], [3, 1], [0, 2], [0, 0]], mode: PadMode::Reflect }),
        LayerKind::Pad(Pad { sides: vec![[0, 0], [4, 1], [0, 2], [0, 0]], mode: PadMode::Symmetric }),
        nearest([8, 18]),
        nearest([3, 7]),
    ];
    mapping("rearrangements", &[I8], |network| {
        let x = network.input([4, 4, 6, 8]);
        each(network, kinds.clone(), &[x])
    });
    mapping("splitter", &[U8], |network| {
        let (x, views) = (
            network.input([3, 2]),
            [0, 1].map(|column| Region { origin: vec![0, column], size: [3, 1].into() }).into(),
        );
        let columns = network.builder.add_all(layer(LayerKind::Splitter { views, removed: Some(1) }), &[x]).unwrap();
        network.builder.output(columns[1]);
        columns[0]
    });
}

/// Both paths take these orders from the descriptors, so only known values can check them.
#[test]
fn shuffles_have_the_order_of_their_definitions() {
    let layout = Layout::ChannelsLast;
    let blocks = Blocks { block: vec![2], sides: vec![[0, 0]], layout };
    for (kind, shape, expected) in [
        (LayerKind::Transpose { sources: vec![1, 2, 0] }, &[2, 2, 2][..], [0, 4, 1, 5, 2, 6, 3, 7]),
        (LayerKind::Permute { destinations: vec![1, 2, 0] }, &[2, 2, 2], [0, 2, 4, 6, 1, 3, 5, 7]),
        (LayerKind::ChannelShuffle { groups: 2, axis: 0 }, &[8], [0, 4, 1, 5, 2, 6, 3, 7]),
        (LayerKind::SpaceToDepth { block_size: 2, layout }, &[1, 2, 4, 1], [0, 1, 4, 5, 2, 3, 6, 7]),
        (LayerKind::DepthToSpace { block_size: 2, layout }, &[1, 1, 2, 4], [0, 1, 4, 5, 2, 3, 6, 7]),
        (LayerKind::SpaceToBatchNd(blocks.clone()), &[2, 4, 1], [0, 2, 4, 6, 1, 3, 5, 7]),
        (LayerKind::BatchToSpaceNd(blocks), &[4, 2, 1], [0, 4, 1, 5, 2, 6, 3, 7]),
    ] {
        let mut network = Network::new(I32, 0);
        let x = network.input(shape);
        let y = network.add(kind.clone(), &[x]);
        let results = run(&network.finish(&[y]), &[Tensor::new(shape, &[0, 1, 2, 3, 4, 5, 6, 7])]);
        assert_eq!(results.map(|result| result.ints()), [expected; 3], "{kind:?}");
    }
}

#[test]
fn gathering() {
    for (name, kind) in [("gather", LayerKind::Gather { axis: 2, batch_dims: 1 }), ("gather_nd", LayerKind::GatherNd)] {
        mapping(name, &[F32, Bool], |network| {
            let inputs = [
                network.input([4, 3, 5, 2]),
                network.builder.input("indices", TensorInfo::new(I64, [4, 6, 3])).unwrap(),
            ];
            network.add(kind.clone(), &inputs)
        });
    }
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
