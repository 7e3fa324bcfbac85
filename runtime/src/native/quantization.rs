//! Layers that round: Floor, Quantize and Dequantize.

use kernels::LaneOp;
use layer_graph::Quantization;
use tensor::fixed_point::Rounding;
use tensor::{DType, Tensor};

use super::{Built, Workload, multiplier};
use crate::plan::NodeId;

impl Workload<'_> {
    pub fn floor(&mut self) -> Built {
        match self.dtype() {
            DType::F32 => Ok(self.draft.floats(LaneOp::Floor, &self.inputs)),
            _ => self.table(),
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
        match self.dtype() {
            DType::F16 => self.cast(),
            DType::F32 => self.unsupported(),
            _ => self.real(0),
        }
    }

    /// The values of an input in f32.
    pub fn real(&mut self, input: usize) -> Built {
        let (d, x, info) = (&mut *self.draft, self.inputs[input], self.layer.input(input));
        match d.dtype(x) {
            DType::F32 => return Ok(x),
            DType::I8 | DType::I16 => {}
            _ => {
                return self
                    .layer
                    .parameter(input)
                    .map(|constant| d.constant(constant.real()))
                    .map_err(|_| self.layer.unsupported_types());
            }
        }
        let axis = if let Quantization::PerAxis { axis, .. } = info.quantization {
            axis
        } else {
            info.shape.rank().saturating_sub(1)
        };
        let channels = info.working_affines(axis)?;
        let along: Vec<usize> =
            (axis..info.shape.rank()).map(|own| if own == axis { channels.len() } else { 1 }).collect();
        let zero_points = d
            .constant(Tensor::new(along.clone(), &channels.iter().map(|affine| affine.zero_point).collect::<Vec<_>>()));
        let scales = d.constant(Tensor::new(along, &channels.iter().map(|affine| affine.scale).collect::<Vec<_>>()));
        let centred = d.ints(LaneOp::WrappingSub, &[x, zero_points]);
        let steps = d.floats(LaneOp::ToFloat, &[centred]);
        Ok(d.floats(LaneOp::FloatMul, &[steps, scales]))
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
        let (mut node, mut factor) = (node, unit / self.output_scale()?);
        if factor >= 65536.0 && self.layer.output().dtype != DType::I32 {
            // Every step saturates.
            (node, factor) = (self.draft.clamp(node, [-1.0, 1.0], DType::I32), 65536.0);
        }
        let scaled = self.draft.rescale(node, &[multiplier(factor)?], Rounding::Double);
        self.encode(scaled)
    }
}
