//! Layers that enlarge an image by a whole factor. The output pixels at one offset from a multiple of the factor, a
//! *phase*, are an ordinary convolution of the input, which takes its RESCALE along.

use layer_graph::TransposeConvolution2d;
use tensor::fixed_point::{Rounding, Scale};
use tensor::{DType, Tensor, TensorType, Window};
use tosa_ir::{Op, ValueId};

use super::{Form, Mapping};
use crate::emit::{Emitter, Lowered, Rescaling};

/// Beyond this, phases make too many operators.
const MAX_FACTOR: usize = 16;

/// One phase along one axis: the weight of each input position, from `before` ahead of the output's own.
pub(in crate::mappings) struct Blend {
    pub before: usize,
    pub weights: [i64; 2],
}

/// The taps of a transposed convolution that some of its phases use, as one window.
struct Taps {
    /// Of the transposed convolution.
    whole: Window,
    /// How far the window's first input lies ahead of the output's own position.
    before: isize,
    size: usize,
}

impl Taps {
    fn of(whole: Window, phases: std::ops::Range<usize>) -> Self {
        // Output `q * stride + phase` takes input `q - lag` with tap `lag * stride + phase + before`.
        let (stride, offset) = (whole.stride as isize, |phase: usize| (phase + whole.before) as isize);
        let least = -offset(phases.end - 1).div_euclid(stride);
        let most = (whole.size as isize - 1 - offset(phases.start)).div_euclid(stride).max(least);
        Self { whole, before: most, size: (most - least + 1) as usize }
    }

    /// The transposed convolution's tap at a position of the window.
    fn source(&self, phase: usize, position: usize) -> Option<usize> {
        let tap = (self.before - position as isize) * self.whole.stride as isize + (phase + self.whole.before) as isize;
        usize::try_from(tap).ok().filter(|&tap| tap < self.whole.size)
    }

    /// The window grown to start no later than the input, and padded to give `outputs` positions.
    fn fitted(self, extent: usize, outputs: usize) -> (Self, Window) {
        let before = self.before.max(0);
        let size = self.size + (before - self.before) as usize;
        let size = size.max((before as usize + extent + 1).saturating_sub(outputs));
        let after = outputs - 1 + size - before as usize - extent;
        (Self { before, size, ..self }, Window { before: before as usize, after, ..Window::dense(size) })
    }
}

impl Mapping<'_> {
    /// One convolution for each phase of the rows, with those of the columns side by side in its channels.
    pub(super) fn transposed_by_phases(&mut self, descriptor: &TransposeConvolution2d) -> Form {
        let (input, shape) = (&self.layer.input(0).shape, &self.layer.input(1).shape);
        let (zero_points, bias, windows) =
            (self.zero_points(0)?, self.bias(shape[0])?, descriptor.convolution.windows(shape));
        let [weights, bias] = [self.inputs[1], bias].map(|value| self.emit.builder.contents(value).cloned());
        let is_plain = windows.iter().all(|window| window.stride <= MAX_FACTOR && window.dilation == 1);
        let (Some(weights), Some(bias), true) = (weights, bias, is_plain) else { return Ok(None) };
        let taps = |axis: usize, phases| {
            Taps::of(windows[axis], phases)
                .fitted(input[axis + 1], descriptor.size[axis].div_ceil(windows[axis].stride))
        };
        let (channels, (columns, across)) = (shape[0] * windows[1].stride, taps(1, 0..windows[1].stride));
        let nothing = Tensor::from_ints(TensorType::new(weights.dtype(), []), [zero_points[1].into()]);
        let bias = self.emit.constant(Tensor::assemble([channels].into(), &[&bias], |index| (0, index[0] % shape[0])));
        let mut phases = Vec::new();
        for phase in 0..windows[0].stride {
            let (rows, down) = taps(0, phase..phase + 1);
            let source =
                |index: &[usize]| match (rows.source(phase, index[1]), columns.source(index[0] / shape[0], index[2])) {
                    (Some(row), Some(column)) => (0, shape.offset(&[index[0] % shape[0], row, column, index[3]])),
                    _ => (1, 0),
                };
            let size = [channels, down.size, across.size, shape[3]];
            let weights = self.emit.constant(Tensor::assemble(size.into(), &[&weights, &nothing], source));
            let sums = self.convolve(Op::Conv2d, [self.inputs[0], weights, bias], zero_points, &[down, across])?;
            phases.push(self.scale_sums(sums, 0..channels)?);
        }
        interleave(self.emit, &phases, shape[0], descriptor.size).map(Some)
    }

    /// Nearest neighbours, where every phase is the input.
    pub(in crate::mappings) fn repeat_pixels(&mut self, [rows, columns]: [usize; 2]) -> Lowered {
        let (x, shape) = (self.inputs[0], &self.layer.output().shape);
        let row = self.emit.concat(&vec![x; columns], 3)?;
        interleave(self.emit, &vec![row; rows], shape[3], [shape[1], shape[2]])
    }

    /// A bilinear resize of int8s with `blends` for the phases of each axis, if its weights fit a byte.
    pub(in crate::mappings) fn blend_by_phases(&mut self, blends: [Vec<Blend>; 2], scale: Scale) -> Form {
        let heaviest = |blends: &[Blend]| blends.iter().flat_map(|blend| blend.weights).max().unwrap_or(0);
        if heaviest(&blends[0]) * heaviest(&blends[1]) > 255 || blends.iter().any(|axis| axis.len() > MAX_FACTOR) {
            return Ok(None);
        }
        let (input, output) = (&self.layer.input(0).shape, &self.layer.output().shape);
        let framed = (1..3).try_fold(self.inputs[0], |x, axis| {
            let edges = [self.emit.slice_along(x, axis, 0, 1)?, self.emit.slice_along(x, axis, input[axis] - 1, 1)?];
            self.emit.concat(&[edges[0], x, edges[1]], axis)
        })?;
        let zeros = self.emit.zero_bias(input[3]);
        let mut phase = |row: &Blend, column: &Blend| -> Lowered {
            let origin = [0, 1 - row.before, 1 - column.before, 0];
            let read = self.emit.slice(framed, &origin, &[input[0], input[1] + 1, input[2] + 1, input[3]])?;
            // A zero point of -128 makes the weights unsigned.
            let ty = TensorType::new(DType::I8, [2, 2, input[3], 1]);
            let weights = ty.shape.map_indices(|index| row.weights[index[0]] * column.weights[index[1]] - 128);
            let operands = [read, self.emit.constant(Tensor::from_ints(ty.clone(), weights)), zeros];
            let sums = self.convolve(Op::DepthwiseConv2d, operands, [0, -128], &[Window::dense(2); 2])?;
            self.emit.rescale(sums, Rescaling::by(scale, Rounding::Single), DType::I8)
        };
        let rows = blends[0].iter().map(|row| blends[1].iter().map(|column| phase(row, column)).collect());
        let rows: Vec<Vec<ValueId>> = rows.collect::<Result<_, _>>()?;
        let rows: Vec<ValueId> = rows.iter().map(|row| self.emit.concat(row, 3)).collect::<Result<_, _>>()?;
        interleave(self.emit, &rows, input[3], [output[1], output[2]]).map(Some)
    }
}

/// The image of `size` pixels whose rows come from each of `phases` in turn.
fn interleave(e: &mut Emitter, phases: &[ValueId], channels: usize, [height, width]: [usize; 2]) -> Lowered {
    let [batch, rows, columns, depth] = e.shape(phases[0]).dims();
    let joined = e.concat(phases, 2)?;
    let image = e.reshape(joined, [batch, rows * phases.len(), columns * depth / channels, channels])?;
    e.slice(image, &[0; 4], &[batch, height, width, channels])
}
