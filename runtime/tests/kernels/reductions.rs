//! Reductions, ARGMAX, pooling and resizing.

use tensor::DType::{Bool, F32, I8, I16, I32};
use tosa_ir::{Op, Pool, Reduction, ResizeMode};

use super::*;

#[test]
fn reductions() {
    property(300, |rng, case| {
        let (shape, mode) = (shape(rng), nan_mode(rng));
        let (axis, dtype) = (rng.i32(0..shape.rank() as i32), pick(rng, [I8, I16, I32, F32]));
        let (reduction, x) = match rng.u8(..7) {
            0 => (pick(rng, [Reduction::All, Reduction::Any]), random(rng, Bool, shape)),
            1 => (pick(rng, [Reduction::Sum, Reduction::Product]), random(rng, F32, shape)),
            2 => (Reduction::Sum, random_in(rng, I32, shape, -20_000_000..=20_000_000)),
            _ => (pick(rng, [Reduction::Max(mode), Reduction::Min(mode)]), special(rng, dtype, shape)),
        };
        let x = case.input(x);
        (case.op(Op::Reduce { reduction, axis }, &[x]), "reduce")
    });
}

#[test]
fn arg_max_finds_the_first_extreme() {
    property(200, |rng, case| {
        let (shape, dtype) = (shape(rng), pick(rng, [I8, I16, F32]));
        // Many short rows are searched together.
        let shape = if rng.u8(..4) == 0 { [rng.usize(15..70), extent(rng)].into() } else { shape };
        let axis = rng.i32(0..shape.rank() as i32);
        let x = case.input(if rng.u8(..4) == 0 {
            random_in(rng, dtype, shape, -128..=-127)
        } else {
            special(rng, dtype, shape)
        });
        (case.op(Op::ArgMax { axis, nan_mode: nan_mode(rng) }, &[x]), "arg_extreme")
    });
}

#[test]
fn pooling() {
    property(160, |rng, case| {
        let (mut pool, mut shape) = (Pool { kernel: vec![], stride: vec![], pad: vec![] }, vec![rng.usize(1..=2)]);
        for _ in 0..2 {
            let (size, stride) = (rng.i32(1..=5), rng.i32(1..=3));
            let (reach, before) = (rng.i32(0..5) * stride + size, rng.i32(0..size));
            let after = rng.i32(0..size.min(reach - before));
            pool.kernel.push(size);
            pool.stride.push(stride);
            pool.pad.extend([before, after]);
            shape.push((reach - before - after) as usize);
        }
        shape.push(extent(rng));
        let dtype = pick(rng, [I8, I8, I16, F32]);
        if rng.bool() {
            let x = case.input(special(rng, dtype, shape));
            return (case.op(Op::MaxPool2d { pool, nan_mode: nan_mode(rng) }, &[x]), "pool");
        }
        let x = case.input(random(rng, dtype, shape));
        let operands = [x, case.scalar(dtype, zero_point(rng, dtype)), case.scalar(dtype, zero_point(rng, dtype))];
        (case.op(Op::AvgPool2d { pool, acc_type: if dtype == F32 { F32 } else { I32 } }, &operands), "pool")
    });
}

#[test]
fn resizing() {
    property(80, |rng, case| {
        let shape = [rng.usize(1..=2), rng.usize(2..=6), rng.usize(2..=6), extent(rng)];
        let [y, x] = [shape[1], shape[2]].map(|extent| {
            let unit = pick(rng, [2, 3, 8, 2048]);
            let (step, offset) = (rng.i64((unit / 3).max(1)..2 * unit), rng.i64(-unit..unit));
            let distance = (extent as i64 - 1) * unit - offset;
            [unit, step, offset, -(distance % step)]
        });
        let (dtype, mode) = (pick(rng, [I8, F32]), pick(rng, [ResizeMode::Bilinear, ResizeMode::Nearest]));
        let input = case.input(random(rng, dtype, shape));
        let operands =
            [input, case.extents([y[0], y[1], x[0], x[1]]), case.extents([y[2], x[2]]), case.extents([y[3], x[3]])];
        let mut result = case.op(Op::Resize(mode), &operands);
        if case.builder.ty(result).dtype == I32 && rng.bool() {
            let scale = [rng.i64(1 << 30..1 << 31), 31 + i64::from((y[0] * x[0]).ilog2())];
            result = case.rescale(result, &[scale], [0, 3], tosa_ir::RoundingMode::Double, I8);
        }
        (result, if mode == ResizeMode::Bilinear { "resize" } else { "gather" })
    });
}

#[test]
fn sums_of_widened_integers() {
    property(60, |rng, case| {
        let (shape, dtype) = (shape(rng), pick(rng, [I8, I16]));
        let (axis, x) = (rng.i32(0..shape.rank() as i32), case.input(random(rng, dtype, shape)));
        let wide = case.rescale(x, &[[1 << 30, 30]], [zero_point(rng, dtype), 0], tosa_ir::RoundingMode::Single, I32);
        (case.op(Op::Reduce { reduction: Reduction::Sum, axis }, &[wide]), "reduce")
    });
}
