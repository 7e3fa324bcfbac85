//! Each REQUIRE of the specification is reported by every engine, with the operator, the rule and the values.

mod support;

use runtime::{Options, RunError};
use support::{Case, engines, ints};
use tensor::DType::*;
use tensor::Tensor;
use tosa_ir::{Binary, Convolution, Op, Reduction, Rescale, RoundingMode, Unary, ValueId};

const MAX: i64 = i32::MAX as i64;
const MIN: i64 = i32::MIN as i64;

#[track_caller]
fn assert_unpredictable(operator: &str, detail: &str, build: impl FnOnce(&mut Case) -> ValueId) {
    let mut case = Case::new();
    let output = build(&mut case);
    let (graph, inputs) = case.finish(&[output]);
    for executable in engines(&graph, &Options::default()) {
        match executable.session().run(&inputs) {
            Err(RunError::Unpredictable { place, detail: found }) => {
                assert!(place.starts_with(operator) && found.contains(detail), "{place}: {found}");
            }
            other => panic!("{} gave {other:?}", executable.isa()),
        }
    }
}

/// One operator whose operands are all inputs.
#[track_caller]
fn assert_operator(op: Op, operands: &[Tensor], detail: &str) {
    assert_unpredictable(op.name(), detail, |case| {
        let operands: Vec<_> = operands.iter().map(|operand| case.input(operand.clone())).collect();
        case.op(op.clone(), &operands)
    });
}

#[test]
fn int32_overflow() {
    let pair = |a, b| [ints(I32, &[1, a]), ints(I32, &[1, b])];
    assert_operator(Op::Binary(Binary::Add), &pair(MAX, 1), "2147483647 + 1 does not, at element [1]");
    assert_operator(Op::Binary(Binary::Sub), &pair(MIN, 1), "-2147483648 - 1");
    assert_operator(Op::Binary(Binary::IntDiv), &pair(MIN, -1), "-2147483648 / -1");
    assert_operator(Op::Binary(Binary::IntDiv), &pair(7, 0), "must not be 0, found 7 / 0");
    assert_operator(Op::Unary(Unary::Abs), &[ints(I32, &[MIN])], "0 - -2147483648");
    assert_unpredictable("NEGATE", "0 - -2147483648", |case| {
        let operands = [case.input(ints(I32, &[MIN])), case.scalar(I32, 0), case.scalar(I32, 0)];
        case.op(Op::Negate, &operands)
    });
}

#[test]
fn a_partial_sum_overflows_though_the_whole_fits() {
    assert_operator(Op::Reduce { reduction: Reduction::Sum, axis: 0 }, &[ints(I32, &[MAX, 1, -5])], "2147483647 + 1");
}

#[test]
fn shifts_out_of_range() {
    for shift in [Binary::ArithmeticRightShift { round: true }, Binary::LogicalLeftShift, Binary::LogicalRightShift] {
        assert_operator(Op::Binary(shift), &[ints(I8, &[1]), ints(I8, &[8])], "from 0 to 7, found 8");
        assert_operator(Op::Binary(shift), &[ints(I32, &[1]), ints(I32, &[-1])], "from 0 to 31, found -1");
    }
}

#[test]
fn multiplication() {
    for (dtype, shift, detail) in [(I32, 1, "30000 * 300000 >> 1"), (I32, 64, "found 64"), (I16, 1, "i16 with shift 1")]
    {
        assert_unpredictable("MUL", detail, |case| {
            let operands =
                [case.input(ints(dtype, &[30_000])), case.input(ints(dtype, &[300_000])), case.scalar(I8, shift)];
            case.op(Op::Mul, &operands)
        });
    }
}

#[test]
fn rescaling() {
    for (scale, detail) in [
        ([1, 10], "in -512..=511, found 512"),
        ([-1, 31], "negative, found -1"),
        ([1, 63], "found 63"),
        ([1, 1], "found 1"),
    ] {
        assert_unpredictable("RESCALE", detail, |case| {
            let x = case.input(ints(I32, &[512]));
            case.rescale(x, &[scale], [0, 0], RoundingMode::Single, I8)
        });
    }
    assert_unpredictable("RESCALE", "2147483647 becomes 4294967294", |case| {
        let attributes = Rescale {
            scale32: false,
            rounding_mode: RoundingMode::Single,
            per_channel: false,
            input_unsigned: false,
            output_unsigned: false,
        };
        let x = case.input(ints(I32, &[MAX]));
        case.rescale_with(x, attributes, &[[8, 2]], [0, 0], I32)
    });
}

/// The planner would make this a table, were every input valid.
#[test]
fn a_chain_from_bytes_that_fails_for_some() {
    assert_unpredictable("RESCALE", "in -64..=63, found 100", |case| {
        let x = case.input(ints(I8, &[1, 100]));
        case.rescale(x, &[[1, 7]], [0, 0], RoundingMode::Single, I8)
    });
}

fn convolution(case: &mut Case, bias: i64) -> ValueId {
    let attributes =
        Convolution { pad: vec![0; 4], stride: vec![1; 2], dilation: vec![1; 2], acc_type: I32, local_bound: false };
    let (hundred, zero) = (Tensor::new([1, 1, 1, 1], &[100i8]), case.scalar(I8, 0));
    let operands = [case.input(hundred.clone()), case.constant(hundred), case.scalar(I32, bias), zero, zero];
    case.op(Op::Conv2d(attributes), &operands)
}

#[test]
fn fusion_hides_nothing() {
    assert_unpredictable("CONV2D", "10000 + 2147483647", |case| convolution(case, MAX));
    assert_unpredictable("RESCALE", "in -8192..=8191, found 10000", |case| {
        let sums = convolution(case, 0);
        case.rescale(sums, &[[1, 14]], [0, 0], RoundingMode::Single, I8)
    });
}

#[test]
fn indices() {
    let (values, updates) = (Tensor::new([1, 3, 1], &[1i8, 2, 3]), Tensor::new([1, 2, 1], &[8i8, 9]));
    let indices = |a: i32, b: i32| Tensor::new([1, 2], &[a, b]);
    assert_operator(Op::Gather, &[values.clone(), indices(0, 3)], "from 0 to 2, but index number 1 is 3");
    assert_operator(Op::Gather, &[values.clone(), indices(-1, 0)], "index number 0 is -1");
    assert_operator(Op::Scatter, &[values.clone(), indices(0, 3), updates.clone()], "index number 1 is 3");
    assert_operator(Op::Scatter, &[values, indices(2, 2), updates], "must not repeat, but 2 does");
}

#[test]
fn a_steep_table() {
    assert_unpredictable("TABLE", "entry -32768 is followed by 32767", |case| {
        let entries: Vec<i64> = (0..513).map(|at| if at > 256 { 32767 } else { -32768 }).collect();
        let operands = [case.input(ints(I16, &[5])), case.constant(ints(I16, &entries))];
        case.op(Op::Table, &operands)
    });
}

#[test]
fn floats_without_a_result() {
    let pair = |a: f32, b: f32| [Tensor::new([1], &[a]), Tensor::new([1], &[b])];
    assert_operator(Op::Binary(Binary::Pow), &pair(-2.0, 2.0), "must not be negative, found -2");
    assert_operator(Op::Binary(Binary::Pow), &pair(0.0, 0.0), "positive exponent, found 0");
    assert_operator(Op::Binary(Binary::Pow), &pair(2.0, f32::INFINITY), "finite, found 2 and inf");
    assert_operator(Op::Cast, &[Tensor::new([2], &[1.0, f32::NAN])], "element number 1");
}

#[test]
fn a_dynamic_operand_that_breaks_an_error_if_is_an_error() {
    let mut case = Case::new();
    let operands = [case.input(ints(I16, &[1])), case.input(ints(I16, &[5])), case.scalar(I16, 0)];
    let negated = case.op(Op::Negate, &operands);
    let (graph, inputs) = case.finish(&[negated]);
    for executable in engines(&graph, &Options::default()) {
        let mut session = executable.session();
        assert!(
            matches!(session.run(&inputs), Err(RunError::Invalid(faults)) if faults.0[0].rule == tosa_ir::Rule::ZeroPoint)
        );
        assert_eq!(session.run(&[inputs[0].clone(), ints(I16, &[0])]).unwrap(), [ints(I16, &[-1])]);
    }
}
