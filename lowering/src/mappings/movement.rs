//! Layers that move elements.

use layer_graph::{Pad, PadMode, refuse};
use tensor::DType;

use super::Mapping;
use crate::emit::Lowered;

impl Mapping<'_> {
    pub(super) fn concat(&mut self, axis: usize) -> Lowered {
        let parts = (0..self.inputs.len()).map(|input| self.on_output_scale(input)).collect::<Result<Vec<_>, _>>()?;
        self.emit.concat(&parts, axis)
    }

    /// LiteRT converts stored codes in f32, which a RESCALE would not match.
    fn on_output_scale(&mut self, index: usize) -> Lowered {
        let (input, output) = (self.layer.input(index), self.layer.output());
        if input.quantization == output.quantization || !(input.is_quantized() && output.is_quantized()) {
            return Ok(self.inputs[index]);
        }
        if self.dtype() != DType::I8 {
            return self.unsupported();
        }
        let (from, to) = (self.affine(index)?, self.output_affine()?);
        let (ratio, stored) = (from.scale * to.scale.recip(), |code: i32| (code - input.working_offset()) as f32);
        let steps = |code: i32| (stored(code) * ratio - stored(from.zero_point) * ratio).round() as i64;
        self.emit.tabulate(self.inputs[index], |code| steps(code).saturating_add(to.zero_point.into()))
    }

    pub(super) fn pad(&mut self, pad: &Pad) -> Lowered {
        let PadMode::Constant(value) = pad.mode else { refuse!("only constant padding is supported") };
        self.emit.pad(self.inputs[0], &pad.sides, value + f64::from(self.layer.input(0).working_offset()))
    }
}
