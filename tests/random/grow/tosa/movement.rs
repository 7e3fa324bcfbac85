//! Steps that only move elements.

use tosakit::DType::I32;
use tosakit::tosa::{Op, ValueId};
use tosakit::{Shape, TensorType};

use super::Grower;
use crate::grow::shapes;
use crate::grow::support::draw::random_in;

impl Grower {
    /// The moves that may share their operand's memory, and that an epilogue may reach through.
    pub fn view(&mut self, x: ValueId) -> Option<ValueId> {
        let shape = self.ty(x).shape;
        match self.rng.u8(..10) {
            0..3 => {
                let rank = self.rng.usize(1..=5);
                self.reshape(x, rank)
            }
            3..6 => {
                let (origin, size) = shapes::region(&mut self.rng, &shape);
                let operands = [x, self.extents(&origin), self.extents(&size)];
                let slice = self.apply(Op::Slice, &operands)?;
                Some(self.perhaps(3, Self::view, slice))
            }
            6 | 7 => {
                let perms = shapes::permutation(&mut self.rng, shape.rank());
                self.apply(Op::Transpose { perms: perms.into_iter().map(|axis| axis as i32).collect() }, &[x])
            }
            8 => {
                let axis = shapes::axis(&mut self.rng, &shape)? as i32;
                self.apply(Op::Reverse { axis }, &[x])
            }
            _ => {
                let multiples = shapes::multiples(&mut self.rng, shape.rank());
                let operands = [x, self.extents(&multiples)];
                self.apply(Op::Tile, &operands)
            }
        }
    }

    pub fn copy(&mut self, x: ValueId) -> Option<ValueId> {
        let TensorType { dtype, shape } = self.ty(x);
        match self.rng.u8(..10) {
            0..6 => self.concat(x),
            6 | 7 => {
                let (sides, value) =
                    (shapes::sides(&mut self.rng, shape.rank()), shapes::elements(&mut self.rng, dtype, [1]));
                let operands = [x, self.extents(sides.as_flattened()), self.constant(value)];
                self.apply(Op::Pad, &operands)
            }
            8 => self.indexed(x),
            _ => self.apply(Op::Identity, &[x]),
        }
    }

    /// `x` itself if it has that rank.
    pub fn with_rank(&mut self, x: ValueId, rank: usize) -> Option<ValueId> {
        if self.ty(x).shape.rank() == rank { Some(x) } else { self.reshape(x, rank) }
    }

    fn reshape(&mut self, x: ValueId, rank: usize) -> Option<ValueId> {
        let shape = shapes::reshaped(&mut self.rng, &self.builder.ty(x).shape, rank);
        let operands = [x, self.extents(&shape)];
        self.apply(Op::Reshape, &operands)
    }

    fn concat(&mut self, x: ValueId) -> Option<ValueId> {
        let TensorType { dtype, shape } = self.ty(x);
        let axis = shapes::joining_axis(&mut self.rng, &shape)?;
        let fits = |other: &Shape| other.rank() == shape.rank() && other.with(axis, shape[axis]) == shape;
        let mut parts = vec![x];
        for _ in 0..self.rng.usize(1..=2) {
            let ty = TensorType::new(dtype, shape.with(axis, self.rng.usize(1..=3)));
            // Only parts that are computed can be written in place.
            let part = self.operand(ty, fits);
            parts.push(self.perhaps(2, Self::negate, part));
        }
        self.rng.shuffle(&mut parts);
        self.apply(Op::Concat { axis: axis as i32 }, &parts)
    }

    /// GATHER or SCATTER, now and then with an index that is out of range or repeated.
    fn indexed(&mut self, x: ValueId) -> Option<ValueId> {
        let x = self.with_rank(x, 3)?;
        let (dtype, [batches, rows, channels]) = (self.ty(x).dtype, self.ty(x).shape.dims());
        let (picks, last) = (self.rng.usize(1..=3), rows - usize::from(self.rng.u8(..8) > 0));
        let indices = random_in(&mut self.rng, I32, [batches, picks], 0..=last as i64);
        let indices = self.given(indices);
        if self.rng.bool() {
            return self.apply(Op::Gather, &[x, indices]);
        }
        let ty = TensorType::new(dtype, [batches, picks, channels]);
        let updates = self.operand(ty.clone(), |shape| *shape == ty.shape);
        self.apply(Op::Scatter, &[x, indices, updates])
    }
}
