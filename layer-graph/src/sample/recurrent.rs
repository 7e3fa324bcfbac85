use tensor::DType::{self, F32, I8, I16, I32, U8};

use super::Network;
use crate::*;

const UNITS: usize = 5;

impl Network {
    /// A cell for `depth` inputs, with any of its options, and inputs for its output state and cell state.
    pub(super) fn lstm(&mut self, batch: usize, depth: usize) -> (Box<Lstm>, [Slot; 2]) {
        let (is_basic, is_float) = (self.dtype == U8, self.dtype == F32);
        let [coupled, peephole, normalized, projected, clipped] = [(); 5].map(|()| self.rng.bool() && !is_basic);
        let ([narrow, wide, sums], outputs) =
            (if is_float { [F32; 3] } else { [self.dtype, I16, I32] }, if projected { 3 } else { UNITS });
        let mut gate = |has_peephole: bool| Gate {
            input_weights: self.parameter(narrow, &[UNITS, depth]),
            recurrent_weights: self.parameter(narrow, &[UNITS, outputs]),
            bias: self.values(sums, [UNITS], -5000..=5000),
            peephole: has_peephole.then(|| self.parameter(wide, &[UNITS])),
            normalization: normalized
                .then(|| GateNormalization { weights: self.parameter(wide, &[UNITS]), scale: 3e-4 }),
        };
        let cell = Lstm {
            input_gate: (!coupled).then(|| gate(peephole)),
            forget_gate: gate(peephole),
            cell_gate: gate(false),
            output_gate: gate(peephole),
            activation: (is_float && self.rng.bool()).then_some(Activation::Clamp(Bounds::RELU6)),
            cell_clip: clipped.then_some(0.8),
            projection: projected.then(|| Projection {
                weights: self.parameter(narrow, &[outputs, UNITS]),
                bias: self.values(sums, [outputs], -500..=500),
                clip: clipped.then_some(0.4),
                input: (!is_float).then(|| Affine { scale: 0.007, zero_point: self.rng.i32(-9..9) }),
            }),
        };
        let [output, state] = match self.dtype {
            F32 => [F32; 2].map(Encoding::from),
            U8 => [Encoding::quantized(U8, 1.0 / 128.0, 128), Encoding::quantized(I16, 1.0 / 2048.0, 0)],
            dtype => [
                Encoding::quantized(dtype, 0.007, self.rng.i32(-9..9)),
                Encoding::quantized(I16, 0.5f32.powi(self.rng.i32(9..=15)), 0),
            ],
        };
        (Box::new(cell), [self.input_as(output, [batch, outputs]), self.input_as(state, [batch, UNITS])])
    }

    /// A filter for `depth` inputs, and an input for its state.
    pub(super) fn svdf(&mut self, batch: usize, depth: usize) -> (Box<Svdf>, Slot) {
        let [narrow, wide, sums] = if self.dtype == F32 { [F32; 3] } else { [I8, I16, I32] };
        let (feature_weights, time_weights) = (self.parameter(narrow, &[6, depth]), self.parameter(wide, &[6, 4]));
        let state = if self.dtype == F32 { F32.into() } else { Encoding::quantized(I16, 1e-4, 0) };
        (
            Box::new(Svdf { feature_weights, time_weights, bias: self.values(sums, [3], -5000..=5000) }),
            self.input_as(state, [batch, 24]),
        )
    }

    fn parameter(&mut self, dtype: DType, shape: &[usize]) -> Parameter {
        let (range, scale, zero_point) = match dtype {
            U8 => (0..=255, 0.006, 131),
            I16 => (-4000..=4000, 1e-4 * (1.0 + self.rng.f32()), 0),
            _ => (-127..=127, 0.004 * (1.0 + self.rng.f32()), 0),
        };
        let quantization =
            if dtype == F32 { Quantization::None } else { Quantization::PerTensor(Affine { scale, zero_point }) };
        Parameter { tensor: self.values(dtype, shape, range), quantization }
    }
}
