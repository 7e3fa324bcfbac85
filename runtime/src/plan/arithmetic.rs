//! Shorthands for the arithmetic that many operators and layers share.

use std::sync::Arc;

use kernels::{Fold, LaneOp, Reduce, ShortFloat};
use tensor::fixed_point::{Rounding, Scale};
use tensor::{DType, Tensor, TensorType};

use super::draft::{Node, Operation};
use super::{Draft, NodeId};

impl Draft {
    /// A constant that broadcasts along the last axis: a scalar if all its entries are equal.
    pub fn per_channel(&mut self, entries: impl IntoIterator<Item = i32>) -> NodeId {
        let entries: Vec<i32> = entries.into_iter().collect();
        let is_uniform = entries.iter().all(|entry| *entry == entries[0]);
        if is_uniform { self.int(entries[0]) } else { self.constant(Tensor::new([entries.len()], &entries)) }
    }

    /// An operation that gives int32.
    pub fn ints(&mut self, op: LaneOp, operands: &[NodeId]) -> NodeId {
        self.map(op, operands, DType::I32)
    }

    /// An operation that gives f32.
    pub fn floats(&mut self, op: LaneOp, operands: &[NodeId]) -> NodeId {
        self.map(op, operands, DType::F32)
    }

    /// An int32 operation whose other operands are constants.
    pub fn with_ints(&mut self, op: LaneOp, node: NodeId, constants: &[i32]) -> NodeId {
        let operands: Vec<_> = std::iter::once(node).chain(constants.iter().map(|&value| self.int(value))).collect();
        self.ints(op, &operands)
    }

    /// An f32 operation whose other operands are constants.
    pub fn with_floats(&mut self, op: LaneOp, node: NodeId, constants: &[f32]) -> NodeId {
        let operands: Vec<_> = std::iter::once(node).chain(constants.iter().map(|&value| self.float(value))).collect();
        self.floats(op, &operands)
    }

    /// Adds a constant that cannot make the sum overflow, such as a zero point.
    pub fn offset(&mut self, node: NodeId, by: i32) -> NodeId {
        if by == 0 { self.convert(node, DType::I32) } else { self.with_ints(LaneOp::WrappingAdd, node, &[by]) }
    }

    /// Holds integers or floats between bounds, and stores them as `dtype`.
    pub fn clamp(&mut self, node: NodeId, bounds: [f64; 2], dtype: DType) -> NodeId {
        if dtype.is_float() {
            let wide = self.widen(node);
            let held = self.with_floats(LaneOp::FloatClamp, wide, &bounds.map(|bound| bound as f32));
            return self.narrow(held, dtype);
        }
        let [min, max] = bounds.map(|bound| self.int(bound as i32));
        self.map(LaneOp::Clamp, &[node, min, max], dtype)
    }

    /// The nearest values of an integer type.
    pub fn saturate(&mut self, node: NodeId, dtype: DType) -> NodeId {
        if dtype == DType::I32 {
            self.convert(node, dtype)
        } else {
            self.clamp(node, [dtype.lowest() as f64, dtype.highest() as f64], dtype)
        }
    }

    /// The low bits of int32s, as a narrower integer type.
    pub fn wrap(&mut self, node: NodeId, dtype: DType) -> NodeId {
        let bits = self.int(dtype.bits() as i32);
        if dtype == DType::I32 { node } else { self.map(LaneOp::SignExtend, &[node, bits], dtype) }
    }

    /// The absolute value of f32 or int32. The least int32 has none.
    pub fn magnitude(&mut self, node: NodeId) -> NodeId {
        let [zero, all_but_sign] = [0, i32::MAX].map(|value| self.int(value));
        if self.dtype(node) == DType::F32 {
            return self.floats(LaneOp::And, &[node, all_but_sign]);
        }
        let negated = self.ints(LaneOp::Sub, &[zero, node]);
        self.ints(LaneOp::Max, &[node, negated])
    }

    pub fn reciprocal(&mut self, node: NodeId) -> NodeId {
        let one = self.float(1.0);
        self.floats(LaneOp::FloatDiv, &[one, node])
    }

    /// A shorter float as f32. Any other node is returned as it is.
    pub fn widen(&mut self, node: NodeId) -> NodeId {
        ShortFloat::of(self.dtype(node)).map_or(node, |format| self.floats(LaneOp::Widen(format), &[node]))
    }

    /// f32 as `dtype`, if that is a shorter float.
    pub fn narrow(&mut self, node: NodeId, dtype: DType) -> NodeId {
        ShortFloat::of(dtype).map_or(node, |format| self.map(LaneOp::Narrow(format), &[node], dtype))
    }

    /// Multiplies by one scale, or by one for each index of the last axis.
    pub fn rescale(&mut self, node: NodeId, scales: &[Scale], rounding: Rounding) -> NodeId {
        if scales == [Scale::ONE] && self.widened(node).is_some_and(|(_, offset)| offset.abs() < 1 << 28) {
            return node;
        }
        let multipliers = self.per_channel(scales.iter().map(|scale| scale.multiplier));
        let shifts = self.per_channel(scales.iter().map(|scale| scale.shift));
        self.ints(LaneOp::Rescale(rounding), &[node, multipliers, shifts])
    }

    /// A function of int8, as a table.
    pub fn tabulate(&mut self, node: NodeId, dtype: DType, function: impl Fn(i32) -> i32) -> NodeId {
        self.map(LaneOp::Table(Arc::new(std::array::from_fn(|index| function(index as i32 - 128)))), &[node], dtype)
    }

    /// The i8 or i16 node and the offset that an int32 is the sum of.
    fn widened(&self, node: NodeId) -> Option<(NodeId, i64)> {
        let Node { operation: Operation::Map(op), inputs, ty, .. } = &self.nodes[node.0] else { return None };
        let offset = match op {
            None => 0,
            Some(LaneOp::WrappingAdd) => self.contents(inputs[1]).filter(|offset| offset.shape().is_empty())?.ints()[0],
            _ => return None,
        };
        (ty.dtype == DType::I32 && matches!(self.dtype(inputs[0]), DType::I8 | DType::I16))
            .then_some((inputs[0], offset))
    }

    /// Folds one axis, which stays with extent 1.
    pub fn reduce(&mut self, node: NodeId, fold: Fold, axis: usize) -> NodeId {
        let TensorType { dtype, shape } = self.ty(node).clone();
        if let Some((narrow, offset)) = self.widened(node).filter(|_| fold == Fold::Sum)
            && ((1 << (self.dtype(narrow).bits() - 1)) + offset.abs()).saturating_mul(shape[axis] as i64)
                <= i32::MAX.into()
        {
            let sums = self.reduce(narrow, fold, axis);
            return self.offset(sums, (offset * shape[axis] as i64) as i32);
        }
        let (reduce, ty) = (
            Reduce { fold, dtype, shape: shape.around(axis) },
            TensorType::new(fold.result(dtype), shape.with(axis, 1)),
        );
        if self.contents(node).is_none() {
            return self.push(Operation::Reduce(reduce), &[node], ty);
        }
        self.kernel(reduce.compile(self.isa), &[node], ty)
    }
}
