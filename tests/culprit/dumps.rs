//! Against tensors that were dumped elsewhere.

use tosakit::{Engine, Options, dump_name};

use super::*;

/// The input and the results of one run.
fn dump(model: impl Into<Model>, engine: Engine) -> Vec<(String, Tensor)> {
    let model = model.into();
    let (mut runner, inputs) =
        (model.load_observed(None, engine, &Options::default()).unwrap(), model.seeded_inputs(1));
    let results = runner.run(&inputs).unwrap().split_off(runner.outputs().len());
    let names = runner.inputs().iter().chain(runner.observed()).enumerate().map(|(at, port)| dump_name(at, &port.name));
    names.zip(inputs.into_iter().chain(results)).collect()
}

fn check(graph: &Graph, dump: &[(String, Tensor)], inputs: &[Vec<Tensor>]) -> Result<CheckReport, String> {
    let options = CheckOptions { inputs: inputs.to_vec(), ..Default::default() };
    Model::from(graph.clone()).check_dump(dump, &options).map_err(|error| error.to_string())
}

#[test]
fn every_engine_dumps_every_layer_alike() {
    let native = dump(network(U8), Engine::Native);
    assert_eq!(native.len(), 11);
    assert_eq!(dump(network(U8), Engine::Interpreter), native);
    assert_eq!(dump(network(U8), Engine::Reference), native);
    assert_eq!(check(&network(U8), &native, &[]).unwrap().layers_compared, 10);
}

#[test]
fn the_dump_of_a_tosa_graph_is_checked_in_the_models_types() {
    let (graph, dump) =
        (network(U8), dump(lowered(&with_biases_moved(&network(U8), &["right"], 3.0)), Engine::Interpreter));
    assert_eq!(with_verdict(&check(&graph, &dump, &[]).unwrap(), Verdict::Wrong), ["right"]);
}

#[test]
fn wrong_layers_are_found_by_name_or_by_order_and_value() {
    for (dtype, steps) in [(I8, 3.0), (I8, 100.0), (F32, 3.0)] {
        let graph = network(dtype);
        for layer in WEIGHTED {
            let named = dump(with_biases_moved(&graph, &[layer], steps), Engine::Native);
            let flat = |(at, (_, tensor)): (usize, &(String, Tensor))| {
                (format!("ofm{at}"), tensor.reshaped([tensor.shape().count()]))
            };
            let numbered: Vec<_> = named.iter().enumerate().skip(1).map(flat).collect();
            for report in [check(&graph, &named, &[]), check(&graph, &numbered, &[vec![named[0].1.clone()]])] {
                let report = report.unwrap();
                assert_eq!(with_verdict(&report, Verdict::Wrong), [layer], "{dtype} by {steps}");
                assert_eq!((report.layers_compared, report.unused.len()), (10, 0), "{layer} in {dtype} by {steps}");
            }
        }
    }
}

#[test]
fn every_tensor_of_another_tools_graph_may_be_dumped() {
    let graph = network(I8);
    let dump = dump(without_names(lowered(&with_biases_moved(&graph, &["depthwise"], 3.0))), Engine::Interpreter);
    let report = check(&graph, &dump, &[vec![dump[0].1.clone()]]).unwrap();
    assert_eq!(with_verdict(&report, Verdict::Wrong), ["depthwise"]);
    assert!(report.unused.len() > 20);
}

#[test]
fn a_gap_in_the_dump_widens_the_suspicion() {
    let graph = network(I8);
    let mut dump = dump(with_biases_moved(&graph, &["right"], 3.0), Engine::Native);
    dump.retain(|(name, _)| !name.ends_with("right"));
    let difference = check(&graph, &dump, &[]).unwrap().difference.unwrap();
    assert_eq!((difference.layer, difference.unmatched), ("sum".into(), vec!["right".into()]));
}

#[test]
fn a_dump_that_cannot_be_compared_is_refused() {
    let (graph, dump) = (network(I8), dump(network(I8), Engine::Native));
    let refusal = |dump: &[(String, Tensor)]| check(&graph, dump, &[]).unwrap_err();
    assert!(refusal(&dump[1..]).contains("no tensor named after the input \"x\""));
    assert!(refusal(&dump[..1]).contains("no tensor of the dump has the type and size"));
    assert!(
        refusal(&[("stem".into(), Tensor::new([1], &[1f32]))]).contains("holds f32[1], but \"stem\" is i8[1x6x6x8]")
    );
    assert!(
        refusal(&[dump[2].clone(), ("stem".into(), dump[2].1.clone())]).contains("both \"0002_stem\" and \"stem\"")
    );
}

#[test]
fn a_name_in_a_dump_is_a_short_plain_file_name() {
    assert_eq!(dump_name(7, "../a b;層:1"), "0007____a_b_層_1");
    let long = dump_name(0, &format!("start{}end", "層".repeat(200)));
    assert!(long.len() < 140 && long.starts_with("0000_start") && long.ends_with("end"));
}
