//! The TFLite operators that move elements.

use schemas::tflite::{self as fb, Builtin};
use tensor::{DType, Number, Shape, Tensor, TensorType};

use super::operator::{Operator, Outputs, options};
use crate::import::{Subscript, axis_among, size};
use crate::*;

impl Operator<'_, '_> {
    pub fn movement(&mut self) -> Outputs {
        let (table, layout) = (self.table, Layout::ChannelsLast);
        let (kind, inputs) = match self.builtin() {
            Builtin::CONCATENATION => {
                let o = table.options_as_concatenation();
                let activation = o.map_or(fb::Activation::NONE, |o| o.activation());
                ensure!(activation == fb::Activation::NONE, "LiteRT defines no fused activation for it");
                let parts = self.occupied_inputs()?;
                let axis = axis_among(
                    parts.first().map_or(0, |&part| self.importer.builder.shape(part).rank()),
                    o.map_or(0, |o| o.axis()),
                )?;
                // LiteRT copies int16 codes, whatever their scales.
                let parts = self.int16_relabelled(&parts, self.declared(0)?.encoding())?;
                return self.add_on(LayerKind::Concat { axis }, &parts);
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
                let value = if self.has(2) { self.number(2)? } else { self.declared(0)?.zero().into() };
                (LayerKind::Pad(Pad { sides: self.sides(1)?, mode: PadMode::Constant(Number(value)) }), 1)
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
            Builtin::SLICE => (LayerKind::Slice(self.slice()?), 1),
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
            Builtin::EMBEDDING_LOOKUP => {
                let inputs = [self.weights(1, self.declared(0)?.dtype == DType::F32)?, self.slot(0)?];
                return self.add_on(LayerKind::Gather { axis: 0, batch_dims: 0 }, &inputs);
            }
            Builtin::SCATTER_ND => return self.scatter(),
            Builtin::ONE_HOT => return self.one_hot(),
            Builtin::ZEROS_LIKE => (LayerKind::Fill { shape: self.shape(0)?, value: Number(0.0) }, 0),
            // These become constants at once, so that the shapes that are computed from them are known.
            Builtin::SHAPE => (self.shape(0).and_then(|shape| self.sizes_constant([shape.rank()], &shape))?, 0),
            Builtin::RANK => (self.shape(0).and_then(|shape| self.sizes_constant([], &[shape.rank()]))?, 0),
            Builtin::BROADCAST_ARGS => {
                let (a, b) = (Shape::from(self.sizes(0)?), Shape::from(self.sizes(1)?));
                let Some(joint) = a.broadcast(&b) else { refuse!("{a} and {b} do not broadcast") };
                (self.sizes_constant([joint.rank()], &joint)?, 0)
            }
            Builtin::RANGE => (LayerKind::Constant(self.range()?), 0),
            Builtin::DENSIFY => (LayerKind::Constant(self.constant(0)?), 0),
            _ => refuse!("{}", StandIn::UNKNOWN),
        };
        self.add(kind, inputs)
    }

    fn sizes_constant(&self, shape: impl Into<Shape>, sizes: &[usize]) -> Result<LayerKind, Reason> {
        let ty = TensorType::new(self.declared(0)?.dtype, shape);
        Ok(LayerKind::Constant(Tensor::from_ints(ty, sizes.iter().map(|&size| size as i64))))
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

    fn strided_slice(&mut self) -> Result<StridedSlice, Reason> {
        let o = options(self.table.options_as_strided_slice())?;
        let (begins, mut ends, strides) = (self.ints(1)?, self.ints(2)?, self.ints(3)?);
        if o.offset() {
            ends.iter_mut().zip(&begins).for_each(|(end, begin)| *end = end.saturating_add(*begin));
        }
        let (begin_mask, end_mask, ellipsis_mask) = (o.begin_mask(), o.end_mask(), o.ellipsis_mask());
        let (new_axis_mask, shrink_axis_mask) = (o.new_axis_mask(), o.shrink_axis_mask());
        Subscript { begins, ends, strides, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask }
            .resolve(&self.shape(0)?)
    }

    pub fn slice(&mut self) -> Result<Region, Reason> {
        let (shape, origin, sizes) = (self.shape(0)?, self.sizes(1)?, self.ints(2)?);
        ensure!(origin.len() == shape.rank() && sizes.len() == shape.rank(), "its begin and size do not fit {shape}");
        let extent = |axis: usize| {
            if sizes[axis] == -1 { Ok(shape[axis].saturating_sub(origin[axis])) } else { size(sizes[axis]) }
        };
        Ok(Region { size: (0..shape.rank()).map(extent).collect::<Result<_, _>>()?, origin })
    }

    /// The comparison of each index with every position.
    fn one_hot(&mut self) -> Outputs {
        let (indices, depth) = (self.info(0)?, size(self.int(1)?)?);
        let rank = indices.shape.rank() + 1;
        let axis = axis_among(rank, self.table.options_as_one_hot().map_or(0, |o| o.axis()))?;
        let ty = TensorType::new(indices.dtype, Shape::from(vec![1; rank]).with(axis, depth));
        TensorInfo::new(ty.dtype, &ty.shape).check()?;
        self.importer.spend(&ty)?;
        let (x, shape) = (self.slot(0)?, [&indices.shape[..axis], &[1], &indices.shape[axis..]].concat().into());
        let compared = [
            self.add_part(LayerKind::Reshape { shape }, &[x])?,
            self.add_part(LayerKind::Constant(Tensor::from_ints(ty, 0..depth as i64)), &[])?,
        ];
        let inputs =
            [self.add_part(LayerKind::Comparison(Comparison::Equal), &compared)?, self.slot(2)?, self.slot(3)?];
        self.add_on(LayerKind::Select, &inputs)
    }

    /// Its inputs are the indices, the updates and the shape of the zeros that those are added to.
    fn scatter(&mut self) -> Outputs {
        let (output, shape) = (self.declared(0)?, self.sizes(2)?.into());
        let zeros = self.add_encoded_part(LayerKind::Fill { shape, value: Number(0.0) }, &[], output.encoding())?;
        let operation = if output.dtype == DType::Bool { ScatterOperation::Max } else { ScatterOperation::Add };
        let inputs = [zeros, self.slot(0)?, self.slot(1)?];
        self.add_on(LayerKind::ScatterNd(operation), &inputs)
    }

    fn number(&self, input: usize) -> Result<f64, Reason> {
        self.constant(input)?.floats().first().copied().ok_or_else(|| Reason(format!("input {input} is empty")))
    }

    fn range(&self) -> Result<Tensor, Reason> {
        let [start, limit, step] = [0, 1, 2].map(|input| self.number(input));
        let (dtype, start, step) = (self.declared(0)?.dtype, start?, step?);
        let steps = (limit? - start) / step;
        let info =
            TensorInfo::new(dtype, [if dtype == DType::F32 { f64::from(steps as f32) } else { steps }.ceil() as usize]);
        info.check()?;
        self.importer.spend(&info.ty())?;
        // LiteRT adds the step over and over, in the tensor's own type.
        let next =
            |value: &f64| Some(if dtype == DType::F32 { f64::from((value + step) as f32) } else { value + step });
        Ok(Tensor::from_floats(info.ty(), std::iter::successors(Some(start), next).take(info.shape.count())))
    }
}
