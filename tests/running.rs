//! What a loaded network does over several runs, threads and buffers.

use tosakit::layers::sample::{self, Network};
use tosakit::layers::{LayerKind, Region};
use tosakit::{DType, Engine, Model, Options, Tensor, TensorRef};

const ENGINES: [Engine; 2] = [Engine::Native, Engine::Interpreter];

#[test]
fn each_thread_has_its_own_memory() {
    let model = Model::from(sample::of_layer("Convolution2d", DType::I8, 0).unwrap());
    let mut reference = model.load(Engine::Reference, &Options::default()).unwrap();
    for runner in ENGINES.map(|engine| model.load(engine, &Options::default()).unwrap()) {
        std::thread::scope(|threads| {
            for inputs in (0..4).map(|seed| model.seeded_inputs(seed)) {
                let (mut own, expected) = (runner.fork(), reference.run(&inputs).unwrap());
                threads.spawn(move || (0..50).for_each(|_| assert_eq!(own.run(&inputs).unwrap(), expected)));
            }
        });
    }
}

#[test]
fn the_callers_buffer_is_an_input() {
    let mut network = Network::new(DType::F32, 0);
    let x = network.input([3]);
    let y = network.add(LayerKind::Floor, &[x]);
    let (model, samples) = (Model::from(network.finish(&[y])), [9f32, 1.5, -0.5, 2.0]);
    for mut runner in ENGINES.map(|engine| model.load(engine, &Options::default()).unwrap()) {
        let outputs = runner.run_borrowed(&[TensorRef::new(&[3], &samples[1..]).unwrap()]).unwrap();
        assert_eq!(outputs, [Tensor::new([3], &[1f32, -1.0, 2.0])]);
    }
}

#[test]
fn splitting_and_joining_along_the_first_axis_copy_nothing() {
    let mut network = Network::new(DType::F32, 0);
    let x = network.input([2, 64]);
    let views = [0, 1].map(|row| Region { origin: vec![row, 0], size: [1, 64].into() }).into();
    let rows = network.builder.add_all(sample::layer(LayerKind::Splitter { views, removed: None }), &[x]).unwrap();
    let floors = [rows[1], rows[0]].map(|row| network.add(LayerKind::Floor, &[row]));
    let y = network.add(LayerKind::Concat { axis: 0 }, &floors);
    let (model, values) = (Model::from(network.finish(&[y])), [[1.5f32; 64], [2.5; 64]].concat());
    for mut runner in ENGINES.map(|engine| model.load(engine, &Options::default()).unwrap()) {
        assert_eq!(runner.kernels(), ["elementwise"; 2]);
        assert_eq!(runner.run(&[Tensor::new([2, 64], &values)]).unwrap()[0].floats(), [[2.0; 64], [1.0; 64]].concat());
    }
}
