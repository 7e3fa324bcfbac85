//! `.armnn` files that are written from the sample networks.

mod support;

use support::armnn;
use tosakit::layers::{LayerKind, sample};
use tosakit::{DType, Engine, Error, Model};

fn open(file: &[u8]) -> Result<Model, Error> {
    Model::from_bytes(file, &Default::default())
}

#[test]
fn layers_are_imported_with_their_shapes() {
    let outputs =
        |model: Model| Ok::<_, Error>(model.load(Engine::Interpreter, &Default::default())?.outputs().to_vec());
    // The file does not keep the sample's own slice.
    for name in LayerKind::NAMES.iter().filter(|&&name| name != "StridedSlice") {
        let Some(graph) = sample::of_layer(name, DType::F32, 0) else { continue };
        if let (Some(file), Ok(expected)) = (armnn::write(&graph, true), outputs(graph.into())) {
            let found = open(&file).and_then(outputs).expect(name);
            assert!(found.iter().map(|port| &port.ty).eq(expected.iter().map(|port| &port.ty)), "{name}");
        }
    }
}

/// The verifier does not look at a layer of a type that it does not know, so nothing else may.
#[test]
fn a_layer_of_an_unknown_type_may_point_anywhere() {
    let mut file = armnn::write(&sample::of_layer("Floor", DType::F32, 0).unwrap(), true).unwrap();
    let layer = schemas::armnn::root_as_graph(&file).unwrap().layers().unwrap().get(1)._tab;
    let fields = [schemas::armnn::AnyLayer::VT_LAYER_TYPE, schemas::armnn::AnyLayer::VT_LAYER];
    let [ty, offset] = fields.map(|field| layer.loc() + usize::from(layer.vtable().get(field)));
    file[offset..][..4].fill(0x7c);
    for unknown in [0, 200] {
        file[ty] = unknown;
        assert_eq!(open(&file).unwrap_err().to_string(), format!("layer type {unknown} is unknown"));
    }
}
