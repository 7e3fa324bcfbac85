//! Quantize and Dequantize.

use layer_graph::{Affine, Quantization, ensure};
use tensor::fixed_point::{Rounding, Scale};
use tensor::{DType, Tensor};
use tosa_ir::{Binary, ValueId};

use super::Mapping;
use crate::emit::{Lowered, Rescaling};

impl Mapping<'_> {
    pub(super) fn quantize(&mut self) -> Lowered {
        match (self.dtype(), self.layer.output().working_dtype()) {
            (DType::F32, DType::I8 | DType::I16) => self.quantize_floats(self.inputs[0]),
            (DType::I8 | DType::I16 | DType::I32, _) => self.requantized(),
            _ => self.unsupported(),
        }
    }

    /// Input 0 in the output's quantization.
    pub(super) fn requantized(&mut self) -> Lowered {
        let input = self.affine(0)?;
        let scale = self.output_multiplier(input.scale.into())?;
        if scale.shift <= Scale::SATURATING.shift {
            return self.centred(0).and_then(|steps| self.requantize(steps, input.scale.into()));
        }
        self.encode(self.inputs[0], Rescaling::by(scale, Rounding::Double).from(input.zero_point))
    }

    pub(super) fn dequantize(&mut self) -> Lowered {
        if self.dtype() == DType::F32 { self.unsupported() } else { self.real(0) }
    }

    /// The values of an input in f32.
    pub(super) fn real(&mut self, input: usize) -> Lowered {
        let (x, info) = (self.inputs[input], self.layer.input(input));
        if let Ok(constant) = self.layer.parameter(input) {
            return Ok(self.emit.constant(constant.real()));
        }
        let axis = match (info.working_dtype(), &info.quantization) {
            (DType::F16 | DType::F32, _) => return self.emit.cast(x, DType::F32),
            (DType::I8 | DType::I16, &Quantization::PerAxis { axis, .. }) => axis,
            (DType::I8 | DType::I16, _) => 0,
            _ => return self.unsupported(),
        };
        let (e, channels) = (&mut *self.emit, info.working_affines(axis)?);
        let shape: Vec<usize> =
            (0..info.shape.rank()).map(|own| if own == axis { channels.len() } else { 1 }).collect();
        let mut each = |field: fn(&Affine) -> f32| {
            e.constant(Tensor::new(shape.clone(), &channels.iter().map(field).collect::<Vec<_>>()))
        };
        let (zero_points, scales) = (each(|affine| affine.zero_point as f32), each(|affine| affine.scale));
        let codes = e.cast(x, DType::F32)?;
        let steps =
            if channels.iter().all(|affine| affine.zero_point == 0) { codes } else { e.sub(codes, zero_points)? };
        e.mul(steps, scales)
    }

    /// LiteRT divides, and rounds halves away from zero. TOSA has no division and rounds halves to even, so this
    /// estimates the code from below and then compares the input with the exact threshold of the next one.
    pub(super) fn quantize_floats(&mut self, x: ValueId) -> Lowered {
        let (affine, dtype) = (self.output_affine()?, self.layer.output().working_dtype());
        ensure!(affine.scale.is_normal(), "the scale {:e} has no reciprocal in f32", affine.scale);
        let (lowest, highest) = (dtype.lowest() as i32, dtype.highest() as i32);
        let thresholds: Vec<f32> = (lowest + 1..=highest).map(|code| threshold(affine, code)).collect();

        let e = &mut *self.emit;
        let steps = e.mul(x, affine.scale.recip())?;
        let position = e.add(steps, (affine.zero_point - lowest) as f32 - 0.5)?;
        let bounded = e.clamp(position, [0.0, (thresholds.len() - 1) as f64])?;
        let estimate = e.cast(bounded, DType::I32)?;
        let next = e.look_up(Tensor::new([thresholds.len()], &thresholds), estimate)?;
        let reaches_next = e.binary(Binary::GreaterEqual, x, next)?;
        let (code, next_code) = (e.add(estimate, lowest)?, e.add(estimate, lowest + 1)?);
        let exact = e.select(reaches_next, next_code, code)?;
        e.cast(exact, dtype)
    }
}

/// The least float that quantizes to `code` or above.
fn threshold(affine: Affine, code: i32) -> f32 {
    let reaches = |x: f32| affine.quantize(x) >= code.into();
    let mut x = ((code - affine.zero_point) as f32 - 0.5) * affine.scale;
    while reaches(x) {
        x = x.next_down();
    }
    while !reaches(x) {
        x = x.next_up();
    }
    x
}
