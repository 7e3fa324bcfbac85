//! Each mapping has a snapshot of its TOSA in each type, and agrees with the native workload on seeded parameters.

mod elementwise;
mod movement;
mod reductions;
#[path = "../support/mod.rs"]
mod support;
mod weighted;

use support::{Network, layer};
use tensor::Window;
use tosakit::DType::{self, Bool, F32, I8, I32, I64, U8};
use tosakit::layers::*;
use tosakit::tosa::verify::Level;
use tosakit::{CheckOptions, Engine, Model, Options, Tensor};

const NUMBERS: &[DType] = &[F32, I8, U8];
const SEEDS: u64 = 12;

fn mapping(name: &str, dtypes: &[DType], build: impl Fn(&mut Network) -> Slot) {
    let mut snapshot = String::new();
    for (&dtype, seed) in dtypes.iter().flat_map(|dtype| (0..SEEDS).map(move |seed| (dtype, seed))) {
        let mut network = Network::new(dtype, seed);
        let output = build(&mut network);
        let model = network.finish(&[output]);
        let graph = model.lower().unwrap();
        assert_eq!(Level::EightK.check(&graph), Ok(()));
        let report = model.check(&CheckOptions { trials: 2, ..Default::default() }).unwrap();
        assert_eq!(report.difference, None, "{name} in {dtype}, seed {seed}:\n{graph}");
        if seed == SEEDS - 1 {
            snapshot += &format!("// {dtype}\n{graph}\n");
        }
    }
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, snapshot);
    });
}

fn run(model: &Model, inputs: &[Tensor]) -> [Tensor; 3] {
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
