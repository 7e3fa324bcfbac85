//! Variables, control flow and CUSTOM, on every engine.

mod support;

use std::sync::Arc;

use runtime::{LoadError, Options, RunError, interpreter};
use support::engines;
use tensor::{DType, Tensor, TensorType};
use tosa_ir::{Binary, Builder, Custom, Graph, Op, Operator, Region, RegionId, ValueId, flatbuffer};

fn number(value: f32) -> Tensor {
    Tensor::new([1], &[value])
}

fn ty() -> TensorType {
    TensorType::new(DType::F32, [1])
}

/// A region of `N` numbers.
fn region<const N: usize>(name: &str, body: impl FnOnce(&mut Builder, [ValueId; N]) -> Vec<ValueId>) -> Region {
    let mut builder = Builder::new(name);
    let inputs = [(); N].map(|()| builder.input("", ty()));
    body(&mut builder, inputs).into_iter().for_each(|output| builder.output(output));
    builder.finish()
}

fn with_number(b: &mut Builder, op: Binary, x: ValueId, value: f32) -> ValueId {
    let constant = b.constant(number(value));
    b.push(Op::Binary(op), &[x, constant]).unwrap()
}

/// Goes through a file, so that the tests cover the way that state is stored too.
fn graph(regions: Vec<Region>) -> Arc<Graph> {
    Arc::new(flatbuffer::read(&flatbuffer::write(&Graph { regions })).unwrap())
}

/// Adds its input to a total, and returns the total as it was before and after.
fn accumulator(initial: Option<Tensor>) -> Region {
    region("main", |b, [x]| {
        let total = b.variable("total", ty(), initial);
        let before = b.push(Op::Identity, &[total]).unwrap();
        let sum = b.push(Op::Binary(Binary::Add), &[before, x]).unwrap();
        b.assign(total, sum).unwrap();
        vec![before, b.push(Op::Identity, &[total]).unwrap()]
    })
}

#[test]
fn variables_last_between_runs_and_can_be_set_read_and_reset() {
    for executable in engines(&graph(vec![accumulator(Some(number(10.0)))]), &Options::default()) {
        let mut session = executable.session();
        assert_eq!(session.run(&[number(1.0)]).unwrap(), [number(10.0), number(11.0)]);
        assert_eq!(session.run(&[number(2.0)]).unwrap(), [number(11.0), number(13.0)]);
        assert_eq!(session.variable("total").unwrap(), Some(&number(13.0)));
        assert_eq!(executable.session().variable("total").unwrap(), Some(&number(10.0)), "sessions share no state");

        session.set_variable("total", number(100.0)).unwrap();
        assert_eq!(session.run(&[number(1.0)]).unwrap()[1], number(101.0));
        session.reset();
        assert_eq!(session.run(&[number(1.0)]).unwrap()[1], number(11.0));

        assert!(matches!(session.set_variable("total", Tensor::new([1], &[1i8])), Err(RunError::Type { .. })));
        assert!(matches!(session.variable("sum"), Err(RunError::UnknownVariable(_))));
    }
}

#[test]
fn variable_operators_mean_the_same_as_identities() {
    let mut main = accumulator(Some(number(10.0)));
    let total = main.value_ids().find(|&value| main[value].variable.is_some()).unwrap();
    for operator in main.operators.iter_mut().filter(|operator| operator.op == Op::Identity) {
        operator.op = if operator.outputs == [total] { Op::VariableWrite } else { Op::VariableRead };
    }
    main.operators.insert(0, Operator { op: Op::Variable, inputs: vec![], outputs: vec![total], location: None });
    for executable in engines(&graph(vec![main]), &Options::default()) {
        let mut session = executable.session();
        session.run(&[number(1.0)]).unwrap();
        assert_eq!(session.run(&[number(2.0)]).unwrap(), [number(11.0), number(13.0)]);
    }
}

#[test]
fn reading_a_variable_that_has_no_value_is_unpredictable() {
    for executable in engines(&graph(vec![accumulator(None)]), &Options::default()) {
        let mut session = executable.session();
        let message = session.run(&[number(1.0)]).unwrap_err().to_string();
        assert!(message.contains("variable \"total\" must be written before it is read"), "{message}");
        session.set_variable("total", number(5.0)).unwrap();
        assert_eq!(session.run(&[number(1.0)]).unwrap()[1], number(6.0));
    }
}

#[test]
fn a_failed_run_leaves_variables_as_they_were() {
    let main = region("main", |b, [x]| {
        let last = b.variable("last", ty(), Some(number(0.0)));
        b.assign(last, x).unwrap();
        vec![with_number(b, Binary::Pow, x, 2.0)]
    });
    for executable in engines(&graph(vec![main]), &Options::default()) {
        let mut session = executable.session();
        session.run(&[number(3.0)]).unwrap();
        session.run(&[number(-1.0)]).unwrap_err();
        assert_eq!(session.variable("last").unwrap(), Some(&number(3.0)));
    }
}

/// Counts `n` down to 0. Each step adds 10 to the sum while `n` is over 2, and 1 after that. A variable counts the
/// calls of the condition and of the first branch.
fn countdown() -> Arc<Graph> {
    let count_call = |b: &mut Builder| {
        let calls = b.variable("calls", ty(), Some(number(0.0)));
        let more = with_number(b, Binary::Add, calls, 1.0);
        b.assign(calls, more).unwrap();
    };
    graph(vec![
        region("main", |b, inputs: [_; 2]| {
            let op = Op::WhileLoop { condition: RegionId::new(1), body: RegionId::new(2) };
            b.push_declared(op, &inputs, &[ty(), ty()]).unwrap()
        }),
        region("condition", |b, [n, _]| {
            count_call(b);
            vec![with_number(b, Binary::Greater, n, 0.0)]
        }),
        region("body", |b, [n, sum]| {
            let is_large = with_number(b, Binary::Greater, n, 2.0);
            let op = Op::CondIf { then_region: RegionId::new(3), else_region: RegionId::new(4) };
            vec![with_number(b, Binary::Sub, n, 1.0), b.push_declared(op, &[is_large, sum], &[ty()]).unwrap()[0]]
        }),
        region("large", |b, [sum]| {
            count_call(b);
            vec![with_number(b, Binary::Add, sum, 10.0)]
        }),
        region("small", |b, [sum]| vec![with_number(b, Binary::Add, sum, 1.0)]),
    ])
}

#[test]
fn branches_nest_in_loops_and_share_variables() {
    for executable in engines(&countdown(), &Options::default()) {
        let mut session = executable.session();
        assert_eq!(session.run(&[number(5.0), number(0.5)]).unwrap(), [number(0.0), number(32.5)]);
        assert_eq!(session.variable("calls").unwrap(), Some(&number(9.0)));
        assert_eq!(session.run(&[number(0.0), number(7.0)]).unwrap(), [number(0.0), number(7.0)]);
        assert_eq!(session.variable("calls").unwrap(), Some(&number(10.0)));
    }
}

#[test]
fn a_loop_that_does_not_end_hits_the_limit() {
    let mut options = Options::default();
    options.max_iterations = 50;
    for executable in engines(&countdown(), &options) {
        let mut session = executable.session();
        session.run(&[number(50.0), number(0.0)]).unwrap();
        let error = session.run(&[number(f32::INFINITY), number(0.0)]).unwrap_err();
        assert!(
            matches!(&error, RunError::LoopLimit { place, limit: 50 } if place.starts_with("WHILE_LOOP")),
            "{error}"
        );
    }
}

fn custom_graph() -> Arc<Graph> {
    let custom = Custom { operator_name: "times".into(), domain_name: "test".into(), implementation_attrs: vec![3] };
    graph(vec![region("main", |b, [x]| b.push_declared(Op::Custom(custom), &[x], &[ty()]).unwrap())])
}

#[test]
fn custom_operators_call_the_registered_function() {
    let mut options = Options::default();
    options.register("test", "times", |inputs, attributes, _| match inputs[0].floats()[0] as f32 {
        0.0 => Err("zero is not welcome".into()),
        1.0 => Ok(vec![Tensor::new([1], &[1i8])]),
        x => Ok(vec![number(x * f32::from(attributes[0]))]),
    });
    for executable in engines(&custom_graph(), &options) {
        let mut session = executable.session();
        assert_eq!(session.run(&[number(2.0)]).unwrap(), [number(6.0)]);
        let mut message = |x| session.run(&[number(x)]).unwrap_err().to_string();
        assert!(message(0.0).ends_with("failed: zero is not welcome"));
        assert!(message(1.0).ends_with("it must give [f32[1]], but gave [i8[1]]"));
    }
}

#[test]
fn a_custom_operator_without_a_function_is_named() {
    let error = interpreter::load(custom_graph(), &Options::default()).err().unwrap();
    assert!(matches!(&error, LoadError::UnknownCustom { domain, name, .. } if domain == "test" && name == "times"));
}

#[test]
fn inputs_of_another_shape_or_type_are_refused() {
    let mut builder = Builder::new("main");
    let x = builder.input("x", TensorType::new(DType::I8, [2, 3]));
    builder.output(x);
    for executable in engines(&graph(vec![builder.finish()]), &Options::default()) {
        let message = |inputs: &[Tensor]| executable.session().run(inputs).unwrap_err().to_string();
        assert_eq!(message(&[Tensor::new([3, 2], &[0i8; 6])]), "\"x\" must be i8[2x3], found i8[3x2]");
        assert_eq!(message(&[Tensor::new([2, 3], &[0u8; 6])]), "\"x\" must be i8[2x3], found u8[2x3]");
        assert_eq!(message(&[]), "the graph takes 1 inputs, found 0");
    }
}
