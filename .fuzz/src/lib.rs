//! What every target does with a file that its reader accepts. Any error is a fine answer; a panic is not.

mod mutate;

use libfuzzer_sys::Corpus;
pub use mutate::{mutate, tokens, words};
use tosakit::layers::json;
use tosakit::tosa::verify::Level;
use tosakit::tosa::{self, flatbuffer, text};
use tosakit::{Engine, ImportOptions, Limits, Model, Options, Target, layers};

/// A graph with a larger tensor is only read and validated, since it may rightly take gigabytes and minutes.
const MAX_ELEMENTS: usize = 1 << 20;
/// A graph with a larger tensor is planned but not run, and not mutated further.
const MAX_ELEMENTS_TO_RUN: usize = 1 << 14;

/// Defines the target for the files that `$is_format` knows, with a [`mutate`] that suits them.
#[macro_export]
macro_rules! target {
    ($is_format:path, $change:ident) => {
        libfuzzer_sys::fuzz_target!(|file: &[u8]| -> libfuzzer_sys::Corpus {
            if $is_format(file) { $crate::exercise(file) } else { libfuzzer_sys::Corpus::Reject }
        });
        libfuzzer_sys::fuzz_mutator!(|file: &mut [u8], size: usize, room: usize, seed: u32| {
            $crate::mutate($crate::$change, file, size, room, seed)
        });
    };
}

pub fn exercise(file: &[u8]) -> Corpus {
    let limits = Limits { max_operators: 2048, max_unrolled: 16 };
    let model = match Model::from_bytes(file, &ImportOptions { limits, ..Default::default() }) {
        Ok(model) => model,
        Err(error) => return explain(error),
    };
    let elements = match &model {
        Model::Layers(graph) => largest_of_layers(graph),
        Model::Tosa(graph) => match graph.verify() {
            Ok(()) => largest_of_tosa(graph),
            Err(faults) => return explain(faults),
        },
    };
    if elements > MAX_ELEMENTS {
        return Corpus::Reject;
    }
    let is_small = elements <= MAX_ELEMENTS_TO_RUN;
    if is_small {
        write(&model);
    }
    for target in ["pro-int", "ethos-u55", "ethos-u85"].map(|name| name.parse::<Target>().unwrap()) {
        if let Ok(graph) = model.lower_for(target) {
            graph.verify().expect("a lowering is valid");
        }
    }
    for engine in [Engine::Interpreter, Engine::Native] {
        if let Err(error) = run(&model, engine, is_small) {
            explain(error);
        }
    }
    if is_small { Corpus::Keep } else { Corpus::Reject }
}

/// Wording an error is code too.
fn explain(error: impl ToString) -> Corpus {
    assert!(!error.to_string().is_empty());
    Corpus::Keep
}

fn write(model: &Model) {
    match model {
        Model::Layers(graph) => _ = json::write(graph),
        Model::Tosa(graph) => _ = (text::write(graph), flatbuffer::write(graph), Level::EightK.check(graph)),
    }
}

fn run(model: &Model, engine: Engine, is_small: bool) -> Result<(), tosakit::Error> {
    let mut options = Options::default();
    (options.max_memory, options.max_iterations) = (1 << 20, 8);
    let mut runner = model.load(engine, &options)?;
    // The second run starts from the variables that the first has left.
    for seed in (0..2).filter(|_| is_small) {
        runner.run(&model.seeded_inputs(seed))?;
    }
    Ok(())
}

fn largest_of_layers(graph: &layers::Graph) -> usize {
    let of_layer = |layer: layers::Layer| {
        let inner = layer.kind.graphs().into_iter().map(largest_of_layers);
        inner.chain(layer.outputs.iter().map(|output| output.shape.count())).max()
    };
    graph.layers().filter_map(of_layer).max().unwrap_or(0)
}

fn largest_of_tosa(graph: &tosa::Graph) -> usize {
    graph.regions.iter().flat_map(|region| &region.values).map(|value| value.ty.shape.count()).max().unwrap_or(0)
}
