//! The TFLite operators that move elements.

use schemas::tflite::{self as fb, Builtin};
use tensor::{Shape, Tensor, TensorType};

use super::operator::{Operator, Outputs, axis_among, options, size};
use crate::*;

impl Operator<'_, '_> {
    pub fn movement(&mut self) -> Outputs {
        let (table, layout) = (self.table, Layout::ChannelsLast);
        let (kind, inputs) = match self.builtin() {
            Builtin::CONCATENATION => {
                let o = table.options_as_concatenation();
                let activation = o.map_or(fb::Activation::NONE, |o| o.activation());
                ensure!(activation == fb::Activation::NONE, "LiteRT defines no fused activation for it");
                (LayerKind::Concat { axis: self.axis(o.map_or(0, |o| o.axis()))? }, self.input_count())
            }
            Builtin::PACK => {
                let axis = axis_among(self.shape(0)?.rank() + 1, table.options_as_pack().map_or(0, |o| o.axis()))?;
                (LayerKind::Stack { axis }, self.input_count())
            }
            Builtin::UNPACK => {
                let axis = self.axis(table.options_as_unpack().map_or(0, |o| o.axis()))?;
                return self.split(0, axis, vec![1; self.output_count()], true);
            }
            Builtin::SPLIT => {
                let shape = self.shape(1)?;
                let axis = axis_among(shape.rank(), self.int(0)?)?;
                return self.split(1, axis, vec![shape[axis] / self.output_count().max(1); self.output_count()], false);
            }
            Builtin::SPLIT_V => {
                let (axis, sizes) = (self.axis(self.int(2)?)?, self.ints(1)?);
                let rest =
                    sizes.iter().fold(self.shape(0)?[axis] as i64, |rest, &size| rest.saturating_sub(size.max(0)));
                let sizes = sizes.into_iter().map(|extent| size(if extent == -1 { rest } else { extent }));
                return self.split(0, axis, sizes.collect::<Result<_, _>>()?, false);
            }
            Builtin::PAD | Builtin::PADV2 => {
                let value = match self.declared(0)?.quantization {
                    _ if self.has(2) => self.constant(2)?.floats()[0],
                    Quantization::PerTensor(affine) => affine.zero_point.into(),
                    _ => 0.0,
                };
                (LayerKind::Pad(Pad { sides: self.sides(1)?, mode: PadMode::Constant(value) }), 1)
            }
            Builtin::MIRROR_PAD => {
                let is_symmetric = table.options_as_mirror_pad().is_some_and(|o| o.symmetric() != 0);
                (
                    LayerKind::Pad(Pad {
                        sides: self.sides(1)?,
                        mode: if is_symmetric { PadMode::Symmetric } else { PadMode::Reflect },
                    }),
                    1,
                )
            }
            Builtin::RESHAPE => (LayerKind::Reshape { shape: self.new_shape()? }, 1),
            Builtin::SQUEEZE => (LayerKind::Reshape { shape: self.squeezed()? }, 1),
            Builtin::EXPAND_DIMS => {
                let shape = self.shape(0)?;
                let (before, after) = shape.split_at(axis_among(shape.rank() + 1, self.int(1)?)?);
                (LayerKind::Reshape { shape: [before, &[1], after].concat().into() }, 1)
            }
            Builtin::SLICE => {
                let (shape, origin, sizes) = (self.shape(0)?, self.sizes(1)?, self.ints(2)?);
                ensure!(
                    origin.len() == shape.rank() && sizes.len() == shape.rank(),
                    "its begin and size do not fit {shape}"
                );
                let extent = |axis: usize| {
                    if sizes[axis] == -1 { Ok(shape[axis].saturating_sub(origin[axis])) } else { size(sizes[axis]) }
                };
                (LayerKind::Slice(Region { size: (0..shape.rank()).map(extent).collect::<Result<_, _>>()?, origin }), 1)
            }
            Builtin::STRIDED_SLICE => (LayerKind::StridedSlice(self.strided_slice()?), 1),
            Builtin::TRANSPOSE => (LayerKind::Transpose { sources: self.axes(1)? }, 1),
            Builtin::REVERSE_V2 => (LayerKind::ReverseV2 { axes: self.axes(1)? }, 1),
            Builtin::TILE => (LayerKind::Tile { multiples: self.sizes(1)? }, 1),
            Builtin::BROADCAST_TO => (LayerKind::BroadcastTo { shape: self.sizes(1)?.into() }, 1),
            Builtin::FILL => {
                let value = self.slot(1)?;
                return self.add_on(LayerKind::BroadcastTo { shape: self.sizes(0)?.into() }, &[value]);
            }
            Builtin::SPACE_TO_DEPTH => (
                LayerKind::SpaceToDepth {
                    block_size: size(options(table.options_as_space_to_depth())?.block_size())?,
                    layout,
                },
                1,
            ),
            Builtin::DEPTH_TO_SPACE => (
                LayerKind::DepthToSpace {
                    block_size: size(options(table.options_as_depth_to_space())?.block_size())?,
                    layout,
                },
                1,
            ),
            Builtin::SPACE_TO_BATCH_ND => {
                (LayerKind::SpaceToBatchNd(Blocks { block: self.sizes(1)?, sides: self.sides(2)?, layout }), 1)
            }
            Builtin::BATCH_TO_SPACE_ND => {
                (LayerKind::BatchToSpaceNd(Blocks { block: self.sizes(1)?, sides: self.sides(2)?, layout }), 1)
            }
            Builtin::GATHER => {
                let [axis, batch_dims] = table.options_as_gather().map_or([0, 0], |o| [o.axis(), o.batch_dims()]);
                let batch_dims =
                    if batch_dims < 0 { axis_among(self.shape(1)?.rank(), batch_dims) } else { size(batch_dims) }?;
                (LayerKind::Gather { axis: self.axis(axis)?, batch_dims }, 2)
            }
            Builtin::GATHER_ND => (LayerKind::GatherNd, 2),
            Builtin::SHAPE => {
                let shape = self.shape(0)?;
                let ty = TensorType::new(self.declared(0)?.dtype, [shape.rank()]);
                (LayerKind::Constant(Tensor::from_ints(ty, shape.iter().map(|&extent| extent as i64))), 0)
            }
            _ => refuse!("this operator is not supported"),
        };
        self.add(kind, inputs)
    }

    fn sides(&self, input: usize) -> Result<Vec<[usize; 2]>, Reason> {
        Ok(self.sizes(input)?.as_chunks().0.to_vec())
    }

    /// Cuts an input into consecutive parts along `axis`.
    fn split(&mut self, input: usize, axis: usize, sizes: Vec<usize>, removes_axis: bool) -> Outputs {
        let (slot, shape) = (self.slot(input)?, self.shape(input)?);
        let mut origin = vec![0; shape.rank()];
        let view = |extent: &usize| {
            let view = Region { origin: origin.clone(), size: shape.with(axis, *extent) };
            origin[axis] += extent;
            view
        };
        let views = sizes.iter().map(view).collect();
        ensure!(origin[axis] == shape[axis], "parts of {sizes:?} do not make up axis {axis} of {shape}");
        self.add_on(LayerKind::Splitter { views, removed: removes_axis.then_some(axis) }, &[slot])
    }

    fn new_shape(&mut self) -> Result<Shape, Reason> {
        let stated = self.table.options_as_reshape().and_then(|o| o.new_shape());
        let extents = match stated.map(|extents| extents.iter().map(i64::from).collect::<Vec<_>>()) {
            _ if self.has(1) => self.ints(1)?,
            // Early converters wrote the shape of a scalar as [0].
            Some(extents) if extents != [0] => extents,
            _ => Vec::new(),
        };
        let mut shape: Shape = extents.iter().map(|&n| size(if n == -1 { 1 } else { n })).collect::<Result<_, _>>()?;
        if let Some(open) = extents.iter().position(|&extent| extent == -1) {
            shape[open] = self.shape(0)?.count() / shape.count().max(1);
        }
        Ok(shape)
    }

    /// Without a list of axes, every axis of extent 1 goes.
    fn squeezed(&mut self) -> Result<Shape, Reason> {
        let listed = self.table.options_as_squeeze().and_then(|o| o.squeeze_dims()).into_iter().flatten();
        let (axes, shape) = (listed.map(|axis| self.axis(axis)).collect::<Result<Vec<_>, _>>()?, self.shape(0)?);
        let stays = |axis: &usize| if axes.is_empty() { shape[*axis] != 1 } else { !axes.contains(axis) };
        Ok((0..shape.rank()).filter(stays).map(|axis| shape[axis]).collect())
    }

    /// Python's slicing: each entry is an ellipsis, a new axis, an index or a range. Unnamed last axes are kept whole.
    fn strided_slice(&mut self) -> Result<StridedSlice, Reason> {
        let (o, input) = (options(self.table.options_as_strided_slice())?, self.shape(0)?);
        let (begins, ends, strides) = (self.ints(1)?, self.ints(2)?, self.ints(3)?);
        ensure!(!o.offset(), "ends that are offsets are not supported");
        ensure!(
            begins.len() <= 32 && [ends.len(), strides.len()] == [begins.len(); 2],
            "its begins, ends and strides differ in length"
        );
        let is_set = |mask: i32, entry: usize| mask >> entry & 1 == 1;
        let named = (0..begins.len()).filter(|&entry| !is_set(o.ellipsis_mask() | o.new_axis_mask(), entry)).count();
        ensure!(named <= input.rank() && o.ellipsis_mask().count_ones() <= 1, "its entries do not fit {input}");

        // The first position, count and step along each axis of the input.
        let (mut taken, mut shape): (Vec<(usize, usize, isize)>, Vec<usize>) = (Vec::new(), Vec::new());
        let keep_whole = |taken: &mut Vec<_>, shape: &mut Vec<_>, axes: usize| {
            shape.extend(&input[taken.len()..][..axes]);
            taken.extend(input[taken.len()..][..axes].iter().map(|&extent| (0, extent, 1)));
        };
        for entry in 0..begins.len() {
            if is_set(o.ellipsis_mask(), entry) {
                keep_whole(&mut taken, &mut shape, input.rank() - named);
                continue;
            }
            if is_set(o.new_axis_mask(), entry) {
                shape.push(1);
                continue;
            }
            let (extent, step) = (input[taken.len()] as i64, strides[entry]);
            ensure!(step != 0, "a stride is 0");
            // A range that runs backwards ends before the first position.
            let (first, last) = if step > 0 { (0, extent) } else { (extent - 1, -1) };
            let resolve = |at: i64| (if at < 0 { at + extent } else { at }).clamp(first.min(last), first.max(last));
            let begin = if is_set(o.begin_mask(), entry) { first } else { resolve(begins[entry]) };
            let end = if is_set(o.end_mask(), entry) { last } else { resolve(ends[entry]) };
            let is_index = is_set(o.shrink_axis_mask(), entry);
            let count = if is_index {
                1
            } else {
                (((end - begin) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs()) as usize
            };
            taken.push((begin as usize, count, if count > 1 { step as isize } else { 1 }));
            shape.extend((!is_index).then_some(count));
        }
        let rest = input.rank() - taken.len();
        keep_whole(&mut taken, &mut shape, rest);
        let region = Region {
            origin: taken.iter().map(|axis| axis.0).collect(),
            size: taken.iter().map(|axis| axis.1).collect(),
        };
        Ok(StridedSlice { region, steps: taken.iter().map(|axis| axis.2).collect(), shape: shape.into() })
    }
}
