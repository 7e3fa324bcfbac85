//! Against a TOSA graph, with and without the layers' names.

use tosakit::{Engine, KindSupport, Options};

use super::*;

/// The operator of a layer that has this name.
fn operator<'a>(graph: &'a mut tosa::Graph, layer: &str, name: &str) -> &'a mut Op {
    let mut operators = graph.regions[0].operators.iter_mut();
    &mut operators.find(|own| own.location.as_deref() == Some(layer) && own.op.name() == name).unwrap().op
}

#[test]
fn a_moved_bias_is_pinned_on_its_layer_alone() {
    for dtype in [I8, U8, I16, F32] {
        let graph = network(dtype);
        for (layer, steps) in WEIGHTED.into_iter().zip([3.0, -3.0].into_iter().cycle()) {
            for tosa in named_and_not(lowered(&with_biases_moved(&graph, &[layer], steps))) {
                let report = check(&graph, tosa, 2);
                assert_eq!(report.first_difference.as_deref(), Some(layer), "{dtype}");
                assert_eq!(with_verdict(&report, Verdict::Wrong), [layer], "{dtype}");
                assert_eq!(with_verdict(&report, Verdict::Unmatched), ["pad"], "{dtype} {layer}");
            }
        }
    }
}

#[test]
fn every_wrong_layer_is_told_from_those_that_inherit() {
    let graph = network(I8);
    // 100 steps leave nothing after them recognizable.
    for steps in [1.0, 100.0] {
        for tosa in named_and_not(lowered(&with_biases_moved(&graph, &["right", "hidden"], steps))) {
            let report = check(&graph, tosa, 2);
            assert_eq!(with_verdict(&report, Verdict::Equal), ["stem", "left"]);
            assert_eq!(with_verdict(&report, Verdict::Wrong), ["right", "hidden"]);
            assert_eq!(with_verdict(&report, Verdict::Inherits), ["sum", "depthwise", "flat", "logits", "scores"]);
            for layer in &report.by_layer {
                assert_eq!(layer.own_error > 0.0, layer.verdict == Verdict::Wrong);
                assert_eq!(layer.relative_error > 0.0, matches!(layer.verdict, Verdict::Wrong | Verdict::Inherits));
            }
        }
    }
    let all = check(&graph, without_names(lowered(&with_biases_moved(&graph, &WEIGHTED, 1.0))), 2);
    assert_eq!(with_verdict(&all, Verdict::Wrong), WEIGHTED);
}

#[test]
fn a_difference_has_its_operators_and_its_first_element() {
    let (graph, wrong) = (network(I8), with_biases_moved(&network(I8), &["stem"], 3.0));
    let difference = check(&graph, without_names(lowered(&wrong)), 2).difference.unwrap();
    let operators: Vec<_> = difference.operators.iter().map(|own| own.split(' ').next().unwrap()).collect();
    assert_eq!((operators, difference.unmatched), (vec!["CONV2D", "RESCALE", "CLAMP"], vec!["pad".into()]));
    assert_eq!(difference.input, "seed 1");

    let [right, wrong] = [graph, wrong].map(|graph| {
        let model = Model::from(graph);
        let mut runner = model.load_observed(None, Engine::Native, &Options::default()).unwrap();
        let position = 1 + runner.observed().position(|port| port.name == "stem").unwrap();
        runner.run(&model.seeded_inputs(1)).unwrap().remove(position)
    });
    let first = right.shape().offset(&difference.index);
    let gaps: Vec<i64> = right.ints().iter().zip(wrong.ints()).map(|(a, b)| (a - b).abs()).collect();
    assert_eq!(gaps.iter().position(|&gap| gap > 0), Some(first));
    assert_eq!((difference.native, difference.tosa), (right.floats()[first], wrong.floats()[first]));
    assert_eq!(difference.differing, gaps.iter().filter(|&&gap| gap > 0).count());
    assert_eq!(difference.largest, *gaps.iter().max().unwrap() as f64);
}

#[test]
fn no_right_layer_of_any_type_is_blamed_without_names() {
    for KindSupport { kind, dtypes } in KindSupport::all() {
        for (dtype, seed) in dtypes.into_iter().zip(0..) {
            let graph = sample::of_layer(kind, dtype, seed).unwrap();
            assert_eq!(check(&graph, without_names(lowered(&graph)), 2).difference, None, "{kind} in {dtype}");
        }
    }
}

#[test]
fn a_rounding_that_is_seldom_wrong_is_found() {
    let graph = network(I8);
    let mut tosa = lowered(&graph);
    let Op::Rescale(rescale) = operator(&mut tosa, "logits", "RESCALE") else { unreachable!() };
    rescale.rounding_mode = tosa::RoundingMode::Double;
    for tosa in named_and_not(tosa) {
        let report = check(&graph, tosa, CheckOptions::default().trials);
        assert_eq!(with_verdict(&report, Verdict::Wrong), ["logits"]);
        let logits = report.by_layer.iter().find(|layer| layer.layer == "logits").unwrap();
        assert!(logits.own_error == 1.0 && logits.wrong_trials < report.trials / 2, "{logits:?}");
    }
}

#[test]
fn a_wrong_clamp_belongs_to_its_layer_although_the_tensor_before_it_is_right() {
    let mut n = Network::new(I8, 1);
    let x = n.input_as(Encoding::quantized(I8, 0.01, 0), [1, 4, 4, 4]);
    let output = ["first", "second"].into_iter().fold(x, |x, name| {
        let [weights, bias] = n.weights([4, 1, 1, 4], 0);
        let layer = NewLayer::new(name, LayerKind::Convolution2d(Default::default()));
        let layer = layer.clamped(Bounds { min: -100.0, max: 6.0 }).encoded(Encoding::quantized(I8, 0.05, 0));
        n.builder.add(layer, &[x, weights, bias]).unwrap()
    });
    let graph = n.finish(&[output]);
    let mut tosa = lowered(&graph);
    let Op::Clamp { max, .. } = operator(&mut tosa, "first", "CLAMP") else { unreachable!() };
    *max = 5.0;
    assert_eq!(with_verdict(&check(&graph, without_names(tosa), 2), Verdict::Wrong), ["first"]);
}

/// `sum` adds up 256 inputs, so only an extreme input takes it near `limit`, where `held` holds it.
fn held_sum(limit: f32) -> Graph {
    let mut n = Network::new(I8, 1);
    let x = n.input_as(Encoding::quantized(I8, 1.0, 0), [1, 256]);
    let mean = NewLayer::new("sum", LayerKind::Mean(Axes { axes: vec![1], keep_dims: true }));
    let sum = n.builder.add(mean, &[x]).unwrap();
    let reshape = NewLayer::new("held", LayerKind::Reshape { shape: [1].into() });
    let held = n.builder.add(reshape.clamped(Bounds { min: -limit, max: limit }), &[sum]).unwrap();
    let output = n.scaled(NewLayer::new("twice", LayerKind::Addition), &[held, held], 2.0);
    n.finish(&[output])
}

#[test]
fn extreme_inputs_show_what_random_ones_do_not() {
    for tosa in named_and_not(lowered(&held_sum(101.0))) {
        let difference = check(&held_sum(100.0), tosa, 20).difference.unwrap();
        assert_eq!((difference.layer.as_str(), difference.input.as_str()), ("held", "the lowest values"));
    }
}

#[test]
fn tensors_that_only_later_inputs_tell_apart_raise_no_alarm() {
    let graph = held_sum(100.0);
    let report = check(&graph, without_names(lowered(&graph)), 4);
    assert_eq!(with_verdict(&report, Verdict::Equal), ["sum", "held", "twice"]);
}

#[test]
fn a_layer_that_the_producer_fused_is_not_called_wrong() {
    let build = |is_fused: bool| {
        let mut n = Network::new(F32, 1);
        let x = n.input([1, 4, 4, 4]);
        let convolve = |n: &mut Network, name, bounds, x| {
            let [weights, bias] = n.weights([4, 1, 1, 4], 0);
            let layer = NewLayer::new(name, LayerKind::Convolution2d(Default::default())).clamped(bounds);
            n.builder.add(layer, &[x, weights, bias]).unwrap()
        };
        let first = convolve(&mut n, "first", Bounds::NONE, x);
        let mut scale = |name, x, factor: f32| {
            let factor = n.constant("factor", Tensor::new([1], &[factor]));
            n.builder.add(NewLayer::new(name, LayerKind::Multiplication), &[x, factor]).unwrap()
        };
        let more = if is_fused { first } else { scale("more", first, 1.125) };
        let most = scale("most", more, if is_fused { 1.125 * 1.0625 } else { 1.0625 });
        let output = convolve(&mut n, "last", Bounds::RELU, most);
        n.finish(&[output])
    };
    let report = check(&build(false), without_names(lowered(&build(true))), 2);
    assert_eq!((with_verdict(&report, Verdict::Unmatched), &report.difference), (vec!["more"], &None));
}

#[test]
fn state_inherits_from_the_layer_that_spoils_it() {
    let mut n = Network::new(F32, 1);
    let x = n.input([1, 8]);
    let variable = Variable { name: "state".into(), initial: Parameter::zeros(&TensorInfo::new(F32, [1, 8])) };
    let state = n.builder.add(NewLayer::new("read", LayerKind::ReadVariable(variable.clone())), &[]).unwrap();
    let mixed = n.builder.add(NewLayer::new("mixed", LayerKind::Addition), &[x, state]).unwrap();
    let next = ["inner", "next"].into_iter().fold(mixed, |x, name| {
        let [weights, bias] = n.weights([8, 8], 0);
        let kind = LayerKind::FullyConnected(FullyConnected { transposed_weights: true, keep_dims: false });
        n.builder.add(NewLayer::new(name, kind).clamped(Bounds::UNIT), &[x, weights, bias]).unwrap()
    });
    n.builder.add_all(NewLayer::new("keep", LayerKind::AssignVariable(variable)), &[next]).unwrap();
    let graph = n.finish(&[next]);
    assert_eq!(check(&graph, without_names(lowered(&graph)), 3).difference, None);
    for tosa in named_and_not(lowered(&with_biases_moved(&graph, &["inner"], 3.0))) {
        let report = check(&graph, tosa, 3);
        assert_eq!(with_verdict(&report, Verdict::Wrong), ["inner"]);
        assert!(with_verdict(&report, Verdict::Inherits).contains(&"mixed"));
    }
}

#[test]
fn a_reproduction_gives_both_outputs_again() {
    for (dtype, layer) in [(I8, "stem"), (U8, "stem"), (U8, "hidden"), (I16, "logits"), (F32, "left")] {
        let graph = network(dtype);
        for tosa in named_and_not(lowered(&with_biases_moved(&graph, &[layer], 3.0))) {
            let case = check(&graph, tosa, 1).reproduction.unwrap();
            let (layers, tosa) = (Model::from(case.layers.clone()), case.tosa.unwrap());
            let run = |model: &Model, engine, inputs: &[Tensor]| {
                model.load(engine, &Options::default()).unwrap().run(inputs).unwrap().remove(0)
            };
            let signless = |tensor: &Tensor| if dtype == U8 { tensor.reinterpreted(I8) } else { tensor.clone() };
            assert_eq!(run(&layers, Engine::Native, &case.inputs), case.native);
            let found = run(&Model::from(tosa.clone()), Engine::Interpreter, &[signless(&case.inputs[0])]);
            assert_eq!(found, signless(&case.found), "{layer} in {dtype}");

            let options = CheckOptions { tosa: Some(tosa.into()), inputs: vec![case.inputs], ..Default::default() };
            let report = layers.check(&options).unwrap();
            assert_eq!(
                (report.first_difference.as_deref(), report.layers),
                (Some(layer), 1 + usize::from(layer == "stem"))
            );
        }
    }
}

#[test]
fn a_long_chain_without_names_is_searched_in_one_pass() {
    let mut n = Network::new(I8, 1);
    let x = n.input_as(Encoding::quantized(I8, 1.0, 0), [1, 4]);
    let affine = Quantization::PerTensor(Affine { scale: 1.0, zero_point: 0 });
    let rotation = Tensor::new([4, 4], &[0i8, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 1, 0, 0, 0]);
    let weights = n.constant("weights", Parameter { tensor: rotation, quantization: affine });
    let bias = n.constant("bias", Tensor::new([4], &[0; 4]));
    let output = (0..1000).fold(x, |x, index| {
        let kind = LayerKind::FullyConnected(FullyConnected { transposed_weights: true, keep_dims: false });
        let layer = NewLayer::new(&format!("step {index}"), kind).encoded(Encoding::quantized(I8, 1.0, 0));
        n.builder.add(layer, &[x, weights, bias]).unwrap()
    });
    let graph = n.finish(&[output]);
    let report = check(&graph, without_names(lowered(&with_biases_moved(&graph, &["step 500"], 3.0))), 2);
    assert_eq!((with_verdict(&report, Verdict::Wrong), report.layers_compared), (vec!["step 500"], 1000));
}

#[test]
fn the_reader_of_a_wrong_uint8_output_only_inherits() {
    let mut n = Network::new(U8, 1);
    let x = n.input_as(Encoding::quantized(U8, 0.01, 128), [1, 4, 4, 4]);
    let mut convolve = |name, x| {
        let ([weights, bias], layer) = (n.weights([4, 1, 1, 4], 0), LayerKind::Convolution2d(Default::default()));
        n.builder
            .add(NewLayer::new(name, layer).encoded(Encoding::quantized(U8, 0.02, 128)), &[x, weights, bias])
            .unwrap()
    };
    let first = convolve("first", x);
    let second = convolve("second", first);
    let graph = n.finish(&[first, second]);
    for tosa in named_and_not(lowered(&with_biases_moved(&graph, &["first"], 3.0))) {
        let report = check(&graph, tosa, 2);
        assert_eq!([Verdict::Wrong, Verdict::Inherits].map(|own| with_verdict(&report, own)), [["first"], ["second"]]);
    }
}

#[test]
fn a_wrong_layer_is_found_although_later_tensors_are_nearer_in_value() {
    let build = |eleventh: i32| {
        let mut n = Network::new(DType::I32, 1);
        let x = n.input([8]);
        let output = (0..40).fold(x, |x, index| {
            let step = n.constant("step", Tensor::new([1], &[if index == 10 { eleventh } else { [1, -1][index % 2] }]));
            n.builder.add(NewLayer::new(&format!("sum {index}"), LayerKind::Addition), &[x, step]).unwrap()
        });
        n.finish(&[output])
    };
    let report = check(&build(1), without_names(lowered(&build(4))), 2);
    assert_eq!((with_verdict(&report, Verdict::Wrong), report.layers_compared), (vec!["sum 10"], 40));
}
