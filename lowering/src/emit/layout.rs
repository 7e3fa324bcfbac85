//! Operators that move elements. Each emits nothing when it would change nothing.

use tensor::{DType, Shape, Tensor, Window};
use tosa_ir::verify::Npu;
use tosa_ir::{Op, ValueId};

use super::{Emitter, Lowered};

/// The most tensors that level 8K lets one operator take.
const MAX_LIST_LENGTH: usize = 64;

/// The attributes of an operator that slides windows.
pub(crate) struct Slide {
    pub kernel: Vec<i32>,
    pub stride: Vec<i32>,
    pub dilation: Vec<i32>,
    pub pad: Vec<i32>,
}

impl Slide {
    /// Without padding.
    pub fn of(windows: &[Window]) -> Self {
        let each = |field: fn(&Window) -> usize| windows.iter().map(|window| field(window) as i32).collect();
        Self { kernel: each(|w| w.size), stride: each(|w| w.stride), dilation: each(|w| w.dilation), pad: Vec::new() }
    }
}

impl Emitter {
    fn sizes(&mut self, sizes: &[usize]) -> ValueId {
        self.extents(sizes.iter().map(|&size| size as i64))
    }

    pub fn reshape(&mut self, x: ValueId, shape: impl Into<Shape>) -> Lowered {
        let (shape, source) = (shape.into(), *self.unshaped.get(&x).unwrap_or(&x));
        match self.builder.contents(x) {
            _ if shape == self.shape(x) => Ok(x),
            _ if shape == self.shape(source) => Ok(source),
            Some(tensor) => Ok(self.constant(tensor.reshaped(shape))),
            None => {
                let shape = self.sizes(&shape);
                self.push(Op::Reshape, &[source, shape]).inspect(|&reshaped| _ = self.unshaped.insert(reshaped, source))
            }
        }
    }

    pub fn slice(&mut self, x: ValueId, origin: &[usize], size: &[usize]) -> Lowered {
        if self.shape(x)[..] == *size {
            return Ok(x);
        }
        if let Some(tensor) = self.builder.contents(x) {
            let (start, strides) = (tensor.shape().offset(origin), tensor.shape().strides());
            let offset =
                |index: &[usize]| start + index.iter().zip(&strides).map(|(i, stride)| i * stride).sum::<usize>();
            return Ok(self.constant(Tensor::assemble(size.into(), &[tensor], |index| (0, offset(index)))));
        }
        let (origin, size) = (self.sizes(origin), self.sizes(size));
        self.push(Op::Slice, &[x, origin, size])
    }

    /// `len` positions along `axis`, from `start`.
    pub fn slice_along(&mut self, x: ValueId, axis: usize, start: usize, len: usize) -> Lowered {
        let shape = self.shape(x);
        self.slice(x, &Shape::from(vec![0; shape.rank()]).with(axis, start), &shape.with(axis, len))
    }

    /// Axis `i` of the result is axis `sources[i]` of `x`.
    pub fn transpose(&mut self, x: ValueId, sources: &[usize]) -> Lowered {
        let shape = self.shape(x);
        if shape.keeps_order(sources) {
            return self.reshape(x, shape.permuted(sources));
        }
        match self.builder.contents(x) {
            Some(tensor) => Ok(self.constant(tensor.transposed(sources))),
            None => self.push(Op::Transpose { perms: sources.iter().map(|&axis| axis as i32).collect() }, &[x]),
        }
    }

    pub fn tile(&mut self, x: ValueId, multiples: &[usize]) -> Lowered {
        if multiples.iter().all(|&multiple| multiple == 1) {
            return Ok(x);
        }
        let multiples = self.sizes(multiples);
        self.push(Op::Tile, &[x, multiples])
    }

    /// `sides` holds the padding before and after each axis.
    pub fn pad(&mut self, x: ValueId, sides: &[[usize; 2]], value: f64) -> Lowered {
        if sides.as_flattened().iter().all(|&side| side == 0) {
            return Ok(x);
        }
        let (padding, value) = (self.sizes(sides.as_flattened()), self.scalar(self.dtype(x), value));
        self.push(Op::Pad, &[x, padding, value])
    }

    /// Like [`pad`](Self::pad), along one axis.
    pub fn pad_along(&mut self, x: ValueId, axis: usize, sides: [usize; 2], value: f64) -> Lowered {
        let all: Vec<_> = (0..self.shape(x).rank()).map(|own| if own == axis { sides } else { [0, 0] }).collect();
        self.pad(x, &all, value)
    }

    pub fn concat(&mut self, parts: &[ValueId], axis: usize) -> Lowered {
        match parts.len() {
            1 => Ok(parts[0]),
            ..=MAX_LIST_LENGTH => self.push(Op::Concat { axis: axis as i32 }, parts),
            _ => {
                let groups = parts.chunks(MAX_LIST_LENGTH).map(|group| self.concat(group, axis));
                let groups = groups.collect::<Result<Vec<_>, _>>()?;
                self.concat(&groups, axis)
            }
        }
    }

    /// GATHER, on booleans too.
    pub fn gather(&mut self, values: ValueId, indices: ValueId) -> Lowered {
        let dtype = self.dtype(values);
        let numbers = if dtype == DType::Bool { self.cast(values, DType::I8)? } else { values };
        let gathered = self.push(Op::Gather, &[numbers, indices])?;
        self.cast(gathered, dtype)
    }

    pub fn reverse(&mut self, x: ValueId, axis: usize) -> Lowered {
        let shape = self.shape(x);
        if shape[axis] == 1 {
            return Ok(x);
        }
        // The Ethos-U55 cannot reverse channels.
        if self.npu() == Some(Npu::EthosU55) && axis + 1 == shape.rank() {
            let reversed = self.reshape(x, shape.around(axis)).and_then(|columns| self.reverse(columns, 1))?;
            return self.reshape(reversed, shape);
        }
        self.push(Op::Reverse { axis: axis as i32 }, &[x])
    }

    /// Repeats `x` to a shape that it broadcasts to.
    pub fn broadcast(&mut self, x: ValueId, shape: &Shape) -> Lowered {
        let raised = self.shape(x).raised_to(shape.rank());
        let x = self.reshape(x, &raised)?;
        self.tile(x, &shape.iter().zip(raised.iter()).map(|(to, from)| to / from).collect::<Vec<_>>())
    }

    /// The entry of the vector `table` for each of the int32 `indices`.
    pub fn look_up(&mut self, table: Tensor, indices: ValueId) -> Lowered {
        let shape = self.shape(indices);
        let table = self.constant(table.reshaped([1, table.shape().count(), 1]));
        let indices = self.reshape(indices, [1, shape.count()])?;
        let found = self.push(Op::Gather, &[table, indices])?;
        self.reshape(found, shape)
    }

    /// The given positions along `axis`.
    pub fn pick(&mut self, x: ValueId, axis: usize, positions: &[usize]) -> Lowered {
        let shape = self.shape(x);
        let [outer, extent, inner] = shape.around(axis);
        let indices = (0..outer).flat_map(|_| positions).map(|&position| position as i64);
        let indices =
            self.constant(Tensor::from_ints(tensor::TensorType::new(DType::I32, [outer, positions.len()]), indices));
        let rows = self.reshape(x, [outer, extent, inner])?;
        let picked = self.gather(rows, indices)?;
        self.reshape(picked, shape.with(axis, positions.len()))
    }

    /// Makes `windows` fit the spatial axes of `x` exactly, as TOSA demands: padding that no window reaches is
    /// dropped, and so is such input.
    pub fn fit(&mut self, x: ValueId, windows: &[Window]) -> Result<(ValueId, Slide), layer_graph::Reason> {
        let (mut size, mut pad) = (self.shape(x), Vec::new());
        for (extent, window) in size[1..].iter_mut().zip(windows) {
            let needed = window.reach(window.output_extent(*extent)).saturating_sub(window.before);
            pad.extend([window.before, needed.saturating_sub(*extent)].map(|side| side as i32));
            *extent = needed.min(*extent);
        }
        Ok((self.slice(x, &vec![0; size.rank()], &size)?, Slide { pad, ..Slide::of(windows) }))
    }
}
