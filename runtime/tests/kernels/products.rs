//! Convolutions and matrix products, with their epilogues.

use tensor::Window;
use tosa_ir::{Convolution, Op, RoundingMode};

use super::*;

/// A window and an input extent that it fits exactly.
fn window(rng: &mut Rng, most_outputs: usize) -> (Window, usize) {
    let (size, stride, dilation) = (pick(rng, [1, 1, 2, 3, 3, 5]), pick(rng, [1, 1, 2, 3]), pick(rng, [1, 1, 2]));
    let window = Window { size, stride, dilation, before: 0, after: 0 };
    let reach = window.reach(rng.usize(1..=most_outputs));
    let before = rng.usize(..reach.min(3));
    let after = rng.usize(..(reach - before).min(3));
    (Window { before, after, ..window }, reach - before - after)
}

fn convolution(rng: &mut Rng, case: &mut Case, dtype: DType, depthwise: bool) -> ValueId {
    // Wide rows are cut into segments, and the pixels of few channels are taken in groups.
    let is_wide = rng.u8(..3) == 0;
    let ((rows, height), (columns, width)) =
        (window(rng, if is_wide { 2 } else { 7 }), window(rng, if is_wide { 90 } else { 7 }));
    // Square windows have kernels of their own.
    let (rows, height) = if rng.u8(..3) == 0 {
        (Window { before: 0, after: 0, ..columns }, columns.reach(rng.usize(1..=5)))
    } else {
        (rows, height)
    };
    let extent =
        |rng: &mut Rng| if rng.u8(..4) == 0 { pick(rng, [4, 8, 16, 16, 32, 32, 48, 64, 96]) } else { extent(rng) };
    let (batch, inputs) = (rng.usize(1..=2), if depthwise { extent(rng) } else { rng.usize(1..=19) });
    let outputs = if depthwise { inputs * pick(rng, [1, 1, 1, 3]) } else { extent(rng) };
    let weights = if depthwise {
        [rows.size, columns.size, inputs, outputs / inputs]
    } else {
        [outputs, rows.size, columns.size, inputs]
    };
    let bias = match dtype {
        DType::F32 => random(rng, dtype, [outputs]),
        DType::I16 => random_in(rng, DType::I48, [outputs], -(1 << 40)..=1 << 40),
        // A converter gives a dead channel a bias near 2^30.
        _ => {
            let limit = pick(rng, [100, 20_000, 20_000, 1 << 30]);
            random_in(rng, DType::I32, [outputs], -limit..=limit)
        }
    };
    let attributes = Convolution {
        pad: [rows.before, rows.after, columns.before, columns.after].map(|side| side as i32).into(),
        stride: vec![rows.stride as i32, columns.stride as i32],
        dilation: vec![rows.dilation as i32, columns.dilation as i32],
        acc_type: bias.dtype(),
        local_bound: false,
    };
    let weight_type = if dtype == DType::I16 { DType::I8 } else { dtype };
    let operands = [
        case.input(random(rng, dtype, [batch, height, width, inputs])),
        case.constant(random(rng, weight_type, weights)),
        case.constant(bias),
        case.scalar(dtype, zero_point(rng, dtype)),
        case.scalar(weight_type, if rng.bool() { zero_point(rng, weight_type) } else { 0 }),
    ];
    case.op(if depthwise { Op::DepthwiseConv2d(attributes) } else { Op::Conv2d(attributes) }, &operands)
}

/// Nothing, or what the kernel can take over from the operators after it.
pub fn epilogue(rng: &mut Rng, case: &mut Case, sums: ValueId) -> ValueId {
    let ty = case.builder.ty(sums).clone();
    let (mut result, mut min) = (sums, -0.25);
    if rng.u8(..5) == 0 {
        return sums;
    }
    if ty.dtype == DType::I32 {
        let channels = if rng.bool() { ty.shape[ty.shape.rank() - 1] } else { 1 };
        let shifts = pick(rng, [32..=34, 38..=42, 38..=42, 32..=62]);
        let scale = |_| [if rng.bool() { rng.i64(1 << 30..1 << 31) } else { 1 << 30 }, rng.i64(shifts.clone())];
        let scales: Vec<_> = (0..channels).map(scale).collect();
        let (mode, zero_point) = (pick(rng, [RoundingMode::Single, RoundingMode::Double]), zero_point(rng, DType::I8));
        result = case.rescale(sums, &scales, [0, zero_point], mode, DType::I8);
        min = pick(rng, [zero_point.min(100), -100]) as f64;
    }
    let max = if ty.dtype == DType::I32 { 100.0 } else { 0.5 };
    if rng.bool() { case.op(Op::Clamp { min, max, nan_mode: NanMode::Propagate }, &[result]) } else { result }
}

#[test]
fn dense_convolutions() {
    property(160, |rng, case| {
        let dtype = pick(rng, [DType::I8, DType::I8, DType::F32]);
        let sums = convolution(rng, case, dtype, false);
        (epilogue(rng, case, sums), "convolution")
    });
}

#[test]
fn depthwise_convolutions() {
    property(160, |rng, case| {
        let dtype = pick(rng, [DType::I8, DType::I8, DType::F32]);
        let sums = convolution(rng, case, dtype, true);
        // Many outputs of one input channel are a dense convolution.
        let is_dense = case.inputs[0].shape()[3] == 1 && case.builder.ty(sums).shape[3] > 1;
        (epilogue(rng, case, sums), if is_dense { "convolution" } else { "depthwise" })
    });
}

#[test]
fn convolutions_of_int16() {
    property(40, |rng, case| {
        let depthwise = rng.bool();
        (convolution(rng, case, DType::I16, depthwise), "wide sum")
    });
}

#[test]
fn convolutions_in_three_dimensions() {
    property(40, |rng, case| {
        let (dtype, axes) = (pick(rng, [DType::I8, DType::F32]), [(); 3].map(|()| window(rng, 5)));
        let (inputs, outputs) = (rng.usize(1..=5), rng.usize(1..=19));
        let bias = random_in(rng, if dtype == DType::I8 { DType::I32 } else { dtype }, [outputs], -3..=3);
        let of_axes = |field: fn(Window) -> usize| axes.map(|axis| field(axis.0) as i32).into();
        let attributes = Convolution {
            pad: axes.iter().flat_map(|(window, _)| [window.before as i32, window.after as i32]).collect(),
            stride: of_axes(|window| window.stride),
            dilation: of_axes(|window| window.dilation),
            acc_type: bias.dtype(),
            local_bound: false,
        };
        let operands = [
            case.input(random(rng, dtype, [2, axes[0].1, axes[1].1, axes[2].1, inputs])),
            case.constant(random(rng, dtype, [outputs, axes[0].0.size, axes[1].0.size, axes[2].0.size, inputs])),
            case.constant(bias),
            case.scalar(dtype, zero_point(rng, dtype)),
            case.scalar(dtype, zero_point(rng, dtype)),
        ];
        (case.op(Op::Conv3d(attributes), &operands), "convolution")
    });
}

#[test]
fn transposed_convolutions() {
    property(80, |rng, case| {
        let (dtype, [height, width, depth, outputs]) =
            (pick(rng, [DType::I8, DType::F32]), [(); 4].map(|()| rng.usize(4..=7)));
        let (kernel, stride) = ([(); 2].map(|()| rng.i32(1..=4)), vec![rng.i32(1..=3), rng.i32(1..=3)]);
        let pad = (0..4).map(|side| rng.i32((1 - kernel[side / 2]).max(-2)..=3)).collect();
        let bias = if dtype == DType::F32 {
            random(rng, dtype, [outputs])
        } else {
            random_in(rng, DType::I32, [outputs], -999..=999)
        };
        let attributes = Convolution { pad, stride, dilation: vec![1; 2], acc_type: bias.dtype(), local_bound: false };
        let operands = [
            case.input(random(rng, dtype, [2, height, width, depth])),
            case.constant(random(rng, dtype, [outputs, kernel[0] as usize, kernel[1] as usize, depth])),
            case.constant(bias),
            case.scalar(dtype, zero_point(rng, dtype)),
            case.scalar(dtype, zero_point(rng, dtype)),
        ];
        let sums = case.op(Op::TransposeConv2d(attributes), &operands);
        (epilogue(rng, case, sums), "convolution")
    });
}

#[test]
fn matrix_products() {
    property(100, |rng, case| {
        let dtype = pick(rng, [DType::I8, DType::I8, DType::I16, DType::F32]);
        let (batches, rows, depth, columns) = (rng.usize(1..=2), rng.usize(1..=55), rng.usize(1..=70), extent(rng));
        let operands = [
            case.input(random(rng, dtype, [batches, rows, depth])),
            case.input(random(rng, dtype, [batches, depth, columns])),
            case.scalar(dtype, zero_point(rng, dtype)),
            case.scalar(dtype, zero_point(rng, dtype)),
        ];
        let sums = case.op(Op::MatMul, &operands);
        (if dtype == DType::I16 { sums } else { epilogue(rng, case, sums) }, "matmul")
    });
}

/// A 1x1 convolution whose sums are its input plus a bias.
fn passing_convolution(case: &mut Case, input: Tensor, bias: Tensor) -> ValueId {
    let attributes = Convolution {
        pad: vec![0; 4],
        stride: vec![1; 2],
        dilation: vec![1; 2],
        acc_type: DType::I32,
        local_bound: false,
    };
    let (channels, zero) = (bias.shape()[0], case.scalar(DType::I8, 0));
    let ones = case.constant(Tensor::new([channels, 1, 1, 1], &vec![1i8; channels]));
    let operands = [case.input(input), ones, case.constant(bias), zero, zero];
    case.op(Op::Conv2d(attributes), &operands)
}

/// Random sums almost never land on a rounding boundary, so these are put on both sides of one.
#[test]
fn requantization_at_rounding_boundaries() {
    property(60, |rng, case| {
        let shifts = pick(rng, [20..=33, 32..=39, 34..=45, 44..=47, 46..=53]);
        let scales: Vec<_> =
            (0..40).map(|_| [(1 << 30) + rng.i64(0..2) * rng.i64(0..1 << 30), rng.i64(shifts.clone())]).collect();
        let boundary = |&[multiplier, shift]: &[i64; 2]| ((2 * rng.i64(-50..50) + 1) << (shift - 1)) / multiplier;
        let bias = support::ints(DType::I32, &scales.iter().map(boundary).collect::<Vec<_>>());
        let sums = passing_convolution(case, Tensor::new([1, 7, 1, 1], &[-3i8, -2, -1, 0, 1, 2, 3]), bias);
        let mode = pick(rng, [RoundingMode::Single, RoundingMode::Double]);
        (case.rescale(sums, &scales, [0, zero_point(rng, DType::I8)], mode, DType::I8), "convolution")
    });
}

#[test]
fn images_of_several_bands_on_several_threads() {
    property(8, |rng, case| {
        let (depthwise, dtype) = (rng.bool(), pick(rng, [DType::I8, DType::F32]));
        let channels = if depthwise { 72 } else { 9 };
        let bias = Tensor::zeros(TensorType::new(if dtype == DType::I8 { DType::I32 } else { dtype }, [1]));
        let attributes = Convolution {
            pad: vec![1; 4],
            stride: vec![1; 2],
            dilation: vec![1; 2],
            acc_type: bias.dtype(),
            local_bound: false,
        };
        let operands = [
            case.input(random(rng, dtype, [2, 47, 23, channels])),
            case.constant(random(rng, dtype, if depthwise { [3, 3, channels, 1] } else { [21, 3, 3, channels] })),
            case.constant(bias),
            case.scalar(dtype, zero_point(rng, dtype)),
            case.scalar(dtype, zero_point(rng, dtype)),
        ];
        let sums = case.op(if depthwise { Op::DepthwiseConv2d(attributes) } else { Op::Conv2d(attributes) }, &operands);
        (epilogue(rng, case, sums), if depthwise { "depthwise" } else { "convolution" })
    });
}

#[test]
fn an_epilogue_passes_only_moves_that_keep_the_channels() {
    property(60, |rng, case| {
        let (x, bias) = (random(rng, DType::I8, [1, 4, 4, 1]), random_in(rng, DType::I32, [4], -999..=999));
        let sums = passing_convolution(case, x, bias);
        let mut perms = vec![0, 1, 2, 3];
        rng.shuffle(&mut perms);
        let (turned, axis) = (case.op(Op::Transpose { perms }, &[sums]), rng.usize(..4));
        let shape = case.builder.ty(turned).shape.clone();
        let start = case.extents((0..4).map(|at| i64::from(at == axis && shape[at] > 1)));
        let size = case.extents((0..4).map(|at| (shape[at] - usize::from(at == axis)).max(1) as i64));
        let part = case.op(Op::Slice, &[turned, start, size]);
        let scales: Vec<_> = (0..case.builder.ty(part).shape[3]).map(|_| [rng.i64(1 << 30..1 << 31), 34]).collect();
        (case.rescale(part, &scales, [0, 5], RoundingMode::Double, DType::I8), "convolution")
    });
}

#[test]
fn rescale_and_clamp_join_the_convolution() {
    let mut case = Case::new();
    let sums = passing_convolution(&mut case, Tensor::new([1, 1, 1, 1], &[1i8]), support::ints(DType::I32, &[1, 2]));
    let flat = case.extents([1, 2]);
    let flat = case.op(Op::Reshape, &[sums, flat]);
    let codes = case.rescale(flat, &[[1 << 30, 35], [1 << 30, 36]], [0, 3], RoundingMode::Double, DType::I8);
    let clamped = case.op(Op::Clamp { min: 3.0, max: 90.0, nan_mode: NanMode::Propagate }, &[codes]);
    for executable in support::interpreters(&case.finish(&[clamped]).0, &Options::default()) {
        assert_eq!(executable.kernels(), ["convolution"]);
    }
}
