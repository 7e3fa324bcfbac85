//! Layers that move elements.

use kernels::{LaneOp, View};
use layer_graph::{LayerKind, Pad, PadMode, Quantization, Reason, Region, refuse};
use tensor::{DType, Tensor, TensorType};

use super::{Built, Workload};
use crate::plan::NodeId;

impl Workload<'_> {
    pub fn movement(&mut self) -> Built {
        let (layer, draft, x) = (self.layer, &mut *self.draft, self.inputs[0]);
        let (input, output) = (&layer.input(0).shape, &layer.output().shape);
        Ok(match layer.kind {
            LayerKind::Reshape { .. } | LayerKind::Debug | LayerKind::MemCopy | LayerKind::MemImport => x,
            LayerKind::Concat { axis } => self.concat(*axis)?,
            LayerKind::Stack { axis } => {
                let parts: Vec<_> =
                    self.inputs.iter().map(|&part| draft.reshape(part, output.with(*axis, 1))).collect();
                draft.concat(&parts, *axis)
            }
            LayerKind::Pad(Pad { sides, mode: PadMode::Constant(value) }) => self.pad(sides, *value)?,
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
                let zero = if let Quantization::PerTensor(affine) = layer.output().quantization {
                    affine.zero_point
                } else {
                    0
                };
                let padded = self.pad(&blocks.all_sides(input.rank()), zero.into())?;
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

    fn concat(&mut self, axis: usize) -> Built {
        let parts = (0..self.inputs.len()).map(|input| self.in_output_scale(input)).collect::<Result<Vec<_>, _>>()?;
        Ok(self.draft.concat(&parts, axis))
    }

    /// LiteRT converts each stored code in f32.
    fn in_output_scale(&mut self, index: usize) -> Built {
        let (input, output) = (self.layer.input(index), self.layer.output());
        if input.quantization == output.quantization || !input.is_quantized() || !output.is_quantized() {
            return Ok(self.inputs[index]);
        }
        if self.dtype() != DType::I8 {
            return self.unsupported();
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
