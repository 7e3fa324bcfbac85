//! Elementwise operators, alone and fused.

use tensor::DType::{Bool, F32, I8, I16, I32};
use tosa_ir::{Binary, Op, Rescale, RoundingMode, Unary};

use super::*;

/// Two shapes that broadcast.
fn shapes(rng: &mut Rng) -> [Shape; 2] {
    let whole = shape(rng);
    [(); 2].map(|()| whole.iter().map(|&extent| if rng.u8(..4) == 0 { 1 } else { extent }).collect())
}

/// A plan turns any function of one int8 tensor into a table.
fn kernel_for(case: &Case, input: DType, output: ValueId) -> &'static str {
    if input == I8 && case.builder.ty(output).dtype.size() == 1 { "lookup" } else { "elementwise" }
}

#[test]
fn unary_operators() {
    property(200, |rng, case| {
        let (op, shape) = (pick(rng, Unary::ALL), shape(rng));
        let dtype = match op {
            Unary::BitwiseNot => pick(rng, [I8, I16, I32]),
            Unary::Clz => I32,
            Unary::LogicalNot => Bool,
            _ => F32,
        };
        let x = if op == Unary::Abs && rng.bool() {
            random_in(rng, I32, shape, -0x7fff_ffff..=0x7fff_ffff)
        } else {
            special(rng, dtype, shape)
        };
        let x = case.input(x);
        let result = case.op(Op::Unary(op), &[x]);
        (result, kernel_for(case, dtype, result))
    });
}

#[test]
fn binary_operators() {
    property(400, |rng, case| {
        use Binary::*;
        let (plain, mode, round) = (pick(rng, Binary::PLAIN), nan_mode(rng), rng.bool());
        let op = pick(rng, [plain, plain, plain, plain, Maximum(mode), Minimum(mode), ArithmeticRightShift { round }]);
        let ([first, second], integer, number) = (shapes(rng), pick(rng, [I8, I16, I32]), pick(rng, [I32, F32]));
        let (a, b) = match op {
            Add | Sub if number == I32 => (
                random_in(rng, I32, first, -1 << 30..=(1 << 30) - 1),
                random_in(rng, I32, second, 1 - (1 << 30)..=1 << 30),
            ),
            Add | Sub | Maximum(_) | Minimum(_) | Equal | Greater | GreaterEqual => {
                (special(rng, number, first), special(rng, number, second))
            }
            ArithmeticRightShift { .. } | LogicalLeftShift | LogicalRightShift => {
                (random(rng, integer, first), random_in(rng, integer, second, 0..=i64::from(integer.bits()) - 1))
            }
            BitwiseAnd | BitwiseOr | BitwiseXor => (random(rng, integer, first), random(rng, integer, second)),
            LogicalAnd | LogicalOr | LogicalXor => (random(rng, Bool, first), random(rng, Bool, second)),
            IntDiv => {
                let divisors = pick(rng, [1..=99, -99..=-2]);
                (random(rng, I32, first), random_in(rng, I32, second, divisors))
            }
            Pow => (random_in(rng, F32, first, 1..=9), random(rng, F32, second)),
        };
        let operands = [case.input(a), case.input(b)];
        (case.op(Op::Binary(op), &operands), "elementwise")
    });
}

#[test]
fn extremes_of_bytes() {
    property(20, |rng, case| {
        let (operands, mode) = (shapes(rng).map(|shape| case.input(random(rng, I8, shape))), NanMode::Propagate);
        let wide = operands.map(|x| case.builder.push_as(Op::Cast, &[x], I32).unwrap());
        let extreme = case.op(Op::Binary(pick(rng, [Binary::Maximum(mode), Binary::Minimum(mode)])), &wide);
        (case.builder.push_as(Op::Cast, &[extreme], I8).unwrap(), "extreme")
    });
}

#[test]
fn multiplication() {
    property(60, |rng, case| {
        let ([first, second], dtype) = (shapes(rng), pick(rng, [I8, I16, I32, I32, F32]));
        let shift = if dtype == I32 && rng.bool() { rng.i64(32..=63) } else { 0 };
        let operands =
            [case.input(special(rng, dtype, first)), case.input(special(rng, dtype, second)), case.scalar(I8, shift)];
        (case.op(Op::Mul, &operands), "elementwise")
    });
}

#[test]
fn multiplication_with_a_short_shift() {
    property(60, |rng, case| {
        let (shape, any) = (shape(rng), rng.i64(1..=31));
        let shift = pick(rng, [31, any]);
        let factors = [random(rng, I32, &shape), random_in(rng, I32, &shape, 1 - (1 << shift)..=(1 << shift) - 1)];
        let operands = [case.input(factors[0].clone()), case.input(factors[1].clone()), case.scalar(I8, shift)];
        (case.op(Op::Mul, &operands), "elementwise")
    });
}

#[test]
fn tables_within_long_chains() {
    property(20, |rng, case| {
        let count = rng.usize(500..1400);
        let (x, table) = (case.input(random(rng, I8, [1, count])), case.constant(random(rng, I8, [256])));
        let codes = case.op(Op::Table, &[x, table]);
        let indices = case.rescale(codes, &[[1 << 30, 30]], [-128, 0], RoundingMode::Single, I32);
        let values = case.constant(random(rng, I32, [1, 256, 1]));
        (case.op(Op::Gather, &[values, indices]), "elementwise")
    });
}

#[test]
fn clamp_negate_table_and_select() {
    property(120, |rng, case| {
        let ([first, second], which) = (shapes(rng), rng.u8(..4));
        let dtype = if which == 2 { pick(rng, [I8, I16]) } else { pick(rng, [I8, I16, F32]) };
        let x = case.input(special(rng, dtype, &first));
        let (op, operands) = match which {
            0 => (Op::Clamp { min: -3.0, max: 17.0, nan_mode: nan_mode(rng) }, vec![x]),
            1 => (
                Op::Negate,
                vec![x, case.scalar(dtype, zero_point(rng, dtype)), case.scalar(dtype, zero_point(rng, dtype))],
            ),
            2 if dtype == I8 => (Op::Table, vec![x, case.constant(random(rng, I8, [256]))]),
            2 => (Op::Table, vec![x, case.constant(random_in(rng, I16, [513], -16384..=16383))]),
            _ => (Op::Select, vec![case.input(random(rng, Bool, &second)), x, case.input(special(rng, dtype, second))]),
        };
        let result = case.op(op, &operands);
        (result, if which == 3 { "elementwise" } else { kernel_for(case, dtype, result) })
    });
}

#[test]
fn casts() {
    let pairs = [Bool, I8, I16, I32, F32].into_iter().flat_map(|from| [Bool, I8, I16, I32, F32].map(|to| (from, to)));
    for (from, to) in pairs.filter(|&(from, to)| from != to && !matches!((from, to), (Bool, F32) | (F32, Bool))) {
        property(4, |rng, case| {
            let shape = shape(rng);
            let values = special(rng, from, shape);
            let numbers = values.floats().into_iter().map(|value| if value.is_nan() { 3.5 } else { value });
            let x = case.input(Tensor::from_floats(values.ty().clone(), numbers));
            let result = case.builder.push_as(Op::Cast, &[x], to).unwrap();
            (result, kernel_for(case, from, result))
        });
    }
}

#[test]
fn rescales() {
    property(300, |rng, case| {
        let (shape, from, to) = (shape(rng), pick(rng, [I8, I16, I32, I32]), pick(rng, [I8, I16, I32]));
        let unsigned = if from != I32 && to != I32 { rng.u8(..3) } else { 0 };
        let attributes = Rescale {
            scale32: true,
            rounding_mode: pick(rng, [RoundingMode::Single, RoundingMode::Double, RoundingMode::Inexact]),
            per_channel: rng.bool() && shape[shape.rank() - 1] > 8,
            input_unsigned: unsigned == 1,
            output_unsigned: unsigned == 2,
        };
        let least_shift = if from == I32 { rng.i64(2..=40) } else { i64::from(from.bits()) + 1 };
        let scale =
            |_| [if rng.bool() { rng.i64(0..1 << 31) } else { 1 << 30 }, rng.i64(least_shift..=least_shift + 22)];
        let scales: Vec<_> = (0..if attributes.per_channel { shape[shape.rank() - 1] } else { 1 }).map(scale).collect();
        let limit = 1 << (least_shift.min(32) - 1);
        let x = case.input(if from == I32 {
            random_in(rng, I32, shape, -limit..=limit - 1)
        } else {
            random(rng, from, shape)
        });
        let result = case.rescale_with(x, attributes, &scales, [zero_point(rng, from), zero_point(rng, to)], to);
        (result, if attributes.per_channel { "elementwise" } else { kernel_for(case, from, result) })
    });
}

/// A quantized ADD as any converter writes it, on every pair of codes.
#[test]
fn sums_of_two_rescaled_inputs_become_one_line() {
    property(6, |rng, case| {
        let aligned = [256, 1].map(|period| {
            let x = case.input(Tensor::from_ints(TensorType::new(I8, [1 << 16]), (0..1 << 16).map(|at| at / period)));
            let scale = if period == 1 { [1 << 30, 11] } else { [rng.i64(1 << 30..1 << 31), rng.i64(12..15)] };
            case.rescale(x, &[scale], [zero_point(rng, I8), 0], RoundingMode::Single, I32)
        });
        let sum = case.op(Op::Binary(pick(rng, [Binary::Add, Binary::Sub])), &aligned);
        (
            case.rescale(sum, &[[rng.i64(1 << 30..1 << 31), 50]], [0, rng.i64(-50..50)], RoundingMode::Double, I8),
            "linear",
        )
    });
}

/// A quantized ADD or MUL, where either operand may be broadcast.
#[test]
fn sums_and_products_of_broadcast_bytes() {
    property(40, |rng, case| {
        let (whole, is_sum) = (Shape::from([rng.usize(2..=4), rng.usize(40..=70), 7 + extent(rng)]), rng.bool());
        let mut shapes = [whole.clone(), whole.with(rng.usize(..3), 1).with(rng.usize(..3), 1)];
        rng.shuffle(&mut shapes);
        let [a, b] = shapes.map(|shape| {
            let x = case.input(random(rng, I8, shape));
            case.rescale(
                x,
                &[[1 << 30, if is_sum { 11 } else { 30 }]],
                [zero_point(rng, I8), 0],
                RoundingMode::Single,
                I32,
            )
        });
        let (no_shift, scale) =
            (case.scalar(I8, 0), [rng.i64(1 << 30..1 << 31), if is_sum { 50 } else { rng.i64(32..42) }]);
        let value =
            if is_sum { case.op(Op::Binary(Binary::Add), &[a, b]) } else { case.op(Op::Mul, &[a, b, no_shift]) };
        (
            case.rescale(value, &[scale], [0, rng.i64(-50..50)], RoundingMode::Double, I8),
            if is_sum { "linear" } else { "product" },
        )
    });
}

#[test]
fn random_groups_share_registers_correctly() {
    property(60, |rng, case| {
        let whole = shape(rng);
        let mut values = Vec::new();
        for _ in 0..3 {
            let shape: Shape = whole.iter().map(|&extent| if rng.u8(..4) == 0 { 1 } else { extent }).collect();
            let dtype = pick(rng, [I8, I16]);
            let x = case.input(random(rng, dtype, shape));
            values.push(case.builder.push_as(Op::Cast, &[x], I32).unwrap());
        }
        for _ in 0..rng.usize(1..30) {
            let operands = [values[values.len() - 1], values[rng.usize(..values.len())]];
            let (op, shift) =
                (pick(rng, [Binary::BitwiseXor, Binary::Minimum(NanMode::Propagate)]), case.scalar(I8, 0));
            values.push(if rng.bool() {
                case.op(Op::Binary(op), &operands)
            } else {
                case.op(Op::Mul, &[operands[1], operands[0], shift])
            });
        }
        (values[values.len() - 1], "elementwise")
    });
}
