//! The shapes that come from moving elements.

use tensor::{DType, Shape, TensorType};

use super::{MAX_STEP, Site, is_stored_value};
use crate::{Blocks, LayerKind, Pad, PadMode, Reason, Region, StridedSlice, TensorInfo, ensure, refuse};

impl Site<'_> {
    pub fn moved(&self, kind: &LayerKind) -> Result<Shape, Reason> {
        match kind {
            LayerKind::Concat { axis } => self.concat(*axis),
            LayerKind::Stack { axis } => self.stack(*axis),
            LayerKind::Gather { axis, batch_dims } => self.gather(*axis, *batch_dims),
            LayerKind::GatherNd => self.gather_nd(),
            LayerKind::ScatterNd(_) => {
                self.arity(3..=3)?;
                let (input, updates) = (self.inputs[0], self.inputs[2].ty());
                let expected =
                    TensorType::new(input.dtype, Site { inputs: &self.inputs[..2], encodings: &[] }.gather_nd()?);
                ensure!(updates == expected, "the updates must be {expected}, found {updates}");
                Ok(input.shape.clone())
            }
            LayerKind::Pad(pad) => self.pad(pad),
            LayerKind::Slice(region) => {
                self.region(region, &vec![1; region.origin.len()]).map(|()| region.size.clone())
            }
            LayerKind::StridedSlice(StridedSlice { region, steps, shape }) => {
                self.region(region, steps)?;
                ensure!(region.size.count() == shape.count(), "{} cannot become {shape}", region.size);
                Ok(shape.clone())
            }
            LayerKind::Reshape { shape } => {
                let input = &self.only()?.shape;
                ensure!(input.count() == shape.count(), "{input} cannot become {shape}");
                Ok(shape.clone())
            }
            LayerKind::BroadcastTo { shape } => {
                let input = &self.only()?.shape;
                ensure!(input.broadcast(shape).as_ref() == Some(shape), "{input} does not broadcast to {shape}");
                Ok(shape.clone())
            }
            LayerKind::Tile { multiples } => {
                let input = &self.only()?.shape;
                ensure!(multiples.len() == input.rank(), "multiples {multiples:?} do not fit {input}");
                Ok(input.iter().zip(multiples).map(|(extent, &multiple)| extent.saturating_mul(multiple)).collect())
            }
            LayerKind::ReverseV2 { axes } => {
                let input = &self.only()?.shape;
                axes.iter().try_for_each(|&axis| self.axis(axis).map(drop)).map(|()| input.clone())
            }
            _ => self.shuffled(kind),
        }
    }

    pub fn split(&self, views: &[Region], removed: Option<usize>) -> Result<Vec<TensorInfo>, Reason> {
        ensure!(!views.is_empty(), "it has no views");
        let part = |(index, view): (usize, &Region)| {
            self.region(view, &vec![1; view.origin.len()])?;
            let shape = match removed {
                Some(axis) if view.size.get(axis) == Some(&1) => view.size.without(axis),
                Some(axis) => refuse!("axis {axis} cannot be removed from {}", view.size),
                None => view.size.clone(),
            };
            Site { inputs: self.inputs, encodings: self.encodings.get(index..).unwrap_or_default() }.same_type(shape)
        };
        views.iter().enumerate().map(part).collect()
    }

    /// The layers that have a [`LayerKind::shuffle`].
    fn shuffled(&self, kind: &LayerKind) -> Result<Shape, Reason> {
        let divides = |part: usize, whole: usize| (1..=MAX_STEP).contains(&part) && whole.is_multiple_of(part);
        let mut input = self.inputs.first().map_or_else(Shape::default, |input| input.shape.clone());
        let fits = match *kind {
            LayerKind::Transpose { sources: ref axes } | LayerKind::Permute { destinations: ref axes } => {
                axes.len() == input.rank() && (0..input.rank()).all(|axis| axes.contains(&axis))
            }
            LayerKind::ChannelShuffle { groups, axis } => {
                input.get(axis).is_some_and(|&channels| divides(groups, channels))
            }
            LayerKind::SpaceToDepth { block_size, .. } => {
                self.arity(1..=1)?;
                self.dims::<4>(0)?[1..3].iter().all(|&extent| divides(block_size, extent))
            }
            LayerKind::DepthToSpace { block_size, .. } => {
                self.arity(1..=1)?;
                divides(block_size.saturating_mul(block_size), self.dims::<4>(0)?[3])
            }
            LayerKind::SpaceToBatchNd(ref blocks) => {
                input = self.padded(&self.blocks(blocks)?)?;
                blocks.block.iter().zip(&input[1..]).all(|(&block, &extent)| divides(block, extent))
            }
            LayerKind::BatchToSpaceNd(ref blocks) => {
                self.blocks(blocks)?;
                divides(Shape::from(&blocks.block[..]).count(), input[0])
            }
            _ => unreachable!("every other layer is inferred before"),
        };
        self.arity(1..=1)?;
        ensure!(fits, "its parameters do not fit the input {input}");
        let shape = kind.shuffle(&input).expect("the layer is a shuffle").shape;
        let LayerKind::BatchToSpaceNd(blocks) = kind else { return Ok(shape) };
        let cropped =
            |(extent, [before, after]): (&usize, [usize; 2])| extent.saturating_sub(before).saturating_sub(after);
        Ok(shape.iter().zip(blocks.all_sides(shape.rank())).map(cropped).collect())
    }

    /// The sides of every axis.
    fn blocks(&self, blocks: &Blocks) -> Result<Vec<[usize; 2]>, Reason> {
        let (input, axes) = (&self.only()?.shape, blocks.block.len());

        let fits =
            axes < input.rank() && blocks.sides.len() == axes && Shape::from(&blocks.block[..]).count() <= MAX_STEP;
        ensure!(fits, "blocks of {:?} do not fit {input}", blocks.block);
        Ok(blocks.all_sides(input.rank()))
    }

    fn concat(&self, axis: usize) -> Result<Shape, Reason> {
        self.arity(1..=usize::MAX)?;
        let (first, axis) = (self.inputs[0], self.axis(axis)?);
        for input in self.inputs {
            let fits = input.dtype == first.dtype
                && input.shape.rank() == first.shape.rank()
                && input.shape.without(axis) == first.shape.without(axis);
            ensure!(fits, "{} and {} do not join along axis {axis}", first.ty(), input.ty());
        }
        Ok(first.shape.with(axis, self.inputs.iter().map(|input| input.shape[axis]).sum()))
    }

    fn stack(&self, axis: usize) -> Result<Shape, Reason> {
        self.arity(1..=usize::MAX)?;
        let first = self.inputs[0].ty();
        ensure!(self.inputs.iter().all(|input| input.ty() == first), "every input must be {first} like the first");
        ensure!(axis <= first.shape.rank(), "axis {axis} cannot be added to {}", first.shape);
        Ok([&first.shape[..axis], &[self.inputs.len()], &first.shape[axis..]].concat().into())
    }

    /// The shapes of a tensor and of indices into it.
    fn indexed(&self) -> Result<(&Shape, &Shape), Reason> {
        self.arity(2..=2)?;
        let indices = self.inputs[1];
        ensure!(indices.working_dtype() == DType::I32, "indices must be i32 or i64, found {}", indices.dtype);
        Ok((&self.inputs[0].shape, &indices.shape))
    }

    fn gather(&self, axis: usize, batch_dims: usize) -> Result<Shape, Reason> {
        let ((input, indices), axis) = (self.indexed()?, self.axis(axis)?);
        let fits = batch_dims <= axis && indices.get(..batch_dims) == Some(&input[..batch_dims]);
        ensure!(fits, "{input} and indices {indices} do not share {batch_dims} axes before axis {axis}");
        Ok([&input[..axis], &indices[batch_dims..], &input[axis + 1..]].concat().into())
    }

    fn gather_nd(&self) -> Result<Shape, Reason> {
        let (input, indices) = self.indexed()?;
        match indices.split_last() {
            Some((&depth, picks)) if depth <= input.rank() => Ok([picks, &input[depth..]].concat().into()),
            _ => refuse!("indices {indices} do not fit {input}"),
        }
    }

    fn pad(&self, Pad { sides, mode }: &Pad) -> Result<Shape, Reason> {
        let (input, shape) = (self.only()?, self.padded(sides)?);
        if let PadMode::Constant(value) = *mode {
            is_stored_value(value, input.dtype)?;
        } else {
            let edge = usize::from(*mode == PadMode::Reflect);
            let fits = sides
                .iter()
                .zip(input.shape.iter())
                .all(|([before, after], &extent)| before.max(after) + edge <= extent);
            ensure!(fits, "{} is too small to mirror into padding {sides:?}", input.shape);
        }
        Ok(shape)
    }

    fn padded(&self, sides: &[[usize; 2]]) -> Result<Shape, Reason> {
        let input = &self.only()?.shape;
        let fits = sides.len() == input.rank() && sides.as_flattened().iter().all(|&side| side <= MAX_STEP);
        ensure!(fits, "padding {sides:?} does not fit {input}");
        Ok(input.iter().zip(sides).map(|(extent, [before, after])| before + extent + after).collect())
    }

    /// Checks that every element taken lies in the input.
    fn region(&self, Region { origin, size }: &Region, steps: &[isize]) -> Result<(), Reason> {
        let input = &self.only()?.shape;
        let inside = |axis: usize| {
            let last = origin[axis] as i128 + (size[axis] as i128 - 1) * steps[axis] as i128;
            origin[axis] < input[axis]
                && (1..=MAX_STEP).contains(&steps[axis].unsigned_abs())
                && (0..input[axis] as i128).contains(&last)
        };
        ensure!(size.count() > 0, "it takes no elements, which TOSA does not allow");
        let fits = [origin.len(), size.rank(), steps.len()] == [input.rank(); 3] && (0..input.rank()).all(inside);
        ensure!(fits, "{size} elements from {origin:?} are not a part of {input}");
        Ok(())
    }
}
