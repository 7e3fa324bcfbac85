//! Small seeded networks: one for each type of layer, and the means to build more. They are what the table of supported
//! layers is made from, and what the mappings are tested on.

mod catalogue;
mod recurrent;

pub use catalogue::of_layer;
use fastrand::Rng;
use tensor::{DType, Shape, Tensor, TensorType};

use crate::*;

/// A network under construction, in one element type, whose quantizations and constants are drawn from a seed.
///
/// Its methods panic where a layer does not fit its inputs.
pub struct Network {
    pub builder: Builder,
    pub rng: Rng,
    pub dtype: DType,
}

impl Network {
    pub fn new(dtype: DType, seed: u64) -> Self {
        Self { builder: Builder::default(), rng: Rng::with_seed(seed), dtype }
    }

    /// A scale near `scale`, sometimes a power of two since those make exact ties, and any zero point. int16 has 256
    /// times the steps, and is symmetric.
    pub fn encoding(&mut self, scale: f32) -> Encoding {
        if !matches!(self.dtype, DType::I8 | DType::U8 | DType::I16) {
            return self.dtype.into();
        }
        let scale = scale * (0.5 + self.rng.f32());
        let scale = if self.rng.u8(..4) == 0 { f32::from_bits(scale.to_bits() & 0x7f80_0000) } else { scale };
        if self.dtype == DType::I16 {
            return Encoding::quantized(self.dtype, scale / 256.0, 0);
        }
        let zero_point =
            self.dtype.lowest() as i32 + [0, 128, self.rng.i32(64..192), self.rng.i32(0..256)][self.rng.usize(..4)];
        Encoding::quantized(self.dtype, scale, zero_point)
    }

    pub fn input(&mut self, shape: impl Into<Shape>) -> Slot {
        let encoding = self.encoding(0.02);
        self.input_as(encoding, shape)
    }

    #[track_caller]
    pub fn input_as(&mut self, encoding: impl Into<Encoding>, shape: impl Into<Shape>) -> Slot {
        self.builder.input("x", TensorInfo::new(encoding, shape)).expect("the input is valid")
    }

    /// Integers from `range`, which floats divide by its end.
    pub fn values(&mut self, dtype: DType, shape: impl Into<Shape>, range: std::ops::RangeInclusive<i64>) -> Tensor {
        let (ty, unit) =
            (TensorType::new(dtype, shape), if dtype.is_float() { 1.0 / *range.end() as f64 } else { 1.0 });
        Tensor::from_floats(ty.clone(), (0..ty.shape.count()).map(|_| self.rng.i64(range.clone()) as f64 * unit))
    }

    #[track_caller]
    pub fn constant(&mut self, name: &str, parameter: impl Into<Parameter>) -> Slot {
        self.builder.parameter(name, parameter.into()).expect("the constant is valid")
    }

    /// Weights with their output channels along `axis`, and a bias. int8 weights have a scale for each channel.
    pub fn weights(&mut self, shape: impl Into<Shape>, axis: usize) -> [Slot; 2] {
        let (shape, [dtype, bias_type]) = match self.dtype {
            DType::I16 => (shape.into(), [DType::I8, DType::I48]),
            DType::I8 | DType::U8 => (shape.into(), [self.dtype, DType::I32]),
            other => (shape.into(), [other; 2]),
        };
        let channels = shape[axis];
        let tensor = self.values(dtype, shape, if dtype == DType::U8 { 0..=255 } else { -127..=127 });
        let bias = self.values(bias_type, [channels], -5000..=5000);
        let quantization = match dtype {
            DType::I8 => {
                let channels = (0..channels).map(|_| Affine { scale: 0.002 + 0.004 * self.rng.f32(), zero_point: 0 });
                Quantization::PerAxis { axis, channels: channels.collect() }
            }
            _ => self.encoding(0.004).quantization,
        };
        [self.constant("weights", Parameter { tensor, quantization }), self.constant("bias", bias)]
    }

    /// Adds a layer whose output has a quantization of its own.
    #[track_caller]
    pub fn scaled(&mut self, layer: NewLayer, inputs: &[Slot], scale: f32) -> Slot {
        let encoding = self.encoding(scale);
        self.builder.add(layer.encoded(encoding), inputs).expect("the layer is valid")
    }

    /// Adds a layer whose output is encoded as its type implies.
    #[track_caller]
    pub fn add(&mut self, kind: LayerKind, inputs: &[Slot]) -> Slot {
        self.builder.add(layer(kind), inputs).expect("the layer is valid")
    }

    pub fn finish(mut self, outputs: &[Slot]) -> Graph {
        outputs.iter().for_each(|&output| self.builder.output(output));
        self.builder.finish()
    }
}

/// A layer named `y`.
pub fn layer(kind: LayerKind) -> NewLayer {
    NewLayer::new("y", kind)
}
