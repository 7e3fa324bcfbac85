//! Pooling and Resize. Both work on codes, and ignore any change of quantization, as LiteRT does.

use kernels::{Blend, Fold, LaneOp, Nan};
use layer_graph::{PoolingAlgorithm, Reason, Resize, ResizeMethod, ensure};
use tensor::fixed_point::{Rounding, Scale};
use tensor::{DType, Tensor, Window};

use super::{Built, Workload};
use crate::plan::{Draft, NodeId};

impl Workload<'_> {
    pub fn pooling(&mut self, algorithm: PoolingAlgorithm, windows: &[Window]) -> Built {
        let (input, dtype, x, d) = (self.layer.input(0), self.dtype(), self.inputs[0], &mut *self.draft);
        let count: usize =
            windows.iter().zip(&input.shape[1..]).map(|(window, &extent)| window.size.min(extent)).product();
        // Halves round away from the stored zero.
        let zero = input.working_offset();
        let mean = Fold::Mean { input_zero_point: zero, output_zero_point: zero };
        match (algorithm, dtype) {
            (PoolingAlgorithm::Max, DType::I8 | DType::I16 | DType::F32) => {
                Ok(pool(d, x, Fold::Max(Nan::Wins), windows))
            }
            (PoolingAlgorithm::L2, DType::F32) => {
                let squares = d.floats(LaneOp::FloatMul, &[x, x]);
                let means = pool(d, squares, mean, windows);
                Ok(d.floats(LaneOp::Sqrt, &[means]))
            }
            (PoolingAlgorithm::Average, DType::F32) => Ok(pool(d, x, mean, windows)),
            (PoolingAlgorithm::Average, DType::I8 | DType::I16) => {
                ensure!(count << dtype.bits() < 1 << 31, "the sum of {count} elements can overflow");
                if windows.len() == 2 {
                    return Ok(pool(d, x, mean, windows));
                }
                let volume = input.shape.with(0, 1).with(4, 1);
                let terms = [d.offset(x, -zero), d.constant(Tensor::new(&volume, &vec![1; volume.count()]))];
                let [sums, counts] = terms.map(|terms| pool(d, terms, Fold::Sum, windows));
                Ok(d.scalar(&[sums, counts], dtype, move |sum, count, _| {
                    Some((f64::from(sum) / f64::from(count)).round() as i32 + zero)
                }))
            }
            _ => self.unsupported(),
        }
    }

    pub fn resize(&mut self, resize: &Resize) -> Built {
        let (x, input) = (self.inputs[0], self.layer.input(0));
        let axes = [0, 1].map(|axis| Axis { resize, input: input.shape[axis + 1], output: resize.size[axis] });
        match input.dtype {
            _ if resize.method == ResizeMethod::NearestNeighbor => Ok([2, 1]
                .into_iter()
                .fold(x, |x, axis| self.draft.pick(x, axis, resize.nearest_sources(axis - 1, input.shape[axis])))),
            DType::F32 => Ok(self.draft.blend(x, axes.map(Axis::float_blends))),
            DType::U8
                if axes.iter().all(|axis| {
                    axis.blends_in_128ths().iter().flat_map(|blend| blend.weights).all(|weight| weight.fract() == 0.0)
                }) =>
            {
                // With such short weights, LiteRT's floats are exact.
                let sums = self.draft.blend(x, axes.map(Axis::blends_in_128ths));
                let codes = self.draft.rescale(sums, &[Scale::power_of_two(-14)], Rounding::Single);
                Ok(self.draft.saturate(codes, DType::I8))
            }
            DType::U8 => {
                let stored = self.draft.offset(x, 128);
                let floats = self.draft.floats(LaneOp::ToFloat, &[stored]);
                let blended = self.draft.blend(floats, axes.map(Axis::float_blends));
                let raised = self.draft.with_floats(LaneOp::FloatAdd, blended, &[0.5]);
                let floor = self.draft.floats(LaneOp::Floor, &[raised]);
                let codes = self.draft.ints(LaneOp::ToInteger, &[floor]);
                let working = self.draft.offset(codes, -128);
                Ok(self.draft.saturate(working, DType::I8))
            }
            DType::I8 => {
                let sums = self.draft.blend(x, [axes[0].fixed_point_blends()?, axes[1].fixed_point_blends()?]);
                // One less for negative sums takes their halves away from zero too.
                let sign = self.draft.with_ints(LaneOp::ShiftRight, sums, &[31, 31]);
                let nudged = self.draft.ints(LaneOp::WrappingAdd, &[sums, sign]);
                let codes = self.draft.with_ints(LaneOp::RoundingShiftRight, nudged, &[20, 31]);
                Ok(self.draft.saturate(codes, DType::I8))
            }
            DType::I16 => {
                let blends = [axes[0].fixed_point_blends()?, axes[1].fixed_point_blends()?];
                let sums = self.draft.split_bytes(x).map(|bytes| self.draft.blend(bytes, blends.clone()));
                Ok(self.draft.scalar(&sums, DType::I16, |high, low, _| {
                    let sum = 256 * i64::from(high) + i64::from(low) + (128 << 20);
                    Some(((sum + sum.signum() * (1 << 19)) / (1 << 20)) as i32)
                }))
            }
            _ => self.unsupported(),
        }
    }
}

/// A volume is pooled across its frames first.
fn pool(d: &mut Draft, x: NodeId, fold: Fold, windows: &[Window]) -> NodeId {
    let [frames, rows, columns] = *windows else { return d.pool(x, fold, [windows[0], windows[1]]) };
    let [batch, depth, height, width, channels] = d.shape(x).dims();
    let stacks = d.reshape(x, [batch, depth, 1, height * width * channels]);
    let images = d.pool(stacks, fold, [frames, Window::POINT]);
    let images = d.reshape(images, [batch * frames.output_extent(depth), height, width, channels]);
    let (pooled, extents) =
        (d.pool(images, fold, [rows, columns]), [(frames, depth), (rows, height), (columns, width)]);
    let [depth, height, width] = extents.map(|(window, extent)| window.output_extent(extent));
    d.reshape(pooled, [batch, depth, height, width, channels])
}

/// One axis of a resize.
#[derive(Clone, Copy)]
struct Axis<'a> {
    resize: &'a Resize,
    input: usize,
    output: usize,
}

impl Axis<'_> {
    /// The lengths whose ratio is the distance between samples.
    fn lengths(self) -> [usize; 2] {
        if self.resize.align_corners && self.output > 1 {
            [self.input - 1, self.output - 1]
        } else {
            [self.input, self.output]
        }
    }

    fn float_blends(self) -> Vec<Blend> {
        let step = self.lengths()[0] as f32 / self.lengths()[1] as f32;
        let blend = |output: f32| {
            let position = if self.resize.half_pixel_centers { (output + 0.5) * step - 0.5 } else { output * step };
            let sources = [position.floor(), position.ceil()].map(|source| (source as usize).min(self.input - 1));
            let fraction = position - sources[0] as f32;
            Blend { sources, weights: [1.0 - fraction, fraction] }
        };
        (0..self.output).map(|output| blend(output as f32)).collect()
    }

    fn blends_in_128ths(self) -> Vec<Blend> {
        self.float_blends()
            .into_iter()
            .map(|blend| Blend { weights: blend.weights.map(|weight| 128.0 * weight), ..blend })
            .collect()
    }

    /// With weights in 1024ths.
    fn fixed_point_blends(self) -> Result<Vec<Blend>, Reason> {
        let [input, output] = self.lengths();
        let step = (1024 * input + output / 2) / output;
        let blend = |output: usize| {
            let position = if self.resize.half_pixel_centers {
                (output * step + step / 2).saturating_sub(512)
            } else {
                output * step
            };
            let (before, fraction) = (position / 1024, (position % 1024) as f32);
            ensure!(before < self.input, "LiteRT's 10-bit coordinates run past the input's {} positions", self.input);
            Ok(Blend { sources: [before, (before + 1).min(self.input - 1)], weights: [1024.0 - fraction, fraction] })
        };
        (0..self.output).map(blend).collect()
    }
}
