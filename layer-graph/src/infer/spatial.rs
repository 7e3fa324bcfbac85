use tensor::Window;

use super::{MAX_STEP, Site};
use crate::{Layout, Pooling2d, Reason, Resize, ResizeMethod, TensorInfo, ensure};

impl Site<'_> {
    pub fn pooling(&self, pooling: &Pooling2d) -> Result<TensorInfo, Reason> {
        self.arity(1..=1)?;
        let [n, h, w, channels] = self.image(pooling.layout)?;
        ensure!(!pooling.rounds_up && !pooling.counts_padding, "only TFLite's treatment of padding is supported");
        let [rows, columns] = pooling.windows;
        for window in pooling.windows {
            ensure!(window.dilation == 1, "a pooling has no dilation, found {}", window.dilation);
            let (size, padding) = (window.size, window.before.max(window.after));
            ensure!(padding < size, "padding {padding} leaves a window of {size} empty");
        }
        self.same_type([n, slide(rows, h)?, slide(columns, w)?, channels].into())
    }

    pub fn resize(&self, resize: &Resize) -> Result<TensorInfo, Reason> {
        self.arity(1..=1)?;
        let [n, _, _, channels] = self.image(resize.layout)?;
        let both = resize.align_corners && resize.half_pixel_centers && resize.method == ResizeMethod::Bilinear;
        ensure!(!both, "align_corners and half_pixel_centers exclude each other");
        self.same_type([n, resize.size[0], resize.size[1], channels].into())
    }

    /// The batch, height, width and channels of input 0.
    pub fn image(&self, layout: Layout) -> Result<[usize; 4], Reason> {
        ensure!(layout == Layout::ChannelsLast, "NCHW is not supported");
        self.dims(0)
    }
}

/// The number of windows along an axis of `input` positions.
pub(super) fn slide(window: Window, input: usize) -> Result<usize, Reason> {
    let Window { size, stride, dilation, before, after } = window;
    let steps_fit = [size, stride, dilation].iter().all(|n| (1..=MAX_STEP).contains(n));
    ensure!(steps_fit, "size {size}, stride {stride} and dilation {dilation} must be from 1 to {MAX_STEP}");
    ensure!(before.max(after) <= MAX_STEP, "padding {} is over {MAX_STEP}", before.max(after));
    let outputs = window.output_extent(input);
    ensure!(outputs > 0, "a window that spans {} does not fit an extent of {input}", window.span());
    Ok(outputs)
}
