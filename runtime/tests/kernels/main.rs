//! Holds every kernel, on every instruction set of this CPU, against the reference, on seeded random operands.

mod elementwise;
mod floats;
#[cfg(unix)]
mod guards;
mod movement;
mod products;
mod reductions;
mod slices;
#[path = "../support/mod.rs"]
mod support;
mod winograd;

use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use runtime::{Options, reference};
use support::Case;
use support::draw::*;
use tensor::{Buffer, DType, Shape, Tensor, TensorType};
use tosa_ir::{NanMode, Op, ValueId};

/// Builds a graph from each of `seeds` seeds, and compares the interpreter with the reference on it. `build` returns
/// the graph's output and a kernel that the plan must contain.
fn property(seeds: u64, build: impl Fn(&mut Rng, &mut Case) -> (ValueId, &'static str)) {
    for seed in 0..seeds {
        let mut case = Case::new();
        let (output, kernel) = build(&mut Rng::with_seed(seed), &mut case);
        let (mut graph, inputs) = case.finish(&[output]);
        let inputs: Vec<Tensor> = inputs.iter().map(at_end_of_buffer).collect();
        for operator in &mut Arc::make_mut(&mut graph).regions[0].operators {
            if let Op::Const(tensor) = &mut operator.op {
                *tensor = at_end_of_buffer(tensor);
            }
        }
        let mut options = Options::default();
        options.runs_once = seed % 3 == 2;
        options.threads = (1 + 2 * usize::from(seed % 8 == 7)).try_into().unwrap();
        let expected = reference::load(graph.clone(), &options).unwrap().session().run(&inputs).unwrap()[0].clone();
        for executable in support::interpreters(&graph, &options) {
            let context = format!("seed {seed} on {} with {:?}:\n{graph}", executable.isa(), executable.kernels());
            // Which of the two is faster depends on the instruction set.
            let is_wanted = |&found: &&str| found == kernel || (kernel, found) == ("convolution", "winograd");
            assert!(
                executable.kernels().iter().any(is_wanted) && !executable.kernels().contains(&"reference"),
                "{context}"
            );
            let mut session = executable.session();
            // The second run starts from what the first left in the arena and the scratch memory.
            for _ in 0..2 {
                assert_close(&session.run(&inputs).unwrap()[0], &expected, &context);
                assert!(!session.used_reference(), "{context}");
            }
        }
    }
}

/// The same tensor, with its last byte against a guard page, and so aligned only to its elements.
fn at_end_of_buffer(tensor: &Tensor) -> Tensor {
    let (bytes, mut buffer) =
        (tensor.bytes(), Buffer::zeroed(tensor.bytes().len().next_multiple_of(Buffer::ALIGNMENT)));
    let start = buffer.len() - bytes.len();
    buffer[start..].copy_from_slice(bytes);
    Tensor::from_shared(tensor.ty().clone(), Bytes::from_owner(buffer).slice(start..)).unwrap()
}

fn assert_close(found: &Tensor, expected: &Tensor, context: &str) {
    assert_eq!(found.ty(), expected.ty(), "{context}");
    for (at, (found, wanted)) in found.floats().into_iter().zip(expected.floats()).enumerate() {
        let slack = if expected.dtype().is_float() && wanted.is_finite() { 1e-5 * wanted.abs().max(1.0) } else { 0.0 };
        let agree = found == wanted || (found - wanted).abs() <= slack || (found.is_nan() && wanted.is_nan());
        assert!(agree, "element {at} is {found}, not {wanted}; {context}");
    }
}

/// Like [`random`], with infinities, NaNs, zeros and halves among the floats.
fn special(rng: &mut Rng, dtype: DType, shape: impl Into<Shape>) -> Tensor {
    let tensor = random(rng, dtype, shape);
    let specials = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0, 0.5, -1.5, 2.5, 1e30, -1e30];
    let value = |value: f64| specials.get(rng.usize(..40)).copied().unwrap_or(20.0 * value);
    if dtype.is_float() {
        Tensor::from_floats(tensor.ty().clone(), tensor.floats().into_iter().map(value))
    } else {
        tensor
    }
}

/// An extent that leaves any remainder of a vector.
fn extent(rng: &mut Rng) -> usize {
    let most = pick(rng, [4, 20, 70, 140]);
    rng.usize(1..=most)
}

/// Small extents, and one that is an [`extent`].
fn shape(rng: &mut Rng) -> Shape {
    let shape: Shape = (0..rng.usize(1..=4)).map(|_| rng.usize(1..=4)).collect();
    shape.with(rng.usize(..shape.rank()), extent(rng))
}
