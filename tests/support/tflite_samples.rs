//! `.tflite` files with more than plain operators.

use schemas::tflite::{self as fb, Builtin};
use tosakit::DType::{self, Bool, F32, I32};
use tosakit::{Tensor, TensorType};

use super::tflite::Writer;
use crate::options;

pub fn apply(writer: &mut Writer, builtin: Builtin, inputs: &[i32], dtype: DType, shape: &[i32]) -> i32 {
    let output = writer.tensor("t", dtype, shape, None);
    writer.operator(builtin, inputs, output, None)
}

pub fn number(writer: &mut Writer, value: i32) -> i32 {
    writer.constant("number", &Tensor::new([1], &[value]), None)
}

/// `for i in 0..3 { x = step(i, x) }`, on three floats.
pub fn three_steps(step: impl Fn(&mut Writer, [i32; 2]) -> i32) -> Vec<u8> {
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

/// `x + x[i]`, which only an unrolled loop can slice
pub fn plus_element(w: &mut Writer, [i, x]: [i32; 2]) -> i32 {
    let one = number(w, 1);
    let element = apply(w, Builtin::SLICE, &[x, i, one], F32, &[1]);
    apply(w, Builtin::ADD, &[x, element], F32, &[3])
}

/// Adds its input to a variable that starts as 10, and gives the total before that.
pub fn running_total() -> Vec<u8> {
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
    w.finish(&[x], &[before])
}

/// Gives `[[1, 0, 2], [0, 3, 0]]`.
pub fn sparse_weights() -> Vec<u8> {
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
    w.finish(&[], &[dense])
}

/// `if flag { -x } else { floor(x) }`
pub fn branches() -> Vec<u8> {
    let mut w = Writer::default();
    let [negate, floor] = [Builtin::NEG, Builtin::FLOOR].map(|builtin| {
        let x = w.tensor("x", F32, &[1], None);
        let y = apply(&mut w, builtin, &[x], F32, &[1]);
        w.subgraph(&[x], &[y])
    });
    let [flag, x, y] = [Bool, F32, F32].map(|dtype| w.tensor("t", dtype, &[1], None));
    let options = options!(w, If, IfOptions, IfOptionsArgs { then_subgraph: negate, else_subgraph: floor });
    w.operator(Builtin::IF, &[flag, x], y, options);
    w.finish(&[flag, x], &[y])
}

/// An LSTM of two units over three steps, and then an SVDF of two filters.
pub fn recurrent() -> Vec<u8> {
    let mut w = Writer::default();
    let x = w.tensor("x", F32, &[1, 3, 2], None);
    let [matrix, vector, features] = [&[2, 2][..], &[2], &[2, 6]].map(|shape| halves(&mut w, shape));
    let [output, cell, memory] = [2, 2, 4].map(|length| w.variable("state", &[1, length]));
    let inputs = [&[x][..], &[matrix; 8], &[vector; 7], &[matrix, vector, output, cell], &[vector; 4]].concat();
    let options =
        options!(w, SequenceLstm, SequenceLstmOptions, SequenceLstmOptionsArgs { activation: fb::Activation::TANH });
    let steps = w.tensor("steps", F32, &[1, 3, 2], None);
    w.operator(Builtin::UNIDIRECTIONAL_SEQUENCE_LSTM, &inputs, steps, options);
    let shape = w.constant("shape", &Tensor::new([2], &[1, 6]), None);
    let (row, y) = (apply(&mut w, Builtin::RESHAPE, &[steps, shape], F32, &[1, 6]), w.tensor("y", F32, &[1, 2], None));
    let options = options!(w, Svdf, SvdfOptions, SvdfOptionsArgs { rank: 1 });
    w.operator(Builtin::SVDF, &[row, features, matrix, vector, memory], y, options);
    w.finish(&[x], &[y])
}

/// Two detections among three boxes of two classes.
pub fn detection(options: &[u8]) -> Vec<u8> {
    let mut w = Writer::default();
    let [boxes, scores] = [4, 2].map(|length| w.tensor("x", F32, &[1, 3, length], None));
    let inputs = [boxes, scores, halves(&mut w, &[3, 4])];
    let outputs = [&[1, 2, 4][..], &[1, 2], &[1, 2], &[1]].map(|shape| w.tensor("y", F32, shape, None));
    w.custom_options = Some(w.builder.create_vector(options));
    w.operator_with_code(Builtin::CUSTOM, Some("TFLite_Detection_PostProcess"), &inputs, &outputs, None);
    w.finish(&[boxes, scores], &outputs)
}

pub fn detection_options(detections_per_class: i64) -> Vec<u8> {
    let mut builder = flexbuffers::Builder::default();
    let mut map = builder.start_map();
    map.push("detections_per_class", detections_per_class);
    map.push("max_detections", 2u8);
    map.push("num_classes", flexbuffers::IndirectInt(2));
    map.push("nms_iou_threshold", flexbuffers::IndirectFloat(0.5));
    map.push("use_regular_nms", true);
    map.push("_comment", "not a number");
    // A float would make every value at least four bytes wide.
    [("y_scale", 10), ("x_scale", 10), ("h_scale", 5), ("w_scale", 5)]
        .iter()
        .for_each(|&(key, scale)| map.push(key, scale));
    map.end_map();
    builder.take_buffer()
}

fn halves(writer: &mut Writer, shape: &[usize]) -> i32 {
    let ty = TensorType::new(F32, shape);
    writer.constant("halves", &Tensor::from_floats(ty.clone(), vec![0.5; ty.shape.count()]), None)
}
