use layer_graph::{BatchMatMul, MatrixForm};
use tensor::{DType, Tensor, TensorType};
use tosa_ir::{Op, Reduction, ValueId};

use super::Mapping;
use crate::emit::{Emitter, Lowered};

impl Mapping<'_> {
    pub(super) fn batch_matmul(&mut self, descriptor: &BatchMatMul) -> Lowered {
        let (a, b) = (self.matrices(descriptor, 0)?, self.matrices(descriptor, 1)?);
        match (self.dtype(), self.emit.dtype(b)) {
            (DType::F32, DType::F32) => float_product(self.emit, a, b),
            _ if descriptor.forms.contains(&MatrixForm::Adjoint) => self.unsupported(),
            (dtype @ DType::I8, DType::I8) | (dtype @ DType::I16, DType::I8 | DType::I16) => {
                let b = self.emit.cast(b, dtype)?;
                let affines = [self.affine(0)?, self.affine(1)?];
                let [a_zero_point, b_zero_point] = affines.map(|affine| self.emit.scalar(dtype, affine.zero_point));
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
        match descriptor.forms[input] {
            MatrixForm::Transposed => self.emit.transpose(matrices, &[0, 2, 1]),
            MatrixForm::Adjoint if self.emit.dtype(matrices) == DType::F32 => adjoint(self.emit, matrices),
            _ => Ok(matrices),
        }
    }
}

fn float_product(e: &mut Emitter, a: ValueId, b: ValueId) -> Lowered {
    let zero = e.scalar(DType::F32, 0);
    e.push(Op::MatMul, &[a, b, zero, zero])
}

/// By the recurrence of Faddeev and LeVerrier, which needs only products and traces.
fn adjoint(e: &mut Emitter, a: ValueId) -> Lowered {
    let [batches, order, _] = e.shape(a).dims();
    let ones = (0..order * order).map(|at| i64::from(at % (order + 1) == 0));
    let identity = e.constant(Tensor::from_ints(TensorType::new(DType::F32, [1, order, order]), ones));
    (1..order).try_fold(e.tile(identity, &[batches, 1, 1])?, |term, step| {
        let product = float_product(e, a, term)?;
        let trace =
            [2, 1].into_iter().try_fold(e.mul(product, identity)?, |x, axis| e.reduce(x, Reduction::Sum, axis))?;
        let diagonal = e.mul(trace, (step as f32).recip()).and_then(|mean| e.mul(mean, identity))?;
        e.sub(diagonal, product)
    })
}
