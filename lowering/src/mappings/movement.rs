//! Layers that move elements.

use layer_graph::{LayerKind, Pad, PadMode, Reason, Region, StridedSlice, TensorInfo, refuse};
use tensor::{DType, Shape, Tensor, TensorType};
use tosa_ir::{Reduction, ValueId};

use super::Mapping;
use crate::emit::Lowered;

impl Mapping<'_> {
    pub(super) fn movement(&mut self) -> Lowered {
        let (layer, e, x) = (self.layer, &mut *self.emit, self.inputs[0]);
        match layer.kind {
            LayerKind::Reshape { .. } => Ok(x),
            LayerKind::Concat { axis } => self.concat(*axis),
            LayerKind::Stack { axis } => {
                let part = layer.output().shape.with(*axis, 1);
                let parts = self.inputs.iter().map(|&input| e.reshape(input, &part)).collect::<Result<Vec<_>, _>>()?;
                e.concat(&parts, *axis)
            }
            LayerKind::Pad(Pad { sides, mode: PadMode::Constant(value) }) => {
                let stored = Tensor::from_floats(TensorType::new(layer.input(0).dtype, []), [value.0]);
                e.pad(x, sides, layer.input(0).to_working_form(&stored)?.floats()[0])
            }
            LayerKind::Pad(pad) => self.mirror(pad),
            LayerKind::Slice(region) => e.slice(x, &region.origin, &region.size),
            LayerKind::StridedSlice(slice) => self.strided_slice(slice),
            LayerKind::Tile { multiples } => e.tile(x, multiples),
            LayerKind::BroadcastTo { shape } => e.broadcast(x, shape),
            LayerKind::ReverseV2 { axes } => axes.iter().try_fold(x, |x, &axis| e.reverse(x, axis)),
            LayerKind::Gather { axis, batch_dims } => self.gather(*axis, *batch_dims),
            LayerKind::GatherNd => self.gather_nd(),
            LayerKind::SpaceToBatchNd(blocks) => {
                let zero = layer.output().zero() + layer.output().working_offset();
                let padded = e.pad(x, &blocks.all_sides(layer.input(0).shape.rank()), zero.into())?;
                self.shuffle(padded)
            }
            LayerKind::BatchToSpaceNd(blocks) => {
                let (size, uncropped) = (&layer.output().shape, self.shuffle(x)?);
                self.emit.slice(
                    uncropped,
                    &blocks.all_sides(size.rank()).iter().map(|sides| sides[0]).collect::<Vec<_>>(),
                    size,
                )
            }
            _ => self.shuffle(x),
        }
    }

    pub(super) fn split(&mut self, views: &[Region]) -> Result<Vec<ValueId>, Reason> {
        let part = |(view, output): (&Region, &TensorInfo)| {
            let part = self.emit.slice(self.inputs[0], &view.origin, &view.size)?;
            self.emit.reshape(part, &output.shape)
        };
        views.iter().zip(self.layer.outputs).map(part).collect()
    }

    fn shuffle(&mut self, x: ValueId) -> Lowered {
        let Some(shuffle) = self.layer.kind.shuffle(&self.emit.shape(x)) else {
            refuse!("this layer type has no TOSA mapping")
        };
        let parts = self.emit.reshape(x, shuffle.parts)?;
        let moved = self.emit.transpose(parts, &shuffle.sources)?;
        self.emit.reshape(moved, shuffle.shape)
    }

    /// TOSA slices only adjacent elements, so a step becomes an axis of its own, of which the first index is taken.
    fn strided_slice(&mut self, StridedSlice { region, steps, .. }: &StridedSlice) -> Lowered {
        let e = &mut *self.emit;
        let spans: Vec<usize> =
            region.size.iter().zip(steps).map(|(size, step)| (size - 1) * step.unsigned_abs() + 1).collect();
        let lowest =
            |axis: usize| if steps[axis] < 0 { region.origin[axis] + 1 - spans[axis] } else { region.origin[axis] };
        let mut x = e.slice(self.inputs[0], &(0..steps.len()).map(lowest).collect::<Vec<_>>(), &spans)?;
        for (axis, (&size, &step)) in region.size.iter().zip(steps).enumerate().filter(|(_, (size, _))| **size > 1) {
            if step.abs() > 1 {
                let (shape, stride) = (e.shape(x), step.unsigned_abs());
                let [outer, span, inner] = shape.around(axis);
                let rows = e.reshape(x, [outer, span, inner])?;
                let padded = e.pad(rows, &[[0, 0], [0, stride - 1], [0, 0]], 0.0)?;
                let groups = e.reshape(padded, [outer * size, stride, inner])?;
                let firsts = e.slice_along(groups, 1, 0, 1)?;
                x = e.reshape(firsts, shape.with(axis, size))?;
            }
            x = if step < 0 { e.reverse(x, axis)? } else { x };
        }
        Ok(x)
    }

    /// GATHER picks along its middle axis, for each batch.
    fn gather(&mut self, axis: usize, batch_dims: usize) -> Lowered {
        let (e, shape) = (&mut *self.emit, &self.layer.input(0).shape);
        let ([outer, choices, inner], batches) = (shape.around(axis), shape[..batch_dims].iter().product::<usize>());
        let (between, picks) = (outer / batches, self.layer.input(1).shape.count() / batches);
        let (rows, indices) =
            (e.reshape(self.inputs[0], [outer, choices, inner])?, e.reshape(self.inputs[1], [batches, 1, picks])?);
        let repeated = e.tile(indices, &[1, between, 1]).and_then(|indices| e.reshape(indices, [outer, picks]))?;
        e.gather(rows, repeated)
    }

    fn gather_nd(&mut self) -> Lowered {
        let (rows, positions) = self.indexed_rows()?;
        self.emit.gather(rows, positions)
    }

    /// Input 0 as `[1, rows, rest]`, and the row `[1, picks]` that each list of coordinates in input 1 stands for.
    pub(super) fn indexed_rows(&mut self) -> Result<(ValueId, ValueId), Reason> {
        let (e, shape, indices) = (&mut *self.emit, &self.layer.input(0).shape, &self.layer.input(1).shape);
        let indexed = Shape::from(&shape[..indices[indices.rank() - 1]]);
        let strides: Vec<i32> = indexed.strides().into_iter().map(|stride| stride as i32).collect();
        let (coordinates, strides) = (
            e.reshape(self.inputs[1], [1, indices.count() / indexed.rank(), indexed.rank()])?,
            e.constant(Tensor::new([indexed.rank()], &strides)),
        );
        let terms = e.mul(coordinates, strides)?;
        let sums = e.reduce(terms, Reduction::Sum, 2)?;
        let rows = e.reshape(self.inputs[0], [1, indexed.count(), shape.count() / indexed.count()])?;
        Ok((rows, e.reshape(sums, e.shape(sums).without(2))?))
    }

    fn concat(&mut self, axis: usize) -> Lowered {
        let parts = (0..self.inputs.len()).map(|input| self.on_output_scale(input)).collect::<Result<Vec<_>, _>>()?;
        self.emit.concat(&parts, axis)
    }

    /// LiteRT converts stored bytes in f32, which a RESCALE would not match.
    fn on_output_scale(&mut self, index: usize) -> Lowered {
        let (input, output) = (self.layer.input(index), self.layer.output());
        if input.quantization == output.quantization || !(input.is_quantized() && output.is_quantized()) {
            return Ok(self.inputs[index]);
        }
        let (from, to) = (self.affine(index)?, self.output_affine()?);
        if self.dtype() != DType::I8 {
            let steps = self.centred(index)?;
            return self.requantize(steps, from.scale.into());
        }
        let (ratio, stored) = (from.scale * to.scale.recip(), |code: i32| (code - input.working_offset()) as f32);
        let steps = |code: i32| (stored(code) * ratio - stored(from.zero_point) * ratio).round() as i64;
        self.emit.tabulate(self.inputs[index], |code| steps(code).saturating_add(to.zero_point.into()))
    }

    fn mirror(&mut self, pad: &Pad) -> Lowered {
        let (e, edge) = (&mut *self.emit, usize::from(pad.mode == PadMode::Reflect));
        pad.sides.iter().enumerate().try_fold(self.inputs[0], |x, (axis, &[before, after])| {
            let extent = e.shape(x)[axis];
            let mut image = |start: usize, len: usize| {
                (len > 0).then(|| e.slice_along(x, axis, start, len).and_then(|part| e.reverse(part, axis))).transpose()
            };
            let parts = [image(edge, before)?, Some(x), image(extent - edge - after, after)?];
            e.concat(&parts.into_iter().flatten().collect::<Vec<_>>(), axis)
        })
    }
}
