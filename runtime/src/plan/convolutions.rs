//! The convolutions that are built from the kernel's two kinds.

use kernels::{Convolution, Mixing, View};
use tensor::{DType, Shape, Tensor, TensorType, Window};

use super::draft::{Node, Operation};
use super::{Draft, NodeId};

impl Draft {
    /// A convolution, unless its sums might overflow or its padding would take unreasonable memory. A depthwise one
    /// may have several output channels for each input channel.
    pub fn checked_convolution(&mut self, mut input: NodeId, mut convolution: Convolution) -> Option<NodeId> {
        const MAX_STAGING_BYTES: usize = 256 << 20;
        if self.dtype(input) == DType::I16 {
            return self.convolve_bytes(input, convolution, Self::checked_convolution);
        }
        if let Some(whole) = self.untrimmed(input, &convolution) {
            (input, convolution.input) = (whole, self.shape(whole).dims());
        }
        let ([batch, height, width, channels], outputs) = (convolution.input, convolution.bias.shape().count());
        let multiplies_channels = convolution.mixing == Mixing::Depthwise && outputs > channels;
        if multiplies_channels && channels == 1 {
            let weights = convolution.weights.reshaped([convolution.weights.shape().count() / outputs, outputs]);
            (convolution.mixing, convolution.weights) = (Mixing::Dense, weights.transposed(&[1, 0]));
        } else if multiplies_channels {
            convolution.input[3] = outputs;
        }

        if convolution.staging_bytes() > MAX_STAGING_BYTES
            || (convolution.weights.dtype() == DType::I8 && convolution.may_overflow())
        {
            return None;
        }
        if convolution.input[3] != channels {
            let elements = self.reshape(input, [batch * height * width * channels, 1]);
            input = self.tile(elements, &[1, outputs / channels]);
        }
        Some(self.convolution(input, convolution))
    }

    /// TOSA wants rows and columns that no window reaches to be sliced off first. The kernels can simply leave them.
    fn untrimmed(&self, input: NodeId, convolution: &Convolution) -> Option<NodeId> {
        let Node { operation: Operation::Rearrange(view), inputs, .. } = &self.nodes[input.0] else { return None };
        let (whole, trimmed) = (self.shape(inputs[0]), convolution.input);
        let is_unread = |axis: usize| {
            let (window, extents) = (convolution.windows[axis - 1], [whole[axis], trimmed[axis]]);
            extents[0] == extents[1]
                || (extents[0] > extents[1]
                    && window.after == 0
                    && window.output_extent(extents[0]) == window.output_extent(extents[1]))
        };
        let is_trim =
            whole.rank() == 4 && (whole[0], whole[3]) == (trimmed[0], trimmed[3]) && is_unread(1) && is_unread(2);
        (is_trim && *view == View::slice(&whole, &[0; 4], &trimmed)).then_some(inputs[0])
    }

    /// A convolution of `[batch, frames, height, width, channels]`, as one of images whose channels are those of all
    /// the frames in a window. `planar` has the other two windows, and weights `[outputs, frames, height, width, channels]`.
    pub fn convolution_3d(&mut self, input: NodeId, frames: Window, planar: Convolution) -> Option<NodeId> {
        let [batch, depth, height, width, channels] = self.shape(input).dims();
        let (outputs, blank) = (
            frames.output_extent(depth),
            Tensor::from_ints(TensorType::new(self.dtype(input), []), [planar.input_zero_point.into()]),
        );
        // One blank frame stands for all the padding.
        let padded = self.pad(input, &[[0, 0], [0, 1], [0, 0], [0, 0], [0, 0]], blank);
        let tap =
            |tap| self.pick(padded, 1, (0..outputs).map(|output| frames.source(output, tap, depth).unwrap_or(depth)));
        let taps: Vec<NodeId> = (0..frames.size).map(tap).collect();
        let (stacked, images) = (self.concat(&taps, 4), [batch * outputs, height, width, frames.size * channels]);
        let stacked = self.reshape(stacked, images);
        self.checked_convolution(
            stacked,
            Convolution { input: images, weights: planar.weights.transposed(&[0, 2, 3, 1, 4]), ..planar },
        )
    }

    /// A transposed convolution, as an ordinary one for each remainder of an output position by the stride. Only the
    /// sizes and strides of the windows count. The first input's first tap lands on `origins` of an output of `size`.
    pub fn transposed_convolution(
        &mut self,
        input: NodeId,
        whole: Convolution,
        origins: [i64; 2],
        size: [usize; 2],
    ) -> Option<NodeId> {
        const MAX_PHASES: usize = 256;
        if self.dtype(input) == DType::I16 {
            return self.convolve_bytes(input, whole, |draft, bytes, whole| {
                draft.transposed_convolution(bytes, whole, origins, size)
            });
        }
        let ([batch, height, width, depth], [rows, columns]) = (whole.input, whole.windows);
        let (outputs, phases) = (whole.bias.shape().count(), rows.stride * columns.stride);
        if phases > MAX_PHASES {
            return None;
        }
        let [y, x] =
            [0, 1].map(|axis| Phases::new(whole.windows[axis], [height, width][axis], origins[axis], size[axis]));
        let grid = Shape::from([batch, y.steps, x.steps, outputs]);
        let phases: Vec<_> = (0..phases).map(|phase| [phase / columns.stride, phase % columns.stride]).collect();
        // The weights of some phases, in windows that hold the taps of each.
        let weights_of = |phases: &[[usize; 2]], [rows, columns]: [Window; 2]| {
            let zero = Tensor::from_ints(TensorType::new(whole.weights.dtype(), []), [whole.weight_zero_point.into()]);
            let shape = [phases.len() * outputs, rows.size, columns.size, depth];
            Tensor::assemble(shape.into(), &[&whole.weights, &zero], |i| {
                let phase = phases[i[0] / outputs];
                match [y.tap(phase[0], rows, i[1]), x.tap(phase[1], columns, i[2])] {
                    [Some(row), Some(column)] => {
                        (0, whole.weights.shape().offset(&[i[0] % outputs, row, column, i[3]]))
                    }
                    _ => (1, 0),
                }
            })
        };
        // One convolution for all phases can take an epilogue. The zeros that it needs would turn an infinity into NaN.
        let widest = [y.window(0)?, x.window(0)?];
        let (slots, taps) = (phases.len() * widest[0].size * widest[1].size, rows.size * columns.size);
        let joined = if slots == taps || (slots <= 2 * taps && whole.weights.dtype() == DType::I8) {
            let bias = Tensor::assemble([phases.len() * outputs].into(), &[&whole.bias], |i| (0, i[0] % outputs));
            self.checked_convolution(
                input,
                Convolution { windows: widest, weights: weights_of(&phases, widest), bias, ..whole.clone() },
            )?
        } else {
            let mut part = |phase: [usize; 2]| match [y.window(phase[0]), x.window(phase[1])] {
                [Some(rows), Some(columns)] => {
                    let (windows, weights) = ([rows, columns], weights_of(&[phase], [rows, columns]));
                    self.checked_convolution(input, Convolution { windows, weights, ..whole.clone() })
                }
                // No tap lands here.
                _ => {
                    let bias = self.constant(whole.bias.clone());
                    Some(self.rearrange(bias, View::broadcast(whole.bias.shape(), &grid), &grid))
                }
            };
            let parts: Vec<NodeId> = phases.iter().map(|&phase| part(phase)).collect::<Option<_>>()?;
            self.concat(&parts, 3)
        };
        let blocks = self.reshape(joined, [batch * y.steps, x.steps, rows.stride, columns.stride * outputs]);
        let interleaved = self.transpose(blocks, &[0, 2, 1, 3]);
        let image = self.reshape(interleaved, [batch, y.steps * rows.stride, x.steps * columns.stride, outputs]);
        Some(self.slice(image, &[0, y.skipped, x.skipped, 0], &[batch, size[0], size[1], outputs]))
    }
}

/// One axis of a transposed convolution, whose output is computed in whole strides.
struct Phases {
    window: Window,
    /// Strides before the first input's and after the last's.
    margins: [usize; 2],
    steps: usize,
    /// Positions that are computed before the output begins.
    skipped: usize,
}

impl Phases {
    fn new(window: Window, input: usize, origin: i64, output: usize) -> Self {
        let before = (origin.max(0) as usize).div_ceil(window.stride);
        let skipped = ((before * window.stride) as i64 - origin) as usize;
        let steps = (skipped + output).div_ceil(window.stride).max(before + input);
        Self { window, margins: [before, steps - before - input], steps, skipped }
    }

    /// The window of the taps that land on `phase`, if any do.
    fn window(&self, phase: usize) -> Option<Window> {
        let size = self.window.size.saturating_sub(phase).div_ceil(self.window.stride);
        (size > 0).then(|| Window { before: self.margins[0] + size - 1, after: self.margins[1], ..Window::dense(size) })
    }

    /// The whole kernel's tap for one of a phase's window, which runs the other way, if it has one.
    fn tap(&self, phase: usize, window: Window, tap: usize) -> Option<usize> {
        Some(phase + (window.size - 1 - tap) * self.window.stride).filter(|&tap| tap < self.window.size)
    }
}
