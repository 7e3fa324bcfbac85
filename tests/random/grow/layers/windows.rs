//! Convolutions, matrix products, poolings and resizes, with what usually follows them.

use tensor::Window;
use tosakit::DType::*;
use tosakit::Shape;
use tosakit::layers::{LayerKind as Kind, *};

use super::Grower;
use crate::grow::shapes::{self, Size};
use crate::grow::support::draw::pick;

impl Grower {
    pub fn layout(&mut self) -> Layout {
        if self.size == Size::Small && self.rng().u8(..6) == 0 { Layout::ChannelsFirst } else { Layout::ChannelsLast }
    }

    pub fn convolution(&mut self, x: Slot) -> Option<Slot> {
        let x = self.with_rank(self.weighable(x)?, 4)?;
        let (shape, layout) = (self.info(x).shape, self.layout());
        // Where the height, width and channels are.
        let [h, w, c] = if layout == Layout::ChannelsLast { [1, 2, 3] } else { [2, 3, 1] };
        let (windows, outputs) = self.size.convolution(&mut self.network.rng, self.pool.steps());
        let convolution = Convolution { axes: windows.map(Sliding::from), layout };
        let [rows, columns] = windows.map(|window| window.size);
        let dense = |outputs, depth| Shape::from([outputs; 4]).with(h, rows).with(w, columns).with(c, depth);
        let forms = if self.size == Size::Small { 12 } else { 9 };
        let (kind, weights, axis) = match self.rng().u8(..forms) {
            0..6 => (Kind::Convolution2d(convolution), dense(outputs, shape[c]), 0),
            6..10 => {
                let outputs = shape[c] * pick(self.rng(), [1, 1, 1, 2, 3]);
                (Kind::DepthwiseConvolution2d(convolution), [1, rows, columns, outputs].into(), 3)
            }
            10 => {
                let groups = (2..=shape[c]).find(|&groups| shape[c].is_multiple_of(groups))?;
                (Kind::Convolution2d(convolution), dense(groups * outputs.min(3), shape[c] / groups), 0)
            }
            _ => {
                let windows = windows.map(|window| Window { dilation: 1, ..window });
                let extent = |window: Window, input| window.reach(input).saturating_sub(window.before + window.after);
                let size = [extent(windows[0], shape[h]), extent(windows[1], shape[w])];
                let convolution = Convolution { axes: windows.map(Sliding::from), layout };
                (
                    Kind::TransposeConvolution2d(TransposeConvolution2d { convolution, size }),
                    dense(outputs, shape[c]),
                    0,
                )
            }
        };
        let y = self.weighted(kind, x, weights, axis)?;
        let y = self.perhaps(5, Self::batch_normalization, y);
        let y = self.perhaps(3, Self::activation, y);
        Some(self.perhaps(4, Self::binary, y))
    }

    pub fn fully_connected(&mut self, x: Slot) -> Option<Slot> {
        let (depth, rng) = (*self.info(self.weighable(x)?).shape.last()?, self.rng());
        let (outputs, transposed_weights) = (shapes::channels(rng), rng.u8(..4) > 0);
        let kind = Kind::FullyConnected(FullyConnected { transposed_weights, keep_dims: rng.bool() });
        let weights = if transposed_weights { [outputs, depth] } else { [depth, outputs] };
        self.weighted(kind, x, weights.into(), usize::from(!transposed_weights))
    }

    pub fn matmul(&mut self, x: Slot) -> Option<Slot> {
        let shape = self.info(self.weighable(x)?).shape;
        let forms = [(); 2].map(|()| pick(self.rng(), [MatrixForm::Plain, MatrixForm::Transposed]));
        let (batch, &[rows, columns]) = shape.split_last_chunk()?;
        let depth = if forms[0] == MatrixForm::Plain { columns } else { rows };
        let (width, inner) = (shapes::channels(self.rng()), usize::from(forms[1] == MatrixForm::Transposed));
        let matrix = Shape::from([width; 2]).with(inner, depth);
        let other = [&shapes::broadcasting(self.rng(), &batch.into())[..], &matrix].concat().into();
        let y = self.operand(x, other, |other| other.last_chunk::<2>().is_some_and(|matrix| matrix[inner] == depth));
        self.scaled(Kind::BatchMatMul(BatchMatMul { forms }), &[x, y], 70.0 * self.scale(y) * (depth as f32).sqrt())
    }

    pub fn pooling(&mut self, x: Slot) -> Option<Slot> {
        use PoolingAlgorithm::*;
        let (x, layout, rng) = (self.with_rank(self.weighable(x)?, 4)?, self.layout(), self.rng());
        let (algorithm, [rounds_up, counts_padding]) =
            (pick(rng, [Max, Max, Average, Average, L2]), [(); 2].map(|()| rng.u8(..4) == 0));
        let windows = shapes::windows(rng).map(|window| Window { dilation: 1, ..window });
        self.apply(Kind::Pooling2d(Pooling { algorithm, windows, rounds_up, counts_padding, layout }), &[x])
    }

    pub fn resize(&mut self, x: Slot) -> Option<Slot> {
        let (x, layout) = (self.with_rank(self.weighable(x)?, 4)?, self.layout());
        let (shape, rng) = (self.info(x).shape, self.rng());
        let size = if rng.bool() { [2 * shape[1], 2 * shape[2]] } else { [rng.usize(1..=9), rng.usize(1..=9)] };
        let method = pick(rng, [ResizeMethod::Bilinear, ResizeMethod::NearestNeighbor]);
        let resize = Resize { method, size, align_corners: rng.u8(..3) == 0, half_pixel_centers: rng.bool(), layout };
        self.apply(Kind::Resize(resize), &[x])
    }

    fn batch_normalization(&mut self, x: Slot) -> Option<Slot> {
        let (shape, layout) = (self.info(x).shape, self.layout());
        let channels = shape[if layout == Layout::ChannelsLast { 3 } else { 1 }];
        let [mean, variance, beta, gamma] = [-9, 1, -9, -9].map(|least| {
            let values = self.network.values(F32, [channels], least..=9);
            self.constant(values, Quantization::None)
        });
        self.scaled(Kind::BatchNormalization { epsilon: 1e-3, layout }, &[x, mean, variance, beta, gamma], 1.0)
    }

    fn weighable(&self, x: Slot) -> Option<Slot> {
        Some(x).filter(|_| self.info(x).is_quantized() || self.info(x).dtype == F32)
    }

    /// A layer on `x`, with weights whose output channels lie along `axis`, and mostly with a bias.
    fn weighted(&mut self, kind: Kind, x: Slot, weights: Shape, axis: usize) -> Option<Slot> {
        let gain = 0.3 * ((weights.count() / weights[axis]) as f32).sqrt();
        self.network.dtype = self.info(x).dtype;
        let [weights, bias] = self.network.weights(weights, axis).map(|slot| {
            let tensor = self.network.builder.graph().constant(slot).unwrap().clone();
            self.pool.add_constant(slot, tensor)
        });
        let count = pick(self.rng(), [2, 3, 3, 3]);
        self.scaled(kind, &[x, weights, bias][..count], gain)
    }
}
