//! What `.tflite` files hold besides plain operators.

mod support;

use schemas::tflite::{self as fb, Builtin};
use support::tflite::Writer;
use tosakit::DType::{self, Bool, F32, I16, I32};
use tosakit::{Engine, ImportOptions, Limits, Model, Options, Tensor};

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

fn apply(writer: &mut Writer, builtin: Builtin, inputs: &[i32], dtype: DType, shape: &[i32]) -> i32 {
    let output = writer.tensor("t", dtype, shape, None);
    writer.operator(builtin, inputs, output, None)
}

fn number(writer: &mut Writer, value: i32) -> i32 {
    writer.constant("number", &Tensor::new([1], &[value]), None)
}

/// `for i in 0..3 { x = step(i, x) }`, on three floats.
fn three_steps(step: impl Fn(&mut Writer, [i32; 2]) -> i32) -> Vec<u8> {
    let mut w = Writer::default();
    let carried = |w: &mut Writer| [w.tensor("i", I32, &[1], None), w.tensor("x", F32, &[3], None)];
    let ([i, x], three) = (carried(&mut w), number(&mut w, 3));
    let goes_on = apply(&mut w, Builtin::LESS, &[i, three], Bool, &[1]);
    let condition = w.subgraph(&[i, x], &[goes_on]);
    let ([i, x], one) = (carried(&mut w), number(&mut w, 1));
    let next = [apply(&mut w, Builtin::ADD, &[i, one], I32, &[1]), step(&mut w, [i, x])];
    let body = w.subgraph(&[i, x], &next);
    let ([_, x], zero, results) = (carried(&mut w), number(&mut w, 0), carried(&mut w));
    let options = options!(w, While, WhileOptions, WhileOptionsArgs { condition: condition, body: body });
    w.statement(Builtin::WHILE, &[zero, x], &results, options);
    w.finish(&[x], &results[1..])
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
    let file = three_steps(|w, [i, x]| {
        let one = number(w, 1);
        let element = apply(w, Builtin::SLICE, &[x, i, one], F32, &[1]);
        apply(w, Builtin::ADD, &[x, element], F32, &[3])
    });
    gives(&file, &[Tensor::new([3], &[1f32, 2.0, 3.0])], &[&[12.0, 13.0, 14.0]]);
    assert!(!lowered(&file).contains("while_loop"));

    let lower = |limits| Model::from_bytes(&file, &ImportOptions { limits, ..Default::default() })?.lower();
    assert!(lower(Limits { max_unrolled: 3, ..Default::default() }).is_ok());
    let refusal = |limits| lower(limits).unwrap_err().to_string();
    assert!(refusal(Limits { max_unrolled: 2, ..Default::default() }).contains("over 2 iterations; --max-unrolled"));
    assert!(refusal(Limits { max_operators: 12, ..Default::default() }).contains("--max-operators"));
}

#[test]
fn a_variable_is_initialized_once_and_kept() {
    let mut w = Writer::default();
    let handle = |w: &mut Writer| {
        let (handle, name) = (w.tensor("handle", I32, &[], None), Some(w.builder.create_string("total")));
        let options = options!(w, VarHandle, VarHandleOptions, VarHandleOptionsArgs { name: name });
        w.operator(Builtin::VAR_HANDLE, &[], handle, options)
    };
    let start = [handle(&mut w), number(&mut w, 10)];
    w.statement(Builtin::ASSIGN_VARIABLE, &start, &[], None);
    let subgraph = w.subgraph(&[], &[]);
    let options = options!(w, CallOnce, CallOnceOptions, CallOnceOptionsArgs { subgraph: subgraph });
    w.statement(Builtin::CALL_ONCE, &[], &[], options);
    let (total, x) = (handle(&mut w), w.tensor("x", I32, &[1], None));
    let before = apply(&mut w, Builtin::READ_VARIABLE, &[total], I32, &[1]);
    let after = apply(&mut w, Builtin::ADD, &[before, x], I32, &[1]);
    w.statement(Builtin::ASSIGN_VARIABLE, &[total, after], &[], None);
    gives(&w.finish(&[x], &[before]), &[Tensor::new([1], &[5])], &[&[10.0], &[15.0], &[20.0]]);
}

#[test]
fn sparse_weights_become_dense() {
    let mut w = Writer::default();
    let b = &mut w.builder;
    let [segments, indices] = [&[0, 2, 3], &[0, 2, 1]].map(|values| {
        let values = Some(b.create_vector(values));
        Some(fb::IntList::create(b, &fb::IntListArgs { values }).as_union_value())
    });
    let (segments_type, indices_type) = (fb::List::Int, fb::List::Int);
    let columns =
        fb::SparseLevelArgs { is_compressed: true, dense_size: 0, segments_type, segments, indices_type, indices };
    let levels = [fb::SparseLevelArgs { dense_size: 2, ..Default::default() }, columns]
        .map(|level| fb::SparseLevel::create(b, &level));
    let (traversal_order, levels) = (Some(b.create_vector(&[0, 1])), Some(b.create_vector(&levels)));
    w.sparsity = Some(fb::Sparsity::create(b, &fb::SparsityArgs { traversal_order, levels, block_map: None }));
    let stored = w.stored("weights", &Tensor::new([3], &[1f32, 2.0, 3.0]), &[2, 3], None);
    let dense = apply(&mut w, Builtin::DENSIFY, &[stored], F32, &[2, 3]);
    gives(&w.finish(&[], &[dense]), &[], &[&[1.0, 0.0, 2.0, 0.0, 3.0, 0.0]]);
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
