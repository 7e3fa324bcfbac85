//! Runs one graph on every engine, and holds each against the reference.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use runtime::{Executable, RunError, reference};
use tosakit::{DType, Engine, Isa, Model, Options, Tensor, layers, tosa};

use crate::grow::known::gaps;
use crate::grow::pool::Case;
use crate::grow::shapes::Size;
use crate::grow::support::interpreters;

/// Counts of graphs.
#[derive(Debug, Default)]
pub struct Tally {
    /// Every engine gave the same results.
    pub agreed: usize,
    /// Every engine said that there are none.
    unpredictable: usize,
    /// The lowering refused a layer, so nothing was compared.
    refused: usize,
    /// Also lowered for an NPU.
    with_target: usize,
    /// Also compared on a second set of inputs.
    with_other_inputs: usize,
    /// An interpreter got its results by running the reference.
    left_to_reference: usize,
    /// By a kernel that any plan of the graph has.
    kernels: BTreeMap<&'static str, usize>,
}

/// The outputs of a run, or `None` if they are unpredictable.
type Outcome = Option<Vec<Tensor>>;

pub fn tosa(graph: &Arc<tosa::Graph>, case: &Case, tally: &mut Tally) {
    let mut trial = Trial::new(graph, case, |tensor| tensor.clone());
    trial.interpret(graph, "interpreter");
    trial.finish(tally);
}

pub fn layers(graph: &layers::Graph, case: &Case, tally: &mut Tally) {
    let model = Model::from(graph.clone());
    let lowered = match model.lower() {
        Err(tosakit::Error::Unsupported(_)) => return tally.refused += 1,
        lowered => lowered.unwrap(),
    };
    let mut trial = Trial::new(&lowered, case, at_boundary);
    trial.interpret(&lowered, "interpreter");
    // Without the rewrites, which the lowering and the native path share.
    if let Ok(plain) = lowering::lower(graph, Default::default()) {
        trial.interpret(&Arc::new(plain), "interpreter without rewrites");
    }
    let target = ["ethos-u55", "ethos-u85"][case.seed as usize % 2];
    if let Ok(for_npu) = model.lower_for(target.parse().unwrap()) {
        trial.interpret(&for_npu, target);
        tally.with_target += 1;
    }
    for isa in Isa::available() {
        let mut options = options(case);
        options.isa = isa;
        let mut runner = model.load(Engine::Native, &options).unwrap();
        trial.kernels.extend(runner.kernels());
        trial.hold(&format!("native on {isa}"), |inputs| match runner.run(inputs) {
            Err(error) if error.is_unpredictable() => None,
            outputs => Some(outputs.unwrap().iter().map(at_boundary).collect()),
        });
    }
    trial.finish(tally);
}

struct Trial<'a> {
    case: &'a Case,
    /// From the graph's own types to TOSA's.
    convert: fn(&Tensor) -> Tensor,
    /// Each set of inputs, and the reference's outcome where engines must agree on it. The case's own come last, so
    /// that they meet what another run has left in the arena.
    runs: [(Vec<Tensor>, Option<Outcome>); 2],
    kernels: Vec<&'static str>,
    is_left_to_reference: bool,
}

impl<'a> Trial<'a> {
    fn new(graph: &Arc<tosa::Graph>, case: &'a Case, convert: fn(&Tensor) -> Tensor) -> Self {
        let mut session = reference::load(graph.clone(), &options(case)).unwrap().session();
        let rng = &mut Rng::with_seed(case.seed);
        let others = case.inputs.iter().map(|input| shuffled(rng, input)).collect();
        let runs = [(others, case.is_exact), (case.inputs.clone(), true)].map(|(inputs, is_compared)| {
            let expected = is_compared.then(|| run(&mut session, &inputs, convert));
            (inputs, expected)
        });
        Self { case, convert, runs, kernels: Vec::new(), is_left_to_reference: false }
    }

    fn interpret(&mut self, graph: &Arc<tosa::Graph>, engine: &str) {
        for mut session in interpreters(graph, &options(self.case)).iter().map(Executable::session) {
            let (isa, kernels) = (session.executable().isa(), session.executable().kernels());
            self.hold(&format!("{engine} on {isa} with {kernels:?}"), |inputs| run(&mut session, inputs, self.convert));
            self.is_left_to_reference |= session.used_reference();
            self.kernels.extend(kernels);
        }
    }

    fn hold(&self, engine: &str, mut run: impl FnMut(&[Tensor]) -> Outcome) {
        for (number, (inputs, expected)) in self.runs.iter().enumerate() {
            let (found, Some(expected)) = (run(inputs), expected) else { continue };
            assert_eq!(found.is_some(), expected.is_some(), "whether run {number} of the {engine} has results");
            for (output, (found, expected)) in found.iter().flatten().zip(expected.iter().flatten()).enumerate() {
                assert_eq!(found.ty(), expected.ty(), "output {output} of the {engine}");
                if let Some(at) = gaps(found, expected).position(|gap| gap > self.case.slacks[output]) {
                    let [found, expected] = [found, expected].map(|tensor| tensor.floats()[at]);
                    panic!("run {number} of the {engine}: output {output} has {found} at {at}, not {expected}");
                }
            }
        }
    }

    fn finish(mut self, tally: &mut Tally) {
        let [(_, other), (_, own)] = self.runs.map(|(inputs, expected)| (inputs, expected.flatten().is_some()));
        *if own { &mut tally.agreed } else { &mut tally.unpredictable } += 1;
        tally.with_other_inputs += usize::from(other);
        tally.left_to_reference += usize::from(self.is_left_to_reference);
        self.kernels.sort();
        self.kernels.dedup();
        self.kernels.into_iter().for_each(|kernel| *tally.kernels.entry(kernel).or_default() += 1);
    }
}

fn run(session: &mut runtime::Session, inputs: &[Tensor], convert: fn(&Tensor) -> Tensor) -> Outcome {
    match session.run(&inputs.iter().map(convert).collect::<Vec<_>>()) {
        Err(RunError::Unpredictable { .. }) => None,
        outputs => Some(outputs.unwrap().to_vec()),
    }
}

fn options(case: &Case) -> Options {
    let mut options = Options::default();
    options.runs_once = case.seed.is_multiple_of(7);
    if Size::of(case.seed) != Size::Small {
        options.threads = (1 + case.seed as usize / 100 % 3).try_into().unwrap();
    }
    options
}

/// uint8 travels as the same bits in int8, and int64 as int32.
fn at_boundary(tensor: &Tensor) -> Tensor {
    match tensor.dtype() {
        DType::U8 => tensor.reinterpreted(DType::I8),
        DType::I64 => tensor.cast(DType::I32),
        _ => tensor.clone(),
    }
}

/// The same elements stay within what their consumers allow.
fn shuffled(rng: &mut Rng, tensor: &Tensor) -> Tensor {
    let mut elements: Vec<&[u8]> = tensor.bytes().chunks(tensor.dtype().size()).collect();
    rng.shuffle(&mut elements);
    Tensor::from_bytes(tensor.ty().clone(), &elements.concat()).unwrap()
}
