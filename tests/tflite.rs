//! What `.tflite` files hold besides plain operators.

mod support;

use schemas::tflite::Builtin;
use support::tflite::Writer;
use support::tflite_samples::*;
use tosakit::DType::{Bool, F32, I16};
use tosakit::layers::LayerKind;
use tosakit::{Engine, ImportOptions, Limits, Model, Options, Tensor, TensorType};

/// Runs the file once for each of `expected`, on each engine.
#[track_caller]
fn gives(file: &[u8], inputs: &[Tensor], expected: &[&[f64]]) {
    let model = Model::from_bytes(file, &Default::default()).unwrap();
    for engine in [Engine::Native, Engine::Interpreter, Engine::Reference] {
        let mut runner = model.load(engine, &Options::default()).unwrap();
        expected
            .iter()
            .for_each(|&expected| assert_eq!(runner.run(inputs).unwrap()[0].floats(), expected, "{engine:?}"));
    }
}

fn lowered(file: &[u8]) -> String {
    Model::from_bytes(file, &Default::default()).unwrap().lower().unwrap().to_string()
}

#[test]
fn a_loop_stays_a_loop() {
    let file = three_steps(|w, [_, x]| apply(w, Builtin::ADD, &[x, x], F32, &[3]));
    gives(&file, &[Tensor::new([3], &[1f32, 2.0, 3.0])], &[&[8.0, 16.0, 24.0]]);
    assert!(lowered(&file).contains("while_loop"));
}

#[test]
fn a_loop_that_slices_at_its_counter_is_unrolled() {
    let file = three_steps(plus_element);
    gives(&file, &[Tensor::new([3], &[1f32, 2.0, 3.0])], &[&[12.0, 13.0, 14.0]]);
    assert!(!lowered(&file).contains("while_loop"));

    let lower = |limits| Model::from_bytes(&file, &ImportOptions { limits, ..Default::default() })?.lower();
    assert!(lower(Limits { max_unrolled: 3, ..Default::default() }).is_ok());
    let refusal = |limits| lower(limits).unwrap_err().to_string();
    assert!(refusal(Limits { max_unrolled: 2, ..Default::default() }).contains("over 2 iterations; --max-unrolled"));
    assert!(refusal(Limits { max_operators: 12, ..Default::default() }).contains("--max-operators"));
}

#[test]
fn a_branch_is_chosen_in_the_run() {
    for (flag, expected) in [(true, -1.5), (false, 1.0)] {
        gives(
            &branches(),
            &[Tensor::from_ints(TensorType::new(Bool, [1]), [flag.into()]), Tensor::new([1], &[1.5f32])],
            &[&[expected]],
        );
    }
}

#[test]
fn recurrent_operators_keep_their_state() {
    let model = Model::from_bytes(&recurrent(), &Default::default()).unwrap();
    let (mut runner, inputs) = (model.load(Engine::Interpreter, &Options::default()).unwrap(), model.seeded_inputs(0));
    let first = runner.run(&inputs).unwrap();
    assert_ne!(runner.run(&inputs).unwrap(), first);
    runner.reset();
    assert_eq!((runner.variables().count(), runner.run(&inputs).unwrap()), (3, first));
}

#[test]
fn a_variable_is_initialized_once_and_kept() {
    gives(&running_total(), &[Tensor::new([1], &[5])], &[&[10.0], &[15.0], &[20.0]]);
}

#[test]
fn sparse_weights_become_dense() {
    gives(&sparse_weights(), &[], &[&[1.0, 0.0, 2.0, 0.0, 3.0, 0.0]]);
}

#[test]
fn a_signature_chooses_the_subgraph() {
    let mut w = Writer::default();
    let x = w.tensor("x", F32, &[1], None);
    let y = apply(&mut w, Builtin::NEG, &[x], F32, &[1]);
    let second = w.subgraph(&[x], &[y]);
    let x = w.tensor("x", F32, &[1], None);
    let y = apply(&mut w, Builtin::FLOOR, &[x], F32, &[1]);
    w.signature("floor", 0);
    w.signature("negate", second);
    let file = w.finish(&[x], &[y]);
    let open =
        |key: &str| Model::from_bytes(&file, &ImportOptions { signature: Some(key.into()), ..Default::default() });
    for (key, expected) in [("floor", 1.0), ("negate", -1.5)] {
        let mut runner = open(key).unwrap().load(Engine::Interpreter, &Options::default()).unwrap();
        assert_eq!(runner.run(&[Tensor::new([1], &[1.5f32])]).unwrap()[0].floats(), [expected]);
    }
    assert!(open("other").unwrap_err().to_string().contains("negate"));
}

#[test]
fn int16_is_ordered_and_joined_by_its_codes() {
    for (builtin, expected) in
        [(Builtin::LESS, &[1.0][..]), (Builtin::EQUAL, &[1.0]), (Builtin::CONCATENATION, &[10.0, 20.0])]
    {
        let mut w = Writer::default();
        let inputs = [0.5, 0.25].map(|scale| w.tensor("x", I16, &[1], Some((&[scale], 0, 0))));
        let y = match builtin {
            Builtin::CONCATENATION => w.tensor("y", I16, &[2], Some((&[0.125], 0, 0))),
            _ => w.tensor("y", Bool, &[1], None),
        };
        w.operator(builtin, &inputs, y, None);
        gives(&w.finish(&inputs, &[y]), &[10i16, 20].map(|code| Tensor::new([1], &[code])), &[expected]);
    }
}

#[test]
fn the_options_of_a_detection_are_read_in_every_width() {
    for per_class in [2, 300, 70_000, 1 << 40] {
        let model = Model::from_bytes(&detection(&detection_options(per_class)), &Default::default()).unwrap();
        let Model::Layers(graph) = model else { unreachable!() };
        match graph.layer(graph.outputs()[0].layer).kind {
            LayerKind::DetectionPostProcess(found) => assert_eq!(
                (found.detections_per_class as i64, found.box_scales, found.iou_threshold, found.regular_nms),
                (per_class, [10.0, 10.0, 5.0, 5.0], 0.5, true)
            ),
            other => assert!(format!("{other:?}").contains("1099511627776 is not a size"), "{other:?}"),
        }
    }
}

#[test]
fn no_damage_to_the_options_of_a_detection_is_trusted() {
    let whole = detection_options(2);
    let mut refusals = 0;
    for (at, byte) in (0..whole.len()).flat_map(|at| [0, 1, 0x27, 0x7f, 0xff].map(|byte| (at, byte))) {
        let mut options = whole.clone();
        options[at] = byte;
        let Ok(Model::Layers(graph)) = Model::from_bytes(&detection(&options), &Default::default()) else { panic!() };
        refusals += usize::from(format!("{graph:?}").contains("its options are damaged"));
    }
    assert!(refusals > 0);
}
