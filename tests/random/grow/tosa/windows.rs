//! Convolutions, matrix products, poolings and resizes, with what usually follows them.

use tensor::Window;
use tosakit::DType::{self, *};
use tosakit::TensorType;
use tosakit::tosa::{Convolution, Op, Pool, ResizeMode, ValueId};

use super::Grower;
use crate::grow::shapes::{self, Size};
use crate::grow::support::draw::{nan_mode, pick, random};
use crate::grow::support::ints;

impl Grower {
    pub fn convolution(&mut self, x: ValueId) -> Option<ValueId> {
        let dtype = self.ty(x).dtype;
        let (weight_type, sums, acc_type) = match dtype {
            I8 => (pick(&mut self.rng, [I8, I8, I8, I8, I8, I8, I8, I4]), I32, I32),
            I16 => (I8, I48, I48),
            F16 | BF16 | F32 => (dtype, dtype, F32),
            _ => return None,
        };
        let (windows, mut outputs) = self.size.convolution(&mut self.rng, self.pool.steps());
        let form = self.rng.u8(..if self.size == Size::Small { 12 } else { 10 });
        let x = self.with_rank(x, if form == 11 { 5 } else { 4 })?;
        let shape = self.ty(x).shape;
        let (channels, [rows, columns]) = (shape[shape.rank() - 1], windows.map(|window| window.size));
        let attributes = |windows: &[Window]| {
            let (pad, stride, dilation) = attributes(windows, &shape[1..]);
            Convolution { pad, stride, dilation, acc_type, local_bound: false }
        };
        let (op, weights) = match form {
            0..7 => (Op::Conv2d(attributes(&windows)), vec![outputs, rows, columns, channels]),
            7..10 => {
                let multiplier = pick(&mut self.rng, [1, 1, 1, 2, 3]);
                outputs = channels * multiplier;
                (Op::DepthwiseConv2d(attributes(&windows)), vec![rows, columns, channels, multiplier])
            }
            10 => {
                let pad = [rows, rows, columns, columns].map(|size| self.rng.i32(1 - size as i32..2)).into();
                let attributes = Convolution { pad, dilation: vec![1; 2], ..attributes(&windows) };
                (Op::TransposeConv2d(attributes), vec![outputs, rows, columns, channels])
            }
            _ => {
                let frames = Window { after: 1, ..Window::dense(2) };
                (Op::Conv3d(attributes(&[frames, windows[0], windows[1]])), vec![outputs, 2, rows, columns, channels])
            }
        };
        let (weights, biases) =
            (random(&mut self.rng, weight_type, weights), pick(&mut self.rng, [outputs, outputs, 1]));
        let bias = shapes::elements(&mut self.rng, sums, [biases]);
        let operands = [
            x,
            if self.size == Size::Small && self.rng.u8(..20) == 0 {
                self.input(weights)
            } else {
                self.constant(weights)
            },
            self.constant(bias),
            self.zero_point(dtype),
            if self.rng.bool() { self.zero_point(weight_type) } else { self.constant(ints(weight_type, &[0])) },
        ];
        let sums = self.apply_as(op, &operands, sums)?;
        self.epilogue(sums, dtype)
    }

    pub fn matmul(&mut self, x: ValueId) -> Option<ValueId> {
        let dtype = Some(self.ty(x).dtype).filter(|dtype| !matches!(dtype, Bool | I32 | I48))?;
        let x = self.with_rank(x, 3)?;
        let [batches, _, depth] = self.ty(x).shape.dims();
        let ty = TensorType::new(dtype, [batches, depth, shapes::channels(&mut self.rng)]);
        let y = self.operand(ty, |shape| shape.rank() == 3 && shape[..2] == [batches, depth]);
        let operands = [x, y, self.zero_point(dtype), self.zero_point(dtype)];
        let sums = self.apply(Op::MatMul, &operands)?;
        self.epilogue(sums, dtype)
    }

    pub fn pooling(&mut self, x: ValueId) -> Option<ValueId> {
        let dtype = Some(self.ty(x).dtype).filter(|dtype| !matches!(dtype, Bool | I32 | I48))?;
        let x = self.with_rank(x, 4)?;
        let windows = shapes::windows(&mut self.rng).map(|window| Window { dilation: 1, ..window });
        let (pad, stride, _) = attributes(&windows, &self.ty(x).shape[1..]);
        let pool = Pool { kernel: windows.map(|window| window.size as i32).into(), stride, pad };
        if self.rng.bool() {
            let nan_mode = nan_mode(&mut self.rng);
            return self.apply(Op::MaxPool2d { pool, nan_mode }, &[x]);
        }
        let operands = [x, self.zero_point(dtype), self.zero_point(dtype)];
        self.apply(Op::AvgPool2d { pool, acc_type: if dtype.is_float() { F32 } else { I32 } }, &operands)
    }

    pub fn resize(&mut self, x: ValueId) -> Option<ValueId> {
        let dtype = Some(self.ty(x).dtype).filter(|dtype| !matches!(dtype, Bool | I32 | I48))?;
        let x = self.with_rank(x, 4)?;
        let shape = self.ty(x).shape;
        let [rows, columns] = [shape[1], shape[2]].map(|extent| {
            let (n, d) = (self.rng.i64(1..=8), self.rng.i64(1..=5));
            let offset = self.rng.i64(-n..n);
            // The last output must lie on the grid.
            ([n, d], offset, -((extent as i64 - 1) * n - offset).rem_euclid(d))
        });
        let lists: [&[i64]; 3] = [&[rows.0, columns.0].concat(), &[rows.1, columns.1], &[rows.2, columns.2]];
        let [scale, offset, border] = lists.map(|list| self.constant(ints(Shape, list)));
        let mode = pick(&mut self.rng, [ResizeMode::Nearest, ResizeMode::Bilinear]);
        let resized = self.apply(Op::Resize(mode), &[x, scale, offset, border])?;
        self.epilogue(resized, dtype)
    }

    /// Takes sums back to `dtype`, through the operators that a kernel may absorb, and with moves among them.
    fn epilogue(&mut self, sums: ValueId, dtype: DType) -> Option<ValueId> {
        let mut x = sums;
        for _ in 0..2 {
            x = self.perhaps(3, Self::view, x);
        }
        if !dtype.is_float() && self.rng.u8(..10) > 0 {
            x = self.rescale(x, dtype, 2)?;
        }
        let residual = if dtype.is_float() { Self::binary } else { Self::quantized_binary };
        let tail: [(u8, super::Step); 5] =
            [(6, Self::view), (2, Self::clamp), (8, Self::clamp), (4, Self::table), (4, residual)];
        Some(tail.into_iter().fold(x, |x, (odds, step)| self.perhaps(odds, step, x)))
    }
}

/// The padding, strides and dilations of windows, with as much more padding as makes the last one end there.
fn attributes(windows: &[Window], extents: &[usize]) -> (Vec<i32>, Vec<i32>, Vec<i32>) {
    let sides = |(window, extent): (&Window, &usize)| {
        let room = (window.before + extent + window.after).saturating_sub(window.span());
        [window.before, window.reach(room.div_ceil(window.stride) + 1) - window.before - extent]
    };
    let list = |of: fn(&Window) -> usize| windows.iter().map(|window| of(window) as i32).collect();
    let pad = windows.iter().zip(extents).flat_map(sides).map(|side| side as i32).collect();
    (pad, list(|window| window.stride), list(|window| window.dilation))
}
