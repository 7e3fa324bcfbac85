//! Layers that move elements.

use layer_graph::{Pad, PadMode, refuse};
use tensor::{DType, Tensor, TensorType};

use super::{Built, Workload};

impl Workload<'_> {
    pub fn concat(&mut self, axis: usize) -> Built {
        let parts = (0..self.inputs.len()).map(|input| self.in_output_scale(input)).collect::<Result<Vec<_>, _>>()?;
        Ok(self.draft.concat(&parts, axis))
    }

    /// LiteRT converts each stored code in f32.
    fn in_output_scale(&mut self, index: usize) -> Built {
        let (input, output) = (self.layer.input(index), self.layer.output());
        if input.quantization == output.quantization || !input.is_quantized() || !output.is_quantized() {
            return Ok(self.inputs[index]);
        }
        if self.dtype() != DType::I8 {
            return self.unsupported();
        }
        let (from, to, offset) = (input.working_affine()?, output.working_affine()?, input.working_offset());
        let factor = from.scale * (1.0 / to.scale);
        let bias = -(from.zero_point - offset) as f32 * factor;
        let convert =
            |code: i32| (((code - offset) as f32 * factor + bias).round() as i32).saturating_add(to.zero_point);
        Ok(self.draft.tabulate(self.inputs[index], DType::I8, |code| convert(code).clamp(-128, 127)))
    }

    pub fn pad(&mut self, pad: &Pad) -> Built {
        let PadMode::Constant(value) = pad.mode else { refuse!("only constant padding is supported") };
        let input = self.layer.input(0);
        let value = input.to_working_form(&Tensor::from_floats(TensorType::new(input.dtype, []), [value]))?;
        Ok(self.draft.pad(self.inputs[0], &pad.sides, value))
    }
}
