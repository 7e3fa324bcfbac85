//! Layers that move elements.

use kernels::{LaneOp, View};
use layer_graph::{LayerKind, Pad, PadMode, Reason, Region, ScatterOperation, refuse};
use tensor::{DType, Tensor, TensorType};

use super::{Built, Workload};
use crate::plan::NodeId;

impl Workload<'_> {
    pub fn movement(&mut self) -> Built {
        let (layer, draft, x) = (self.layer, &mut *self.draft, self.inputs[0]);
        let (input, output) = (&layer.input(0).shape, &layer.output().shape);
        Ok(match layer.kind {
            LayerKind::Reshape { .. } => x,
            LayerKind::Concat { axis } => self.concat(*axis)?,
            LayerKind::Stack { axis } => {
                let parts: Vec<_> =
                    self.inputs.iter().map(|&part| draft.reshape(part, output.with(*axis, 1))).collect();
                draft.concat(&parts, *axis)
            }
            LayerKind::Pad(Pad { sides, mode: PadMode::Constant(value) }) => self.pad(sides, value.0)?,
            LayerKind::Pad(Pad { sides, mode }) => (0..input.rank()).fold(x, |x, axis| {
                // Positions are counted in halves, so that a symmetric mirror can lie between two elements.
                let (last, gap) = (2 * input[axis] as i64 - 2, i64::from(*mode == PadMode::Symmetric));
                let mirrored = |at: i64| if at < 0 { -2 * gap - at } else { at.min(2 * (last + gap) - at) };
                let sources =
                    (0..output[axis] as i64).map(|at| mirrored(2 * (at - sides[axis][0] as i64)) as usize / 2);
                if sides[axis] == [0, 0] { x } else { draft.pick(x, axis, sources) }
            }),
            LayerKind::Slice(region) => draft.slice(x, &region.origin, &region.size),
            LayerKind::StridedSlice(slice) => {
                draft.rearrange(x, View::strided(input, &slice.region.origin, &slice.region.size, &slice.steps), output)
            }
            LayerKind::Tile { multiples } => draft.tile(x, multiples),
            LayerKind::BroadcastTo { .. } => draft.rearrange(x, View::broadcast(input, output), output),
            LayerKind::ReverseV2 { axes } => axes.iter().fold(x, |x, &axis| draft.reverse(x, axis)),
            &LayerKind::Gather { axis, batch_dims } => {
                let batches: usize = input[..batch_dims].iter().product();
                let picks = layer.input(1).shape.count() / batches;
                let indices = draft.reshape(self.inputs[1], [batches, 1, picks]);
                let indices =
                    if batches == 1 { indices } else { draft.tile(indices, &[1, input.around(axis)[0] / batches, 1]) };
                draft.gather(x, axis, indices, picks)
            }
            LayerKind::GatherNd => self.gather_nd(),
            LayerKind::SpaceToBatchNd(blocks) => {
                let padded = self.pad(&blocks.all_sides(input.rank()), layer.output().zero().into())?;
                self.shuffle(padded)?
            }
            LayerKind::BatchToSpaceNd(blocks) => {
                let (origin, whole): (Vec<_>, _) =
                    (blocks.all_sides(input.rank()).into_iter().map(|[before, _]| before).collect(), self.shuffle(x)?);
                self.draft.slice(whole, &origin, output)
            }
            _ => self.shuffle(x)?,
        })
    }

    pub fn split(&mut self, views: &[Region]) -> Result<Vec<NodeId>, Reason> {
        let input = &self.layer.input(0).shape;
        let parts = views.iter().map(|view| View::slice(input, &view.origin, &view.size)).zip(self.layer.outputs);
        Ok(parts.map(|(view, output)| self.draft.rearrange(self.inputs[0], view, &output.shape)).collect())
    }

    fn shuffle(&mut self, x: NodeId) -> Built {
        let Some(shuffle) = self.layer.kind.shuffle(&self.draft.shape(x)) else {
            refuse!("this layer type has no native workload")
        };
        Ok(self.draft.rearrange(x, View::transposed(&shuffle.parts, &shuffle.sources), shuffle.shape))
    }

    /// Horner's rule turns each list of coordinates into one position.
    fn gather_nd(&mut self) -> NodeId {
        let (draft, input, indices) = (&mut *self.draft, &self.layer.input(0).shape, &self.layer.input(1).shape);
        let depth = indices[indices.rank() - 1];
        let (picks, choices) = (indices.count() / depth, input[..depth].iter().product::<usize>());
        let coordinates = draft.reshape(self.inputs[1], [picks, depth]);
        let mut positions = draft.slice(coordinates, &[0, 0], &[picks, 1]);
        for axis in 1..depth {
            let terms = [
                draft.with_ints(LaneOp::WrappingMul, positions, &[input[axis] as i32]),
                draft.slice(coordinates, &[0, axis], &[picks, 1]),
            ];
            positions = draft.ints(LaneOp::Add, &terms);
        }
        let rows = draft.reshape(self.inputs[0], [choices, input.count() / choices]);
        draft.gather(rows, 0, positions, picks)
    }

    pub fn scatter(&mut self, operation: ScatterOperation) -> Built {
        use ScatterOperation::*;
        let (info, depth) =
            (self.layer.input(0).clone(), *self.layer.input(1).shape.last().expect("indices have an axis"));
        if !matches!(
            (self.dtype(), operation),
            (DType::I8 | DType::I16 | DType::I32 | DType::F32, _) | (DType::Bool, Update | Max | Min)
        ) {
            return self.unsupported();
        }
        // f64 holds every integer, but not every product of two.
        let is_float = info.dtype.is_float();
        let combine = move |old: f64, update: f64| match operation {
            Update => update,
            Add => old + update,
            Sub => old - update,
            Mul if is_float => old * update,
            Mul => (old as i64 as i32).wrapping_mul(update as i32).into(),
            Max if update > old || update.is_nan() => update,
            Min if update < old || update.is_nan() => update,
            Max | Min => old,
        };
        let scatter = move |inputs: &[Tensor]| {
            let ([mut values, updates], width) =
                ([0, 2].map(|input| info.restore(&inputs[input]).floats()), info.shape[depth..].iter().product());
            for (index, update) in inputs[1].ints().chunks(depth).zip(updates.chunks(width)) {
                let row = index
                    .iter()
                    .zip(info.shape.iter())
                    .try_fold(0, |row, (&at, &extent)| ((at as usize) < extent).then(|| row * extent + at as usize))?;
                values[row * width..]
                    .iter_mut()
                    .zip(update)
                    .for_each(|(value, &update)| *value = combine(*value, update));
            }
            let result = if is_float {
                Tensor::from_floats(info.ty(), values)
            } else {
                Tensor::from_ints(info.ty(), values.into_iter().map(|value| value as i64))
            };
            Some(vec![info.to_working_form(&result).ok()?])
        };
        Ok(self.function(&self.inputs.clone(), scatter)[0])
    }

    fn concat(&mut self, axis: usize) -> Built {
        let parts = (0..self.inputs.len()).map(|input| self.in_output_scale(input)).collect::<Result<Vec<_>, _>>()?;
        Ok(self.draft.concat(&parts, axis))
    }

    /// LiteRT converts each stored byte in f32.
    fn in_output_scale(&mut self, index: usize) -> Built {
        let (input, output) = (self.layer.input(index), self.layer.output());
        if input.quantization == output.quantization || !input.is_quantized() || !output.is_quantized() {
            return Ok(self.inputs[index]);
        }
        if self.dtype() != DType::I8 {
            return self.centred(index).and_then(|(steps, scale)| self.requantize(steps, scale));
        }
        let (from, to, offset) = (input.working_affine()?, output.working_affine()?, input.working_offset());
        let factor = from.scale * (1.0 / to.scale);
        let bias = -(from.zero_point - offset) as f32 * factor;
        let convert =
            |code: i32| (((code - offset) as f32 * factor + bias).round() as i32).saturating_add(to.zero_point);
        Ok(self.draft.tabulate(self.inputs[index], DType::I8, |code| convert(code).clamp(-128, 127)))
    }

    fn pad(&mut self, sides: &[[usize; 2]], value: f64) -> Built {
        let input = self.layer.input(0);
        let value = input.to_working_form(&Tensor::from_floats(TensorType::new(input.dtype, []), [value]))?;
        Ok(self.draft.pad(self.inputs[0], sides, value))
    }
}
