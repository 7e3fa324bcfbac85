//! `--target`, `--from` and `--until`.

mod support;

use support::folder::{Folder, json};
use tosakit::layers::sample::Network;
use tosakit::layers::{Activation, Graph, LayerKind, NewLayer, Variable};
use tosakit::{DType, Engine, Model};

fn cut(graph: &Graph, from: &[&str], until: &[&str]) -> Result<Graph, String> {
    let owned = |names: &[&str]| Vec::from_iter(names.iter().map(|&name| name.to_owned()));
    graph.cut(&owned(from), &owned(until)).map_err(|reason| reason.0)
}

/// The inputs, the layers between, and the outputs.
fn outline(graph: &Graph) -> String {
    let names = |keeps: &dyn Fn(&LayerKind) -> bool| {
        Vec::from_iter(graph.layers().filter(|layer| keeps(layer.kind)).map(|layer| layer.name)).join(" ")
    };
    let [inputs, outputs] = [LayerKind::Input, LayerKind::Output].map(|end| names(&|kind| *kind == end));
    format!("{inputs} | {} | {outputs}", names(&|kind| !matches!(kind, LayerKind::Input | LayerKind::Output)))
}

#[test]
fn a_part_takes_what_skips_past_its_start_as_an_input() {
    let mut network = Network::new(DType::F32, 0);
    let (x, values) = (network.input([4]), network.values(DType::F32, [4], -9..=9));
    let constant = network.constant("c", values);
    let mut add = |name, kind, inputs: &[_]| network.builder.add(NewLayer::new(name, kind), inputs).unwrap();
    let unary = || LayerKind::Activation(Activation::Square);
    let (a, weights) = (add("a", unary(), &[x]), add("weights", unary(), &[constant]));
    let (b, side) = (add("b", unary(), &[a]), add("side", unary(), &[a]));
    let scaled = add("scaled", LayerKind::Multiplication, &[b, weights]);
    let sum = add("sum", LayerKind::Addition, &[scaled, a]);
    let graph = network.finish(&[sum, side]);

    for (from, until, expected) in [
        (&[][..], &["b"][..], "x | a b | b"),
        (&["b"], &["b"], "a | b | b"),
        (&["scaled"], &[], "a b | c weights scaled sum | sum"),
        (&["side", "sum"], &[], "a scaled | side sum | sum side"),
        (&["x"], &["side", "a"], "x | a side | side a"),
    ] {
        assert_eq!(outline(&cut(&graph, from, until).unwrap()), expected);
    }
    assert_eq!(cut(&graph, &["sum"], &["b"]), Err("layer \"b\" does not come after [\"sum\"]".into()));
    assert_eq!(
        cut(&graph, &["b", "side"], &["sum"]),
        Err("the end of the part does not depend on layer \"side\"".into())
    );
}

#[test]
fn a_part_keeps_its_variables_up_to_date() {
    let mut network = Network::new(DType::F32, 0);
    let state = Variable { name: "state".into(), initial: network.values(DType::F32, [4], -9..=9).into() };
    let x = network.input([4]);
    let old = network.builder.add(NewLayer::new("old", LayerKind::ReadVariable(state.clone())), &[]).unwrap();
    let sum = network.builder.add(NewLayer::new("sum", LayerKind::Addition), &[x, old]).unwrap();
    let new = network.add(LayerKind::Activation(Activation::Square), &[sum]);
    network.builder.add_all(NewLayer::new("assign", LayerKind::AssignVariable(state)), &[new]).unwrap();
    let whole = network.finish(&[sum]);
    assert_eq!(outline(&cut(&whole, &["y"], &["y"]).unwrap()), "sum | y | y");
    let [whole, part] = [cut(&whole, &[], &["sum"]).unwrap(), whole].map(|graph| {
        let model = Model::from(graph);
        let mut runner = model.load(Engine::Interpreter, &Default::default()).unwrap();
        [1, 2, 1].map(|seed| runner.run(&model.seeded_inputs(seed)).unwrap().remove(0))
    });
    assert_ne!(whole[0], whole[2]);
    assert_eq!(part, whole);
}

#[test]
fn two_parts_for_an_npu_give_what_the_whole_model_does() {
    let folder = Folder::new();
    let report = json(&folder.succeeds("lower model.tflite --until expand --target ethos-u55 -o head.tosa --json"));
    assert_eq!(report["outputs"][0]["name"], "expand");
    folder.succeeds("run model.tflite --native -i image.npy -o whole");
    folder.succeeds("run head.tosa --target ethos-u55 -i image.npy -o head");
    folder.succeeds("run model.tflite --until stem -i image.npy -o stem");
    let rest = "model.tflite --from depthwise --target ethos-u85";
    folder.succeeds(&format!("run {rest} -i expand=head/output_0.npy -i stem=stem/output_0.npy -o rest"));
    assert_eq!(folder.read("rest/output_0.npy"), folder.read("whole/output_0.npy"));
    assert!(json(&folder.succeeds(&format!("check {rest} --json")))["first_difference"].is_null());
}

#[test]
fn what_does_not_fit_is_refused_with_a_way_on() {
    let folder = Folder::new();
    let lower = |rest: &str| format!("lower model.tflite -o out.tosa {rest}");
    folder.fails(&lower("--target pro-fp"), 2, &["\"stem\" (Convolution2d)", "\"scores\"", "PRO-INT", "--until"]);
    folder.fails(&lower("--target ethos-u65"), 2, &["\"ethos-u65\" is not", "ethos-u55, ethos-u85"]);
    folder.fails(&lower("--target ext-int16"), 2, &["no profile"]);
    folder.fails(&lower("--target pro-int,8k,none"), 2, &["several levels"]);
    folder.fails(&lower("--until nowhere"), 2, &["no layer is named \"nowhere\"", "tosakit show"]);
    assert!(!folder.path("out.tosa").exists());

    folder.succeeds(&lower("--target pro-int"));
    assert!(folder.succeeds("validate out.tosa").contains("extensions: none"));
    folder.succeeds("lower model.tflite -o general.tosa");
    folder.fails("lower general.tosa -o out.tosa --target pro-int", 2, &["RESCALE \"stem\"", "EXT-DOUBLEROUND"]);
    folder.fails("validate general.tosa --target pro-int --json", 2, &["\"TargetExtension\""]);
    folder.succeeds("validate general.tosa --target ethos-u55");
    folder.fails("lower general.tosa -o out.tosa --until stem", 2, &["needs the model's layers"]);
    folder.fails("run model.tflite -i image.npy --native --target ethos-u55", 2, &["cannot be used with"]);
}
