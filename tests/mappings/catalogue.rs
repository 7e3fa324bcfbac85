//! Every type of layer, in every element type that the table of supported layers gives it.

use tosakit::KindSupport;

use super::*;

#[test]
fn every_layer_is_lowered_as_it_runs_natively() {
    for KindSupport { kind, dtypes } in KindSupport::all() {
        assert_eq!(dtypes.is_empty(), matches!(kind, "PreCompiled" | "StandIn"), "{kind}");
        if !dtypes.is_empty() {
            mapping_of_graphs(&format!("layer_{kind}"), &dtypes, 6, |dtype, seed| {
                sample::of_layer(kind, dtype, seed).expect(kind)
            });
        }
    }
}

#[test]
fn every_layer_survives_json() {
    for (name, dtype) in LayerKind::NAMES.iter().flat_map(|name| KindSupport::DTYPES.map(|dtype| (name, dtype))) {
        if let Some(graph) = sample::of_layer(name, dtype, 1) {
            let text = json::write(&graph);
            let read = json::read(text.as_bytes()).expect(name);
            assert_eq!(json::write(&read), text);
            assert!(
                graph.layers().all(|layer| read
                    .layers()
                    .any(|same| (same.name, same.kind, same.outputs) == (layer.name, layer.kind, layer.outputs))),
                "{text}"
            );
        }
    }
}

#[test]
fn a_stand_in_is_lowered_only_on_request_and_runs_a_registered_function() {
    let model = Model::from(sample::of_layer("StandIn", F32, 0).unwrap());
    assert!(model.lower().unwrap_err().to_string().contains("\"y\""));
    let mut lowering = tosakit::LowerOptions::default();
    lowering.custom_operators = true;
    assert!(model.lower_with(lowering).unwrap().to_string().contains("custom"));

    let mut options = Options::default();
    options.register("sample", "unknown", |inputs, attributes, _| {
        let sums = inputs[0].floats().into_iter().map(|value| value + f64::from(attributes[0]));
        Ok(vec![Tensor::from_floats(inputs[0].ty().clone(), sums)])
    });
    for engine in [Engine::Native, Engine::Interpreter] {
        let outputs = model.load(engine, &options).unwrap().run(&[Tensor::new([2, 3], &[2f32; 6])]).unwrap();
        assert_eq!(outputs[0].floats(), [3.0; 6]);
    }
}
