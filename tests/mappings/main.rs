//! Each mapping has a snapshot of its TOSA in each type, and agrees with the native workload on seeded parameters.

mod catalogue;
mod elementwise;
mod movement;
mod reductions;
mod rewrites;
mod targets;
mod traps;
mod weighted;

use tensor::{Number, Window};
use tosakit::DType::{self, Bool, F32, I8, I16, I32, I64, U8};
use tosakit::layers::sample::{Network, layer};
use tosakit::layers::*;
use tosakit::tosa::text;
use tosakit::tosa::verify::Level;
use tosakit::{CheckOptions, Engine, Model, Options, Tensor};

const NUMBERS: &[DType] = &[F32, I8, U8];
const ALL_NUMBERS: &[DType] = &[F32, I8, U8, I16];
const SEEDS: u64 = 12;

fn mapping(name: &str, dtypes: &[DType], build: impl Fn(&mut Network) -> Slot) {
    mapping_of_graphs(name, dtypes, SEEDS, |dtype, seed| {
        let mut network = Network::new(dtype, seed);
        let output = build(&mut network);
        network.finish(&[output])
    });
}

fn mapping_of_graphs(name: &str, dtypes: &[DType], seeds: u64, build: impl Fn(DType, u64) -> Graph) {
    let mut snapshot = String::new();
    for (&dtype, seed) in dtypes.iter().flat_map(|dtype| (0..seeds).map(move |seed| (dtype, seed))) {
        let (model, case) = (Model::from(build(dtype, seed)), format!("{name} in {dtype}, seed {seed}"));
        let graph = model.lower().expect(&case);
        assert_eq!(Level::EightK.check(&graph), Ok(()), "{case}");
        assert_eq!(text::read(text::write(&graph).as_bytes()).expect(&case), *graph, "{case}");
        let report = model.check(&CheckOptions { trials: 2, ..Default::default() }).expect(&case);
        assert_eq!(report.difference, None, "{case}:\n{graph}");
        assert_located(&model, &graph, &case);
        if seed % 2 == 1 {
            targets::are_exact(&model, &graph, &case);
        }
        if seed == seeds - 1 {
            snapshot += &format!("// {dtype}\n{graph}\n");
        }
    }
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, snapshot);
    });
}

/// Every operator but a constant has a layer's name as its location.
fn assert_located(model: &Model, graph: &tosakit::tosa::Graph, case: &str) {
    let Model::Layers(layers) = model else { unreachable!() };
    for operator in graph.main().operators.iter().filter(|operator| !operator.inputs.is_empty()) {
        assert!(layers.layers().any(|layer| operator.location.as_deref() == Some(layer.name)), "{case}:\n{graph}");
    }
}

/// The first output of each engine.
fn run(graph: &Graph, inputs: &[Tensor]) -> [Tensor; 3] {
    let model = Model::from(graph.clone());
    [Engine::Native, Engine::Interpreter, Engine::Reference]
        .map(|engine| model.load(engine, &Options::default()).unwrap().run(inputs).unwrap().remove(0))
}

/// Adds one layer for each of `kinds` on the same inputs, and makes them all outputs.
fn each(network: &mut Network, kinds: impl IntoIterator<Item = LayerKind>, inputs: &[Slot]) -> Slot {
    let mut outputs: Vec<Slot> = kinds.into_iter().map(|kind| network.add(kind, inputs)).collect();
    let last = outputs.pop().unwrap();
    outputs.into_iter().for_each(|output| network.builder.output(output));
    last
}
