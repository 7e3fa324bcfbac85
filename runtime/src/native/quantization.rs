//! Layers that round: Floor, Quantize and Dequantize.

use kernels::LaneOp;
use tensor::DType;
use tensor::fixed_point::Rounding;

use super::{Built, Workload, multiplier};
use crate::plan::NodeId;

impl Workload<'_> {
    pub fn floor(&mut self) -> Built {
        match self.dtype() {
            DType::F32 => Ok(self.draft.floats(LaneOp::Floor, &self.inputs)),
            DType::I8 => {
                let real = self.real(0)?;
                let floor = self.draft.floats(LaneOp::Floor, &[real]);
                self.quantize_floats(floor)
            }
            _ => self.unsupported(),
        }
    }

    pub fn quantize(&mut self) -> Built {
        match self.dtype() {
            DType::F32 if self.layer.output().dtype != DType::I32 => self.quantize_floats(self.inputs[0]),
            DType::I8 | DType::I16 | DType::I32 => {
                let (node, scale) = self.centred(0)?;
                self.requantize(node, scale)
            }
            _ => self.unsupported(),
        }
    }

    pub fn dequantize(&mut self) -> Built {
        if !matches!(self.dtype(), DType::I8 | DType::I16) {
            return self.unsupported();
        }
        self.real(0)
    }

    /// The real values of a quantized input.
    pub fn real(&mut self, input: usize) -> Built {
        let (node, scale) = self.centred(input)?;
        let steps = self.draft.floats(LaneOp::ToFloat, &[node]);
        Ok(self.draft.with_floats(LaneOp::FloatMul, steps, &[scale as f32]))
    }

    /// The output's codes for real values.
    pub fn quantize_floats(&mut self, node: NodeId) -> Built {
        let steps = self.draft.with_floats(LaneOp::FloatDiv, node, &[self.output_scale()? as f32]);
        let nearest = self.draft.floats(LaneOp::Round, &[steps]);
        // Far outside any code, but with room for the zero point.
        let bounded = self.draft.clamp(nearest, [-1e9, 1e9], DType::F32);
        let whole = self.draft.ints(LaneOp::ToInteger, &[bounded]);
        self.encode(whole)
    }

    /// The output's codes for integers that count `unit`s.
    pub fn requantize(&mut self, node: NodeId, unit: f64) -> Built {
        let scaled = self.draft.rescale(node, &[multiplier(unit / self.output_scale()?)?], Rounding::Double);
        self.encode(scaled)
    }
}
