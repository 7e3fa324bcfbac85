use tensor::Window;

/// Where the channels of an image are: NHWC and NDHWC, or NCHW and NCDHW.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    #[default]
    ChannelsLast,
    ChannelsFirst,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolingAlgorithm {
    Max,
    Average,
    L2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pooling<Windows> {
    pub algorithm: PoolingAlgorithm,
    /// Outermost spatial axis first, without dilation.
    pub windows: Windows,
    /// Arm NN's `Ceiling`: a last window may overhang the padding.
    pub rounds_up: bool,
    /// Arm NN's `IgnoreValue`: padding counts in an average's divisor.
    pub counts_padding: bool,
    pub layout: Layout,
}

pub type Pooling2d = Pooling<[Window; 2]>;
pub type Pooling3d = Pooling<[Window; 3]>;

impl<Windows> Pooling<Windows> {
    /// A pooling as TFLite defines it.
    pub fn new(algorithm: PoolingAlgorithm, windows: Windows) -> Self {
        Self { algorithm, windows, rounds_up: false, counts_padding: false, layout: Layout::ChannelsLast }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResizeMethod {
    Bilinear,
    NearestNeighbor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resize {
    pub method: ResizeMethod,
    /// Height and width.
    pub size: [usize; 2],
    pub align_corners: bool,
    pub half_pixel_centers: bool,
    pub layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq)]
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
