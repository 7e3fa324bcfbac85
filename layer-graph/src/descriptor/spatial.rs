use serde::{Deserialize, Serialize};
use tensor::Window;

/// Where the channels of an image are: NHWC and NDHWC, or NCHW and NCDHW.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    #[default]
    ChannelsLast,
    ChannelsFirst,
}

impl Layout {
    /// The transposition that takes a tensor of this rank from the other layout to this one.
    pub(crate) fn sources(self, rank: usize) -> Vec<usize> {
        let mut axes: Vec<usize> = (0..rank).collect();
        match self {
            _ if rank < 2 => {}
            Self::ChannelsLast => axes[1..].rotate_left(1),
            Self::ChannelsFirst => axes[1..].rotate_right(1),
        }
        axes
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PoolingAlgorithm {
    Max,
    Average,
    L2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pooling<Windows> {
    pub algorithm: PoolingAlgorithm,
    /// Outermost spatial axis first, without dilation.
    pub windows: Windows,
    /// Arm NN's `Ceiling`: a last window may overhang the padding.
    #[serde(default)]
    pub rounds_up: bool,
    /// Arm NN's `IgnoreValue`: padding counts in an average's divisor.
    #[serde(default)]
    pub counts_padding: bool,
    #[serde(default)]
    pub layout: Layout,
}

pub type Pooling2d = Pooling<[Window; 2]>;
pub type Pooling3d = Pooling<[Window; 3]>;

impl<Windows> Pooling<Windows> {
    /// A pooling as TFLite defines it.
    pub fn new(algorithm: PoolingAlgorithm, windows: Windows) -> Self {
        Self { algorithm, windows, rounds_up: false, counts_padding: false, layout: Layout::ChannelsLast }
    }

    /// A window along an axis of `input` positions, with any overhang as padding.
    pub(crate) fn overhung(&self, window: Window, input: usize) -> Window {
        let outputs = window.output_extent(input);
        let is_ragged = outputs > 0 && window.reach(outputs) < window.before + input + window.after;
        let last = outputs.saturating_sub(1) + usize::from(self.rounds_up && is_ragged);
        // A last window that would start past the input is dropped.
        match (last > 0 && last * window.stride >= window.before + input, last < outputs) {
            (true, true) => Window { after: window.reach(outputs) - 1 - window.before - input, ..window },
            (false, false) if outputs > 0 => {
                Window { after: window.reach(outputs + 1) - window.before - input, ..window }
            }
            _ => window,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ResizeMethod {
    Bilinear,
    NearestNeighbor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resize {
    pub method: ResizeMethod,
    /// Height and width.
    pub size: [usize; 2],
    #[serde(default)]
    pub align_corners: bool,
    #[serde(default)]
    pub half_pixel_centers: bool,
    #[serde(default)]
    pub layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DetectionPostProcess {
    /// What the encoded y, x, height and width are divided by.
    pub box_scales: [f32; 4],
    pub classes: usize,
    pub max_detections: usize,
    pub max_classes_per_detection: usize,
    pub detections_per_class: usize,
    pub score_threshold: f32,
    pub iou_threshold: f32,
    /// Suppress within each class, rather than once on the best class of each box.
    pub regular_nms: bool,
}

impl Resize {
    /// The input position that nearest-neighbour resizing takes for each output position along spatial axis `axis`.
    pub fn nearest_sources(&self, axis: usize, input: usize) -> Vec<usize> {
        let (output, centre) = (self.size[axis], if self.half_pixel_centers { 0.5 } else { 0.0 });
        let ends = usize::from(self.align_corners && output > 1);
        let step = (input - ends) as f32 / (output - ends) as f32;
        let round = if self.align_corners { f32::round } else { f32::floor };
        (0..output).map(|position| (round((position as f32 + centre) * step) as usize).min(input - 1)).collect()
    }
}
