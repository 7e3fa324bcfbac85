//! Strides and sums. TOSA's windows must end where their input does, and a SLICE to make them do so is slow.

use layer_graph::{Convolution2d, StridedSlice};
use tensor::{DType, Tensor, TensorType, Window};
use tosa_ir::{NanMode, Op, Pool};

use super::{Form, Mapping};
use crate::emit::Slide;

impl Mapping<'_> {
    /// A strided 1x1 convolution first picks its pixels, with a depthwise kernel whose first weight is one.
    pub(super) fn subsampled_convolution(&mut self, descriptor: &Convolution2d) -> Form {
        let windows = descriptor.windows(&self.layer.input(1).shape);
        let is_pointwise = windows.iter().all(|window| (window.size, window.before, window.after) == (1, 0, 0));
        let picking = self.reaching_the_end(windows.map(|window| Window { dilation: 1, ..window }));
        let Some(picking) = picking.filter(|_| is_pointwise && self.dtype() == DType::I8) else { return Ok(None) };
        let channels = self.layer.input(0).shape[3];
        let ty = TensorType::new(DType::I8, [picking[0].size, picking[1].size, channels, 1]);
        let firsts = (0..ty.shape.count()).map(|at| i64::from(at < channels));
        let operands =
            [self.inputs[0], self.emit.constant(Tensor::from_ints(ty, firsts)), self.emit.zero_bias(channels)];
        let picked = self.convolve(Op::DepthwiseConv2d, operands, [0, 0], &picking)?;
        self.inputs[0] = self.emit.narrowed(picked, DType::I8)?;
        self.convolution(&Convolution2d::default()).map(Some)
    }

    /// The kernel grows by taps that weigh nothing.
    pub(super) fn widened_depthwise(&mut self, descriptor: &Convolution2d) -> Form {
        let (shape, channels) = (&self.layer.input(1).shape, self.layer.input(0).shape[3]);
        let widened = self.reaching_the_end(descriptor.windows(shape));
        let (Some(windows), Some(weights)) = (widened, self.emit.builder.contents(self.inputs[1]).cloned()) else {
            return Ok(None);
        };
        let (zero_points, bias) = (self.zero_points(3)?, self.bias(shape[3])?);
        let sources =
            [weights.clone(), Tensor::from_ints(TensorType::new(weights.dtype(), []), [zero_points[1].into()])];
        let source = |index: &[usize]| {
            if index[1] < shape[1] && index[2] < shape[2] { (0, shape.offset(index)) } else { (1, 0) }
        };
        let size = [1, windows[0].size, windows[1].size, shape[3]];
        let weights = Tensor::assemble(size.into(), &[&sources[0], &sources[1]], source);
        let weights = self.emit.constant(weights.reshaped([size[1], size[2], channels, shape[3] / channels]));
        let sums = self.convolve(Op::DepthwiseConv2d, [self.inputs[0], weights, bias], zero_points, &windows)?;
        self.scale_sums(sums, 0..shape[3]).map(Some)
    }

    /// The windows with one tap more where that takes in the input's last row or column, if any needs it.
    fn reaching_the_end(&self, windows: [Window; 2]) -> Option<[Window; 2]> {
        let widened = [0, 1].map(|axis| {
            let (window, extent) = (windows[axis], self.layer.input(0).shape[axis + 1]);
            match (window.before + extent).saturating_sub(window.reach(window.output_extent(extent))) {
                0 => Some(window),
                1 if window.dilation == 1 => Some(Window { size: window.size + 1, after: 0, ..window }),
                _ => None,
            }
        });
        Some([widened[0]?, widened[1]?]).filter(|widened| *widened != windows)
    }

    /// Steps along height and width are the strides of a pooling of single pixels.
    pub(super) fn slice_by_pooling(&mut self, StridedSlice { region, steps, .. }: &StridedSlice) -> Form {
        let ([1, rows @ 1..=3, columns @ 1..=3, 1], DType::I8 | DType::I16) = (&steps[..], self.dtype()) else {
            return Ok(None);
        };
        if (rows, columns) == (&1, &1) {
            return Ok(None);
        }
        let spans: Vec<usize> =
            region.size.iter().zip(steps).map(|(size, &step)| (size - 1) * step as usize + 1).collect();
        let spanned = self.emit.slice(self.inputs[0], &region.origin, &spans)?;
        let Slide { kernel, stride, .. } =
            Slide::of(&[rows, columns].map(|&step| Window { stride: step as usize, ..Window::POINT }));
        let pool = Pool { kernel, stride, pad: vec![0; 4] };
        self.emit.push(Op::MaxPool2d { pool, nan_mode: NanMode::Propagate }, &[spanned]).map(Some)
    }
}
