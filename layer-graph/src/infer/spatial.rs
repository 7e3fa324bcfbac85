use tensor::{DType, Shape, Window};

use super::{MAX_STEP, Site};
use crate::{DetectionPostProcess, Pooling, Reason, Resize, ResizeMethod, TensorInfo, ensure};

/// Planning makes a table with an entry for each row and column.
const MAX_RESIZED: usize = 1 << 20;

impl Site<'_> {
    pub fn pooling<const N: usize>(&self, pooling: &Pooling<[Window; N]>) -> Result<TensorInfo, Reason> {
        let mut shape = self.only()?.shape.clone();
        ensure!(shape.rank() == N + 2, "the input must have rank {}, found {shape}", N + 2);
        for (extent, window) in shape[1..].iter_mut().zip(pooling.windows) {
            ensure!(window.dilation == 1, "a pooling has no dilation, found {}", window.dilation);
            slide(window, *extent)?;
            *extent = pooling.overhung(window, *extent).output_extent(*extent);
        }
        self.same_type(shape)
    }

    pub fn resize(&self, resize: &Resize) -> Result<TensorInfo, Reason> {
        self.arity(1..=1)?;
        let [n, _, _, channels] = self.dims(0)?;
        let both = resize.align_corners && resize.half_pixel_centers && resize.method == ResizeMethod::Bilinear;
        ensure!(!both, "align_corners and half_pixel_centers exclude each other");
        let longest = resize.size[0].max(resize.size[1]);
        ensure!(longest <= MAX_RESIZED, "a side of {longest} is over the limit of {MAX_RESIZED}");
        self.same_type([n, resize.size[0], resize.size[1], channels].into())
    }

    /// The boxes, classes and scores of the detections, and their number.
    pub fn detection(&self, detection: &DetectionPostProcess) -> Result<Vec<TensorInfo>, Reason> {
        self.arity(3..=3)?;
        let ([batch, boxes, coordinates], scores) = (self.dims(0)?, self.dims::<3>(1)?);
        // A first score beyond the classes is the background's.
        let fits = batch == 1
            && coordinates >= 4
            && scores[..2] == [1, boxes]
            && self.dims(2)? == [boxes, 4]
            && detection.classes > 0
            && matches!(scores[2].checked_sub(detection.classes), Some(0 | 1));
        let shapes = [0, 1, 2].map(|input| &self.inputs[input].shape);
        ensure!(fits, "boxes, scores and anchors {shapes:?} do not fit {} classes in a batch of 1", detection.classes);
        let count = detection.max_detections.saturating_mul(detection.max_classes_per_detection);
        ensure!(count > 0, "allows no detection");
        ensure!(detection.detections_per_class > 0 || !detection.regular_nms, "allows no detection of any class");
        let threshold = detection.iou_threshold;
        ensure!(threshold > 0.0 && threshold <= 1.0, "the overlap threshold {threshold} must be above 0 and at most 1");
        let shapes: [Shape; 4] = [[1, count, 4].into(), [1, count].into(), [1, count].into(), [1].into()];
        Ok(shapes.map(|shape| TensorInfo::new(DType::F32, shape)).into())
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
