//! Operators that move elements.

use tensor::DType::{F16, I8, I32};
use tosa_ir::Op;

use super::*;

/// Every extent is at least 3, so that no move is trivial.
fn operand(rng: &mut Rng, case: &mut Case) -> (ValueId, Shape, DType) {
    let (shape, dtype): (Shape, _) = (shape(rng).iter().map(|extent| extent + 2).collect(), pick(rng, [I8, F16, I32]));
    (case.input(random(rng, dtype, &shape)), shape, dtype)
}

#[test]
fn views() {
    property(160, |rng, case| {
        let (x, shape, _) = operand(rng, case);
        let result = match rng.u8(..4) {
            0 if shape.rank() > 1 => {
                let mut perms: Vec<i32> = (0..shape.rank() as i32).collect();
                while perms.is_sorted() {
                    rng.shuffle(&mut perms);
                }
                case.op(Op::Transpose { perms }, &[x])
            }
            // A slice of a vector needs no kernel.
            1 if shape.rank() > 1 => {
                let size: Vec<i64> = shape.iter().map(|&extent| rng.i64(2..extent as i64)).collect();
                let start =
                    case.extents(shape.iter().zip(&size).map(|(&extent, size)| rng.i64(0..=extent as i64 - size)));
                let size = case.extents(size);
                case.op(Op::Slice, &[x, start, size])
            }
            2 => {
                let multiples = case.extents((0..shape.rank()).map(|axis| rng.i64(1..=2) + i64::from(axis == 0)));
                case.op(Op::Tile, &[x, multiples])
            }
            _ => case.op(Op::Reverse { axis: rng.i32(0..shape.rank() as i32) }, &[x]),
        };
        (result, "rearrange")
    });
}

#[test]
fn transposed_squares() {
    property(40, |rng, case| {
        let (shape, dtype) =
            ([rng.usize(1..=3), rng.usize(2..50), rng.usize(1..=3), rng.usize(2..50)], pick(rng, [I8, F16, I32]));
        let x = case.input(random(rng, dtype, shape));
        (
            case.op(Op::Transpose { perms: pick(rng, [vec![0, 2, 3, 1], vec![2, 0, 3, 1], vec![0, 3, 1, 2]]) }, &[x]),
            "rearrange",
        )
    });
}

#[test]
fn padding() {
    property(60, |rng, case| {
        let (shape, dtype) = (shape(rng), pick(rng, [I8, F16, I32]));
        let padding = case.extents((0..2 * shape.rank()).map(|_| rng.i64(0..3)));
        let operands = [case.input(random(rng, dtype, shape)), padding, case.scalar(dtype, -7)];
        (case.op(Op::Pad, &operands), "pad")
    });
}

#[test]
fn concatenation() {
    property(40, |rng, case| {
        let (mut x, mut shape, mut dtype) = operand(rng, case);
        let mut axis = rng.usize(..shape.rank());
        if rng.u8(..4) == 0 {
            // Short rows of whole pieces have a way of their own.
            (shape, dtype, axis) = ([rng.usize(2..300), 1, 4].into(), I32, 1);
            x = case.input(random(rng, dtype, &shape));
        }
        let other = shape.with(axis, rng.usize(1..7));
        let y = case.input(random(rng, dtype, other));
        (case.op(Op::Concat { axis: axis as i32 }, &[x, y, x]), "concat")
    });
}

#[test]
fn gathering() {
    property(40, |rng, case| {
        let ([batches, rows, channels], picks) = ([(); 3].map(|()| rng.usize(1..=4)), extent(rng));
        let dtype = pick(rng, [I8, F16, I32]);
        let values = case.input(random(rng, dtype, [batches, rows, channels]));
        let indices = case.input(random_in(rng, I32, [batches, picks], 0..=rows as i64 - 1));
        (case.op(Op::Gather, &[values, indices]), "gather")
    });
}

/// A scatter asks for a byte for each row, and a convolution views whatever it gets as wider elements.
#[test]
fn kernels_share_scratch_memory_of_any_length() {
    property(4, |rng, case| {
        let rows = 20_000 + rng.usize(..8);
        let operands = [random(rng, I8, [1, rows, 1]), Tensor::new([1, 1], &[0]), random(rng, I8, [1, 1, 1])];
        let operands = operands.map(|tensor| case.input(tensor));
        let scattered = case.op(Op::Scatter, &operands);
        case.builder.output(scattered);
        let attributes = tosa_ir::Convolution {
            pad: vec![1; 4],
            stride: vec![1; 2],
            dilation: vec![1; 2],
            acc_type: I32,
            local_bound: false,
        };
        let (image, weights) =
            (case.input(random(rng, I8, [1, 3, 3, 2])), case.constant(random(rng, I8, [2, 3, 3, 2])));
        let operands = [image, weights, case.scalar(I32, 0), case.scalar(I8, 0), case.scalar(I8, 0)];
        (case.op(Op::Conv2d(attributes), &operands), "convolution")
    });
}

#[test]
fn scattering() {
    property(20, |rng, case| {
        let (dtype, rows, channels) = (pick(rng, [I8, F16, I32]), extent(rng), rng.usize(1..=4));
        let (picks, mut order) = (rng.usize(1..=rows), (0..rows as i32).collect::<Vec<_>>());
        rng.shuffle(&mut order);
        let indices = Tensor::new([2, picks], &[&order[..picks], &order[rows - picks..]].concat());
        let operands = [random(rng, dtype, [2, rows, channels]), indices, random(rng, dtype, [2, picks, channels])]
            .map(|tensor| case.input(tensor));
        (case.op(Op::Scatter, &operands), "scatter")
    });
}
