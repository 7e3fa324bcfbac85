use layer_graph::{BatchMatMul, MatrixForm};
use tensor::DType;
use tosa_ir::Op;

use super::Mapping;
use crate::emit::Lowered;

impl Mapping<'_> {
    pub(super) fn batch_matmul(&mut self, descriptor: &BatchMatMul) -> Lowered {
        let (a, b) = (self.matrices(descriptor, 0)?, self.matrices(descriptor, 1)?);
        match (self.dtype(), self.emit.dtype(b)) {
            (DType::F32, DType::F32) => {
                let zero = self.emit.scalar(DType::F32, 0);
                self.emit.push(Op::MatMul, &[a, b, zero, zero])
            }
            (DType::I8, DType::I8) => {
                let affines = [self.affine(0)?, self.affine(1)?];
                let [a_zero_point, b_zero_point] = affines.map(|affine| self.emit.scalar(DType::I8, affine.zero_point));
                let sums = self.emit.push(Op::MatMul, &[a, b, a_zero_point, b_zero_point])?;
                self.requantize(sums, f64::from(affines[0].scale) * f64::from(affines[1].scale))
            }
            _ => self.unsupported(),
        }
    }

    /// MATMUL takes one batch axis, and does not broadcast it.
    fn matrices(&mut self, descriptor: &BatchMatMul, input: usize) -> Lowered {
        let (output, own) = (&self.layer.output().shape, &self.layer.input(input).shape);
        let (batch, matrix) = (&output[..output.rank() - 2], &own[own.rank() - 2..]);
        let repeated = self.emit.broadcast(self.inputs[input], &[batch, matrix].concat().into())?;
        let matrices = self.emit.reshape(repeated, [batch.iter().product(), matrix[0], matrix[1]])?;
        if descriptor.forms[input] == MatrixForm::Transposed {
            self.emit.transpose(matrices, &[0, 2, 1])
        } else {
            Ok(matrices)
        }
    }
}
