//! The shape of each operator's result, and the ERROR_IF rules met on the way to it.

use tensor::{DType, Shape};

use super::{Faults, Operand, rule};
use crate::{Op, Rescale, RoundingMode};

/// The operands of one operator, and the faults found in them.
pub(super) struct Checker<'a> {
    inputs: &'a [Operand<'a>],
    pub faults: &'a mut Faults,
}

/// `None` after a fault, and when the shape depends on a dynamic operand. `inputs` has the operator's arity.
pub(super) fn infer(op: &Op, inputs: &[Operand], result: DType, faults: &mut Faults) -> Option<Shape> {
    let mut c = Checker { inputs, faults };
    match op {
        Op::ArgMax { axis, .. } => Some(c.shape(0).without(c.axis(*axis)?)),
        Op::AvgPool2d { pool, .. } => {
            c.zero_points([1, 2]);
            c.pool(pool)
        }
        Op::MaxPool2d { pool, .. } => c.pool(pool),
        Op::Conv2d(convolution) => c.convolution(convolution, 2),
        Op::Conv3d(convolution) => c.convolution(convolution, 3),
        Op::DepthwiseConv2d(convolution) => c.depthwise_convolution(convolution),
        Op::TransposeConv2d(convolution) => c.transposed_convolution(convolution),
        Op::Resize(_) => c.resize(),
        Op::Fft2d { .. } => {
            c.expect_shape(1, c.shape(0));
            c.fourier().map(Shape::from)
        }
        Op::Rfft2d { .. } => c.fourier().map(|[n, h, w]| [n, h, w / 2 + 1].into()),
        Op::MatMul => {
            c.zero_points([2, 3]);
            let ([n, h, depth], [_, _, w]) = (c.dims(0)?, c.dims(1)?);
            c.expect_shape(1, &[n, depth, w]);
            Some([n, h, w].into())
        }
        Op::Clamp { min, max, .. } => {
            rule!(c.faults, min <= max, ClampBounds, "min_val {min} must not exceed max_val {max}");
            Some(c.shape(0).clone())
        }
        Op::Binary(_) => c.broadcast(2),
        Op::Select => c.broadcast(3),
        Op::Mul => {
            c.expect_shape(2, &[1]);
            c.broadcast(2)
        }
        Op::Table => {
            c.expect_shape(1, &[if inputs[0].ty.dtype == DType::I16 { 513 } else { 256 }]);
            Some(c.shape(0).clone())
        }
        Op::Negate => {
            c.zero_points([1, 2]);
            Some(c.shape(0).clone())
        }
        Op::Reduce { axis, .. } => Some(c.shape(0).with(c.axis(*axis)?, 1)),
        Op::Reverse { axis } => c.axis(*axis).map(|_| c.shape(0).clone()),
        Op::Concat { axis } => c.concat(*axis),
        Op::Pad => c.pad(),
        Op::Reshape => c.reshape(),
        Op::Slice => c.slice(),
        Op::Tile => {
            let multiples = c.per_axis(1, 1)?;
            c.extents(c.shape(0).iter().zip(multiples).map(|(&extent, m)| m.saturating_mul(extent as i64)))
        }
        Op::Transpose { perms } => c.transpose(perms),
        Op::Gather => {
            let ([n, _, channels], [_, w]) = (c.dims(0)?, c.dims(1)?);
            c.expect_shape(1, &[n, w]);
            Some([n, w, channels].into())
        }
        Op::Scatter => {
            let ([n, _, channels], [_, w]) = (c.dims(0)?, c.dims(1)?);
            c.expect_shape(1, &[n, w]);
            c.expect_shape(2, &[n, w, channels]);
            Some(c.shape(0).clone())
        }
        Op::Rescale(rescale) => c.rescale(rescale, result),
        Op::Const(values) => Some(values.shape().clone()),
        Op::Unary(_) | Op::Cast | Op::Identity | Op::VariableWrite | Op::VariableRead => Some(c.shape(0).clone()),
        Op::Custom(_) | Op::CondIf { .. } | Op::WhileLoop { .. } | Op::Variable => None,
    }
}

impl<'a> Checker<'a> {
    pub fn shape(&self, operand: usize) -> &'a Shape {
        &self.inputs[operand].ty.shape
    }

    pub fn ranked(&mut self, operand: usize, rank: usize) -> Option<&'a Shape> {
        let shape = self.shape(operand);
        rule!(self.faults, shape.rank() == rank, Rank, "operand {operand} must have rank {rank}, found {shape}")?;
        Some(shape)
    }

    pub fn dims<const N: usize>(&mut self, operand: usize) -> Option<[usize; N]> {
        self.ranked(operand, N).map(Shape::dims)
    }

    pub fn expect_shape(&mut self, operand: usize, expected: &[usize]) -> Option<()> {
        let (found, expected) = (self.shape(operand), Shape::from(expected));
        rule!(self.faults, *found == expected, OperandShape, "operand {operand} must be {expected}, found {found}")
    }

    /// The elements of an operand that must have `len` of them, if they are known.
    pub fn entries(&mut self, operand: usize, len: usize) -> Option<Vec<i64>> {
        self.expect_shape(operand, &[len])?;
        self.inputs[operand].value.map(|value| value.ints())
    }

    pub fn extents(&mut self, extents: impl IntoIterator<Item = i64>) -> Option<Shape> {
        let extents: Vec<i64> = extents.into_iter().collect();
        let holds = extents.iter().all(|extent| (1..=i32::MAX.into()).contains(extent));
        rule!(self.faults, holds, Extent, "the result would have extents {extents:?}")?;
        Some(extents.into_iter().map(|extent| extent as usize).collect())
    }

    pub fn zero_points(&mut self, operands: [usize; 2]) {
        operands.into_iter().for_each(|operand| self.zero_point(operand, false));
    }

    fn zero_point(&mut self, operand: usize, unsigned: bool) {
        let Some(value) = self.expect_shape(operand, &[1]).and(self.inputs[operand].value) else { return };
        let (dtype, value) = (value.dtype(), value.floats()[0]);
        let holds = dtype == DType::I8 || value == 0.0 || (unsigned && dtype == DType::I16 && value == -32768.0);
        rule!(self.faults, holds, ZeroPoint, "operand {operand} gives {dtype} a zero point of {value}");
    }

    fn axis(&mut self, axis: i32) -> Option<usize> {
        let shape = self.shape(0);
        let index = usize::try_from(axis).ok().filter(|&axis| axis < shape.rank());
        rule!(self.faults, index.is_some(), Axis, "axis {axis} is not an axis of {shape}");
        index
    }

    /// The elements of a shape operand that has `each` of them for every axis of the input.
    fn per_axis(&mut self, operand: usize, each: usize) -> Option<Vec<i64>> {
        let rank = self.shape(0).rank();
        rule!(self.faults, rank > 0, Rank, "the input must have rank 1 or more, found a scalar")?;
        self.entries(operand, each * rank)
    }

    fn broadcast(&mut self, operands: usize) -> Option<Shape> {
        (1..operands).try_fold(self.shape(0).clone(), |a, operand| {
            let b = self.shape(operand);
            let joint = a.broadcast(b).filter(|_| a.rank() == b.rank());
            rule!(self.faults, joint.is_some(), Broadcast, "{a} and {b} do not broadcast");
            joint
        })
    }

    fn fourier(&mut self) -> Option<[usize; 3]> {
        let [n, h, w] = self.dims(0)?;
        let holds = h.is_power_of_two() && w.is_power_of_two();
        rule!(self.faults, holds, PowerOfTwo, "height {h} and width {w} must be powers of two");
        Some([n, h, w])
    }

    fn concat(&mut self, axis: i32) -> Option<Shape> {
        let (axis, first) = (self.axis(axis)?, self.shape(0));
        let mut total = 0;
        for operand in 0..self.inputs.len() {
            let extent = self.ranked(operand, first.rank())?[axis];
            self.expect_shape(operand, &first.with(axis, extent));
            total += extent;
        }
        Some(first.with(axis, total))
    }

    fn pad(&mut self) -> Option<Shape> {
        self.expect_shape(2, &[1]);
        let padding = self.per_axis(1, 2)?;
        rule!(self.faults, padding.iter().all(|&p| p >= 0), NegativePadding, "padding {padding:?} is negative")?;
        let padded =
            |(&extent, sides): (&usize, &[i64])| sides[0].saturating_add(sides[1]).saturating_add(extent as i64);
        self.extents(self.shape(0).iter().zip(padding.chunks(2)).map(padded))
    }

    fn reshape(&mut self) -> Option<Shape> {
        let [rank] = self.dims(1)?;
        let extents = self.entries(1, rank)?;
        let (from, to) = (self.shape(0), self.extents(extents)?);
        rule!(self.faults, from.count() == to.count(), ElementCount, "{from} cannot become {to}");
        Some(to)
    }

    fn slice(&mut self) -> Option<Shape> {
        let (start, size) = (self.per_axis(1, 1), self.per_axis(2, 1));
        let (start, size, input) = (start?, size?, self.shape(0));
        let inside = |axis: usize| start[axis] >= 0 && (1..=input[axis] as i64 - start[axis]).contains(&size[axis]);
        let holds = (0..input.rank()).all(inside);
        rule!(self.faults, holds, SliceBounds, "start {start:?} and size {size:?} are not a part of {input}")?;
        self.extents(size)
    }

    fn transpose(&mut self, perms: &[i32]) -> Option<Shape> {
        let input = self.shape(0);
        rule!(self.faults, input.rank() > 0, Rank, "the input must have rank 1 or more, found a scalar")?;
        let mut sorted = perms.to_vec();
        sorted.sort_unstable();
        let holds = sorted.into_iter().eq(0..input.rank() as i32);
        rule!(self.faults, holds, Permutation, "{perms:?} is not an order of the axes of {input}")?;
        Some(perms.iter().map(|&axis| input[axis as usize]).collect())
    }

    fn rescale(&mut self, rescale: &Rescale, out: DType) -> Option<Shape> {
        let Rescale { scale32, rounding_mode, per_channel, input_unsigned, output_unsigned } = *rescale;
        let (input, shape) = (self.inputs[0].ty.dtype, self.shape(0));
        self.zero_point(3, input_unsigned);
        self.zero_point(4, output_unsigned);
        rule!(self.faults, !(scale32 && input == DType::I48), RescaleWidth, "an i48 input excludes scale32");
        rule!(
            self.faults,
            scale32 || rounding_mode != RoundingMode::Double,
            RescaleWidth,
            "DOUBLE_ROUND needs scale32"
        );
        rule!(self.faults, !(input_unsigned && output_unsigned), RescaleUnsigned, "both sides are unsigned");
        let holds = !(input_unsigned || output_unsigned) || (input.size() <= 2 && out.size() <= 2);
        rule!(self.faults, holds, RescaleUnsigned, "{input} to {out} cannot have an unsigned side");
        rule!(self.faults, !per_channel || shape.rank() > 0, Rank, "a scalar has no channels for per_channel")?;
        let channels = if per_channel { shape[shape.rank() - 1] } else { 1 };
        self.expect_shape(1, &[channels]);
        self.expect_shape(2, &[channels]);
        Some(shape.clone())
    }
}
