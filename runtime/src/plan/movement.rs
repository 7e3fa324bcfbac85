//! Shorthands for moving elements, and for the kernels that work on images.

use kernels::{Blend, Concat, Epilogue, Fold, Gather, LaneOp, Pad, Pool, Rearrange, Resize, View};
use tensor::{DType, Shape, Tensor, TensorType, Window};

use super::draft::Operation;
use super::{Draft, NodeId};

impl Draft {
    /// The elements of `view`, in `shape`.
    pub fn rearrange(&mut self, node: NodeId, view: View, shape: impl Into<Shape>) -> NodeId {
        let ty = TensorType::new(self.dtype(node), shape);
        if view.is_identity() && ty.bytes() == self.ty(node).bytes() {
            return self.reshape(node, ty.shape);
        }
        if let (Some(start), None) = (view.contiguous_start(), self.contents(node)) {
            return self.push(Operation::Part(start * ty.dtype.size()), &[node], ty);
        }
        if self.contents(node).is_none() {
            return self.push(Operation::Rearrange(view), &[node], ty);
        }
        self.kernel(Rearrange { view, element_bytes: ty.dtype.size() }.compile(self.isa), &[node], ty)
    }

    pub fn slice(&mut self, node: NodeId, origin: &[usize], size: &[usize]) -> NodeId {
        self.rearrange(node, View::slice(&self.shape(node), origin, size), size)
    }

    /// Axis `i` of the result is axis `sources[i]` of the node.
    pub fn transpose(&mut self, node: NodeId, sources: &[usize]) -> NodeId {
        let shape = self.shape(node);
        self.rearrange(node, View::transposed(&shape, sources), shape.permuted(sources))
    }

    pub fn tile(&mut self, node: NodeId, multiples: &[usize]) -> NodeId {
        let shape = self.shape(node);
        let tiled: Shape = shape.iter().zip(multiples).map(|(extent, multiple)| extent * multiple).collect();
        self.rearrange(node, View::tiled(&shape, multiples), tiled)
    }

    pub fn reverse(&mut self, node: NodeId, axis: usize) -> NodeId {
        let shape = self.shape(node);
        let (mut origin, mut steps) = (vec![0; shape.rank()], vec![1; shape.rank()]);
        (origin[axis], steps[axis]) = (shape[axis] - 1, -1);
        self.rearrange(node, View::strided(&shape, &origin, &shape, &steps), shape)
    }

    /// `sides` holds the padding before and after each axis, and `value` one element.
    pub fn pad(&mut self, node: NodeId, sides: &[[usize; 2]], value: Tensor) -> NodeId {
        let shape = self.shape(node);
        let padded: Shape = shape.iter().zip(sides).map(|(extent, [before, after])| before + extent + after).collect();
        let origin: Vec<usize> = sides.iter().map(|sides| sides[0]).collect();
        let kernel = Pad { interior: View::slice(&padded, &origin, &shape), output_count: padded.count(), value };
        self.kernel(Box::new(kernel), &[node], TensorType::new(self.dtype(node), padded))
    }

    pub fn concat(&mut self, nodes: &[NodeId], axis: usize) -> NodeId {
        if let [node] = *nodes {
            return node;
        }
        let TensorType { dtype, shape } = self.ty(nodes[0]).clone();
        let rows = shape.around(axis)[0];
        let kernel = Concat { rows, widths: nodes.iter().map(|&node| self.ty(node).bytes() / rows).collect() };
        let extent = nodes.iter().map(|&node| self.ty(node).shape[axis]).sum();
        let ty = TensorType::new(dtype, shape.with(axis, extent));
        if rows == 1 && nodes.iter().all(|&node| self.contents(node).is_none()) {
            return self.push(Operation::Join, nodes, ty);
        }
        self.kernel(kernel.compile(self.isa), nodes, ty)
    }

    /// Picks `picks` positions along `axis`. `indices` holds that many int32s, or that many for each index of the
    /// axes before `axis`.
    pub fn gather(&mut self, node: NodeId, axis: usize, indices: NodeId, picks: usize) -> NodeId {
        let TensorType { dtype, shape } = self.ty(node).clone();
        let [batches, choices, inner] = shape.around(axis);
        // Single elements of a constant are looked up, which fuses with the arithmetic around it.
        let is_table = batches * inner == 1 && matches!(dtype, DType::I8 | DType::I16 | DType::I32 | DType::F32);
        if let Some(table) = self.contents(node).filter(|_| is_table).cloned() {
            let picked = self.map(LaneOp::Gather(table), &[self.unaliased(indices)], dtype);
            return self.reshape(picked, shape.with(axis, picks));
        }
        let kernel = Gather { batches, choices, picks, row_bytes: inner * dtype.size() };
        self.kernel(Box::new(kernel), &[node, indices], TensorType::new(dtype, shape.with(axis, picks)))
    }

    /// Like [`gather`](Self::gather), at known positions.
    pub fn pick(&mut self, node: NodeId, axis: usize, positions: impl IntoIterator<Item = usize>) -> NodeId {
        let positions: Vec<i32> = positions.into_iter().map(|position| position as i32).collect();
        let indices = self.constant(Tensor::new([positions.len()], &positions));
        self.gather(node, axis, indices, positions.len())
    }

    pub fn pool(&mut self, node: NodeId, fold: Fold, windows: [Window; 2]) -> NodeId {
        let (dtype, input @ [batch, height, width, channels]) = (self.dtype(node), self.shape(node).dims());
        let shape = [batch, windows[0].output_extent(height), windows[1].output_extent(width), channels];
        self.kernel(Pool { fold, dtype, input, windows }.compile(self.isa), &[node], TensorType::new(dtype, shape))
    }

    /// Bilinear interpolation of i8 to unscaled i32, or of f32.
    pub fn blend(&mut self, node: NodeId, [rows, columns]: [Vec<Blend>; 2]) -> NodeId {
        let (dtype, input) = (self.dtype(node), self.shape(node).dims());
        let shape = [input[0], rows.len(), columns.len(), input[3]];
        let ty = TensorType::new(if dtype == DType::F32 { dtype } else { DType::I32 }, shape);
        self.push(
            Operation::Resize(Box::new(Resize { dtype, input, rows, columns, epilogue: Epilogue::None })),
            &[node],
            ty,
        )
    }
}
