//! Layer graphs and `.tflite` files for the tests.

#![allow(dead_code, reason = "each test crate uses a part")]

pub mod tflite;

use fastrand::Rng;
use tosakit::layers::{Affine, Builder, Encoding, LayerKind, NewLayer, Quantization, Slot, TensorInfo};
use tosakit::{DType, Model, Shape, Tensor, TensorType};

/// A network under construction, in one element type, whose quantizations and constants are drawn from a seed.
pub struct Network {
    pub builder: Builder,
    pub rng: Rng,
    pub dtype: DType,
}

impl Network {
    pub fn new(dtype: DType, seed: u64) -> Self {
        Self { builder: Builder::default(), rng: Rng::with_seed(seed), dtype }
    }

    /// A scale near `scale`, sometimes a power of two since those make exact ties, and any zero point.
    pub fn encoding(&mut self, scale: f32) -> Encoding {
        if self.dtype.size() != 1 || self.dtype == DType::Bool {
            return self.dtype.into();
        }
        let scale = scale * (0.5 + self.rng.f32());
        let scale = if self.rng.u8(..4) == 0 { f32::from_bits(scale.to_bits() & 0x7f80_0000) } else { scale };
        let zero_point =
            self.dtype.lowest() as i32 + [0, 128, self.rng.i32(64..192), self.rng.i32(0..256)][self.rng.usize(..4)];
        Encoding::quantized(self.dtype, scale, zero_point)
    }

    pub fn input(&mut self, shape: impl Into<Shape>) -> Slot {
        let encoding = self.encoding(0.02);
        self.builder.input("x", TensorInfo::new(encoding, shape)).unwrap()
    }

    /// Weights with their output channels along `axis`, and a bias. int8 weights have a scale for each channel.
    pub fn weights(&mut self, shape: impl Into<Shape>, axis: usize) -> [Slot; 2] {
        let (shape, rng) = (shape.into(), &mut self.rng);
        let (channels, bias_type) = (shape[axis], if self.dtype == DType::F32 { DType::F32 } else { DType::I32 });
        let mut values = |ty: TensorType, range: std::ops::RangeInclusive<i64>| {
            let unit = if ty.dtype == DType::F32 { 1.0 / *range.end() as f64 } else { 1.0 };
            Tensor::from_floats(ty.clone(), (0..ty.shape.count()).map(|_| rng.i64(range.clone()) as f64 * unit))
        };
        let weights =
            values(TensorType::new(self.dtype, shape), if self.dtype == DType::U8 { 0..=255 } else { -127..=127 });
        let bias = values(TensorType::new(bias_type, [channels]), -5000..=5000);
        let quantization = match self.dtype {
            DType::I8 => {
                let channels = (0..channels).map(|_| Affine { scale: 0.002 + 0.004 * self.rng.f32(), zero_point: 0 });
                Quantization::PerAxis { axis, channels: channels.collect() }
            }
            _ => self.encoding(0.004).quantization,
        };
        [
            self.builder.constant("weights", weights, quantization).unwrap(),
            self.builder.constant("bias", bias, Quantization::None).unwrap(),
        ]
    }

    /// Adds a layer whose output has a quantization of its own.
    #[track_caller]
    pub fn scaled(&mut self, layer: NewLayer, inputs: &[Slot], scale: f32) -> Slot {
        let encoding = self.encoding(scale);
        self.builder.add(layer.encoded(encoding), inputs).unwrap()
    }

    /// Adds a layer whose output is encoded as its type implies.
    #[track_caller]
    pub fn add(&mut self, kind: LayerKind, inputs: &[Slot]) -> Slot {
        self.builder.add(layer(kind), inputs).unwrap()
    }

    pub fn finish(mut self, outputs: &[Slot]) -> Model {
        outputs.iter().for_each(|&output| self.builder.output(output));
        self.builder.finish().into()
    }
}

pub fn layer(kind: LayerKind) -> NewLayer {
    NewLayer::new("y", kind)
}
